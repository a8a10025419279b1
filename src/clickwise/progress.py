"""Progress bars. Library code marks its long steps; nothing shows outside `show_progress()`."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from rich.progress import Progress

T = TypeVar("T")

_display: ContextVar[Progress | None] = ContextVar("display", default=None)


@contextmanager
def show_progress() -> Iterator[None]:
    """Draw bars on standard error for the long steps that run inside the block."""
    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
    )
    with progress.Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
    ) as display:
        token = _display.set(display)
        try:
            yield
        finally:
            _display.reset(token)


@contextmanager
def step(description: str) -> Iterator[None]:
    """Mark a long step whose length is unknown."""
    for _ in _shown((None,), description, total=None):
        yield


def track(items: Collection[T], description: str) -> Iterator[T]:
    """Iterate over `items`, advancing a bar."""
    return _shown(items, description, total=len(items))


def _shown(items: Collection[T], description: str, total: int | None) -> Iterator[T]:
    display = _display.get()
    if display is None:
        yield from items
        return
    task = display.add_task(description, total=total)
    try:
        for item in items:
            yield item
            display.advance(task)
    finally:
        display.remove_task(task)

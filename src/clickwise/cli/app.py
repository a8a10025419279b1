"""Gathers the commands, and turns errors into exit codes."""

import importlib
import os
import pkgutil
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import typer

from clickwise import __version__
from clickwise.cli import commands
from clickwise.cli.output import warn
from clickwise.errors import ClickwiseError, InputWarning

BAD_INPUT = 2


def _print_version(asked: bool) -> None:
    if asked:
        print(f"clickwise {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Learn from a search engine's clicks and return a better ranking.

    Start with `clickwise demo`, then `clickwise learn YOUR_LOG -o out`.
    """


def build_app() -> typer.Typer:
    app = typer.Typer(
        callback=_root,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    for module in pkgutil.iter_modules(commands.__path__):
        app.add_typer(importlib.import_module(f"{commands.__name__}.{module.name}").app)
    return app


@contextmanager
def _printing_warnings() -> Iterator[None]:
    """Show what the library says of the input as plain sentences, each once."""
    usual = warnings.showwarning

    def show(message: Any, category: type[Warning], *place: Any) -> None:
        if category is not InputWarning:
            usual(message, category, *place)
        elif str(message) not in said:
            said.add(str(message))
            warn(str(message))

    said: set[str] = set()
    with warnings.catch_warnings(action="always", category=InputWarning):
        warnings.showwarning = show  # type: ignore[assignment]
        yield


def run(args: list[str]) -> None:
    """Run one command. Always ends in `SystemExit`."""
    try:
        with _printing_warnings():
            build_app()(args, prog_name="clickwise")
    except (ClickwiseError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(BAD_INPUT)
    except MemoryError:
        sys.exit("Error: out of memory. `learn` and `fit` work from disk if you give a smaller --memory.")


def main() -> None:
    # Our matrices are small, and NumPy's and SciPy's pools of BLAS threads get in each other's way.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Exiting through Python on SIGTERM lets temporary files be removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    run(sys.argv[1:])

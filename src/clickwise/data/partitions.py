"""Work that is done partition by partition. Threads, spilled files and Spark are three ways to do it."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Protocol, TypeVar

T = TypeVar("T")
U = TypeVar("U")
T_co = TypeVar("T_co", covariant=True)


class Partitions(Protocol[T_co]):
    """Items that stay where they are kept. Only what a function returns from them travels.

    A function gets an item, then the item at the same place in each of `beside`. It leaves them as they are.
    """

    def map(self, function: Callable[..., U], *beside: Any) -> Partitions[U]:
        """New items, kept in the same place."""

    def collect(self, function: Callable[..., U], *beside: Any) -> list[U]:
        """A result per item, in a fixed order."""

    def advance(self, function: Callable[[T_co], U]) -> list[U]:
        """As `collect`, but what the function writes into the arrays of its item's `state` is kept."""


class Distributed(Partitions[T_co], Protocol):
    """Partitions that need not fit in one process together."""

    def map(self, function: Callable[..., U], *beside: Any) -> Distributed[U]: ...

    def stream(self, function: Callable[[T_co], U]) -> Iterator[U]:
        """As `collect`, but each result is made when it is asked for."""

    def exchange(
        self, send: Callable[..., Iterable[tuple[int, Any]]], size: int, *beside: Any
    ) -> Distributed[tuple[int, list[Any]]]:
        """`send` addresses messages to `size` new items. Each is its number and its messages, in order."""

    def write_parquet(self, path: Path) -> None:
        """Write items that are tables as one data set."""


class Workers(Protocol):
    """Where a log goes that is too large to hold."""

    @property
    def memory(self) -> int:
        """The bytes that the work on one partition may take."""

    def spread(self, items: list[T]) -> Distributed[T]: ...


class InMemory(Partitions[T]):
    """Partitions in this process, worked on by a thread per core."""

    def __init__(self, items: Iterable[T]) -> None:
        self.items = list(items)

    def map(self, function: Callable[..., U], *beside: Any) -> InMemory[U]:
        return InMemory(self.collect(function, *beside))

    def collect(self, function: Callable[..., U], *beside: Any) -> list[U]:
        rows = list(zip(self.items, *(other.items for other in beside), strict=True))
        return in_threads(lambda row: function(*row), rows)

    def advance(self, function: Callable[[T], U]) -> list[U]:
        return self.collect(function)


def cores() -> int:
    """The cores that this process may use."""
    affinity: Any = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


def in_threads(function: Callable[[T], U], items: list[T], threads: int | None = None) -> list[U]:
    if len(items) < 2:
        return [function(item) for item in items]
    with ThreadPoolExecutor(threads or cores()) as pool:
        return list(pool.map(function, items))

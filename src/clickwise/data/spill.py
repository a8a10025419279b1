"""Partitions on the local disk, of which only a few are in memory at a time."""

from __future__ import annotations

import mmap
import pickle
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import polars as pl

from clickwise.data.partitions import Distributed, cores, in_threads
from clickwise.data.write import write_tables
from clickwise.errors import LimitError

T = TypeVar("T")
U = TypeVar("U")

# Python, the libraries, and what is gathered from the partitions: samples and the model.
_RESERVED_SHARE = 0.4
_LEAST_PER_THREAD = 1 << 30
_ALIGNMENT = 64


class Disk:
    """Works through partitions within `budget` bytes."""

    def __init__(self, budget: int) -> None:
        working = int(budget * (1 - _RESERVED_SHARE))
        self.threads = max(1, min(cores(), working // _LEAST_PER_THREAD))
        self.memory = working // self.threads

    def spread(self, items: list[T]) -> Spilled[T]:
        scratch = _Scratch()
        return Spilled(scratch, [scratch.put(item) for item in items], self.threads)


class _Record(NamedTuple):
    offset: int
    spans: list[tuple[int, int]]
    """Where the pickle and each of its arrays lie, from the offset."""


class _Scratch:
    """Objects in a temporary file. It has no name, so nothing is left of it however the process ends."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(prefix="clickwise-")  # noqa: SIM115
        self._lock, self._end = threading.Lock(), 0
        weakref.finalize(self, self._file.close)

    def put(self, item: object) -> _Record:
        arrays: list[pickle.PickleBuffer] = []
        blocks = [memoryview(pickle.dumps(item, 5, buffer_callback=arrays.append))]
        blocks += [array.raw() for array in arrays]
        starts = [0]
        for block in blocks:
            starts.append(_rounded_up(starts[-1] + len(block), _ALIGNMENT))
        with self._lock:
            offset = self._end
            self._end = _rounded_up(offset + starts[-1], mmap.ALLOCATIONGRANULARITY)
            try:
                for start, block in zip(starts, blocks, strict=False):
                    self._file.seek(offset + start)
                    self._file.write(block)
                self._file.truncate(self._end)
                self._file.flush()
            except OSError as error:
                raise LimitError(
                    f"Cannot spill the log to {tempfile.gettempdir()} ({error.strerror}). "
                    "Set TMPDIR to a folder with more room."
                ) from error
        spans = [
            (start, start + len(block)) for (start, _), block in zip(pairwise(starts), blocks, strict=True)
        ]
        return _Record(offset, spans)

    def get(self, record: _Record | list[_Record], access: int = mmap.ACCESS_COPY) -> Any:
        """Arrays come mapped, so only those that are used are read."""
        if isinstance(record, list):
            # Copied, since each mapping holds a file open, and there can be thousands of messages.
            return [_loaded(bytearray(self._mapped(each, access)), each) for each in record]
        return _loaded(self._mapped(record, access), record)

    def _mapped(self, record: _Record, access: int) -> mmap.mmap:
        return mmap.mmap(self._file.fileno(), record.spans[-1][1], access=access, offset=record.offset)


def _loaded(content: mmap.mmap | bytearray, record: _Record) -> Any:
    view = memoryview(content)
    pickled, *arrays = (view[start:stop] for start, stop in record.spans)
    return pickle.loads(pickled, buffers=arrays)


def _rounded_up(size: int, unit: int) -> int:
    return -(-size // unit) * unit


class Spilled(Distributed[T]):
    def __init__(self, scratch: _Scratch, records: list[Any], threads: int) -> None:
        self._scratch, self._records, self._threads = scratch, records, threads

    def map(self, function: Callable[..., U], *beside: Any) -> Spilled[U]:
        scratch = _Scratch()
        records = self.collect(lambda *items: scratch.put(function(*items)), *beside)
        return Spilled(scratch, records, self._threads)

    def collect(self, function: Callable[..., U], *beside: Any) -> list[U]:
        return self._each(lambda number: function(*(each._item(number) for each in (self, *beside))))

    def advance(self, function: Callable[[T], U]) -> list[U]:
        return self._each(lambda number: function(self._item(number, mmap.ACCESS_WRITE)))

    def stream(self, function: Callable[[T], U]) -> Iterator[U]:
        return (function(self._item(number)) for number in range(len(self._records)))

    def exchange(
        self, send: Callable[..., Iterable[tuple[int, Any]]], size: int, *beside: Any
    ) -> Spilled[tuple[int, list[Any]]]:
        scratch = _Scratch()
        sent = self.collect(
            lambda *items: [(to, scratch.put(message)) for to, message in send(*items)], *beside
        )
        received: list[list[_Record]] = [[] for _ in range(size)]
        for to, record in (message for messages in sent for message in messages):
            received[to].append(record)
        return Spilled(scratch, received, self._threads)

    def write_parquet(self, path: Path) -> None:
        blank = pl.concat(self.collect(pl.DataFrame.clear), how="diagonal_relaxed")
        tables: Iterator[Any] = self.stream(lambda table: table)
        write_tables(tables, blank.schema, path)

    def _each(self, work: Callable[[int], U]) -> list[U]:
        return in_threads(work, list(range(len(self._records))), self._threads)

    def _item(self, number: int, access: int = mmap.ACCESS_COPY) -> Any:
        record = self._records[number]
        item = self._scratch.get(record, access)
        return (number, item) if isinstance(record, list) else item

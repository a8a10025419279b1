"""Partitions on Spark's executors, an item in each. A lost one is made again from its lineage."""

from __future__ import annotations

import gc
import pickle
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from copy import copy, deepcopy
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import polars as pl
from py4j.protocol import Py4JJavaError
from pyspark import RDD, StorageLevel, cloudpickle
from pyspark.errors import PySparkException
from pyspark.serializers import BatchedSerializer, CPickleSerializer

from clickwise import errors
from clickwise.data.partitions import Distributed
from clickwise.distributed.spark_frames import to_frame

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

T = TypeVar("T")
U = TypeVar("U")

# Spark overflows its stack on a long chain of rounds, so every so often they are replayed as one step.
_LONGEST_CHAIN = 60
_FEW_OBJECTS = 20_000
_OUR_ERROR = re.compile(r"^clickwise\.errors\.(\w+): (.*)$", re.MULTILINE)


class OnSpark(Distributed[T]):
    def __init__(self, session: SparkSession, items: RDD[Any], *, keep: bool = False) -> None:
        self._session, self._items = session, _kept(items) if keep else items
        self._states: RDD[Any] | None = None
        self._rounds: list[bytes] = []

    def map(self, function: Callable[..., U], *beside: Any) -> OnSpark[U]:
        return OnSpark(self._session, self._applied(function, beside), keep=True)

    def collect(self, function: Callable[..., U], *beside: Any) -> list[U]:
        with our_errors():
            return self._applied(function, beside).collect()

    def advance(self, function: Callable[[T], U]) -> list[U]:
        # Pickled now, since the driver goes on changing the arrays that the function holds.
        self._rounds.append(cloudpickle.dumps(function))
        before = self._states
        if len(self._rounds) % _LONGEST_CHAIN:
            self._states = _kept(self._current().map(partial(_play, self._rounds[-1:])))
        else:
            self._states = _kept(self._items.map(partial(_play, list(self._rounds))))
        with our_errors():
            results = self._states.map(partial(_call, itemgetter(1))).collect()
        if before is not None:
            before.unpersist()
        return results

    def stream(self, function: Callable[[T], U]) -> Iterator[U]:
        results = self._applied(function, ())
        for number in range(results.getNumPartitions()):
            with our_errors():
                found = results.context.runJob(results, iter, [number])
            yield from found

    def exchange(
        self, send: Callable[..., Iterable[tuple[int, Any]]], size: int, *beside: Any
    ) -> OnSpark[tuple[int, list[Any]]]:
        sent = self._applied(send, beside).mapPartitionsWithIndex(_stamped)
        received = sent.partitionBy(size, int).mapPartitionsWithIndex(_in_order)
        return OnSpark(self._session, received)

    def write_parquet(self, path: Path) -> None:
        """A folder with a file per partition, which the executors write."""
        with our_errors():
            to_frame(self._session, self._items).write.parquet(path.resolve().as_uri())
        if not any(path.glob("part-*")):
            raise errors.InputError(
                f"The executors wrote their judgments to folders of their own, not to {path.parent}. "
                "Give an output folder that they all share with the driver."
            )

    def frame(self: OnSpark[pl.DataFrame]) -> Any:
        with our_errors():
            return to_frame(self._session, self._items)

    def _current(self) -> RDD[Any]:
        return self._items if self._states is None else self._items.zip(self._states).map(_with_state)

    def _applied(self, function: Callable[..., U], beside: tuple[OnSpark[Any], ...]) -> RDD[U]:
        if not beside:
            return self._current().map(partial(_call, function))
        (other,) = beside
        return (
            _one_by_one(self._current())
            .zip(_one_by_one(other._current()))
            .map(lambda both: _call(function, *both))
        )


def _one_by_one(items: RDD[T]) -> RDD[T]:
    """Unless both sides are pickled an item at a time, `zip` first sends each through Python again."""
    return items._reserialize(BatchedSerializer(CPickleSerializer(), 1))


def _kept(items: RDD[T]) -> RDD[T]:
    # The operating system caches what it can, outside the small heap that Java has by default.
    return _one_by_one(items).persist(StorageLevel.DISK_ONLY)


def _with_state(pair: tuple[Any, tuple[Any, Any]]) -> Any:
    item = copy(pair[0])
    item.state = pair[1][0]
    return item


def _play(rounds: list[bytes], item: Any) -> tuple[Any, Any]:
    item = copy(item)
    item.state = deepcopy(item.state)
    results = [pickle.loads(function)(item) for function in rounds]
    _set_libraries_aside()
    return item.state, results[-1]


def _call(function: Callable[..., U], *items: Any) -> U:
    result = function(*items)
    _set_libraries_aside()
    return result


def _set_libraries_aside() -> None:
    """A worker collects garbage after every task. With Numba loaded, that takes longer than a round does."""
    if len(gc.get_objects()) > _FEW_OBJECTS:
        gc.collect()
        gc.freeze()


def _stamped(sender: int, outputs: Iterable[Iterable[tuple[int, Any]]]) -> Iterator[tuple[int, Any]]:
    messages = (message for output in outputs for message in output)
    return ((to, (sender, count, message)) for count, (to, message) in enumerate(messages))


def _in_order(number: int, received: Iterable[tuple[int, Any]]) -> list[tuple[int, list[Any]]]:
    stamped = sorted((message for _, message in received), key=lambda message: message[:2])
    return [(number, [message for _, _, message in stamped])]


@contextmanager
def our_errors() -> Iterator[None]:
    """Raise again here what an executor raised about the user's input."""
    try:
        yield
    except (Py4JJavaError, PySparkException) as error:
        if found := _OUR_ERROR.search(str(error)):
            raise getattr(errors, found[1])(found[2]) from error
        raise

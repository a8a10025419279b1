"""Any source to a log that is in memory if it fits there, and in shards if it does not."""

from os import PathLike
from pathlib import Path
from typing import Any, Unpack

from clickwise.data.budget import memory_budget
from clickwise.data.options import ReadOptions, Source
from clickwise.data.partitions import Workers
from clickwise.data.pieces import is_files, plan_reading
from clickwise.data.read import nothing_usable, read_log
from clickwise.data.shards import AnyLog, ShardedLog
from clickwise.data.shuffling import shuffle
from clickwise.data.sources import check_options
from clickwise.data.spill import Disk

AnySource = Source | AnyLog

# A job's peak memory: this much, and this many times the weight of its table.
_BASE_BYTES = 600_000_000
_PEAK_PER_WEIGHT = 3.0
_PEAK_PER_ROW, _PEAK_PER_PAIR = 140, 850
# Larger shards are no faster. With a fixed size, ample budgets all give the very same result.
MAX_SHARD_WEIGHT = 250_000_000
# No format packs a log tighter than this, so smaller files need no closer look.
_MOST_WEIGHT_PER_BYTE = 200


def open_log(source: AnySource, memory: str | int | None = None, **reading: Unpack[ReadOptions]) -> AnyLog:
    """As `read_log`, but files that would not fit in `memory` are spilled to disk in shards."""
    log = shards_if_large(source, memory, reading)
    if log is None:
        whole, budget = read_log(source, **reading), memory_budget(memory)  # type: ignore[arg-type]
        # Only now is it known how many queries and documents there are, each with parameters of its own.
        peak = _BASE_BYTES + _PEAK_PER_ROW * len(whole) + _PEAK_PER_PAIR * whole.pairs.height
        if peak <= budget or not is_files(source):
            return whole
        del whole
        log = shard_files(source, Disk(budget), reading)  # type: ignore[arg-type]
    assert log is not None
    if not log.n_pages:
        raise nothing_usable(log.audit)
    return log


def shards_if_large(source: Any, memory: str | int | None, reading: ReadOptions) -> ShardedLog | None:
    budget = memory_budget(memory)
    if isinstance(source, ShardedLog):
        return source.as_read(reading)
    room = (budget - _BASE_BYTES) / _PEAK_PER_WEIGHT
    if _bytes_on_disk(source) * _MOST_WEIGHT_PER_BYTE < room:
        return None
    return shard_files(source, Disk(budget), reading, unless_below=room)


def shard_files(
    source: Source, workers: Workers, reading: ReadOptions, *, unless_below: float = 0
) -> ShardedLog | None:
    """None if the source is not files, or weighs less than `unless_below`."""
    check_options(reading)
    plan = plan_reading(source, reading)
    if plan is None or (weight := sum(plan.weights)) < unless_below:
        return None
    size = shard_weight(workers)
    return shuffle(workers.spread(plan.pieces(size)), plan.probes, weight, size, reading, plan.skipped)


def shard_weight(workers: Workers) -> float:
    # Shards differ in size, and fitting a log of rare queries takes more than reading it.
    return min(MAX_SHARD_WEIGHT, workers.memory / (1.5 * _PEAK_PER_WEIGHT))


def _bytes_on_disk(source: Any) -> float:
    if isinstance(source, list | tuple):
        return sum(map(_bytes_on_disk, source))
    if not isinstance(source, str | PathLike):
        return 0
    return Path(source).stat().st_size if Path(source).is_file() else float("inf")

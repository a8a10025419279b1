"""Which pages a model learned from, kept without their ids."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from clickwise.data.archive import State
from clickwise.data.hashing import stable_hash
from clickwise.data.log import ClickLog
from clickwise.data.shards import AnyLog

_BITS_PER_PAGE = 48
_MAX_BITS = 2**28
_PROBES = 8
# Past this many pages, the largest filter would mistake one new page in twenty for a known one.
_MAX_PAGES = 40_000_000
_MAX_FILTERS = 100


class _Filter(NamedTuple):
    """A Bloom filter of the pages of one fit or update."""

    bits: NDArray[np.uint8] | None
    """None where the pages were too many, and only their `end` is known."""
    end: datetime | None


@dataclass(frozen=True, eq=False)
class TrainedOn:
    """The pages that a model has seen, and the time that they span.

    A page is known by its id together with the documents that it showed, as exports often number their
    pages afresh. No page is ever missed. One new page in three million is mistaken for a known one, and more
    from 5.6 million pages on, unless it is later than them all.
    """

    pages: int = 0
    start: datetime | None = None
    end: datetime | None = None
    filters: tuple[_Filter, ...] = field(default=(), repr=False)

    @classmethod
    def of(cls, log: AnyLog) -> TrainedOn:
        start, end = log.span or (None, None)
        if log.n_pages > _MAX_PAGES:
            return cls(log.n_pages, start, end, (_Filter(None, end),))
        marks = (
            [_marks(log)]
            if isinstance(log, ClickLog)
            else log.shards.collect(lambda shard: _marks(shard.log))
        )
        flags = np.zeros(min(_MAX_BITS, _BITS_PER_PAGE * max(log.n_pages, 100)), bool)
        for places in (places for some in marks for places in _probes(some, len(flags))):
            flags[places] = True
        return cls(log.n_pages, start, end, (_Filter(np.packbits(flags, bitorder="little"), end),))

    def __add__(self, later: TrainedOn) -> TrainedOn:
        filters = [*self.filters, *later.filters]
        while len(filters) > _MAX_FILTERS or (len(filters) > 2 and _bytes(filters) > _MAX_BITS // 4):
            filters[:2] = [_Filter(None, max(filter(None, [old.end for old in filters[:2]]), default=None))]
        times = [time for time in (self.start, self.end, later.start, later.end) if time]
        return TrainedOn(
            self.pages + later.pages, min(times, default=None), max(times, default=None), tuple(filters)
        )

    def includes(self, log: ClickLog, *, if_unsure: bool = True) -> NDArray[np.bool_]:
        """Per page of `log`: whether the model learned from it, or `if_unsure` where nothing can tell."""
        marks, known = None, np.zeros(log.n_pages, bool)
        for bits, end in self.filters:
            if end is not None and log.has("time"):
                found = (
                    (log.pages["time"] <= end)
                    .fill_null(bits is not None or if_unsure)
                    .to_numpy(writable=True)
                )
            else:
                found = np.full(log.n_pages, bits is not None or if_unsure)
            if bits is not None and found.any():
                marks = _marks(log) if marks is None else marks
                for places in _probes(marks, 8 * len(bits)):
                    found &= (bits[places >> 3] >> (places & 7) & 1).astype(bool)
            known |= found
        return known

    def to_state(self) -> State:
        return {
            "pages": self.pages,
            "span": [_text(self.start), _text(self.end)],
            "filters": [[bits, _text(end)] for bits, end in self.filters],
        }

    @classmethod
    def from_state(cls, state: State) -> TrainedOn:
        start, end = map(_time, state["span"])
        return cls(
            state["pages"], start, end, tuple(_Filter(bits, _time(at)) for bits, at in state["filters"])
        )


def _text(time: datetime | None) -> str | None:
    return time.isoformat() if time else None


def _time(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text) if text else None


def _bytes(filters: list[_Filter]) -> int:
    return sum(len(bits) for bits, _ in filters if bits is not None)


def _marks(log: ClickLog) -> NDArray[np.uint64]:
    """A hash of each page. Changing this or `_probes` needs a new format version."""
    if not log.n_pages:
        return np.zeros(0, np.uint64)
    shown = np.add.reduceat(stable_hash(log.pairs["doc"], seed=1)[log.pair], log.starts[:-1])
    return stable_hash(log.pages["page"]) + shown


def _probes(marks: NDArray[np.uint64], size: int) -> Iterator[NDArray[np.int64]]:
    """Each page's places in a filter of `size` bits."""
    for _ in range(_PROBES):
        marks = (marks ^ (marks >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
        yield ((marks >> np.uint64(32)) * np.uint64(size) >> np.uint64(32)).view(np.int64)

"""Which rows of a log were placed by chance, and which of them are alike but for their position."""

from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from clickwise.data.log import ClickLog
from clickwise.evaluation.lists import rows_of_lists, sum_by_list

NOT_RANDOMIZED = 0
UNKNOWN_DESIGN = 1
"""On a randomised page, but the log does not say what was done: only a document is like itself."""
# So many ordinary pages show whether the site re-ranks.
_ORDINARY_PAGES = 20_000


def randomized_pages(log: ClickLog) -> NDArray[np.bool_]:
    if not log.has("randomized"):
        return np.zeros(log.n_pages, bool)
    return log.table["randomized"].gather(log.starts[:-1]).cast(pl.Boolean).fill_null(False).to_numpy()


def organic_rows(log: ClickLog) -> NDArray[np.bool_]:
    pinned = log.pairs["pinned"]
    return ~pinned.to_numpy()[log.pair] if pinned.any() else np.ones(len(log), bool)


def labelled_slots(log: ClickLog, kind: str, pages: np.ndarray) -> NDArray[np.int64]:
    """For some pages: the M of `flip:M` or the K of `shuffle:K`, else 0. A bare `shuffle` takes all."""
    if not log.has("experiment"):
        return np.zeros(len(pages), np.int64)
    label = log.table["experiment"].gather(log.starts[pages]).cast(pl.String)
    slot = label.replace("shuffle", f"shuffle:{2**31}").str.extract(rf"^{kind}:([0-9]{{1,10}})$")
    return slot.cast(pl.Int64).fill_null(0).to_numpy()


class Design:
    """What was done to the randomised pages of a log. Its arrays cover only those pages, or their rows."""

    def __init__(self, log: ClickLog) -> None:
        self._log, self._randomized = log, randomized_pages(log)
        self.pages = np.flatnonzero(self._randomized)
        self.rows, self.starts = rows_of_lists(log.starts, self.pages)
        self._position = log.position[self.rows]
        self._organic = ~log.pairs["pinned"].to_numpy()[log.pair[self.rows]]
        self._flip, self._depth = (labelled_slots(log, kind, self.pages) for kind in ("flip", "shuffle"))
        self._has_pages = log.kind == "pages" and len(self.pages) > 0

    @cached_property
    def shuffled(self) -> NDArray[np.bool_]:
        """Per row: whether it was put in a uniformly random order within its page."""
        if not self._has_pages:
            return np.zeros(len(self.rows), bool)
        depth, unlabelled = self._depth, (self._depth == 0) & (self._flip == 0)
        if unlabelled.any():
            depth = np.where(unlabelled, self._apparent_shuffle_depth(unlabelled), depth)
        return (self._position <= self._per_row(depth)) & self._organic

    @cached_property
    def planned(self) -> np.ndarray | None:
        """Per row: where it would have stood without the experiment, if the log says."""
        log = self._log
        if self._has_pages and (
            log.has("planned_rank") or (log.has("engine_rank") and self._is_not_reranked())
        ):
            return self._origin(self.rows)
        return None

    def strata(self) -> NDArray[np.int64]:
        """Per row: a code shared by rows among which chance alone chose the position.

        Rows of one stratum are equally attractive on average, whatever their queries, so they measure
        position bias even where no query repeats. The codes mean the same in every log.
        """
        if not self._has_pages:
            return np.full(len(self.rows), UNKNOWN_DESIGN)
        unknown = self._per_row((self._flip == 0) & (sum_by_list(self.shuffled, self.starts) == 0))
        stratum = np.where(unknown, UNKNOWN_DESIGN, NOT_RANDOMIZED)
        if unknown.any() and self.planned is not None:
            origin = self.planned[unknown].astype(np.int64)
            stratum[unknown] = _code(self._slots(self._organic)[unknown] + _mix(origin + 2**32))
        upper = self._per_row(self._flip)
        by_chance = self.shuffled | (upper > 0) & ((self._position == upper) | (self._position == upper + 1))
        stratum[by_chance] = _code(self._slots(by_chance)[by_chance])
        return stratum

    def _per_row(self, per_page: np.ndarray) -> np.ndarray:
        return np.repeat(per_page, np.diff(self.starts))

    def _is_not_reranked(self) -> bool:
        """Whether chance is all that stands between `engine_rank` and `position`."""
        ordinary = np.flatnonzero(~self._randomized)
        if not len(ordinary):
            moved = sum_by_list(self._origin(self.rows) != self._position, self.starts)
            return bool(np.mean(moved > 2) < 0.01) or self._apparent_shuffle_depth(self._randomized) > 0
        rows, starts = rows_of_lists(self._log.starts, ordinary[:: 1 + len(ordinary) // _ORDINARY_PAGES])
        return bool(np.mean(sum_by_list(self._origin(rows) != self._log.position[rows], starts) > 0) < 0.01)

    def _origin(self, rows: np.ndarray) -> np.ndarray:
        known = [name for name in ("planned_rank", "engine_rank", "position") if self._log.has(name)]
        table = self._log.table.select(known)[rows]
        return table.select(pl.coalesce(pl.all().cast(pl.Int32, strict=False))).to_series().to_numpy()

    def _apparent_shuffle_depth(self, pages: NDArray[np.bool_]) -> int:
        """How deep pages that say only `randomized` were shuffled, or 0 unless the log bears a shuffle out.

        After a shuffle, where a result stands is unrelated to its engine rank, and to where it stood before.
        """
        log, chosen = self._log, self._per_row(pages) & self._organic
        rows, position = self.rows[chosen], self._position[chosen]
        length = self._per_row(np.diff(self.starts))[chosen]
        if log.has("planned_rank") or log.has("engine_rank"):
            before = self._origin(rows)
        else:
            order = np.argsort(log.pair[rows], kind="stable")
            repeats = np.flatnonzero(np.diff(log.pair[rows][order]) == 0)
            earlier, later = order[repeats], order[repeats + 1]
            before, position, length = position[earlier], position[later], length[later]
        depth = int(position[position != before].max(initial=0))
        within = (position <= depth) & (before <= depth)
        if depth < 2 or within.sum() < 100:
            return 0
        slots = np.minimum(length[within], depth) + 1.0
        centred, centred_before = position[within] / slots - 0.5, before[within] / slots - 0.5
        likeness = centred @ centred_before / max(centred @ centred, 1e-9)
        return depth if abs(likeness) < 0.01 + 4 / np.sqrt(within.sum()) else 0

    def _slots(self, rows: NDArray[np.bool_]) -> NDArray[np.uint64]:
        """Per row: a hash of the set of positions that `rows` hold on its page."""
        return self._per_row(np.add.reduceat(_mix(self._position) * rows, self.starts[:-1]))


def _mix(numbers: np.ndarray) -> NDArray[np.uint64]:
    bits = numbers.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return (bits ^ (bits >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)


def _code(hashes: NDArray[np.uint64]) -> NDArray[np.int64]:
    return (hashes >> np.uint64(2)).astype(np.int64) + 2

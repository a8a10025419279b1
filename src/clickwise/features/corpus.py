"""When each word appeared in a new document, so that its frequency can be told as of any moment."""

import numpy as np
from numpy.typing import NDArray

from clickwise.features._compiled import Whole, kernel
from clickwise.features._table import Table, with_room
from clickwise.features.matrix import Floats, Integers

START, LENGTH, ROOM = range(3)
# Columns of `Corpus.totals`. A field's length and the number of documents that have it follow.
TICK, DOCUMENTS, POSTINGS, FIELDS = range(4)
_ORIGIN = 1.7e9
_LAST_TICK = 2**31 - 1
ALWAYS = -_LAST_TICK
"""The tick of a document without a date."""


def ticks(times: Floats) -> Integers:
    """Whole seconds that fit in 32 bits. A document counts from the tick after its own."""
    return np.minimum(np.maximum(np.floor(times - _ORIGIN), ALWAYS), _LAST_TICK).astype(np.int64)


class Corpus:
    def __init__(self, n_fields: int) -> None:
        self.terms = Table(3, 256)
        """Per term: where its sorted ticks are in `postings`."""
        self.postings = np.zeros(0, np.int32)
        self._used = 0
        self._totals = np.zeros((1, FIELDS + 2 * n_fields), np.int64)
        self._totals[0, TICK] = -(2**40)
        self._n_totals = 1

    @property
    def totals(self) -> Integers:
        """Running sums over the documents in time order, after a row of zeros."""
        return self._totals[: self._n_totals]

    def add(self, known: Floats, terms: NDArray[np.uint32], lengths: Integers) -> None:
        """Count documents, given in time order: their terms end to end, and the length of each field."""
        if not len(known):
            return
        tick = ticks(known)
        owner = np.repeat(np.arange(len(known)), lengths.sum(axis=1))
        pairs = np.sort(terms.astype(np.int64) << 30 | owner)
        pairs = pairs[np.diff(pairs, prepend=-1) != 0]
        owner = pairs & (2**30 - 1)
        starts = np.flatnonzero(np.diff(pairs >> 30, prepend=-1))
        self._add_postings(pairs[starts] >> 30, np.append(starts, len(pairs)), tick[owner])
        by_field = np.stack([lengths, lengths > 0], axis=2).reshape(len(known), -1)
        distinct = np.bincount(owner, minlength=len(known))
        self._add_totals(np.column_stack([tick, np.ones_like(tick), distinct, by_field]))

    def _add_postings(self, terms: Integers, starts: Integers, tick: Integers) -> None:
        rows = self.terms.rows(terms)
        values = self.terms.values
        old_start, length = values[rows, START].astype(np.int64), values[rows, LENGTH].astype(np.int64)
        needed = length + np.diff(starts)
        moves = needed > values[rows, ROOM]
        room = (needed + length)[moves]
        values[rows[moves], START] = self._used + np.cumsum(room) - room
        values[rows[moves], ROOM] = room
        values[rows, LENGTH] = needed
        self._used += int(room.sum())
        self.postings = with_room(self.postings, self._used)
        _merge(self.postings, old_start, length, values[rows, START].astype(np.int64), starts, tick)

    def _add_totals(self, new: Integers) -> None:
        first = int(rows_before(self.totals, new[0, TICK] + 1))
        later = np.diff(self.totals[first - 1 :], axis=0)
        later[:, TICK] = self.totals[first:, TICK]
        rows = np.vstack([later, new])
        rows = rows[np.argsort(rows[:, TICK], kind="stable")]
        rows[:, 1:] = self._totals[first - 1, 1:] + np.cumsum(rows[:, 1:], axis=0)
        self._n_totals = first + len(rows)
        self._totals = with_room(self._totals, self._n_totals)
        self._totals[first : self._n_totals] = rows


@kernel
def _merge(
    postings: np.ndarray, old: Integers, length: Integers, new: Integers, starts: Integers, tick: Integers
) -> None:
    """Merge each term's new ticks with its old ones, from the back, so that it also works in place."""
    for term in range(len(old)):
        kept, added = length[term], starts[term + 1] - starts[term]
        while added > 0 or (kept > 0 and old[term] != new[term]):
            target = new[term] + kept + added - 1
            if added == 0 or (kept > 0 and postings[old[term] + kept - 1] > tick[starts[term] + added - 1]):
                kept -= 1
                postings[target] = postings[old[term] + kept]
            else:
                added -= 1
                postings[target] = tick[starts[term] + added]


@kernel
def rows_before(totals: Integers, tick: int) -> int:
    """How many rows of `totals` precede the tick; at least its row of zeros."""
    low, high = 1, len(totals)
    while low < high:
        middle = (low + high) >> 1
        if totals[middle, TICK] < tick:
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def documents_before(terms: Floats, postings: np.ndarray, row: Whole, tick: int) -> int:
    """How many documents held the term of this row before the tick."""
    if row < 0:
        return 0
    start = int(terms[row, START])
    low, high = start, start + int(terms[row, LENGTH])
    if postings[high - 1] < tick:
        return high - start
    while low < high:
        middle = (low + high) >> 1
        if postings[middle] < tick:
            low = middle + 1
        else:
            high = middle
    return low - start

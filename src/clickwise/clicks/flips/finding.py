"""Finds the experiments in a log: a query, with A and B at ranks m and m + 1 in both orders."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from clickwise.clicks.bias.design import labelled_slots, organic_rows, randomized_pages
from clickwise.data.log import ClickLog
from clickwise.evaluation.lists import count_so_far

DEEPEST = 100
# Randomised pages stand alone if they hold this many experiments.
_ENOUGH = 50


@dataclass(frozen=True, eq=False)
class Flips:
    """Experiment `i` has two *orders*, `2 * i` and `2 * i + 1`. Arrays are per order unless they say."""

    counts: NDArray[np.float64]
    """Pages with a click on only the upper result, only the lower, both and neither: a row for each."""
    unreached: NDArray[np.float64]
    rank: NDArray[np.int64]
    layout: NDArray[np.int64]
    query: NDArray[np.int64]
    rows: NDArray[np.int64]
    """Per showing of an order: the log's row of its upper result."""
    order: NDArray[np.int64]
    """Per showing."""
    source: str
    """`randomized`, `observed` or `mixed`."""

    def __len__(self) -> int:
        return len(self.rank) // 2

    @property
    def after(self) -> NDArray[np.float64]:
        """The counts of the opposite order, by document: only A, only B, both, neither."""
        return opposite(self.counts)


def opposite(per_order: np.ndarray) -> np.ndarray:
    """The four events of each order's opposite, in which the upper and lower results have changed places."""
    return per_order[[1, 0, 2, 3]][:, np.arange(per_order.shape[1]) ^ 1]


def find_flips(log: ClickLog, min_pages: int) -> Flips:
    """Experiments with `min_pages` in each order, from randomised pages alone if those suffice."""
    often = np.bincount(log.pair, minlength=log.pairs.height) >= 2 * min_pages
    usable = often[log.pair] & organic_rows(log)
    upper = usable & (log.position < DEEPEST)
    upper[:-1] &= usable[1:] & (np.diff(log.position) == 1)
    upper[log.starts[1:] - 1] = False
    flipped = log.per_row(labelled_slots(log, "flip", np.arange(log.n_pages))) if log.has("experiment") else 0
    by_chance = log.per_row(randomized_pages(log)) & ((flipped == 0) | (flipped == log.position))
    if by_chance.any():
        trial = _gather(log, np.flatnonzero(upper & by_chance), min_pages, by_chance)
        if len(trial) >= _ENOUGH:
            return trial
    return _gather(log, np.flatnonzero(upper), min_pages, by_chance)


def _gather(log: ClickLog, rows: np.ndarray, min_pages: int, by_chance: np.ndarray) -> Flips:
    order = _orders(log, rows)
    pages = np.bincount(order, minlength=order.max(initial=-1) // 2 * 2 + 2)
    enough = np.minimum(pages[::2], pages[1::2]) >= min_pages
    keep = enough[order // 2]
    rows, order = rows[keep], order[keep]
    order = 2 * (np.cumsum(enough) - 1)[order // 2] + order % 2
    size = 2 * int(enough.sum())
    page = np.searchsorted(log.starts, rows, side="right") - 1
    # Each order is one sample however old its pages are, so weights only tilt it towards the newer ones.
    weight = np.maximum(log.weight[page], 1e-12)
    weight *= (np.bincount(order, minlength=size) / np.bincount(order, np.minimum(weight, 1), size))[order]
    event = event_of(log, rows)
    stopped = (event == 3) & (count_so_far(log.click, log.starts)[rows] > 0)
    first = np.zeros(size, np.int64)
    first[order] = np.arange(len(order))
    only_by_chance = np.bincount(order, ~by_chance[rows], size).reshape(-1, 2).min(axis=1, initial=1) == 0
    share = only_by_chance.mean() if size else 0
    return Flips(
        counts=np.bincount(event * size + order, weight, 4 * size).reshape(4, size).astype(np.float64),
        unreached=np.bincount(order, weight * stopped, size).astype(np.float64),
        rank=log.position[rows[first]].astype(np.int64),
        layout=log.page_layout[page[first]].astype(np.int64),
        query=log.page_query[page[first]].astype(np.int64),
        rows=rows,
        order=order,
        source="randomized" if share >= 0.95 else "mixed" if share >= 0.05 else "observed",
    )


def event_of(log: ClickLog, rows: np.ndarray) -> NDArray[np.int64]:
    return np.array([3, 0, 1, 2])[log.click[rows] + 2 * log.click[rows + 1]]


def _orders(log: ClickLog, rows: np.ndarray) -> NDArray[np.int64]:
    """Twice the number of the (two documents, rank, layout), plus 1 where the later document is on top."""
    above, below = log.pair[rows].astype(np.int64), log.pair[rows + 1]
    apart = np.abs(above - below)
    place = log.position[rows].astype(np.int64)
    if len(log.layouts) > 1:
        place = place * len(log.layouts) + log.per_row(log.page_layout)[rows]
    documents = np.minimum(above, below) * (apart.max(initial=0) + 1) + apart
    places = int(place.max(initial=0)) + 1
    if int(documents.max(initial=0)) * places >= 2**62:
        documents = _numbered(documents)
    return 2 * _numbered(documents * places + place) + (above > below)


def _numbered(keys: np.ndarray) -> NDArray[np.int64]:
    series = pl.Series(keys)
    distinct = series.unique().sort()
    return series.replace_strict(distinct, np.arange(len(distinct))).cast(pl.Int64).to_numpy()

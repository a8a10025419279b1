"""A log as the flat arrays that kernels read, whole or cut into parts by query."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from clickwise.clicks.models._compiled import at, kernel
from clickwise.data.log import ClickLog
from clickwise.data.partitions import InMemory

# A part's parameters then fit in a core's cache. The size, not the machine, decides the cuts, so
# that every machine adds up the same numbers in the same order.
ROWS_PER_PART = 1_000_000
EXACT_RANKS = 50
_RANKS_PER_DOUBLING = 4


class Pages(NamedTuple):
    """As the arrays of `ClickLog`."""

    starts: NDArray[np.int64]
    position: NDArray[np.int32]
    click: NDArray[np.uint8]
    pair: NDArray[np.int32]
    layout: NDArray[np.int32]
    weight: NDArray[np.float64]


@kernel()
def rank_of(position: int) -> int:
    """A position's place in a table of parameters. Deep positions share places, which bounds the tables."""
    if position <= EXACT_RANKS:
        return position
    return EXACT_RANKS + 1 + int(_RANKS_PER_DOUBLING * np.log2(position / EXACT_RANKS))


@kernel(inline="always")
def rows_of(pages: Pages, page: int) -> range:
    return range(at(pages.starts[page]), at(pages.starts[page + 1]))


def ranks_of(positions: np.ndarray) -> NDArray[np.int32]:
    table = np.array([rank_of(position) for position in range(positions.max(initial=0) + 1)], np.int32)
    return table[positions]


def pages_of(log: ClickLog) -> Pages:
    return Pages(log.starts, log.position, log.click, log.pair, log.page_layout, log.weight)


def cut_by_query(log: ClickLog) -> InMemory[tuple[Pages, slice]]:
    """Parts that share no query, each with its run of the log's pairs, which it counts from 0."""
    rows = np.bincount(log.page_query, log.lengths, log.queries.height)
    parts = np.ceil(len(log) / ROWS_PER_PART)
    if parts < 2:
        return InMemory([(pages_of(log), slice(0, log.pairs.height))])
    cuts = np.searchsorted(np.cumsum(rows), np.arange(1, parts) * len(log) / parts) + 1
    first_query = np.unique([0, *cuts, len(rows)])
    first_pair = np.searchsorted(log.pair_query, first_query)
    part = np.repeat(np.arange(len(first_query) - 1, dtype=np.uint16), np.diff(first_query))[log.page_query]
    members = np.split(
        np.argsort(part, kind="stable"), np.cumsum(np.bincount(part, minlength=part.max() + 1))
    )

    def gather(index: int) -> tuple[Pages, slice]:
        chosen = members[min(index, len(members) - 1)]
        pages = take(pages_of(log), chosen, log.starts[chosen], log.starts[chosen + 1])
        pages.pair[:] -= np.int32(first_pair[index])
        return pages, slice(int(first_pair[index]), int(first_pair[index + 1]))

    return InMemory(range(len(first_query) - 1)).map(gather)


@kernel()
def take(pages: Pages, chosen: np.ndarray, firsts: np.ndarray, stops: np.ndarray) -> Pages:
    """The chosen pages, each from its row of `firsts` down to its row of `stops`."""
    starts = np.zeros(len(chosen) + 1, np.int64)
    layout, weight = np.empty(len(chosen), np.int32), np.empty(len(chosen))
    for new, old in enumerate(chosen):
        starts[new + 1] = starts[new] + stops[new] - firsts[new]
        layout[new], weight[new] = pages.layout[old], pages.weight[old]
    return Pages(
        starts,
        _runs(pages.position, firsts, starts),
        _runs(pages.click, firsts, starts),
        _runs(pages.pair, firsts, starts),
        layout,
        weight,
    )


@kernel()
def _runs(column: np.ndarray, firsts: np.ndarray, starts: np.ndarray) -> np.ndarray:
    taken = np.empty(starts[-1], column.dtype)
    for new, first in enumerate(firsts):
        for row in range(starts[new + 1] - starts[new]):
            taken[at(starts[new] + row)] = column[at(first + row)]
    return taken


def merge_identical(pages: Pages) -> Pages:
    """One weighted page for each set of identical ones. Popular queries repeat a few pages many times."""
    weight = _merged_weights(pages)
    kept = np.flatnonzero(weight)
    if len(kept) > 0.9 * len(weight):
        return pages
    return take(pages._replace(weight=weight), kept, pages.starts[kept], pages.starts[kept + 1])


@kernel()
def _merged_weights(pages: Pages) -> np.ndarray:
    weight = np.zeros(len(pages.weight))
    size = 2 * len(weight) + 1
    table = np.full(size, -1, np.int32)
    for page in range(len(weight)):
        code = 0
        for row in rows_of(pages, page):
            code = code * 1_000_003 + 2 * pages.pair[row] + pages.click[row]
        entry = code % size
        # On a collision the newer page takes the entry: merging may miss a twin, but is never wrong.
        if table[entry] < 0 or not _identical(pages, page, table[entry]):
            table[entry] = page
        weight[table[entry]] += pages.weight[page]
    return weight


@kernel()
def _identical(pages: Pages, one: int, other: int) -> bool:
    shift = pages.starts[other] - pages.starts[one]
    if pages.starts[other + 1] - pages.starts[one + 1] != shift or pages.layout[one] != pages.layout[other]:
        return False
    for row in range(pages.starts[one], pages.starts[one + 1]):
        if (
            pages.pair[row] != pages.pair[row + shift]
            or pages.click[row] != pages.click[row + shift]
            or pages.position[row] != pages.position[row + shift]
        ):
            return False
    return True


SHOWINGS, POSITIONS, SQUARED_WEIGHTS = range(3)


@kernel()
def sum_showings(pages: Pages, n_pairs: int) -> np.ndarray:
    """Per pair, weighted sums of 1, of its position and of the weight of one showing."""
    sums = np.zeros((n_pairs, 3))
    for page, weight in enumerate(pages.weight):
        for row in rows_of(pages, page):
            pair = at(pages.pair[row])
            sums[pair, SHOWINGS] += weight
            sums[pair, POSITIONS] += weight * pages.position[row]
            sums[pair, SQUARED_WEIGHTS] += weight * min(weight, 1.0)
    return sums

"""Showings summed by pair and slot, for work in which their pages no longer matter."""

from typing import NamedTuple

import numpy as np

from clickwise.clicks.models._compiled import at, kernel
from clickwise.clicks.models._pages import Pages, rows_of

# With its cells, a table of this size stays in a core's cache.
_MOST_ENTRIES = 1 << 19


class Cells(NamedTuple):
    """One pair and slot may have more than one cell."""

    pair: np.ndarray
    slot: np.ndarray
    clicks: np.ndarray
    skips: np.ndarray


@kernel()
def merge_cells(pages: Pages, slot: np.ndarray, n_slots: int) -> Cells:
    table = np.zeros(_MOST_ENTRIES, np.uint32)
    keys, counts = np.empty((len(slot) + 1, 2), np.int32), np.empty((len(slot) + 1, 2))
    keys[0], cells = -1, 1
    for page, weight in enumerate(pages.weight):
        for row in rows_of(pages, page):
            pair, own = pages.pair[row], slot[row]
            entry = at((pair * n_slots + own) & (_MOST_ENTRIES - 1))
            cell = table[entry]
            # On a collision the newer cell takes the entry: merging may miss a twin, but is never wrong.
            if keys[cell, 0] != pair or keys[cell, 1] != own:
                table[entry] = cell = np.uint32(cells)
                keys[cell, 0], keys[cell, 1], counts[cell, 0], counts[cell, 1] = pair, own, 0.0, 0.0
                cells += 1
            counts[cell, pages.click[row]] += weight
    return Cells(
        keys[1:cells, 0].copy(), keys[1:cells, 1].copy(), counts[1:cells, 1].copy(), counts[1:cells, 0].copy()
    )

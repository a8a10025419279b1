"""Kernels of the models in which a click depends on the document and on one slot.

A slot stands for a rank and the rank of the last click above it. `slots[layout, rank, last]` is the
index of its parameter; tables end at the deepest rank that the model has seen.
"""

import numpy as np

from clickwise.clicks.models._cells import Cells
from clickwise.clicks.models._compiled import Step, at, count, kernel, skip_evidence, tally
from clickwise.clicks.models._pages import Pages, rank_of, rows_of

PRODUCT, ODDS, BLEND = range(3)
# Slots and documents step at the same time, so a full Newton step would overshoot.
_DAMPING = 0.7


@kernel()
def chance(link: int, attractive: float, slot: float, heed: float) -> float:
    """The chance of a click. Only `BLEND` uses `heed`, the share of decisions that look at the result."""
    if link == PRODUCT:
        return attractive * slot
    if link == ODDS:
        return attractive * slot / (attractive * slot + (1 - attractive) * (1 - slot))
    return heed * attractive + (1 - heed) * slot


@kernel()
def slot_per_row(pages: Pages, slots: np.ndarray) -> np.ndarray:
    found = np.empty(len(pages.pair), np.int32)
    for page, layout in enumerate(pages.layout):
        last = 0
        for row in rows_of(pages, page):
            rank = rank_of(pages.position[row])
            found[row] = slots[at(layout), at(rank), at(last)]
            last = rank if pages.click[row] else last
    return found


@kernel()
def expect_cells(cells: Cells, link: int, heed_of: np.ndarray, step: Step) -> float:
    """`heed_of` gives the index of each slot's `heed`."""
    browsing, documents, leverage, browsing_tallies, document_tallies, score = step
    total = 0.0
    for cell in range(len(cells.pair)):
        pair, slot, clicks, skips = (
            at(cells.pair[cell]),
            at(cells.slot[cell]),
            cells.clicks[cell],
            cells.skips[cell],
        )
        a = documents[pair]
        x, heed = browsing[slot], browsing[heed_of[slot]] if link == BLEND else 1.0
        p = chance(link, a, x, heed)
        if link == PRODUCT:
            # A skip is a trial of the document only if it was looked at.
            looked, trials = skip_evidence((x - p) / (1 - p), a, leverage[pair])
            tally(document_tallies, pair, clicks, 1.0, 1.0, a)
            tally(document_tallies, pair, skips, 0.0, trials, a)
            # Most showings say little of the slot, so EM crawls, and stalls near 1. Counting only the
            # trials that inform gives the same answer by Newton's method, but may lower the objective.
            shown = clicks + skips
            trials = shown if score else shown * (a - p) / (_DAMPING * (1 - p))
            count(browsing_tallies, slot, 1.0, clicks + skips * looked + (trials - shown) * x, trials)
        elif link == ODDS:
            # As if both were tried again and again until they agreed.
            tries = 1 / (a * x + (1 - a) * (1 - x))
            tally(document_tallies, pair, clicks, 1 + a * (1 - x) * tries, tries, a)
            tally(document_tallies, pair, skips, a * (1 - x) * tries, tries, a)
            count(browsing_tallies, slot, 1.0, clicks, 0.0)
            count(browsing_tallies, slot, clicks + skips, x * (1 - a) * tries, tries)
        else:
            on_click, on_skip = heed * a / p, heed * (1 - a) / (1 - p)
            tally(document_tallies, pair, clicks, on_click, on_click, a)
            tally(document_tallies, pair, skips, 0.0, on_skip, a)
            heeded, blind_clicks = clicks * on_click + skips * on_skip, clicks * (1 - on_click)
            count(browsing_tallies, heed_of[slot], 1.0, heeded, clicks + skips)
            count(browsing_tallies, slot, 1.0, blind_clicks, clicks + skips - heeded)
        if score:
            total += (clicks * np.log(p) if clicks else 0.0) + skips * np.log(1 - p)
    return total


@kernel()
def walk(
    pages: Pages,
    link: int,
    attractive: np.ndarray,
    tables: np.ndarray,
    shares: np.ndarray,
    heed: np.ndarray,
    luck: np.ndarray,
) -> np.ndarray:
    """Each row's chance given the clicks above, for users of one or more kinds.

    `tables[layout, kind, rank, last]` holds the slots' values. Given `luck`, it also draws the clicks.
    """
    found, kinds, deepest = np.empty(len(attractive)), shares.shape[1], tables.shape[2] - 1
    belief, own = np.empty(kinds), np.empty(kinds)
    for page, layout in enumerate(pages.layout):
        last = 0
        for kind in range(kinds):
            belief[kind] = shares[layout, kind]
        for row in rows_of(pages, page):
            rank, p = min(rank_of(pages.position[row]), deepest), 0.0
            for kind in range(kinds):
                own[kind] = chance(link, attractive[row], tables[layout, kind, rank, last], heed[layout])
                p += belief[kind] * own[kind]
            found[row] = p
            if len(luck):
                pages.click[row] = luck[row] < p
            if kinds > 1:
                for kind in range(kinds):
                    belief[kind] *= own[kind] / p if pages.click[row] else (1 - own[kind]) / (1 - p)
            last = rank if pages.click[row] else last
    return found


@kernel()
def marginal(
    pages: Pages, link: int, attractive: np.ndarray, tables: np.ndarray, shares: np.ndarray, heed: np.ndarray
) -> np.ndarray:
    """Each row's chance, summed over where the last click above it may be."""
    found, deepest = np.zeros(len(attractive)), tables.shape[2] - 1
    last_at = np.empty(deepest + 1)
    for page, layout in enumerate(pages.layout):
        for kind in range(shares.shape[1]):
            last_at[:] = 0.0
            last_at[0] = shares[layout, kind]
            for row in rows_of(pages, page):
                rank, p = min(rank_of(pages.position[row]), deepest), 0.0
                for last in range(rank + 1):
                    slot = tables[layout, kind, rank, last]
                    moved = last_at[last] * chance(link, attractive[row], slot, heed[layout])
                    last_at[last] -= moved
                    p += moved
                last_at[rank] += p
                found[row] += p
    return found

"""Pages in the form that the E-step of a chain model reads."""

from typing import NamedTuple

import numpy as np

from clickwise.clicks.models._cells import Cells, merge_cells
from clickwise.clicks.models._compiled import kernel
from clickwise.clicks.models._pages import Pages, merge_identical, rank_of, rows_of, take


class Links(NamedTuple):
    """Per situation, the indices of the parameters that give the chance of reading on."""

    after_skip: np.ndarray
    after_click: np.ndarray
    """After a click that did not satisfy."""
    after_satisfaction: np.ndarray
    situation: np.ndarray
    """By layout and rank."""


class Chains(NamedTuple):
    """Pages, cut at their last click."""

    heads: Cells
    """The rows above it, by situation. They were all looked at, so their order no longer matters."""
    tails: Pages
    """That click and the rows below it, or a whole page without clicks. `layout` holds the situation."""
    links: Links


def cut_at_last_click(pages: Pages, links: Links) -> Chains:
    last, situation = _last_clicks(pages, links.situation)
    above = np.flatnonzero(last > pages.starts[:-1])
    heads = take(pages, above, pages.starts[above], last[above])
    cells = merge_cells(heads, _situations(heads, links.situation), len(links.after_skip))
    shape = (2 * (pages.starts[1:] - last) + pages.click[last]) * len(links.after_skip) + situation
    # Two bytes sort by radix. Shapes that then fall together only make shorter runs.
    order = np.argsort(shape.astype(np.uint16), kind="stable")
    tails = take(pages._replace(layout=situation), order, last[order], pages.starts[order + 1])
    return Chains(cells, merge_identical(tails), links)


@kernel()
def _last_clicks(pages: Pages, situations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Per page, the row of its last click, or else its first row, and the situation there."""
    last, situation = np.empty(len(pages.layout), np.int64), np.empty(len(pages.layout), np.int32)
    for page, layout in enumerate(pages.layout):
        found = pages.starts[page]
        for row in rows_of(pages, page):
            found = np.int64(row) if pages.click[row] else found
        last[page], situation[page] = found, situations[layout, rank_of(pages.position[found])]
    return last, situation


@kernel()
def _situations(pages: Pages, situations: np.ndarray) -> np.ndarray:
    found = np.empty(len(pages.pair), np.int32)
    for page, layout in enumerate(pages.layout):
        for row in rows_of(pages, page):
            found[row] = situations[layout, rank_of(pages.position[row])]
    return found

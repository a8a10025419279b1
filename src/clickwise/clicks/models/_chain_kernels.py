"""Kernels of the models in which people read down the page and, once they stop, never resume."""

from typing import NamedTuple

import numpy as np

from clickwise.clicks.models._compiled import Step, count, kernel, tally
from clickwise.clicks.models._pages import Pages, rank_of


class Links(NamedTuple):
    """Which parameter gives the chance of reading on, as an index per layout."""

    after_skip: np.ndarray
    after_click: np.ndarray
    """After a click that did not satisfy; also per rank."""
    after_satisfaction: np.ndarray


@kernel()
def expect_chain(pages: Pages, links: Links, width: int, satisfaction_at: int, step: Step) -> float:
    """The exact E-step, given every click of a page.

    Each pair has `width` parameters. Attractiveness is the first, and the chance that a click satisfies
    is at `satisfaction_at`, or is 0 where that is negative.
    """
    browsing, documents, _, browsing_tallies, document_tallies, score = step
    longest = 0
    for page in range(len(pages.weight)):
        longest = max(longest, pages.starts[page + 1] - pages.starts[page])
    quiet = np.empty(longest + 1)
    total = 0.0
    for page, weight in enumerate(pages.weight):
        first, stop, layout = pages.starts[page], pages.starts[page + 1], pages.layout[page]
        k = browsing[links.after_skip[layout]]
        # Up to the last click. `quiet` is the chance of no click from a row on, if that row is looked at.
        tail, z = stop, 1.0
        quiet[stop - first] = z
        while tail > first and not pages.click[tail - 1]:
            tail -= 1
            z = (1 - documents[width * pages.pair[tail]]) * (1 - k + k * z)
            quiet[tail - first] = z

        # Down to it: all of these rows were looked at.
        likelihood, reach, tail_chance, went_on, could_go_on = 1.0, 1.0, z, 0.0, 0.0
        for row in range(first, tail):
            own = width * pages.pair[row]
            a, clicked = documents[own], np.float64(pages.click[row])
            tally(document_tallies, own, weight, clicked, 1.0, a)
            if not pages.click[row]:
                went_on, could_go_on = went_on + 1, could_go_on + 1
                likelihood *= (1 - a) * k
            else:
                likelihood *= a
                # The last row says nothing about going on.
                if row < stop - 1:
                    s = documents[own + satisfaction_at] if satisfaction_at >= 0 else 0.0
                    unsatisfied = links.after_click[layout, rank_of(pages.position[row])]
                    satisfied = links.after_satisfaction[layout]
                    on_content, on_wanting = s * browsing[satisfied], (1 - s) * browsing[unsatisfied]
                    reach = on_content + on_wanting
                    may_stop, below = (1.0, z) if row == tail - 1 else (0.0, 1.0)
                    tail_chance = may_stop * (1 - reach) + reach * below
                    content = (may_stop * (s - on_content) + on_content * below) / tail_chance
                    count(browsing_tallies, satisfied, weight, on_content * below / tail_chance, content)
                    count(
                        browsing_tallies, unsatisfied, weight, on_wanting * below / tail_chance, 1 - content
                    )
                    if satisfaction_at >= 0:
                        tally(document_tallies, own + satisfaction_at, weight, content, 1.0, s)
                    likelihood *= tail_chance
            if likelihood < 1e-200:
                total, likelihood = total + weight * np.log(likelihood), 1.0

        # Below it, a row was looked at with the chance of reaching it and then clicking nothing.
        if tail == first:
            likelihood = tail_chance = max(tail_chance, 1e-300)
        reach /= max(tail_chance, 1e-300)
        looked = 0.0
        for row in range(tail, stop):
            own = width * pages.pair[row]
            a = documents[own]
            could_go_on += looked
            looked = reach * quiet[row - first] if quiet[row - first] > 1e-290 else 1.0 * (k == 1)
            went_on += looked if row > tail else 0.0
            tally(document_tallies, own, weight, 0.0, looked, a)
            reach *= (1 - a) * k
        count(browsing_tallies, links.after_skip[layout], weight, went_on, could_go_on)
        if score:
            total += weight * np.log(likelihood)
    return total


@kernel()
def walk(
    pages: Pages, attractive: np.ndarray, after_skip: np.ndarray, after_click: np.ndarray, luck: np.ndarray
) -> np.ndarray:
    """Each row's chance given the clicks above. Given `luck`, it also draws the clicks."""
    found = np.empty(len(attractive))
    for page, layout in enumerate(pages.layout):
        looked = 1.0
        for row in range(pages.starts[page], pages.starts[page + 1]):
            found[row] = p = attractive[row] * looked
            if len(luck):
                pages.click[row] = luck[row] < p
            looked = after_click[row] if pages.click[row] else after_skip[layout] * (looked - p) / (1 - p)
    return found


@kernel()
def marginal(
    pages: Pages, attractive: np.ndarray, after_skip: np.ndarray, after_click: np.ndarray
) -> np.ndarray:
    found = np.empty(len(attractive))
    for page, layout in enumerate(pages.layout):
        looked = 1.0
        for row in range(pages.starts[page], pages.starts[page + 1]):
            found[row] = p = attractive[row] * looked
            looked = p * after_click[row] + (looked - p) * after_skip[layout]
    return found

"""Kernels of the models in which people read down the page and, once they stop, never resume."""

import numpy as np

from clickwise.clicks.models._cells import Cells
from clickwise.clicks.models._chain_pages import Links
from clickwise.clicks.models._compiled import Step, at, count, kernel, tally
from clickwise.clicks.models._pages import Pages

# Tails of one shape are worked on side by side, so that the loops run on vectors.
_LANES = 128
_TINY = 1e-290
# The share of trials that say nothing and are counted all the same, to keep a step from overshooting.
_IDLE_TRIALS = 0.2


@kernel(inline="always")
def _after_click(
    s: float, satisfied: float, unsatisfied: float, may_stop: float, below: float
) -> tuple[float, float, float, float]:
    """What follows a click that satisfies with chance `s`, where the rest of the page has chance `below`.

    Gives the chance of what was seen, then the posteriors of being satisfied, of reading on
    satisfied, and of reading on unsatisfied. `may_stop` is 1 after the last click, and else 0.
    """
    on_content, on_wanting = s * satisfied, (1 - s) * unsatisfied
    seen = max(may_stop + (on_content + on_wanting) * (below - may_stop), _TINY)
    scale = 1 / seen
    content = (may_stop * (s - on_content) + on_content * below) * scale
    return seen, content, on_content * below * scale, on_wanting * below * scale


@kernel()
def _tally_click(
    tallies: np.ndarray,
    own: int,
    satisfaction_at: int,
    weight: float,
    a: float,
    s: float,
    content: float,
    trials: float,
) -> None:
    """A click that satisfied with chance `content`, which is worth `trials` of `s`."""
    tally(tallies, own, weight, 1.0, 1.0, a)
    if satisfaction_at >= 0:
        tally(tallies, own + satisfaction_at, weight, content - (1 - trials) * s, trials, s)


@kernel()
def expect_heads(heads: Cells, links: Links, width: int, satisfaction_at: int, step: Step) -> float:
    """The exact E-step, with `expect_tails`.

    Each pair has `width` parameters. Attractiveness is the first, and the chance that a click satisfies
    is at `satisfaction_at`, or is 0 where that is negative.
    """
    browsing, documents, _, browsing_tallies, document_tallies, score = step
    total = 0.0
    for cell, situation in enumerate(heads.slot):
        own, clicks, skips = width * heads.pair[cell], heads.clicks[cell], heads.skips[cell]
        a, s = documents[own], documents[own + satisfaction_at] if satisfaction_at >= 0 else 0.0
        satisfied, unsatisfied = links.after_satisfaction[situation], links.after_click[situation]
        seen, content, on_content, on_wanting = _after_click(
            s, browsing[satisfied], browsing[unsatisfied], 0.0, 1.0
        )
        tally(document_tallies, own, skips, 0.0, 1.0, a)
        _tally_click(document_tallies, own, satisfaction_at, clicks, a, s, content, 1.0)
        count(browsing_tallies, links.after_skip[situation], skips, 1.0, 1.0)
        count(browsing_tallies, satisfied, clicks, on_content, content)
        count(browsing_tallies, unsatisfied, clicks, on_wanting, 1 - content)
        if score:
            total += clicks * np.log(a * seen) + skips * np.log(
                (1 - a) * browsing[links.after_skip[situation]]
            )
    return total


@kernel()
def expect_tails(tails: Pages, links: Links, width: int, satisfaction_at: int, step: Step) -> float:
    browsing, documents, _, browsing_tallies, document_tallies, score = step
    longest = 0
    for page in range(len(tails.weight)):
        longest = max(longest, tails.starts[page + 1] - tails.starts[page])
    # By row and lane. `quiet` is the chance of no click from a row on, if that row is looked at.
    attractive, quiet = np.empty((longest, _LANES)), np.empty((longest + 1, _LANES))
    reach, looked = np.empty(_LANES), np.empty(_LANES)
    total, page = 0.0, 0
    while page < len(tails.weight):
        first, situation, lanes = tails.starts[page], tails.layout[page], _count_alike(tails, page)
        length, clicked = tails.starts[page + 1] - first, np.int64(tails.click[first])
        pair = tails.pair[first : first + lanes * length].reshape(lanes, length)
        weight, k = tails.weight[page : page + lanes], browsing[links.after_skip[situation]]
        page += lanes

        for lane in range(lanes):
            quiet[length, lane] = 1.0
        for step_up in range(length):
            row = at(length - 1 - step_up)
            for lane in range(lanes):
                attractive[row, lane] = documents[at(width * pair[lane, row])]
            for lane in range(lanes):
                quiet[row, lane] = (1 - attractive[row, lane]) * (1 - k + k * quiet[row + at(1), lane])

        # From here on, `quiet[0]` is the likelihood, and `reach` the chance of getting to a row over it.
        if clicked:
            satisfied, unsatisfied = links.after_satisfaction[situation], links.after_click[situation]
            g, h = browsing[satisfied], browsing[unsatisfied]
            contents = wantings = on_contents = on_wantings = 0.0
            for lane in range(lanes):
                own, a = width * pair[lane, 0], attractive[0, lane]
                s = documents[at(own + satisfaction_at)] if satisfaction_at >= 0 else 0.0
                seen, content, on_content, on_wanting = _after_click(s, g, h, 1.0, quiet[1, lane])
                quiet[0, lane], reach[lane] = a * seen, (s * g + (1 - s) * h) / seen
                # The last row says nothing about going on.
                if length == 1:
                    tally(document_tallies, own, weight[lane], 1.0, 1.0, a)
                    continue
                contents, wantings = (
                    contents + weight[lane] * content,
                    wantings + weight[lane] * (1 - content),
                )
                on_contents += weight[lane] * on_content
                on_wantings += weight[lane] * on_wanting
                trials = 1.0 if score or satisfaction_at < 1 else _telling_trials(content, s)
                _tally_click(document_tallies, own, satisfaction_at, weight[lane], a, s, content, trials)
            count(browsing_tallies, satisfied, 1.0, on_contents, contents)
            count(browsing_tallies, unsatisfied, 1.0, on_wantings, wantings)
        else:
            for lane in range(lanes):
                reach[lane] = 1 / max(quiet[0, lane], _TINY)
        if score:
            for lane in range(lanes):
                total += weight[lane] * np.log(max(quiet[0, lane], _TINY))

        # A row was looked at with the chance of reaching it and then clicking nothing.
        went_on = could_go_on = 0.0
        for row in range(at(clicked), at(length)):
            lookers = 0.0
            for lane in range(lanes):
                looked[lane] = reach[lane] * quiet[row, lane] if quiet[row, lane] > _TINY else 1.0 * (k == 1)
                reach[lane] *= (1 - attractive[row, lane]) * k
                lookers += weight[lane] * looked[lane]
            went_on += lookers if row > clicked else 0.0
            could_go_on += lookers if row < length - 1 else 0.0
            for lane in range(lanes):
                own = width * pair[lane, row]
                tally(document_tallies, own, weight[lane], 0.0, looked[lane], attractive[row, lane])
        count(browsing_tallies, links.after_skip[situation], 1.0, went_on, could_go_on)
    return total


@kernel(inline="always")
def _count_alike(tails: Pages, page: int) -> int:
    """How many tails from this one on have its length, its situation and, like it, a click or none."""
    first, length = tails.starts[page], tails.starts[page + 1] - tails.starts[page]
    most = min(_LANES, len(tails.weight) - page)
    for lane in range(1, most):
        if (
            tails.starts[at(page + lane + 1)] - first != (lane + 1) * length
            or tails.layout[at(page + lane)] != tails.layout[page]
            or tails.click[at(first + lane * length)] != tails.click[first]
        ):
            return lane
    return most


@kernel(inline="always")
def _telling_trials(content: float, s: float) -> float:
    """Silence after a click says little of satisfaction, so EM crawls.

    The fewest trials that pull `s` as far lead to the same answer sooner, but may lower the objective.
    """
    error = content - s
    return _IDLE_TRIALS + (1 - _IDLE_TRIALS) * abs(error) / (1 - s if error > 0 else s)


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

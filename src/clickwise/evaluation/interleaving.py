"""Team-draft interleaving (Radlinski et al. 2008): two rankings share a page, and clicks vote."""

from collections.abc import Hashable, Sequence
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from scipy.special import betaincinv

from clickwise.errors import InputError
from clickwise.evaluation.significance import LEVEL, sign_test, student_estimate
from clickwise.evaluation.sums import Sums

INTERLEAVE = "interleave"
"""The log's `experiment` on an interleaved page."""
TEAMS = ("new", "old")

Doc = TypeVar("Doc", bound=Hashable)


class Interleaved(NamedTuple, Generic[Doc]):
    docs: list[Doc]
    teams: list[str | None]
    """For the log's `team` column: which ranking picked each document."""


def team_draft(
    new: Sequence[Doc],
    old: Sequence[Doc],
    rng: np.random.Generator | int | None = None,
    length: int | None = None,
) -> Interleaved[Doc]:
    """Merge two rankings. The one with fewer picks adds its best unused document; a coin breaks ties.

    Once either has nothing left, the other fills the page, up to `length`, and gets no credit for that.
    """
    if length is not None and length < 0:
        raise InputError(f"A page cannot hold {length} results.")
    coin = np.random.default_rng(rng)
    queues = [list(new)[::-1], list(old)[::-1]]
    page: dict[Doc, str | None] = {}
    side = 0
    while length is None or len(page) < length:
        for queue in queues:
            while queue and queue[-1] in page:
                queue.pop()
        if all(queues):
            side = 1 - side if len(page) % 2 else int(coin.random() < 0.5)
            page[queues[side].pop()] = TEAMS[side]
        elif any(queues):
            page[(queues[0] or queues[1]).pop()] = None
        else:
            break
    return Interleaved(list(page), list(page.values()))


class Outcome(NamedTuple):
    wins: int
    """Pages on which the new ranking's picks got more clicks."""
    losses: int
    ties: int
    """Pages without a click included."""
    share: float
    """The new ranking's share of the decided pages."""
    low: float
    high: float
    p_value: float

    @property
    def winner(self) -> str | None:
        return "new" if self.low > 0.5 else "old" if self.high < 0.5 else None


def tally_votes(margin: np.ndarray, bundle: np.ndarray | None = None) -> Sums:
    """`margin` is, per page, the clicks on the new ranking's picks less those on the old one's."""
    return Sums.of({"wins": margin > 0, "losses": margin < 0}, bundle=bundle)


def score_votes(votes: Sums) -> Outcome:
    """The two-sided sign test, widened where one person voted many times."""
    wins, losses = round(votes["wins"]), round(votes["losses"])
    decided, tail = wins + losses, (1 - LEVEL) / 2
    if not decided:
        return Outcome(0, 0, votes.count, float("nan"), 0.0, 1.0, 1.0)
    share, p_value = wins / decided, sign_test(wins, losses)
    low = float(betaincinv(wins, losses + 1, tail)) if wins else 0.0
    high = float(betaincinv(wins + 1, losses, 1 - tail)) if losses else 1.0
    if votes.alone < votes.count:
        _, variance, freedom = votes.total({"wins": 0.5, "losses": -0.5}, expected=0)
        lead = student_estimate(share - 0.5, variance / decided**2, freedom)
        low, high = max(min(low, 0.5 + lead.low), 0.0), min(max(high, 0.5 + lead.high), 1.0)
        p_value = max(p_value, lead.p_value)
    return Outcome(wins, losses, votes.count - decided, share, low, high, p_value)

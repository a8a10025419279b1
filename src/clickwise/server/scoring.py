"""Scoring one page with the model, then with what is known of the person."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from clickwise.pipeline.reranker import Reranker
from clickwise.ranking.names import FRESHNESS, PERSONAL, RELEVANCE
from clickwise.server.arranging import Order
from clickwise.server.messages import Asking

if TYPE_CHECKING:
    from clickwise.ranking.personal import PersonalRanker


@dataclass(frozen=True)
class Question:
    """One page to rank, whichever route it came by."""

    query: str
    asking: Asking
    user: str | None
    shown: int
    sort: str | None = None
    context: dict[str, str] = field(default_factory=dict)
    votes: Mapping[str, int] = field(default_factory=dict)
    """The user's likes and dislikes for this query, where no profile holds them."""
    explain: bool = False


@dataclass
class Scored:
    """`order` is best first. The rest is per candidate, in the engine's order."""

    order: Order
    scores: np.ndarray
    parts: dict[str, np.ndarray]
    reasons: list[str] | None = None
    snippets: list[str] | None = None

    @classmethod
    def as_given(cls, count: int) -> "Scored":
        scores = -np.log(np.arange(1.0, count + 1)) + 0.0
        return cls(list(range(count)), scores, {RELEVANCE: scores})

    def add(self, aspect: str, part: np.ndarray) -> None:
        self.scores = self.scores + part
        self.parts[aspect] = self.parts.get(aspect, 0.0) + part
        self.order = np.argsort(-self.scores, kind="stable").tolist()


def score(
    reranker: Reranker,
    person: "PersonalRanker | None",
    question: Question,
    rows: list[dict[str, Any]],
    time: float,
) -> Scored:
    asking = question.asking
    strength = 1.0 if asking.personal is None else asking.personal
    weights = {PERSONAL: strength} if strength != 1 else None
    ranked = reranker.rank(
        question.query, rows, user=question.user, time=time, context=question.context,
        freshness=asking.freshness, weights=weights,
    )  # fmt: skip
    scored = Scored(ranked.order.tolist(), ranked.scores, dict(ranked.parts))
    if asking.freshness > 1 and FRESHNESS not in reranker.trained.scorer.aspects:
        scored.add(FRESHNESS, (asking.freshness - 1) * _newness(rows, time))
    if person is not None:
        own = person.rank(
            question.query, rows, strength=asking.personal, scores=scored.scores, explain=question.explain
        )
        scored.add(PERSONAL, own.part)
        scored.order = own.order.tolist()
        if question.explain:
            scored.reasons, scored.snippets = [reason.text for reason in own.reasons], list(own.snippets)
    elif question.votes:
        votes = np.array([question.votes.get(row["doc"], 0) for row in rows])
        scored.add(PERSONAL, votes * strength * (np.ptp(scored.scores) + 1))
        scored.reasons = [("", "You liked this.", "You disliked this.")[vote] for vote in votes]
    if not np.isfinite(scored.scores).all():
        raise ArithmeticError("the model gave a score that is not a number")
    return scored


def _newness(rows: list[dict[str, Any]], time: float) -> np.ndarray:
    """Freshness for a ranker that has learned none: minus the log of age. No date counts as the median."""
    published = np.array([row["published"].timestamp() if row.get("published") else np.nan for row in rows])
    if np.isnan(published).all():
        return np.zeros(len(rows))
    newness = -np.log1p(np.maximum(time - published, 0) / 86_400)
    return np.nan_to_num(newness - np.nanmedian(newness))

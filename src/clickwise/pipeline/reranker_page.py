"""One ranked page."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clickwise.errors import InputError
from clickwise.features.fields import number
from clickwise.ranking.lists import Parts, total

Candidate = str | Mapping[str, Any]


@dataclass(frozen=True, eq=False, repr=False)
class RankedPage:
    """Arrays have a value per candidate, in the order that the candidates were given."""

    candidates: Sequence[Candidate]
    ranks: NDArray[np.int64]
    """From 1."""
    parts: Parts
    """Each aspect's part. They sum to `scores`."""
    _shares: Callable[[], dict[str, float]] = dict

    @cached_property
    def scores(self) -> NDArray[np.float64]:
        return total(self.parts)

    @cached_property
    def order(self) -> NDArray[np.int64]:
        """Show `candidates[i] for i in order`."""
        return np.argsort(self.ranks)

    @cached_property
    def weights(self) -> dict[str, float]:
        """Each aspect's share of the model's ranking for this query, before any multiplier."""
        return self._shares()

    def results(self) -> list[dict[str, Any]]:
        """`doc`, `rank`, `score` and `why` of each result, best first."""
        parts = zip(*(part[self.order].tolist() for part in self.parts.values()), strict=True)
        rows = zip(self.order.tolist(), self.scores[self.order].tolist(), parts, strict=True)
        return [
            {
                "doc": doc_of(self.candidates[place]),
                "rank": rank,
                "score": score,
                "why": dict(zip(self.parts, why, strict=True)),
            }
            for rank, (place, score, why) in enumerate(rows, 1)
        ]

    def __repr__(self) -> str:
        top = ", ".join(doc_of(self.candidates[place]) for place in self.order[:5])
        return f"RankedPage({top}{', ...' * (len(self.ranks) > 5)})"


def pinned_of(candidates: Sequence[Candidate]) -> NDArray[np.bool_] | None:
    """None where no candidate is pinned."""
    pinned = _field(candidates, "pinned")
    return np.array(pinned, bool) if any(pinned) else None


def engine_ranks_of(candidates: Sequence[Candidate]) -> np.ndarray:
    """Each candidate's `engine_rank`, or else its place in the list."""
    stated, place = _field(candidates, "engine_rank"), np.arange(1, len(candidates) + 1)
    if stated.count(None) == len(stated):
        return place
    ranks = np.array([number(rank) for rank in stated])
    return np.where(np.isnan(ranks), place, np.maximum(ranks, 1))


def _field(candidates: Sequence[Any], name: str) -> list[Any]:
    # A test against an abstract class is slow, so the two usual types go first.
    return [
        each.get(name)
        if type(each) is dict or (type(each) is not str and isinstance(each, Mapping))
        else None
        for each in candidates
    ]


def doc_of(candidate: Candidate) -> str:
    if isinstance(candidate, str) or not isinstance(candidate, dict | Mapping):
        return str(candidate)
    if candidate.get("doc") is None:
        raise InputError(
            f"A candidate has no 'doc' (it has: {', '.join(map(str, candidate))}). Give each its id."
        )
    return str(candidate["doc"])

"""A ranker together with the features that it reads: what a model file keeps."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from clickwise.data.archive import State
from clickwise.evaluation.lists import rank_of_row
from clickwise.ranking.lists import Lists, Ranker
from clickwise.ranking.registry import EngineOrder, ranker_from_state

if TYPE_CHECKING:
    from clickwise.data.log import ClickLog
    from clickwise.features.featurizer import Featurizer
    from clickwise.features.matrix import FeatureMatrix

Identities = Callable[[], Iterable[tuple[str, str]]]


@dataclass(frozen=True, eq=False, repr=False)
class TrainedRanker:
    name: str = "engine"
    scorer: Ranker = field(default_factory=EngineOrder)
    featurizer: Featurizer | None = None
    """None where the scorer reads no features."""
    reason: str = ""
    """Why this ranker was written, in a sentence."""
    beat_served: bool | None = None
    """Whether it beat the ranking that was served. None if the log shows only the engine's order."""

    def without_user(self, user: str) -> TrainedRanker:
        if self.featurizer is None:
            return self
        featurizer = self.featurizer.copy()
        featurizer.forget_user(user)
        return replace(self, featurizer=featurizer)

    def to_state(self) -> State:
        return {
            "name": self.name,
            "scorer": self.scorer.to_state(),
            "features": self.featurizer and self.featurizer.to_state(),
            "reason": self.reason,
            "beat_served": self.beat_served,
        }

    @classmethod
    def from_state(cls, state: State) -> TrainedRanker:
        featurizer = None
        if state["features"] is not None:
            from clickwise.features.featurizer import Featurizer

            featurizer = Featurizer.from_state(state["features"])
        scorer = ranker_from_state(state["scorer"])
        return cls(state["name"], scorer, featurizer, state["reason"], state["beat_served"])

    def __repr__(self) -> str:
        return f"TrainedRanker({self.name}: {', '.join(self.scorer.aspects)})"


def lists_of(matrix: FeatureMatrix, identities: Identities = tuple) -> Lists:
    """Where the engine's rank is unknown, the place on the page stands in for it. It only breaks ties."""
    rank = matrix.engine_rank
    if (unknown := np.isnan(rank)).any():
        rank = np.where(unknown, rank_of_row(matrix.starts), rank)
    return Lists(
        matrix.values,
        matrix.features,
        matrix.query_values,
        matrix.query_features,
        matrix.starts,
        rank,
        matrix.score,
        matrix.age,
        identities,
    )


def bare_lists(starts: np.ndarray, engine_rank: np.ndarray, identities: Identities) -> Lists:
    """Lists for the rankers that read no features."""
    missing = np.full(len(engine_rank), np.nan)
    rows, pages = np.empty((len(missing), 0), np.float32), np.empty((len(starts) - 1, 0), np.float32)
    return Lists(rows, (), pages, (), starts, engine_rank, missing, missing, identities)


def identities_of(log: ClickLog) -> Identities:
    def identities() -> Iterable[tuple[str, str]]:
        keys = log.queries["key"].gather(log.per_row(log.page_query))
        return zip(keys.to_list(), log.pairs["doc"].gather(log.pair).to_list(), strict=True)

    return identities


def engine_ranks(log: ClickLog) -> np.ndarray:
    if not log.has("engine_rank"):
        return log.position
    return log.table["engine_rank"].fill_null(log.table["position"]).to_numpy()


def pinned_rows(log: ClickLog) -> np.ndarray:
    return log.pairs["pinned"].to_numpy()[log.pair]

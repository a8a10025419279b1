"""Ranking candidates from deeper in the engine's list than training ever saw."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from clickwise.features.matrix import Feature
from clickwise.ranking.lists import Lists


class Tail(NamedTuple):
    """Clicks on 30 results cannot say how fast relevance falls below them, so there a fixed prior does.

    Without it, a fresh but irrelevant result at rank 600 would outrank the top.
    """

    depth: float = 1.0
    """The deepest engine rank that was common in training. The prior changes nothing above it."""
    slope: float = 0.0
    """How much relevance falls per unit of log rank."""

    @classmethod
    def of(cls, lists: Lists, features: Sequence[Feature], slope: float) -> Tail:
        """No prior where the ranker does not read the engine's rank, as when every page was shuffled."""
        if not any(feature.name == "log_engine_rank" for feature in features):
            return cls()
        deepest = np.maximum.reduceat(lists.engine_rank, lists.starts[:-1])
        return cls(float(np.quantile(deepest, 0.9, method="higher")), slope)

    def fall(self, lists: Lists) -> np.ndarray:
        return self.slope * np.log(np.maximum(lists.engine_rank / self.depth, 1))

"""The `judgments` ranker: a look-up of each query's documents, which generalises to nothing new."""

from __future__ import annotations

import numpy as np
import polars as pl
from scipy.optimize import isotonic_regression

from clickwise.data.archive import State
from clickwise.ranking.lists import Feedback, Lists, Parts
from clickwise.ranking.names import RELEVANCE

MOST_PAIRS = 1_000_000
_PRIOR_GAIN = 1.0
"""The prior counts for as many examinations as would bring this much gain on average."""


class Judged:
    """A document with no judgment gets the usual relevance of its engine rank."""

    aspects = (RELEVANCE,)
    reads = frozenset[str]()

    def __init__(self, table: pl.DataFrame, by_rank: np.ndarray) -> None:
        """`table` has `key`, `doc` and `relevance`. `by_rank` starts at rank 1 and never rises."""
        self.table, self.by_rank = table.select("key", "doc", "relevance"), by_rank
        self._relevance = {(key, doc): relevance for key, doc, relevance in self.table.iter_rows()}

    @classmethod
    def of_judgments(cls, judgments: pl.DataFrame, lists: Lists) -> Judged:
        """From a judgments table. `lists` show how relevant each engine rank usually is, on its scale."""
        ranker = cls(
            judgments.top_k(MOST_PAIRS, by=["impressions", "key", "doc"]).sort("key", "doc"), np.zeros(1)
        )
        judged = ranker._look_up(lists)
        ranker.by_rank = _by_rank(lists, np.nan_to_num(judged), np.isfinite(judged))
        return ranker

    def _look_up(self, lists: Lists) -> np.ndarray:
        found = self._relevance.get
        return np.array([found(identity, np.nan) for identity in lists.identities()], np.float64)

    def parts(self, lists: Lists) -> Parts:
        judged = self._look_up(lists)
        return {RELEVANCE: np.where(np.isnan(judged), _at_rank(self.by_rank, lists), judged)}

    def to_state(self) -> State:
        return {"kind": "judged", "table": self.table, "by_rank": self.by_rank}

    @classmethod
    def from_state(cls, state: State) -> Judged:
        return cls(state["table"], state["by_rank"])


def fit_judged(lists: Lists, feedback: Feedback) -> Judged:
    """Gain per examination of each query and document, shrunk towards that of its engine rank."""
    weight = feedback.weight[lists.list_of_row] * (feedback.exposure > 0)
    gain, exposure = feedback.gain * weight, feedback.exposure * weight
    strength = _PRIOR_GAIN * exposure.sum() / max(gain.sum(), 1e-9)
    by_rank = _by_rank(lists, gain, exposure)
    keys, docs = zip(*lists.identities(), strict=True)
    rows = {"key": keys, "doc": docs, "gain": gain, "exposure": exposure, "prior": _at_rank(by_rank, lists)}
    shrunk = (pl.sum("gain") + strength * pl.mean("prior")) / (pl.sum("exposure") + strength)
    table = pl.DataFrame(rows).filter(pl.col("exposure") > 0).group_by("key", "doc", maintain_order=True)
    return Judged(table.agg(relevance=shrunk), by_rank)


def _by_rank(lists: Lists, gain: np.ndarray, exposure: np.ndarray) -> np.ndarray:
    rank = np.minimum(lists.engine_rank, 10_000).astype(np.int64) - 1
    looks = np.bincount(rank, exposure) + 1e-9
    return isotonic_regression(np.bincount(rank, gain) / looks, weights=looks, increasing=False).x


def _at_rank(by_rank: np.ndarray, lists: Lists) -> np.ndarray:
    return by_rank[np.minimum(lists.engine_rank, len(by_rank)).astype(np.int64) - 1]

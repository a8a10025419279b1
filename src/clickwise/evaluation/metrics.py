"""Ranking metrics, one value per list, as trec_eval defines them.

`labels` are in ranked order. A label above 0 is relevant; negative and missing (NaN) labels count as 0.
A list with nothing relevant scores 0.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from clickwise.errors import InputError, check_choice
from clickwise.evaluation.lists import order_by_score, rank_of_row, sum_by_list

Gain = Literal["linear", "exponential"]
PerList = NDArray[np.float64]


class Judged(NamedTuple):
    """Every label known for each list, retrieved or not, in any order."""

    labels: np.ndarray
    starts: np.ndarray
    of_list: np.ndarray | None = None
    """Where lists share their labels: the number of each list's set."""

    def per_list(self, per_set: PerList) -> PerList:
        return per_set if self.of_list is None else per_set[self.of_list]


@dataclass(frozen=True)
class Hits:
    """The relevant results of each list, which is all that a metric reads.

    Given in place of `labels`, it saves each of several metrics from finding them again.
    """

    starts: np.ndarray
    rank: np.ndarray
    grade: np.ndarray

    @classmethod
    def of(cls, labels: ArrayLike | Hits, starts: np.ndarray) -> Hits:
        if isinstance(labels, Hits):
            return labels
        grades = np.asarray(labels, dtype=np.float64)
        rows = np.flatnonzero(grades > 0)
        among = np.searchsorted(rows, starts)
        return cls(among, rows - np.repeat(starts[:-1] - 1, np.diff(among)), grades[rows])

    def total(self, values: np.ndarray, k: int | None) -> PerList:
        """Per list: the sum of a value for each hit in the top `k`."""
        return sum_by_list(values if k is None else values * (self.rank <= k), self.starts)


Labels = ArrayLike | Hits


def precision(labels: Labels, starts: np.ndarray, k: int) -> PerList:
    """The share of the top `k` places that hold a relevant result."""
    hits = Hits.of(labels, starts)
    return sum_by_list(hits.rank <= k, hits.starts) / k


def average_precision(
    labels: Labels, starts: np.ndarray, k: int | None = None, judged: Judged | None = None
) -> PerList:
    """Precision at each relevant result, averaged over all relevant ones in `judged` (or in the list)."""
    hits = Hits.of(labels, starts)
    found = hits.total(rank_of_row(hits.starts) / hits.rank, k)
    known = judged or Judged(hits.grade, hits.starts)
    return _ratio(found, known.per_list(sum_by_list(known.labels > 0, known.starts)))


def reciprocal_rank(labels: Labels, starts: np.ndarray, k: int | None = None) -> PerList:
    """One over the rank of the first relevant result."""
    hits = Hits.of(labels, starts)
    first, has_hit = np.full(len(starts) - 1, np.inf), np.diff(hits.starts) > 0
    first[has_hit] = hits.rank[hits.starts[:-1][has_hit]]
    return (first <= (k or np.inf)) / first


def discount(rank: np.ndarray, k: int | None = None) -> NDArray[np.float64]:
    """DCG's weight of each rank: 1 / log2(rank + 1) down to `k`, then 0."""
    return (rank <= (k or np.inf)) / np.log2(rank + 1.0)


def dcg(labels: Labels, starts: np.ndarray, k: int | None = None, gain: Gain = "linear") -> PerList:
    """Discounted cumulative gain. The gain is the label, or 2 ** label - 1."""
    hits = Hits.of(labels, starts)
    linear = check_choice("gain", gain, ("linear", "exponential")) == "linear"
    discounts = discount(np.arange(1, hits.rank.max(initial=0) + 1), k)
    return sum_by_list((hits.grade if linear else 2**hits.grade - 1) * discounts[hits.rank - 1], hits.starts)


def ndcg(
    labels: Labels,
    starts: np.ndarray,
    k: int | None = None,
    gain: Gain = "linear",
    judged: Judged | None = None,
) -> PerList:
    """DCG over that of the best order of `judged` (or of the list itself)."""
    hits = Hits.of(labels, starts)
    known = judged or Judged(hits.grade, hits.starts)
    ideal = dcg(known.labels[order_by_score(known.labels, known.starts)], known.starts, k, gain)
    return _ratio(dcg(hits, starts, k, gain), known.per_list(ideal))


def metric(name: str, labels: Labels, starts: np.ndarray, judged: Judged | None = None) -> PerList:
    """A metric by name: `p@5`, `map`, `mrr`, `dcg` or `ndcg`, each with an optional `@k`."""
    parts = re.fullmatch(r"(p(?=@)|map|mrr|dcg|ndcg)(?:@([1-9]\d{0,8}))?", name.strip().lower())
    if parts is None:
        raise InputError(f"Unknown metric {name!r}. Write it like one of: p@5, map, mrr, dcg@10, ndcg@10.")
    k = int(parts[2]) if parts[2] else None
    match parts[1]:
        case "p":
            return precision(labels, starts, int(parts[2]))
        case "map":
            return average_precision(labels, starts, k, judged)
        case "mrr":
            return reciprocal_rank(labels, starts, k)
        case "dcg":
            return dcg(labels, starts, k)
    return ndcg(labels, starts, k, judged=judged)


def _ratio(top: PerList, bottom: PerList) -> PerList:
    return np.divide(top, bottom, out=np.zeros_like(top), where=bottom > 0)

"""Ranking metrics, one value per list, as trec_eval defines them.

`labels` are in ranked order. A label above 0 is relevant; negative and missing (NaN) labels count as 0.
A list with nothing relevant scores 0.
"""

import re
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from clickwise.errors import InputError, check_choice
from clickwise.evaluation.lists import count_so_far, order_by_score, rank_of_row, sum_by_list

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


def precision(labels: ArrayLike, starts: np.ndarray, k: int) -> PerList:
    """The share of the top `k` places that hold a relevant result."""
    return sum_by_list(_hits(labels, starts, k), starts) / k


def average_precision(
    labels: ArrayLike, starts: np.ndarray, k: int | None = None, judged: Judged | None = None
) -> PerList:
    """Precision at each relevant result, averaged over all relevant ones in `judged` (or in the list)."""
    hits = _hits(labels, starts, k)
    found = sum_by_list(hits * count_so_far(hits, starts) / rank_of_row(starts), starts)
    known = judged or Judged(np.asarray(labels), starts)
    return _ratio(found, known.per_list(sum_by_list(_grades(known.labels) > 0, known.starts)))


def reciprocal_rank(labels: ArrayLike, starts: np.ndarray, k: int | None = None) -> PerList:
    """One over the rank of the first relevant result."""
    hits = _hits(labels, starts, k)
    return sum_by_list((hits & (count_so_far(hits, starts) == 1)) / rank_of_row(starts), starts)


def discount(rank: np.ndarray, k: int | None = None) -> NDArray[np.float64]:
    """DCG's weight of each rank: 1 / log2(rank + 1) down to `k`, then 0."""
    return (rank <= (k or np.inf)) / np.log2(rank + 1.0)


def dcg(labels: ArrayLike, starts: np.ndarray, k: int | None = None, gain: Gain = "linear") -> PerList:
    """Discounted cumulative gain. The gain is the label, or 2 ** label - 1."""
    grades = _grades(labels)
    gains = grades if check_choice("gain", gain, ("linear", "exponential")) == "linear" else 2**grades - 1
    return sum_by_list(gains * discount(rank_of_row(starts), k), starts)


def ndcg(
    labels: ArrayLike,
    starts: np.ndarray,
    k: int | None = None,
    gain: Gain = "linear",
    judged: Judged | None = None,
) -> PerList:
    """DCG over that of the best order of `judged` (or of the list itself)."""
    known = judged or Judged(np.asarray(labels), starts)
    grades = _grades(known.labels)
    ideal = dcg(grades[order_by_score(grades, known.starts)], known.starts, k, gain)
    return _ratio(dcg(labels, starts, k, gain), known.per_list(ideal))


def metric(name: str, labels: ArrayLike, starts: np.ndarray, judged: Judged | None = None) -> PerList:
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


def _grades(labels: ArrayLike) -> NDArray[np.float64]:
    return np.fmax(np.asarray(labels, dtype=np.float64), 0.0)


def _hits(labels: ArrayLike, starts: np.ndarray, k: int | None) -> NDArray[np.bool_]:
    return (_grades(labels) > 0) & (rank_of_row(starts) <= (k or np.inf))


def _ratio(top: PerList, bottom: PerList) -> PerList:
    return np.divide(top, bottom, out=np.zeros_like(top), where=bottom > 0)

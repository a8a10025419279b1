"""How much people differ: the best ranking that they could share, and whether they fall into groups."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import scipy.sparse as sp

from clickwise.evaluation.metrics import discount

_ROUNDS = 12


def best_common_ndcg(grades: Sequence[Mapping[str, float]], k: int | None = None) -> float:
    """The mean nDCG of the best single ranking for several people, each with a relevant document.

    It sorts by the sum of each grade over that person's ideal DCG, which is not the order of the mean grade.
    """
    worth: dict[str, float] = {}
    for own in grades:
        ideal = _best_dcg(list(own.values()), k)
        for doc, grade in own.items():
            worth[doc] = worth.get(doc, 0.0) + grade / ideal
    return _best_dcg(list(worth.values()), k) / len(grades)


def _best_dcg(gains: list[float], k: int | None) -> float:
    return float(np.sort(gains)[::-1] @ discount(np.arange(1, len(gains) + 1), k))


def cluster(tastes: sp.csr_matrix, clusters: int, rng: np.random.Generator) -> np.ndarray:
    """Each row's cluster, by spherical k-means on rows of unit length."""
    members = rng.permutation(tastes.shape[0]) % clusters
    for round_ in range(_ROUNDS):
        sums = cluster_sums(tastes, members, clusters)
        # A row's own share in its cluster would keep it there, since sparse rows resemble little else.
        dots, squares = np.asarray(tastes @ sums.T), np.tile((sums**2).sum(axis=1), (len(members), 1))
        own = np.arange(len(members)), members
        squares[own] += 1 - 2 * dots[own]
        dots[own] -= 1
        nearest = (dots / np.sqrt(np.maximum(squares, 1e-6))).argmax(axis=1)
        # Moving only some at a time stops pairs from swapping places for ever.
        members = np.where(rng.random(len(members)) < (0.7 if round_ else 1.0), nearest, members)
    return members


def cluster_sums(tastes: sp.csr_matrix, members: np.ndarray, clusters: int) -> np.ndarray:
    rows = np.arange(len(members))
    membership = sp.csr_matrix(
        (np.ones(len(members), np.float32), (members, rows)), shape=(clusters, len(members))
    )
    return (membership @ tastes).toarray()

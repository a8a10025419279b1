"""The sums over rows behind a Newton step on the feature weights."""

from itertools import pairwise

import numpy as np
from numba import njit

# About this many rows at a time stay in the processor's cache between the kernel and their product.
_BLOCK_ROWS = 2048


def feature_sums(
    x: np.ndarray,
    starts: np.ndarray,
    aspect: np.ndarray,
    weights: np.ndarray,
    factors: np.ndarray,
    curvature: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Sums of `j`, which is a row's features, each times its aspect's weight in the row's list.

    Returns each list's sum of `factor * j` (factors by lists by features), and the sum over all rows of
    `curvature * outer(j - m, j - m)`, where `m` is the list's sum for the first factor.
    """
    weights, factors, roots = (
        np.ascontiguousarray(each, x.dtype) for each in (weights, factors, np.sqrt(curvature))
    )
    sums = np.zeros((len(factors), len(starts) - 1, x.shape[1]), x.dtype)
    cuts = np.unique(np.searchsorted(starts, np.append(np.arange(0, len(x), _BLOCK_ROWS), len(x))))
    block = np.empty((np.diff(starts[cuts]).max(initial=0), x.shape[1]), x.dtype)
    scale, products = np.empty(x.shape[1], x.dtype), np.zeros((x.shape[1], x.shape[1]))
    for first, last in pairwise(cuts):
        filled = block[
            : _sum_lists(x, starts, first, last, aspect, weights, factors, roots, scale, sums, block)
        ]
        products += filled.T @ filled
    return sums, products


@njit(cache=True, nogil=True)
def _sum_lists(
    x: np.ndarray,
    starts: np.ndarray,
    first: int,
    last: int,
    aspect: np.ndarray,
    weights: np.ndarray,
    factors: np.ndarray,
    roots: np.ndarray,
    scale: np.ndarray,
    sums: np.ndarray,
    block: np.ndarray,
) -> int:
    """Fill in `sums` for some lists, and `block` with their rows that have curvature. Returns how many."""
    width, filled = x.shape[1], 0
    for own in range(first, last):
        for feature in range(width):
            scale[feature] = weights[aspect[feature], own]
        for row in range(starts[own], starts[own + 1]):
            for number in range(len(factors)):
                factor = factors[number, row]
                if factor != 0:
                    for feature in range(width):
                        sums[number, own, feature] += factor * scale[feature] * x[row, feature]
        for row in range(starts[own], starts[own + 1]):
            root = roots[row]
            if root != 0:
                for feature in range(width):
                    block[filled, feature] = root * (scale[feature] * x[row, feature] - sums[0, own, feature])
                filled += 1
    return filled

"""The curve as a few numbers, and what is plausible of them before any document is seen to move.

The numbers are the logarithm of the curve at knots: every position near the top, then ever fewer.
Position 1 is 0 by definition, and is not among them.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

EVERY_POSITION = 50
_KNOT_GROWTH = 1.25


class Gaussian(NamedTuple):
    mean: NDArray[np.float64]
    covariance: NDArray[np.float64]

    @property
    def errors(self) -> NDArray[np.float64]:
        return np.sqrt(np.diag(self.covariance))

    def sample(self, count: int, rng: np.random.Generator) -> NDArray[np.float64]:
        """Draws in opposite pairs, so that their mean is exact."""
        half = rng.standard_normal((count // 2, len(self.mean))) @ np.linalg.cholesky(self.covariance).T
        return self.mean + np.stack([half, -half], axis=1).reshape(count, len(self.mean))


def knots_to(deepest: int) -> NDArray[np.float64]:
    top = np.arange(2.0, min(max(deepest, 2), EVERY_POSITION) + 1)
    if deepest <= EVERY_POSITION:
        return top
    steps = int(np.ceil(np.log(deepest / EVERY_POSITION) / np.log(_KNOT_GROWTH)))
    return np.append(top, np.geomspace(EVERY_POSITION, deepest, steps + 1)[1:])


def basis(positions: np.ndarray, knots: np.ndarray) -> sparse.csr_array:
    """The matrix that takes values at the knots to values at `positions`, straight between them in logs."""
    if knots[-1] <= EVERY_POSITION:
        below = positions > 1
        starts = np.concatenate([[0], np.cumsum(below)])
        return sparse.csr_array((np.ones(starts[-1]), positions[below] - 2, starts), (len(below), len(knots)))
    place = np.interp(np.log(positions), np.log(np.append(1, knots)), np.arange(len(knots) + 1))
    left = np.minimum(place.astype(np.int64), len(knots) - 1)
    shares = np.column_stack([left + 1 - place, place - left]).ravel()
    columns = np.column_stack([left, left + 1]).ravel()
    full = sparse.csr_array((shares, columns, np.arange(0, len(shares) + 1, 2)), (len(left), len(knots) + 1))
    return full[:, 1:]


def plausible_curves(
    knots: np.ndarray, position: np.ndarray, showings: np.ndarray, clicks: np.ndarray
) -> Gaussian:
    """Anywhere from none to all of the fall in the raw click rate is position bias; the rest is relevance.

    That holds for any engine that is no worse than a random order. The arguments are sums by position.
    """
    by_knot = basis(position, knots).T
    # A few imagined clicks along a 1/rank curve steady the rates of positions that have hardly any.
    expected = showings / position * (clicks.sum() + 1) / (showings @ (1 / position) + 1)
    at_top = position == 1
    excess = (by_knot @ clicks + 3) / (by_knot @ expected + 3)
    depth = np.log(knots)
    fall = np.log(excess * (expected[at_top].sum() + 3) / (clicks[at_top].sum() + 3)) - depth
    covariance = (
        0.33**2 * np.outer(fall, fall)
        + 0.12**2 * np.outer(depth, depth)
        + 0.15**2 * np.minimum.outer(depth, depth)
        + np.diag(0.1**2 + 1 / (by_knot @ clicks + 6))
        + 1 / (clicks[at_top].sum() + 6)
    )
    return Gaussian(0.6 * fall, covariance)


def smooth_curves(knots: np.ndarray) -> list[Gaussian]:
    """Families of curves, from nearly a power law to quite rough. None of them has to fall."""
    depth = np.log(knots)
    nearer, further = np.minimum.outer(depth, depth), np.maximum.outer(depth, depth)
    bending = nearer**2 * (3 * further - nearer) / 6
    return [
        Gaussian(-0.7 * depth, np.outer(depth, depth) + bend**2 * bending + jump**2 * nearer)
        for bend in (0.01, 0.1, 0.3, 1.0)
        for jump in (0.003, 0.03, 0.1, 0.3, 1.0)
    ]

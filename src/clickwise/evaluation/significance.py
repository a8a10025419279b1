"""Intervals and paired tests for means."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

LEVEL = 0.9
"""The coverage of every interval that clickwise reports."""
Z = float(special.ndtri((1 + LEVEL) / 2))
"""A normal interval at `LEVEL` reaches this many standard errors either side."""


class Estimate(NamedTuple):
    value: float
    low: float
    high: float
    p_value: float
    """Two-sided, against a true value of 0."""


def mean_estimate(
    values: ArrayLike,
    *,
    weights: np.ndarray | None = None,
    groups: np.ndarray | None = None,
    level: float = LEVEL,
) -> Estimate:
    """A mean with Student's interval. Values that share a code in `groups` may be correlated.

    With fewer than two groups the interval is infinite, and with no values the mean is NaN.
    """
    values = np.asarray(values, dtype=np.float64)
    weights = np.ones(len(values)) if weights is None else weights
    if not weights.sum() > 0:
        return Estimate(math.nan, -math.inf, math.inf, 1.0)
    shares = weights / weights.sum()
    mean = float(shares @ values)
    influence = shares * (values - mean)
    if groups is not None:
        influence = np.bincount(groups, influence)[np.bincount(groups) > 0]
    units = len(influence)
    if units < 2:
        return Estimate(mean, -math.inf, math.inf, 1.0)
    return student_estimate(mean, float(influence @ influence) * units / (units - 1), units - 1, level)


def paired_difference(
    new: ArrayLike,
    old: ArrayLike,
    *,
    weights: np.ndarray | None = None,
    groups: np.ndarray | None = None,
    level: float = LEVEL,
) -> Estimate:
    """The mean of `new - old`, with its interval and the paired t-test."""
    return mean_estimate(np.subtract(new, old, dtype=np.float64), weights=weights, groups=groups, level=level)


def student_estimate(value: float, variance: float, freedom: float, level: float = LEVEL) -> Estimate:
    if variance == 0:
        return Estimate(value, value, value, float(value == 0))
    error = math.sqrt(variance)
    reach = float(special.stdtrit(freedom, (1 + level) / 2)) * error
    return Estimate(
        value, value - reach, value + reach, float(2 * special.stdtr(freedom, -abs(value) / error))
    )


def sign_test(wins: int, losses: int) -> float:
    """The exact two-sided p-value of so uneven a split under a fair coin."""
    return min(1.0, 2 * float(special.bdtr(min(wins, losses), wins + losses, 0.5))) if wins + losses else 1.0

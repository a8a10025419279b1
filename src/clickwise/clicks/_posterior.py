"""A document's attractiveness given its clicks, under a normal prior on its log-odds.

The prior's mean is a regression on where and how often the engine showed the document.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from clickwise.clicks.models._compiled import kernel
from clickwise.data.partitions import in_threads

MEAN, LOW, HIGH, LOG_ODDS, VARIANCE = range(5)
_TAIL = 0.05
# The posterior is summed on this many points, this many standard errors apart.
_POINTS, _SPACING = 19, 0.5
_CHUNK = 50_000
_KNOTS = np.log([1.5, 2.5, 4.5, 8.0, 16.0, 40.0])


class Showings(NamedTuple):
    """Pair `i` has the terms `starts[i]:starts[i + 1]`, each with its own chance of being looked at."""

    starts: np.ndarray
    looked: np.ndarray
    clicks: np.ndarray
    skips: np.ndarray


class PlacingPrior(NamedTuple):
    coefficients: np.ndarray
    covariance: np.ndarray
    """Of the coefficients, which on a small log adds to every document's uncertainty."""
    variance: float


def describe_placing(position: np.ndarray, showings: np.ndarray, query_showings: np.ndarray) -> np.ndarray:
    """The regression's terms. A mean position says more when it comes from many showings."""
    depth, once = np.log(position), 1 / np.maximum(showings, 1)
    presence = np.log(showings / query_showings).clip(-6)
    bends = [np.maximum(depth - knot, 0) for knot in _KNOTS]
    return np.column_stack(
        [np.ones(len(depth)), depth, *bends, once, once * depth, presence, presence * depth]
    )


def learn_placing_prior(showings: Showings, pairs: np.ndarray, terms: np.ndarray) -> PlacingPrior:
    """Maximise the marginal likelihood of the clicks on `pairs`, which `terms` describes."""
    # Prior precisions: the level is free, slopes are modest, and bends are slight.
    ridge = np.diag([0.1, 2.0, *[10.0] * len(_KNOTS), 10.0, 10.0, 20.0, 100.0])
    looks = showings.looked @ (showings.clicks + showings.skips)
    rate = min((showings.clicks.sum() + 0.5) / (looks + 1), 0.9)
    centre = np.append(np.log(rate / (1 - rate)), np.zeros(len(ridge) - 1))
    coefficients, variance = centre.copy(), 1.0
    for _ in range(50):
        mean = terms @ coefficients
        found = posterior(showings, pairs, mean, np.full(len(mean), variance))
        shift, learned = found[:, LOG_ODDS] - mean, np.maximum(1 - found[:, VARIANCE] / variance, 1e-6)
        precision = (terms.T * learned) @ terms / variance + ridge
        step = np.linalg.solve(precision, terms.T @ shift / variance - ridge @ (coefficients - centre))
        moved = np.abs(terms @ step).max(initial=0)
        coefficients += step / max(moved, 1)
        before, variance = variance, float(np.clip((shift @ shift + 3) / (learned.sum() + 3), 0.02, 9.0))
        if moved < 0.005 and abs(variance / before - 1) < 0.005:
            break
    return PlacingPrior(coefficients, np.linalg.inv(precision), variance)


def posterior(showings: Showings, pairs: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Per pair: the mean and 90% bounds of attractiveness, and the mean and variance of its log-odds."""
    found = np.empty((len(pairs), 5))
    chunks = [slice(start, start + _CHUNK) for start in range(0, len(pairs), _CHUNK)]
    in_threads(
        lambda part: _integrate(showings, pairs[part], mean[part], variance[part], found[part]), chunks
    )
    return found


@kernel()
def _peak(showings: Showings, pair: int, mean: float, variance: float) -> tuple[float, float]:
    """The likeliest log-odds and its standard error, by Fisher scoring."""
    log_odds, reach, before = mean, 2.0, 0.0
    for _ in range(60):
        a = 1 / (1 + np.exp(-log_odds))
        slope, bend = (mean - log_odds) / variance, 1 / variance
        for term in range(showings.starts[pair], showings.starts[pair + 1]):
            p = min(a * showings.looked[term], 1 - 1e-9)
            clicks, skips, odds = showings.clicks[term], showings.skips[term], p / (1 - p)
            slope += (1 - a) * (clicks - skips * odds)
            bend += (1 - a) ** 2 * (clicks + skips) * min(odds, a / (1 - a))
        # Overshooting halves the longest step allowed, so the search cannot circle.
        reach, before = reach / 2 if slope * before < 0 else reach, slope
        step = min(max(slope / bend, -reach), reach)
        log_odds += step
        if step * step * bend < 0.01:
            break
    return log_odds, 1 / np.sqrt(bend)


@kernel()
def _integrate(
    showings: Showings, pairs: np.ndarray, mean: np.ndarray, variance: np.ndarray, found: np.ndarray
) -> None:
    grid, chance, mass = np.empty(_POINTS), np.empty(_POINTS), np.empty(_POINTS)
    for row, pair in enumerate(pairs):
        peak, error = _peak(showings, pair, mean[row], variance[row])
        highest = -np.inf
        for point in range(_POINTS):
            grid[point] = log_odds = peak + (point - _POINTS // 2) * _SPACING * error
            chance[point] = a = 1 / (1 + np.exp(-log_odds))
            height, clicks = -((log_odds - mean[row]) ** 2) / (2 * variance[row]), 0.0
            for term in range(showings.starts[pair], showings.starts[pair + 1]):
                clicks += showings.clicks[term]
                if showings.skips[term]:
                    height += showings.skips[term] * np.log(max(1 - a * showings.looked[term], 1e-9))
            mass[point] = height + clicks * np.log(a) if clicks else height
            highest = max(highest, mass[point])
        total = 0.0
        for point in range(_POINTS):
            mass[point] = np.exp(mass[point] - highest)
            total += mass[point]
        below = average = first = second = 0.0
        for point in range(_POINTS):
            share, offset = mass[point] / total, grid[point] - peak
            for column, level in ((LOW, _TAIL), (HIGH, 1 - _TAIL)):
                if below < level <= below + share:
                    log_odds = grid[point] + ((level - below) / share - 0.5) * _SPACING * error
                    found[row, column] = 1 / (1 + np.exp(-log_odds))
            below, average = below + share, average + share * chance[point]
            first, second = first + share * offset, second + share * offset * offset
        found[row, MEAN], found[row, LOG_ODDS] = average, peak + first
        found[row, VARIANCE] = second - first * first

"""Beta priors learned from the log.

Each family of parameters, such as attractiveness, is laid out on a grid of groups. A group has its own
prior mean, and the family has one spread in log-odds. Documents are grouped by where and how often the
engine shows them, since the engine knows something of their relevance.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from clickwise.clicks.models._compiled import (
    SQUARED_ERRORS,
    SQUARED_EVIDENCE,
    SUCCESSES,
    TRIALS,
    kernel,
)

TIERS, PLACES = 3, 32
GROUPS = TIERS * PLACES
_PLACES_PER_DOUBLING = 4
_TIER_BOUNDS = (1.5, 8.5)
_NEARBY = np.exp(-np.abs(np.subtract.outer(np.arange(PLACES), np.arange(PLACES))) / 1.5)
# A group's mean is trusted over that of the groups nearby once it has this many clicks, and theirs
# over the family's at the second number.
_GROUP_CLICKS, _NEARBY_CLICKS = 16.0, 2.0
# Variances in log-odds: where nothing is known, and the bounds.
START_SPREAD, _LEAST_SPREAD, _MOST_SPREAD = 1.0, 0.01, 8.0
_EXCESS, _EXPECTED_EXCESS = 2, 3


class Prior(NamedTuple):
    """Per group of every family, in order."""

    mean: NDArray[np.float64]
    strength: NDArray[np.float64]
    """How many trials the prior is worth."""

    @classmethod
    def fixed(cls, alpha: float, beta: float, families: int) -> Prior:
        mean = alpha / (alpha + beta) if alpha + beta else 0.5
        return cls(np.full(families * GROUPS, mean), np.full(families * GROUPS, float(alpha + beta)))

    def with_memory(self, group: np.ndarray, value: np.ndarray, trials: np.ndarray) -> Prior:
        """A prior per parameter: what an earlier fit made of it, or its group's where `value` is NaN."""
        mean, strength, known = self.mean[group], self.strength[group], ~np.isnan(value)
        return Prior(np.where(known, value, mean), np.fmax(trials, strength))

    @classmethod
    def learned(cls, mean: np.ndarray, spread: np.ndarray) -> Prior:
        return cls(mean, 1 / (np.repeat(spread, GROUPS) * mean * (1 - mean)))


def group_of(position: ArrayLike, showings: ArrayLike = 1.0) -> NDArray[np.int32]:
    """The group of something that is usually shown at `position`, this many times."""
    place = np.minimum(np.rint(_PLACES_PER_DOUBLING * np.log2(np.maximum(position, 1.0))), PLACES - 1)
    return (np.searchsorted(_TIER_BOUNDS, showings) * PLACES + place).astype(np.int32)


@kernel()
def sum_groups(
    value: np.ndarray, tallies: np.ndarray, group: np.ndarray, fade: np.ndarray, prior: Prior
) -> np.ndarray:
    """Per group, the sums from which `learn_prior` works. No one parameter counts for much in them."""
    sums = np.zeros((len(prior.mean), 4))
    for index, p in enumerate(value):
        successes, trials = tallies[index, SUCCESSES], tallies[index, TRIALS]
        if trials == 0:
            continue
        own = group[index]
        mean, strength = prior.mean[own], prior.strength[own]
        share = strength / (trials + strength)
        sums[own, SUCCESSES] += share * successes
        sums[own, TRIALS] += share * trials

        # Plain trials whose likelihood has the same slope and bend at p as the hidden ones have.
        error, per_variance = successes - trials * p, 1 / (p * (1 - p))
        plain = (tallies[index, SQUARED_ERRORS] + (2 * p - 1) * error) * per_variance
        couples = plain * plain - fade[index] * tallies[index, SQUARED_EVIDENCE] * per_variance**2
        if couples > 0 and plain > 0:
            # Two observations of one parameter stray from the mean together only if parameters differ.
            hits = p * plain + error
            alone = hits * (1 - mean) ** 2 + (plain - hits) * mean**2
            together = (hits - plain * mean) ** 2 - fade[index] * alone
            scale = min(1.0, 20 * couples) / (strength + 1 + plain) ** 2
            sums[own, _EXCESS] += scale * together * (strength + 1) / (mean * (1 - mean))
            sums[own, _EXPECTED_EXCESS] += scale * couples
    return sums


def learn_prior(sums: np.ndarray, spread: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The next means and spreads, by the method of moments."""
    grid = sums.reshape(-1, TIERS, PLACES, 4)
    family = grid.sum(axis=(1, 2), keepdims=True)
    nearby = np.einsum("pq,ftqs->fps", _NEARBY, grid)[:, None]
    mean = (family[..., SUCCESSES] + 0.5) / (family[..., TRIALS] + 1)
    for level, clicks in ((nearby, _NEARBY_CLICKS), (grid, _GROUP_CLICKS)):
        mean = (level[..., SUCCESSES] + clicks) / (level[..., TRIALS] + clicks / mean)
    excess, expected = family[:, 0, 0, _EXCESS], family[:, 0, 0, _EXPECTED_EXCESS]
    spread = (spread * excess + 2 * START_SPREAD) / (expected + 2)
    return mean.ravel(), np.clip(spread, _LEAST_SPREAD, _MOST_SPREAD)

"""A run of probabilities under accelerated EM: their values, and their last few EM steps."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from clickwise.clicks.models._compiled import SUCCESSES, TRIALS, kernel
from clickwise.clicks.models._priors import Prior

MEMORY = 7
_EDGE = 1e-12


class Move(NamedTuple):
    """How every block gets from its remembered steps to the next point."""

    mix: NDArray[np.float64]
    """A weight per remembered step. All zero leaves the values as they are."""
    latest: int
    """The newest step."""
    free: int
    """Where the coming step is to be remembered."""


class Block:
    def __init__(self, value: np.ndarray) -> None:
        self.value = np.array(value, np.float64).ravel()
        self.trials = np.full(len(self.value), np.inf)
        """What the last step rested on, the prior included."""
        self._targets = np.zeros((MEMORY, len(self.value)))
        self._lengths = np.zeros((MEMORY, len(self.value)))

    def move(self, move: Move) -> None:
        if move.mix.any():
            _mix(self.value, self._targets, move.mix, move.latest)

    def remember(self, target: np.ndarray, trials: np.ndarray, free: int) -> NDArray[np.float64]:
        """Note that EM leads from here to `target`. Return that step's product with each remembered one.

        Steps are measured in standard errors, so half a step's square is about the gain that it brings.
        """
        self.trials[:] = trials
        return _remember(self.value, target, trials, self._targets, self._lengths, free)

    def maximise(
        self, tallies: np.ndarray, group: np.ndarray, prior: Prior, free: int
    ) -> NDArray[np.float64]:
        """Remember the M-step."""
        return self.remember(*_posterior(self.value, tallies, group, prior), free)

    def log_prior(self, group: np.ndarray, prior: Prior) -> float:
        """Measured from the prior's own peak, so that a parameter which was never observed adds nothing."""
        mean, strength = prior.mean.clip(_EDGE, 1 - _EDGE)[group], prior.strength[group]
        closeness = mean * np.log(self.value / mean) + (1 - mean) * np.log((1 - self.value) / (1 - mean))
        return float((strength * closeness).sum())


@kernel()
def _posterior(
    value: np.ndarray, tallies: np.ndarray, group: np.ndarray, prior: Prior
) -> tuple[np.ndarray, np.ndarray]:
    target, trials = np.empty(len(value)), np.empty(len(value))
    for index, own in enumerate(group):
        strength = prior.strength[own]
        trials[index] = total = tallies[index, TRIALS] + strength
        target[index] = (tallies[index, SUCCESSES] + strength * prior.mean[own]) / total if total else 0.5
    return target, trials


@kernel()
def _remember(
    value: np.ndarray,
    target: np.ndarray,
    trials: np.ndarray,
    targets: np.ndarray,
    lengths: np.ndarray,
    free: int,
) -> np.ndarray:
    kept, length = targets[free], lengths[free]
    for index in range(len(value)):
        kept[index] = new = min(max(target[index], _EDGE), 1 - _EDGE)
        middle = (new + value[index]) / 2
        length[index] = (new - value[index]) * np.sqrt(trials[index] / (middle * (1 - middle)))
    products = np.zeros(MEMORY)
    for step in range(MEMORY):
        total, other = 0.0, lengths[step]
        for index in range(len(value)):
            total += length[index] * other[index]
        products[step] = total
    return products


@kernel()
def _mix(value: np.ndarray, targets: np.ndarray, mix: np.ndarray, latest: int) -> None:
    for index in range(len(value)):
        mixed = 0.0
        for step in range(MEMORY):
            mixed += mix[step] * targets[step, index]
        # A leap may go only most of the way from the plain EM step to 0 or 1.
        plain = targets[latest, index]
        value[index] = min(max(mixed, plain / 4), 1 - (1 - plain) / 4)

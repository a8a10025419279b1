"""Convex losses over row scores, with the derivatives that Newton's method needs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from clickwise.evaluation.lists import list_of_row, sum_by_list


class Derivatives(NamedTuple):
    """Of a loss, in each row's score."""

    slope: np.ndarray
    curvature: np.ndarray
    share: np.ndarray
    """The curvature applies to a score's distance from its list's sum of `share * score`."""


class Loss(Protocol):
    def value(self, scores: np.ndarray) -> float: ...

    def derivatives(self, scores: np.ndarray) -> Derivatives: ...

    def approximations(self) -> Sequence[Loss]:
        """Smooth losses that come ever closer to this one."""


@dataclass(frozen=True)
class SquaredHinge:
    """`cost * sum(max(0, 1 - margin) ** 2)`. A row is a pair, and its score is the pair's margin."""

    cost: float

    def value(self, scores: np.ndarray) -> float:
        short = np.maximum(1 - scores, 0)
        return self.cost * float(short @ short)

    def derivatives(self, scores: np.ndarray) -> Derivatives:
        short = np.maximum(1 - scores, 0)
        return Derivatives(-2 * self.cost * short, 2 * self.cost * (short > 0), np.zeros(len(scores)))

    def approximations(self) -> Sequence[Loss]:
        return [self]


@dataclass(frozen=True)
class Hinge:
    """`cost * sum(max(0, 1 - margin))`, with the kink rounded off over `width`."""

    cost: float
    width: float = 0.0

    def value(self, scores: np.ndarray) -> float:
        short = np.maximum(1 - scores, 0)
        rounded = np.minimum(short, self.width)
        return self.cost * float(short.sum() - rounded.sum() + rounded @ rounded / (2 * self.width or 1))

    def derivatives(self, scores: np.ndarray) -> Derivatives:
        slope = np.clip((1 - scores) / self.width, 0, 1)
        bent = (slope > 0) & (slope < 1)
        return Derivatives(-self.cost * slope, self.cost / self.width * bent, np.zeros(len(scores)))

    def approximations(self) -> Sequence[Loss]:
        return [replace(self, width=0.1**power) for power in range(9)]


class ExposedSoftmax:
    """Which of a list's results drew its clicks, where each draws in proportion to `exposure * exp(score)`.

    Position explains its share of the clicks through `exposure`, so `exp(score)` estimates attractiveness
    with no inverse weights and none of their variance. The softmax spends its effort on the top of the list.
    """

    def __init__(self, gain: np.ndarray, exposure: np.ndarray, starts: np.ndarray) -> None:
        self.gain = gain
        self.offset = np.log(exposure)
        self.firsts = starts[:-1]
        self.owner = list_of_row(starts)
        self.totals = sum_by_list(gain, starts)

    def _log_chances(self, scores: np.ndarray) -> np.ndarray:
        shifted = scores + self.offset
        shifted -= np.maximum.reduceat(shifted, self.firsts)[self.owner]
        return shifted - np.log(np.add.reduceat(np.exp(shifted), self.firsts))[self.owner]

    def value(self, scores: np.ndarray) -> float:
        return -float(self.gain @ self._log_chances(scores))

    def derivatives(self, scores: np.ndarray) -> Derivatives:
        chances = np.exp(self._log_chances(scores))
        expected = chances * self.totals[self.owner]
        return Derivatives(expected - self.gain, expected, chances)

    def approximations(self) -> Sequence[Loss]:
        return [self]

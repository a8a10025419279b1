"""Convex losses over row scores, with the derivatives that Newton's method needs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from clickwise.evaluation.lists import list_of_row, sum_by_list


class Loss(Protocol):
    def value(self, scores: np.ndarray) -> float: ...

    def derivatives(self, scores: np.ndarray, jacobian: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The gradient and Gauss-Newton matrix. `jacobian` is parameters by rows, and is overwritten."""

    def approximations(self) -> Sequence[Loss]:
        """Smooth losses that come ever closer to this one."""


@dataclass(frozen=True)
class SquaredHinge:
    """`cost * sum(max(0, 1 - margin) ** 2)`. A row is a pair, and its score is the pair's margin."""

    cost: float

    def value(self, scores: np.ndarray) -> float:
        short = np.maximum(1 - scores, 0)
        return self.cost * float(short @ short)

    def derivatives(self, scores: np.ndarray, jacobian: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        short = np.maximum(1 - scores, 0).astype(jacobian.dtype)
        jacobian *= (short > 0).astype(jacobian.dtype)
        return -2 * self.cost * (jacobian @ short), 2 * self.cost * (jacobian @ jacobian.T)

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

    def derivatives(self, scores: np.ndarray, jacobian: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        slope = np.clip((1 - scores) / self.width, 0, 1)
        bent = jacobian[:, (slope > 0) & (slope < 1)]
        return -self.cost * (jacobian @ slope), self.cost / self.width * (bent @ bent.T)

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

    def derivatives(self, scores: np.ndarray, jacobian: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        from scipy import sparse

        kind = jacobian.dtype
        chances = np.exp(self._log_chances(scores))
        expected = chances * self.totals[self.owner]
        gradient = jacobian @ (expected - self.gain).astype(kind)
        averaging = sparse.csr_array(
            (chances.astype(kind), np.arange(len(chances)), np.append(self.firsts, len(chances)))
        )
        means = np.array([averaging @ row for row in jacobian]) * np.sqrt(self.totals).astype(kind)
        jacobian *= np.sqrt(expected).astype(kind)
        return gradient, jacobian @ jacobian.T - means @ means.T

    def approximations(self) -> Sequence[Loss]:
        return [self]

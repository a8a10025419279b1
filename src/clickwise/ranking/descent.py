"""The solver that `jrfl`, `aspects` and `ranksvm` share.

    score = sum over aspects k of  gate_k(query features @ v) * (features of k @ w)

It minimises a convex loss of the scores plus a quadratic penalty. With `v` fixed that is convex in `w`,
and under a linear gate it is convex in `v` too. Every step is a constrained Newton step, kept only if it
lowers the objective.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import Literal, NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

from clickwise.evaluation.lists import starts_of
from clickwise.ranking._curvature import feature_sums
from clickwise.ranking._quadratic import constrained_step
from clickwise.ranking.gates import Gate
from clickwise.ranking.losses import Loss

Block = Literal["scores", "query", "both"]


class Point(NamedTuple):
    w: np.ndarray
    v: np.ndarray
    """Gate inputs by query features."""


class Step(NamedTuple):
    round: int
    block: Block | Literal["start"]
    objective: float
    point: Point


@dataclass(frozen=True, eq=False)
class Problem:
    x: np.ndarray
    """Rows by features. Its precision is that of the large products."""
    aspect: np.ndarray
    """Per feature: its aspect's number."""
    sign: np.ndarray
    """Per feature: the sign that its weight must have, or 0."""
    query: np.ndarray
    """Lists by query features. The first is a constant 1."""
    owner: np.ndarray
    """Per row: its list. Rows go list by list, and no list is empty."""
    gate: Gate
    loss: Loss
    w_penalty: float | np.ndarray = 1.0
    v_penalty: float | np.ndarray = 1.0

    @cached_property
    def _starts(self) -> np.ndarray:
        return starts_of(np.bincount(self.owner))

    def start(self, v: np.ndarray | None = None) -> Point:
        return Point(
            np.zeros(len(self.sign)), np.zeros((self.gate.inputs, self.query.shape[1])) if v is None else v
        )

    @cached_property
    def _scores_of(self) -> Callable[[bytes], np.ndarray]:
        """The last few results are kept: in each descent, a step starts where the one before it ended."""
        x, own = self.x, self.aspect[:, None] == np.arange(self.gate.aspects)
        return lru_cache(8)(lambda w: (x @ (own * np.frombuffer(w)[:, None]).astype(x.dtype)).T.copy())

    def aspect_scores(self, point: Point) -> np.ndarray:
        """Aspects by rows."""
        return self._scores_of(point.w.tobytes())

    def weights(self, point: Point) -> np.ndarray:
        """Aspects by lists."""
        return self.gate.weights(point.v @ self.query.T)

    def scores(self, point: Point) -> np.ndarray:
        return (self.aspect_scores(point) * self.weights(point).take(self.owner, axis=1)).sum(axis=0)

    def objective(self, point: Point, loss: Loss | None = None) -> float:
        penalty = np.sum(self.w_penalty * point.w**2) + np.sum(self.v_penalty * point.v**2)
        return float(penalty) / 2 + (loss or self.loss).value(self.scores(point))

    def newton_direction(self, point: Point, block: Block, loss: Loss) -> Point:
        size = len(point.w)
        free = {"scores": slice(size), "query": slice(size, None), "both": slice(None)}[block]
        flat = np.append(point.w, point.v)
        penalty = np.append(self.w_penalty * np.ones(size), self.v_penalty * np.ones_like(point.v))[free]
        gradient, hessian = self.derivatives(point, block, loss)
        rows, least = self._constraints(point, block)
        step = np.zeros(len(flat))
        step[free] = constrained_step(
            hessian[free, free] + np.diag(penalty),
            gradient[free] + penalty * flat[free],
            rows[:, free],
            least,
        )
        return Point(step[:size], step[size:].reshape(point.v.shape))

    def derivatives(self, point: Point, block: Block, loss: Loss) -> tuple[np.ndarray, np.ndarray]:
        """The loss's gradient and Gauss-Newton matrix in `w`, then `v`. Both are 0 outside `block`.

        The rows of a list share their query's features, so all that involves `v` is first summed by list.
        """
        slope, curvature, share = loss.derivatives(self.scores(point))
        size, width = len(point.w), self.query.shape[1]
        gradient, hessian = np.zeros(size + point.v.size), np.zeros((size + point.v.size,) * 2)
        places = [slice(first, first + width) for first in range(size, len(gradient), width)]
        moves = np.zeros((0, len(slope)))
        if block != "scores":
            moves = self.gate.slopes(point.v @ self.query.T, self.owner, self.aspect_scores(point))
            moves = moves - self._by_list(share * moves).take(self.owner, axis=1)
        bends = curvature * moves
        for number, (move, place) in enumerate(zip(moves, places, strict=False)):
            gradient[place] = self._by_list(slope * move) @ self.query
            for bend, other in zip(self._by_list(bends[: number + 1] * move), places, strict=False):
                hessian[place, other] = hessian[other, place] = self.query.T @ (bend[:, None] * self.query)
        if block != "query":
            factors = np.vstack([share, slope, bends])
            sums, hessian[:size, :size] = feature_sums(
                self.x, self._starts, self.aspect, self.weights(point), factors, curvature
            )
            gradient[:size] = sums[1].sum(axis=0, dtype=np.float64)
            for crossed, place in zip(sums[2:], places, strict=False):
                hessian[place, :size] = self.query.T.astype(sums.dtype) @ crossed
                hessian[:size, place] = hessian[place, :size].T
        return gradient, hessian

    def _by_list(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, self._starts[:-1], axis=-1)

    @cached_property
    def _all_rows(self) -> np.ndarray:
        """The left sides of the constraints: first the signs, then any bounds on each list's gate input."""
        size = len(self.sign)
        signs = (np.eye(size, size + self.gate.inputs * self.query.shape[1]) * self.sign[:, None])[
            self.sign != 0
        ]
        if self.gate.bounds is None:
            return signs
        inputs = np.pad(self.query, ((0, 0), (size, 0)))
        return np.asfortranarray(np.vstack([signs, inputs, -inputs]))

    def _constraints(self, point: Point, block: Block) -> tuple[np.ndarray, np.ndarray]:
        least = -(self.sign * point.w)[self.sign != 0]
        signs = len(least)
        if self.gate.bounds is not None:
            (low, high), inputs = self.gate.bounds, self.query @ point.v[0]
            least = np.concatenate([least, low - inputs, inputs - high])
        kept = {"scores": slice(signs), "query": slice(signs, None), "both": slice(None)}[block]
        return self._all_rows[kept], np.minimum(least[kept], 0)


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """These products are small, and NumPy's and SciPy's pools of threads get in each other's way."""
    with _thread_pools().limit(limits=1, user_api="blas"):
        yield


def descend(
    problem: Problem,
    start: Point,
    *,
    blocks: tuple[Block, ...] = ("scores", "query"),
    opening: tuple[Block, ...] = (),
    newton_steps: int = 50,
    tolerance: float = 1e-6,
    rounds: int = 100,
) -> list[Step]:
    """Take `blocks` in turn until a round lowers the objective by less than `tolerance`, relatively.

    The first round starts with `opening`. Each turn takes up to `newton_steps`. The defaults are the
    published coordinate descent, which solves each of its two steps in full.
    """
    steps = [Step(0, "start", problem.objective(start), start)]
    for number in range(1, rounds + 1):
        before = steps[-1].objective
        for block in (*opening, *blocks) if number == 1 else blocks:
            _, _, objective, point = steps[-1]
            point, objective = _improve(problem, point, objective, block, newton_steps, tolerance / 1000)
            steps.append(Step(number, block, objective, point))
        if before - steps[-1].objective <= tolerance * before:
            break
    return steps


def _improve(
    problem: Problem, start: Point, objective: float, block: Block, newton_steps: int, tolerance: float
) -> tuple[Point, float]:
    point, value = start, objective
    for loss in problem.loss.approximations():
        if loss is not problem.loss:
            value = problem.objective(point, loss)
        for _ in range(newton_steps):
            before = value
            point, value = _line_search(
                problem, loss, point, value, problem.newton_direction(point, block, loss)
            )
            if before - value <= tolerance * before:
                break
    if loss is not problem.loss:
        value = problem.objective(point)
    return (point, value) if value <= objective else (start, objective)


def _line_search(
    problem: Problem, loss: Loss, point: Point, value: float, direction: Point
) -> tuple[Point, float]:
    """Halve the step until that stops helping. Every point on the way is feasible."""
    best, lowest = point, value
    for halvings in range(40):
        w, v = point.w + 0.5**halvings * direction.w, point.v + 0.5**halvings * direction.v
        trial = Point(np.where(w * problem.sign < 0, 0.0, w), v)
        found = problem.objective(trial, loss)
        if found < lowest:
            best, lowest = trial, found
            if not halvings:
                break
        elif lowest < value or abs(found - value) <= 1e-9 * value:
            break
    return best, lowest

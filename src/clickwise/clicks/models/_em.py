"""Expectation-maximisation over the parts of a log.

A document's parameters stay with its part. Each round sends out the few that all parts share, and adds
up what comes back: tallies, sums for the priors, and the products that steer acceleration and stopping.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from clickwise.clicks.models._anderson import Anderson
from clickwise.clicks.models._block import Block, Move
from clickwise.clicks.models._compiled import SUCCESSES, TALLIES, TRIALS, Step
from clickwise.clicks.models._priors import START_SPREAD, Prior, learn_prior, sum_groups
from clickwise.data.partitions import Partitions

# Leaps from far away overshoot.
_PLAIN_ROUNDS = 2
# A leap is taken back if the step after it is this many times larger than the one before.
_SETBACK = 4
# Where the log cannot settle the priors, they wander, and rounding errors grow. They are at rest too once a
# gain within this factor of the tolerance has not been halved for this many rounds.
_NEARLY, _PATIENCE = 300, 12
# What a trial tells of its prior's spread, beside what it tells of the mean.
_SPREAD_WEIGHT = 0.2


Expect = Callable[[Any, Step], float]


class Unknowns(NamedTuple):
    """What stays fixed about a run of parameters."""

    group: np.ndarray
    fade: np.ndarray
    """The mean weight of one showing, which is 1 unless old pages have faded."""
    prior: Prior | None = None
    """Priors of their own, from an earlier fit, in place of those that all parts share."""


@dataclass
class Part:
    data: Any
    """The pages, in the form that the model's E-step reads."""
    unknowns: Unknowns
    state: Block


class Summary(NamedTuple):
    """What a round brings back from a part, and their sum."""

    objective: Any
    products: Any
    group_sums: Any
    tallies: Any


class Orders(NamedTuple):
    """What a round sends to every part."""

    expect: Expect
    n_browsing: int
    shared: np.ndarray
    """The browsing parameters, then those of the documents whose query spans parts."""
    leverage: np.ndarray
    prior: Prior
    move: Move
    learning: bool
    """Whether the priors are still being learned, in which case there is no objective yet."""


class EM:
    def __init__(
        self,
        expect: Expect,
        parts: Partitions[Part],
        shared: Block,
        unknowns: Unknowns,
        n_browsing: int,
        prior: Prior,
    ) -> None:
        self.parts, self.shared, self.prior = parts, shared, prior
        self._expect, self._unknowns, self._n_browsing = expect, unknowns, n_browsing
        self._anderson = Anderson()
        self.rounds = 0

    def learn_priors(self, learned_spreads: np.ndarray, least_gain: float, max_rounds: int) -> bool:
        """Move the parameters and their priors together, until both rest. Return whether they did."""
        families = len(learned_spreads)
        means, spreads = Block(self.prior.mean), Block(np.full(families, START_SPREAD / (1 + START_SPREAD)))
        last_gain, to_halve, halved_at = np.inf, np.inf, 0
        for count in range(max_rounds):
            move = self._anderson.next_move()
            means.move(move)
            spreads.move(move)
            spread = spreads.value / (1 - spreads.value)
            self.prior = Prior.learned(means.value, spread)
            total = self._round(move, learning=True)
            mean, spread = learn_prior(total.group_sums, spread)
            spread = np.where(learned_spreads, spread, START_SPREAD)
            trials = total.group_sums[:, TRIALS].copy()
            products = total.products + means.remember(mean, trials, move.free)
            trials = _SPREAD_WEIGHT * trials.reshape(families, -1).sum(axis=1)
            products += spreads.remember(spread / (1 + spread), trials, move.free)
            gain = products[move.free] / 2
            if self._anderson.leaping and gain > _SETBACK * last_gain:
                self._anderson.restart()
                continue
            self._anderson.accept(move.free, products)
            last_gain = gain
            if gain < to_halve / 2:
                to_halve, halved_at = gain, count
            if gain <= least_gain or (gain <= _NEARLY * least_gain and count >= halved_at + _PATIENCE):
                self._anderson.restart()
                return True
            if count < _PLAIN_ROUNDS:
                self._anderson.restart()
        self._anderson.restart()
        return False

    def climb(self, least_gain: float, max_rounds: int) -> tuple[list[float], bool]:
        """Raise the objective under fixed priors. Return its history, and whether it converged."""
        history: list[float] = []
        for _ in range(max_rounds):
            move = self._anderson.next_move()
            total = self._round(move, learning=False)
            if self._anderson.leaping and history and not total.objective >= history[-1]:
                self._anderson.restart()
                continue
            self._anderson.accept(move.free, total.products)
            history.append(float(total.objective))
            if total.products[move.free] / 2 <= least_gain:
                return history, True
            if len(history) <= _PLAIN_ROUNDS:
                self._anderson.restart()
        return history, False

    def finish(self) -> None:
        """Take the last EM step."""
        self._anderson.restart()
        move = self._anderson.next_move()
        self.shared.move(move)
        self.parts.advance(partial(_move, move))

    def _round(self, move: Move, learning: bool) -> Summary:
        self.rounds += 1
        self.shared.move(move)
        leverage = _leverage(self.shared, self._unknowns, learning)
        orders = Orders(
            self._expect, self._n_browsing, self.shared.value, leverage, self.prior, move, learning
        )
        total = _add(self.parts.advance(partial(_work, orders)))
        _keep_below_one(total.tallies[: self._n_browsing], self.shared.value[: self._n_browsing])
        return _add([total, _maximise(self.shared, self._unknowns, total.tallies, orders)])


def _add(summaries: list[Summary]) -> Summary:
    return Summary(*(sum(values) for values in zip(*summaries, strict=True)))


def _keep_below_one(tallies: np.ndarray, value: np.ndarray) -> None:
    """Shorten any Newton step that would pass 1, by adding trials that agree with the present value."""
    added = np.maximum(tallies[:, SUCCESSES] - tallies[:, TRIALS] * (1 + 1e-9), 0) / (1 - value)
    tallies[:, SUCCESSES] += added * value
    tallies[:, TRIALS] += added


def _leverage(block: Block, unknowns: Unknowns, learning: bool) -> np.ndarray:
    return unknowns.fade / block.trials if learning else np.zeros(len(block.value))


def _move(move: Move, part: Part) -> None:
    part.state.move(move)


def _work(orders: Orders, part: Part) -> Summary:
    part.state.move(orders.move)
    values = np.concatenate([orders.shared, part.state.value])
    tallies = np.zeros((len(values), TALLIES))
    cut, own = orders.n_browsing, len(orders.shared)
    leverage = np.concatenate([orders.leverage, _leverage(part.state, part.unknowns, orders.learning)])
    step = Step(values[:cut], values[cut:], leverage[cut:], tallies[:cut], tallies[cut:], not orders.learning)
    likelihood = orders.expect(part.data, step)
    summary = _maximise(part.state, part.unknowns, tallies[own:], orders)
    return summary._replace(objective=summary.objective + likelihood, tallies=tallies[:own].copy())


def _maximise(block: Block, unknowns: Unknowns, tallies: np.ndarray, orders: Orders) -> Summary:
    group, prior = unknowns.group, unknowns.prior or orders.prior
    products = block.maximise(tallies, group, prior, orders.move.free)
    if orders.learning:
        return Summary(0.0, products, sum_groups(block.value, tallies, group, unknowns.fade, prior), 0.0)
    return Summary(block.log_prior(group, prior), products, 0.0, 0.0)

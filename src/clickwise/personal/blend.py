"""The default scorer: a weighted sum of signals, added to minus the log of the engine's rank.

    score = -ln(rank) + relatedness * sum of w_s z_s + the boost for familiar addresses

Each z is a signal standardised within the page. `relatedness` rises from 0 to 1 with the overlap between
the profile and the page, so a profile that has nothing to do with the page changes nothing.
A part of ln(2) is worth as much as halving the engine's rank.
"""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from clickwise.evaluation.lists import list_of_row, starts_of, sum_by_list
from clickwise.personal.signals import PAGE_SIGNALS, SIGNALS, Evidence

SHIPPED = Path(__file__).with_name("blends.json")
"""Written by `python -m benchmarks.fit_personal`."""
# How far one person may plausibly be from the shipped weights: each by itself, and all by a common factor.
_OWN_DEVIATION, _SCALE_DEVIATION = 0.15, 0.5


@dataclass(frozen=True)
class Blend:
    weights: np.ndarray
    """One for each of `SIGNALS`."""
    unrelated: float
    """At this overlap and below, text counts for nothing."""
    related: float
    """From this overlap on, it counts in full."""

    def relatedness(self, evidence: Evidence) -> float:
        return min(max((evidence.overlap - self.unrelated) / (self.related - self.unrelated), 0.0), 1.0)

    def inputs(self, evidence: Evidence) -> np.ndarray:
        """Results by `SIGNALS`: what the weights multiply."""
        inputs = evidence.standardised()
        inputs[:, : len(PAGE_SIGNALS)] *= self.relatedness(evidence)
        return inputs

    def part(self, evidence: Evidence) -> np.ndarray:
        return self.inputs(evidence) @ self.weights

    def with_weights(self, weights: Mapping[str, float]) -> Blend:
        """Signals that are not named keep their weight."""
        return replace(
            self, weights=np.array([weights.get(name, own) for name, own in self.named_weights().items()])
        )

    def named_weights(self) -> dict[str, float]:
        return dict(zip(SIGNALS, self.weights.tolist(), strict=True))

    def to_state(self) -> dict[str, Any]:
        return {"weights": self.named_weights(), "unrelated": self.unrelated, "related": self.related}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Blend:
        return cls(np.zeros(len(SIGNALS)), state["unrelated"], state["related"]).with_weights(
            state["weights"]
        )


@cache
def shipped_blend(has_collection: bool) -> Blend:
    """The blend for results from a known collection, or for results of which only the page tells anything."""
    return Blend.from_state(json.loads(SHIPPED.read_text())["collection" if has_collection else "profile"])


def engine_scores(results: int) -> np.ndarray:
    return -np.log(np.arange(1, results + 1))


def click_record(inputs: np.ndarray, scores: np.ndarray, clicked: int) -> dict[str, Any]:
    """What a profile keeps of one click: the inputs and base scores of the page as shown. Numbers only."""
    seen = max(clicked + 3, 10)
    named = dict(zip(SIGNALS, inputs[:seen].T.round(3).tolist(), strict=True))
    return {"inputs": named, "scores": scores[:seen].round(3).tolist(), "clicked": clicked}


class Choice(NamedTuple):
    """A click, as `adapt` takes it."""

    inputs: np.ndarray
    """Per result shown: `SIGNALS`, the base score and a score for its position."""
    clicked: int

    @classmethod
    def of(cls, click: Mapping[str, Any]) -> Choice:
        """From a `click_record`."""
        absent = np.zeros(len(click["scores"]))
        signals = [click["inputs"].get(name, absent) for name in SIGNALS]
        return cls(np.column_stack([*signals, click["scores"], engine_scores(len(absent))]), click["clicked"])


def adapt(blend: Blend, clicks: Sequence[Choice]) -> Blend:
    """The likeliest weights given one person's clicks, with `blend` as the prior.

    A click is a choice among the results shown. Position has a weight of its own in that choice, so clicks
    on whatever was put first do not confirm the weights that put it there.
    """
    if not clicks:
        return blend
    blocks, clicked = zip(*clicks, strict=True)
    starts = starts_of(np.array([len(block) for block in blocks]))
    chosen = np.zeros(starts[-1])
    chosen[starts[:-1] + clicked] = 1
    mean = np.concatenate([blend.weights, [1.0, 0.5]])
    scaled = np.concatenate([blend.weights, [0.0, 0.0]]) * _SCALE_DEVIATION
    covariance = np.diag([_OWN_DEVIATION**2] * len(SIGNALS) + [0.3**2, 1.0]) + np.outer(scaled, scaled)
    fitted = fit_choices(np.concatenate(blocks), chosen, starts, mean, np.linalg.inv(covariance))
    return replace(blend, weights=np.maximum(fitted[: len(SIGNALS)], 0) / max(fitted[len(SIGNALS)], 0.5))


def fit_choices(
    inputs: np.ndarray, chosen: np.ndarray, starts: np.ndarray, mean: np.ndarray, precision: np.ndarray
) -> np.ndarray:
    """The posterior mode of a softmax within each list, under a normal prior. `chosen` counts wins."""
    lists = list_of_row(starts)
    wins = sum_by_list(chosen, starts)

    def loss_and_chances(weights: np.ndarray) -> tuple[float, np.ndarray]:
        scores = inputs @ weights
        scores -= np.maximum.reduceat(scores, starts[:-1])[lists]
        scores -= np.log(sum_by_list(np.exp(scores), starts))[lists]
        return (weights - mean) @ precision @ (weights - mean) / 2 - chosen @ scores, np.exp(scores)

    weights = mean
    loss, chances = loss_and_chances(weights)
    for _ in range(50):
        centred = inputs - np.add.reduceat(inputs * chances[:, None], starts[:-1])[lists]
        curvature = centred.T @ (centred * (chances * wins[lists])[:, None]) + precision
        step = np.linalg.solve(curvature, chosen @ centred - precision @ (weights - mean))
        # Newton's method, with the step halved until it helps.
        while np.abs(step).max() > 1e-6 and (trial := loss_and_chances(weights + step))[0] > loss:
            step /= 2
        if np.abs(step).max() <= 1e-6:
            break
        weights, (loss, chances) = weights + step, trial
    return weights

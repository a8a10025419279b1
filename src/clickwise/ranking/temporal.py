"""Baselines that need only the engine's scores and the documents' ages. Feedback picks their settings."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations_with_replacement, product
from typing import Any

import numpy as np

from clickwise.data.archive import State
from clickwise.errors import check_choice
from clickwise.evaluation.lists import order_by_score, sum_by_list
from clickwise.ranking.lists import Feedback, Lists, Parts, total
from clickwise.ranking.names import FRESHNESS, RELEVANCE

_TOP = 50
_LEAST_BANDWIDTH = 1 / 24
_LEAST_DENSITY = 1e-6


@dataclass(frozen=True)
class Temporal:
    """One of four rules, with its settings. Ages are in days.

    `demotion(band, stale, outdated)`: five grades of `band` ranks each; a result older than `stale` loses
    one, and one older than `outdated` two (Dong et al., 2010).
    `time_prior(rate)`: an exponential prior on age (Li and Croft, 2003).
    `query_rate(rate, strength)`: its rate comes from the ages of the query's top results, shrunk towards
    `rate` as if by `strength` more results (Efron and Golovchinsky, 2011).
    `time_density(weight, bandwidth)`: the log of the top results' density in time, by Silverman's rule
    where `bandwidth` is 0 (Efron et al., 2014).
    """

    rule: str
    settings: dict[str, float]
    aspects = (RELEVANCE, FRESHNESS)
    reads = frozenset[str]()

    def parts(self, lists: Lists) -> Parts:
        if self.rule == "demotion":
            return _demotion(lists, _ages(lists), **self.settings)
        return {
            RELEVANCE: _log_likelihood(lists),
            FRESHNESS: _PRIORS[self.rule](lists, _ages(lists), **self.settings),
        }

    def to_state(self) -> State:
        return {"kind": "temporal", "rule": self.rule, "settings": self.settings}

    @classmethod
    def from_state(cls, state: State) -> Temporal:
        return cls(state["rule"], state["settings"])


def fit_temporal(rule: str, lists: Lists, feedback: Feedback, **fixed: float) -> Temporal:
    """The settings, from a grid that follows the data's own scales, with the best debiased DCG.

    Those in `fixed` are kept as given.
    """
    grid = temporal_grid(rule, lists)
    for setting in fixed:
        check_choice(f"setting of {rule}", setting, list(grid[0]))
    distinct = {tuple((settings | fixed).items()): None for settings in grid}
    return max(
        (Temporal(rule, dict(settings)) for settings in distinct),
        key=lambda ranker: feedback.worth(lists, total(ranker.parts(lists))),
    )


def temporal_grid(rule: str, lists: Lists) -> list[dict[str, float]]:
    """The settings to try, from the gentlest up."""
    age = _ages(lists)
    sway = _spread(_log_likelihood(lists), lists) * 2.0 ** np.arange(-7, 7)
    rates = sway / _spread(age, lists)
    choices: dict[str, Any]
    match rule:
        case "demotion":
            limits = np.quantile(age, [1, 0.9, 0.75, 0.5, 0.25, 0.1])
            band = math.ceil(np.median(np.diff(lists.starts)) / 5)
            return [
                {"band": band, "stale": float(stale), "outdated": float(outdated)}
                for outdated, stale in combinations_with_replacement(limits, 2)
            ]
        case "time_prior":
            choices = {"rate": rates}
        case "query_rate":
            choices = {"strength": [1000, 30, 1], "rate": rates[::2]}
        case _:
            choices = {"weight": sway[2:-3], "bandwidth": [0]}
    return [dict(zip(choices, map(float, values), strict=True)) for values in product(*choices.values())]


def _spread(values: np.ndarray, lists: Lists) -> float:
    """The mean absolute deviation within a typical list, or 1 if there is none."""
    deviations = sum_by_list(np.abs(lists.centred(values)), lists.starts)
    return float(np.median(deviations / np.diff(lists.starts))) or 1.0


def _log_likelihood(lists: Lists) -> np.ndarray:
    """The engine's score stands for ln P(query | document), or minus log rank in a list that lacks scores."""
    unscored = sum_by_list(~np.isfinite(lists.score), lists.starts) > 0
    return np.where(unscored[lists.list_of_row], -np.log(lists.engine_rank), lists.score).astype(np.float64)


def _ages(lists: Lists) -> np.ndarray:
    """A result with no date gets the median age of its list, and a future one the age 0."""
    age = np.maximum(lists.age.astype(np.float64), 0)
    dated = np.isfinite(age)
    if dated.all():
        return age
    middle = lists.starts[:-1] + sum_by_list(dated, lists.starts).astype(np.int64) // 2
    median = np.nan_to_num(age[order_by_score(-age, lists.starts)][middle], posinf=0.0)
    return np.where(dated, age, median[lists.list_of_row])


def _demotion(lists: Lists, age: np.ndarray, band: float, stale: float, outdated: float) -> Parts:
    grade = np.maximum(4 - (lists.engine_rank - 1) // band, 0).astype(np.float64)
    lost = np.minimum(np.add(age > stale, age > outdated, dtype=np.float64), grade)
    return {RELEVANCE: grade, FRESHNESS: -lost}


def _time_prior(lists: Lists, age: np.ndarray, rate: float | np.ndarray) -> np.ndarray:
    return np.log(rate) - rate * age


def _query_rate(lists: Lists, age: np.ndarray, rate: float, strength: float) -> np.ndarray:
    top = lists.engine_rank <= _TOP
    count, summed = sum_by_list(top, lists.starts), sum_by_list(age * top, lists.starts)
    rates = (strength + np.maximum(count, 1e-9)) / np.maximum(strength / rate + summed, _LEAST_BANDWIDTH)
    return _time_prior(lists, age, rates[lists.list_of_row])


def _time_density(lists: Lists, age: np.ndarray, weight: float, bandwidth: float = 0.0) -> np.ndarray:
    order = order_by_score(-lists.engine_rank, lists.starts)
    count = np.minimum(np.diff(lists.starts), _TOP)
    places = np.arange(count.max(initial=0))
    present = places < count[:, None]
    top = age[order[lists.starts[:-1, None] + places * present]]
    width = bandwidth or np.maximum(1.06 * top.std(axis=1, where=present) * count**-0.2, _LEAST_BANDWIDTH)
    owner = lists.list_of_row
    width = np.broadcast_to(width, count.shape)[owner]
    density = np.zeros(len(age))
    for place in places:
        density += present[owner, place] * np.exp(-0.5 * ((age - top[owner, place]) / width) ** 2)
    density /= count[owner] * np.sqrt(2 * np.pi)
    return weight * np.log(np.maximum(density, _LEAST_DENSITY) / width)


_PRIORS: dict[str, Callable[..., np.ndarray]] = {
    "time_prior": _time_prior,
    "query_rate": _query_rate,
    "time_density": _time_density,
}

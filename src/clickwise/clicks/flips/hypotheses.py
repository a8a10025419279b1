"""Five explanations of position bias, each predicting what happens when two neighbours change places.

A stands above B, then B above A. Arrays of counts or chances have a row for each of the four events:
only A clicked, only B, both, neither.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

HYPOTHESES = ("baseline", "blind", "examination", "cascade", "logistic")
FLOOR = 1e-6

Floats = NDArray[np.float64]


class Before(NamedTuple):
    """The smoothed click rates in the first order, and how the two clicks go together."""

    upper: Floats
    lower: Floats
    odds_ratio: Floats
    unreached: Floats
    """The share of the "neither" pages that had a click higher up."""


def _blind(before: Before, shift: np.ndarray) -> tuple[Floats, Floats]:
    return before.upper - shift, before.lower + shift


def _examination(before: Before, log_ratio: np.ndarray) -> tuple[Floats, Floats]:
    ratio = np.exp(log_ratio)
    return before.upper / ratio, before.lower * ratio


def _logistic(before: Before, log_odds: np.ndarray) -> tuple[Floats, Floats]:
    a, b = _examination(before, log_odds)
    return a / (a + 1 - before.upper), b / (b + 1 - before.lower)


class Move(NamedTuple):
    """A hypothesis with one parameter per rank. At 0 it is the baseline."""

    rates: Callable[[Before, np.ndarray], tuple[Floats, Floats]]
    """The click rates of A and B after the flip, which may leave [0, 1]."""
    reach: float
    """The parameter is sought between minus and plus this."""
    bound: Callable[[Before], Floats] | None = None
    """The largest parameter that keeps each experiment's rates within [0, 1]."""


MOVES = {
    "blind": Move(_blind, 0.8, lambda before: np.minimum(before.upper, 1 - before.lower)),
    "examination": Move(_examination, 3.0, lambda before: -np.log(before.lower)),
    "logistic": Move(_logistic, 4.0),
}


def baseline(before: Before) -> Floats:
    return _with_odds_ratio(before.upper, before.lower, before.odds_ratio)


def moved(name: str, before: Before, parameter: np.ndarray) -> Floats:
    """The events after the flip: the moved rates, clipped, with the odds ratio kept."""
    a, b = (np.clip(rate, FLOOR, 1 - FLOOR) for rate in MOVES[name].rates(before, parameter))
    return _with_odds_ratio(a, b, before.odds_ratio)


def cascade(before: Before) -> Floats:
    """Read down and stop at the first click.

    That allows no second click, so "both" and "neither" carry over and the single clicks are shared anew.
    """
    only_a, only_b, both, neither = baseline(before)
    passed_a = only_b + neither * (1 - before.unreached)
    b = only_b / passed_a
    return np.array([(1 - b) * only_a, (only_a + passed_a) * b, both, neither])


def events(a: np.ndarray, b: np.ndarray, both: np.ndarray) -> Floats:
    return np.array([a - both, b - both, both, 1 - a - b + both])


def _with_odds_ratio(a: np.ndarray, b: np.ndarray, odds: np.ndarray) -> Floats:
    middle = 1 + (odds - 1) * (a + b)
    root = np.sqrt(np.maximum(middle**2 - 4 * odds * (odds - 1) * a * b, 0))
    return events(a, b, 2 * odds * a * b / (middle + root))


def cross_entropy(observed: np.ndarray, predicted: np.ndarray) -> Floats:
    """In bits, per experiment. `observed` holds shares."""
    return -(observed * np.log2(np.maximum(predicted, 1e-12))).sum(axis=0)

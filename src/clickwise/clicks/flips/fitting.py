"""Fits each hypothesis's parameter per rank, and predicts every experiment from the other folds."""

from typing import NamedTuple

import numpy as np

from clickwise.clicks.flips.finding import Flips
from clickwise.clicks.flips.hypotheses import MOVES, Before, Floats, baseline, cascade, cross_entropy, moved
from clickwise.clicks.flips.smoothing import add_constant, shrink

FOLDS = 10
_ROUNDS, _POINTS = 4, 11


class Fit(NamedTuple):
    predicted: Floats
    """The four events after the flip, for each order."""
    parameter: Floats = np.empty(0)
    """Per place, fitted on all folds, if the hypothesis has one."""


def units_of(flips: Flips) -> np.ndarray:
    """Per order: a code for what is held out together. That is its query, unless there are few."""
    query = np.unique(flips.query, return_inverse=True)[1]
    return query if query.max(initial=0) + 1 >= FOLDS else np.arange(len(query)) // 2


class Fits(NamedTuple):
    before: Before
    clipped: dict[str, Fit]
    strict: dict[str, Fit]
    """Only for the two hypotheses that can leave [0, 1]."""


def cross_validate(flips: Flips, place: np.ndarray, seed: int, smoothing: float | None = None) -> Fits:
    """`place` numbers each order's rank and layout: orders of one place share a parameter."""
    unit = units_of(flips)
    fold = np.random.default_rng(seed).permutation(unit.max() + 1)[unit] % FOLDS
    if smoothing is None:
        before = shrink(flips.counts, flips.unreached, place, fold)
    else:
        before = add_constant(flips.counts, flips.unreached, smoothing)
    observed = flips.after / flips.after.sum(axis=0)
    clipped = {"baseline": Fit(baseline(before)), "cascade": Fit(cascade(before))}
    strict = {}

    def fit(name: str, parameters: np.ndarray) -> Fit:
        return Fit(moved(name, before, parameters[place, fold]), parameters[:, FOLDS])

    for name, move in MOVES.items():
        parameters = _search(name, before, observed, place, fold)
        clipped[name] = fit(name, parameters)
        if move.bound:
            strict[name] = fit(name, np.clip(parameters, 0, _least_outside(move.bound(before), place, fold)))
    return Fits(before, clipped, strict)


def _search(name: str, before: Before, observed: np.ndarray, place: np.ndarray, fold: np.ndarray) -> Floats:
    """The best parameter per place (row) without each fold (column), and lastly with all.

    Clipping gives the loss flat stretches and kinks, so this narrows a grid. All folds share each pass.
    """
    places, cell = place.max() + 1, place * (FOLDS + 1) + fold
    low, high = np.full(places, -MOVES[name].reach), np.full(places, MOVES[name].reach)
    for _ in range(_ROUNDS):
        grid = np.linspace(low, high, _POINTS)
        losses = [cross_entropy(observed, moved(name, before, values[place])) for values in grid]
        by_fold = np.array(
            [np.bincount(cell, loss, places * (FOLDS + 1)).reshape(places, -1) for loss in losses]
        )
        training = by_fold.sum(axis=2, keepdims=True) - by_fold
        best = np.take_along_axis(grid.T, training.argmin(axis=0), axis=1)
        untrained = ~training.any(axis=0)
        best = np.where(untrained, best[:, FOLDS:], best)
        step = (high - low) / (_POINTS - 1)
        low, high = best.min(axis=1) - step, best.max(axis=1) + step
    return np.where(untrained, 0.0, best)


def _least_outside(values: np.ndarray, place: np.ndarray, fold: np.ndarray) -> Floats:
    """In the shape of `_search`: the least value among the orders that each fit is trained on."""
    least = np.full((place.max() + 1, FOLDS + 1), np.inf)
    np.minimum.at(least, (place, fold), values)
    return np.column_stack([np.delete(least, left_out, axis=1).min(axis=1) for left_out in range(FOLDS + 1)])

"""What a ranking would have earned, from the clicks on another (Joachims et al. 2017, Oosterhuis 2023).

A ranking's worth is the sum, over its slots, of the slot's value times the attractiveness of the result in
it. A slot's value is its examination for expected clicks, or its discount for DCG.
This file sums one log, or one part of it. `worth` turns the sums into estimates.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import factorial

from clickwise.evaluation.lists import list_of_row, order_by_score, sum_by_list
from clickwise.evaluation.sums import Sums

Floats = NDArray[np.float64]
Tally = dict[str, Any]
"""Numbers, arrays and `Sums` by name. The tallies of a log's parts add up, key by key, to the log's."""

# The doubly robust estimate caps a click's weight at the first, unless its result had the second many looks.
_MAX_WEIGHT, _ENOUGH_LOOKS = 50.0, 5.0


class Slots(NamedTuple):
    """The distinct places of a log, such as position 3 on a phone."""

    examination: Floats
    draws: Floats
    """Plausible values of `examination`, one set per row."""
    discount: Floats | None = None
    """For DCG. Without it a slot is worth its examination."""


class Placement(NamedTuple):
    """A ranking of the logged pages. A *unit* is a set of rows that are taken to be equally attractive."""

    unit_placed: np.ndarray
    """Per row: the unit that the ranking puts there. The log may never have shown it."""
    unit_shown: np.ndarray | None = None
    """Per row: the unit of the result that was shown there. By default each row is a unit of its own."""


class Prediction(NamedTuple):
    """A click model's view, per slot of the log."""

    attractiveness: Floats
    """Of the result that the new ranking puts there."""
    new: Floats
    """What the slot earns under the new ranking."""
    old: Floats


@dataclass(frozen=True, eq=False)
class Showings:
    starts: np.ndarray
    click: np.ndarray
    slot: np.ndarray
    """Per row: its place in `slots`."""
    slots: Slots
    weight: Floats
    """Per page."""
    searches: float
    """What totals are divided by: the sum of the weights, except for summed counts."""
    bundle: np.ndarray | None = None
    """Per page, as for `Sums`. One person's pages may be correlated."""
    compared: np.ndarray | None = None
    """Per row, if these clicks also gave the curve: a code for the rows that it was compared with, or 0."""

    @cached_property
    def row_weight(self) -> Floats:
        return np.repeat(self.weight, np.diff(self.starts))

    @cached_property
    def slot_value(self) -> Floats:
        return self.slots.examination if self.slots.discount is None else self.slots.discount

    @cached_property
    def exposure(self) -> Floats:
        return self.row_weight * self.slots.examination[self.slot]

    @cached_property
    def stake(self) -> Floats:
        return self.exposure if self.slots.discount is None else self.row_weight * self.slot_value[self.slot]

    @cached_property
    def clicked(self) -> np.ndarray:
        rows = np.flatnonzero(self.click)
        return rows[self.row_weight[rows] > 0]

    @cached_property
    def clicked_page(self) -> np.ndarray:
        return list_of_row(np.searchsorted(self.clicked, self.starts))

    @cached_property
    def gain(self) -> Floats:
        """Per click: what it says that its own slot earned."""
        return self.gain_at(self.slot[self.clicked])

    def gain_at(self, slot: np.ndarray) -> Floats:
        """Per click: what it says that its result would have earned in another `slot`."""
        return self.slot_value[slot] / self.slots.examination[self.slot[self.clicked]]

    def credit(self, per_click: np.ndarray) -> Floats:
        """Per page: the sum of a value for each of its clicks."""
        return np.bincount(self.clicked_page, per_click, len(self.weight)).astype(np.float64)

    def shifts(self, moved: sparse.csr_array) -> Floats:
        """How a total changes under each plausible curve.

        `moved` is the part of it that comes from each logged slot (row) and new slot (column).
        """
        ratio = self.slots.draws / self.slots.examination
        gain = ratio if self.slots.discount is None else np.ones_like(ratio)
        return ((moved @ gain.T).T / ratio).sum(axis=1) - moved.sum()

    def shifts_at(self, slot: np.ndarray) -> Floats:
        """`shifts` and `drifts` for the total of `gain_at`, a row each."""
        gain, shape = self.gain_at(slot), (len(self.slot_value),) * 2
        moved = sparse.csr_array(
            (gain * self.row_weight[self.clicked], (self.slot[self.clicked], slot)), shape
        )
        return np.array([self.shifts(moved), self.drifts(gain)])

    def drifts(self, per_click: Floats) -> Floats:
        """Per plausible curve: the luck in the total of `per_click` that goes with the curve's being off so.

        Chance clicks at one position raise both the total and the curve there, and the two errors partly
        cancel. Adding them as if they were independent would make the interval a third too wide.
        """
        if self.compared is None:
            return np.zeros(len(self.slots.draws))
        group, (exposure, in_slots) = self.compared[self.clicked], self._compared_exposure
        earned = per_click * self.row_weight[self.clicked] * (group > 0)
        rate = np.bincount(group, earned, len(exposure)) / np.maximum(exposure, 1e-300)
        by_slot = np.bincount(self.slot[self.clicked], earned, len(self.slot_value)) - in_slots @ rate
        errors = np.log(self.slots.draws)
        return (errors - errors.mean(axis=0)) @ by_slot

    @cached_property
    def _compared_exposure(self) -> tuple[np.ndarray, sparse.coo_array]:
        """Of each group: in all, and by slot."""
        assert self.compared is not None
        shape = (len(self.slot_value), int(self.compared.max()) + 1)
        rows = slice(None) if self.compared.all() else np.flatnonzero(self.compared)
        group, exposure = self.compared[rows], self.exposure[rows]
        return np.bincount(group, exposure, shape[1]), sparse.coo_array(
            (exposure, (self.slot[rows], group)), shape
        )

    def attractive(self, unit: np.ndarray | None) -> Floats:
        """Per page: an estimate of how many attractive results it has, from each unit's pooled clicks."""
        if unit is None:
            return self.credit(1 / self.slots.examination[self.slot[self.clicked]])
        showings, exposure = np.bincount(unit, self.row_weight), np.bincount(unit, self.exposure)
        clicked = unit[self.clicked]
        return self.credit(showings[clicked] / exposure[clicked])

    def sums(self, columns: Mapping[str, np.ndarray], pages: np.ndarray | slice = slice(None)) -> Sums:
        bundle = None if self.bundle is None else self.bundle[pages]
        return Sums.of({name: each[pages] for name, each in columns.items()}, self.weight[pages], bundle)


class _Reweighting:
    """Weights each click by its result's value in a ranking, over its examination in the log."""

    def __init__(self, shown: Showings, placement: Placement) -> None:
        self.shown, self.placement = shown, placement
        placed, unit = placement
        self.stake = np.bincount(placed, shown.stake, len(placed) if unit is None else int(unit.max()) + 1)
        self.exposure: np.ndarray
        if unit is None:
            self.exposure = np.pad(shown.exposure, (0, len(self.stake) - len(placed)))
        else:
            self.exposure = np.bincount(unit, shown.exposure, len(self.stake))
        self.clicked_unit = shown.clicked if unit is None else unit[shown.clicked]
        self.weights = self.stake[self.clicked_unit] / self.exposure[self.clicked_unit]

    def doubly_robust(self, guess: np.ndarray) -> tuple[Floats, Tally]:
        """Per page: IPS with capped weights, and for the rest a `guess` of each result's attractiveness.

        That is `guess + weight * (click - examination * guess)` with the terms in `guess` gathered.
        """
        shown = self.shown
        cap = np.maximum(self.stake[self.clicked_unit] / _ENOUGH_LOOKS, _MAX_WEIGHT)
        earned = shown.credit(np.minimum(self.weights, cap))
        rows = np.flatnonzero((self.stake > _MAX_WEIGHT * self.exposure)[self.placement.unit_placed])
        stake, exposure = (each[self.placement.unit_placed[rows]] for each in (self.stake, self.exposure))
        left = np.maximum(1 - exposure * np.maximum(_MAX_WEIGHT / stake, 1 / _ENOUGH_LOOKS), 0)
        guessed = shown.slot_value[shown.slot[rows]] * guess[rows] * left
        page = np.searchsorted(shown.starts, rows, side="right") - 1
        tally = {"guessed stake": shown.stake[rows] @ left, "guessed": shown.row_weight[rows] @ guessed}
        return earned + np.bincount(page, guessed, len(earned)), tally

    def shifts(self) -> Floats:
        shown, (placed, unit) = self.shown, self.placement
        clicks = np.bincount(self.clicked_unit, shown.row_weight[shown.clicked])
        clicked = np.flatnonzero(clicks)
        number_of_unit = np.full(len(self.stake), len(clicked), np.int32)
        number_of_unit[clicked] = np.arange(len(clicked))

        def by_slot(number: np.ndarray, values: np.ndarray) -> sparse.csr_array:
            """A row per unit that has a click."""
            count, width = len(clicked), len(shown.slot_value)
            if count * width > len(number):
                rows = np.flatnonzero(number < count)
                return sparse.csr_array((values[rows], (number[rows], shown.slot[rows])), (count, width))
            cell = number * np.int64(width)
            cell += shown.slot
            cells = np.bincount(cell, values, count * width)[: count * width]
            return sparse.csr_array(cells.reshape(count, width), dtype=np.float64)

        logged = by_slot(
            number_of_unit[: len(placed)] if unit is None else number_of_unit[unit], shown.exposure
        )
        logged.data *= np.repeat(clicks[clicked] / self.exposure[clicked] ** 2, np.diff(logged.indptr))
        return shown.shifts(logged.T @ by_slot(number_of_unit[placed], shown.stake))


def tally_logged(shown: Showings) -> Tally:
    """What the pages earned as they were shown."""
    return {
        "logged": shown.sums({"logged": shown.credit(shown.gain)}),
        "logged shifts": shown.shifts_at(shown.slot[shown.clicked]),
        "searches": shown.searches,
        "clicks": shown.row_weight[shown.clicked].sum(),
        "looks": shown.exposure.sum(),
    }


class Reordered(NamedTuple):
    """Some whole pages of a log in another order."""

    rows: np.ndarray
    order: np.ndarray
    """For each of `rows`: the row whose result takes its place."""


def tally_reweighted(
    shown: Showings,
    new: Placement,
    document: np.ndarray,
    old: Reordered | None = None,
    predict: Callable[[], Prediction] | None = None,
) -> Tally:
    """For IPS and its kin. `document` is a code per row, and `old` is by default the logged order.

    `predict` is called last, so that a click model can be fitted meanwhile.
    """
    placed, repeats = _Reweighting(shown, new), shown.row_weight[shown.clicked]
    old_slot = shown.slot
    if old is not None:
        old_slot = old_slot.copy()
        old_slot[old.order] = shown.slot[old.rows]
    old_gain = shown.gain_at(old_slot[shown.clicked])
    pooled = shown.attractive(document)
    columns = {
        "new": shown.credit(placed.weights),
        "old": shown.credit(old_gain),
        "attractive": pooled if new.unit_shown is document else shown.attractive(new.unit_shown),
        "pooled": pooled,
    }
    tally: Tally = {
        "new shifts": np.array([placed.shifts(), shown.drifts(placed.weights)]),
        "old shifts": shown.shifts_at(old_slot[shown.clicked]),
        "stake": placed.stake.sum(),
        "uncovered stake": placed.stake[placed.exposure == 0].sum(),
        "squared weights": (repeats * np.minimum(repeats, 1)) @ placed.weights**2,
    }
    if predict is not None:
        prediction = predict()
        columns["robust"], guessed = placed.doubly_robust(prediction.attractiveness)
        columns["predicted new"] = sum_by_list(prediction.new, shown.starts)
        columns["predicted old"] = sum_by_list(prediction.old, shown.starts)
        tally |= guessed
    return tally | {"reweighted": shown.sums(columns)}


def tally_replay(shown: Showings, shuffled: np.ndarray, new: np.ndarray, old: np.ndarray | None) -> Tally:
    """Keep what a uniform shuffle happened to show as a ranking would (Li et al. 2011). Needs no curve.

    `shuffled` lists rows, and `new` and `old` rank those. Without `old`, the shuffle itself is the rival.
    """
    starts = np.searchsorted(shuffled, shown.starts)
    size = np.diff(starts)
    pages = np.flatnonzero((size > 1) & (shown.weight > 0))
    if not len(pages):
        return {}
    earned = shown.credit(shown.gain)
    gain = shown.click[shuffled] * (shown.slot_value / shown.slots.examination)[shown.slot[shuffled]]
    columns: dict[str, np.ndarray] = {}
    for side, rank in (("new", new), ("old", old)):
        by_slot, matched, kept = earned, np.ones(len(size), bool), np.ones(len(size))
        if rank is not None:
            in_place = order_by_score(-1.0 * rank, starts) == np.arange(len(shuffled))
            by_slot = earned + size * sum_by_list(gain * in_place, starts) - sum_by_list(gain, starts)
            matched = sum_by_list(in_place, starts) == size
            kept = matched * factorial(np.arange(21))[np.minimum(size, 20)]
        columns |= {side: by_slot, f"{side} matched": matched, f"{side} kept": kept}
        columns[f"{side} kept earned"] = kept * earned
    return {"replay": shown.sums(columns, pages)}

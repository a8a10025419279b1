"""Comparing two orders of the same held-out pages."""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from clickwise.evaluation.lists import order_by_score, rank_of_row, sum_by_list
from clickwise.evaluation.metrics import dcg, discount
from clickwise.evaluation.significance import LEVEL, mean_estimate
from clickwise.pipeline.ranker_model import pinned_rows
from clickwise.pipeline.ranker_sample import Curves, Sample
from clickwise.ranking.findings import Gain
from clickwise.ranking.lists import LEAST_EXPOSURE, Ranker, total

SHIPPING_LEVEL = 0.98
"""A ranker is shipped when this interval lies above 0, so a useless one passes once in a hundred times."""
FEWEST_PAGES = 30


class Trial:
    """Pages on which an order is worth the DCG of its debiased clicks, or the nDCG of its labels."""

    def __init__(
        self,
        sample: Sample,
        curves: Curves,
        labels: np.ndarray | None = None,
        within: np.ndarray | None = None,
    ) -> None:
        """`within` marks shuffled rows: only they are ranked, and their raw clicks serve as labels."""
        self.sample, self.curves = sample, curves
        self.labels = sample.labels["label"] if labels is None and sample.by_labels else labels
        self.by_query = self.labels is not None and sample.log.n_queries > 1
        self.pinned = pinned_rows(sample.log)
        if within is not None:
            self.pinned = self.pinned | ~within
            self.labels = sample.log.click * ~self.pinned

    @cached_property
    def gains(self) -> np.ndarray:
        log = self.sample.log
        if self.labels is None:
            return self.sample.feedback(self.curves).debiased
        grades = np.fmax(self.labels.astype(np.float64), 0)
        ideal = dcg(grades[order_by_score(grades, log.starts)], log.starts)
        return grades / log.per_row(np.maximum(ideal, 1e-12))

    @cached_property
    def engine(self) -> np.ndarray:
        return self.sample.lists.ranks(np.zeros(len(self.pinned)), self.pinned)

    @property
    def shown(self) -> np.ndarray:
        return rank_of_row(self.sample.log.starts)

    def ranks(self, ranker: Ranker) -> np.ndarray:
        lists = self.sample.lists
        return lists.ranks(total(ranker.parts(lists)), self.pinned) if len(lists) else self.shown

    def gain(self, ranks: np.ndarray, against: np.ndarray, level: float = LEVEL) -> Gain:
        """How much better `ranks` is. The interval covers both chance and doubt about position bias."""
        log = self.sample.log
        base = sum_by_list(self.gains * discount(against), log.starts) @ log.weight
        if log.n_pages < 2 or not base > 0:
            return Gain(math.nan, -math.inf, math.inf, math.nan, log.n_pages)
        moved = discount(ranks) - discount(against)
        by_page = sum_by_list(self.gains * moved, log.starts)
        scale = base / log.weight.sum()
        found = mean_estimate(by_page / scale, weights=log.weight, groups=self._groups, level=level)
        below = above = 0.0
        if self.labels is None:
            plausible = self._under_draws(moved) / self._under_draws(discount(against))
            low, high = np.quantile(plausible, [(1 - level) / 2, (1 + level) / 2])
            below, above = max(found.value - low, 0), max(high - found.value, 0)
        return Gain(
            found.value,
            found.value - math.hypot(found.value - found.low, below),
            found.value + math.hypot(found.high - found.value, above),
            float(scale * (1 + found.value)),
            log.n_pages,
        )

    @cached_property
    def _groups(self) -> np.ndarray | None:
        """Pages that may share their luck: those with one set of labels, or those of one user."""
        log = self.sample.log
        if self.by_query:
            return log.page_query
        if not log.has("user") or log.pages["user"].n_unique() < FEWEST_PAGES:
            return None
        codes = log.pages["user"].rank("dense").cast(float).to_numpy()
        return np.where(np.isnan(codes), len(codes) + 1 + np.arange(len(codes)), codes).astype(np.int64)

    def _under_draws(self, values: np.ndarray) -> np.ndarray:
        """The sum of `values` over debiased clicks, under each plausible curve."""
        log = self.sample.log
        rows = np.flatnonzero(log.click & ~self.pinned)
        page = self.sample.lists.list_of_row[rows]
        summed = np.zeros(1)
        for code in np.unique(log.page_layout[page]):
            own = log.page_layout[page] == code
            positions, place = np.unique(log.position[rows[own]], return_inverse=True)
            at_position = np.bincount(place, values[rows[own]] * log.weight[page[own]])
            draws = self.curves[log.layouts[code]].draws_at(positions)
            summed = summed + (at_position / np.maximum(draws, LEAST_EXPOSURE)).sum(axis=1)
        return summed


def served_pages(sample: Sample) -> np.ndarray:
    """Pages in the order that the site chose. All false where that is always the engine's order."""
    log = sample.log
    plain = np.ones(log.n_pages, bool)
    if log.has("randomized"):
        plain &= ~log.pages["randomized"].fill_null(False).to_numpy()
    if log.has("experiment"):
        plain &= log.table["experiment"].gather(log.starts[:-1]).is_null().to_numpy()
    trial = Trial(sample, {})
    reordered = sum_by_list(trial.engine != trial.shown, log.starts) > 0
    return plain & (plain & reordered).any()

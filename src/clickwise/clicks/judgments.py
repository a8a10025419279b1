"""Relevance judgments with position bias taken out, each with a 90% interval and a grade."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from clickwise.clicks import _posterior
from clickwise.clicks._posterior import HIGH, LOW, MEAN, PlacingPrior, Showings
from clickwise.clicks.bias.curve import BiasCurve
from clickwise.clicks.bias.estimate import estimate_from_cells
from clickwise.clicks.comparison import Comparison
from clickwise.clicks.evidence import BANDS, BY_POSITION, SUMS, UNBIASED, Evidence, gather
from clickwise.clicks.models import ClickModel, click_model
from clickwise.clicks.selection import JUDGING_MODELS, choose_click_model, judging_model
from clickwise.data.read import read_log
from clickwise.progress import step

Curves = Mapping[str, BiasCurve]
# Grades 1, 2 and 3 start at these multiples of the typical shown result's odds of a click.
GRADE_ODDS = np.array([0.5, 1.0, 2.0])
# The prior has a dozen numbers, which this many documents settle.
_PRIOR_PAIRS = 60_000
_BATCH = 1_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Judgments:
    table: pl.DataFrame
    """`query`, the context, `doc`, `relevance`, `low`, `high`, `grade`, `impressions`, `clicks`,
    `satisfaction` where there is evidence of it, the mean `position`, the expected number of
    `examinations`, and the query's `key`. By query, the most relevant first."""
    model: str
    """The click model that said who looked at what."""
    curve: dict[str, BiasCurve]
    """The examination curve of each layout."""
    grade_bounds: list[float]
    """The relevance at which grades 1, 2 and 3 start, for a result that satisfies as often as most."""
    notes: list[str]

    def __repr__(self) -> str:
        return f"Judgments from {self.model}\n{self.table}"


class Scale(NamedTuple):
    """What all of a log's documents are judged against."""

    prior: PlacingPrior
    grade_bounds: np.ndarray
    satisfaction: tuple[float, float] | None
    """The usual satisfaction of a click, and how many clicks that prior is worth."""
    has_clicks: bool


def judge(
    log: Any,
    *,
    model: str | ClickModel | None = None,
    comparison: Comparison | None = None,
    curve: Curves | None = None,
    seed: int = 0,
) -> Judgments:
    """Judge every query and document of a log, except pinned results.

    Args:
        model: a click model's name, or a fitted model. By default one is chosen on held-out pages.
        comparison, curve: those of this log, if you have them already, to save the work.
    """
    log = read_log(log)
    if model is None and log.kind == "pages" and log.n_pages:
        model = judging_model(comparison or choose_click_model(log, seed, JUDGING_MODELS))
    elif model is None:
        model = "dctr" if log.kind == "clicks" else "pbm"
    if isinstance(model, str) and model not in BY_POSITION + UNBIASED:
        model = click_model(model).fit(log)
    return judge_evidence(gather(log, model), curve, seed)


def judge_evidence(evidence: Evidence, curve: Curves | None = None, seed: int = 0) -> Judgments:
    curves = dict(curve or estimate_from_cells(evidence.cells, seed=seed))
    with step("Judging"):
        documents = Documents(evidence, curves)
        scale = documents.learn_scale(seed)
        table = documents.judged(scale)
    return Judgments(
        table, evidence.model, curves, scale.grade_bounds.tolist(), notes(evidence, curves, scale)
    )


def notes(evidence: Evidence, curves: Curves, scale: Scale) -> list[str]:
    if evidence.ignores_position:
        said = ["Relevance here is a smoothed click rate: position bias is still in it."]
    elif evidence.model in BY_POSITION:
        said = ["Each showing counts by how often its position is looked at."]
    else:
        said = [f"Each showing counts by its chance of having been looked at under {evidence.model}."]
    if not evidence.ignores_position and not all(curve.identifiable for curve in curves.values()):
        said.append(
            "The log does not measure position bias well, so the intervals span every plausible curve."
        )
    if scale.satisfaction:
        said.append("Grades also draw on satisfaction, from dwell times or conversions.")
    return said


class Documents:
    """The evidence for each pair that was shown, given the examination curves."""

    def __init__(self, evidence: Evidence, curves: Curves) -> None:
        self._evidence = evidence
        cells = {column.name: column.to_numpy() for column in evidence.cells.table}
        self._starts = np.flatnonzero(np.diff(cells["pair"], prepend=-1))
        self._pairs = cells["pair"][self._starts]
        looked, down, up = self._curve_at(cells, curves)
        showings, clicks = cells["showings"].astype(np.float64), cells["clicks"].astype(np.float64)
        self.showings, self.clicks = self._sum(showings), self._sum(clicks)
        self.position = self._sum(showings * cells["position"]) / self.showings
        self.looks = self._sum(showings * looked)
        # How far, in logs, the curve's own error could move each pair down and up.
        self._doubt = [self._sum(showings * looked * side) / self.looks for side in (up, down)]
        if evidence.skips is None:
            starts = np.append(self._starts, len(looked))
            self._terms = Showings(starts, looked, clicks, np.maximum(showings - clicks, 0))
        else:
            self._terms = self._banded(evidence.skips[self._pairs])
            self.looks = self.clicks + evidence.skips[self._pairs, :, 0].sum(axis=1)
        query = cells["query"][self._starts]
        most = np.zeros(query.max(initial=0) + 1)
        np.maximum.at(most, query, self.showings)
        self._query_showings = most[query]

    def _sum(self, per_cell: np.ndarray) -> np.ndarray:
        return np.add.reduceat(per_cell, self._starts) if len(per_cell) else np.zeros(0)

    def _curve_at(self, cells: dict[str, np.ndarray], curves: Curves) -> np.ndarray:
        """Per cell: the curve, and how far in logs its interval reaches below and above it."""
        found = np.zeros((3, len(cells["pair"])))
        found[0] = 1.0
        for code, name in enumerate(() if self._evidence.ignores_position else self._evidence.cells.layouts):
            own = cells["layout"] == code
            positions = np.flatnonzero(np.bincount(cells["position"][own]))
            bounds = np.quantile(curves[name].draws_at(positions), [0.05, 0.95], axis=0)
            middle, low, high = np.maximum([curves[name].at(positions), *bounds], 1e-9)
            table = np.stack([middle, np.log(middle / low).clip(0), np.log(high / middle).clip(0)])
            found[:, own] = table[:, np.searchsorted(positions, cells["position"][own])]
        return found

    def _banded(self, sums: np.ndarray) -> Showings:
        """Each band as so many like skips, matched in two moments; then a term for the clicks."""
        first, second = sums[..., 0], np.maximum(sums[..., 1], 1e-300)
        looked = np.column_stack([second / np.maximum(first, 1e-200), np.ones(len(sums))])
        skips, clicks = (
            np.pad(first**2 / second, ((0, 0), (0, 1))),
            np.pad(self.clicks[:, None], ((0, 0), (BANDS, 0))),
        )
        return Showings(np.arange(len(sums) + 1) * (BANDS + 1), looked.ravel(), clicks.ravel(), skips.ravel())

    def _column(self, name: str) -> np.ndarray | None:
        pairs = self._evidence.pairs
        return pairs[name].to_numpy()[self._pairs] if name in pairs.columns else None

    @cached_property
    def _placing(self) -> np.ndarray:
        """The engine's own rank where the log has it: a shuffled position says nothing of relevance."""
        if self._evidence.ignores_position:
            return np.ones(len(self._pairs))
        ranks = self._column("engine_ranks")
        return self.position if ranks is None else ranks / self.showings

    def _described(self, rows: np.ndarray) -> np.ndarray:
        return _posterior.describe_placing(
            self._placing[rows], self.showings[rows], self._query_showings[rows]
        )

    def _posterior(self, rows: np.ndarray, prior: PlacingPrior) -> np.ndarray:
        terms = self._described(rows)
        variance = prior.variance + np.einsum("ij,ij->i", terms @ prior.covariance, terms)
        return _posterior.posterior(self._terms, rows, terms @ prior.coefficients, variance)

    def learn_scale(self, seed: int, stands_for: np.ndarray | None = None) -> Scale:
        """If the evidence is a sample, `stands_for` says how many pairs each of its own stands for."""
        rng, size = np.random.default_rng(seed), len(self._pairs)
        rows = np.sort(rng.choice(size, min(size, _PRIOR_PAIRS), replace=False))
        prior = _posterior.learn_placing_prior(self._terms, rows, self._described(rows))
        typical = 0.5
        if size:
            # Evenly spaced showings, so that documents count by how often they were shown.
            passed = np.cumsum(self.showings * (1 if stands_for is None else stands_for[self._pairs]))
            shown = np.searchsorted(passed, (np.arange(20_000) + 0.5) / 20_000 * passed[-1])
            typical = self._posterior(shown, prior)[:, MEAN].mean()
        odds = GRADE_ODDS * typical / (1 - typical)
        satisfaction = _satisfaction_prior(self._column("satisfied"), self._column("rated"))
        return Scale(prior, odds / (1 + odds), satisfaction, bool(self.clicks.any()))

    def judged(self, scale: Scale) -> pl.DataFrame:
        batches = np.array_split(np.arange(len(self._pairs)), 1 + len(self._pairs) // _BATCH)
        found = np.concatenate([self._posterior(rows, scale.prior)[:, : HIGH + 1] for rows in batches])
        relevance = worth = found[:, MEAN]
        down, up = (
            np.hypot(np.log(found[:, bound] / relevance), doubt)
            for bound, doubt in zip((LOW, HIGH), self._doubt, strict=True)
        )
        satisfaction = {}
        satisfied, rated = self._column("satisfied"), self._column("rated")
        if scale.satisfaction:
            if satisfied is None or rated is None:
                satisfied = rated = np.zeros(len(relevance))
            usual, strength = scale.satisfaction
            satisfaction["satisfaction"] = (satisfied + strength * usual) / (rated + strength)
            worth = relevance * satisfaction["satisfaction"] / usual
        grade = np.searchsorted(scale.grade_bounds, worth, side="right")
        pairs = self._evidence.pairs[self._pairs].drop(SUMS, strict=False)
        table = pairs.drop("key").with_columns(
            relevance=relevance,
            low=relevance * np.exp(-down),
            high=np.minimum(relevance * np.exp(up), 1.0),
            # With no clicks at all, no result is better than another, however high it stands.
            grade=grade * scale.has_clicks,
            impressions=_whole(self.showings),
            clicks=_whole(self.clicks),
            **satisfaction,
            position=self.position,
            examinations=self.looks,
            key=pairs["key"],
        )
        return table[np.lexsort((-relevance, pairs["key"].rle_id().to_numpy()))]


def _whole(counts: np.ndarray) -> np.ndarray:
    """Counts are whole unless old pages have faded."""
    return counts.astype(np.int64) if (counts == np.rint(counts)).all() else counts


def _satisfaction_prior(satisfied: np.ndarray | None, rated: np.ndarray | None) -> tuple[float, float] | None:
    """By the method of moments. A click's worth is taken to vary as a coin does, which is the most it can."""
    if satisfied is None or rated is None or not satisfied.sum() > 0:
        return None
    usual = float((satisfied.sum() + 0.5) / (rated.sum() + 1))
    variance, weight = usual * (1 - usual), 1 / (rated + 5) ** 2
    excess = weight @ ((satisfied - rated * usual) ** 2 / variance - rated * np.minimum(rated, 1))
    alike = (excess + 2 * 0.15) / (weight @ (rated * (rated - 1)).clip(0) + 2)
    return usual, float(1 / np.clip(alike, 0.05, 0.5) - 1)

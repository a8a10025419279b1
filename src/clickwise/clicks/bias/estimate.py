"""The examination curve of a log, and the test of whether the log can give one at all."""

from typing import NamedTuple

import numpy as np
import polars as pl
from scipy import special

from clickwise.clicks.bias.cells import Cells, count_cells
from clickwise.clicks.bias.curve import MAX_POSITIONS, N_DRAWS, BiasCurve
from clickwise.clicks.bias.design import NOT_RANDOMIZED, UNKNOWN_DESIGN
from clickwise.clicks.bias.harvesting import HARVESTERS, harvest
from clickwise.clicks.bias.likelihood import Evidence, Groups, weigh
from clickwise.clicks.bias.prior import (
    EVERY_POSITION,
    Gaussian,
    basis,
    knots_to,
    plausible_curves,
    smooth_curves,
)
from clickwise.clicks.bias.verdict import MEASURED_ERROR, verdict
from clickwise.data.log import ClickLog
from clickwise.errors import check_choice
from clickwise.evaluation.significance import LEVEL, Z

ESTIMATORS = ("auto", *HARVESTERS)
# Randomised pages stand alone once they give the curve to about this standard error, in logs.
_ENOUGH = 0.15


def estimate_bias(log: ClickLog, estimator: str = "auto", seed: int = 0) -> dict[str, BiasCurve]:
    """The examination curve of each layout, under the position-based model."""
    return estimate_from_cells(count_cells(log), estimator, seed)


def estimate_from_cells(cells: Cells, estimator: str = "auto", seed: int = 0) -> dict[str, BiasCurve]:
    """`estimate_bias` for a log that has been summed, perhaps one partition at a time."""
    check_choice("estimator", estimator, ESTIMATORS)
    rng = np.random.default_rng(seed)
    return {
        name: _Layout(cells.table.filter(layout=code), cells.has_impressions).curve(estimator, rng)
        for code, name in enumerate(cells.layouts)
    }


class _Finding(NamedTuple):
    evidence: Evidence
    source: str
    conflict: bool = False
    """Whether documents that moved contradict the randomised pages."""


class _Layout:
    def __init__(self, cells: pl.DataFrame, has_impressions: bool) -> None:
        self.has_impressions = has_impressions
        self.totals = cells.group_by("position").agg(pl.col("showings", "clicks").sum()).sort("position")
        position, showings, clicks = (column.to_numpy() for column in self.totals)
        self.cells = cells if has_impressions else cells.clear()
        deepest = int(position.max(initial=1))
        self.top = int(position.min(initial=deepest))
        self.knots = knots_to(deepest)
        self.prior = plausible_curves(self.knots, position, showings, clicks)
        self.to_positions = basis(np.arange(1, min(deepest, MAX_POSITIONS) + 1), self.knots).toarray()

    def curve(self, estimator: str, rng: np.random.Generator) -> BiasCurve:
        finding = self._find()
        if estimator != "auto":
            return self._harvested(estimator, finding, rng)
        posterior = finding.evidence.posterior(self.prior)
        centre, reach = self.to_positions @ posterior.mean, Z * _errors(self.to_positions, posterior)
        measured = self._measured(finding.evidence)
        # Smoothing sharpens the estimate. The interval is left alone, to hold for a curve of any shape.
        smooth = self.to_positions @ _smoothed(finding.evidence, self.knots)
        anchor = min(self.top, len(centre)) - 1
        smooth = np.clip(smooth - smooth[anchor] + centre[anchor], centre - reach, centre + reach)
        estimate = _joined(np.where(measured, smooth, np.nan), centre)
        draws = posterior.sample(N_DRAWS, rng) @ self.to_positions.T
        return self._described(finding, measured, estimate, centre - reach, centre + reach, draws)

    def _find(self) -> _Finding:
        """Believe randomised pages wherever they are enough, and fill in from documents that moved."""
        by_chance = self.cells.filter(pl.col("stratum") != NOT_RANDOMIZED)
        if by_chance.is_empty():
            return _Finding(self._weigh(self.cells, "pair"), "moved")
        alike = pl.when(stratum=UNKNOWN_DESIGN).then(-pl.col("pair")).otherwise("stratum")
        trial = self._weigh(by_chance.with_columns(alike=alike), "alike")
        rest = self._weigh(self.cells.filter(stratum=NOT_RANDOMIZED), "pair")
        errors = _errors(self._from_top(self.knots), trial.alone())
        reached = (errors < 10) & (self.knots > self.top)
        conflict = reached.any() and _disagree(trial, rest, self._from_top(self.knots[reached]).mean(axis=0))
        if conflict or (reached.any() and np.median(errors[reached]) < _ENOUGH):
            # The other pages may be off by any amount at each step that the trial covers.
            steps = np.tril(np.ones((len(reached), len(reached))))[:, reached]
            evidence = trial.plus(rest.blurred(1e4 * steps @ steps.T))
            filled_in = (self._measured(evidence) & ~self._measured(trial)).any()
            return _Finding(evidence, "both" if filled_in else "randomized", bool(conflict))
        apart, together = trial.plus(rest), self._weigh(self.cells, "pair")
        best = min(apart, together, key=lambda evidence: evidence.posterior(self.prior).errors.sum())
        return _Finding(best, "both" if best is together or rest.precision.any() else "randomized")

    def _weigh(self, cells: pl.DataFrame, group: str) -> Evidence:
        return weigh(_groups(cells, group), self.knots, self.prior)

    def _from_top(self, positions: np.ndarray) -> np.ndarray:
        """Takes the curve at the knots to its log ratio between `positions` and the top organic one."""
        rows = basis(np.append(self.top, positions).round().astype(np.int64), self.knots).toarray()
        return rows[1:] - rows[0]

    def _measured(self, evidence: Evidence) -> np.ndarray:
        return (
            _errors(self._from_top(np.arange(1, len(self.to_positions) + 1)), evidence.alone())
            < MEASURED_ERROR
        )

    def _harvested(self, estimator: str, finding: _Finding, rng: np.random.Generator) -> BiasCurve:
        cells = self.cells.filter(pl.col("position") <= EVERY_POSITION)
        if finding.source == "randomized":
            cells = cells.filter(pl.col("stratum") != NOT_RANDOMIZED)
        guesses = np.vstack([self.prior.mean, self.prior.sample(N_DRAWS, rng)]) @ self.to_positions.T
        found = np.full_like(guesses, np.nan)
        if not cells.is_empty():
            groups = _groups(cells, "pair")
            query = cells["query"].gather(cells["pair"].search_sorted(groups.group)).to_numpy()
            positions, curves = harvest(estimator, groups, query, N_DRAWS, rng)
            found[:, positions - 1] = np.log(curves) + guesses[:, positions[:1] - 1]
        filled = _joined(found, guesses)
        low, high = np.quantile(filled[1:], [(1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=0)
        # A bootstrap of a handful of documents can be narrow by luck, so the model's own error sets a floor.
        enough = self._measured(finding.evidence)
        reach = ~enough * Z * _errors(self.to_positions, finding.evidence.posterior(self.prior))
        low, high = np.minimum(low, filled[0] - reach), np.maximum(high, filled[0] + reach)
        return self._described(finding, np.isfinite(found[0]) & enough, filled[0], low, high, filled[1:])

    def _described(self, finding: _Finding, measured: np.ndarray, *logs: np.ndarray) -> BiasCurve:
        source = finding.source if finding.evidence.precision.any() else "none"
        identifiable, reason = verdict(self.totals, measured, source, finding.conflict, self.has_impressions)
        examination, low, high, draws = (np.exp(values) for values in logs)
        return BiasCurve(examination, low, high, measured, draws, identifiable, reason, source)


def _groups(cells: pl.DataFrame, group: str) -> Groups:
    table = cells.select(group, "position", "showings", "clicks")
    if cells["stratum"].cast(pl.Boolean).any():
        table = table.group_by(group, "position").sum().sort(group, "position")
    return Groups(*(column.to_numpy() for column in table))


def _errors(contrasts: np.ndarray, belief: Gaussian) -> np.ndarray:
    return np.sqrt(np.maximum(((contrasts @ belief.covariance) * contrasts).sum(axis=-1), 0))


def _disagree(first: Evidence, second: Evidence, contrast: np.ndarray) -> bool:
    """Whether they differ, at the 1% level, on how far the curve falls."""
    one, other = first.alone(), second.alone()
    gap = contrast @ (one.mean - other.mean)
    return bool(abs(gap) > 2.576 * np.hypot(_errors(contrast, one), _errors(contrast, other)))


def _smoothed(evidence: Evidence, knots: np.ndarray) -> np.ndarray:
    """The posterior mean over degrees of smoothness, each counting as far as the evidence supports it."""
    families = smooth_curves(knots)
    shares = special.softmax([evidence.support(family) for family in families])
    return shares @ np.array([evidence.posterior(family).mean for family in families])


def _joined(known: np.ndarray, guess: np.ndarray) -> np.ndarray:
    """Fill each NaN by following `guess` on from the last known position."""
    offset = known - guess
    last = np.maximum.accumulate(np.where(np.isfinite(offset), np.arange(offset.shape[-1]), 0), axis=-1)
    return guess + np.nan_to_num(np.take_along_axis(offset, last, axis=-1))

"""What groups of equally attractive showings say about the curve.

A group's clicks should spread over its positions in proportion to showings times examination, however
attractive it is. Conditioning on each group's total removes its attractiveness from the equations, so
millions of rarely seen documents add no bias, as they do when each gets a parameter.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse

from clickwise.clicks.bias.prior import Gaussian, basis

# Showings at the average rate that are added to a group's own, where its rate sets its cells' weights.
_STEADYING = 20.0


class Groups(NamedTuple):
    """Cells in order of `group`, and at most one per group and position."""

    group: np.ndarray
    position: np.ndarray
    showings: np.ndarray
    clicks: np.ndarray

    def informative(self) -> Groups:
        """Those with a click and two positions, numbered from 0."""
        group = np.cumsum(np.diff(self.group, prepend=self.group[:1]) != 0)
        useful = (np.bincount(group) > 1) & (np.bincount(group, self.clicks) > 0)
        keep = useful[group]
        return Groups((np.cumsum(useful) - 1)[group[keep]], *(column[keep] for column in self[1:]))


class Evidence(NamedTuple):
    """A log-likelihood `pull @ curve - curve @ precision @ curve / 2`. Independent evidence adds up."""

    precision: NDArray[np.float64]
    pull: NDArray[np.float64]

    def plus(self, other: Evidence) -> Evidence:
        return Evidence(self.precision + other.precision, self.pull + other.pull)

    def blurred(self, covariance: np.ndarray) -> Evidence:
        """The evidence that is left if it concerns the curve plus an unknown error of this covariance."""
        kept = np.linalg.inv(np.eye(len(self.pull)) + self.precision @ covariance)
        precision = kept @ self.precision
        return Evidence((precision + precision.T) / 2, kept @ self.pull)

    def posterior(self, prior: Gaussian) -> Gaussian:
        covariance = np.linalg.inv(np.linalg.inv(prior.covariance) + self.precision)
        covariance = (covariance + covariance.T) / 2
        return Gaussian(prior.mean + covariance @ (self.pull - self.precision @ prior.mean), covariance)

    def support(self, prior: Gaussian) -> float:
        """The log of the marginal likelihood, up to a constant."""
        surprise = self.pull - self.precision @ prior.mean
        spread = np.linalg.slogdet(np.eye(len(surprise)) + prior.covariance @ self.precision)[1]
        gained = surprise @ (self.posterior(prior).mean - prior.mean)
        return float(prior.mean @ (self.pull + surprise) + gained - spread) / 2

    def alone(self) -> Gaussian:
        """What it says with next to no prior."""
        size = len(self.pull)
        return self.posterior(Gaussian(np.zeros(size), 1e4 * np.eye(size)))


def weigh(groups: Groups, knots: np.ndarray, prior: Gaussian) -> Evidence:
    """Solve the estimating equations by Newton's method. The prior only keeps the solution finite."""
    groups = groups.informative()
    if not len(groups.group):
        return Evidence(np.zeros((len(knots), len(knots))), np.zeros(len(knots)))
    equations = _Equations(groups, knots)
    stiffness, curve = np.linalg.inv(9 * prior.covariance), prior.mean
    for _ in range(50):
        score, information = equations.at(curve)
        step = np.linalg.solve(information + stiffness, score - stiffness @ (curve - prior.mean))
        if np.abs(step).max() < 1e-3:
            break
        curve = curve + step / max(1.0, np.abs(step).max())
    return _widened(Evidence(information, information @ curve + score), equations.scatter())


class _Equations:
    def __init__(self, groups: Groups, knots: np.ndarray) -> None:
        self.groups = groups
        self.basis = basis(groups.position, knots)
        self.starts = np.searchsorted(groups.group, np.arange(groups.group[-1] + 2))
        self.per_entry = np.diff(self.basis.indptr)
        self.weight = np.ones(len(groups.group))

    def at(self, curve: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The score and the information.

        A click is a coin toss, not a Poisson count: a cell with rate p has variance p(1 - p), so it gets
        weight 1 / (1 - p). The equations are unbiased under any weights, and most precise under these.
        """
        group, _, showings, clicks = self.groups
        examination = np.exp(self.basis @ curve)
        exposure = showings * examination
        got, due = self._total(self.weight * clicks), self._total(self.weight * exposure)
        rate = (got + _STEADYING * got.sum() / due.sum()) / (due + _STEADYING)
        self.weight = 1 / (1 - np.minimum(rate[group] * examination, 0.9))
        got, due = self._total(self.weight * clicks), self._total(self.weight * exposure)
        expected = self.weight * exposure * (got / due)[group]
        self.residual = self.weight * clicks - expected
        spread = self._by_group(expected / np.sqrt(got)[group])
        information = self.basis.T @ self._scaled(expected, self.basis.indptr) - spread.T @ spread
        return self.basis.T @ self.residual, information.toarray()

    def scatter(self) -> np.ndarray:
        """The variance of the score that the groups really show, at the last curve tried."""
        scores = self._by_group(self.residual)
        return (scores.T @ scores).toarray()

    def _total(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, self.starts[:-1])

    def _by_group(self, values: np.ndarray) -> sparse.csr_array:
        """Per group and knot: the sum of the cells' values."""
        summed = self._scaled(values, self.basis.indptr[self.starts]).copy()
        summed.sum_duplicates()
        return summed

    def _scaled(self, values: np.ndarray, starts: np.ndarray) -> sparse.csr_array:
        entries = self.basis.data * np.repeat(values, self.per_entry)
        return sparse.csr_array((entries, self.basis.indices, starts), (len(starts) - 1, self.basis.shape[1]))


def _widened(evidence: Evidence, scatter: np.ndarray) -> Evidence:
    """Trust the evidence less in each direction in which the groups disagree by more than chance."""
    precision = evidence.precision + 1e-9 * (1 + evidence.precision.max()) * np.eye(len(scatter))
    excess, directions = linalg.eigh(scatter, precision)
    return evidence.blurred((directions * np.maximum(excess - 1, 0)) @ directions.T)

"""Turns the counts of the first order into chances, the same for every hypothesis.

Adding a constant to each count leaves noise in the rates, and the logistic hypothesis, which moves extreme
rates least, then wins whatever users do. Shrinking each rate towards its rank's mean, by as much as the
experiments there warrant, removes that advantage.
"""

import numpy as np

from clickwise.clicks.flips.hypotheses import Before, Floats

CONSTANT = 0.5
# A rank with fewer orders than this to learn from gets the constant.
_LEAST_ORDERS = 20
_STRONGEST_PRIOR = 200


def add_constant(counts: np.ndarray, unreached: np.ndarray, constant: float = CONSTANT) -> Before:
    only_a, only_b, both, neither = counts + constant
    total = only_a + only_b + both + neither
    odds_ratio = both * neither / (only_a * only_b)
    return Before((only_a + both) / total, (only_b + both) / total, odds_ratio, unreached / neither)


def shrink(counts: np.ndarray, unreached: np.ndarray, place: np.ndarray, fold: np.ndarray) -> Before:
    """Empirical Bayes, with each order's prior learned from the other folds at its place."""
    pages = counts.sum(axis=0)
    cell = place * (fold.max() + 1) + fold

    def others(values: np.ndarray) -> Floats:
        return np.bincount(place, values)[place] - np.bincount(cell, values)[cell]

    def shrunk(hits: np.ndarray, trials: np.ndarray) -> Floats:
        """The posterior mean under a beta prior that is fitted by its moments."""
        count, rate = np.maximum(others(1.0 * (trials > 0)), 1), hits / np.maximum(trials, 1e-9)
        mean = np.clip(others(rate) / count, 1e-4, 1 - 1e-4)
        noise = np.minimum(others((trials > 0) / np.maximum(trials, 1)) / count, 0.99)
        spread = ((others(rate**2) / count - mean**2) / (mean * (1 - mean)) - noise) / (1 - noise)
        strength = np.maximum(1 / np.maximum(spread, 1 / _STRONGEST_PRIOR) - 1, 1)
        return (hits + strength * mean) / (trials + strength)

    only_a, only_b, both, neither = counts
    # Double clicks are rare, so an order's odds ratio leans on that of its place (Mantel and Haenszel).
    usual = (others(both * neither / pages) + 0.1) / (others(only_a * only_b / pages) + 0.1)
    odds_ratio = (both * neither / pages + 3 * usual) / (only_a * only_b / pages + 3)
    learned = (
        shrunk(only_a + both, pages),
        shrunk(only_b + both, pages),
        odds_ratio,
        shrunk(unreached, neither),
    )
    enough = others(np.ones(len(place))) >= _LEAST_ORDERS
    return Before(*np.where(enough, learned, add_constant(counts, unreached)))

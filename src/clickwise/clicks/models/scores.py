"""How well chances of a click predict a log."""

import numpy as np
from numpy.typing import NDArray

from clickwise.data.log import ClickLog

# The literature's floor: without it one impossible click would make any score infinite.
FLOOR = 1e-6


def row_log_likelihood(log: ClickLog, chance: np.ndarray) -> NDArray[np.float64]:
    return np.log(np.maximum(np.where(log.click, chance, 1 - chance), FLOOR))


def log_likelihood(log: ClickLog, chance: np.ndarray) -> float:
    """The mean over shown results; NaN if there are none."""
    if len(log) == 0:
        return np.nan
    return float(np.average(row_log_likelihood(log, chance), weights=log.per_row(log.weight)))


def by_position(log: ClickLog, chance: np.ndarray) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """The positions that occur, and the mean log-likelihood over the pages that have each."""
    weight = log.per_row(log.weight)
    shown = np.bincount(log.position, weight)
    positions = np.flatnonzero(shown)
    total = np.bincount(log.position, weight * row_log_likelihood(log, chance))
    return positions, total[positions] / shown[positions]


def perplexity(log: ClickLog, chance: np.ndarray) -> float:
    return float(np.exp(-by_position(log, chance)[1]).mean()) if len(log) else np.nan

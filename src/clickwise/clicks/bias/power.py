"""How many randomised pages give the curve to a wanted precision, and what they cost in clicks."""

import math
from typing import Any, NamedTuple

import numpy as np

from clickwise.clicks.experiments import Experiment
from clickwise.errors import InputError
from clickwise.evaluation.significance import Z


class Plan(NamedTuple):
    kind: str
    depth: int
    share: float
    precision: float
    """Down to `depth`, the 90% interval reaches about this share of the value either side."""
    randomized_pages: int
    pages: int
    """All the pages that must be served to collect those."""
    clicks_lost: float
    """The share of a randomised page's clicks, within `depth`, that the experiment is expected to cost."""
    days: float | None = None

    def summary(self) -> dict[str, Any]:
        return self._asdict()


def pages_needed(
    experiment: Experiment, precision: float, examination: np.ndarray, attractiveness: np.ndarray
) -> Plan:
    """The arrays have a value per slot of the experiment. `attractiveness` is the usual result's there.

    The logarithm of a click rate p, measured on n pages, has variance (1 - p) / (n p).
    """
    if not 0.001 <= precision < 1:
        raise InputError(f"The precision must be from 0.001 to below 1, not {precision}. For 10%, give 0.1.")
    if experiment.share < 1e-9:
        raise InputError("An experiment on no pages never ends. Give a share above 0, such as 0.05.")

    def noise(rate: np.ndarray) -> np.ndarray:
        return 1 / np.clip(rate, 1e-9, 0.99) - 1

    if experiment.kind == "shuffle":
        slots = noise(examination * attractiveness.mean())
        variance = slots[0] + slots[1:].max()
        lost = examination @ (attractiveness - attractiveness.mean())
    else:
        # Each pair of neighbours gets its share of the pages, and their errors add up down the chain.
        pair = (attractiveness[:-1] + attractiveness[1:]) / 2
        variance = len(pair) * (noise(pair * examination[:-1]) + noise(pair * examination[1:])).sum()
        lost = np.mean(np.diff(examination) * np.diff(attractiveness)) / 2
    needed = math.ceil(variance * (Z / math.asinh(precision)) ** 2)
    share_lost = max(float(lost / (examination @ attractiveness)), 0.0)
    kind, share, depth = experiment.kind, experiment.share, len(examination)
    return Plan(kind, depth, share, precision, needed, math.ceil(needed / share), share_lost)

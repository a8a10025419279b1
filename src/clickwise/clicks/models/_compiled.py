"""What every kernel shares: how it is compiled, and how it reports what it saw of a parameter."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numba import njit

kernel = partial(njit, cache=True, nogil=True, error_model="numpy", fastmath={"contract", "reassoc"})

# A parameter's row of tallies. EM needs the first two; learning a prior's strength needs the others.
SUCCESSES, TRIALS, SQUARED_ERRORS, SQUARED_EVIDENCE = range(4)
TALLIES = 4


class Step(NamedTuple):
    """What an E-step reads, and the tallies that it adds to."""

    browsing: np.ndarray
    documents: np.ndarray
    """The parameters of one pair after another."""
    leverage: np.ndarray
    """Per document parameter: the share of its estimate that rests on one trial. 0 in plain EM."""
    browsing_tallies: np.ndarray
    document_tallies: np.ndarray
    score: bool
    """Whether to return the log-likelihood."""


@kernel(inline="always")
def at(index: Any) -> Any:
    """An index that cannot be negative, which spares a hot loop the test for counting from the end."""
    return np.uint64(index)


@kernel()
def count(tallies: np.ndarray, index: int, weight: float, successes: float, trials: float) -> None:
    """Add the expected successes and trials of `weight` like observations."""
    tallies[at(index), SUCCESSES] += weight * successes
    tallies[at(index), TRIALS] += weight * trials


@kernel()
def tally(tallies: np.ndarray, index: int, weight: float, successes: float, trials: float, p: float) -> None:
    """As `count`, for a parameter of current value `p` whose prior's strength is learned."""
    error = successes - trials * p
    # Over p(1 - p), this is how many plain trials would bend the likelihood as much as this observation.
    evidence = error * (error + 2 * p - 1)
    tallies[at(index), SUCCESSES] += weight * successes
    tallies[at(index), TRIALS] += weight * trials
    tallies[at(index), SQUARED_ERRORS] += weight * error * error
    tallies[at(index), SQUARED_EVIDENCE] += weight * evidence * evidence


@kernel()
def skip_evidence(looked: float, a: float, leverage: float) -> tuple[float, float]:
    """A skip's chance of having been looked at, and its worth as a failed trial of the document.

    In plain EM both are `looked`. But a rare document's estimate has already bent to this very skip,
    which makes deep positions seem better read than they are. This takes that out, to first order.
    """
    looked *= 1 - looked * (1 - looked) * min(leverage * a / (1 - a), 2.0)
    return looked, looked * (1 - (1 - looked) * leverage / (1 + leverage))

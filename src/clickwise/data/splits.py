"""Holding pages out: the later ones where there are times, otherwise by a hash of page ids."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from clickwise.data.hashing import unit_hash
from clickwise.data.log import ClickLog
from clickwise.errors import InputError


class Split(NamedTuple):
    train: ClickLog
    test: ClickLog
    method: str
    """How the pages were divided, in words."""


def split(log: ClickLog, test_share: float = 0.25, seed: int = 0) -> Split:
    """Hold out about `test_share` of the pages."""
    if not 0 < test_share < 1:
        raise InputError(f"The held-out share must be above 0 and below 1, not {test_share}.")
    train, test = split_parts(log, [1 - test_share, test_share], seed)
    if log.kind != "pages":
        method = f"a random {test_share:.0%} of each count held out (seed {seed})"
    elif has_times(log):
        method = f"the latest {test_share:.0%} of pages held out"
    else:
        method = f"{test_share:.0%} of pages held out by a hash of their ids (seed {seed})"
    return Split(train, test, method)


def split_parts(log: ClickLog, shares: Sequence[float], seed: int = 0) -> list[ClickLog]:
    """Divide the pages into parts of about the given shares, earliest first."""
    if log.kind != "pages":
        return _split_counts(log, shares, seed)
    place = _place_in_time(log) if has_times(log) else _place_by_hash(log, seed)
    part = np.searchsorted(np.cumsum(shares)[:-1], place, side="right")
    return [log.select_pages(part == index) for index in range(len(shares))]


def page_folds(log: ClickLog, folds: int, seed: int = 0) -> NDArray[np.int64]:
    """Each page's fold, by a hash of its id."""
    # Another hash than that of `split`, whose parts would otherwise fall into few folds.
    return (unit_hash(log.pages["page"], seed + 1_000_003) * folds).astype(np.int64)


def query_folds(log: ClickLog, folds: int, seed: int = 0) -> NDArray[np.int64]:
    """Each page's fold, by a hash of its query."""
    return (unit_hash(log.queries["key"], seed) * folds).astype(np.int64)[log.page_query]


def has_times(log: ClickLog) -> bool:
    """Whether the times can order the pages: most pages have one, and no instant holds half of them."""
    if not log.has("time") or log.n_pages < 2:
        return False
    times = log.pages["time"]
    return times.null_count() * 2 <= len(times) and times.unique_counts().to_numpy().max() * 2 <= len(times)


def _place_in_time(log: ClickLog) -> NDArray[np.float64]:
    """Pages of one instant stay together. Pages without a time count as the earliest."""
    rank = log.pages["time"].rank("min").cast(pl.Float64).fill_null(1.0).to_numpy()
    return (rank - 0.5) / (log.n_pages - log.pages["time"].null_count())


def _place_by_hash(log: ClickLog, seed: int) -> NDArray[np.float64]:
    return unit_hash(log.pages["page"], seed)


def _split_counts(log: ClickLog, shares: Sequence[float], seed: int) -> list[ClickLog]:
    showings = np.ceil(log.weight).astype(np.int64)
    drawn = np.random.default_rng(seed).multinomial(showings, shares)
    weights = drawn * (log.weight / np.maximum(showings, 1))[:, None]
    return [log.with_weights(weight.copy()).select_pages(weight > 0) for weight in weights.T]

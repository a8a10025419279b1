"""Times as seconds since 1970, and the rules that keep missing, future and odd dates harmless."""

import math
from datetime import UTC, date, datetime
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl

from clickwise.features.matrix import Floats

HOUR = 3600.0
DAY = 24 * HOUR
_EARLIEST = datetime(1800, 1, 1, tzinfo=UTC).timestamp()
_LATEST = datetime(2200, 1, 1, tzinfo=UTC).timestamp()


def seconds(value: Any) -> float:
    """A datetime, a date, or either as text or as a number since 1970. Anything else is NaN."""
    if isinstance(value, datetime):
        return (
            (value if value.tzinfo else value.replace(tzinfo=UTC)).timestamp() if value == value else math.nan
        )
    if isinstance(value, date):
        return datetime(value.year, value.month, value.day, tzinfo=UTC).timestamp()
    if isinstance(value, int | float | np.integer | np.floating) and -_LATEST < value < _LATEST:
        return float(value)
    return _parsed(str(value)[:64]) if isinstance(value, str | int | float | np.generic) else math.nan


@lru_cache(4096)
def _parsed(text: str) -> float:
    from clickwise.data.times import parse_times

    try:
        return seconds(datetime.fromisoformat(text))
    except ValueError:
        return float(column_seconds(parse_times(pl.Series([text])))[0])


def column_seconds(times: pl.Series) -> Floats:
    return (times.cast(pl.Datetime("us", "UTC")).dt.epoch("us").cast(pl.Float64).to_numpy()) / 1e6


def plausible(time: Any) -> Any:
    """False for NaN, and for stand-ins for "unknown" such as year 1, year 9999 and 1 January 1970."""
    return (time > _EARLIEST) & (time < _LATEST) & (abs(time) > DAY)


def age_in_days(published: Floats, now: Floats | float) -> Floats:
    """A date up to a day ahead is put down to clocks and time zones. A later one says nothing of age."""
    age = (now - published) / DAY
    return np.where(age < -1, np.nan, np.maximum(age, 0))


def latest(times: Floats) -> float:
    """The last of the times, leaving out a few that lie far beyond the rest. NaN if there are none."""
    times = times[plausible(times)]
    if not len(times):
        return math.nan
    first, nearly_last = np.quantile(times, [0.5, 0.98], method="lower")
    return float(times[times <= nearly_last + max(nearly_last - first, 365 * DAY)].max())

"""`--since` and `--until`: which pages to keep, and which files need not be read for them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta

import polars as pl

from clickwise.data.columns import LOG_NAMES, Naming, plain
from clickwise.data.ledger import Ledger
from clickwise.data.options import ReadOptions
from clickwise.data.times import parse_times
from clickwise.errors import InputError

OUTSIDE = "outside the date range"
_DATE_FOLDERS = ("date", "dt", "ds", "day", "eventdate", "logdate")
_DAY = timedelta(days=1)
# A folder's date may be in any time zone.
_ZONES = timedelta(hours=14)
# A click comes after its page, and so may lie in a file that starts after the range has ended.
_LATE_CLICKS = timedelta(hours=1)
_WHOLE_DAY = re.compile(r"\d{8}|[^:]*[^:\d][^:]*")


@dataclass(frozen=True)
class Period:
    start: datetime = datetime(1, 2, 1, tzinfo=UTC)
    stop: datetime = datetime(9999, 1, 1, tzinfo=UTC)
    """The first instant that is left out."""

    @classmethod
    def of(cls, reading: ReadOptions) -> Period | None:
        bounds = {}
        if since := reading.get("since"):
            bounds["start"] = _instant("--since", since, reading)
        if until := reading.get("until"):
            whole_day = _WHOLE_DAY.fullmatch(str(until).strip())
            bounds["stop"] = _instant("--until", until, reading) + (_DAY if whole_day else timedelta())
        period = cls(**bounds)
        if period.start >= period.stop:
            raise InputError(f"--since {since} is not before --until {until}.")
        return period if bounds else None

    def pages_of(self, table: pl.DataFrame, ledger: Ledger) -> pl.DataFrame:
        return ledger.drop_pages(table, ~self.includes(table), OUTSIDE) if table.height else table

    def includes(self, table: pl.DataFrame) -> pl.Series:
        if "time" not in table:
            raise InputError(
                "--since and --until need a time on each page, and this log has none. Try --column."
            )
        return table["time"].is_between(self.start, self.stop, closed="left").fill_null(False)

    def needs_folder(self, partition: Sequence[tuple[str, str]]) -> bool:
        """Whether files in these `key=value` folders may hold pages of the period."""
        span = _folder_span({plain(key): value for key, value in partition})
        return span is None or self._overlaps(span[0] - _ZONES, span[1] + _ZONES)

    def needs_parquet(self, scan: pl.LazyFrame, reading: ReadOptions) -> bool:
        """Whether a file may hold pages of the period. Polars answers from its statistics where it can."""
        empty = pl.DataFrame(schema=scan.collect_schema())
        name, times = Naming.of(LOG_NAMES, reading).resolve(empty, "A file").get("time", ("", None))
        if times is None or name not in empty or not isinstance(times.dtype, pl.Datetime):
            return True
        start, stop = (
            pl.Series([bound])
            .dt.convert_time_zone(times.dtype.time_zone or "UTC")
            .cast(times.dtype, strict=False)
            for bound in (self.start, self.stop + _LATE_CLICKS)
        )
        tests = [pl.col(name) >= pl.lit(bound, times.dtype) for bound in start.drop_nulls()]
        tests += [pl.col(name) < pl.lit(bound, times.dtype) for bound in stop.drop_nulls()]
        return not scan.select(name).filter(True, *tests).head(1).collect().is_empty()

    def _overlaps(self, first: datetime, last: datetime) -> bool:
        return last > self.start and first < self.stop + _LATE_CLICKS


def _instant(flag: str, given: str | date, reading: ReadOptions) -> datetime:
    instant = parse_times(pl.Series(flag, [str(given)]), reading.get("date_order"), "The range")[0]
    if instant is None:
        raise InputError(f"{flag} takes a date or a time, such as 2026-03-31, not {str(given)!r}.")
    return instant


def _folder_span(folders: dict[str, str]) -> tuple[datetime, datetime] | None:
    try:
        if "year" in folders:
            month, day = folders.get("month"), folders.get("month") and folders.get("day")
            first = datetime(int(folders["year"]), int(month or 1), int(day or 1), tzinfo=UTC)
            return first, first + _DAY * (1 if day else 31 if month else 366)
        named = next((folders[name] for name in _DATE_FOLDERS if name in folders), "")
        first = datetime.fromisoformat(named[:10]).replace(tzinfo=UTC)
    except ValueError:
        return None
    return first, first + _DAY

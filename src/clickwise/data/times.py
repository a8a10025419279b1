"""Times in any usual spelling, to UTC. A time without a zone is taken to be in UTC."""

import polars as pl

from clickwise.errors import InputError

TIME = pl.Datetime("us", "UTC")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_CLOCK = (
    r"(?:(?:t|,?\s+(?:(?:at|@)\s+)?|[:_])(?P<hour>\d{1,2})[:.]?(?P<minute>\d\d)(?:[:.]?(?P<second>\d\d)(?P<fraction>[.,]\d+)?)?"
    r"\s*(?P<half>[ap])?(?:\.?m\.?)?)?\s*(?:z|utc|gmt)?\s*"
    r"(?:(?P<sign>[+-])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?(?:\s*(?:utc|\[.*\]|\(.*\)))?$"
)
_WEEKDAY = r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s+)?"
_DAY = r"(?P<day>\d{1,2})(?:st|nd|rd|th)?"
# As `date` and Java write it: Sun Mar 1 10:00:00 UTC 2026.
_YEAR_LAST = r"([a-z]{3} +\d\d?) (\d\d:\d\d:\d\d.*) (\d{4})$"
_DATES = (
    r"(?P<year>\d{4})[-/.年](?P<month>\d{1,2})[-/.月](?P<day>\d{1,2})日?",
    r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)",
    _DAY + r"[-/. ]+(?P<month>[a-z]{3})[a-z]*[-/., ]+(?P<year>\d{4}|\d\d)",
    r"(?P<month>[a-z]{3})[a-z]*[. ]+" + _DAY + r",? +(?P<year>\d{4})",
    r"(?P<first>\d{1,2})(?P<mark>[-/.])(?P<other>\d{1,2})[-/.](?P<year>\d{4}|\d\d)",
)
_ISO_FORMATS = {
    r"T[\d:.]+Z$": "%Y-%m-%dT%H:%M:%S%.fZ",
    r"T[\d:.]+$": "%Y-%m-%dT%H:%M:%S%.f",
    r" [\d:.]+$": "%Y-%m-%d %H:%M:%S%.f",
    r"T[\d:.]+[+-][\d:]+$": "%Y-%m-%dT%H:%M:%S%.f%#z",
    r" [\d:.]+[+-][\d:]+$": "%Y-%m-%d %H:%M:%S%.f%#z",
}
# A spreadsheet counts days from 1899-12-30. These are the years 1990 to 2060.
_SERIAL_DAYS = (32_874, 58_441)
_SERIAL_EPOCH = 25_569
_YEAR_9999 = 253_402_214_400 * 10**6


def parse_times(column: pl.Series, date_order: str | None = None, place: str = "The table") -> pl.Series:
    """UTC datetimes, null where a value is unreadable. Dates that read two ways are an error."""
    if column.dtype == pl.Datetime:
        return column.dt.convert_time_zone("UTC").dt.cast_time_unit("us")
    if column.dtype in (pl.Date, pl.Null):
        return column.cast(TIME)
    if column.dtype.is_numeric():
        return _from_numbers(column)
    # The rows of a page share their time, so each run is parsed once.
    text = column.cast(pl.String)
    changes = text.ne_missing(text.shift())
    changes = changes.scatter(0, True) if len(text) else changes
    times = _from_text(text.filter(changes).str.strip_chars(), date_order, place)
    return times.gather(changes.cum_sum() - 1).alias(column.name)


def _from_numbers(column: pl.Series) -> pl.Series:
    """The size of a number tells its unit: seconds up to the year 5138, then milliseconds, and so on."""
    number = column.cast(pl.Float64).fill_nan(None)
    if number.null_count() < len(number):
        if number.is_between(*_SERIAL_DAYS).all():
            return (((number - _SERIAL_EPOCH) * 86_400_000).round() * 1000).cast(pl.Int64).cast(TIME)
        for low, high, layout in ((19e6, 21e6, "%Y%m%d"), (19e12, 21e12, "%Y%m%d%H%M%S")):
            if number.is_between(low, high).all():
                times = number.cast(pl.Int64).cast(pl.String).str.to_datetime(layout, strict=False)
                if times.null_count() == number.null_count():
                    return parse_times(times)
    size, value = pl.lit(number.abs()), pl.lit(number)
    micros = (
        pl.when(size < 1e11)
        .then((value * 1e6).round().cast(pl.Int64, strict=False))
        .when(size < 1e14)
        .then((value * 1e3).round().cast(pl.Int64, strict=False))
        .otherwise(
            pl.lit(column.cast(pl.Int64, strict=False)) // pl.when(size < 1e17).then(1).otherwise(1000)
        )
    )
    within = micros.is_between(-_YEAR_9999 // 5, _YEAR_9999)
    return pl.select(pl.when(within).then(micros).cast(TIME).alias(column.name)).to_series()


def _from_text(text: pl.Series, date_order: str | None, place: str) -> pl.Series:
    times = pl.Series(text.name, dtype=TIME).extend_constant(None, len(text))
    left = text.is_not_null().arg_true()

    def fill(parsed: pl.Series) -> pl.Series:
        times.scatter(left, parsed.cast(TIME))
        return left.filter(parsed.is_null())

    for ending, layout in _ISO_FORMATS.items():
        pattern = r"^\d{4}-\d\d-\d\d" + ending
        if text.gather(left.head(100)).str.contains(pattern).any():
            rest = text.gather(left)
            parsed = rest.str.to_datetime(layout, time_unit="us", time_zone="UTC", strict=False, cache=False)
            left = fill(parsed.set((parsed.dt.year() < 1000).fill_null(False), None))
    if len(left):
        rest = text.gather(left).str.replace(r"^(\d+),(\d+)$", "${1}.${2}")
        whole, number = rest.cast(pl.Int64, strict=False), rest.cast(pl.Float64, strict=False)
        left = fill(_from_numbers(whole if whole.null_count() == number.null_count() else number))
    for date in _DATES:
        if len(left):
            rest = text.gather(left)
            spelled = rest.str.to_lowercase().str.replace(r"^\[(.*)\]$", "${1}")
            spelled = spelled.str.replace(_YEAR_LAST, "${1} ${3} ${2}")
            parts = spelled.str.extract_groups(_WEEKDAY + date + _CLOCK).struct.unnest()
            if "first" in parts:
                parts = _settle_order(parts, rest, date_order, place)
            left = fill(_assemble(parts))
    return times


def _settle_order(parts: pl.DataFrame, text: pl.Series, date_order: str | None, place: str) -> pl.DataFrame:
    """Decide between 3 April and 4 March by the dates that read one way only."""
    first, other = (parts[name].cast(pl.Int32, strict=False) for name in ("first", "other"))
    if date_order is None:
        day_first, month_first = (first > 12) & (other <= 12), (other > 12) & (first <= 12)
        if day_first.any() and month_first.any():
            raise InputError(
                f"{place} mixes dates with the day first ({text.filter(day_first)[0]!r}) and the month first "
                f"({text.filter(month_first)[0]!r}) in '{text.name}'. Use one spelling, or give --date-order."
            )
        # Nobody writes the month first with dots.
        unsettled = (first != other) & (first <= 12) & (other <= 12) & (parts["mark"] != ".")
        if unsettled.any() and not day_first.any() and not month_first.any():
            raise InputError(
                f"{place} has the ambiguous date {text.filter(unsettled)[0]!r} in '{text.name}', and no "
                "other date tells whether the day or the month comes first. "
                "Give --date-order dmy or --date-order mdy."
            )
        date_order = "mdy" if month_first.any() else "dmy"
    day, month = ("first", "other") if date_order == "dmy" else ("other", "first")
    return parts.rename({day: "day", month: "month"})


def _assemble(parts: pl.DataFrame) -> pl.Series:
    def number(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Int64, strict=False).fill_null(0)

    year, half = number("year"), pl.col("half")
    year = pl.when(year < 70).then(year + 2000).when(year < 100).then(year + 1900).otherwise(year)
    month = pl.col("month").replace({name: str(at) for at, name in enumerate(_MONTHS, 1)})
    date = pl.format("{}-{}-{}", year, month, "day").str.to_date("%Y-%m-%d", strict=False)
    hour = pl.when(half.is_null()).then(number("hour")).otherwise(number("hour") % 12 + 12 * (half == "p"))
    zone = (number("zone_hour") * 60 + number("zone_minute")) * pl.when(pl.col("sign") == "-").then(
        -1
    ).otherwise(1)
    seconds = (hour * 60 + number("minute") - zone) * 60 + number("second")
    micros = pl.col("fraction").str.slice(1, 6).str.pad_end(6, "0").cast(pl.Int64, strict=False).fill_null(0)
    valid = (number("hour") <= 24) & (number("minute") < 60) & (number("second") <= 60) & (year < 9999)
    instant = (date.cast(pl.Int64) * 86_400 + seconds) * 10**6 + micros
    return parts.select(pl.when(valid).then(instant).cast(TIME)).to_series()

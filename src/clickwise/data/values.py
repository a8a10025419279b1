"""Cells to the types of our columns. What cannot be read is counted, and too much of it is an error."""

from collections.abc import Callable, Collection

import polars as pl

from clickwise.data.ledger import ROW, Ledger
from clickwise.data.options import ReadOptions
from clickwise.data.times import parse_times
from clickwise.errors import InputError

TEXT_COLUMNS = (
    *("page", "query", "doc", "user", "session", "event", "sort", "user_agent", "application"),
    *("title", "text", "url"),
)
_WHOLE = ("position", "engine_rank", "rank", "page_number", "offset")
_COUNTS = ("click", "impressions", "searches", "conversions")
_REAL = ("score", "dwell", "dwell_ms", "label", "rerank_score", "page_weight", "mean_position")
_FLAGS = ("pinned", "randomized", "robot", "conversion")
_TIMES = ("time", "published")

_TRUE = ("true", "t", "yes", "y", "wahr", "vrai", "verdadero", "ja", "oui")
_FALSE = ("false", "f", "no", "n", "falsch", "faux", "falso", "nein", "non")
NOTHING = ("", "null", "none", "nan", "nat", "na", "n/a", "#n/a", "\\n", "-", "(not set)", "undefined")
_NOBODY = ("", "null", "NULL", "None", "\\N", "(not set)", "undefined")
# Above this share of unreadable values, the column is more likely the wrong one than a little damaged.
TOLERATED = 0.05
_LONGEST_USUAL_DWELL = 1800
_MARKS = {
    **dict.fromkeys(["x", "✓", "✔", "clicked", "pinned", "sponsored", "promoted", "ad", "paid"], "1"),
    **dict.fromkeys(["not clicked", "skipped", "organic"], "0"),
}
_CLOCK_DURATION = r"^(?:(?P<days>\d+) days?,? )?(?:(?P<hours>\d+):)?(?P<min>\d+):(?P<seconds>\d\d(?:\.\d+)?)$"
_SECONDS = {"days": 86_400, "hours": 3600, "minutes": 60, "min": 60, "seconds": 1, "s": 1, "ms": 0.001}


def typed(
    frame: pl.DataFrame,
    ours: Collection[str],
    ledger: Ledger,
    reading: ReadOptions,
    *,
    required: Collection[str] = (),
    strict: Collection[str] = (),
) -> pl.DataFrame:
    """Give our columns their types. A row goes if a `required` value is unreadable; other such values go.

    In a `strict` column, one unreadable value is an error.
    """
    place = ledger.source_of(frame)
    labels = (*reading.get("context", ()), reading.get("layout"))
    for name in frame.columns:
        if name not in ours and name not in labels:
            continue
        column = frame[name]
        if column.dtype.is_nested() or column.dtype == pl.Object:
            column = _single(column, place)
        if name in TEXT_COLUMNS or name not in (*_WHOLE, *_COUNTS, *_REAL, *_FLAGS, *_TIMES):
            frame = frame.with_columns(text := as_text(column, place))
            if name in ("page", "doc", "user", "session"):
                _check_not_rounded(text, ledger)
            continue
        values = _parser(name, reading, place)(column)
        frame = frame.with_columns(values.alias(name))
        if values.null_count() > column.null_count():
            unread = _unreadable(column, values, frame[ROW], ledger, 0 if name in strict else TOLERATED)
            if name in required:
                frame = ledger.drop(frame, unread, f"unreadable {name}")
            else:
                ledger.notice(f"unreadable {name}, left blank", frame[ROW].filter(unread))
    return _with_dwell_in_seconds(frame, ledger) if "dwell" in ours else frame


def _check_not_rounded(ids: pl.Series, ledger: Ledger) -> None:
    if ids.head(1000).str.contains(r"^\d[.,]\d+E\+\d\d$").any():
        ledger.warn(
            f"Some ids in '{ids.name}' are written like 1.23457E+15. A spreadsheet rounded them, so "
            "different ids may have merged. Export them again as text."
        )


def _with_dwell_in_seconds(frame: pl.DataFrame, ledger: Ledger) -> pl.DataFrame:
    if "dwell_ms" in frame:
        seconds = pl.coalesce(pl.col("dwell_ms") / 1000, *["dwell"] * ("dwell" in frame))
        return frame.with_columns(dwell=seconds).drop("dwell_ms")
    usual = pl.col("dwell").filter(pl.col("dwell") > 0).median()
    if "dwell" in frame and frame.head(100_000).select(usual > _LONGEST_USUAL_DWELL).item():
        ledger.warn(
            "The usual dwell is over half an hour, so nearly every click counts as a long read. "
            "If it is in milliseconds, give --column dwell_ms=YOURS."
        )
    return frame


def _single(column: pl.Series, place: str) -> pl.Series:
    """Search engines return text fields as lists."""
    if column.dtype == pl.List and not column.dtype.inner.is_nested():  # type: ignore[attr-defined]
        if (column.list.len() <= 1).all():
            return column.list.first()
        if column.name in ("title", "text", "query"):
            return column.cast(pl.List(pl.String)).list.join(" ")
    raise InputError(
        f"'{column.name}' in {place} holds nested values, but needs one per row. "
        f"Name the field inside it, as in --column {column.name}=OUTER.INNER."
    )


def as_text(column: pl.Series, place: str) -> pl.Series:
    """Ids as text. A data frame turns 7 into 7.0 once the column has a gap."""
    if column.dtype.is_float():
        column = column.fill_nan(None)
        if (column.abs() > 2**53).any():
            raise InputError(
                f"'{column.name}' in {place} holds ids as floating-point numbers too large to be exact, "
                "so different ids may have merged. Export them as text."
            )
        whole = column.cast(pl.Int64, strict=False)
        column = whole.cast(pl.String).zip_with((whole == column).fill_null(True), column.cast(pl.String))
    elif column.dtype == pl.Binary:
        texts = [None if value is None else value.decode(errors="backslashreplace") for value in column]
        column = pl.Series(column.name, texts, pl.String)
    elif column.dtype == pl.Duration:
        column = column.dt.to_string()
    elif column.dtype.is_integer():
        return _digits(column)
    if column.dtype != pl.String:
        return column.cast(pl.String)
    if column.name in ("user", "session"):
        return _only(column, ~column.is_in(_NOBODY))
    return _only(column, column != "") if column.name in ("page", "doc") else column


def _digits(column: pl.Series) -> pl.Series:
    """Ids repeat, so spelling each number of a narrow range once is quicker."""
    low, high = column.min(), column.max()
    if (
        not isinstance(low, int)
        or not isinstance(high, int)
        or high - low > len(column) // 4
        or low < 0
        or high >> 62
    ):
        return column.cast(pl.String)
    return pl.int_range(low, high + 1, eager=True).cast(pl.String).gather(column - low).alias(column.name)


def _parser(name: str, reading: ReadOptions, place: str) -> Callable[[pl.Series], pl.Series]:
    def whole(column: pl.Series) -> pl.Series:
        if (
            column.dtype == pl.String
            and (quick := column.cast(pl.Int64, strict=False)).null_count() == column.null_count()
        ):
            column = quick
        if not column.dtype.is_integer():
            column = _as_marks(column) if name == "click" else column
            number = as_numbers(column, reading.get("decimal"), place, whole=True)
            column = _only(number, number == number.floor()).cast(pl.Int64, strict=False)
        if name in _COUNTS and (column.min() or 0) < 0:  # type: ignore[operator]
            return _only(column, column >= 0)
        return (
            column
            if name == "click"
            else column.cast(pl.Int64 if name in _COUNTS else pl.Int32, strict=False)
        )

    def real(column: pl.Series) -> pl.Series:
        number = as_numbers(column, reading.get("decimal"), place)
        if name == "dwell" and column.dtype == pl.String and number.null_count() > column.null_count():
            number = number.fill_null(_durations(column))
        return _only(number, number >= 0) if name in ("dwell", "dwell_ms", "page_weight") else number

    def flag(column: pl.Series) -> pl.Series:
        if column.dtype != pl.Boolean:
            column = as_numbers(_as_marks(column), reading.get("decimal") or "comma", place) > 0
        return column.cast(pl.UInt8) if name == "conversion" else column

    if name in _TIMES:
        return lambda column: parse_times(column, reading.get("date_order"), place)
    return flag if name in _FLAGS else real if name in _REAL else whole


def _as_marks(column: pl.Series) -> pl.Series:
    """Other ways to say yes or no: a word, a tick, or the time at which it happened."""
    if column.dtype in (pl.Datetime, pl.Date):
        return column.is_not_null()
    if column.dtype != pl.String:
        return column
    spellings = column.unique().drop_nulls()
    marks = spellings.str.strip_chars().str.to_lowercase().replace(_MARKS)
    marks = marks.set(marks.str.contains(r"^\d{4}-\d\d-\d\d"), "1")
    return column.replace(spellings, marks)


def _durations(text: pl.Series) -> pl.Series:
    """Seconds, from `0:01:05` or `65s`."""
    clock = text.str.extract_groups(_CLOCK_DURATION).struct.unnest().cast(pl.Float64, strict=False)
    total = pl.sum_horizontal(pl.col(unit) * _SECONDS[unit] for unit in clock.columns)
    amount = text.str.extract(r"^([\d.]+) ?[a-z]+$").cast(pl.Float64, strict=False)
    sizes = {unit: float(size) for unit, size in _SECONDS.items()}
    unit = text.str.extract(r"([a-z]+)$").replace_strict(sizes, default=None, return_dtype=pl.Float64)
    return (amount * unit).fill_null(clock.select(pl.when(pl.col("seconds") >= 0).then(total)).to_series())


def _only(column: pl.Series, valid: pl.Series) -> pl.Series:
    return column if valid.all() else column.set(~valid.fill_null(True), None)


def as_numbers(column: pl.Series, decimal: str | None, place: str, *, whole: bool = False) -> pl.Series:
    """Finite numbers, from either decimal mark, with or without thousands marks. TRUE is 1."""
    if column.dtype == pl.Duration:
        return column.dt.total_microseconds() / 1e6
    if column.dtype.is_numeric() or column.dtype == pl.Boolean:
        number = column.cast(pl.Float64)
        return _only(number, number.is_finite())
    text = as_text(column, place)
    number = text.cast(pl.Float64, strict=False)
    if number.null_count() > text.null_count() or decimal == "comma" or whole:
        spellings = text.drop_nulls().unique(maintain_order=True)
        values = _spelled_numbers(spellings, decimal, place, whole)
        number = text.replace_strict(spellings, values, default=None, return_dtype=pl.Float64)
    return _only(number, number.is_finite())


def _spelled_numbers(text: pl.Series, decimal: str | None, place: str, whole: bool) -> pl.Series:
    text = text.str.normalize("NFKC").str.strip_chars().str.to_lowercase()
    text = text.replace(dict.fromkeys(_TRUE, "1") | dict.fromkeys(_FALSE, "0")).str.replace("−", "-")
    text = text.str.replace_all(r"(\d)[ '’](\d{3})", "${1}${2}").str.replace_all(
        r"(\d)[ '’](\d{3})", "${1}${2}"
    )

    def read(point: str, thousands: str) -> pl.Series:
        grouped = text.str.contains(rf"^[+-]?[1-9]\d{{0,2}}(\{thousands}\d{{3}})+(\{point}\d*)?$")
        bare = text.str.replace_all(thousands, "", literal=True).zip_with(grouped, text)
        number = bare.str.replace(point, ".", literal=True).cast(pl.Float64, strict=False)
        valid = ~bare.str.contains(thousands, literal=True)
        return _only(number, valid & (number == number.floor()) if whole else valid)

    readings = {"point": read(".", ","), "comma": read(",", ".")}
    point, comma = readings.values()
    if decimal is None:
        torn = (point != comma).fill_null(False)
        if torn.any() and point.null_count() == comma.null_count():
            raise InputError(
                f"{place} has the ambiguous number {text.filter(torn)[0]!r} in '{text.name}': the mark "
                "may be for decimals or for thousands. Give --decimal point or --decimal comma."
            )
        decimal = "comma" if comma.null_count() < point.null_count() else "point"
    # A value that reads one way only is no guess, even in a file that mixes the two.
    return readings[decimal].fill_null(point).fill_null(comma)


def _unreadable(
    column: pl.Series, values: pl.Series, rows: pl.Series, ledger: Ledger, tolerated: float
) -> pl.Series:
    text = as_text(column.rename("cell"), "") if not column.dtype.is_float() else column.cast(pl.String)
    unread = values.is_null() & ~text.str.strip_chars().str.to_lowercase().is_in(NOTHING).fill_null(True)
    count = unread.sum()
    if count > tolerated * len(values):
        at, name = unread.arg_true()[0], column.name
        wanted = "a time" if name in _TIMES else "true or false" if name in _FLAGS else "a number"
        wanted = "0 or 1, or a count" if name == "click" else "a whole number" if name in _WHOLE else wanted
        without = f" To do without it, give --column {name}=-." * bool(tolerated)
        raise InputError(
            f"{ledger.place(rows[at])}: '{name}' is {text[at][:60]!r}, but must be {wanted} ({count:,} of "
            f"{len(values):,} values are not). Correct them, or name the right column with "
            f"--column {name}=YOURS.{without}"
        )
    return unread

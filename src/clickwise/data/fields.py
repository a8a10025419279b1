"""Columns that we have no name for, in files that hold only text: the numbers and dates that it spells."""

import math
from collections.abc import Collection
from contextlib import suppress
from functools import lru_cache

import polars as pl

from clickwise.data.ledger import ROW, Ledger
from clickwise.data.options import ReadOptions
from clickwise.data.times import parse_times
from clickwise.data.values import NOTHING, TOLERATED, as_numbers
from clickwise.errors import InputError

_SAMPLE = 1000
# `007` and long ids are no numbers.
_PLAIN_NUMBER = r"^-?(0|[1-9]\d{0,14})([.,]\d+)?([eE][+-]\d\d?)?$"
_GROUPED = r"^-?[1-9]\d{0,2}([,.'’ ]\d{3})+([.,]\d+)?$"
_POINT_FOR_THOUSANDS = r"^-?(\d+|[1-9]\d{0,2}(\.\d{3})+)$"
_DECIMAL_COMMA = r"^-?[\d.]+,(\d\d?|\d{4,})$"
_UNIT = r"^(-?)\p{Sc} ?| ?[\p{Sc}%]$"
_NO_NUMBER = r"^(#.*[!?]|-?inf(inity)?)$"
_DATE = r"^(\d\d?[-/. ](\d\d?|\pL+)[-/. ]\d{4}|\d{4}[/.]\d\d?[/.]\d\d?|\pL{3,9} \d\d?, \d{4})\b"


def with_numbers(frame: pl.DataFrame, keep_text: Collection[str], decimal: str | None) -> pl.DataFrame:
    """Text columns as numbers, where every cell is a plain one. For rows that go back to their owner."""
    numbers = []
    for column in _texts(frame, keep_text):
        if _are_plain(column):
            # An ambiguous column that nothing has asked for stays text.
            with suppress(InputError):
                numbers.append(_numbers(column, decimal, ""))
    return frame.with_columns(numbers)


def with_fields(
    frame: pl.DataFrame, keep_text: Collection[str], ledger: Ledger, reading: ReadOptions, *, stray: bool
) -> pl.DataFrame:
    """Text columns as the numbers and dates that a ranker can use. One `n/a` must not make prices categories.

    With `stray`, a few words among the numbers are left blank, and counted.
    """
    texts, place, found = _texts(frame, keep_text), ledger.source_of(frame), []
    has_commas = any(_has_decimal_commas(column.head(_SAMPLE)) for column in texts)
    tolerated = TOLERATED * stray
    for column in texts:
        decimal, head = reading.get("decimal"), column.drop_nulls().head(_SAMPLE)
        try:
            if head.str.contains(_DATE).sum() > len(head) / 2:
                values = parse_times(column, reading.get("date_order"), place)
                cells = _tidied(column)
            elif _are_numbers(_tidied(head), tolerated):
                cells = column if _are_plain(column) else _tidied(column)
                # Beside prices such as 9,95, a count of 1.203 is over a thousand.
                if not decimal and has_commas and cells.str.contains(_POINT_FOR_THOUSANDS).all():
                    decimal = "comma"
                numbers = cells if cells is column else cells.set(~_is_number(cells).fill_null(True), None)
                values = _numbers(numbers, decimal, place)
            else:
                continue
        except InputError as error:
            ledger.note(f"'{column.name}' was kept as text. {error}")
            continue
        unread = values.is_null() & cells.is_not_null()
        # A code among numbers, such as `007`, shows that they all are codes.
        is_code = cells.filter(unread).str.contains(r"^\d+$").any()
        if not is_code and unread.sum() <= tolerated * cells.count() and values.count():
            ledger.notice(f"unreadable {column.name}, left blank", frame[ROW].filter(unread))
            found.append(values.alias(column.name))
    return frame.with_columns(found)


@lru_cache(2**16)
def spelled_number(text: str) -> float:
    """One cell, read as in a file, so that a request may spell a price as the catalogue did. Else NaN."""
    with suppress(InputError, TypeError):
        return float(as_numbers(_tidied(pl.Series([text])), None, "")[0])
    return math.nan


def _texts(frame: pl.DataFrame, keep_text: Collection[str]) -> list[pl.Series]:
    return [each for each in frame if each.dtype == pl.String and each.name not in keep_text and each.count()]


def _tidied(column: pl.Series) -> pl.Series:
    """Without spaces around, a currency or a percent sign, and null where a cell says that it has nothing."""
    text = pl.first().str.normalize("NFKC").str.strip_chars()
    blank = text.str.to_lowercase().is_in(NOTHING) | text.str.to_lowercase().str.contains(_NO_NUMBER)
    return column.to_frame().select(pl.when(~blank).then(text.str.replace(_UNIT, "${1}"))).to_series()


def _is_number(cells: pl.Series) -> pl.Series:
    return cells.str.contains(f"{_PLAIN_NUMBER}|{_GROUPED}")


def _are_numbers(cells: pl.Series, tolerated: float) -> bool:
    return (~_is_number(cells)).sum() <= tolerated * cells.count()


def _has_decimal_commas(cells: pl.Series) -> bool:
    """A list of sizes, such as 38,40, among words or longer lists says nothing of the file's numbers."""
    return cells.str.contains(_DECIMAL_COMMA).any() and _are_numbers(_tidied(cells), TOLERATED)


def _are_plain(column: pl.Series) -> bool:
    return all(part.str.contains(_PLAIN_NUMBER).all() for part in (column.head(50), column))


def _numbers(cells: pl.Series, decimal: str | None, place: str) -> pl.Series:
    whole = cells.cast(pl.Int64, strict=False)
    return whole if whole.null_count() == cells.null_count() else as_numbers(cells, decimal, place)

"""Python records to a table, a batch at a time, so that only the wanted fields are ever held."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import Any

import polars as pl

_BATCH = 4_000
_NUMBER = "__number"
BETWEEN_IDS = "\x1f"


def packed(ids: Any) -> str | None:
    """A list of ids as one text, which Polars takes in far faster than a list. `table_of` unpacks `docs`."""
    if type(ids) is not list or not ids:
        return None
    try:
        return BETWEEN_IDS.join(ids)
    except TypeError:
        return BETWEEN_IDS.join(_text(each) or "" for each in ids)


def table_of(rows: Iterable[Sequence[Any]], names: Sequence[str]) -> tuple[pl.Series, pl.DataFrame]:
    """Each row is its number in the file, then a value per name. Return the numbers and the text columns."""
    frames = [pl.DataFrame(schema={_NUMBER: pl.Int64, **dict.fromkeys(names, pl.String)})]
    iterator = iter(rows)
    while batch := list(islice(iterator, _BATCH)):
        cells = list(chain.from_iterable(batch))
        first, *columns = (cells[at :: len(names) + 1] for at in range(len(names) + 1))
        filled = [_column(*each) for each in zip(names, columns, strict=True) if _has_values(each[1])]
        frames.append(pl.DataFrame([pl.Series(_NUMBER, first, pl.Int64), *filled]))
    frame = pl.concat(frames, how="diagonal", rechunk=True)
    numbers = frame.drop_in_place(_NUMBER)
    frame = frame.drop(column.name for column in frame[:, 1:] if column.null_count() == len(column) > 0)
    if "docs" in frame:
        frame = frame.with_columns(pl.col("docs").str.split(BETWEEN_IDS))
    return numbers, frame


def _has_values(values: Sequence[Any]) -> bool:
    return any(values) or values.count(None) < len(values)


def _column(name: str, values: Sequence[Any]) -> pl.Series:
    if type(next(filter(None, values), None)) is str:
        with suppress(UnicodeError, TypeError):
            return pl.Series(name, values, pl.String)
    if set(map(type, values)) <= {int, type(None)}:
        with suppress(OverflowError, TypeError):
            return pl.Series(name, values, pl.Int64).cast(pl.String)
    return pl.Series(name, list(map(_text, values)), pl.String)


def _text(value: Any) -> str | None:
    if value is None or isinstance(value, dict | list):
        return None
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value)
    # Half of a surrogate pair, which a client leaves when it cuts text short, is not valid text.
    return text if text.isascii() else text.encode(errors="replace").decode()

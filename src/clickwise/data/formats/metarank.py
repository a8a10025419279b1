"""Metarank events: rankings are pages, interactions are clicks or conversions, and items are documents."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import orjson
import polars as pl

from clickwise.data import events
from clickwise.data.columns import UNMAPPED, Naming, free_name
from clickwise.data.formats.batches import BETWEEN_IDS, packed, table_of
from clickwise.data.ledger import Part
from clickwise.data.options import ReadOptions

_NAMES = ("event", "action", "page", "time", "user", "session", "doc", "docs")
_FIELDS = ("query", "sort", "user_agent", "dwell", "randomized", "page_number", "offset")
_ITEM_EVENTS = ("item", "metadata")


@dataclass(frozen=True)
class MetarankEvents:
    """Metarank events that are already in memory, or come from a generator: a source for `read_log`."""

    records: Iterable[Mapping[str, Any]]
    name: str = "Metarank events"


def is_metarank(record: Mapping[str, Any]) -> bool:
    kind = record.get("event")
    return "id" in record and (
        (kind == "ranking" and "items" in record)
        or (kind in (*_ITEM_EVENTS, "interaction") and "item" in record)
        or (kind == "user" and "user" in record)
    )


def read_metarank(
    records: Iterable[tuple[int, Any]], name: str, unit: str, naming: Naming, reading: ReadOptions
) -> Part:
    fields = {ours: naming.stated.get(ours, ours) for ours in (*_FIELDS, *naming.stated, *naming.extra)}
    fields = {
        ours: own.removeprefix("fields.")
        for ours, own in fields.items()
        if own != UNMAPPED and ours not in _NAMES
    }
    items: dict[str, tuple[float, bytes]] = {}
    numbers, frame = table_of(_rows(records, list(fields.values()), items), [*_NAMES, *fields])
    notes: list[str] = []
    if "action" in frame:
        meaning, notes = events.interpret(frame["action"], reading)
        frame = frame.with_columns(pl.col("event").fill_null(meaning)).drop("action")
    return Part(
        name, "metarank", frame, numbers, unit, standard=True, documents=_documents(items), notes=notes
    )


def _rows(
    records: Iterable[tuple[int, Any]], fields: Sequence[str], items: dict[str, tuple[float, bytes]]
) -> Iterator[tuple]:
    no_fields, rest = [None] * len(fields), [None] * (len(_NAMES) + len(fields) - 1)
    row: tuple
    for number, record in records:
        try:
            get, kind = record.get, record["event"]
            if kind == "interaction":
                row = (None, record["type"], get("ranking"))
                doc, docs = record["item"], None
            elif kind == "ranking":
                row = (events.SEARCH, None, record["id"])
                doc, docs = None, packed([item["id"] for item in record["items"]])
            else:
                if kind in _ITEM_EVENTS:
                    _update_item(items, record)
                yield number, events.DOCUMENT if kind in _ITEM_EVENTS else events.IGNORE, *rest
                continue
            values = map(_fields(record).get, fields) if get("fields") else no_fields
            yield number, *row, get("timestamp"), get("user"), get("session"), doc, docs, *values
        except (AttributeError, KeyError, TypeError):
            yield number, events.UNREADABLE, *rest


def _fields(record: Mapping[str, Any]) -> dict[str, Any]:
    return {field["name"]: field["value"] for field in record.get("fields") or ()}


def _update_item(items: dict[str, tuple[float, bytes]], record: Mapping[str, Any]) -> None:
    """An item event may give only the fields that changed. The latest value of each wins."""
    doc, fields, stamp = str(record["item"]), _fields(record), str(record.get("timestamp"))
    time = float(stamp) if stamp.isdecimal() else 0.0
    if doc in items:
        latest, before = items[doc][0], orjson.loads(items[doc][1])
        fields, time = before | fields if time >= latest else fields | before, max(time, latest)
    items[doc] = time, orjson.dumps(fields)


def _documents(items: Mapping[str, tuple[float, bytes]]) -> pl.DataFrame | None:
    if not items:
        return None
    records = [orjson.loads(fields) for _, fields in items.values()]
    names = dict.fromkeys(name for record in records for name in record)
    columns = {"doc": pl.Series(list(items), dtype=pl.String)}
    for name in names:
        columns[free_name(name, columns)] = _field_column([record.get(name) for record in records])
    return pl.DataFrame(columns)


def _field_column(values: list[Any]) -> pl.Series:
    kinds = {type(value) for value in values} - {type(None)}
    if kinds <= {int, float}:
        return pl.Series([None if value is None else float(value) for value in values], dtype=pl.Float64)
    if kinds in ({bool}, {str}):
        return pl.Series(values)
    if list in kinds:
        texts = [packed(value if type(value) is list or value is None else [value]) for value in values]
        lists = pl.Series(texts, dtype=pl.String).str.split(BETWEEN_IDS)
        numeric = all(type(item) in (int, float) for value in values if type(value) is list for item in value)
        return lists.cast(pl.List(pl.Float64), strict=False) if numeric and kinds == {list} else lists
    return pl.Series([None if value is None else str(value) for value in values], dtype=pl.String)

"""User Behavior Insights: query records and events, as plain JSON Lines, a bulk file or search hits."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from clickwise.data import events
from clickwise.data.columns import UNMAPPED, Naming
from clickwise.data.formats.batches import BETWEEN_IDS, packed, table_of
from clickwise.data.ledger import Part
from clickwise.data.options import ReadOptions

_HIT_LISTS = ("query_response_hit_ids", "query_response_object_ids", "query_response_objects_ids")
_NAMES = (
    *("event", "action", "page", "query", "time", "client", "user", "session", "application"),
    *("doc", "position", "docs", "dwell", "user_agent", "sort", "page_number", "offset"),
)
_NOTHING: dict[str, Any] = {}


@dataclass(frozen=True)
class UbiRecords:
    """UBI queries and events that are in memory, or come from a generator: a source for `read_log`."""

    records: Iterable[Mapping[str, Any]]
    name: str = "UBI records"


def is_ubi(record: Mapping[str, Any]) -> bool:
    if "action_name" in record:
        return not record.keys() & {"doc", "doc_id", "position", "object_id"}
    return "user_query" in record and not record.keys() & {"doc", "doc_id", "position", "click", "results"}


def read_ubi(
    records: Iterable[tuple[int, Any]], name: str, unit: str, naming: Naming, reading: ReadOptions
) -> Part:
    asked = {ours: naming.paths(ours) or [ours] for ours in (*naming.stated, *naming.extra)}
    asked = {ours: paths for ours, paths in asked.items() if naming.stated.get(ours) != UNMAPPED}
    wanted = [[path.split(".") for path in paths] for paths in asked.values()]
    numbers, frame = table_of(_rows(records, wanted), [*_NAMES, *(f"asked {ours}" for ours in asked)])
    unmapped = frozenset(ours for ours in asked if f"asked {ours}" not in frame)
    for ours in asked:
        if (found := f"asked {ours}") in frame:
            value = pl.col(found).str.split(BETWEEN_IDS) if ours == "docs" else pl.col(found)
            frame = frame.with_columns(value.alias(ours)).drop(found)
    frame = frame.drop([ours for ours, own in naming.stated.items() if own == UNMAPPED], strict=False)
    notes: list[str] = []
    if "action" in frame:
        meaning, notes = events.interpret(frame["action"], reading)
        # The query record is the search. An event of that name adds nothing to it.
        frame = frame.with_columns(pl.col("event").fill_null(meaning.replace(events.SEARCH, events.IGNORE)))
    frame = frame.drop("action", strict=False)
    return Part(name, "ubi", frame, numbers, unit, standard=True, notes=notes, unmapped=unmapped)


def _rows(records: Iterable[tuple[int, Any]], wanted: Sequence[Sequence[list[str]]]) -> Iterator[tuple]:
    unreadable = (events.UNREADABLE, *[None] * (len(_NAMES) + len(wanted) - 1))
    for number, record in records:
        if not isinstance(record, dict):
            yield number, *unreadable
            continue
        get = record.get
        if (action := get("action_name")) is not None:
            kind = hits = None
            try:
                details = record["event_attributes"]
                ordinal, doc = details["position"]["ordinal"], details["object"]["object_id"]
            except (KeyError, TypeError):
                details = _object(get("event_attributes"))
                ordinal = _object(details.get("position")).get("ordinal")
                doc = _object(details.get("object")).get("object_id")
            if type(ordinal) is dict:
                ordinal = ordinal.get("index")
        elif "user_query" in record or "query_id" in record:
            details = _object(get("query_attributes"))
            kind, ordinal, doc = events.SEARCH, None, None
            hits = packed(get(_HIT_LISTS[0]) or get(_HIT_LISTS[1]) or get(_HIT_LISTS[2]))
        else:
            yield number, *unreadable
            continue
        detail = details.get
        row = (
            number,
            kind,
            action,
            get("query_id"),
            get("user_query"),
            get("timestamp"),
            get("client_id"),
            get("user_id") or None,
            get("session_id") or detail("session_id"),
            get("application"),
            doc,
            ordinal,
            hits,
            detail("dwell_time"),
            detail("user_agent") or detail("browser"),
            detail("sort"),
            kind and detail("page"),
            kind and detail("from"),
        )
        yield (*row, *(_lookup(paths, record, details) for paths in wanted)) if wanted else row


def _object(value: Any) -> dict[str, Any]:
    return value if type(value) is dict else _NOTHING


def _lookup(paths: Sequence[list[str]], *roots: dict[str, Any]) -> Any:
    for path in paths:
        for root in roots:
            value: Any = root
            for step in path:
                value = _object(value).get(step)
            if value is not None:
                return packed(value) if type(value) is list else value
    return None


def with_users(parts: Sequence[Part]) -> None:
    """Make `user` the `user_id`, or else the one seen with the `client_id`, or else the `client_id`.

    Only events have a `user_id`. Without this, pages with clicks would have an id of another kind.
    """
    both = [
        part.frame.select("client", "user") for part in parts if {"client", "user"} <= {*part.frame.columns}
    ]
    seen = (
        pl.concat([pl.DataFrame(schema={"client": pl.String, "user": pl.String}), *both])
        .drop_nulls()
        .unique()
    )
    seen = seen.filter(pl.col("client").is_unique())
    for part in parts:
        if "client" in part.frame:
            usual = (
                pl.col("client").replace(seen["client"], seen["user"]) if seen.height else pl.col("client")
            )
            user = pl.coalesce("user", usual) if "user" in part.frame else usual
            part.frame = part.frame.with_columns(user=user).drop("client")

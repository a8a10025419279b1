"""JSON records that arrive wrapped: in a search response, an API's reply, a bulk file or a judgment list."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

Record = dict[str, Any]
Numbered = tuple[int, Record | None]

_LOOK_AHEAD = 5
_BULK_ACTIONS = {"index", "create"}
_LISTS = ("data", "rows", "records", "events")
_REPLY_FIELDS = {*_LISTS, "meta", "metadata", "count", "total", "status", "next", "statistics", "schema"}


def is_wrapped(record: Any) -> bool:
    if type(record) is not dict:
        return False
    return "_source" in record or _action(record) is not None or _contents(record) is not None


def opened(records: Iterable[tuple[int, Any]]) -> Iterator[Numbered]:
    """The records inside, each with the number of its wrapper. An engine's `_id` goes with its document."""
    rest = iter(records)
    first = list(islice(rest, _LOOK_AHEAD))
    records = chain(first, rest)
    return _unwrapped(records) if any(is_wrapped(record) for _, record in first) else records


def _unwrapped(records: Iterable[Numbered]) -> Iterator[Numbered]:
    known: Record = {}
    for number, outer in records:
        if type(outer) is dict and (action := _action(outer)):
            known = _id_of(outer[action])
            continue
        inside = _contents(outer) if type(outer) is dict else None
        for record in [outer] if inside is None else inside:
            if type(record) is dict and type(record.get("_source")) is dict:
                yield number, _id_of(record) | record["_source"]
            else:
                yield number, known | record if type(record) is dict else None
        known = {}


def _id_of(record: Record) -> Record:
    return {"_id": record["_id"]} if "_id" in record else {}


def _action(record: Record) -> str | None:
    name = next(iter(record)) if len(record) == 1 else ""
    return name if name in _BULK_ACTIONS and type(record[name]) is dict else None


def _contents(record: Record) -> list[Any] | None:
    if type(hits := record.get("hits")) is dict and type(hits.get("hits")) is list:
        return hits["hits"]
    if type(lists := record.get("judgmentRatings")) is list:
        return [
            {"query": each.get("query")} | rating
            for each in lists
            if type(each) is dict and type(each.get("ratings")) is list
            for rating in each["ratings"]
            if type(rating) is dict
        ]
    if record.keys() <= _REPLY_FIELDS:
        return next((record[name] for name in _LISTS if type(record.get(name)) is list), None)
    return None

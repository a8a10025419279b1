"""Checking a request's candidates and context, so that later code can trust them."""

from datetime import datetime
from typing import Any, NamedTuple

from clickwise.data.store_read import LOG_COLUMNS
from clickwise.engines.base import PAGE_COLUMNS, as_time
from clickwise.errors import InputError, LimitError
from clickwise.server.messages import MAX_ID_CHARS

MAX_FIELDS = 200
MAX_STORED_CHARS = 20_000
_NOT_STORED = PAGE_COLUMNS | {"doc", "score", "snippet"}
_TEXTS = ("title", "text", "url", "snippet")
# As seconds this is the year 5138, and as milliseconds 1973.
_SECONDS_BELOW = 1e11


class Candidates(NamedTuple):
    rows: list[dict[str, Any]]
    """In the engine's order, each document once."""
    docs: list[str]
    fields: dict[str, dict[str, Any]]
    """What to store of the documents that came with fields."""
    warnings: list[str]


def check_candidates(given: list[Any]) -> Candidates:
    rows: dict[str, dict[str, Any]] = {}
    fields = {}
    warnings: list[str] = []
    for index, row in enumerate(given):
        if type(row) is not dict:
            row = {"doc": row}
        doc, score = row.get("doc"), row.get("score")
        if type(doc) is not str or not 0 < len(doc) <= MAX_ID_CHARS:
            doc = row["doc"] = _id(doc, index)
        if score is not None and type(score) is not float:
            row["score"] = _score(score, index)
        if doc in rows:
            warnings.append(f"candidates[{index}] repeats an earlier document, and was left out.")
            continue
        rows[doc] = row
        if len(row) > 1 + (score is not None):
            _check_fields(row, index, warnings)
            if stored := _storable(row):
                fields[doc] = stored
    return Candidates(list(rows.values()), list(rows), fields, warnings[:10])


def check_context(given: dict[str, Any] | None) -> dict[str, str]:
    if not given:
        return {}
    if taken := sorted(LOG_COLUMNS.intersection(given)):
        raise InputError(f"`context` cannot use the name {taken[0]!r}: the log has a column of that name.")
    if not all(name.replace("-", "_").isidentifier() for name in given):
        raise InputError("The names in `context` become columns. Use only letters, digits, _ and - in them.")
    spell = {True: "true", False: "false"}
    return {k: spell[v] if isinstance(v, bool) else str(v) for k, v in given.items() if v is not None}


def _id(doc: Any, index: int) -> str:
    if type(doc) is not int:
        raise InputError(
            f"candidates[{index}] needs `doc`: a whole number, or a text of 1 to {MAX_ID_CHARS:,} characters."
        )
    return str(doc)


def _score(score: Any, index: int) -> float:
    if type(score) is not int or abs(score) > 1e300:
        raise InputError(f"candidates[{index}].score must be a number or null.")
    return float(score)


def _check_fields(row: dict[str, Any], index: int, warnings: list[str]) -> None:
    if len(row) > MAX_FIELDS:
        raise LimitError(f"candidates[{index}] has {len(row):,} fields; the limit is {MAX_FIELDS}.")
    if row.get("pinned") not in (None, True, False):
        raise InputError(f"candidates[{index}].pinned must be true or false.")
    for name in _TEXTS:
        value = row.get(name)
        if value is not None and type(value) is not str:
            row[name] = _as_text(value)
    given = row.get("published")
    if given is not None and not isinstance(given, datetime):
        is_seconds = type(given) in (int, float) and abs(given) < _SECONDS_BELOW
        row["published"] = as_time(given * 1000 if is_seconds else given)
        # One bad date in an index must not fail every search that finds it.
        if row["published"] is None:
            warnings.append(f"candidates[{index}].published is not an ISO 8601 date or a Unix time: ignored.")


def _as_text(value: Any) -> str:
    parts = value if type(value) is list else [value]
    return " ".join(str(part) for part in parts if isinstance(part, str | int | float))


def _storable(row: dict[str, Any]) -> dict[str, Any]:
    """Fields that fit a table: texts, numbers, dates and lists of texts."""
    stored: dict[str, Any] = {}
    for name, value in row.items():
        if name in _NOT_STORED:
            continue
        if type(value) is str:
            if value:
                stored[name] = value[:MAX_STORED_CHARS]
        elif type(value) is list:
            stored[name] = [str(item) for item in value[:MAX_FIELDS] if type(item) in (str, int)]
        elif isinstance(value, float | datetime) or (isinstance(value, int) and abs(value) < 2**63):
            stored[name] = value
    return stored

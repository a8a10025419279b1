"""Reading a store, also while the service writes to it: as a click log, or as events in time order."""

import heapq
import sqlite3
from collections import Counter
from collections.abc import Iterator, Mapping
from os import PathLike
from typing import Any, NamedTuple

import orjson
import polars as pl

from clickwise.data.store_format import Page, events_path, fields_of, opened

MAX_DOCUMENT_FIELDS = 1_000
_PAGES_PER_BATCH = 20_000
_PAGE = {
    "page": pl.String, "time": pl.Float64, "query": pl.String, "user": pl.String, "session": pl.String,
    "model": pl.String, "sort": pl.String, "experiment": pl.String, "offset": pl.Int32,
    "context": pl.String, "shown": pl.String,
}  # fmt: skip
_RESULT = {
    "doc": pl.String, "engine_rank": pl.Int32, "score": pl.Float64, "pinned": pl.Boolean,
    "planned_rank": pl.Int32, "team": pl.String,
}  # fmt: skip
_CLICK = {"page": pl.String, "doc": pl.String, "dwell": pl.Float64, "conversion": pl.UInt8, "click": pl.UInt8}
_VOTE = {"page": pl.String, "doc": pl.String, "vote": pl.Int8}
_ALWAYS = ["page", "query", "doc", "position", "click", "time"]
_OTHERS = ["randomized", "weight", "title", "text", "url", "published", "impressions", "clicks"]

LOG_COLUMNS = frozenset({*_PAGE, *_RESULT, *_CLICK, *_VOTE, *_ALWAYS, *_OTHERS})
"""Names that a page's context cannot use, since its keys become columns too."""


class Event(NamedTuple):
    """A page's showing, or a click on it."""

    time: float
    page: Page
    clicked: str | None = None
    fields: Mapping[str, Mapping[str, Any]] | None = None
    """By document, for those that came with fields."""


def is_store(path: Any) -> bool:
    return isinstance(path, str | PathLike) and events_path(path).is_file()


def read_store(store: str | PathLike[str]) -> tuple[pl.DataFrame, pl.DataFrame | None]:
    """A row per displayed result, and the documents whose fields were sent with candidates."""
    with opened(store) as connection:
        connection.execute("BEGIN")
        cursor = connection.execute(f"SELECT {', '.join(_PAGE)} FROM pages")
        batches = [_results(rows) for rows in iter(lambda: cursor.fetchmany(_PAGES_PER_BATCH), [])]
        clicks = _table(connection, "SELECT page, doc, dwell, conversion, 1 FROM clicks", _CLICK)
        votes = _table(connection, "SELECT page, doc, vote FROM votes WHERE vote != 0", _VOTE)
        documents = _documents(connection)
    rows = pl.concat(batches or [_results([])], how="diagonal")
    for events in (clicks, votes):
        rows = rows.join(events, on=["page", "doc"], how="left", maintain_order="left")
    in_experiment = pl.col("experiment").is_not_null()
    rows = rows.with_columns(
        pl.col("click", "conversion", "pinned").fill_null(strategy="zero"),
        pl.when(in_experiment).then(pl.col("planned_rank", "team")),
        randomized=in_experiment & ~pl.col("experiment").str.starts_with("interleave"),
    )
    unused = [
        name for name in ("conversion", "pinned", "randomized") if not rows[name].cast(pl.Boolean).any()
    ]
    unused += [column.name for column in rows if column.null_count() == len(column)]
    return rows.select(*_ALWAYS, pl.exclude(*_ALWAYS, *unused)), documents


def _table(connection: sqlite3.Connection, select: str, schema: dict[str, Any]) -> pl.DataFrame:
    return pl.DataFrame(connection.execute(select).fetchall(), schema, orient="row")


def _results(rows: list[tuple[Any, ...]]) -> pl.DataFrame:
    pages = pl.DataFrame(rows, _PAGE, orient="row")
    keys = sorted({key for text in pages["context"].drop_nulls().unique() for key in orjson.loads(text)})
    context = [pl.col("context").str.json_decode(pl.Struct(dict.fromkeys(keys, pl.String))).struct.unnest()]
    lists = pl.Struct({name: pl.List(dtype) for name, dtype in _RESULT.items()})
    pages = pages.with_columns(
        pl.col("shown").str.json_decode(lists).struct.unnest(),
        (pl.col("time") * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us", "UTC")),
        *(context if keys else []),
    ).drop("shown", "context")
    slots = pl.int_ranges(pl.col("doc").list.len(), dtype=pl.Int32)
    results = pages.filter(pl.col("doc").list.len() > 0).with_columns(slot=slots)
    # A page lacks the lists that do not apply to it; they are filled out with nulls.
    results = results.with_columns(
        pl.coalesce(name, pl.col("slot").list.eval(pl.when(pl.element() < 0).then(pl.element()).cast(dtype)))
        for name, dtype in _RESULT.items()
    )
    results = results.rename({"slot": "position"}).explode(*_RESULT, "position")
    return results.with_columns(pl.col("position") + pl.col("offset") + 1).drop("offset")


def _documents(connection: sqlite3.Connection) -> pl.DataFrame | None:
    select = "SELECT doc, fields FROM documents ORDER BY doc"
    rows = [{"doc": doc, **orjson.loads(fields)} for doc, fields in connection.execute(select)]
    if not rows:
        return None
    names = Counter(name for row in rows for name in row).most_common(MAX_DOCUMENT_FIELDS)
    table = pl.DataFrame([_column(name, [row.get(name) for row in rows]) for name, _ in names])
    if "published" in table.columns:
        table = table.with_columns(pl.col("published").str.to_datetime("%+", time_unit="us", time_zone="UTC"))
    return table


def _column(name: str, values: list[Any]) -> pl.Series:
    """A field may be of one type in one document and of another in the next; the wider type holds."""
    if list in map(type, values):
        lists = [value if value is None or type(value) is list else [str(value)] for value in values]
        return pl.Series(name, lists, pl.List(pl.String))
    return pl.Series(name, values, strict=False)


def recent_events(store: str | PathLike[str], after: float, until: float, limit: int) -> Iterator[Event]:
    """A period's last `limit` pages and their clicks, by time. Each document's fields come once."""
    with opened(store) as connection:
        connection.execute("BEGIN")
        # Ids rise with time, so their index finds the period.
        first = "SELECT coalesce((SELECT page FROM pages ORDER BY page DESC LIMIT 1 OFFSET ?), '')"
        floor = max(connection.execute(first, (limit,)).fetchone()[0], f"{max(int(after * 1000), 0):012x}")
        columns = ", ".join([*(f"pages.{name}" for name in _PAGE), "NULL"])
        period = {"floor": floor, "after": after, "until": until}
        pages = connection.execute(
            f"""SELECT time, NULL, {columns} FROM pages
            WHERE page > :floor AND time > :after AND time <= :until ORDER BY page""",
            period,
        )
        clicks = connection.execute(
            f"""SELECT clicks.time, doc, {columns} FROM clicks JOIN pages USING (page)
            WHERE clicks.page > :floor AND pages.time > :after AND clicks.time <= :until
            ORDER BY clicks.time""",
            period,
        )
        met: set[str] = set()
        for time, clicked, *row in heapq.merge(pages, clicks, key=lambda event: event[0]):
            page = Page.from_row(row)
            new = [doc for doc in page.shown["doc"] if doc not in met]
            met.update(new)
            yield Event(time, page, clicked, fields_of(connection, new) if new else None)

"""From batches of input to shards of a click log, in two exchanges.

The first brings together the rows and events of each page, wherever they lie in the input, so that they can
be joined and cleaned. The second brings together the pages of each query. Clicks without impressions are
counted by query as they are cleaned, so they take one more exchange in between.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, cast

import numpy as np
import polars as pl

from clickwise.data import _coding
from clickwise.data.audit import Audit
from clickwise.data.clean import Cleaned, clean_parts, faded, time_span
from clickwise.data.columns import LOG_NAMES, Naming
from clickwise.data.formats.ubi import with_users
from clickwise.data.ledger import Part
from clickwise.data.log import ClickLog, Kind
from clickwise.data.options import ReadOptions
from clickwise.data.packing import Packed, pack, unpack
from clickwise.data.partitions import Distributed
from clickwise.data.pieces import Piece, weigh
from clickwise.data.queries import query_keys
from clickwise.data.shards import Shard, ShardedLog
from clickwise.data.values import as_text
from clickwise.errors import InputError
from clickwise.progress import step

_NUMBER = "__number"
# A query with this share of a shard's rows is spread over shards of its own.
_HOT_SHARE = 0.25
# The parameters of one query and document, and their judgment, take about as much as a row and a half.
_PAIR_WEIGHT = 150


def shuffle(
    pieces: Distributed[Piece],
    probes: Sequence[Part],
    weight: float,
    shard_weight: float,
    reading: ReadOptions,
    skipped: Sequence[str] = (),
) -> ShardedLog:
    """`weight` is the input's estimated size in memory, and `shard_weight` the size to aim at for a shard."""
    key, groups = _page_key(probes, reading), int(np.ceil(max(weight, 1) / shard_weight))
    with step("Sorting the rows by page"):
        by_page = pieces.exchange(partial(_send_by_page, key, groups, reading), groups)
        # Each group is a random sample of the pages, so one tells of all.
        kind, first_weight, first_queries = next(by_page.stream(partial(_survey, reading)))
        if kind == "clicks" and key != "query" and groups > 1:
            key, by_page = "query", by_page.exchange(partial(_send_by_search, groups, reading), groups)
    shards = max(first_weight * groups / shard_weight, 1e-9)
    hot = first_queries.filter(pl.col("share") * shards > _HOT_SHARE, key != "query")
    hot_share = float(hot["share"].sum())
    routes = Routes(
        hot["key"], max(1, int(np.ceil(shards * (1 - hot_share)))), int(np.ceil(shards * hot_share))
    )
    with step("Sorting the pages by query"):
        by_query = by_page.exchange(partial(_send_by_query, routes, reading, skipped), sum(routes[1:]))
        return ShardedLog.of(by_query.map(partial(_index, routes.ordinary, reading)), reading)


def _page_key(probes: Sequence[Part], reading: ReadOptions) -> str | None:
    """The column whose value all the rows and events of one page share."""
    # Metarank's events name their ranking, but its files often start with a long list of items.
    found = [_named(part, reading) for part in probes if part.frame.height and part.format != "metarank"]
    if not found:
        return "page"
    # Only a visitor's pages together show that they behave like a robot.
    for name in ("user", "session") if reading.get("drop_suspects") else ():
        if all("click" in own and name in own and not own[name].has_nulls() for own in found):
            return name
    for name in ("page", "session", "user", "query"):
        if all(name in own and own[name].null_count() < len(own[name]) for own in found):
            return name
    return "time" if all(map(_time_names_the_page, found)) else None


def _time_names_the_page(own: dict[str, pl.Series]) -> bool:
    """Not where clicks are events, which have times of their own."""
    return "time" in own and "click" in own and "event" not in own


def _named(part: Part, reading: ReadOptions) -> dict[str, pl.Series]:
    if part.standard:
        return part.frame.to_dict()
    found = Naming.of(LOG_NAMES, reading).resolve(part.frame, part.name)
    return {ours: column.alias(ours) for ours, (_, column) in found.items()}


def _send_by_page(
    key: str | None, groups: int, reading: ReadOptions, piece: Piece
) -> Iterator[tuple[int, tuple[Part, Packed]]]:
    for part in piece.batches(reading):
        yield from _addressed(part, _groups_of(part, key, groups, reading), groups)


def _addressed(part: Part, group: np.ndarray, groups: int) -> Iterator[tuple[int, tuple[Part, Packed]]]:
    numbers = part.numbers
    if isinstance(numbers, int):
        numbers = pl.int_range(numbers, numbers + part.frame.height, eager=True)
    # Every group hears of every table, so that all see the same shapes.
    for to, rows in enumerate(_split(part.frame.with_columns(numbers.alias(_NUMBER)), group, groups)):
        label = replace(part, frame=pl.DataFrame(), numbers=1, documents=None if to else part.documents)
        yield to, (label, pack(rows))


def _groups_of(part: Part, key: str | None, groups: int, reading: ReadOptions) -> np.ndarray:
    if groups == 1:
        return np.zeros(part.frame.height, np.int64)
    if key is None:
        raise InputError(
            f"{part.name} is too large to read at once, and has no page, session, user or query column that "
            "all its files share. Name one with --column page=YOURS, or raise --memory."
        )
    own = _named(part, reading)
    column = own.get(key, pl.repeat(None, part.frame.height, dtype=pl.String, eager=True))
    group = _hashed(column, key, groups, part.name)
    unnamed = column.is_null().arg_true().to_numpy()
    if key == "page":
        group[unnamed] = unnamed % groups
    elif key in ("session", "user"):
        # The rows of an anonymous visitor's page must stay together too.
        for name in ("page", *["time"] * _time_names_the_page(own), "query"):
            if name in own and own[name].null_count() < len(column):
                group[unnamed] = _hashed(own[name].gather(unnamed), name, groups, part.name)
                break
    return group


def _hashed(column: pl.Series, name: str, groups: int, source: str) -> np.ndarray:
    starts = np.flatnonzero(_coding.differs_from_previous(column))
    ids = as_text(column.gather(starts), source)
    ids = query_keys(ids.to_frame("query")) if name == "query" else ids
    return np.repeat((ids.hash(1).to_numpy() % groups).astype(np.int64), np.diff(starts, append=len(column)))


def _send_by_search(
    groups: int, reading: ReadOptions, group: tuple[int, list]
) -> Iterator[tuple[int, tuple[Part, Packed]]]:
    """Address each row by its own query, or else by that of its page's search."""
    parts = _received(group[1])
    blank = pl.DataFrame(schema={"page": pl.String, "query": pl.String})
    tables = []
    for part in parts:
        own = _named(part, reading)
        ids = (as_text(own[name], part.name).alias(name) for name in blank.columns if name in own)
        tables.append(blank.clear(part.frame.height).with_columns(ids))
    searches = pl.concat(tables).drop_nulls().unique("page", keep="first", maintain_order=True)
    has_queries = any(table["query"].is_not_null().any() for table in tables)
    for part, table in zip(parts, tables, strict=True):
        if has_queries and table.height and all(each.is_null().all() for each in table):
            raise InputError(
                f"{part.name} is too large to read at once, and its clicks have no impressions, page id or "
                "query. Name one with --column page=YOURS, or raise --memory."
            )
        asked = table.join(searches, on="page", how="left", maintain_order="left")
        query = asked["query"].fill_null(asked["query_right"])
        yield from _addressed(part, _hashed(query, "query", groups, part.name), groups)


def _split(table: pl.DataFrame, group: np.ndarray, groups: int) -> Iterator[pl.DataFrame]:
    """Each group's rows, in their order."""
    order = np.argsort(group.astype(np.min_scalar_type(groups)), kind="stable").astype(np.uint32)
    table = table.rechunk()
    return (table[rows] for rows in np.split(order, np.cumsum(np.bincount(group, minlength=groups))[:-1]))


def _cleaned(
    messages: list[tuple[Part, Packed]], reading: ReadOptions, skipped: Sequence[str] = ()
) -> Cleaned:
    parts = _received(messages)
    with_users([part for part in parts if part.format == "ubi"])
    return clean_parts(parts, skipped, {**reading, "half_life": None})


def _received(messages: list[tuple[Part, Packed]]) -> list[Part]:
    """A table for each file."""
    files: dict[str, list[Part]] = {}
    for label, packed in messages:
        rows = unpack(packed)
        part = replace(label, frame=rows.drop(_NUMBER), numbers=rows[_NUMBER])
        files.setdefault(part.name, []).append(part)
    return [
        replace(
            batches[0],
            frame=pl.concat([batch.frame for batch in batches], how="diagonal_relaxed"),
            numbers=pl.concat([cast(pl.Series, batch.numbers) for batch in batches]),
            documents=_all_documents([batch.documents for batch in batches]),
        )
        for batches in files.values()
    ]


def _all_documents(tables: list[pl.DataFrame | None]) -> pl.DataFrame | None:
    given = [table for table in tables if table is not None]
    if not given:
        return None
    return pl.concat(given, how="diagonal_relaxed").unique("doc", keep="last", maintain_order=True)


def _keys(cleaned: Cleaned, reading: ReadOptions) -> pl.Series:
    context = reading.get("context", ())
    return query_keys(cleaned.table.select(pl.col("query", *context).gather(cleaned.starts[:-1])), context)


def _survey(reading: ReadOptions, group: tuple[int, list]) -> tuple[Kind, float, pl.DataFrame]:
    """The kind and size of a group once it is clean, and its largest queries."""
    cleaned = _cleaned(group[1], reading)
    pages = pl.DataFrame(
        {"key": _keys(cleaned, reading), "share": np.diff(cleaned.starts) / cleaned.table.height}
    )
    pairs = cleaned.table.select("query", "doc").hash_rows().n_unique()
    return (
        cleaned.kind,
        weigh(cleaned.table) + _PAIR_WEIGHT * pairs,
        pages.group_by("key").sum().sort("share", "key").tail(20_000),
    )


class Routes(NamedTuple):
    hot_keys: pl.Series
    ordinary: int
    """How many shards hold whole queries. Those after them share the pages of the hot queries."""
    hot: int


@dataclass(frozen=True)
class _Pages:
    table: Packed
    lengths: np.ndarray
    kind: Kind | None
    span: tuple[float, float] | None
    """That of the whole group that they came from."""
    audit: Audit
    documents: pl.DataFrame | None


def _send_by_query(
    routes: Routes, reading: ReadOptions, skipped: Sequence[str], group: tuple[int, list]
) -> Iterator[tuple[int, _Pages]]:
    cleaned = _cleaned(group[1], reading, skipped)
    keys, lengths, table = _keys(cleaned, reading), np.diff(cleaned.starts), cleaned.table
    shard = (keys.hash(2).to_numpy() % routes.ordinary).astype(np.int64)
    hot = keys.is_in(routes.hot_keys.implode()).arg_true().to_numpy()
    shard[hot] = routes.ordinary + (np.arange(len(hot)) + group[0]) % max(routes.hot, 1)
    kind, span = (
        cleaned.kind if table.height else None,
        time_span(table) if reading.get("half_life") else None,
    )
    for to, rows in enumerate(_split(table, np.repeat(shard, lengths), routes.ordinary + routes.hot)):
        whole = (Audit(), None) if to else (cleaned.audit, cleaned.documents)
        yield to, _Pages(pack(rows), lengths[shard == to], kind, span, *whole)


def _index(ordinary: int, reading: ReadOptions, received: tuple[int, list[_Pages]]) -> Shard:
    number, messages = received
    kinds = {each.kind for each in messages if each.kind}
    if len(kinds) > 1:
        raise InputError(
            "Some of the files hold whole pages, and others only clicks or counts. Read them apart."
        )
    table = pl.concat([unpack(each.table) for each in messages], how="diagonal_relaxed", rechunk=True)
    # Made-up page ids repeat from group to group, so the pages' lengths, not their ids, keep them apart.
    table, starts = _coding.ordered(table, np.cumsum(np.concatenate([[0], *(m.lengths for m in messages)])))
    if (half_life := reading.get("half_life")) and table.height:
        spans = np.array([each.span for each in messages if each.span])
        table = faded(table, half_life, (spans[:, 0].min(), spans[:, 1].max()) if len(spans) else None)
    log = ClickLog.from_clean_table(
        table,
        context=reading.get("context", ()),
        layout=reading.get("layout"),
        kind=kinds.pop() if kinds else "pages",
        audit=_said_once(sum((each.audit for each in messages), Audit())),
        documents=_all_documents([each.documents for each in messages]),
        starts=starts,
    )
    return Shard(log, number, number >= ordinary)


def _said_once(audit: Audit) -> Audit:
    """Each group words a note that holds counts in its own way. The first speaks for all."""
    alike: dict[str, list[str]] = {}
    for note in audit.notes:
        counted = re.search(r"^Ignored these events|^Positions.* on (?=[\d,]+ pages)", note)
        alike.setdefault(counted[0] if counted else note, []).append(note)
    notes = [
        first + " The counts are from a part of the log." * bool(rest) for first, *rest in alike.values()
    ]
    return replace(audit, notes=notes)

"""A click log that is kept in shards by query, on disk or on a cluster."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from clickwise.data import _coding
from clickwise.data.audit import Audit
from clickwise.data.log import ClickLog, Kind
from clickwise.data.options import ReadOptions
from clickwise.data.packing import Packed, pack, unpack
from clickwise.data.partitions import Distributed
from clickwise.data.sampling import sampled_pages
from clickwise.errors import InputError

_DISTINCT_PER_GROUP = 20_000_000


class Shard(NamedTuple):
    log: ClickLog
    number: int
    hot: bool
    """A hot shard holds some of the pages of the largest queries. Any other holds its queries whole."""


@dataclass(frozen=True, eq=False, repr=False)
class ShardedLog:
    """The shards, and what `ClickLog` would say of them together."""

    shards: Distributed[Shard]
    n_ordinary: int
    """How many shards are not hot. They come first."""
    has_hot: bool
    hot_queries: pl.DataFrame
    """`key`, `pages`, `rows`."""
    rows: int
    n_pages: int
    n_queries: int
    n_clicks: int
    total_weight: float
    depth: int
    span: tuple[datetime, datetime] | None
    layouts: tuple[str, ...]
    schema: pl.Schema
    context: tuple[str, ...]
    layout: str | None
    kind: Kind
    audit: Audit
    documents: pl.DataFrame | None
    reading: ReadOptions

    @classmethod
    def of(cls, shards: Distributed[Shard], reading: ReadOptions) -> ShardedLog:
        parts = shards.collect(_outline)
        hot = (
            pl.concat([part.hot_queries for part in parts])
            .group_by("key")
            .sum()
            .filter(pl.col("pages") > 0)
            .sort("key")
        )
        times = [time for part in parts for time in part.times]
        return cls(
            shards,
            sum(not part.hot for part in parts),
            any(part.hot for part in parts),
            hot,
            sum(part.rows for part in parts),
            sum(part.pages for part in parts),
            sum(part.queries for part in parts if not part.hot) + hot.height,
            sum(part.clicks for part in parts),
            sum(part.weight for part in parts),
            max(part.depth for part in parts),
            (min(times), max(times)) if times else None,
            tuple(sorted({name for part in parts if part.pages for name in part.layouts})) or ("",),
            pl.concat([part.empty for part in parts], how="diagonal_relaxed").schema,
            tuple(reading.get("context", ())),
            reading.get("layout"),
            next((part.kind for part in parts if part.pages), "pages"),
            parts[0].audit,
            parts[0].documents,
            reading,
        )

    def as_read(self, reading: ReadOptions) -> ShardedLog:
        """This log, provided that `reading` asks for nothing that it was not read with."""
        for name in ("context", "layout", "since", "until", "half_life", "randomized"):
            wanted, own = reading.get(name), self.reading.get(name)
            if wanted and (wanted != own if name != "context" else tuple(reading["context"]) != self.context):
                raise InputError(
                    f"This log is in shards already, so {name}={wanted!r} cannot apply to it. "
                    "Give that to open_log or Spark.read instead."
                )
        return self

    def sample(self, max_rows: int, whole_below: int, seed: int = 0) -> ClickLog:
        """About `max_rows` rows in memory, chosen as `sampled_pages` does."""
        share = min(1.0, max_rows / max(self.rows, 1))
        parts = self.shards.collect(partial(_sampled, self.hot_queries, share, whole_below, seed))
        table = pl.concat([unpack(rows) for rows, _ in parts], how="diagonal_relaxed", rechunk=True)
        table, starts = _coding.ordered(table, np.cumsum(np.concatenate([[0], *(n for _, n in parts)])))
        return ClickLog.from_clean_table(
            table,
            context=self.context,
            layout=self.layout,
            kind=self.kind,
            audit=self.audit,
            documents=self.documents,
            starts=starts,
        )

    def tables(self) -> Iterator[pl.DataFrame]:
        """The rows, a shard at a time."""
        return self.shards.stream(lambda shard: shard.log.table)

    def count_distinct(self, column: str) -> int:
        """How many values a column of ids has, by their 64-bit hashes."""
        groups = 1 + self.rows // _DISTINCT_PER_GROUP
        hashes = self.shards.exchange(partial(_send_hashes, column, groups), groups)
        return sum(hashes.collect(lambda group: pl.concat(map(pl.Series, group[1])).n_unique()))

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(self.schema)

    def __repr__(self) -> str:
        return f"ShardedLog({self.n_pages:,} pages, {self.rows:,} rows, {self.n_queries:,} queries)"

    def has(self, column: str) -> bool:
        return column in self.schema

    def __len__(self) -> int:
        return self.rows


AnyLog = ClickLog | ShardedLog


class _Outline(NamedTuple):
    hot: bool
    hot_queries: pl.DataFrame
    rows: int
    pages: int
    queries: int
    clicks: int
    weight: float
    depth: int
    times: tuple[datetime, ...]
    layouts: tuple[str, ...]
    empty: pl.DataFrame
    kind: Kind
    audit: Audit
    documents: pl.DataFrame | None


def _outline(shard: Shard) -> _Outline:
    log = shard.log
    queries = log.queries.select("key").with_columns(
        pages=np.bincount(log.page_query, minlength=log.queries.height),
        rows=np.bincount(log.page_query, log.lengths, log.queries.height).astype(np.int64),
    )
    return _Outline(
        shard.hot,
        queries if shard.hot else queries.clear(),
        len(log),
        log.n_pages,
        log.n_queries,
        log.n_clicks,
        log.total_weight,
        int(log.position.max(initial=1)),
        log.span or (),
        log.layouts,
        log.table.clear(),
        log.kind,
        log.audit,
        log.documents,
    )


def _sampled(
    hot: pl.DataFrame, share: float, whole_below: int, seed: int, shard: Shard
) -> tuple[Packed, np.ndarray]:
    log, rows = shard.log, None
    if shard.hot:
        rows = log.queries.join(hot, on="key", how="left", maintain_order="left")["rows"].to_numpy()
    kept = log.select_pages(sampled_pages(log, share, whole_below, seed, rows))
    return pack(kept.table), kept.lengths


def _send_hashes(column: str, groups: int, shard: Shard) -> Iterator[tuple[int, np.ndarray]]:
    hashes = shard.log.distinct(column).hash(3).to_numpy()
    return ((group, hashes[hashes % groups == group]) for group in range(groups))

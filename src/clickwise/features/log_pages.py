"""A click log as the arrays that the feature kernels read."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from clickwise.data.log import ClickLog
from clickwise.data.queries import CONTEXT_SEPARATOR, query_keys
from clickwise.features._table import in_blocks, ranges, text_key
from clickwise.features.clicks import Events
from clickwise.features.documents import EMPTY, FIRST_SHOWN, PUBLISHED, USED, Documents
from clickwise.features.fields import STANDARD_FIELDS, Field, Schema
from clickwise.features.matching import query_terms
from clickwise.features.matrix import Block, Floats, Integers, Pages
from clickwise.features.times import age_in_days, column_seconds, latest, plausible

_SUMMED_ROWS = 2_000_000


class Batch(NamedTuple):
    pages: Pages
    order: Integers | None
    """For each row of `pages`, its place in the caller's order; None if that is the engine's order."""
    columns: Floats
    """The encoded `Schema.columns`, per row of `pages`."""


def user_key(user: str | None) -> int:
    return 0 if user is None or user == "" else text_key(str(user))


def engine_ranks(log: ClickLog) -> Block:
    """The engine's own rank of each row. On a shuffled page without it, its score tells, or nothing does."""
    rank = pl.col("position")
    if log.has("randomized"):
        by_score = pl.col("score").fill_nan(None).rank("min", descending=True).over("page")
        needs_score = log.has("score") and not (
            log.has("engine_rank") and not log.table["engine_rank"].has_nulls()
        )
        rank = (
            pl.when(pl.col("randomized").cast(pl.Boolean))
            .then(by_score if needs_score else None)
            .otherwise(rank)
        )
    if log.has("engine_rank"):
        rank = pl.coalesce(pl.col("engine_rank").clip(1), rank)
    return log.table.select(rank.cast(pl.Float32)).to_series().to_numpy()


def page_times(log: ClickLog, default: float) -> Floats:
    """Each page's time, with `default` for those that are missing or odd."""
    if not log.has("time"):
        return np.full(log.n_pages, default)
    time = column_seconds(log.pages["time"])
    return np.where(plausible(time), time, default)


def history_times(log: ClickLog, default: float) -> Floats:
    """Times that never go back. A page with a missing or odd one takes that of the page before it."""
    time = page_times(log, np.nan)
    end = latest(time)
    if np.isnan(end):
        return np.full(log.n_pages, default)
    return np.fmax.accumulate(np.where(time <= end, time, np.nanmin(time)))


def inline_fields(log: ClickLog, names: Sequence[str] | frozenset[str] = STANDARD_FIELDS) -> pl.DataFrame:
    """`row`, `doc` and the document fields of those rows of the log that have any."""
    fields = [name for name in log.columns if name in names]
    if not fields:
        return pl.DataFrame(schema={"row": pl.UInt32, "doc": pl.String})
    table = log.table.select("doc", *fields).with_row_index("row")
    return table.filter(pl.any_horizontal(pl.col(fields).is_not_null()))


class LogPages:
    """A log's ids, looked up once. `names` are the document fields to take from the log's own rows."""

    def __init__(
        self, log: ClickLog, schema: Schema, documents: Documents, time: Floats, names: Sequence[str]
    ) -> None:
        self.log, self.schema, self.documents, self.time = log, schema, documents, time
        self.names = [name for name in names if name in documents.names and log.has(name)]
        self.rank = engine_ranks(log)

        used = np.flatnonzero(np.bincount(log.pair))
        docs = log.pairs["doc"].gather(used)
        distinct = docs.unique().sort()
        code = distinct.search_sorted(docs).to_numpy()
        self._doc, self._slot = np.zeros((2, log.pairs.height), np.int64)
        self._doc[used] = np.array([text_key(doc) for doc in distinct], np.int64)[code]
        self._slot[used] = np.array([documents.slot_of.get(doc, EMPTY) for doc in distinct], np.int64)[code]

        queries, self._query = np.unique(log.page_query, return_inverse=True)
        if tuple(schema.context) == log.context and "query" in schema.inputs:
            self._keys = log.queries["key"].gather(queries).to_list()
        else:
            heads = log.table[log.starts[:-1]]
            heads = heads.with_columns(
                pl.lit(None).alias(name) for name in schema.context if not log.has(name)
            )
            if "query" not in schema.inputs:
                heads = heads.with_columns(query=pl.lit(""))
            keys = query_keys(heads, schema.context)
            self._keys = keys.unique().sort().to_list()
            self._query = pl.Series(self._keys, dtype=pl.String).search_sorted(keys).to_numpy()
        self.query = np.array([text_key(key) for key in self._keys], np.int64)[self._query]

    def batch(self, pages: Integers) -> Batch:
        log, lengths = self.log, self.log.starts[pages + 1] - self.log.starts[pages]
        rows = ranges(log.starts[pages], lengths)
        # Ties go by document, so that the shown order leaves no trace.
        order = np.lexsort((self._doc[log.pair[rows]], self.rank[rows], np.repeat(pages, lengths)))
        rows = rows[order]
        codes = self._query[pages].tolist()
        terms = {
            code: query_terms(self._keys[code].partition(CONTEXT_SEPARATOR)[0], self.documents)
            for code in set(codes)
        }
        score = np.full(len(rows), np.nan)
        if log.has("score"):
            score = log.table["score"].gather(rows).cast(pl.Float64, strict=False).to_numpy()
        shown = Pages(
            starts=np.append(0, np.cumsum(lengths)),
            time=self.time[pages],
            query=self.query[pages],
            user=self._users[pages],
            term_starts=np.cumsum([0, *(len(terms[code]) for code in codes)]),
            terms=np.array([term for code in codes for term in terms[code]], np.uint32),
            doc=self._doc[log.pair[rows]],
            slot=self._versions(rows, self._slots(log.pair[rows], np.repeat(self.time[pages], lengths))),
            rank=self.rank[rows].astype(np.float64),
            score=np.where(np.abs(score) < 1e30, score, np.nan),
        )
        encoded = [self._encoded(column, rows) for column in self.schema.columns]
        return Batch(shown, order, np.hstack([np.empty((len(rows), 0)), *encoded]))

    def events(self, first: int, last: int, seen: Block) -> Events:
        """The pages from `first` up to `last`. `seen` is the chance that each row was looked at."""
        log, lengths = self.log, self.log.lengths[first:last]
        rows = slice(log.starts[first], log.starts[last])
        time, pair = np.repeat(self.time[first:last], lengths), log.pair[rows]
        searches = self._searches[first:last]
        weight = np.repeat(searches.astype(np.float32), lengths) * self._organic[pair]
        user = self._users[first:last]
        slot, log_age = self._shown(rows, time)
        starts = log.starts[first : last + 1] - rows.start
        heads = (starts, self.time[first:last].copy(), self.query[first:last], user, searches)
        results = (self._doc[pair], slot, seen[rows] * weight, log.click[rows] * weight, log_age)
        return Events._make(heads + results)

    def summed_events(self, pages: np.ndarray, seen: Block) -> Events:
        """The pages in a mask as one page for each query, which counts the same in a log without times."""
        log, searches = self.log, self._searches * pages
        looks, clicks = np.zeros((2, log.pairs.height))
        for block in in_blocks(log.lengths, _SUMMED_ROWS):
            rows = slice(log.starts[block[0]], log.starts[block[-1] + 1])
            weight = np.repeat(searches[block], log.lengths[block])
            looks += np.bincount(log.pair[rows], seen[rows] * weight, len(looks))
            clicks += np.bincount(log.pair[rows], log.click[rows] * weight, len(clicks))
        by_query = np.bincount(log.page_query, searches, log.queries.height)
        queries, key = np.flatnonzero(by_query), np.zeros(log.queries.height, np.int64)
        key[log.page_query] = self.query
        pairs = np.flatnonzero(looks * self._organic)
        pairs = pairs[np.argsort(log.pair_query[pairs], kind="stable")]
        starts = np.append(np.searchsorted(log.pair_query[pairs], queries), len(pairs))
        now = self.time[0] if log.n_pages else 0.0
        slot, log_age = self._shown(self._last_rows[pairs], np.full(len(pairs), now))
        return Events(
            starts=starts,
            time=np.full(len(queries), now),
            query=key[queries],
            user=np.zeros(len(queries), np.int64),
            searches=by_query[queries].astype(np.float64),
            doc=self._doc[pairs],
            slot=slot,
            seen=looks[pairs].astype(np.float32),
            clicks=clicks[pairs].astype(np.float32),
            log_age=log_age,
        )

    @cached_property
    def _users(self) -> Integers:
        if not self.log.has("user"):
            return np.zeros(self.log.n_pages, np.int64)
        names = self.log.pages["user"]
        keys = {name: user_key(name) for name in names.unique()}
        return np.array([keys[name] for name in names.to_list()], np.int64)

    @cached_property
    def _searches(self) -> Floats:
        # Fading would make a page's weight depend on where the log ends, so only counts carry weights.
        return np.ones(self.log.n_pages) if self.log.kind == "pages" else self.log.weight.copy()

    @cached_property
    def _organic(self) -> np.ndarray:
        return ~self.log.pairs["pinned"].to_numpy()

    @cached_property
    def _last_rows(self) -> np.ndarray:
        last = np.zeros(self.log.pairs.height, np.uint32)
        last[self.log.pair] = np.arange(len(self.log), dtype=np.uint32)
        return last

    def _shown(self, rows: slice | np.ndarray, time: Floats) -> tuple[Integers, Block]:
        """Mark the rows' documents as used, and return their slots and the logarithms of their ages."""
        slot = self._slots(self.log.pair[rows], time)
        self.documents.numbers[slot, USED] = time
        published = self.documents.numbers[slot, PUBLISHED]
        if "published" in self.names:
            inline = column_seconds(self.log.table["published"][rows])
            published = np.where(np.isnan(inline), published, np.where(plausible(inline), inline, np.nan))
        return slot, np.log1p(24 * age_in_days(published, time)).astype(np.float32)

    def _slots(self, pair: np.ndarray, time: Floats) -> Integers:
        """A document that came with a later page was not known yet."""
        slot = self._slot[pair]
        slot[self.documents.numbers[slot, FIRST_SHOWN] > time] = EMPTY
        return slot

    def _versions(self, rows: Integers, slots: Integers) -> Integers:
        if not self.names:
            return slots
        given = self.log.table.select(self.names)[rows].select(row=pl.struct(pl.all()), slot=pl.Series(slots))
        distinct = given.with_row_index("at").group_by("row", "slot", maintain_order=True).agg("at")
        versions = [self.documents.version(row, slot) for row, slot in distinct.drop("at").iter_rows()]
        slots[distinct["at"].explode().to_numpy()] = np.repeat(versions, distinct["at"].list.len())
        return slots

    def _encoded(self, column: Field, rows: Integers) -> Floats:
        width = len(column.features())
        if not self.log.has(column.name):
            return np.full((len(rows), width), np.nan)
        values = self.log.table[column.name].gather(rows).to_list()
        return np.array([column.encode(value) for value in values], float).reshape(len(rows), width)

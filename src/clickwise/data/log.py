"""The click log: one checked table, and the flat arrays that kernels read."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace
from datetime import datetime
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from clickwise.data import _coding
from clickwise.data.audit import Audit
from clickwise.data.packing import pack, unpack

Kind = Literal["pages", "counts", "clicks"]


@dataclass(frozen=True, eq=False, repr=False)
class ClickLog:
    """Pages of shown results. Build one with `read_log`; never change its arrays.

    Pages are in time order where there are times, then in order of id, so the order of the input's
    rows does not matter. Page `i` holds rows `starts[i]:starts[i + 1]`, by rising position.
    A subset keeps its parent's `queries`, `pairs` and `layouts`, so their codes stay comparable.
    """

    starts: NDArray[np.int64]
    position: NDArray[np.int32]
    """Per row, from 1."""
    click: NDArray[np.uint8]
    """Per row."""
    pair: NDArray[np.int32]
    """Per row: its row of `pairs`."""
    page_query: NDArray[np.int32]
    """Per page: its row of `queries`."""
    page_layout: NDArray[np.int32]
    """Per page: its place in `layouts`."""
    weight: NDArray[np.float64]
    """Per page: how many showings it stands for. Below 1 where it has faded, above 1 for summed counts."""
    queries: pl.DataFrame
    """`key` (see `query_key`; sorted), `query` (the commonest spelling) and the context columns."""
    pairs: pl.DataFrame
    """`query_code`, `doc`, `pinned`; sorted. A pinned showing is kept apart from the organic ones."""
    layouts: tuple[str, ...]
    _load_table: Callable[[], pl.DataFrame]
    columns: tuple[str, ...]
    context: tuple[str, ...] = ()
    layout: str | None = None
    kind: Kind = "pages"
    """`counts`: summed by query, document and position, held as weighted pages of one row.
    `clicks`: likewise, but the input had no impressions, so every search counts as showing each document."""
    audit: Audit = field(default_factory=Audit)
    documents: pl.DataFrame | None = None
    """Documents that came with the log, such as Metarank's items."""

    @classmethod
    def from_clean_table(
        cls,
        table: pl.DataFrame,
        *,
        context: Sequence[str] = (),
        layout: str | None = None,
        kind: Kind = "pages",
        audit: Audit | None = None,
        documents: pl.DataFrame | None = None,
        starts: NDArray[np.int64] | None = None,
    ) -> ClickLog:
        """Index a table that is already valid; `read_log` is for everything else.

        It needs `page`, `query` ("" if there is none), `doc` (all text), `position` and `click`, with no
        nulls and no position twice in a page. `time` is a UTC datetime. `weight` is optional.
        `starts` says that the table is in page order already.
        """
        if starts is None:
            table, starts = _coding.in_page_order(table)
        heads = table.select(
            pl.col(*dict.fromkeys(["query", *context, layout or "query"])).gather(starts[:-1])
        )
        queries, page_query = _coding.code_queries(heads, context)
        pairs, pair = _coding.code_pairs(table, np.repeat(page_query, np.diff(starts)))
        layouts, page_layout = _coding.code_layouts(heads, layout)
        audit = audit or Audit(rows_read=table.height)
        _warn_of_twins(pairs["doc"], audit)
        has_weight = "weight" in table.columns
        return cls(
            starts=starts,
            position=table["position"].to_numpy(writable=True),
            click=table["click"].to_numpy(writable=True),
            pair=pair,
            page_query=page_query,
            page_layout=page_layout,
            weight=table["weight"].gather(starts[:-1]).cast(pl.Float64).to_numpy(writable=True)
            if has_weight
            else np.ones(len(page_query)),
            queries=queries,
            pairs=pairs,
            layouts=layouts,
            _load_table=lambda: table,
            columns=tuple(table.columns),
            context=tuple(context),
            layout=layout,
            kind=kind,
            audit=audit,
            documents=documents,
        )

    @cached_property
    def table(self) -> pl.DataFrame:
        """A row per shown result, aligned with the arrays. A subset builds it on first use."""
        return self._load_table()

    @cached_property
    def pages(self) -> pl.DataFrame:
        """A row per page, with the columns that describe whole pages."""
        wanted = ["page", "query", "time", "user", "session", "randomized", *self.context, self.layout]
        names = [name for name in self.columns if name in wanted]
        return self.table.select(pl.col(names).gather(self.starts[:-1]))

    @cached_property
    def pair_query(self) -> NDArray[np.int32]:
        """Per pair: its row of `queries`."""
        return self.pairs["query_code"].to_numpy(writable=True)

    @property
    def lengths(self) -> NDArray[np.int64]:
        return np.diff(self.starts)

    @property
    def n_pages(self) -> int:
        return len(self.starts) - 1

    @property
    def n_queries(self) -> int:
        return int(np.count_nonzero(np.bincount(self.page_query)))

    @property
    def n_clicks(self) -> int:
        if self.kind == "pages":
            return int(np.count_nonzero(self.click))
        return round(float(self.per_row(self.weight) @ self.click))

    @property
    def total_weight(self) -> float:
        return float(self.weight.sum())

    @property
    def span(self) -> tuple[datetime, datetime] | None:
        """The times of the first page and the last."""
        times = self.pages["time"].drop_nulls() if self.has("time") else pl.Series()
        return (times[0], times[-1]) if len(times) else None

    def distinct(self, column: str) -> pl.Series:
        """The documents that were shown, or the values of a column that describes pages."""
        if column == "doc":
            return self.pairs["doc"].filter(np.bincount(self.pair, minlength=self.pairs.height) > 0).unique()
        values = self.pages.get_column(column, default=pl.Series())
        return values.cast(pl.String).replace("", None).drop_nulls().unique()

    def count_distinct(self, column: str) -> int:
        return len(self.distinct(column))

    def has(self, column: str) -> bool:
        return column in self.columns

    def per_row(self, per_page: np.ndarray) -> np.ndarray:
        """Repeat each page's value for its rows."""
        return np.repeat(per_page, self.lengths)

    def keyed_pairs(self) -> pl.DataFrame:
        """`key`, `doc` and `pinned` of each pair: an identity that holds across logs."""
        return self.pairs.select(self.queries["key"].gather(self.pair_query), "doc", "pinned")

    def select_pages(self, keep: NDArray[np.bool_]) -> ClickLog:
        """The pages where `keep` is true."""
        rows = self.per_row(keep)
        return replace(
            self,
            starts=np.concatenate([[0], np.cumsum(self.lengths[keep])]),
            position=self.position[rows],
            click=self.click[rows],
            pair=self.pair[rows],
            page_query=self.page_query[keep],
            page_layout=self.page_layout[keep],
            weight=self.weight[keep],
            _load_table=lambda: self.table.filter(pl.Series(rows)),
        )

    def compacted(self) -> ClickLog:
        """A subset with codes of its own. Work that is done per pair then skips those that it never shows."""
        has_pair = np.bincount(self.pair, minlength=self.pairs.height) > 0
        has_query = np.bincount(self.page_query, minlength=self.queries.height) > 0
        query_code = np.cumsum(has_query, dtype=np.int32) - 1
        return replace(
            self,
            pair=(np.cumsum(has_pair, dtype=np.int32) - 1)[self.pair],
            page_query=query_code[self.page_query],
            queries=self.queries.filter(pl.Series(has_query)),
            pairs=self.pairs.filter(pl.Series(has_pair)).with_columns(
                query_code=query_code[self.pair_query[has_pair]]
            ),
        )

    def with_clicks(self, click: np.ndarray) -> ClickLog:
        """The same pages with other clicks."""
        click = click.astype(np.uint8)
        return replace(self, click=click, _load_table=lambda: self.table.with_columns(click=pl.Series(click)))

    def with_weights(self, weight: NDArray[np.float64]) -> ClickLog:
        """The same pages with other weights."""
        return replace(
            self,
            weight=weight,
            columns=tuple(dict.fromkeys([*self.columns, "weight"])),
            _load_table=lambda: self.table.with_columns(weight=pl.Series(self.per_row(weight))),
        )

    def __getstate__(self) -> dict[str, Any]:
        """For spill files and Spark. The table travels packed, since most work needs only the arrays."""
        state = {each.name: getattr(self, each.name) for each in fields(self)}
        return state | {"_load_table": partial(unpack, pack(self.table))}

    def __len__(self) -> int:
        return len(self.position)

    def __repr__(self) -> str:
        return (
            f"ClickLog({self.n_pages:,} pages, {len(self):,} rows, "
            f"{self.n_queries:,} queries, {self.n_clicks:,} clicks)"
        )


def _warn_of_twins(docs: pl.Series, audit: Audit) -> None:
    """Ids are compared exactly, so a padded export, or a data frame's 7.0, splits a document in two."""
    odd = docs.filter(docs.str.ends_with(".0") | docs.str.ends_with(" ") | docs.str.starts_with(" ")).unique()
    if odd.is_empty():
        return
    if (odd.str.strip_chars().str.strip_suffix(".0").is_in(docs.implode())).any():
        audit.warn(
            "Some documents occur both with and without spaces around their id, or as both 7 and 7.0. Ids "
            "are compared exactly, so each counts as two documents. If it is one, write it one way."
        )

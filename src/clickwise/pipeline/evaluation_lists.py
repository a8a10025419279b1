"""A run or a table of labels, matched to the pages of a log."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import polars as pl

from clickwise.data.log import ClickLog
from clickwise.data.queries import query_keys
from clickwise.evaluation.lists import starts_of


class Listed(NamedTuple):
    """A list of documents for each of a log's queries, or else for each of its pages."""

    entries: pl.DataFrame
    """`list`, `doc` and `value`: by list, then by rising value."""
    starts: np.ndarray
    of_page: np.ndarray
    by_query: bool

    @classmethod
    def of(cls, log: ClickLog, table: pl.DataFrame, value: pl.Expr) -> Listed:
        """Match by page, or else by query and user, as far as both name them. `value` merges repeats."""
        keys = ["page"]
        owners = log.queries.select()
        if "page" not in table.columns:
            keys = ["key"] * ("query" in table.columns) + ["user"] * (
                "user" in table.columns and log.has("user")
            )
        of_page: np.ndarray
        if by_query := keys in (["key"], []):
            of_page, count = log.page_query, log.queries.height
        else:
            of_page, count = np.arange(log.n_pages), log.n_pages
            owners = log.pages.select(name for name in keys if name != "key")
        if "key" in keys:
            context = [name for name in log.context if name in table.columns]
            whole = len(context) == len(log.context)
            known = log.queries["key"] if whole else query_keys(log.queries, context)
            owners = pl.DataFrame([*owners, known if by_query else known.gather(log.page_query)])
            table = table.with_columns(key=query_keys(table, context))
        if not keys:
            # Labels by user alone, for a log without users, match nothing.
            keys, owners = ["user"], table.select("user").clear()
        entries = (
            table.join(owners.with_row_index("list"), on=keys, maintain_order="left")
            .group_by("list", "doc", maintain_order=True)
            .agg(value=value)
            .sort("list", "value", maintain_order=True)
        )
        starts = starts_of(np.bincount(entries["list"].to_numpy(), minlength=count))
        return cls(entries, starts, of_page, by_query)

    @property
    def has_page(self) -> np.ndarray:
        """Per page: whether it has a list."""
        return np.diff(self.starts)[self.of_page] > 0

    def entry_of_row(self, log: ClickLog) -> np.ndarray:
        """Per row of the log, or of another order of its pages: its row of `entries`, or -1."""
        if self.by_query:
            asked = log.pairs.select("doc", list=pl.col("query_code").cast(pl.UInt32))
        else:
            lists = log.per_row(self.of_page).astype(np.uint32)
            asked = pl.DataFrame({"doc": log.pairs["doc"].gather(log.pair), "list": lists})
        found = asked.join(
            self.entries.with_row_index(), on=["list", "doc"], how="left", maintain_order="left"
        )
        entry = found["index"].cast(pl.Int64).fill_null(-1).to_numpy()
        return entry[log.pair] if self.by_query else entry

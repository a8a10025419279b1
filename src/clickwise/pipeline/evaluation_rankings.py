"""The rankings that can be evaluated, and what each would have shown on a log's pages."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from clickwise.clicks.bias.design import Design, organic_rows
from clickwise.data.log import ClickLog
from clickwise.errors import InputError
from clickwise.evaluation.lists import order_by_score, ranges
from clickwise.evaluation.offline import Placement, Reordered
from clickwise.pipeline.evaluation_lists import Listed
from clickwise.pipeline.model import Model


class Placed(NamedTuple):
    pages: ClickLog
    """The logged slots, without clicks, holding what the ranking puts there."""
    placement: Placement
    rank: np.ndarray
    """Orders the results that were shown, as the ranking would."""

    @classmethod
    def by_rank(cls, log: ClickLog, rank: np.ndarray) -> Placed:
        """Each page's own results by rising `rank`. Pinned ones keep their slots."""
        order = _order(log.starts, rank, organic_rows(log))
        return cls(_holding(log, log.pair[order], log.pairs), Placement(order), rank)


class Logged(NamedTuple):
    """The logged ranking. Where the log records it, that is the order before an experiment changed it."""

    pages: ClickLog
    design: Design
    restored: Reordered | None

    @classmethod
    def of(cls, log: ClickLog) -> Logged:
        design = Design(log)
        if design.planned is None:
            return cls(log, design, None)
        order = design.rows[_order(design.starts, design.planned, organic_rows(log)[design.rows])]
        pair = log.pair.copy()
        pair[design.rows] = log.pair[order]
        return cls(_holding(log, pair, log.pairs), design, Reordered(design.rows, order))


@dataclass(frozen=True, eq=False)
class ModelRanking:
    """A model's order of the results that each page showed. A model from `fit` orders by attractiveness."""

    model: Model
    documents: pl.DataFrame | None = None
    history: pl.DataFrame | None = None
    why_left_out = "the model learned from them"

    @property
    def name(self) -> str:
        return (
            self.model.ranker.name if self.model.ranker else f"{self.model.click_model.name} attractiveness"
        )

    @property
    def is_slow(self) -> bool:
        """Whether it computes features for every result."""
        return bool(self.model.ranker and (self.model.ranker.featurizer or self.history is not None))

    def usable_pages(self, log: ClickLog) -> np.ndarray:
        if log.kind != "pages":
            raise InputError(
                "A model ranks pages, and this log holds only summed counts. Rank each query's candidates "
                "with `clickwise rerank`, and give that table, without its `page` column, as --run."
            )
        return ~self.model.trained_on.includes(log)

    def place(self, log: ClickLog) -> Placed:
        if self.model.ranker is None:
            return Placed.by_rank(log, -self.model.click_model.attractiveness(log))
        from clickwise.pipeline.reranker_files import rerank

        documents = log.documents if self.documents is None else self.documents
        ranked = rerank(log, model=self.model, documents=documents, history=self.history)
        return Placed.by_rank(log, ranked.table["rank"].to_numpy())


@dataclass(frozen=True, eq=False)
class RunRanking:
    """A run's documents fill each page's slots, whether or not that page showed them.

    Where the run is shorter than the page, the page's other results follow in their logged order.
    """

    run: pl.DataFrame
    """As `read_run` gives it."""
    name: str = "run"
    why_left_out = "the run does not rank them"
    is_slow = False

    def usable_pages(self, log: ClickLog) -> np.ndarray:
        names = [name for name in ("page", "query", "user", *log.context) if name in self.run.columns]
        owners = self.run.select(names).unique().with_columns(doc=pl.lit(""))
        return Listed.of(log, owners, pl.len()).has_page

    def place(self, log: ClickLog) -> Placed:
        listed, organic = self._listed(log), organic_rows(log)
        entry = listed.entry_of_row(log)
        # A pinned result keeps its slot, so the run does not place it a second time.
        offered = np.ones(listed.entries.height + 1, bool)
        if not organic.all():
            offered[entry[~organic]], offered[entry[organic]] = False, True
        offers = np.flatnonzero(offered[:-1])
        starts = np.searchsorted(offers, listed.starts)
        first, end = starts[listed.of_page], starts[listed.of_page + 1]
        if listed.by_query:
            # A second page of results goes on where the first left off.
            first += log.position[log.starts[:-1]] - log.position.min()

        free = np.flatnonzero(organic)
        free_starts = np.searchsorted(free, log.starts)
        taken = np.clip(end - first, 0, np.diff(free_starts))
        from_run, placed = free[ranges(free_starts[:-1], taken)], offers[ranges(first, taken)]
        empty = free[ranges(free_starts[:-1] + taken, np.diff(free_starts) - taken)]
        source = _filled(log.starts, empty, np.flatnonzero(organic & (entry < 0)))

        pairs, pair_of_entry = _with_pairs(log, listed)
        pair = log.pair[source]
        pair[from_run] = pair_of_entry[placed]
        if listed.by_query:
            placement = Placement(pair, log.pair)
        else:
            row_of_entry = len(log) + np.arange(len(offered))
            row_of_entry[entry] = np.arange(len(log))
            source[from_run] = row_of_entry[placed]
            placement = Placement(source)
        return Placed(_holding(log, pair, pairs), placement, np.where(entry < 0, len(offered), entry))

    def _listed(self, log: ClickLog) -> Listed:
        listed = Listed.of(log, self.run, pl.min("rank"))
        if log.kind == "pages" or not listed.by_query:
            return listed
        # Summed counts have no pages to take the rest from, so the rest go by their mean position.
        showings = np.bincount(log.pair, log.weight, log.pairs.height)
        position = np.bincount(log.pair, log.weight * log.position, len(showings)) / np.maximum(
            showings, 1e-300
        )
        rest = log.queries[log.pair_query].select("query", *log.context)
        rest = rest.with_columns(log.pairs["doc"], rank=2.0**32 + position).filter(showings > 0)
        ranked = listed.entries.select("doc", rank=pl.col("value").cast(pl.Float64))
        ranked = log.queries[listed.entries["list"]].select("query", *log.context).hstack(ranked)
        return Listed.of(log, pl.concat([ranked, rest]), pl.min("rank"))


Ranking = ModelRanking | RunRanking


def _order(starts: np.ndarray, rank: np.ndarray, movable: np.ndarray) -> np.ndarray:
    if movable.all():
        return order_by_score(-1.0 * rank, starts)
    order, free = np.arange(len(rank)), np.flatnonzero(movable)
    order[free] = free[order_by_score(-1.0 * rank[free], np.searchsorted(free, starts))]
    return order


def _filled(starts: np.ndarray, empty: np.ndarray, spare: np.ndarray) -> np.ndarray:
    """Per row: the row whose result stands there, once each page's `spare` rows fill its `empty` ones."""
    source = np.arange(starts[-1])
    empty_starts, spare_starts = np.searchsorted(empty, starts), np.searchsorted(spare, starts)
    count = np.minimum(np.diff(empty_starts), np.diff(spare_starts))
    source[empty[ranges(empty_starts[:-1], count)]] = spare[ranges(spare_starts[:-1], count)]
    return source


def _with_pairs(log: ClickLog, listed: Listed) -> tuple[pl.DataFrame, np.ndarray]:
    """The log's pairs followed by those that only the run has, and each entry's row among them."""
    lists = listed.entries["list"].to_numpy()
    query = pl.Series(
        lists if listed.by_query else log.page_query[lists], dtype=log.pairs["query_code"].dtype
    )
    entries = listed.entries.select(query_code=query, doc="doc", pinned=False)
    unseen = entries.join(log.pairs, on=entries.columns, how="anti", maintain_order="left")
    pairs = pl.concat([log.pairs, unseen.unique(maintain_order=True)], how="diagonal")
    found = entries.join(pairs.with_row_index(), on=entries.columns, how="left", maintain_order="left")
    return pairs, found["index"].to_numpy()


def _holding(log: ClickLog, pair: np.ndarray, pairs: pl.DataFrame) -> ClickLog:
    def table() -> pl.DataFrame:
        return log.table.with_columns(pairs["doc"].gather(pair), click=pl.lit(0, pl.UInt8))

    return replace(log, pair=pair, pairs=pairs, click=np.zeros_like(log.click), _load_table=table)

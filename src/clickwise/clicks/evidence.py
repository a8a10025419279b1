"""What a log says about each query and document, summed in one pass. Judgments are made from this alone."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl
import polars.selectors as cs
from numpy.typing import NDArray

from clickwise.clicks.bias.cells import Cells, count_cells
from clickwise.clicks.models import ClickModel
from clickwise.clicks.models._compiled import kernel
from clickwise.data._coding import differs_from_previous, in_sorted_codes
from clickwise.data.archive import State
from clickwise.data.log import ClickLog

# Models that are judged through the measured examination curve rather than through their own parameters.
BY_POSITION = ("pbm", "rctr", "logistic", "blind")
UNBIASED = ("gctr", "dctr")
_BLOCK_PAIRS = 100_000
SUMS = ("engine_ranks", "satisfied", "rated")
# Skips are summed in bands of their chance of having been looked at.
_BAND_EDGES = (0.35, 0.7)
BANDS = len(_BAND_EDGES) + 1
LONG_READ = 30.0
"""Seconds of dwell at which a click counts as half satisfied."""
# Where there are conversions too, the longest read counts this much beside one.
_READ_BESIDE_CONVERSION = 0.5
_DWELL = pl.col("dwell").cast(pl.Float64).fill_nan(None).clip(0, 1e9)
_READ = _DWELL**2 / (_DWELL**2 + LONG_READ**2)
_CONVERTED = pl.col("conversion").cast(pl.Float64) > 0


@dataclass(frozen=True, eq=False, repr=False)
class Evidence:
    model: str
    pairs: pl.DataFrame
    """`key`, `query`, the context, `doc`; and perhaps sums: `engine_ranks`, `satisfied`, `rated`."""
    cells: Cells
    """Its `pair` is a row of `pairs`."""
    skips: np.ndarray | None
    """For a model that reads down the page: per pair and band, sums of that chance and of its square."""

    @property
    def ignores_position(self) -> bool:
        return self.model in UNBIASED

    def to_state(self) -> State:
        return vars(self) | {"cells": list(self.cells)}

    @classmethod
    def from_state(cls, state: State) -> Evidence:
        table, layouts, has_impressions = state["cells"]
        return cls(
            state["model"], state["pairs"], Cells(table, tuple(layouts), has_impressions), state["skips"]
        )

    def counted(self) -> pl.DataFrame:
        """Per pair: `key`, `doc`, `showings`, and its number of `cells`."""
        pair, size = self.cells.table["pair"].to_numpy(), self.pairs.height
        showings = np.bincount(pair, self.cells.table["showings"].to_numpy(), size)
        return self.pairs.select("key", "doc").with_columns(
            showings=showings, cells=np.bincount(pair, minlength=size)
        )

    def only(self, keep: NDArray[np.bool_]) -> Evidence:
        """The evidence for some of the pairs."""
        if keep.all():
            return self
        pair = self.cells.table["pair"].to_numpy()
        table = self.cells.table.with_columns(pair=(np.cumsum(keep) - 1)[pair]).filter(pl.Series(keep[pair]))
        skips = None if self.skips is None else self.skips[keep]
        return Evidence(
            self.model, self.pairs.filter(pl.Series(keep)), self.cells._replace(table=table), skips
        )

    def faded(self, fade: float) -> Evidence:
        """As if each page had counted `fade` times as much."""
        if fade == 1:
            return self
        table = self.cells.table.with_columns(pl.col("showings", "clicks") * fade)
        pairs = self.pairs.with_columns(cs.by_name(SUMS, require_all=False) * fade)
        skips = None if self.skips is None else self.skips * fade
        return Evidence(self.model, pairs, self.cells._replace(table=table), skips)


def add_evidence(parts: Sequence[Evidence]) -> Evidence:
    """The evidence of several logs together, which one model gathered."""
    # This leaves out pinned results, so that a query and a document then name one pair.
    parts = [part.only(part.counted()["cells"].to_numpy() > 0) for part in parts]
    layouts = tuple(sorted({name for part in parts if part.pairs.height for name in part.cells.layouts}))
    sums = [name for name in SUMS if any(name in part.pairs for part in parts)]
    stacked = pl.concat([_with_sums(part, sums) for part in parts], how="diagonal_relaxed")
    _, pair = in_sorted_codes(stacked.select("key", "doc"), ["key", "doc"])
    first = np.unique(pair, return_index=True)[1]
    pairs = stacked[first].with_columns(
        pl.Series(name, np.bincount(pair, stacked[name], len(first))) for name in sums
    )
    places = np.split(pair.astype(np.int64), np.cumsum([part.pairs.height for part in parts])[:-1])
    query, blocks = pairs["key"].rle_id().cast(pl.Int64), []
    # A block of pairs at a time, since sorting all the cells would take several copies of them.
    for start in range(0, max(len(first), 1), _BLOCK_PAIRS):
        own = [_cells_of(part, place, start, layouts) for part, place in zip(parts, places, strict=True)]
        block = _sum_cells(pl.concat(own, how="diagonal_relaxed"))
        blocks.append(block.with_columns(query=query.gather(block["pair"])))
    cells = pl.concat(blocks)
    skips = None
    if banded := [part.skips for part in parts if part.skips is not None]:
        skips = np.zeros((len(first), BANDS, 2))
        np.add.at(skips, pair, np.concatenate(banded))
    has_impressions = all(part.cells.has_impressions for part in parts)
    return Evidence(parts[0].model, pairs, Cells(cells, layouts or ("",), has_impressions), skips)


def _cells_of(evidence: Evidence, place: np.ndarray, start: int, layouts: Sequence[str]) -> pl.DataFrame:
    """Those of one block, under the new codes. `place` is each pair's, and rises as the old codes do."""
    table = evidence.cells.table
    bounds = pl.Series(np.searchsorted(place, [start, start + _BLOCK_PAIRS]))
    first, stop = table["pair"].search_sorted(bounds, side="left")
    table = table[first:stop]
    codes = np.searchsorted(layouts, evidence.cells.layouts).astype(np.int32)
    return table.with_columns(pair=place[table["pair"].to_numpy()], layout=codes[table["layout"].to_numpy()])


def _with_sums(evidence: Evidence, sums: Sequence[str]) -> pl.DataFrame:
    pairs, cells = evidence.pairs, evidence.cells.table
    if "engine_ranks" in sums and "engine_ranks" not in pairs:
        ranks = np.bincount(cells["pair"], cells["showings"] * cells["position"], pairs.height)
        pairs = pairs.with_columns(engine_ranks=ranks)
    return pairs.with_columns(pl.Series(name, np.zeros(pairs.height)) for name in sums if name not in pairs)


def _sum_cells(cells: pl.DataFrame) -> pl.DataFrame:
    keys = ["pair", "position", "layout", "stratum"]
    cells = cells.drop("query").sort(keys)
    starts = np.flatnonzero(np.any([differs_from_previous(cells[key]) for key in keys], axis=0))
    sums = {name: np.add.reduceat(cells[name].to_numpy(), starts) for name in ("showings", "clicks")}
    return cells.select(keys)[starts].with_columns(**sums)


def gather(log: ClickLog, model: ClickModel | str, outcomes: Outcomes | None = None) -> Evidence:
    """Sum the log as a fitted `model` sees it. The name is enough for `pbm` and `dctr`.

    For a shard, `outcomes` are those of the whole log, so that a click is worth the same in every shard.
    """
    name, skips = model if isinstance(model, str) else model.name, None
    if isinstance(model, ClickModel) and name not in BY_POSITION + UNBIASED:
        skips = np.zeros((log.pairs.height, BANDS, 2))
        _sum_skips(log.starts, log.weight, log.pair, log.click, model.examination(log), skips)
    pairs = log.queries[log.pair_query].with_columns(
        log.pairs["doc"], **_other_sums(log, outcomes or Outcomes.of(log))
    )
    return Evidence(name, pairs, count_cells(log), skips)


def _other_sums(log: ClickLog, outcomes: Outcomes) -> dict[str, np.ndarray]:
    per_row = {}
    if log.has("engine_rank"):
        per_row["engine_ranks"] = pl.col("engine_rank").fill_null(pl.col("position")).clip(1)
    if (worth := _worth_of_a_click(outcomes)) is not None:
        worth = pl.when(pl.col("click") == 1).then(worth)
        per_row |= {"satisfied": worth, "rated": worth.is_not_null()}
    if not per_row:
        return {}
    weight, columns = log.per_row(log.weight), log.table.select(**per_row).cast(pl.Float64).fill_null(0)
    return {each.name: np.bincount(log.pair, weight * each.to_numpy(), log.pairs.height) for each in columns}


class Outcomes(NamedTuple):
    """What a log tells of what followed its clicks. Those of shards add up, field by field."""

    conversions: int = 0
    dwells: int = 0
    timed_clicks: int = 0
    total_read: float = 0.0

    @classmethod
    def of(cls, log: ClickLog) -> Outcomes:
        sums = {}
        if log.has("conversion"):
            sums["conversions"] = _CONVERTED.sum()
        if log.has("dwell"):
            read = _READ.filter(pl.col("click") == 1)
            sums |= {"dwells": (_DWELL > 0).sum(), "timed_clicks": read.count(), "total_read": read.sum()}
        return cls(**log.table.select(**sums).row(0, named=True)) if sums else cls()


def _worth_of_a_click(outcomes: Outcomes) -> pl.Expr | None:
    """From 0 for a bounce to 1 for a conversion or a long read; null where the log does not say."""
    if not outcomes.conversions:
        return _READ if outcomes.dwells else None
    # A click without a dwell time counts as the usual read, or conversions would seem commoner there.
    usual = outcomes.total_read / max(outcomes.timed_clicks, 1)
    read = _READ.fill_null(usual) if outcomes.dwells else pl.lit(0.0)
    return pl.when(_CONVERTED).then(1.0).otherwise(_READ_BESIDE_CONVERSION * read)


@kernel()
def _sum_skips(
    starts: np.ndarray,
    weight: np.ndarray,
    pair: np.ndarray,
    click: np.ndarray,
    looked: np.ndarray,
    sums: np.ndarray,
) -> None:
    for page in range(len(weight)):
        for row in range(starts[page], starts[page + 1]):
            band = (looked[row] > _BAND_EDGES[0]) + (looked[row] > _BAND_EDGES[1])
            skipped = weight[page] * (1 - click[row]) * looked[row]
            sums[pair[row], band, 0] += skipped
            sums[pair[row], band, 1] += skipped * looked[row]

"""Fitting a click model to a sharded log. The rounds of EM are those of a log in memory."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from clickwise import progress
from clickwise.clicks.models._context import Estimates, add_counts, count_pairs
from clickwise.clicks.models._em import Part
from clickwise.clicks.models._pages import SHOWINGS, pages_of, sum_showings
from clickwise.clicks.models.base import ClickModel
from clickwise.clicks.models.boosted import Boosted
from clickwise.clicks.models.parametric import PAIR_KEY, ParametricModel
from clickwise.data.partitions import Distributed
from clickwise.data.sampling import WHOLE_QUERIES
from clickwise.data.shards import Shard, ShardedLog
from clickwise.errors import InputError

Keep = Callable[[pl.DataFrame], pl.DataFrame]
_TREE_SAMPLE_ROWS = 2_500_000
_SUMS = ["showings", "positions", "squared_weights"]


@dataclass(frozen=True, eq=False)
class ShardedFit:
    """A fitted model whose documents' parameters lie with their shards."""

    model: ParametricModel
    """Knows only the documents of the hot queries."""
    documents: Distributed[pl.DataFrame]
    """Per shard: those of its other queries."""
    earlier: ParametricModel | None
    """The model that this one updates."""

    def whole(self, keep: Keep) -> ParametricModel:
        """The model in memory, with the documents that `keep` leaves."""
        model = with_documents(self.model, pl.concat(self.documents.collect(keep)))
        model._documents = keep(model._documents)
        model._keep_unseen(self.earlier)
        return model


def with_documents(model: ParametricModel, documents: pl.DataFrame) -> ParametricModel:
    """The model of a `ShardedFit`, knowing these documents too."""
    knowing = copy(model)
    knowing._documents, knowing._found = pl.concat([model._documents, documents]), None
    return knowing


def fit_shards(
    model: ClickModel, log: ShardedLog, updated: ClickModel | None = None, fade: float = 1.0
) -> ShardedFit:
    """`model` starts from what `updated` learned, which counts `fade` times as much as it did."""
    if not isinstance(model, ParametricModel):
        raise InputError(
            f"{model.name} can only be fitted in memory, and this log is too large. Raise --memory."
        )
    model._check_log(log)
    earlier = updated._faded(fade) if isinstance(updated, ParametricModel) else None
    model._begin(log.layouts, log.depth, earlier)
    with progress.step(f"Fitting {model.name}"):
        sums = log.shards.collect(_hot_showings)
        hot = pl.concat([table for table, _ in sums]).group_by(PAIR_KEY, maintain_order=True).sum()
        pairs, showings = hot.select(PAIR_KEY), hot.select(_SUMS).to_numpy().reshape(-1, len(_SUMS))
        spanning = model._unknowns(showings, earlier._recall(pairs) if earlier else None)
        parts = log.shards.map(partial(_make_part, copy(model), pairs, earlier))
        shared = model._run(parts, sum(rows for _, rows in sums), earlier, spanning)
        documents = log.shards.map(partial(_own_documents, copy(model), earlier), parts)
    model._documents, model._found = model._table(pairs, showings[:, SHOWINGS], [shared], earlier), None
    model._fitted = True
    return ShardedFit(model, documents, earlier)


def _showings(shard: Shard) -> np.ndarray:
    return sum_showings(pages_of(shard.log), shard.log.pairs.height)


def _hot_showings(shard: Shard) -> tuple[pl.DataFrame, float]:
    """The showings of a hot shard's pairs, and any shard's weighted rows."""
    pairs = shard.log.keyed_pairs()
    sums = _showings(shard) if shard.hot else np.zeros((0, len(_SUMS)))
    table = pairs.head(len(sums)).with_columns(**dict(zip(_SUMS, sums.T, strict=True)))
    return table, float(shard.log.weight @ shard.log.lengths)


def _make_part(
    model: ParametricModel, hot: pl.DataFrame, earlier: ParametricModel | None, shard: Shard
) -> Part:
    """Every part numbers the pairs of the hot queries first, and then its own."""
    pages, pairs, showings = model._pages(shard.log), shard.log.keyed_pairs(), _showings(shard)
    if shard.hot:
        code = pairs.join(hot.with_row_index(), on=PAIR_KEY, how="left", maintain_order="left")["index"]
        pairs, showings = pairs.clear(), showings[:0]
    else:
        code = pl.int_range(hot.height, hot.height + pairs.height, eager=True)
    pages = pages._replace(pair=code.cast(pl.Int32).to_numpy()[pages.pair])
    unknowns, state = model._unknowns(showings, earlier._recall(pairs) if earlier else None)
    return Part(model._prepare(pages), unknowns, state)


def _own_documents(
    model: ParametricModel, earlier: ParametricModel | None, shard: Shard, part: Part
) -> pl.DataFrame:
    own = 0 if shard.hot else shard.log.pairs.height
    pairs, showings = shard.log.keyed_pairs().head(own), _showings(shard)[:own, SHOWINGS]
    return model._table(pairs, showings, [part.state], earlier)


def _counts(keep: Keep, shard: Shard) -> pl.DataFrame:
    counts = count_pairs(shard.log)
    return counts if shard.hot else keep(counts)


def fit_whole(
    model: ClickModel, log: ShardedLog, keep: Keep, earlier: ClickModel | None = None, fade: float = 1.0
) -> ClickModel:
    """Fit any built-in model and bring it into memory. With `earlier`, update that one instead."""
    if not isinstance(model, Boosted):
        return fit_shards(model, log, earlier, fade).whole(keep)
    model._check_log(log)
    counts = log.shards.collect(partial(_counts, keep))
    before = earlier._estimates if isinstance(earlier, Boosted) else None
    if isinstance(earlier, Boosted) and before:
        model = copy(earlier)
        counts.append(before.counts.with_columns(pl.exclude(PAIR_KEY) * fade))
    else:
        model._fit_trees(
            log.sample(_TREE_SAMPLE_ROWS, _TREE_SAMPLE_ROWS // WHOLE_QUERIES, model.settings["seed"])
        )
    ubm, dbn = (
        fit_whole(own, log, keep, getattr(before, own.name, None), fade) for own in Estimates.unfitted()
    )
    model._estimates, model._fitted = Estimates(ubm, dbn, add_counts(counts)), True  # type: ignore[arg-type]
    return model

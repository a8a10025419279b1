"""The ranker of a model from `fit`, which has only a click model to rank with."""

from __future__ import annotations

import polars as pl

from clickwise.data.log import ClickLog
from clickwise.pipeline.model import Model
from clickwise.pipeline.ranker_model import TrainedRanker, bare_lists
from clickwise.ranking.judged import Judged

UNCHECKED = (
    "This model is from `fit`, so it ranks by attractiveness alone, and was never checked against the "
    "engine's order. `clickwise evaluate` checks it, and `clickwise learn` trains a full ranker."
)


def attractiveness_ranker(model: Model) -> TrainedRanker:
    """Orders known documents by attractiveness, judged alone on a page. Others go by their engine rank."""
    pairs = model.judgments.table
    alone = pairs.select(
        *model.context,
        "query",
        "doc",
        page=pl.int_range(pl.len()).cast(pl.String),
        position=pl.lit(1, pl.Int32),
        click=pl.lit(0, pl.UInt8),
    )
    log = ClickLog.from_clean_table(alone, context=model.context)
    pairs = pairs.with_columns(relevance=pl.Series(model.click_model.attractiveness(log)))
    usual_rank = pairs["position"].fill_nan(None).fill_null(1).round().clip(1).to_numpy()
    lists = bare_lists(log.starts, usual_rank, pairs.select("key", "doc").iter_rows)
    # Not having beaten anything, it does not displace a checked ranker in a running service.
    return TrainedRanker("judgments", Judged.of_judgments(pairs, lists), reason=UNCHECKED, beat_served=False)

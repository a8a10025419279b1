"""Finding the results that are ranked too low or too high, from the judgments alone."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from clickwise.pipeline.privacy import MIN_USERS
from clickwise.report.placement import NO_QUERY, Placement

CHECKED_QUERIES = 2000
CHECKED_RESULTS = 200
LISTED_QUERIES = 200
LISTED_RESULTS = 25
# Results that are shown less often than this, beside their query's most shown one, hold no usual place.
_REGULAR = 0.05


def find_misplaced(
    judgments: pl.DataFrame,
    hidden: pl.Series,
    *,
    depth: int,
    trusted: bool,
    context: Sequence[str] = (),
    titles: pl.DataFrame | None = None,
) -> Placement:
    """Check the busiest queries, except those whose key is in `hidden`.

    `depth` is the deepest usual position. Nothing is called misplaced unless the log is `trusted`.
    """
    shown = judgments.filter(~pl.col("key").is_in(hidden.implode()))
    traffic = shown.group_by("key").agg(traffic=pl.sum("impressions"), judged=pl.len())
    busiest = traffic.sort("traffic", "key", descending=[True, False]).head(CHECKED_QUERIES)
    results = (
        shown.join(busiest, on="key")
        .sort("key", "impressions", "doc", descending=[False, True, False])
        .filter(pl.int_range(pl.len()).over("key") < CHECKED_RESULTS)
    )
    results = results.with_columns(stake=_stakes(results, depth) if trusted else np.zeros(results.height))
    queries = results.group_by("key").agg(
        pl.first("traffic"), misplaced=(pl.col("stake") != 0).sum(), at_stake=pl.col("stake").abs().sum()
    )
    listed = queries.sort("at_stake", "traffic", "key", descending=[True, True, False]).head(LISTED_QUERIES)
    return Placement(
        results=_listed_results(results, listed, context, titles),
        queries=traffic.height,
        checked=queries.height,
        with_misplaced=int((queries["misplaced"] > 0).sum()),
        too_low=int((results["stake"] > 0).sum()),
        too_high=int((results["stake"] < 0).sum()),
        hidden=len(hidden),
        min_users=MIN_USERS,
        trusted=trusted,
    )


def _stakes(results: pl.DataFrame, depth: int) -> np.ndarray:
    """Per result, roughly the clicks lost by its place: above 0 if it is too low, below 0 if too high."""
    columns = results.select("position", "impressions", "relevance", "low", "high").to_numpy()
    queries = np.split(columns, results["key"].is_first_distinct().arg_true()[1:].to_list())
    return np.concatenate([_query_stakes(query, depth) for query in queries])


def _query_stakes(results: np.ndarray, depth: int) -> np.ndarray:
    position, shown, relevance, low, high = results.T
    # Mean positions differ by chance on shuffled pages. The margin covers the luckiest of a query's results.
    margin = 0.25 + np.sqrt(2 * np.log(len(shown) + 1) / np.maximum(shown, 1e-9)) * depth / np.sqrt(12)
    below = (position - margin)[:, None] > position + margin
    better = low[:, None] > high
    regular = shown >= _REGULAR * shown.max(initial=0)
    gain = np.minimum.outer(shown, shown) * np.subtract.outer(relevance, relevance)
    gain *= (1 / position - 1 / position[:, None]) * (below & better & regular)
    # Counting places, so that one poor result at the top does not make all the others too low.
    others = regular & ~np.eye(len(shown), dtype=bool)
    too_low = (~better & others).sum(axis=1) < (below & others).sum(axis=1)
    too_high = regular & ((better.T & others).sum(axis=1) > (~below.T & others).sum(axis=1))
    return too_low * gain.max(axis=1, initial=0) - too_high * gain.max(axis=0, initial=0)


def _listed_results(
    results: pl.DataFrame, listed: pl.DataFrame, context: Sequence[str], titles: pl.DataFrame | None
) -> pl.DataFrame:
    results = (
        results.join(listed.select("key", "misplaced").with_row_index("order"), on="key")
        .sort("order", pl.col("stake").abs(), "impressions", "doc", descending=[False, True, True, False])
        .filter(pl.int_range(pl.len()).over("order") < LISTED_RESULTS)
    )
    title = pl.col("doc")
    if titles is not None:
        named = titles.select("doc", __title=pl.col("title").cast(pl.String).replace("", None)).drop_nulls()
        results = results.join(named.unique("doc", keep="last"), on="doc", how="left")
        title = pl.coalesce("__title", "doc")
    name = pl.col("query").replace("", NO_QUERY)
    return results.select(
        pl.col("order", "judged", "misplaced", "doc", "position", "impressions", "clicks"),
        pl.col("relevance", "low", "high", "stake"),
        query=pl.concat_str(name, *context, separator=" · ", ignore_nulls=True),
        title=title,
    ).sort("order", "position", "doc")

"""Summed counts, and clicks without impressions. Both become weighted pages of one row."""

from collections.abc import Sequence

import polars as pl

from clickwise.data import events, positions
from clickwise.data.ledger import ROW, Ledger
from clickwise.data.pages import who
from clickwise.data.queries import query_keys
from clickwise.errors import InputError

SUMMED = (
    "The log holds summed counts, not pages. That is enough for the position-based models, bias and "
    "judgments. Models of how people move down a page, and rankers that compare results on a page, need a "
    "row per shown result."
)
CLICKS_ONLY = (
    "The log holds clicks without impressions. It shows which documents are chosen for each query, but not "
    "what was shown and passed over, so position bias cannot be measured or removed, and documents that "
    "nobody clicked get no judgment. Each search counts as showing all of its query's clicked documents. "
    "To learn more, log the results that each search displayed."
)


def count_clicks(
    clicks: pl.DataFrame, searches: pl.DataFrame, context: Sequence[str], ledger: Ledger
) -> pl.DataFrame:
    """Click events to `click` and `searches` for each query and document."""
    if "event" in clicks:
        clicks = clicks.with_columns(conversion=(pl.col("event") == events.CONVERSION).cast(pl.UInt8)).drop(
            "event"
        )
    clicks = ledger.drop(clicks, pl.col("doc").is_null(), "missing doc")
    visit = [name for name in (who(clicks), "time" * (who(clicks) is None)) if name and name in clicks]
    fallback = pl.concat_str(pl.col(visit).cast(pl.String)) if visit else pl.lit(None)
    clicks = clicks.with_columns(query_keys(clicks, context).alias("__key"))
    clicks = clicks.with_columns(page=pl.coalesce("page", fallback, pl.format("row-{}", ROW)))
    search = ["__key", "page"]
    if "conversion" in clicks:
        clicks = clicks.with_columns(
            __converts=pl.col("conversion"), conversion=pl.col("conversion").max().over(*search, "doc")
        )
        clicks = ledger.drop(
            clicks, ~pl.struct(*search, "doc", "__converts").is_first_distinct(), "repeat click"
        )
        ledger.keep(clicks[ROW])
        clicks = clicks.unique([*search, "doc"], keep="first", maintain_order=True)
    else:
        clicks = ledger.drop(clicks, ~pl.struct(*search, "doc").is_first_distinct(), "repeat click")
    total = clicks.group_by("__key").agg(searches=pl.col("page").n_unique().cast(pl.Int64))
    if searches.height:
        searches = searches.with_columns(query_keys(searches, context).alias("__key"))
        ledger.keep(searches.join(total, on="__key", how="semi")[ROW])
        logged = searches.group_by("__key").len()
        total = total.join(logged, on="__key", how="left").select(
            "__key", pl.max_horizontal("searches", "len")
        )
    clicks = clicks.join(total, on="__key", maintain_order="left").with_columns(click=pl.lit(1, pl.Int64))
    return clicks.rename({"position": "mean_position", "conversion": "conversions"}, strict=False).drop(
        "__key"
    )


def weighted_pages(
    counts: pl.DataFrame, context: Sequence[str], layout: str | None, first: int | None, ledger: Ledger
) -> pl.DataFrame:
    """Up to three pages for each cell: converted, only clicked, and not clicked."""
    has_impressions = "impressions" in counts
    if "mean_position" not in counts and has_impressions:
        ledger.warn(
            "The counts have no position, so position bias cannot be removed. Sum by position as well."
        )
    place = pl.col("mean_position").round() if "mean_position" in counts else pl.lit(None, pl.Float64)
    place = place.clip(-1, 2e9).cast(pl.Int32)
    counts = counts.with_columns(
        page=pl.col(ROW).cast(pl.String),
        position=place
        if has_impressions and "mean_position" in counts
        else place.fill_null(pl.coalesce(place.min(), 1)),
        click=pl.col("click").fill_null(0),
        __key=query_keys(counts, context),
    )
    for name in ("doc", "position", *["impressions"] * has_impressions):
        counts = ledger.drop(counts, pl.col(name).is_null(), f"missing {name}")
    counts = positions.from_one(counts, first, ledger)
    cells = (
        _cells(counts, context, layout, ledger)
        if has_impressions
        else _clicked_cells(counts, context, ledger)
    )
    clicks = pl.min_horizontal("click", "impressions")
    converted = (
        pl.min_horizontal(pl.col("conversions").fill_null(0), clicks) if "conversions" in cells else pl.lit(0)
    )
    outcomes = ((1, 1, converted), (1, 0, clicks - converted), (0, 0, pl.col("impressions") - clicks))
    table = pl.concat(
        cells.with_row_index("__cell").with_columns(
            page=pl.format("{}", pl.col("__cell").cast(pl.Int64) * len(outcomes) + number),
            weight=weight.cast(pl.Float64),
            click=pl.lit(click, pl.UInt8),
            conversion=pl.lit(conversion, pl.UInt8),
        )
        for number, (click, conversion, weight) in enumerate(outcomes)
    )
    if "dwell" in table:
        table = table.with_columns(dwell=pl.when(pl.col("click") == 1).then("dwell"))
    unused = ["conversion"] * (not (table["conversion"] * table["weight"]).sum())
    return table.filter(pl.col("weight") > 0).drop(
        "__cell", "__key", "impressions", "conversions", *unused, strict=False
    )


def _summed(
    counts: pl.DataFrame, keys: Sequence[str], context: Sequence[str], *more: pl.Expr
) -> pl.DataFrame:
    firsts = [name for name in (ROW, "query", *context) if name not in keys]
    sums = [name for name in ("click", "impressions", "conversions") if name in counts]
    dwell = [pl.col("dwell").median()] * ("dwell" in counts)
    return (
        counts.group_by(keys)
        .agg(pl.col(firsts).min(), pl.col(sums).cast(pl.Int64).sum(), *dwell, *more)
        .sort(keys)
    )


def _cells(counts: pl.DataFrame, context: Sequence[str], layout: str | None, ledger: Ledger) -> pl.DataFrame:
    counts = ledger.drop(counts, pl.col("impressions") == 0, "no impressions")
    excess = counts.filter(pl.col("click") > pl.col("impressions"))
    if excess.height * 2 > counts.height:
        raise InputError(
            f"{ledger.place(excess[ROW][0])}: there are more clicks than impressions, as in "
            f"{excess.height:,} of {counts.height:,} rows. Check the two columns, and name them with "
            "--column if they are swapped."
        )
    ledger.notice("more clicks than impressions", excess[ROW])
    ledger.keep(counts[ROW])
    ledger.warn(SUMMED)
    apart = [name for name in ("time", "pinned", "randomized", layout) if name and name in counts]
    return _summed(counts, list(dict.fromkeys(["__key", "doc", "position", *apart])), context)


def _clicked_cells(counts: pl.DataFrame, context: Sequence[str], ledger: Ledger) -> pl.DataFrame:
    """One position per document: clicks at several would pass for evidence about position bias."""
    ledger.keep(counts[ROW])
    ledger.warn(CLICKS_ONLY)
    searches = pl.col("searches") if "searches" in counts else pl.col("click").sum().over("__key")
    counts = counts.with_columns(searches=searches)
    usual = pl.col("position").quantile(0.5, "lower").cast(pl.Int32)
    cells = _summed(counts, ["__key", "doc"], context, usual, pl.col("searches").max())
    return cells.with_columns(impressions=pl.max_horizontal("searches", "click")).drop("searches")


def as_counts(table: pl.DataFrame, kind: str) -> pl.DataFrame:
    """Weighted pages back to a table of counts, which reads as the same log."""
    keys = [name for name in table.columns if name not in ("page", "click", "weight", "conversion", "dwell")]
    weight = pl.col("weight")
    sums = {
        "impressions" if kind == "counts" else "searches": weight.sum(),
        "clicks": (weight * pl.col("click")).sum(),
    }
    if "conversion" in table:
        sums["conversions"] = (weight * pl.col("conversion")).sum()
    dwell = [pl.col("dwell").max()] * ("dwell" in table)
    whole = (total.round().cast(pl.Int64).alias(name) for name, total in sums.items())
    return table.group_by(keys, maintain_order=True).agg(*whole, *dwell)

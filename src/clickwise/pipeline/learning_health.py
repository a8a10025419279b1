"""Counting what a log holds."""

from dataclasses import replace
from datetime import datetime
from functools import partial

import numpy as np
import polars as pl

from clickwise.data.log import ClickLog
from clickwise.data.shards import AnyLog, Shard, ShardedLog
from clickwise.data.splits import has_times
from clickwise.evaluation.lists import sum_by_list
from clickwise.pipeline.privacy import known_users
from clickwise.report.health import Health

# Spread over ten positions, fewer clicks leave each position's rate uncertain by a quarter or more.
MIN_CLICKS = 500
MIN_PAGES = 50
_TRAFFIC_BANDS = {1: "1", 2: "2", 3: "3–9", 10: "10–99", 100: "100–999", 1000: "1,000+"}
_PERIODS = {"minute": ("1m", 60), "hour": ("1h", 3600), "day": ("1d", 86_400), "week": ("1w", 604_800)}
_MAX_PERIODS = 100


def measure_health(log: ClickLog, span: tuple[datetime, datetime] | None = None) -> Health:
    """For a shard, `span` is that of the whole log."""
    has_pages = log.kind == "pages"
    clicks = sum_by_list(log.click, log.starts)
    by_layout = np.bincount(log.page_layout, clicks * log.weight, len(log.layouts))
    users = known_users(log)
    period, over_time = ("", None)
    if has_pages and (span := span or (log.span if has_times(log) else None)):
        period, over_time = _over_time(log, clicks, span)
    return Health(
        kind=log.kind,
        pages=log.n_pages,
        queries=log.n_queries if (log.queries["query"] != "").any() else 0,
        documents=log.count_distinct("doc"),
        impressions=len(log) if has_pages else round(float(log.weight.sum())),
        clicks=log.n_clicks,
        layout_clicks=dict(zip(log.layouts, by_layout.tolist(), strict=True)),
        pages_with_click=int(np.count_nonzero(clicks)),
        users=None if users is None else users.drop_nulls().n_unique(),
        too_small=_too_small(log),
        needed=(MIN_CLICKS, MIN_PAGES),
        by_traffic=_by_traffic(np.bincount(log.page_query)),
        period=period,
        over_time=over_time,
        audit=log.audit,
    )


def measure_sharded_health(log: ShardedLog) -> Health:
    parts = log.shards.collect(partial(_of_shard, log.span))
    parts = [part for part in parts if part.pages]
    traffic = [*(part.by_traffic for part in parts), _by_traffic(log.hot_queries["pages"].to_numpy())]
    over_time = [part.over_time for part in parts if part.over_time is not None]
    return replace(
        parts[0],
        pages=log.n_pages,
        queries=log.n_queries * any(part.queries for part in parts),
        documents=log.count_distinct("doc"),
        impressions=sum(part.impressions for part in parts),
        clicks=log.n_clicks,
        layout_clicks={name: sum(part.layout_clicks.get(name, 0) for part in parts) for name in log.layouts},
        pages_with_click=sum(part.pages_with_click for part in parts),
        users=(log.has("user") and log.count_distinct("user")) or None,
        too_small=_too_small(log),
        by_traffic=_added(traffic, "band"),
        over_time=_added(over_time, "time").sort("time") if over_time else None,
        audit=log.audit,
    )


def _of_shard(span: tuple[datetime, datetime] | None, shard: Shard) -> Health:
    health = measure_health(shard.log, span if span and span[0] < span[1] else None)
    return replace(health, by_traffic=_by_traffic(np.zeros(0))) if shard.hot else health


def _added(tables: list[pl.DataFrame], key: str) -> pl.DataFrame:
    return pl.concat(tables, how="vertical_relaxed").group_by(key, maintain_order=True).sum()


def _too_small(log: AnyLog) -> bool:
    return log.n_clicks < MIN_CLICKS or (log.kind == "pages" and log.n_pages < MIN_PAGES)


def _by_traffic(pages: np.ndarray) -> pl.DataFrame:
    """From the number of pages of each query."""
    pages = pages[pages > 0]
    band = np.searchsorted(list(_TRAFFIC_BANDS), pages, side="right") - 1
    return pl.DataFrame(
        {
            "band": list(_TRAFFIC_BANDS.values()),
            "queries": np.bincount(band, minlength=len(_TRAFFIC_BANDS)),
            "pages": np.bincount(band, pages, len(_TRAFFIC_BANDS)),
        }
    )


def _over_time(
    log: ClickLog, clicks: np.ndarray, times: tuple[datetime, datetime]
) -> tuple[str, pl.DataFrame]:
    pages = pl.DataFrame({"time": log.pages["time"], "clicks": clicks}).drop_nulls()
    span = (times[1] - times[0]).total_seconds()
    fitting = [(name, every) for name, (every, seconds) in _PERIODS.items() if span <= _MAX_PERIODS * seconds]
    name, every = fitting[0] if fitting else ("year", "1y")
    periods = pages.group_by(pl.col("time").dt.truncate(every)).agg(pl.len().alias("pages"), pl.sum("clicks"))
    return name, periods.sort("time")

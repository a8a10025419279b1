"""A log summed into cells: all that any estimator of the curve needs, and additive over partitions."""

from typing import NamedTuple

import numpy as np
import polars as pl

from clickwise.clicks.bias.design import NOT_RANDOMIZED, Design
from clickwise.data.log import ClickLog

_KEYS = ("pair", "position", "layout", "stratum")


class Cells(NamedTuple):
    table: pl.DataFrame
    """`layout`, `stratum`, `query`, `pair`, `position`, `showings`, `clicks`; by pair, then position."""
    layouts: tuple[str, ...]
    has_impressions: bool


def count_cells(log: ClickLog) -> Cells:
    """Sum the organic rows. A pinned result looks different, so it says nothing of position."""
    design, weight = Design(log), log.per_row(log.weight)
    stratum = design.strata()
    by_chance = design.rows[stratum != NOT_RANDOMIZED]
    trial = _summed_by_hashing(log, weight, by_chance, stratum[stratum != NOT_RANDOMIZED])
    weight[by_chance] = 0
    table = _summed(log, weight)
    if trial.height:
        table = pl.concat([table, trial], how="vertical_relaxed").sort(_KEYS)
    pair = table["pair"].to_numpy()
    table = table.with_columns(
        pl.col("layout").cast(pl.Int32),
        pl.col("pair", "position").cast(pl.Int64),
        query=log.pair_query[pair].astype(np.int64),
    ).filter(~log.pairs["pinned"].gather(pair), pl.col("showings") > 0)
    return Cells(table, log.layouts, log.kind != "clicks")


def _summed(log: ClickLog, weight: np.ndarray) -> pl.DataFrame:
    """The cells outside any stratum. Where an array can hold them all, counting beats hashing severalfold."""
    depth, layouts = int(log.position.max(initial=1)), len(log.layouts)
    size = log.pairs.height * depth * layouts
    if not 0 < size <= 4 * len(log):
        return _summed_by_hashing(log, weight, slice(None), np.full(len(log), NOT_RANDOMIZED))
    cell = log.pair * np.int64(depth)
    cell += log.position
    cell -= 1
    if layouts > 1:
        cell = cell * layouts + log.per_row(log.page_layout)
    showings, clicked = np.bincount(cell, weight, size), np.flatnonzero(log.click)
    used = np.flatnonzero(showings)
    return pl.DataFrame(
        {
            "pair": used // (depth * layouts),
            "position": used // layouts % depth + 1,
            "layout": used % layouts,
            "stratum": np.full(len(used), NOT_RANDOMIZED),
            "showings": showings[used],
            "clicks": np.bincount(cell[clicked], weight[clicked], size)[used].astype(np.float64),
        }
    )


def _summed_by_hashing(
    log: ClickLog, weight: np.ndarray, rows: np.ndarray | slice, stratum: np.ndarray
) -> pl.DataFrame:
    keys = log.pair[rows], log.position[rows], log.per_row(log.page_layout)[rows], stratum
    counts = {"showings": weight[rows], "clicks": weight[rows] * log.click[rows]}
    return pl.DataFrame(dict(zip(_KEYS, keys, strict=True)) | counts).group_by(_KEYS).sum().sort(_KEYS)

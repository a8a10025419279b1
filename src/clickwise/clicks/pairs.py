"""What clicks say of the order of results: preference pairs, and targets without position bias."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from clickwise.clicks.bias.curve import BiasCurve, examination_of
from clickwise.data.log import ClickLog
from clickwise.errors import InputError, check_choice

RULES = ("skip_above", "skip_next")
MAX_SKIPS = 50
"""A click beats this many results above it at most, so that long pages stay linear in cost."""
LEAST_EXAMINATION = 0.05

Rows = NDArray[np.int64]


def click_pairs(log: ClickLog, rules: Sequence[str] = RULES) -> tuple[Rows, Rows]:
    """The rows of each clicked result and of an unclicked one that it beat, in page order.

    A click beats the skipped results above it (`skip_above`) and a skipped one right below (`skip_next`).
    Pinned results take no part.
    """
    for rule in rules:
        check_choice("pair rule", rule, RULES)
    organic = ~log.pairs["pinned"].to_numpy()[log.pair]
    skipped = organic & (log.click == 0)
    clicked = np.flatnonzero(organic & (log.click != 0))
    page = np.searchsorted(log.starts, clicked, side="right") - 1
    winners, losers = [clicked[:0]], [clicked[:0]]
    if "skip_next" in rules:
        above = clicked[clicked + 1 < log.starts[page + 1]]
        above = above[skipped[above + 1] & (log.position[above + 1] == log.position[above] + 1)]
        winners.append(above)
        losers.append(above + 1)
    below, room = clicked, clicked - log.starts[page]
    for distance in range(1, MAX_SKIPS + 1 if "skip_above" in rules else 0):
        below, room = below[room >= distance], room[room >= distance]
        winners.append(below[skipped[below - distance]])
        losers.append(winners[-1] - distance)
    winner, loser = np.concatenate(winners), np.concatenate(losers)
    order = np.lexsort((loser, winner))
    return winner[order], loser[order]


def chi_squared(a: ArrayLike, b: ArrayLike, c: ArrayLike, d: ArrayLike) -> NDArray[np.float64]:
    """Pearson's statistic of the table (a, b; c, d), with no continuity correction; 0 for an empty margin."""
    a, b, c, d = (np.asarray(cell, float) for cell in (a, b, c, d))
    margins = (a + b) * (c + d) * (a + c) * (b + d)
    return (a + b + c + d) * (a * d - b * c) ** 2 / np.where(margins > 0, margins, np.inf)


def preference_pairs(
    log: ClickLog,
    *,
    rules: Sequence[str] = RULES,
    slot_hours: float | None = 24.0,
    min_chi2: float = 0.0,
    top: int | None = None,
) -> pl.DataFrame:
    """Pairs of documents that a query's users told apart, the most certain first.

    Preferences expire, so votes are summed within time slots. A pair is kept in the direction with more
    votes, if that document also has more clicks on the pages that showed both. `chi2` compares those
    clicks. `better_row` and `worse_row` are rows of the first page that voted so, whose features
    hold none of these votes.
    """
    if slot_hours is not None and not 1e-6 <= slot_hours < 1e9:
        raise InputError(
            f"slot_hours must be a positive number of hours, or None for one slot, not {slot_hours}."
        )
    if top is not None and top < 0:
        raise InputError(f"top must be at least 0, not {top}.")
    winner, loser = click_pairs(log, rules)
    slot, width = np.zeros(log.n_pages, np.int64), math.ceil((slot_hours or 0) * 3.6e9)
    if timed := bool(log.has("time") and slot_hours):
        slot = (log.pages["time"].dt.epoch("us") // width).fill_null(-(2**62)).to_numpy()
    page = log.per_row(np.arange(log.n_pages, dtype=np.uint32))
    votes = (
        pl.DataFrame(
            {
                "slot": slot[page[winner]],
                "better": log.pair[winner],
                "worse": log.pair[loser],
                "wins": log.weight[page[winner]],
                "better_row": winner,
                "worse_row": loser,
            }
        )
        .group_by("slot", "better", "worse")
        .agg(pl.col("wins").sum(), pl.col("better_row", "worse_row").first())
    )
    against = votes.select("slot", better="worse", worse="better", losses="wins")
    pairs = (
        votes.join(against, on=["slot", "better", "worse"], how="left")
        .with_columns(pl.col("losses").fill_null(0))
        .filter(pl.col("wins") > pl.col("losses"))
    )
    shown, better, worse = _clicks_where_both_were_shown(log, page, slot, pairs)
    pairs = (
        pairs.with_columns(chi2=chi_squared(better, shown - better, worse, shown - worse), pages=shown)
        .filter(pl.Series(better > worse) & (pl.col("chi2") >= min_chi2))
        .sort(pl.col("chi2").round(9), "better_row", "worse_row", descending=[True, False, False])[:top]
    )
    start = pl.when(pl.col("slot") > -(2**62)).then(pl.col("slot") * width).cast(pl.Datetime("us", "UTC"))
    return pairs.select(
        *log.queries.select("query", *log.context)[log.pair_query[pairs["better"].to_numpy()]],
        *([start.alias("slot")] if timed else []),
        *(log.pairs["doc"].gather(pairs[side]).alias(side) for side in ("better", "worse")),
        *("wins", "losses", "pages", "chi2", "better_row", "worse_row"),
    )


def _clicks_where_both_were_shown(
    log: ClickLog, page: np.ndarray, slot: Rows, pairs: pl.DataFrame
) -> np.ndarray:
    """Per pair: the pages of its slot that showed both documents, and each one's clicks on them."""
    from clickwise.clicks._pairs import count_shared_pages

    # Pages are in time order, so sorting rows by document keeps each slot's rows together.
    rows = np.argsort(log.pair, kind="stable")
    code = np.cumsum(np.diff(slot, prepend=slot[:1]) != 0)
    group = log.pair.astype(np.int64) << 32 | code[page]
    in_order = group[rows]
    spans = [
        np.searchsorted(in_order, group[pairs[name].to_numpy()], side)
        for name in ("better_row", "worse_row")
        for side in ("left", "right")
    ]
    counts = np.zeros((3, pairs.height))
    count_shared_pages(page[rows], log.click[rows], log.weight, np.array(spans), counts)
    return counts


def row_examination(
    log: ClickLog, curves: Mapping[str, BiasCurve] | None = None, seed: int = 0
) -> NDArray[np.float64]:
    """The chance that each row was looked at, by the given curves or by the log's own."""
    from clickwise.clicks.bias.estimate import estimate_bias

    return examination_of(log, curves or estimate_bias(log, seed=seed))


def debiased_targets(
    log: ClickLog,
    curves: Mapping[str, BiasCurve] | None = None,
    floor: float = LEAST_EXAMINATION,
    seed: int = 0,
) -> NDArray[np.float64]:
    """Each click over the chance that it was looked at, so that a result's mean is its attractiveness.

    The chance counts as at least `floor`, which bounds the variance. Pinned rows are NaN.
    """
    if not 0 < floor <= 1:
        raise InputError(f"floor is a chance above 0 and at most 1, not {floor}.")
    targets = log.click / np.maximum(row_examination(log, curves, seed), floor)
    return np.where(log.pairs["pinned"].to_numpy()[log.pair], np.nan, targets)

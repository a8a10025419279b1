"""The offline estimators, applied to a log."""

import re
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl

from clickwise.clicks.bias.curve import BiasCurve
from clickwise.clicks.bias.design import NOT_RANDOMIZED, Design
from clickwise.clicks.models import ClickModel
from clickwise.data.hashing import stable_hash
from clickwise.data.log import ClickLog
from clickwise.errors import InputError
from clickwise.evaluation.metrics import discount
from clickwise.evaluation.offline import (
    Prediction,
    Showings,
    Slots,
    Tally,
    tally_logged,
    tally_replay,
    tally_reweighted,
)
from clickwise.evaluation.sums import BUNDLES
from clickwise.pipeline.evaluation_rankings import Logged, Placed

Curves = Mapping[str, BiasCurve]


def tally_clicks(
    log: ClickLog,
    curves: Curves,
    metric: str,
    old: Logged,
    new: Placed | None = None,
    click_model: Callable[[], ClickModel] | None = None,
) -> Tally:
    """`click_model` gives a fitted one, which adds its own prediction, and the doubly robust estimate."""
    shown = _showings(log, curves, metric, _compared(log, curves, old.design))
    if new is None:
        return tally_logged(shown)
    with ThreadPoolExecutor(1) as background:
        predict = None
        if click_model is not None:
            predict = background.submit(_predicted, click_model, shown, new.pages, old.pages).result
        tally = tally_logged(shown) | tally_reweighted(shown, new.placement, log.pair, old.restored, predict)
    design = old.design
    rows, planned = design.rows[design.shuffled], design.planned
    return tally | tally_replay(
        shown, rows, new.rank[rows], None if planned is None else planned[design.shuffled]
    )


def dcg_depth(metric: str) -> float | None:
    """The cut-off of a DCG metric, or None for clicks."""
    parts = re.fullmatch(r"clicks|(dcg)(?:@([1-9]\d{0,8}))?", metric)
    if parts is None:
        raise InputError(f"Unknown metric {metric!r}. Choose clicks, dcg, or dcg with a cut-off: dcg@10.")
    return float(parts[2] or np.inf) if parts[1] else None


def bundles_of(log: ClickLog) -> np.ndarray | None:
    """Per page: its user's bundle (see `Sums`), or -1."""
    if not log.has("user") or log.kind != "pages":
        return None
    user = log.table["user"].gather(log.starts[:-1])
    known = user.drop_nulls().unique()
    if known.is_empty():
        return None
    bundle = (stable_hash(known) % np.uint64(BUNDLES)).astype(np.int64)
    return user.replace_strict(known, bundle, default=-1, return_dtype=pl.Int64).to_numpy()


def _predicted(fitted: Callable[[], ClickModel], shown: Showings, new: ClickLog, old: ClickLog) -> Prediction:
    model = fitted()
    attractiveness = model.attractiveness(new)
    if shown.slots.discount is None:
        return Prediction(attractiveness, model.predict(new), model.predict(old))
    value = shown.slot_value[shown.slot]
    return Prediction(attractiveness, value * attractiveness, value * model.attractiveness(old))


def _compared(log: ClickLog, curves: Curves, design: Design) -> np.ndarray:
    """See `Showings.compared`."""
    if all(curve.source == "moved" for curve in curves.values()):
        return log.pair + np.int64(1)
    compared = np.zeros(len(log), np.int64)
    compared[design.rows] = np.unique(np.append(design.strata(), NOT_RANDOMIZED), return_inverse=True)[1][:-1]
    return compared


def _showings(log: ClickLog, curves: Curves, metric: str, compared: np.ndarray) -> Showings:
    depth = dcg_depth(metric)
    deepest = int(log.position.max())
    place: np.ndarray
    if deepest <= 1000:
        positions, place = np.arange(1, deepest + 1), log.position - 1
    else:
        positions, place = np.unique(log.position, return_inverse=True)
    layouts = [curves[name] for name in log.layouts]
    slots = Slots(
        np.concatenate([curve.at(positions) for curve in layouts]),
        np.hstack([curve.draws_at(positions) for curve in layouts]),
        None if depth is None else np.tile(discount(positions) * (positions <= depth), len(layouts)),
    )
    slot = place + len(positions) * log.per_row(log.page_layout) if len(layouts) > 1 else place
    return Showings(log.starts, log.click, slot, slots, log.weight, _searches(log), bundles_of(log), compared)


def _searches(log: ClickLog) -> float:
    """Summed counts do not say how many searches there were, but each query's fullest position does."""
    if log.kind == "pages":
        return float(log.weight.sum())
    cells = pl.DataFrame(
        {"query": log.page_query, "layout": log.page_layout, "at": log.position, "n": log.weight}
    )
    fullest = cells.group_by("query", "layout", "at").sum().group_by("query", "layout").agg(pl.col("n").max())
    return float(fullest["n"].sort().sum())

"""The pages that rankers learn from and are checked on: a bounded sample, in three parts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import polars as pl
from numpy.typing import NDArray

from clickwise.clicks.bias.curve import BiasCurve, examination_of
from clickwise.clicks.pairs import preference_pairs
from clickwise.data.hashing import unit_hash
from clickwise.data.log import ClickLog
from clickwise.data.queries import query_keys
from clickwise.data.splits import split_parts
from clickwise.errors import InputError
from clickwise.evaluation.lists import sum_by_list
from clickwise.features.matrix import Feature
from clickwise.pipeline.ranker_model import pinned_rows
from clickwise.ranking.lists import Feedback, Lists, Pairs

Curves = Mapping[str, BiasCurve]
Mask = NDArray[np.bool_]

FIT, CHOOSE, CHECK = range(3)
SHARES = (0.6, 0.2, 0.2)
SAMPLE_ROWS = 500_000
"""How many shown results get features, however long the log is."""
SAMPLE_SHARES = (0.45, 0.2, 0.35)
MOST_PAIRS = 90_000
LABELS = ("label", "relevance_label", "freshness_label")


@dataclass(frozen=True, eq=False)
class Sample:
    log: ClickLog
    lists: Lists
    part: np.ndarray
    """Per page: FIT, CHOOSE or CHECK."""
    labels: dict[str, np.ndarray]
    """Per row, for those of `LABELS` that were given. NaN where a result has none."""
    by_labels: bool = False
    """Whether rankers learn from `label` and not from clicks."""

    def select(self, keep: Mask) -> Sample:
        if keep.all():
            return self
        rows = self.log.per_row(keep)
        labels = {name: values[rows] for name, values in self.labels.items()}
        return Sample(
            self.log.select_pages(keep), self.lists.select(keep), self.part[keep], labels, self.by_labels
        )

    def at_most(self, rows: int, seed: int = 0) -> Sample:
        return self.select(thin(self.log, np.ones(self.log.n_pages, bool), rows, seed))

    def feedback(self, curves: Curves, skip_pairs: bool = False) -> Feedback:
        """With `skip_pairs`, preferences follow the published rules: click over skip above and skip next."""
        log, movable = self.log, ~pinned_rows(self.log)
        if self.by_labels:
            return Feedback.of_labels(np.where(movable, self.labels["label"], np.nan), log.starts)
        exposure = np.maximum(examination_of(log, curves), 1e-4) * movable

        @cache
        def make_pairs() -> Pairs:
            found = preference_pairs(log, top=MOST_PAIRS)
            return Pairs(found["better_row"].to_numpy(), found["worse_row"].to_numpy())

        return Feedback(
            log.click.astype(np.float64), exposure, log.weight, make_pairs if skip_pairs else None
        )

    def novelty(self) -> np.ndarray:
        """Per page, from 0 to 1. Many clicks on the same results teach no more about new queries than few."""
        log = self.log
        showings = np.bincount(log.pair)[log.pair]
        usual_clicks = sum_by_list(showings, log.starts) / log.lengths * log.click.mean()
        return 1 / (1 + usual_clicks)


def parts_of(log: ClickLog, by_query: bool, seed: int) -> np.ndarray:
    """Each page's part. Labels that hold for a whole query would leak across any other split."""
    if not by_query:
        part = np.zeros(log.n_pages, np.int64)
        numbered = log.with_weights(np.arange(log.n_pages, dtype=np.float64))
        for number, pages in enumerate(split_parts(numbered, SHARES, seed)):
            part[pages.weight.astype(np.int64)] = number
        return part
    place = unit_hash(log.queries["key"], seed).argsort().argsort() / log.queries.height
    return np.searchsorted(np.cumsum(SHARES)[:-1], place, side="right")[log.page_query]


def choose_pages(log: ClickLog, part: np.ndarray, gain: np.ndarray, rows: int, seed: int) -> Mask:
    """Pages of each part that say something. One with no gain scores the same in any order."""
    useful = (sum_by_list(gain, log.starts) > 0) & (log.lengths > 1)
    if log.lengths[useful].sum() <= rows:
        return useful
    chosen = [
        thin(log, useful & (part == number), rows * share, seed) for number, share in enumerate(SAMPLE_SHARES)
    ]
    return np.any(chosen, axis=0)


def thin(log: ClickLog, among: Mask, rows: float, seed: int) -> Mask:
    """A random choice of the pages in `among`, with just about `rows` rows."""
    pages = np.random.default_rng(seed).permutation(np.flatnonzero(among))
    keep = np.zeros(log.n_pages, bool)
    keep[pages[: np.searchsorted(np.cumsum(log.lengths[pages]), rows) + 1]] = True
    return keep


def labels_of(log: ClickLog, labels: pl.DataFrame | None) -> dict[str, np.ndarray]:
    """Each row's labels, matched by page or else by query (and user, where both name one)."""
    if labels is None:
        return {}
    names = [name for name in LABELS if name in labels.columns]
    if "page" in labels.columns:
        rows, keys = log.table.select("page", "doc"), ["page", "doc"]
    else:
        context = [name for name in log.context if name in labels.columns]
        spelled = query_keys(log.queries, context).gather(log.per_row(log.page_query))
        keys = ["key", "doc", *["user"] * ("user" in labels.columns and log.has("user"))]
        rows = log.table.select(keys[1:]).with_columns(key=spelled)
        labels = labels.with_columns(key=query_keys(labels, context))
    given = labels.group_by(keys).agg(pl.col(names).cast(pl.Float64, strict=False).mean())
    found = rows.join(given, on=keys, how="left", maintain_order="left")
    return {name: found[name].cast(pl.Float32).to_numpy() for name in names}


def with_aspects(lists: Lists, aspects: Mapping[str, Sequence[str]]) -> Lists:
    """Move the features of each named field, or the features of those names, to the user's aspects."""
    known = {name for feature in lists.features for name in (feature.field, feature.name) if name}
    aspect_of: dict[str, str] = {}
    for aspect, fields in aspects.items():
        if not aspect.isidentifier() or aspect == "query":
            raise InputError(f"{aspect!r} cannot name an aspect. Use one word, such as authority.")
        for field in [fields] if isinstance(fields, str) else fields:
            if field not in known:
                usable = sorted({feature.field for feature in lists.features if feature.field})
                raise InputError(
                    f"The aspect {aspect!r} names {field!r}, which gives no feature. The usable fields are: "
                    f"{', '.join(usable) or 'none'}. A column of the log also needs --feature {field}."
                )
            if aspect_of.setdefault(field, aspect) != aspect:
                raise InputError(
                    f"{field!r} is in the aspects {aspect_of[field]!r} and {aspect!r}. Keep it in one."
                )

    def moved(feature: Feature) -> Feature:
        return feature._replace(
            aspect=aspect_of.get(feature.name) or aspect_of.get(feature.field or "", feature.aspect)
        )

    return replace(lists, features=tuple(map(moved, lists.features)))

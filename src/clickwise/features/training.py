"""Features for the pages of a log, each from what was known before it, and the state at the log's end."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain, pairwise
from typing import Any

import numpy as np
import polars as pl

from clickwise.data.log import ClickLog
from clickwise.data.splits import page_folds, query_folds
from clickwise.errors import InputError
from clickwise.features.coverage import MAX_DEPTH
from clickwise.features.documents import MAX_DOCUMENTS, MAX_TOKENS, field_terms
from clickwise.features.featurizer import Featurizer, Mask
from clickwise.features.fields import STANDARD_FIELDS, Field, Schema, describe_documents, describe_field
from clickwise.features.history import History, Replay
from clickwise.features.log_pages import LogPages, engine_ranks, history_times, inline_fields
from clickwise.features.matrix import Block, FeatureMatrix, Floats
from clickwise.features.personal import PersonalFeatures
from clickwise.features.times import column_seconds, latest, plausible
from clickwise.progress import step
from clickwise.text.analysis import detect_language

FOLDS = 5
# Position bias is measured anew after this many pages, so that no page's features rest on later clicks.
_BIAS_CHECKPOINTS = (500, 2_000, 8_000, 32_000, 128_000)
_OUTCOMES = ("click", "position", "dwell", "conversion")


def fit_features(
    log: ClickLog,
    *,
    documents: pl.DataFrame | None = None,
    history: pl.DataFrame | None = None,
    columns: Sequence[str] = (),
    pages: Mask = None,
    counted: Mask = None,
    seed: int = 0,
) -> tuple[Featurizer, FeatureMatrix]:
    """Return a featurizer that knows the whole log, and the features of its pages.

    `pages` is a mask of the pages to compute; their history still comes from all the others. Where there are
    no times, a page sees the clicks of the other folds, and only of the pages in the mask `counted`.
    """
    tables = [table for table in (documents, log.documents) if table is not None]
    inline = inline_fields(log)
    first_inline = inline.unique("doc", keep="first", maintain_order=True).drop("row")
    time = history_times(log, np.nan) if log.kind == "pages" else np.full(log.n_pages, np.nan)
    timed = bool(log.n_pages and time[0] < time[-1])
    schema = _schema(log, [*tables, first_inline], columns, timed)
    end = time[-1] if log.n_pages and not np.isnan(time[-1]) else _newest([*tables, first_inline])
    time = np.nan_to_num(time, nan=end)

    featurizer = Featurizer(
        schema, float(end), PersonalFeatures.build(log, next(iter(tables), None), history)
    )
    with step("Reading documents"):
        featurizer.documents.add(chain.from_iterable(table.iter_rows(named=True) for table in tables[::-1]))
        source = featurizer.take_in(log, time)
    matrix = featurizer.empty_matrix(log, pages)
    personal = featurizer.personal and featurizer.personal.for_log(log, pages)
    if timed:
        seen = _examination_so_far(log, featurizer.history, seed)
        replay = Replay(featurizer.history, source, seen, matrix.pages)
        featurizer.fill(matrix, source, np.arange(len(matrix.pages)), replay.read, personal)
        replay.count_up_to(log.n_pages)
        featurizer.history.traffic.expire(end)
    else:
        _out_of_fold(featurizer, matrix, source, counted, personal, seed)
    _keep_latest_versions(featurizer, tables, inline)
    return featurizer, matrix


def _schema(log: ClickLog, tables: list[pl.DataFrame], columns: Sequence[str], timed: bool) -> Schema:
    own = [_column(log, name) for name in dict.fromkeys(columns) if name not in (*STANDARD_FIELDS, "score")]
    fields = [
        field
        for field in describe_documents(*tables)
        if field.name not in columns or field.name in STANDARD_FIELDS
    ]
    prose = [field.name for field in fields if field.kind == "text"]
    texts = [table[name].cast(pl.String, strict=False) for table in tables for name in prose if name in table]
    published = any(plausible(_published(table)).any() for table in tables)
    inputs = {
        "query": (log.queries["query"] != "").any(),
        "time": timed,
        "user": log.has("user") and log.pages["user"].is_not_null().any(),
        "rank": not np.isnan(engine_ranks(log)).all(),
        "score": log.has("score") and log.table["score"].is_not_null().any(),
        "published": published,
        "dated": published or timed,
        "words": prose,
    }
    depth = int(np.clip(log.lengths.max(initial=1), 1, MAX_DEPTH))
    names = [name for name, there in inputs.items() if there]
    language = detect_language(chain.from_iterable(text.drop_nulls().head(100) for text in texts))
    return Schema(names, fields, own, log.context, language, depth, field_terms(texts))


def _column(log: ClickLog, name: str) -> Field:
    if name in _OUTCOMES:
        raise InputError(f"{name!r} is known only once a page has been shown, so it cannot be a feature.")
    if not log.has(name):
        raise InputError(
            f"The log has no column {name!r} to use as a feature. It has: {', '.join(log.columns)}."
        )
    values = log.table[name]
    first_of_page = values.gather(log.per_row(log.starts[:-1]))
    per_page = bool(log.lengths.max(initial=0) > 1 and values.eq_missing(first_of_page).all())
    field = describe_field(values, per_page=per_page, allow_text=False)
    if field is None or not field.features():
        raise InputError(
            f"The column {name!r} cannot be a feature: it needs numbers, dates, or categories that recur. "
            "Leave it out."
        )
    return field


def _published(table: pl.DataFrame) -> Floats:
    return column_seconds(table["published"]) if "published" in table else np.empty(0)


def _newest(tables: list[pl.DataFrame]) -> float:
    """A log without times is taken to be as old as its newest document."""
    return float(np.nan_to_num(latest(np.concatenate([_published(table) for table in tables]))))


def _examination_so_far(log: ClickLog, history: History, seed: int) -> Block:
    """Per row, by the last curve that was measured before its page."""
    bounds = [0, *(count for count in _BIAS_CHECKPOINTS if count < log.n_pages), log.n_pages]
    parts = []
    for first, last in pairwise(bounds):
        if first:
            history.measure_bias(_unfaded(log).select_pages(np.arange(log.n_pages) < first), seed)
        parts.append(history.examination_of(log, first, last))
    return np.concatenate(parts)


def _unfaded(log: ClickLog) -> ClickLog:
    return log.with_weights(np.ones(log.n_pages)) if (log.weight != 1).any() else log


def _out_of_fold(
    featurizer: Featurizer, matrix: FeatureMatrix, source: LogPages, counted: Mask, personal: Any, seed: int
) -> None:
    log, documents = source.log, featurizer.documents
    counted = np.ones(log.n_pages, bool) if counted is None else counted
    share = _BIAS_CHECKPOINTS[-1] / max(counted.sum(), 1) if log.kind == "pages" else 1
    measured = counted & (np.random.default_rng(seed).random(log.n_pages) < share)
    featurizer.history.measure_bias(log.select_pages(measured), seed)
    seen = featurizer.history.examination_of(log)
    # Summed counts hold a result's clicks apart from its skips, so only whole queries can be left out.
    fold = (page_folds if log.kind == "pages" else query_folds)(log, FOLDS, seed)
    fold = np.where(counted, fold, FOLDS)
    for left_out in np.unique(fold[matrix.pages]):
        others = History()
        others.observe(source.summed_events(counted & (fold != left_out), seen), documents)
        featurizer.fill(matrix, source, np.flatnonzero(fold[matrix.pages] == left_out), others.read, personal)
    featurizer.history.observe(source.summed_events(np.ones(log.n_pages, bool), seen), documents)


def _keep_latest_versions(featurizer: Featurizer, tables: list[pl.DataFrame], inline: pl.DataFrame) -> None:
    """Bring the documents up to the log's end, and within the limits. A table's fields outrank the log's."""
    documents, fields = featurizer.documents, inline.drop("row")
    first, last = (fields.unique("doc", keep=keep, maintain_order=True) for keep in ("first", "last"))
    changed = last.join(first, on=last.columns, how="anti", nulls_equal=True, maintain_order="left")
    for table in tables:
        listed = pl.col("doc").is_in(table["doc"].implode())
        changed = changed.filter(~listed)
        if extra := [name for name in last.columns if name not in table]:
            documents.add(last.filter(listed).select("doc", *extra).iter_rows(named=True))
    documents.add(changed.iter_rows(named=True))
    documents.limits = (MAX_DOCUMENTS, MAX_TOKENS)
    documents.compact()

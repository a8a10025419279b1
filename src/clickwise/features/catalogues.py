"""The catalogues behind the personal features, each with the statistics of the texts known by its time."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from clickwise.data.log import ClickLog
from clickwise.features.matrix import Floats
from clickwise.features.times import column_seconds, plausible
from clickwise.personal.catalogue import Catalogue
from clickwise.personal.library import text_fields, texts_by_doc
from clickwise.text.analysis import detect_language

# Statistics are taken anew once the texts have grown this much, so that all cost little more than the last.
_GROWTH = 3
_FEWEST_NEW_TEXTS = 20


class Era(NamedTuple):
    until: float
    """The catalogue serves the pages before this time."""
    catalogue: Catalogue


def eras(
    log: ClickLog,
    clock: Floats,
    docs: list[str],
    documents: pl.DataFrame | None,
    history: pl.DataFrame | None,
) -> Iterator[Era]:
    """In order of time. The last never ends. `clock` is the time of each page."""
    shown = _words(log.table).with_columns(since=pl.Series(log.per_row(clock)))
    read = [] if history is None else [_since(_words(history), history, "time")]
    listed = [] if documents is None else [_since(documents, documents, "published")]
    # A table's text outranks the log's, and in the log a later page cannot rewrite an earlier one's.
    sources = [*map(_first_with_words, [shown, *read]), *listed]
    texts, known = dict[str, str](), dict[str, float]()
    for table in sources:
        own = {doc: text for doc, text in texts_by_doc(table).items() if text}
        texts |= own
        known |= {doc: since for doc, since in table.select("doc", "since").iter_rows() if doc in own}
    order = sorted(texts, key=lambda doc: (known[doc], doc))
    language = detect_language(map(texts.__getitem__, order))
    fields = text_fields(pl.concat([table.clear() for table in sources], how="diagonal_relaxed"))
    first_used = pl.concat([table.select("doc", "since") for table in (shown, *read)]).group_by("doc").min()

    times = np.array([known[doc] for doc in order])
    moments = np.sort(clock) if log.has("time") and log.pages["time"].count() else np.array([math.inf])
    counts = np.searchsorted(times, moments, side="right")
    page = 0
    while page < len(counts):
        count = counts[page]
        page = int(np.searchsorted(counts, max(_GROWTH * count, count + _FEWEST_NEW_TEXTS)))
        until, wanted = math.inf, texts
        if page < len(counts):
            until = moments[page]
            used = first_used.filter(pl.col("since") < until)["doc"]
            wanted = {doc: texts[doc] for doc in used if doc in texts}
        collection = {doc: texts[doc] for doc in sorted(order[:count])}
        yield Era(until, Catalogue.build(docs, wanted, collection, language, fields))


def _words(table: pl.DataFrame) -> pl.DataFrame:
    return table.select(pl.col("^(doc|title|text)$"))


def _since(words: pl.DataFrame, table: pl.DataFrame, name: str) -> pl.DataFrame:
    """What has no date has always been known."""
    times = column_seconds(table[name]) if name in table else np.zeros(table.height)
    return words.with_columns(since=pl.Series(np.where(plausible(times), times, -math.inf)))


def _first_with_words(table: pl.DataFrame) -> pl.DataFrame:
    fields = [pl.col(name).cast(pl.String) != "" for name in ("title", "text") if name in table]
    worded = table.filter(pl.any_horizontal(*fields, False))
    return worded.sort("since", maintain_order=True).unique("doc", keep="first")

"""How well each result fits what its user clicked or read before: the inputs of the personal aspect.

These are the signals of the personal blend, cut down to cost little for each page: short vectors, few
topics, and only a user's latest documents. No click reaches a page that was shown at its time or
earlier, and no text reaches the statistics of a page that was shown before it.
"""

from __future__ import annotations

import copy
import math
from collections import OrderedDict
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

import numpy as np
import polars as pl

from clickwise.data.archive import State
from clickwise.data.log import ClickLog
from clickwise.evaluation.lists import starts_of
from clickwise.features._personal_kernels import standardise_columns, summarise_page
from clickwise.features.catalogues import Era, eras
from clickwise.personal import _kernels
from clickwise.personal.catalogue import Catalogue
from clickwise.personal.readings import Readings, numbered, timed
from clickwise.personal.vectors import Rows

MAX_DOCUMENTS = 100_000
MAX_READINGS = 2_000_000
MAX_LIVE_USERS = 50_000
_OWN_DOCUMENTS = 50
_READERS_PER_DOCUMENT = 64
# Added to the deviations of the first four signals, so that trifling differences stay small.
_NOISE = np.array([0.01, 0.002, 0.02, 0.02], np.float32)

Features = tuple[np.ndarray, np.ndarray]


class PersonalFeatures:
    """A user is known by their rows of the history table, and by their clicks on earlier pages."""

    ROW_NAMES = (
        "personal_nearest",
        "personal_centroid",
        "personal_topics",
        "personal_peers",
        "personal_likeness",
        "personal_read_before",
    )
    """The first four are standardised within the page. The fifth is the plain best cosine."""
    PAGE_NAMES = ("personal_history_size", "personal_overlap")

    def __init__(self, catalogue: Catalogue, readings: Readings, earlier: Sequence[Era] = ()) -> None:
        self._catalogue, self._readings = catalogue, readings
        self._earlier = earlier
        # Documents that each user clicked since training, or that the catalogue has no row for.
        self._live: OrderedDict[str, tuple[str, ...]] = OrderedDict()

    @classmethod
    def build(
        cls, log: ClickLog, documents: pl.DataFrame | None, history: pl.DataFrame | None
    ) -> PersonalFeatures | None:
        """None for a log that names no users."""
        if not log.has("user") or not log.pages["user"].count():
            return None
        given = [] if history is None else [timed(history)]
        # Which documents are kept must not depend on clicks, or being kept would give a click away.
        named = [log.table, *given, *([] if documents is None else [documents])]
        mentions = pl.concat([table.select("doc") for table in named]).drop_nulls()
        docs = mentions.group_by("doc").len().top_k(MAX_DOCUMENTS, by=["len", "doc"])["doc"].sort().to_list()
        clock = _clock(log, -log.n_pages)
        *earlier, last = eras(log, clock, docs, documents, history)
        readings = numbered(pl.concat([*given, _clicks(log, clock)]), docs)
        kept = readings.top_k(MAX_READINGS, by=["time", "user", "row"])
        return cls(last.catalogue, Readings(kept, len(docs)), earlier)

    def for_log(self, log: ClickLog, keep: np.ndarray | None = None, replay: bool | None = None) -> Features:
        """Features of the rows and of the pages where `keep` is true.

        By default the log is the one that this was built from. For any other, `replay` says whether each
        page sees the clicks of that log's earlier pages.
        """
        pages = np.arange(log.n_pages) if keep is None else np.flatnonzero(keep)
        starts = starts_of(log.lengths[pages])
        rows = np.zeros((starts[-1], len(self.ROW_NAMES)), np.float32)
        sizes = np.zeros(len(pages), np.float32)
        if not log.has("user") or not len(pages):
            return rows, np.zeros((len(pages), len(self.PAGE_NAMES)), np.float32)
        clock = _clock(log, -log.n_pages if replay is None else self._readings.latest + 1)
        state = self.copy() if replay else self
        if replay:
            state._readings = self._readings.plus(numbered(_clicks(log, clock), self._catalogue.docs))
        users, queries, docs = (
            log.pages["user"].to_list(),
            log.pages["query"].to_list(),
            log.pairs["doc"].to_list(),
        )
        known = self._catalogue.rows(docs)
        fields = log.table.select(pl.col("^(doc|title|text)$"))
        earlier = self._earlier if replay is None else ()
        catalogues = [*(era.catalogue for era in earlier), state._catalogue]
        era_of = np.searchsorted([era.until for era in earlier], clock, side="right")
        for number, page in enumerate(pages.tolist()):
            first, end = log.starts[page], log.starts[page + 1]
            numbers = known[log.pair[first:end]]
            shown = fields[first:end].to_dicts() if numbers.min() < 0 else ()
            sizes[number] = state._fill(
                rows[starts[number] : starts[number + 1]],
                catalogues[era_of[page]],
                users[page],
                queries[page],
                numbers,
                shown,
                clock[page],
            )
        return _finished(rows, starts, sizes)

    def for_page(
        self, user: str | None, query: str, candidates: Sequence[Any], time: datetime | float | None = None
    ) -> Features:
        """Features of the rows and of the page. `candidates` are ids, or dicts with `doc` and any fields."""
        rows = np.zeros((len(candidates), len(self.ROW_NAMES)), np.float32)
        size = 0
        if user is not None and candidates:
            numbers = self._catalogue.rows(
                [each if type(each) is str else each["doc"] for each in candidates]
            )
            before = time.timestamp() if isinstance(time, datetime) else math.inf if time is None else time
            size = self._fill(rows, self._catalogue, user, query, numbers, candidates, before)
        if not size:
            return rows, np.zeros(len(self.PAGE_NAMES), np.float32)
        rows, pages = _finished(rows, np.array([0, len(rows)]), np.array([size], np.float32))
        return rows, pages[0]

    def observe_click(self, user: str | None, doc: str, time: datetime | float | None = None) -> None:
        """It counts from the user's next page on."""
        if user is not None:
            earlier = [each for each in self._live.pop(user, ()) if each != doc]
            self._live[user] = (*earlier, doc)[-_OWN_DOCUMENTS:]
            if len(self._live) > MAX_LIVE_USERS:
                self._live.popitem(last=False)

    def add_history(self, history: pl.DataFrame) -> None:
        readings = timed(history)
        self._readings = self._readings.plus(numbered(readings, self._catalogue.docs))
        self.add_documents(
            history.select(pl.col("^(doc|title|text)$")).drop_nulls("doc").iter_rows(named=True)
        )
        others = readings.filter(~pl.col("doc").is_in(self._catalogue.docs)).sort("time", "doc")
        for user, doc, _ in others.iter_rows():
            self.observe_click(user, doc)

    def add_documents(self, documents: Iterable[Mapping[str, Any]]) -> None:
        for document in documents:
            self._catalogue.add(document)

    def forget_user(self, user: str) -> None:
        self._readings = self._readings.without_user(user)
        self._live.pop(user, None)

    def copy(self) -> PersonalFeatures:
        """One that can be told of clicks and documents without changing this one."""
        twin = copy.copy(self)
        twin._live, twin._catalogue = self._live.copy(), self._catalogue.copy()
        return twin

    def to_state(self) -> State:
        live = pl.DataFrame(
            list(self._live.items()), {"user": pl.String, "docs": pl.List(pl.String)}, orient="row"
        )
        return {"catalogue": self._catalogue.to_state(), "readings": self._readings.table, "live": live}

    @classmethod
    def from_state(cls, state: State) -> PersonalFeatures:
        catalogue = Catalogue.from_state(state["catalogue"])
        features = cls(catalogue, Readings(state["readings"], len(catalogue.docs)))
        features._live.update((user, tuple(docs)) for user, docs in state["live"].iter_rows())
        return features

    def _fill(
        self,
        out: np.ndarray,
        catalogue: Catalogue,
        user: str | None,
        query: str,
        rows: np.ndarray,
        candidates: Sequence[Any],
        before: float,
    ) -> int:
        """Write one page's raw signals, and return how many of the user's documents they rest on."""
        own = self._readings.of_user(user, before, _OWN_DOCUMENTS)
        own_docs: Sequence[str] = ()
        if live := self._live.get(user or ""):
            earlier = [doc for row in own.tolist() if (doc := catalogue.docs[row]) not in live]
            own_docs = [*earlier, *live][-_OWN_DOCUMENTS:]
            own = catalogue.rows(own_docs)
        if not len(own):
            return 0
        vectors, own_vectors = catalogue.vectors(rows, candidates), catalogue.vectors(own, own_docs)
        cosines, _ = _kernels.products(*vectors, *own_vectors, catalogue.query_columns(query))
        places, own_places = _places(catalogue, vectors), _places(catalogue, own_vectors)
        summarise_page(out, cosines, places, own_places, rows, own)
        out[:, 3] = self._readings.peers(user, own, rows, before, _READERS_PER_DOCUMENT)
        if own_docs and own.min() < 0:
            for place in np.flatnonzero(rows < 0).tolist():
                candidate = candidates[place]
                out[place, 5] = (candidate if type(candidate) is str else candidate["doc"]) in own_docs
        return len(own)


def _places(catalogue: Catalogue, vectors: Rows) -> np.ndarray:
    topics = catalogue.space.topics
    return topics.place(vectors) if topics else np.zeros((len(vectors.starts) - 1, 0), np.float32)


def _finished(rows: np.ndarray, starts: np.ndarray, sizes: np.ndarray) -> Features:
    standardise_columns(rows, starts, _NOISE)
    return rows, np.column_stack([np.log1p(sizes), np.maximum.reduceat(rows[:, 4], starts[:-1])])


def _clock(log: ClickLog, first_tick: float) -> np.ndarray:
    """Each page's time. A log without times has one tick a page."""
    if log.has("time") and log.pages["time"].count():
        return (log.pages["time"].dt.epoch("us") / 1e6).fill_null(strategy="max").to_numpy()
    return first_tick + np.arange(log.n_pages, dtype=np.float64)


def _clicks(log: ClickLog, clock: np.ndarray) -> pl.DataFrame:
    rows = log.table.select("user", "doc", time=pl.Series(log.per_row(clock)))
    return rows.filter(pl.Series(log.click > 0)).drop_nulls()

"""The one feature function, for training and for serving, and the state that it reads."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from clickwise.data.archive import State, read_archive, write_archive
from clickwise.data.log import ClickLog
from clickwise.data.queries import query_key
from clickwise.errors import InputError, ModelFileError
from clickwise.features import taste
from clickwise.features._table import in_blocks, ranges, text_key
from clickwise.features.candidates import Candidate, as_rows, doc_ids, look_up, page_batch
from clickwise.features.catalog import Catalog
from clickwise.features.clicks import Events
from clickwise.features.documents import EMPTY, PUBLISHED, USED, Documents, Row
from clickwise.features.fields import STANDARD_FIELDS, Schema
from clickwise.features.history import History, Replay
from clickwise.features.log_pages import LogPages, history_times, inline_fields, page_times, user_key
from clickwise.features.matrix import FeatureMatrix, Integers
from clickwise.features.personal import PersonalFeatures
from clickwise.features.times import age_in_days, plausible, seconds
from clickwise.progress import track

Mask = np.ndarray | None
FORMAT_VERSION = 1
_BLOCK_ROWS = 100_000


class Featurizer:
    """Turns pages of candidates into features. Made by `fit_features`; safe to share between threads."""

    def __init__(
        self,
        schema: Schema,
        end_time: float,
        personal: PersonalFeatures | None = None,
        names: Sequence[str] | None = None,
    ) -> None:
        self.schema = schema
        self.end_time = end_time
        """When the last page was seen, in seconds since 1970. Pages without a time are ranked as of then."""
        self.documents = Documents(schema)
        self.history = History(taste.Taste(self.documents))
        self.personal = personal
        self._lock = threading.RLock()
        self.keep_only(names)

    def keep_only(self, names: Sequence[str] | None) -> None:
        """Give only these features from now on, and drop the users' state if none of them reads it."""
        with self._lock:
            chosen = Catalog(self.schema, self.documents, self.personal, names)
            self.features, self.query_features = chosen.features, chosen.query_features
            groups = {feature.group for feature in self.features + self.query_features}
            self.personal = self.personal if "user" in groups else None
            self.history.taste = self.history.taste if taste.GROUP in groups else None
            self._catalog = chosen

    def page(
        self,
        query: str | None,
        candidates: Sequence[Candidate],
        *,
        user: str | None = None,
        time: Any = None,
        context: Row | None = None,
    ) -> FeatureMatrix:
        """The features of one page. Candidates are ids or dicts, in the engine's order."""
        rows, now = as_rows(candidates), self._moment(time)
        with self._lock:
            self.documents.tidy()
            batch = page_batch(
                self._key(query, context),
                user_key(user),
                rows,
                now,
                context or {},
                self.schema,
                self.documents,
            )
            personal = self.personal.for_page(user, query or "", rows, now) if self.personal else None
            computed = self._catalog.compute(batch, self.history.read, personal)
        places = (batch.pages.starts, np.arange(len(rows)), np.zeros(1, np.int64))
        return FeatureMatrix(self.features, self.query_features, *computed[:2], *places, *computed[2:])

    def transform(self, log: ClickLog, pages: Mask = None) -> FeatureMatrix:
        """The features of a log's pages, or of those in a mask, from today's state. Clicks are not read."""
        with self._lock:
            time = page_times(log, self.end_time)
            source = LogPages(log, self.schema, self.documents, time, list(self.documents.names))
            matrix = self.empty_matrix(log, pages)
            personal = self.personal and self.personal.for_log(log, pages, replay=False)
            self.fill(matrix, source, np.arange(len(matrix.pages)), self.history.read, personal)
            return matrix

    def replay(self, log: ClickLog, pages: Mask = None) -> FeatureMatrix:
        """As `transform`, but each page also sees the log's earlier pages, as a running service would."""
        twin = self.copy()
        matrix = twin.empty_matrix(log, pages)
        personal = twin.personal and twin.personal.for_log(log, pages, replay=True)
        source = twin.take_in(log, history_times(log, self.end_time))
        replay = Replay(twin.history, source, twin.history.examination_of(log), matrix.pages)
        twin.fill(matrix, source, np.arange(len(matrix.pages)), replay.read, personal)
        return matrix

    def observe_page(
        self,
        query: str | None,
        docs: Sequence[Candidate],
        *,
        first_position: int = 1,
        user: str | None = None,
        time: Any = None,
        context: Row | None = None,
        layout: str | None = None,
    ) -> None:
        """Count a page that was displayed, top first. Unknown documents that come with fields become known.

        Results from a `first_position` past 1 go on an earlier page, so they count as no new search.
        """
        rows, now = as_rows(docs), self._moment(time)
        seen = self.history.examination(first_position + np.arange(len(rows)), layout)
        with self._lock:
            names, known = self.documents.names, self.documents.slot_of
            new = [
                row
                for row, doc in zip(rows, doc_ids(rows), strict=True)
                if doc not in known and not names.isdisjoint(row)
            ]
            if new:
                self.documents.add(new, [now] * len(new))
                if self.personal:
                    self.personal.add_documents(new)
            self._observe(self._key(query, context), rows, user, now, float(first_position <= 1), seen, 0.0)

    def observe_click(
        self,
        query: str | None,
        doc: Candidate,
        *,
        position: int | None = None,
        user: str | None = None,
        time: Any = None,
        context: Row | None = None,
    ) -> None:
        """Count a click on a page that `observe_page` has had. Its position was allowed for there."""
        rows, now = as_rows([doc]), self._moment(time)
        with self._lock:
            self._observe(self._key(query, context), rows, user, now, 0.0, np.zeros(1), 1.0)
            if self.personal and user is not None:
                self.personal.observe_click(user, doc_ids(rows)[0], now)

    def add_documents(self, documents: Iterable[Row] | pl.DataFrame) -> None:
        """Add documents, or update their given fields. Past the limit, those unused longest make way.

        A table is always kept whole: it raises the limit if it must.
        """
        rows = documents.to_dicts() if isinstance(documents, pl.DataFrame) else list(documents)
        doc_ids(rows)
        with self._lock:
            self.documents.add(rows)
            if isinstance(documents, pl.DataFrame):
                self.documents.widen_limits()
            self.documents.tidy()
            if self.personal:
                self.personal.add_documents(rows)

    def add_history(self, history: pl.DataFrame) -> None:
        """Add to what users have read: `user`, `doc` and perhaps `time`."""
        with self._lock:
            if self.personal:
                self.personal.add_history(history)

    def forget_user(self, user: str) -> None:
        """Erase all that is kept of one user. Counts summed over all users stay."""
        with self._lock:
            self.history.forget(user_key(user))
            if self.personal:
                self.personal.forget_user(user)

    def copy(self) -> Featurizer:
        return Featurizer.from_state(self.to_state())

    def save(self, path: str | Path) -> None:
        write_archive(path, {"featurizer": self.to_state()}, FORMAT_VERSION)

    @classmethod
    def load(cls, path: str | Path) -> Featurizer:
        state, _ = read_archive(path, FORMAT_VERSION)
        if "featurizer" not in state:
            raise ModelFileError(f"{path} holds no featurizer. `clickwise features --featurizer` writes one.")
        return cls.from_state(state["featurizer"])

    def to_state(self) -> State:
        with self._lock:
            return {
                "schema": self.schema.to_state(),
                "names": [feature.name for feature in self.features + self.query_features],
                "end_time": self.end_time,
                "documents": self.documents.to_state(),
                "history": self.history.to_state(),
                "personal": self.personal and self.personal.to_state(),
            }

    @classmethod
    def from_state(cls, state: State) -> Featurizer:
        personal = state["personal"] and PersonalFeatures.from_state(state["personal"])
        featurizer = cls(Schema.from_state(state["schema"]), state["end_time"], personal, state["names"])
        featurizer.documents.load(state["documents"])
        featurizer.history.load(state["history"])
        return featurizer

    def take_in(self, log: ClickLog, time: np.ndarray, names: Sequence[str] = STANDARD_FIELDS) -> LogPages:
        """Get to know each document that a log brings, as of the page that first shows it."""
        first = inline_fields(log, names).unique("doc", maintain_order=True, keep="first")
        first = first.filter(
            pl.Series([doc not in self.documents.slot_of for doc in first["doc"]], dtype=pl.Boolean)
        )
        shown = time[np.searchsorted(log.starts, first["row"].to_numpy(), side="right") - 1]
        timed = "time" in self.schema.inputs
        self.documents.add(first.iter_rows(named=True), shown if timed else np.full(len(shown), -math.inf))
        self.documents.widen_limits()
        return LogPages(log, self.schema, self.documents, time, names)

    def empty_matrix(self, log: ClickLog, pages: Mask) -> FeatureMatrix:
        if pages is not None and (np.shape(pages) != (log.n_pages,) or np.asarray(pages).dtype != bool):
            raise InputError(f"pages must be a mask: True or False for each of the {log.n_pages:,} pages.")
        chosen = np.arange(log.n_pages) if pages is None else np.flatnonzero(pages)
        lengths = log.lengths[chosen]
        rows = ranges(log.starts[chosen], lengths)
        values = np.empty((len(rows), len(self.features)), np.float32)
        query_values = np.empty((len(chosen), len(self.query_features)), np.float32)
        places = (np.append(0, np.cumsum(lengths)), rows, chosen)
        return FeatureMatrix(
            self.features, self.query_features, values, query_values, *places, *np.empty((3, len(rows)))
        )

    def fill(
        self,
        matrix: FeatureMatrix,
        source: LogPages,
        which: Integers,
        read: Callable[..., None],
        personal: Any,
    ) -> None:
        """Compute the pages `which` of the matrix, a block at a time."""
        lengths = np.diff(matrix.starts)
        for block in track(
            [which[run] for run in in_blocks(lengths[which], _BLOCK_ROWS)], "Computing features"
        ):
            rows = ranges(matrix.starts[block], lengths[block])
            self.documents.tidy()
            own = personal and (personal[0][rows], personal[1][block])
            values, matrix.query_values[block], *raw = self._catalog.compute(
                source.batch(matrix.pages[block]), read, own
            )
            matrix.values[rows] = values
            matrix.age[rows], matrix.score[rows], matrix.engine_rank[rows] = raw

    def _key(self, query: str | None, context: Mapping[str, Any] | None) -> str:
        values = [(context or {}).get(name) for name in self.schema.context]
        return query_key(query if "query" in self.schema.inputs else "", values)

    def _moment(self, time: Any) -> float:
        moment = seconds(time)
        return moment if plausible(moment) else self.end_time

    def _observe(
        self,
        key: str,
        rows: list[Row],
        user: str | None,
        now: float,
        searches: float,
        seen: np.ndarray,
        clicks: float,
    ) -> None:
        documents = self.documents
        documents.tidy()
        doc, slot = look_up(rows, documents, now)
        documents.numbers[slot[slot != EMPTY], USED] = now
        organic = np.array([not row.get("pinned") for row in rows], np.float32)
        log_age = np.log1p(24 * age_in_days(documents.numbers[slot, PUBLISHED], now)).astype(np.float32)
        who = user_key(user)
        head = (np.array(value) for value in ([0, len(rows)], [now], [text_key(key)], [who], [searches]))
        events = Events(*head, doc, slot, seen.astype(np.float32) * organic, clicks * organic, log_age)  # type: ignore[call-arg]
        self.history.observe(events, documents)
        self.end_time = max(self.end_time, now)

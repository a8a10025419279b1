"""A site's documents as short vectors: small enough for a model file, and quick to fetch."""

from __future__ import annotations

import copy
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl

from clickwise.data.archive import State
from clickwise.personal import _kernels
from clickwise.personal.library import Library, collection_sample, text_of_fields
from clickwise.personal.vectors import UNKNOWN, Rows, TermSpace, Topics, count_row
from clickwise.text.analysis import Analyzer

MAX_ADDED = 50_000
"""Of the documents that are added after training, the latest are kept."""
_KEPT_TERMS = 40
_TOPICS = 48
_MAX_VOCABULARY = 200_000
_NO_TERMS = np.zeros(0, np.int32), np.zeros(0, np.float32)


class Catalogue:
    def __init__(
        self,
        docs: list[str],
        vectors: Rows,
        space: TermSpace,
        terms: list[str],
        language: str,
        fields: list[str],
    ) -> None:
        self.docs, self.space = docs, space
        self._row_of = {doc: row for row, doc in enumerate(docs)}
        self._vectors, self._fields = vectors, fields
        self._term_ids = {term: column for column, term in enumerate(terms)}
        self._analyzer = Analyzer(language)
        self._added: OrderedDict[str, tuple[np.ndarray, np.ndarray]] = OrderedDict()
        self.query_columns = lru_cache(1024)(self._query_columns)

    @classmethod
    def build(
        cls,
        docs: list[str],
        texts: Mapping[str, str],
        collection: Mapping[str, str],
        language: str,
        fields: list[str],
    ) -> Catalogue:
        """Index `docs` by their `texts`.

        Statistics and topics come from `collection` alone, so no vector depends on the other `texts`.
        """
        library = Library.of_collection(collection_sample(collection), language, _TOPICS)
        # Columns are renumbered, commonest first, and the rarest terms of a huge vocabulary are let go.
        kept = np.argsort(-library.frequency, kind="stable")[:_MAX_VOCABULARY]
        column = np.full(len(library.frequency), UNKNOWN, np.int32)
        column[kept] = np.arange(len(kept))
        counts = library.counts._replace(columns=column[library.counts.columns])
        by_column = list(library.term_ids)
        term_ids = {by_column[each]: place for place, each in enumerate(kept.tolist())}

        def counted(doc: str) -> tuple[np.ndarray, np.ndarray]:
            if doc in library.row_of:
                return counts.row(library.row_of[doc])
            if doc not in texts:
                return _NO_TERMS
            terms = library.analyzer.terms(texts[doc])
            # The words of a breaking story are in no earlier text, yet they are what its articles share.
            for term in terms if len(term_ids) < _MAX_VOCABULARY else ():
                term_ids.setdefault(term, len(term_ids))
            return count_row(terms, term_ids)

        rows = Rows.stack([*map(counted, docs), _NO_TERMS])
        new, known, topics = (0, len(term_ids) - len(kept)), library.space, library.space.topics
        space = TermSpace(
            np.pad(known.rarity[kept], new, constant_values=known.unknown_rarity),
            known.unknown_rarity,
            topics
            and Topics(topics.axes, np.pad(topics.axis_row[kept], new, constant_values=-1), topics.centre),
        )
        vectors = space.vectors(rows, np.arange(len(docs)), _KEPT_TERMS)
        return cls(docs, vectors, space, list(term_ids), language, fields)

    def rows(self, docs: Sequence[str]) -> np.ndarray:
        """Each document's row, or -1."""
        row_of = self._row_of.get
        return np.array([row_of(doc, -1) for doc in docs], np.int64)

    def vectors(self, rows: np.ndarray, candidates: Sequence[Any]) -> Rows:
        """The vectors of `rows`. Where a row is -1, its entry of `candidates`, an id or a dict, is used."""
        known = Rows(*_kernels.take_rows(*self._vectors, rows))
        found = ((place, self._other(candidates[place])) for place in (rows < 0).nonzero()[0].tolist())
        others = {place: vector for place, vector in found if vector is not _NO_TERMS}
        if not others:
            return known
        both = Rows.stack([(known.columns, known.values), *others.values()])
        order = np.arange(len(rows))
        order[list(others)] = len(rows) + np.arange(len(others))
        return Rows(*_kernels.take_rows(np.append(known.starts, both.starts[2:]), *both[1:], order))

    def add(self, document: Mapping[str, Any]) -> None:
        doc = document["doc"]
        if doc not in self._row_of and (text := text_of_fields(document, self._fields)):
            self._added.pop(doc, None)
            self._added[doc] = self._vector(text)
            if len(self._added) > MAX_ADDED:
                self._added.popitem(last=False)

    def copy(self) -> Catalogue:
        twin = copy.copy(self)
        twin._added = self._added.copy()
        return twin

    def to_state(self) -> State:
        topics = self.space.topics
        return {
            "docs": pl.DataFrame({"doc": self.docs}, {"doc": pl.String}),
            "vectors": list(self._vectors),
            "terms": pl.DataFrame(
                {"term": list(self._term_ids), "rarity": self.space.rarity},
                {"term": pl.String, "rarity": pl.Float32},
            ),
            "unknown_rarity": self.space.unknown_rarity,
            "topics": topics and [topics.axes.astype(np.float16), topics.axis_row, topics.centre],
            "language": self._analyzer.language,
            "fields": self._fields,
            "added_docs": pl.DataFrame({"doc": list(self._added)}, {"doc": pl.String}),
            "added_vectors": list(Rows.stack([*self._added.values(), _NO_TERMS])),
        }

    @classmethod
    def from_state(cls, state: State) -> Catalogue:
        topics = state["topics"] and Topics(state["topics"][0].astype(np.float32), *state["topics"][1:])
        space = TermSpace(state["terms"]["rarity"].to_numpy(writable=True), state["unknown_rarity"], topics)
        docs, terms = state["docs"]["doc"].to_list(), state["terms"]["term"].to_list()
        catalogue = cls(docs, Rows(*state["vectors"]), space, terms, state["language"], state["fields"])
        added = Rows(*state["added_vectors"])
        catalogue._added.update((doc, added.row(row)) for row, doc in enumerate(state["added_docs"]["doc"]))
        return catalogue

    def _other(self, candidate: Any) -> tuple[np.ndarray, np.ndarray]:
        if type(candidate) is str:
            return self._added.get(candidate, _NO_TERMS)
        if candidate.keys().isdisjoint(self._fields):
            return self._added.get(candidate["doc"], _NO_TERMS)
        return self._added.get(candidate["doc"]) or self._vector(text_of_fields(candidate, self._fields))

    def _vector(self, text: str) -> tuple[np.ndarray, np.ndarray]:
        columns, counts = count_row(self._analyzer.terms(text), self._term_ids)
        _, columns, weights = self.space.vectors(
            Rows(np.array([0, len(columns)]), columns, counts), limit=_KEPT_TERMS
        )
        return columns, weights

    def _query_columns(self, query: str) -> np.ndarray:
        return count_row(self._analyzer.terms(query), self._term_ids)[0]

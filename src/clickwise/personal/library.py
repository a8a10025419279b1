"""Documents in the form in which they are compared, and a page of results put into the same form."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import polars as pl
import polars.selectors as cs
import scipy.sparse as sp

from clickwise.evaluation.lists import starts_of
from clickwise.personal.page_counting import PageCounter
from clickwise.personal.profile_data import ProfileData, count_terms, phrase_ids
from clickwise.personal.vectors import UNKNOWN, Rows, TermSpace
from clickwise.text.analysis import Analyzer, detect_language

Candidate = Mapping[str, Any]

READ_CHARS = 3_000
"""How much of a result's text is read. Its subject shows early, and the cost of a page stays bounded."""
_SAMPLE_DOCUMENTS = 50_000
_BLOCK = 2_000
_TOPIC_DOCUMENTS = 30_000
_NOT_PROSE = ("doc", "url", "published", "page", "query", "user", "session", "time", "sort")


@dataclass(frozen=True)
class Page:
    """A query's results, in the engine's order."""

    query_terms: list[str]
    query_columns: np.ndarray
    counts: Rows
    vectors: Rows
    phrase_starts: np.ndarray
    phrases: np.ndarray
    """The results' pairs of adjacent terms, less those of the query."""
    rows: np.ndarray
    """Each result's row of the library, or -1."""

    def __len__(self) -> int:
        return len(self.rows)


@dataclass(frozen=True)
class Library:
    counts: Rows
    phrase_starts: np.ndarray
    phrases: np.ndarray
    term_ids: Mapping[str, int]
    analyzer: Analyzer
    space: TermSpace
    row_of: Mapping[str, int]
    """The documents that a result can name by id alone."""
    inherited: PageCounter | None = None
    """Of an earlier state of the same documents, since a new counter has every word to analyse again."""

    @classmethod
    def of_profile(cls, data: ProfileData, space: TermSpace, earlier: Library | None = None) -> Library:
        """`earlier` is the library of a state that `data` only adds to."""
        counts, starts, counter = Rows.of(data.counts), data.phrases.indptr.astype(np.int64), None
        if earlier is not None:
            added = enumerate(data.terms[len(earlier.space.rarity) :], len(earlier.space.rarity))
            counter = earlier._counter.with_terms({term: column for column, term in added if term})
        return cls(counts, starts, data.phrases.indices, data.term_ids, data.analyzer, space, {}, counter)

    @classmethod
    def of_collection(
        cls, texts: Mapping[str, str], language: str | None = None, topics: int = 192
    ) -> Library:
        """Index texts by their ids, and find their topics."""
        language = language or detect_language(texts.values())
        analyzer, term_ids = Analyzer(language), dict[str, int]()

        def number(terms: list[str]) -> dict[str, int]:
            return {term: term_ids.setdefault(term, len(term_ids)) for term in terms}

        remaining = map(analyzer.terms, texts.values())
        blocks = [
            count_terms(list(islice(remaining, _BLOCK)), number) for _ in range(len(texts) // _BLOCK + 1)
        ]
        for block, _ in blocks:
            block.resize(block.shape[0], len(term_ids))
        counts, phrases = (sp.vstack(matrices, format="csr") for matrices in zip(*blocks, strict=True))
        space = TermSpace.from_counts(counts, term_ids, language).with_topics(
            counts, topics, _TOPIC_DOCUMENTS
        )
        row_of = {doc: row for row, doc in enumerate(texts)}
        return cls(
            Rows.of(counts),
            phrases.indptr.astype(np.int64),
            phrases.indices,
            term_ids,
            analyzer,
            space,
            row_of,
        )

    @cached_property
    def frequency(self) -> np.ndarray:
        """In how many documents each term occurs."""
        return np.bincount(self.counts.columns, minlength=len(self.space.rarity))

    @cached_property
    def _counter(self) -> PageCounter:
        return self.inherited or PageCounter(self.analyzer, self.term_ids)

    def page(self, query: str, candidates: Sequence[Candidate]) -> Page:
        """A result that the library lacks is read from its own `title` and `text`."""
        rows = [self.row_of.get(candidate["doc"], -1) for candidate in candidates]
        held = [row >= 0 and self.counts.starts[row + 1] > self.counts.starts[row] for row in rows]
        texts = ["" if known else text_of(each) for known, each in zip(held, candidates, strict=True)]
        counts, (starts, pairs) = self._counter.count(texts)
        if any(held):
            counts = Rows.stack(
                [self.counts.row(row) if held[at] else counts.row(at) for at, row in enumerate(rows)]
            )
            phrases = [
                self.phrases[self.phrase_starts[row] : self.phrase_starts[row + 1]]
                if held[at]
                else pairs[starts[at] : starts[at + 1]]
                for at, row in enumerate(rows)
            ]
            starts = starts_of(np.array([len(each) for each in phrases]))
            pairs = np.concatenate(phrases).astype(np.int32, copy=False)
        query_terms = self.analyzer.terms(query)
        query_columns = np.array([self.term_ids.get(term, UNKNOWN) for term in query_terms], np.int32)
        if len(query_terms) > 1:
            pairs[np.isin(pairs, phrase_ids(query_terms))] = -1
        return Page(
            query_terms, query_columns, counts, self.space.vectors(counts), starts, pairs, np.array(rows)
        )


def text_of(candidate: Candidate) -> str:
    """What is known of a result's words: its title, then its text or else its snippet."""
    body = candidate.get("text") or candidate.get("snippet") or ""
    return f"{candidate.get('title') or ''} {body}"[:READ_CHARS]


def with_texts(candidates: Sequence[Candidate], texts: Mapping[str, str]) -> list[Candidate]:
    """The candidates, with a text from `texts` for each that brought none."""
    return [
        {**each, "text": texts[each["doc"]]} if each["doc"] in texts and not each.get("text") else each
        for each in candidates
    ]


def collection_sample(texts: Mapping[str, str]) -> dict[str, str]:
    """As many texts as give good statistics, evenly spread. Any other is read when it is ranked."""
    return dict(islice(texts.items(), 0, None, math.ceil(len(texts) / _SAMPLE_DOCUMENTS) or 1))


def text_fields(documents: pl.DataFrame) -> list[str]:
    """The title, then the other fields of text or of tags, then the text."""
    worded = cs.string(include_categorical=True) | cs.list(cs.string())
    names = documents.select(worded - cs.by_name(_NOT_PROSE, require_all=False)).columns
    return ["title", *(name for name in names if name not in ("title", "text")), "text"]


def text_of_fields(document: Candidate, fields: Sequence[str]) -> str:
    values = filter(None, map(document.get, fields))
    parts = (" ".join(map(str, value)) if isinstance(value, list | tuple) else str(value) for value in values)
    return " ".join(part[:READ_CHARS] for part in parts)[:READ_CHARS]


def texts_by_doc(documents: pl.DataFrame | None) -> dict[str, str]:
    """Every document's `text_fields` as one text, in order of id."""
    if documents is None:
        return {}
    fields = [name for name in text_fields(documents) if name in documents]
    rows = documents.select("doc", *fields).drop_nulls("doc").unique("doc", keep="last").sort("doc")
    return {row["doc"]: text_of_fields(row, fields) for row in rows.iter_rows(named=True)}

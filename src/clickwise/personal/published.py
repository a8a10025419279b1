"""The scorer of Teevan, Dumais and Horvitz (2005): a person's documents as BM25 relevance feedback.

    score(d) = sum over terms i of  tf_i * ln[(r_i + .5)(N - n_i + .5) / ((n_i + .5)(R - r_i + .5))]

The world has N documents, n_i of them with term i; the person has R, r_i of them with the term.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from clickwise.errors import InputError, check_choice
from clickwise.evaluation.lists import list_of_row, starts_of
from clickwise.personal import _kernels
from clickwise.personal.library import READ_CHARS, Candidate, Library
from clickwise.text.analysis import Analyzer

AXES = {
    "matching": ("world", "query"),
    "user": ("all", "recent", "pages", "queries", "explicit", "none"),
    "document": ("full", "snippet"),
    "corpus": ("results", "snippets", "collection"),
    "words": ("all", "near"),
    "terms": ("seen", "literal"),
    "urls": ("site", "graded"),
    "fusion": ("scores", "ranks"),
}
RECENT_SECONDS = 30 * 86_400
_RANGES = {"k1": math.inf, "b": 1.0, "blend": 1.0, "url_boost": 100.0}
_NEAR_TERMS = 5
_SNIPPET_TERMS = 20
_FUSION_OFFSET = 60


@dataclass(frozen=True)
class Published:
    """One setting of every axis. The choices are in `AXES`."""

    matching: str = "query"
    """`query` counts R and r only over the person's documents that hold every term of the query."""
    user: str = "all"
    document: str = "full"
    corpus: str = "results"
    """Where N and n come from: the results' full text, their titles and snippets, or the whole collection."""
    words: str = "all"
    terms: str = "seen"
    """`literal` also sums over terms that the person never met, which it rewards when R is small."""
    k1: float = 1.2
    """Infinite for raw term counts."""
    b: float = 0.75
    blend: float = 0.8
    """The text score's share against the engine's rank."""
    url_boost: float = 0.1
    urls: str = "graded"
    fusion: str = "scores"

    def __post_init__(self) -> None:
        for axis, choices in AXES.items():
            check_choice(axis, getattr(self, axis), choices)
        for axis, highest in _RANGES.items():
            if not 0 <= getattr(self, axis) <= highest:
                raise InputError(f"{axis} must be from 0 to {highest:g}, not {getattr(self, axis)}.")

    @classmethod
    def parse(cls, assignments: Sequence[str]) -> Published:
        """From texts such as `matching=query` and `k1=2`."""
        settings: dict[str, Any] = {}
        for axis, _, value in (text.partition("=") for text in assignments):
            check_choice("axis", axis, [field.name for field in fields(cls)])
            try:
                settings[axis] = float(value) if axis in _RANGES else value
            except ValueError:
                raise InputError(f"{axis} takes a number, as in {axis}=0.5, not {value!r}.") from None
        return cls(**settings)


class Counts(NamedTuple):
    """Documents by terms."""

    matrix: sp.csr_matrix
    term_ids: Mapping[str, int]
    rows: np.ndarray | None = None
    """The documents that count. By default, all."""


class World(NamedTuple):
    """A whole collection's size, and in how many of its documents each term occurs."""

    size: int
    frequencies: Callable[[Iterable[str]], np.ndarray]

    @classmethod
    def of(cls, library: Library) -> World:
        return cls(len(library.row_of), partial(_look_up, library.frequency, library.term_ids))


def feedback_weight(world: float, in_world: Any, own: float, in_own: Any) -> Any:
    """The weight above, from N, n, R and r."""
    return np.log((in_own + 0.5) * (world - in_world + 0.5) / ((in_world + 0.5) * (own - in_own + 0.5)))


def fuse(text: np.ndarray, url_shares: np.ndarray, setting: Published) -> np.ndarray:
    """Blend text scores, given in the engine's order, with that order and the boost for familiar URLs."""
    ranks = np.arange(1, len(text) + 1)
    boost = setting.url_boost * (url_shares > 0 if setting.urls == "site" else url_shares)
    if setting.fusion == "ranks":
        personal_ranks = np.argsort(np.argsort(-text, kind="stable")) + 1
        fused = (1 - setting.blend) / (_FUSION_OFFSET + ranks) + setting.blend / (
            _FUSION_OFFSET + personal_ranks
        )
        return fused + boost / _FUSION_OFFSET
    scaled = (text - text.min()) / (np.ptp(text) or 1.0)
    return (1 - setting.blend) / np.log2(1 + ranks) + setting.blend * scaled + boost


class PublishedPage:
    """One page, ready to be scored under many settings. What settings have in common is counted once."""

    def __init__(
        self,
        query: str,
        candidates: Sequence[Candidate],
        analyzer: Analyzer,
        own: Callable[[str], Counts],
        world: World | None = None,
    ) -> None:
        """`own` gives the person's documents for a value of the `user` axis."""
        self._query = set(analyzer.terms(query))
        self._own, self._world = own, world
        self._terms: dict[str, int] = {}
        full, short = zip(*(self._read(each, analyzer) for each in candidates), strict=True)
        self._texts = {"full": self._coded(full), "snippet": self._coded(short)}
        self._frequencies: dict[tuple[str, str], sp.coo_matrix] = {}
        self._feedback: dict[tuple[str, str], tuple[int, np.ndarray]] = {}
        self._corpora: dict[str, tuple[int, np.ndarray]] = {}

    def text_scores(self, setting: Published) -> np.ndarray:
        """All zero where the person has no document to count."""
        size, in_world = self._corpus(setting.corpus)
        if setting.user == "none":
            weights = np.log(size / np.maximum(in_world, 1))
        else:
            own, in_own = self._own_counts(setting.user, setting.matching)
            summed = in_own > 0 if setting.terms == "seen" else own > 0
            weights = feedback_weight(size, in_world, own, in_own) * summed
        counts = self._counts(setting.document, setting.words)
        tf = counts.data
        if math.isfinite(setting.k1):
            lengths = np.diff(self._texts[setting.document][0])
            norm = setting.k1 * (1 - setting.b + setting.b * lengths / (lengths.mean() or 1))
            tf = tf * (setting.k1 + 1) / (tf + norm[counts.row])
        return np.bincount(counts.row, tf * weights[counts.col], counts.shape[0]).astype(float)

    def _read(self, candidate: Candidate, analyzer: Analyzer) -> tuple[list[str], list[str]]:
        title, text, snippet = (
            analyzer.terms(str(candidate.get(name) or "")[:READ_CHARS])
            for name in ("title", "text", "snippet")
        )
        if not snippet:
            match = next((place for place, term in enumerate(text) if term in self._query), 0)
            snippet = text[max(match - _SNIPPET_TERMS // 2, 0) :][:_SNIPPET_TERMS]
        return title + (text or snippet), title + snippet

    def _coded(self, texts: Sequence[list[str]]) -> tuple[np.ndarray, np.ndarray]:
        codes = [self._terms.setdefault(term, len(self._terms)) for terms in texts for term in terms]
        return starts_of(np.array([len(terms) for terms in texts])), np.array(codes, np.int64)

    def _counts(self, document: str, words: str) -> sp.coo_matrix:
        if (document, words) not in self._frequencies:
            starts, codes = self._texts[document]
            rows = list_of_row(starts)
            if words == "near":
                matches = np.flatnonzero(np.isin(codes, [self._terms.get(term, -1) for term in self._query]))
                around = matches[:, None] + np.arange(-_NEAR_TERMS, _NEAR_TERMS + 1)
                near = np.unique(
                    np.clip(around, starts[rows[matches], None], starts[rows[matches] + 1, None] - 1)
                )
                rows, codes = rows[near], codes[near]
            counts = sp.coo_matrix(
                (np.ones(len(rows)), (rows, codes)), shape=(len(starts) - 1, len(self._terms))
            )
            counts.sum_duplicates()
            self._frequencies[document, words] = counts
        return self._frequencies[document, words]

    def _corpus(self, corpus: str) -> tuple[int, np.ndarray]:
        if corpus not in self._corpora:
            if corpus != "collection":
                counts = self._counts("full" if corpus == "results" else "snippet", "all")
                self._corpora[corpus] = counts.shape[0], np.bincount(counts.col, minlength=len(self._terms))
            elif self._world:
                self._corpora[corpus] = self._world.size, self._world.frequencies(self._terms)
            else:
                raise InputError(
                    "corpus=collection needs an index from `clickwise index`. Here, use corpus=results."
                )
        return self._corpora[corpus]

    def _own_counts(self, user: str, matching: str) -> tuple[int, np.ndarray]:
        if (user, matching) not in self._feedback:
            matrix, term_ids, rows = self._own(user)
            required = np.array(
                [term_ids.get(term, -1) for term in self._query if matching == "query"], np.int32
            )
            rows = np.arange(matrix.shape[0]) if rows is None else rows
            frequency = np.zeros(matrix.shape[1], np.int32)
            size = _kernels.count_matching(matrix.indptr, matrix.indices, rows, required, frequency)
            self._feedback[user, matching] = size, _look_up(frequency, term_ids, self._terms)
        return self._feedback[user, matching]


def _look_up(frequency: np.ndarray, term_ids: Mapping[str, int], terms: Iterable[str]) -> np.ndarray:
    """The frequency of each term, or 0 if the vocabulary lacks it."""
    columns = np.array([term_ids.get(term, -1) for term in terms], np.int64)
    counts = np.zeros(len(columns))
    counts[columns >= 0] = frequency[columns[columns >= 0]]
    return counts

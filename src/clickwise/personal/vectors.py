"""Documents as tf-idf vectors and as mixtures of latent topics."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from clickwise.evaluation.lists import starts_of
from clickwise.personal import _kernels
from clickwise.personal.common_words import common_terms

KEPT_TERMS = 100
"""A vector keeps its heaviest terms, so that long documents cost no more than short ones."""
UNKNOWN = np.iinfo(np.int32).max
"""The column of every term that the vocabulary lacks."""
MIN_TOPIC_DOCUMENTS = 500

# Every collection is padded with imagined documents of everyday prose. Without them, a person whose ten
# notes are all about sailing would have "sailing" taken for a word of no interest.
_IMAGINED_DOCUMENTS = 1000
_COMMON_SHARE = 0.3
_RARITY_POWER = 1.5
_TOPIC_TERMS = 20_000
_ROWS_PER_BLOCK = 10_000


class Rows(NamedTuple):
    """A sparse matrix by rows, without the checks that make SciPy's slow to build for one page."""

    starts: np.ndarray
    columns: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, matrix: sp.csr_matrix) -> Rows:
        return cls(matrix.indptr.astype(np.int64), matrix.indices, matrix.data)

    @classmethod
    def stack(cls, rows: Sequence[tuple[np.ndarray, np.ndarray]]) -> Rows:
        columns, values = zip(*rows, strict=True)
        starts = starts_of(np.fromiter(map(len, columns), np.int64, len(rows)))
        return cls(starts, np.concatenate(columns), np.concatenate(values))

    def row(self, row: int) -> tuple[np.ndarray, np.ndarray]:
        span = slice(self.starts[row], self.starts[row + 1])
        return self.columns[span], self.values[span]

    def matrix(self, width: int) -> sp.csr_matrix:
        return sp.csr_matrix((self.values, self.columns, self.starts), shape=(len(self.starts) - 1, width))


def count_row(terms: Sequence[str], term_ids: Mapping[str, int]) -> tuple[np.ndarray, np.ndarray]:
    """One row of term counts."""
    counted = Counter(terms)
    columns = np.array([term_ids.get(term, UNKNOWN) for term in counted], np.int32)
    return columns, np.fromiter(counted.values(), np.float32, len(counted))


@dataclass(frozen=True)
class Topics:
    """The main axes of a collection's vectors (latent semantic analysis), widest first."""

    axes: np.ndarray
    axis_row: np.ndarray
    """Per term: its row of `axes`, or -1."""
    centre: np.ndarray
    """Where the average document lies. What all documents share says nothing of a person."""

    def place(self, vectors: Rows) -> np.ndarray:
        """Each vector's offset from the centre; zero for one that has no term with a topic."""
        return _kernels.project(*vectors, self.axes, self.axis_row, self.centre)


@dataclass(frozen=True)
class TermSpace:
    """What a collection says of terms: how rare each is and, if it is large enough, which go together."""

    rarity: np.ndarray
    unknown_rarity: float
    topics: Topics | None = None

    @classmethod
    def from_counts(cls, counts: sp.csr_matrix, term_ids: Mapping[str, int], language: str) -> TermSpace:
        frequency = document_frequency(counts) + 1.0
        common = [term_ids[term] for term in common_terms(language) if term in term_ids]
        frequency[common] += _COMMON_SHARE * _IMAGINED_DOCUMENTS
        size = counts.shape[0] + _IMAGINED_DOCUMENTS
        rarity = np.log(size / frequency) ** _RARITY_POWER
        # Among unknown terms are the common ones that this collection happens to lack.
        return cls(rarity.astype(np.float32), float(np.log(size / 10) ** _RARITY_POWER))

    def with_topics(self, counts: sp.csr_matrix, most_topics: int, most_documents: int) -> TermSpace:
        """Add the topics of an even sample of the documents."""
        size = min(counts.shape[0], most_documents)
        if size < MIN_TOPIC_DOCUMENTS:
            return self
        sample = np.linspace(0, counts.shape[0] - 1, size).astype(np.int64)
        matrix = self.vectors(Rows.of(counts), sample).matrix(len(self.rarity))
        return TermSpace(self.rarity, self.unknown_rarity, _find_topics(matrix, min(most_topics, size // 10)))

    def vectors(self, counts: Rows, rows: np.ndarray | None = None, limit: int = KEPT_TERMS) -> Rows:
        rows = np.arange(len(counts.starts) - 1) if rows is None else rows
        return Rows(*_kernels.weigh(*counts, rows, self.rarity, self.unknown_rarity, limit))


def document_frequency(counts: sp.csr_matrix) -> np.ndarray:
    """In how many documents each term occurs."""
    frequency = np.zeros(counts.shape[1])
    # Counting widens the columns to 64 bits, so a block at a time keeps the peak of memory down.
    for block in np.split(counts.indices, counts.indptr[_ROWS_PER_BLOCK:-1:_ROWS_PER_BLOCK]):
        frequency += np.bincount(block, minlength=counts.shape[1])
    return frequency


def _find_topics(matrix: sp.csr_matrix, wanted: int) -> Topics | None:
    """Randomised subspace iteration (Halko, Martinsson and Tropp 2011), with a fixed seed."""
    from scipy import linalg

    frequency = document_frequency(matrix)
    terms = np.argsort(-frequency, kind="stable")[: min(_TOPIC_TERMS, np.count_nonzero(frequency > 1))]
    wanted = min(wanted, len(terms) // 4)
    if wanted < 4:
        return None
    matrix = matrix[:, terms]
    basis = np.random.default_rng(0).standard_normal((len(terms), wanted + 10), dtype=np.float32)
    for _ in range(3):
        basis = linalg.lu(matrix.T @ (matrix @ basis), permute_l=True, overwrite_a=True)[0]
    basis = linalg.qr(matrix.T @ (matrix @ basis), mode="economic", overwrite_a=True)[0]
    places = matrix @ basis
    rotation = np.linalg.eigh(places.T @ places)[1][:, ::-1][:, :wanted]
    axis_row = np.full(len(frequency), -1, np.int32)
    axis_row[terms] = np.arange(len(terms))
    # A model file holds the axes at half precision. Rounding now keeps scores the same once it is loaded.
    axes = (basis @ rotation).astype(np.float16, order="C").astype(np.float32)
    return Topics(axes, axis_row, places.mean(axis=0) @ rotation)

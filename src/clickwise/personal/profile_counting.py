"""Texts to sparse counts of their terms and phrases."""

import zlib
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import count, islice
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

from clickwise.text.analysis import Analyzer, words

PHRASE_COLUMNS = 2**20
PHRASE_TERMS = 128
"""A document's phrases come from its first terms only."""


class TermCounter:
    """Counts batch after batch. Each occurrence costs one look-up; each distinct word is analysed once.

    `number` gives columns to the terms that are kept, and is asked about each only once. With no analyzer,
    each text is a list of terms already.
    """

    def __init__(self, analyzer: Analyzer | None, number: Callable[[list[str]], Sequence[int]]) -> None:
        self._split: Callable[[Any], Iterable[str]] = words if analyzer else iter
        self._term: Callable[[str], str] = analyzer.term if analyzer else str
        self._number = number
        self._word_ids: defaultdict[str, int] = defaultdict(count().__next__)
        # By word id. The hash and the column are those of the word's term, which is "" for a stop word.
        self._terms: list[str] = []
        self._term_of = np.empty(0, np.int64)
        self._hashes = np.empty(0, np.uint64)
        self._columns = np.empty(0, np.int64)
        self._first_word = {"": -1}

    def __len__(self) -> int:
        return len(self._terms)

    def count(self, texts: Iterable[Any], most_terms: int | None = None) -> tuple[csr_matrix, csr_matrix]:
        """Term counts and phrases, a row per text.

        With `most_terms`, a text keeps only its commonest terms, the earlier ones among equals.
        """
        rows, tokens, size = self._tokens(texts)
        lengths = np.bincount(rows, minlength=size)
        second = phrase_ends(rows, lengths)
        pairs = rows[second], pair_columns(self._hashes[tokens[second - 1]], self._hashes[tokens[second]])
        phrases = csr_matrix((np.ones(len(second), np.uint8), pairs), shape=(size, PHRASE_COLUMNS))
        phrases.data[:] = 1

        counts = np.ones(len(tokens), np.float32)
        if most_terms is not None and lengths.max(initial=0) > most_terms:
            rows, tokens, counts = _commonest(rows, tokens, most_terms)
        unnumbered = np.unique(tokens[self._columns[tokens] < 0])
        self._columns[unnumbered] = self._number(list(map(self._terms.__getitem__, unnumbered.tolist())))
        shape = (size, self._columns.max(initial=-1) + 1)
        return csr_matrix((counts, (rows, self._columns[tokens])), shape=shape), phrases

    def _tokens(self, texts: Iterable[Any]) -> tuple[np.ndarray, np.ndarray, int]:
        """Each term's row, and the id of the first word that had it; then the number of rows."""
        word_ids, ends, id_of = array("q"), [0], self._word_ids.__getitem__
        for text in texts:
            word_ids.extend(map(id_of, self._split(text)))
            ends.append(len(word_ids))
        known = len(self._terms)
        new = list(map(self._term, islice(self._word_ids, known, None)))
        self._terms += new
        firsts = np.fromiter(map(self._first_word.setdefault, new, count(known)), np.int64, len(new))
        self._term_of = np.concatenate([self._term_of, firsts])
        self._hashes = np.concatenate([self._hashes, _hashes(new)])
        self._columns = np.concatenate([self._columns, np.full(len(new), -1)])
        tokens = self._term_of[np.asarray(word_ids)]
        rows = np.repeat(np.arange(len(ends) - 1), np.diff(ends))
        return rows[tokens >= 0], tokens[tokens >= 0], len(ends) - 1


def phrase_ends(rows: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The tokens that are the second of a phrase."""
    place = np.arange(len(rows)) - (np.cumsum(lengths) - lengths)[rows]
    return np.flatnonzero((place > 0) & (place < PHRASE_TERMS))


def phrase_ids(terms: Sequence[str]) -> np.ndarray:
    """The column of each pair of adjacent terms, in order. Stored profiles depend on this hash."""
    hashes = _hashes(terms)
    return pair_columns(hashes[:-1], hashes[1:]).astype(np.int32)


def _commonest(rows: np.ndarray, tokens: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    cells, first, counts = np.unique(rows << 32 | tokens, return_index=True, return_counts=True)
    rows, tokens = cells >> 32, cells & 0xFFFFFFFF
    order = np.lexsort((first, -counts, rows))
    kept = order[np.arange(len(order)) - np.searchsorted(rows, rows) < most]
    return rows[kept], tokens[kept], counts[kept].astype(np.float32)


def _hashes(terms: Sequence[str]) -> np.ndarray:
    return np.fromiter(map(zlib.crc32, map(str.encode, terms)), np.uint64, len(terms))


def pair_columns(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    mixed = (first << np.uint64(32) | second) * np.uint64(0x9E3779B97F4A7C15)
    return (mixed >> np.uint64(44)).astype(np.int64)

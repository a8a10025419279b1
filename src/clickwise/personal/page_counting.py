"""The terms and phrases of a page of results, counted without a Python object for each word."""

from __future__ import annotations

import copy
import zlib
from collections.abc import Mapping, Sequence

import numpy as np

from clickwise.personal import _word_kernels
from clickwise.personal.profile_counting import pair_columns, phrase_ends
from clickwise.personal.vectors import UNKNOWN, Rows
from clickwise.text.analysis import Analyzer, spaced_words

_SLOTS = 2**19


class PageCounter:
    """Counts texts under a vocabulary, and analyses only words that it has not met. Threads may share it.

    A word's *code* is its term's column and hash packed in one number, or -1 for a stop word.
    """

    def __init__(self, analyzer: Analyzer, term_ids: Mapping[str, int]) -> None:
        self._term, self._term_ids = analyzer.term, term_ids
        # A slot holds a code, and that code XOR its word's hash. If two threads write one slot at once,
        # the halves do not fit each other, and it counts as empty.
        self._met = np.zeros((_SLOTS, 2), np.int64)
        self._later_columns: dict[int, int] = {}

    def with_terms(self, terms: Mapping[str, int]) -> PageCounter:
        """For the vocabulary after a few terms joined it. It shares the words that this one has met."""
        later = copy.copy(self)
        later._later_columns = self._later_columns | {_hash(term): column for term, column in terms.items()}
        return later

    def count(self, texts: Sequence[str]) -> tuple[Rows, tuple[np.ndarray, np.ndarray]]:
        """The counts of the texts' terms; then the starts and ids of their phrases."""
        rows, codes = self._codes(texts)
        rows, codes = rows[codes >= 0], codes[codes >= 0]
        hashes, every_row = codes & 0xFFFFFFFF, np.arange(len(texts) + 1)
        # Unknown terms share a column, so it is their hashes that tell them apart.
        counts = _word_kernels.count_repeats(rows.searchsorted(every_row), hashes)
        first = np.flatnonzero(counts)
        columns = (codes[first] >> 32).astype(np.int32)
        if self._later_columns:
            unknown = np.flatnonzero(columns == UNKNOWN)
            columns[unknown] = [
                self._later_columns.get(each, UNKNOWN) for each in hashes[first[unknown]].tolist()
            ]
        second = phrase_ends(rows, np.bincount(rows, minlength=len(texts)))
        pairs = pair_columns(hashes[second - 1].astype(np.uint64), hashes[second].astype(np.uint64))
        return (
            Rows(rows[first].searchsorted(every_row), columns, counts[first]),
            (rows[second].searchsorted(every_row), pairs.astype(np.int32)),
        )

    def _codes(self, texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """The text and the code of every word."""
        data = "".join([spaced_words(text) + "\n" for text in texts]).encode()
        rows, begins, ends, hashes = _word_kernels.find_words(np.frombuffer(data, np.uint8))
        codes, checks = self._met.take(hashes & (_SLOTS - 1), axis=0).T
        unmet = np.flatnonzero(codes ^ checks != hashes)
        new, first, which = np.unique(hashes[unmet], return_index=True, return_inverse=True)
        spans = zip(begins[unmet[first]].tolist(), ends[unmet[first]].tolist(), strict=True)
        found = np.array([self._code(data[begin:end].decode()) for begin, end in spans], np.int64)
        self._met[new & (_SLOTS - 1)] = np.column_stack([found, found ^ new])
        codes[unmet] = found[which]
        return rows, codes

    def _code(self, word: str) -> int:
        term = self._term(word)
        return self._term_ids.get(term, UNKNOWN) << 32 | _hash(term) if term else -1


def _hash(term: str) -> int:
    return zlib.crc32(term.encode())

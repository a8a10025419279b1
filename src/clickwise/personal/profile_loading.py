"""From the stored profile to `ProfileData`, reading only the new rows where that is enough."""

import sqlite3
import threading
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

from clickwise.personal.profile_data import PHRASE_COLUMNS, ProfileData
from clickwise.personal.profile_store import ProfileStore

_BATCH_ROWS = 2_000
_TYPES = {
    **{"ids": np.int64, "times": np.float64, "visits": np.int32, "kinds": np.uint8},
    **{"term_ends": np.int32, "terms": np.int32, "counts": np.float32},
    **{"phrase_ends": np.int32, "phrases": np.int32, "ones": np.uint8},
}


class _Growing:
    """An array with room at its end. Views of it that were handed out never change."""

    def __init__(self, dtype: Any) -> None:
        self._buffer = np.empty(0, dtype)
        self.size = 0

    def reserve(self, more: int) -> None:
        if self.size + more > len(self._buffer):
            # Room that was never written to costs no memory.
            bigger = np.empty(int(1.25 * (self.size + more)) + 64, self._buffer.dtype)
            bigger[: self.size] = self.view()
            self._buffer = bigger

    def extend(self, values: Any) -> None:
        self.reserve(len(values))
        self._buffer[self.size : self.size + len(values)] = values
        self.size += len(values)

    def view(self) -> np.ndarray:
        return self._buffer[: self.size]


class ProfileLoader:
    def __init__(self, store: ProfileStore) -> None:
        self._store = store
        self._lock = threading.Lock()
        self._data: ProfileData | None = None
        self._arrays: dict[str, _Growing] = {}

    def load(self) -> ProfileData:
        with self._lock, self._store.reading() as db:
            revision, erasures = self._store.meta("revision"), self._store.meta("erasures")
            if self._data is None or self._data.revision != revision:
                # If reading fails halfway, the next call starts afresh.
                earlier, self._data = (
                    self._data if self._data and self._data.erasures == erasures else None,
                    None,
                )
                self._data = self._read(db, earlier, revision, erasures)
            return self._data

    def _read(
        self, db: sqlite3.Connection, earlier: ProfileData | None, revision: int, erasures: int
    ) -> ProfileData:
        if earlier is None:
            self._arrays = {name: _Growing(dtype) for name, dtype in _TYPES.items()}
            self._arrays["term_ends"].extend([0])
            self._arrays["phrase_ends"].extend([0])
        docs, urls = (list(earlier.docs), list(earlier.urls)) if earlier else ([], [])
        after = int(earlier.ids[-1]) if earlier else 0
        sizes = "SELECT total(length(terms)) / 4, total(length(phrases)) / 4 FROM documents WHERE id > ?"
        cells, pairs = db.execute(sizes, [after]).fetchone()
        for name, more in (("terms", cells), ("counts", cells), ("phrases", pairs), ("ones", pairs)):
            self._arrays[name].reserve(int(more))
        rows = db.execute(
            "SELECT doc, url, id, time, length(times) / 8, kind, terms, counts, phrases "
            "FROM documents WHERE id > ? ORDER BY id",
            [after],
        )
        while batch := rows.fetchmany(_BATCH_ROWS):
            new_docs, new_urls, *columns = zip(*batch, strict=True)
            docs += new_docs
            urls += [doc if url == doc else url for doc, url in zip(new_docs, new_urls, strict=True)]
            self._append(*columns)
        terms, term_ids = _vocabulary(db, earlier)
        view = {name: array.view() for name, array in self._arrays.items()}
        return ProfileData(
            counts=_matrix(view["counts"], view["terms"], view["term_ends"], len(terms)),
            phrases=_matrix(view["ones"], view["phrases"], view["phrase_ends"], PHRASE_COLUMNS),
            terms=terms,
            term_ids=term_ids,
            ids=view["ids"],
            times=view["times"],
            visits=view["visits"],
            kinds=view["kinds"],
            urls=urls,
            docs=docs,
            analyzer=self._store.analyzer,
            revision=revision,
            erasures=erasures,
        )

    def _append(self, *columns: tuple[Any, ...]) -> None:
        ids, times, visits, kinds, terms, counts, phrases = columns
        arrays = self._arrays
        arrays["ids"].extend(ids)
        arrays["times"].extend(np.array(times, dtype=np.float64))
        arrays["visits"].extend(np.maximum(visits, 1))
        arrays["kinds"].extend(kinds)
        for name, ends, blobs in (("terms", "term_ends", terms), ("phrases", "phrase_ends", phrases)):
            arrays[ends].extend(arrays[name].size + np.cumsum(list(map(len, blobs))) // 4)
            arrays[name].extend(np.frombuffer(b"".join(blobs), "<i4"))
        arrays["counts"].extend(np.frombuffer(b"".join(counts), "<u2"))
        arrays["ones"].extend(np.ones(arrays["phrases"].size - arrays["ones"].size, np.uint8))


def _vocabulary(db: sqlite3.Connection, earlier: ProfileData | None) -> tuple[list[str], dict[str, int]]:
    terms, term_ids = (earlier.terms, earlier.term_ids) if earlier else ([], {})
    width = db.execute("SELECT coalesce(max(id), 0) + 1 FROM terms").fetchone()[0]
    if width > len(terms):
        new = db.execute("SELECT id, term FROM terms WHERE id >= ?", [len(terms)])
        terms, term_ids = terms + [""] * (width - len(terms)), term_ids.copy()
        for column, term in new:
            terms[column] = term
            term_ids[term] = column
    return terms, term_ids


def _matrix(values: np.ndarray, columns: np.ndarray, ends: np.ndarray, width: int) -> csr_matrix:
    matrix = csr_matrix((values, columns, ends), shape=(len(ends) - 1, width), copy=False)
    matrix.has_canonical_format = True
    return matrix

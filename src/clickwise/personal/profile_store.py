"""The profile on disk: one SQLite file that only its owner can read."""

import hashlib
import json
import os
import shutil
import sqlite3
import threading
from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import filterfalse
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

from clickwise.errors import ClickwiseError, InputError
from clickwise.personal.profile_counting import TermCounter
from clickwise.personal.profile_privacy import without_secrets
from clickwise.personal.sources.base import KINDS, MAX_TEXT_CHARS, Record, valid_text
from clickwise.text.analysis import Analyzer, detect_language

FILE_NAME = "profile.sqlite"
FORMAT_VERSION = 1
MOST_TERMS = 200
EXCERPT_CHARS = 300
_APPLICATION_ID = int.from_bytes(b"CWpf")
_WAIT_SECONDS = 30
_REMEMBERED_WORDS = 400_000
_PRAGMAS = (
    "journal_mode = WAL",
    "synchronous = FULL",
    "secure_delete = ON",
    "temp_store = MEMORY",
    "cache_size = -16000",
)

_SCHEMA = """
CREATE TABLE meta (name TEXT PRIMARY KEY, value);
CREATE TABLE sources (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT UNIQUE, options TEXT, updated REAL);
-- Files that were read to the end. Their paths are hashed, since a row outlives a forgotten document.
CREATE TABLE units (origin BLOB PRIMARY KEY, source INTEGER, stamp TEXT) WITHOUT ROWID;
CREATE TABLE terms (id INTEGER PRIMARY KEY, term TEXT UNIQUE);
-- The blobs are little-endian arrays: float64 times, int32 terms, uint16 counts and int32 phrases.
CREATE TABLE documents (
    id INTEGER PRIMARY KEY AUTOINCREMENT, source INTEGER, origin TEXT, key TEXT, stamp TEXT, kind INTEGER,
    doc TEXT, url TEXT, site TEXT, time REAL, times BLOB, downloaded INTEGER DEFAULT 0,
    terms BLOB, counts BLOB, phrases BLOB, title TEXT, excerpt TEXT, query TEXT, detail TEXT,
    UNIQUE (origin, key)
);
CREATE TABLE site_rules (site TEXT PRIMARY KEY, rule TEXT);
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT, learned INTEGER);
-- What must not come back. Names are hashed, and a null matches anything.
CREATE TABLE forgotten (source BLOB, site BLOB, doc BLOB, since REAL, before REAL)
"""


class ProfileError(ClickwiseError):
    """A profile is damaged, busy, or on a disk that is full."""


class ProfileStore:
    """Transactions on the file, and the rows that documents become. Threads take turns on one connection."""

    def __init__(self, folder: Path, *, create: bool, language: str | None) -> None:
        self.folder = folder
        self._lock = threading.RLock()
        self._analyzer = Analyzer(language or "english")
        _claim(folder, create)
        with self._explaining():
            self._db = sqlite3.connect(
                folder / FILE_NAME, _WAIT_SECONDS, isolation_level=None, check_same_thread=False
            )
        try:
            self._prepare(language)
        except BaseException:
            self._db.close()
            raise

    def _prepare(self, language: str | None) -> None:
        for pragma in _PRAGMAS:
            self.rows(f"PRAGMA {pragma}")
        if not self.rows("SELECT 1 FROM sqlite_master"):
            with self.writing() as db:
                if not self.rows("SELECT 1 FROM sqlite_master"):
                    for statement in _SCHEMA.split(";"):
                        db.execute(statement)
                    start = {
                        "revision": 0,
                        "erasures": 0,
                        "unscrubbed": 0,
                        "scrubs": 0,
                        "salt": os.urandom(16),
                        "language": None,
                    }
                    db.executemany("INSERT INTO meta VALUES (?, ?)", start.items())
                    db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
                    db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        if self.rows("PRAGMA application_id") != [(_APPLICATION_ID,)]:
            raise InputError(f"{self.folder / FILE_NAME} is not a clickwise profile. Choose another folder.")
        if self.rows("PRAGMA user_version")[0][0] > FORMAT_VERSION:
            raise InputError(
                f"The profile in {self.folder} was made by a newer clickwise. Upgrade to open it."
            )
        self._salt = self.meta("salt")
        if language is not None and self._settle_language(language) != language:
            raise InputError(
                f"The profile in {self.folder} is stemmed as {self.meta('language')}. "
                f"Use a new folder for {language}."
            )
        # A full disk must not keep the profile from being read. The next opening tries again.
        with suppress(ProfileError):
            self.finish_erasing()

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def rows(self, sql: str, *parameters: Any) -> list[Any]:
        with self._lock, self._explaining():
            return self._db.execute(sql, parameters).fetchall()

    def meta(self, name: str) -> Any:
        return self.rows("SELECT value FROM meta WHERE name = ?", name)[0][0]

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """Everything read in the block comes from one moment."""
        with self._transaction("BEGIN") as db:
            yield db

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """Everything written in the block is on disk when it ends, or none of it is."""
        with self._transaction("BEGIN IMMEDIATE") as db:
            yield db

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[sqlite3.Connection]:
        with self._lock, self._explaining():
            if self._db.in_transaction:
                yield self._db
                return
            self._db.execute(begin)
            try:
                yield self._db
                self._db.commit()
            finally:
                self._db.rollback()

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            code = getattr(error, "sqlite_errorname", "")
            if code.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
                fix = "Delete that folder and add your sources again."
            elif code.startswith("SQLITE_BUSY"):
                fix = "Try again when the other program that uses it is done."
            else:
                fix = "Check that the folder is yours and that its disk has room."
            raise ProfileError(f"The profile in {self.folder} cannot be used: {error}. {fix}") from error

    @property
    def analyzer(self) -> Analyzer:
        language = self.meta("language") or "english"
        if self._analyzer.language != language:
            self._analyzer = Analyzer(language)
        return self._analyzer

    def _settle_language(self, language: str) -> str:
        with self.writing() as db:
            if db.execute(
                "UPDATE meta SET value = ? WHERE name = 'language' AND value IS NULL", [language]
            ).rowcount:
                self.changed(erased=True)
            return self.meta("language")

    def hashed(self, name: str) -> bytes:
        return hashlib.blake2b(name.encode(errors="replace"), key=self._salt, digest_size=16).digest()

    def scratch(self) -> Path:
        """A private folder for copies of browsers' files. `sweep` clears what a killed import left."""
        (folder := self.folder / "scratch").mkdir(mode=0o700, exist_ok=True)
        return folder

    def sweep(self) -> None:
        shutil.rmtree(self.folder / "scratch", ignore_errors=True)

    def changed(self, *, erased: bool = False) -> None:
        """Tell readers to look again: at new rows only, or at everything if any was changed or removed."""
        self.rows(
            "UPDATE meta SET value = value + 1 WHERE name = 'revision' OR (? AND name = 'erasures')", erased
        )

    def source_id(self, name: str) -> int:
        with self.writing() as db:
            db.execute("INSERT OR IGNORE INTO sources (name) VALUES (?)", [name])
            return self.rows("SELECT id FROM sources WHERE name = ?", name)[0][0]

    def put(
        self, source: int, records: Sequence[tuple[str, Record]], vocabulary: "Vocabulary | None" = None
    ) -> None:
        """Store (origin, record) pairs, each in place of any with its key. Secrets are taken out here."""
        if not records:
            return
        titles = [valid_text(without_secrets(record.title[:EXCERPT_CHARS])).strip() for _, record in records]
        texts = [without_secrets(record.text[:MAX_TEXT_CHARS]) for _, record in records]
        with self.writing() as db:
            if self.meta("language") is None:
                self._settle_language(detect_language(map("{} {}".format, titles[:100], texts)))
            counts, phrases = (vocabulary or Vocabulary(self)).count(map("{}\n{}".format, titles, texts))
            blobs = zip(
                _split(counts.indices.astype("<i4"), counts.indptr),
                _split(np.minimum(counts.data, 65535).astype("<u2"), counts.indptr),
                _split(phrases.indices.astype("<i4"), phrases.indptr),
                strict=True,
            )
            keys = [(origin, record.key) for origin, record in records]
            replaced = db.executemany("DELETE FROM documents WHERE origin = ? AND key = ?", keys).rowcount
            db.executemany(
                "INSERT OR REPLACE INTO documents "
                "(source, origin, key, stamp, kind, doc, url, site, time, times, "
                f"terms, counts, phrases, title, excerpt, query, detail) VALUES ({', '.join('?' * 17)})",
                (
                    (
                        *(source, origin, record.key, record.stamp, KINDS.index(record.kind), record.doc),
                        *(record.url, record.site, max(record.times, default=None), pack_times(record.times)),
                        *(*blob, title, _excerpt(text), record.query, record.detail),
                    )
                    for (origin, record), blob, title, text in zip(records, blobs, titles, texts, strict=True)
                ),
            )
            self.changed(erased=replaced > 0)

    def set_times(self, times: dict[int, Sequence[float]]) -> None:
        """Change when documents were visited, by their ids."""
        with self.writing() as db:
            rows = [(max(each, default=None), pack_times(each), id_) for id_, each in times.items()]
            if db.executemany("UPDATE documents SET time = ?, times = ? WHERE id = ?", rows).rowcount > 0:
                self.changed(erased=True)

    def remove(self, ids: Sequence[int]) -> None:
        """Delete documents. Their words stay in the file until `finish_erasing` or the next opening."""
        with self.writing() as db:
            if db.executemany("DELETE FROM documents WHERE id = ?", [(id_,) for id_ in ids]).rowcount > 0:
                db.execute("UPDATE meta SET value = 1 WHERE name = 'unscrubbed'")
                self.changed(erased=True)

    def finish_erasing(self) -> None:
        if self.meta("unscrubbed"):
            self.scrub()

    def scrub(self) -> None:
        """Drop the words that no document uses, and leave no trace of anything deleted on disk."""
        self.sweep()
        with self.writing() as db:
            used = np.zeros(self.rows("SELECT coalesce(max(id), 0) + 1 FROM terms")[0][0], dtype=bool)
            blobs = db.execute("SELECT terms FROM documents")
            while batch := blobs.fetchmany(5_000):
                used[np.frombuffer(b"".join(row[0] for row in batch), "<i4")] = True
            unused = json.dumps(np.flatnonzero(~used).tolist())
            if db.execute(
                "DELETE FROM terms WHERE id IN (SELECT value FROM json_each(?))", [unused]
            ).rowcount:
                self.changed(erased=True)
            db.execute("UPDATE meta SET value = value + 1 WHERE name IN ('unscrubbed', 'scrubs')")
        # secure_delete zeroes deleted rows, but not the stale copies left when pages were rebalanced.
        self.rows("VACUUM")
        if self.rows("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]:
            raise ProfileError(
                f"Another program is holding the profile in {self.folder}, "
                "so deleted data is still in its journal. "
                "Close that program and run the command again."
            )
        self.rows("UPDATE meta SET value = 0 WHERE name = 'unscrubbed'")


class Vocabulary:
    """Counts terms under their stored columns, inside a write. An import keeps one across its batches."""

    def __init__(self, store: ProfileStore) -> None:
        self._store = store
        self._counter: TermCounter | None = None
        self._scrubs = None

    def count(self, texts: Iterable[str]) -> tuple[csr_matrix, csr_matrix]:
        # Scrubbing drops terms, perhaps from another process.
        scrubs = self._store.meta("scrubs")
        if self._counter is None or scrubs != self._scrubs or len(self._counter) > _REMEMBERED_WORDS:
            self._counter, self._scrubs = TermCounter(self._store.analyzer, self._columns), scrubs
        return self._counter.count(texts, MOST_TERMS)

    def _columns(self, terms: list[str]) -> list[int]:
        rows = self._store.rows
        ordered = sorted(terms)
        lookup = "SELECT term, terms.id FROM json_each(?) CROSS JOIN terms ON term = value"
        columns = dict(rows(lookup, json.dumps(ordered)))
        new = list(filterfalse(columns.__contains__, ordered))
        first = rows("SELECT coalesce(max(id), 0) + 1 FROM terms")[0][0]
        rows("INSERT INTO terms SELECT ? + key, value FROM json_each(?)", first, json.dumps(new))
        columns.update(zip(new, range(first, first + len(new)), strict=True))
        return list(map(columns.__getitem__, terms))


def pack_times(times: Sequence[float]) -> bytes:
    return array("d", times).tobytes()


def unpack_times(blob: bytes) -> list[float]:
    return array("d", blob).tolist()


def _split(values: np.ndarray, offsets: np.ndarray) -> Iterator[bytes]:
    data, bounds = values.tobytes(), (offsets * values.itemsize).tolist()
    return map(data.__getitem__, map(slice, bounds, bounds[1:]))


def _excerpt(text: str) -> str:
    start = " ".join(text[: 2 * EXCERPT_CHARS].split())
    if len(start) > EXCERPT_CHARS:
        start = start[:EXCERPT_CHARS].rpartition(" ")[0] or start[:EXCERPT_CHARS]
    return valid_text(start)


def _claim(folder: Path, create: bool) -> None:
    """Make sure that the file exists and is private. SQLite gives its side files the same mode."""
    file = folder / FILE_NAME
    if not file.exists():
        if not create:
            raise InputError(f"There is no profile in {folder}. Start one with: clickwise profile add PATH")
        if folder.exists() and (
            not folder.is_dir() or any(FILE_NAME not in path.name for path in folder.iterdir())
        ):
            raise InputError(f"{folder} exists and is not a profile. Choose a new or empty folder.")
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        file.touch(mode=0o600)
    for path, mode in ((folder, 0o700), (file, 0o600)):
        if path.stat().st_mode & 0o077:
            path.chmod(mode)

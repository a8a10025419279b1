"""What the service's store holds: one SQLite file with a row per page, per click and per document."""

import secrets
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from clickwise.errors import ClickwiseError, InputError

FORMAT_VERSION = 1
EVENTS_FILE = "events.sqlite"
BUSY_SECONDS = 20
_APPLICATION_ID = int.from_bytes(b"clkw")

_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS pages (
    page TEXT PRIMARY KEY, time REAL NOT NULL, query TEXT NOT NULL, user TEXT, session TEXT, model TEXT,
    sort TEXT, experiment TEXT, offset INTEGER NOT NULL, context TEXT, shown TEXT NOT NULL, ranking TEXT
);
CREATE TABLE IF NOT EXISTS clicks (
    page TEXT, doc TEXT, time REAL NOT NULL, dwell REAL, conversion INTEGER NOT NULL, PRIMARY KEY (page, doc)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS votes (
    page TEXT, doc TEXT, time REAL NOT NULL, vote INTEGER NOT NULL, PRIMARY KEY (page, doc)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS documents (doc TEXT PRIMARY KEY, fields TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS notes (name TEXT PRIMARY KEY, value);
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""

# A list of results, by column: `doc` and `engine_rank`, and where they apply `score`, `pinned`,
# `planned_rank` (the position before a flip or a shuffle) and `team` (in interleaving).
Columns = dict[str, list[Any]]


class StoreError(ClickwiseError):
    """The store cannot be read or written just now."""


class StoreFullError(StoreError):
    """The store's disk is full."""


class UnknownPageError(InputError):
    """No page has this id."""


class NotDisplayedError(InputError):
    """An event contradicts what its page displayed."""


class Page(NamedTuple):
    """One showing of one result list. The fields are the columns of `pages`, in order."""

    page: str
    time: float
    query: str
    user: str | None
    session: str | None
    model: str | None
    sort: str | None
    experiment: str | None
    offset: int
    """How many results came before the first one shown."""
    context: dict[str, str]
    shown: Columns
    ranking: Columns
    """Every candidate in the order served, from the very top."""

    def to_row(self) -> tuple[Any, ...]:
        context = json_text(self.context) if self.context else None
        ranking = None if self.ranking == self.shown else json_text(self.ranking)
        return (*self[:-3], context, json_text(self.shown), ranking)

    @classmethod
    def from_row(cls, row: Sequence[Any]) -> "Page":
        *plain, context, shown, ranking = row
        return cls._make([*plain, *map(orjson.loads, (context or "{}", shown, ranking or shown))])

    def position_of(self, doc: str) -> int:
        if doc not in self.shown["doc"]:
            raise NotDisplayedError(
                f"Page {self.page} did not display {doc!r}. If your site did, raise `shown` in /rerank, "
                "or first send the displayed documents to /impression."
            )
        return self.offset + self.shown["doc"].index(doc) + 1

    def displaying(self, docs: list[str], offset: int) -> "Page":
        """This page as the site displayed it. Documents that the site added count as pinned."""
        place = {doc: index for index, doc in enumerate(self.ranking["doc"])}
        rows = [place.get(doc) for doc in docs]
        columns = {name: [None if row is None else values[row] for row in rows]
                   for name, values in self.ranking.items()}  # fmt: skip
        shown = columns | {"doc": docs}
        if None in rows:
            shown["pinned"] = [row is None or ("pinned" in columns and columns["pinned"][i])
                               for i, row in enumerate(rows)]  # fmt: skip
        # Once the site has moved results, chance alone no longer decided where they stand.
        as_served = docs == self.ranking["doc"][offset : offset + len(docs)]
        return self._replace(shown=shown, offset=offset, experiment=self.experiment if as_served else None)


def json_text(value: Any) -> str:
    return orjson.dumps(value).decode()


def fields_of(connection: sqlite3.Connection, docs: list[str]) -> dict[str, dict[str, Any]]:
    """The stored fields of those of `docs` that have any."""
    select = "SELECT doc, fields FROM documents WHERE doc IN (SELECT value FROM json_each(?))"
    return {doc: orjson.loads(fields) for doc, fields in connection.execute(select, (json_text(docs),))}


def new_page_id(time: float) -> str:
    """Rises with time, so the index only grows at its end, and cannot be guessed, so it authorises clicks."""
    return f"{max(int(time * 1000), 0):012x}{secrets.token_hex(10)}"


def events_path(store: str | PathLike[str]) -> Path:
    path = Path(store)
    return path if path.name == EVENTS_FILE else path / EVENTS_FILE


def connect(store: str | PathLike[str], *, create: bool = False) -> sqlite3.Connection:
    """Open a store and check its format. Transactions are explicit, and a commit waits for the disk."""
    path = events_path(store)
    if create:
        if path.parent.is_file():
            raise InputError(f"{path.parent} is a file, but a store is a folder. Choose another path.")
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Opening and closing a file that exists would drop this process's SQLite locks on it.
        if not path.exists():
            path.touch(mode=0o600)
    elif not path.is_file():
        raise InputError(f"{store} is not a store: it has no {EVENTS_FILE}. `clickwise serve` makes one.")
    with explained(path):
        connection = sqlite3.connect(path, BUSY_SECONDS, isolation_level=None, check_same_thread=False)
        try:
            _prepare(connection, path, create)
        except BaseException:
            connection.close()
            raise
    return connection


def _prepare(connection: sqlite3.Connection, path: Path, create: bool) -> None:
    if create and not connection.execute("SELECT 1 FROM sqlite_master").fetchone():
        connection.execute("PRAGMA journal_mode = WAL")
        connection.executescript(_SCHEMA)
    if connection.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
        raise InputError(f"{path} is not a clickwise store. Choose another folder.")
    version = connection.execute("PRAGMA user_version").fetchone()[0]
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, but this release reads up to {FORMAT_VERSION}. "
            "Upgrade clickwise."
        )
    connection.executescript(
        "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON;"
        "PRAGMA journal_size_limit = 16000000;"
    )


@contextmanager
def opened(store: str | PathLike[str]) -> Iterator[sqlite3.Connection]:
    with closing(connect(store)) as connection, explained(events_path(store)):
        yield connection


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turn SQLite's errors into ones that name the fix."""
    try:
        yield
    except sqlite3.Error as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_FULL:
            raise StoreFullError(f"The disk that holds {path} is full. Free some space.") from error
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            fix = "It is damaged: restore it from a backup, or salvage it with SQLite's `.recover`."
        elif code == sqlite3.SQLITE_BUSY:
            fix = "Another program is holding it. Try again shortly."
        else:
            fix = "Check that its disk is not full, and that you may write to its folder."
        raise StoreError(f"Cannot use {path} ({error}). {fix}") from error

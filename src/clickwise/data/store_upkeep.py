"""Looking after a store: what it holds, expiry and erasure. All of it is safe while the service runs."""

import sqlite3
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from os import PathLike
from typing import Any

from clickwise.data.queries import query_key
from clickwise.data.store_format import StoreError, events_path, json_text, opened
from clickwise.errors import InputError

_PAGES_PER_DELETE = 2_000
_KEEP_LISTED = """INSERT OR IGNORE INTO temp.listed SELECT value FROM pages, json_each(shown, '$.doc')
    WHERE pages.rowid > :last
    UNION ALL SELECT value FROM pages, json_each(ranking, '$.doc') WHERE pages.rowid > :last"""


def describe_store(store: str | PathLike[str]) -> dict[str, Any]:
    """Counts of pages, clicks, users and documents, the period, the size, and pages by model version."""
    with opened(store) as connection:
        connection.execute("BEGIN")
        totals = "SELECT count(*), count(DISTINCT user), min(time), max(time) FROM pages"
        pages, users, *period = connection.execute(totals).fetchone()
        first, last = (at and datetime.fromtimestamp(at, UTC).isoformat(timespec="seconds") for at in period)
        counts = {
            table: connection.execute(f"SELECT count(*) FROM {table}").fetchone()[0]
            for table in ("clicks", "votes", "documents")
        }
        by_model = connection.execute("SELECT model, count(*) FROM pages GROUP BY model ORDER BY min(time)")
        models = [{"model": model, "pages": count} for model, count in by_model]
    path = events_path(store)
    size = sum(file.stat().st_size for file in path.parent.glob(f"{path.name}*"))
    return {
        "pages": pages,
        **counts,
        "users": users,
        "first": first,
        "last": last,
        "bytes": size,
        "models": models,
    }


def expire_events(store: str | PathLike[str], days: float, *, now: float | None = None) -> dict[str, int]:
    """Delete pages older than `days`, with their clicks. Their space is reused. Returns what was deleted."""
    if not 0 < days < float("inf"):
        raise InputError(f"The days to keep must be a number above 0, not {days}.")
    with opened(store) as connection:
        return _delete(connection, "time < ?", (time.time() if now is None else now) - days * 86_400)


def erase_events(store: str | PathLike[str], users: Sequence[str]) -> dict[str, int]:
    """Delete these users' pages and clicks, and leave no trace of them in the store's files."""
    with opened(store) as connection:
        deleted = _delete(connection, "user IN (SELECT value FROM json_each(?))", json_text(list(users)))
        # Deleting zeroes the rows, but copies can remain where SQLite once moved them, and in its journal.
        connection.execute("VACUUM")
        if connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
            raise StoreError(
                f"The events are deleted, but a program that is reading {store} keeps copies of them alive "
                "in its journal. Erase again once that has finished."
            )
    return deleted


def queries_only_of(store: str | PathLike[str], users: Sequence[str]) -> list[str]:
    """The keys of the queries that these users asked and nobody else did."""
    select = (
        "SELECT DISTINCT query FROM pages WHERE coalesce(user IN (SELECT value FROM json_each(?)), 0) = ?"
    )
    with opened(store) as connection:
        names = json_text(list(users))
        keys = {query_key(query) for (query,) in connection.execute(select, (names, True))} - {""}
        keys.difference_update(query_key(query) for (query,) in connection.execute(select, (names, False)))
    return sorted(keys)


def read_note(store: str | PathLike[str], name: str) -> Any:
    with opened(store) as connection:
        return connection.execute("SELECT (SELECT value FROM notes WHERE name = ?)", (name,)).fetchone()[0]


def write_note(store: str | PathLike[str], name: str, value: str | float) -> None:
    """Leave a note for a later run of the service, or for the one that is running."""
    with opened(store) as connection:
        connection.execute("INSERT OR REPLACE INTO notes VALUES (?, ?)", (name, value))


def _delete(connection: sqlite3.Connection, condition: str, value: Any) -> dict[str, int]:
    # The search is a read and the deletes are short, so that the service's clicks get their turn.
    connection.execute(f"CREATE TEMP TABLE doomed AS SELECT page FROM pages WHERE {condition}", (value,))
    total = connection.execute("SELECT count(*) FROM doomed").fetchone()[0]
    deleted = {"pages": 0, "clicks": 0, "votes": 0}
    for start in range(0, total, _PAGES_PER_DELETE):
        with connection:
            connection.execute("BEGIN IMMEDIATE")
            for table in deleted:
                delete = (
                    f"DELETE FROM {table} WHERE page IN (SELECT page FROM doomed WHERE rowid BETWEEN ? AND ?)"
                )
                deleted[table] += connection.execute(delete, (start + 1, start + _PAGES_PER_DELETE)).rowcount
        time.sleep(0.02)
    return deleted | {"documents": _delete_unlisted_documents(connection)}


def _delete_unlisted_documents(connection: sqlite3.Connection) -> int:
    """A document that only the deleted pages listed says what their users searched for."""
    if not connection.execute("SELECT 1 FROM documents").fetchone():
        return 0
    connection.execute("CREATE TEMP TABLE listed (doc TEXT PRIMARY KEY) WITHOUT ROWID")
    last = connection.execute("SELECT coalesce(max(rowid), 0) FROM pages").fetchone()[0]
    connection.execute(_KEEP_LISTED, {"last": 0})
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        connection.execute(_KEEP_LISTED, {"last": last})
        return connection.execute("DELETE FROM documents WHERE doc NOT IN listed").rowcount

"""Writing to the store. One thread commits everything that has queued up, with one wait for the disk.

Pages queue and return at once. A click's future resolves only after the commit that holds it, and each
commit takes the queued pages first, so an acknowledged click and its page are both on disk.
"""

import sqlite3
import threading
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future
from os import PathLike
from typing import Any, TypeVar

from clickwise.data.queries import query_key
from clickwise.data.store_format import (
    NotDisplayedError,
    Page,
    StoreError,
    UnknownPageError,
    connect,
    events_path,
    explained,
    fields_of,
    json_text,
)

T = TypeVar("T")
Row = tuple[Any, ...]

FLUSH_SECONDS = 0.05
RETRY_SECONDS = 1.0
# While the disk fails, this much waits in memory. Beyond it the oldest pages are dropped, and counted.
BACKLOG_BYTES = 64_000_000
_ROWS_PER_STATEMENT = 64

_PUT_PAGES = "INSERT OR REPLACE INTO pages VALUES {}"
_PUT_DOCUMENTS = """INSERT INTO documents VALUES {} ON CONFLICT (doc)
    DO UPDATE SET fields = json_patch(fields, excluded.fields) WHERE fields != excluded.fields"""
_REPEAT_CLICK = """UPDATE clicks SET dwell = coalesce(max(dwell, :dwell), dwell, :dwell),
    conversion = max(conversion, :conversion) WHERE page = :page AND doc = :doc"""


class Store:
    """The writing end of a store, which is created if it is missing. Safe to call from any thread."""

    def __init__(self, folder: str | PathLike[str]) -> None:
        self.path = events_path(folder)
        self.problem: StoreError | None = None
        """Why the last commit failed, until one succeeds."""
        self.dropped_pages = 0
        self._connection = connect(folder, create=True)
        self._lock = threading.Lock()
        self._backlog: deque[tuple[Row, list[Row], int]] = deque()
        self._backlog_bytes = 0
        self._tasks: list[tuple[Callable[[], Any], Future[Any]]] = []
        self._wake = threading.Event()
        self._closed = False
        self._writer = threading.Thread(target=self._run, name="clickwise-store", daemon=True)
        self._writer.start()

    @property
    def waiting_pages(self) -> int:
        return len(self._backlog)

    def add_page(self, page: Page, documents: Mapping[str, Mapping[str, Any]] | None = None) -> None:
        """Queue a page, and the fields that came with its documents."""
        row = page.to_row()
        fields = [(doc, json_text(values)) for doc, values in (documents or {}).items()]
        size = 500 + sum(len(v) for v in row if type(v) is str) + sum(200 + len(text) for _, text in fields)
        with self._lock:
            self._backlog.append((row, fields, size))
            self._backlog_bytes += size
            while self._backlog_bytes > BACKLOG_BYTES:
                self._backlog_bytes -= self._backlog.popleft()[2]
                self.dropped_pages += 1

    def page(self, page: str) -> Future[Page]:
        return self._submit(lambda: self._find(page))

    def documents(self, docs: list[str]) -> Future[list[dict[str, Any]]]:
        """Each document with its stored fields."""

        def read() -> list[dict[str, Any]]:
            known = fields_of(self._connection, docs)
            return [{"doc": doc, **known.get(doc, {})} for doc in docs]

        return self._submit(read)

    def votes(self, user: str, query: str) -> Future[dict[str, int]]:
        """A user's latest vote on each result of a query."""

        def read() -> dict[str, int]:
            select = "SELECT query, doc, vote FROM votes CROSS JOIN pages USING (page) WHERE user = ?"
            rows = self._connection.execute(f"{select} ORDER BY votes.time", (user,))
            return {doc: vote for asked, doc, vote in rows if query_key(asked) == query_key(query)}

        return self._submit(read)

    def click(
        self, page: str, doc: str, time: float, dwell: float | None = None, conversion: bool = False
    ) -> Future[tuple[Page, bool]]:
        """Gives the page, and whether the click is new. A repeat only adds a longer dwell or a conversion."""
        click = {"page": page, "doc": doc, "time": time, "dwell": dwell, "conversion": conversion}

        def write() -> tuple[Page, bool]:
            found = self._find(page)
            found.position_of(doc)
            insert = "INSERT OR IGNORE INTO clicks VALUES (:page, :doc, :time, :dwell, :conversion)"
            is_new = self._connection.execute(insert, click).rowcount == 1
            if not is_new:
                self._connection.execute(_REPEAT_CLICK, click)
            return found, is_new

        return self._submit(write)

    def vote(self, page: str, doc: str, time: float, vote: int) -> Future[Page]:
        """Like (1), dislike (-1), or take either back (0)."""

        def write() -> Page:
            found = self._find(page)
            found.position_of(doc)
            self._connection.execute(
                "INSERT OR REPLACE INTO votes VALUES (?, ?, ?, ?)", (page, doc, time, vote)
            )
            return found

        return self._submit(write)

    def impression(self, page: str, docs: list[str], offset: int | None = None) -> Future[tuple[Page, Page]]:
        """Replace what a page displayed. Gives the page before and after."""

        def write() -> tuple[Page, Page]:
            before = self._find(page)
            for (doc,) in self._connection.execute(
                "SELECT doc FROM clicks WHERE page = ?", (page,)
            ).fetchall():
                if doc not in docs:
                    raise NotDisplayedError(
                        f"{doc!r} was clicked on page {page}, so it was displayed. "
                        "Send every document that the page has displayed, from its top."
                    )
            after = before.displaying(docs, before.offset if offset is None else offset)
            self._put(_PUT_PAGES, [after.to_row()])
            return before, after

        return self._submit(write)

    def flush(self) -> Future[None]:
        """Resolves once all that was added before is on disk."""
        return self._submit(lambda: None)

    def close(self) -> None:
        with self._lock:
            self._closed = True
        self._wake.set()
        self._writer.join()
        self._connection.close()

    def __enter__(self) -> "Store":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _submit(self, task: Callable[[], T]) -> Future[T]:
        future: Future[T] = Future()
        # A running future cannot be cancelled, so a client that hangs up does not undo its click.
        future.set_running_or_notify_cancel()
        with self._lock:
            if self._closed:
                raise StoreError("The store is closed, because the service is stopping. Try again shortly.")
            self._tasks.append((task, future))
        self._wake.set()
        return future

    def _run(self) -> None:
        last_round = False
        while not last_round:
            self._wake.wait(RETRY_SECONDS if self.problem else FLUSH_SECONDS)
            self._wake.clear()
            with self._lock:
                pages, tasks, last_round = self._backlog, self._tasks, self._closed
                self._backlog, self._tasks, self._backlog_bytes = deque(), [], 0
            if not (pages or tasks):
                continue
            try:
                outcomes = self._commit(pages, [task for task, _ in tasks])
            except StoreError as error:
                self.problem = error.with_traceback(None)
                outcomes = [type(error)(*error.args) for _ in tasks]
                with self._lock:
                    self._backlog.extendleft(reversed(pages))
                    self._backlog_bytes += sum(size for _, _, size in pages)
            for (_, future), outcome in zip(tasks, outcomes, strict=True):
                (future.set_exception if isinstance(outcome, Exception) else future.set_result)(outcome)

    def _commit(
        self, pages: Iterable[tuple[Row, list[Row], int]], tasks: list[Callable[[], Any]]
    ) -> list[Any]:
        changes = self._connection.total_changes
        with explained(self.path), self._connection:
            self._connection.execute("BEGIN IMMEDIATE")
            self._put(_PUT_PAGES, [row for row, _, _ in pages])
            self._put(_PUT_DOCUMENTS, list(dict.fromkeys(row for _, fields, _ in pages for row in fields)))
            outcomes = [_outcome(task) for task in tasks]
        if self._connection.total_changes > changes:
            self.problem = None
        return outcomes

    def _put(self, statement: str, rows: Sequence[Row]) -> None:
        # Many rows to a statement: each statement has to win the interpreter lock back from the requests.
        for start in range(0, len(rows), _ROWS_PER_STATEMENT):
            part = rows[start : start + _ROWS_PER_STATEMENT]
            slots = ",".join([f"({','.join('?' * len(part[0]))})"] * len(part))
            self._connection.execute(statement.format(slots), [value for row in part for value in row])

    def _find(self, page: str) -> Page:
        row = self._connection.execute("SELECT * FROM pages WHERE page = ?", (page,)).fetchone()
        if row is None:
            raise UnknownPageError(
                f"No page has the id {page!r}. Send the `page` that /rerank or /search returned."
            )
        return Page.from_row(row)


def _outcome(task: Callable[[], Any]) -> Any:
    """A task's result or its error. One bad task must not fail the others, nor end the writer."""
    try:
        return task()
    except sqlite3.Error:
        raise
    except Exception as error:
        return error

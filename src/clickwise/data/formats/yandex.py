"""The two Yandex challenge logs, and PyClick's compact form of the first."""

import re
from collections.abc import Iterator

import polars as pl

from clickwise.data import events
from clickwise.data.files import File, reading_errors
from clickwise.data.formats.batches import packed, table_of
from clickwise.data.ledger import Part

RELEVANCE_START = re.compile(r"\s*\d+\t\d+\tQ\t\d+\t\d+\t\d+(\t|\n|$)")
PERSONALIZED_START = re.compile(r"\s*(\d+\tM\t\d+\t\d+\s*(\n|$)|\d+\t\d+\t[QT]\t\d+\t\d+\t[\d,]+\t\d+,\d+)")
PYCLICK_START = re.compile(r"\s*[^\t\n]{1,200}\t[^\s,:;]+(,[^\s,:;]+)* :( |;|\n|$)")

# The 2013 challenge counts a click that ends its session as fully satisfied, like a dwell this long.
_SATISFIED_DWELL = 400
_LINE_NAMES = ("event", "session", "clock", "page", "query", "doc", "docs", "user", "day")
_TEST_PAGE = "test"


def read_relevance_log(file: File) -> Part:
    """Relevance Prediction (2011). A click goes to the session's latest page that lists its URL."""
    return _session_part(file, "yandex-relevance", _relevance_rows(file))


def _relevance_rows(file: File) -> Iterator[tuple]:
    session, pages = "", 0
    page_of: dict[str, str] = {}
    for number, line in file.lines():
        cells = line.decode().strip().split("\t")
        if len(cells) > 3 and cells[0] != session:
            session, pages, page_of = cells[0], 0, {}
        if len(cells) > 5 and cells[2] == "Q":
            pages += 1
            page, docs = f"{session}-{pages}", cells[5:]
            page_of.update(dict.fromkeys(docs, page))
            query = f"{cells[3]}_{cells[4]}"
            yield number, events.SEARCH, session, cells[1], page, query, None, packed(docs), None, None
        elif len(cells) == 4 and cells[2] == "C":
            page = page_of.get(cells[3], f"{session}-{pages}")
            yield number, events.CLICK, session, cells[1], page, None, cells[3], None, None, None
        else:
            yield number, events.UNREADABLE, *[None] * 8


def read_personalized_log(file: File) -> Part:
    """Personalized Web Search (2013). Test pages hide their clicks, so they are left out."""
    return _session_part(file, "yandex-personalized", _personalized_rows(file))


def _personalized_rows(file: File) -> Iterator[tuple]:
    session = user = day = None
    for number, line in file.lines():
        cells = line.decode().strip().split("\t")
        if len(cells) == 4 and cells[1] == "M":
            session, _, day, user = cells
            yield number, events.DOCUMENT, *[None] * 8
            continue
        whose = (user, day) if cells[0] == session else (None, None)
        if len(cells) > 6 and cells[2] in ("Q", "T"):
            kind = events.SEARCH if cells[2] == "Q" else _TEST_PAGE
            docs = packed([cell.partition(",")[0] for cell in cells[6:]])
            yield number, kind, cells[0], cells[1], f"{cells[0]}-{cells[3]}", cells[4], None, docs, *whose
        elif len(cells) == 5 and cells[2] == "C":
            yield (
                number,
                events.CLICK,
                cells[0],
                cells[1],
                f"{cells[0]}-{cells[3]}",
                None,
                cells[4],
                None,
                *whose,
            )
        else:
            yield number, events.UNREADABLE, *[None] * 8


def _session_part(file: File, format: str, rows: Iterator[tuple]) -> Part:
    with reading_errors(file.name):
        numbers, frame = table_of(rows, _LINE_NAMES)
    notes = ["Dwell is the time to the session's next action, in Yandex's undisclosed unit."]
    if "clock" in frame:
        clock, session = pl.col("clock").cast(pl.Int32, strict=False), pl.col("session")
        dwell = (
            pl.when(session == session.shift(-1)).then(clock.shift(-1) - clock).otherwise(_SATISFIED_DWELL)
        )
        frame = frame.with_columns(dwell=pl.when(pl.col("event") == events.CLICK).then(dwell))
        if "day" in frame:
            instant = pl.col("day").cast(pl.Int16, strict=False).cast(pl.Int64) * 86_400_000 + clock
            frame = frame.with_columns(time=instant.cast(pl.Datetime("ms", "UTC")))
            notes.append("The log has day numbers but no dates, so its times count from 1970-01-01.")
    hidden = frame["event"] == _TEST_PAGE
    if hidden.any():
        notes.append(f"Left out {hidden.sum():,} test pages, whose clicks are hidden.")
        frame = frame.with_columns(
            pl.col("event").replace(_TEST_PAGE, events.IGNORE), page=pl.when(~hidden).then("page")
        )
    return Part(
        file.name, format, frame.drop("clock", "day", strict=False), numbers, "line", True, notes=notes
    )


def read_pyclick(file: File, label: str) -> Part:
    """`query<TAB>doc,doc : click , click`, with `;` between pages. A row is a page or one listed click."""
    with reading_errors(file.name):
        numbers, frame = table_of(_pyclick_rows(file, label), ("event", "page", "query", "doc", "docs"))
    return Part(file.name, "pyclick", frame, numbers, "line", standard=True)


def _pyclick_rows(file: File, label: str) -> Iterator[tuple]:
    count = 0
    for number, line in file.lines():
        for entry in filter(str.strip, line.decode().split(";")):
            query, tab, rest = entry.partition("\t")
            docs, colon, clicks = rest.partition(":")
            if not (tab and colon):
                yield number, events.UNREADABLE, None, None, None, None
                continue
            count += 1
            page = f"{label}{count}"
            yield number, events.SEARCH, page, query.strip(), None, packed(docs.replace(",", " ").split())
            for doc in clicks.replace(",", " ").split():
                yield number, events.CLICK, page, None, doc, None

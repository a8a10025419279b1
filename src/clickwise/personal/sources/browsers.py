"""The history of Firefox, Chromium and Safari, and of the browsers built on them."""

import re
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from clickwise.errors import InputError, check_choice
from clickwise.personal.profile_privacy import clean_url, site_of
from clickwise.personal.sources.base import AddReport, Record, digest, file_stamp, plausible_times
from clickwise.personal.sources.bookmarks import (
    CHROMIUM_EPOCH,
    NOT_WEB,
    Bookmark,
    bookmark_records,
    page_title,
)
from clickwise.personal.sources.tables import query_record

FILE_NAMES = ("places.sqlite", "History", "History.db", "Bookmarks", "Bookmarks.plist")
_SIDE_FILES = ("", "-wal", "-journal")
_COPY_ATTEMPTS = 5

_MAC, _WINDOWS = "Library/Application Support", "AppData/Local"
_PROFILE_FOLDERS = {
    "firefox": (
        *(".mozilla/firefox/*", ".config/mozilla/firefox/*", "snap/firefox/common/.mozilla/firefox/*"),
        *(".var/app/org.mozilla.firefox/.mozilla/firefox/*", f"{_MAC}/Firefox/Profiles/*"),
        "AppData/Roaming/Mozilla/Firefox/Profiles/*",
    ),
    "chrome": (".config/google-chrome/*", f"{_MAC}/Google/Chrome/*", f"{_WINDOWS}/Google/Chrome/User Data/*"),
    "chromium": (
        *(".config/chromium/*", "snap/chromium/common/chromium/*"),
        *(f"{_MAC}/Chromium/*", f"{_WINDOWS}/Chromium/User Data/*"),
    ),
    "edge": (
        ".config/microsoft-edge/*",
        f"{_MAC}/Microsoft Edge/*",
        f"{_WINDOWS}/Microsoft/Edge/User Data/*",
    ),
    "brave": (
        *(".config/BraveSoftware/Brave-Browser/*", f"{_MAC}/BraveSoftware/Brave-Browser/*"),
        f"{_WINDOWS}/BraveSoftware/Brave-Browser/User Data/*",
    ),
    "safari": ("Library/Safari",),
}


@dataclass(frozen=True)
class _Schema:
    pages: str
    visits: str
    """Gives the page's id, URL and title, the visit's Unix time, and whether the person saw the page."""


# Each is known by its table of pages.
_FIREFOX = _Schema(
    "moz_places",
    "SELECT p.id, url, title, visit_date / 1e6, NOT hidden AND visit_type NOT IN (4, 7, 8) "
    "FROM moz_historyvisits JOIN moz_places p ON p.id = place_id ORDER BY visit_date",
)
_CHROMIUM = _Schema(
    "urls",
    f"SELECT u.id, u.url, u.title, visit_time / 1e6 - {CHROMIUM_EPOCH}, "
    "NOT hidden AND transition & 255 NOT IN (3, 4) "
    # 0x20000000 ends a chain of redirects. A visit with no such bits was in no chain.
    "AND (transition & 0x20000000 OR NOT transition & 0xF0000000) "
    "FROM visits JOIN urls u ON u.id = visits.url ORDER BY visit_time",
)
_SAFARI = _Schema(
    "history_items",
    "SELECT i.id, url, title, visit_time + 978307200, load_successful AND redirect_destination IS NULL "
    "FROM history_visits JOIN history_items i ON i.id = history_item ORDER BY visit_time",
)
# Firefox keeps a tag as a folder under one special root, holding a second bookmark of the page.
_FIREFOX_BOOKMARKS = """
    SELECT url, coalesce(b.title, p.title, ''),
        iif(root.guid = 'tags________', coalesce(folder.title, ''), ''), b.dateAdded / 1e6
    FROM moz_bookmarks b JOIN moz_places p ON p.id = b.fk
    LEFT JOIN moz_bookmarks folder ON folder.id = b.parent
    LEFT JOIN moz_bookmarks root ON root.id = folder.parent
    WHERE b.type = 1 ORDER BY b.title IS NULL, b.id
"""
_SEARCH_PATH = re.compile(r"/?|/(?:s|html|lite)/?|.*(?:search|results).*", re.I)
_QUERY_PARAMETERS = ("q", "query", "search_query", "search", "wd")
_OWN_PARAMETER = {"yahoo": "p", "yandex": "text", "amazon": "k"}


def browser_files(browser: str) -> list[Path]:
    """The history and bookmark files of every profile that a browser has in its usual place."""
    patterns = _PROFILE_FOLDERS[check_choice("browser", browser.lower(), _PROFILE_FOLDERS)]
    files = [
        file for pattern in patterns for name in FILE_NAMES for file in Path.home().glob(f"{pattern}/{name}")
    ]
    if not files:
        access = " On macOS, the terminal needs Full Disk Access." if browser.lower() == "safari" else ""
        raise InputError(f"No history of {browser} is in its usual place. Give the path of its file.{access}")
    return sorted(files)


def database_stamp(path: str) -> str:
    """A running browser's latest visits are only in its side files."""
    stamps = []
    for suffix in _SIDE_FILES:
        try:
            stamps.append(file_stamp(Path(path + suffix).stat()))
        except FileNotFoundError:
            stamps.append("")
    return " ".join(stamps)


def history_records(path: str, scratch: Path, report: AddReport) -> list[Record] | None:
    """Pages, searches and Firefox's bookmarks. None if the database is not a browser's."""
    with _private_copy(path, scratch) as db:
        tables = {name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
        schema = next((each for each in (_FIREFOX, _CHROMIUM, _SAFARI) if each.pages in tables), None)
        if schema is None:
            return None
        report.found["urls"] += db.execute(f"SELECT count(*) FROM {schema.pages}").fetchone()[0]
        typed = {}
        if "keyword_search_terms" in tables:
            typed = dict(db.execute("SELECT url_id, term FROM keyword_search_terms"))
        records = _visited(db.execute(schema.visits), typed, report)
        if "moz_bookmarks" in tables:
            records += bookmark_records((Bookmark(*row) for row in db.execute(_FIREFOX_BOOKMARKS)), report)
    return records


def _visited(visits: sqlite3.Cursor, typed: dict[int, str], report: AddReport) -> list[Record]:
    by_page: dict[int, Record | None] = {}
    records: dict[str, Record] = {}
    times: dict[str, list[float]] = {}
    for page, url, title, time, seen in visits:
        report.found["visits"] += 1
        if not seen:
            report.skipped["redirect, frame or download"] += 1
            continue
        if page not in by_page:
            new = _page_record(str(url), typed.get(page))
            by_page[page] = new and records.setdefault(new.key, new)
        if (record := by_page[page]) is None:
            report.skipped[NOT_WEB] += 1
            continue
        times.setdefault(record.key, []).append(time)
        if record.kind == "query":
            report.found["searches"] += 1
        elif title:
            record.title = page_title(title) or record.title
    for record in records.values():
        record.times, record.stamp = plausible_times(times[record.key]), digest(record.title)
    return list(records.values())


def _page_record(address: str, typed: str | None) -> Record | None:
    """A page of search results says only what the person asked for, so it becomes a query."""
    if (url := clean_url(address)) is None:
        return None
    site = site_of(url)
    if query := typed or _query_in(address, site):
        return query_record(str(query), (), site)
    return Record(f"page {url}", "page", url, url=url, site=site)


def _query_in(url: str, site: str) -> str | None:
    if "?" not in url or not _SEARCH_PATH.fullmatch((parts := urlsplit(url.strip()[:8_000])).path):
        return None
    names = [*_QUERY_PARAMETERS, *filter(None, map(_OWN_PARAMETER.get, site.split(".")))]
    values = dict(parse_qsl(parts.query))
    return next((values[name] for name in names if name in values), None)


@contextmanager
def _private_copy(path: str, scratch: Path) -> Iterator[sqlite3.Connection]:
    """A running browser locks its file, and to open it as immutable would miss what is in its journal."""
    for attempt in range(1, _COPY_ATTEMPTS + 1):
        with tempfile.TemporaryDirectory(dir=scratch, ignore_cleanup_errors=True) as folder:
            stamp, copy = database_stamp(path), f"{folder}/copy"
            for suffix in _SIDE_FILES:
                try:
                    shutil.copyfile(path + suffix, copy + suffix)
                except FileNotFoundError:
                    if not suffix:
                        raise
            steady = database_stamp(path) == stamp
            if not steady and attempt < _COPY_ATTEMPTS:
                continue
            with closing(sqlite3.connect(copy)) as db:
                db.text_factory = lambda data: data.decode(errors="replace")
                # If the browser never paused, the last copy will do as long as it is sound.
                if not steady and db.execute("PRAGMA quick_check").fetchone() != ("ok",):
                    raise InputError("The browser kept writing to it. Try again in a moment.")
                yield db
                return

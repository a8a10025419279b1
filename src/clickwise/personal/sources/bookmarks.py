"""Bookmarks: Chromium's JSON, Safari's property list, and the HTML that every browser exports."""

import json
import plistlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from html.parser import HTMLParser
from typing import Any

from clickwise.personal.profile_privacy import clean_url, site_of
from clickwise.personal.sources.base import AddReport, Record, digest, plausible_times, valid_text
from clickwise.personal.sources.files import decode

NOT_WEB = "not a web page"
CHROMIUM_EPOCH = 11_644_473_600
"""Seconds from 1601, where Chromium's clock starts, to 1970."""


@dataclass
class Bookmark:
    url: str
    title: str = ""
    notes: str = ""
    time: float | None = None


def bookmark_records(bookmarks: Iterable[Bookmark], report: AddReport) -> Iterator[Record]:
    """One record for each address, with the words of all its bookmarks."""
    by_url: dict[str, list[Bookmark]] = {}
    for bookmark in bookmarks:
        report.found["bookmarks"] += 1
        if url := clean_url(valid_text(bookmark.url)):
            by_url.setdefault(url, []).append(bookmark)
        else:
            report.skipped[NOT_WEB] += 1
    for url, same in by_url.items():
        title = next(filter(None, (page_title(each.title) for each in same)), "")
        notes = " ".join(" ".join(each.notes for each in same).split())
        times = plausible_times(each.time for each in same)[:1]
        yield Record(
            f"bookmark {url}", "bookmark", url, title, notes, url, site_of(url), times, digest(title, notes)
        )


def page_title(title: object) -> str:
    """A browser gives a page without a title its address, tokens and all."""
    text = " ".join(str(title or "").split())
    return "" if " " not in text and ("/" in text or ("?" in text and "=" in text)) else text


def chromium_bookmarks(data: bytes) -> Iterator[Bookmark]:
    for node in _nodes(json.loads(data)["roots"].values(), "children"):
        if node.get("type") == "url":
            yield Bookmark(
                node["url"], node.get("name", ""), time=int(node.get("date_added", 0)) / 1e6 - CHROMIUM_EPOCH
            )


def safari_bookmarks(data: bytes) -> Iterator[Bookmark]:
    for node in _nodes([plistlib.loads(data)], "Children"):
        if "URLString" in node:
            notes = node.get("ReadingList", {}).get("PreviewText", "")
            yield Bookmark(node["URLString"], node.get("URIDictionary", {}).get("title", ""), notes)


def exported_bookmarks(data: bytes) -> Iterator[Bookmark]:
    parser = _NetscapeParser()
    parser.feed(decode(data))
    parser.close()
    return iter(parser.bookmarks)


def _nodes(nodes: Iterable[Any], children: str) -> Iterator[dict[str, Any]]:
    for node in nodes:
        if isinstance(node, dict):
            yield node
            yield from _nodes(node.get(children, ()), children)


class _NetscapeParser(HTMLParser):
    """Most tags never close in this format, so each one simply ends the text before it."""

    def __init__(self) -> None:
        super().__init__()
        self.bookmarks: list[Bookmark] = []
        self._current: Bookmark | None = None
        self._field = ""

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._field = {"a": "title", "dd": "notes"}.get(tag, "")
        if tag == "a":
            values = {name: value or "" for name, value in attrs}
            added = values.get("add_date", "")
            time = float(added) if added.isdecimal() else None
            self._current = Bookmark(values.get("href", ""), notes=values.get("tags", "") + " ", time=time)
            self.bookmarks.append(self._current)
        elif tag in ("dt", "h3"):
            self._current = None

    def handle_endtag(self, tag: str) -> None:
        self._field = ""

    def handle_data(self, data: str) -> None:
        if self._current and self._field:
            setattr(self._current, self._field, getattr(self._current, self._field) + data)

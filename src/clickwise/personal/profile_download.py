"""The text of visited pages, downloaded only on request: no cookies, no referrer, no private addresses."""

import ipaddress
import json
import socket
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies

import httpx

from clickwise.errors import InputError, import_extra
from clickwise.personal.profile_privacy import holds_private_key, may_act
from clickwise.personal.profile_store import ProfileStore, unpack_times
from clickwise.personal.sources import files
from clickwise.personal.sources.base import KINDS, SECRET, AddReport, Record
from clickwise.progress import track

MAX_PAGE_BYTES = 10_000_000
_SECONDS_PER_PAGE = 20
_MAX_REDIRECTS = 5
_AT_ONCE = 4
_PARSERS: dict[str, files.Parser] = {
    "text/html": files.read_html,
    "application/xhtml+xml": files.read_html,
    "text/plain": files.read_text,
    "application/pdf": files.read_pdf,
}


class _NotForDownloadError(Exception):
    """Its message is the reason under which the page is counted."""


def download_pages(store: ProfileStore, sources: Sequence[str], report: AddReport, private: bool) -> None:
    """Give the sources' pages and bookmarks their text, newest first. Each is downloaded once."""
    import_extra("trafilatura", "personal")
    pages: dict[str, list[int]] = {}
    for id_, url in store.rows(
        "SELECT documents.id, url FROM documents JOIN sources ON source = sources.id WHERE kind IN (?, ?) "
        "AND NOT downloaded AND name IN (SELECT value FROM json_each(?)) ORDER BY time DESC",
        *(KINDS.index("page"), KINDS.index("bookmark"), json.dumps(sources)),
    ):
        pages.setdefault(url, []).append(id_)
    urls = list(pages)
    no_cookies = CookieJar(DefaultCookiePolicy(allowed_domains=[]))
    with (
        httpx.Client(timeout=10, cookies=no_cookies, headers={"User-Agent": "clickwise"}) as client,
        ThreadPoolExecutor(_AT_ONCE) as pool,
    ):
        for start in track(range(0, len(urls), _AT_ONCE), "Downloading pages"):
            jobs = {
                url: pool.submit(_download, client, url, private) for url in urls[start : start + _AT_ONCE]
            }
            for url, job in jobs.items():
                try:
                    title, text = job.result()
                except _NotForDownloadError as reason:
                    report.skipped[f"not downloaded: {reason}"] += 1
                except Exception as error:  # Whatever a site or a parser does, the other pages go on.
                    report.note_problem(url, error)
                else:
                    _keep(store, pages[url], title, text)
                    report.downloaded += 1


def _keep(store: ProfileStore, ids: list[int], title: str, text: str) -> None:
    sql = (
        "SELECT source, origin, key, kind, url, site, times, stamp, title, excerpt "
        "FROM documents WHERE id = ?"
    )
    with store.writing() as db:
        # A page that was forgotten in the meantime has no row any more.
        rows = [row for id_ in ids for row in store.rows(sql, id_)]
        for source, origin, key, kind, url, site, times, stamp, own_title, notes in rows:
            words = (own_title or title, f"{notes}\n{text}")
            store.put(
                source,
                [(origin, Record(key, KINDS[kind], url, *words, url, site, unpack_times(times), stamp))],
            )
            db.execute("UPDATE documents SET downloaded = 1 WHERE origin = ? AND key = ?", [origin, key])


def _download(client: httpx.Client, url: str, private: bool) -> tuple[str, str]:
    deadline = time.monotonic() + _SECONDS_PER_PAGE
    # A name can resolve differently the second time, so the connection itself is checked too.
    extensions = {} if private or getproxies().keys() - {"no"} else {"trace": _check_connection}
    for _ in range(_MAX_REDIRECTS + 1):
        if may_act(url):
            raise _NotForDownloadError("the link signs in or changes something")
        if not private:
            for address in _addresses(url):
                _check_address(address)
        with client.stream("GET", url, extensions=extensions) as response:
            if response.next_request is None:
                return _content(response, deadline)
            url = str(response.next_request.url)
    raise InputError("It redirects too often.")


def _content(response: httpx.Response, deadline: float) -> tuple[str, str]:
    if not response.is_success:
        raise InputError(f"The site answered {response.status_code}.")
    parser = _PARSERS.get(response.headers.get("content-type", "").partition(";")[0].strip().lower())
    if parser is None:
        raise _NotForDownloadError("not text")
    data = bytearray()
    for chunk in response.iter_bytes():
        data += chunk
        if len(data) > MAX_PAGE_BYTES or time.monotonic() > deadline:
            raise InputError(
                f"It is larger than {MAX_PAGE_BYTES // 10**6} MB, or took over {_SECONDS_PER_PAGE} s."
            )
    title, text = parser(bytes(data))
    if holds_private_key(text):
        raise _NotForDownloadError(SECRET)
    return title, text


def _addresses(url: str) -> list[str]:
    return [str(address[0]) for *_, address in socket.getaddrinfo(urlsplit(url).hostname, None)]


def _check_connection(event: str, info: dict[str, Any]) -> None:
    if event == "connection.connect_tcp.complete":
        try:
            _check_address(info["return_value"].get_extra_info("server_addr")[0])
        except _NotForDownloadError:
            info["return_value"].close()
            raise


def _check_address(address: str) -> None:
    ip = ipaddress.ip_address(address)
    if not (getattr(ip, "ipv4_mapped", None) or ip).is_global:
        raise _NotForDownloadError("private address")

"""Familiar addresses, and a person's rules for sites."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache

import numpy as np

from clickwise.personal.profile_privacy import clean_url, site_of

_MAX_DEPTH = 8
_PLAIN_HOST = re.compile(r"https?://(?:www\.)?([a-z0-9.-]+)/")


@lru_cache(10_000)
def address_parts(url: str | None) -> tuple[str, ...]:
    """The host without `www.`, the path's segments and the query string. () if it is no URL."""
    return _split(clean_url(url)) if url and "://" in url else ()


def _split(url: str | None) -> tuple[str, ...]:
    address, _, query = (url or "").partition("://")[2].partition("?")
    host, _, path = address.partition("/")
    segments = [segment for segment in path.split("/", _MAX_DEPTH) if segment] + [f"?{query}"] * bool(query)
    return (host.partition(":")[0].lower().removeprefix("www."), *segments) if host else ()


class Visited:
    """The addresses that a person has been to, with all their leading parts."""

    def __init__(self, cleaned_urls: Iterable[str | None] = ()) -> None:
        # Hashes take a fraction of the addresses' memory, and are never stored.
        self._pages: set[int] = set()
        self._leads: set[int] = set()
        self.add(cleaned_urls)

    def add(self, cleaned_urls: Iterable[str | None]) -> None:
        for parts in filter(None, map(_split, filter(None, cleaned_urls))):
            self._pages.add(hash(parts))
            self._leads.update(hash(parts[:depth]) for depth in range(1, len(parts)))

    def __bool__(self) -> bool:
        return bool(self._pages)

    def share(self, url: str | None) -> float:
        """The largest share of the URL's leading parts that a visited URL has too."""
        parts = self._parts(url)
        for depth in range(len(parts), 0, -1):
            lead = hash(parts[:depth])
            if lead in self._leads or lead in self._pages:
                return depth / len(parts)
        return 0.0

    def signals(self, urls: Iterable[str | None]) -> np.ndarray:
        """Per URL: whether the page was visited, and `share`."""
        return np.array([(hash(self._parts(url)) in self._pages, self.share(url)) for url in urls], float)

    def _parts(self, url: str | None) -> tuple[str, ...]:
        """() for a site that was never visited. Most are, and cleaning an address is slow."""
        plain = _PLAIN_HOST.match(url or "")
        host = plain and hash((plain[1],))
        return () if plain and host not in self._leads and host not in self._pages else address_parts(url)


def rule_for(url: str | None, rules: Mapping[str, str]) -> str | None:
    """The rule of the URL's host, or else of the nearest domain above it."""
    labels = site_of(url).split(".") if url and "://" in url else []
    domains = (".".join(labels[first:]) for first in range(len(labels)))
    return next((rules[domain] for domain in domains if domain in rules), None)

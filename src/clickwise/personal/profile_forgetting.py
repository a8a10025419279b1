"""Erasing from a profile, and keeping what was erased from coming back."""

import json
import math
import os
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from functools import lru_cache
from itertools import product
from pathlib import Path

from clickwise.data.queries import query_key
from clickwise.errors import InputError
from clickwise.personal.profile_privacy import clean_url, site_of, within_site
from clickwise.personal.profile_store import ProfileStore, unpack_times
from clickwise.personal.sources.base import Record, valid_text

FEEDBACK_SOURCES = ("queries", "clicks", "ratings")

Moment = str | date | datetime
# The hashes of a source, a site and a document, then the times since and before.
Rule = tuple[bytes | None, bytes | None, bytes | None, float | None, float | None]


@dataclass(frozen=True)
class ForgetReport:
    documents: int
    """Documents erased."""
    visits: int = 0
    """Visits erased from pages that stay, because they were also visited on other dates."""
    site_rules: int = 0


@dataclass(frozen=True)
class Selection:
    """What to forget. A document must fit every part that is given."""

    sources: Sequence[str] = ()
    """The spellings that the source may have."""
    site: str | None = None
    docs: Sequence[str] = ()
    since: float | None = None
    before: float | None = None

    def rules(self, store: ProfileStore) -> list[Rule]:
        names = (self.sources, [self.site] if self.site else [], self.docs)
        anything: Sequence[bytes | None] = [None]
        sources, sites, docs = ([store.hashed(name) for name in each] or anything for each in names)
        return [(*hashes, self.since, self.before) for hashes in product(sources, sites, docs)]


def select(
    store: ProfileStore,
    source: str | Path | None,
    site: str | None,
    doc: str | Path | None,
    since: Moment | None,
    before: Moment | None,
) -> Selection:
    given = [value for value in (source, site, doc, since, before) if value is not None]
    if not given or any(not str(value).strip() for value in given):
        raise InputError(
            "Say what to forget: a source, a site, a document or dates. None of them may be empty."
        )
    if site is not None and not site_of(site):
        raise InputError(f"{site!r} is not a site. Give a host name, such as example.org.")
    start, end = _seconds(since), _seconds(before)
    if start is not None and start >= (time.time() if end is None else end):
        raise InputError(f"No time is both since {since} and before {before or 'now'}.")
    sources: list[str] = []
    if source is not None:
        name = valid_text(str(source))
        named = name in FEEDBACK_SOURCES or store.rows("SELECT 1 FROM sources WHERE name = ?", name)
        sources = [name] if named else list({name, as_path(source)})
    docs = (
        [] if doc is None else list({_identity(name := valid_text(str(doc))), _as_query(name), as_path(doc)})
    )
    return Selection(sources, site_of(site) or None, docs, start, end)


class Rules:
    """Tells which of a document's times are not forgotten."""

    def __init__(self, store: ProfileStore, rules: Sequence[Rule] | None = None) -> None:
        self._hashed = store.hashed
        self._by_doc: dict[bytes | None, list[Rule]] = defaultdict(list)
        for rule in store.rows("SELECT * FROM forgotten") if rules is None else rules:
            self._by_doc[rule[2]].append(rule)
        self._places = lru_cache(4096)(self._hash_places)

    def bans(self, path: str) -> bool:
        """Whether all of a source or a file is forgotten."""
        return self.kept_times(path, Record("", "file", path)) is None

    def kept_times(self, origin: str, record: Record) -> Sequence[float] | None:
        """None if the whole document is forgotten."""
        times = record.times
        if not self._by_doc:
            return times
        rules = list(self._by_doc.get(None, ()))
        if len(self._by_doc) > bool(rules):
            names = [_identity(name) for name in {record.doc, record.url} if name]
            for name in names + ([_as_query(record.query)] if record.query else []):
                rules += self._by_doc.get(self._hashed(name), ())
        for source, host, _, since, before in rules:
            if source is not None and source not in self._places(origin, os.sep):
                continue
            if host is not None and host not in self._places(record.site, "."):
                continue
            if since is None and before is None:
                return None
            start, end = -math.inf if since is None else since, math.inf if before is None else before
            if times and not (times := [each for each in times if not start <= each < end]):
                return None
        return times

    def _hash_places(self, name: str, separator: str) -> set[bytes]:
        return set(map(self._hashed, _enclosing(name, separator)))


def forget(store: ProfileStore, selection: Selection) -> ForgetReport:
    rules = selection.rules(store)
    with store.writing() as db:
        erased, trimmed, visits = [], {}, 0
        names: set[str] = set()
        matching = Rules(store, rules)
        for id_, origin, site, blob, doc, url, query in db.execute(
            "SELECT id, origin, site, times, doc, url, query FROM documents"
        ):
            times = unpack_times(blob)
            kept = matching.kept_times(
                origin, Record("", "", doc, url=url, site=site, times=times, query=query)
            )
            if kept is None:
                erased.append(id_)
                names.update(filter(None, (doc, url)))
            elif len(kept) < len(times):
                trimmed[id_] = kept
                visits += len(times) - len(kept)
        if not erased and not trimmed:
            _check_not_a_source(store, selection)
        erased += _ratings_with_words_of(store, erased)
        store.remove(erased)
        store.set_times(trimmed)
        if erased or trimmed:
            db.execute("DELETE FROM settings WHERE learned")
        # The notes kept with other clicks may tell of the results that were shown beside them.
        for name in filter(None, (selection.site, *(names if selection.docs else ()))):
            if len(name) > 3:
                db.execute("UPDATE documents SET detail = NULL WHERE instr(detail, ?)", [name])
        site_rules = _drop_names(store, selection)
        if not set(selection.sources).intersection(FEEDBACK_SOURCES):
            # An open end means "until now": what happens later was not forgotten.
            now = time.time()
            for *hashes, since, before in rules:
                end = (
                    None
                    if since is None and before is None
                    else min(math.inf if before is None else before, now)
                )
                db.execute("INSERT INTO forgotten VALUES (?, ?, ?, ?, ?)", [*hashes, since, end])
        db.execute("UPDATE meta SET value = 1 WHERE name = 'unscrubbed'")
    store.scrub()
    return ForgetReport(len(erased), visits, site_rules)


def forget_everything(store: ProfileStore) -> ForgetReport:
    with store.writing() as db:
        ids = [id_ for (id_,) in store.rows("SELECT id FROM documents")]
        store.remove(ids)
        site_rules = db.execute("DELETE FROM site_rules").rowcount
        for table in ("sources", "units", "settings"):
            db.execute(f"DELETE FROM {table}")
    store.scrub()
    return ForgetReport(len(ids), 0, site_rules)


def unforget(store: ProfileStore, selection: Selection) -> bool:
    lifted = 0
    with store.writing() as db:
        for *hashes, since, before in selection.rules(store):
            dates = "since IS ?4 AND (before IS ?5 OR before < ?5 OR (?5 IS NULL AND ?4 IS NOT NULL))"
            sql = f"DELETE FROM forgotten WHERE source IS ?1 AND site IS ?2 AND doc IS ?3 AND {dates}"
            lifted += db.execute(sql, [*hashes, since, before]).rowcount
        if lifted:
            db.execute("UPDATE units SET stamp = ''")
    return lifted > 0


def _check_not_a_source(store: ProfileStore, selection: Selection) -> None:
    """Banning a mailbox or a folder as one document would leave all that it holds."""
    sql = "SELECT 1 FROM documents WHERE instr(origin || ?2, ?1 || ?2) = 1 AND doc != ?1 LIMIT 1"
    for name in selection.docs:
        if Path(name).is_absolute() and store.rows(sql, name, os.sep):
            raise InputError(
                f"{name} holds documents, and is not one. To erase them all, give it as --source."
            )


def _ratings_with_words_of(store: ProfileStore, erased: list[int]) -> list[int]:
    """A rating that was given by id alone holds a copy of the imported document's title and excerpt."""
    sql = "SELECT id, doc, url, title, excerpt FROM documents WHERE "
    imported = "id IN (SELECT value FROM json_each(?)) AND origin NOT IN ('clicks', 'ratings')"
    copies = {(url or doc, *words): id_ for id_, doc, url, *words in store.rows(sql + "origin = 'ratings'")}
    originals = store.rows(sql + imported, json.dumps(erased)) if copies else []
    keys = {(name, *words) for _, doc, url, *words in originals for name in (doc, url)}
    return list({copies[key] for key in keys & copies.keys()}.difference(erased))


def _drop_names(store: ProfileStore, selection: Selection) -> int:
    """Remove the sources and site rules that would still spell out what was forgotten."""
    if selection.since is not None or selection.before is not None:
        return 0
    if not selection.site:
        rules = Rules(store, selection.rules(store))
        for id_, name in store.rows("SELECT id, name FROM sources"):
            emptied = not store.rows("SELECT 1 FROM documents WHERE source = ? LIMIT 1", id_)
            if emptied and rules.bans(name):
                store.rows("DELETE FROM sources WHERE id = ?", id_)
                store.rows("DELETE FROM units WHERE source = ?", id_)
        return 0
    if selection.sources or selection.docs:
        return 0
    sites = [
        site for (site,) in store.rows("SELECT site FROM site_rules") if within_site(site, selection.site)
    ]
    for site in sites:
        store.rows("DELETE FROM site_rules WHERE site = ?", site)
    return len(sites)


def _enclosing(name: str, separator: str) -> Iterator[str]:
    """A path and its parent folders, or a host and its parent domains."""
    parts = name.split(separator)
    for size in range(1, len(parts) + 1):
        yield separator.join(parts[-size:] if separator == "." else parts[:size]) or separator


def _identity(name: str) -> str:
    """One spelling for all that a person would call the same document."""
    if url := clean_url(name):
        return url.partition("://")[2].removeprefix("www.").rstrip("/")
    return name.strip().removeprefix("<").removesuffix(">")


def _as_query(text: str) -> str:
    return "\0" + query_key(text)


def as_path(name: str | Path) -> str:
    return valid_text(os.path.realpath(os.path.expanduser(str(name).replace("\0", ""))))  # noqa: PTH111


def _seconds(moment: Moment | None) -> float | None:
    """A time with no zone is in the person's own."""
    try:
        return None if moment is None else datetime.fromisoformat(str(moment)).timestamp()
    except (ValueError, OverflowError):
        raise InputError(f"{moment!r} is not a date. Write it as 2026-03-01 or 2026-03-01T14:30.") from None

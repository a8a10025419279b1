"""A person's profile: what they have read, written, searched for and said, kept on their own computer."""

from __future__ import annotations

import json
import os
import time as clock
from collections.abc import Iterable, Mapping
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import orjson

from clickwise.errors import InputError, check_choice
from clickwise.personal import profile_forgetting as forgetting
from clickwise.personal.profile_data import ProfileData
from clickwise.personal.profile_forgetting import FEEDBACK_SOURCES, ForgetReport, Moment, Rules
from clickwise.personal.profile_import import Importer
from clickwise.personal.profile_loading import ProfileLoader
from clickwise.personal.profile_privacy import clean_id, site_of, without_secrets
from clickwise.personal.profile_store import FILE_NAME, ProfileStore
from clickwise.personal.sources.base import KINDS, AddReport, Record, Unit, valid_text
from clickwise.personal.sources.tables import document_record, query_record, table_records
from clickwise.personal.strength import check_strength
from clickwise.text.analysis import Analyzer

if TYPE_CHECKING:
    import polars as pl

SITE_RULES = ("block", "lower", "raise")
_DESCRIBED = ("id", "doc", "kind", "title", "url", "source", "time", "visits", "excerpt")
_DESCRIBE = (
    "SELECT documents.id, doc, kind, title, url, name, time, max(length(times) / 8, 1), excerpt "
    "FROM documents JOIN sources ON source = sources.id"
)


def default_profile_folder() -> Path:
    data = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share")
    return Path(os.environ.get("CLICKWISE_PROFILE") or data / "clickwise" / "profile")


def existing_paths(paths: Iterable[str | Path]) -> list[Path]:
    resolved = []
    for path in paths:
        if not str(path) or not Path(path).expanduser().exists():
            raise InputError(f"{str(path)!r} does not exist. Give a folder, a mailbox or a browser's file.")
        resolved.append(Path(path).expanduser().resolve())
    return resolved


class Profile:
    """A folder that only its owner can read. Threads and processes may share it.

    Every change is on disk when its call returns. `language` picks the stemmer of a new profile;
    by default the first documents decide.
    """

    def __init__(
        self, folder: str | Path | None = None, *, create: bool = False, language: str | None = None
    ) -> None:
        self.folder = Path(folder or default_profile_folder()).expanduser().absolute()
        self._store = ProfileStore(self.folder, create=create, language=language)
        self._loader = ProfileLoader(self._store)

    @staticmethod
    def exists(folder: str | Path | None = None) -> bool:
        return (Path(folder or default_profile_folder()).expanduser() / FILE_NAME).is_file()

    def close(self) -> None:
        self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def add(
        self,
        *paths: str | Path,
        hidden: bool = False,
        queries: bool = False,
        columns: Mapping[str, str] | None = None,
        download: bool = False,
        download_private: bool = False,
    ) -> AddReport:
        """Import folders, documents, mail, browser files or tables. With no path, update every source.

        `hidden` lets hidden files in, and `queries` reads each file as one past query a line. Nothing touches
        the network unless `download` asks for the text of visited pages; `download_private` extends that to
        pages on this computer and its private network. `columns` maps a table's own names, as in `read_log`.
        """
        from clickwise.personal.sources.walk import Walker

        given: dict[str, Any] = {"hidden": hidden, "queries": queries, "columns": dict(columns or {})}
        sources = dict.fromkeys(existing_paths(paths), given)
        for name, options in self._store.rows("SELECT name, options FROM sources WHERE options IS NOT NULL"):
            if not paths or any(root in Path(name).parents for root in sources):
                sources.setdefault(Path(name), json.loads(options))
        report = AddReport()
        self._store.sweep()
        for root, options in sources.items():
            walker = Walker(report, self._store.scratch, **options)
            Importer(self._store, valid_text(str(root)), report).run(walker.units(root), options=options)
        self._store.sweep()
        self._store.finish_erasing()
        if download or download_private:
            from clickwise.personal.profile_download import download_pages

            download_pages(self._store, [valid_text(str(root)) for root in sources], report, download_private)
        return report

    def add_documents(self, documents: Any, source: str = "documents") -> AddReport:
        """Add a table, or dicts, with `doc` and any of `title`, `text`, `url` and `time` or `published`."""
        if source in FEEDBACK_SOURCES or not source:
            raise InputError(f"{source!r} cannot name a source of documents. Choose another name.")
        records, report = table_records(documents), AddReport()
        Importer(self._store, source, report).run([Unit(source, "", lambda _: records)], mirror=False)
        if report.problems:
            raise InputError(report.problems[source])
        self._store.finish_erasing()
        return report

    def forget(
        self,
        *,
        source: str | Path | None = None,
        site: str | None = None,
        doc: str | Path | None = None,
        since: Moment | None = None,
        before: Moment | None = None,
    ) -> ForgetReport:
        """Erase what fits all the given arguments, from the disk too, and keep it out of later imports."""
        return forgetting.forget(
            self._store, forgetting.select(self._store, source, site, doc, since, before)
        )

    def forget_everything(self) -> ForgetReport:
        """Start afresh. What was forgotten one by one stays out of later imports."""
        return forgetting.forget_everything(self._store)

    def unforget(
        self,
        *,
        source: str | Path | None = None,
        site: str | None = None,
        doc: str | Path | None = None,
        since: Moment | None = None,
        before: Moment | None = None,
    ) -> bool:
        """Let imports bring back what `forget` erased with these arguments. False if it never did."""
        return forgetting.unforget(
            self._store, forgetting.select(self._store, source, site, doc, since, before)
        )

    @property
    def analyzer(self) -> Analyzer:
        return self._store.analyzer

    @property
    def language(self) -> str:
        return self.analyzer.language

    @property
    def revision(self) -> int:
        """Changes whenever the documents do, also through another process."""
        return self._store.meta("revision")

    def load(self) -> ProfileData:
        """The documents as arrays. The same object comes back until `revision` changes."""
        return self._loader.load()

    def describe(self, ids: Iterable[int]) -> list[dict[str, Any]]:
        """What a person would know these of `load().ids` by, in order. Erased ones are left out."""
        wanted = [int(id_) for id_ in ids]
        sql = f"{_DESCRIBE} WHERE documents.id IN (SELECT value FROM json_each(?))"
        found = {
            row[0]: dict(zip(_DESCRIBED, row, strict=True))
            for row in self._store.rows(sql, json.dumps(wanted))
        }
        return [found[id_] | {"kind": KINDS[found[id_]["kind"]]} for id_ in wanted if id_ in found]

    def documents(self, match: str | None = None) -> pl.DataFrame:
        """The documents, newest first: all, or those with `match` in their id or title."""
        import polars as pl

        rows = self._store.rows(f"{_DESCRIBE} ORDER BY time DESC, documents.id")
        if match:
            rows = [row for row in rows if match.casefold() in f"{row[1]} {row[3]}".casefold()]
        numbers = {"id": pl.Int64, "kind": pl.Int64, "time": pl.Float64, "visits": pl.Int64}
        table = pl.DataFrame(rows, {name: numbers.get(name, pl.String) for name in _DESCRIBED}, orient="row")
        kinds = pl.col("kind").replace_strict(dict(enumerate(KINDS)), return_dtype=pl.String)
        return _with_datetimes(table.drop("id").with_columns(kinds), "time")

    def sources(self) -> pl.DataFrame:
        """A row per source: how many documents it gave, of which kinds, and when it was last read."""
        import polars as pl

        kinds: dict[int, dict[str, int]] = {}
        for source, kind, count in self._store.rows(
            "SELECT source, kind, count(*) FROM documents GROUP BY 1, 2"
        ):
            kinds.setdefault(source, {})[KINDS[kind]] = count
        rows = [
            (
                name,
                sum(kinds.get(id_, {}).values()),
                ", ".join(f"{k}: {n:,}" for k, n in kinds.get(id_, {}).items()),
                at,
            )
            for id_, name, at in self._store.rows("SELECT id, name, updated FROM sources ORDER BY id")
        ]
        schema = {"source": pl.String, "documents": pl.Int64, "kinds": pl.String, "updated": pl.Float64}
        return _with_datetimes(pl.DataFrame(rows, schema, orient="row"), "updated")

    def record_query(self, query: str, time: float | datetime | None = None) -> None:
        if record := query_record(query, [_seconds(time)]):
            self._record("queries", record)

    def record_click(
        self,
        query: str,
        document: Mapping[str, Any],
        *,
        time: float | datetime | None = None,
        detail: Any = None,
    ) -> None:
        """Keep a clicked result. `detail` is any JSON, which `clicks` gives back."""
        record = document_record(document, "click", [_seconds(time)])
        record.query = valid_text(" ".join(without_secrets(query).split()))
        record.detail = None if detail is None else _to_json(detail)
        self._record("clicks", record)

    def _record(self, source: str, record: Record) -> None:
        # A row for each event, so that readers have only to append.
        record.key = os.urandom(8).hex()
        with self._store.writing():
            if Rules(self._store).kept_times(source, record) is not None:
                self._store.put(self._store.source_id(source), [(source, record)])

    def clicks(self, limit: int | None = None) -> list[dict[str, Any]]:
        """The last `limit` clicks, oldest first."""
        rows = self._last_clicks("query, doc, url, time, detail", limit)
        return [
            {"query": query, "doc": doc, "url": url, "time": time, "detail": detail and orjson.loads(detail)}
            for query, doc, url, time, detail in rows
        ]

    def click_details(self, limit: int | None = None) -> list[str]:
        """The `detail` of those of `clicks` that have one, as JSON text."""
        return [detail for (detail,) in self._last_clicks("detail", limit) if detail]

    def _last_clicks(self, columns: str, limit: int | None) -> list[Any]:
        return self._store.rows(
            f"SELECT {columns} FROM documents WHERE id IN "
            "(SELECT id FROM documents WHERE origin = 'clicks' ORDER BY id DESC LIMIT ?) ORDER BY id",
            -1 if limit is None else limit,
        )

    def like(self, document: Mapping[str, Any] | str) -> None:
        """Ask for more like this: a result's fields, or just its id or URL."""
        self._rate(document, "like")

    def dislike(self, document: Mapping[str, Any] | str) -> None:
        self._rate(document, "dislike")

    def _rate(self, document: Mapping[str, Any] | str, kind: str) -> None:
        record = document_record(
            {"doc": document} if isinstance(document, str) else document, kind, [clock.time()]
        )
        with self._store.writing():
            if not record.title and not record.text:
                sql = (
                    "SELECT iif(doc = ?3, doc, ?1), title, excerpt FROM documents "
                    "WHERE doc IN (?1, ?3) OR url = ?2 ORDER BY length(excerpt) DESC, length(title) DESC"
                )
                found = self._store.rows(sql, record.doc, record.url, forgetting.as_path(record.doc))
                record.doc, record.title, record.text = next(iter(found), (record.doc, "", ""))
            self._store.put(self._store.source_id("ratings"), [("ratings", record)])

    def unrate(self, doc: str) -> None:
        with self._store.writing():
            sql = "SELECT id FROM documents WHERE origin = 'ratings' AND key = ?"
            self._store.remove([id_ for (id_,) in self._store.rows(sql, clean_id(valid_text(doc)))])

    def ratings(self) -> dict[str, int]:
        """1 for each liked document and -1 for each disliked one, by `clean_id`."""
        rows = self._store.rows("SELECT doc, kind FROM documents WHERE origin = 'ratings'")
        return {doc: 1 if KINDS[kind] == "like" else -1 for doc, kind in rows}

    def set_site_rule(self, site: str, rule: str | None) -> None:
        """`block`, `lower` or `raise` a site and its subdomains. None takes the rule away."""
        if not (host := site_of(site)):
            raise InputError(f"{site!r} is not a site. Give a host name, such as example.org.")
        if rule is None:
            self._store.rows("DELETE FROM site_rules WHERE site = ?", host)
        else:
            self._store.rows(
                "REPLACE INTO site_rules VALUES (?, ?)", host, check_choice("site rule", rule, SITE_RULES)
            )

    def site_rules(self) -> dict[str, str]:
        return dict(self._store.rows("SELECT site, rule FROM site_rules ORDER BY site"))

    @property
    def strength(self) -> float:
        """How personal a ranking is when nothing else says: 0 is off, 1 the default and 2 full."""
        return self.setting("strength", 1.0)

    def set_strength(self, strength: float) -> None:
        self.set_setting("strength", check_strength(strength))

    def setting(self, name: str, default: Any = None) -> Any:
        rows = self._store.rows("SELECT value FROM settings WHERE name = ?", name)
        return orjson.loads(rows[0][0]) if rows else default

    def set_setting(self, name: str, value: Any, *, learned: bool = False) -> None:
        """Keep a JSON value. Learned ones go whenever something is forgotten, since they may reflect it."""
        self._store.rows("REPLACE INTO settings VALUES (?, ?, ?)", name, _to_json(value), learned)


def _to_json(value: Any) -> str:
    return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY).decode()


def _seconds(time: float | datetime | None) -> float:
    return clock.time() if time is None else time.timestamp() if isinstance(time, datetime) else float(time)


def _with_datetimes(table: pl.DataFrame, column: str) -> pl.DataFrame:
    import polars as pl

    return table.with_columns((pl.col(column) * 1e6).cast(pl.Int64).cast(pl.Datetime("us", "UTC")))

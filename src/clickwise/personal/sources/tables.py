"""Records from documents given as rows, and from past queries."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, date, datetime
from typing import Any

from clickwise.data.queries import query_key
from clickwise.errors import InputError
from clickwise.personal.profile_privacy import clean_id, clean_url, site_of, without_secrets
from clickwise.personal.sources.base import Record, digest, plausible_times, valid_text

MAX_QUERY_CHARS = 2_000


def table_records(documents: Any, columns: Mapping[str, str] | None = None) -> Iterator[Record]:
    """`documents` is anything that `read_documents` takes, or dicts."""
    if isinstance(documents, Mapping):
        documents = [documents]
    if isinstance(documents, Iterator) or (
        isinstance(documents, Sequence) and all(isinstance(row, Mapping) for row in documents)
    ):
        rows: Iterable[Mapping[str, Any]] = documents
    else:
        from clickwise.data.read import read_documents

        table = read_documents(documents, columns=columns or {})
        if not {"title", "text", "url"}.intersection(table.columns):
            raise InputError(
                f"The table has no title, text or url column (found: {', '.join(table.columns)})."
            )
        rows = table.iter_rows(named=True)
    return (document_record(row, "document", _times(row.get("time") or row.get("published"))) for row in rows)


def document_record(document: Mapping[str, Any], kind: str, times: Sequence[float]) -> Record:
    given = document.get("doc")
    doc = clean_id(valid_text(str(document.get("url") or "" if given is None else given)))
    if not doc:
        raise InputError("A document needs a `doc` or a `url`.")
    url = (
        clean_url(valid_text(str(document.get("url") or doc)))
        if document.get("url") or "://" in doc
        else None
    )
    title, text = str(document.get("title") or ""), str(document.get("text") or document.get("snippet") or "")
    site = site_of(url) if url else ""
    return Record(doc, kind, doc, title, text, url, site, times, digest(title, text, url or ""))


def query_record(query: str, times: Sequence[float], site: str = "") -> Record | None:
    """None if nothing is left of the query once its secrets are out. `site` is where it was typed."""
    text = valid_text(query_key(without_secrets(query[:MAX_QUERY_CHARS])))
    return (
        Record(f"query {site} {text}", "query", text, text, site=site, times=times, query=text)
        if text
        else None
    )


def _times(time: object) -> list[float]:
    if isinstance(time, str | date):
        try:
            moment = datetime.fromisoformat(str(time))
        except ValueError:
            raise InputError(f"{time!r} is not a time. Write it as 2026-03-01T14:30:00Z.") from None
        time = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    return plausible_times([time])

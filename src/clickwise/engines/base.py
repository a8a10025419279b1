"""What every engine offers: one query in, ranked hits out."""

from __future__ import annotations

import ipaddress
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from clickwise.errors import ClickwiseError, InputError, LimitError, check_choice

if TYPE_CHECKING:
    import polars as pl

MAX_QUERY_CHARS = 2_000
MAX_RESULTS = 1_000
TIME_RANGES = {"day": 1, "week": 7, "month": 31, "year": 365}
"""Each time range in days."""


class EngineError(ClickwiseError):
    """An engine refused a request, or gave an answer that cannot be used."""


class EngineUnavailableError(EngineError):
    """An engine is down or overloaded. The same request may work later."""


class EngineTimeoutError(EngineUnavailableError):
    """An engine did not answer in time."""


@dataclass(frozen=True)
class Filters:
    language: str | None = None
    """A tag such as `de` or `pt-BR`."""
    time_range: str | None = None
    """Only what was published in the last `day`, `week`, `month` or `year`."""

    def __post_init__(self) -> None:
        if self.time_range is not None:
            check_choice("time range", self.time_range, TIME_RANGES)
        if self.language is not None and not re.fullmatch(
            r"[A-Za-z]{2,3}(-[A-Za-z0-9]{2,8}){0,2}", self.language
        ):
            raise InputError(
                f"The language filter takes a tag such as de or pt-BR, not {self.language[:40]!r}."
            )

    @property
    def since(self) -> datetime | None:
        return datetime.now(UTC) - timedelta(days=TIME_RANGES[self.time_range]) if self.time_range else None


@dataclass(frozen=True)
class Hit:
    """One result. Its texts are plain, never HTML, and like its URL they are not to be trusted."""

    doc: str
    title: str = ""
    passage: Callable[[], str] = field(default=str, repr=False, compare=False)
    text: str = ""
    """The full text where the engine has it, else the snippet."""
    url: str | None = None
    published: datetime | None = None
    score: float | None = None
    fields: Mapping[str, Any] = field(default_factory=dict)
    """The document's other fields."""

    @cached_property
    def snippet(self) -> str:
        """Found on first use: in a long text that costs more than the search, and few hits are displayed."""
        return self.passage()


@dataclass(frozen=True)
class Results:
    hits: tuple[Hit, ...] = ()
    total: int | None = None
    """How many documents match, if the engine says."""
    partial: bool = False
    """Part of the engine failed or ran out of time, so better hits may be missing."""
    warnings: tuple[str, ...] = ()

    def candidates(self, *, snippets: bool = True) -> list[dict[str, Any]]:
        """The hits as `/rerank` takes them."""
        return [
            {name: value for name, value in hit.fields.items() if name not in PAGE_COLUMNS}
            | _own_fields(hit, snippets)
            for hit in self.hits
        ]

    def table(self) -> pl.DataFrame:
        """A row per hit. Other fields come along where they have one type throughout."""
        import polars as pl

        schema: dict[str, Any] = dict.fromkeys(_HIT_COLUMNS, pl.String)
        schema |= {"published": pl.Datetime("us", "UTC"), "score": pl.Float64}
        rows = self.candidates()
        table = pl.DataFrame(list(map(_own_fields, self.hits)), schema=schema)
        table = table.insert_column(0, pl.Series("position", range(1, len(rows) + 1), dtype=pl.Int32))
        for name in dict.fromkeys(name for row in rows for name in row if name not in schema):
            values = [row.get(name) for row in rows]
            kinds = {type(value) for value in values if value is not None}
            try:
                table = table.with_columns(
                    pl.Series(name, values, pl.Float64 if kinds == {int, float} else None)
                )
            except (TypeError, OverflowError, pl.exceptions.PolarsError):
                continue
        return table


_HIT_COLUMNS = ("doc", "title", "snippet", "text", "url", "published", "score")
# A document's field of such a name would be taken for a fact about the page that shows it.
PAGE_COLUMNS = frozenset(
    ("page", "query", "position", "click", "time", "user", "session", "rank", "engine_rank", "pinned", "sort")
)


def _own_fields(hit: Hit, snippet: bool = True) -> dict[str, Any]:
    return {name: getattr(hit, name) for name in _HIT_COLUMNS if snippet or name != "snippet"}


class Engine(ABC):
    """A source of candidates. It is sent only the query and the filters. Threads may share one."""

    name: str
    location: str
    """Where it is, without credentials."""

    def search(self, query: str, *, limit: int = 50, filters: Filters | None = None) -> Results:
        """The engine's best `limit` hits, each document once. A blank query finds nothing."""
        if len(query) > MAX_QUERY_CHARS:
            raise LimitError(f"The query has {len(query):,} characters; the limit is {MAX_QUERY_CHARS:,}.")
        if not 1 <= limit <= MAX_RESULTS:
            raise LimitError(f"An engine can be asked for 1 to {MAX_RESULTS:,} results, not {limit:,}.")
        if not query.strip():
            return Results(total=0)
        results = self._search(query.encode(errors="replace").decode(), limit, filters or Filters())
        distinct: dict[str, Hit] = {}
        for hit in results.hits:
            distinct.setdefault(hit.doc, hit)
        return replace(results, hits=tuple(distinct.values())[:limit])

    @abstractmethod
    def _search(self, query: str, limit: int, filters: Filters) -> Results: ...

    @abstractmethod
    def probe(self) -> None:
        """Raise an error that names the fix, unless the engine can be searched."""

    def close(self) -> None:  # noqa: B027
        """Let go of connections."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def as_time(value: object) -> datetime | None:
    """An engine's ISO 8601 date or Unix milliseconds, in UTC. A date with no zone is taken as UTC."""
    try:
        if isinstance(value, int | float) and not isinstance(value, bool):
            return datetime.fromtimestamp(value / 1000, UTC)
        time = datetime.fromisoformat(str(value))
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (ValueError, OverflowError, OSError):
        return None


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def as_score(value: object) -> float | None:
    return float(value) if isinstance(value, int | float) and math.isfinite(value) else None

"""What the engines behind a URL share."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, ClassVar

import httpx

from clickwise.engines.base import Engine, EngineError, Filters, Hit, Results, as_score, as_time
from clickwise.engines.config import EngineConfig
from clickwise.engines.http import Connection, EngineRefusalError
from clickwise.text.analysis import Analyzer
from clickwise.text.index_snippets import best_snippet

ENGINE_SHARE = 0.8
"""The share of the time-out that an engine is told it has, so that what it found by then still arrives."""


class RemoteEngine(Engine):
    def __init__(self, url: httpx.URL, config: EngineConfig, timeout: float) -> None:
        self._config = config
        self._connection = Connection(url, timeout, config.ca_file)
        self.location = self._connection.location

    def _search(self, query: str, limit: int, filters: Filters) -> Results:
        with self._expecting_its_format():
            return self._ask(query, limit, filters, self._connection.deadline())

    @abstractmethod
    def _ask(self, query: str, limit: int, filters: Filters, deadline: float) -> Results: ...

    @contextmanager
    def _expecting_its_format(self) -> Iterator[None]:
        try:
            yield
        except (KeyError, TypeError, AttributeError, IndexError) as error:
            raise EngineError(
                f"{self.location} did not answer as {self.name} does. If it is another engine, say which "
                "before the URL: opensearch+, elasticsearch+, solr+ or searxng+."
            ) from error

    def close(self) -> None:
        self._connection.close()


class IndexEngine(RemoteEngine):
    """An engine that returns whole documents, whose fields have names of their owner's choosing."""

    _FIXES: ClassVar[dict[int, str]]
    """What to try when a probe is refused, by status."""

    def __init__(self, url: httpx.URL, config: EngineConfig, timeout: float) -> None:
        super().__init__(url, config, timeout)
        self._analyzer = Analyzer()
        self._found_fields: dict[str, str] = {}

    def probe(self) -> None:
        try:
            self.search("probe", limit=1)
        except EngineRefusalError as error:
            message = f"{error} {self._FIXES.get(error.status, '')}".strip()
            raise EngineRefusalError(message, error.status, error.reason) from error

    @abstractmethod
    def _has_field(self, name: str, deadline: float) -> bool: ...

    def _field(self, ours: str, deadline: float) -> str | None:
        """The index's name for a field, if any document has it."""
        if ours not in self._found_fields:
            name = next(
                (name for name in self._config.names_of(ours) if self._has_field(name, deadline)), None
            )
            if name is None:
                return None
            self._found_fields[ours] = name
        return self._found_fields[ours]

    def _filtered_fields(self, filters: Filters, deadline: float) -> tuple[dict[str, str], list[str]]:
        """The fields for the filters that can be applied, and a warning for each that cannot."""
        fields, warnings = {}, []
        for ours, label, asked in (
            ("language", "language", filters.language),
            ("published", "time", filters.time_range),
        ):
            if asked and (name := self._field(ours, deadline)):
                fields[ours] = name
            elif asked:
                warnings.append(
                    f"The {label} filter was not applied: no document has a "
                    f"`{self._config.names_of(ours)[0]}` field. "
                    f"Name the right one under `fields.{ours}` in the engine's config."
                )
        return fields, warnings

    def _hit(self, doc: object, score: object, source: Mapping[str, Any], query: str) -> Hit:
        fields = dict(_flattened(source))
        found: dict[str, Any] = {}
        for ours in ("title", "text", "url", "published", "doc"):
            name = next((name for name in self._config.names_of(ours) if name in fields), "")
            value = fields.pop(name, [])
            found[ours] = value if isinstance(value, list) else [value]
        if not found["doc"] and (doc is None or "doc" in self._config.fields):
            raise EngineError(
                f"A hit from {self.location} has no `{self._config.fields.get('doc', 'id')}` field. "
                "Name the field that holds a document's id under `fields.doc` in the engine's config."
            )
        text = "\n".join(map(str, found["text"]))
        return Hit(
            doc=str((found["doc"] or [doc])[0]),
            title=" ".join(map(str, found["title"])),
            passage=lambda: best_snippet(
                text, dict.fromkeys(self._analyzer.terms(query), 1.0), self._analyzer
            ),
            text=text,
            url=str(found["url"][0]) if found["url"] else None,
            published=as_time(found["published"][0]) if found["published"] else None,
            score=as_score(score),
            fields={name: value for name, value in fields.items() if not _is_vector(value)},
        )


def _flattened(source: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in source.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{name}.")
        elif value not in (None, []):
            yield prefix + name, value


def _is_vector(value: object) -> bool:
    return isinstance(value, list) and len(value) > 16 and isinstance(value[0], float)

"""OpenSearch and Elasticsearch, which agree on everything that a search needs."""

import re
from typing import Any, ClassVar

import httpx

from clickwise.engines.base import Filters, Results
from clickwise.engines.config import EngineConfig
from clickwise.engines.http import one_line
from clickwise.engines.remote import ENGINE_SHARE, IndexEngine
from clickwise.errors import InputError
from clickwise.text.index import primary_language

# The Search Relevance Workbench and Quepid have their own spellings.
_PLACEHOLDER = re.compile(r"\{\{\s*query\s*\}\}|%SearchText%|#\$query##")
_LUCENE_SYNTAX = re.compile(r'[-+=&|!(){}\[\]^"~*?:\\/]')


class OpenSearchEngine(IndexEngine):
    name = "opensearch"
    _FIXES: ClassVar = {
        400: "Check the query template.",
        404: "Check the index's name. If this is SearXNG, write searxng+ before the URL.",
    }

    def __init__(self, url: httpx.URL, config: EngineConfig, timeout: float) -> None:
        if not url.path.removesuffix("/_search").strip("/"):
            raise InputError("Add the index to the engine's URL, as in http://localhost:9200/products.")
        title = config.names_of("title")[0]
        match = {"query": "{{query}}", "fields": [f"{title}^2", "*"], "tie_breaker": 0.3, "lenient": True}
        self._template = {"query": {"multi_match": match}} if config.template is None else config.template
        if _filled(self._template, "a") == _filled(self._template, "b"):
            raise InputError('The template does not use the query. Write "{{query}}" where it goes.')
        super().__init__(url, config, timeout)
        self._url = self.location.removesuffix("/_search") + "/_search"

    def _ask(self, query: str, limit: int, filters: Filters, deadline: float) -> Results:
        body = {"timeout": f"{max(1, int(self._connection.timeout * ENGINE_SHARE * 1000))}ms"}
        request: dict[str, Any] = body | _filled(self._template, query) | {"from": 0, "size": limit}
        fields, warnings = self._filtered_fields(filters, deadline)
        if clauses := _filter_clauses(filters, fields):
            # This leaves the user's query as it is: some kinds cannot be put inside another.
            own = [request["post_filter"]] if "post_filter" in request else []
            request["post_filter"] = {"bool": {"filter": own + clauses}}
        answer = self._connection.call(
            "POST", self._url, json=request, params=self._config.params, deadline=deadline
        )
        if self._connection.is_elasticsearch:
            self.name = "elasticsearch"
        hits = tuple(
            self._hit(
                hit.get("_id"), hit.get("_score"), hit.get("fields", {}) | hit.get("_source", {}), query
            )
            for hit in answer["hits"]["hits"]
        )
        total = answer["hits"].get("total")
        gaps = incompleteness(answer)
        return Results(
            hits, total["value"] if isinstance(total, dict) else total, bool(gaps), (*gaps, *warnings)
        )

    def _has_field(self, name: str, deadline: float) -> bool:
        request = {"size": 0, "terminate_after": 1, "query": {"exists": {"field": name}}}
        return (
            self._connection.call("POST", self._url, json=request, deadline=deadline)["hits"]["total"][
                "value"
            ]
            > 0
        )


def incompleteness(answer: dict[str, Any]) -> list[str]:
    """Why a search that was answered with 200 may still lack hits."""
    gaps = ["The engine ran out of time and returned what it had."] if answer.get("timed_out") else []
    shards = answer.get("_shards", {})
    # A shard that is not assigned to any node counts as neither successful nor failed.
    if missing := max(shards.get("failed", 0), shards.get("total", 0) - shards.get("successful", 0)):
        cause = (shards.get("failures") or [{}])[0].get("reason") or {}
        reason = one_line(
            cause.get("reason") or cause.get("type") or "" if isinstance(cause, dict) else cause
        )
        gaps.append(
            f"{missing} of {shards.get('total')} shards did not answer" + (f": {reason}." if reason else ".")
        )
    return gaps


def _filter_clauses(filters: Filters, fields: dict[str, str]) -> list[dict[str, Any]]:
    clauses: list[dict[str, Any]] = []
    if filters.language and "language" in fields:
        language = primary_language(filters.language)
        spellings = (("term", language), ("prefix", f"{language}-"), ("prefix", f"{language}_"))
        either = [
            {kind: {fields["language"]: {"value": value, "case_insensitive": True}}}
            for kind, value in spellings
        ]
        clauses.append({"bool": {"should": either}})
    if filters.since and "published" in fields:
        since = {"gte": f"{filters.since:%Y-%m-%dT%H:%M:%SZ}", "format": "strict_date_optional_time"}
        clauses.append({"range": {fields["published"]: since}})
    return clauses


def _filled(node: Any, query: str, path: tuple[str, ...] = ()) -> Any:
    """The template with the query in its strings. It is parsed already, so the query cannot reshape it."""
    if isinstance(node, dict):
        return {key: _filled(value, query, (*path, key)) for key, value in node.items()}
    if isinstance(node, list):
        return [_filled(value, query, path) for value in node]
    if not isinstance(node, str) or not _PLACEHOLDER.search(node):
        return node
    if "params" not in path and (
        path[-1] == "script" or path[-2:] == ("script", "source") or {"regexp", "wrapper"} & set(path)
    ):
        raise InputError("The template would run the query as code. Pass it to a script under `params`.")
    if "query_string" in path:
        query = re.sub(
            r"\b(AND|OR|NOT)\b", r"\\\1", _LUCENE_SYNTAX.sub(r"\\\g<0>", re.sub("[<>]", " ", query))
        )
    elif "wildcard" in path:
        query = re.sub(r"[*?\\]", r"\\\g<0>", query)
    return _PLACEHOLDER.sub(lambda _: query, node)

"""Solr, through its edismax parser."""

import re
from typing import Any, ClassVar

import httpx

from clickwise.engines.base import EngineError, Filters, Results
from clickwise.engines.config import EngineConfig
from clickwise.engines.http import EngineRefusalError
from clickwise.engines.remote import ENGINE_SHARE, IndexEngine
from clickwise.errors import InputError
from clickwise.text.index import primary_language


class SolrEngine(IndexEngine):
    name = "solr"
    _FIXES: ClassVar = {
        400: "Check `params` in the engine's config.",
        **dict.fromkeys((404, 405), "Check the collection's name."),
    }

    def __init__(self, url: httpx.URL, config: EngineConfig, timeout: float) -> None:
        after_solr = url.path.strip("/").rpartition("solr/")[2] if url.path.strip("/") != "solr" else ""
        if not after_solr:
            raise InputError(
                "Add the collection to the engine's URL, as in http://localhost:8983/solr/products."
            )
        super().__init__(url, config, timeout)
        self._url = self.location if "/" in after_solr else f"{self.location}/select"
        self._defaults: dict[str, Any] | None = None

    def _ask(self, query: str, limit: int, filters: Filters, deadline: float) -> Results:
        params = self._search_params(deadline) | {"q": query, "start": 0, "rows": limit}
        fields, warnings = self._filtered_fields(filters, deadline)
        own: Any = params.get("fq", [])
        params["fq"] = [*(own if isinstance(own, list) else [own]), *_filter_queries(filters, fields)]
        answer = self._call(params, deadline)
        hits = []
        for document in answer["response"]["docs"]:
            source = {
                name: _unwrapped(value)
                for name, value in document.items()
                if name not in ("_version_", "_root_")
            }
            doc = None if "doc" in self._config.fields else source.pop("id", None)
            hits.append(self._hit(doc, source.pop("score", None), source, query))
        partial = bool(answer.get("responseHeader", {}).get("partialResults"))
        gaps = ["The engine ran out of time or lost a shard, and returned what it had."] if partial else []
        return Results(tuple(hits), answer["response"].get("numFound"), partial, (*gaps, *warnings))

    def _search_params(self, deadline: float) -> dict[str, Any]:
        """Ours, then the user's. What the request handler already sets is left to it."""
        if self._defaults is None:
            handler = self._call({"q": "*:*", "rows": 0, "echoParams": "all"}, deadline)["responseHeader"][
                "params"
            ]
            defaults: dict[str, Any] = {
                "defType": "edismax",
                "fl": "*,score",
                # The query may not name fields, so it reaches only those that are meant to be searched.
                "uf": "-*",
                "timeAllowed": max(1, int(self._connection.timeout * ENGINE_SHARE * 1000)),
            }
            if "qf" not in handler and "qf" not in self._config.params:
                weights = {self._field("title", deadline): "^2", self._field("text", deadline): ""}
                searched = [name + weight for name, weight in weights.items() if name]
                if not searched:
                    raise EngineError(
                        f"No document in {self.location} has a title or text field. Index some, or name the "
                        "fields under `fields` or `params.qf` in the engine's config."
                    )
                defaults |= {"qf": " ".join(searched), "tie": 0.3}
            self._defaults = defaults
        return self._defaults | dict(self._config.params)

    def _has_field(self, name: str, deadline: float) -> bool:
        try:
            answer = self._call({"q": f"{_escaped(name)}:[* TO *]", "defType": "lucene", "rows": 0}, deadline)
        except EngineRefusalError as error:
            if error.status == 400:
                return False
            raise
        return answer["response"]["numFound"] > 0

    def _call(self, params: dict[str, Any], deadline: float) -> dict[str, Any]:
        # With macros on, a query of ${name} would be replaced by the value of another parameter.
        fixed = {"wt": "json", "expandMacros": "false", "omitHeader": "false"}
        return self._connection.call("POST", self._url, data=params | fixed, deadline=deadline)


def _filter_queries(filters: Filters, fields: dict[str, str]) -> list[str]:
    queries = []
    if filters.language and "language" in fields:
        language = primary_language(filters.language)
        queries.append(rf'{_escaped(fields["language"])}:("{language}" OR {language}\-* OR {language}_*)')
    if filters.since and "published" in fields:
        # To the minute, so that Solr can reuse the filter.
        queries.append(f"{_escaped(fields['published'])}:[{filters.since:%Y-%m-%dT%H:%M:00Z} TO *]")
    return queries


def _escaped(name: str) -> str:
    return re.sub(r"\W", r"\\\g<0>", name)


def _unwrapped(value: Any) -> Any:
    """Without a schema, Solr makes every number a list of one."""
    return (
        value[0] if isinstance(value, list) and len(value) == 1 and not isinstance(value[0], str) else value
    )

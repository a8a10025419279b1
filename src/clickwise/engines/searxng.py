"""SearXNG, which searches the web through other engines."""

import time
from typing import Any

from clickwise.engines.base import (
    EngineError,
    EngineUnavailableError,
    Filters,
    Hit,
    Results,
    as_score,
    as_time,
)
from clickwise.engines.http import AUTH_VARIABLE, EngineRefusalError, one_line
from clickwise.engines.remote import ENGINE_SHARE, RemoteEngine
from clickwise.errors import InputError


class SearxngEngine(RemoteEngine):
    name = "searxng"

    def probe(self) -> None:
        """Asks with no query, so that nothing goes out to the web. SearXNG checks the format first."""
        try:
            self._call({}, self._connection.deadline())
        except EngineRefusalError as error:
            if error.status == 400 and "query" in error.reason.lower():
                return
            if error.status in (401, 403) or error.status < 400:
                raise
        raise EngineError(
            f"{self.location} did not answer as SearXNG does. For OpenSearch or Elasticsearch, add the index "
            "to the URL (http://host:9200/INDEX); for Solr, the collection (http://host:8983/solr/COLLECTION)."
        )

    def _ask(self, query: str, limit: int, filters: Filters, deadline: float) -> Results:
        """Its pages have no set size, so it is asked for more until there are enough."""
        params = dict(self._config.params) | {"q": query}
        params |= {name: value for name, value in vars(filters).items() if value}
        hits: dict[str, Hit] = {}
        gaps: dict[str, None] = {}
        for page in range(1, self._config.pages + 1):
            seconds = {"timeout_limit": f"{max(0.1, (deadline - time.monotonic()) * ENGINE_SHARE):.1f}"}
            try:
                answer = self._call(seconds | params | {"pageno": page}, deadline)
            except EngineError as error:
                if isinstance(error, EngineRefusalError) and 300 <= error.status < 400 and "!" in query:
                    raise InputError(
                        "A query with !! leads to another site, so it has no results to rank."
                    ) from error
                if page == 1:
                    raise
                gaps[f"Page {page} of the results is missing: {error}"] = None
                break
            before = len(hits)
            for hit in (_hit(result) for result in answer["results"] if result.get("url")):
                hits.setdefault(hit.doc, hit)
            gaps |= dict.fromkeys(map(_unresponsive, answer.get("unresponsive_engines", ())))
            if len(hits) >= limit or len(hits) == before:
                break
        return Results(tuple(hits.values()), None, bool(gaps), tuple(gaps))

    def _call(self, params: dict[str, Any], deadline: float) -> dict[str, Any]:
        # POST keeps the query out of the access logs on the way.
        url = self.location.removesuffix("/search") + "/search"
        try:
            return self._connection.call("POST", url, data=params | {"format": "json"}, deadline=deadline)
        except EngineRefusalError as error:
            if error.status != 403:
                raise
            raise EngineRefusalError(
                f"{self.location} forbids JSON, as SearXNG does by default. "
                "Add `json` to `search.formats` in its settings.yml and restart it. "
                f"If a proxy in front asks for a password, set {AUTH_VARIABLE}.",
                *(error.status, error.reason),
            ) from error
        except EngineUnavailableError as error:
            if " answered 429" not in str(error):
                raise
            raise EngineUnavailableError(
                f"{error} On your own SearXNG, set `server.limiter: false`."
            ) from error


def _hit(result: dict[str, Any]) -> Hit:
    url, content = str(result["url"]), str(result.get("content") or "")
    return Hit(
        doc=url,
        title=str(result.get("title") or ""),
        passage=lambda: content,
        text=content,
        url=url,
        published=as_time(result.get("pubdate") or result.get("publishedDate")),
        score=as_score(result.get("score")),
        fields={name: result[name] for name in ("engines", "category") if result.get(name)},
    )


def _unresponsive(entry: list[str] | str) -> str:
    name, *why = [entry] if isinstance(entry, str) else entry
    return one_line(f"{name} did not answer" + "".join(f": {each}" for each in why[:1]) + ".")

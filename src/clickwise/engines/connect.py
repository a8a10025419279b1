"""From a folder or a URL to the engine behind it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from clickwise.engines.base import Engine
from clickwise.engines.config import EngineConfig, read_config
from clickwise.engines.embedded import EmbeddedEngine
from clickwise.engines.http import is_engine_url, parse_url
from clickwise.engines.opensearch import OpenSearchEngine
from clickwise.engines.remote import RemoteEngine
from clickwise.engines.searxng import SearxngEngine
from clickwise.engines.solr import SolrEngine
from clickwise.errors import InputError, check_choice

_REMOTE: dict[str, type[RemoteEngine]] = {
    "opensearch": OpenSearchEngine,
    "elasticsearch": OpenSearchEngine,
    "solr": SolrEngine,
    "searxng": SearxngEngine,
}


def open_engine(
    target: str | Path,
    *,
    config: str | Path | Mapping[str, Any] | None = None,
    timeout: float = 5.0,
    probe: bool = True,
) -> Engine:
    """Open an index's folder, or connect to the engine at a URL.

    `http://host:9200/INDEX` is OpenSearch or Elasticsearch, `http://host:8983/solr/COLLECTION` is Solr, and a
    bare `http://host:8888` is SearXNG. A prefix such as `searxng+` settles any other shape. `config` is a
    JSON file or its content, and `timeout` bounds a whole search, in seconds.
    """
    settings = read_config(config)
    if is_engine_url(target):
        engine = _connect(target, settings, timeout)
    elif settings != EngineConfig(fields=settings.fields):
        raise InputError("That config is for an engine at a URL. The embedded one takes only `fields`.")
    elif "://" in str(target) or (
        not Path(target).exists() and str(target).partition(":")[2][:2].isdecimal()
    ):
        raise InputError(
            "An engine is a folder made by `clickwise index`, or a URL that starts with http:// or https://."
        )
    else:
        engine = EmbeddedEngine(target, settings.fields)
    if probe:
        try:
            engine.probe()
        except BaseException:
            engine.close()
            raise
    return engine


def _connect(target: str | Path, settings: EngineConfig, timeout: float) -> Engine:
    kind, url = parse_url(target)
    if kind is None:
        path = url.path.strip("/").split("/")
        is_searxng = path[0] in ("", "searx", "searxng") or (path == ["search"] and url.port != 9200)
        kind = "solr" if "solr" in path else "searxng" if is_searxng else "opensearch"
    engine_class = _REMOTE[check_choice("engine", kind, _REMOTE)]
    if settings.template is not None and engine_class is not OpenSearchEngine:
        raise InputError(f"A template is for OpenSearch and Elasticsearch. For {kind}, use `params`.")
    engine = engine_class(url, settings, timeout)
    engine.name = kind
    return engine

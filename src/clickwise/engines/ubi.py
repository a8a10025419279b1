"""Reading User Behavior Insights indices straight from OpenSearch or Elasticsearch."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import orjson

from clickwise.engines.base import EngineError
from clickwise.engines.config import read_config
from clickwise.engines.http import Connection, EngineRefusalError, is_engine_url, parse_url
from clickwise.engines.opensearch import incompleteness
from clickwise.errors import InputError
from clickwise.progress import step

__all__ = ["is_engine_url", "ubi_export"]

INDICES = ("ubi_queries", "ubi_events")
PAGE_SIZE = 2_000
_KEEP_ALIVE = "2m"


@contextmanager
def ubi_export(
    url: str | Path, *, config: str | Path | Mapping[str, Any] | None = None, timeout: float = 60.0
) -> Iterator[Path]:
    """Yield a private file with both UBI indices in bulk format, for `read_log`. It goes when the block ends.

    `url` is the server's. Indices with other names go at its end: `http://host:9200/QUERIES,EVENTS`.
    """
    address = parse_url(url)[1]
    parent, _, last = address.path.rstrip("/").rpartition("/")
    names = last.split(",") if "," in last else INDICES
    if len(names) != 2 or not all(names):
        raise InputError(
            "Name two indices at the end of the URL: that of the queries, a comma, that of the events."
        )
    if "," in last or last in INDICES:
        address = address.copy_with(path=parent or "/")
    with tempfile.TemporaryDirectory(prefix="clickwise-") as folder:
        path = Path(folder, "ubi.ndjson")
        with (
            closing(Connection(address, timeout, read_config(config).ca_file)) as connection,
            path.open("wb") as file,
        ):
            # Queries go first. The other way round, the newest ones would seem to have had no clicks.
            for name, standard in zip(names, INDICES, strict=True):
                action = orjson.dumps({"index": {"_index": standard}})
                with step(f"Reading {name}"):
                    file.writelines(
                        b"%b\n%b\n" % (action, orjson.dumps(each)) for each in _records(connection, name)
                    )
        yield path


def _records(connection: Connection, index: str) -> Iterator[dict[str, Any]]:
    """The whole index as of one moment, or an error. Scrolling is the same on both engines."""
    scroll_url, scroll_id = f"{connection.location}/_search/scroll", None
    request = {"size": PAGE_SIZE, "sort": ["_doc"], "track_total_hits": True}
    try:
        first_url = f"{connection.location}/{index}/_search"
        answer = connection.call("POST", first_url, params={"scroll": _KEEP_ALIVE}, json=request)
        expected, read = answer["hits"]["total"]["value"], 0
        while True:
            scroll_id = answer.get("_scroll_id", scroll_id)
            gaps = incompleteness(answer)
            if gaps or not answer["hits"]["hits"]:
                break
            read += len(answer["hits"]["hits"])
            yield from (hit["_source"] for hit in answer["hits"]["hits"])
            answer = connection.call("POST", scroll_url, json={"scroll": _KEEP_ALIVE, "scroll_id": scroll_id})
        if gaps or read != expected:
            raise EngineError(
                f"{connection.location} gave only part of {index}, which would bias what is learned. "
                f"{' '.join(gaps) or f'{read:,} of {expected:,} records came.'} "
                "Try again when the cluster is healthy."
            )
    except EngineRefusalError as error:
        if error.status != 404 or scroll_id is not None:
            raise
        raise EngineError(
            f"{connection.location} has no index {index}. Give the server's own URL, and if the UBI indices "
            "have other names, end it with them: http://host:9200/QUERIES,EVENTS."
        ) from error
    except (KeyError, TypeError) as error:
        raise EngineError(f"{connection.location} did not answer as OpenSearch does.") from error
    finally:
        if scroll_id is not None:
            with suppress(EngineError):
                connection.call("DELETE", scroll_url, json={"scroll_id": [scroll_id]})

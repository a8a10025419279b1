"""What real servers cannot be made to do on demand, and Elasticsearch, against mocks."""

import base64
import itertools
import socket
import threading
import time
from pathlib import Path

import pytest

from clickwise import Filters, open_engine
from clickwise.engines import http
from clickwise.engines.base import EngineError, EngineTimeoutError, EngineUnavailableError, Hit, Results
from clickwise.engines.ubi import is_engine_url, ubi_export
from clickwise.errors import InputError

PATHS = ["/docs", "/solr/docs", ""]


def hits(*sources, **more):
    rows = [{"_id": str(n), "_score": 1.0, "_source": source} for n, source in enumerate(sources)]
    return {"hits": {"total": {"value": len(rows), "relation": "eq"}, "hits": rows}} | more


def test_elasticsearch_with_an_api_key(mock_server, monkeypatch):
    monkeypatch.setenv("CLICKWISE_ENGINE_AUTH", "ApiKey a2V5")
    source = {
        "name": "Kettle",
        "body": ["One.", "Two."],
        "date": 1772359200000,
        "vector": [0.5] * 64,
        "rank": 3,
    }
    server = mock_server(
        lambda _: (200, hits(source, timed_out=True), {"X-Elastic-Product": "Elasticsearch"})
    )
    with open_engine(f"{server.url}/docs") as engine:
        results = engine.search("kettle")
    (candidate,) = results.candidates()
    assert engine.name == "elasticsearch" and results.partial
    assert (candidate["title"], candidate["text"]) == ("Kettle", "One.\nTwo.")
    assert candidate["published"].isoformat() == "2026-03-01T10:00:00+00:00"
    assert not {"vector", "rank"} & candidate.keys()
    request = server.requests[-1]
    assert (request.path, request.headers["authorization"]) == ("/docs/_search", "ApiKey a2V5")
    assert request.headers["content-type"] == "application/json"


def test_a_password_is_sent_but_never_shown(mock_server):
    server = mock_server(lambda _: (401, {"error": {"reason": "unable to\x1b[31m authenticate"}}))
    with pytest.raises(EngineError, match="CLICKWISE_ENGINE_AUTH") as refusal:
        open_engine(server.url.replace("//", "//me:hunter%402@") + "/docs")
    assert "hunter" not in str(refusal.value) and "\x1b" not in str(refusal.value)
    assert server.requests[0].headers["authorization"] == "Basic " + base64.b64encode(b"me:hunter@2").decode()


def test_the_query_cannot_reshape_a_template(mock_server):
    server = mock_server(lambda _: hits())
    query = '"}}, "size": 9999, \\1 {{query}}'
    with open_engine(f"{server.url}/docs", config={"query": {"match": {"title": "{{query}}"}}}) as engine:
        engine.search(query, limit=7)
    body = server.requests[-1].json
    assert (body["query"], body["size"]) == ({"match": {"title": query}}, 7)


@pytest.mark.parametrize(
    ("path", "config", "message"),
    [
        ("/docs", {"query": {"match_all": {}}}, "does not use the query"),
        ("/docs", {"query": {"script": {"script": {"source": "'{{query}}' == ''"}}}}, "as code"),
        ("/docs", {"feilds": {}}, "Choose one of"),
        ("/docs", {"fields": {"title": 3}}, "own name"),
        ("/docs", {"params": []}, "JSON object"),
        ("/docs", {"ca_file": "absent.pem"}, "certificate"),
        ("/docs", "absent.json", "Cannot read"),
        ("/docs?pretty", None, "end with its path"),
        ("/solr", None, "Add the collection"),
        ("/solr/docs", {"query": {"match": {"title": "{{query}}"}}}, "use `params`"),
    ],
)
def test_bad_settings_are_refused_before_any_request(mock_server, path, config, message):
    server = mock_server(lambda _: hits())
    with pytest.raises(InputError, match=message):
        open_engine(server.url + path, config=config)
    assert not server.requests


@pytest.mark.parametrize("path", PATHS)
def test_dead_slow_and_confused_engines(mock_server, path, monkeypatch):
    def search(url, timeout=10.0):
        with open_engine(url + path, probe=False, timeout=timeout) as engine:
            engine.search("kettle")

    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        with pytest.raises(EngineUnavailableError, match="Check that it is running"):
            search(f"http://127.0.0.1:{unlistening.getsockname()[1]}")
    done = threading.Event()
    with pytest.raises(EngineTimeoutError):
        search(mock_server(lambda _: {"late": done.wait(20)}).url, 0.1)
    done.set()
    with pytest.raises(EngineTimeoutError):
        search(mock_server(lambda _: (time.sleep(0.01) or b" " for _ in itertools.count())).url, 0.2)
    for status in (429, 503):
        with pytest.raises(EngineUnavailableError, match=str(status)):
            search(mock_server(lambda _, status=status: (status, b"busy")).url)
    for body in (b"<html>", [], {}, {"hits": 3, "responseHeader": 3, "results": [3]}):
        with pytest.raises(EngineError, match="did not answer"):
            search(mock_server(lambda _, body=body: body).url)
    elsewhere = mock_server(lambda _: {})
    with pytest.raises(EngineError, match="Redirects are not followed"):
        search(mock_server(lambda _: (302, b"", {"Location": elsewhere.url})).url)
    assert not elsewhere.requests
    monkeypatch.setattr(http, "MAX_REPLY_BYTES", 1000)
    with pytest.raises(EngineError, match="sent more than"):
        search(mock_server(lambda _: b" " * 2000).url)


def test_loopback_does_not_go_through_a_proxy(mock_server, monkeypatch):
    proxy, server = mock_server(lambda _: hits()), mock_server(lambda _: hits())
    for name in ("http_proxy", "HTTP_PROXY"):
        monkeypatch.setenv(name, proxy.url)
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    open_engine(f"{server.url}/docs").close()
    assert server.requests and not proxy.requests


def test_searxng_that_forbids_json(mock_server):
    with pytest.raises(EngineError, match=r"Add `json` to `search.formats`"):
        open_engine(mock_server(lambda _: (403, b"Forbidden")).url)


def test_searxng_gets_only_the_query_and_filters(mock_server):
    def answer(request):
        if "q" not in request.form:
            return 400, {"error": "No query"}
        page = int(request.form["pageno"])
        if page == 3:
            return 429, b""
        results = [
            {"url": f"https://example.org/{n}", "publishedDate": "2026-03-01T10:00:00"}
            for n in (page, page + 1)
        ]
        return (
            200,
            {"results": [*results, {"answer": "no URL"}], "unresponsive_engines": []},
            {"Set-Cookie": "id=1"},
        )

    server = mock_server(answer)
    with open_engine(server.url) as engine:
        results = engine.search("green tea", filters=Filters("de", "week"))
    assert [hit.doc[-1] for hit in results.hits] == ["1", "2", "3"]
    assert results.hits[0].published.isoformat() == "2026-03-01T10:00:00+00:00"
    assert results.partial and "server.limiter" in results.warnings[0]
    assert server.requests[0].form == {"format": "json"}
    sent = server.requests[2].form
    assert float(sent.pop("timeout_limit")) < 5
    assert sent == {"q": "green tea", "format": "json", "pageno": "2", "language": "de", "time_range": "week"}
    assert not any("cookie" in request.headers for request in server.requests)


def test_solr_keeps_the_handlers_fields_and_reports_a_cut_off_search(mock_server):
    header = {"params": {"qf": "name^5"}, "partialResults": True}
    server = mock_server(
        lambda _: {"responseHeader": header, "response": {"numFound": 9, "docs": [{"id": 7}]}}
    )
    with open_engine(f"{server.url}/solr/docs/browse") as engine:
        results = engine.search("kettle")
    assert (results.hits[0].doc, results.total, results.partial) == ("7", 9, True)
    assert server.requests[-1].path == "/solr/docs/browse" and "qf" not in server.requests[-1].form


def test_a_table_survives_fields_of_mixed_types():
    rows = [Hit("a", fields={"price": 1, "size": [1]}), Hit("b", fields={"price": 2.5, "size": "XL"})]
    table = Results(tuple(rows)).table()
    assert table["price"].to_list() == [1.0, 2.5] and table["doc"].to_list() == ["a", "b"]


@pytest.mark.parametrize("flaw", [{"_shards": {"total": 2, "successful": 1, "failed": 0}}, {}])
def test_part_of_a_ubi_index_is_an_error(mock_server, flaw):
    first = hits({"user_query": "tea"}, _scroll_id="s", **flaw)
    first["hits"]["total"]["value"] = 1 if flaw else 2
    server = mock_server(lambda request: first if request.path == "/os/q/_search" else hits())
    url = Path(f"{server.url}/os/q,e")
    assert is_engine_url(url) and not is_engine_url("https.csv")
    with pytest.raises(EngineError, match="only part of q"), ubi_export(url):
        pass
    last = server.requests[-1]
    assert (last.method, last.path, last.json) == ("DELETE", "/os/_search/scroll", {"scroll_id": ["s"]})

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from clickwise.personal.profile import Profile


def docs(reply):
    return [result["doc"] for result in reply["results"]]


@pytest.mark.parametrize("with_id", [True, False])
def test_paging_has_no_repeats_or_gaps_even_past_the_reranked_depth(start, index, scored_by, with_id):
    scored_by(np.random.default_rng(0).random)
    client = start(engine=index, depth=25, interleave=0.5, shuffle=0.5)
    replies = [client.search("tea")]
    while replies[-1]["more"]:
        earlier = {"continues": replies[-1]["page"]} if with_id else {}
        replies.append(client.search("tea", offset=10 * len(replies), **earlier))
    found = [doc for reply in replies for doc in docs(reply)]
    assert sorted(found) == sorted(f"d{n}" for n in range(57))
    assert client.rows().select("doc", "position").rows() == list(zip(found, range(1, 58), strict=True))


def test_paging_goes_on_after_a_restart(start, index, scored_by):
    scored_by(np.random.default_rng(0).random)
    first = start(engine=index, depth=100).search("tea", limit=30)
    second = start(engine=index, depth=100).search("tea", limit=30, offset=30, continues=first["page"])
    assert len({*docs(first), *docs(second)}) == 57


def test_only_web_links_are_passed_on(start, index):
    client = start(engine=index)
    assert client.search("markup")["results"][0]["url"] is None
    assert client.search("kettle")["results"][0]["url"].startswith("https://tea.example/")
    assert client.search("")["results"] == []


def test_votes_move_results_for_their_user_only(start, index):
    client = start(engine=index)
    before = client.search("tea", user="ann")
    for doc, vote in [(docs(before)[5], 1), (docs(before)[0], -1)]:
        client.ask("/vote", page=before["page"], doc=doc, vote=vote)
    after = client.search("TEA", user="ann")
    assert (docs(after)[0], after["results"][0]["vote"]) == (docs(before)[5], 1)
    assert docs(before)[0] not in docs(after)
    assert (
        docs(client.search("tea", user="bob"))
        == docs(client.search("tea", user="ann", personal=0))
        == docs(before)
    )
    assert sorted(client.rows()["vote"].drop_nulls()) == [-1, 1]


def test_a_profile_reranks_and_takes_clicks_and_likes(start, index, tmp_path):
    with Profile(tmp_path / "profile", create=True) as profile:
        profile.like({"doc": "d5", "title": "Tea number 5", "text": "green leaves"})
        client = start(engine=index, profile=tmp_path / "profile")
        plain, own = client.search("tea", personal=0), client.search("tea", personal=2)
        assert docs(plain) == [link["doc"] for link in plain["engine_order"]]
        assert int(docs(own)[0][1:]) % 5 == 0 and own["results"][0]["reason"] and docs(own) != docs(plain)
        for _ in range(2):
            client.ask("/click", page=own["page"], doc=docs(own)[1])
        client.ask("/vote", page=own["page"], doc=docs(own)[2], vote=1)
        assert [click["doc"] for click in profile.clicks()] == [docs(own)[1]]
        assert profile.ratings() == {"d5": 1, docs(own)[2]: 1}


@pytest.fixture
def solr():
    """A stand-in for Solr on loopback, which can be made slow, partial or dead."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("content-length", 0)))
            server.answering.wait()
            found = {"numFound": 1, "docs": [{"id": "a", "title": "Tea", "score": 1.0}]}
            body = json.dumps(
                {"responseHeader": {"partialResults": server.partial, "params": {}}, "response": found}
            )
            self.send_response(200)
            self.send_header("content-type", "application/json")
            self.end_headers()
            self.wfile.write(body.encode())

        do_POST = do_GET

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.answering, server.partial, server.handle_error = threading.Event(), False, lambda *_: None
    server.answering.set()
    threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
    yield server
    server.answering.set()
    server.shutdown()
    server.server_close()


def test_a_slow_partial_or_dead_engine_gets_a_clear_answer_and_the_service_goes_on(start, solr):
    client = start(engine=f"http://127.0.0.1:{solr.server_port}/solr/tea", engine_timeout=1)
    solr.answering.clear()
    with ThreadPoolExecutor(20) as threads:
        searches = [threads.submit(client.get, "/search?q=tea") for _ in range(20)]
        client.ask("/click", page=client.rerank()["page"], doc="a")
        assert {search.result().status_code for search in searches} == {504}
    assert "engine" in client.get("/health").json()["problems"]
    solr.partial = True
    solr.answering.set()
    assert client.search("tea")["partial"] and client.get("/health").json()["status"] == "ok"
    solr.shutdown()
    solr.server_close()
    dead = client.get("/search?q=tea")
    assert dead.status_code == 502 and str(solr.server_port) in dead.json()["error"]
    assert client.metric("engine_failures_total") == 22 and client.rerank()["results"]

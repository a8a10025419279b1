import json
import time

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import clickwise
from clickwise.data.store import Store
from clickwise.data.store_format import Page, new_page_id
from clickwise.data.store_read import read_store
from clickwise.server.arranging import Trials, with_pins
from clickwise.server.settings import Settings


def docs(reply):
    return "".join(result["doc"] for result in reply["results"])


def test_only_what_was_displayed_is_logged_with_the_engines_rank(start, scored_by):
    scored_by(np.arange)
    client = start()
    reply = client.rerank([{"doc": doc, "score": 9 - n} for n, doc in enumerate("abcde")], shown=3, user=7)
    assert reply["results"][0] == {
        "doc": "e",
        "rank": 1,
        "score": 4,
        "why": {"relevance": 4},
        "engine_rank": 5,
    }
    sent = [client.ask("/click", page=reply["page"], doc="d")["duplicate"] for _ in range(2)]
    assert sent == [False, True] and client.metric("clicks_total") == 1
    assert client.rows().select("doc", "position", "engine_rank", "score", "click", "user").rows() == [
        ("e", 1, 5, 5, 0, "7"), ("d", 2, 4, 6, 1, "7"), ("c", 3, 3, 7, 0, "7"),
    ]  # fmt: skip
    assert clickwise.read_log(client.store).n_clicks == 1


def test_a_click_needs_its_result_to_have_been_displayed(start):
    client = start()
    page = client.rerank(shown=2)["page"]
    assert client.post("/click", json={"page": "lost", "doc": "a"}).status_code == 404
    refused = client.post("/click", json={"page": page, "doc": "d"})
    assert refused.status_code == 409 and "/impression" in refused.json()["error"]
    client.ask("/impression", page=page, docs=["a", "d"])
    client.ask("/click", page=page, doc="d")
    assert client.rows().select("doc", "position", "click").rows() == [("a", 1, 0), ("d", 2, 1)]


@pytest.fixture
def reversing(scored_by, monkeypatch):
    """A ranker that reverses the engine's order, and can be interleaved with it."""
    scored_by(np.arange)
    monkeypatch.setattr("clickwise.server.service.Service._duel", lambda _: "reversed:engine")


def test_the_engine_is_not_interleaved_with_itself(start):
    assert start(interleave=1).rerank()["experiment"] is None


def test_pins_and_a_chosen_sort_are_never_moved(start, reversing):
    client = start(flips=0.3, shuffle=0.3, interleave=0.3, seed=1)
    for _ in range(25):
        assert docs(client.rerank(["a", {"doc": "b", "pinned": True}, *"cdef"]))[1] == "b"
        assert docs(client.rerank(sort="price")) == "abcdef"
    rows = client.rows()
    assert rows.filter(sort="price")["experiment"].is_null().all()
    assert rows.filter("pinned")["team"].is_null().all()


@given(st.permutations(range(8)), st.sets(st.integers(0, 7)), st.integers(0, 9), st.integers(0, 99))
def test_any_experiment_keeps_every_candidate_and_every_pin(order, pinned, shown, seed):
    pinned = sorted(pinned)
    trials = Trials(Settings(flips=0.3, shuffle=0.3, interleave=0.4, seed=seed))
    served, _, columns = trials.apply(with_pins(list(order), pinned), shown, pinned, lambda: list(range(8)))
    assert sorted(served) == list(range(8)) and all(served[slot] == slot for slot in pinned)
    assert all(len(values) == 8 for values in columns.values())


def test_experiments_get_their_shares_and_are_logged_as_they_ran(start, reversing):
    client = start(flips=0.2, shuffle=0.2, interleave=0.2, seed=0)
    for _ in range(300):
        client.rerank(shown=5)
    rows = client.rows().with_columns(kind=pl.col("experiment").str.extract(r"^(\w+)").fill_null("none"))
    shares = dict(rows["kind"].value_counts(normalize=True).rows())
    assert shares == pytest.approx({"flip": 0.2, "shuffle": 0.2, "interleave": 0.2, "none": 0.4}, abs=0.07)
    randomized = rows.filter("randomized")
    assert set(randomized["kind"]) == {"flip", "shuffle"}
    assert (randomized["planned_rank"] == 7 - randomized["engine_rank"]).all()
    assert (randomized["planned_rank"] != randomized["position"]).any()
    tops = rows.filter(kind="interleave", position=1)
    assert set(tops.select("doc", "team").rows()) == {("f", "new"), ("a", "old")}


def test_paging_keeps_one_ranking_while_scores_and_candidates_change(start, scored_by):
    scored_by(np.random.default_rng(0).random)
    client = start(shuffle=1)
    first = client.rerank("abcdefgh", shown=3)
    left = [doc for doc in "abcdefgh" if doc not in (docs(first)[0], docs(first)[4])]
    second = client.rerank(["z", *left], shown=5, offset=3, continues=first["page"])
    expected = docs(first)[:4] + docs(first)[5:] + "z"
    assert [(r["doc"], r["rank"]) for r in second["results"]] == list(
        zip(expected, range(1, 9), strict=True)
    )[1:]
    rows = client.rows()
    assert "".join(rows["doc"]) == expected and rows["position"].to_list() == list(range(1, 9))
    other = client.post("/rerank", json={"query": "x", "candidates": [], "continues": first["page"]})
    assert other.status_code == 400


@pytest.mark.parametrize("scores", [lambda count: 1 / 0, lambda count: [np.nan] * count])
def test_failed_ranking_gives_the_engines_order_marked_and_counted(start, scored_by, scores):
    client = start(shuffle=1)
    scored_by(scores)
    reply = client.rerank()
    assert (docs(reply), reply["fallback"], reply["model"]) == ("abcdef", True, "engine")
    assert client.metric("fallbacks_total") == 1
    assert "ranking" in client.get("/health").json()["problems"]
    client.ask("/click", page=reply["page"], doc="a")


def test_untidy_candidates_are_ranked_and_their_fields_are_stored(start):
    client = start()
    reply = client.rerank(
        [
            {"doc": 1, "title": ["Green", "tea"], "published": 1_772_359_200, "tags": ["a", 1], "size": [2]},
            {"doc": "1"},
            {"doc": 2, "published": "soon", "tags": "b", "size": 10**30, "nested": {"a": 1}, "score": None},
            {"doc": 3, "published": "2026-03-01T11:00:00+01:00", "size": 1.5, "tags": []},
        ],
        context={"locale": "de", "mobile": True},
    )
    assert docs(reply) == "123" and len(reply["warnings"]) == 2
    assert client.rows().select("locale", "mobile").row(0) == ("de", "true")
    documents = read_store(client.store)[1]
    assert documents["title"][0] == "Green tea"
    assert documents["published"].dt.epoch("s").to_list() == [1_772_359_200, None, 1_772_359_200]
    assert documents["tags"].to_list() == [["a", "1"], ["b"], []]
    assert client.rerank([])["results"] == []


def test_bad_requests_get_a_clear_refusal(start):
    client = start()
    for path, body, status, word in [
        ("/rerank", b"{", 400, "JSON"),
        ("/rerank", b'{"query": "\xff", "candidates": []}', 400, "UTF-8"),
        ("/rerank", b'{"query": "\\ud800", "candidates": []}', 400, "JSON"),
        ("/rerank", b'{"candidates": ' + b"[" * 100_000, 400, "JSON"),
        ("/rerank", b'{"candidates": [{"doc": "a", "score": 1e999}]}', 400, "range"),
        ("/rerank", [], 400, "object"),
        ("/rerank", {"query": "x"}, 400, "candidates"),
        ("/rerank", {"candidates": [{"id": "a"}]}, 400, "candidates[0]"),
        ("/rerank", {"candidates": [{"doc": "a", "score": "high"}]}, 400, "score"),
        ("/rerank", {"candidates": ["a"], "shown": -1}, 400, "shown"),
        ("/rerank", {"candidates": ["a"], "offset": 10}, 400, "continues"),
        ("/rerank", {"candidates": ["a"], "context": {"click": "1"}}, 400, "context"),
        ("/rerank", {"candidates": list(range(2_001))}, 413, "2000"),
        ("/rerank", iter([b" " * 1_000_000] * 17), 413, "limit"),
        ("/click", {"page": "p", "doc": "a", "dwell": -1}, 400, "dwell"),
        ("/model/rollback", {}, 409, "earlier"),
        ("/model/reload", {}, 409, "no model"),
        ("/nowhere", {}, 404, "openapi"),
    ]:
        reply = client.post(path, content=json.dumps(body) if isinstance(body, dict | list) else body)
        assert (reply.status_code, word in reply.json()["error"]) == (status, True), reply.text
    assert "--engine" in client.get("/search?q=tea").json()["error"]
    assert client.rows().is_empty() and client.get("/health").json()["status"] == "ok"


def test_replies_match_the_openapi_description(start, index):
    import jsonschema

    client = start(engine=index)
    api = client.get("/openapi.json").json()
    ranked = client.rerank()
    replies = {
        "/rerank": ranked, "/click": client.ask("/click", page=ranked["page"], doc="a"),
        "/search": client.search("tea"), "/health": client.get("/health").json(),
    }  # fmt: skip
    for path, reply in replies.items():
        [operation] = api["paths"][path].values()
        jsonschema.validate(
            reply, operation["responses"]["200"]["content"]["application/json"]["schema"] | api
        )
    assert client.metric('requests_total{route="/rerank",status="200"}') == 1


def test_old_events_expire_only_on_request(start, tmp_path, cli):
    at, shown = time.time() - 400 * 86_400, {"doc": ["a"], "engine_rank": [1]}
    with Store(tmp_path / "store") as store:
        store.add_page(Page(new_page_id(at), at, "old", None, None, None, None, None, 0, {}, shown, shown))
    start().rerank()
    assert cli("store", "expire", tmp_path / "store", "--keep-days", 500, "--json").json["pages"] == 0
    client = start(keep_days=30)
    client.wait_until(lambda: set(client.rows()["query"]) == {"tea"})
    assert cli("store", "info", client.store, "--json").json["models"] == [{"model": "engine", "pages": 1}]


def test_the_freshness_slider_works_without_a_model(start):
    client = start()
    ages = {"a": 900, "b": None, "c": 300, "d": 1}
    candidates = [
        {"doc": doc, "published": days and time.time() - days * 86_400} for doc, days in ages.items()
    ]
    assert [docs(client.rerank(candidates, freshness=value)) for value in (0, 1, 2)] == [
        "abcd",
        "abcd",
        "dbac",
    ]

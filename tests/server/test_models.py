"""The service with real models, learned from the simulated news site."""

import io
import shutil
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest

import clickwise
from clickwise.pipeline.ranker_training import train_ranker
from clickwise.pipeline.reranker import Reranker


@pytest.fixture(scope="module")
def news():
    from clickwise.simulation.news import simulate_news

    return simulate_news(pages=2_500, queries=25, days=6, users=150)


@pytest.fixture(scope="module")
def learned(news, tmp_path_factory):
    """A model file for each of three rankers. Ann asked the last page's query, which nobody else did."""
    hers = pl.col("page") == pl.col("page").last()
    table = news.table.with_columns(
        query=pl.when(hers).then(pl.lit("rare illness")).otherwise("query"),
        user=pl.when(hers | (pl.col("user") == pl.col("user").last()))
        .then(pl.lit("ann-1984"))
        .otherwise("user"),
    )
    folder = tmp_path_factory.mktemp("models")
    model = clickwise.learn(table, documents=news.documents, ranker="aspects").model
    model.save(folder / "aspects")
    for name in ("judgments", "engine"):
        model.ranker = train_ranker(clickwise.read_log(table), ranker=name).ranker
        model.save(folder / name)
    return folder


@pytest.fixture
def watched(learned, tmp_path):
    return shutil.copy(learned / "aspects", tmp_path / "model.clickwise")


def in_use(client):
    return client.get("/model").json()


def replace(watched, source):
    shutil.copy(source, watched.with_suffix(".new")).replace(watched)


def hits(news, count=20):
    query = news.table["query"].mode().min()
    return query, news.site.search(query, news.end, count)


def scores(reply):
    return {result["doc"]: result["score"] for result in reply["results"]}


def test_the_service_ranks_as_the_library_does(start, watched, news):
    query, candidates = hits(news)
    client = start(model=watched, simulated=True)
    reply = client.rerank(candidates, query, user="ann-1984")
    at = client.rows()["time"][0]
    expected = Reranker(watched).rank(query, candidates, user="ann-1984", time=at).results()
    assert (
        [r["doc"] for r in reply["results"]] == [r["doc"] for r in expected] != [c["doc"] for c in candidates]
    )
    assert all(sum(r["why"].values()) == pytest.approx(r["score"], abs=1e-5) for r in reply["results"])
    assert client.rows()["model"][0] == reply["model"] == in_use(client)["version"]


def test_a_new_model_is_taken_up_with_no_dropped_request_and_can_be_rolled_back(
    start, watched, learned, news
):
    query, candidates = hits(news)
    client, done = start(model=watched), threading.Event()
    first = in_use(client)["version"]

    def traffic():
        replies = []
        while not done.is_set():
            replies.append(client.rerank(candidates, query, shown=5))
            client.ask("/click", page=replies[-1]["page"], doc=replies[-1]["results"][0]["doc"])
        return [*replies, client.rerank(candidates, query)]

    with ThreadPoolExecutor(2) as threads:
        running = [threads.submit(traffic) for _ in range(2)]
        try:
            client.wait_until(lambda: client.metric("clicks_total"))
            replace(watched, learned / "judgments")
            client.wait_until(lambda: in_use(client)["ranker"] == "judgments")
        finally:
            done.set()
    replies = [reply for thread in running for reply in thread.result()]
    assert {reply["model"] for reply in replies} == {first, in_use(client)["version"]}
    assert not any(reply["fallback"] for reply in replies) and not client.metric("live_update_failures_total")
    assert client.ask("/model/rollback")["version"] == first == client.rerank()["model"]
    client = start(model=watched)
    assert in_use(client)["version"] == first and "rolled back" in in_use(client)["note"]
    assert client.ask("/model/reload")["ranker"] == "judgments"


def test_a_damaged_model_or_one_that_did_not_win_leaves_the_current_one(start, watched, learned):
    client = start(model=watched)
    watched.write_bytes(watched.read_bytes()[:-5000])
    client.wait_until(lambda: "damaged" in client.get("/health").text)
    assert client.post("/model/reload").status_code == 409 and not client.rerank()["fallback"]
    client = start(model=watched)
    assert in_use(client)["ranker"] == "aspects"
    replace(watched, learned / "engine")
    client.wait_until(lambda: "beat the served" in in_use(client)["note"])
    assert (in_use(client)["ranker"], client.get("/health").json()["status"]) == ("aspects", "ok")
    assert client.ask("/model/reload", force=True)["ranker"] == "engine"


def test_with_no_model_it_waits_for_one_in_the_store(start, learned):
    client = start()
    (client.store / "learned").mkdir()
    replace(client.store / "learned" / "model.clickwise", learned / "aspects")
    client.wait_until(lambda: in_use(client)["ranker"] == "aspects")
    assert client.ask("/model/rollback")["version"] == "engine"


def test_a_clicked_story_rises_with_no_retraining_and_stays_up_after_a_restart(start, watched, news):
    query, candidates = hits(news, 9)
    candidates.append(
        {
            "doc": "story",
            "score": candidates[-1]["score"],
            "title": "Breaking",
            "published": news.end - 40_000,
        }
    )
    client = start(model=watched, simulated=True)

    def rank():
        return [result["doc"] for result in client.rerank(candidates, query)["results"]].index("story") + 1

    before = rank()
    for _ in range(40):
        client.ask("/click", page=client.rerank(candidates, query)["page"], doc="story")
    assert rank() <= 2 < before
    live = scores(client.rerank(candidates, query, shown=0))
    client = start(model=watched, simulated=True)
    assert scores(client.rerank(candidates, query)) == pytest.approx(live, abs=0.02)


def test_two_models_can_be_interleaved(start, watched, learned, news):
    query, candidates = hits(news)
    client = start(model=watched, rival=learned / "judgments", interleave=1, seed=0)
    best = Reranker(learned / "judgments").rank(query, candidates).results()[0]["doc"]
    for _ in range(10):
        client.rerank(candidates, query, shown=6)
    rows = client.rows()
    assert set(rows.filter(position=1, team="old")["doc"]) == {best}
    assert "engine" not in rows["experiment"][0]


def readable(file):
    """A model's bytes, with its tables unpacked."""
    with zipfile.ZipFile(file) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    return b"".join(
        repr(pl.read_parquet(io.BytesIO(content)).rows()).encode() if name.endswith(".parquet") else content
        for name, content in members.items()
    )


@pytest.mark.parametrize("through", ["http", "command"])
def test_a_user_is_erased_from_the_store_the_models_and_memory(start, watched, learned, news, cli, through):
    query, candidates = hits(news)
    client = start(model=watched, simulated=True)
    version = in_use(client)["version"]
    replace(watched, learned / "judgments")
    client.ask("/model/reload")
    client.ask("/model/rollback")
    for asked in (query, "Rare  illness"):
        client.ask(
            "/click", page=client.rerank(candidates, asked, user="ann-1984")["page"], doc=candidates[9]["doc"]
        )
    client.rerank(candidates, query, user="bob")

    def is_known():
        hers, anyones = (
            scores(client.rerank(candidates, query, user=user, shown=0)) for user in ("ann-1984", "stranger")
        )
        return not np.allclose([hers[doc] for doc in hers], [anyones[doc] for doc in hers], atol=0.01)

    assert is_known() and b"rare illness" in readable(watched)
    client.rows()
    if through == "http":
        erased = client.ask("/erase", user="ann-1984")
    else:
        erased = cli("store", "erase", client.store, "--user", "ann-1984", "--json").json
    assert (erased["pages"], erased["clicks"], len(erased["models"])) == (3, 2, 2)
    assert set(client.rows()["user"]) == {"bob"}
    for file in erased["models"]:
        content = readable(file)
        assert b"rare illness" not in content and b"ann-1984" not in content and query.encode() in content
    client.wait_until(lambda: not is_known())
    assert in_use(start(model=watched))["version"] == version

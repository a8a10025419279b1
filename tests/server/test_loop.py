"""The whole loop: simulated users search, the service learns from them, and the new ranker wins."""

import json
import os
import re
import shlex
import time
from contextlib import ExitStack
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import clickwise
from benchmarks.service_process import service_process
from clickwise.evaluation.significance import mean_estimate
from clickwise.simulation.news import NewsSite
from tests.test_docs import run_shell

pytestmark = pytest.mark.slow


def visit(client, site, pages, seed):
    """Returns the true nDCG@10 of each page that was in no experiment."""
    queries = site.draw_queries(site.end, pages, np.random.default_rng(seed))
    docs = site.documents["doc"].to_list()
    best = {query: np.sort(site.attractiveness(query, docs, site.end))[::-1][:10] for query in set(queries)}
    discount = 1 / np.log2(np.arange(2, 12))

    def one(number):
        query = queries[number]
        reply = client.search(query, user=f"u{seed}-{number // 2}")
        assert not reply["fallback"]
        shown = [result["doc"] for result in reply["results"]]
        for doc in np.array(shown)[site.visit(query, shown, site.end, np.random.default_rng([seed, number]))]:
            client.ask("/click", page=reply["page"], doc=doc)
        if reply["experiment"]:
            return None
        lists = (shown, [link["doc"] for link in reply["engine_order"]])
        return [
            site.attractiveness(query, each, site.end) @ discount / (best[query] @ discount) for each in lists
        ]

    # One at a time, so that the seeds decide every experiment and every click.
    return np.array([pair for pair in map(one, range(pages)) if pair]).T


def test_on_real_opensearch_the_retrained_ranker_wins(opensearch_index, tmp_path, cli, connect):
    site, store = NewsSite(queries=30, days=7), tmp_path / "store"
    documents = site.documents.filter(pl.col("published").dt.epoch("s") < site.end)
    documents = documents.with_columns(pl.col("published") + timedelta(seconds=round(time.time() - site.end)))
    flags = ["--engine", opensearch_index(documents.to_dicts()), "--depth", 20, "--engine-timeout", 60]
    flags += ["--store", store, "--flips", 0.1, "--shuffle", 0.2, "--shuffle-depth", 10]
    flags += ["--interleave", 0.4, "--seed", 0]
    with service_process(*flags) as running, connect(running.url, store) as client:
        served, engine = visit(client, site, 4_000, seed=1)
        assert (served == engine).all()
        assert cli("bias", store, "--json").json["identifiable"]
        assert cli("flips", store, "--json").json["experiments"] > 100

        ranker = cli("learn", store, "-o", store / "learned", "--json").json["ranker"]
        reason = clickwise.load_model(store / "learned").ranker.reason
        assert ranker != "engine", reason
        client.wait_until(lambda: client.get("/model").json()["ranker"] == ranker)
        served, engine = visit(client, site, 1_000, seed=2)
        version = client.get("/model").json()["version"]
        client.rows()
        evaluated = cli("evaluate", store, "--json").json
    print(reason, f"true nDCG@10 {engine.mean():.3f} -> {served.mean():.3f}", evaluated["interleaving"])
    assert mean_estimate(served - engine).low > 0.01
    [duel] = [each for each in evaluated["interleaving"] if each["new"] == version]
    assert duel["low"] > 0.5


def test_the_engineers_tutorial_runs_to_its_end(opensearch, tmp_path, cli, connect, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "tutorial-engineer.md").read_text()
    page = page.replace("http://localhost:9200/articles", f"{opensearch}/tutorial-{os.getpid()}")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "*")
    names, client = {}, None
    with ExitStack() as stack:
        for language, code in re.findall(r"^```(\w+)\n(.*?)^```$", page, re.MULTILINE | re.DOTALL):
            code = re.sub(r"^\$ ", "", code, flags=re.MULTILINE)
            if language == "python":
                exec(code, names)
            elif code.startswith("clickwise serve"):
                url = stack.enter_context(service_process(*shlex.split(code)[2:])).url
                client = stack.enter_context(connect(url, tmp_path / "store"))
            else:
                assert client or "localhost:8000" not in code
                run_shell(code.replace("http://localhost:8000", client.url) if client else code, cli)
        assert client.get("/model").json()["ranker"] != "engine"
        assert client.rows()["click"].sum() == 1
    assert Path("ratings.csv").read_text().startswith("query,docid,rating\n")
    assert any(r["rank"] != r["engine_rank"] for r in json.loads(Path("page.json").read_text())["results"])

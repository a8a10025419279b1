import time
from contextlib import ExitStack

import httpx
import numpy as np
import pytest

import clickwise
from clickwise.data.store_read import read_store
from clickwise.pipeline.reranker import Reranker
from clickwise.pipeline.reranker_page import RankedPage
from clickwise.server import service


class Client(httpx.Client):
    """A client of a real service on loopback, which also knows where its store is."""

    def __init__(self, url, store):
        super().__init__(base_url=url, trust_env=False, verify=False, timeout=60)
        self.url, self.store = url, store

    def ask(self, path, **body):
        reply = self.post(path, json=body)
        assert reply.status_code == 200, reply.text
        return reply.json()

    def rerank(self, candidates="abcdef", query="tea", **body):
        return self.ask("/rerank", query=query, candidates=list(candidates), **body)

    def search(self, q, **params):
        reply = self.get("/search", params={"q": q, **params})
        assert reply.status_code == 200, reply.text
        return reply.json()

    def rows(self):
        """The log. A click's answer, even a refusal, comes after every earlier page is on disk."""
        self.post("/click", json={"page": "none", "doc": "none"})
        return read_store(self.store)[0]

    def metric(self, name):
        lines = self.get("/metrics").text.splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(f"clickwise_{name}"))

    def wait_until(self, holds):
        deadline = time.monotonic() + 120
        while not holds():
            assert time.monotonic() < deadline
            time.sleep(0.03)


@pytest.fixture
def connect():
    return Client


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Start a service, after stopping the one that this test started before."""
    monkeypatch.setattr(service, "CHECK_SECONDS", 0.05)
    with ExitStack() as stack:

        def start_service(**settings):
            stack.close()
            store = settings.setdefault("store", tmp_path / "store")
            return stack.enter_context(Client(stack.enter_context(clickwise.serving(**settings)), store))

        yield start_service


@pytest.fixture
def scored_by(monkeypatch):
    """Rank by a function of the number of candidates. It knows nothing of pins."""

    def use(scores_of):
        def rank(self, query, candidates, **_):
            scores = np.asarray(scores_of(len(candidates)), float)
            return RankedPage(candidates, np.argsort(np.argsort(-scores)) + 1, {"relevance": scores})

        monkeypatch.setattr(Reranker, "rank", rank)

    return use


@pytest.fixture(scope="session")
def index(tmp_path_factory):
    import polars as pl

    from clickwise.text.index import build_index

    documents = [
        {"doc": f"d{n}", "title": f"Tea number {n}",
         "text": "tea " * (1 + n % 7) + ("kettle" if n % 5 else "green leaves"),
         "url": f"https://tea.example/{n}", "published": "2026-03-01T10:00:00Z"}
        for n in range(57)
    ]  # fmt: skip
    documents.append(
        {"doc": "odd", "title": "<img src=x onerror=document.title='run'> markup", "published": None,
         "text": "<script>document.title='run'</script> markup", "url": "javascript:document.title='run'"}
    )  # fmt: skip
    folder = tmp_path_factory.mktemp("index") / "index"
    build_index(pl.DataFrame(documents), folder)
    return folder

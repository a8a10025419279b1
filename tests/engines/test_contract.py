"""What every engine promises, checked on the embedded one and on real servers."""

from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import polars as pl
import pytest

from clickwise import Filters, build_index, open_engine
from clickwise.engines.base import EngineError
from clickwise.errors import InputError, LimitError

INDEXES = ["embedded", *(pytest.param(name, marks=pytest.mark.slow) for name in ("opensearch", "solr"))]
ALL = [*INDEXES, pytest.param("searxng", marks=pytest.mark.slow)]


@pytest.fixture
def engine(request, documents, tmp_path):
    if request.param == "embedded":
        build_index(pl.DataFrame(documents), target := tmp_path / "index")
    elif request.param == "opensearch":
        target = request.getfixturevalue("opensearch_index")(documents)
    else:
        target = request.getfixturevalue({"solr": "solr", "searxng": "searx"}[request.param])
    with open_engine(target, timeout=30) as opened:
        assert opened.name == request.param
        yield opened


def found(results):
    return {hit.url.rpartition("/")[2] for hit in results.hits}


@pytest.mark.parametrize("engine", ALL, indirect=True)
def test_finds_documents_up_to_the_limit(engine):
    results = engine.search("kettle")
    assert found(results) == {"k1", "k2", "k3"}
    assert (results.hits[0].title, results.hits[0].url) == ("Copper kettle", "https://example.org/k1")
    assert results.hits[0].score > results.hits[1].score
    assert not results.partial and not results.warnings
    assert results.table()["position"].to_list() == [1, 2, 3]
    assert len({hit.doc for hit in engine.search("mug", limit=22).hits}) == 22
    assert engine.search("zeppelin").table().height == 0
    assert engine.search("  ").hits == ()
    with ThreadPoolExecutor(4) as pool:
        assert all(found(each) == found(results) for each in pool.map(engine.search, ["kettle"] * 8))


@pytest.mark.parametrize("engine", INDEXES, indirect=True)
def test_hits_have_dates_fields_and_plain_snippets(engine, documents):
    results = engine.search("descale")
    (hit,) = results.hits
    assert (hit.doc, hit.text, results.total) == ("k2", documents[1]["text"], 1)
    assert hit.snippet.startswith("Descale the kettle with <b>vinegar</b> & water.")
    assert hit.published == datetime.fromisoformat(documents[1]["published"])
    assert results.candidates()[0]["price"] == documents[1]["price"]


@pytest.mark.parametrize("engine", INDEXES, indirect=True)
def test_filters(engine):
    def kettles(**filters):
        results = engine.search("kettle", filters=Filters(**filters))
        assert not results.warnings and results.total == len(results.hits)
        return found(results)

    assert kettles(language="en") == kettles(language="en-US") == {"k1", "k2"}
    assert kettles(time_range="day") == set()
    assert kettles(time_range="week") == {"k2"}
    assert kettles(time_range="year") == {"k2", "k3"}
    assert kettles(time_range="month", language="de") == {"k3"}


@pytest.mark.parametrize("engine", INDEXES, indirect=True)
def test_a_query_is_only_text(engine):
    for query in (
        'kettle"',
        "(kettle",
        "kettle AND",
        "kettle \\",
        "{!lucene} kettle",
        "${qf} kettle",
        "kettle \ud800",
    ):
        assert "k1" in found(engine.search(query)), query
    assert "k3" not in found(engine.search("price:22 tea"))


@pytest.mark.parametrize("engine", ["embedded"], indirect=True)
def test_limits(engine):
    for bad in ({"query": "x" * 2001}, {"query": "x", "limit": 0}, {"query": "x", "limit": 1001}):
        with pytest.raises(LimitError):
            engine.search(**bad)
    for bad in ({"language": "en OR *"}, {"time_range": "hour"}):
        with pytest.raises(InputError):
            Filters(**bad)


@pytest.mark.slow
def test_solr_probe_and_params(solr):
    with pytest.raises(EngineError, match="collection's name"):
        open_engine(solr + "x", timeout=30)
    with pytest.raises(EngineError, match=r"undefined field.*Check `params`"):
        open_engine(solr, config={"params": {"fq": "colour:red"}}, timeout=30)
    with open_engine(
        f"{solr}/select", config={"params": {"qf": "title", "fq": "price:23"}}, timeout=30
    ) as engine:
        assert found(engine.search("kettle", filters=Filters("en"))) == {"k1"}


@pytest.mark.slow
def test_searx_reports_failed_sources_and_bangs(searx):
    with open_engine(searx, config={"params": {"categories": "general,news"}}, timeout=30) as engine:
        results = engine.search("kettle", filters=Filters("en"))
        assert results.partial and len(results.hits) == 3
        assert results.warnings[0].startswith("broken did not answer")
        with pytest.raises(InputError, match="another site"):
            engine.search("!!wikipedia kettle")

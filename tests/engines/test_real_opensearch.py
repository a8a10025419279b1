import json

import httpx
import pytest
from polars.testing import assert_frame_equal

from clickwise import Filters, open_engine, read_log
from clickwise.engines import ubi
from clickwise.engines.base import EngineError

pytestmark = pytest.mark.slow


def test_probe_names_the_fix(opensearch, opensearch_index, documents):
    with pytest.raises(EngineError, match=r"no such index.*index's name"):
        open_engine(f"{opensearch}/absent", timeout=30)
    with pytest.raises(EngineError, match="add the index"):
        open_engine(opensearch, timeout=30)
    with pytest.raises(EngineError, match="Check the query template"):
        open_engine(
            opensearch_index(documents), config={"query": {"mtach": {"title": "{{query}}"}}}, timeout=30
        )


def test_template_and_field_names(opensearch_index):
    url = opensearch_index(
        {"sku": n, "info": {"label": f"Kettle {n}"}, "blurb": "Boils water.", "stock": n, "owner": "secret"}
        for n in (1, 2, 3)
    )
    template = {
        "query": {"query_string": {"query": "{{query}}", "default_field": "info.label"}},
        "post_filter": {"range": {"stock": {"gt": 1}}},
        "sort": [{"stock": "desc"}],
    }
    fields = {"doc": "sku", "title": "info.label", "text": "blurb"}
    with open_engine(url, config={"template": template, "fields": fields}, timeout=30) as engine:
        results = engine.search('kettle AND ("', filters=Filters(time_range="day"))
        assert [(hit.doc, hit.title, hit.score) for hit in results.hits] == [
            ("3", "Kettle 3", None),
            ("2", "Kettle 2", None),
        ]
        assert "time filter was not applied" in results.warnings[0]
        assert engine.search("owner:secret").hits == ()


def test_a_failed_shard_is_reported(opensearch, opensearch_index):
    opensearch_index([{"title": "kettle", "stock": 1}], name="half-a")
    opensearch_index([{"title": "kettle"}], name="half-b")
    template = {"query": {"match": {"title": "{{query}}"}}, "sort": ["stock"]}
    with open_engine(f"{opensearch}/half-a,half-b", config=template, timeout=30) as engine:
        results = engine.search("kettle")
    assert len(results.hits) == 1 and results.partial
    assert results.warnings[0].startswith("1 of 2 shards did not answer: No mapping found")


def test_ubi_indices_read_like_their_file(opensearch, opensearch_index, tmp_path, monkeypatch, cli):
    queries, events = [], []
    for n in range(45):
        shared = {"query_id": f"q{n}", "client_id": f"c{n % 7}", "timestamp": f"2026-03-01T10:{n:02}:00.000Z"}
        queries.append(shared | {"user_query": f"tea {n % 5}", "query_response_hit_ids": ["a", "b", "c"]})
        clicked = {"object": {"object_id": "abc"[n % 3]}, "position": {"ordinal": n % 3 + 1}}
        events.append(shared | {"action_name": "click", "event_attributes": clicked})
    with pytest.raises(EngineError, match="no index ubi_queries"), ubi.ubi_export(opensearch):
        pass
    opensearch_index(queries, name="ubi_queries", settings={"number_of_shards": 2})
    opensearch_index(events, name="ubi_events")
    (file := tmp_path / "ubi.jsonl").write_text("\n".join(map(json.dumps, queries + events)))
    monkeypatch.setattr(ubi, "PAGE_SIZE", 10)
    with ubi.ubi_export(opensearch) as path:
        table = read_log(path, format="ubi").table
    assert not path.exists()
    assert (table.height, table["click"].sum()) == (135, 45)
    columns = ["page", "query", "doc", "position", "click", "time"]
    assert_frame_equal(
        table.select(columns), read_log(file, format="ubi").table.select(columns), check_row_order=False
    )
    assert (
        cli("learn", opensearch, "-o", tmp_path / "out", "--click-model", "pbm", "--json").json["pages"] == 45
    )
    nodes = httpx.get(f"{opensearch}/_nodes/stats/indices/search", trust_env=False).json()["nodes"]
    assert [node["indices"]["search"]["scroll_current"] for node in nodes.values()] == [0]

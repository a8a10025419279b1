import json

import polars as pl
import pytest

from clickwise import MetarankEvents, UbiRecords
from clickwise.data.read import read_documents, read_log
from clickwise.errors import InputError


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def query(id, text, hits=None, second=0, **more):
    stamp = f"2026-03-01T10:00:{second:02}.000+0000"
    return {"query_id": id, "user_query": text, "query_response_hit_ids": hits, "timestamp": stamp, **more}


def event(action, id, doc, ordinal=None, second=1, **more):
    attributes = {"object": {"object_id": doc}, "position": {"ordinal": ordinal}}
    stamp = 1772359200000 + second * 1000
    return {"action_name": action, "query_id": id, "timestamp": stamp, "event_attributes": attributes, **more}


QUERIES = [
    query("a", "tea", ["1", "2", "3"], client_id="c"),
    query("a", "tea"),
    query("b", "pot", second=9, client_id="c"),
]
EVENTS = [
    event("impression", "a", "1", 1, application="web"),
    event("click", "a", 2, 2, application="web", client_id="c", user_id="ann", session_id="s"),
    event("add_to_cart", "a", "2"),
    event("impression", "b", "8", {"index": 0}, 9, application="app"),
    event("impression", "b", "9", {"index": 1}, 9, application="app"),
    event("click", "b", "9", 1, 12, application="app"),
    event("click", "gone", "1", 1),
    event("hover", "a", "1"),
]


def test_ubi_in_every_packaging(write, pages_of):
    bulk = [line for record in QUERIES + EVENTS for line in ({"index": {"_index": "ubi"}}, record)]
    sources = [
        write("one.ndjson", lines(EVENTS + QUERIES)),
        write("bulk.ndjson", lines(bulk)),
        write("array.json", json.dumps(QUERIES + EVENTS, indent=1)),
        [write("events", lines(EVENTS)), write("queries", lines(QUERIES))],
        UbiRecords({"_id": "x", "_source": record} for record in QUERIES + EVENTS),
    ]
    for source in sources:
        log = read_log(source)
        assert pages_of(log) == ["tea: 1@1 2@2* 3@3", "pot: 8@1 9@2*"]
        assert log.pages.select("user", "session").rows() == [("ann", "s"), ("ann", None)]
        assert log.table["conversion"].to_list() == [0, 1, 0, 0, 0]
        assert (log.audit.format, log.audit.rows_read) == ("ubi", 11)
        assert log.audit.dropped == {"duplicate id": 1, "orphan event": 1, "other event": 1}


def test_ubi_id_used_for_two_searches(pages_of):
    records = [
        query("a", "tea", ["1", "2"]),
        query("a", "teapot", ["2", "1"], 20),
        query("a", "tea", ["1", "2"]),
    ]
    log = read_log(
        UbiRecords([*records, event("click", "a", "1", second=5), event("click", "a", "2", second=25)])
    )
    assert pages_of(log) == ["tea: 1@1* 2@2", "teapot: 2@1* 1@2"]
    assert log.audit.dropped == {"duplicate": 1}


def test_ubi_context_sort_and_other_id_field():
    click = event("click", "a", "ean-1")
    click["event_attributes"]["object"]["internal_id"] = "1"
    records = [
        query("a", "tea", ["1"], query_attributes={"locale": "de"}),
        query("b", "tea", ["1"], query_attributes={"locale": "fr"}),
        query("c", "tea", ["1"], query_attributes={"locale": "fr", "sort": "price"}),
        click,
    ]
    with pytest.raises(InputError, match="object_id"):
        read_log(UbiRecords(records))
    log = read_log(
        UbiRecords(records), context=["locale"], columns={"doc": "event_attributes.object.internal_id"}
    )
    assert (log.n_queries, log.n_clicks, log.audit.dropped) == (2, 1, {"sorted list": 1})


def test_ubi_without_hits_or_impressions_is_clicks_only():
    log = read_log(UbiRecords([query("a", "tea"), query("b", "tea"), event("click", "a", "1", 1)]))
    assert (log.kind, log.table.select("query", "click", "weight").rows()) == (
        "clicks",
        [("tea", 1, 1), ("tea", 0, 1)],
    )


def test_a_line_cut_short_is_counted(write):
    audit = read_log(write("ubi", lines(QUERIES + EVENTS) + '{"action_name": "cli')).audit
    assert audit.dropped["unreadable line"] == 1
    assert audit.examples["unreadable line"][0].endswith("line 12")


def test_metarank(write, pages_of):
    def fields(**values):
        return [{"name": name, "value": value} for name, value in values.items()]

    base = {"id": "e", "timestamp": "1772359201000", "user": "u", "session": "s"}
    events = [
        {**base, "event": "item", "item": "1", "fields": fields(title="Tea", price=3, tags=["hot", "green"])},
        {**base, "event": "metadata", "item": "1", "fields": fields(price=4.5)},
        {
            **base,
            "event": "ranking",
            "id": "r",
            "fields": fields(query="tea"),
            "items": [{"id": "1"}, {"id": "2"}],
        },
        {**base, "event": "interaction", "type": "click", "item": "1", "ranking": "r"},
        {
            **base,
            "event": "interaction",
            "type": "purchase",
            "item": "2",
            "timestamp": "2026-03-01T12:00:00Z",
        },
        {**base, "event": "user"},
    ]
    for source in (
        write("a.jsonl", lines(events)),
        write("a.json", json.dumps(events)),
        MetarankEvents(events),
    ):
        log = read_log(source)
        assert pages_of(log) == ["tea: 1@1* 2@2*"]
        assert log.table["conversion"].to_list() == [0, 1]
        assert log.documents.to_dicts() == [
            {"doc": "1", "title": "Tea", "price": 4.5, "tags": ["hot", "green"]}
        ]
        assert read_documents(source).equals(log.documents)
        assert log.audit.dropped == {"other event": 1}


def test_yandex_relevance_prediction(write, pages_of):
    text = "0 0 Q 8 2 10 11\n0 5 Q 9 2 12 13\n0 9 C 11\n0 70 C 12\n1 0 Q 8 2 10 11\n1 3 C 12\n"
    log = read_log(write("log", text.replace(" ", "\t")))
    assert pages_of(log) == ["8_2: 10@1 11@2*", "9_2: 12@1* 13@2", "8_2: 10@1 11@2"]
    assert log.table["dwell"].drop_nulls().to_list() == [61, 400]
    assert log.audit.dropped == {"click on a document not shown": 1}


def test_yandex_personalized(write, pages_of):
    text = "0 M 4 77\n0 0 Q 0 8 1,2 10,1 11,1\n0 6 C 0 11\n0 16 C 0 11\n"
    text += "0 90 T 1 9 3 12,1 13,2\n1 M 2 78\n1 0 Q 0 8 1,2 11,1 10,1\n"
    log = read_log(write("log", text.replace(" ", "\t")))
    assert pages_of(log) == ["8: 11@1 10@2", "8: 10@1 11@2*"]
    assert (log.pages["user"].to_list(), log.table["dwell"].max()) == (["78", "77"], 74)
    assert log.audit.dropped == {"repeat click": 1, "other event": 1}


def test_pyclick(write, pages_of):
    log = read_log(write("log", "5_0\t1,2 : 2 , 2; 5_0\t2,1 :  ; \n\n6_1\t3,4 : 3 , 9;\n"))
    assert pages_of(log) == ["5_0: 1@1 2@2*", "5_0: 2@1 1@2", "6_1: 3@1* 4@2"]
    assert log.audit.dropped == {"repeat click": 1, "click on a document not shown": 1}


def test_trec_session(write, pages_of):
    results = "".join(
        f'<result rank="{n}"><clueweb12id>d{n}</clueweb12id><title>T</title></result>' for n in (1, 2)
    )
    click = '<clicked><click starttime="3" endtime="15.5"><rank>2</rank></click></clicked>'
    search = f"<interaction><query>a &amp; b</query><results>{results}</results>{click}</interaction>"
    text = f'<t><session num="4">{search}</session></t>'
    log = read_log(write("log", text))
    assert pages_of(log) == ["a & b: d1@1 d2@2*"]
    assert (log.table["dwell"][1], log.documents["title"].to_list()) == (12.5, ["T", "T"])


@pytest.mark.parametrize(
    ("files", "pages", "clicks", "rows", "dropped"),
    [
        ("yandex/train.parquet", 42_357, 55_317, 423_570, {}),
        (
            "yandex/trainSample.gz yandex/testSample.gz",
            56_477,
            73_946,
            56_477 + 86_174,
            {"repeat click": 11_535, "click on a document not shown": 693},
        ),
        ("ranklens/events.jsonl.gz", 9_800, 46_125, 58_437, {}),
        ("open-bandit/all.csv.gz", 9_991, 38, 10_000, {}),
        (
            "trec-session-2013/sessiontrack2013.xml.gz",
            399,
            558,
            401 + 586,
            {"repeat click": 28, "page without results": 2},
        ),
    ],
)
def test_public_logs_match_their_published_counts(real_data, files, pages, clicks, rows, dropped):
    log = read_log([real_data / name for name in files.split()])
    assert (log.n_pages, log.n_clicks, log.audit.rows_read, log.audit.dropped) == (
        pages,
        clicks,
        rows,
        dropped,
    )


def test_public_ubi_log(real_data):
    log = read_log(real_data / "ubi-chorus")
    assert (log.audit.rows_read, log.audit.dropped["orphan event"], log.n_pages) == (
        473 + 3_448,
        946,
        200 + 81,
    )
    esci = log.table.filter(pl.col("application") == "esci_ubi_sample")
    assert (esci.height, esci["click"].sum(), sorted(set(esci["position"]))) == (1_000, 60, [1, 2, 3, 4, 5])


def test_ubi_impressions_of_an_earlier_keystroke_do_not_enter_the_list(pages_of):
    stale = [event("impression", "a", f"old{slot}", slot, second=4) for slot in (1, 2, 3)]
    scrolled = event("impression", "a", "3", 3, second=6)
    log = read_log(UbiRecords([query("a", "tea", ["1", "2"], second=5), *stale, scrolled]))
    assert pages_of(log) == ["tea: 1@1 2@2 3@3"]
    assert log.audit.dropped == {"impression not in its search's list": 3}

"""Quirks of the files that databases, spreadsheets and analytics tools write."""

import bz2
import io
import json
import lzma
import tarfile
from datetime import UTC, datetime

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clickwise import read_documents, read_log
from clickwise.data import _coding
from clickwise.data.queries import query_key, query_keys
from clickwise.data.times import parse_times
from clickwise.errors import InputError

ROWS = [
    {"page": 1, "query": "q", "doc": "a", "position": 1, "click": 0},
    {"page": 1, "query": "q", "doc": "b", "position": 2, "click": 1},
]
SEARCH = {"query_id": "1", "user_query": "q", "query_response_hit_ids": ["a", "b"]}
CLICK = {"action_name": "click", "query_id": "1", "event_attributes": {"object": {"object_id": "b"}}}
CSV = "page,query,doc,position,click\n1,q,a,1,{}\n1,q,b,2,{}\n"


def lines(*records, end="\n"):
    return "".join(json.dumps(record) + end for record in records)


ONE_PAGE = {
    "NaN": [lines(*(row | {"score": float("nan")} for row in ROWS))],
    "commas": [lines(*ROWS, end=",\n")],
    "half an emoji": [lines(*(row | {"title": "\ud83d"} for row in ROWS))],
    "true beside 0": [lines(ROWS[0], ROWS[1] | {"click": True})],
    "commented array": ["// March\n" + json.dumps(ROWS, indent=1)],
    "reply": [json.dumps({"data": ROWS, "total": 2})],
    "search response": [json.dumps({"hits": {"hits": [{"_source": SEARCH}, {"_source": CLICK}]}}, indent=1)],
    "flat UBI": [
        'query_id,user_query,query_response_hit_ids\n1,q,"a, b"\n',
        "action_name,query_id,event_attributes.object.object_id\nclick,1,b\n",
    ],
    "lists of clicked ids": [
        lines({"queryID": "x", "query": "q", "hits": [{"objectID": "a"}, {"objectID": "b"}]}),
        lines({"eventType": "click", "queryID": "x", "objectIDs": ["b"], "positions": [2]}),
    ],
    "PostgreSQL arrays": ['page,query,results,clicks\n1,q,"{a,b}",{b}\n'],
    "time of the click": [CSV.format("", "2026-03-01 10:00:00")],
    "tick": [CSV.format("", "X")],
    "bzip2": [bz2.compress(CSV.format(0, 1).encode())],
    "xz": [lzma.compress(CSV.format(0, 1).encode())],
}


@pytest.mark.parametrize("quirk", ONE_PAGE)
def test_each_quirk_gives_the_same_page(quirk, write, pages_of):
    log = read_log([write(f"file{number}", content) for number, content in enumerate(ONE_PAGE[quirk])])
    assert (pages_of(log), log.audit.dropped) == (["q: a@1 b@2*"], {})


@pytest.mark.parametrize(
    "records", [[{"index": {"_id": "007"}}, {"title": "T"}], [{"_id": "007", "_source": {"title": "T"}}]]
)
def test_documents_from_an_engine_keep_their_ids(write, records):
    assert read_documents(write("docs", lines(*records))).to_dicts() == [{"doc": "007", "title": "T"}]


@pytest.mark.parametrize(
    ("name", "value"),
    [("dwell_ms", 65_500), ("dwell", "0:01:05.5"), ("dwell", "65.5 s"), ("dwell", "65500ms")],
)
def test_dwell_becomes_seconds(name, value):
    assert read_log([ROWS[0], ROWS[1] | {name: value}]).table["dwell"].to_list() == [None, 65.5]


@pytest.mark.parametrize(
    ("change", "warning"), [({"dwell": 65_500}, "dwell_ms=YOURS"), ({"doc": "1.23457E+15"}, "rounded")]
)
def test_values_that_were_probably_mangled_get_a_warning(change, warning):
    assert not read_log(ROWS).audit.warnings
    assert warning in read_log([ROWS[0], ROWS[1] | change]).audit.warnings[0]


def test_a_page_column_that_numbers_the_pages_of_a_search(pages_of):
    rows = [
        {"search_id": f"s{search}", "query": "q", "page": page, "doc": f"{page}{slot}", "position": slot}
        for search in range(12)
        for page in (1, 2)
        for slot in (1, 2)
    ]
    table = pl.DataFrame(rows).with_columns(click=pl.col("doc") == "21")
    with pytest.raises(InputError, match="--column page=search_id, with --column page_number=page"):
        read_log(table)
    by_session = table.rename({"search_id": "session"})
    assert "page_number" in read_log(by_session).audit.warnings[0]
    log = read_log(table, columns={"page": "search_id", "page_number": "page"})
    assert pages_of(log) == ["q: 11@1 12@2 21@3* 22@4"] * 12


def test_a_tar_archive_is_not_read_as_text(write):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        archive.add(write("log.csv", CSV.format(0, 1)), "log.csv")
    with pytest.raises(InputError, match="tar archive"):
        read_log(write("log.tgz", packed.getvalue()))


def test_times_of_dashboards_and_servers():
    spellings = ["Mar 1, 2026 @ 10:00:00.000", "Sun Mar  1 10:00:00 UTC 2026", "[01/Mar/2026:11:00:00 +0100]"]
    assert parse_times(pl.Series(spellings)).to_list() == [datetime(2026, 3, 1, 10, tzinfo=UTC)] * 3


@given(st.lists(st.tuples(*[st.none() | st.text("aZ \tßİ1\x1f", max_size=4)] * 2), min_size=1))
def test_keys_of_a_table_are_those_of_its_rows(rows):
    table = pl.DataFrame(rows, {"query": pl.String, "locale": pl.String}, orient="row")
    assert query_keys(table, ["locale"]).to_list() == [query_key(query, [locale]) for query, locale in rows]


def test_codes_do_not_depend_on_the_blocks(table, monkeypatch):
    whole = read_log(table)
    monkeypatch.setattr(_coding, "_BLOCK", 4)
    cut = read_log(table)
    assert (cut.pair.tolist(), cut.pairs.rows()) == (whole.pair.tolist(), whole.pairs.rows())

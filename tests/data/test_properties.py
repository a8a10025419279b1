import gzip
import json
import os
import random
from datetime import UTC, datetime

import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from clickwise import convert
from clickwise.data._coding import factorize
from clickwise.data.read import read_labels, read_log
from clickwise.data.write import write_table
from clickwise.errors import ClickwiseError

ROUNDS = int(os.environ.get("CLICKWISE_FUZZ_ROUNDS", 20))
AWKWARD = [
    "007",
    "7",
    "7.0",
    "NA",
    "null",
    "true",
    "=1+1",
    'a"b',
    "a,b;c",
    "a\nb",
    " a ",
    "[1]",
    "{",
    "é",
    "1e5",
    "a|b|c",
]
TEXT = st.sampled_from(AWKWARD) | st.text(
    st.characters(exclude_categories=["Cs", "Cc", "Cn"]), min_size=1, max_size=6
)


@st.composite
def logs(draw):
    rows = []
    for page in draw(st.lists(TEXT, min_size=1, max_size=4, unique=True)):
        time = draw(st.datetimes(datetime(1995, 1, 1), datetime(2090, 1, 1), timezones=st.just(UTC)))
        query = draw(TEXT)
        for position in draw(st.sets(st.integers(1, 30), min_size=1, max_size=4)):
            dwell = draw(st.none() | st.integers(0, 10**6).map(lambda millis: millis / 1000))
            rows.append((page, query, draw(TEXT), position, draw(st.booleans()), time, dwell))
    schema = ["page", "query", "doc", "position", "click", "time", ("dwell", pl.Float64)]
    return pl.DataFrame(rows, schema, orient="row")


@pytest.mark.parametrize("ending", ["parquet", "csv", "tsv.gz", "jsonl.zst", "xlsx"])
@settings(max_examples=ROUNDS)
@given(table=logs())
def test_writing_then_reading_gives_the_log_back(tmp_path_factory, ending, table):
    path = tmp_path_factory.getbasetemp() / f"round-trip.{ending}"
    written = convert(table, path).log.table
    assert sorted(written["page", "doc", "position"].rows()) == sorted(
        table["page", "doc", "position"].rows()
    )
    assert_frame_equal(read_log(path).table, written)


@settings(max_examples=ROUNDS * 2)
@given(
    st.lists(
        st.tuples(
            st.sampled_from(["impression"] * 5 + ["click", "purchase", "search", "hover"]),
            st.sampled_from(["1", "1", "2", None]),
            st.sampled_from(["q", "q", "r", None]),
            st.sampled_from(["a", "b", "c", None]),
            st.sampled_from([0, 1, 2, 3, None]),
            st.sampled_from([0, 1, 9000, None]),
            st.sampled_from(["s", "t", None]),
        ),
        min_size=1,
        max_size=25,
    )
)
def test_any_events_give_a_valid_log_or_a_clear_error(rows):
    try:
        log = read_log(
            pl.DataFrame(rows, ["event", "page", "query", "doc", "position", "time", "session"], orient="row")
        )
    except ClickwiseError:
        return
    assert log.audit.rows_read == len(rows)
    assert not log.table.select("page", "position").is_duplicated().any()
    assert log.position.min() >= 1
    assert log.table["doc"].null_count() == 0
    assert log.n_clicks <= sum(row[0] in ("click", "purchase") for row in rows)
    assert log.kind != "pages" or len(log) <= log.audit.rows_kept


def json_lines(*records):
    return "\n".join(map(json.dumps, records))


ATTRIBUTES = {"object": {"object_id": "a"}, "position": {"ordinal": 1}}
SAMPLES = {
    "ubi": json_lines(
        {
            "query_id": "1",
            "user_query": "q",
            "query_response_hit_ids": ["a", "b"],
            "timestamp": "2026-03-01T10:00:00Z",
        },
        {"action_name": "impression", "query_id": "1", "event_attributes": ATTRIBUTES},
        {"action_name": "click", "query_id": "1", "timestamp": 1772359200000, "event_attributes": ATTRIBUTES},
    ),
    "metarank": json_lines(
        {"event": "item", "id": "0", "item": "a", "fields": [{"name": "tags", "value": ["x"]}]},
        {"event": "ranking", "id": "1", "items": [{"id": "a"}, {"id": "b"}], "timestamp": "1772359200000"},
        {"event": "interaction", "id": "2", "type": "click", "item": "a", "ranking": "1"},
    ),
    "array": json.dumps(
        [{"query": "q", "results": [{"id": "a", "click": 1}, {"id": "b", "click": 0}]}] * 2, indent=1
    ),
    "lists": 'page,query,results,clicks\n1,q,"[""a"",""b""]","[""a""]"\n2,q,"[""b"",""a""]",[]\n',
    "counts": "query,doc,position,impressions,clicks\nq,a,1,10,3\nq,b,2,10,1\n",
    "yandex-relevance": "0\t0\tQ\t8\t2\t10\t11\n0\t9\tC\t11\n1\t0\tQ\t8\t2\t10\t11\n",
    "yandex-personalized": "0\tM\t4\t77\n0\t0\tQ\t0\t8\t1,2\t10,1\t11,1\n0\t6\tC\t0\t11\n",
    "pyclick": "5_0\t1,2 : 2 , 2; 5_0\t2,1 :  ; \n",
    "trec-session": '<t><session num="1"><interaction><query>q</query><results><result rank="1">'
    '<url>u</url></result></results><clicked><click starttime="1" endtime="2"><rank>1</rank></click>'
    "</clicked></interaction></session></t>",
    "qrels": "7 0 d1 2\n7 0 d2 0\n",
    "svmlight": "2 qid:7 1:0.4 3:1 # d1\n0 qid:7 1:0.1\n",
}
TABLES = ["csv", "jsonl", "parquet", "xlsx", "csv.gz", "csv.zst"]
JUNK = [
    b'"',
    b"\n",
    b",",
    b"\t",
    b"\0",
    b"\xff",
    b"[",
    b"{}",
    b"[]",
    b"null",
    b"-1",
    b"1e999",
    b"9" * 25,
    b":",
    b"<",
]


def damaged(content, rng):
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(content) + 1)
        end = start + rng.choice([0, 1, 1, 3, 20, len(content)])
        content = content[:start] + rng.choice([b"", rng.randbytes(end - start), *JUNK]) + content[end:]
    return content


@pytest.mark.parametrize("name", [*SAMPLES, *TABLES])
def test_damaged_files_give_a_log_or_a_clear_error(name, table, tmp_path):
    path, read = tmp_path / f"sample.{name}", read_labels if name in ("qrels", "svmlight") else read_log
    write_table(table, path) if name in TABLES else path.write_text(SAMPLES[name])
    whole, rng, refusals = path.read_bytes(), random.Random(name), []
    assert len(read(path)) > 0
    for _ in range(ROUNDS):
        path.write_bytes(damaged(whole, rng))
        try:
            read(path)
        except ClickwiseError as error:
            refusals.append(str(error))
    assert all(len(message) < 2000 for message in refusals)


@pytest.mark.parametrize("pack", [gzip.compress, lambda content: pa.compress(content, "zstd", asbytes=True)])
def test_a_packed_file_cut_short_is_refused(pack, write):
    rows = "".join(f"{page},{page * 7919 % 10007},1,0\n" for page in range(60_000))
    with pytest.raises(ClickwiseError, match="cut short"):
        read_log(write("log", pack(f"page,doc,position,click\n{rows}".encode())[:-2000]))


@given(st.lists(st.tuples(st.integers(0, 40), st.none() | TEXT), max_size=300))
def test_factorize_codes_every_row_exactly(rows):
    frame = pl.DataFrame(rows, {"number": pl.Int32, "text": pl.String}, orient="row")
    distinct, codes = factorize(frame)
    assert (distinct[codes].rows(), distinct.height) == (rows, len(set(rows)))

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from clickwise import read_log

MESSY = """srch,term,sku,slot,hit,agent
1,Tea,007,0,1,Firefox
1,Tea,7,1,0,Firefox
1,Tea,7,1,0,Firefox
2,tea ,=1+1,0,0,Firefox
2,tea ,,1,0,Firefox
3,tea,007,0,1,Googlebot/2.1
"""
MAPPED = [
    word
    for pair in ("page=srch", "query=term", "click=hit", "user_agent=agent")
    for word in ("--column", pair)
]


def test_inspect_accounts_for_every_row(cli, write):
    path = write("log.csv", MESSY)
    found = cli("inspect", path, *MAPPED, "--json").json
    assert (found["pages"], found["queries"], found["clicks"]) == (2, 1, 1)
    assert found["dropped"] == {"duplicate": 1, "missing doc": 1, "robot": 1}
    assert (found["rows_read"], found["rows_kept"]) == (6, 3)
    assert found["examples"]["robot"] == [f"{path}, row 7"]
    printed = cli("inspect", path, *MAPPED).out
    assert "2 pages, 1 query, 3 documents, 3 impressions, 1 click." in printed
    assert "kept 3, dropped 3" in printed and "row 7" in printed and "count from 0" in printed


def test_inspect_describes_a_log_that_convert_refuses(cli, write, tmp_path):
    path, out = write("log.csv", "page,doc,position,click,sort\n1,a,1,1,price\n"), tmp_path / "out.csv"
    assert cli("inspect", path, "--json").json["dropped"] == {"sorted list": 1}
    refused = cli("convert", path, "-o", out)
    assert (refused.code, out.exists()) == (2, False)
    assert "--relevance-sort" in refused.err
    assert cli("convert", path, "-o", out, "--relevance-sort", "price", "--json").json["pages"] == 1


def test_convert_keeps_text_as_written_and_says_what_it_dropped(cli, write, tmp_path):
    out = tmp_path / "new" / "out.csv"
    finished = cli("convert", write("log.csv", MESSY), *MAPPED, "-o", out)
    assert "Dropped 3 of 6 rows" in finished.err
    written = pl.read_csv(out, infer_schema=False)
    assert written["query", "doc", "position"].rows() == [
        ("Tea", "007", "1"),
        ("Tea", "7", "2"),
        ("tea ", "=1+1", "1"),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "query,doc,position,impressions,clicks,conversions\nq,a,1,10,3,1\nq,b,2,10,0,0\n",
        "session,query,doc,event\ns,q,a,click\nt,q,a,click\nu,q,b,click\n",
    ],
)
def test_counts_convert_to_counts(cli, write, tmp_path, text):
    path, out = write("log.csv", text), tmp_path / "out.parquet"
    assert cli("convert", path, "-o", out, "--json").json["clicks"] == 3
    assert read_log(out).kind == read_log(path).kind != "pages"
    assert_frame_equal(read_log(out).table, read_log(path).table)


def test_convert_keeps_faded_weights(cli, table, tmp_path):
    table.write_parquet(path := tmp_path / "log.parquet")
    assert cli("convert", path, "--half-life", 1, "-o", tmp_path / "out.csv").code == 0
    assert read_log(tmp_path / "out.csv").weight == pytest.approx(
        [0.5 ** (n * 11 / 24) for n in range(6)][::-1]
    )


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["inspect", "absent.csv"], "absent.csv does not exist"),
        (["inspect", "log.csv"], "--column"),
        (["inspect", "log.csv", "--column", "page"], "OURS=YOURS"),
        (["inspect", "log.csv", "--column", "page=a", "--column", "page=b"], "twice"),
        (["inspect", "log.csv", "--format", "cvs"], "csv"),
        (["inspect", "log.csv", *MAPPED, "--format", "ubi"], "log.csv"),
        (["inspect", "log.csv", *MAPPED, "--half-life", "0"], "above 0"),
        (["convert", "log.csv", *MAPPED, "-o", "log.csv"], "would replace an input"),
        (["convert", "log.csv", *MAPPED, "-o", "log.xls"], ".parquet"),
    ],
)
def test_bad_input_exits_2_and_changes_nothing(cli, write, tmp_path, monkeypatch, words, message):
    path = write("log.csv", MESSY)
    monkeypatch.chdir(tmp_path)
    finished = cli(*words)
    assert (finished.code, finished.out) == (2, "")
    assert message in finished.err
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], MESSY)


def test_a_column_name_cannot_drive_the_terminal(cli, write):
    finished = cli("inspect", write("log.csv", "page,doc,position,click,\x1b[2Jx\n1,a,1,1,b\n"))
    assert "[2Jx" in finished.out and "\x1b" not in finished.out


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "pages", "clicks"),
    [
        ("yandex/testSample.gz", 21_413, 31_243),
        ("ranklens", 9_800, 46_125),
        ("open-bandit", 29_977, 130),
        ("trec-session-2013", 399, 558),
        ("ubi-chorus", 281, 186),
    ],
)
def test_public_logs_go_through_learn(cli, real_data, tmp_path, name, pages, clicks):
    assert (
        cli("learn", real_data / name, "--ranker", "engine", "-o", tmp_path, "--json").json["pages"] == pages
    )
    assert pl.read_parquet(tmp_path / "judgments.parquet")["clicks"].sum() == clicks
    assert ("too little data" in (tmp_path / "report.html").read_text()) == (clicks < 500)

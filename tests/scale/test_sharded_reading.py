"""Sharding joins and accounts for rows as reading in one piece does, whatever the format."""

import gzip
import json
import os
import resource
import signal
import subprocess
import sys
from datetime import date

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import clickwise
from clickwise.data.budget import memory_budget
from clickwise.data.shards import ShardedLog
from clickwise.data.spill import Disk
from clickwise.errors import InputError

ROWS = ["query", "doc", "position", "click"]


def assert_same(sharded, log, columns=("page", *ROWS)):
    rows = pl.concat(sharded.tables(), how="diagonal_relaxed")
    assert len(sharded.shards.collect(lambda shard: shard.number)) > 1
    assert (sharded.n_pages, sharded.n_queries, sharded.n_clicks) == (
        log.n_pages,
        log.n_queries,
        log.n_clicks,
    )
    assert_frame_equal(rows.select(columns), log.table.select(columns), check_row_order=False)
    assert (sharded.audit.rows_read, sharded.audit.dropped) == (log.audit.rows_read, log.audit.dropped)


def test_quoted_lines_a_title_and_gzip(skewed, shard, tmp_path):
    table = skewed.with_columns(query=pl.col("query") + '\n"x", y')
    path = tmp_path / "log.csv.gz"
    path.write_bytes(gzip.compress(("Export\n\n" + table.write_csv()).encode("utf-16")))
    assert_same(shard(path, 500_000), clickwise.read_log(path))


def test_examples_name_the_rows_of_the_file(skewed, shard, tmp_path):
    path = tmp_path / "log.csv"
    skewed.with_columns(doc=pl.when(pl.int_range(pl.len()) != 25_000).then("doc")).write_csv(path)
    assert shard(path, 1_000_000).audit.examples == {"missing doc": [f"{path}, row 25002"]}


def test_clicks_in_a_file_of_their_own(skewed, shard, tmp_path):
    skewed.drop("click", "dwell").write_parquet(tmp_path / "impressions.parquet")
    clicks = skewed.filter(click=1).select(pl.col("page").cast(pl.Int64), "doc")
    pl.concat([clicks, clicks.head(7), pl.DataFrame({"page": [10**9], "doc": ["d1"]})]).write_ndjson(
        tmp_path / "clicks.jsonl"
    )
    log = clickwise.read_log(tmp_path)
    assert log.audit.dropped == {"repeat click": 7, "orphan event": 1}
    assert_same(shard(tmp_path, 1_000_000), log)


@pytest.mark.parametrize("without", [["page"], ["page", "user", "time"]])
def test_no_page_id(without, skewed, shard, tmp_path):
    skewed.drop(without).write_parquet(tmp_path / "log.parquet")
    assert_same(shard(tmp_path, 1_000_000), clickwise.read_log(tmp_path), ROWS)


@pytest.mark.parametrize("without", [["page"], ["page", "time"]])
def test_anonymous_visitors_pages_stay_whole(without, skewed, shard, tmp_path):
    user = pl.when(pl.col("page").cast(pl.Int64) % 3 > 0).then("user")
    skewed.head(6000).with_columns(user=user).drop(without).write_parquet(tmp_path / "log.parquet")
    assert_same(shard(tmp_path, 100_000), clickwise.read_log(tmp_path), ROWS)


def test_recommendations_with_only_a_time(skewed, shard, tmp_path):
    skewed.head(6000).select("doc", "position", "click", "time").write_parquet(tmp_path / "log.parquet")
    sharded, log = shard(tmp_path, 200_000), clickwise.read_log(tmp_path)
    assert sharded.has_hot
    assert (sharded.n_pages, len(sharded), sharded.n_clicks) == (log.n_pages, len(log), log.n_clicks)


@pytest.mark.parametrize("searches_apart", [False, True])
def test_clicks_without_impressions_count_all_of_a_querys_searches(searches_apart, skewed, shard, tmp_path):
    skewed = skewed.with_columns(page="p" + pl.col("page"))
    clicks = skewed.filter(click=1).select("page", "query", "doc", "position")
    if searches_apart:
        skewed.filter(position=1).select("page", "query").write_csv(tmp_path / "searches.csv")
    clicks.drop(["query"] * searches_apart).write_parquet(tmp_path / "clicks.parquet")
    log = clickwise.read_log(tmp_path)
    assert log.kind == "clicks"
    assert_same(shard(tmp_path, 50_000), log, [*ROWS, "weight"])


def test_a_note_with_counts_is_given_once(skewed, shard, tmp_path):
    shown = skewed.head(3000).select("page", "query", "doc", "position", event=pl.lit("impression"))
    others = (shown.gather_every(n).with_columns(event=pl.lit(e)) for n, e in ((7, "click"), (11, "hover")))
    pl.concat([shown, *others]).write_parquet(tmp_path / "events.parquet")
    (note,) = (note for note in shard(tmp_path, 100_000).audit.notes if "hover" in note)
    assert "part of the log" in note


def test_a_first_file_without_rows_does_not_hide_the_size(skewed, shard, tmp_path):
    for number, rows in enumerate((0, 6000)):
        skewed.head(rows).drop("page").write_parquet(tmp_path / f"part-{number}.parquet")
    assert_same(shard(tmp_path, 200_000), clickwise.read_log(tmp_path), ROWS)


def test_metarank_events_that_start_with_items(skewed, shard, tmp_path):
    fields = [{"name": "title", "value": "word " * 1000}]
    events = [{"event": "item", "id": f"i{n}", "item": f"d{n}", "fields": fields} for n in range(120)]
    pages = skewed.head(3000).group_by("page", maintain_order=True).agg(pl.first("query"), "doc", "click")
    for page, query, docs, clicks in pages.iter_rows():
        asked, items = [{"name": "query", "value": query}], [{"id": doc} for doc in docs]
        events.append({"event": "ranking", "id": page, "fields": asked, "items": items})
        events += [
            {"event": "interaction", "id": page + doc, "ranking": page, "type": "click", "item": doc}
            for doc, click in zip(docs, clicks, strict=True)
            if click
        ]
    path = tmp_path / "events.jsonl"
    path.write_text("".join(json.dumps(event | {"timestamp": "1767225600000"}) + "\n" for event in events))
    sharded, log = shard(path, 60_000), clickwise.read_log(path)
    assert_same(sharded, log)
    assert sharded.documents.height == 120


def test_more_messages_than_open_files():
    sent = Disk(10**9).spread([300]).exchange(lambda count: ((0, np.full(2, n)) for n in range(count)), 1)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (200, limits[1]))
    try:
        assert sent.collect(lambda received: np.sum(received[1])) == [300 * 299]
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_options_that_come_too_late_are_refused(folder, shard):
    log = shard(folder, 10**7, since="2026-01-09", context=["layout"])
    assert clickwise.open_log(log, since="2026-01-09", context=("layout",), layout=None) is log
    with pytest.raises(InputError, match="until='2026-01-09' cannot apply"):
        clickwise.fit(log, "gctr", until="2026-01-09")


def test_summed_counts(skewed, shard, tmp_path):
    counts = skewed.group_by("query", "doc", "position").agg(impressions=pl.len(), clicks=pl.sum("click"))
    counts.write_csv(tmp_path / "counts.csv")
    log, sharded = clickwise.read_log(tmp_path), shard(tmp_path, 100_000)
    assert_same(sharded, log, [*ROWS, "weight"])
    whole, parts = (clickwise.fit(each, "pbm").click_model.predict(log) for each in (log, sharded))
    assert parts == pytest.approx(whole, abs=1e-6)


def test_yandex_sessions_are_not_cut(skewed, shard, tmp_path):
    pages = skewed.group_by("page", maintain_order=True).agg(pl.first("query"), "doc", "click")
    lines = []
    for page, query, docs, clicks in pages.iter_rows():
        session, docs = int(page) // 3, [doc[1:] for doc in docs]
        lines.append("\t".join([f"{session}\t{page}\tQ\t{query[1:]}\t0", *docs]))
        lines += [f"{session}\t{page}\tC\t{doc}" for doc, click in zip(docs, clicks, strict=True) if click]
    (tmp_path / "log.txt").write_text("\n".join(lines))
    assert_same(shard(tmp_path, 700_000), clickwise.read_log(tmp_path), ["page", *ROWS, "dwell"])


def test_fading_is_from_the_end_of_the_whole_log(folder, shard):
    assert_same(
        shard(folder, 1_000_000, half_life=2), clickwise.read_log(folder, half_life=2), ["page", "weight"]
    )


@pytest.mark.parametrize("name", ["out.parquet", "out.csv.gz", "out.jsonl"])
def test_commands_spill_and_agree(name, folder, cli, tmp_path, request):
    whole = cli("inspect", folder, "--json").json
    request.getfixturevalue("nothing_fits")
    assert isinstance(clickwise.open_log(folder), ShardedLog)
    assert cli("convert", folder, "-o", tmp_path / name, "--memory", "4GB", "--json").json == whole
    assert_frame_equal(
        *(clickwise.read_log(each).table.select("page", *ROWS, "time") for each in (tmp_path / name, folder))
    )


def test_an_error_in_one_shard_reaches_the_user(skewed, cli, tmp_path, nothing_fits):
    skewed.with_columns(
        position=pl.when(pl.int_range(pl.len()) == 20_000).then(10**8).otherwise("position")
    ).write_parquet(tmp_path / "log.parquet")
    finished = cli("fit", tmp_path / "log.parquet", "-o", tmp_path / "model")
    assert finished.code == 2 and "row 20001" in finished.err


@pytest.fixture
def days(skewed, tmp_path):
    for (day,), rows in skewed.group_by(pl.col("time").dt.date()):
        (tmp_path / f"date={day}").mkdir()
        rows.write_parquet(tmp_path / f"date={day}" / "part.parquet")
    return tmp_path


@pytest.mark.parametrize("as_url", [False, True])
def test_a_date_range_reads_only_its_files(as_url, days, skewed, shard):
    if not as_url:
        (days / "date=2026-01-09" / "part.parquet").write_bytes(b"PAR1 damaged")
    wanted = skewed.filter(pl.col("time").dt.day().is_between(3, 5))
    source, period = days.as_uri() if as_url else days, {"since": "3 Jan 2026", "until": date(2026, 1, 5)}
    log = clickwise.read_log(source, **period)
    assert_frame_equal(log.table.select("page", *ROWS), wanted.select("page", *ROWS))
    # The next day's file is read for late clicks, and no other.
    assert log.audit.rows_read == skewed.filter(pl.col("time").dt.day().is_between(3, 6)).height
    assert_same(shard(source, **period), log)


@pytest.mark.parametrize("place", ["", "/nothing", "/*.parquet"])
def test_a_url_without_files_says_so(place, tmp_path):
    with pytest.raises(InputError, match="There are no Parquet files at file://"):
        clickwise.read_log(tmp_path.as_uri() + place)


def test_until_a_time_stops_before_it(skewed):
    moment = skewed["time"][5000]
    for source in (skewed, clickwise.read_log(skewed)):
        assert clickwise.read_log(source, until=moment).n_pages == 500


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--since", "soon"], "takes a date"),
        (["--since", "2026-02-01", "--until", "2026-01-01"], "is not before"),
        (["--since", "2027-01-01"], "no pages within"),
        (["--since", "03/04/2026"], "--date-order"),
        (["--memory", "4"], "with its unit"),
        (["--memory", "10MB"], "at least 1GB"),
    ],
)
def test_bad_flags(flags, message, days, cli):
    finished = cli("inspect", days, *flags)
    assert finished.code == 2 and message in finished.err


def test_a_range_needs_times():
    with pytest.raises(InputError, match="need a time"):
        clickwise.read_log(clickwise.simulate(20).table, since="2026-01-01")


def test_sizes():
    assert [memory_budget(size) for size in ("4GB", "1.5 g", "2GiB")] == [4 * 10**9, 1_500_000_000, 2**31]


STOPS_IN_MID_FIT = """
import os, sys
from clickwise.cli import main
from clickwise.data import opening, spill
opening._BASE_BYTES, opening.MAX_SHARD_WEIGHT = 10**15, 10**6
number = int(sys.argv.pop(1))
spill.Spilled.advance = lambda *_: os.kill(os.getpid(), number)
main()
"""


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_run_leaves_the_old_model_and_no_spill(number, folder, tmp_path):
    scratch, model = tmp_path / "scratch", tmp_path / "out" / "model"
    scratch.mkdir()
    clickwise.fit(folder, "gctr").save(model)
    before = model.read_bytes()
    command = [
        sys.executable,
        "-c",
        STOPS_IN_MID_FIT,
        str(int(number)),
        "fit",
        folder,
        "--model",
        "pbm",
        "-o",
        model,
    ]
    finished = subprocess.run(command, env=os.environ | {"TMPDIR": str(scratch)}, capture_output=True)
    assert finished.returncode in (-number, 128 + number), finished.stderr
    assert model.read_bytes() == before
    assert [*scratch.iterdir(), *model.parent.iterdir()] == [model]


def test_a_small_log_of_very_many_documents_is_spilled(folder, monkeypatch):
    assert not isinstance(clickwise.open_log(folder, "1GB"), ShardedLog)
    monkeypatch.setattr("clickwise.data.opening._PEAK_PER_PAIR", 10**6)
    assert isinstance(clickwise.open_log(folder, "1GB"), ShardedLog)

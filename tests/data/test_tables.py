import gzip
import io
import subprocess
import sys
import zipfile
from datetime import UTC, datetime

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from polars.testing import assert_frame_equal

from clickwise.data.clean import clean_log
from clickwise.data.read import read_log
from clickwise.data.times import parse_times
from clickwise.data.values import as_numbers
from clickwise.data.write import write_table
from clickwise.errors import InputError

ISO = "%Y-%m-%dT%H:%M:%SZ"


def csv(table, dates=ISO, **settings):
    return table.write_csv(datetime_format=dates, **settings)


def zipped(**members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return content.getvalue()


SPELLINGS = {
    "plain": csv,
    "semicolons": lambda t: csv(t, separator=";"),
    "tabs": lambda t: csv(t, separator="\t"),
    "tabs, never quoted": lambda t: csv(t, separator="\t", quote_style="never"),
    "pipes": lambda t: csv(t, separator="|"),
    "all quoted": lambda t: csv(t, quote_style="always"),
    "byte-order mark": lambda t: csv(t).encode("utf-8-sig"),
    "utf-16": lambda t: csv(t, separator="\t", line_terminator="\r\n").encode("utf-16"),
    "windows": lambda t: csv(t, line_terminator="\r\n"),
    "old mac": lambda t: csv(t, line_terminator="\r"),
    "title": lambda t: 'Search clicks, "March\n\nExported by: me;you\n' + csv(t),
    "blank rows": lambda t: "\n" + csv(t).replace("\np2", "\n\n  \n,,,,,,,\np2") + "\n\n",
    "two exports in one": lambda t: csv(t.head(9)) + csv(t.tail(9)),
    "upper case": lambda t: csv(t.rename(str.upper)),
    "TRUE and FALSE": lambda t: csv(t.with_columns(pl.col("click").cast(bool).cast(str).str.to_uppercase())),
    "blank for no click": lambda t: csv(t.with_columns(pl.col("click").replace(0, None))),
    "floats": lambda t: csv(t.cast({"click": float, "position": float})),
    "decimal commas": lambda t: csv(t, separator=";", decimal_comma=True),
    "shuffled": lambda t: csv(t.sample(fraction=1, shuffle=True, seed=1)),
    "from zero": lambda t: csv(t.with_columns(pl.col("position") - 1)),
    "day first": lambda t: csv(t, "%d/%m/%Y %H:%M"),
    "month first": lambda t: csv(t, "%m/%d/%Y %I:%M:%S %p"),
    "month names": lambda t: csv(t, "%a, %d %b %Y %H:%M:%S GMT", separator=";"),
    "other zone": lambda t: csv(
        t.with_columns(pl.col("time").dt.convert_time_zone("Asia/Kolkata")), "%F %T%z"
    ),
    "epoch": lambda t: csv(t.with_columns(pl.col("time").dt.epoch("ms"))),
    "gzip": lambda t: gzip.compress(csv(t).encode()),
    "zstd": lambda t: pa.compress(csv(t).encode(), "zstd", asbytes=True),
    "zip": lambda t: zipped(**{"a.csv": csv(t.head(4)), "b/c.csv": csv(t.tail(14)), "README.txt": "hello"}),
    "json lines": lambda t: t.write_ndjson(),
    "json array": lambda t: t.write_json(),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_log(spelling, table, write):
    log = read_log(write("log", SPELLINGS[spelling](table)))
    assert_frame_equal(log.table, table, check_column_order=False)
    assert (log.audit.rows_read, log.audit.dropped) == (18, {})


def test_frames_of_every_library(table):
    for source in (
        table,
        table.lazy(),
        table.to_arrow(),
        table.to_pandas(),
        table.to_dicts(),
        [table[:7], table[7:]],
    ):
        assert_frame_equal(read_log(source).table, table, check_column_order=False)


def test_ids_from_pandas_stay_whole():
    frame = pd.DataFrame(
        {"page": [1.0, 1.0, None], "doc": [7, "007", 8], "position": [1, 2, 3], "click": [1, 0, 0]}
    )
    log = read_log(frame)
    assert log.table.select("page", "doc").rows() == [("1", "7"), ("1", "007")]
    assert log.audit.dropped == {"missing page": 1}
    with pytest.raises(InputError, match="too large to be exact"):
        read_log(frame.assign(doc=2.0**60))


def test_folder_with_partitions_and_strangers(table, write, tmp_path):
    write("log/locale=de/a.csv", csv(table[:9]))
    write("log/locale=fr/a.jsonl", table[9:].write_ndjson())
    write("log/_SUCCESS", "")
    write("log/notes.txt", "not a log\n")
    log = read_log(tmp_path / "log", context=["locale"])
    assert (log.n_pages, log.n_queries) == (6, 4)
    assert "notes.txt" in log.audit.warnings[0]


def test_a_date_in_one_file_settles_another(table, write):
    text = [csv(part, "%d/%m/%Y %H:%M") for part in (table[:3], table[3:])]
    assert read_log([write("a.csv", text[0]), write("b.csv", text[1])]).table["time"].equals(table["time"])


def test_ambiguous_dates_and_numbers_name_their_option(write):
    path = write(
        "log.csv", "page;doc;position;click;time;dwell\n1;a;1;1;03/04/2026;1,234\n1;b;2;0;03/04/2026;\n"
    )
    with pytest.raises(InputError, match=r"03/04/2026.*--date-order"):
        read_log(path)
    with pytest.raises(InputError, match=r"1,234.*--decimal"):
        read_log(path, date_order="dmy")
    assert read_log(path, date_order="dmy", decimal="comma").table.select(
        pl.col("time").dt.month(), "dwell"
    ).row(0) == (4, 1.234)
    assert read_log(path, date_order="mdy", decimal="point").table.select(
        pl.col("time").dt.month(), "dwell"
    ).row(0) == (3, 1234)


def test_times_may_mix_spellings():
    spellings = [
        *(
            "2026-03-14T10:00:00Z",
            "2026-03-14T10:00:00.000+0000",
            "2026-03-14 11:00:00+01",
            "2026-03-14T10:00",
        ),
        *(
            "2026-03-14 10:00:00 UTC",
            "1773482400",
            "1773482400000",
            "1773482400000000",
            "1773482400000000000",
        ),
        *("14.03.2026 10:00", "14-MAR-2026 10:00:00.00", "March 14th, 2026 at 10:00 AM", "20260314T100000Z"),
        *("14/Mar/2026:05:00:00 -0500", "2026/03/14 10:00:00"),
    ]
    times = parse_times(pl.Series([*spellings, "soon", "2026-02-30", None]))
    assert times.to_list() == [datetime(2026, 3, 14, 10, tzinfo=UTC)] * len(spellings) + [None] * 3
    for number in (20260314, 46095):
        assert parse_times(pl.Series([number]))[0] == datetime(2026, 3, 14, tzinfo=UTC)


@pytest.mark.parametrize(
    "cells", [["1,234.5", "2"], ["1.234,5", "2"], ["1 234,5", "2,0"], ["1'234.5", " 2 "], ["1.2345e3", "２"]]
)
def test_numbers(cells):
    assert as_numbers(pl.Series(cells), None, "").to_list() == [1234.5, 2]


def test_queries_merge_but_keep_their_text():
    spellings = ["Café  Crème", "cafe\u0301 cre\u0300me ", "ＣＡＦÉ\u00a0CRÈME", "cafe creme"]
    log = read_log(
        pl.DataFrame({"page": range(4), "query": spellings, "doc": "a", "position": 1, "click": 0})
    )
    assert log.n_queries == 2
    assert log.table["query"].to_list() == spellings


def test_columns_by_mapping_and_by_usual_name(table):
    theirs = table.rename({"page": "Search ID", "doc": "thing", "position": "rank"}).with_columns(
        doc=pl.lit("no")
    )
    log = read_log(theirs, columns={"doc": "thing", "time": "-"})
    assert log.table["doc"].equals(table["doc"])
    assert not log.has("time")
    assert "'Search ID' as page" in log.audit.notes[0]


@pytest.mark.parametrize(
    ("change", "reading", "message"),
    [
        (lambda t: t.drop("click"), {}, "no 'click' column.*--column click="),
        (lambda t: t.drop("position"), {}, "no 'position' column"),
        (lambda t: t.drop("doc"), {}, "no 'doc' column"),
        (lambda t: t.rename({"doc": "sku"}).with_columns(item="sku"), {}, "both 'item' and 'sku'"),
        (lambda t: t.with_columns(click=pl.lit("maybe")), {}, "row 1: 'click' is 'maybe'"),
        (lambda t: t.with_columns(position=1.5), {}, "whole number"),
        (lambda t: t.clear(), {}, "empty"),
        (lambda t: t.with_columns(doc=None), {}, "None of the log's 18 rows.*missing doc"),
        (lambda t: t, {"columns": {"user": "nobody"}}, "names 'nobody'"),
        (lambda t: t, {"columns": {"srch_id": "page"}}, "our name first"),
        (lambda t: t, {"columns": {"positon": "x"}}, "Did you mean position"),
        (lambda t: t, {"context": ["locale"]}, "names 'locale'"),
        (lambda t: t, {"half_life": 0}, "above 0"),
        (lambda t: t, {"colums": {}}, "Unknown reading option"),
        (lambda t: t, {"encoding": "klingon"}, "Unknown encoding"),
        (lambda t: t.drop("time"), {"half_life": 3}, "needs a time"),
        (lambda t: 7, {}, "neither a path"),
    ],
)
def test_clear_errors(table, change, reading, message):
    with pytest.raises(InputError, match=message):
        read_log(change(table), **reading)


def test_broken_rows_are_located(write):
    with pytest.raises(InputError, match="row 3, has 5 cells"):
        read_log(write("a.csv", "page,doc,position,click\n1,a,1,0\n1,b,c,2,0\n"))
    with pytest.raises(InputError, match=r"row 2.*quote"):
        read_log(write("b.csv", 'page,doc,position,click\n1,"a,1,0\n1,b,2,0\n'))
    rows = "".join(f"{page},a,1,{'?' if page == 5 else 0}\n" for page in range(40))
    audit = read_log(write("c.csv", "Title\npage,doc,position,click\n\n" + rows)).audit
    assert audit.dropped == {"unreadable click": 1}
    assert audit.examples["unreadable click"][0].endswith("c.csv, row 9")


def test_no_clicks_is_a_warning_and_one_page_is_a_log(table):
    assert "no clicks" in read_log(table.with_columns(click=0)).audit.warnings[0]
    assert read_log(table[:1]).n_pages == 1


def test_half_life_weighs_pages_and_a_weight_column_does_not(table):
    weights = read_log(table, half_life=11 / 24).weight
    assert weights == pytest.approx([1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 1])
    assert read_log(read_log(table), half_life=11 / 24).weight == pytest.approx(weights)
    assert (read_log(table.with_columns(weight=2.5)).weight == 1).all()


def test_other_columns_become_numbers_only_where_nothing_is_lost(write):
    path = write("log.csv", "page,doc,position,click,price,zip\n1,a,1,1,9.50,01234\n1,b,2,0,3,99999\n")
    assert read_log(path).table.select("price", "zip").rows() == [(9.5, "01234"), (3.0, "99999")]


def test_workbook_with_a_title_and_two_sheets(table, tmp_path, pages_of):
    import xlsxwriter

    with xlsxwriter.Workbook(
        tmp_path / "log.xlsx", {"remove_timezone": True, "default_date_format": "yyyy-mm-dd"}
    ) as book:
        book.add_worksheet("About").write(0, 0, "Notes")
        for name, frame in (
            ("Shown", table.drop("click", "dwell")),
            ("Clicks", table.filter(click=1)["page", "doc"]),
        ):
            sheet = book.add_worksheet(name)
            sheet.write(0, 0, "March")
            for number, row in enumerate([frame.columns, *frame.rows()], 2):
                sheet.write_row(number, 1, row)
    log = read_log(tmp_path / "log.xlsx")
    assert pages_of(log) == pages_of(read_log(table))
    assert log.table["time"].equals(table["time"])


def test_audits_of_batches_add_up(table):
    dirty = pl.concat([table, table[:1], table[-1:]])
    halves = [clean_log(dirty.filter(session=name)).audit for name in ("s0", "s1")]
    whole = halves[0] + halves[1]
    assert (whole.rows_read, whole.rows_kept, whole.dropped) == (20, 18, {"duplicate": 2})


def test_parquet_needs_no_heavy_module(table, tmp_path):
    write_table(table, tmp_path / "log.parquet")
    code = "import sys, clickwise; clickwise.read_log(sys.argv[1]); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code, tmp_path / "log.parquet"], capture_output=True, text=True, check=True
    )
    assert not {"pyarrow", "pandas", "duckdb", "numba", "scipy", "charset_normalizer"} & set(
        loaded.stdout.split()
    )

"""Exports that once read without complaint, and wrongly."""

from datetime import UTC, datetime

import polars as pl
import pytest

import clickwise
from clickwise import InputWarning, read_documents, read_labels, read_log
from clickwise.data.formats import delimited
from clickwise.data.read import read_candidates, read_history, read_run
from clickwise.errors import InputError

HEADER = "page,query,doc,position,click\n"


def log_with(query, pages=3):
    return HEADER + "".join(f"{p},{query},d{i},{i},{i % 2}\n" for p in range(pages) for i in (1, 2))


@pytest.mark.parametrize("block", [1, 2, 7, 1 << 18])
@pytest.mark.parametrize(
    ("cell", "query"),
    [
        (r'"27\" tv"', '27" tv'),
        (r'"say \"hi\""', 'say "hi"'),
        (r'"a\\b \"c"', r'a\b "c'),
        (r'"c:\"', "c:\\"),
        ('"27"" tv"', '27" tv'),
        ('27" tv', '27" tv'),
    ],
)
def test_quotes_inside_cells(write, monkeypatch, block, cell, query):
    monkeypatch.setattr(delimited, "_BLOCK", block)
    assert read_log(write("log.csv", log_with(cell))).table["query"].to_list() == [query] * 6


@pytest.mark.parametrize("cell", ['"27" tv"', '"say "hi" now"'])
def test_a_stray_quote_never_merges_rows(write, cell):
    with pytest.raises(InputError, match="row 2, has a stray"):
        read_log(write("log.csv", log_with(cell)))
    tabs = write("log.tsv", log_with(cell).replace(",", "\t"))
    assert read_log(tabs).table["query"].to_list() == [cell] * 6


@pytest.mark.parametrize("total", ["Total,,,20,5", ",Grand total,1.5,20,5", "Totals,Totals,1,20,5"])
def test_a_total_row_is_no_document(write, total):
    log = read_log(
        write("a.csv", f"query,doc,position,impressions,clicks\ntotal,a,1,10,4\ntv,total,2,10,1\n{total}")
    )
    assert (log.n_clicks, log.audit.dropped) == (5, {"total row": 1})


@pytest.mark.parametrize(
    ("name", "first", "second"), [("clicked_doc", "8.0", "9"), ("click_position", "2", "3")]
)
def test_each_result_may_name_its_pages_click(write, pages_of, name, first, second):
    clicks = [(1, first), (1, second), (2, "")]
    rows = "".join(f"{page},tv,{6 + at},{at},{click}\n" for page, click in clicks for at in (1, 2, 3))
    log = read_log(write("log.csv", f"page,query,doc,position,{name}\n{rows}"))
    assert pages_of(log) == ["tv: 7@1 8@2* 9@3*", "tv: 7@1 8@2 9@3"]


@pytest.mark.parametrize(
    ("ids", "clicked"), [("abc", "a|c"), ("abc", "a, c"), (["a,1", "a", "c 2"], "a,1;c 2")]
)
def test_each_result_may_name_all_of_its_pages_clicks(write, ids, clicked):
    rows = "".join(f'1,tv,"{doc}",{at},"{clicked}"\n' for at, doc in enumerate(ids, 1))
    log = read_log(write("log.csv", f"page,query,doc,position,clicked_docs\n{rows}"))
    assert log.table["click"].to_list() == [1, 0, 1]


def test_a_click_column_that_describes_the_page_is_called_out(write):
    path = write(
        "log.csv", HEADER + "".join(f"{p},q,d{i},{i},{p % 3}\n" for p in range(30) for i in (1, 2, 3))
    )
    assert "--column clicked_positions=" in read_log(path).audit.warnings[0]
    assert read_log(path, columns={"clicked_positions": "click"}).n_clicks == 20


def test_a_mapping_that_names_nothing_is_not_passed_over(table):
    with pytest.raises(InputError, match="click=purchsed names 'purchsed'"):
        read_log(table, columns={"click": "purchsed"})
    assert "doc=ref names nothing" in read_log(table, columns={"doc": "ref"}).audit.warnings[0]
    assert not read_log(table, columns={"doc": "ref,DOC"}).audit.warnings


@pytest.mark.parametrize("name", ["query", "doc", "key", "grade", "^a.*$"])
def test_a_context_cannot_take_a_name_of_ours(table, name):
    with pytest.raises(InputError, match="--context"):
        read_log(
            table if name in table.columns else table.with_columns(pl.Series(name, ["a"] * 18)),
            context=[name],
        )


@pytest.mark.parametrize("twin", ["7.0", "7 "])
def test_ids_that_split_a_document_are_called_out(table, twin):
    assert not read_log(table).audit.warnings
    log = read_log(table.with_columns(pl.col("doc").replace("x", twin)))
    assert "two documents" in log.audit.warnings[0]


def test_pages_without_a_query_are_counted(table):
    log = read_log(table.with_columns(query=pl.when(pl.col("page") > "p1").then("query")))
    assert log.audit.noticed == {"page without a query": 2}


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1.5", "n/a", "#DIV/0!"], [1.5, None, None]),
        (["$1,234.50", "$5", "NULL"], [1234.5, 5, None]),
        (["1.234,50 €", "5 €", ""], [1234.5, 5, None]),
        (["-$5.50", "$3", "-4 €"], [-5.5, 3, -4]),
        (["3", "1.203", "2.400"], [3, 1203, 2400]),
        (["007", "7", "8"], ["007", "7", "8"]),
        (["S", "38", "40"], ["S", "38", "40"]),
        (
            ["13.01.2026", "-", "1 Feb 2026"],
            [datetime(2026, 1, 13, tzinfo=UTC), None, datetime(2026, 2, 1, tzinfo=UTC)],
        ),
    ],
)
def test_fields_of_documents_are_what_they_spell(write, cells, values):
    text = "doc;rating;field\n" + "".join(f"d{at};4,5;{cell}\n" for at, cell in enumerate(cells))
    assert read_documents(write("docs.csv", text))["field"].to_list() == values


def test_a_list_of_sizes_is_no_decimal_comma(write):
    path = write("docs.csv", 'doc,sizes,kg\na,"38,40",1.250\nb,"38,40,42",2\n')
    assert read_documents(path)["kg"].to_list() == [1.25, 2]


def test_documents_in_several_files_are_typed_as_one(write):
    rows = ["a,1,13/01/2026", "b,n/a,01/02/2026", "c,2,"]
    found = read_documents([write(f"{row[0]}.csv", f"doc,price,launch\n{row}\n") for row in rows])
    assert found["price"].to_list() == [1, None, 2]
    assert found["launch"].dt.month().to_list() == [1, 2, None]


def test_one_word_among_numbers_is_left_blank_and_counted(write):
    lines = [f'{{"doc": "d{at}", "price": "{price}"}}' for at, price in enumerate(["ask", *["9.5"] * 30])]
    with pytest.warns(InputWarning, match=r"1 of 31 rows .*unreadable price.*line 1"):
        assert read_documents(write("docs.jsonl", "\n".join(lines)))["price"].to_list() == [None, *[9.5] * 30]


def test_tables_beside_the_log_say_what_they_drop(write):
    lines = '{"user": "u", "doc": "a"}\n{"user": "u", "doc": "b",}\n{"user": "u"}\n'
    with pytest.warns(InputWarning) as said:
        assert read_history(write("history.jsonl", lines))["doc"].to_list() == ["a"]
    assert sorted(str(each.message).split("(")[1].split(")")[0] for each in said) == [
        "missing doc",
        "unreadable line",
    ]


def test_a_run_is_ranked_by_query_not_by_spelling(write):
    run = read_run(write("run.csv", "query,doc,rank,score\ntv,a,,1\nTV ,b,,3\ntv,c,,2\n"))
    assert run["rank"].to_list() == [3, 1, 2]


def test_trec_files_with_comments_serve_as_candidates_and_labels(write, cli):
    run = write("my.run", "# bm25\n#tv Q0 a 1 1.5 me\n#tv Q0 b 2 2.5 me\n")
    qrels = write("qrels.txt", "# by us\n#tv 0 a 1\n#tv 0 b 0\n")
    assert read_labels(qrels)["label"].to_list() == [1, 0]
    assert read_candidates(run)["doc"].to_list() == ["b", "a"]
    found = cli("evaluate", run, "--labels", qrels, "--label-metric", "mrr", "--json").json
    assert (found["metric"], found["estimates"][0]["value"]) == ("mrr", 0.5)


def test_rerank_reads_every_table_by_its_flags(write, cli, table, tmp_path):
    table.write_csv(log := tmp_path / "log.csv")
    docs = write("docs.csv", "doc,title,published\nX,Tea,03/04/2026\n")
    flags = ("--docs", docs, "--date-order", "dmy", "--since", "2026-03-13", "-o", tmp_path / "out.csv")
    done = cli("rerank", log, *flags, "--json")
    assert done.json["pages"] == 4
    assert "Warning: The documents and the results have no 'doc' in common" in done.err


def test_labels_that_match_no_result_are_called_out(table):
    labels = table.select("query", doc=pl.col("doc") + ".0", label=1)
    with pytest.warns(InputWarning, match="ids like '007.0', and the second like '007'"):
        clickwise.evaluate(table.drop("click"), labels=labels)

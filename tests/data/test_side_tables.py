import polars as pl
import pytest

from clickwise.data.read import (
    read_candidates,
    read_documents,
    read_history,
    read_input,
    read_labels,
    read_run,
)
from clickwise.errors import InputError


def test_documents_keep_every_field_and_share_the_logs_options(write):
    path = write(
        "docs.csv", "SKU;Title;Published;Price\n007;Old;14.03.2026;1,5\n7;B;;2\n007;New;15.03.2026;3\n"
    )
    documents = read_documents(path, columns={"page": "srch_id", "doc": "item"}, format="ubi")
    assert documents.select("doc", "title", pl.col("published").dt.day(), "Price").rows() == [
        ("7", "B", None, 2.0),
        ("007", "New", 15, 3.0),
    ]


def test_history_needs_a_user(write):
    assert read_history(write("a.csv", "user_id,doc\n01,5\n")).rows() == [("01", "5")]
    with pytest.raises(InputError, match="no 'user' column"):
        read_history(write("b.csv", "doc\n5\n"))


@pytest.mark.parametrize(
    "text",
    [
        "7 0 d1 2\n7 0 d2 0\n",
        "query,docid,rating\n7,d1,2.0\n7,d2,0\n7,d3,\n",
        "2 qid:7 1:0.4 3:1 # d1 kettle\n0 qid:7 1:0.1 #docid = d2 inc = 1\n",
    ],
)
def test_labels(write, text):
    assert read_labels(write("labels", text)).select("query", "doc", "label").rows() == [
        ("7", "d1", 2),
        ("7", "d2", 0),
    ]


def test_svmlight_groups_and_sparse_features(write):
    path = write("train", "1 1:0.5\n0 2:2\n3 1:1 2:1\n")
    with pytest.raises(InputError, match=r"train\.query"):
        read_labels(path)
    write("train.query", "2\n1\n")
    assert read_labels(path).select("query", "feature_1", "feature_2").rows() == [
        ("1", 0.5, 0),
        ("1", 0, 2),
        ("2", 1, 1),
    ]


def test_a_trec_run_is_ordered_as_trec_eval_orders_it(write):
    run = read_run(write("run", "q Q0 a 1 1.0 t\nq Q0 b 2 1.0 t\nq Q0 c 3 10 t\n"))
    assert run.sort("rank")["doc"].to_list() == ["c", "b", "a"]


def test_candidates_need_only_query_and_doc():
    given = pl.DataFrame({"query": ["q", "r", "q"], "doc": [1, 2, 3], "score": [0.1, 0.5, 0.9]})
    assert read_candidates(given).select("query", "doc", "position").rows() == [
        ("q", "3", 1),
        ("q", "1", 2),
        ("r", "2", 1),
    ]
    clashing = given.with_columns(page=pl.lit("p"), query=pl.lit("q"), position=1, sort=pl.lit("price"))
    assert read_candidates(clashing)["position"].to_list() == [1, 2, 3]


def test_candidates_without_a_page_are_told_apart_by_time_where_positions_repeat():
    times = ["2026-01-01T10:00:00Z"] * 2 + ["2026-01-01T11:00:00Z"] * 2
    given = pl.DataFrame({"query": "q", "doc": list("abab"), "position": [1, 2, 1, 2], "time": times})
    assert read_candidates(given)["position"].to_list() == [1, 2, 1, 2]
    assert read_candidates(given.with_columns(position=pl.Series([1, 2, 3, 4])))["page"].n_unique() == 1


def test_attach_returns_every_row_and_column(write):
    path = write("log.csv", "ID,Doc,rank,click,note\n2,007,1,0,x\n1,b,2,0,y\n1,a,1,1,z\n1,a,1,1,again\n")
    given = read_input(path, columns={"page": "ID"})
    result = given.attach({"rank": given.log.position * 10, "seen": given.log.table["doc"]})
    assert result.columns == ["ID", "Doc", "input_rank", "click", "note", "rank", "seen"]
    assert result.select("Doc", "note", "rank", "seen").rows() == [
        ("007", "x", 10, "007"),
        ("b", "y", 20, "b"),
        ("a", "z", 10, "a"),
        ("a", "again", None, None),
    ]

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.datasets import load_svmlight_file

import clickwise


@pytest.fixture
def inputs(news, tmp_path):
    hostile = pl.col("doc").replace(news.table["doc"][0], "=a b\n9 qid:1 #")
    news.table.head(2000).with_columns(hostile, pinned=pl.col("position") == 10).write_parquet(
        tmp_path / "log.parquet"
    )
    news.documents.write_parquet(tmp_path / "docs.parquet")
    return tmp_path / "log.parquet", "--docs", tmp_path / "docs.parquet"


def test_svmlight_and_parquet_hold_the_same(cli, inputs, tmp_path):
    summary = cli("features", *inputs, "-o", tmp_path / "x.svm", "--json").json
    assert cli("features", *inputs, "-o", tmp_path / "x.parquet", "--featurizer", tmp_path / "f").code == 0
    table, names = (
        pl.read_parquet(tmp_path / "x.parquet"),
        pl.read_csv(tmp_path / "x.features.csv")["name"].to_list(),
    )
    assert (summary["pages"], summary["rows"]) == (200, 1800)
    assert [each["name"] for each in summary["features"]] == names == table.columns[-len(names) :]
    values, target, group = load_svmlight_file(tmp_path / "x.svm", query_id=True, zero_based=False)
    assert np.array_equal(values.toarray().astype(np.float32), table.select(names).fill_null(0).to_numpy())
    assert target == pytest.approx((table["click"] / table["examination"]).to_numpy())
    assert np.array_equal(group, np.repeat(np.arange(1, 201), 9))
    assert clickwise.Featurizer.load(tmp_path / "f").page("q", ["a1"]).to_table().columns == names


def test_a_sample_keeps_the_history_of_all_pages(news, fitted):
    sample = clickwise.export_features(
        news.table, documents=news.documents, max_pages=20, target="click"
    ).table
    whole = news.table.select("page", "doc", expected=fitted[1].column("click_rate"))
    both = sample.join(whole, on=["page", "doc"])
    assert both.height == 200
    assert (both["click_rate"] == both["expected"]).all()
    assert (both["target"] == both["click"]).all()


def test_targets_of_a_fixed_order_come_with_a_warning():
    log = clickwise.simulate(300, 5, ranker_noise=0).table
    assert "assumed position bias" in clickwise.export_features(log).warnings[0]


@pytest.mark.parametrize(
    ("out", "more", "message"),
    [
        ("x.bin", [], ".svm"),
        ("log.parquet", [], "replace an input"),
        ("x.svm", ["--target", "grade"], "debiased, click"),
        ("x.svm", ["--feature", "nope"], "no column"),
    ],
)
def test_bad_requests_write_nothing(cli, inputs, tmp_path, out, more, message):
    finished = cli("features", *inputs, "-o", tmp_path / out, *more)
    assert finished.code == 2
    assert message in finished.err
    assert sorted(file.name for file in tmp_path.iterdir()) == ["docs.parquet", "log.parquet"]


def test_the_manual_lists_every_feature(fitted):
    manual = (Path(__file__).parents[2] / "docs" / "features.md").read_text()
    every = (*fitted[1].features, *fitted[1].query_features)
    built_in = [each.name for each in every if each.field is None and each.group not in ("user", "taste")]
    assert len(built_in) > 40
    assert [name for name in built_in if f"`{name}`" not in manual] == []

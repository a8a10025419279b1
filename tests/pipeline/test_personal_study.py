from datetime import UTC, datetime

import polars as pl
import pytest

import clickwise
from clickwise.errors import InputError
from clickwise.personal.profile import Profile
from clickwise.pipeline.reranker_files import rerank
from tests.personal.people import simulated_site

CANDIDATES, HISTORY, DOCUMENTS = simulated_site(pages_per_user=2)


def mean_ndcg(ranked):
    dcg, ideal = (
        (pl.col("label") / (rank + 1).log(2) * (rank <= 10)).sum()
        for rank in (pl.col("rank"), pl.col("label").rank("ordinal", descending=True))
    )
    return ranked.group_by("page").agg(ndcg=dcg / ideal)["ndcg"].mean()


def test_the_study_finds_what_was_planted_and_agrees_with_rerank(cli, tmp_path):
    for name, table in {"candidates": CANDIDATES, "history": HISTORY, "docs": DOCUMENTS}.items():
        table.write_csv(tmp_path / f"{name}.csv")
    inputs = (
        tmp_path / "candidates.csv",
        "--history",
        tmp_path / "history.csv",
        "--docs",
        tmp_path / "docs.csv",
    )
    study = cli("evaluate", *inputs, "--json").json
    rows = {row["name"]: row for row in study["estimates"]}
    assert rows["best possible"]["value"] == 1
    assert rows["default"]["value"] > 0.95
    assert rows["default"]["hurt"] == 0
    assert rows["published, tuned on other users"]["gain_low"] > 0.3
    assert rows["default, someone else's profile"]["gain_low"] < 0
    assert (
        rows["URL boost"]["value"]
        == rows["engine"]["value"]
        == pytest.approx(mean_ndcg(CANDIDATES.with_columns(rank="position")))
    )
    axes = {(row["axis"], row["value"]): row["ndcg"] for row in study["axes"]}
    crossed = {(row["axis"], row["value"]): row["mean_ndcg"] for row in study["axes"]}
    assert crossed["user", "all"] > crossed["user", "explicit"] > crossed["user", "none"]
    # No document holds the words of these queries, so query focus has nothing to count.
    assert axes["matching", "world"] > axes["matching", "query"] == pytest.approx(rows["engine"]["value"])
    assert axes["user", "recent"] is None
    assert axes["blend", "0"] == pytest.approx(rows["engine"]["value"])
    assert study["users_cluster"]
    assert study["potential"][-1]["potential"] > study["potential"][0]["potential"] > 0

    assert cli("rerank", *inputs, "-o", tmp_path / "out.csv").code == 0
    assert mean_ndcg(pl.read_csv(tmp_path / "out.csv")) == pytest.approx(rows["default"]["value"])


def test_users_who_each_have_their_own_subject_do_not_cluster(capsys):
    from clickwise.cli.personal_output import print_study

    candidates, history, documents = simulated_site(users=30, topics=30, per_topic=20, pages_per_user=1)
    labels = candidates.select("page", "doc", "label")
    study = clickwise.study_personal(
        candidates.drop("label"), history=history, documents=documents, labels=labels
    )
    assert not study.users_cluster
    print_study(study)
    assert "no clear sign of clusters" in capsys.readouterr().out


def test_clicks_stand_in_for_labels_and_the_report_says_so(cli, tmp_path):
    few = CANDIDATES.filter(pl.col("user").is_in(["u0", "u1", "u2", "u3"]))
    tables = {"log": few.rename({"label": "click"}), "history": HISTORY, "docs": DOCUMENTS}
    for name, table in tables.items():
        table.write_csv(tmp_path / f"{name}.csv")
    sides = ("--history", tmp_path / "history.csv", "--docs", tmp_path / "docs.csv")
    study = cli("evaluate", tmp_path / "log.csv", *sides, "--report", tmp_path / "study.html", "--json").json
    engine = next(row["value"] for row in study["estimates"] if row["name"] == "engine")
    assert study["labelled_by"] == "clicks"
    assert engine == pytest.approx(mean_ndcg(few.with_columns(rank="position")))
    page = (tmp_path / "study.html").read_text()
    assert "Clicks stand in" in page and "Personal ranking beats" in page


@pytest.mark.parametrize(
    ("candidates", "named"),
    [
        (CANDIDATES.drop("user"), "user"),
        (CANDIDATES.drop("label"), "--labels"),
        (CANDIDATES.with_columns(label=pl.lit("good")), "numbers"),
    ],
)
def test_the_study_says_what_it_lacks(candidates, named):
    with pytest.raises(InputError, match=named):
        clickwise.study_personal(candidates, history=HISTORY)


def test_unknown_users_and_later_readings_leave_the_order_alone():
    candidates = CANDIDATES.filter(pl.col("user").is_in(["u0", "u1", "u2"])).with_columns(
        time=datetime(2026, 1, 2, tzinfo=UTC)
    )
    day = pl.when(pl.col("user") == "u1").then(3).otherwise(1)
    history = HISTORY.filter(pl.col("user") != "u0").with_columns(
        time=pl.datetime(2026, 1, day, time_zone="UTC")
    )
    ranked = rerank(candidates, history=history, documents=DOCUMENTS).table
    assert set(ranked.filter(pl.col("rank") != pl.col("position"))["user"]) == {"u2"}


def test_a_history_without_texts_ranks_by_shared_readers():
    candidates, history, _ = simulated_site(users=60, topics=4, per_topic=30, pages_per_user=1)
    assert mean_ndcg(rerank(candidates, history=history).table) > 0.85


@pytest.mark.parametrize("inline", [False, True])
def test_rerank_with_a_profile(tmp_path, inline):
    with Profile(tmp_path / "me", create=True) as profile:
        profile.add_documents(DOCUMENTS.join(HISTORY.filter(user="u3"), on="doc", how="semi"))
    candidates = CANDIDATES.filter(user="u3")
    given = (
        {"candidates": candidates.join(DOCUMENTS, on="doc")}
        if inline
        else {"candidates": candidates, "documents": DOCUMENTS}
    )
    assert mean_ndcg(rerank(**given, profile=tmp_path / "me").table) > 0.8


@pytest.mark.slow
def test_citeulike(real_data):
    candidates, history, documents = (
        real_data / "citeulike-t" / f"{name}.parquet" for name in ("task-candidates", "task-history", "docs")
    )
    assert mean_ndcg(rerank(candidates, history=history, documents=documents).table) > 0.45
    swapped = pl.read_parquet(history).with_columns(
        pl.col("user").replace(pl.col("user").unique().sort(), pl.col("user").unique().sort().shuffle(0))
    )
    assert mean_ndcg(rerank(candidates, history=swapped, documents=documents).table) < 0.19

"""`Reranker`, `rerank` and the command."""

from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

import clickwise
from clickwise.errors import InputError
from clickwise.pipeline.model import Model
from clickwise.ranking.names import RANKER_NAMES

LEARNED = 600


@pytest.fixture(scope="module")
def news():
    return clickwise.simulate_news(LEARNED + 20, 8, days=4, users=30)


@pytest.fixture(scope="module")
def later(news):
    return news.table.filter(pl.col("page").cast(int) >= LEARNED)


@pytest.fixture(scope="module")
def models(news, tmp_path_factory):
    """Each ranker's model, and the file that it was saved to."""
    folder, log = tmp_path_factory.mktemp("rankers"), news.log.select_pages(np.arange(LEARNED + 20) < LEARNED)
    clicks, made = clickwise.click_model("gctr").fit(log), {}

    def model(name):
        if name not in made:
            ranker = clickwise.train_ranker(log, ranker=name, documents=news.documents, compare=False).ranker
            made[name] = Model(clicks, ranker=ranker), folder / name
            made[name][0].save(folder / name)
        return made[name]

    return model


@pytest.fixture(scope="module")
def reranker(models):
    return clickwise.Reranker(models("aspects")[1])


def rank_page(reranker, rows, **more):
    head = rows.row(0, named=True)
    candidates = rows.select("doc", "score", "engine_rank").to_dicts()
    return reranker.rank(head["query"], candidates, user=head["user"], time=head["time"], **more)


@pytest.mark.parametrize("name", RANKER_NAMES[1:])
def test_a_saved_model_ranks_each_page_as_the_trained_one_ranks_the_batch(name, models, later):
    model, path = models(name)
    batch, loaded = clickwise.Reranker(model).rerank(later), clickwise.Reranker(path)
    assert loaded.name == name
    assert (batch["rank"] != batch["engine_rank"]).any() == (name != "engine") or name == "time_density"
    for rows in batch.partition_by("page"):
        page = rank_page(loaded, rows)
        assert page.ranks.tolist() == rows["rank"].to_list()
        assert page.scores == pytest.approx(rows["rerank_score"].to_numpy(), abs=1e-9)
        assert page.parts["freshness"] == pytest.approx(rows["freshness_part"].to_numpy(), abs=1e-9)
        assert sum(page.weights.values()) == pytest.approx(1)


@pytest.mark.parametrize("name", ["aspects", "jrfl", "lambdamart", "time_prior", "query_rate", "demotion"])
def test_odd_dates_do_no_harm(name, models, news):
    odd = [None, "", "soon", "1970-01-01", "0001-01-01", "9999-12-31", float("nan"), 1e300, news.end + 9e7]
    dates = [news.end - 60, news.end - 9e6, news.end - 8e5]
    others = [{"doc": f"d{n}", "published": date} for n, date in enumerate(dates)]
    reranker = clickwise.Reranker(models(name)[0])
    undated = reranker.rank("news", [*others, {"doc": "x"}], time=news.end)
    assert np.isfinite(undated.scores).all() and undated.ranks[3] > undated.ranks[0]
    for date in odd:
        page = reranker.rank("news", [*others, {"doc": "x", "published": date}], time=news.end)
        assert page.scores == pytest.approx(undated.scores), date
    for time in (datetime(1, 1, 2, tzinfo=UTC), datetime(2100, 1, 1), -1e18, float("nan")):
        assert np.isfinite(reranker.rank("news", others, time=time).scores).all()


def test_results_explain_their_scores_and_multipliers_scale_the_parts(reranker, later):
    rows = later.head(10)
    plain, changed = (
        rank_page(reranker, rows),
        rank_page(reranker, rows, freshness=0, weights={"relevance": 2}),
    )
    results = plain.results()
    assert [each["rank"] for each in results] == list(range(1, 11))
    assert [each["score"] for each in results] == sorted(plain.scores, reverse=True)
    assert [sum(each["why"].values()) for each in results] == pytest.approx(sorted(plain.scores)[::-1])
    assert plain.parts["freshness"].any() and not changed.parts["freshness"].any()
    assert changed.parts["relevance"] == pytest.approx(2 * plain.parts["relevance"])


def test_pinned_results_keep_their_slots(reranker, later):
    rows = later.head(10).sort("position")
    ranks = rank_page(reranker, rows).ranks
    moved = int(np.argmax(np.abs(ranks - np.arange(1, 11))))
    rows = rows.with_columns(pinned=pl.col("position") == moved + 1)
    page = reranker.rank(rows["query"][0], rows.select("doc", "score", "pinned").to_dicts())
    assert ranks[moved] != page.ranks[moved] == reranker.rerank(rows)["rank"][moved] == moved + 1
    assert sorted(page.ranks) == list(range(1, 11))


def test_a_batch_reads_clicks_only_in_a_replay_and_keeps_nothing(reranker, later):
    before, opposite = reranker.rerank(later)["rerank_score"], later.with_columns(click=1 - pl.col("click"))
    assert reranker.rerank(opposite)["rerank_score"].equals(before)
    replayed, contrary = (reranker.rerank(rows, replay=True)["rerank_score"] for rows in (later, opposite))
    assert replayed[:10].equals(contrary[:10]) and not replayed.equals(contrary)
    assert reranker.rerank(later)["rerank_score"].equals(before)


def test_a_batch_in_blocks_equals_one_at_once(reranker, later, monkeypatch):
    whole = reranker.rerank(later)
    monkeypatch.setattr("clickwise.pipeline.reranker._BATCH_ROWS", 35)
    assert reranker.rerank(later).equals(whole)


def test_small_and_strange_pages(reranker):
    assert reranker.rank("q", []).results() == []
    assert reranker.rank(None, [7]).results()[0]["doc"] == "7"
    assert sorted(reranker.rank("q", ["a", "a", {"doc": "b", "score": "high"}]).ranks) == [1, 2, 3]
    assert reranker.rank("q", [f"unknown{n}" for n in range(1_000)]).order.tolist() == list(range(1_000))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"candidates": [{"id": 1}]}, "no 'doc'"),
        ({"candidates": "abc"}, "list of ids"),
        ({"freshness": -1}, "from 0 to"),
        ({"freshness": float("nan")}, "from 0 to"),
        ({"weights": {"fresh": 1}}, "freshness"),
    ],
)
def test_bad_pages_name_the_fix(reranker, given, message):
    with pytest.raises(InputError, match=message):
        reranker.rank("q", **{"candidates": ["a"]} | given)


def test_the_command_returns_every_row_and_column(cli, models, reranker, later, tmp_path):
    rows = later.drop("click").sample(fraction=1, shuffle=True, seed=0).with_columns(note=pl.lit("007"))
    rows = pl.concat([rows, rows.head(1).with_columns(doc=pl.lit(None, str))]).rename({"page": "search_id"})
    rows.write_parquet(tmp_path / "in.parquet")
    flags = ["--model", models("aspects")[1], "--column", "page=search_id", "-o", tmp_path / "out.parquet"]
    done, ranked = (
        cli("rerank", tmp_path / "in.parquet", *flags, "--json"),
        pl.read_parquet(tmp_path / "out.parquet"),
    )
    assert (done.json["rows"], done.json["pages"], done.json["ranker"]) == (201, 20, "aspects")
    assert "1 row has no rank" in done.err and ranked["rank"][-1] is None
    assert ranked.select(rows.columns).equals(rows)
    both = ranked.join(reranker.rerank(later), left_on=["search_id", "doc"], right_on=["page", "doc"])
    assert both.height == 200 and both["rank"].equals(both["rank_right"])
    summed = both.select(pl.sum_horizontal("^.*_part$")).to_series()
    assert summed.to_numpy() == pytest.approx(both["rerank_score"].to_numpy())


def test_documents_add_to_those_that_the_model_knows(models, news):
    rows = pl.DataFrame({"page": "p", "query": "q", "doc": ["old", "new"], "position": [1, 2]})
    documents = pl.DataFrame({"doc": ["old", "new"], "published": [int(news.end - 9e6), int(news.end - 9e3)]})
    model = models("aspects")[1]
    assert clickwise.rerank(rows, model=model).changed == 0
    assert clickwise.rerank(rows, model=model, documents=documents).table["rank"].to_list() == [2, 1]


def test_the_command_without_a_usable_model(cli, later, tmp_path):
    later.write_csv(candidates := tmp_path / "in.csv")
    out = tmp_path / "out.csv"
    assert "engine's order is kept" in cli("rerank", candidates, "-o", out).err
    assert pl.read_csv(out).select((pl.col("rank") == pl.col("engine_rank")).all()).item()
    Model(clickwise.click_model("gctr").fit(clickwise.read_log(later))).save(tmp_path / "fitted")
    for flags, message in [
        (["--model", tmp_path / "fitted"], "clickwise learn"),
        (["--model", tmp_path / "absent"], "no model"),
        (["-o", candidates], "replace an input"),
        (["--history", candidates, "--profile", tmp_path], "not both"),
    ]:
        done = cli("rerank", candidates, "-o", out, *flags)
        assert done.code == 2 and message in " ".join(done.err.split())


@pytest.mark.parametrize(("described", "warned"), [(None, True), ("other", True), ("b", False)])
def test_a_history_without_the_candidates_texts_is_warned_of(described, warned):
    page = pl.DataFrame({"page": "1", "query": "q", "user": "u", "doc": ["a", "b"], "position": [1, 2]})
    documents = described and pl.DataFrame({"doc": [described, "read"], "text": ["green tea", "black tea"]})
    done = clickwise.rerank(page, history=pl.DataFrame({"user": ["u"], "doc": ["read"]}), documents=documents)
    assert any("ids alone" in warning for warning in done.warnings) == warned

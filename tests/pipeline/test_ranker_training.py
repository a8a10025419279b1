"""Training, choosing and checking rankers on logs whose truth is known."""

import numpy as np
import polars as pl
import pytest

import clickwise
from benchmarks.study_ranking import news_site
from clickwise.clicks.judgments import judge
from clickwise.errors import InputError
from clickwise.pipeline import ranker_sample
from clickwise.pipeline.ranker_sample import CHECK
from clickwise.ranking.cold_start import ColdStart, main_model
from clickwise.ranking.names import RANKER_NAMES
from clickwise.report.page import write_report
from clickwise.report.rankers import ranker_sections

COLUMNS = ["page", "query", "doc", "position", "click"]


@pytest.fixture(scope="module")
def news():
    return clickwise.simulate_news(3_000, 20, shuffle_share=0.2, users=0)


@pytest.fixture(scope="module")
def trained(news):
    return clickwise.train_ranker(news.log, documents=news.documents, labels=news.labels())


def shop(pages=1_500, liked="e", seed=0):
    """One query whose five results are shuffled. `liked` is clicked four times as often as the others."""
    rng = np.random.default_rng(seed)
    order = np.argsort(rng.random((pages, 5)), axis=1).ravel()
    doc, position = np.array(list("abcde"))[order], np.tile(np.arange(1, 6), pages)
    return pl.DataFrame(
        {
            "page": np.repeat(np.arange(pages), 5).astype(str),
            "query": "shoes",
            "doc": doc,
            "position": position,
            "click": (rng.random(len(doc)) < np.where(doc == liked, 0.8, 0.2) / position).astype(int),
            "time": pl.from_epoch(pl.Series(1_700_000_000 + 600 * np.repeat(np.arange(pages), 5))),
            "engine_rank": order + 1,
            "randomized": True,
        }
    )


def order_of(training, docs="abcde", query="shoes"):
    return "".join(
        each["doc"] for each in clickwise.Reranker(training.ranker).rank(query, list(docs)).results()
    )


def test_auto_ships_a_ranker_that_wins_and_measures_its_true_gain(news, trained):
    summary, (log, ranks) = trained.summary(), trained.checked
    assert summary["shipped"] and summary["check"]["low"] > 0
    with_click = news.table.group_by("page").agg(pl.max("click"))["click"].sum()
    assert summary["trained_pages"] == with_click < summary["pages"]["log"] == 3_000
    rows = news.table.with_columns(truth=news.attractiveness).join(
        log.table.select("page", "doc", rank=pl.Series(ranks)), on=["page", "doc"]
    )
    new, old = ((rows["truth"] / np.log2(rows[name] + 1)).sum() for name in ("rank", "engine_rank"))
    assert summary["check"]["low"] < new / old - 1 < summary["check"]["high"]


def test_the_findings_compare_every_ranker_and_find_the_fresh_queries(news, trained):
    found = trained.findings
    assert found.comparison.height == 3 * len(RANKER_NAMES[1:])
    assert set(found.comparison["test"]) == {"shuffled pages", "ordinary pages", "labels"}
    assert found.convergence.select((pl.col("objective").diff().over("start") <= 0).all()).item()
    truth = news.page_truth.group_by("query").agg(pl.mean("freshness_weight"))
    assert found.queries.join(truth, on="query").select(pl.corr("freshness", "freshness_weight")).item() > 0.7
    quality = dict(found.aspect_quality.filter(labels="freshness").select("score", "ndcg").iter_rows())
    assert quality["jrfl, freshness score"] > quality["engine"] + 0.1


@pytest.mark.slow
def test_jrfl_finds_the_trade_offs_and_beats_every_single_one():
    found = {row["ranker"]: row for row in news_site(20_000, 0, ("jrfl", "ranksvm", "time_prior"))}
    jrfl = found.pop("jrfl")
    assert jrfl["r by query"] > 0.85 and jrfl["rises"] == 0 and jrfl["starts differ, ppm"] < 10
    assert jrfl["nDCG"] > max(row["nDCG"] for row in found.values())


def test_the_report_shows_every_study(trained, tmp_path):
    write_report(tmp_path / "report.html", ranker_sections(trained.findings), subtitle="")
    page = (tmp_path / "report.html").read_text()
    headings = ["On shuffled pages", "Before and after", "over time", "Feature weights", "its own labels"]
    for text in (*headings, "How jrfl converged", "Pages trained on", trained.findings.queries["query"][0]):
        assert text in page


@pytest.mark.parametrize("shuffled", [0.0, 0.3])
def test_clicks_that_follow_only_position_keep_the_engines_order(shuffled):
    site = clickwise.simulate_news(1_000, 10, shuffle_share=shuffled, users=0, seed=1)
    clicks = np.random.default_rng(0).random(len(site.log)) < 0.5 / site.log.position
    done = clickwise.train_ranker(
        site.log.with_clicks(clicks), documents=site.documents.select("doc", "published")
    )
    assert (done.ranker.name, done.summary()["trained_pages"]) == ("engine", 0)
    assert order_of(done) == "abcde"
    assert "keeps the engine's order" in ranker_sections(done.findings)[0].findings[0].headline


def test_a_taste_that_is_gone_by_the_last_pages_is_not_shipped():
    early, late = shop(liked="e").head(6_000), shop(liked="a", seed=1).tail(1_500)
    done = clickwise.train_ranker(pl.concat([early, late]).drop("time").with_columns(shop()["time"]))
    lasting = clickwise.train_ranker(shop(liked="e"))
    assert done.findings.chosen == lasting.findings.chosen != "engine"
    assert done.ranker.name == "engine" and "not a sure win" in done.reason
    assert order_of(lasting)[0] == "e"


def test_a_named_ranker_is_written_even_when_it_cannot_be_checked():
    few = shop(60)
    assert "needs 30 held-out pages" in clickwise.train_ranker(few).reason
    done = clickwise.train_ranker(few, ranker="jrfl", pairs="skips", settings={"starts": 2})
    assert done.ranker.name == "jrfl" and done.findings.convergence["start"].max() == 2
    assert ranker_sections(done.findings)[0].findings[0].tone == "warn"


def test_it_must_also_beat_a_ranking_that_is_served_already():
    best_first = pl.col("engine_rank") % 5 + 1
    served = shop(seed=2).with_columns(position=best_first, randomized=False)
    chance = np.where(served["doc"] == "e", 0.8, 0.2) / served["position"].to_numpy()
    served = served.with_columns(click=(np.random.default_rng(3).random(len(chance)) < chance).astype(int))
    done = clickwise.train_ranker(
        pl.concat([shop(), served.with_columns(page="s" + pl.col("page"))], how="vertical_relaxed")
    )
    assert done.findings.checks["engine"].low > 0 >= done.findings.checks["served"].low
    assert (done.ranker.name, done.ranker.beat_served) == ("engine", False)


def test_trees_are_chosen_where_only_they_can_learn_the_clicks(monkeypatch):
    monkeypatch.setattr("clickwise.pipeline.ranker_training.CONTEST_ROWS", 150)
    rng, rows = np.random.default_rng(0), shop(2_000).with_columns(doc=pl.int_range(10_000).cast(str))
    size = rng.uniform(-1, 1, rows.height)
    clicks = (
        rng.random(rows.height)
        < np.where(abs(size) < 0.4, 0.9, 0.1 + 0.1 * size) / rows["position"].to_numpy()
    )
    done = clickwise.train_ranker(rows.with_columns(click=clicks.astype(int), size=size), features=["size"])
    assert done.ranker.name in ("lambdamart", "ensemble")
    page = clickwise.Reranker(done.ranker).rank("shoes", [{"doc": x, "size": x} for x in (-0.9, 0.9, 0.0)])
    assert page.ranks[2] == 1


def test_a_long_log_is_sampled_and_says_so():
    done = clickwise.train_ranker(shop(), ranker="aspects", sample_rows=1_000, log_pages=9_000, compare=False)
    pages = done.summary()["pages"]
    assert pages["log"] == 9_000 and 200 <= pages["trained"] <= 203
    assert pages["trained"] == pages["fit"] + pages["choose"] + pages["check"]
    assert order_of(done)[0] == "e"


def test_a_new_query_is_ranked_by_what_the_old_ones_taught(news, trained):
    assert isinstance(trained.ranker.scorer, ColdStart)
    old = [{"doc": f"old{n}", "published": news.end - 86_400 * 90} for n in range(4)]
    page = clickwise.Reranker(trained.ranker).rank(
        "never seen", [*old, {"doc": "new", "published": news.end - 600}]
    )
    assert page.results()[0]["doc"] == "new"


def test_observed_clicks_lift_a_result_without_changing_the_model():
    done, docs = clickwise.train_ranker(shop(), ranker="aspects", compare=False), list("vwxyz")
    live = clickwise.Reranker(done.ranker)
    for _ in range(40):
        live.observe_page("shoes", docs)
        live.observe_click("shoes", "y")
    assert live.rank("shoes", docs).ranks[3] == 1
    assert order_of(done, "vwxyz") == "vwxyz"


def test_labels_of_whole_queries_are_split_by_query():
    rng = np.random.default_rng(0)
    rows = pl.DataFrame({"query": np.repeat(np.arange(200), 5).astype(str), "stars": rng.random(1_000)})
    rows = rows.with_columns(
        page="query", doc=pl.int_range(1_000).cast(str), position=pl.int_range(1_000) % 5 + 1
    )
    labels = rows.select("query", "doc", label=(4 * pl.col("stars")).floor())
    given = {"labels": labels, "learn_from": "labels", "documents": rows.select("doc", "stars")}
    done = clickwise.train_ranker(rows.drop("stars"), aspects={"quality": ["stars"]}, **given)
    assert (done.findings.split, done.ranker.name) == ("by query", "aspects")
    page = clickwise.Reranker(done.ranker).rank("x", [{"doc": "p", "stars": 0.1}, {"doc": "q", "stars": 0.9}])
    assert page.ranks.tolist() == [2, 1] and page.weights["quality"] > 0.9


def test_the_parts_follow_time(news):
    part = ranker_sample.parts_of(news.log, by_query=False, seed=0)
    assert (np.diff(part) >= 0).all() and np.mean(part == CHECK) == pytest.approx(0.2, abs=0.001)


@pytest.mark.parametrize("shape", ["counts", "single results"])
def test_logs_without_pages_give_judgments_but_no_check(shape):
    rows = shop().select(COLUMNS)
    if shape == "counts":
        rows = rows.group_by("query", "doc", "position").agg(impressions=pl.len(), clicks=pl.sum("click"))
    else:
        rows = rows.with_columns(page=pl.int_range(pl.len()).cast(str))
    assert "no pages on which to check" in clickwise.train_ranker(rows).reason
    assert order_of(clickwise.train_ranker(rows, ranker="judgments"))[0] == "e"


def test_an_unjudged_result_gets_the_usual_relevance_of_its_rank():
    # Most pages have no click, so the pages that have one overstate every relevance.
    rows = shop(6_000, liked="a").with_columns(click=pl.col("click") * (pl.col("page").cast(int) % 10 == 0))
    log = clickwise.read_log(rows)
    done = clickwise.train_ranker(log, ranker="judgments", judgments=judge(log).table, compare=False)
    assert order_of(done, "bza")[0] == "a"


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"ranker": "jrlf"}, "jrfl"),
        ({"learn_from": "labels"}, "needs them"),
        ({"settings": {"c": 1}}, "one ranker"),
        ({"pairs": "all"}, "skips"),
        ({"sample_rows": 0}, "at least 1"),
        ({"aspects": {"trust": ["stars"]}}, "--feature stars"),
        ({"aspects": {"two words": ["click_rate"]}}, "one word"),
        ({"aspects": {"a": ["click_rate"], "b": ["click_rate"]}}, "Keep it in one"),
        ({"learn_from": "labels", "labels": pl.DataFrame({"query": "x", "doc": "y", "label": 1})}, "match"),
    ],
)
def test_bad_input_names_the_fix(given, message):
    with pytest.raises(InputError, match=message):
        clickwise.train_ranker(shop(20), **given)


@pytest.mark.parametrize("tastes_differ", [True, False])
def test_personal_features_are_kept_only_where_they_predict_clicks(monkeypatch, tastes_differ):
    monkeypatch.setattr("clickwise.pipeline.ranker_features._FEWEST_PAGES", 100)
    rng, page = np.random.default_rng(0), np.repeat(np.arange(1_500), 5)
    number, user = np.arange(len(page)), page % 40
    size = rng.integers(2, size=len(page))
    rows = shop().with_columns(doc=number.astype(str), user=user.astype(str))
    chance = np.where(size == user % 2 * tastes_differ, 0.8, 0.2) / rows["position"].to_numpy()
    done = clickwise.train_ranker(
        rows.with_columns(click=(rng.random(len(page)) < chance).astype(int)),
        documents=pl.DataFrame({"doc": number.astype(str), "size": size}),
        ranker="aspects",
        compare=False,
    )
    shown = [{"doc": "small", "size": 0}, {"doc": "large", "size": 1}]

    def first(ranker, user):
        return clickwise.Reranker(ranker).rank("shoes", shown, user=user).results()[0]

    assert first(done.ranker, "0")["doc"] == "small"
    assert first(done.ranker, "1")["doc"] == ("large" if tastes_differ else "small")
    assert done.ranker.featurizer.personal is None
    assert ("taste" in done.ranker.featurizer.to_state()["history"]) == tastes_differ
    assert first(done.ranker.without_user("1"), "1") == first(done.ranker, "stranger")


def test_the_ensemble_is_chosen_where_it_beats_the_first_choice_and_the_trees(monkeypatch):
    """Many weak linear signals suit `aspects`, and one bend suits trees."""
    monkeypatch.setattr("clickwise.pipeline.ranker_training.CONTEST_ROWS", 150)
    rng, rows = np.random.default_rng(0), shop(3_000).with_columns(doc=pl.int_range(15_000).cast(str))
    x = rng.normal(size=(30, rows.height))
    utility = 2 * (abs(x[0]) < 0.7) + 0.5 * x[1:].sum(axis=0) - 3
    clicks = rng.random(rows.height) < 1 / (1 + np.exp(-utility)) / rows["position"].to_numpy() ** 0.3
    columns = {f"x{number}": values for number, values in enumerate(x)}
    done = clickwise.train_ranker(
        rows.with_columns(click=clicks.astype(int), **columns), features=list(columns)
    )
    assert done.ranker.name == "ensemble"


@pytest.mark.parametrize("seed", range(8))
def test_on_a_tiny_log_being_shown_is_never_held_against_a_result(seed):
    log = clickwise.simulate(60, 3, seed=seed).log
    scorer = clickwise.train_ranker(log, ranker="aspects", compare=False).ranker.scorer
    weights = {row["feature"]: row["weight"] for row in main_model(scorer).coefficients()}
    assert weights["click_evidence"] >= 0

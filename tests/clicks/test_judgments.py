import numpy as np
import polars as pl
import pytest
from scipy import stats

import clickwise
from clickwise.clicks._posterior import HIGH, LOW, MEAN, Showings, posterior
from clickwise.clicks.evidence import Evidence, gather
from clickwise.clicks.judgments import judge, judge_evidence
from clickwise.data.archive import read_archive, write_archive

COVERED = pl.col("attractiveness").is_between("low", "high")


def beside_truth(simulation, **options):
    judgments = judge(simulation.log, **options)
    return judgments, judgments.table.join(simulation.truth, on=["query", "doc"], suffix="_true")


@pytest.mark.parametrize(("clicks", "skips"), [(0, 1), (1, 0), (3, 7), (0, 4000), (900, 2000), (30, 1)])
def test_the_posterior_matches_brute_force(clicks, skips):
    looked, log_odds = np.array([0.9, 0.3]), np.linspace(-14, 10, 200_001)
    a = 1 / (1 + np.exp(-log_odds))
    height = (
        stats.norm.logpdf(log_odds, -1, 1.1)
        + clicks * np.log(a)
        + skips / 2 * np.log1p(-np.outer(a, looked)).sum(1)
    )
    mass = np.exp(height - height.max())
    mass /= mass.sum()
    expected = [mass @ a, *a[np.searchsorted(np.cumsum(mass), [0.05, 0.95])]]
    showings = Showings(np.array([0, 2]), looked, np.array([0.75, 0.25]) * clicks, np.full(2, skips / 2))
    found = posterior(showings, np.array([0]), np.array([-1.0]), np.array([1.21]))[0]
    assert found[[MEAN, LOW, HIGH]] == pytest.approx(expected, rel=0.04)


@pytest.mark.parametrize("behaviour", ["pbm", "dbn", "cascade"])
def test_intervals_cover_the_truth_and_the_order_beats_click_rates(behaviour):
    simulation = clickwise.simulate(12_000, 2000, behaviour=behaviour, seed=5)
    judgments, table = beside_truth(simulation)
    assert judgments.model == behaviour
    assert 0.85 <= table.select(COVERED.mean()).item() <= 0.95
    rates = (
        simulation.table.with_columns(usual=pl.col("click").mean().over("position"))
        .group_by("query", "doc")
        .agg(coec=pl.col("click").sum() / pl.col("usual").sum(), rate=pl.col("click").mean())
    )
    within_query = (
        table.join(rates, on=["query", "doc"])
        .group_by("query")
        .agg(
            pl.corr(name, "attractiveness", method="spearman").fill_nan(0)
            for name in ("relevance", "coec", "rate")
        )
        .mean()
    )
    assert within_query["relevance"][0] > max(within_query["coec"][0], within_query["rate"][0]) + 0.02


def test_a_log_of_fixed_orders_gets_wide_intervals():
    tables = [
        beside_truth(clickwise.simulate(20_000, 10, ranker_noise=noise), model="pbm")[1] for noise in (0, 2)
    ]
    fixed, moved = (table.filter(pl.col("position") > 3, pl.col("impressions") > 500) for table in tables)
    assert (fixed["high"] / fixed["low"]).median() > 3 > 1.7 > (moved["high"] / moved["low"]).median()
    assert fixed.select(COVERED.mean()).item() > 0.85


def test_the_table_is_consistent():
    simulation = clickwise.simulate(3000, 100)
    table = judge(simulation.log, model="pbm").table
    assert table.select((pl.col("low") > 0) & pl.col("relevance").is_between("low", "high")).to_series().all()
    assert table["high"].max() <= 1
    assert table.sort("relevance")["grade"].is_sorted() and set(table["grade"]) == {0, 1, 2, 3}
    assert table.select(pl.sum("impressions", "clicks")).row(0) == (30_000, simulation.log.n_clicks)


@pytest.mark.parametrize(("column", "good", "poor"), [("dwell", 200.0, 3.0), ("conversion", 1, 0)])
def test_satisfaction_lifts_the_grade_but_not_the_relevance(column, good, poor):
    rows = [
        {"page": page, "query": "q", "doc": doc, "position": position, "click": page % 8 < 2, column: value}
        for page in range(400)
        for position, (doc, value) in enumerate([("good", good), ("bait", poor)][:: 1 - 2 * (page % 2)], 1)
    ]
    table = pl.DataFrame(rows).with_columns(pl.when("click").then(column))
    bait, liked = judge(table, model="pbm").table.sort("doc").to_dicts()
    assert liked["relevance"] == pytest.approx(bait["relevance"])
    assert liked["satisfaction"] > 0.8 > 0.2 > bait["satisfaction"]
    assert liked["grade"] >= bait["grade"] + 2


def test_pinned_results_are_not_judged_and_contexts_are_not_pooled():
    rows = [
        {"page": page, "query": "gift", "locale": locale, "doc": doc, "position": position}
        | {"click": doc == "a" and locale == "en", "pinned": doc == "ad"}
        for page, locale in enumerate(["en", "de"] * 100)
        for position, doc in enumerate(["ad", "a", "b"], 1)
    ]
    table = judge(clickwise.read_log(pl.DataFrame(rows), context=["locale"])).table
    relevance = {(row["locale"], row["doc"]): row["relevance"] for row in table.to_dicts()}
    assert set(relevance) == {(locale, doc) for locale in ("en", "de") for doc in "ab"}
    assert relevance["en", "a"] > 0.8 > 0.2 > relevance["de", "a"]


def test_no_clicks_and_no_pages():
    log = clickwise.simulate(50, 5).log
    table = judge(log.with_clicks(0 * log.click)).table
    assert table["relevance"].max() < 0.05 and set(table["grade"]) == {0}
    assert judge(log.select_pages(np.zeros(50, bool))).table.is_empty()


def test_stored_evidence_gives_the_same_judgments(tmp_path):
    log = clickwise.simulate(1000, 20, dwell=True).log
    evidence = gather(log, clickwise.click_model("dbn").fit(log))
    write_archive(tmp_path / "file", evidence.to_state(), 1)
    loaded = Evidence.from_state(read_archive(tmp_path / "file", 1)[0])
    assert judge_evidence(loaded).table.equals(judge(log, model="dbn").table)

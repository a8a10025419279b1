"""A sharded log must give what the same log gives in memory."""

from dataclasses import asdict

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import clickwise
from clickwise.pipeline import model_size, sharded_evidence

EM_MODELS = [name for name in clickwise.CLICK_MODELS if name != "boosted"]


@pytest.fixture(scope="module")
def log(folder):
    return clickwise.read_log(folder, layout="layout")


@pytest.fixture(scope="module")
def sharded(folder):
    from clickwise.data import opening
    from clickwise.data.spill import Disk

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(opening, "MAX_SHARD_WEIGHT", 1_000_000)
        return opening.shard_files(folder, Disk(4 * 10**9), {"layout": "layout"})


def test_a_huge_query_is_spread_and_the_rest_stay_whole(sharded, log):
    assert sharded.hot_queries["pages"].max() > 0.35 * log.n_pages
    sizes = sharded.shards.collect(lambda shard: len(shard.log))
    assert len(sizes) > 4 and sum(sizes) == len(log) and max(sizes) < 0.3 * len(log)
    keys = pl.concat(sharded.shards.collect(lambda shard: shard.log.queries["key"].filter([not shard.hot])))
    assert keys.is_unique().all() and not keys.is_in(sharded.hot_queries["key"].implode()).any()


@pytest.mark.parametrize("name", EM_MODELS)
def test_every_em_model_agrees(name, sharded, log):
    whole, parts = (clickwise.fit(each, name).click_model for each in (log, sharded))
    assert parts.rounds_ == whole.rounds_
    assert np.abs(parts.predict_given_above(log) - whole.predict_given_above(log)).max() < 1e-6


def test_boosted_predicts_as_well(sharded, log):
    whole, parts = (clickwise.fit(each, "boosted").click_model for each in (log, sharded))
    assert parts.log_likelihood(log) == pytest.approx(whole.log_likelihood(log), rel=2e-3)


def test_learn_agrees(sharded, log, tmp_path):
    whole, parts = (
        clickwise.learn(each, tmp_path / name, click_model="dbn", ranker="judgments")
        for name, each in (("whole", log), ("parts", sharded))
    )
    assert parts.summary() == whole.summary()
    written = [
        pl.read_parquet(tmp_path / name / "judgments.parquet").sort("query", "doc")
        for name in ("whole", "parts")
    ]
    assert_frame_equal(*written, abs_tol=1e-6)
    for name, value in asdict(whole.clicks.health).items():
        theirs = getattr(parts.clicks.health, name)
        if isinstance(value, pl.DataFrame):
            assert_frame_equal(theirs, value, check_dtypes=False)
        elif name != "audit":
            assert theirs == value
    assert set(parts.clicks.hidden) == set(whole.clicks.hidden) != set()
    assert parts.model.trained_on.includes(log).all()


def test_a_click_is_worth_the_same_in_shards_without_conversions(skewed, shard, tmp_path):
    skewed.head(6000).with_columns(
        conversion=(pl.col("click").cast(pl.Int64).cum_sum() == 1) & (pl.col("click") == 1),
        dwell=pl.when(pl.col("position") > 1).then("dwell"),
    ).write_parquet(tmp_path / "log.parquet")
    whole, parts = (clickwise.fit(each, "pbm").judgments.table for each in (tmp_path, shard(tmp_path)))
    assert_frame_equal(whole.sort("key", "doc"), parts.sort("key", "doc"), abs_tol=1e-6)


def test_bias_and_evaluate_agree(sharded, log):
    assert_frame_equal(clickwise.bias(sharded).table, clickwise.bias(log).table, abs_tol=1e-6)
    run = log.table.group_by("query", "doc").agg(score=pl.col("click").mean()).sort("query", "doc")
    whole, parts = (clickwise.evaluate(each, run=run) for each in (log, sharded))
    for one, other in zip(whole.by_clicks, parts.by_clicks, strict=True):
        # What is estimated per query rests, for a hot one, on each shard's share of its pages.
        assert abs(other.value - one.value) < 0.2 * (one.high - one.low) or one.name == "click model"
        assert other.value == pytest.approx(one.value, rel=0.03)


def test_a_sample_of_queries_gives_nearly_the_same_judgments(sharded, log, monkeypatch):
    monkeypatch.setattr(sharded_evidence, "SAMPLE_CELLS", 2000)
    sampled = sharded_evidence.ShardedEvidence.gather(sharded, "pbm").judgments()[0]
    whole = clickwise.judge(log, model="pbm")
    both = whole.table.join(sampled.table, on=["key", "doc"])
    assert both.height == whole.table.height
    assert (
        0
        < (both["relevance"] - both["relevance_right"]).abs().mean()
        < 0.25 * (both["high"] - both["low"]).mean()
    )
    assert sampled.grade_bounds == pytest.approx(whole.grade_bounds, rel=0.1)


@pytest.mark.parametrize("source", ["log", "sharded"])
def test_a_model_file_keeps_the_most_shown_pairs(source, log, request, monkeypatch, tmp_path):
    monkeypatch.setattr(model_size, "MAX_PAIRS", 300)
    clickwise.fit(request.getfixturevalue(source), "dbn").save(tmp_path / "model")
    model, shown = clickwise.load_model(tmp_path / "model"), log.table.group_by("query", "doc").len()
    kept = model.judgments.table
    assert 250 < kept.height <= 300 and model.click_model._documents.height == kept.height
    assert shown.join(kept, on=["query", "doc"], how="anti")["len"].max() <= 2 * kept["impressions"].min()
    assert np.isfinite(model.click_model.log_likelihood(log))

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import clickwise
from clickwise.errors import InputError


@pytest.fixture(scope="module")
def month():
    """Simulated days 1 to 8, day 9, and the days after to test on."""
    table, day = (
        clickwise.simulate(12_000, 600, behaviour="dbn", days=12, seed=5).table,
        pl.col("time").dt.day(),
    )
    return [clickwise.read_log(table.filter(days)) for days in (day <= 8, day == 9, day > 9, day <= 9)]


@pytest.mark.parametrize("name", ["gctr", "pbm", "blind", "dcm", "dbn", "ccm", "ubm", "mixture"])
def test_an_update_predicts_as_a_full_fit_does(name, month):
    before, today, later, both = month
    earlier = clickwise.fit(before, name)
    updated, full = clickwise.update(earlier, today), clickwise.fit(both, name)
    assert updated.click_model.log_likelihood(later) == pytest.approx(
        full.click_model.log_likelihood(later), rel=1e-3
    )
    assert updated.click_model.log_likelihood(today) > earlier.click_model.log_likelihood(today)


def test_judgments_add_up_exactly(month, monkeypatch):
    monkeypatch.setattr("clickwise.clicks.evidence._BLOCK_PAIRS", 700)
    before, today, _, both = month
    updated = clickwise.update(clickwise.fit(before, "pbm"), today)
    assert_frame_equal(updated.judgments.table, clickwise.fit(both, "pbm").judgments.table)


def test_boosted_keeps_its_trees_and_gains(month):
    before, today, later, _ = month
    earlier = clickwise.fit(before.select_pages(np.arange(before.n_pages) < 1000), "boosted")
    score = earlier.click_model.log_likelihood(later)
    assert clickwise.update(earlier, today).click_model.log_likelihood(later) > score
    assert earlier.click_model.log_likelihood(later) == score


def test_an_update_from_shards_agrees(skewed, shard, tmp_path):
    earlier = clickwise.fit(skewed, "dbn", until="2026-01-05", layout="layout")
    skewed.write_parquet(tmp_path / "all.parquet")
    whole, parts = (
        clickwise.update(earlier, log) for log in (skewed, shard(tmp_path, 1_000_000, layout="layout"))
    )
    log = clickwise.read_log(skewed, layout="layout")
    assert whole.trained_on.pages == parts.trained_on.pages == log.n_pages
    assert parts.click_model.predict(log) == pytest.approx(whole.click_model.predict(log), abs=1e-6)
    assert_frame_equal(parts.judgments.table, whole.judgments.table, abs_tol=1e-6)


@pytest.mark.parametrize("name", ["ubm", "dcm", "mixture"])
def test_longer_pages_and_a_new_layout(name):
    old = clickwise.simulate(1500, 30, page_length=4, candidates=12, layouts={"phone": 1}).table
    new = clickwise.simulate(1500, 30, page_length=8, candidates=12, layouts={"desktop": 1}).table
    earlier = clickwise.fit(old, name, layout="layout")
    updated = clickwise.update(earlier, new).click_model
    for table in (old, new):
        log = clickwise.read_log(table, layout="layout")
        assert updated.log_likelihood(log) == pytest.approx(
            clickwise.fit(log, name).click_model.log_likelihood(log), rel=0.03
        )


def test_a_half_life_fades_what_was_learned_before(month):
    before, today, _, both = month
    earlier = clickwise.fit(before, "pbm", half_life=2)
    updated, full = clickwise.update(earlier, today, half_life=2), clickwise.fit(both, "pbm", half_life=2)
    assert_frame_equal(updated.judgments.table, full.judgments.table, abs_tol=1e-4, check_row_order=False)


def test_the_same_day_twice_changes_nothing(month, cli, tmp_path):
    model, today = tmp_path / "model", tmp_path / "today.parquet"
    clickwise.fit(month[0], "dbn").save(model)
    month[1].table.write_parquet(today)
    assert cli("fit", today, "--update", model, "-o", model, "--json").json["pages"] == month[1].n_pages
    once = model.read_bytes()
    again = cli("fit", today, "--update", model, "-o", model, "--json")
    assert again.json["pages"] == 0 and "learned from already" in again.err
    assert model.read_bytes() == once
    assert cli("fit", today, "--update", model, "--model", "pbm", "-o", model).code == 2


def test_a_model_from_learn_is_refused(month):
    with pytest.raises(InputError, match="learn"):
        clickwise.update(clickwise.learn(month[1], click_model="pbm", ranker="engine").model, month[2])

import numpy as np
import polars as pl
import pytest

import clickwise
from clickwise.clicks.bias.design import Design
from clickwise.clicks.bias.estimate import ESTIMATORS
from clickwise.data.log import ClickLog
from clickwise.errors import InputError

RECIPROCAL = 1 / np.arange(1, 11)


def error(curve, truth=RECIPROCAL):
    return np.sqrt(np.mean((curve.examination - truth) ** 2))


def covers(curve, truth=RECIPROCAL):
    return ((curve.low <= truth) & (truth <= curve.high))[1:]


def counts(*cells, impressions=100):
    table = pl.DataFrame(cells, ["doc", "position", "clicks"], orient="row")
    return table.with_columns(query=pl.lit("q"), impressions=impressions)


@pytest.mark.parametrize(
    ("estimator", "expected"),
    [("pivot", [1, 0.5, 0.3]), ("adjacent-chain", [1, 0.5, 0.25]), ("all-pairs", [1, 0.514935, 0.268709])],
)
def test_the_harvesters_on_three_documents_worked_by_hand(estimator, expected):
    log = counts(("u", 1, 40), ("u", 2, 20), ("v", 2, 30), ("v", 3, 15), ("w", 1, 20), ("w", 3, 6))
    assert clickwise.bias(log, estimator=estimator).curve.examination == pytest.approx(expected, abs=1e-5)


def test_only_positions_that_are_tied_to_the_top_are_measured():
    apart = [("u", 1, 400), ("u", 2, 200), ("v", 3, 300), ("v", 4, 150)]
    curve = clickwise.bias(counts(*apart, impressions=1000)).curve
    assert (curve.measured.tolist(), curve.identifiable) == ([True, True, False, False], False)
    curve = clickwise.bias(counts(*apart, ("w", 2, 300), ("w", 3, 150), impressions=1000)).curve
    assert curve.identifiable
    assert curve.examination == pytest.approx([1, 0.5, 0.25, 0.125], rel=0.1)


def test_the_default_has_under_six_tenths_of_the_chains_error():
    logs = [clickwise.simulate(100_000, seed=seed).log for seed in range(3)]
    default, chain = (
        np.mean([error(clickwise.bias(log, estimator=name).curve) for log in logs])
        for name in ("auto", "adjacent-chain")
    )
    assert default < 0.6 * chain


def test_intervals_cover_the_truth_nine_times_in_ten():
    covered = [
        covers(clickwise.bias(clickwise.simulate(3000, 30, seed=seed).log).curve) for seed in range(60)
    ]
    assert 0.85 <= np.mean(covered) <= 0.95


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_one_order_per_query_gives_a_range_and_says_why(estimator):
    curve = clickwise.bias(clickwise.simulate(3000, ranker_noise=0).log, estimator=estimator).curve
    assert not curve.identifiable
    assert not curve.measured[1:].any()
    assert "clickwise plan" in curve.reason
    assert covers(curve).all()


@pytest.mark.parametrize("experiment", [{"shuffle_share": 0.5}, {"flip_share": 1.0}])
def test_randomised_pages_give_the_curve_though_no_query_repeats(experiment):
    site = clickwise.simulate(30_000, 30_000, page_length=4, ranker_noise=0, zipf=0, **experiment)
    table = site.table.with_columns(query="page")
    curve = clickwise.bias(ClickLog.from_clean_table(table)).curve
    assert (curve.source, curve.identifiable) == ("randomized", True)
    assert error(curve, RECIPROCAL[:4]) < 0.02


def test_randomised_pages_overrule_documents_that_moved_as_they_faded():
    shuffled = clickwise.simulate(8000, shuffle_share=1.0).table
    moved = clickwise.simulate(20_000, bias=2.0, seed=1).table
    moved = moved.with_columns(page="m" + pl.col("page"), randomized=False, engine_rank="position")
    curve = clickwise.bias(pl.concat([shuffled, moved], how="diagonal")).curve
    assert error(curve) < 0.03
    assert "appeal changed" in curve.reason


def test_the_curve_may_rise_and_each_layout_has_its_own():
    shape = np.array([1, 0.5, 0.3, 0.3, 0.6])
    site = clickwise.simulate(30_000, page_length=5, examination=shape, layouts={"list": 1, "grid": 0.5})
    curves = clickwise.bias(site.log).curves
    assert error(curves["list"], shape) < 0.03
    assert error(curves["grid"], np.sqrt(shape)) < 0.04


def test_pinned_results_do_not_bend_the_curve():
    table = clickwise.simulate(20_000).table
    pinned = (pl.col("position") == 3) & (pl.col("page").cast(int) % 2 == 0)
    table = table.with_columns(pinned=pinned, click=pl.when(pinned).then(1).otherwise("click"))
    assert clickwise.bias(table).curve.examination[2] == pytest.approx(1 / 3, abs=0.04)


@pytest.mark.parametrize(
    ("experiment", "depth"), [({"shuffle_share": 0.5, "shuffle_top": 4}, 4), ({"flip_share": 0.5}, 0)]
)
def test_a_shuffle_is_told_from_flips_without_a_label(experiment, depth):
    log = clickwise.simulate(2000, **experiment).log
    design = Design(log)
    assert (design.shuffled == (log.position[design.rows] <= depth)).all()


@pytest.mark.parametrize(
    ("kind", "apply"), [("shuffle", clickwise.shuffle_top), ("flip", clickwise.flip_adjacent)]
)
def test_the_planned_number_of_pages_gives_the_precision(kind, apply):
    pages = clickwise.plan(kind=kind, depth=3, precision=0.1, click_rate=0.4).randomized_pages
    rows = pl.DataFrame({"page": np.repeat(np.arange(pages), 3), "position": np.tile([1, 2, 3], pages)})
    shown = apply(rows.with_columns(query="page", doc="position"), share=1, depth=3)
    chance = 0.4 / shown["engine_rank"].sqrt() / shown["position"]
    curve = clickwise.bias(
        shown.with_columns(click=chance > np.random.default_rng(0).random(len(shown)))
    ).curve
    assert (curve.high / curve.low)[2] ** 0.5 - 1 == pytest.approx(0.1, abs=0.015)


@pytest.mark.parametrize("settings", [{"precision": 0}, {"share": 0}, {"click_rate": 2}, {"kind": "swap"}])
def test_a_plan_refuses_bad_settings(settings):
    with pytest.raises(InputError):
        clickwise.plan(**settings)


def test_the_commands(cli, tmp_path):
    clickwise.simulate(2000, days=2, ranker_noise=0).table.write_parquet(log := tmp_path / "log.parquet")
    found = cli("bias", log, "--json").json
    assert not found["identifiable"]
    assert found["positions"][0].items() >= {"position": 1, "examination": 1, "low": 1, "high": 1}.items()
    assert "cannot separate" in cli("bias", log).out
    planned = cli("plan", log, "--json").json
    assert planned["days"] == pytest.approx(planned["pages"] / 1000, rel=0.01)
    assert "days of this log's traffic" in cli("plan", log).out
    assert cli("bias", log, "--estimator", "best").code == cli("bias", log, "-o", "x.pdf").code == 2


@pytest.mark.slow
def test_ranklens_rises_again_at_the_end_of_its_grid(real_data):
    curve = clickwise.bias(real_data / "ranklens" / "events.jsonl.gz", randomized=True).curve
    assert curve.source == "randomized"
    assert curve.examination[18] + 0.04 < curve.examination[23] < 0.9

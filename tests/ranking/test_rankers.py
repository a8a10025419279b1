"""What every ranker promises, and the baselines' known answers."""

from dataclasses import replace

import lightgbm
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clickwise.data.archive import read_archive, write_archive
from clickwise.errors import InputError
from clickwise.evaluation.lists import rank_of_row, starts_of
from clickwise.features.matrix import Feature
from clickwise.ranking.lists import Feedback, Lists, label_pairs, total
from clickwise.ranking.names import FEATURE_RANKERS, RANKER_NAMES, parse_aspects
from clickwise.ranking.registry import fit_ranker, ranker_from_state
from clickwise.ranking.temporal import Temporal
from clickwise.ranking.trees import Forest, tree_inputs

FEATURES = (
    Feature("match", "relevance", 1),
    Feature("noise", "relevance"),
    Feature("log_age", "freshness", -1),
    Feature("links", "authority"),
)
QUERY = (Feature("burst", "query"), Feature("constant", "query"))
AGES, SCORES = np.array([1.0, 2, 6]), np.array([-5, -4.5, -4])


def site(pages=300, length=8, seed=0):
    """Lists whose utility is known, and the freshness weight of each."""
    rng = np.random.default_rng(seed)
    starts = starts_of(np.full(pages, length))
    values = rng.normal(size=(pages * length, 4)).astype(np.float32)
    burst = rng.uniform(-1, 1, pages)
    alpha = np.repeat(0.5 + 0.4 * burst, length)
    utility = (1 - alpha) * values[:, 0] - alpha * values[:, 2] + 0.2 * values[:, 3]
    query = np.column_stack([burst, np.ones(pages)]).astype(np.float32)
    names = [(f"q{row // length}", f"d{row}") for row in range(pages * length)]
    rank = rank_of_row(starts)
    lists = Lists(
        values, FEATURES, query, QUERY, starts, rank, -0.01 * rank, np.exp(values[:, 2]), lambda: names
    )
    return lists, utility, burst


def graded(utility, lists):
    return Feedback.of_labels(np.digitize(utility, [-0.3, 0.3, 0.8]).astype(float), lists.starts)


@pytest.fixture(scope="module", params=RANKER_NAMES[2:])
def fitted(request):
    lists, utility, _ = site()
    return fit_ranker(request.param, lists, graded(utility, lists)), lists, graded(utility, lists)


def test_every_ranker_learns_from_labels(fitted):
    ranker, lists, feedback = fitted
    assert feedback.worth(lists, total(ranker.parts(lists))) > 1.04 * feedback.worth(
        lists, -lists.engine_rank
    )


def test_a_stored_ranker_scores_one_list_as_it_did_in_the_batch(fitted, tmp_path):
    ranker, lists, _ = fitted
    write_archive(tmp_path / "ranker", ranker.to_state(), 1)
    stored = ranker_from_state(read_archive(tmp_path / "ranker", 1)[0])
    batch, one = ranker.parts(lists), stored.parts(lists.select(np.arange(len(lists)) == 7))
    assert tuple(one) == tuple(stored.aspects)
    for aspect, part in one.items():
        assert part == pytest.approx(batch[aspect][56:64], abs=1e-12)


@pytest.mark.parametrize("odd", [np.nan, np.inf, -np.inf, -1e30])
def test_odd_values_give_finite_scores(fitted, odd):
    ranker, lists, _ = fitted
    values, age, query = lists.values.copy(), lists.age.copy(), lists.query_values.copy()
    values[::3], age[::3], age[:8], query[::2] = odd, odd, odd, odd
    assert np.isfinite(total(ranker.parts(replace(lists, values=values, age=age, query_values=query)))).all()


@pytest.mark.parametrize("name", RANKER_NAMES[1:])
@pytest.mark.parametrize("constant", [False, True])
def test_feedback_that_says_nothing_keeps_the_engines_order(name, constant):
    lists, utility, _ = site(pages=3)
    feedback = graded(utility, lists) if constant else Feedback.of_labels(np.zeros(24), lists.starts)
    if constant:
        lists = replace(lists, values=lists.values * 0, age=lists.age * np.nan)
    fresh = replace(lists, identities=lambda: [("new", str(row)) for row in range(24)])
    assert (lists.ranks(total(fit_ranker(name, lists, feedback).parts(fresh))) == lists.engine_rank).all()


@pytest.mark.parametrize("name", FEATURE_RANKERS)
def test_sign_constraints_hold_against_contrary_feedback(name):
    lists, utility, _ = site(pages=60)
    ranker = fit_ranker(name, lists, graded(-utility, lists))
    better = replace(lists, values=lists.values + np.float32([1, 0, -1, 0]))
    assert (total(ranker.parts(better)) >= total(ranker.parts(lists)) - 1e-9).all()


@pytest.mark.parametrize(
    ("name", "settings"),
    [("jrfl", {}), ("jrfl", {"squared": False, "centre": 0, "starts": 1, "c": 100}), ("aspects", {})],
)
def test_query_weights_are_recovered(name, settings):
    lists, utility, burst = site(pages=120)
    model = fit_ranker(name, lists, graded(utility, lists), **settings)
    assert np.corrcoef(model.shares(lists)["freshness"], burst)[0, 1] > 0.97
    assert ("authority" in model.aspects) == (name == "aspects")


def test_acceleration_reaches_the_optimum_of_plain_coordinate_descent():
    lists, utility, _ = site(pages=120)
    noisy = graded(utility + np.random.default_rng(0).normal(0, 0.5, len(utility)), lists)
    plain, fast = (
        fit_ranker("jrfl", lists, noisy, c=100, starts=1, accelerate=each).trace for each in (False, True)
    )
    assert fast[-1]["objective"] == pytest.approx(plain[-1]["objective"], rel=1e-4)
    assert len(fast) < len(plain)


def test_aspects_takes_position_bias_out():
    lists, _, _ = site(pages=6000)
    # "noise" follows the position, and so the clicks, but draws none itself.
    lists.values[:, 1] -= 2 * np.log(lists.engine_rank)
    exposure = 1 / lists.engine_rank
    clicks = np.random.default_rng(1).random(len(exposure)) < exposure * 0.2 * np.exp(
        0.5 * lists.values[:, 0]
    )

    def slopes(exposure):
        model = fit_ranker("aspects", lists, Feedback(clicks * 1.0, exposure, np.ones(6000)))
        return (model.w / model.scaler.scale * model.weights(lists)[0].mean())[:2]

    assert slopes(exposure) == pytest.approx([0.5, 0], abs=0.05)
    assert slopes(np.ones(len(exposure)))[1] > 0.25


def test_flat_trees_score_as_lightgbm_does_and_credit_only_the_aspects_that_they_use():
    lists, utility, _ = site()
    lists.values[::7, 0], lists.values[:, 3] = np.nan, 0
    settings = {"verbosity": -1, "num_threads": 1}
    booster = lightgbm.train(
        settings, lightgbm.Dataset(tree_inputs(lists, np.arange(4), np.arange(2)), utility), 15
    )
    lists.values[::5, 2] = np.nan
    trees = [tree["tree_structure"] for tree in booster.dump_model()["tree_info"]]
    forest = Forest.from_lightgbm(trees, 1.0, list(FEATURES), list(QUERY))
    parts = forest.parts(lists)
    every_input = tree_inputs(lists, np.arange(4), np.arange(2))
    assert total(parts) == pytest.approx(booster.predict(every_input, num_threads=1))
    assert not parts["authority"].any()
    assert np.ma.corrcoef(parts["freshness"], np.ma.masked_invalid(lists.values[:, 2]))[0, 1] < -0.8


def test_gbrank_on_one_pair():
    lists, _, _ = site(pages=1, length=2)
    ranker = fit_ranker("gbrank", lists, Feedback.of_labels(np.array([1.0, 0]), lists.starts), trees=1)
    assert total(ranker.parts(lists)) == pytest.approx([0.5, -0.5])


@pytest.mark.parametrize(
    ("rule", "settings", "expected"),
    [
        ("time_prior", {"rate": 0.5}, [-6.193147, -6.193147, -7.693147]),
        ("query_rate", {"rate": 1, "strength": 0}, SCORES + np.log(1 / 3) - AGES / 3),
        (
            "query_rate",
            {"rate": 0.1, "strength": 10},
            SCORES + np.log(0.119266) - AGES * 0.119266,
        ),
        ("time_density", {"weight": 1, "bandwidth": 1}, [-6.543472, -6.043265, -6.017212]),
        ("demotion", {"band": 1, "stale": 1.5, "outdated": 5}, [4, 2, 0]),
    ],
)
def test_temporal_rules_on_a_worked_example(rule, settings, expected):
    lists = replace(site(pages=1, length=3)[0], age=AGES, score=SCORES)
    assert total(Temporal(rule, settings).parts(lists)) == pytest.approx(expected, abs=1e-5)


@given(st.lists(st.lists(st.sampled_from([0, 1, 2, np.nan]), min_size=1, max_size=6), min_size=1, max_size=4))
def test_label_pairs_match_brute_force(pages):
    labels, starts = np.concatenate(pages).astype(float), starts_of(np.array([len(page) for page in pages]))
    spans = [range(*starts[page : page + 2]) for page in range(len(pages))]
    expected = sorted((i, j) for rows in spans for i in rows for j in rows if labels[i] > labels[j])
    assert sorted(zip(*label_pairs(labels, starts), strict=True)) == expected
    assert set(zip(*label_pairs(labels, starts, most=3), strict=True)) <= set(expected)


def test_pairs_favour_no_position():
    lists, _, _ = site(pages=20_000, length=4)
    exposure = 1 / lists.engine_rank
    clicks = np.random.default_rng(0).random(len(exposure)) < 0.1 * exposure
    better, worse = Feedback(clicks * 1.0, exposure, np.ones(len(lists))).pairs(lists)
    assert clicks[better].all() and not clicks[worse].any()
    assert np.mean(better < worse) == pytest.approx(0.5, abs=0.025)


def test_pairs_follow_the_weights_of_lists_and_skip_ignored_rows():
    lists, _, _ = site(pages=2, length=3)
    feedback = Feedback(np.tile([1.0, 0, 0], 2), np.tile([1.0, 0, 1], 2), np.array([0.0, 1]))
    assert list(zip(*feedback.pairs(lists), strict=True)) == [(3, 5)]


@pytest.mark.parametrize("name", FEATURE_RANKERS)
def test_relevance_goes_on_falling_past_the_depth_of_training(name):
    lists, utility, _ = site(pages=60)
    lists.values[:, 1] = np.log(lists.engine_rank)
    ranked = replace(
        lists, features=(FEATURES[0], Feature("log_engine_rank", "relevance", -1), *FEATURES[2:])
    )
    for training, falls in ((ranked, True), (lists, False)):
        ranker = ranker_from_state(fit_ranker(name, training, graded(utility, lists)).to_state())
        first, last, deep = (
            total(ranker.parts(replace(training, engine_rank=np.full(480, rank)))) for rank in (1, 8, 800)
        )
        assert (first == last).all()
        assert (deep < last - 1).all() if falls else (deep == last).all()


@pytest.mark.parametrize("name", ["jrfl", "time_prior"])
def test_an_unknown_setting_is_named(name):
    lists, utility, _ = site(pages=3)
    with pytest.raises(InputError, match=f"setting of {name}"):
        fit_ranker(name, lists, graded(utility, lists), speed=1)


def test_ties_go_by_engine_rank_and_pinned_rows_stay():
    lists = replace(site(pages=1, length=5)[0], engine_rank=np.array([5, 4, 3, 2, 1]))
    scores = np.array([1.0, 0, 9, 0, 0])
    assert lists.ranks(scores).tolist() == [2, 5, 1, 4, 3]
    assert lists.ranks(scores, np.array([0, 0, 1, 0, 0], bool)).tolist() == [1, 5, 3, 4, 2]


def test_aspect_flags():
    assert parse_aspects(["trust=a, b", "trust=c"]) == {"trust": ["a", "b", "c"]}
    with pytest.raises(InputError, match="NAME=FIELD"):
        parse_aspects(["trust"])

"""What every click model promises."""

import itertools
from functools import cache

import numpy as np
import polars as pl
import pytest

import clickwise
from clickwise.clicks.models import CLICK_MODELS, _pages, click_model, click_model_from_state
from clickwise.clicks.models.parametric import ParametricModel
from clickwise.data.archive import read_archive, write_archive
from clickwise.errors import InputError, NotFittedError
from clickwise.simulation.users import BEHAVIOURS

PARAMETRIC = [name for name, model in CLICK_MODELS.items() if issubclass(model, ParametricModel)]
every_model = pytest.mark.parametrize("name", CLICK_MODELS)
parametric = pytest.mark.parametrize("name", PARAMETRIC)


@cache
def ragged_log():
    """Pages of many lengths, with gaps, in two layouts."""
    table = clickwise.simulate(2500, 15, behaviour="mixture", page_length=6, layouts={"a": 1, "b": 2}).table
    kept = table.filter(pl.Series(np.random.default_rng(0).random(table.height) < 0.85))
    return clickwise.read_log(kept, layout="layout")


@cache
def fitted(name):
    return click_model(name).fit(ragged_log())


def every_outcome():
    """One page with a gap and a new document, under each of its 16 patterns of clicks."""
    rows = [
        {"page": page, "query": "q0", "doc": doc, "position": position, "click": click, "layout": "b"}
        for page, clicks in enumerate(itertools.product([0, 1], repeat=4))
        for doc, position, click in zip(["d1", "new", "d2", "d4"], [1, 2, 3, 5], clicks, strict=True)
    ]
    return clickwise.read_log(pl.DataFrame(rows), layout="layout")


def outcome_chances(model, log):
    given_above = model.predict_given_above(log)
    return np.where(log.click, given_above, 1 - given_above).reshape(16, 4).prod(axis=1)


@every_model
def test_outcomes_sum_to_one_and_give_the_marginals(name):
    model, log = fitted(name), every_outcome()
    chances = outcome_chances(model, log)
    assert (chances >= 0).all()
    assert chances.sum() == pytest.approx(1, abs=1e-9)
    exact = isinstance(model, ParametricModel)
    assert model.predict(log)[:4] == pytest.approx(
        chances @ log.click.reshape(16, 4), abs=1e-9 if exact else 0.05
    )


@every_model
def test_a_prediction_ignores_its_own_click_and_those_below(name):
    model, log = fitted(name), every_outcome()
    given_above = model.predict_given_above(log).reshape(16, 4)
    for row in range(4):
        same_above = given_above[:, row].reshape(2**row, -1)
        assert np.ptp(same_above, axis=1).max() == 0
    assert np.ptp(model.predict(log).reshape(16, 4), axis=0).max() == 0


@every_model
def test_samples_follow_the_model(name):
    model, outcomes = fitted(name), every_outcome()
    page = outcomes.table.head(4).drop("page")
    log = clickwise.read_log(pl.DataFrame({"page": range(5000)}).join(page, how="cross"), layout="layout")
    drawn = model.sample(log, seed=1)
    seen = np.bincount(drawn.click.reshape(-1, 4) @ [8, 4, 2, 1], minlength=16) / 5000
    assert seen == pytest.approx(outcome_chances(model, outcomes), abs=0.025)
    assert (drawn.click == model.sample(log, seed=1).click).all()
    assert not log.click.any()


@parametric
def test_em_never_lowers_its_objective(name):
    model = click_model(name, prior=(1, 1), tolerance=1e-10, max_rounds=60).fit(ragged_log())
    assert len(model.history_) > 1
    assert np.diff(model.history_).min() > -1e-7
    assert model.history_[-1] > model.history_[0]


@parametric
def test_the_objective_is_the_likelihood_of_the_predictions(name):
    log = fitted(name).sample(ragged_log())
    model = click_model(name, prior=(0, 0), tolerance=1e-10, max_rounds=2000).fit(log)
    assert model.history_[-1] / len(log) == pytest.approx(model.log_likelihood(log), abs=1e-6)


@parametric
def test_a_model_recovers_the_parameters_that_it_sampled_from(name):
    behaviour = name if name in BEHAVIOURS else "pbm"
    log = clickwise.simulate(40_000, 2, behaviour=behaviour, page_length=5, candidates=5, shuffle_share=1).log
    truth = click_model(name).fit(log)
    drawn = truth.sample(log, seed=3)
    again = click_model(name).fit(drawn)
    assert again.attractiveness(drawn) == pytest.approx(truth.attractiveness(drawn), abs=0.025)
    assert np.abs(again.predict_given_above(drawn) - truth.predict_given_above(drawn)).mean() < 0.006


@parametric
def test_partitions_change_nothing(name, monkeypatch):
    monkeypatch.setattr(_pages, "ROWS_PER_PART", 1500)
    parted, log = click_model(name).fit(ragged_log()), ragged_log()
    monkeypatch.undo()
    assert parted.predict_given_above(log) == pytest.approx(fitted(name).predict_given_above(log), abs=1e-6)


@parametric
def test_a_weight_of_two_is_the_page_twice(name):
    log = ragged_log()
    twice = pl.concat([log.table, log.table.with_columns(page=pl.col("page") + "b")])
    weighted = click_model(name).fit(log.with_weights(2 * log.weight))
    repeated = click_model(name).fit(clickwise.read_log(twice, layout="layout"))
    assert weighted.predict(log) == pytest.approx(repeated.predict(log), abs=1e-6)


@every_model
def test_a_saved_model_predicts_the_same(name, tmp_path):
    write_archive(tmp_path / "model", fitted(name).to_state(), 1)
    loaded, log = click_model_from_state(read_archive(tmp_path / "model", 1)[0]), every_outcome()
    assert (loaded.predict_given_above(log) == fitted(name).predict_given_above(log)).all()
    assert (loaded.predict(log) == fitted(name).predict(log)).all()
    assert loaded.parameters() == fitted(name).parameters()


def one_page(clicks, positions=None):
    positions = positions or range(1, len(clicks) + 1)
    rows = {
        "page": "p",
        "query": "new",
        "doc": list(map(str, positions)),
        "position": positions,
        "click": clicks,
    }
    return clickwise.read_log(pl.DataFrame(rows))


@every_model
@pytest.mark.parametrize(
    "clicks",
    [[0], [1], [0, 0, 0], [1, 1, 1], [0] * 1500, [1, 0, 0] * 500],
    ids=lambda clicks: f"{sum(clicks)}of{len(clicks)}",
)
def test_tiny_and_long_logs_give_chances(name, clicks):
    log = one_page(clicks)
    model = click_model(name).fit(log)
    for chances in (model.predict(log), model.predict_given_above(ragged_log()), fitted(name).predict(log)):
        assert ((chances >= 0) & (chances < 1)).all()
    assert np.isfinite(model.log_likelihood(log))


@every_model
def test_new_queries_and_positions_get_sensible_chances(name):
    chances = fitted(name).predict(one_page([0, 0, 0], [1, 2, 900]))
    assert ((chances > 0.005) & (chances < 0.7)).all()


@every_model
def test_an_empty_log_and_an_unfitted_model(name):
    empty = ragged_log().select_pages(np.zeros(ragged_log().n_pages, bool))
    assert len(fitted(name).predict(empty)) == 0
    with pytest.raises(InputError, match="no pages"):
        click_model(name).fit(empty)
    with pytest.raises(NotFittedError):
        click_model(name).predict(ragged_log())

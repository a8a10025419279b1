import numpy as np
import polars as pl

from clickwise import read_log, simulate
from clickwise.data.splits import split
from clickwise.pipeline import model_pages
from clickwise.pipeline.model_pages import TrainedOn


def test_it_knows_exactly_the_pages_that_it_learned_from():
    log = simulate(20_000, 20, ranker_noise=0).log
    learned = np.random.default_rng(0).random(log.n_pages) < 0.5
    trained_on = TrainedOn.from_state(TrainedOn.of(log.select_pages(learned)).to_state())
    assert trained_on.pages == learned.sum()
    assert trained_on.includes(log).tolist() == learned.tolist()


def test_a_page_is_still_known_in_another_export_with_other_clicks(tmp_path):
    simulation = simulate(300, days=2)
    table = simulation.table.with_columns(click=1 - pl.col("click"), query=pl.col("query").str.to_uppercase())
    table.sample(fraction=1, shuffle=True, seed=1).write_csv(tmp_path / "log.csv")
    assert TrainedOn.of(simulation.log).includes(read_log(tmp_path / "log.csv")).all()


def test_pages_that_only_reuse_the_ids_are_new():
    first = simulate(300)
    second = read_log(first.table.with_columns(pl.col("doc") + "b"))
    assert not TrainedOn.of(first.log).includes(second).any()


def test_a_full_filter_misses_nothing_and_later_pages_are_always_new(monkeypatch):
    monkeypatch.setattr(model_pages, "_MAX_BITS", 64)
    train, test, _ = split(simulate(400, days=5).log)
    trained_on = TrainedOn.from_state(TrainedOn.of(train).to_state())
    assert len(trained_on.filters[0].bits) == 8
    assert (trained_on.start, trained_on.end) == (train.table["time"].min(), train.table["time"].max())
    assert trained_on.includes(train).all()
    assert not trained_on.includes(test).any()


def test_a_model_without_a_record_knows_no_page():
    assert not TrainedOn().includes(simulate(50).log).any()
    assert TrainedOn().includes(simulate(0).log).shape == (0,)


def test_updates_add_up_and_old_filters_give_way_to_their_time(monkeypatch):
    monkeypatch.setattr(model_pages, "_MAX_FILTERS", 2)
    log = simulate(500, days=5).log
    days = [log.select_pages(np.arange(500) // 100 == day) for day in range(5)]
    trained_on = sum(map(TrainedOn.of, days[:4]), TrainedOn())
    trained_on = TrainedOn.from_state(trained_on.to_state())
    assert (trained_on.pages, len(trained_on.filters)) == (400, 2)
    assert trained_on.includes(log).tolist() == [True] * 400 + [False] * 100


def test_too_many_pages_without_times_cannot_be_told_from_new_ones(monkeypatch):
    monkeypatch.setattr(model_pages, "_MAX_PAGES", 10)
    log = simulate(50).log
    assert TrainedOn.of(log).includes(log).all()
    assert not TrainedOn.of(log).includes(log, if_unsure=False).any()

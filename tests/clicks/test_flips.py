from collections import Counter
from itertools import pairwise

import numpy as np
import polars as pl
import pytest

import clickwise
from clickwise.clicks.flips.finding import find_flips
from clickwise.clicks.flips.hypotheses import HYPOTHESES, baseline, cascade, cross_entropy, moved
from clickwise.clicks.flips.smoothing import add_constant


@pytest.mark.parametrize(
    ("name", "parameter", "expected", "bits"),
    [
        ("baseline", 0, [0.299020, 0.200980, 0.053922, 0.446078], 1.770054),
        ("blind", 0.05, [0.247648, 0.249609, 0.055293, 0.447450], 1.721009),
        ("examination", np.log(1.25), [0.228747, 0.265021, 0.053606, 0.452626], 1.710744),
        ("logistic", 0.4, [0.213629, 0.283799, 0.054108, 0.448465], 1.704195),
        ("cascade", 0, [0.206142, 0.293858, 0.053922, 0.446078], 1.701994),
        ("cascade", 20, [0.165761, 0.334239, 0.053922, 0.446078], 1.705457),
    ],
)
def test_an_experiment_worked_by_hand(name, parameter, expected, bits):
    """For the cascade, the parameter is the number of pages that never reached the pair."""
    before = add_constant(np.array([[30.0], [20], [5], [45]]), np.array([parameter * (name == "cascade")]))
    fixed = {"baseline": baseline, "cascade": cascade}
    predicted = fixed[name](before) if name in fixed else moved(name, before, np.array([parameter]))
    assert predicted.ravel() == pytest.approx(expected, abs=1e-5)
    assert cross_entropy(np.array([[0.2], [0.32], [0.04], [0.44]]), predicted) == pytest.approx(
        bits, abs=1e-5
    )


def test_the_experiments_are_those_that_a_plain_loop_finds():
    table = clickwise.simulate(500, 5, page_length=4).table.sample(fraction=0.9, seed=0)
    seen = {}
    for page in table.sort("position").partition_by("page"):
        for (a, rank, click_a), (b, below, click_b) in pairwise(
            page.select("doc", "position", "click").rows()
        ):
            if below == rank + 1:
                seen.setdefault((rank, a, b), Counter())[click_a, click_b] += 1
    expected = [
        (rank, *(events[each] for each in ((1, 0), (0, 1), (1, 1), (0, 0))))
        for (rank, a, b), events in seen.items()
        if min(events.total(), seen.get((rank, b, a), Counter()).total()) >= 3
    ]
    flips = find_flips(clickwise.read_log(table), min_pages=3)
    assert len(expected) > 20
    assert sorted(zip(flips.rank, *flips.counts, strict=True)) == sorted(expected)


@pytest.mark.parametrize(
    ("hypothesis", "behaviour"),
    list(zip(HYPOTHESES, ["unbiased", "blind", "pbm", "cascade", "logistic"], strict=True)),
)
def test_it_names_the_hypothesis_that_simulated_users_follow(hypothesis, behaviour):
    site = clickwise.simulate(60_000, 100, behaviour=behaviour, page_length=5, ranker_noise=0, flip_share=0.6)
    study = clickwise.flips(site.log, models=False)
    assert study.best == hypothesis
    assert study.best_possible < study.hypotheses["cross_entropy"].min()
    if hypothesis == "examination":
        assert study.fits.filter(name=hypothesis)["clipped"].to_list() == pytest.approx(
            [2, 3 / 2, 4 / 3, 5 / 4], rel=0.08
        )


def test_one_extreme_result_holds_back_the_strict_fit_only():
    table = clickwise.simulate(20_000, 60, page_length=2, candidates=2, zipf=0, shuffle_share=1.0).table
    table = table.with_columns(click=pl.when(doc="d0").then(1).otherwise("click"))
    study = clickwise.flips(table, models=False)
    [fit] = study.fits.filter(name="examination").to_dicts()
    assert fit["strict"] < 1.2 < 1.4 < fit["clipped"]
    assert fit["outside"] > 0
    assert study.source == "randomized"


def test_the_true_click_model_leads_the_others():
    study = clickwise.flips(clickwise.simulate(12_000, 20, behaviour="dbn", page_length=5).log)
    assert study.source == "observed"
    assert study.models["name"][0] in ("dbn", "ccm")
    assert study.models["high"][0] < 0


def test_the_command(cli, tmp_path):
    clickwise.simulate(3000, 10).table.write_parquet(log := tmp_path / "log.parquet")
    found = cli("flips", log, "--no-models", "--json").json
    assert list(found["cross_entropy"]) == list(HYPOTHESES)
    assert sum(rank["experiments"] for rank in found["by_rank"]) == found["experiments"] > 0
    assert "only observed" in cli("flips", log, "--no-models").out
    assert cli("flips", log, "--min-pages", 0).code == 2

    clickwise.simulate(300, ranker_noise=0).table.write_parquet(log)
    found = cli("flips", log, "--json").json
    assert (found["experiments"], found["best"]) == (0, "baseline")
    assert found["tied"] == ["blind", "examination", "cascade", "logistic"]

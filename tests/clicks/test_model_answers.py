"""Click models against answers known in advance."""

import numpy as np
import polars as pl
import pytest

import clickwise
from clickwise.clicks.comparison import compare_click_models
from clickwise.clicks.models import BrowsingModel, ClickModel, _pages, click_model
from clickwise.clicks.models._cells import merge_cells
from clickwise.clicks.models._compiled import SUCCESSES, TALLIES, TRIALS, Step
from clickwise.clicks.selection import choose_click_model
from clickwise.data.splits import split
from clickwise.errors import InputError


def log_of(*pages):
    rows = [
        {"page": number, "query": "q", "doc": "abc"[rank], "position": rank + 1, "click": int(click)}
        for number, page in enumerate(pages)
        for rank, click in enumerate(page)
    ]
    return clickwise.read_log(pl.DataFrame(rows))


FOUR_PAGES = ("100", "010", "101", "000")
ATTRACTIVE, SATISFYING = [0.5, 0.4, 0.3], [0.6, 0.5, 0.2]
BROWSING = {
    "pbm": [0.9, 0.6, 0.3],
    "ubm": [0.9, 0.6, 0.8, 0.3, 0.4, 0.7],
    "dcm": [0.7, 0.5, 0.5],
    "sdbn": [],
    "dbn": [0.9],
    "ccm": [0.9, 0.6, 0.2],
}


def planted(name):
    model = click_model(name).fit(log_of(*FOUR_PAGES))
    model._browsing = np.array(BROWSING[name], float)
    values = dict(zip(model.document_parameters, (ATTRACTIVE, SATISFYING), strict=False))
    model._documents = model._documents.with_columns(pl.DataFrame(values))
    return model


@pytest.mark.parametrize(
    ("name", "marginal", "log_likelihood", "perplexity"),
    [
        ("pbm", [0.45, 0.24, 0.09], -0.644499, 1.908292),
        ("ubm", [0.45, 0.276, 0.1323], -0.653641, 1.870726),
        ("dcm", [0.5, 0.34, 0.204], -0.609271, 1.851365),
        ("sdbn", [0.5, 0.28, 0.168], -0.634496, 1.850593),
        ("dbn", [0.5, 0.252, 0.13608], -0.642662, 1.864051),
        ("ccm", [0.5, 0.26, 0.13962], -0.635975, 1.862155),
    ],
)
def test_predictions_match_enumeration(name, marginal, log_likelihood, perplexity):
    model, log = planted(name), log_of(*FOUR_PAGES)
    assert model.predict(log)[:3] == pytest.approx(marginal, abs=1e-5)
    assert model.log_likelihood(log) == pytest.approx(log_likelihood, abs=1e-5)
    assert model.perplexity(log) == pytest.approx(perplexity, abs=1e-5)


@pytest.mark.parametrize(
    ("name", "documents", "browsing"),
    [
        ("pbm", [], [0.909091, 0.605263, 0.423077]),
        ("ubm", [], [0.909091, 0.736842, 0.705882, 0.230769, 0.659091, 0.620253]),
        ("dcm", [0.5, 0.286127, 0.344031], [0.747475, 0.411765]),
        ("sdbn", [0.5, 0.390625, 0.310680, 0.588235, 0.380154], []),
        ("dbn", [0.5, 0.376091, 0.333853, 0.578035, 0.449814], [0.921159]),
        ("ccm", [0.470416, 0.356188, 0.446774], [0.914860, 0.693580, 0.295472]),
    ],
)
def test_one_em_step_uses_the_exact_posterior(name, documents, browsing):
    model = planted(name)
    values = model._documents.select(model.document_parameters).to_numpy().ravel().copy()
    tallies = [np.zeros((len(each), TALLIES)) for each in (model._browsing, values)]
    step = Step(model._browsing, values, np.zeros(len(values)), *tallies, True)
    model._expect(model._prepare(_pages.pages_of(log_of(*FOUR_PAGES))), step)
    for found, expected in zip(tallies, (browsing, documents), strict=True):
        head = found[: len(expected)]
        assert head[:, SUCCESSES] / head[:, TRIALS] == pytest.approx(expected, abs=1e-5)


def test_the_cascade_example():
    log = log_of(*["000"] * 300, *["010"] * 100, *["001"] * 100)
    model = click_model("cascade", prior=(0, 0)).fit(log)
    assert model.attractiveness(log)[:3] == pytest.approx([0, 0.2, 0.25], abs=1e-9)


def test_counting_estimates():
    log = log_of(*FOUR_PAGES)
    dcm, sdbn = (click_model(name, prior=(0, 0), counting=True).fit(log) for name in ("dcm", "sdbn"))
    assert dcm.attractiveness(log)[:3] == pytest.approx([1 / 2, 1 / 3, 1 / 2])
    assert dcm.parameters()["continuation"][:2] == pytest.approx([1 / 2, 0], abs=1e-9)
    assert sdbn._documents["satisfaction"][:2].to_list() == pytest.approx([1 / 2, 1])


@pytest.mark.parametrize(
    ("name", "truth"),
    [
        ("pbm", {"examination": 1 / np.arange(1, 11)}),
        ("logistic", {"weight": -np.log(np.arange(1, 11))}),
        ("dcm", {"continuation": 0.6 * 0.9 ** np.arange(3)}),
        ("dbn", {"continuation": 0.85}),
        ("ccm", {"after_skip": 0.85, "after_click": 0.7, "after_satisfaction": 0.3}),
    ],
)
def test_the_habits_of_simulated_users_are_found(name, truth):
    log = clickwise.simulate(60_000, 10, behaviour=name, ranker_noise=2).log
    found = click_model(name).fit(log).parameters()
    for key, value in truth.items():
        close = 0.1 if name == "logistic" else 0.03
        assert np.atleast_1d(found[key])[: np.size(value)] == pytest.approx(value, abs=close)


def test_rare_queries_do_not_flatten_the_curve():
    log = clickwise.simulate(40_000, 16_000, zipf=0).log
    assert click_model("pbm").fit(log).parameters()["examination"] == pytest.approx(
        1 / np.arange(1, 11), abs=0.04
    )


def test_ubm_does_not_stall_at_certain_examination():
    log = clickwise.simulate(150_000, 3000).log
    model = click_model("ubm").fit(log)
    assert model.parameters()["examination"][2][2] == pytest.approx(1 / 3, abs=0.03)
    assert model.rounds_ < 40


def test_each_layout_has_its_own_curve():
    log = clickwise.simulate(40_000, 10, layouts={"desktop": 0.5, "phone": 2}, ranker_noise=2).log
    curves = click_model("pbm").fit(log).parameters()["examination"]
    assert [curves["desktop"][1], curves["phone"][1]] == pytest.approx([2**-0.5, 1 / 4], abs=0.03)


@pytest.mark.parametrize("name", ["pbm", "ubm", "dbn"])
def test_learned_priors_beat_fixed_ones_on_a_sparse_log(name):
    train, test, _ = split(clickwise.simulate(8000, 3000, zipf=0, behaviour=name).log)
    learned, fixed = (click_model(name, prior=prior).fit(train) for prior in (None, (1, 1)))
    assert learned.log_likelihood(test) > fixed.log_likelihood(test)


PEERS = {"gctr": -0.3901, "rctr": -0.3603, "dctr": -0.3364, "pbm": -0.3304, "dcm": -0.3331, "sdbn": -0.3326}
PEERS |= {"ccm": -0.3116, "dbn": -0.3108, "ubm": -0.3079}


@pytest.fixture(scope="module")
def yandex(real_data):
    return [clickwise.read_log(real_data / "yandex" / f"{part}.parquet") for part in ("train", "test")]


@pytest.mark.parametrize("name", PEERS)
def test_yandex_is_predicted_as_well_as_by_the_best_peer(name, yandex):
    assert click_model(name).fit(yandex[0]).log_likelihood(yandex[1]) > PEERS[name] - 0.0001


@pytest.mark.slow
def test_auto_on_yandex(yandex):
    assert click_model(choose_click_model(yandex[0]).best).fit(yandex[0]).log_likelihood(yandex[1]) > -0.298


class Rows(BrowsingModel):
    name = "rows"

    @staticmethod
    def slot(rank, last_click):
        return (rank - 1) // 2


class Fatigue(ClickModel):
    name = "fatigue"

    def _fit(self, log):
        self.rate = log.click.mean()

    def _given_above(self, log):
        before = np.cumsum(log.click, dtype=int) - log.click
        return self.rate / (1 + before - log.per_row(before[log.starts[:-1]]))


def test_a_model_of_your_own_gets_the_other_verbs():
    log = log_of(*FOUR_PAGES * 500)
    model = Fatigue().fit(log)
    assert model.predict(log).reshape(-1, 3).mean(axis=0)[:2] == pytest.approx([1 / 3, 5 / 18], abs=0.002)
    assert model.sample(log).click.reshape(-1, 3).mean(axis=0)[:2] == pytest.approx([1 / 3, 5 / 18], abs=0.03)


def test_compare_ranks_the_true_model_first_with_paired_intervals():
    curve = np.repeat([1, 0.5, 0.2], 2)
    log = clickwise.simulate(6000, 40, page_length=6, examination=curve).log
    comparison = compare_click_models(*split(log), ["gctr", "cascade", Rows(), Fatigue()], prior=(1, 1))
    best, *others = comparison.models.to_dicts()
    assert (comparison.best, best["low"], best["high"]) == ("rows", 0, 0)
    for other in others:
        assert other["difference"] == pytest.approx(other["log_likelihood"] - best["log_likelihood"])
        assert other["low"] < other["difference"] < other["high"] < 0
    assert "held out" in comparison.split and "Beta(1, 1)" in comparison.split


def test_seen_queries_only_leaves_out_the_others():
    train, test, how = split(clickwise.simulate(600, 500, zipf=0).log)
    comparison = compare_click_models(train, test, how, ["rctr"], seen_queries_only=True)
    assert comparison.test_pages == np.isin(test.page_query, train.page_query).sum() < test.n_pages


@pytest.mark.parametrize(
    ("name", "settings"),
    [("pmb", {}), ("pbm", {"counting": True}), ("pbm", {"prior": (-1, 1)}), ("mixture", {"n_kinds": 1})],
)
def test_bad_settings_are_refused(name, settings):
    with pytest.raises(InputError, match=next(iter(settings), name)):
        click_model(name, **settings)


@pytest.mark.parametrize("seed", [1, 3])
def test_priors_that_the_log_cannot_settle_still_give_one_answer(seed, monkeypatch):
    # These users are never satisfied, so the prior of satisfaction drifts along the edge.
    log = clickwise.simulate(3000, 120, behaviour="ubm", seed=seed).log
    whole = click_model("dbn").fit(log)
    monkeypatch.setattr(_pages, "ROWS_PER_PART", 5000)
    parted = click_model("dbn").fit(log)
    assert whole.converged_ and whole.rounds_ < 60
    assert parted.predict_given_above(log) == pytest.approx(whole.predict_given_above(log), abs=1e-6)


def test_cells_that_collide_keep_their_own_counts():
    rng = np.random.default_rng(0)
    pair, slot = rng.integers(0, 5, (2, 400), np.int32)
    click, weight = rng.integers(0, 2, 400, np.uint8), rng.random(400)
    pages = _pages.Pages(np.arange(401), np.ones(400, np.int32), click, pair, np.zeros(400, np.int32), weight)
    # With this many slots, every pair falls on the same entries of the table.
    cells = merge_cells(pages, slot, 2**24)
    for found, expected in ((cells.clicks, weight * click), (cells.skips, weight * (1 - click))):
        assert np.bincount(5 * cells.pair + cells.slot, found) == pytest.approx(
            np.bincount(5 * pair + slot, expected)
        )


@pytest.mark.parametrize("layout", [None, "device"])
def test_ubm_examination_is_its_click_chance_over_attractiveness(layout):
    table = clickwise.simulate(400, 10, behaviour="dbn").table
    device = (pl.col("page").rank("dense") % 2).cast(pl.String)
    log = clickwise.read_log(table.with_columns(device=device), layout=layout)
    model = click_model("ubm").fit(log)
    assert model.examination(log) == pytest.approx(ClickModel._examination(model, log))

"""The estimators on arrays: against the textbook's vectors, and over every outcome of a small page."""

from itertools import permutations, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clickwise.evaluation.offline import (
    Placement,
    Prediction,
    Showings,
    Slots,
    tally_logged,
    tally_replay,
    tally_reweighted,
)
from clickwise.evaluation.significance import mean_estimate
from clickwise.evaluation.sums import Sums
from clickwise.evaluation.worth import coverage, estimate_worth

ATTRACTIVE, CURVE = np.array([0.5, 0.4, 0.3]), np.array([1, 0.5, 0.25])
REVERSED_WORTH = 0.625


def showings(click, weight, draws=None, discount=None):
    slots = Slots(CURVE, np.array([CURVE] if draws is None else draws), discount)
    starts, slot = 3 * np.arange(len(weight) + 1), np.tile(np.arange(3), len(weight))
    return Showings(starts, np.ravel(click), slot, slots, np.array(weight, float), float(np.sum(weight)))


def every_outcome(orders, **slots):
    """Each order with each pattern of clicks, weighted by its chance, so that a mean is an expectation."""
    doc, click = (np.array(each) for each in zip(*product(orders, product((0, 1), repeat=3)), strict=True))
    chance = ATTRACTIVE[doc] * CURVE
    return doc.ravel(), showings(click, 1e6 * np.where(click, chance, 1 - chance).prod(axis=1), **slots)


def estimates(shown, placement, doc, guess=0.4, extra=()):
    guesses = np.full(len(doc), guess)
    prediction = Prediction(guesses, guesses * CURVE[shown.slot], guesses * CURVE[shown.slot])
    tally = (
        tally_logged(shown) | tally_reweighted(shown, placement, doc, None, lambda: prediction) | dict(extra)
    )
    return {row.name: row for row in estimate_worth(tally)}, tally


def reversing(doc):
    return Placement(np.argsort(-doc.reshape(-1, 3), axis=1).ravel() + np.arange(len(doc)) // 3 * 3)


def test_one_page_worked_by_hand():
    doc = np.arange(3)
    found, _ = estimates(showings([1, 0, 1], [1]), reversing(doc), doc)
    assert found["ips"].value == found["dr"].value == 4.25
    assert found["ips"].logged == 2
    assert found["click-model"].value == pytest.approx(0.4 * 1.75)
    assert found["ips"].high == np.inf


@pytest.mark.parametrize("orders", [[(0, 1, 2)], list(permutations(range(3)))])
@pytest.mark.parametrize("pooled", [False, True])
def test_reweighting_is_unbiased(orders, pooled):
    doc, shown = every_outcome(orders)
    found, _ = estimates(shown, Placement(2 - shown.slot, doc) if pooled else reversing(doc), doc)
    for name in ("ips", "snips", "dr"):
        assert found[name].value == pytest.approx(REVERSED_WORTH)
        assert found[name].logged == pytest.approx(
            np.mean([ATTRACTIVE[list(each)] @ CURVE for each in orders])
        )


def test_dcg_is_unbiased():
    discount = 1 / np.log2([2, 3, 4])
    doc, shown = every_outcome([(0, 1, 2)], discount=discount)
    found, _ = estimates(shown, reversing(doc), doc)
    assert found["ips"].value == pytest.approx(ATTRACTIVE[::-1] @ discount)
    assert found["ips"].logged == pytest.approx(ATTRACTIVE @ discount)


def test_replay_is_unbiased_without_the_curve():
    doc, shown = every_outcome(list(permutations(range(3))) * 4)
    wrong = Showings(**vars(shown) | {"slots": Slots(np.ones(3), np.ones((1, 3)))})
    replayed = tally_replay(wrong, np.arange(len(doc)), -doc, doc)
    found, _ = estimates(wrong, reversing(doc), doc, extra=replayed)
    assert found["ips"].value != pytest.approx(REVERSED_WORTH)
    for name in ("replay", "replay-page"):
        assert found[name].value == pytest.approx(REVERSED_WORTH)
        assert found[name].logged == pytest.approx(ATTRACTIVE @ CURVE)


def test_a_result_that_was_never_shown_is_guessed_at_and_widens_the_interval():
    doc, shown = every_outcome([(0, 1, 2)])
    found, tally = estimates(shown, Placement(np.array([0, 3, 2])[shown.slot], doc), doc, guess=0.2)
    assert coverage(tally) == pytest.approx(1 - 0.5 / 1.75)
    assert found["ips"].value == pytest.approx(0.575)
    assert found["dr"].value == pytest.approx(0.575 + 0.5 * 0.2)
    assert found["dr"].low < 0.575 < 0.575 + 0.5 * 0.8 < found["dr"].high


def test_an_end_is_one_sided_where_the_other_end_cannot_miss():
    doc, shown = every_outcome([(0, 1, 2)])
    found, _ = estimates(shown, reversing(doc), doc, guess=0.1)
    robust, predicted, one_sided = found["dr"], found["click-model"], 1.2816 / 1.6449
    assert predicted.low == predicted.value == pytest.approx(0.175)
    assert predicted.high - robust.value == pytest.approx(one_sided * (robust.high - robust.value), rel=1e-3)

    covered = estimates(shown, Placement(np.array([0, 2, 1])[shown.slot], doc), doc)[1]
    plain, with_gap = (estimate_worth(covered | {"uncovered stake": stake})[1] for stake in (0, 1e5))
    assert with_gap.value - with_gap.low == pytest.approx(one_sided * (plain.value - plain.low), rel=1e-3)


def test_the_interval_spans_the_answers_of_the_plausible_curves():
    curves = [CURVE**power for power in np.linspace(0.5, 1.5, 101)]
    doc, shown = every_outcome([(0, 1, 2)], draws=curves)
    answers = [(ATTRACTIVE * CURVE / curve)[::-1] @ curve for curve in curves]
    found = estimates(shown, reversing(doc), doc)[0]["ips"]
    assert [found.low, found.high] == pytest.approx(np.quantile(answers, [0.05, 0.95]), abs=1e-3)


@given(st.integers(0, 1000), st.integers(0, 200), st.booleans())
def test_sums_of_parts_give_the_interval_of_the_whole(seed, cut, by_person):
    rng = np.random.default_rng(seed)
    new, old = rng.random((2, 200))
    person = rng.integers(-1, 50, 200) if by_person else np.full(200, -1)
    first, second = (
        Sums.of({"new": new[part], "old": old[part]}, bundle=person[part])
        for part in (slice(cut), slice(cut, None))
    )
    groups = np.where(person < 0, 50 + np.arange(200), person)
    assert (first + second).mean({"new": 1, "old": -1}) == pytest.approx(
        mean_estimate(new - old, groups=groups)
    )

"""Simulated users against click probabilities worked out by hand."""

import numpy as np
import pytest

from clickwise.simulation.users import BEHAVIOURS, Pages, browse

PAGES = 60_000
# Four standard errors of a share.
TOLERANCE = 4 * 0.5 / np.sqrt(PAGES)

# Attractiveness .5, .4, .3; satisfaction .6, .5, .2; curve 1, .6, .3; default habits.
CLICK_RATES = {
    "unbiased": [0.5, 0.4, 0.3],
    "blind": [0.7 * 0.5 + 0.18, 0.7 * 0.4 + 0.18 * 0.6, 0.7 * 0.3 + 0.18 * 0.3],
    "pbm": [0.5, 0.24, 0.09],
    "logistic": [0.5, 0.24 / 0.84, 0.09 / 0.79],
    "cascade": [0.5, 0.5 * 0.4, 0.5 * 0.6 * 0.3],
    "dcm": [0.5, 0.8 * 0.4, 0.8 * (0.6 + 0.4 * 0.54) * 0.3],
    "sdbn": [0.5, 0.7 * 0.4, 0.7 * 0.8 * 0.3],
    "dbn": [0.5, 0.85 * 0.7 * 0.4, 0.85**2 * 0.7 * 0.8 * 0.3],
    "ccm": [0.5, 0.675 * 0.4, 0.675 * (0.6 * 0.85 + 0.4 * 0.54) * 0.3],
    "ubm": [0.5, 0.31, 0.3 * (0.31 * 0.95**2 + 0.5 * 0.62 * 0.6 * 0.95 + 0.5 * 0.76 * 0.3)],
    "mixture": [
        0.5,
        0.4 * (0.4 * 0.45 + 0.45 * 0.6**0.5 + 0.15 * 0.15),
        0.3 * (0.4 * 0.45 * 0.54 + 0.45 * 0.3**0.5 + 0.15 * 0.15 * 0.16),
    ],
}


def visit(behaviour):
    rows = [[0.5, 0.4, 0.3], [0.6, 0.5, 0.2], [1, 0.6, 0.3]]
    return browse(behaviour, Pages(*(np.tile(row, (PAGES, 1)) for row in rows)), np.random.default_rng(1))


@pytest.mark.parametrize("behaviour", BEHAVIOURS)
def test_click_rates_follow_the_story(behaviour):
    visits = visit(behaviour)
    assert visits.click.mean(axis=0) == pytest.approx(CLICK_RATES[behaviour], abs=TOLERANCE)
    assert not (visits.satisfied & ~visits.click).any()
    assert (visits.click & ~visits.examined).any() == (behaviour == "blind")


def test_cascade_users_click_at_most_once():
    assert visit("cascade").click.sum(axis=1).max() == 1


@pytest.mark.parametrize("behaviour", ["sdbn", "dbn"])
def test_satisfied_users_stop(behaviour):
    visits = visit(behaviour)
    assert visits.satisfied[:, 0].any()
    assert not visits.examined[visits.satisfied[:, 0], 1:].any()

from collections import Counter

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clickwise.clicks.experiments import KINDS, Experiment
from clickwise.errors import InputError


def orders(experiment, count, pinned=None, pages=2400):
    rng = np.random.default_rng(0)
    seen = Counter("".join(map(str, experiment.arrange(count, rng, pinned).order)) for _ in range(pages))
    return {order: times / pages for order, times in seen.items()}


def test_a_flip_swaps_one_pair_half_of_the_time():
    assert orders(Experiment("flip", 1, 3), 4) == pytest.approx(
        {"0123": 0.5, "1023": 0.25, "0213": 0.25}, abs=0.03
    )


def test_a_shuffle_is_uniform_around_a_pinned_slot():
    found = orders(Experiment("shuffle", 1, 4), 5, [False, True, False, False, False])
    assert found == pytest.approx(
        dict.fromkeys(["01234", "01324", "21034", "21304", "31024", "31204"], 1 / 6), abs=0.03
    )


@given(st.sampled_from(KINDS), st.lists(st.booleans(), max_size=8), st.integers(2, 9), st.integers(0, 99))
def test_pinned_and_deep_slots_never_move(kind, pinned, depth, seed):
    order, randomized, label = Experiment(kind, 1, depth).arrange(
        len(pinned), np.random.default_rng(seed), pinned
    )
    assert sorted(order) == list(range(len(pinned)))
    assert all(order[slot] == slot for slot, fixed in enumerate(pinned) if fixed or slot >= depth)
    assert randomized == (label is not None)


@pytest.mark.parametrize("kind", KINDS)
def test_a_table_records_what_was_done(kind):
    rows = [(f"p{page}", f"d{slot}", slot, slot == 1) for slot in (5, 1, 2, 3) for page in range(1000)]
    table = pl.DataFrame(rows, schema=["page", "doc", "position", "pinned"], orient="row")
    shown = Experiment(kind, 0.3, 5).apply_clean(table, np.random.default_rng(0))
    moved = shown.filter(pl.col("position") != pl.col("engine_rank"))
    assert shown["randomized"].mean() == pytest.approx(0.3, abs=0.05)
    assert (shown["doc"] == "d" + shown["engine_rank"].cast(pl.String)).all()
    assert moved["randomized"].all()
    assert set(moved["position"]) == {"flip": {2, 3}, "shuffle": {2, 3, 5}}[kind]
    assert set(shown["experiment"]) == {None, {"flip": "flip:2", "shuffle": "shuffle:5"}[kind]}


@pytest.mark.parametrize(
    "settings", [("swap", 0.1, 4), ("flip", 5, 4), ("flip", float("nan"), 4), ("shuffle", 0.1, 1)]
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(InputError):
        Experiment(*settings)

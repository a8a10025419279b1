from collections import Counter
from itertools import permutations

import numpy as np
import polars as pl
import pytest
from scipy.stats import chi2_contingency

from clickwise.clicks.pairs import chi_squared, click_pairs, debiased_targets, preference_pairs
from clickwise.data.log import ClickLog
from clickwise.errors import InputError
from clickwise.simulation.site import simulate


def one_page(**changes):
    columns = {
        "page": "1",
        "query": "q",
        "doc": list("abcde"),
        "position": [1, 2, 3, 4, 5],
        "click": [0, 1, 0, 1, 0],
    }
    return ClickLog.from_clean_table(pl.DataFrame(columns | changes))


def named(log, *rules):
    return [f"{'abcde'[a]}>{'abcde'[b]}" for a, b in zip(*click_pairs(log, rules), strict=True)]


def test_the_two_rules():
    assert named(one_page(), "skip_above") == ["b>a", "d>a", "d>c"]
    assert named(one_page(), "skip_next") == ["b>c", "d>e"]
    assert named(one_page(position=[1, 2, 3, 4, 9]), "skip_next") == ["b>c"]
    assert named(one_page(pinned=[True, False, False, True, False]), "skip_above", "skip_next") == ["b>c"]
    assert preference_pairs(one_page(click=0)).is_empty()
    with pytest.raises(InputError, match="skip_above"):
        named(one_page(), "skip_all")


def test_chi_squared():
    assert chi_squared(30, 70, 15, 85) == pytest.approx(6.451613)
    assert chi_squared(0, 5, 0, 5) == 0


def test_preference_pairs_equal_a_plain_count():
    log = simulate(300, 3, days=2, page_length=5, shuffle_share=0.3).log
    votes, shown, clicks = Counter(), Counter(), Counter()
    for page in log.table.partition_by("page"):
        for one, other in permutations(page.to_dicts(), 2):
            key = (one["time"].date(), one["doc"], other["doc"])
            shown[key] += 1
            clicks[key] += one["click"]
            votes[key] += one["click"] > other["click"] and other["position"] <= one["position"] + 1
    expected = {}
    for key in list(votes):
        back = (key[0], key[2], key[1])
        if votes[key] > votes[back] and clicks[key] > clicks[back]:
            table = [[clicks[side], shown[key] - clicks[side]] for side in (key, back)]
            expected[key] = chi2_contingency(table, correction=False).statistic
    pairs = preference_pairs(log)
    found = {
        (slot.date(), *docs): chi2
        for slot, *docs, chi2 in pairs.select("slot", "better", "worse", "chi2").rows()
    }
    assert len(expected) > 30
    assert found == pytest.approx(expected)
    assert pairs["chi2"].round(8).is_sorted(descending=True)
    assert log.table["doc"].gather(pairs["worse_row"]).to_list() == pairs["worse"].to_list()
    assert preference_pairs(log, min_chi2=3.84, top=5).equals(pairs.head(5))


def test_debiased_targets_average_to_attractiveness_at_every_position():
    site = simulate(20_000, 30, shuffle_share=0.3)
    targets, position = debiased_targets(site.log), site.log.position
    assert np.bincount(position, targets)[1:] == pytest.approx(
        np.bincount(position, site.attractiveness)[1:], rel=0.12
    )

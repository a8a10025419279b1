from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clickwise import team_draft
from clickwise.evaluation.interleaving import score_votes, tally_votes

RANKINGS = st.lists(st.integers(0, 9), unique=True)


def test_the_four_drafts_of_the_textbook_example_are_equally_likely():
    rng = np.random.default_rng(0)
    drafts = (team_draft("abcd", "bcda", rng) for _ in range(2000))
    seen = Counter(("".join(docs), "".join(team[0] for team in teams)) for docs, teams in drafts)
    assert set(seen) == {("abcd", "nono"), ("abcd", "noon"), ("bacd", "onno"), ("bacd", "onon")}
    assert all(430 < count < 570 for count in seen.values())


@given(RANKINGS, RANKINGS, st.integers(0, 12), st.integers(0, 99))
def test_a_draft_is_fair_and_repeats_nothing(new, old, length, seed):
    docs, teams = team_draft(new, old, seed, length)
    assert len(set(docs)) == len(docs) == min(length, len({*new, *old}))
    assert abs(teams.count("new") - teams.count("old")) <= 1
    for place, team in enumerate(teams):
        if team:
            assert docs[place] == next(
                doc for doc in {"new": new, "old": old}[team] if doc not in docs[:place]
            )


def test_the_sign_test_drops_ties():
    outcome = score_votes(tally_votes(np.repeat([2, -1, 0], [14, 6, 30])))
    assert outcome[:4] == (14, 6, 30, 0.7)
    assert outcome.p_value == pytest.approx(0.115318, abs=1e-6)
    assert outcome.winner is None


def test_one_person_voting_many_times_does_not_decide():
    margin = np.repeat([1, 1, -1], [200, 50, 50])
    assert score_votes(tally_votes(margin)).winner == "new"
    assert score_votes(tally_votes(margin, np.r_[np.zeros(200, int), 1:101])).winner is None


def test_no_votes_say_nothing():
    outcome = score_votes(tally_votes(np.zeros(5)))
    assert (outcome.low, outcome.high, outcome.ties, outcome.winner) == (0, 1, 5, None)

import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clickwise.errors import InputError
from clickwise.personal.crowds import best_common_ndcg
from clickwise.personal.profile_data import ProfileData
from clickwise.personal.published import Counts, Published, PublishedPage, World, feedback_weight, fuse
from clickwise.personal.sites import Visited, rule_for
from clickwise.text.analysis import Analyzer


def scorer(query, results, own, world=None):
    data = ProfileData.from_texts(own, language="none")
    results = [each if isinstance(each, dict) else {"text": each} for each in results]
    return PublishedPage(
        query, results, Analyzer("none"), lambda _: Counts(data.counts, data.term_ids), world
    )


def test_the_weight_of_a_term():
    assert feedback_weight(1000, 100, 10, 6) == pytest.approx(2.560517, abs=1e-6)


def test_the_literal_formula_rewards_unseen_terms_and_the_default_does_not():
    world = World(50, lambda terms: np.array([{"x": 10, "y": 1, "z": 40}[term] for term in terms]))
    page = scorer("q", ["x z", "y y z"], ["x", "x", "x", "z"], world)
    raw = {"matching": "world", "corpus": "collection", "k1": math.inf}
    assert page.text_scores(Published(terms="literal", **raw)) == pytest.approx([0, 0.401341], abs=1e-6)
    assert page.text_scores(Published(**raw)) == pytest.approx([0, -2.197225], abs=1e-6)


def test_blending_with_the_engine():
    text, no_urls = np.array([0.0, 4, 3]), np.zeros(3)
    assert fuse(text, no_urls, Published(blend=0.5)) == pytest.approx([0.5, 0.815465, 0.625], abs=1e-6)
    fused = fuse(text, no_urls, Published(blend=0.5, fusion="ranks"))
    assert fused == pytest.approx([0.016133, 0.016261, 0.016001], abs=1e-6)
    shares, boosted = np.array([0, 0.5, 1]), {"blend": 1.0, "url_boost": 2.0}
    assert fuse(no_urls, shares, Published(**boosted)).tolist() == [0, 1, 2]
    assert fuse(no_urls, shares, Published(urls="site", **boosted)).tolist() == [0, 2, 2]


TEXT = st.lists(st.sampled_from("qbcdefgh"), max_size=16)
SETTINGS = st.builds(
    Published,
    matching=st.sampled_from(["world", "query"]),
    user=st.sampled_from(["all", "none"]),
    document=st.sampled_from(["full", "snippet"]),
    corpus=st.sampled_from(["results", "snippets"]),
    words=st.sampled_from(["all", "near"]),
    terms=st.sampled_from(["seen", "literal"]),
    k1=st.sampled_from([0.0, 1.2, math.inf]),
    b=st.sampled_from([0.0, 0.75]),
)


@given(
    st.lists(st.tuples(TEXT.filter(bool), TEXT.filter(bool)), min_size=1, max_size=5),
    st.lists(TEXT, max_size=5),
    st.lists(SETTINGS, min_size=8, max_size=8),
)
def test_every_setting_matches_the_formula_written_out(results, own, settings):
    page = scorer(
        "q",
        [{"text": " ".join(a), "snippet": " ".join(b)} for a, b in results],
        [" ".join(each) for each in own],
    )
    for setting in settings:
        texts = [each[setting.document == "snippet"] for each in results]
        world = [each[setting.corpus == "snippets"] for each in results]
        feedback = [each for each in own if setting.matching == "world" or "q" in each]
        expected = []
        for text in texts:
            kept = [
                t for i, t in enumerate(text) if setting.words == "all" or "q" in text[max(i - 5, 0) : i + 6]
            ]
            score = 0
            for term, tf in Counter(kept).items():
                n, r = sum(term in each for each in world), sum(term in each for each in feedback)
                weight = math.log((r + 0.5) * (len(world) - n + 0.5) / (n + 0.5) / (len(feedback) - r + 0.5))
                weight *= bool(feedback) and (r > 0 or setting.terms == "literal")
                weight = math.log(len(world) / max(n, 1)) if setting.user == "none" else weight
                norm = 1 - setting.b + setting.b * len(text) / np.mean([len(each) for each in texts])
                score += weight * (
                    tf if setting.k1 == math.inf else tf * (setting.k1 + 1) / (tf + setting.k1 * norm)
                )
            expected.append(score)
        assert page.text_scores(setting) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("text", ["matching=all", "colour=red", "k1=many", "b=2", "blend=nan", "k1"])
def test_a_bad_axis_is_refused(text):
    with pytest.raises(InputError):
        Published.parse([text])


def test_the_best_common_ranking_is_not_the_order_of_mean_grades():
    grades = [dict(zip("abc", each, strict=True)) for each in [(2, 2, 0), (2, 1, 0), (0, 0, 1)]]
    assert best_common_ndcg(grades) == pytest.approx(0.833628, abs=1e-6)


def test_the_share_of_an_address_that_is_familiar():
    visited = Visited(["https://www.example.org/docs/api/list"])
    urls = [
        "http://example.org/docs/api/list/",
        "https://example.org/docs/guide/start",
        "https://example.org.evil.example/docs",
        None,
        "d7",
    ]
    assert visited.signals(urls).tolist() == [[1, 1], [0, 0.5], [0, 0], [0, 0], [0, 0]]


def test_the_nearest_rule_applies():
    rules = {"example.org": "block", "docs.example.org": "raise"}
    hosts = ["WWW.Example.org.:8080", "a.docs.example.org", "notexample.org", "example.org@other.example"]
    assert [rule_for(f"https://{host}/", rules) for host in hosts] == ["block", "raise", None, None]

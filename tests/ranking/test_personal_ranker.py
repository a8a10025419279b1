from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clickwise import PersonalRanker, Published
from clickwise.errors import InputError, LimitError
from clickwise.personal.profile import Profile
from tests.personal.people import JAGUAR, WILDLIFE, simulated_site

ENGINE_ORDER = [each["doc"] for each in JAGUAR]


@pytest.fixture
def profile(tmp_path):
    with Profile(tmp_path / "profile", create=True) as profile:
        yield profile


@pytest.fixture
def ranker(profile):
    profile.add_documents(WILDLIFE)
    return PersonalRanker(profile)


def order(ranker, **options):
    return [each["doc"] for each in ranker.rank("jaguar", JAGUAR, **options).results()]


def test_results_like_the_profile_rise_and_the_rest_keep_their_order(ranker):
    ranked = order(ranker)
    assert set(ranked[:3]) == {"cat", "habitat", "cars"}
    assert ranked[3:] == ["xf", "team", "dealer", "guitar", "mac"]


def test_an_empty_or_unrelated_profile_changes_nothing_at_any_strength(profile):
    ranker = PersonalRanker(profile)
    assert order(ranker, strength=2) == ENGINE_ORDER
    profile.add_documents([WILDLIFE[2], {"doc": "tax", "text": "Jaguar. The tax return is due next year."}])
    assert not ranker.rank("jaguar", JAGUAR, strength=2).part.any()


def test_one_word_that_runs_through_the_profile_is_enough(profile):
    profile.add_documents(
        [
            {"doc": str(n), "text": f"guitar {what}"}
            for n, what in enumerate(["scales", "amp", "strings", "lesson"])
        ]
    )
    assert order(PersonalRanker(profile))[0] == "guitar"


def test_strength_runs_from_off_to_full(ranker):
    places = [order(ranker, strength=strength).index("habitat") for strength in (0, 0.4, 1, 2)]
    assert places == sorted(places, reverse=True)
    assert order(ranker, strength=0) == ENGINE_ORDER
    assert set(order(ranker, strength=2)[:2]) == {"cat", "habitat"}
    ranker.profile.set_strength(0)
    assert order(ranker) == ENGINE_ORDER


@pytest.mark.parametrize("strength", [-1, 2.1, float("nan"), "1"])
def test_a_bad_strength_is_refused(ranker, strength):
    with pytest.raises(InputError, match="strength"):
        order(ranker, strength=strength)


def test_bad_pages_are_refused(ranker):
    with pytest.raises(InputError, match="Result 2"):
        ranker.rank("q", [{"doc": "a"}, {"title": "b"}])
    with pytest.raises(LimitError):
        ranker.rank("q", [{"doc": "a"}] * 5001)


def test_site_rules_outrank_the_profile(ranker):
    for site, rule in {
        "jaguar.example": "block",
        "wild.example": "lower",
        "computers.example": "raise",
    }.items():
        ranker.profile.set_site_rule(site, rule)
    for strength in (0.5, 1, 2):
        ranked = order(ranker, strength=strength)
        assert (ranked[0], set(ranked[-2:]), len(ranked)) == ("mac", {"cat", "habitat"}, 6)
    assert order(ranker, strength=0) == [doc for doc in ENGINE_ORDER if doc not in ("cars", "dealer")]


def test_pinned_results_keep_their_slots(ranker):
    page = ranker.rank(
        "jaguar", [each | {"pinned": each["doc"] in ("cars", "habitat")} for each in JAGUAR], strength=2
    )
    assert page.order[[0, 1, 6]].tolist() == [0, 5, 6]


def test_reasons_name_the_words_and_the_own_documents(ranker):
    reasons = dict(zip(ENGINE_ORDER, ranker.rank("jaguar", JAGUAR).reasons, strict=True))
    assert set(reasons["cat"].words) == {"wild", "cat", "amazon", "rainforest"}
    assert [each["title"] for each in reasons["cat"].documents] == ["Wild cats", "Corridors"]
    assert reasons["cat"].text.endswith("with “Wild cats” and 1 more.")
    assert reasons["mac"].text == ""


def test_the_snippet_is_chosen_for_the_person(ranker):
    filler = "Many brands and teams have borrowed the name over several decades. " * 8
    long = {
        "doc": "long",
        "snippet": "Jaguar is a name.",
        "text": f"Jaguar is a name. {filler}The jaguar stalks prey in the Amazon rainforest habitat.",
    }
    assert "Amazon rainforest" in ranker.rank("jaguar", [*JAGUAR[:5], long]).snippets[5]
    assert ranker.rank("jaguar", [*JAGUAR[:5], long], strength=0).snippets[5] == "Jaguar is a name."


def test_visited_pages_and_sites_rise(profile):
    profile.add_documents(
        [
            {"doc": "x", "title": "Untitled", "url": "https://music.example/fender/jaguar"},
            {"doc": "y", "title": "Untitled", "url": "https://sport.example/cricket"},
        ]
    )
    page = PersonalRanker(profile).rank("jaguar", JAGUAR)
    assert page.part[4] > page.part[2] > page.part[0]
    assert [page.reasons[index].site for index in (4, 2, 0)] == ["visited", "familiar", None]


def test_ratings_and_forgetting_take_effect_at_once(ranker):
    assert order(ranker)[0] != "mac"
    ranker.profile.like(JAGUAR[7])
    ranker.profile.dislike(JAGUAR[0])
    ranked = order(ranker)
    assert (ranked[0], ranked[-1]) == ("mac", "cars")
    ranker.profile.forget_everything()
    assert order(ranker) == ENGINE_ORDER


def test_a_result_can_be_rated_by_its_address(ranker):
    ranker.profile.dislike(JAGUAR[5]["url"])
    ranker.profile.like("https://dealers.jaguar.example")
    ranked = ranker.rank("jaguar", JAGUAR).results()
    assert [(ranked[at]["doc"], ranked[at]["reason"]["site"]) for at in (0, -1)] == [
        ("dealer", "liked"),
        ("cat", "disliked"),
    ]


def test_a_dislike_lowers_results_like_it_and_makes_no_site_familiar(profile):
    profile.dislike(
        {"doc": "other", "title": "Road test of engine and gearbox", "url": "https://sport.example/x"}
    )
    page = PersonalRanker(profile).rank("jaguar", JAGUAR)
    assert np.flatnonzero(page.part).tolist() == [1]
    assert page.part[1] < 0


def test_clicks_adapt_the_weights_and_forgetting_them_restores_the_shipped_ones(ranker):
    shipped = ranker.blend().weights
    shown = ranker.rank("jaguar", JAGUAR).results()
    trust = [shipped.sum()]
    for _ in range(10):
        ranker.record_click("jaguar", shown, "guitar")
        trust.append(ranker.blend().weights.sum())
    # The person keeps passing over the results that the profile raised.
    assert (np.diff(trust) < 0).all()
    assert trust[-1] < 0.9 * trust[0]
    assert PersonalRanker(ranker.profile.folder).blend().weights == pytest.approx(ranker.blend().weights)
    ranker.profile.forget(source="clicks")
    assert ranker.blend().weights == pytest.approx(shipped)


def test_a_large_profile_takes_new_documents_while_threads_rank(profile):
    profile.add_documents(simulated_site(per_topic=140)[2])
    ranker = PersonalRanker(profile)
    assert order(ranker) == ENGINE_ORDER
    with ThreadPoolExecutor(3) as pool:
        ranking = [pool.submit(order, ranker) for _ in range(30)]
        profile.add_documents(WILDLIFE, "notes")
    assert all(sorted(each.result()) == sorted(ENGINE_ORDER) for each in ranking)
    assert set(order(ranker, strength=2)[:2]) == {"cat", "habitat"}


@pytest.mark.parametrize(
    ("user", "first"), [("all", "cat"), ("explicit", "mac"), ("queries", "guitar"), ("pages", "team")]
)
def test_the_published_scorer_reads_the_chosen_part_of_the_profile(ranker, user, first):
    ranker.profile.like({"doc": "old", "title": "Mac"})
    ranker.profile.record_query("tremolo")
    ranker.profile.record_click("nfl", {"doc": "fixtures", "title": "Football schedule"})
    setting = Published(matching="world", user=user, blend=1.0)
    assert order(PersonalRanker(ranker.profile, published=setting))[0] == first


def test_expansion_offers_words_from_documents_on_the_query(profile):
    texts = [
        "Jaguar tracks in the rainforest, pin 4711",
        "A jaguar crossed the rainforests, said 4711",
        "Lentil soup",
        "Lentil stew",
    ]
    profile.add_documents([{"doc": str(n), "text": text} for n, text in enumerate(texts)])
    ranker = PersonalRanker(profile)
    assert ranker.expansion("jaguars") == ["rainforest"]
    assert ranker.expansion("opera") == ranker.expansion("") == []


def test_any_page_comes_back_whole(ranker):
    field = st.one_of(
        st.none(), st.text(max_size=20), st.sampled_from(["wild cat prey", "https://[", "http://a.example/"])
    )

    @given(
        st.text(max_size=10),
        st.lists(
            st.fixed_dictionaries({"doc": st.text(max_size=3), "title": field, "text": field, "url": field}),
            max_size=6,
        ),
    )
    def check(query, candidates):
        page = ranker.rank(query, candidates)
        assert np.isfinite(page.scores).all()
        assert sorted(each["engine_rank"] for each in page.results()) == list(range(1, len(candidates) + 1))

    ranker.profile.set_site_rule("a.example", "lower")
    check()

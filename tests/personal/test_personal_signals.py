import math

import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.special import log_softmax

from clickwise.personal import _kernels
from clickwise.personal.blend import Choice, adapt, click_record, engine_scores, fit_choices, shipped_blend
from clickwise.personal.histories import Histories
from clickwise.personal.interests import SMALL_PROFILE, Interests
from clickwise.personal.profile_data import ProfileData, phrase_ids
from clickwise.personal.readings import Readings
from clickwise.personal.signals import COLUMN, SIGNALS
from clickwise.personal.vectors import Rows, TermSpace, count_row
from tests.personal.people import simulated_site


def random_counts(rows, columns, density, seed):
    counts = sp.random(rows, columns, density, format="csr", dtype=np.float32, rng=seed)
    counts.data = np.ceil(counts.data * 4)
    return counts


@pytest.mark.parametrize("seed", range(3))
def test_vectors_and_cosines_match_dense_arithmetic(seed):
    counts = random_counts(30, 9000, 0.01, seed)
    space = TermSpace(np.random.default_rng(seed).uniform(1, 9, 9000).astype(np.float32), 1.0)
    dense = counts.toarray()
    dense = (1 + np.log(np.maximum(dense, 1))) * (dense > 0) * space.rarity
    dense /= np.linalg.norm(dense, axis=1, keepdims=True)
    vectors = space.vectors(Rows.of(counts), limit=1000)
    assert vectors.matrix(9000).toarray() == pytest.approx(dense, abs=1e-6)

    cut = space.vectors(Rows.of(counts), limit=10).matrix(9000).toarray()
    assert ((cut > 0).sum(axis=1) == 10).all()
    assert cut.sum(axis=1) == pytest.approx(np.sort(dense)[:, -10:].sum(axis=1), abs=2e-3)

    skipped = counts.indices[:5]
    dense[:, skipped] = 0
    sums, largest = _kernels.products(*vectors, *vectors, skipped)
    assert sums == pytest.approx(dense @ dense.T, abs=1e-5)
    assert largest == pytest.approx((dense[:, None] * dense).max(axis=2), abs=1e-6)


@given(
    st.lists(st.lists(st.sampled_from(["cats", "Cat", "the", "dog", "emu", "yak"])), min_size=1, max_size=4)
)
def test_a_page_is_counted_like_its_texts_one_by_one(texts):
    library = Interests(ProfileData.from_texts(["dog cat"])).library
    page = library.page("", [{"doc": "", "text": " ".join(each)} for each in texts])
    for row, text in enumerate(texts):
        terms = library.analyzer.terms(" ".join(text))
        assert np.array_equal(page.counts.row(row), count_row(terms, library.term_ids))
        assert np.array_equal(page.phrases[slice(*page.phrase_starts[row : row + 2])], phrase_ids(terms))


def test_peers_match_the_definition_at_any_time():
    rng = np.random.default_rng(0)
    times = np.where(rng.random((12, 20)) < 0.3, rng.random((12, 20)), np.inf)
    users, rows = np.nonzero(np.isfinite(times))
    readings = Readings(
        pl.DataFrame({"user": users.astype(str), "row": rows, "time": times[users, rows]}), 20
    )
    for before in (0.6, math.inf):
        read = times < before
        sizes = read.sum(axis=1)
        own = readings.of_user("0", before, 99)
        assert sorted(own) == np.flatnonzero(read[0]).tolist()
        likeness = read[1:, own].sum(axis=1) / np.sqrt(np.maximum(sizes[1:], 1) * len(own))
        by_chance = read[1:].sum(axis=0) * (likeness @ sizes[1:]) / sizes.sum()
        expected = np.sqrt(likeness @ read[1:]) - np.sqrt(by_chance)
        assert readings.peers("0", own, np.arange(20), before, 99) == pytest.approx(expected, abs=1e-5)


def test_a_phrase_counts_only_in_its_order():
    interests = Interests(ProfileData.from_texts(["the venetian blind repair kit"]))
    page = interests.page(
        "kit", [{"doc": "a", "title": "venetian blind"}, {"doc": "b", "title": "blind venetian"}]
    )
    signals = interests.evidence(page, []).signals
    assert signals[0, COLUMN["nearest"]] == signals[1, COLUMN["nearest"]] > 0
    assert signals[:, COLUMN["phrases"]].tolist() == [math.log(2), 0]


def test_topics_find_a_result_that_shares_no_word_with_the_history():
    _, _, documents = simulated_site()
    own = set(documents["text"][0].split())
    results = [
        {"doc": "new", "text": " ".join(set(documents["text"][row].split()) - own)}
        for row in (100, 1, 200, 300)
    ]
    evidence = Histories(pl.DataFrame({"user": ["u"], "doc": ["d0"]}), documents).evidence(
        "", "u", None, results
    )
    assert not evidence.cosines.any()
    assert evidence.signals[:, COLUMN["broad_topics"]].argmax() == 1


def test_a_large_profile_finds_the_nearest_documents_without_reading_all():
    texts = simulated_site(per_topic=400)[2]["text"].to_list()
    interests = Interests(ProfileData.from_texts(texts[::2]))
    assert len(interests.data) > SMALL_PROFILE
    page = interests.page("", [{"doc": "", "text": text} for text in texts[1::130]])
    evidence, library = interests.evidence(page, []), interests.library
    exact = _kernels.products(*page.vectors, *library.space.vectors(library.counts), page.query_columns)[0]
    assert len(evidence.own_rows) < 200
    assert np.isin(exact.argmax(axis=1), evidence.own_rows).all()


def test_fitting_choices_reaches_the_optimum():
    rng = np.random.default_rng(0)
    inputs, chosen = rng.normal(size=(200, 3)), rng.random(200) * (rng.random(200) < 0.2)
    mean, precision = np.array([5.0, -5, 0]), np.diag([0.1, 1, 2])

    def loss(w):
        return (w - mean) @ precision @ (w - mean) / 2 - chosen @ log_softmax(
            (inputs @ w).reshape(20, 10), axis=1
        ).ravel()

    fitted = fit_choices(inputs, chosen, np.arange(0, 201, 10), mean, precision)
    assert fitted == pytest.approx(minimize(loss, np.zeros(3)).x, abs=1e-4)


def simulated_clicks(blend, true_weights, count=300):
    """Pages are shown in the blend's order, and the person looks at place r with chance 1 / r."""
    rng, clicks = np.random.default_rng(0), []
    for _ in range(count):
        inputs, base = rng.normal(size=(10, len(SIGNALS))), engine_scores(10)
        order = np.argsort(-(base + inputs @ blend.weights))
        appeal = (base + inputs @ true_weights)[order] + engine_scores(10)
        clicks.append(click_record(inputs[order], base[order], int(np.argmax(appeal + rng.gumbel(size=10)))))
    return list(map(Choice.of, clicks))


def test_clicks_move_the_weights_to_the_persons_own():
    shipped = shipped_blend(False)
    true = np.eye(len(SIGNALS))[COLUMN["phrases"]]
    clicks = simulated_clicks(shipped, true, 1500)
    errors = [np.abs(adapt(shipped, clicks[:count]).weights - true).max() for count in (30, 300, 1500)]
    assert errors[0] > errors[1] > errors[2]
    assert errors[2] < 0.15


def test_position_bias_does_not_confirm_the_weights_and_one_click_moves_little():
    shipped = shipped_blend(False)
    indifferent = simulated_clicks(shipped, np.zeros(len(SIGNALS)))
    assert adapt(shipped, indifferent).weights.sum() < 0.2 * shipped.weights.sum()
    assert adapt(shipped, indifferent[:1]).weights.sum() > 0.5 * shipped.weights.sum()

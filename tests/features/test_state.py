"""Optional inputs, odd input, live updates, bounds and saved state."""

from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from clickwise.data.log import ClickLog
from clickwise.data.read import read_log
from clickwise.errors import InputError, LimitError
from clickwise.features import clicks, documents, traffic
from clickwise.features._table import Table, claim, place_of, text_key
from clickwise.features.corpus import DOCUMENTS, Corpus, documents_before, rows_before, ticks
from clickwise.features.featurizer import Featurizer
from clickwise.features.training import fit_features

as_log = ClickLog.from_clean_table
FORMATS = Path(__file__).parents[1] / "formats"


@pytest.mark.parametrize(
    ("without", "absent", "present"),
    [
        (["title", "text", "url"], "bm25_title", "density_wide"),
        (["published"], "log_age", "log_story_age"),
        (["time"], "query_trend", "log_age"),
        (["query"], "bm25_title", "novelty"),
        (["user", "score"], "engine_score", "query_share"),
        (
            ["title", "text", "url", "published", "time", "query", "user", "score"],
            "query_length",
            "click_rate",
        ),
    ],
)
def test_every_input_is_optional(news, without, absent, present):
    table, fields = (each.drop(without, strict=False) for each in (news.table.head(3000), news.documents))
    featurizer, matrix = fit_features(read_log(table), documents=fields)
    assert absent not in matrix.to_table()
    assert np.nanstd(matrix.column(present)) > 0
    assert not np.isinf(matrix.values).any()
    assert not np.isnan(matrix.values).all(axis=0).any()
    assert featurizer.page(None, ["a1", "unknown"]).values.shape == (2, len(matrix.features))


def test_empty_pages_and_samples(news, fitted):
    assert fitted[0].page("q", []).values.shape == (0, len(fitted[0].features))
    none = np.zeros(news.log.n_pages, bool)
    assert fit_features(news.log, pages=none)[1].to_table().is_empty()
    assert fitted[0].transform(news.log.select_pages(none)).to_table().is_empty()
    with pytest.raises(InputError, match="mask"):
        fitted[0].transform(news.log, np.arange(3))
    with pytest.raises(InputError, match="Document 2 has no 'doc'"):
        fitted[0].page("q", ["a", {"title": "b"}])
    with pytest.raises(LimitError):
        fitted[0].page("q", ["a"] * 10_001)


def test_odd_page_times_do_not_move_the_clock(news, fitted):
    odd = {"5": datetime(2099, 1, 1, tzinfo=UTC), "6": datetime(1970, 1, 1, tzinfo=UTC), "7": None}
    time = pl.col("page").replace_strict(odd, default=pl.col("time"), return_dtype=pl.Datetime("us", "UTC"))
    featurizer, matrix = fit_features(as_log(news.table.with_columns(time=time)), documents=news.documents)
    assert featurizer.end_time == fitted[0].end_time
    assert np.nanmax(matrix.age) < 500


anything = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(),
    st.text(),
    st.datetimes(),
    st.lists(st.text(max_size=3)),
    st.binary(),
)
candidates = st.fixed_dictionaries(
    {"doc": st.sampled_from(["a1", "a2", "\ud800", 7])},
    optional=dict.fromkeys(["score", "engine_rank", "title", "url", "published", "source"], anything),
)


@given(st.text(), st.lists(candidates, max_size=4), anything)
def test_no_value_of_a_field_does_harm(fitted, query, shown, time):
    page = fitted[0].page(query, shown, time=time)
    assert not np.isinf(page.values).any()
    assert not np.isinf(page.query_values).any()


@pytest.mark.parametrize(
    "written", ["2026-01-02T03:00:00Z", "2026-01-02 04:00+01:00", 1767322800, 1767322800000]
)
def test_a_date_may_be_written_in_any_usual_way(fitted, written):
    page = fitted[0].page("q", [{"doc": "new", "published": written}], time=datetime(2026, 1, 3, 3))
    assert page.age == pytest.approx([1])


def test_columns_of_the_log_are_features_only_when_named(news):
    table = news.table.head(500).with_columns(
        price=pl.col("score") * 2,
        device=pl.when(pl.col("user") < "u2").then(pl.lit("phone")).otherwise(pl.lit("pc")),
    )
    assert "field_price" not in fit_features(as_log(table))[1].to_table()
    featurizer, matrix = fit_features(as_log(table), columns=["price", "device"])
    assert matrix.column("field_price") == pytest.approx(table["price"].to_numpy())
    assert matrix.column("field_device=phone").tolist() == (table["device"] == "phone").to_list()
    assert "field_device=phone" in [each.name for each in matrix.query_features]
    page = featurizer.page("q", [{"doc": "a", "price": 3}], context={"device": "pc"}).to_table()
    assert page.select("field_price", "field_device=pc").row(0) == (3, 1)
    for name, message in (("click", "only once a page"), ("colour", "no column")):
        with pytest.raises(InputError, match=message):
            fit_features(as_log(table), columns=[name])


def test_a_breaking_story_shows_without_retraining(news, fitted):
    featurizer, query, now = fitted[0].copy(), news.site.queries[1], news.end + 600
    old = [each["doc"] for each in news.site.search(query, now, 5)]
    before = featurizer.page(query, [*old, "story"], time=now).to_table().row(-1, named=True)
    featurizer.add_documents(
        {"doc": doc, "title": f"{query} collapses", "published": now} for doc in ("story", "b", "c")
    )
    for second in range(1, 101):
        featurizer.observe_page(query, [*old, "story"], time=now + second, user=str(second))
        if second % 3 == 0:
            featurizer.observe_click(query, "story", time=now + second)
    after = featurizer.page(query, [*old, "story"], time=now + 200).to_table().row(-1, named=True)
    for name in ("recent_click_rate", "query_burst", "user_trend", "word_burst_hours"):
        assert after[name] > before[name] + 0.4, name
    assert after["clicked_age_hours"] < before["clicked_age_hours"] - 1
    assert after["matched_title"] == 1


def test_results_added_to_a_page_are_no_new_search(fitted):
    featurizer = fitted[0].copy()
    searches, looks = featurizer.history.traffic.searches[0], featurizer.history.clicks.totals[1]
    featurizer.observe_page("q", ["a", {"doc": "b", "pinned": True}], first_position=11)
    assert featurizer.history.traffic.searches[0] == searches
    assert 0 < featurizer.history.clicks.totals[1] - looks < 0.3


def test_state_stays_bounded_and_keeps_what_is_used(news, monkeypatch):
    for module, name in ((clicks, "MAX_COUNTERS"), (traffic, "MAX_QUERIES"), (traffic, "MAX_BUCKETS")):
        monkeypatch.setattr(module, name, 256)
    monkeypatch.setattr(documents, "_MAX_VERSIONS", 50)
    featurizer, _ = fit_features(as_log(news.table.head(200).drop("user")), documents=news.documents.head(50))
    featurizer.documents.limits = (100, 10_000)
    for step in range(1000):
        now, new = featurizer.end_time + 60, {"doc": f"d{step}", "title": f"word{step} news"}
        featurizer.page("q", [new | {"text": str(step)}])
        featurizer.observe_page(f"q{step}", [new], user=f"u{step}", time=now)
        featurizer.observe_page("loved", [{"doc": "best", "title": "loved"}], time=now)
        featurizer.observe_click("loved", "best", time=now)
    assert len(featurizer.history.clicks.counters) == len(featurizer.history.traffic.askers) == 256
    assert len(featurizer.documents.numbers) < 300
    assert len(featurizer.documents.corpus.terms) < 300
    page = featurizer.page("loved", ["best"])
    assert page.column("click_evidence") > 0.99
    assert page.column("matched_title") == 1


def test_a_forgotten_user_is_like_a_stranger(news, fitted):
    featurizer, user = fitted[0].copy(), news.table["user"][-1]
    docs = news.table["doc"].tail(10).to_list()
    assert featurizer.page("q", docs, user=user).column("personal_history_size")[0] > 0
    assert text_key(user) in featurizer.history.traffic.askers.values
    featurizer.forget_user(user)
    featurizer = featurizer.copy()
    assert text_key(user) not in featurizer.history.traffic.askers.values
    assert_frame_equal(*(featurizer.page("q", docs, user=each).to_table() for each in (user, "stranger")))


def test_saving_changes_no_value(news, fitted, tmp_path):
    fitted[0].save(tmp_path / "one")
    loaded = Featurizer.load(tmp_path / "one")
    log = news.log.select_pages(np.arange(news.log.n_pages) > 1450)
    assert_frame_equal(
        loaded.transform(log).to_table(), fitted[0].transform(log).to_table(), check_exact=True
    )
    loaded.save(tmp_path / "two")
    assert (tmp_path / "one").read_bytes() == (tmp_path / "two").read_bytes()


@given(st.lists(st.integers(-40, 40), max_size=300))
def test_a_full_table_loses_only_the_row_that_it_gives_up(keys):
    table, held = Table(3, 16), {}
    for time, key in enumerate(keys):
        row = claim(table.arrays, key, 0.0)
        assert table.values[row, 2] == (key if held.get(row) == key else 0)
        table.values[row], held[row] = (time, 1, key), key
        index = table.arrays[0]
        assert all(index[place_of(index, table.arrays[1], each)] == at for at, each in held.items())
        assert (index >= 0).sum() == len(held)


@given(st.lists(st.lists(st.tuples(st.integers(0, 9), st.lists(st.integers(1, 5))), min_size=1), min_size=1))
def test_word_counts_are_right_in_whatever_order_documents_arrive(batches):
    corpus, start = Corpus(1), 1.8e9
    for batch in map(sorted, batches):
        terms = np.array([term for _, terms in batch for term in terms], np.uint32)
        corpus.add(
            start + np.array([time for time, _ in batch]),
            terms,
            np.array([[len(terms)] for _, terms in batch]),
        )
    index, keys, values, _ = corpus.terms.arrays
    for moment in range(11):
        known, tick = (
            [terms for batch in batches for time, terms in batch if time < moment],
            int(ticks(start + moment)),
        )
        assert corpus.totals[rows_before(corpus.totals, tick) - 1, DOCUMENTS] == len(known)
        for term in range(1, 6):
            row = int(index[place_of(index, keys, term)])
            assert documents_before(values, corpus.postings, row, tick) == sum(
                term in terms for terms in known
            )

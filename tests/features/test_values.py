"""Each feature against a known answer or a plain reimplementation."""

import math
from collections import Counter
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from pytest import approx

from clickwise.data.log import ClickLog
from clickwise.features import documents as documents_module
from clickwise.features import training
from clickwise.features.fields import Field
from clickwise.features.training import fit_features
from clickwise.simulation.site import simulate
from clickwise.text.analysis import Analyzer

NOW = datetime(2026, 3, 10, tzinfo=UTC)


def featurizer_of(**fields):
    """One that knows the documents a, b, c..., from a log of two old pages without clicks."""
    docs = list("abcdefgh"[: len(next(iter(fields.values())))])
    rows = [
        {
            "page": str(day),
            "query": "old",
            "doc": doc,
            "position": place,
            "click": 0,
            "score": 1.0,
            "user": None,
        }
        | {"time": NOW - timedelta(days=day)}
        for day in (50, 40)
        for place, doc in enumerate(docs, 1)
    ]
    log = ClickLog.from_clean_table(
        pl.DataFrame(rows).with_columns(pl.col("user").fill_null("u").cast(pl.String))
    )
    return fit_features(log, documents=pl.DataFrame({"doc": docs, **fields}))[0], docs


def days_ago(*ages):
    return [None if age is None else NOW - timedelta(days=age) for age in ages]


def test_age_and_score():
    featurizer, docs = featurizer_of(published=days_ago(1, 2, 6))
    page = featurizer.page(
        "q", [{"doc": doc, "score": -age} for doc, age in zip(docs, (1, 2, 6), strict=True)], time=NOW
    )
    assert page.age == approx([1, 2, 6])
    assert page.column("relative_age") == approx([-0.925820, -0.462910, 1.388730])
    assert page.column("engine_score") == approx([0.925820, 0.462910, -1.388730])
    assert page.column("log_age") == approx(np.log([25, 49, 145]))
    for name, days in {"minutes": 1 / 48, "hours": 1 / 4, "days": 3, "weeks": 36}.items():
        assert page.column(f"recency_{name}") == approx(np.exp(-page.age / days), abs=1e-30, rel=1e-5)
    assert page.column("newer_share")[[0, 2]] == approx([0, 1])
    assert page.column("log_engine_rank") == approx(np.log([1, 2, 3]))


def test_density_finds_a_burst_whatever_the_span():
    ages = np.array([3, 9, 9.1, 9.2, 16])
    pages = []
    for scale in (1, 30):
        featurizer, docs = featurizer_of(published=days_ago(*(ages * scale)))
        pages.append(featurizer.page("q", docs, time=NOW))
    for name in ("density_narrow", "density_medium", "density_wide"):
        days, months = (page.column(name) for page in pages)
        assert days == approx(months, abs=1e-6)
        assert days[1:4].min() > 2 * days[[0, 4]].max()


def test_missing_future_and_odd_dates_change_nothing_for_the_others():
    odd = [None, NOW + timedelta(days=400), datetime(1970, 1, 1, tzinfo=UTC), datetime(1, 1, 2, tzinfo=UTC)]
    featurizer, docs = featurizer_of(published=[*days_ago(1, 2, -1e-5), *odd])
    page, plain = (featurizer.page("q", shown, time=NOW) for shown in (docs, docs[:3]))
    assert page.column("undated").tolist() == [0, 0, 0, 1, 1, 1, 1]
    assert page.age[2] == 0
    assert (
        page.to_table()
        .head(3)
        .drop("click_entropy", "results_click_rate")
        .equals(plain.to_table().drop("click_entropy", "results_click_rate"))
    )
    assert np.isnan(page.column("log_age")[3:]).all()


def test_story_age_follows_the_last_past_date_in_the_text():
    texts = [
        "The flood of 1 March 2026, and of 2 May 2019.",
        "No date.",
        "Opens on 1 June 2026.",
        "On 8 March.",
    ]
    featurizer, docs = featurizer_of(text=texts, published=days_ago(1.5, 1.5, 1.5, 1.5))
    hours = np.expm1(featurizer.page("q", docs, time=NOW).column("log_story_age"))
    assert hours == approx([8 * 24, 36, 36, 36], rel=1e-5)


def test_coverage_and_novelty():
    titles = [
        "volcano erupts near village",
        "volcano erupts too",
        "election results delayed",
        "volcano tours",
    ]
    featurizer, docs = featurizer_of(title=titles, published=days_ago(0.5, 0.2, 0.3, 30))
    page = featurizer.page("q", docs, time=NOW)
    volcano, erupts = math.log1p(5 / 3.5), math.log1p(5 / 2.5)
    assert page.column("coverage_day") == approx(
        [(volcano + erupts) / 4, (volcano + erupts) / 2, 0, volcano / 2]
    )
    assert page.column("coverage_older") == approx([volcano / 4, volcano / 2, 0, 0])
    assert page.column("novelty") == approx([-volcano / 4, -(volcano + erupts) / 2, 0, 0])


def test_phrase_and_proximity():
    titles = ["red panda cub", "panda red", "red fox meets panda", "red red", None]
    featurizer, docs = featurizer_of(title=titles)
    page = featurizer.page("the red pandas", docs, time=NOW).to_table()
    assert page["phrase_title"].to_list() == [1, 0, 0, 0, None]
    assert page["proximity_title"].to_list() == approx([1, 1, 1 / 3, 0, None])


@pytest.mark.parametrize(
    ("query", "titles"),
    [
        ("東京 天気", ["大阪の料理", "東京の天気予報"]),
        ("猫", ["犬の写真", "猫の写真"]),
        ("كتاب", ["بيت جديد", "الكتاب الجديد"]),
        ("новая книга", ["старый дом", "новые книги"]),
        ("Haus", ["Der Hund ist in dem Garten und die Katze auch", "Die Häuser sind auf dem Berg"]),
    ],
)
def test_other_languages_match(query, titles):
    featurizer, docs = featurizer_of(title=titles)
    assert featurizer.page(query, docs).column("matched_title") == approx([0, 1])


def test_a_long_text_is_matched_to_its_end():
    filler = " ".join(f"w{number}" for number in range(3000))
    texts = [f"panda panda {filler}", f"{filler} panda panda", f"{filler} panda fox", f"{filler} fox fox"]
    featurizer, docs = featurizer_of(text=texts)
    page = featurizer.copy().page("panda", docs)
    early, late, once, never = page.column("bm25_text")
    assert early == late > once > never == 0
    assert page.column("length_text") == approx(math.log(3003))


def test_texts_are_cut_so_that_every_document_fits(monkeypatch):
    for module in (documents_module, training):
        monkeypatch.setattr(module, "MAX_TOKENS", 2500)
    featurizer, docs = featurizer_of(text=["wording " * 3000] * 4)
    assert featurizer.page("q", docs).column("length_text") == approx(math.log(501))


def test_text_scores_equal_a_plain_version(news, fitted):
    terms, matrix = Analyzer().terms, fitted[1]
    documents = {row["doc"]: row for row in news.documents.iter_rows(named=True)}
    words = {
        doc: {name: terms(row[name]) for name in ("title", "text", "url")} for doc, row in documents.items()
    }
    for row in range(0, len(news.log), 997):
        shown = news.table.row(row, named=True)
        known = [
            words[doc]
            for doc, each in documents.items()
            if each["published"] < shown["time"].replace(microsecond=0)
        ]
        held = Counter(term for each in known for term in {*each["title"], *each["text"], *each["url"]})
        mean, text, query = (
            np.mean([len(each["text"]) for each in known]),
            words[shown["doc"]]["text"],
            terms(shown["query"]),
        )
        idf = np.array([math.log(1 + (len(known) - held[term] + 0.5) / (held[term] + 0.5)) for term in query])
        count = np.array([text.count(term) for term in query])
        bm25 = idf * count * 2.2 / (count + 1.2 * (0.25 + 0.75 * len(text) / mean))
        usual = np.array([(held[term] + 0.5) / (held.total() + 1) for term in query])
        assert matrix.column("bm25_text")[row] == approx(bm25.sum() / (2.2 * idf.sum()), rel=1e-5)
        assert matrix.column("lm_text")[row] == approx(
            np.log((count + mean * usual) / (len(text) + mean) / usual).mean(), abs=1e-5
        )
        assert matrix.column("matched_text")[row] == approx(idf[count > 0].sum() / idf.sum())
        assert matrix.column("query_idf")[row] == approx(idf.mean())


def test_query_share_and_trend():
    featurizer, docs = featurizer_of(title=["x"])
    for hours, own, total in ((36, 5, 800), (12, 30, 1000)):
        for search in range(total):
            query = "q" if search < own else f"other {search % 97}"
            user = "same" if search < own else f"{hours} {search}"
            featurizer.observe_page(query, docs, user=user, time=NOW - timedelta(hours=hours))
    page = featurizer.page("q", docs, time=NOW)
    assert page.column("query_share") == approx(-3.569078)
    assert page.column("query_trend") == approx(1.441557)
    assert page.column("user_share") == approx(math.log(2 / (971 + 100)))
    assert page.column("search_entropy") == approx(0, abs=1e-6)
    assert np.isnan(featurizer.page("q", docs, time=NOW + timedelta(days=9)).column("query_share"))


def test_click_history_is_free_of_position_bias():
    site = simulate(12_000, 10, days=5, shuffle_share=0.2, ranker_error=3.0, ranker_noise=0.2)
    late = np.arange(12_000) > 11_500
    _, matrix = fit_features(site.log, pages=late)
    raw = np.log((np.bincount(site.log.pair, site.log.click) + 1) / (np.bincount(site.log.pair) + 10))
    truth = np.log(site.attractiveness[matrix.rows])
    assert np.corrcoef(matrix.column("click_rate"), truth)[0, 1] > 0.95
    assert np.corrcoef(raw[site.log.pair[matrix.rows]], truth)[0, 1] < 0.9


def test_query_features_track_the_true_weight(news, fitted):
    weight = news.page_truth["freshness_weight"].to_numpy()
    for name, sign in (("matches_day", 1), ("matches_log_age", -1), ("clicked_age_day", -1)):
        assert sign * np.corrcoef(fitted[1].column(name)[news.log.starts[:-1]], weight)[0, 1] > 0.4


def test_own_fields():
    featurizer, docs = featurizer_of(
        price=[3.0, 5.0, 900.0, None],
        brand=["Acme", "acme ", "Bolt", None],
        tags=[["a", "b"], ["b"], [], None],
        updated=days_ago(1, 2, 3, None),
        vector=[[0.1]] * 4,
    )
    page = featurizer.page(
        "q", [*docs[:3], {"doc": "d", "price": "7", "tags": "A", "updated": "2026-03-09"}], time=NOW
    )
    table = page.to_table()
    assert table["field_price"].to_list() == [3, 5, 900, 7]
    assert table["log_field_price"].to_list() == approx(np.log([4, 6, 901, 8]))
    assert table["field_brand=acme"].to_list() == [1, 1, 0, None]
    assert table["field_tags=a"].to_list() == [1, 0, None, 1]
    assert table["log_age_updated"].to_list() == approx(np.log([25, 49, 73, 25]))
    assert {each.field for each in page.features} == {None, "price", "brand", "tags", "updated"}

    for _ in range(30):
        featurizer.observe_page("q", docs)
        featurizer.observe_click("q", "a")
    rates = featurizer.page("other", [{"doc": "x", "brand": "ACME"}, {"doc": "y", "brand": "Bolt"}, "z"])
    assert np.sign(rates.column("click_rate_brand")).tolist() == [1, -1, 0]


def test_dates_and_tags_may_be_spelled_as_text():
    featurizer, docs = featurizer_of(updated=["2026-03-09", "2026-03-08 12:00"], genre=["War|Drama", "drama"])
    page = featurizer.page("q", docs, time=NOW)
    assert page.column("log_age_updated") == approx(np.log([25, 37]))
    assert page.column("field_genre=war").tolist() == [1, 0]
    assert page.column("field_genre=drama").tolist() == [1, 1]


@pytest.mark.parametrize(
    ("spelled", "amount"),
    [("$1,234.50", 1234.5), ("9,95 €", 9.95), ("12%", 12), ("n/a", None), ("1,234", None), ("size 4", None)],
)
def test_a_request_may_spell_a_number_as_a_file_does(spelled, amount):
    assert Field("price", "number").encode(spelled) == pytest.approx([amount or np.nan], nan_ok=True)

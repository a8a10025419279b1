from datetime import timedelta

import numpy as np
import polars as pl
import pytest

from clickwise.errors import InputError, LimitError
from clickwise.simulation.news import simulate_news


@pytest.fixture(scope="module")
def news():
    return simulate_news(8000, 30, days=10)


def test_the_seed_settles_everything_and_the_site_ignores_the_traffic(news):
    again = simulate_news(8000, 30, days=10)
    assert again.table.equals(news.table)
    assert news.log.table.equals(news.table)
    assert simulate_news(5, 30, days=10).documents.equals(news.documents)
    assert not simulate_news(8000, 30, days=10, seed=1).table.equals(news.table)


def test_clicks_follow_the_stated_truth(news):
    chance = news.attractiveness * news.examination[""][news.log.position - 1]
    group = np.digitize(chance, [0.02, 0.05, 0.1, 0.3])
    expected = np.bincount(group, chance)
    assert (np.abs(np.bincount(group, news.log.click) - expected) < 4 * np.sqrt(expected)).all()


def test_the_site_gives_the_truth_of_any_list(news):
    for page in range(0, 8000, 400):
        _, query, time, weight = news.page_truth.row(page)
        rows = slice(*news.log.starts[page : page + 2])
        docs = news.table["doc"][rows].to_list()
        assert news.site.freshness_weight(query.title(), time) == pytest.approx(weight)
        assert news.site.utility(query, docs, time) == pytest.approx(news.utility[rows])
        assert news.utility[rows] == pytest.approx(
            weight * news.freshness[rows] + (1 - weight) * news.relevance[rows]
        )
        assert set(docs) <= {each["doc"] for each in news.site.search(query, time, 24)}
    other = next(each for each in news.site.queries if each != query)
    assert not news.site.utility(other, [*docs, "unknown"], time).any()


def test_nothing_is_shown_before_it_is_published(news):
    shown = news.table.join(news.documents, on="doc")
    assert shown.height == news.table.height
    assert (shown["published"] < shown["time"]).all()
    assert news.site.documents.height > news.documents.height


def test_a_story_lifts_the_weight_the_searches_and_the_articles(news):
    hour, rng = timedelta(hours=1), np.random.default_rng(0)
    searches = np.zeros(2)
    for query, time, headline in news.site.stories.iter_rows():
        assert news.site.freshness_weight(query, time + hour) > 0.9
        assert news.site.documents.filter(pl.col("text").str.starts_with(headline)).height >= 5
        searches += [news.site.draw_queries(time + shift, 200, rng).count(query) for shift in (-hour, hour)]
    assert searches[1] > 2 * searches[0] > 0
    assert news.page_truth["freshness_weight"].min() < 0.2


def test_long_pages_and_labels():
    news = simulate_news(200, 20, days=1, page_length=24, shuffle_share=0.5, users=0)
    assert news.log.lengths.min() < 24
    assert not news.table.select("page", "doc").is_duplicated().any()
    assert (
        (news.table.filter(~pl.col("randomized")).select(pl.col("position") == pl.col("engine_rank")))
        .to_series()
        .all()
    )
    assert set(news.labels()["label"]) == {0, 1, 2, 3, 4}


@pytest.mark.parametrize(
    "settings", [{"pages": -1}, {"queries": 0}, {"days": float("nan")}, {"shuffle_share": 2}]
)
def test_bad_settings(settings):
    with pytest.raises(InputError):
        simulate_news(**settings)
    with pytest.raises(LimitError):
        simulate_news(queries=10**6)

"""A simulated news site. Stories break, and each query wants freshness to a known degree at each moment.

    utility = weight(query, time) * freshness(age) + (1 - weight(query, time)) * relevance(query, document)

A query's weight has a lasting level, and leaps when a story about it breaks. So do its searches and the
articles written about it. The engine ranks by a noisy measure of relevance and ignores dates.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from clickwise.data.log import ClickLog
from clickwise.data.queries import query_key
from clickwise.errors import InputError, LimitError
from clickwise.features.times import DAY, HOUR, seconds
from clickwise.progress import track
from clickwise.simulation import news_text
from clickwise.simulation.site import MAX_CELLS, START
from clickwise.simulation.users import Grid, Pages, browse

Moment = datetime | float
MAX_QUERIES = 20_000
MAX_ARTICLES = 2_000_000
_STORY_LIFE = 20 * HOUR
_PEAK_WEIGHT = 0.95
_SURGE = 5.0
# The engine finds this many of a query's latest articles, beside its archive.
_LATEST, _ARCHIVE = 14, 10


def freshness(age: Grid) -> Grid:
    """1 for a new article, a half after a day, and close to 0 after a month. `age` is in seconds."""
    return 1 / (1 + (np.maximum(age, 0) / DAY) ** 0.8)


def attractiveness_of(utility: Grid) -> Grid:
    return 1 / (1 + np.exp(4.2 - 6.0 * utility))


class NewsSite:
    """The queries, stories and articles. It runs on for `future_days` after the log, for live experiments."""

    def __init__(self, queries: int = 120, days: float = 14, future_days: float = 2, seed: int = 0) -> None:
        if not (queries >= 1 and days > 0 and future_days >= 0 and seed >= 0):
            raise InputError("A news site needs at least 1 query, days above 0, and no negative setting.")
        if (
            queries > MAX_QUERIES
            or days + future_days > 3650
            or queries * (days + future_days + 10) * 3 > MAX_ARTICLES
        ):
            raise LimitError(
                f"A news site has at most {MAX_QUERIES:,} queries, 3,650 days and {MAX_ARTICLES:,} articles, "
                "at about 3 a day for each query. Ask for fewer queries or days."
            )
        rng = np.random.default_rng([seed, 0])
        self.start = START.timestamp()
        self.end = self.start + days * DAY
        self._horizon = self.end + future_days * DAY
        self.lasting_weight = 0.05 + 0.7 * rng.beta(0.9, 1.1, queries)
        self._traffic = rng.permutation(np.arange(1.0, queries + 1) ** -0.6)
        self.queries: list[str] = []
        self._breaks: list[Grid] = []
        stories, articles = [], []
        for code, name in enumerate(news_text.invent_names(queries, rng)):
            own_stories, own_articles = self._cover(code, name, rng)
            stories += own_stories
            articles += own_articles

        names = ["query", "published", "relevance", "title", "text", "source", "section"]
        table = pl.DataFrame(articles, schema=names, orient="row").sort("query", "published")
        self._topic, self._published, self._relevance = (table[name].to_numpy() for name in names[:3])
        self._first = np.searchsorted(self._topic, np.arange(queries + 1))
        self._score = 10 + 5 * (self._relevance + 0.15 * rng.standard_normal(table.height))
        # Ids are handed out at random, so that they tell nothing.
        doc = "a" + pl.Series("doc", rng.permutation(table.height)).cast(pl.String)
        self.documents = table.select(
            doc.alias("doc"),
            *("title", "text"),
            url=pl.format("https://news.example/{}/{}", "section", doc),
            published=_datetimes(self._published),
            source="source",
            section="section",
        )
        self.stories = pl.DataFrame(
            stories, {"query": pl.String, "time": pl.Float64, "headline": pl.String}, orient="row"
        )
        self.stories = self.stories.with_columns(time=_datetimes(self.stories["time"].to_numpy())).sort(
            "time"
        )
        self._code_of = {query: code for code, query in enumerate(self.queries)}
        self._row_of = {name: row for row, name in enumerate(doc)}

    def _cover(self, code: int, name: str, rng: np.random.Generator) -> tuple[list[Any], list[Any]]:
        """Invent one subject: its query, its stories and its articles."""
        weight, section = self.lasting_weight[code], news_text.pick(list(news_text.SECTIONS), rng)
        kinds, events = (words.split(",") for words in news_text.SECTIONS[section])
        subject = f"{name} {news_text.pick(kinds, rng)}"
        # People who want background tend to spell out what they want.
        angle = news_text.pick(news_text.LASTING_ANGLES, rng) if rng.random() > 0.2 + 1.6 * weight else ""
        self.queries.append(f"{subject} {angle}".strip().lower())

        def moments(per_day: float, since: float) -> Grid:
            count = rng.poisson(per_day * (self._horizon - since) / DAY)
            return np.sort(rng.uniform(since, self._horizon, count)).round()

        self._breaks.append(moments(0.02 + 0.16 * weight, self.start - 2 * DAY))
        stories = [
            (self.queries[code], time, f"{subject} {news_text.pick(events, rng)}")
            for time in self._breaks[code]
        ]
        archive = self.start - DAY * np.exp(rng.uniform(np.log(10), np.log(400), _ARCHIVE))
        plans: list[tuple[float, float, str | None]] = [
            (time, time, None) for time in (*archive, *moments(0.4 + 2.4 * weight, self.start - 10 * DAY))
        ]
        for _, time, headline in stories:
            plans += [
                (time + delay, time, headline) for delay in rng.exponential(7 * HOUR, rng.integers(5, 11))
            ]
        articles = []
        for published, event, story in plans:
            source = int(rng.integers(len(news_text.SOURCES)))
            depth = rng.beta(1.3, 1.3)
            relevance = 0.85 * depth + 0.15 * (1 - source / (len(news_text.SOURCES) - 1))
            about = f"{subject} {angle}" if angle and rng.random() < depth else subject
            title, text = news_text.write_article(about, story, event, depth, rng)
            articles.append(
                (code, float(round(published)), relevance, title, text, news_text.SOURCES[source], section)
            )
        return stories, articles

    def freshness_weight(self, query: str, time: Moment) -> float:
        """How much of a result's utility comes from its freshness, from 0 to 1."""
        return float(self.weights(self._code(query), np.array([seconds(time)]))[0])

    def utility(self, query: str, docs: Sequence[str], time: Moment) -> Grid:
        """From 0 to 1. It is 0 for articles that are unknown, about something else or not yet published."""
        rows, now = np.array([self._row_of.get(doc, -1) for doc in docs], np.int64), seconds(time)
        fits = (rows >= 0) & (self._topic[rows] == self._code(query)) & (self._published[rows] <= now)
        return fits * self.blend(rows, now, self.freshness_weight(query, time))[0]

    def attractiveness(self, query: str, docs: Sequence[str], time: Moment) -> Grid:
        """The chance that someone who looks at each result clicks it."""
        return attractiveness_of(self.utility(query, docs, time))

    def search(self, query: str, time: Moment, k: int = 10) -> list[dict[str, Any]]:
        """The engine's results, best first."""
        rows, score = self.candidates(self._code(query), np.array([seconds(time)]))
        found = [place for place in np.argsort(-score[0])[:k] if np.isfinite(score[0, place])]
        return [{"doc": self.documents["doc"][int(rows[0, i])], "score": float(score[0, i])} for i in found]

    def draw_queries(self, time: Moment, n: int, rng: np.random.Generator) -> list[str]:
        """What `n` users search for at that moment."""
        rates = self.search_rates(np.array([seconds(time)]))[:, 0]
        return [self.queries[code] for code in rng.choice(len(rates), n, p=rates / rates.sum())]

    def visit(
        self, query: str, docs: Sequence[str], time: Moment, rng: np.random.Generator
    ) -> NDArray[np.bool_]:
        """Which of the displayed results one user clicks."""
        return _clicks(self.attractiveness(query, docs, time)[None], rng)[0]

    def heat(self, code: int, time: Grid) -> Grid:
        """1 as a story about the query breaks, then fading."""
        breaks = np.append(-np.inf, self._breaks[code])
        return np.exp((breaks[np.searchsorted(breaks, time, side="right") - 1] - time) / _STORY_LIFE)

    def weights(self, code: int, time: Grid) -> Grid:
        lasting = self.lasting_weight[code]
        return lasting + (_PEAK_WEIGHT - lasting) * self.heat(code, time)

    def search_rates(self, time: Grid) -> Grid:
        return np.array(
            [rate * (1 + _SURGE * self.heat(code, time)) for code, rate in enumerate(self._traffic)]
        )

    def blend(self, rows: np.ndarray, time: Any, weight: Any) -> tuple[Grid, Grid, Grid]:
        """The utility of articles, then their relevance and their freshness."""
        relevance, fresh = self._relevance[rows], freshness(time - self._published[rows])
        return weight * fresh + (1 - weight) * relevance, relevance, fresh

    def candidates(self, code: int, time: Grid) -> tuple[np.ndarray, Grid]:
        """For each time, the rows that the engine finds and their scores; minus infinity marks a gap."""
        first, last = self._first[code : code + 2]
        newest = first + np.searchsorted(self._published[first:last], time)
        latest = newest[:, None] - np.arange(1, _LATEST + 1)
        rows = np.hstack([np.tile(np.arange(first, first + _ARCHIVE), (len(time), 1)), latest])
        found = np.hstack([np.ones((len(time), _ARCHIVE), bool), latest >= first + _ARCHIVE])
        rows = np.where(found, rows, first)
        return rows, np.where(found, self._score[rows], -np.inf)

    def _code(self, query: str) -> int:
        if query_key(query) not in self._code_of:
            raise InputError(f"The simulated site has no query {query!r}. Its queries are in `queries`.")
        return self._code_of[query_key(query)]


def _datetimes(times: Grid) -> pl.Series:
    return pl.Series(np.round(times * 1e6).astype(np.int64)).cast(pl.Datetime("us", "UTC"))


def _examination(length: int) -> Grid:
    return np.arange(1.0, length + 1) ** -0.8


def _clicks(attractiveness: Grid, rng: np.random.Generator) -> NDArray[np.bool_]:
    curve = np.broadcast_to(_examination(attractiveness.shape[1]), attractiveness.shape)
    return browse("pbm", Pages(attractiveness, attractiveness, curve), rng).click


@dataclass(frozen=True, eq=False, repr=False)
class NewsSimulation:
    """A simulated log of the news site, and the truth behind it."""

    site: NewsSite
    table: pl.DataFrame
    """The log, a row per shown result, in the order of `log`."""
    page_truth: pl.DataFrame
    """`page`, `query`, `time` and `freshness_weight` of each page."""
    utility: Grid
    """Per row of the log, as are the next two."""
    relevance: Grid
    freshness: Grid

    @cached_property
    def log(self) -> ClickLog:
        return ClickLog.from_clean_table(self.table)

    @cached_property
    def documents(self) -> pl.DataFrame:
        """The articles published before the log ends."""
        return self.site.documents.filter(pl.col("published").dt.epoch("s") < self.end)

    @property
    def end(self) -> float:
        return self.site.end

    @property
    def attractiveness(self) -> Grid:
        return attractiveness_of(self.utility)

    @property
    def examination(self) -> dict[str, Grid]:
        return {"": _examination(int(self.log.position.max(initial=0)))}

    def labels(self, pages: NDArray[np.bool_] | None = None) -> pl.DataFrame:
        """Grades from 0 to 4 for the true utility, relevance and freshness of what the pages showed."""
        truth = {"label": self.utility, "relevance_label": self.relevance, "freshness_label": self.freshness}
        grades = {name: np.minimum(np.floor(5 * values), 4) for name, values in truth.items()}
        labels = self.table.select("page", "doc").with_columns(**grades)
        return labels if pages is None else labels.filter(self.log.per_row(pages))

    def __repr__(self) -> str:
        return f"NewsSimulation({self.page_truth.height:,} pages, {len(self.site.queries):,} queries)"


def simulate_news(
    pages: int = 20_000,
    queries: int = 120,
    *,
    days: float = 14,
    future_days: float = 2,
    page_length: int = 10,
    shuffle_share: float = 0.1,
    users: int = 2000,
    seed: int = 0,
) -> NewsSimulation:
    """Simulate a news site's log. The site depends only on `queries`, the days and the seed."""
    if not (pages >= 0 and users >= 0 and 1 <= page_length <= _ARCHIVE + _LATEST and 0 <= shuffle_share <= 1):
        raise InputError(
            f"Give pages and users of at least 0, a page_length from 1 to {_ARCHIVE + _LATEST} "
            "and a shuffle_share from 0 to 1."
        )
    if pages * (_ARCHIVE + _LATEST) > MAX_CELLS:
        raise LimitError(f"A simulated news log has at most {MAX_CELLS // (_ARCHIVE + _LATEST):,} pages.")
    site, rng = NewsSite(queries, days, future_days, seed), np.random.default_rng([seed, 1])
    query, time = _draw_searches(site, pages, rng)
    rows, score = np.zeros((pages, page_length), np.int64), np.zeros((pages, page_length))
    weight = np.zeros(pages)
    by_query = np.split(
        np.argsort(query, kind="stable"), np.cumsum(np.bincount(query, minlength=queries))[:-1]
    )
    for code, own in enumerate(track(by_query, "Simulating pages")):
        found, scores = site.candidates(code, time[own])
        scores += 0.6 * rng.standard_normal(scores.shape)
        best = np.argsort(-scores, axis=1)[:, :page_length]
        rows[own], score[own] = np.take_along_axis(found, best, 1), np.take_along_axis(scores, best, 1)
        weight[own] = site.weights(code, time[own])

    shuffled = rng.random(pages) < shuffle_share
    # Gaps in a short page stay at its end.
    order = np.where(
        shuffled[:, None] & np.isfinite(score), rng.random(score.shape), np.arange(page_length) + 1.0
    )
    order = np.argsort(order, axis=1)
    rows, score = np.take_along_axis(rows, order, 1), np.take_along_axis(score, order, 1)
    truth = site.blend(rows, time[:, None], weight[:, None])
    shown = np.isfinite(score)
    page, slot = np.nonzero(shown)
    heads = pl.DataFrame(
        {
            "page": np.arange(pages).astype(str),
            "query": pl.Series(site.queries).gather(query),
            "time": _datetimes(time),
        }
    )
    table = heads.with_columns(
        **({"user": "u" + pl.Series(rng.integers(users, size=pages)).cast(pl.String)} if users else {}),
        **({"randomized": shuffled} if shuffle_share else {}),
    )[page].with_columns(
        doc=site.documents["doc"].gather(rows[shown]),
        position=(slot + 1).astype(np.int32),
        click=_clicks(attractiveness_of(truth[0]), rng)[shown].view(np.uint8),
        score=score[shown].round(3),
        engine_rank=(order[shown] + 1).astype(np.int32),
    )
    first = ["page", "query", "doc", "position", "click"]
    page_truth = heads.with_columns(freshness_weight=weight)
    return NewsSimulation(
        site, table.select(*first, pl.exclude(first)), page_truth, *(each[shown] for each in truth)
    )


def _draw_searches(site: NewsSite, pages: int, rng: np.random.Generator) -> tuple[np.ndarray, Grid]:
    """The query and the time of each page, in time order."""
    edges = np.linspace(site.start, site.end, int((site.end - site.start) / HOUR) + 2)
    rates = site.search_rates(edges[:-1]) * (1.3 - np.cos(2 * np.pi * (edges[:-1] / DAY - 0.15)))
    query, hour = np.divmod(rng.choice(rates.size, pages, p=rates.ravel() / rates.sum()), rates.shape[1])
    time = (edges[hour] + rng.random(pages) * (edges[1] - edges[0])).round(3)
    order = np.argsort(time, kind="stable")
    return query[order], time[order]

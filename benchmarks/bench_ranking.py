"""Fitting JRFL beside scikit-learn's LinearSVC, and ranking pages and tables, on the simulated news site."""

import time
from collections.abc import Iterator

import numpy as np
import polars as pl
from sklearn.svm import LinearSVC

import clickwise
from benchmarks.harness import CACHE, Result, best_time, time_command
from clickwise.features.training import fit_features
from clickwise.pipeline.model import Model
from clickwise.pipeline.ranker_model import lists_of
from clickwise.pipeline.ranker_sample import Sample
from clickwise.ranking.linear import fit_jrfl
from clickwise.ranking.lists import Feedback, Lists, Pairs, label_pairs
from clickwise.ranking.scaling import Scaler
from clickwise.simulation.news import NewsSimulation


def training_pairs(news: NewsSimulation, count: int) -> tuple[Lists, Feedback]:
    """The site's first `count` pairs of a click over a skip, with the pages that they come from."""
    log = news.log
    lists = lists_of(fit_features(log, documents=news.documents)[1])
    sample = Sample(log, lists, np.zeros(log.n_pages), {})
    better, worse = label_pairs(log.click * 1.0, log.starts, most=len(log) * 10)
    examination = news.examination[""][log.position - 1]
    kept = np.random.default_rng(0).random(len(better)) < examination[worse] / examination[better]
    pairs = Pairs(better[kept][:count], worse[kept][:count])
    assert len(pairs.better) == count
    lists = sample.select(np.arange(log.n_pages) <= lists.list_of_row[pairs.better[-1]]).lists
    rows = len(lists.values)
    return lists, Feedback(log.click[:rows] * 1.0, examination[:rows], np.ones(len(lists)), lambda: pairs)


def jrfl(news: NewsSimulation, count: int) -> Iterator[Result]:
    lists, feedback = training_pairs(news, count)
    better, worse = feedback.pairs(lists)
    x = Scaler.fit(lists.values, lists.features, [True] * len(lists.features)).apply(
        lists.values, lists.features
    )
    side = np.resize([1.0, -1.0], count)
    differences = (x[better] - x[worse]) * side[:, None]
    # The loss and the cost per pair are those of JRFL.
    svm = LinearSVC(C=0.0005, fit_intercept=False)
    peer = best_time(lambda: svm.fit(differences, side), 2)
    label = f"{count:,} pairs, {x.shape[1]} result and {len(lists.query_features)} query features"
    for job, starts in (("library: fit jrfl, one start", 1), ("library: fit jrfl, three starts", 3)):
        seconds = best_time(lambda starts=starts: fit_jrfl(lists, feedback, starts=starts), 2)
        yield Result(job, label, seconds, None, "one LinearSVC fit", peer)


def pages(news: NewsSimulation, reranker: clickwise.Reranker, name: str) -> Iterator[Result]:
    rng, known = np.random.default_rng(0), news.documents
    heads = news.log.pages.tail(300).select("query", "user").rows()
    shapes = {
        "100 known documents": (100, ["doc"]),
        "100 known documents, no user": (100, ["doc"]),
        "1,000 known documents": (1_000, ["doc"]),
        "100 new documents, with text": (100, ["doc", "title", "text", "published"]),
    }
    for label, (count, fields) in shapes.items() if name == "aspects" else list(shapes.items())[:1]:
        times = []
        for number, (query, user) in enumerate(heads):
            rows = known[rng.choice(known.height, count, replace=False)].select(fields)
            if "text" in fields:
                rows = rows.with_columns(pl.col("doc", "text") + f" {number}")
            candidates = rows.with_columns(score=np.sort(rng.random(count))[::-1]).to_dicts()
            start = time.perf_counter()
            reranker.rank(query, candidates, user=None if "no user" in label else user)
            times.append(time.perf_counter() - start)
        median, slow = np.quantile(times[20:], [0.5, 0.99])
        yield Result(f"library: rank with {name}", label, median, note=f"median; p99 {slow * 1e3:.2f} ms")


def tables(news: NewsSimulation, model: Model) -> Iterator[Result]:
    model.save(CACHE / "ranker.clickwise")
    for count in (10_000, 100_000):
        news.table.head(10 * count).drop("click").write_parquet(CACHE / "candidates.parquet")
        flags = ["--model", CACHE / "ranker.clickwise", "-o", CACHE / "ranked.parquet"]
        yield Result(
            "`rerank`", f"{count:,} pages", *time_command("rerank", CACHE / "candidates.parquet", *flags)
        )


def run() -> Iterator[Result]:
    CACHE.mkdir(parents=True, exist_ok=True)
    small, large = clickwise.simulate_news(24_000), clickwise.simulate_news(220_000)
    yield from jrfl(small, 90_000)
    yield from jrfl(large, 900_000)
    # This site's users are all alike, so its rankers drop the personal features unless given a history.
    history = small.table.filter(click=1).select("user", "doc", "time").head(100)
    for name in ("aspects", "ensemble"):
        ranker = clickwise.train_ranker(
            small.log, ranker=name, documents=small.documents, history=history, compare=False
        ).ranker
        yield from pages(small, clickwise.Reranker(ranker), f"{name} and personal features")
    for name in ("jrfl", "lambdamart", "aspects"):
        ranker = clickwise.train_ranker(
            small.log, ranker=name, documents=small.documents, compare=False
        ).ranker
        yield from pages(small, clickwise.Reranker(ranker), name)
    yield from tables(large, Model(clickwise.click_model("gctr").fit(small.log), ranker=ranker))

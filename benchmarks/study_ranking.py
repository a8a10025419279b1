"""The figures of docs/ranking.md: `python -m benchmarks.study_ranking [STUDY...]`.

The studies are news, long_news, sample, ranklens and noise. Settings were chosen on news sites with seeds
above 100, and on the first 7,840 lists of RankLens.
"""

import sys
import tempfile
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

import clickwise
from benchmarks.harness import DATA
from clickwise.clicks.bias.estimate import estimate_bias
from clickwise.data.log import ClickLog
from clickwise.evaluation.lists import order_by_score
from clickwise.evaluation.metrics import ndcg
from clickwise.evaluation.significance import mean_estimate
from clickwise.features.training import fit_features
from clickwise.pipeline.ranker_model import identities_of, lists_of
from clickwise.pipeline.ranker_sample import Sample
from clickwise.ranking.aspect_model import AspectModel
from clickwise.ranking.lists import total
from clickwise.ranking.names import FRESHNESS, RANKER_NAMES
from clickwise.ranking.registry import fit_ranker
from clickwise.ranking.temporal import Temporal

Rows = Iterator[dict[str, Any]]
SEEDS = (0, 1, 2)
RANKLENS_TRAINING = 7_840


def ndcg_at_10(log: ClickLog, labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
    return ndcg(labels[order_by_score(scores, log.starts)], log.starts, 10)


def news_site(pages: int, seed: int, rankers: tuple[str, ...]) -> Rows:
    """Rankers learn from the first 80% of the pages, and are scored against the truth on the rest."""
    news = clickwise.simulate_news(pages, seed=seed)
    log, early = news.log, np.arange(pages) < 0.8 * pages
    lists = lists_of(fit_features(log, documents=news.documents)[1], identities_of(log))
    every = Sample(log, lists, np.zeros(pages), {})
    train, test = every.select(early), every.select(~early)
    truth, weight = (
        news.attractiveness[log.per_row(~early)],
        news.page_truth["freshness_weight"].filter(~early),
    )
    curves = estimate_bias(train.log)
    train = train.select(np.add.reduceat(train.log.click, train.log.starts[:-1]) > 0)

    def row(name: str, ranker: Any) -> dict[str, Any]:
        found = {"ranker": name, "nDCG": ndcg_at_10(test.log, truth, total(ranker.parts(test.lists))).mean()}
        if isinstance(ranker, AspectModel) and name != "ranksvm":
            share = ranker.shares(test.lists)[FRESHNESS]
            both = pl.DataFrame({"query": test.log.page_query, "learned": share, "true": weight})
            for unit, table in (("query", both.group_by("query").mean()), ("page", both)):
                found[f"r by {unit}"] = table.select(pl.corr("learned", "true")).item()
        if getattr(ranker, "trace", None):
            starts = pl.DataFrame(ranker.trace).group_by("start")
            ends = starts.agg(pl.last("objective"))["objective"]
            found["starts differ, ppm"] = 1e6 * (ends.max() / ends.min() - 1)
            found["rises"] = starts.agg((pl.col("objective").diff() > 0).sum())["objective"].sum()
        return found

    for name in rankers:
        yield row(name, fit_ranker(name, train.lists, train.feedback(curves)))
    if "time_prior" in rankers:
        yield row(
            "jrfl, skip pairs", fit_ranker("jrfl", train.lists, train.feedback(curves, skip_pairs=True))
        )
        decays = (
            row("best decay, in hindsight", Temporal("time_prior", {"rate": rate}))
            for rate in np.geomspace(1e-4, 100, 40)
        )
        yield max(decays, key=lambda found: found["nDCG"])


def over_seeds(pages: int, rankers: tuple[str, ...]) -> Rows:
    rows = pl.DataFrame([row for seed in SEEDS for row in news_site(pages, seed, rankers)])
    least = pl.min("r by query").alias("least r by query")
    return rows.group_by("ranker", maintain_order=True).agg(pl.all().mean(), least).iter_rows(named=True)


def news() -> Rows:
    return over_seeds(20_000, RANKER_NAMES[1:])


def long_news() -> Rows:
    return over_seeds(60_000, ("aspects", "jrfl"))


def sample() -> Rows:
    """What a smaller sample costs: fewer pages to learn from, or fewer for the click history as well."""
    site = clickwise.simulate_news(100_000, users=0)
    early = np.arange(site.log.n_pages) < 96_000
    test, truth = site.log.select_pages(~early), site.attractiveness[site.log.per_row(~early)]
    documents = site.documents.select("doc", "published", "source")
    luck = np.random.default_rng(0).random(len(early))
    for share, rows in ((1, 500_000), (1, 100_000), (1, 20_000), (0.25, 500_000), (0.05, 500_000)):
        log = site.log.select_pages(early & (luck < share))
        done = clickwise.train_ranker(
            log, ranker="aspects", documents=documents, sample_rows=rows, compare=False
        )
        scores = clickwise.Reranker(done.ranker).replay(test)["rerank_score"].to_numpy()
        yield {
            "pages given": log.n_pages,
            "pages trained on": done.summary()["trained_pages"],
            "nDCG": ndcg_at_10(test, truth, scores).mean(),
            "engine": ndcg_at_10(test, truth, -test.table["engine_rank"].to_numpy()).mean(),
        }


def ranklens() -> Rows:
    """Default `learn`, through its model file. Lists with no like have no nDCG, and are left out."""
    log = clickwise.read_log(DATA / "ranklens" / "events.jsonl.gz")
    early = np.arange(log.n_pages) < RANKLENS_TRAINING
    train, test = log.select_pages(early), log.select_pages(~early)
    with tempfile.TemporaryDirectory() as folder:
        clickwise.learn(train, folder)
        reranker = clickwise.Reranker(folder)
    shown, clicks = (np.bincount(train.pair, each, log.pairs.height) for each in (None, train.click))
    orders = {
        "shown order": -test.position,
        "smoothed click rate": ((clicks + 10 * train.click.mean()) / (shown + 10))[test.pair],
        f"{reranker.name}, model file alone": reranker.score_log(test)["rerank_score"].to_numpy(),
        f"{reranker.name}, seeing earlier clicks": reranker.replay(test)["rerank_score"].to_numpy(),
    }
    for name in ("aspects", "lambdamart"):
        if name != reranker.name:
            other = clickwise.Reranker(clickwise.train_ranker(train, ranker=name, compare=False).ranker)
            orders[f"named {name}, model file alone"] = other.score_log(test)["rerank_score"].to_numpy()
            orders[f"named {name}, seeing earlier clicks"] = other.replay(test)["rerank_score"].to_numpy()
    liked = np.add.reduceat(test.click, test.starts[:-1]) > 0
    values = {name: ndcg_at_10(test, test.click, scores)[liked] for name, scores in orders.items()}
    base = values["smoothed click rate"]
    for name, value in values.items():
        gain = mean_estimate(100 * (value - base) / base.mean())
        yield {
            "order": name,
            "nDCG@10": value.mean(),
            "gain, %": gain.value,
            "low": gain.low,
            "high": gain.high,
        }


def noise() -> Rows:
    """How often `auto` ships a ranker when clicks depend on position alone."""
    for shuffled in (0.0, 0.1):
        shipped = []
        for seed in range(15):
            site = clickwise.simulate_news(2_000, 30, shuffle_share=shuffled, users=0, seed=seed)
            clicks = np.random.default_rng(seed).random(len(site.log)) < 0.4 * site.log.position**-0.8
            done = clickwise.train_ranker(
                site.log.with_clicks(clicks), documents=site.documents.drop("title", "text", "url")
            )
            shipped.append(done.ranker.name != "engine")
        yield {"shuffled share": shuffled, "logs": len(shipped), "rankers shipped": sum(shipped)}


if __name__ == "__main__":
    studies = {study.__name__: study for study in (news, long_news, sample, ranklens, noise)}
    pl.Config(
        tbl_rows=-1,
        tbl_cols=-1,
        tbl_width_chars=160,
        fmt_str_lengths=50,
        float_precision=4,
        tbl_formatting="MARKDOWN",
        tbl_hide_column_data_types=True,
        tbl_hide_dataframe_shape=True,
    )
    for name in sys.argv[1:] or studies:
        print(f"\n{name}\n{pl.DataFrame(list(studies[name]()))}", flush=True)

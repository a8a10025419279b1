"""Rankers that learn from simulated clicks, judged on the TREC Microblog 2011 and 2012 labels.

Each fold's queries are ranked by models that saw only the other folds' clicks, on the top 30 results.
"""

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta

import numpy as np
import polars as pl

from benchmarks.harness import DATA
from clickwise.data.log import ClickLog
from clickwise.data.read import read_log
from clickwise.pipeline.ranker_training import train_ranker
from clickwise.pipeline.reranker import Reranker

FOLDS = 5
OF_2011 = pl.col("page").cast(pl.Int32) <= 50
LEARNERS = (
    "aspects",
    "jrfl",
    "ranksvm",
    "lambdamart",
    "demotion",
    "time_prior",
    "query_rate",
    "time_density",
)
DECAYS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5)
"""Per day of age, taken off the engine's log-likelihood."""


@dataclass(frozen=True)
class Traffic:
    """Users look at position k with chance 1/k, and click what they look at with one of two chances."""

    pages: int = 50
    depth: int = 30
    relevant: float = 0.8
    irrelevant: float = 0.1
    shuffled: float = 0.2
    hours: float = 1.0
    """A query's pages are spread over this long, from the moment of its topic."""


def read_candidates() -> pl.DataFrame:
    """One page for each topic that has a relevant candidate, in the engine's order."""
    table = pl.read_parquet(DATA / "microblog" / "candidates.parquet")
    return (
        table.rename({"query_id": "page", "query_time": "time"})
        .filter(pl.col("label").max().over("page") > 0)
        .sort("page", "score", descending=[False, True], maintain_order=True)
        .with_columns(position=pl.int_range(1, pl.len() + 1).over("page"))
    )


def stretched(candidates: pl.DataFrame, factor: float) -> pl.DataFrame:
    """The same candidates with every age multiplied."""
    age = (pl.col("time") - pl.col("published")).dt.total_microseconds().clip(0)
    return candidates.with_columns(published=pl.col("time") - pl.duration(microseconds=age * factor))


def simulate_clicks(candidates: pl.DataFrame, traffic: Traffic, seed: int) -> ClickLog:
    rng = np.random.default_rng(seed)
    visits = (
        candidates.select("page")
        .unique(maintain_order=True)
        .join(pl.select(visit=pl.int_range(traffic.pages)), how="cross", maintain_order="left_right")
    )
    visits = visits.with_columns(
        randomized=rng.random(visits.height) < traffic.shuffled,
        delay=pl.Series(rng.random(visits.height)) * timedelta(hours=traffic.hours),
    )
    top = candidates.filter(pl.col("position") <= traffic.depth).rename({"position": "engine_rank"})
    rows = visits.join(top, on="page", maintain_order="left_right").with_columns(
        page=pl.format("{}-{}", "page", "visit"), time=pl.col("time") + pl.col("delay")
    )
    place = pl.when("randomized").then(pl.Series(rng.random(rows.height))).otherwise("engine_rank")
    rows = rows.with_columns(place=place).with_columns(position=pl.col("place").rank("ordinal").over("page"))
    chance = np.where(rows["label"] > 0, traffic.relevant, traffic.irrelevant) / rows["position"].to_numpy()
    rows = rows.with_columns(click=rng.random(rows.height) < chance).drop("label", "visit", "delay", "place")
    return read_log(rows)


def precision(candidates: pl.DataFrame, score: pl.Expr | pl.Series) -> pl.DataFrame:
    """Average precision over the candidates, and precision at 30, of each page."""
    ranked = candidates.with_columns(by=score).sort("page", "by", "position", descending=[False, True, False])
    hit = pl.col("label") > 0
    at_hits = (hit.cum_sum() / pl.int_range(1, pl.len() + 1)).filter(hit)
    return ranked.group_by("page", maintain_order=True).agg(ap=at_hits.mean(), p30=hit.head(30).sum() / 30)


def folds_of(candidates: pl.DataFrame, seed: int) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
    topics = np.random.default_rng(seed).permutation(candidates["page"].unique().sort().to_list())
    for fold in range(FOLDS):
        held_out = pl.col("page").is_in(topics[fold::FOLDS].tolist())
        yield candidates.filter(~held_out), candidates.filter(held_out)


def cross_validate(
    splits: Sequence[tuple[pl.DataFrame, pl.DataFrame]], ranker: str, traffic: Traffic, seed: int
) -> pl.DataFrame:
    measured = []
    for train, test in splits:
        log = simulate_clicks(train, traffic, seed)
        reranker = Reranker(train_ranker(log, ranker=ranker, compare=False, seed=seed).ranker)
        measured.append(precision(test, reranker.rerank(test.drop("label"))["rerank_score"]))
    return pl.concat(measured)


def line(name: str, measured: pl.DataFrame, candidates: pl.DataFrame) -> str:
    """A table row. The interval of the gain is a 95% one, paired by query."""
    engine = precision(candidates, pl.col("score")).select("page", engine="ap")
    gain = measured.join(engine, on="page").select(pl.col("ap") - pl.col("engine")).to_series().to_numpy()
    margin = 1.96 * gain.std(ddof=1) / np.sqrt(len(gain))
    ap, p30 = measured.select("ap", "p30").mean().row(0)
    return f"| {name} | {ap:.3f} | {gain.mean():+.3f} ± {margin:.3f} | {p30:.3f} |"


def rankers(candidates: pl.DataFrame, seed: int) -> Iterator[str]:
    age = (pl.col("time") - pl.col("published")).dt.total_seconds().clip(0) / 86_400
    yield line("the engine", precision(candidates, pl.col("score")), candidates)
    for rate in DECAYS:
        yield line(
            f"fixed decay, {rate} a day", precision(candidates, pl.col("score") - rate * age), candidates
        )
    splits = list(folds_of(candidates, seed))
    for name in LEARNERS:
        measured = cross_validate(splits, name, Traffic(), seed)
        yield line(f"`{name}`", measured, candidates)
        for year, topics in {2011: OF_2011, 2012: ~OF_2011}.items() if name == "aspects" else ():
            yield line(f"`{name}`, the {year} topics alone", measured.filter(topics), candidates)


def users(candidates: pl.DataFrame, seed: int) -> Iterator[str]:
    splits = list(folds_of(candidates, seed))
    for name, traffic in {
        "no page is shuffled": Traffic(shuffled=0),
        "every page is shuffled": Traffic(shuffled=1),
        "all of a query's pages at one moment": Traffic(hours=0),
        "noisier clicks: 0.6 against 0.2": Traffic(relevant=0.6, irrelevant=0.2),
        "cleaner clicks: 0.95 against 0.02": Traffic(relevant=0.95, irrelevant=0.02),
        "10 pages a query": Traffic(pages=10),
        "10 results a page": Traffic(depth=10),
    }.items():
        yield line(name, cross_validate(splits, "aspects", traffic, seed), candidates)


def years(candidates: pl.DataFrame, seed: int) -> Iterator[str]:
    folds = list(folds_of(candidates, seed))
    cases = {"learn on 2011, rank 2012": [(candidates.filter(OF_2011), candidates.filter(~OF_2011))]}
    for factor in (4, 20):
        cases[f"ages × {factor} when ranking"] = [(train, stretched(test, factor)) for train, test in folds]
        cases[f"ages × {factor} throughout"] = [
            (stretched(train, factor), stretched(test, factor)) for train, test in folds
        ]
    for name, splits in cases.items():
        yield line(name, cross_validate(splits, "aspects", Traffic(), seed), candidates)


def main() -> None:
    parts = {part.__name__: part for part in (rankers, users, years)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    candidates = read_candidates()
    for name in [arguments.part] if arguments.part else parts:
        print(f"\n| {name} | MAP | Over the engine | P@30 |\n|---|---|---|---|")
        for row in parts[name](candidates, arguments.seed):
            print(row, flush=True)


if __name__ == "__main__":
    main()

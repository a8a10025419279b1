"""`bias`, `flips` and `evaluate`, each beside the job's usual form in pandas or beside ir-measures."""

from collections.abc import Iterator
from functools import partial

import ir_measures
import numpy as np
import pandas as pd
import polars as pl

import clickwise
from benchmarks.harness import CACHE, Result, best_time, time_command
from clickwise.simulation.site import Simulation

SHAPES = {
    "100,000 pages, 2,000 queries": {"pages": 100_000, "queries": 2_000},
    "1M pages, nearly all queries unique": {"pages": 1_000_000, "queries": 600_000, "zipf": 0},
    "1M pages, one query": {"pages": 1_000_000, "queries": 1},
    "50,000 pages of 200 results": {"pages": 50_000, "queries": 1_000, "page_length": 200},
}


def pandas_chain(rows: pd.DataFrame) -> pd.Series:
    """The adjacent chain, without intervals."""
    rates = rows.groupby(["query", "doc", "position"], as_index=False)["click"].mean()
    both = rates.merge(rates.assign(position=rates["position"] - 1), on=["query", "doc", "position"])
    sums = both.groupby("position")[["click_x", "click_y"]].sum()
    return (sums["click_y"] / sums["click_x"]).cumprod()


def pandas_flip_counts(rows: pd.DataFrame) -> pd.Series:
    """The four events of every two neighbours: only the first step of `flips`."""
    below = rows.groupby("page")[["doc", "click"]].shift(-1).add_prefix("lower_")
    return rows.join(below).groupby(["query", "position", "doc", "lower_doc", "click", "lower_click"]).size()


def pandas_ips(rows: pd.DataFrame, run: pd.DataFrame) -> float:
    """IPS alone, with a known curve and no interval."""
    rank = rows.merge(run, on=["query", "doc"], how="left").groupby("page")["score"].rank(ascending=False)
    return (rows["click"] * rows["position"] / rank).sum() / rows["page"].nunique()


def run_of(site: Simulation) -> pl.DataFrame:
    return site.truth.select("query", "doc", score="attractiveness")


def labels_of(site: Simulation) -> pl.DataFrame:
    return site.truth.select("query", "doc", label=(4 * pl.col("attractiveness")).cast(pl.Int64))


def commands() -> Iterator[Result]:
    site = clickwise.simulate(1_020_000, 20_000, flip_share=0.05, shuffle_share=0.05, days=30, users=100_000)
    label, log, model = (
        "1M pages, 20,000 queries",
        CACHE / "experiments.parquet",
        CACHE / "experiments.clickwise",
    )
    site.table.slice(200_000).write_parquet(log)
    run_of(site).write_parquet(run := CACHE / "experiments-run.parquet")
    labels_of(site).write_parquet(labels := CACHE / "experiments-labels.parquet")
    clickwise.learn(site.table.head(200_000), ranker="aspects", click_model="ubm").model.save(model)
    chain = "pandas adjacent chain", best_time(lambda: pandas_chain(pd.read_parquet(log)), 1)
    counts = "pandas, counting only", best_time(lambda: pandas_flip_counts(pd.read_parquet(log)), 1)
    ips = "pandas, IPS only", best_time(lambda: pandas_ips(pd.read_parquet(log), pd.read_parquet(run)), 1)
    jobs = {
        "bias": ([], chain),
        "flips": ([], counts),
        "evaluate --run": ([run], ips),
        "evaluate --labels": ([labels, "--run", run], ips),
        "evaluate --model": ([model], ips),
    }
    for job, (files, baseline) in jobs.items():
        yield Result(f"`{job}`", label, *time_command(*job.split(), *files, log, "--json"), *baseline)


def metrics() -> Result:
    site = clickwise.simulate(50_000, 50_000, zipf=0, candidates=10)
    log, run, labels = site.log, run_of(site), labels_of(site)
    measures = [ir_measures.parse_measure(name) for name in ("nDCG@10", "AP", "RR", "P@5", "P@10")]
    tables = (
        labels.select(query_id="query", doc_id="doc", relevance="label").to_pandas(),
        run.select("score", query_id="query", doc_id="doc").to_pandas(),
    )
    peer = best_time(lambda: ir_measures.calc_aggregate(measures, *tables), 1)
    unclicked = log.with_clicks(np.zeros(len(log)))
    seconds = best_time(lambda: clickwise.evaluate(unclicked, run=run, labels=labels))
    note = "two rankings and their paired tests, against one ranking"
    return Result("library: evaluate by labels", "50,000 pages", seconds, None, "ir-measures", peer, note)


def run() -> Iterator[Result]:
    yield from commands()
    yield metrics()
    for label, shape in SHAPES.items():
        site = clickwise.simulate(**shape)
        log, ranking = site.log, run_of(site)
        jobs = {
            "bias": clickwise.bias,
            "flips": clickwise.flips,
            "evaluate": partial(clickwise.evaluate, run=ranking),
        }
        for name, job in jobs.items():
            yield Result(f"library: {name}", label, best_time(partial(job, log), 1))

"""Logs larger than memory, Spark, and daily updates. It needs 15 GB of disk and about half an hour."""

import importlib.util
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import clickwise
from benchmarks.harness import CACHE, Result, time_command
from clickwise.clicks.models.sharded import fit_shards

PAGES_A_DAY, QUERIES, DAYS = 1_000_000, 200_000, 20
HALF = DAYS // 2
BUDGET = ("--memory", "4GB")


def day(number: int) -> Path:
    path = CACHE / "days" / f"{number:02}.parquet"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        clickwise.simulate(PAGES_A_DAY, QUERIES, behaviour="dbn", days=1, period=number).table.write_parquet(
            path
        )
    return path


def days(count: int) -> list[Path]:
    return [day(number) for number in range(count)]


def label(count: int) -> str:
    return f"{count}M pages, {QUERIES:,} queries"


def fit(count: int) -> tuple[float, float]:
    return time_command(
        "fit", *days(count), "--model", "dbn", "-o", CACHE / f"dbn-{count}.clickwise", *BUDGET
    )


def growth(job: str, small: tuple[float, float], large: tuple[float, float]) -> Iterator[Result]:
    yield Result(job, label(DAYS // 10), *small)
    yield Result(
        job, label(DAYS), *large, note=f"{large[0] / small[0]:.1f} times the time for 10 times the pages"
    )


def updates(full_seconds: float) -> Iterator[Result]:
    """Day 10 added to a model of 9 days, beside a fit of all 10. Both are scored on a later day."""
    fit(HALF - 1)
    earlier, updated, whole = (CACHE / f"dbn-{name}.clickwise" for name in (HALF - 1, "updated", HALF))
    seconds, peak = time_command("fit", day(HALF - 1), "--update", earlier, "-o", updated, *BUDGET)
    test = clickwise.read_log(day(HALF))
    ours, full = (clickwise.load_model(path).click_model.log_likelihood(test) for path in (updated, whole))
    note = f"held-out log-likelihood {ours:.5f}, full fit {full:.5f}"
    yield Result("`fit --update`", "1M pages onto 9M", seconds, peak, "full fit", full_seconds, note)


def on_spark(alone: float) -> Iterator[Result]:
    count = HALF
    command = ["fit", *days(count), "--model", "dbn", "-o", CACHE / "spark.clickwise", "--spark", "local[2]"]
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "clickwise", *command], check=True, capture_output=True)
    yield Result(
        "`fit dbn --spark local[2]`",
        label(count),
        time.perf_counter() - start,
        None,
        "one machine",
        alone,
    )


def steps() -> Iterator[Result]:
    """The costs from which a larger job can be sized."""
    start = time.perf_counter()
    log = clickwise.open_log(days(DAYS // 10), "4GB")
    yield Result("library: shard a log", label(DAYS // 10), time.perf_counter() - start)
    seconds = []
    for rounds in (2, 12):
        start = time.perf_counter()
        fit_shards(clickwise.click_model("dbn", tolerance=0, max_rounds=rounds), log)
        seconds.append(time.perf_counter() - start)
    yield Result("library: one round of dbn on shards", label(DAYS // 10), (seconds[1] - seconds[0]) / 10)


def run() -> Iterator[Result]:
    days(DAYS)
    yield from growth("`fit dbn --memory 4GB`", fit(DAYS // 10), fit(DAYS))
    learned = [
        time_command("learn", *days(count), "-o", CACHE / "learned", *BUDGET) for count in (DAYS // 10, DAYS)
    ]
    yield from growth("`learn --memory 4GB`", *learned)
    alone, peak = fit(HALF)
    yield Result("`fit dbn --memory 4GB`", label(HALF), alone, peak)
    yield from updates(alone)
    if importlib.util.find_spec("pyspark"):
        yield from on_spark(alone)
    yield from steps()

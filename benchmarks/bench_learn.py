"""`learn` and `demo` as commands, start-up included, beside 50 rounds of UBM's EM in plain NumPy."""

import os
import sys
import tempfile
from collections.abc import Iterator
from unittest import mock

import clickwise
from benchmarks.bench_fit import numpy_ubm
from benchmarks.harness import CACHE, DATA, Result, best_time, time_command, time_process

OUT = CACHE / "learned"
TARGET = "1M pages, 20,000 queries"
SHAPES = {
    "100,000 pages, 2,000 queries": {"pages": 100_000, "queries": 2_000},
    TARGET: {"pages": 1_000_000, "queries": 20_000},
    "300,000 pages, nearly all queries unique": {"pages": 300_000, "queries": 3_000_000, "zipf": 0},
    "300,000 pages, one query": {"pages": 300_000, "queries": 1},
    "15,000 pages of 200 results": {"pages": 15_000, "queries": 300, "page_length": 200},
}


def starting() -> Iterator[Result]:
    bare = min(time_process([sys.executable, "-c", "import typer"]) for _ in range(5))[0]
    helped = min(time_command("--help") for _ in range(5))
    yield Result("`--help`", "", *helped, "importing Typer", bare, "target 0.3 s")
    with tempfile.TemporaryDirectory() as empty, mock.patch.dict(os.environ, NUMBA_CACHE_DIR=empty):
        for when, target in (("no cached kernels", 60), ("kernels cached", 15)):
            yield Result("`demo`", when, *time_command("demo", "-o", OUT), note=f"target {target} s")


def learning(label: str, path: object) -> Result:
    log = clickwise.read_log(path)
    loop = best_time(lambda: numpy_ubm(log), 1)
    seconds, megabytes = time_command("learn", path, "-o", OUT)
    note = f"report of {(OUT / 'report.html').stat().st_size / 1000:.0f} kB"
    note += "; target 60 s and 2,000 MB" * (label == TARGET)
    return Result("`learn`", label, seconds, megabytes, "NumPy UBM alone", loop, note)


def run() -> Iterator[Result]:
    yield from starting()
    # Fills the usual cache of kernels, so that no row below pays for compiling.
    clickwise.learn(clickwise.simulate(2_000, behaviour="dbn").log)
    if (DATA / "yandex").is_dir():
        yield learning("Yandex, 42,357 pages", DATA / "yandex" / "train.parquet")
    for label, shape in SHAPES.items():
        clickwise.simulate(**shape, behaviour="dbn").table.write_parquet(CACHE / "learn.parquet")
        yield learning(label, CACHE / "learn.parquet")

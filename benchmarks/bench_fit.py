"""Fitting click models, beside CLAX and beside 50 rounds of EM in plain NumPy.

CLAX needs an environment of its own (`make .cache/clax`). Without one, its rows have no baseline.
"""

import json
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import clickwise
from benchmarks.harness import CACHE, DATA, ROOT, Result, best_time, time_command
from clickwise.data.log import ClickLog

CLAX_PYTHON = Path(os.environ.get("CLAX_PYTHON", ROOT / ".cache" / "clax" / "bin" / "python"))
MODELS = ("pbm", "ubm", "dbn", "ccm")
SHAPES = {
    "100,000 pages, 2,000 queries": {"pages": 100_000, "queries": 2_000},
    "1M pages, nearly all queries unique": {"pages": 1_000_000, "queries": 3_000_000, "zipf": 0},
    "1M pages, one query": {"pages": 1_000_000, "queries": 1},
    "50,000 pages of 200 results": {"pages": 50_000, "queries": 1_000, "page_length": 200},
}


def numpy_ubm(log: ClickLog) -> None:
    """The usual vectorised EM, for pages of one length."""
    depth = int(log.position.max())
    clicked = log.click.astype(bool)
    clicked_at = (log.position * clicked).reshape(-1, depth)
    last = np.maximum.accumulate(np.pad(clicked_at[:, :-1], ((0, 0), (1, 0))), axis=1).ravel()
    pair, slot = log.pair.astype(np.int64), (log.position - 1) * depth + last
    pair_rows, slot_rows = np.bincount(pair), np.bincount(slot)
    attractive, examined = np.full(len(pair_rows), 0.5), np.full(len(slot_rows), 0.5)
    for _ in range(50):
        a, x = attractive[pair], examined[slot]
        skipped = 1 - a * x
        attractive = (np.bincount(pair, np.where(clicked, 1, a * (1 - x) / skipped)) + 1) / (pair_rows + 2)
        examined = (np.bincount(slot, np.where(clicked, 1, x * (1 - a) / skipped)) + 1) / (slot_rows + 2)


def beside_clax(label: str, train: ClickLog, test: ClickLog) -> Iterator[Result]:
    arrays = {"pairs": train.pairs.height}
    for part, log in (("train", train), ("test", test)):
        arrays |= {f"{part}_pair": log.pair.reshape(-1, 10), f"{part}_click": log.click.reshape(-1, 10)}
    np.savez(CACHE / "clax.npz", **arrays)
    for name in MODELS:
        model = clickwise.click_model(name)
        result = Result(f"library: fit {name}", label, best_time(lambda model=model: model.fit(train)))
        result.note = f"held-out log-likelihood {model.log_likelihood(test):.4f}"
        if CLAX_PYTHON.exists():
            command = [CLAX_PYTHON, Path(__file__).with_name("clax_fit.py"), CACHE / "clax.npz", name]
            peer = json.loads(
                subprocess.run(command, check=True, capture_output=True).stdout.splitlines()[-1]
            )
            result.baseline, result.baseline_seconds = "CLAX", peer["seconds"]
            result.note += f", CLAX {peer['log_likelihood']:.4f}"
        yield result


def divided(log: ClickLog, training_pages: int) -> tuple[ClickLog, ClickLog]:
    first = np.arange(log.n_pages) < training_pages
    return log.select_pages(first), log.select_pages(~first)


def run() -> Iterator[Result]:
    if (DATA / "yandex").is_dir():
        both = clickwise.read_log([DATA / "yandex" / f"{part}.parquet" for part in ("train", "test")])
        train, test = divided(both, 42_357)
        yield from beside_clax("Yandex, 42,357 pages", train, test)
        loop, model = best_time(lambda: numpy_ubm(train)), clickwise.click_model("ubm")
        seconds = best_time(lambda: model.fit(train))
        yield Result("library: fit ubm", "Yandex, 42,357 pages", seconds, None, "NumPy UBM", loop)

    label, path = "1M pages, 20,000 queries", CACHE / "million.parquet"
    train, test = divided(clickwise.simulate(1_100_000, 20_000, behaviour="dbn").log, 1_000_000)
    yield from beside_clax(label, train, test)
    train.table.write_parquet(path)
    loop = best_time(lambda: numpy_ubm(train), 1)
    for name in ("pbm", "ubm", "dbn", "auto"):
        timings = (
            time_command("fit", path, "--model", name, "-o", CACHE / "fit.clickwise") for _ in range(2)
        )
        yield Result(f"`fit --model {name}`", label, *min(timings), "NumPy UBM", loop)

    for label, shape in SHAPES.items():
        log = clickwise.simulate(**shape).log
        loop = best_time(lambda log=log: numpy_ubm(log), 1)
        for name in ("ubm", "dbn"):
            seconds = best_time(lambda name=name, log=log: clickwise.click_model(name).fit(log), 1)
            yield Result(f"library: fit {name}", label, seconds, None, "NumPy UBM", loop)

"""How far updates fall behind a full fit: `python -m benchmarks.study_updates`."""

from collections.abc import Iterator

import numpy as np

import clickwise
from benchmarks.harness import DATA
from clickwise.data.log import ClickLog
from clickwise.data.splits import split, split_parts

DAYS = 20
MODELS = ("pbm", "ubm", "dbn", "ccm")


def logs() -> Iterator[tuple[str, ClickLog, ClickLog]]:
    for queries in (2_000, 50_000):
        train, test, _ = split(clickwise.simulate(130_000, queries, behaviour="dbn", days=DAYS, seed=11).log)
        yield f"Simulated, {queries:,} queries", train, test
    if (DATA / "yandex").is_dir():
        yield (
            "Yandex",
            *(clickwise.read_log(DATA / "yandex" / f"{name}.parquet") for name in ("train", "test")),
        )


def shortfall(name: str, train: ClickLog, test: ClickLog, updates: int) -> float:
    """The loss in held-out log-likelihood when the last parts of twenty come one by one."""
    first, *days = split_parts(train, [1 - updates / DAYS, *[1 / DAYS] * updates])
    model = clickwise.click_model(name).fit(first)
    for day in days:
        model = model.updated(day)
    return model.log_likelihood(test) / clickwise.click_model(name).fit(train).log_likelihood(test) - 1


if __name__ == "__main__":
    print(f"| Log | Updates | {' | '.join(MODELS)} |\n|---|--:|{'--:|' * len(MODELS)}")
    for label, train, test in logs():
        for updates in (1, 7, DAYS - 1):
            losses = np.array([shortfall(name, train, test, updates) for name in MODELS])
            print(f"| {label} | {updates} | {' | '.join(f'{loss:+.2%}' for loss in losses)} |", flush=True)

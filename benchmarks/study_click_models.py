"""The figures in docs/click-models.md and docs/judgments.md.

python -m benchmarks.study_click_models [yandex] [sparse] [judgments]
"""

import sys
from collections.abc import Iterator
from typing import Any

import polars as pl

import clickwise
from benchmarks.harness import DATA
from clickwise.data.splits import split

Rows = Iterator[dict[str, str]]
SEEDS = range(3)
BEHAVIOURS = ("pbm", "ubm", "dbn", "mixture")
JUDGED_LOGS: dict[str, dict[str, Any]] = {
    **{f"{name} users": {"behaviour": name} for name in ("cascade", *BEHAVIOURS)},
    "pbm users, fixed order": {"ranker_noise": 0},
}


def yandex() -> Rows:
    train, test = (DATA / "yandex" / f"{part}.parquet" for part in ("train", "test"))
    comparison = clickwise.compare(train, test, models=["auto", *clickwise.CLICK_MODELS])
    print(f"Split: {comparison.split}.\n")
    for row in comparison.models.to_dicts():
        yield {
            "Model": f"`{row['name']}`",
            "Log-likelihood": f"{row['log_likelihood']:.4f}",
            "Behind the best, 90% interval": f"{-row['high']:.4f} to {-row['low']:.4f}"
            * bool(row["difference"]),
            "Perplexity": f"{row['perplexity']:.4f}",
        }


def sparse() -> Rows:
    """About 4,000 queries with two or three pages each."""
    for behaviour in BEHAVIOURS:
        gains, chosen = [], []
        for seed in SEEDS:
            log = clickwise.simulate(13_000, 4_000, zipf=0, behaviour=behaviour, seed=seed).log
            train, test, _ = split(log, seed=seed)
            # The seed of the split above would leave `auto` no pages to hold out.
            auto = clickwise.fit(train, seed=seed + 1).click_model
            rivals = [clickwise.click_model("ubm", prior=prior).fit(train) for prior in (None, (1, 1))]
            gains.append([1 - auto.log_likelihood(test) / rival.log_likelihood(test) for rival in rivals])
            chosen.append(auto.name)
        learned, fixed = pl.DataFrame(gains, orient="row").mean().row(0)
        yield {
            "Simulated users": f"`{behaviour}`",
            "`auto` chose": ", ".join(dict.fromkeys(chosen)),
            "Gain over `ubm`": f"{learned:+.2%}",
            "Over `ubm --prior 1 1`": f"{fixed:+.2%}",
        }


def judgments() -> Rows:
    """12,000 pages over a long tail of 2,000 queries."""
    for label, settings in JUDGED_LOGS.items():
        runs = [_beside_truth(clickwise.simulate(12_000, 2_000, seed=seed, **settings)) for seed in SEEDS]
        means = pl.concat(runs).mean().row(0, named=True)
        yield {"Simulated log": label, **{name: f"{value:.2f}" for name, value in means.items()}}


def _beside_truth(simulation: Any) -> pl.DataFrame:
    """The intervals' coverage, and each estimate's mean rank correlation with the truth within a query."""
    rates = (
        simulation.table.with_columns(usual=pl.col("click").mean().over("position"))
        .group_by("doc")
        .agg(coec=pl.sum("click") / pl.sum("usual"), rate=pl.mean("click"))
    )
    table = clickwise.judge(simulation.log).table.join(simulation.truth, on="doc").join(rates, on="doc")
    estimates = {"relevance": "Judgments", "coec": "COEC", "rate": "Click rate"}
    correlations = table.group_by("query").agg(
        pl.corr(name, "attractiveness", method="spearman").fill_nan(0).alias(label)
        for name, label in estimates.items()
    )
    covered = table.select(Coverage=pl.col("attractiveness").is_between("low", "high").mean())
    return covered.hstack(correlations.drop("query").mean())


if __name__ == "__main__":
    studies = {study.__name__: study for study in (yandex, sparse, judgments)}
    for name in sys.argv[1:] or studies:
        print(f"\n## {name}\n")
        for number, row in enumerate(studies[name]()):
            if not number:
                print(f"| {' | '.join(row)} |\n|{'---|' * len(row)}")
            print(f"| {' | '.join(row.values())} |", flush=True)

"""The accuracy figures of docs/position-bias.md and docs/evaluation.md.

`python -m benchmarks.study_experiments [STUDY ...]` prints each study's table in Markdown.
"""

import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import polars as pl

import clickwise
from benchmarks.harness import DATA
from clickwise.clicks.bias.estimate import ESTIMATORS
from clickwise.data.log import ClickLog
from clickwise.evaluation.metrics import discount
from clickwise.simulation.site import Simulation

Rows = Iterator[Sequence[object]]
USERS = {
    "baseline": "unbiased",
    "blind": "blind",
    "examination": "pbm",
    "cascade": "cascade",
    "logistic": "logistic",
}
RISING = [1, 0.6, 0.45, 0.35, 0.3, 0.27, 0.25, 0.27, 0.33, 0.42]


def curve_error(found: np.ndarray, truth: np.ndarray) -> float:
    """The root mean square, below position 1."""
    return float(np.sqrt(np.mean((found - truth)[1:] ** 2)))


def flips() -> Rows:
    designs = {"Randomised flips": {"ranker_noise": 0, "flip_share": 0.5}, "Observed flips": {}}
    yield "Simulated users", *designs
    for hypothesis, behaviour in USERS.items():
        named = (
            sum(
                clickwise.flips(
                    clickwise.simulate(100_000, behaviour=behaviour, seed=seed, **design).log, models=False
                ).best
                == hypothesis
                for seed in range(10)
            )
            for design in designs.values()
        )
        yield f"`{hypothesis}`", *(f"{count} of 10" for count in named)


def yandex() -> Rows:
    study = clickwise.flips([DATA / "yandex" / f"{part}.parquet" for part in ("train", "test")])
    print(study.conclusion, study.by_rank.select("rank", "experiments", "best").rows(), file=sys.stderr)
    yield "Hypothesis or model", "Cross-entropy", f"Minus that of `{study.best}`", "Strict fit"
    for row in [*study.hypotheses.to_dicts(), *study.models.to_dicts()]:
        difference = "{difference:+.4f} ({low:+.4f} to {high:+.4f})".format(**row)
        strict = f"{row['strict']:.4f}" if row.get("strict") else ""
        yield (
            f"`{row['name']}`",
            f"{row['cross_entropy']:.4f}",
            difference * (row["name"] != study.best),
            strict,
        )
    yield "best possible", f"{study.best_possible:.4f}", "", ""


def estimators() -> Rows:
    sites = {
        "1/rank, 200 queries": {},
        "1/rank, 20,000 queries": {"queries": 20_000},
        "Rises again after position 7": {"examination": RISING},
    }
    yield "True curve", *(f"`{name}`" for name in ESTIMATORS), "`auto` ÷ chain"
    for label, settings in sites.items():
        errors = defaultdict(list)
        for seed in range(10):
            site = clickwise.simulate(100_000, seed=seed, **settings)
            for name in ESTIMATORS:
                found = clickwise.bias(site.log, estimator=name).curve.examination
                errors[name].append(curve_error(found, site.examination[""]))
        mean = {name: np.mean(each) for name, each in errors.items()}
        yield (
            label,
            *(f"{each:.4f}" for each in mean.values()),
            f"{mean['auto'] / mean['adjacent-chain']:.2f}",
        )


def bias_coverage() -> Rows:
    sites = {
        "Documents that moved": {},
        "The same, with a curve that rises again": {"examination": RISING},
        "A fixed order, 10% of pages shuffled": {"ranker_noise": 0, "shuffle_share": 0.1},
        "A fixed order, 50% of pages with a flip": {"ranker_noise": 0, "flip_share": 0.5},
    }
    yield "Log", "Covered"
    for label, settings in sites.items():
        covered = []
        for seed in range(100):
            site = clickwise.simulate(10_000, seed=seed, **settings)
            curve, truth = clickwise.bias(site.log).curve, site.examination[""]
            covered.append(((curve.low <= truth) & (truth <= curve.high))[1:])
        yield label, f"{np.mean(covered):.0%}"


def true_gain(site: Simulation, score: np.ndarray, by_page: bool, metric: str, depth: int = 10) -> float:
    """Per page, over the engine's order, of ordering by a `score` for each row of the site's truth."""
    truth, shown = site.truth["attractiveness"].to_numpy(), site.truth_row.reshape(-1, 10)
    if "engine_rank" in site.table.columns:
        shown = np.take_along_axis(shown, site.table["engine_rank"].to_numpy().reshape(-1, 10).argsort(1), 1)
    count = site.site.n_candidates
    offered = shown[:, :depth] if by_page else shown[:, :1] // count * count + np.arange(count)
    placed = np.take_along_axis(offered, np.argsort(-score[offered], axis=1), 1)[:, :depth]
    value = site.examination[""] if metric == "clicks" else discount(np.arange(1, 11))
    return float(((truth[placed] - truth[shown[:, :depth]]) @ value[:depth]).mean())


def evaluate_coverage() -> Rows:
    names = ("dr", "ips", "snips", "click-model", "replay", "replay-page")
    cases = {
        "Each page reordered": ({}, True, "clicks"),
        "The same, DCG": ({}, True, "dcg"),
        "The same, top 3 shuffled on 30% of pages": (
            {"shuffle_share": 0.3, "shuffle_top": 3},
            True,
            "clicks",
        ),
        "The same, every page shuffled": ({"shuffle_share": 1.0, "shuffle_top": 10}, True, "clicks"),
        "A run by query": ({"candidates": 10}, False, "clicks"),
        "The same, with results that were never shown": ({}, False, "clicks"),
    }
    yield "Ranking", *(f"`{name}`" for name in names)
    for label, (settings, by_page, metric) in cases.items():
        covered = defaultdict(list)
        for seed in range(200):
            site = clickwise.simulate(3_000, 30, seed=seed, **settings)
            noise = np.random.default_rng([seed, 1]).normal(0, 0.4, site.truth.height)
            score = np.log(site.truth["attractiveness"].to_numpy()) + noise
            run = site.table.select("page", "doc") if by_page else site.truth.select("query", "doc")
            run = run.with_columns(score=score[site.truth_row] if by_page else score)
            for row in clickwise.evaluate(site.log, run=run, metric=metric).by_clicks:
                depth = settings["shuffle_top"] if row.name.startswith("replay") else 10
                gain = true_gain(site, score, by_page, metric, depth)
                covered[row.name].append(row.difference_low <= gain <= row.difference_high)
        yield label, *(f"{np.mean(covered[name]):.0%}" if covered[name] else "" for name in names)


def _ranklens() -> tuple[ClickLog, pl.DataFrame]:
    """The log, and its rows with each film's `fame`: its TMDB votes, which owe nothing to the likes."""
    log = clickwise.read_log(DATA / "ranklens" / "events.jsonl.gz", randomized=True)
    rows = log.table.select("page", "user", "doc", "position", "click").join(
        log.documents.select("doc", fame="vote_cnt"), on="doc", how="left", maintain_order="left"
    )
    return log, rows.with_columns(pl.col("fame").fill_null(0))


def ranklens_bias() -> Rows:
    """Keep a showing more often where a ranker by fame would have put the film."""
    log, rows = _ranklens()
    answer = clickwise.bias(log).curve.examination
    print("From all the data:", answer.round(2), file=sys.stderr)
    wanted = rows.select(1 + 23 * pl.col("fame").rank(descending=True) / pl.len()).to_series().to_numpy()
    chance = np.exp(-0.5 * ((log.position - wanted) / 6) ** 2)
    curves = defaultdict(list)
    for seed in range(10):
        biased = clickwise.read_log(rows.filter(np.random.default_rng(seed).random(len(log)) < chance))
        for name in ESTIMATORS:
            study = clickwise.bias(biased, estimator=name)
            curves[f"`{name}`"].append(study.curve.examination)
        curves["raw click rate"].append((study.table["click_rate"] / study.table["click_rate"][0]).to_numpy())
    yield "Estimator", "Error", "Position 5", "Position 12", "Position 19", "Position 24"
    for name, found in ({"all the data": [answer]} | curves).items():
        error = np.mean([curve_error(each, answer) for each in found])
        yield (
            name,
            f"{error:.3f}" * bool(error),
            *(f"{each:.2f}" for each in np.mean(found, axis=0)[[4, 11, 18, 23]]),
        )


def ranklens_evaluate() -> Rows:
    """Keep the lists that happen to resemble a ranking by fame, and value the opposite ranking."""
    log, rows = _ranklens()
    run = rows.select("page", "doc", score=-pl.col("fame"))
    rows = rows.with_columns(likeness=-pl.corr("position", pl.col("fame").rank()).over("page"))
    biased = rows.filter(pl.col("likeness") > pl.col("likeness").median()).drop("fame", "likeness")
    yield "Log", "Estimator", "DCG@5 per list"
    for label, pages in (("All lists", log), ("Biased half", biased)):
        found = clickwise.evaluate(pages, run=run, metric="dcg@5").by_clicks
        for row in found:
            yield label, f"`{row.name}`", f"{row.value:.3f} ({row.low:.3f} to {row.high:.3f})"
        yield label, "the order shown", f"{found[0].logged:.3f}"


def print_table(rows: Iterable[Sequence[object]]) -> None:
    for number, row in enumerate(rows):
        print(
            f"| {' | '.join(map(str, row))} |" + f"\n|---{'|--:' * (len(row) - 1)}|" * (not number),
            flush=True,
        )
    print()


if __name__ == "__main__":
    every = (flips, yandex, estimators, bias_coverage, evaluate_coverage, ranklens_bias, ranklens_evaluate)
    studies = {study.__name__: study for study in every}
    for name in sys.argv[1:] or studies:
        print_table(studies[name]())

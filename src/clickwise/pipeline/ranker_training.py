"""Training rankers, choosing one, and checking it on pages that nothing before has seen."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Unpack

import numpy as np
import polars as pl

from clickwise.clicks.bias.estimate import estimate_bias
from clickwise.data.log import ClickLog
from clickwise.data.options import ReadOptions, Source
from clickwise.data.partitions import in_threads
from clickwise.data.read import read_documents, read_history, read_input, read_labels, read_log
from clickwise.data.splits import has_times
from clickwise.errors import InputError, check_choice
from clickwise.features.featurizer import Featurizer
from clickwise.features.training import fit_features
from clickwise.pipeline import ranker_sample as sampling
from clickwise.pipeline.ranker_check import FEWEST_PAGES, SHIPPING_LEVEL, Trial, served_pages
from clickwise.pipeline.ranker_features import without_idle_groups
from clickwise.pipeline.ranker_findings import describe
from clickwise.pipeline.ranker_model import TrainedRanker, identities_of, lists_of, pinned_rows
from clickwise.pipeline.ranker_sample import CHECK, CHOOSE, FIT, Curves, Sample
from clickwise.progress import step
from clickwise.ranking.cold_start import HISTORY_GROUPS, ColdStart, needs_cold_start
from clickwise.ranking.descent import one_blas_thread
from clickwise.ranking.ensemble import Ensemble
from clickwise.ranking.findings import Gain, RankerFindings
from clickwise.ranking.judged import Judged
from clickwise.ranking.lists import Feedback, Ranker
from clickwise.ranking.names import FEATURE_RANKERS, RANKER_NAMES, TEMPORAL_NAMES
from clickwise.ranking.registry import EngineOrder, fit_ranker

CONTEST_ROWS = 60_000
"""Every ranker learns from this many rows for the choice, and the chosen one from the whole sample."""
_TUNING_ROWS = 15_000
# In a log with a row per impression, a few rows share a time by chance and so look like pages.
_LEAST_REAL_PAGES = 0.01
# On a tie within chance the earlier one is chosen: these explain themselves best.
_PREFERENCE = RANKER_NAMES[2:]
_LINEAR, _TREES, _ENSEMBLE = "aspects", "lambdamart", "ensemble"
_ONE_STANDARD_ERROR = 0.68


@dataclass(frozen=True, eq=False, repr=False)
class RankerTraining:
    ranker: TrainedRanker
    findings: RankerFindings
    requested: str
    checked: tuple[ClickLog, np.ndarray] | None = None
    """The pages of the check by clicks, and the rank that the checked ranker gave each row."""

    @property
    def reason(self) -> str:
        return self.ranker.reason

    def summary(self) -> dict[str, Any]:
        found = self.findings
        checks = {name: gain._asdict() | {"against": name} for name, gain in found.checks.items()}
        return {
            "ranker": self.ranker.name,
            "requested": self.requested,
            "checked": found.chosen,
            "shipped": self.ranker.name != "engine",
            "reason": self.reason,
            "check": checks.get("engine"),
            "check_served": checks.get("served"),
            "trained_pages": found.pages["trained"],
            "pages": found.pages,
        }

    def __repr__(self) -> str:
        return self.reason


@one_blas_thread()
def train_ranker(
    log: Source | ClickLog,
    *,
    ranker: str = "auto",
    documents: Source | None = None,
    history: Source | None = None,
    labels: Source | None = None,
    learn_from: str = "clicks",
    features: Sequence[str] = (),
    aspects: Mapping[str, Sequence[str]] | None = None,
    settings: Mapping[str, Any] | None = None,
    pairs: str = "debiased",
    curves: Curves | None = None,
    judgments: pl.DataFrame | None = None,
    log_pages: int | None = None,
    compare: bool = True,
    sample_rows: int = sampling.SAMPLE_ROWS,
    seed: int = 0,
    **reading: Unpack[ReadOptions],
) -> RankerTraining:
    """Train a ranker. `auto` gives the engine's order unless its one choice wins on the last pages.

    Args:
        learn_from: `clicks`, or `labels`, for which the log needs no clicks.
        features: columns of the log to use as features.
        aspects: aspects of your own, each with its fields, such as `{"authority": ["source"]}`.
        settings: for a named ranker's own fit, such as `{"c": 10}` for `jrfl`.
        pairs: what `jrfl`, `ranksvm` and `gbrank` learn from. `skips` is the published rule.
        curves, judgments: the log's examination curves and judgments table, if you have them already.
        log_pages: how many pages the whole log has, where `log` is a sample of it.
        compare: whether a named ranker is compared with all the others, for the report.
        sample_rows: about how many shown results to learn from and check on, at most.
    """
    skip_pairs = check_choice("kind of pairs", pairs, ("debiased", "skips")) == "skips"
    if sample_rows < 1:
        raise InputError(f"sample_rows must be at least 1, not {sample_rows}.")
    check_choice("ranker", ranker, RANKER_NAMES)
    by_labels = check_choice("feedback", learn_from, ("clicks", "labels")) == "labels"
    if by_labels and labels is None:
        raise InputError("Learning from labels needs them. Give a table of labels.")
    if settings and ranker == "auto":
        raise InputError("Settings belong to one ranker. Name it, or leave them out.")
    if not isinstance(log, ClickLog):
        log = read_input(log, candidates=True, **reading).log if by_labels else read_log(log, **reading)
    log_pages = log_pages or log.n_pages
    if ranker == "engine":
        return _engine(ranker, log_pages, "The engine's order is kept, as asked.")
    labels = None if labels is None else read_labels(labels, **reading)
    judged = ranker == "judgments" and not by_labels
    if log.kind != "pages" or (not by_labels and np.mean(log.lengths > 1) < _LEAST_REAL_PAGES):
        if ranker == "auto":
            what = "single results" if log.kind == "pages" else "summed counts"
            why = f"The engine's order is kept: a log of {what} has no pages on which to check a ranker."
            return _engine(ranker, log_pages, f"{why} `--ranker judgments` writes one unchecked.")
        log, judgments = _lists_from_counts(log, judgments, curves, seed)
        labels = labels if by_labels else judgments.rename({"relevance": "label"})
        by_labels = True
    tables = {
        "documents": log.documents if documents is None else read_documents(documents, **reading),
        "history": None if history is None else read_history(history, **reading),
    }
    by_query = by_labels and labels is not None and "page" not in labels.columns
    part = sampling.parts_of(log, by_query, seed)
    sampled = _sample(log, part, labels, by_labels, sample_rows, seed, columns=features, **tables)
    if sampled is None:
        lacks = "a label above 0" if by_labels else "a click"
        why = f"There is nothing to learn: no page of two or more results has {lacks}."
        return _engine(ranker, log_pages, why, "engine" if ranker == "auto" else ranker)
    featurizer, sample = sampled
    sample = replace(sample, lists=sampling.with_aspects(sample.lists, aspects or {}))
    with step("Measuring position bias for the rankers"):
        early = {} if by_labels else estimate_bias(log.select_pages(part != CHECK), seed=seed)
        curves = {} if by_labels else curves or estimate_bias(log, seed=seed)
    if history is None:
        with step("Testing the personal features"):
            sample = without_idle_groups(sample, early, seed)

    contest = _Contest(sample, early, seed, {ranker: dict(settings or {})}, skip_pairs)
    contest.fit_all(_PREFERENCE if compare or ranker == "auto" else ())
    chosen = contest.choose() if ranker == "auto" else ranker
    scorer = contest.fit(chosen, sample.select(sample.part != CHECK), early)
    last = sample.select(sample.part == CHECK)
    checks = _check(scorer, last, curves) if chosen != "engine" else {}
    by_clicks = checks and last.log.n_pages >= FEWEST_PAGES and not by_labels
    checked = (last.log, Trial(last, curves).ranks(scorer)) if by_clicks else None
    won = bool(checks) and all(gain.pages >= FEWEST_PAGES and gain.low > 0 for gain in checks.values())
    name = chosen if won or ranker != "auto" else "engine"
    trained_on = 0 if name == "engine" else sample.log.n_pages
    if judged and judgments is not None:
        scorer, trained_on = Judged.of_judgments(judgments, sample.lists), log_pages
    elif name != "engine":
        scorer = contest.fit(name, sample, curves)

    counts = np.bincount(sample.part, minlength=3).tolist()
    findings = RankerFindings(
        name,
        chosen,
        _reason(ranker, chosen, checks, won, counts),
        won,
        checks,
        {"log": log_pages, "trained": trained_on}
        | dict(zip(("fit", "choose", "check"), counts, strict=True)),
        "by query" if by_query else "by time" if has_times(log) else "by a hash of page ids",
    )
    if contest.rankers:
        with step("Describing the rankers"):
            findings = describe(
                findings, log, sample, curves, contest.rankers, scorer, tables["documents"], seed
            )
    featurizer.keep_only(sorted(scorer.reads))
    was_served = served_pages(sample).any()
    trained = TrainedRanker(
        name,
        EngineOrder() if name == "engine" else scorer,
        None if name in ("engine", "judgments") else featurizer,
        findings.reason,
        won if was_served else None,
    )
    return RankerTraining(trained, findings, ranker, checked)


def _engine(requested: str, log_pages: int, reason: str, name: str = "engine") -> RankerTraining:
    findings = RankerFindings(name, name, reason, pages={"log": log_pages, "trained": 0})
    return RankerTraining(TrainedRanker(name, reason=reason), findings, requested)


def _lists_from_counts(
    log: ClickLog, judgments: pl.DataFrame | None, curves: Curves | None, seed: int
) -> tuple[ClickLog, pl.DataFrame]:
    """One list per query, in order of mean position."""
    from clickwise.clicks.judgments import judge

    judgments = judge(log, curve=curves, seed=seed).table if judgments is None else judgments
    position = pl.col("position").rank("ordinal").over("key").cast(pl.Int32)
    table = judgments.sort("key", "doc").select(
        *log.context, "query", "doc", page="key", position=position, click=pl.lit(0, pl.UInt8)
    )
    return ClickLog.from_clean_table(table, context=log.context, documents=log.documents), judgments


def _sample(
    log: ClickLog,
    part: np.ndarray,
    labels: pl.DataFrame | None,
    by_labels: bool,
    rows: int,
    seed: int,
    **inputs: Any,
) -> tuple[Featurizer, Sample] | None:
    labelled = sampling.labels_of(log, labels)
    if by_labels and np.isnan(labelled["label"]).all():
        raise InputError(
            "No label matches a result in the log. Check that both spell their ids and queries alike."
        )
    gain = np.fmax(labelled["label"], 0) if by_labels else log.click
    pages = sampling.choose_pages(log, part, gain * ~pinned_rows(log), rows, seed)
    if not pages.any():
        return None
    featurizer, matrix = fit_features(log, pages=pages, counted=part != CHECK, seed=seed, **inputs)
    kept = log.select_pages(pages)
    labelled = {name: values[matrix.rows] for name, values in labelled.items()}
    return featurizer, Sample(kept, lists_of(matrix, identities_of(kept)), part[pages], labelled, by_labels)


@dataclass(eq=False)
class _Contest:
    """Fits every ranker on the earliest pages, and picks one on the next."""

    sample: Sample
    curves: Curves
    seed: int
    settings: Mapping[str, dict[str, Any]]
    skip_pairs: bool
    rankers: dict[str, Ranker] = field(default_factory=dict)

    def _job(self, name: str, sample: Sample, feedback: Feedback, **changes: Any) -> Callable[[], Ranker]:
        settings = self.settings.get(name, {}) | changes
        return partial(fit_ranker, name, sample.lists, feedback, self.seed, **settings)

    def fit(self, name: str, sample: Sample, curves: Curves) -> Ranker:
        sample = sample.at_most(_TUNING_ROWS * 10, self.seed) if name in TEMPORAL_NAMES else sample
        feedback = sample.feedback(curves, self.skip_pairs)
        jobs = {"known": self._job(name, sample, feedback)}
        if name in FEATURE_RANKERS and sample.log.n_pages and needs_cold_start(sample.lists):
            feedback = replace(feedback, weight=feedback.weight * sample.novelty())
            without = (*self.settings.get(name, {}).get("without", ()), *HISTORY_GROUPS)
            jobs["new"] = self._job(name, sample, feedback, without=without)
        fitted = _side_by_side(jobs, f"Fitting {name}")
        return ColdStart(**fitted) if "new" in fitted else fitted["known"]

    def fit_all(self, names: Sequence[str]) -> None:
        earliest = self.sample.select(self.sample.part == FIT)
        if not names or not earliest.log.n_pages:
            return
        some = earliest.at_most(CONTEST_ROWS, self.seed)
        few = some.at_most(_TUNING_ROWS, self.seed)
        feedback = {id(each): each.feedback(self.curves, self.skip_pairs) for each in (earliest, some, few)}
        dated = np.isfinite(some.lists.age).any()
        names = [name for name in names if dated or name not in TEMPORAL_NAMES]
        jobs = {}
        for name in names:
            pages = few if name in TEMPORAL_NAMES else earliest if name == "judgments" else some
            if name != _ENSEMBLE or self.settings.get(name):
                jobs[name] = self._job(name, pages, feedback[id(pages)])
        fitted = _with_ensemble(_side_by_side(jobs, "Comparing rankers"))
        self.rankers = {name: fitted[name] for name in names}

    def choose(self) -> str:
        """The most preferred ranker that is not clearly behind the best. `engine` if none is ahead of it."""
        trial = Trial(self.sample.select(self.sample.part == CHOOSE), self.curves)
        ranks = {name: trial.ranks(ranker) for name, ranker in self.rankers.items()}
        gains = {name: trial.gain(each, trial.engine).value for name, each in ranks.items()}
        ahead = [name for name, gain in gains.items() if gain > 0]
        if not ahead:
            return "engine"
        best = max(ahead, key=lambda name: gains[name])
        choice = next(name for name in ahead if trial.gain(ranks[name], ranks[best]).high >= 0)
        return self._against_trees(choice, trial) if _TREES in ahead else choice

    def _against_trees(self, choice: str, trial: Trial) -> str:
        """Trees gain most from more pages, so they get a second match on the whole first part.

        They enter alone and in the ensemble, which often wins where its two halves are level.
        """
        earliest = self.sample.select(self.sample.part == FIT)
        if len(earliest.log) < 1.5 * CONTEST_ROWS:
            return choice
        feedback = earliest.feedback(self.curves, self.skip_pairs)
        names = [name for name in dict.fromkeys([_TREES, choice, _LINEAR]) if name != _ENSEMBLE]
        jobs = {name: self._job(name, earliest, feedback) for name in names}
        fitted = _with_ensemble(_side_by_side(jobs, "Comparing the best rankers"))
        ranks = {name: trial.ranks(fitted[name]) for name in (choice, _TREES, _ENSEMBLE)}
        gains = {
            name: trial.gain(ranks[name], ranks[choice], _ONE_STANDARD_ERROR) for name in (_TREES, _ENSEMBLE)
        }
        ahead = [name for name, gain in gains.items() if gain.low > 0]
        return max(ahead, key=lambda name: gains[name].value, default=choice)


def _side_by_side(jobs: Mapping[str, Callable[[], Ranker]], description: str) -> dict[str, Ranker]:
    with step(description):
        return dict(zip(jobs, in_threads(lambda job: job(), list(jobs.values())), strict=True))


def _with_ensemble(fitted: dict[str, Ranker]) -> dict[str, Ranker]:
    return {_ENSEMBLE: Ensemble(fitted[_LINEAR], fitted[_TREES])} | fitted


def _check(scorer: Ranker, last: Sample, curves: Curves) -> dict[str, Gain]:
    trial = Trial(last, curves)
    checks = {"engine": trial.gain(trial.ranks(scorer), trial.engine, SHIPPING_LEVEL)}
    if (served := served_pages(last)).any():
        trial = Trial(last.select(served), curves)
        checks["served"] = trial.gain(trial.ranks(scorer), trial.shown, SHIPPING_LEVEL)
    return checks


def _reason(requested: str, chosen: str, checks: Mapping[str, Gain], won: bool, counts: Sequence[int]) -> str:
    rivals = {"engine": "the engine's order", "served": "the ranking that was served"}
    pages = min((gain.pages for gain in checks.values()), default=counts[CHECK])
    if pages < FEWEST_PAGES:
        why = f"the check needs {FEWEST_PAGES} held-out pages with feedback, and there are {pages}"
    elif not checks:
        why = "no ranker was ahead of it on held-out pages"
    else:
        subject = "its DCG" if won or requested != "auto" else f"the DCG of {chosen}"
        measured = " and ".join(f"{gain} against {rivals[name]}" for name, gain in checks.items())
        why = f"on {checks['engine'].pages:,} held-out pages {subject} was {measured}"
        why += "" if won else ", which is not a sure win"
    if requested != "auto":
        return f"The ranker is {chosen}, as asked: {why}."
    return f"The ranker is {chosen}: {why}." if won else f"The engine's order is kept: {why}."

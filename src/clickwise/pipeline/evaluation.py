"""`evaluate`: what a ranking is worth beside the logged one, by clicks, labels and interleaving."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Unpack

import numpy as np
import polars as pl

from clickwise.clicks.models import CLICK_MODELS, ClickModel
from clickwise.clicks.models import click_model as unfitted
from clickwise.data.log import ClickLog
from clickwise.data.matching import check_ids
from clickwise.data.opening import AnySource, open_log
from clickwise.data.options import ReadOptions, Source
from clickwise.data.read import read_documents, read_history, read_input, read_labels, read_run
from clickwise.data.shards import AnyLog, Shard, ShardedLog
from clickwise.errors import InputError, check_choice
from clickwise.evaluation.metrics import metric as label_metric
from clickwise.evaluation.offline import Tally
from clickwise.evaluation.result import Evaluation
from clickwise.evaluation.sums import Sums, added
from clickwise.evaluation.worth import coverage, effective_clicks, estimate_worth
from clickwise.pipeline.bias import bias
from clickwise.pipeline.evaluation_interleaving import duels_of, tally_duels
from clickwise.pipeline.evaluation_labels import LABEL_METRICS, label_worth, tally_labels
from clickwise.pipeline.evaluation_offline import Curves, dcg_depth, tally_clicks
from clickwise.pipeline.evaluation_rankings import Logged, ModelRanking, Placed, Ranking, RunRanking
from clickwise.pipeline.model import Model, load_model
from clickwise.progress import step

SAMPLE = 50_000
_RUN_CLICK_MODEL = "ubm"
_NOT_SAMPLED = "only a sample is ranked (--sample 0 ranks them all)"


def evaluate(
    log: AnySource,
    *,
    model: Model | str | Path | None = None,
    run: Source | None = None,
    labels: Source | None = None,
    documents: Source | None = None,
    history: Source | None = None,
    metric: str = "clicks",
    label_metrics: Sequence[str] = LABEL_METRICS,
    click_model: str | None = None,
    sample: int = SAMPLE,
    memory: str | int | None = None,
    seed: int = 0,
    **reading: Unpack[ReadOptions],
) -> Evaluation:
    """Estimate what a `model` or a `run` would have earned on a log's pages, and score any interleaving.

    Args:
        model: it reorders each page's results. The pages that it learned from are left out.
        run: a table or TREC run, by query or by page. It may hold results that the log never showed.
        labels: adds `label_metrics`, with paired tests. The log then needs no clicks.
        documents, history: as for ranking with the model.
        metric: `clicks`, `dcg` or `dcg@K`: what is estimated from clicks.
        click_model: one to fit on the log for its own prediction. By default the model's, or `ubm`.
        sample: the most pages to rank with a model that computes features. 0 ranks them all.
    """
    evaluator = Evaluator.of(
        model, run, labels, documents, history, metric, label_metrics, click_model, sample, seed, **reading
    )
    reading = evaluator.reading(**reading)
    with step("Reading"):
        log = _read(log, memory, reading, needs_clicks=labels is None)
    if not log.n_pages:
        raise InputError("The log has no pages, so there is nothing to evaluate on. Check the export.")
    if isinstance(log, ClickLog):
        ranking = evaluator.ranking
        beside = {name: getattr(ranking, name, None) for name in ("documents", "history", "run")}
        check_ids(log, labels=evaluator.labels, **beside)
    curves = evaluator.best_curves(bias(log, seed=seed).curves)
    with step("Evaluating"):
        if isinstance(log, ShardedLog):
            # One shard at a time, since a ranker keeps state.
            parts = list(log.shards.stream(partial(_tally_shard, evaluator, curves, log.n_pages)))
        else:
            parts = [evaluator.tally(log, curves)]
        return replace(evaluator.finish(filter(None, parts), curves), audit=log.audit)


def _tally_shard(evaluator: Evaluator, curves: Curves, pages: int, shard: Shard) -> Part | None:
    return evaluator.tally(shard.log, curves, shard.log.n_pages / pages) if len(shard.log) else None


def _read(source: Any, memory: str | int | None, reading: ReadOptions, needs_clicks: bool) -> AnyLog:
    try:
        return open_log(source, memory, **reading)
    except InputError as error:
        if needs_clicks or "no 'click' column" not in str(error):
            raise
    return read_input(source, candidates=True, **reading).log


class Part(NamedTuple):
    """All that is kept of one part of a log."""

    tally: Tally
    votes: dict[str, Sums]
    left_out: dict[str, int]


@dataclass(frozen=True, eq=False)
class Evaluator:
    """`evaluate` in steps, for a log that comes in parts. A part holds all the pages of its queries."""

    ranking: Ranking | None = None
    labels: pl.DataFrame | None = None
    metric: str = "clicks"
    label_metrics: Sequence[str] = LABEL_METRICS
    click_model: str | None = None
    sample: int = SAMPLE
    seed: int = 0

    @classmethod
    def of(
        cls,
        model: Model | str | Path | None = None,
        run: Source | None = None,
        labels: Source | None = None,
        documents: Source | None = None,
        history: Source | None = None,
        metric: str = "clicks",
        label_metrics: Sequence[str] = LABEL_METRICS,
        click_model: str | None = None,
        sample: int = SAMPLE,
        seed: int = 0,
        **reading: Unpack[ReadOptions],
    ) -> Evaluator:
        """Check the arguments of `evaluate`, and read everything but the log."""
        if model is not None and run is not None:
            raise InputError(
                "Give --model or --run, not both: each is a ranking to set beside the logged one."
            )
        if model is None and (documents is not None or history is not None):
            raise InputError(
                "Documents and a history are for a model to rank with. Give a model, or call "
                "`study_personal` to compare personal rankers without one."
            )
        if sample < 0:
            raise InputError(f"The sample must be a number of pages, or 0 for all, not {sample}.")
        dcg_depth(metric)
        for name in label_metrics:
            label_metric(name, [], np.zeros(1, np.int64))
        if click_model is not None:
            check_choice("click model", click_model, CLICK_MODELS)
        ranking: Ranking | None = None
        if model is not None:
            ranking = ModelRanking(
                load_model(model),
                None if documents is None else read_documents(documents, **reading),
                None if history is None else read_history(history, **reading),
            )
        elif run is not None:
            name = Path(run).name if isinstance(run, str | PathLike) else RunRanking.name
            ranking = RunRanking(read_run(run, **reading), name)
        labels = None if labels is None else read_labels(labels, **reading)
        names = dict.fromkeys(name.strip().lower() for name in label_metrics or LABEL_METRICS)
        return cls(ranking, labels, metric, tuple(names), click_model, sample, seed)

    @property
    def model(self) -> Model | None:
        return self.ranking.model if isinstance(self.ranking, ModelRanking) else None

    def reading(self, **reading: Unpack[ReadOptions]) -> ReadOptions:
        return self.model.reading(**reading) if self.model else reading

    def best_curves(self, curves: Curves) -> Curves:
        """The log's own curves, but the model's for a layout in which only that one is measured."""
        if self.model is None or all(curve.identifiable for curve in curves.values()):
            return curves
        known = {name: curve for name, curve in self.model.judgments.curve.items() if curve.identifiable}
        return {
            name: curve if curve.identifiable else known.get(name, curve) for name, curve in curves.items()
        }

    def tally(self, log: ClickLog, curves: Curves, share: float = 1.0) -> Part:
        """Sum one part, which has this `share` of the log's pages. `curves` are those of the whole log."""
        votes, ranking = tally_duels(log), self.ranking
        if ranking is None:
            return Part(self.tally_placed(log, curves) if log.n_pages else {}, votes, {})
        keep = ranking.usable_pages(log)
        usable, wanted = np.flatnonzero(keep), math.ceil(self.sample * share)
        if ranking.is_slow and 0 < wanted < len(usable):
            keep[np.random.default_rng(self.seed).permutation(usable)[wanted:]] = False
        left_out = {
            ranking.why_left_out: log.n_pages - len(usable),
            _NOT_SAMPLED: len(usable) - int(keep.sum()),
        }
        if not keep.any():
            return Part({}, votes, left_out)
        log = log if keep.all() else log.select_pages(keep)
        with ThreadPoolExecutor(1) as background:
            fitted = background.submit(self._fitted, log)
            return Part(self.tally_placed(log, curves, ranking.place(log), fitted.result), votes, left_out)

    def tally_placed(
        self,
        log: ClickLog,
        curves: Curves,
        new: Placed | None = None,
        fitted: Callable[[], ClickModel] | None = None,
    ) -> Tally:
        old, tally = Logged.of(log), {"pages": log.n_pages}
        if new is not None:
            tally["changed"] = int(
                np.logical_or.reduceat(new.pages.pair != old.pages.pair, log.starts[:-1]).sum()
            )
        with ThreadPoolExecutor(1) as background:
            labelled = background.submit(self._tally_labels, old.pages, new and new.pages)
            tally |= tally_clicks(log, curves, self.metric, old, new, fitted)
            return tally | labelled.result()

    def finish(self, parts: Iterable[Part], curves: Curves) -> Evaluation:
        tally, votes, left_out = (added(each) for each in zip(*parts, strict=True))
        duels = duels_of(votes)
        if "pages" not in tally and not duels:
            raise InputError(self._why_nothing(sum(left_out.values())))
        if self.labels is not None and "pages" in tally and "labels" not in tally:
            raise InputError(
                "No label belongs to a page that was evaluated. The labels must name queries, or pages, "
                "as the log does."
            )
        by_clicks = estimate_worth(tally)
        reweighted = bool(by_clicks) and "reweighted" in tally
        return Evaluation(
            ranking=self.ranking.name if self.ranking else None,
            metric=self.metric,
            by_clicks=by_clicks,
            by_labels=label_worth(tally["labels"]) if "labels" in tally else [],
            interleaving=duels,
            pages=tally.get("pages", 0),
            changed=tally.get("changed", 0),
            left_out={why: count for why, count in left_out.items() if count},
            coverage=coverage(tally) if reweighted else None,
            effective_clicks=effective_clicks(tally) if reweighted else None,
            labelled=tally["labelled results"] / tally["results with a list"] if "labels" in tally else None,
            identifiable=all(curve.identifiable for curve in curves.values()),
        )

    def _tally_labels(self, old: ClickLog, new: ClickLog | None) -> Tally:
        if self.labels is None:
            return {}
        if old.kind != "pages":
            raise InputError("Labels score whole pages, and this log holds only summed counts.")
        return tally_labels(old, new, self.labels, self.label_metrics)

    def _fitted(self, log: ClickLog) -> ClickModel:
        if self.model is not None and self.click_model is None:
            return self.model.click_model
        default = {"pages": _RUN_CLICK_MODEL, "counts": "pbm", "clicks": "dctr"}[log.kind]
        return unfitted(self.click_model or default).fit(log)

    def _why_nothing(self, pages: int) -> str:
        if self.model is None:
            return (
                f"The run ranks none of the log's {pages:,} pages. It must name queries, or pages, as "
                "the log does. Map its columns with --column."
            )
        return (
            f"The model learned from all {pages:,} pages of this log, and would be flattered by them. Give a "
            "log of later pages. The report that `learn` wrote has its check on held-out pages."
        )


def evaluate_checked(log: ClickLog, rank: np.ndarray, name: str, curves: Curves) -> Evaluation:
    """The worth of reordering by `rank` some pages that were chosen for having a click."""
    evaluator = Evaluator()
    tally = evaluator.tally_placed(log, curves, Placed.by_rank(log, rank))
    found = evaluator.finish([Part(tally, {}, {})], curves)
    # This one averages over the pages that match, so it needs those without a click too.
    return replace(
        found, ranking=name, by_clicks=[row for row in found.by_clicks if row.name != "replay-page"]
    )

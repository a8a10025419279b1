"""Fitting one click model, predicting with it, and comparing them all."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

import polars as pl

from clickwise.clicks.comparison import Comparison, compare_click_models
from clickwise.clicks.evidence import BY_POSITION, UNBIASED, Evidence, gather
from clickwise.clicks.models import CLICK_MODELS, ClickModel, click_model, scores, settings_of
from clickwise.clicks.models._pages import rank_of
from clickwise.clicks.selection import MAX_ROWS, choose_click_model, judging_model
from clickwise.data.log import ClickLog
from clickwise.data.opening import AnySource, open_log
from clickwise.data.options import ReadOptions, Source
from clickwise.data.read import read_input, read_log
from clickwise.data.shards import AnyLog, ShardedLog
from clickwise.data.splits import split
from clickwise.errors import InputError, check_choice
from clickwise.pipeline.model import Model, load_model
from clickwise.pipeline.model_pages import TrainedOn
from clickwise.pipeline.sharded_fitting import fit_sharded

AUTO = "auto"
_BOOSTED_MARGIN = 0.003


def fit(
    log: AnySource,
    model: str | ClickModel = AUTO,
    *,
    memory: str | int | None = None,
    seed: int = 0,
    **reading: Unpack[ReadOptions],
) -> Model:
    """Fit one click model: by name, or an unfitted one with settings. `auto` chooses on held-out pages.

    Files that would not fit in `memory`, such as "4GB", are worked through from disk.
    """
    chosen = model if isinstance(model, ClickModel) else named_model(model, seed)
    log = open_to_fit(log, memory, **reading)
    with ThreadPoolExecutor(1) as background:
        if isinstance(log, ShardedLog):
            predictor, judge = (
                (chosen, chosen.name)
                if chosen
                else predictor_and_judge(log, choose_click_model(log, seed), AUTO, seed)
            )
            fitted, sharded = fit_sharded(log, predictor, judge, seed, with_cells=True)
            return _model(log, fitted, sharded.most_shown(), TrainedOn.of(log), seed)
        trained_on = background.submit(TrainedOn.of, read_pages(log))
        if chosen is None:
            fitted, evidence = fit_and_gather(log, choose_click_model(log, seed), seed=seed)
        else:
            fitted = chosen.fit(log)
            evidence = gather(log, fitted)
    return _model(log, fitted, evidence, trained_on.result(), seed)


def open_to_fit(source: AnySource, memory: str | int | None, **reading: Unpack[ReadOptions]) -> AnyLog:
    """As `open_log`. Meanwhile Numba starts up, which the first kernel would wait half a second for."""
    with ThreadPoolExecutor(1) as background:
        background.submit(rank_of, 1)
        return open_log(source, memory, **reading)


def _model(log: AnyLog, fitted: ClickModel, evidence: Evidence, trained_on: TrainedOn, seed: int) -> Model:
    return Model(fitted, evidence, None, trained_on, context=log.context, layout=log.layout, seed=seed)


def read_pages(source: Source | ClickLog, **reading: Unpack[ReadOptions]) -> ClickLog:
    """Read a log that is to be learned from, and so cannot be empty."""
    log = read_log(source, **reading)
    if not log.n_pages:
        raise InputError("The log has no pages, so there is nothing to learn from. Check the export.")
    return log


def named_model(name: str, seed: int = 0, **settings: Any) -> ClickModel | None:
    """An unfitted model, or None for `auto`."""
    if check_choice("click model", name, [AUTO, *CLICK_MODELS]) != AUTO:
        return click_model(name, **settings, **({"seed": seed} if "seed" in settings_of(name) else {}))
    if settings:
        raise InputError(f"`auto` takes no setting {min(settings)!r}. Name a model with --model.")
    return None


def auto_choice(comparison: Comparison, rows: int) -> str:
    """The best predictor. `boosted` takes several fits, so on a log of many `rows` it needs a real lead."""
    best, *others = comparison.models.to_dicts()
    if best["name"] == "boosted" and others and rows > MAX_ROWS:
        close = others[0]["difference"] > _BOOSTED_MARGIN * best["log_likelihood"]
        return others[0]["name"] if close else best["name"]
    return comparison.best


def predictor_and_judge(log: AnyLog, comparison: Comparison, name: str, seed: int) -> tuple[ClickModel, str]:
    """The unfitted model that is to predict clicks, and the name of the one to take judgments from."""
    predictor = named_model(auto_choice(comparison, len(log)) if name == AUTO else name, seed)
    assert predictor is not None
    return predictor, judging_model(comparison)


def fit_and_gather(
    log: ClickLog, comparison: Comparison, name: str = AUTO, seed: int = 0
) -> tuple[ClickModel, Evidence]:
    """The model that predicts clicks, and the evidence for judgments, which may need another model."""
    predictor, judge = predictor_and_judge(log, comparison, name, seed)
    predictor.fit(log)
    return predictor, gather_as(log, judge, predictor)


def gather_as(log: ClickLog, judge: str, predictor: ClickModel) -> Evidence:
    """The evidence as the model named `judge` sees it. The fitted `predictor` serves if it is that one."""
    if judge == predictor.name:
        return gather(log, predictor)
    return gather(log, judge if judge in BY_POSITION + UNBIASED else click_model(judge).fit(log))


@dataclass(frozen=True, eq=False)
class Prediction:
    table: pl.DataFrame
    """Every input row and column, with `p_click` and `p_click_given_above`; null on dropped rows."""
    log: ClickLog
    log_likelihood: float
    perplexity: float
    trained_pages: int
    """How many of the log's pages the model learned from. They flatter its scores."""


def predict(model: str | Path | Model, log: Source | ClickLog, **reading: Unpack[ReadOptions]) -> Prediction:
    """The chance of each click, alone and given the clicks above it, and how well those fit the log."""
    model = load_model(model)
    given = read_input(log, **model.reading(**reading))
    log = given.log
    alone, given_above = model.click_model.predict(log), model.click_model.predict_given_above(log)
    table = given.attach({"p_click": alone, "p_click_given_above": given_above})
    known = int(model.trained_on.includes(log).sum())
    return Prediction(
        table, log, scores.log_likelihood(log, given_above), scores.perplexity(log, alone), known
    )


def compare(
    log: Source | ClickLog,
    test: Source | ClickLog | None = None,
    *,
    models: Sequence[str | ClickModel] | None = None,
    test_share: float = 0.25,
    counting: bool = False,
    prior: Sequence[float] | None = None,
    seen_queries_only: bool = False,
    seed: int = 0,
    **reading: Unpack[ReadOptions],
) -> Comparison:
    """Fit click models on `log` and score them on `test`, or else on held-out pages of `log`.

    Among `models`, "auto" stands for the one that `fit` would choose from the training pages alone.
    """
    for name in models or ():
        if isinstance(name, str):
            check_choice("click model", name, [AUTO, *CLICK_MODELS])
    log = read_pages(log, **reading)
    if not log.n_clicks:
        raise InputError(
            "The log has no clicks, so no model of them can be better than another. Check that the export "
            "includes clicks, and that --column click=NAME points at them."
        )
    # The hash that held pages out would find none to hold out among the rest, so `auto` needs another.
    choosing_seed = seed + (test is None)
    if test is None:
        train, test, method = split(log, test_share, seed)
    else:
        train, test, method = log, read_log(test, **reading), "a separate test log"
        if log.kind == "pages" and (known := TrainedOn.of(train).includes(test).sum()):
            method += f"; {known:,} of the test pages are also training pages, by their id and results"
    if models and AUTO in models and train.n_pages:
        choice = auto_choice(choose_click_model(train, choosing_seed), len(train))
        models = [choice if name == AUTO else name for name in models]
        method += f"; auto chose {choice} from the training pages alone"
    return compare_click_models(
        train,
        test,
        method,
        models,
        counting=counting,
        prior=prior,
        seen_queries_only=seen_queries_only,
        seed=seed,
    )

"""Yesterday's model and today's log to today's model."""

from __future__ import annotations

from copy import copy
from functools import partial
from pathlib import Path
from typing import Unpack

import numpy as np
from numpy.typing import NDArray

from clickwise.clicks.evidence import Evidence, add_evidence
from clickwise.clicks.models import ClickModel
from clickwise.data.log import ClickLog
from clickwise.data.opening import AnySource, open_log
from clickwise.data.options import ReadOptions
from clickwise.data.shards import AnyLog, Shard, ShardedLog
from clickwise.errors import InputError
from clickwise.pipeline.fitting import gather_as
from clickwise.pipeline.model import Model, load_model
from clickwise.pipeline.model_pages import TrainedOn
from clickwise.pipeline.sharded_fitting import fit_sharded


def update(
    model: Model | str | Path,
    log: AnySource,
    *,
    memory: str | int | None = None,
    **reading: Unpack[ReadOptions],
) -> Model:
    """A model from `fit` that has also learned from the new pages of `log`.

    Pages that it has seen are left out, so running an update twice changes nothing. With `half_life`, what it
    learned before fades by the time that has passed.
    """
    model = updatable(model)
    assert model.evidence is not None
    log = _new_pages(open_log(log, memory, **model.reading(**reading)), model)
    if not log.n_pages:
        return model
    fade, end = 1.0, model.trained_on.end
    if (half_life := reading.get("half_life")) and end and log.span:
        fade = 0.5 ** (max((log.span[1] - end).total_seconds(), 0) / 86_400 / half_life)
    predictor, evidence = _learn_from(log, model, model.evidence.model, fade)
    return Model(
        predictor,
        add_evidence([model.evidence.faded(fade), evidence]),
        None,
        model.trained_on + TrainedOn.of(log),
        context=model.context,
        layout=model.layout,
        seed=model.seed,
    )


def updatable(model: Model | str | Path) -> Model:
    model = load_model(model)
    if model.evidence is None:
        raise InputError(
            "Only a model from `clickwise fit` can be updated. A ranker needs a new check: run "
            "`clickwise learn` again, with --since to bound the log."
        )
    return model


def _learn_from(log: AnyLog, model: Model, judge: str, fade: float) -> tuple[ClickModel, Evidence]:
    earlier = model.click_model
    if isinstance(log, ShardedLog):
        predictor, sharded = fit_sharded(
            log, copy(earlier), judge, model.seed, with_cells=True, earlier=earlier, fade=fade
        )
        return predictor, sharded.most_shown()
    predictor = earlier.updated(log, fade)
    return predictor, gather_as(log, judge, predictor)


def _new_pages(log: AnyLog, model: Model) -> AnyLog:
    if (log.context, log.layout) != (model.context, model.layout):
        raise InputError(
            f"The model learned with context {list(model.context)} and layout {model.layout!r}. "
            "Read the log with the same."
        )
    # Summed counts have no pages to know again.
    if log.kind != "pages":
        return log
    known = partial(_known, model.trained_on)
    if isinstance(log, ClickLog):
        seen = known(log)
        return log.select_pages(~seen) if _repeats(int(seen.sum()), log) else log
    if not _repeats(sum(log.shards.collect(lambda shard: int(known(shard.log).sum()))), log):
        return log
    shards = log.shards.map(lambda shard: Shard(shard.log.select_pages(~known(shard.log)), *shard[1:]))
    return ShardedLog.of(shards, log.reading)


def _known(trained_on: TrainedOn, log: ClickLog) -> NDArray[np.bool_]:
    return trained_on.includes(log, if_unsure=False)


def _repeats(known: int, log: AnyLog) -> bool:
    """An export without times that numbers its pages afresh has a few that look like old ones."""
    return known > 0 if log.span else 2 * known > log.n_pages

"""`bias` measures the examination curve, and `plan` sizes an experiment that would."""

from typing import Unpack

import numpy as np

from clickwise.clicks.bias.cells import count_cells
from clickwise.clicks.bias.curve import MAX_POSITIONS
from clickwise.clicks.bias.estimate import ESTIMATORS, estimate_from_cells
from clickwise.clicks.bias.power import Plan, pages_needed
from clickwise.clicks.bias.result import BiasStudy
from clickwise.clicks.experiments import Experiment
from clickwise.data.log import ClickLog
from clickwise.data.opening import AnySource, open_log
from clickwise.data.options import ReadOptions, Source
from clickwise.data.read import read_log
from clickwise.data.shards import ShardedLog
from clickwise.data.splits import has_times
from clickwise.errors import InputError, LimitError, check_choice
from clickwise.progress import step

_USUAL_CLICK_RATE = 0.3


def bias(
    log: AnySource,
    *,
    estimator: str = "auto",
    memory: str | int | None = None,
    seed: int = 0,
    **reading: Unpack[ReadOptions],
) -> BiasStudy:
    """How often each position is looked at, with 90% intervals, and whether the log can tell.

    `estimator` is `auto`, `pivot`, `adjacent-chain` or `all-pairs`.
    """
    check_choice("estimator", estimator, ESTIMATORS)
    log = open_log(log, memory, **reading)
    if isinstance(log, ShardedLog):
        from clickwise.pipeline.sharded_evidence import ShardedEvidence

        return ShardedEvidence.gather(log, "pbm", seed).bias(estimator)
    with step("Measuring position bias"):
        cells = count_cells(log)
        return BiasStudy.of(cells, estimate_from_cells(cells, estimator, seed), estimator)


def plan(
    log: Source | ClickLog | None = None,
    *,
    kind: str = "shuffle",
    depth: int = 10,
    share: float = 0.05,
    precision: float = 0.1,
    click_rate: float | None = None,
    **reading: Unpack[ReadOptions],
) -> Plan:
    """How many pages an experiment needs to give the curve, down to `depth`, within `precision` of its value.

    A log supplies the click rates and the traffic. Without one, `click_rate` is that of position 1 (0.3 by
    default), examination falls as 1/rank, and attractiveness as its square root.
    """
    experiment = Experiment(kind, share, depth)
    if depth > MAX_POSITIONS:
        raise LimitError(f"An experiment reaches at most {MAX_POSITIONS:,} positions deep, not {depth:,}.")
    if log is None:
        click_rate = _USUAL_CLICK_RATE if click_rate is None else click_rate
        if not 0 < click_rate < 1:
            raise InputError(f"The click rate must be between 0 and 1, not {click_rate}. For 30%, give 0.3.")
        rank = np.arange(1.0, depth + 1)
        return pages_needed(experiment, precision, 1 / rank, click_rate / np.sqrt(rank))
    if click_rate is not None:
        raise InputError("Give a log or a click rate, not both: a log has its own click rates.")
    log = read_log(log, **reading)
    study = bias(log)
    slots = study.table.filter(layout=study.main_layout).head(depth).drop_nulls("click_rate")
    if slots.height < 2 or not slots["click_rate"].sum():
        raise InputError(
            f"The log has no clicks on two or more organic positions in the top {depth}, so it cannot size "
            "an experiment. Leave it out, and give the click rate of position 1."
        )
    examination, seen = slots["examination"].to_numpy(), slots["impressions"].to_numpy()
    rate = (slots["click_rate"].to_numpy() * seen + 0.5) / (seen + 1)
    found = pages_needed(experiment, precision, examination, rate / examination)
    if log.kind != "pages" or not has_times(log):
        return found
    seconds = log.pages["time"].drop_nulls().dt.epoch("ms").to_numpy() / 1000
    return found._replace(days=float(found.pages / len(seconds) * np.ptp(seconds) / 86_400))

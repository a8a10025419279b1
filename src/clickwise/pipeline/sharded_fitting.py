"""Fitting a click model and gathering the evidence for judgments, over a sharded log."""

from clickwise.clicks.evidence import BY_POSITION, UNBIASED
from clickwise.clicks.models import ClickModel, click_model
from clickwise.clicks.models.boosted import Boosted
from clickwise.clicks.models.sharded import ShardedFit, fit_shards, fit_whole
from clickwise.data.shards import ShardedLog
from clickwise.pipeline.sharded_evidence import ShardedEvidence


def fit_sharded(
    log: ShardedLog,
    predictor: ClickModel,
    judge: str,
    seed: int,
    *,
    with_cells: bool,
    earlier: ClickModel | None = None,
    fade: float = 1.0,
) -> tuple[ClickModel, ShardedEvidence]:
    """Fit `predictor`, or update `earlier`, and gather the evidence as the model named `judge` sees it.

    The predictor comes back with as many pairs as a model file holds, `with_cells` of evidence or without.
    """
    fit = None if isinstance(predictor, Boosted) else fit_shards(predictor, log, earlier, fade)
    evidence = gather_sharded(log, fit if fit and judge == predictor.name else judge, seed)
    keep = evidence.cut(with_cells=with_cells).of_table
    return fit.whole(keep) if fit else fit_whole(predictor, log, keep, earlier, fade), evidence


def gather_sharded(log: ShardedLog, judge: ShardedFit | str, seed: int) -> ShardedEvidence:
    """The evidence as a model sees it: one that is fitted, or one by name."""
    if isinstance(judge, str) and judge not in BY_POSITION + UNBIASED:
        judge = fit_shards(click_model("ubm" if judge == Boosted.name else judge), log)
    elif isinstance(judge, ShardedFit) and judge.model.name in BY_POSITION + UNBIASED:
        judge = judge.model.name
    return ShardedEvidence.gather(log, judge, seed)

"""Choosing a click model: the best predictor of clicks, and the one to take judgments from."""

from collections.abc import Sequence

from clickwise.clicks.comparison import Comparison, compare_click_models
from clickwise.data.sampling import WHOLE_QUERIES, sample_pages
from clickwise.data.shards import AnyLog, ShardedLog
from clickwise.data.splits import split

MAX_ROWS = 600_000
# Models that say who looked at a result, and so can take position out of its clicks; simplest first.
_JUDGES = (("pbm",), ("cascade",), ("dcm", "sdbn", "dbn", "ccm"), ("ubm",), ("mixture",))
JUDGING_MODELS = tuple(name for rivals in _JUDGES for name in rivals)
# A richer model's estimates rest on more assumptions, so it must predict this much better to be used.
_MARGIN = 0.003


def choose_click_model(log: AnyLog, seed: int = 0, models: Sequence[str] | None = None) -> Comparison:
    """Compare models on held-out pages of `log`, or of a sample of it. `auto` takes the result's `best`."""
    if isinstance(log, ShardedLog):
        sample = log.sample(MAX_ROWS, MAX_ROWS // WHOLE_QUERIES, seed)
    else:
        sample = sample_pages(log, MAX_ROWS, seed)
    train, test, method = split(sample, seed=seed)
    train, test = train.compacted(), test.compacted()
    if train.n_pages == 0 or test.n_pages == 0:
        simple = ["dctr"] if log.kind == "clicks" else ["pbm"]
        return compare_click_models(
            sample, sample, "too few pages to hold any out: scored on its own pages", simple
        )
    if sample.n_pages < log.n_pages:
        method += f", in a sample of {sample.n_pages:,} of the {log.n_pages:,} pages"
    return compare_click_models(train, test, method, models, seed=seed)


def judging_model(comparison: Comparison) -> str:
    """The simplest model of who looked at what, unless a richer one explains the clicks clearly better."""
    if "pbm" in comparison.skipped:
        return "dctr"
    rows = comparison.models.to_dicts()
    chosen = None
    for rivals in _JUDGES:
        best = next((row for row in rows if row["name"] in rivals), None)
        if best and (chosen is None or _clearly_better(best, chosen)):
            chosen = best
    return chosen["name"] if chosen else "pbm"


def _clearly_better(one: dict[str, float], other: dict[str, float]) -> bool:
    lead = one["log_likelihood"] - other["log_likelihood"]
    return lead > _MARGIN * -other["log_likelihood"] and one["low"] > other["high"]

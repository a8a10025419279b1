"""Ranking metrics from labels, for the new and the logged order of a log's pages."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from clickwise.data.log import ClickLog
from clickwise.evaluation.metrics import Hits, Judged, metric
from clickwise.evaluation.offline import Tally
from clickwise.evaluation.sums import Sums
from clickwise.evaluation.worth import Worth
from clickwise.pipeline.evaluation_lists import Listed
from clickwise.pipeline.evaluation_offline import bundles_of

LABEL_METRICS = ("ndcg@10", "map", "mrr", "p@5", "p@10")


def tally_labels(old: ClickLog, new: ClickLog | None, labels: pl.DataFrame, metrics: Sequence[str]) -> Tally:
    """The logs hold the same pages. Where labels go by query, each counts once, as its pages' mean."""
    listed = Listed.of(old, labels, pl.col("label").cast(pl.Float64).mean())
    has_labels = listed.has_page
    if not has_labels.any():
        return {}
    grades = listed.entries["value"].to_numpy()
    judged = Judged(grades, listed.starts, listed.of_page)
    pages = np.bincount(listed.of_page, has_labels)
    columns = {}
    for side, log in {"old": old, **({} if new is None else {"new": new})}.items():
        entry = listed.entry_of_row(log)
        hits = Hits.of(np.append(grades, 0.0)[entry], log.starts)
        for name in metrics:
            summed = np.bincount(listed.of_page, metric(name, hits, log.starts, judged))
            columns[f"{side} {name}"] = summed[pages > 0] / pages[pages > 0]
    bundle = None if listed.by_query else bundles_of(old)
    return {
        "labels": Sums.of(columns, bundle=None if bundle is None else bundle[has_labels]),
        "labelled results": int(np.count_nonzero(entry >= 0)),
        "results with a list": int(old.lengths[has_labels].sum()),
    }


def label_worth(sums: Sums) -> list[Worth]:
    """Each metric, with the paired t-test where there are two orders."""
    found = []
    for name in (name.removeprefix("old ") for name in sums.names if name.startswith("old ")):
        old, new = f"old {name}", f"new {name}"
        compared = new in sums.names
        difference = sums.mean({new: 1, old: -1}) if compared else None
        worth = Worth.of(name, sums.mean({new if compared else old: 1}), difference, sums.count)
        found.append(worth if name.startswith("dcg") else worth._replace(high=min(worth.high, 1.0)))
    return found

"""A bounded sample of a log, for studies that need not see all of it."""

import numpy as np
from numpy.typing import NDArray

from clickwise.data.hashing import unit_hash
from clickwise.data.log import ClickLog

WHOLE_QUERIES = 50
"""A query stays whole in a sample that has room for this many like it."""


def sample_pages(log: ClickLog, max_rows: int, seed: int = 0) -> ClickLog:
    """About `max_rows` rows, or the whole log if it is no larger."""
    if len(log) <= max_rows:
        return log
    keep = sampled_pages(log, max_rows / len(log), max_rows // WHOLE_QUERIES, seed)
    return log.select_pages(keep).compacted() if keep.any() else log


def sampled_pages(
    log: ClickLog, share: float, whole_below: int, seed: int = 0, query_rows: np.ndarray | None = None
) -> NDArray[np.bool_]:
    """Keep each page with chance `share`, but leave a query of under `whole_below` rows whole or out.

    Thinning every query alike would make each look rarer than it is, which favours simple models.
    Ids decide, so the shards of a log give the sample that the whole would, given each query's rows in all.
    """
    rows = np.bincount(log.page_query, log.lengths, log.queries.height) if query_rows is None else query_rows
    within = np.clip(whole_below / np.maximum(rows, 1), share, 1.0)
    chance = (within * (unit_hash(log.queries["key"], seed + 7) < share / within))[log.page_query]
    keep = chance > 0
    thinned = np.flatnonzero(keep & (chance < 1))
    keep[thinned] = unit_hash(log.pages["page"].gather(thinned), seed + 11) < chance[thinned]
    return keep

"""Which queries a report may show. One that few people typed can identify them."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from clickwise.data.log import ClickLog
from clickwise.data.shards import Shard, ShardedLog

MIN_USERS = 5


def shareable_queries(log: ClickLog) -> NDArray[np.bool_]:
    """Per row of `log.queries`: whether at least `MIN_USERS` people typed it. All are, without user ids.

    Pages without a user do not count, since they might all be one person's.
    """
    users = known_users(log)
    if users is None:
        return np.ones(log.queries.height, bool)
    typed = pl.DataFrame({"query": log.page_query, "user": users}).drop_nulls().unique()["query"].to_numpy()
    return (np.bincount(typed, minlength=log.queries.height) >= MIN_USERS) | (
        log.queries["query"] == ""
    ).to_numpy()


def hidden_keys(log: ShardedLog, among: pl.Series, has_users: bool) -> pl.Series:
    """Those keys of a sharded log that are not shareable. A hot query needs its people in one shard."""
    if not has_users:
        return among.clear()
    shareable = pl.concat(log.shards.collect(_shareable_keys))
    return among.filter(~among.is_in(shareable.implode()))


def _shareable_keys(shard: Shard) -> pl.Series:
    keys = shard.log.queries["key"]
    return keys.clear() if known_users(shard.log) is None else keys.filter(shareable_queries(shard.log))


def known_users(log: ClickLog) -> pl.Series | None:
    """Each page's user, or None if the log names nobody."""
    if not log.has("user"):
        return None
    users = log.pages["user"].cast(pl.String).replace("", None)
    return users if users.count() else None

"""What a query's past says of it: bursts of searches, from hourly counts, and the age of what is clicked."""

from __future__ import annotations

import math

import numpy as np

from clickwise.data.archive import State
from clickwise.features._compiled import Whole, kernel
from clickwise.features._table import Arrays, Table, claim, joint_key, place_of
from clickwise.features.clicks import Events
from clickwise.features.matrix import Block, Feature, Floats, Integers, Pages
from clickwise.features.times import DAY, HOUR

MAX_QUERIES = 2**17
MAX_BUCKETS = 2**18

FEATURES = tuple(
    Feature(name, "query", 0, None, "traffic", about, needs)
    for name, about, needs in [
        ("query_popularity", "ln of its share of all earlier searches", "query"),
        ("query_share", "ln of its share of the last day's searches", "query time"),
        ("query_trend", "query_share less that of the day before", "query time"),
        ("user_share", "query_share, counting each user once a day", "query time user"),
        ("user_trend", "user_share less that of the day before", "query time user"),
        (
            "query_burst",
            "ln of its searches in the last 2 hours over what the 46 before predict",
            "query time",
        ),
        ("search_entropy", "the entropy of its searches over the last 24 hours", "query time"),
        (
            "clicked_age_hours",
            "the log_age of what was clicked less that of what was seen, lately",
            "time published",
        ),
        ("clicked_age_day", "the same over about a day", "time published"),
        ("clicked_age", "the same over the whole log", "published"),
    ]
)
_POPULARITY, _SHARE, _TREND, _USER_SHARE, _USER_TREND, _BURST, _ENTROPY, _CLICKED_AGE = range(8)
_MEMORIES = (2 * HOUR, DAY, math.inf)
_PRIOR_CLICKS = 4.0
# Each table starts with the time of last use. A query then has four sums of ages for each memory.
_LAST, _SEARCHES, _USERS = range(3)
_AGES, _OWNER = 2, 1
_ALL = -1
_TABLES = ("queries", "buckets", "askers")


class Traffic:
    def __init__(self) -> None:
        self.queries = Table(_AGES + 4 * len(_MEMORIES), MAX_QUERIES)
        self.buckets = Table(3, MAX_BUCKETS)
        """Searches and users by query and hour."""
        self.askers = Table(2, MAX_BUCKETS)
        """When each user was last counted for each query."""
        self.searches = np.zeros(1)

    def observe(self, events: Events, first: int, last: int) -> None:
        """Count the pages from `first` up to `last`."""
        pages = (events.starts, events.time, events.query, events.user, events.searches)
        tables = (self.queries.arrays, self.buckets.arrays, self.askers.arrays, self.searches)
        _observe(*(tables + pages), events.seen, events.clicks, events.log_age, first, last)

    def read(self, pages: Pages, first: int, last: int, heads: Block) -> None:
        counts = (self.queries.arrays, self.buckets.arrays, self.searches[0])
        _read(*counts, first, last, pages.time, pages.query, heads)

    def forget(self, user: int) -> None:
        self.askers.keep(self.askers.values[:, _OWNER] != user)

    def expire(self, now: float) -> None:
        """Drop the counts that no page from `now` on will read."""
        self.buckets.keep(self.buckets.values[:, _LAST] > now - 2 * DAY - 2 * HOUR)
        self.askers.keep(self.askers.values[:, _LAST] > now - DAY)

    def to_state(self) -> State:
        tables = {name: getattr(self, name).to_state() for name in _TABLES}
        return tables | {"searches": self.searches.copy()}

    def load(self, state: State) -> None:
        for name in _TABLES:
            getattr(self, name).load(state[name])
        self.searches = np.array(state["searches"])


@kernel
def _observe(
    queries: Arrays,
    buckets: Arrays,
    askers: Arrays,
    all_searches: Floats,
    starts: Integers,
    time: Floats,
    query: Integers,
    user: Integers,
    searches: Floats,
    seen: Block,
    clicks: Block,
    log_age: Block,
    first: int,
    last: int,
) -> None:
    for page in range(first, last):
        now = time[page]
        if searches[page] > 0:
            all_searches[0] += searches[page]
            users = searches[page]
            if user[page]:
                _, _, values, _ = askers
                row = claim(askers, joint_key(user[page], query[page]), 0.0)
                if values[row, _OWNER] and now - values[row, _LAST] < DAY:
                    users = 0.0
                else:
                    values[row, _LAST], values[row, _OWNER] = now, user[page]
            _, _, values, _ = buckets
            for key in (query[page], _ALL):
                row = claim(buckets, joint_key(key, math.floor(now / HOUR)), HOUR)
                values[row, _LAST] = now
                values[row, _SEARCHES] += searches[page]
                values[row, _USERS] += users

        looks = seen_age = hits = clicked_age = 0.0
        for shown in range(starts[page], starts[page + 1]):
            if not math.isnan(log_age[shown]):
                looks, seen_age = looks + seen[shown], seen_age + np.float64(seen[shown]) * log_age[shown]
                hits, clicked_age = (
                    hits + clicks[shown],
                    clicked_age + np.float64(clicks[shown]) * log_age[shown],
                )
        _, _, values, _ = queries
        row = claim(queries, query[page], DAY)
        lapse = now - (values[row, _LAST] if values[row, _SEARCHES] else now)
        if lapse >= 0:
            values[row, _LAST] = now
        values[row, _SEARCHES] += searches[page]
        for memory in range(len(_MEMORIES)):
            fade = math.exp(-abs(lapse) / _MEMORIES[memory])
            old, new = (fade, 1.0) if lapse >= 0 else (1.0, fade)
            for place, amount in enumerate((looks, seen_age, hits, clicked_age)):
                column = _AGES + 4 * memory + place
                values[row, column] = old * values[row, column] + new * amount


@kernel
def _read(
    queries: Arrays,
    buckets: Arrays,
    all_searches: float,
    first: int,
    last: int,
    time: Floats,
    query: Integers,
    heads: Block,
) -> None:
    index, keys, values, size = queries
    vocabulary = size[0] + 1
    for page in range(first, last):
        row = index[place_of(index, keys, query[page])]
        searches = values[row, _SEARCHES] if row >= 0 else 0.0
        heads[page, _POPULARITY] = math.log((searches + 1) / (all_searches + vocabulary))
        for memory in range(len(_MEMORIES)):
            column, shift = _AGES + 4 * memory, 0.0
            if row >= 0 and values[row, column] > 0:
                fade = math.exp(min(values[row, _LAST] - time[page], 0.0) / _MEMORIES[memory])
                hits, seen_age = values[row, column + 2], values[row, column + 1] / values[row, column]
                shift = fade * (values[row, column + 3] - hits * seen_age) / (fade * hits + _PRIOR_CLICKS)
            heads[page, _CLICKED_AGE + memory] = shift

        own, own_users, own_before, own_users_before, own_lately, spread = _two_days(
            buckets, query[page], time[page]
        )
        day, users, before, users_before, lately, _ = _two_days(buckets, np.int64(_ALL), time[page])
        # With no traffic in a window, as in a model that is not kept up to date, its features are missing.
        if day > 0:
            heads[page, _ENTROPY] = math.log(own) - spread / own if own > 0 else 0.0
            heads[page, _SHARE] = share = math.log((own + 1) / (day + vocabulary))
            heads[page, _USER_SHARE] = user_share = math.log((own_users + 1) / (users + vocabulary))
            if before > 0:
                heads[page, _TREND] = share - math.log((own_before + 1) / (before + vocabulary))
                heads[page, _USER_TREND] = user_share - math.log(
                    (own_users_before + 1) / (users_before + vocabulary)
                )
        earlier = day + before - lately
        if lately > 0 and earlier >= 1:
            expected = lately * (own + own_before - own_lately + 0.5) / (earlier + 1)
            heads[page, _BURST] = math.log((own_lately + 1) / (expected + 1))


@kernel
def _two_days(buckets: Arrays, query: Whole, time: float) -> tuple[float, ...]:
    """Searches and users in the last day, the same in the day before, and searches in the last 2 hours.

    Last comes the sum of n ln n over the hours of the last day, for the entropy.
    """
    index, keys, values, _ = buckets
    hour = math.floor(time / HOUR)
    gone = time / HOUR - hour
    searches = users = searches_before = users_before = lately = spread = 0.0
    for back in range(49):
        row = index[place_of(index, keys, joint_key(query, hour - back))]
        if row < 0:
            continue
        # The hour that a window's edge cuts is shared out in proportion.
        today = min(max(25 - back - gone, 0.0), 1.0)
        before = min(49 - back - gone, 1.0) - today
        count, people = values[row, _SEARCHES], values[row, _USERS]
        searches, users = searches + today * count, users + today * people
        searches_before, users_before = searches_before + before * count, users_before + before * people
        lately += min(max(3 - back - gone, 0.0), 1.0) * count
        if today > 0:
            spread += today * count * math.log(today * count)
    return searches, users, searches_before, users_before, lately, spread

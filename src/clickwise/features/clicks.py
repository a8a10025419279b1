"""Click history without position bias: of each result for its query, of each document, and of each tag.

A rate is clicks over examinations, shrunk to the site's average and given as the logarithm of their ratio.
So 0 stands for "as usual", and also for "never seen".
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from clickwise.data.archive import State
from clickwise.features._compiled import Whole, kernel
from clickwise.features._table import Arrays, Table, claim, joint_key, place_of
from clickwise.features.documents import TEXTS, Documents
from clickwise.features.matrix import Block, Feature, Floats, Integers, Pages
from clickwise.features.times import DAY, HOUR

MAX_COUNTERS = 2**20
RECENT = 3 * HOUR
# How many clicks' worth of evidence it takes to move a rate halfway from the average.
PRIOR_CLICKS = 2.0
_TAG_PRIOR_CLICKS = 10.0
_WORTH_OF_USE = 3 * DAY
_LAST, _SEEN, _CLICKS, _RECENT_SEEN, _RECENT_CLICKS = range(5)
_RATE, _EVIDENCE, _RECENT_RATE, _DOC_RATE, _DOC_RECENT_RATE, _TAGS = range(6)
_RESULTS_RATE, _ENTROPY = range(2)


class Events(NamedTuple):
    """Pages that were shown and clicked. A click that arrives alone is a page of no searches and no looks."""

    starts: Integers
    time: Floats
    query: Integers
    user: Integers
    """0 if unknown."""
    searches: Floats
    doc: Integers
    slot: Integers
    seen: Block
    """Per row: the chance that it was looked at."""
    clicks: Block
    log_age: Block


def features(documents: Documents) -> list[Feature]:
    def rate(name: str, about: str, needs: str = "", aspect: str = "relevance", sign: int = 1) -> Feature:
        return Feature(name, aspect, sign, None, "clicks", about, needs)

    return [
        rate("click_rate", "its click rate for this query"),
        # With a free sign, a small log could learn to sink the results that the engine shows first.
        rate("click_evidence", "how much that rate rests on, from 0 to 1"),
        rate("recent_click_rate", "its click rate for this query in the last hours", "time", "freshness"),
        rate("doc_click_rate", "its click rate for all queries", "query"),
        rate("doc_recent_click_rate", "the same in the last hours", "query time", "freshness"),
        *(
            rate(f"click_rate_{field.name}", f"the click rate of its {field.name}")._replace(field=field.name)
            for field in documents.categories
        ),
        rate("results_click_rate", "the mean click_rate of the top", aspect="query", sign=0),
        rate("click_entropy", "how evenly clicks spread over the top, from 0 to 1", aspect="query", sign=0),
    ]


class ClickHistory:
    def __init__(self) -> None:
        self.counters = Table(5, MAX_COUNTERS)
        self.totals = np.zeros(3)

    def observe(self, events: Events, first: int, last: int, documents: Documents) -> None:
        """Count the pages from `first` up to `last`."""
        rows = (events.doc, events.slot, events.seen, events.clicks)
        tags = (documents.spans, documents.tokens, TEXTS + len(documents.texts))
        pages = (events.starts, events.time, events.query, first, last)
        _observe(self.counters.arrays, self.totals, *pages, *rows, *tags)

    def read(
        self, pages: Pages, first: int, last: int, documents: Documents, depth: int, rows: Block, heads: Block
    ) -> None:
        shown = (pages.starts, pages.time, pages.query, first, last, pages.doc, pages.slot)
        tags = (documents.spans, documents.tokens, TEXTS + len(documents.texts))
        _read(self.counters.arrays, self.totals, *shown, *tags, depth, rows, heads)

    def to_state(self) -> State:
        return {"counters": self.counters.to_state(), "totals": self.totals.copy()}

    def load(self, state: State) -> None:
        self.counters.load(state["counters"])
        self.totals = np.array(state["totals"])


@kernel
def _count(values: Floats, row: Whole, time: float, seen: float, clicks: float) -> None:
    # An event that arrives late has faded already.
    lapse = time - values[row, _LAST] if values[row, _SEEN] + values[row, _CLICKS] > 0 else np.inf
    fade = math.exp(-abs(lapse) / RECENT)
    old, new = (fade, 1.0) if lapse >= 0 else (1.0, fade)
    if lapse >= 0:
        values[row, _LAST] = time
    values[row, _SEEN] += seen
    values[row, _CLICKS] += clicks
    values[row, _RECENT_SEEN] = old * values[row, _RECENT_SEEN] + new * seen
    values[row, _RECENT_CLICKS] = old * values[row, _RECENT_CLICKS] + new * clicks


@kernel
def _observe(
    table: Arrays,
    totals: Floats,
    starts: Integers,
    time: Floats,
    query: Integers,
    first: int,
    last: int,
    doc: Integers,
    slot: Integers,
    seen: Block,
    clicks: Block,
    spans: Integers,
    tokens: np.ndarray,
    first_tag: int,
) -> None:
    _, _, values, _ = table
    for page in range(first, last):
        for row in range(starts[page], starts[page + 1]):
            looks, hits = np.float64(seen[row]), np.float64(clicks[row])
            if looks + hits == 0:
                continue
            totals[_SEEN] += looks
            totals[_CLICKS] += hits
            for key in (joint_key(query[page], doc[row]), doc[row]):
                _count(values, claim(table, key, _WORTH_OF_USE), time[page], looks, hits)
            for field in range(first_tag, spans.shape[1]):
                for place in range(spans[slot[row], field, 0], spans[slot[row], field, 1]):
                    tag = claim(table, joint_key(field, np.int64(tokens[place])), _WORTH_OF_USE)
                    values[tag, _LAST] = time[page]
                    values[tag, _SEEN] += looks
                    values[tag, _CLICKS] += hits


@kernel
def _read(
    table: Arrays,
    totals: Floats,
    starts: Integers,
    time: Floats,
    query: Integers,
    first: int,
    last: int,
    doc: Integers,
    slot: Integers,
    spans: Integers,
    tokens: np.ndarray,
    first_tag: int,
    depth: int,
    rows: Block,
    heads: Block,
) -> None:
    index, keys, values, _ = table
    usual = (totals[_CLICKS] + 1) / (totals[_SEEN] + 2)
    for page in range(first, last):
        top = min(starts[page] + depth, starts[page + 1])
        logs = rates = spread = 0.0
        for row in range(starts[page], starts[page + 1]):
            for column, key in ((_RATE, joint_key(query[page], doc[row])), (_DOC_RATE, doc[row])):
                found = index[place_of(index, keys, key)]
                ratio = recent = 1.0
                expected = 0.0
                if found >= 0:
                    expected = usual * values[found, _SEEN]
                    ratio = (values[found, _CLICKS] + PRIOR_CLICKS) / (expected + PRIOR_CLICKS)
                    fade = math.exp(min(values[found, _LAST] - time[page], 0.0) / RECENT)
                    recent = fade * values[found, _RECENT_CLICKS] + PRIOR_CLICKS
                    recent /= fade * usual * values[found, _RECENT_SEEN] + PRIOR_CLICKS
                rows[row, column] = log_ratio = math.log(ratio)
                rows[row, _RECENT_RATE if column == _RATE else _DOC_RECENT_RATE] = math.log(recent)
                if column == _RATE:
                    rows[row, _EVIDENCE] = expected / (expected + PRIOR_CLICKS)
                    if row < top:
                        logs, rates, spread = logs + log_ratio, rates + ratio, spread + ratio * log_ratio
            for field in range(first_tag, spans.shape[1]):
                start, end = spans[slot[row], field, 0], spans[slot[row], field, 1]
                product = 1.0
                for place in range(start, end):
                    found = index[place_of(index, keys, joint_key(field, np.int64(tokens[place])))]
                    if found >= 0:
                        product *= values[found, _CLICKS] + _TAG_PRIOR_CLICKS
                        product /= usual * values[found, _SEEN] + _TAG_PRIOR_CLICKS
                rows[row, _TAGS + field - first_tag] = math.log(product) / max(end - start, 1)
        count = top - starts[page]
        if count:
            heads[page, _RESULTS_RATE] = logs / count
        if count > 1:
            heads[page, _ENTROPY] = (math.log(rates) - spread / rates) / math.log(count)

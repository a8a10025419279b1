"""What the documents published so far say of a query's words: how rare they are, and whether they burst."""

import math

import numpy as np

from clickwise.features._compiled import kernel
from clickwise.features._table import Arrays, place_of
from clickwise.features.corpus import ALWAYS, DOCUMENTS, START, Corpus, documents_before, rows_before, ticks
from clickwise.features.matrix import Block, Feature, Floats, Integers, Pages
from clickwise.features.times import DAY, HOUR

_TIMED = "query words time"
FEATURES = tuple(
    Feature(name, "query", 0, None, "text", about, needs)
    for name, about, needs in [
        ("query_length", "ln(1 + terms in the query)", "query"),
        ("query_idf", "the mean idf of its terms", "query words"),
        ("word_burst_day", "ln of its terms' use in the last day's documents over their use before", _TIMED),
        ("word_burst_hours", "the same for the last 3 hours", _TIMED),
        ("publication_share", "ln of the share of the last day's documents with its rarest term", _TIMED),
        ("matches_log_age", "the mean log_age of the last 100 documents with that term", _TIMED),
        ("matches_age_spread", "its standard deviation", _TIMED),
        ("matches_day", "ln(1 + their number), each fading over a day", _TIMED),
        ("matches_week", "the same over a week", _TIMED),
    ]
)
_LENGTH, _IDF, _BURSTS, _, _SHARE, _MEAN_AGE, _AGE_SPREAD, _DAY, _WEEK = range(9)
_WINDOWS = (86_400, 10_800)
_MATCHES = 100


def word_statistics(pages: Pages, corpus: Corpus) -> tuple[Block, Floats, Integers]:
    """The pages' features, how many documents held each query term, and the corpus's totals, at each page."""
    heads = np.full((len(pages.time), len(FEATURES)), np.nan, np.float32)
    total_row, frequency = np.empty(len(heads), np.int64), np.empty(len(pages.terms))
    counts = (corpus.terms.arrays, corpus.postings, corpus.totals)
    _weigh(pages.term_starts, pages.terms, ticks(pages.time), *counts, total_row, frequency, heads)
    return heads, frequency, corpus.totals[total_row]


@kernel
def idf_of(frequency: float, documents: float) -> float:
    return math.log(1 + (documents - frequency + 0.5) / (frequency + 0.5))


@kernel
def _weigh(
    term_starts: Integers,
    terms: np.ndarray,
    tick: Integers,
    table: Arrays,
    postings: np.ndarray,
    totals: Integers,
    total_row: Integers,
    frequency: Floats,
    heads: Block,
) -> None:
    index, keys, values, _ = table
    for page in range(len(tick)):
        total_row[page] = rows_before(totals, tick[page]) - 1
        documents = totals[total_row[page], DOCUMENTS]
        count = term_starts[page + 1] - term_starts[page]
        heads[page, _LENGTH] = math.log1p(count)
        if not count:
            continue
        rarest_start = rarest_held = 0
        for window in range(len(_WINDOWS)):
            opening = tick[page] - _WINDOWS[window]
            earlier = totals[rows_before(totals, opening) - 1, DOCUMENTS]
            idf = burst = 0.0
            rarest_new = rarest_held = 0
            for term in range(term_starts[page], term_starts[page + 1]):
                row = np.int64(index[place_of(index, keys, np.int64(terms[term]))])
                frequency[term] = held = documents_before(values, postings, row, tick[page])
                new = held - documents_before(values, postings, row, opening)
                expected = (documents - earlier) * (held - new + 0.5) / (earlier + 1)
                burst += math.log((new + 1) / (expected + 1))
                idf += idf_of(float(held), float(documents))
                if held and (held < rarest_held or not rarest_held):
                    rarest_start, rarest_held, rarest_new = int(values[row, START]), held, new
            heads[page, _IDF], heads[page, _BURSTS + window] = idf / count, burst / count
            if window == 0 and documents > earlier:
                heads[page, _SHARE] = math.log((rarest_new + 1) / (documents - earlier + 2))

        dated = logs = squares = day = week = 0.0
        for place in range(rarest_start + max(rarest_held - _MATCHES, 0), rarest_start + rarest_held):
            if postings[place] > ALWAYS:
                age = tick[page] - postings[place]
                log_age, fade = math.log1p(age / HOUR), math.exp(-age / (7 * DAY))
                dated, logs, squares = dated + 1, logs + log_age, squares + log_age * log_age
                day, week = day + math.exp(-age / DAY), week + fade
        heads[page, _DAY], heads[page, _WEEK] = math.log1p(day), math.log1p(week)
        if dated:
            heads[page, _MEAN_AGE] = mean = logs / dated
            heads[page, _AGE_SPREAD] = math.sqrt(max(squares / dated - mean * mean, 0.0))

"""Whether a result tells a new story or repeats one that the engine's top results already tell."""

import math

import numpy as np

from clickwise.features._compiled import kernel
from clickwise.features._table import Arrays, place_of
from clickwise.features.corpus import DOCUMENTS, documents_before, rows_before, ticks
from clickwise.features.documents import LEAD, LEAD_TERMS, Documents
from clickwise.features.matrix import Block, Feature, Floats, Integers, Pages, blocks

MAX_DEPTH = 30
_LANES = 32
_NEEDS = "words published"
FEATURES = tuple(
    Feature(name, "freshness", sign, None, "coverage", about, _NEEDS)
    for name, sign, about in [
        (
            "coverage_day",
            0,
            "how much likelier its lead is under the nearest other top result up to a day old",
        ),
        ("coverage_days", 0, "the same for those 1 to 5 days old"),
        ("coverage_older", 0, "the same for older ones"),
        ("novelty", 0, "minus the same for those published before it"),
    ]
)
_NOVELTY = 3
_WORDS = _LANES * LEAD_TERMS
_SPACE = ((4 * _WORDS, "i4"), (_WORDS, "i8"), (_WORDS, "f4"), (_WORDS, "i4"), (_LANES, "f4"))


def coverage_features(pages: Pages, age: Floats, documents: Documents, depth: int) -> tuple[Block, Block]:
    rows, heads = blocks(pages, len(FEATURES), 0)
    if documents.texts and "published" in documents.names:
        corpus = documents.corpus
        statistics = (ticks(pages.time), corpus.terms.arrays, corpus.postings, corpus.totals)
        space = (np.empty(length, dtype) for length, dtype in _SPACE)
        leads = (pages.starts, pages.slot, age, depth, documents.spans, documents.tokens)
        _cover(*leads, *statistics, tuple(space), rows)
    return rows, heads


@kernel
def _cover(
    starts: Integers,
    slot: Integers,
    age: Floats,
    depth: int,
    spans: Integers,
    tokens: np.ndarray,
    tick: Integers,
    table: Arrays,
    postings: np.ndarray,
    totals: Integers,
    space: tuple[np.ndarray, ...],
    rows: Block,
) -> None:
    """Compare each lead with each top result's, through a small index of the top's words.

    A word's chance under another lead is an even mix of that lead and the collection, so against the
    collection alone a shared word gains ln(1 + 1 / its share of documents), less a constant.
    """
    corpus_index, corpus_keys, corpus_values, _ = table
    index, keys, gain, holders, shared = space
    for page in range(len(tick)):
        first, last = starts[page], starts[page + 1]
        top = min(first + depth, last)
        documents = totals[rows_before(totals, tick[page]) - 1, DOCUMENTS]
        n_words = 0
        for place in range(len(index)):
            index[place] = -1
        for row in range(first, top):
            for place in range(spans[slot[row], LEAD, 0], spans[slot[row], LEAD, 1]):
                term = np.int64(tokens[place])
                home = place_of(index, keys, term)
                if index[home] < 0:
                    index[home], keys[n_words] = n_words, term
                    n_words += 1
                    found = np.int64(corpus_index[place_of(corpus_index, corpus_keys, term)])
                    held = documents_before(corpus_values, postings, found, tick[page])
                    gain[index[home]], holders[index[home]] = math.log1p((documents + 1) / (held + 0.5)), 0
                holders[index[home]] |= 1 << (row - first)
        for row in range(first, last):
            start, end = spans[slot[row], LEAD, 0], spans[slot[row], LEAD, 1]
            if start == end:
                continue
            for lane in range(_LANES):
                shared[lane] = 0
            for place in range(start, end):
                word = index[place_of(index, keys, np.int64(tokens[place]))]
                if word >= 0:
                    bits, amount = holders[word], gain[word]
                    for lane in range(_LANES):
                        shared[lane] += amount * np.float32(np.int32(bits >> lane) & np.int32(1))
            day = days = older = before = 0.0
            for other in range(first, top):
                likeness = shared[other - first] if other != row else 0.0
                day = max(day, likeness if age[other] <= 1 else 0.0)
                days = max(days, likeness if 1 < age[other] <= 5 else 0.0)
                older = max(older, likeness if age[other] > 5 else 0.0)
                before = max(before, likeness if age[other] > age[row] else 0.0)
            length = end - start
            rows[row, 0], rows[row, 1], rows[row, 2] = day / length, days / length, older / length
            if not math.isnan(age[row]):
                rows[row, _NOVELTY] = -before / length

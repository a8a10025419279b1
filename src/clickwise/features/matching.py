"""How well a result's text matches the query, by the word statistics of the page's moment."""

import math

import numpy as np

from clickwise.features import query_words
from clickwise.features._compiled import kernel
from clickwise.features.corpus import DOCUMENTS, FIELDS, POSTINGS
from clickwise.features.documents import TEXTS, Documents
from clickwise.features.matrix import Block, Feature, Floats, Integers, Pages, blocks
from clickwise.features.query_words import idf_of

MAX_QUERY_TERMS = 32
_MAX_QUERY_CHARACTERS = 2000
POSITIONAL_TERMS = 300
"""Phrases and proximity are sought in this many of a field's terms. The rest are only counted."""
K1, B = 1.2, 0.75
_PER_FIELD = {
    "bm25": (1, "BM25 of {}, as a share of the most that the query can score"),
    "lm": (1, "ln of the query's likelihood under {} over that under all documents, per term"),
    "matched": (1, "the share of the query's terms, by idf, that {} holds"),
    "phrase": (1, "the share of the query's neighbouring terms that are neighbours in {}"),
    "proximity": (1, "how closely the matched terms stand in {}"),
    "length": (0, "ln(1 + terms in {})"),
}
_BM25, _LM, _MATCHED, _PHRASE, _PROXIMITY, _LENGTH, _WIDTH = range(7)


def features(documents: Documents) -> list[Feature]:
    own = [
        Feature(
            f"{kind}_{name}", "relevance", sign, name, "text", about.format(name), "query" if sign else ""
        )
        for name in (field.name for field in documents.texts)
        for kind, (sign, about) in _PER_FIELD.items()
    ]
    return [*own, *query_words.FEATURES]


def query_terms(query: str, documents: Documents) -> list[int]:
    return list(dict.fromkeys(documents.analyze(query[:_MAX_QUERY_CHARACTERS])))[:MAX_QUERY_TERMS]


def matching_features(pages: Pages, documents: Documents) -> tuple[Block, Block]:
    rows, _ = blocks(pages, _WIDTH * len(documents.texts), 0)
    heads, frequency, totals = query_words.word_statistics(pages, documents.corpus)
    if documents.texts:
        query = (pages.term_starts, pages.terms, frequency, totals)
        space = np.zeros((2, MAX_QUERY_TERMS))
        _match(pages.starts, pages.slot, *query, documents.spans, documents.tokens, space, rows)
    return rows, heads


@kernel
def _occurrences(tokens: np.ndarray, start: int, end: int, term: int) -> np.uint32:
    # With an unsigned index and a narrow sum, the loop compares many tokens at once.
    count = np.uint32(0)
    for place in range(start, end):
        count = np.uint32(count + np.uint32(tokens[np.uint64(place)] == term))
    return count


@kernel
def _match(
    starts: Integers,
    slot: Integers,
    term_starts: Integers,
    terms: np.ndarray,
    frequency: Floats,
    totals: Integers,
    spans: Integers,
    tokens: np.ndarray,
    space: Floats,
    rows: Block,
) -> None:
    idf, counts = space[0], space[1]
    for page in range(len(starts) - 1):
        first_term = term_starts[page]
        n_terms = term_starts[page + 1] - first_term
        all_idf, sieve = 0.0, 0
        for term in range(n_terms):
            idf[term] = idf_of(frequency[first_term + term], float(totals[page, DOCUMENTS]))
            all_idf += idf[term]
            sieve |= 1 << (terms[first_term + term] & 63)
        for field in range(rows.shape[1] // _WIDTH):
            holders = totals[page, FIELDS + 2 * field + 1]
            column = field * _WIDTH
            for row in range(starts[page], starts[page + 1]):
                start, end = spans[slot[row], TEXTS + field, 0], spans[slot[row], TEXTS + field, 1]
                length = end - start
                if length:
                    rows[row, column + _LENGTH] = math.log1p(length)
                if not length or not n_terms:
                    continue
                last_term, last_place, nearest, in_order = -2, -2, np.inf, 0
                for place in range(start, min(end, start + POSITIONAL_TERMS)):
                    # One bit test spares most words the comparison with every term.
                    for term in range(n_terms if (sieve >> (tokens[place] & 63)) & 1 else 0):
                        if tokens[place] == terms[first_term + term]:
                            counts[term] += 1
                            if last_term >= 0 and term != last_term:
                                nearest = min(nearest, place - last_place)
                            if term == last_term + 1 and place == last_place + 1:
                                in_order |= 1 << term
                            last_term, last_place = term, place
                mean_length = totals[page, FIELDS + 2 * field] / holders if holders else float(length)
                damping = K1 * (1 - B + B * length / mean_length)
                bm25 = matched = likelihood = neighbours = 0.0
                for term in range(n_terms):
                    counts[term] += _occurrences(
                        tokens, start + POSITIONAL_TERMS, end, terms[first_term + term]
                    )
                    if counts[term]:
                        usual = (frequency[first_term + term] + 0.5) / (totals[page, POSTINGS] + 1)
                        likelihood += math.log1p(counts[term] / (mean_length * usual))
                        bm25 += idf[term] * counts[term] / (counts[term] + damping)
                        matched += idf[term]
                        neighbours += (in_order >> term) & 1
                        counts[term] = 0
                rows[row, column + _BM25] = bm25 / all_idf
                rows[row, column + _LM] = likelihood / n_terms - math.log1p(length / mean_length)
                rows[row, column + _MATCHED] = matched / all_idf
                rows[row, column + _PHRASE] = neighbours / max(n_terms - 1, 1)
                rows[row, column + _PROXIMITY] = 1 / nearest

"""Words from a profile that could be added to a query. Nothing here sends them anywhere."""

from __future__ import annotations

import numpy as np

from clickwise.personal.common_words import common_terms
from clickwise.personal.interests import Interests
from clickwise.personal.profile import Profile
from clickwise.text.analysis import words

_FEEDBACK_DOCUMENTS = 20
_MIN_DOCUMENTS = 2


def expansion_words(query: str, interests: Interests, profile: Profile, limit: int) -> list[str]:
    """The words that best mark the person's latest documents on the query.

    A word must occur in two such documents and be all letters, which keeps out codes, numbers and one-offs.
    Mail is never drawn on: its words are other people's too.
    """
    data = interests.data
    query_terms = set(data.analyzer.terms(query))
    if not query_terms or not query_terms <= data.term_ids.keys():
        return []
    columns = [data.term_ids[term] for term in query_terms]
    on_query = data.counts[:, columns].getnnz(axis=1) == len(columns)
    rows = np.flatnonzero(on_query & ~data.of_kind("mail", "dislike"))
    rows = rows[np.argsort(np.nan_to_num(data.times[rows]), kind="stable")[-_FEEDBACK_DOCUMENTS:]]

    library = interests.library
    vectors = library.space.vectors(library.counts, rows)
    spread = np.bincount(vectors.columns)
    scores = np.bincount(vectors.columns, vectors.values) * np.sqrt(spread) * (spread >= _MIN_DOCUMENTS)
    # The index holds stems. A stem is offered only where a title or excerpt shows how it is spelled.
    described = profile.describe(data.ids[rows].tolist())
    seen = (word for each in described for word in words(f"{each['title'] or ''} {each['excerpt'] or ''}"))
    spelled = {
        data.analyzer.term(word): word
        for word in sorted(seen, key=lambda word: (-len(word), word))
        if word.isalpha()
    }
    offered = []
    for term in spelled.keys() - query_terms - common_terms(data.language):
        column = library.term_ids.get(term, len(scores))
        if column < len(scores) and scores[column] > 0:
            offered.append((-scores[column], spelled[term]))
    return [word for _, word in sorted(offered)[:limit]]

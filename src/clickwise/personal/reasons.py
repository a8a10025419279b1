"""Why a result moved: the words and the person's own documents behind its score."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from clickwise.personal.common_words import common_terms
from clickwise.personal.library import Page
from clickwise.personal.signals import NEAREST, Evidence
from clickwise.text.analysis import Analyzer, words

_WORDS = 4
_MIN_COSINE = 0.02
_TITLE_CHARS = 60
_MARKS = {
    "liked": "You liked this.",
    "disliked": "You disliked this.",
    "like_disliked": "Like a result that you disliked.",
    "raised": "You raised this site.",
    "lowered": "You lowered this site.",
    "blocked": "You blocked this site.",
    "visited": "You have been to this page.",
    "familiar": "You have been to this site.",
}


@dataclass(frozen=True)
class Reason:
    words: list[str] = field(default_factory=list)
    """The result's words that it shares with `documents`, weightiest first."""
    documents: list[dict[str, Any]] = field(default_factory=list)
    """The person's nearest documents: `title`, `url` and `kind`."""
    site: str | None = None
    """A rule, rating or visit that applies: one of liked, disliked, like_disliked, raised, lowered, blocked,
    visited and familiar."""

    @property
    def text(self) -> str:
        sentences = [_MARKS[self.site]] if self.site else []
        if self.words and self.documents:
            title, others = self.documents[0]["title"], len(self.documents) - 1
            title = title if len(title) <= _TITLE_CHARS else title[: _TITLE_CHARS - 1].rstrip() + "…"
            more = f" and {others} more" if others else ""
            sentences.append(f"Shares {', '.join(self.words)} with “{title}”{more}.")
        return " ".join(sentences)

    def to_json(self) -> dict[str, Any]:
        return {"text": self.text, "words": self.words, "documents": self.documents, "site": self.site}


def nearest_own(evidence: Evidence, result: int) -> list[int]:
    """Places in `evidence.own_rows` of the documents most like a result, nearest first."""
    cosines = evidence.cosines[result]
    nearest = np.argsort(-cosines, kind="stable")[:NEAREST]
    return [own for own in nearest.tolist() if cosines[own] >= max(_MIN_COSINE, cosines[nearest[0]] / 3)]


def shared_columns(page: Page, evidence: Evidence, result: int, own: Sequence[int]) -> dict[int, float]:
    """Each term's share in the result's cosines with those documents. The query's terms have none."""
    weights = dict(zip(*(part.tolist() for part in page.vectors.row(result)), strict=True))
    for column in page.query_columns.tolist():
        weights.pop(column, None)
    shares: dict[int, float] = {}
    for place in own:
        assert evidence.own_vectors
        for column, weight in zip(*(part.tolist() for part in evidence.own_vectors.row(place)), strict=True):
            if column in weights:
                shares[column] = shares.get(column, 0.0) + weights[column] * weight
    return shares


def telling_words(
    text: str, shares: Mapping[int, float], term_ids: Mapping[str, int], analyzer: Analyzer
) -> dict[str, float]:
    """The words of a text behind the largest `shares`, as it spells them, without everyday ones."""
    spelled = {analyzer.term(word): word for word in reversed(words(text))}
    terms = spelled.keys() - common_terms(analyzer.language)
    found = sorted((-shares[term_ids[term]], spelled[term]) for term in terms if term_ids.get(term) in shares)
    return {word: -share for share, word in found[:_WORDS]}

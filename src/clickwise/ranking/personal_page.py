"""A page re-ranked for one person. Reasons and snippets are worked out only for the results that are read."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from clickwise.personal.interests import Interests
from clickwise.personal.library import Candidate, Page, text_of
from clickwise.personal.profile import Profile
from clickwise.personal.reasons import Reason, nearest_own, shared_columns, telling_words
from clickwise.personal.signals import Evidence
from clickwise.text.index_snippets import best_snippet

_SNIPPET_SEARCH_CHARS = 10_000


@dataclass(frozen=True)
class Grounds:
    """What the scores of a page rest on."""

    profile: Profile
    interests: Interests
    page: Page
    evidence: Evidence
    by_text: np.ndarray
    """Per result: whether its words raised it."""


@dataclass(frozen=True)
class PersonalPage:
    """Every array and list but `order` has an entry per candidate, in the engine's order."""

    candidates: Sequence[Candidate]
    part: np.ndarray
    """What the profile added to each score. All zero where it left the order alone."""
    scores: np.ndarray
    blocked: np.ndarray
    marks: Sequence[str | None]
    grounds: Grounds | None = None

    @cached_property
    def order(self) -> np.ndarray:
        """The candidates to show, best first. Blocked ones are left out, and pinned ones keep their slots."""
        order: np.ndarray = np.flatnonzero(~self.blocked)
        free = np.array([not self.candidates[index].get("pinned") for index in order.tolist()], bool)
        order[free] = order[free][np.argsort(-self.scores[order[free]], kind="stable")]
        return order

    @cached_property
    def reasons(self) -> list[Reason]:
        return self._explain(range(len(self.candidates)))[0]

    @cached_property
    def snippets(self) -> list[str]:
        _, weights = self._explain(range(len(self.candidates)))
        return [self._snippet(index, each) for index, each in enumerate(weights)]

    def results(self, limit: int | None = None, offset: int = 0) -> list[dict[str, Any]]:
        """The candidates from `offset` on, best first, each with its rank, reason and snippet."""
        chosen = self.order[offset:][:limit].tolist()
        return [
            {
                **self.candidates[index],
                "rank": rank,
                "engine_rank": index + 1,
                "score": float(self.scores[index]),
                "personal": float(self.part[index]),
                "snippet": self._snippet(index, weights),
                "reason": reason.to_json(),
            }
            for rank, (index, reason, weights) in enumerate(
                zip(chosen, *self._explain(chosen), strict=True), offset + 1
            )
        ]

    def _explain(self, chosen: Sequence[int]) -> tuple[list[Reason], list[dict[str, float]]]:
        """Each result's reason, and the weight of each word in it."""
        grounds = self.grounds
        if grounds is None:
            return [Reason(site=self.marks[index]) for index in chosen], [{} for _ in chosen]
        evidence, library = grounds.evidence, grounds.interests.library
        nearest = [nearest_own(evidence, index) if grounds.by_text[index] else [] for index in chosen]
        ids = grounds.interests.data.ids[evidence.own_rows].tolist()
        wanted = sorted({ids[place] for own in nearest for place in own})
        described = {each["id"]: _named(each) for each in grounds.profile.describe(wanted)} if wanted else {}
        reasons, weights = [], []
        for index, own in zip(chosen, nearest, strict=True):
            # A document that was forgotten since the page was ranked is no longer described.
            own = [place for place in own if ids[place] in described]
            shares = shared_columns(grounds.page, evidence, index, own) if own else {}
            text = text_of(self.candidates[index]) if shares else ""
            weights.append(telling_words(text, shares, library.term_ids, library.analyzer))
            reasons.append(
                Reason(list(weights[-1]), [described[ids[place]] for place in own], self.marks[index])
            )
        return reasons, weights

    def _snippet(self, index: int, word_weights: dict[str, float]) -> str:
        """The passage with the query's terms and the person's words. Without such words, the engine's own."""
        candidate = self.candidates[index]
        snippet, text = str(candidate.get("snippet") or ""), str(candidate.get("text") or "")
        if snippet and (not word_weights or len(text) <= len(snippet)):
            return snippet
        if self.grounds is None:
            return text[:240]
        analyzer = self.grounds.interests.library.analyzer
        top = max(word_weights.values(), default=1.0)
        weights = {analyzer.term(word): weight / top for word, weight in word_weights.items()}
        return best_snippet(
            text[:_SNIPPET_SEARCH_CHARS],
            weights | dict.fromkeys(self.grounds.page.query_terms, 1.5),
            analyzer,
        )


def _named(document: dict[str, Any]) -> dict[str, Any]:
    return {
        "title": document["title"] or document["url"] or document["doc"],
        "url": document["url"],
        "kind": document["kind"],
    }

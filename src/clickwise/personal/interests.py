"""One person's profile, indexed so that a page is compared only with the documents that are near it."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from clickwise.personal import _kernels
from clickwise.personal.library import Candidate, Library, Page
from clickwise.personal.profile_data import KINDS, ProfileData
from clickwise.personal.profile_privacy import clean_id
from clickwise.personal.published import RECENT_SECONDS, Counts
from clickwise.personal.signals import PAGE_SIGNALS, Evidence, compare
from clickwise.personal.sites import Visited
from clickwise.personal.vectors import UNKNOWN, Rows, TermSpace

SMALL_PROFILE = 1_000
"""Up to this many documents, a page is compared with them all."""
_KIND_WEIGHTS = np.array(
    [{"like": 4.0, "bookmark": 2.0, "click": 2.0, "query": 0.5}.get(kind, 1.0) for kind in KINDS]
)
_HALF_LIFE = 180 * 86_400
_INDEXED_TERMS = 24
_POSTINGS_READ = 300
_MATCHES_PER_RESULT = 4
_MAX_UNINDEXED = 300
_LATEST_RATINGS = 100
_TOPICS, _TOPIC_DOCUMENTS = 96, 4_000
_WEB_KINDS = ("page", "bookmark", "click", "like")


class Interests:
    """Never changed once built, so threads may share it."""

    library: Library

    def __init__(self, data: ProfileData, collection: Library | None = None) -> None:
        """With a `collection`, its vocabulary, statistics and topics serve in place of the profile's own."""
        self.collection = collection
        if collection:
            space = collection.space
        else:
            space = TermSpace.from_counts(data.counts, data.term_ids, data.language)
            space = space.with_topics(data.counts, _TOPICS, _TOPIC_DOCUMENTS)
        self.visited = Visited()
        self._take(data, space, 0)
        self._indexed = len(data.ids)
        self._postings = self._invert() if self._indexed > SMALL_PROFILE else None

    def updated(self, data: ProfileData) -> Interests:
        """The index of a later state of the profile. A few new documents are appended, at little cost."""
        added = len(data.ids) - self._indexed
        if data.erasures != self.data.erasures or added > min(_MAX_UNINDEXED, self._indexed // 10):
            return Interests(data, self.collection)
        space = self.library.space
        if not self.collection:
            new_terms = data.counts.shape[1] - len(space.rarity)
            space = replace(
                space, rarity=np.pad(space.rarity, (0, new_terms), constant_values=space.unknown_rarity)
            )
        later = copy.copy(self)
        later._take(data, space, len(self.data.ids))
        return later

    def page(self, query: str, candidates: Sequence[Candidate]) -> Page:
        return (self.collection or self.library).page(query, candidates)

    def evidence(self, page: Page, urls: Sequence[str | None]) -> Evidence:
        rows = self._near(page)
        rows = rows[~np.isin(rows, self._unwanted)]
        # An old document counts half as much as a new one, at the least.
        ages = np.nan_to_num(self._latest - self.data.times[rows], nan=_HALF_LIFE)
        weights = _KIND_WEIGHTS[self.data.kinds[rows]] * (1 + 0.5 ** (np.maximum(ages, 0) / _HALF_LIFE))
        evidence = compare(page, self.library, rows, weights, len(self.data), self.collection is not None)
        if self.visited:
            evidence.signals[:, len(PAGE_SIGNALS) :] = self.visited.signals(urls)
        return evidence

    def rating(self, candidate: Candidate) -> str | None:
        """`like` or `dislike`, if the result was rated by its id or by its address."""
        names = filter(None, (candidate["doc"], candidate.get("url"))) if self.ratings else ()
        return next(
            filter(None, (self.ratings.get(_rated_name(clean_id(str(each)))) for each in names)), None
        )

    def likeness_to_rated(self, page: Page, kind: str) -> np.ndarray:
        """Each result's highest cosine with one of the latest documents of the kind `like` or `dislike`."""
        rated = self.library.space.vectors(self.library.counts, self._rated[kind][-_LATEST_RATINGS:])
        return _kernels.products(*page.vectors, *rated, page.query_columns)[0].max(axis=1, initial=0)

    def own_counts(self, user: str) -> Counts:
        """The documents for a value of the published scorer's `user` axis."""
        data = self.data
        chosen = {
            "all": ~data.of_kind("dislike"),
            "recent": ~data.of_kind("dislike") & (data.times >= self._latest - RECENT_SECONDS),
            "pages": data.of_kind(*_WEB_KINDS),
            "queries": data.of_kind("query"),
            "explicit": data.of_kind("like"),
        }[user]
        return Counts(data.counts, data.term_ids, np.flatnonzero(chosen))

    def _take(self, data: ProfileData, space: TermSpace, first_new: int) -> None:
        self.data = data
        self.library = Library.of_profile(
            data, space, self.library if first_new and not self.collection else None
        )
        if self.collection:
            columns = np.array([self.collection.term_ids.get(term, UNKNOWN) for term in data.terms], np.int32)
            counts = self.library.counts._replace(columns=columns[data.counts.indices])
            self.library = replace(self.library, counts=counts, term_ids=self.collection.term_ids)
        self._rated = {kind: np.flatnonzero(data.of_kind(kind)) for kind in ("like", "dislike")}
        self.ratings = {
            _rated_name(data.docs[row]): kind for kind, rows in self._rated.items() for row in rows
        }
        # A click on a result that was then disliked is no sign of interest.
        clicks = np.flatnonzero(data.of_kind("click", "dislike"))
        self._unwanted = np.array(
            [row for row in clicks if self.ratings.get(_rated_name(data.docs[row])) == "dislike"], np.int64
        )
        self._latest = np.nanmax(data.times, initial=0.0)
        wanted = ~data.of_kind("dislike")
        self.visited.add(data.urls[row] for row in range(first_new, len(data.ids)) if wanted[row])

    def _invert(self) -> Rows:
        space = self.library.space
        heaviest = space.vectors(self.library.counts, limit=_INDEXED_TERMS).matrix(len(space.rarity))
        return Rows.of(sp.csc_matrix(heaviest))

    def _near(self, page: Page) -> np.ndarray:
        if self._postings is None:
            return np.arange(len(self.data.ids))
        heaviest = self.library.space.vectors(page.counts, limit=_INDEXED_TERMS)
        telling = heaviest.values * ~np.isin(heaviest.columns, page.query_columns)
        matches = _kernels.best_matches(
            heaviest.starts,
            heaviest.columns,
            telling,
            *self._postings,
            self._indexed,
            _MATCHES_PER_RESULT,
            _POSTINGS_READ,
        )
        # On a very long page, every result's best match comes before any result's second best.
        found = matches.T[matches.T >= 0][:SMALL_PROFILE]
        return np.concatenate([np.unique(found), np.arange(self._indexed, len(self.data.ids))])


def _rated_name(doc: str) -> str:
    return doc.rstrip("/") if "://" in doc else doc

"""How alike each result is to a person's own documents, in several senses."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from clickwise.evaluation.lists import sum_by_list
from clickwise.personal import _kernels
from clickwise.personal.library import Library, Page
from clickwise.personal.published import feedback_weight
from clickwise.personal.vectors import Rows, Topics

PAGE_SIGNALS = ("nearest", "centroid", "broad_topics", "fine_topics", "phrases", "feedback", "peers")
"""These are standardised within the page, and count only as far as the profile bears on the page."""
SITE_SIGNALS = ("visited_page", "visited_site")
SIGNALS = (*PAGE_SIGNALS, *SITE_SIGNALS)
COLUMN = {name: column for column, name in enumerate(SIGNALS)}

NEAREST = 3
# A result that the person already has would otherwise flatten the differences between all the others.
_MAX_COSINE = 0.6
# Added to each signal's deviation, so that a page of trifling differences is not blown up to full size.
_NOISE = np.array([0.007, 0.0015, 0.02, 0.01, 0.2, 0.3, 0.02])


@dataclass(frozen=True)
class Evidence:
    """What one profile says of one page."""

    signals: np.ndarray
    """Results by `SIGNALS`, before standardising."""
    overlap: float
    """How surely the profile and the page share a subject, beyond the query's own words."""
    own_rows: np.ndarray
    """The documents that the page was compared with, as rows of their library."""
    own_vectors: Rows | None
    cosines: np.ndarray
    """Results by `own_rows`."""
    has_collection: bool = False

    @classmethod
    def none(cls, results: int) -> Evidence:
        return cls(
            np.zeros((results, len(SIGNALS))), 0.0, np.zeros(0, np.int64), None, np.zeros((results, 0))
        )

    def slim(self) -> Evidence:
        """Without what only reasons need, for keeping many pages."""
        return replace(self, own_rows=self.own_rows[:0], own_vectors=None, cosines=self.cosines[:, :0].copy())

    def standardised(self) -> np.ndarray:
        """Every signal less its mean on the page; `PAGE_SIGNALS` in units of their deviation."""
        # Measuring from the first result makes a constant signal exactly zero.
        centred = self.signals - self.signals[0]
        centred -= centred.mean(axis=0)
        on_page = centred[:, : len(PAGE_SIGNALS)]
        on_page /= np.sqrt((on_page**2).mean(axis=0)) + _NOISE
        return centred


def compare(
    page: Page, library: Library, rows: np.ndarray, weights: np.ndarray, own_size: int, has_collection: bool
) -> Evidence:
    """Compare a page with a person's `rows` of a library. `weights` say how much each tells of them.

    The rows may be only the nearest of their `own_size` documents.
    """
    if not len(rows):
        return Evidence.none(len(page))
    own = library.space.vectors(library.counts, rows)
    terms, place, spread = np.unique(page.vectors.columns, return_inverse=True, return_counts=True)
    # A term that most results have cannot tell them apart, however rare it is elsewhere.
    telling = page.vectors.values * (1 - np.log(spread) / np.log(len(page) + 1)).astype(np.float32)[place]
    cosines, largest = _kernels.products(*page.vectors._replace(values=telling), *own, page.query_columns)
    capped = np.minimum(cosines, _MAX_COSINE)
    nearest = nearest_columns(cosines)
    results = np.arange(len(page))[:, None]
    shares = (weights / weights.sum()).astype(np.float32)

    signals = np.zeros((len(page), len(SIGNALS)))
    signals[:, COLUMN["nearest"]] = capped[results, nearest].mean(axis=1)
    signals[:, COLUMN["centroid"]] = capped @ shares
    if library.space.topics:
        broad, fine = _topic_likeness(library.space.topics, page.vectors, own, shares)
        # A profile lies at the centre of its own topics, so broadly it has no direction in them.
        signals[:, COLUMN["broad_topics"]], signals[:, COLUMN["fine_topics"]] = broad * has_collection, fine
    # Phrases are hashed, so they are sought only in the nearest documents, where a chance match is rare.
    alike = np.where(cosines[results, nearest] > 0, rows[nearest], -1)
    shared = _kernels.count_shared(
        page.phrase_starts, page.phrases, library.phrase_starts, library.phrases, alike
    )
    signals[:, COLUMN["phrases"]] = np.log1p(np.minimum(shared, 5))
    in_own = np.bincount(own.columns, minlength=terms.max(initial=0) + 1)[terms]
    feedback = feedback_weight(len(page), spread, len(rows), in_own) * (in_own > 0)
    signals[:, COLUMN["feedback"]] = sum_by_list(feedback[place] * page.vectors.values, page.vectors.starts)
    return Evidence(signals, _overlap(cosines, largest, own_size), rows, own, cosines, has_collection)


def nearest_columns(cosines: np.ndarray) -> np.ndarray:
    """Per row, the columns of the `NEAREST` largest values, in no order."""
    count = min(NEAREST, cosines.shape[1])
    return np.argpartition(cosines, -count, axis=1)[:, -count:]


def _overlap(cosines: np.ndarray, largest: np.ndarray, own_size: int) -> float:
    """The best match of a result with an own document, discounted for chance.

    One shared word is often chance, so a pair's strongest word counts for little. A large profile matches
    anything somewhat: against unrelated pages, the best match grows about as this power of its size.
    """
    best_pair = (cosines - 0.7 * largest).max() / (1 + own_size / 10) ** 0.12
    # A single word is no chance if it runs through much of the profile.
    throughout = 2 * (cosines.sum(axis=1) - cosines.max(axis=1)).max() / own_size
    return float(max(best_pair, throughout))


def _topic_likeness(
    topics: Topics, results: Rows, own: Rows, shares: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    places, own_places = topics.place(results), topics.place(own)
    widest = max(places.shape[1] // 4, 2)
    broad = _unit(places[:, :widest]) @ (shares @ _unit(own_places[:, :widest]))
    # A root mean square lets one strong interest stand out among many.
    # BLAS would hand this small product to its threads, and wait milliseconds for them on a busy machine.
    fine = np.sqrt(_kernels.mean_squared_products(_unit(places), _unit(own_places), shares))
    return broad, fine


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.sqrt(np.einsum("ij,ij->i", rows, rows) + 1e-12)[:, None]

"""A profile in memory, as arrays with one row per document."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_matrix

from clickwise.personal.profile_counting import PHRASE_COLUMNS, TermCounter, phrase_ids
from clickwise.personal.profile_privacy import clean_url
from clickwise.personal.sources.base import KINDS
from clickwise.text.analysis import Analyzer

__all__ = ["KINDS", "PHRASE_COLUMNS", "ProfileData", "phrase_ids"]


@dataclass(frozen=True, eq=False)
class ProfileData:
    """Never changed once made. While `erasures` stays the same, later ones only add rows and columns."""

    counts: csr_matrix
    """Documents by terms: how often each term occurs in the title and text."""
    phrases: csr_matrix
    """Documents by `phrase_ids`: 1 where the pair of adjacent terms occurs."""
    terms: list[str]
    """Each column's term, or "" if the column is unused."""
    term_ids: dict[str, int]
    ids: np.ndarray
    times: np.ndarray
    """When each document was written or last visited, in Unix seconds. NaN if unknown."""
    visits: np.ndarray
    kinds: np.ndarray
    """Indices into `KINDS`."""
    urls: list[str | None]
    docs: list[str]
    analyzer: Analyzer
    revision: int = 0
    erasures: int = 0

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def language(self) -> str:
        return self.analyzer.language

    def of_kind(self, *kinds: str) -> np.ndarray:
        return np.isin(self.kinds, [KINDS.index(kind) for kind in kinds])

    @classmethod
    def from_texts(
        cls,
        texts: Iterable[str | None],
        *,
        docs: Sequence[str] | None = None,
        urls: Sequence[str | None] | None = None,
        times: Any = None,
        kinds: Sequence[str] | None = None,
        language: str = "english",
    ) -> Self:
        """A profile that is stored nowhere."""
        analyzer = Analyzer(language)
        term_ids: dict[str, int] = {}
        counter = TermCounter(
            analyzer, lambda new: [term_ids.setdefault(term, len(term_ids)) for term in new]
        )
        counts, phrases = counter.count(texts)
        size = counts.shape[0]
        return cls(
            counts=counts,
            phrases=phrases,
            terms=list(term_ids),
            term_ids=term_ids,
            ids=np.arange(size, dtype=np.int64),
            times=np.full(size, np.nan) if times is None else np.asarray(times, dtype=np.float64),
            visits=np.ones(size, dtype=np.int32),
            kinds=np.array(
                [KINDS.index(kind) for kind in (["document"] * size if kinds is None else kinds)], np.uint8
            ),
            urls=[None] * size if urls is None else [clean_url(url) for url in urls],
            docs=[str(row) for row in range(size)] if docs is None else list(docs),
            analyzer=analyzer,
        )


def count_terms(
    documents: Iterable[Sequence[str]], number: Callable[[list[str]], Mapping[str, int]]
) -> tuple[csr_matrix, csr_matrix]:
    """The `counts` and `phrases` of analysed documents. `number` gives terms their columns."""
    return TermCounter(None, lambda new: list(map(number(new).__getitem__, new))).count(documents)

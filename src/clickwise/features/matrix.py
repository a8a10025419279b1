"""What the feature function takes and returns."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from clickwise.errors import check_choice

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Block = NDArray[np.float32]


class Feature(NamedTuple):
    name: str
    aspect: str
    """`relevance`, `freshness` or `personal` for a result's features, and `query` for a page's."""
    sign: int = 0
    """1 if more is better, -1 if less is, 0 if that is for the clicks to say."""
    field: str | None = None
    """The document field or log column that it comes from."""
    group: str = ""
    about: str = ""
    needs: str = ""
    """The inputs without which it is left out, separated by spaces."""


class Pages(NamedTuple):
    """Pages as kernels read them. Page `i` holds rows `starts[i]:starts[i + 1]`, in the engine's order."""

    starts: Integers
    time: Floats
    """Per page, in seconds since 1970."""
    query: Integers
    """Per page: the key of its query."""
    user: Integers
    """Per page: the key of its user, or 0."""
    term_starts: Integers
    terms: NDArray[np.uint32]
    """Page `i` has the query terms `terms[term_starts[i]:term_starts[i + 1]]`."""
    doc: Integers
    """Per row: the key of its document."""
    slot: Integers
    """Per row: where `Documents` keeps its fields."""
    rank: Floats
    score: Floats


@dataclass(frozen=True, eq=False, repr=False)
class FeatureMatrix:
    """The features of some pages. NaN marks a missing value."""

    features: tuple[Feature, ...]
    query_features: tuple[Feature, ...]
    values: Block
    """A row per result and a column per entry of `features`."""
    query_values: Block
    """A row per page and a column per entry of `query_features`."""
    starts: Integers
    rows: Integers
    """Which rows of the log these are."""
    pages: Integers
    age: Floats
    """Per result, in days."""
    score: Floats
    engine_rank: Floats

    def column(self, name: str) -> NDArray[np.float32]:
        """One feature's value for each result."""
        names = [feature.name for feature in self.features]
        if name in names:
            return self.values[:, names.index(name)]
        names = [feature.name for feature in self.query_features]
        check_choice("feature", name, [feature.name for feature in self.features] + names)
        return np.repeat(self.query_values[:, names.index(name)], np.diff(self.starts))

    def to_table(self) -> pl.DataFrame:
        """A row per result, with its own features and then those of its page."""
        page = np.repeat(np.arange(len(self.pages)), np.diff(self.starts))
        own = zip(self.features, self.values.T, strict=True)
        shared = zip(self.query_features, (column[page] for column in self.query_values.T), strict=True)
        return pl.DataFrame(
            [pl.Series(each.name, values, nan_to_null=True) for each, values in chain(own, shared)]
        )

    def __repr__(self) -> str:
        return (
            f"FeatureMatrix({len(self.pages):,} pages, {len(self.rows):,} results, "
            f"{len(self.features)} result features, {len(self.query_features)} query features)"
        )


def blocks(pages: Pages, per_row: int, per_page: int) -> tuple[Block, Block]:
    """Missing values for a kernel to fill in."""
    return (
        np.full((len(pages.doc), per_row), np.nan, np.float32),
        np.full((len(pages.time), per_page), np.nan, np.float32),
    )

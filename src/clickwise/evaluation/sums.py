"""Sums over pages that add up across the parts of a log, and still give any mean of them its variance."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from clickwise.evaluation.significance import LEVEL, Estimate, student_estimate

PAGES = "pages"
"""A column that is 1 on every page."""
BUNDLES = 4096
"""People are dealt into this many bundles by a hash, so that one person's pages meet across parts."""
# With fewer independent units than this, every page counts as one.
_FEW = 30

Mix = Mapping[str, float]
"""A weighted sum of columns."""
T = TypeVar("T")


class Total(NamedTuple):
    value: float
    variance: float
    freedom: int


@dataclass(frozen=True, eq=False)
class Sums:
    names: tuple[str, ...]
    totals: NDArray[np.float64]
    count: int
    products: NDArray[np.float64]
    """Of each two columns, over all pages."""
    alone: int
    products_alone: NDArray[np.float64]
    """Over the pages of no known person."""
    bundles: NDArray[np.float64]
    """A row per bundle: the sums of its people's pages."""

    @classmethod
    def of(
        cls,
        columns: Mapping[str, np.ndarray],
        weight: np.ndarray | None = None,
        bundle: np.ndarray | None = None,
    ) -> Sums:
        """Everything is per page. `bundle` is that of the page's person, or -1."""
        count = len(next(iter(columns.values())))
        weight = np.ones(count) if weight is None else weight
        values = np.array([np.ones(count), *columns.values()], np.float64)
        totals = (values * weight).sum(axis=1)
        # A weight above 1 counts repeated showings, and one below 1 marks a single showing that has faded.
        values *= np.sqrt(weight * np.minimum(weight, 1))
        products = values @ values.T
        alone, bundles = values, np.zeros((BUNDLES, len(values)))
        if bundle is not None:
            alone = values[:, bundle < 0]
            bundles = np.column_stack([np.bincount(bundle + 1, row, BUNDLES + 1)[1:] for row in values])
        products_alone = products if bundle is None else alone @ alone.T
        return cls((PAGES, *columns), totals, count, products, alone.shape[1], products_alone, bundles)

    def __add__(self, other: Sums) -> Sums:
        fields = {name: value + getattr(other, name) for name, value in vars(self).items() if name != "names"}
        return Sums(self.names, **fields)

    def __getitem__(self, name: str) -> float:
        return float(self.totals[self.names.index(name)])

    def total(self, mix: Mix, expected: float | None = None) -> Total:
        """Its variance is taken about the total itself, or about the one that a test has `expected`."""
        value = sum(share * self[name] for name, share in mix.items())
        shares = np.array([mix.get(name, 0.0) for name in self.names])
        shares[0] -= (value if expected is None else expected) / max(self[PAGES], 1e-300)
        units = self.alone + int(np.count_nonzero(self.bundles[:, 0]))
        products = self.products_alone + self.bundles.T @ self.bundles
        if units < _FEW:
            units, products = self.count, self.products
        if units < 2:
            return Total(value, np.inf, 1)
        squares = float(shares @ products @ shares)
        # Two equal columns cancel only to rounding error.
        squares *= squares > 1e-13 * float(shares**2 @ np.diag(products))
        return Total(value, abs(squares) * units / (units - 1), units - 1)

    def mean(self, mix: Mix, level: float = LEVEL) -> Estimate:
        """Per page, with Student's interval."""
        value, variance, freedom = self.total(mix)
        return student_estimate(value / self[PAGES], variance / self[PAGES] ** 2, freedom, level)


def added(parts: Iterable[Mapping[T, Any]]) -> dict[T, Any]:
    """Mappings of things that add, summed key by key."""
    summed: dict[T, Any] = {}
    for part in parts:
        for key, value in part.items():
            summed[key] = summed[key] + value if key in summed else value
    return summed

"""Picking features by name, and putting them on one scale."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np

from clickwise.data.archive import State
from clickwise.errors import ModelFileError
from clickwise.features.matrix import Feature

# These must go on telling results apart past the range of training, such as at rank 900 after pages of 30.
_UNBOUNDED_GROUPS = ("engine", "clicks")
_SAMPLE_ROWS = 50_000


class Columns:
    """Finds named features in a matrix, so that a stored ranker does not depend on their order."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = list(names)
        self._found: tuple[object, np.ndarray] = (None, np.zeros(0, np.int64))

    def among(self, features: tuple[Feature, ...]) -> np.ndarray:
        known, places = self._found
        if known is not features:
            place = {feature.name: number for number, feature in enumerate(features)}
            if missing := [name for name in self.names if name not in place]:
                raise ModelFileError(f"The ranker needs the feature {missing[0]!r}. Learn the model again.")
            places = np.array([place[name] for name in self.names], np.int64)
            self._found = (features, places)
        return places


@dataclass(eq=False)
class Scaler:
    """Standardises features. Missing values become the mean, and outliers the edge of the training range."""

    names: list[str]
    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray
    scale: np.ndarray

    def __post_init__(self) -> None:
        self.columns = Columns(self.names)

    @classmethod
    def fit(
        cls, values: np.ndarray, features: tuple[Feature, ...], wanted: Sequence[bool], tail: float = 0.0005
    ) -> Scaler:
        """Keep those of the `wanted` features that vary. `tail` of the values on each side are outliers."""
        if len(values) > _SAMPLE_ROWS:
            values = values[np.random.default_rng(0).integers(len(values), size=_SAMPLE_ROWS)]
        names, found = [], []
        for number in np.flatnonzero(wanted):
            column = np.ascontiguousarray(values[:, number])
            # Sorting single precision is several times faster than `np.quantile`.
            column = np.sort(column[np.isfinite(column)]).astype(np.float64)
            if not len(column):
                continue
            places = np.arange(len(column), dtype=np.float64)
            low, high = np.interp(np.array([tail, 1 - tail]) * places[-1], places, column)
            if high - low <= 1e-6 * max(abs(low), abs(high)):
                continue
            column = column.clip(low, high)
            # The floor keeps a rare category from looking like an enormous value.
            scale = max(column.std(), (high - low) / 12)
            if features[number].group in _UNBOUNDED_GROUPS and features[number].aspect != "query":
                low, high = low - 100 * scale, high + 100 * scale
            names.append(features[number].name)
            found.append((low, high, column.mean(), scale))
        return cls(names, *np.array(found, np.float32).reshape(-1, 4).T.copy())

    def apply(self, values: np.ndarray, features: tuple[Feature, ...]) -> np.ndarray:
        scaled = values.take(self.columns.among(features), axis=1)
        np.maximum(scaled, self.low, out=scaled)
        np.minimum(scaled, self.high, out=scaled)
        scaled -= self.mean
        scaled /= self.scale
        scaled[np.isnan(scaled)] = 0
        return scaled

    def to_state(self) -> State:
        return asdict(self)

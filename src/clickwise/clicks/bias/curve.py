"""An examination curve with its uncertainty."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from clickwise.data.log import ClickLog

N_DRAWS = 400
MAX_POSITIONS = 10_000
"""A curve lists this many positions at most. `at` extends it."""


@dataclass(frozen=True, eq=False, repr=False)
class BiasCurve:
    """How often each position is looked at, relative to position 1. It need not fall."""

    examination: NDArray[np.float64]
    low: NDArray[np.float64]
    high: NDArray[np.float64]
    measured: NDArray[np.bool_]
    """Per position: whether the log measures it. Elsewhere the interval spans what is plausible."""
    draws: NDArray[np.float64]
    """Plausible curves, one per row."""
    identifiable: bool
    """Whether the log separates position from relevance at the positions that get most of its clicks."""
    reason: str
    source: str
    """`randomized` pages, documents that `moved`, `both`, or `none`."""

    @property
    def positions(self) -> NDArray[np.int64]:
        return np.arange(1, len(self.examination) + 1)

    @property
    def table(self) -> pl.DataFrame:
        columns = {name: getattr(self, name) for name in ("examination", "low", "high", "measured")}
        return pl.DataFrame({"position": self.positions, **columns})

    def at(self, positions: ArrayLike) -> NDArray[np.float64]:
        """The curve at any positions. Past its end it goes on as a power law, and never rises."""
        return _extended(self.examination, np.asarray(positions))

    def draws_at(self, positions: ArrayLike) -> NDArray[np.float64]:
        """`at` for every draw."""
        return _extended(self.draws, np.asarray(positions))

    def to_state(self) -> dict[str, Any]:
        return {name: np.asarray(value).tolist() for name, value in vars(self).items()}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> BiasCurve:
        fields: dict[str, Any] = {k: np.array(v) if isinstance(v, list) else v for k, v in state.items()}
        return cls(**fields)

    def __repr__(self) -> str:
        return f"{self.reason}\n{self.table}"


def examination_of(
    log: ClickLog, curves: Mapping[str, BiasCurve], position: np.ndarray | None = None
) -> NDArray[np.float64]:
    """Per row: its layout's curve at its logged position, or at `position`."""
    position = log.position if position is None else position
    if len(log.layouts) == 1:
        return curves[log.layouts[0]].at(position)
    layout, examination = log.per_row(log.page_layout), np.empty(len(log))
    for code, name in enumerate(log.layouts):
        rows = layout == code
        examination[rows] = curves[name].at(position[rows])
    return examination


def _extended(curves: np.ndarray, positions: np.ndarray) -> NDArray[np.float64]:
    end = curves.shape[-1]
    if positions.max(initial=1) <= end:
        return curves[..., positions - 1]
    last = curves[..., -1].reshape(curves.shape[:-1] + (1,) * positions.ndim)
    power = np.minimum(np.log(last) / np.log(end), 0) if end > 1 else -1.0
    return curves[..., np.minimum(positions, end) - 1] * np.maximum(positions / end, 1) ** power

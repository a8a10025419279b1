"""Keeping a model file bounded, however many queries and documents its log has."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from clickwise.clicks.evidence import Evidence
from clickwise.clicks.judgments import Judgments
from clickwise.data.archive import State

MAX_PAIRS = 2_000_000
MAX_CELLS = 10_000_000
"""Of evidence, which has a cell for each position at which a pair was shown."""
_LEVELS, _LEVELS_PER_DOUBLING = 8192, 64


def census(pairs: pl.DataFrame) -> NDArray[np.float64]:
    """How many pairs, and how many cells, lie at each level of showings. Those of shards add up."""
    level, cells = _level(pairs), pairs.get_column("cells", default=None)
    shown = np.ones(len(level)) if cells is None else (cells > 0).to_numpy()
    return np.array(
        [np.bincount(level, each, _LEVELS) for each in (shown, shown if cells is None else cells)]
    )


class Cut(NamedTuple):
    """Keeps the most shown pairs, wherever they lie. The rest will count as new."""

    level: int

    @classmethod
    def of(cls, counts: NDArray[np.float64], *, with_cells: bool) -> Cut:
        pairs, cells = np.cumsum(counts[:, ::-1], axis=1)[:, ::-1]
        return cls(int(np.count_nonzero((pairs > MAX_PAIRS) | (with_cells & (cells > MAX_CELLS)))))

    def keeps(self, pairs: pl.DataFrame) -> NDArray[np.bool_]:
        return _level(pairs) >= self.level if self.level else np.ones(pairs.height, bool)

    def of_table(self, pairs: pl.DataFrame) -> pl.DataFrame:
        return pairs.filter(pl.Series(self.keeps(pairs)))

    def of_evidence(self, evidence: Evidence) -> Evidence:
        return evidence.only(self.keeps(evidence.counted()))

    def of_state(self, state: Any) -> Any:
        """A click model's state."""
        if isinstance(state, dict):
            return {name: self.of_state(value) for name, value in state.items()}
        return self.of_table(state) if isinstance(state, pl.DataFrame) else state


def _level(pairs: pl.DataFrame) -> NDArray[np.int64]:
    """A hash parts the many pairs that were shown equally often. It keeps those of one query together."""
    showings = pairs["showings" if "showings" in pairs else "impressions"].cast(pl.Float32).to_numpy()
    luck = (pairs["key"].hash(5).to_numpy() % _LEVELS_PER_DOUBLING).astype(np.int64)
    level = np.rint(np.log2(np.maximum(showings, 1e-15), dtype=np.float64) * _LEVELS_PER_DOUBLING)
    return (level.astype(np.int64) + luck + _LEVELS // 2).clip(0, _LEVELS - 1)


def bounded(judged: Judgments | Evidence, click_model: State) -> tuple[Judgments | Evidence, State]:
    """The judgments or evidence, and a click model's state, for as many pairs as a model file holds."""
    if isinstance(judged, Evidence):
        if judged.pairs.height <= MAX_PAIRS and judged.cells.table.height <= MAX_CELLS:
            return judged, click_model
        cut = Cut.of(census(judged.counted()), with_cells=True)
        return cut.of_evidence(judged), cut.of_state(click_model)
    if judged.table.height <= MAX_PAIRS:
        return judged, click_model
    cut = Cut.of(census(judged.table), with_cells=False)
    return noting_the_cut(judged, cut.of_table(judged.table), judged.table.height), cut.of_state(click_model)


def noting_the_cut(judgments: Judgments, kept: pl.DataFrame, total: int) -> Judgments:
    note = (
        f"The model file keeps the {kept.height:,} most shown of {total:,} judgments. "
        "The judgments.parquet that `clickwise learn` writes has them all."
    )
    return replace(judgments, table=kept, notes=[*judgments.notes, *[note] * (kept.height < total)])

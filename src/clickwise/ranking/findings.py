"""What training found, as plain tables for the report."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl


class Gain(NamedTuple):
    """One order's advantage over another, as a share of the other's worth."""

    value: float
    low: float
    high: float
    worth: float
    """Its own mean DCG or nDCG."""
    pages: int

    def __str__(self) -> str:
        return f"{self.value:+.1%} ({self.low:+.1%} to {self.high:+.1%})"


class Example(NamedTuple):
    query: str
    freshness: float
    results: pl.DataFrame
    """`rank`, `engine_rank`, `result`, `age` (days), `click_rate` and each aspect's part, best first."""


@dataclass(frozen=True, eq=False)
class RankerFindings:
    """A table is empty where the log cannot give it."""

    ranker: str
    chosen: str
    """The ranker that was checked. `ranker` is `engine` if it failed."""
    reason: str
    won: bool = False
    checks: dict[str, Gain] = field(default_factory=dict)
    """The chosen ranker on the last pages, against `engine` and perhaps `served`."""
    pages: dict[str, int] = field(default_factory=dict)
    """Pages in the `log`, that `trained` the written ranker, and in the parts `fit`, `choose`, `check`."""
    split: str = ""
    comparison: pl.DataFrame = field(default_factory=pl.DataFrame)
    """`test`, `ranker` and the fields of `Gain`, against the engine's order."""
    convergence: pl.DataFrame = field(default_factory=pl.DataFrame)
    """JRFL's `start`, `round`, `objective`, `pair_error` and mean `query_weight`."""
    explained: str = ""
    """The linear ranker that the tables below describe."""
    weights: pl.DataFrame = field(default_factory=pl.DataFrame)
    """`model`, `feature`, `about`, `weight`."""
    aspect_quality: pl.DataFrame = field(default_factory=pl.DataFrame)
    """`labels`, `score`, `ndcg`, `pages`."""
    queries: pl.DataFrame = field(default_factory=pl.DataFrame)
    """`query`, `freshness` (its mean share), `words`, `pages`; the most freshness-driven first."""
    query_lengths: dict[str, float] = field(default_factory=dict)
    """Mean words of the `freshness` and `relevance` ends, the `queries` in each, and the `p_value`."""
    timeline: pl.DataFrame = field(default_factory=pl.DataFrame)
    """`query`, `time`, `freshness`, for the query whose share moves most."""
    examples: list[Example] = field(default_factory=list)

"""The fitted form of `jrfl`, `aspects` and `ranksvm`: linear aspect scores, weighted for each query."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from clickwise.data.archive import State
from clickwise.ranking.gates import Dials, Gate, TradeOff
from clickwise.ranking.lists import Lists, Parts
from clickwise.ranking.scaling import Scaler
from clickwise.ranking.tail import Tail

_BLOCK_ROWS = 20_000


@dataclass(eq=False)
class AspectModel:
    aspects: tuple[str, ...]
    scaler: Scaler
    aspect: np.ndarray
    """Per feature of `scaler`: its place in `aspects`."""
    w: np.ndarray
    query_scaler: Scaler
    v: np.ndarray
    """Gate inputs by query features, after a constant."""
    gate: Gate
    spread: np.ndarray
    """Per aspect: the standard deviation of its score within the training lists."""
    tail: Tail
    trace: list[dict[str, Any]] = field(default_factory=list)
    """How the fit went, by start and round. It is not stored."""

    @property
    def reads(self) -> frozenset[str]:
        return frozenset(self.scaler.names + self.query_scaler.names)

    @cached_property
    def _by_aspect(self) -> np.ndarray:
        return (self.aspect == np.arange(len(self.aspects))[:, None]) * self.w

    def aspect_scores(self, lists: Lists) -> np.ndarray:
        """Aspects by rows, before the query's weights."""
        scores = np.empty((len(self.aspects), len(lists.values)))
        for first in range(0, len(lists.values), _BLOCK_ROWS):
            scaled = self.scaler.apply(lists.values[first : first + _BLOCK_ROWS], lists.features)
            scores[:, first : first + _BLOCK_ROWS] = _products(self._by_aspect, scaled)
        return scores

    def weights(self, lists: Lists) -> np.ndarray:
        """Aspects by lists."""
        query = self.query_scaler.apply(lists.query_values, lists.query_features)
        return self.gate.weights(self.v[:, :1] + _products(self.v[:, 1:], query))

    def shares(self, lists: Lists) -> Parts:
        """Each aspect's share of each list's ranking. Unlike the weights, these do not depend on scale."""
        sway = self.weights(lists) * self.spread[:, None]
        return dict(zip(self.aspects, sway / np.maximum(sway.sum(axis=0), 1e-300), strict=True))

    def parts(self, lists: Lists) -> Parts:
        weights = self.weights(lists)
        by_row = weights if len(lists) == 1 else weights.take(lists.list_of_row, axis=1)
        parts = self.aspect_scores(lists) * by_row
        parts[0] -= self.tail.fall(lists)
        return dict(zip(self.aspects, parts, strict=True))

    def coefficients(self) -> list[dict[str, Any]]:
        """The weight of each standardised feature, with the score or query weight that it belongs to."""
        rows = [
            {"model": self.aspects[aspect], "feature": name, "weight": float(weight)}
            for name, aspect, weight in zip(self.scaler.names, self.aspect, self.w, strict=True)
        ]
        for aspect, weights in zip(self.aspects[-self.gate.inputs :], self.v[:, 1:], strict=True):
            rows += [
                {"model": f"weight of {aspect}", "feature": name, "weight": float(weight)}
                for name, weight in zip(self.query_scaler.names, weights, strict=True)
            ]
        return rows

    def to_state(self) -> State:
        return {
            "kind": "linear",
            "aspects": list(self.aspects),
            "scaler": self.scaler.to_state(),
            "query_scaler": self.query_scaler.to_state(),
            "tail": list(self.tail),
            "centre": self.gate.centre if isinstance(self.gate, TradeOff) else None,
            **{name: getattr(self, name) for name in ("aspect", "w", "v", "spread")},
        }

    @classmethod
    def from_state(cls, state: State) -> AspectModel:
        return cls(
            aspects=tuple(state["aspects"]),
            scaler=Scaler(**state["scaler"]),
            query_scaler=Scaler(**state["query_scaler"]),
            tail=Tail(*state["tail"]),
            gate=Dials(len(state["aspects"])) if state["centre"] is None else TradeOff(state["centre"]),
            **{name: state[name] for name in ("aspect", "w", "v", "spread")},
        )


def _products(weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`weights @ rows.T`. BLAS would round a row differently by its place in the batch, and so split ties."""
    return np.einsum("kf,rf->kr", weights, rows.astype(np.float64))

"""Boosted trees as flat arrays. Scoring needs no LightGBM, and splits each score among the aspects."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numba import njit

from clickwise.data.archive import State
from clickwise.features.matrix import Feature
from clickwise.ranking.linear import aspects_of
from clickwise.ranking.lists import Lists, Parts
from clickwise.ranking.scaling import Columns
from clickwise.ranking.tail import Tail


@njit(cache=True, nogil=True)
def _sum_leaves(
    x: np.ndarray,
    roots: np.ndarray,
    feature: np.ndarray,
    threshold: np.ndarray,
    children: np.ndarray,
    credit: np.ndarray,
    parts: np.ndarray,
) -> None:
    # All rows go down a tree level by level, so that the processor overlaps their steps.
    nodes = np.empty(len(x), np.uint32)
    for tree in range(len(roots)):
        nodes[:] = roots[tree, 0]
        for _ in range(roots[tree, 1]):
            for row in range(len(x)):
                node = nodes[row]
                value = x[row, feature[node]]
                side = np.uint32(value > threshold[node]) + 2 * np.uint32(value != value)
                nodes[row] = children[node, side]
        for aspect in range(len(parts)):
            for row in range(len(x)):
                parts[aspect, row] += credit[aspect, nodes[row]]


@dataclass(eq=False)
class Forest:
    """Each split on the way to a leaf credits the change in the expected score to its feature's aspect.

    A split on a query feature moves the whole page alike, so it passes its change on to the next split.
    """

    aspects: tuple[str, ...]
    names: list[str]
    query_names: list[str]
    roots: np.ndarray
    """Per tree: its first node and its depth."""
    feature: np.ndarray
    threshold: np.ndarray
    children: np.ndarray
    """Per node: where low, high and missing values go. A leaf leads to itself."""
    credit: np.ndarray
    """Aspects by nodes."""
    tail: Tail

    def __post_init__(self) -> None:
        self.aspects, self.tail = tuple(self.aspects), Tail(*self.tail)
        self._columns, self._query_columns = Columns(self.names), Columns(self.query_names)

    @property
    def reads(self) -> frozenset[str]:
        return frozenset(self.names + self.query_names)

    def parts(self, lists: Lists) -> Parts:
        x = tree_inputs(
            lists, self._columns.among(lists.features), self._query_columns.among(lists.query_features)
        )
        parts = np.zeros((len(self.aspects), len(x)))
        for first in range(0, len(x), 256):
            block = np.zeros((len(parts), min(256, len(x) - first)))
            _sum_leaves(
                x[first : first + 256],
                self.roots,
                self.feature,
                self.threshold,
                self.children,
                self.credit,
                block,
            )
            parts[:, first : first + 256] = block
        parts[0] -= self.tail.fall(lists)
        return dict(zip(self.aspects, parts, strict=True))

    def to_state(self) -> State:
        state = {each.name: getattr(self, each.name) for each in fields(self)}
        return state | {"kind": "trees", "tail": list(self.tail)}

    @classmethod
    def from_state(cls, state: State) -> Forest:
        return cls(**{each.name: state[each.name] for each in fields(cls)})

    @classmethod
    def from_lightgbm(
        cls, trees: list[dict[str, Any]], scale: float, features: list[Feature], query_features: list[Feature]
    ) -> Forest:
        """Flatten the `tree_structure`s of a LightGBM dump, whose scores are multiplied by `scale`."""
        aspects = aspects_of(features)
        aspect_of = [aspects.index(feature.aspect) for feature in features]
        splits: list[tuple[int, float]] = []
        children: list[list[int]] = []
        credits: list[np.ndarray] = []

        def add(node: dict[str, Any], credit: np.ndarray, aspect: int) -> tuple[int, int]:
            number = len(splits)
            splits.append((node.get("split_feature", 0), node.get("threshold", 0.0)))
            children.append([number] * 3)
            is_leaf = "leaf_value" in node
            if not is_leaf and node["split_feature"] < len(features):
                aspect = aspect_of[node["split_feature"]]
            credits.append(credit.copy())
            if is_leaf:
                credits[-1][aspect] += node["leaf_value"] - credit.sum()
                return number, 0
            below = []
            for child in (node["left_child"], node["right_child"]):
                passed = credit.copy()
                if node["split_feature"] < len(features):
                    passed[aspect] += child.get("leaf_value", child.get("internal_value")) - credit.sum()
                below.append(add(child, passed, aspect))
            # A feature that was never missing in training reads a missing value as 0.
            left = node["default_left"] if node["missing_type"] == "NaN" else node["threshold"] >= 0
            children[number] = [below[0][0], below[1][0], below[0 if left else 1][0]]
            return number, 1 + max(below[0][1], below[1][1])

        roots = [add(tree, np.zeros(len(aspects)), 0) for tree in trees]
        used = sorted({splits[node][0] for node, below in enumerate(children) if below[0] != node})
        names = [feature.name for feature in features + query_features]
        return cls(
            aspects,
            [names[number] for number in used if number < len(features)],
            [names[number] for number in used if number >= len(features)],
            np.array(roots, np.uint32).reshape(-1, 2),
            np.searchsorted(used, [feature for feature, _ in splits]).astype(np.uint32),
            np.array([threshold for _, threshold in splits], np.float64),
            np.array(children, np.uint32).reshape(-1, 3),
            np.ascontiguousarray(scale * np.reshape(credits, (-1, len(aspects))).T),
            Tail(),
        )


def tree_inputs(lists: Lists, columns: np.ndarray, query_columns: np.ndarray) -> np.ndarray:
    """Each row's features, then its query's."""
    x = np.empty((len(lists.values), len(columns) + len(query_columns)), np.float32)
    x[:, : len(columns)] = lists.values.take(columns, axis=1)
    query = lists.query_values.take(query_columns, axis=1)
    x[:, len(columns) :] = query if len(lists) == 1 else query[lists.list_of_row]
    return x

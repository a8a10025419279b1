"""What every ranker takes: result lists as flat arrays, and the feedback to learn from."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from clickwise.data.archive import State
from clickwise.evaluation.lists import list_of_row, order_by_score, rank_of_row, starts_of, sum_by_list
from clickwise.evaluation.metrics import discount
from clickwise.features.matrix import Feature

Parts = dict[str, NDArray[np.float64]]
"""Each aspect's part of each row's score."""
LEAST_EXPOSURE = 0.05


@dataclass(frozen=True, eq=False)
class Lists:
    """List `i` spans rows `starts[i]:starts[i + 1]`, and is never empty. Missing values are NaN."""

    values: np.ndarray
    features: tuple[Feature, ...]
    query_values: np.ndarray
    """A row per list."""
    query_features: tuple[Feature, ...]
    starts: np.ndarray
    engine_rank: np.ndarray
    """From 1, and never missing."""
    score: np.ndarray
    """The engine's."""
    age: np.ndarray
    """In days."""
    identities: Callable[[], Iterable[tuple[str, str]]] = tuple
    """Gives each row's query key and document, for the one ranker that looks them up."""

    def __len__(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def list_of_row(self) -> NDArray[np.int64]:
        return list_of_row(self.starts)

    def select(self, keep: NDArray[np.bool_]) -> Lists:
        """The lists where `keep` is true."""
        rows = keep[self.list_of_row]
        identities = self.identities
        return replace(
            self,
            values=self.values[rows],
            query_values=self.query_values[keep],
            starts=starts_of(np.diff(self.starts)[keep]),
            engine_rank=self.engine_rank[rows],
            score=self.score[rows],
            age=self.age[rows],
            identities=lambda: compress(identities(), rows),
        )

    def without(self, groups: Collection[str]) -> Lists:
        """The same lists, less some groups of features."""
        row, query = (
            [each.group not in groups for each in kind] for kind in (self.features, self.query_features)
        )
        return replace(
            self,
            values=self.values.compress(row, axis=1),
            features=tuple(compress(self.features, row)),
            query_values=self.query_values.compress(query, axis=1),
            query_features=tuple(compress(self.query_features, query)),
        )

    def centred(self, values: np.ndarray) -> NDArray[np.float64]:
        """Each row's value less the mean of its list."""
        return values - (sum_by_list(values, self.starts) / np.diff(self.starts))[self.list_of_row]

    def ranks(self, scores: np.ndarray, pinned: np.ndarray | None = None) -> NDArray[np.int64]:
        """Each row's rank from 1. Ties go by the engine's order, and pinned rows keep their places."""
        if len(self) == 1 and pinned is None:
            return np.lexsort((self.engine_rank, -scores)).argsort() + 1
        place = rank_of_row(self.starts)
        free = np.arange(len(place)) if pinned is None else np.flatnonzero(~pinned)
        starts = np.searchsorted(free, self.starts)
        by_engine = free[order_by_score(-self.engine_rank[free], starts)]
        place[by_engine[order_by_score(scores[by_engine], starts)]] = place[free]
        return place


class Pairs(NamedTuple):
    """Preferences between rows of one list."""

    better: np.ndarray
    worse: np.ndarray


@dataclass(frozen=True, eq=False)
class Feedback:
    """Clicks or labels for the rows of some lists."""

    gain: np.ndarray
    """Per row: the click, or the label."""
    exposure: np.ndarray
    """Per row: the chance that it was looked at. It is 1 for labels, and 0 for a row to ignore."""
    weight: np.ndarray
    """Per list."""
    preferences: Callable[[], Pairs] | None = None
    """Makes pairs to use instead of those that `pairs` draws."""

    @classmethod
    def of_labels(cls, labels: np.ndarray, starts: np.ndarray) -> Feedback:
        """Rows whose label is NaN are ignored, and negative labels count as 0."""
        return cls(np.fmax(labels, 0.0), np.isfinite(labels).astype(np.float64), np.ones(len(starts) - 1))

    def pairs(self, lists: Lists, seed: int = 0) -> Pairs:
        """Each row over those of its list with less gain, thinned so that position favours neither side.

        A click beats every skip that was looked at as often. It beats one that was looked at a third as often
        only one time in three, so two equally attractive results win about equally often wherever they stand.
        """
        if self.preferences:
            return self.preferences()
        better, worse = label_pairs(np.where(self.exposure > 0, self.gain, np.nan), lists.starts, seed)
        weight = np.minimum(self.weight / self.weight.mean(), 1)[lists.list_of_row[better]]
        chance = np.minimum(self.exposure[worse] / self.exposure[better], 1) * weight
        kept = np.random.default_rng([seed, 1]).random(len(chance)) < chance
        return Pairs(better[kept], worse[kept])

    @property
    def debiased(self) -> NDArray[np.float64]:
        """Gain over exposure. The floor on exposure keeps one deep click from outweighing many others."""
        return np.where(self.exposure > 0, self.gain / np.maximum(self.exposure, LEAST_EXPOSURE), 0.0)

    def worth(self, lists: Lists, scores: np.ndarray) -> float:
        """The mean debiased DCG of the lists in order of `scores`."""
        gains = self.debiased * discount(lists.ranks(scores, self.exposure == 0))
        return float(np.average(sum_by_list(gains, lists.starts), weights=self.weight))


def label_pairs(labels: np.ndarray, starts: np.ndarray, seed: int = 0, most: int = 200_000) -> Pairs:
    """Pairs of rows with different labels: all of them, or about `most` drawn evenly from each list."""
    order = order_by_score(labels, starts)
    ranked, owner = labels[order], list_of_row(starts)
    opens = np.ones(len(order), bool)
    opens[1:] = (ranked[1:] != ranked[:-1]) | (owner[1:] != owner[:-1])
    first_worse = np.append(np.flatnonzero(opens), len(order))[np.cumsum(opens)]
    labelled_end = starts[:-1] + sum_by_list(np.isfinite(labels), starts).astype(np.int64)
    choices = np.maximum(labelled_end[owner] - first_worse, 0)
    if choices.sum() <= most:
        better = np.repeat(np.arange(len(order)), choices)
        offset = rank_of_row(starts_of(choices)) - 1
    else:
        rng = np.random.default_rng(seed)
        chance = choices / np.maximum(sum_by_list(choices, starts), 1)[owner]
        better = np.sort(rng.choice(len(order), most, p=chance / chance.sum()))
        offset = rng.integers(choices[better])
    return Pairs(order[better], order[first_worse[better] + offset])


class Ranker(Protocol):
    """A fitted ranker. A row's score is the sum of its parts."""

    @property
    def aspects(self) -> tuple[str, ...]: ...

    @property
    def reads(self) -> frozenset[str]:
        """The names of the features that it needs."""

    def parts(self, lists: Lists) -> Parts: ...

    def to_state(self) -> State: ...


def total(parts: Parts) -> NDArray[np.float64]:
    first, *others = parts.values()
    return sum(others, first)

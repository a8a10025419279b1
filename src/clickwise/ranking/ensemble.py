"""The mean of `aspects` and `lambdamart`.

A linear score pools weak signals well, and trees find bends and interactions. Their errors differ, so where
the two are about as good, their mean tends to beat both.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from clickwise.data.archive import State
from clickwise.ranking.boosting import fit_lambdamart
from clickwise.ranking.linear import fit_aspects
from clickwise.ranking.lists import Feedback, Lists, Parts, Ranker


@dataclass(eq=False)
class Ensemble:
    linear: Ranker
    trees: Ranker

    @property
    def aspects(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.linear.aspects + self.trees.aspects))

    @property
    def reads(self) -> frozenset[str]:
        return self.linear.reads | self.trees.reads

    def parts(self, lists: Lists) -> Parts:
        linear, trees = self.linear.parts(lists), self.trees.parts(lists)
        return {name: np.add(linear.get(name, 0), trees.get(name, 0)) / 2 for name in self.aspects}

    def to_state(self) -> State:
        return {"kind": "ensemble", "linear": self.linear.to_state(), "trees": self.trees.to_state()}


def fit_ensemble(
    lists: Lists, feedback: Feedback, *, without: Collection[str] = (), seed: int = 0
) -> Ensemble:
    return Ensemble(
        fit_aspects(lists, feedback, without=without),
        fit_lambdamart(lists, feedback, without=without, seed=seed),
    )

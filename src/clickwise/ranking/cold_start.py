"""A second ranker for queries that have no clicks yet.

Where nearly every training page has a click history, that history explains the clicks and the other features
get little weight. A new query would then be ranked by almost nothing.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from clickwise.data.archive import State
from clickwise.ranking.lists import Lists, Parts, Ranker
from clickwise.ranking.scaling import Columns

HISTORY_GROUPS = ("clicks", "traffic")
_EVIDENCE = "click_evidence"
_FULL_EVIDENCE = 0.5
# With this share of unfamiliar pages in training, one ranker learns both kinds.
_ENOUGH_UNFAMILIAR = 0.25


@dataclass(eq=False)
class ColdStart:
    """Moves from `new` to `known` as a page's results gather clicks for its query."""

    known: Ranker
    new: Ranker

    def __post_init__(self) -> None:
        self._evidence = Columns([_EVIDENCE])

    @property
    def aspects(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.known.aspects + self.new.aspects))

    @property
    def reads(self) -> frozenset[str]:
        return self.known.reads | self.new.reads | {_EVIDENCE}

    def parts(self, lists: Lists) -> Parts:
        share = _familiarity(lists, self._evidence)
        if share.min() == 1 or share.max() == 0:
            return (self.known if share[0] else self.new).parts(lists)
        share, known, new = share[lists.list_of_row], self.known.parts(lists), self.new.parts(lists)
        return {name: share * known.get(name, 0) + (1 - share) * new.get(name, 0) for name in self.aspects}

    def for_page(self, lists: Lists) -> Ranker:
        """Whichever has more say on the first list."""
        return self.known if _familiarity(lists, self._evidence)[0] >= 0.5 else self.new

    def to_state(self) -> State:
        return {"kind": "cold_start", "known": self.known.to_state(), "new": self.new.to_state()}


def needs_cold_start(lists: Lists) -> bool:
    if not any(feature.name == _EVIDENCE for feature in lists.features):
        return False
    return float(np.mean(_familiarity(lists, Columns([_EVIDENCE])) < 0.1)) < _ENOUGH_UNFAMILIAR


def main_model(ranker: Ranker) -> Ranker:
    return ranker.known if isinstance(ranker, ColdStart) else ranker


def _familiarity(lists: Lists, evidence: Columns) -> np.ndarray:
    most = np.fmax.reduceat(lists.values[:, evidence.among(lists.features)[0]], lists.starts[:-1])
    return np.minimum(np.fmax(most.astype(np.float64), 0) / _FULL_EVIDENCE, 1)

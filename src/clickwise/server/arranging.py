"""From a ranker's order to the list that is served: pins, experiments and paging."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from clickwise.clicks.experiments import Experiment
from clickwise.data.store_format import Columns
from clickwise.evaluation.interleaving import INTERLEAVE, team_draft
from clickwise.server.settings import Settings

# An order is a list of indexes into the candidates, which are in the engine's order.
Order = list[int]


def with_pins(order: Order, pinned: Sequence[int]) -> Order:
    """Put each pinned candidate back in the engine's slot. `pinned` rises."""
    if not pinned:
        return order
    fixed = set(pinned)
    order = [index for index in order if index not in fixed]
    for index in pinned:
        order.insert(index, index)
    return order


class Trials:
    """Draws each page's experiment, if any, and carries it out on the part that is displayed."""

    def __init__(self, settings: Settings) -> None:
        self._rng = np.random.default_rng(settings.seed)
        self._shares = [
            (settings.flips, Experiment("flip", 1)),
            (settings.shuffle, Experiment("shuffle", 1, settings.shuffle_depth)),
        ]
        self._interleave = settings.interleave

    def apply(
        self, order: Order, shown: int, pinned: Sequence[int], rival: Callable[[], Order] | None
    ) -> tuple[Order, str | None, Columns]:
        """The new order, the experiment's name, and the columns that it adds to the log."""
        draw = self._rng.random()
        shown = min(shown, len(order))
        for share, experiment in self._shares:
            draw -= share
            if draw < 0 and shown > 1:
                return self._randomize(experiment, order, shown, set(pinned))
        if rival and draw < self._interleave and shown > 1:
            return self._draft(order, rival(), shown, pinned)
        return order, None, {}

    def _randomize(
        self, experiment: Experiment, order: Order, shown: int, pinned: set[int]
    ) -> tuple[Order, str | None, Columns]:
        top, _, name = experiment.arrange(shown, self._rng, [index in pinned for index in order[:shown]])
        slots = [*top.tolist(), *range(shown, len(order))]
        return [order[slot] for slot in slots], name, {"planned_rank": [slot + 1 for slot in slots]}

    def _draft(self, new: Order, old: Order, shown: int, pinned: Sequence[int]) -> tuple[Order, str, Columns]:
        # A result that is blocked is in neither list.
        free = set(new).difference(pinned)
        lists = ([index for index in order if index in free] for order in (new, old))
        drafted = team_draft(next(lists), next(lists), self._rng, length=shown)
        team = dict(zip(drafted.docs, drafted.teams, strict=True))
        order = with_pins(drafted.docs + [index for index in new if index not in team], pinned)
        return order, INTERLEAVE, {"team": [team.get(index) for index in order]}


def ranking_columns(rows: list[dict[str, Any]], order: Order, pinned: Sequence[int]) -> Columns:
    """What the log keeps of each candidate, in the order served."""
    served = [rows[index] for index in order]
    columns: Columns = {"doc": [row["doc"] for row in served], "engine_rank": [index + 1 for index in order]}
    scores = [row.get("score") for row in served]
    if scores.count(None) < len(scores):
        columns["score"] = scores
    if pinned:
        columns["pinned"] = [bool(row.get("pinned")) for row in served]
    return columns


def continued(earlier: Columns, fresh: Columns, offset: int) -> Columns:
    """An earlier ranking, then the candidates that it lacked.

    A document that is no longer a candidate is dropped, unless it stood before `offset`: it has been
    displayed, and dropping it would pull an unseen result onto a page that the user has left.
    """
    current, known = set(fresh["doc"]), set(earlier["doc"])
    kept = [row for row, doc in enumerate(earlier["doc"]) if row < offset or doc in current]
    added = [row for row, doc in enumerate(fresh["doc"]) if doc not in known]

    def column(source: Columns, name: str, rows: list[int]) -> list[Any]:
        return [source[name][row] for row in rows] if name in source else [None] * len(rows)

    names = [name for name in earlier | fresh if name not in ("team", "planned_rank")]
    return {name: column(earlier, name, kept) + column(fresh, name, added) for name in names}

"""The means to run an experiment: flip two adjacent results, or shuffle the top few, on a share of pages."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from clickwise.errors import InputError, check_choice
from clickwise.evaluation.lists import count_so_far, list_of_row, order_by_score, starts_of, sum_by_list

KINDS = ("flip", "shuffle")


class Arrangement(NamedTuple):
    order: NDArray[np.int64]
    """Show `results[i] for i in order`."""
    randomized: bool
    """Whether the page is in the experiment. That includes pages which chance left as they were."""
    experiment: str | None
    """For the log's `experiment` column: `flip:M` (slots M and M + 1) or `shuffle:K` (slots 1 to K)."""


@dataclass(frozen=True)
class Experiment:
    """Randomises `share` of the pages, within the top `depth` slots. Pinned slots never move.

    `flip` picks one pair of adjacent slots and swaps it on the toss of a coin (Craswell et al. 2008).
    `shuffle` puts the slots in a uniformly random order: it costs users more, and needs far fewer pages.
    """

    kind: str = "flip"
    share: float = 0.1
    depth: int = 10

    def __post_init__(self) -> None:
        check_choice("experiment", self.kind, KINDS)
        if not 0 <= self.share <= 1:
            raise InputError(f"The share of pages must be from 0 to 1, not {self.share}. For 5%, give 0.05.")
        if self.depth < 2:
            raise InputError(f"An experiment needs at least the top 2 slots, not {self.depth}.")

    def arrange(self, count: int, rng: np.random.Generator, pinned: ArrayLike | None = None) -> Arrangement:
        """Arrange one live list of `count` displayed results. `pinned` has a flag for each."""
        if rng.random() >= self.share:
            return Arrangement(np.arange(count), False, None)
        fixed = np.zeros(count, bool) if pinned is None else np.asarray(pinned, dtype=bool)
        order, slot = self._randomize(np.array([0, count]), np.arange(1, count + 1), ~fixed, rng)
        return Arrangement(order, bool(slot[0]), f"{self.kind}:{slot[0]}" if slot[0] else None)

    def apply(self, candidates: Any, seed: int = 0) -> pl.DataFrame:
        """Arrange a table of pages: a path, or a Polars, pandas or Arrow table with `page` and `position`.

        Returns its rows with `position` as it should be shown, plus `randomized`, `experiment` and, if it
        had none, `engine_rank`: the position before.
        """
        from clickwise.data.read import read_candidates

        return self.apply_clean(read_candidates(candidates), np.random.default_rng(seed))

    def apply_clean(self, table: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
        """`apply` for a table that has been read and checked."""
        first_row = pl.int_range(pl.len()).alias("__first")
        table = table.with_columns(first_row).with_columns(pl.col("__first").min().over("page"))
        table = table.sort("__first", "position").drop("__first")
        starts = starts_of(table["page"].rle().struct.field("len").to_numpy())
        page = list_of_row(starts)
        movable = (rng.random(len(starts) - 1) < self.share)[page]
        if "pinned" in table.columns:
            movable &= ~table["pinned"].fill_null(False).to_numpy()
        order, slot = self._randomize(starts, table["position"].to_numpy(), movable, rng)
        if "engine_rank" not in table.columns:
            table = table.with_columns(engine_rank="position")
        randomized = pl.Series(slot[page] > 0)
        label = pl.when(randomized).then(f"{self.kind}:" + pl.Series(slot[page]).cast(pl.String))
        return table[order].with_columns(table["position"], randomized=randomized, experiment=label)

    def _randomize(
        self, starts: np.ndarray, position: np.ndarray, movable: np.ndarray, rng: np.random.Generator
    ) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The new order of the rows, and for each page the slot that names its experiment, or 0."""
        page = list_of_row(starts)
        movable = movable & (position <= self.depth)
        order, slot = np.arange(len(page)), np.zeros(len(starts) - 1, np.int64)
        if self.kind == "shuffle":
            counts = sum_by_list(movable, starts).astype(np.int64)
            rows = np.flatnonzero(movable)
            order[rows] = rows[order_by_score(rng.random(len(rows)), starts_of(counts))]
            slot[counts > 1] = self.depth
            return order, slot
        can_flip = movable.copy()
        can_flip[:-1] &= movable[1:] & (np.diff(position) == 1) & (np.diff(page) == 0)
        can_flip[-1:] = False
        choice = 1 + np.floor(rng.random(len(slot)) * sum_by_list(can_flip, starts))
        upper = np.flatnonzero(can_flip & (count_so_far(can_flip, starts) == choice[page]))
        slot[page[upper]] = position[upper]
        swapped = upper[rng.random(len(upper)) < 0.5]
        order[swapped], order[swapped + 1] = swapped + 1, swapped
        return order, slot


def flip_adjacent(candidates: Any, share: float = 0.1, depth: int = 10, seed: int = 0) -> pl.DataFrame:
    """On `share` of the pages, swap one pair of neighbours in the top `depth` on the toss of a coin."""
    return Experiment("flip", share, depth).apply(candidates, seed)


def shuffle_top(candidates: Any, share: float = 0.1, depth: int = 4, seed: int = 0) -> pl.DataFrame:
    """On `share` of the pages, put the top `depth` results in a random order."""
    return Experiment("shuffle", share, depth).apply(candidates, seed)

"""Click models whose parameters are all probabilities, fitted by EM."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from copy import copy
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import polars as pl

from clickwise import progress
from clickwise.clicks.models._block import Block
from clickwise.clicks.models._compiled import Step
from clickwise.clicks.models._em import EM, Part, Unknowns
from clickwise.clicks.models._pages import (
    POSITIONS,
    SHOWINGS,
    SQUARED_WEIGHTS,
    Pages,
    cut_by_query,
    pages_of,
    rank_of,
    sum_showings,
)
from clickwise.clicks.models._priors import GROUPS, Prior, group_of
from clickwise.clicks.models.base import ClickModel
from clickwise.data.archive import State
from clickwise.data.log import ClickLog
from clickwise.data.partitions import Partitions
from clickwise.errors import InputError

PAIR_KEY = ["key", "doc", "pinned"]
_DOCUMENT_START = 0.3


class Family(NamedTuple):
    """Browsing parameters of one kind. Every layout gets its own set."""

    start: Any
    """Where EM starts, in the shape of the set."""
    depth: Any = 1
    """Those of a like depth share a prior mean."""


class ParametricModel(ClickModel):
    """Args:
    prior: `(alpha, beta)` for one fixed Beta prior on every parameter: `(1, 1)` is usual in the
        literature, and `(0, 0)` is no smoothing. By default the priors are learned from the log.
    tolerance: EM stops when a step would gain less log-likelihood than this, per shown result.
    max_rounds: the most passes over the log.
    """

    document_parameters: ClassVar[tuple[str, ...]] = ("attractiveness",)
    uses_placing: ClassVar[bool] = True
    """Whether a document's prior depends on where the engine shows it."""
    prior_rounds: ClassVar[int] = 100
    _documents: pl.DataFrame
    _browsing_trials: np.ndarray
    _prior: Prior
    _found: tuple[pl.DataFrame, np.ndarray] | None
    """The last pairs that were looked up, and their rows of `_documents`."""

    def __init__(
        self, *, prior: Sequence[float] | None = None, tolerance: float = 1e-7, max_rounds: int = 500
    ) -> None:
        if prior is not None and (len(prior) != 2 or not all(0 <= value < np.inf for value in prior)):
            raise InputError(f"prior takes two numbers of at least 0, such as (1, 1), not {prior}.")
        if not tolerance >= 0 or max_rounds < 1:
            raise InputError("tolerance must be at least 0, and max_rounds at least 1.")
        self.settings: dict[str, Any] = {
            "prior": None if prior is None else [float(value) for value in prior],
            "tolerance": tolerance,
            "max_rounds": max_rounds,
        }

    @abstractmethod
    def _families(self) -> dict[str, Family]:
        """The browsing parameters, for pages of `self._depth` ranks."""

    @abstractmethod
    def _prepare(self, pages: Pages) -> Any:
        """The pages in the form that `_expect` reads."""

    @abstractmethod
    def _expect(self, data: Any, step: Step) -> float:
        """The E-step."""

    def _fit(self, log: ClickLog, earlier: Self | None = None) -> None:
        self._begin(log.layouts, int(log.position.max()), earlier)
        pairs = log.keyed_pairs()
        recalled = earlier._recall(pairs) if earlier else None
        recode = self._layout_codes(log)

        def make(item: tuple[Pages, slice]) -> tuple[Part, np.ndarray]:
            pages, own = item[0]._replace(layout=recode[item[0].layout]), item[1]
            showings = sum_showings(pages, own.stop - own.start)
            unknowns, state = self._unknowns(showings, None if recalled is None else recalled[:, own])
            return Part(self._prepare(pages), unknowns, state), showings[:, SHOWINGS]

        with progress.step(f"Fitting {self.name}"):
            made = cut_by_query(log).map(make)
            showings = np.concatenate(made.collect(lambda item: item[1]))
            parts = made.map(lambda item: item[0])
            self._run(parts, showings.sum(), earlier)
        blocks = parts.collect(lambda part: part.state)
        self._documents = self._table(pairs, showings, blocks, earlier)
        seen = showings > 0
        self._found = (log.pairs, np.where(seen, np.cumsum(seen) - 1, -1))
        self._keep_unseen(earlier)

    def _updated(self, log: ClickLog, fade: float) -> Self:
        model = type(self)(**self.settings)
        model._fit(log, self._faded(fade))
        return model

    def _faded(self, fade: float) -> Self:
        """This model, as if each of its pages had counted `fade` times as much."""
        model = copy(self)
        counts = ["showings", *(f"{name}_trials" for name in self.document_parameters)]
        model._documents = self._documents.with_columns(pl.col(counts) * fade)
        model._browsing_trials, model._found = self._browsing_trials * fade, None
        return model

    def _begin(self, layouts: Sequence[str], deepest: int, earlier: Self | None) -> None:
        depth = rank_of(deepest)
        if earlier:
            self._lay_out(list(dict.fromkeys([*earlier._layouts, *layouts])), max(depth, earlier._depth))
            self._prior = earlier._prior
            return
        self._lay_out(layouts, depth)
        alpha, beta = self.settings["prior"] or (_DOCUMENT_START, 1 - _DOCUMENT_START)
        self._prior = Prior.fixed(alpha, beta, len(self.document_parameters) + len(self._index))
        # Sent to every executor in every round, this object must hold nothing of an earlier fit.
        self._documents, self._found = pl.DataFrame(), None

    def _lay_out(self, layouts: Sequence[str], depth: int) -> None:
        """Give each browsing parameter its place in one flat array."""
        self._layouts, self._depth = tuple(layouts), int(depth)
        self._index: dict[str, np.ndarray] = {}
        starts, groups = [np.zeros(0)], [np.zeros(0, np.int32)]
        for number, (name, family) in enumerate(self._families().items(), len(self.document_parameters)):
            shape = (len(layouts), *np.shape(family.start))
            self._index[name] = sum(map(len, starts)) + np.arange(np.prod(shape)).reshape(shape)
            starts.append(np.broadcast_to(family.start, shape).ravel())
            groups.append(np.broadcast_to(number * GROUPS + group_of(family.depth), shape).ravel())
        self._browsing, self._browsing_group = np.concatenate(starts), np.concatenate(groups)

    def _unknowns(self, showings: np.ndarray, recalled: np.ndarray | None) -> tuple[Unknowns, Block]:
        """The parameters of some pairs, and where they start."""
        count = np.maximum(showings[:, SHOWINGS], 1e-300)
        group = self._groups(showings[:, POSITIONS] / count, count)
        fade = np.repeat(showings[:, SQUARED_WEIGHTS] / count, group.shape[1])
        if recalled is None:
            return Unknowns(group.ravel(), fade), Block(np.full(group.size, _DOCUMENT_START))
        prior = self._prior.with_memory(group.ravel(), *recalled.reshape(2, -1))
        return Unknowns(np.arange(group.size, dtype=np.int32), fade, prior), Block(prior.mean)

    def _recall(self, pairs: pl.DataFrame) -> np.ndarray:
        """The values, then the trials behind them, by pair and parameter. NaN for a new pair."""
        known = pairs.join(self._documents, on=PAIR_KEY, how="left", maintain_order="left")
        found = np.empty((2, pairs.height, len(self.document_parameters)))
        for at, name in enumerate(self.document_parameters):
            found[:, :, at] = known.select(name, f"{name}_trials").to_numpy().T
        return found

    def _table(
        self, pairs: pl.DataFrame, showings: np.ndarray, blocks: Sequence[Block], earlier: Self | None
    ) -> pl.DataFrame:
        """The fitted parameters of the pairs that were shown."""
        names = self.document_parameters
        values = np.concatenate([block.value for block in blocks]).reshape(len(showings), len(names))
        trials = np.concatenate([block.trials for block in blocks]).reshape(values.shape).astype(np.float32)
        table = pairs.with_columns(
            *(pl.Series(name, values[:, at]) for at, name in enumerate(names)),
            *(pl.Series(f"{name}_trials", trials[:, at]) for at, name in enumerate(names)),
            showings=showings.astype(np.float32),
        ).filter(pl.Series((showings > 0) & bool(names)))
        if earlier is None:
            return table
        before = table.select(PAIR_KEY).join(
            earlier._documents, on=PAIR_KEY, how="left", maintain_order="left"
        )
        return table.with_columns(pl.col("showings") + before["showings"].fill_null(0))

    def _keep_unseen(self, earlier: Self | None) -> None:
        """Add the pairs that only the earlier model knew."""
        if earlier:
            unseen = earlier._documents.join(self._documents, on=PAIR_KEY, how="anti", maintain_order="left")
            self._documents, self._found = pl.concat([self._documents, unseen]), None

    def _groups(self, position: np.ndarray, showings: Any) -> np.ndarray:
        """A row per pair and a column per document parameter."""
        group = group_of(position, showings) * self.uses_placing
        return group[:, None] + GROUPS * np.arange(len(self.document_parameters), dtype=np.int32)

    def _run(
        self,
        parts: Partitions[Part],
        rows: float,
        earlier: Self | None,
        spanning: tuple[Unknowns, Block] | None = None,
    ) -> Block:
        """Run EM. `spanning` are the document parameters that several parts share; they are returned."""
        documents, start = spanning or self._unknowns(np.zeros((0, 3)), None)
        cut, max_rounds = len(self._browsing), self.settings["max_rounds"]
        unknowns = Unknowns(
            np.append(self._browsing_group, documents.group), np.append(np.ones(cut), documents.fade)
        )
        shared = Block(np.append(self._browsing, start.value))
        if earlier:
            own = self._prior.with_memory(self._browsing_group, *self._recall_browsing(earlier))
            prior = Prior(*map(np.append, own, documents.prior or ([], [])))
            unknowns = Unknowns(np.arange(len(prior.mean), dtype=np.int32), unknowns.fade, prior)
            shared = Block(prior.mean)
        em = EM(self._expect, parts, shared, unknowns, cut, self._prior)
        least_gain = self.settings["tolerance"] * rows
        self.history_: list[float] = []
        self.converged_ = False
        if self.settings["prior"] is None and not earlier:
            learned_spreads = np.arange(len(self._prior.mean) // GROUPS) < len(self.document_parameters)
            self.converged_ = em.learn_priors(learned_spreads, least_gain, min(max_rounds, self.prior_rounds))
        if not self.converged_ and em.rounds < max_rounds:
            self.history_, self.converged_ = em.climb(least_gain, max_rounds - em.rounds)
        em.finish()
        self._browsing, self._browsing_trials = shared.value[:cut], shared.trials[:cut]
        self._prior, self.rounds_ = em.prior, em.rounds
        start.value[:], start.trials[:] = shared.value[cut:], shared.trials[cut:]
        return start

    def _recall_browsing(self, earlier: Self) -> np.ndarray:
        """As `_recall`. New layouts and deeper ranks come after the old ones in each family."""
        found = np.full((2, len(self._browsing)), np.nan)
        for name, before in earlier._index.items():
            now = self._index[name][tuple(map(slice, before.shape))]
            found[0, now], found[1, now] = earlier._browsing[before], earlier._browsing_trials[before]
        return found

    def _values(self, name: str) -> np.ndarray:
        """One family of browsing parameters; the first axis is the layout."""
        return self._browsing[self._index[name]]

    def _per_row(self, log: ClickLog) -> list[np.ndarray]:
        """Each document parameter for every row. A new document gets the prior for where it stands."""
        if not self.document_parameters:
            return []
        found = self._found
        if found is None or found[0] is not log.pairs:
            places = self._documents.select(PAIR_KEY).with_row_index("place")
            joined = log.keyed_pairs().join(places, on=PAIR_KEY, how="left", maintain_order="left")
            found = self._found = (log.pairs, joined["place"].cast(pl.Int64).fill_null(-1).to_numpy())
        new = np.flatnonzero((found[1] < 0)[log.pair])
        priors = self._prior.mean[self._groups(log.position[new], 1.0)]
        columns = []
        for name, prior in zip(self.document_parameters, priors.T, strict=True):
            column = np.append(self._documents[name].to_numpy(), np.nan)[found[1]][log.pair]
            column[new] = prior
            columns.append(column)
        return columns

    def _pages(self, log: ClickLog) -> Pages:
        return pages_of(log)._replace(layout=self._layout_codes(log)[log.page_layout])

    def _layout_codes(self, log: ClickLog) -> np.ndarray:
        """This model's code for each of the log's layouts. One that it never saw counts as its first."""
        known = {name: code for code, name in enumerate(self._layouts)}
        return np.array([known.get(name, 0) for name in log.layouts], np.int32)

    def parameters(self) -> dict[str, Any]:
        self._check_fitted()
        plain = {name: values.tolist() for name, values in self._described().items()}
        if len(self._layouts) == 1:
            return {name: values[0] for name, values in plain.items()}
        return {name: dict(zip(self._layouts, values, strict=True)) for name, values in plain.items()}

    def _described(self) -> dict[str, np.ndarray]:
        return {name: self._values(name) for name in self._index}

    def to_state(self) -> State:
        self._check_fitted()
        return {
            "name": self.name,
            "settings": self.settings,
            "layouts": list(self._layouts),
            "depth": self._depth,
            "browsing": self._browsing,
            "browsing_trials": self._browsing_trials,
            "prior": list(self._prior),
            "documents": self._documents,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        model = cls(**state["settings"])
        model._lay_out(state["layouts"], state["depth"])
        model._browsing, model._documents = state["browsing"], state["documents"]
        model._browsing_trials = state["browsing_trials"]
        model._prior, model._found, model._fitted = Prior(*state["prior"]), None, True
        return model

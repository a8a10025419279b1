"""Ranking candidates with a model: one page at a time, or a table of pages."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, Protocol, Unpack

import numpy as np
import polars as pl

from clickwise.data.log import ClickLog
from clickwise.data.options import ReadOptions, Source
from clickwise.data.queries import query_key
from clickwise.data.read import Input, read_documents, read_input
from clickwise.errors import InputError, check_choice
from clickwise.features.times import seconds
from clickwise.pipeline.model import Model, load_model
from clickwise.pipeline.ranker_fitted import attractiveness_ranker
from clickwise.pipeline.ranker_model import (
    TrainedRanker,
    bare_lists,
    engine_ranks,
    identities_of,
    lists_of,
    pinned_rows,
)
from clickwise.pipeline.reranker_page import Candidate, RankedPage, doc_of, engine_ranks_of, pinned_of
from clickwise.progress import track
from clickwise.ranking.aspect_model import AspectModel
from clickwise.ranking.cold_start import ColdStart
from clickwise.ranking.lists import Lists, Parts, total
from clickwise.ranking.names import FRESHNESS, PERSONAL, RELEVANCE

Time = datetime | float | None
# Features are built for this many rows at a time, which bounds the memory of a large batch.
_BATCH_ROWS = 1_000_000


class PersonalAspect(Protocol):
    def part(
        self, query: str, user: str | None, time: float | None, candidates: list[Any], scores: np.ndarray
    ) -> np.ndarray:
        """What to add to `scores`, for one page in the engine's order."""


class Reranker:
    """Orders an engine's candidates, and explains each score as a sum of aspects.

    Ties keep the engine's order, and pinned results keep their slots. With no model it keeps the engine's
    order, apart from what `personal` adds. `documents` add to those that the model knows. Nothing done
    here changes the model.
    """

    def __init__(
        self,
        model: Model | TrainedRanker | str | Path | None = None,
        *,
        documents: Source | None = None,
        personal: PersonalAspect | None = None,
    ) -> None:
        self.model = None if model is None or isinstance(model, TrainedRanker) else load_model(model)
        trained = model if isinstance(model, TrainedRanker) else self.model and self.model.ranker
        if self.model is not None and trained is None:
            trained = attractiveness_ranker(self.model)
        self.trained: TrainedRanker = trained or TrainedRanker()
        self.personal = personal
        self._featurizer = self.trained.featurizer and self.trained.featurizer.copy()
        if documents is not None:
            self.add_documents(read_documents(documents))

    @property
    def name(self) -> str:
        return self.trained.name

    @property
    def aspects(self) -> tuple[str, ...]:
        """The parts of every score. Relevance and freshness are always there, if only as zeros."""
        personal = [PERSONAL] if self.personal else []
        return tuple(dict.fromkeys([RELEVANCE, FRESHNESS, *self.trained.scorer.aspects, *personal]))

    def rank(
        self,
        query: str | None,
        candidates: Sequence[Candidate],
        *,
        user: str | None = None,
        time: Time = None,
        context: Mapping[str, Any] | None = None,
        freshness: float = 1.0,
        weights: Mapping[str, float] | None = None,
    ) -> RankedPage:
        """Rank one page. `candidates` are ids or dicts with `doc`, in the engine's order.

        `time` is a datetime or seconds since 1970; by default, the end of the model's log. `freshness`
        multiplies that aspect's part, and `weights` any aspect's.
        """
        multipliers = self._multipliers(freshness, weights)
        if isinstance(candidates, str | Mapping | pl.DataFrame):
            raise InputError("Give the candidates as a list of ids or of dicts. `rerank` takes a table.")
        query, count = query or "", len(candidates)
        if not count:
            return RankedPage(candidates, np.zeros(0, np.int64), {name: np.zeros(0) for name in self.aspects})

        def identities() -> Iterator[tuple[str, str]]:
            columns = self.model.context if self.model else ()
            key = query_key(query, [(context or {}).get(name) for name in columns])
            return ((key, doc_of(candidate)) for candidate in candidates)

        if self._featurizer is None:
            lists = bare_lists(np.array([0, count]), engine_ranks_of(candidates), identities)
        else:
            matrix = self._featurizer.page(query, candidates, user=user, time=time, context=context)
            lists = lists_of(matrix, identities)
        parts = self._parts(lists)
        if self.personal:
            rows = [each if isinstance(each, Mapping) else {"doc": doc_of(each)} for each in candidates]
            moment = None if time is None else seconds(time)
            parts[PERSONAL] = parts[PERSONAL] + self.personal.part(query, user, moment, rows, total(parts))
        parts = _multiplied(parts, multipliers)
        ranks = lists.ranks(total(parts), pinned_of(candidates))
        return RankedPage(candidates, ranks, parts, lambda: self._shares(lists))

    def rerank(
        self,
        candidates: Source | ClickLog,
        *,
        freshness: float = 1.0,
        weights: Mapping[str, float] | None = None,
        replay: bool = False,
        **reading: Unpack[ReadOptions],
    ) -> pl.DataFrame:
        """Every row and column of `candidates`, with `rank`, `rerank_score` and each `<aspect>_part`.

        With `replay`, each page also sees the clicks of the table's earlier pages, as it would in service.
        """
        self._multipliers(freshness, weights)
        given = self.read(candidates, clicks=replay, **reading)
        score = self.replay if replay else self.score_log
        return given.attach(score(given.log, freshness=freshness, weights=weights))

    def read(self, candidates: Source | ClickLog, *, clicks: bool, **reading: Unpack[ReadOptions]) -> Input:
        """Read a table as the model's own log was read. Without `clicks`, it need have none."""
        reading = self.model.reading(**reading) if self.model else reading
        return read_input(candidates, candidates=not clicks, **reading)

    def score_log(
        self, log: ClickLog, *, freshness: float = 1.0, weights: Mapping[str, float] | None = None
    ) -> pl.DataFrame:
        """The columns that `rerank` adds, aligned with the log's rows. It never reads the log's clicks."""
        multipliers = self._multipliers(freshness, weights)
        batch = log.starts[:-1] // _BATCH_ROWS
        logs = [log.select_pages(batch == number) for number in np.unique(batch)] if batch.any() else [log]
        return pl.concat(self._score(each, multipliers, replay=False) for each in track(logs, "Ranking"))

    def replay(
        self, log: ClickLog, *, freshness: float = 1.0, weights: Mapping[str, float] | None = None
    ) -> pl.DataFrame:
        """`score_log` where each page sees the log's earlier pages and their clicks. Nothing is kept."""
        return self._score(log, self._multipliers(freshness, weights), replay=True)

    def observe_page(self, query: str | None, docs: Sequence[Candidate], **page: Any) -> None:
        """Tell the features what was displayed, top first. Takes `user`, `time`, `context` and `layout`."""
        if self._featurizer:
            self._featurizer.observe_page(query or "", docs, **page)

    def observe_click(self, query: str | None, doc: str, **click: Any) -> None:
        """Tell the features of a click. Takes `position`, `user`, `time` and `context`."""
        if self._featurizer:
            self._featurizer.observe_click(query or "", doc, **click)

    def add_documents(self, documents: list[dict[str, Any]] | pl.DataFrame) -> None:
        if self._featurizer:
            self._featurizer.add_documents(documents)

    def add_history(self, history: pl.DataFrame) -> None:
        if self._featurizer:
            self._featurizer.add_history(history)

    def forget_user(self, user: str) -> None:
        if self._featurizer:
            self._featurizer.forget_user(user)

    def _multipliers(self, freshness: float, weights: Mapping[str, float] | None) -> dict[str, float]:
        multipliers = dict(weights or {})
        for name in multipliers.keys() - {PERSONAL}:
            check_choice("aspect", name, self.aspects)
        for name, value in [*multipliers.items(), (FRESHNESS, freshness)]:
            if not 0 <= value <= 1000:
                raise InputError(
                    f"The weight of {name} must be from 0 to 1,000, not {value}. 1 leaves it as learned."
                )
        multipliers[FRESHNESS] = multipliers.get(FRESHNESS, 1.0) * freshness
        return multipliers

    def _parts(self, lists: Lists) -> Parts:
        parts = self.trained.scorer.parts(lists)
        return {name: parts[name] if name in parts else np.zeros(len(lists.age)) for name in self.aspects}

    def _shares(self, lists: Lists) -> dict[str, float]:
        """The scorer's own weights for the query, or else how much each part varies on the page."""
        scorer = self.trained.scorer
        scorer = scorer.for_page(lists) if isinstance(scorer, ColdStart) else scorer
        if isinstance(scorer, AspectModel):
            sway = {name: float(share[0]) for name, share in scorer.shares(lists).items()}
        else:
            sway = {name: float(part.std()) for name, part in scorer.parts(lists).items()}
        summed = math.fsum(sway.values())
        return {
            name: sway.get(name, 0.0) / summed if summed else float(name == RELEVANCE)
            for name in self.aspects
        }

    def _score(self, log: ClickLog, multipliers: Mapping[str, float], replay: bool) -> pl.DataFrame:
        if self._featurizer is None or not log.n_pages:
            lists = bare_lists(log.starts, engine_ranks(log), identities_of(log))
        else:
            features = self._featurizer.replay if replay else self._featurizer.transform
            lists = lists_of(features(log), identities_of(log))
        parts = self._parts(lists) if log.n_pages else dict.fromkeys(self.aspects, np.zeros(0))
        if self.personal:
            parts[PERSONAL] = parts[PERSONAL] + _personal_parts(self.personal, log, lists, total(parts))
        parts = _multiplied(parts, multipliers)
        scores = total(parts)
        columns = {"rank": lists.ranks(scores, pinned_rows(log)).astype(np.int32), "rerank_score": scores}
        return pl.DataFrame(columns | {f"{name}_part": part for name, part in parts.items()})

    def __repr__(self) -> str:
        return f"Reranker({self.name}: {' + '.join(self.aspects)})"


def _multiplied(parts: Parts, multipliers: Mapping[str, float]) -> Parts:
    return {
        name: part if multipliers.get(name, 1) == 1 else part * multipliers[name]
        for name, part in parts.items()
    }


def _personal_parts(personal: PersonalAspect, log: ClickLog, lists: Lists, scores: np.ndarray) -> np.ndarray:
    fields = log.table.select(name for name in log.columns if name not in ("click", "dwell", "conversion"))
    part = np.zeros(len(log))
    for page in track(range(log.n_pages), "Adding personal fit"):
        first, end = log.starts[page : page + 2]
        order = np.argsort(lists.engine_rank[first:end], kind="stable")
        shown = fields.slice(first, end - first).to_dicts()
        head, time = shown[0], shown[0].get("time")
        part[first + order] = personal.part(
            head["query"],
            head.get("user"),
            time and time.timestamp(),
            [shown[row] for row in order],
            scores[first + order],
        )
    return part

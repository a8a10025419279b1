"""The `rerank` command as one call."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import polars as pl

from clickwise.data.log import ClickLog
from clickwise.data.matching import check_ids
from clickwise.data.options import ReadOptions, Source
from clickwise.data.read import read_documents, read_history
from clickwise.errors import InputError
from clickwise.evaluation.lists import rank_of_row, sum_by_list
from clickwise.personal.strength import strength_scale
from clickwise.pipeline.model import Model, load_model
from clickwise.pipeline.reranker import Reranker
from clickwise.ranking.names import PERSONAL
from clickwise.report.words import counted


@dataclass(frozen=True, eq=False)
class Reranked:
    table: pl.DataFrame
    """Every input row and column, with `rank`, `rerank_score` and each `<aspect>_part`."""
    reranker: Reranker
    pages: int
    changed: int
    """How many pages are in another order than they came in."""
    warnings: list[str]

    def summary(self) -> dict[str, Any]:
        counts = {"rows": self.table.height, "pages": self.pages, "changed": self.changed}
        return counts | {"ranker": self.reranker.name, "aspects": self.reranker.aspects}


def rerank(
    candidates: Source | ClickLog,
    *,
    model: Model | str | Path | None = None,
    documents: Source | None = None,
    history: Source | None = None,
    profile: str | Path | None = None,
    strength: float | None = None,
    freshness: float = 1.0,
    replay: bool = False,
    **reading: Unpack[ReadOptions],
) -> Reranked:
    """Rank a table of candidates with a model, with users' `history` or one `profile`, or with both.

    `strength`, from 0 to 2, is how personal the ranking is: by default the profile's own setting, or 1.
    """
    if history is not None and profile is not None:
        raise InputError("Give --history (a site's users) or --profile (one person), not both.")
    model = None if model is None else load_model(model)
    documents = None if documents is None else read_documents(documents, **reading)
    history = None if history is None else read_history(history, **reading)
    reranker = Reranker(model, documents=documents)
    given = reranker.read(candidates, clicks=replay, **reading)
    log, weights = given.log, {PERSONAL: 1.0 if strength is None else strength_scale(strength)}
    if len(log) and not isinstance(candidates, ClickLog):
        check_ids(log, documents=documents, history=history)
    if history is not None and PERSONAL in reranker.aspects:
        # The model has learned how much a user's history matters, so it need only hear of it.
        reranker.add_history(history)
    elif history is not None or profile is not None:
        from clickwise.pipeline.personal import personal_aspect

        if documents is None and (log.has("title") or log.has("text")):
            fields = [name for name in ("doc", "title", "text", "url") if log.has(name)]
            documents = log.table.select(fields).unique("doc", maintain_order=True)
        reranker.personal = personal_aspect(
            history=history, profile=profile, documents=documents, strength=strength
        )
        weights = {}
    score = reranker.replay if replay else reranker.score_log
    scored = score(log, freshness=freshness, weights=weights)
    moved = sum_by_list(scored["rank"].to_numpy() != rank_of_row(log.starts), log.starts)
    warnings = [
        f"{counted(n, 'row has', 'rows have')} no rank ({why})." for why, n in log.audit.dropped.items()
    ]
    if model is not None and model.ranker is None:
        warnings.append(reranker.trained.reason)
    if model is None and reranker.personal is None:
        warnings.append("With no --model, --history or --profile, the engine's order is kept.")
    if profile is not None and documents is None and not log.has("url"):
        warnings.append("The candidates have no title, text or url to compare with the profile. Give --docs.")
    if history is not None and reranker.personal and not _describes_any(documents, log):
        warnings.append(
            "No candidate has a title or text, so the history is matched by ids alone. "
            "Give --docs, with the candidates' ids in `doc`."
        )
    return Reranked(given.attach(scored), reranker, log.n_pages, int(np.count_nonzero(moved)), warnings)


def _describes_any(documents: pl.DataFrame | None, log: ClickLog) -> bool:
    return documents is not None and documents["doc"].is_in(log.pairs["doc"].implode()).any()

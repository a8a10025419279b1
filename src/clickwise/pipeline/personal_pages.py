"""The labelled pages that the personal study runs on."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Unpack

import numpy as np
import polars as pl

from clickwise.data.hashing import stable_hash
from clickwise.data.log import ClickLog
from clickwise.data.options import ReadOptions, Source
from clickwise.data.queries import query_key
from clickwise.data.read import read_documents, read_history, read_input, read_labels
from clickwise.errors import InputError
from clickwise.evaluation.lists import order_by_score, starts_of, sum_by_list
from clickwise.evaluation.metrics import ndcg
from clickwise.personal.histories import Histories
from clickwise.personal.library import texts_by_doc, with_texts

DEPTH = 10
FOLDS = 5
MAX_PAGES = 2_000


@dataclass(frozen=True)
class StudyPage:
    query: str
    user: str
    time: float | None
    results: list[dict[str, Any]]
    """In the engine's order, each with its `label`, and its text and address where they are known."""


@dataclass(frozen=True)
class StudyPages:
    pages: list[StudyPage]
    histories: Histories
    urls: dict[str, str]
    labelled_by: str
    """`labels` or `clicks`."""
    skipped: dict[str, int]

    @cached_property
    def starts(self) -> np.ndarray:
        return starts_of(np.array([len(page.results) for page in self.pages]))

    @cached_property
    def labels(self) -> np.ndarray:
        return np.array([result["label"] for page in self.pages for result in page.results], float)

    @cached_property
    def user_codes(self) -> np.ndarray:
        return np.unique([page.user for page in self.pages], return_inverse=True)[1]

    def folds(self, seed: int) -> np.ndarray:
        """Each page's fold. All of a user's pages are in one."""
        return stable_hash(pl.Series([page.user for page in self.pages]), seed) % FOLDS

    def ndcg(self, scores: np.ndarray) -> np.ndarray:
        """Each page's nDCG at `DEPTH` under these scores of its rows. Ties keep the engine's order."""
        return ndcg(self.labels[order_by_score(scores, self.starts)], self.starts, DEPTH)


def read_study_pages(
    source: Source | ClickLog,
    history: Source,
    documents: Source | None,
    labels: Source | None,
    seed: int,
    **reading: Unpack[ReadOptions],
) -> StudyPages:
    log = read_input(source, candidates=True, **reading).log
    if labels is None and not log.has("label"):
        # Candidates are read without their clicks.
        try:
            log = read_input(source, **reading).log
        except InputError as error:
            raise InputError(f"With no --labels and no `label` column, clicks are needed. {error}") from error
    if not log.has("user"):
        raise InputError(
            "The personal study needs a `user` column in the candidates. Map yours with --column user=NAME."
        )
    table, labelled_by = _labelled(log, None if labels is None else read_labels(labels, **reading))
    inline = table.select(pl.col("^(doc|title|text|url)$"))
    described = inline if documents is None else read_documents(documents, **reading)
    histories = Histories(read_history(history, **reading), described)
    urls = {
        doc: url
        for each in (inline, described)
        if "url" in each
        for doc, url in each.select("doc", "url").drop_nulls().iter_rows()
    }

    users = log.pages["user"].to_list()
    times = (log.pages["time"].dt.epoch("us") / 1e6).to_list() if log.has("time") else [None] * log.n_pages
    relevant = sum_by_list(table["label"].to_numpy(), log.starts) > 0
    known = np.array(
        [len(histories.own_rows(user, time)) > 0 for user, time in zip(users, times, strict=True)]
    )
    usable = np.flatnonzero(relevant & known)
    if not len(usable):
        raise InputError(
            "No page has both a relevant result and a user with an earlier history. Give --labels, or a "
            "`label` or `click` column, and check that the history names users as the candidates do."
        )
    chosen = np.sort(np.random.default_rng(seed).permutation(usable)[:MAX_PAGES])
    skipped = {
        "no relevant result": np.sum(~relevant),
        "no history": np.sum(relevant & ~known),
        "not sampled": len(usable) - len(chosen),
    }

    texts, pages = texts_by_doc(described), []
    fields = table.select(pl.col("^(doc|title|text|snippet|url|label|engine_rank)$"))
    for page in chosen.tolist():
        rows = fields[log.starts[page] : log.starts[page + 1]]
        results = (
            rows.sort("engine_rank", nulls_last=True, maintain_order=True) if log.has("engine_rank") else rows
        ).to_dicts()
        pages.append(
            StudyPage(
                log.pages["query"][page],
                users[page],
                times[page],
                [dict(each) for each in with_texts(results, texts)],
            )
        )
    return StudyPages(pages, histories, urls, labelled_by, {why: int(n) for why, n in skipped.items() if n})


def _labelled(log: ClickLog, labels: pl.DataFrame | None) -> tuple[pl.DataFrame, str]:
    table, labelled_by = log.table, "labels"
    if labels is not None:
        keys = (
            ["page", "doc"] if "page" in labels else ["key", "doc", *(["user"] if "user" in labels else [])]
        )
        key = pl.col("query").map_elements(query_key, pl.String, skip_nulls=False).alias("key")
        if "key" in keys:
            table, labels = table.with_columns(key), labels.with_columns(key)
        grades = labels.group_by(keys).agg(pl.col("label").mean())
        table = table.drop("label", strict=False).join(grades, on=keys, how="left", maintain_order="left")
    elif "label" not in table:
        table, labelled_by = table.with_columns(label="click"), "clicks"
    label = table["label"].cast(pl.Float64, strict=False)
    if label.null_count() > table["label"].null_count() or label.is_infinite().any():
        raise InputError(
            "The `label` column must hold numbers, such as 0 for not relevant and 1 for relevant."
        )
    return table.with_columns(label.fill_nan(0).fill_null(0).clip(0)), labelled_by

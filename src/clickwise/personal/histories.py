"""A site's many users, each known by the documents in their history."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from clickwise.personal.library import Candidate, Library, collection_sample, texts_by_doc, with_texts
from clickwise.personal.readings import Readings, numbered, timed
from clickwise.personal.signals import COLUMN, Evidence, compare

MAX_OWN_DOCUMENTS = 1_000
"""A user is known by this many of their latest documents."""
_READERS_PER_DOCUMENT = 200


class Histories:
    def __init__(self, history: pl.DataFrame, documents: pl.DataFrame | None) -> None:
        """Index a history table. Its own `title` and `text`, if any, serve for documents that have none."""
        readings = timed(history)
        texts = texts_by_doc(history.select(pl.col("^(doc|title|text)$")).drop_nulls("doc"))
        texts |= {doc: text for doc, text in texts_by_doc(documents).items() if text or doc not in texts}
        indexed = sorted({*readings["doc"].unique(), *collection_sample(texts)})
        self.library = Library.of_collection({doc: texts.pop(doc) for doc in indexed})
        self.readings = Readings(numbered(readings, indexed), len(indexed))
        self._unindexed = texts

    def own_rows(self, user: str | None, time: float | None = None) -> np.ndarray:
        """The user's documents that were read before a time, as rows of the library."""
        return self.readings.of_user(user, math.inf if time is None else time, MAX_OWN_DOCUMENTS)

    def evidence(
        self, query: str, user: str | None, time: float | None, candidates: Sequence[Candidate]
    ) -> Evidence:
        own = self.own_rows(user, time)
        if not len(own):
            return Evidence.none(len(candidates))
        page = self.library.page(query, with_texts(candidates, self._unindexed))
        evidence = compare(
            page, self.library, own, np.ones(len(own)), len(own), self.library.space.topics is not None
        )
        peers = self.readings.peers(
            user, own, page.rows, math.inf if time is None else time, _READERS_PER_DOCUMENT
        )
        evidence.signals[:, COLUMN["peers"]] = peers
        if len(page.vectors.columns):
            return evidence
        # With no text to go by, having readers in common is what relates a history to a page.
        return replace(evidence, overlap=float(peers.max()), has_collection=True)

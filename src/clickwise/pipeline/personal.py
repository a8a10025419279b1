"""The personal aspect of `rerank`, from a history table or from a profile."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Unpack

import numpy as np

from clickwise.data.options import ReadOptions, Source
from clickwise.data.read import read_documents, read_history
from clickwise.errors import InputError
from clickwise.personal.histories import Histories
from clickwise.personal.library import Candidate, Library, collection_sample, texts_by_doc, with_texts
from clickwise.personal.profile import Profile
from clickwise.personal.vectors import MIN_TOPIC_DOCUMENTS
from clickwise.ranking.personal import HistoryRanker, PersonalRanker


class ProfileAspect:
    """One profile, for candidates whose text and address may be in a table of documents."""

    def __init__(self, ranker: PersonalRanker, texts: Mapping[str, str], urls: Mapping[str, str]) -> None:
        self.ranker, self._texts, self._urls = ranker, texts, urls

    def part(
        self,
        query: str,
        user: str | None,
        time: float | None,
        candidates: Sequence[Candidate],
        scores: np.ndarray,
    ) -> np.ndarray:
        filled = [
            {**each, "url": each.get("url") or self._urls.get(each["doc"])}
            for each in with_texts(candidates, self._texts)
        ]
        return self.ranker.part(query, user, time, filled, scores)


def personal_aspect(
    *,
    history: Source | None = None,
    profile: Profile | str | Path | None = None,
    documents: Source | None = None,
    strength: float | None = None,
    **reading: Unpack[ReadOptions],
) -> HistoryRanker | ProfileAspect | None:
    """What `Reranker(personal=...)` takes: a site's users by `history`, or one person by `profile`.

    `strength` runs from 0 to 2. It defaults to a profile's own setting, else to 1.
    """
    if history is None and profile is None:
        return None
    if history is not None and profile is not None:
        raise InputError("Give --history for a site's users or --profile for one person, not both.")
    table = None if documents is None else read_documents(documents, **reading)
    if history is not None:
        histories = Histories(read_history(history, **reading), table)
        return HistoryRanker(histories, strength=1.0 if strength is None else strength)
    profile = profile if isinstance(profile, Profile) else Profile(profile)
    texts = texts_by_doc(table)
    urls = dict(table.select("doc", "url").iter_rows()) if table is not None and "url" in table else {}
    large = len(texts) >= MIN_TOPIC_DOCUMENTS
    collection = Library.of_collection(collection_sample(texts), profile.language) if large else None
    return ProfileAspect(PersonalRanker(profile, strength=strength, collection=collection), texts, urls)

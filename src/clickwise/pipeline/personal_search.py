"""One search from end to end: an engine's results, re-ranked by a model and by a profile."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from clickwise.engines.base import Engine, Filters
from clickwise.engines.connect import open_engine
from clickwise.errors import InputError

if TYPE_CHECKING:
    import polars as pl

    from clickwise.personal.profile import Profile
    from clickwise.personal.published import Published
    from clickwise.pipeline.model import Model
    from clickwise.pipeline.reranker import Reranker
    from clickwise.ranking.personal import PersonalRanker
    from clickwise.text.analysis import Analyzer

CANDIDATES = 50
_SHOWN_FIELDS = (
    "rank",
    "engine_rank",
    "doc",
    "title",
    "url",
    "published",
    "snippet",
    "score",
    "why",
    "reason",
)


@dataclass(frozen=True)
class Found:
    query: str
    results: list[dict[str, Any]]
    """Best first: `rank`, `engine_rank`, `doc`, `title`, `url`, `published`, `snippet`, `score`, `why` (each
    aspect's part of the score) and, with a profile, `reason`."""
    sent: list[str]
    """Every query that the engine was sent."""
    offered: list[str]
    """The words that were offered for expansion."""
    blocked: int
    total: int | None
    partial: bool
    warnings: list[str]

    @property
    def table(self) -> pl.DataFrame:
        import polars as pl

        rows = [
            {name: each[name] for name in _SHOWN_FIELDS[:-2]}
            | {"reason": each["reason"] and each["reason"]["text"]}
            for each in self.results
        ]
        types = (
            pl.Int32,
            pl.Int32,
            pl.String,
            pl.String,
            pl.String,
            pl.Datetime("us", "UTC"),
            pl.String,
            pl.Float64,
            pl.String,
        )
        return pl.DataFrame(rows, dict(zip((*_SHOWN_FIELDS[:-2], "reason"), types, strict=True)))

    def _repr_html_(self) -> str:
        return self.table._repr_html_()


def search(
    query: str,
    engine: Engine | str | Path,
    *,
    model: Reranker | Model | str | Path | None = None,
    profile: PersonalRanker | Profile | str | Path | None = None,
    user: str | None = None,
    limit: int = 10,
    strength: float | None = None,
    published: Published | None = None,
    expand: Callable[[list[str]], bool] | None = None,
    language: str | None = None,
    time_range: str | None = None,
    engine_config: str | Path | Mapping[str, Any] | None = None,
    timeout: float = 5.0,
) -> Found:
    """Re-rank the engine's best 50 results, or `limit` if that is more, and return the best `limit`.

    The engine is sent the query as typed, and nothing from the profile. The one exception is `expand`: it is
    called with words from the profile, and if it returns true a second query is sent with them added.
    For many searches, pass an open engine, a `Reranker` and a `PersonalRanker`.
    """
    if limit < 1:
        raise InputError(f"The limit must be at least 1, not {limit}.")
    if profile is None and (expand or published):
        raise InputError(
            "Expansion and the published scorer need a profile. Make one with `clickwise profile add`."
        )
    filters = Filters(language, time_range)
    with ExitStack() as opened:
        person = None if profile is None else _person(profile, opened)
        if not isinstance(engine, Engine):
            engine = opened.enter_context(
                open_engine(engine, config=engine_config, timeout=timeout, probe=False)
            )
        if person and published:
            person = _with_published(person, published, engine)
        offered = person.expansion(query) if person and expand else []
        sent = [query, *([f"{query} {' '.join(offered)}"] if expand and offered and expand(offered) else [])]
        replies = [engine.search(each, limit=max(limit, CANDIDATES), filters=filters) for each in sent]
        candidates = replies[0].candidates()
        if person and len(replies) > 1:
            candidates = _merged(query, candidates, replies[1].candidates(), person.profile.analyzer)
        results, blocked = _ranked(query, candidates, model, user, person, strength, limit)
    return Found(
        query,
        [{name: each.get(name) for name in _SHOWN_FIELDS} for each in results],
        sent,
        offered,
        blocked,
        replies[0].total,
        any(reply.partial for reply in replies),
        list(dict.fromkeys(warning for reply in replies for warning in reply.warnings)),
    )


def _person(profile: PersonalRanker | Profile | str | Path, opened: ExitStack) -> PersonalRanker:
    from clickwise.personal.profile import Profile
    from clickwise.ranking.personal import PersonalRanker

    if isinstance(profile, PersonalRanker):
        return profile
    return PersonalRanker(profile if isinstance(profile, Profile) else opened.enter_context(Profile(profile)))


def _with_published(person: PersonalRanker, published: Published, engine: Engine) -> PersonalRanker:
    from clickwise.personal.published import World
    from clickwise.ranking.personal import PersonalRanker
    from clickwise.text.index import SearchIndex

    world = None
    if published.corpus == "collection" and engine.name == "embedded":
        index = SearchIndex(engine.location)
        if index.language != person.profile.language:
            raise InputError(
                f"The index is stemmed as {index.language} and the profile as {person.profile.language}, "
                "so their terms differ. Use corpus=results."
            )
        world = World(len(index), index.frequencies)
    return PersonalRanker(person.profile, strength=person.strength, published=published, world=world)


def _merged(
    query: str, typed: list[dict[str, Any]], expanded: list[dict[str, Any]], analyzer: Analyzer
) -> list[dict[str, Any]]:
    """The typed query's results, with the expanded query's new ones slipped in from the second place on."""
    known, wanted = {each["doc"] for each in typed}, set(analyzer.terms(query))
    # An engine that matches any word also returns results for the added words alone.
    new = [
        each
        for each in expanded
        if each["doc"] not in known
        and any(wanted.intersection(analyzer.terms(each.get(name))) for name in ("title", "snippet", "text"))
    ]
    # Their scores answer another query, and would mislead a model.
    slipped = [(rank + 0.5, each | {"score": None}) for rank, each in enumerate(new)]
    return [each for _, each in sorted([*enumerate(typed), *slipped], key=lambda pair: pair[0])]


def _ranked(
    query: str,
    candidates: list[dict[str, Any]],
    model: Reranker | Model | str | Path | None,
    user: str | None,
    person: PersonalRanker | None,
    strength: float | None,
    limit: int,
) -> tuple[list[dict[str, Any]], int]:
    """The best results with their scores' parts, and how many were blocked."""
    import numpy as np

    parts = {"relevance": -np.log(np.arange(1, len(candidates) + 1)) + 0.0}
    order: Any = range(len(candidates))
    if model is not None:
        from clickwise.pipeline.reranker import Reranker

        reranker = model if isinstance(model, Reranker) else Reranker(model)
        weights = None if strength is None else {"personal": strength}
        page = reranker.rank(query, candidates, user=user, time=time.time(), weights=weights)
        parts, order = dict(page.parts), page.order.tolist()
    scores, blocked = np.sum(list(parts.values()), axis=0), 0
    if person:
        personal = person.rank(query, candidates, strength=strength, scores=scores)
        parts["personal"] = parts.get("personal", 0) + personal.part
        results, blocked = personal.results(limit), int(personal.blocked.sum())
    else:
        results = [
            candidates[index] | {"rank": rank, "engine_rank": index + 1, "score": float(scores[index])}
            for rank, index in enumerate(order[:limit], 1)
        ]
    for result in results:
        result["why"] = {name: float(part[result["engine_rank"] - 1]) for name, part in parts.items()}
    return results, blocked

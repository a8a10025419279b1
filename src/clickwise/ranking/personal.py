"""Re-ranking for one person by their profile, and for a site's users by their histories."""

from __future__ import annotations

import math
import threading
from collections import OrderedDict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import orjson

from clickwise.errors import InputError, LimitError
from clickwise.personal.blend import Blend, Choice, adapt, click_record, engine_scores, shipped_blend
from clickwise.personal.expansion import expansion_words
from clickwise.personal.histories import Histories
from clickwise.personal.interests import Interests
from clickwise.personal.library import Candidate, Library, Page
from clickwise.personal.profile import Profile
from clickwise.personal.published import Published, PublishedPage, World, fuse
from clickwise.personal.signals import COLUMN, PAGE_SIGNALS, Evidence
from clickwise.personal.sites import rule_for
from clickwise.personal.strength import check_strength, strength_scale
from clickwise.ranking.personal_page import Grounds, PersonalPage

MAX_RESULTS = 5_000
_SAID = math.log(20)
"""A rule or a rating is worth a twenty-fold change of the engine's rank."""
_BLOCKED = -1e6
_MARK_OF = {"block": "blocked", "lower": "lowered", "raise": "raised", "like": "liked", "dislike": "disliked"}
_DIRECTION = {"lowered": -1, "raised": 1, "liked": 1, "disliked": -1}
# A result's cosine with a rated one counts from nothing at the first value to this much at the second.
_RATED_COSINES, _RATED_PART = (0.1, 0.5), 1.5
_CLICKS_LEARNED_FROM = 300
_REMEMBERED_PAGES = 32


class PersonalRanker:
    """Re-ranks pages of results by one person's profile, and follows its changes. Threads may share one.

    `published` puts the published scorer in place of the default blend. `collection` holds the documents
    that are searched, where they are at hand; their statistics and topics are better than a profile's own.
    `world` gives the published scorer the statistics alone.
    """

    def __init__(
        self,
        profile: Profile | str | Path | None = None,
        *,
        strength: float | None = None,
        published: Published | None = None,
        collection: Library | None = None,
        world: World | None = None,
    ) -> None:
        self.profile = profile if isinstance(profile, Profile) else Profile(profile)
        self.strength = None if strength is None else check_strength(strength)
        self.published = published
        self._collection = collection
        self._world = world or (World.of(collection) if collection else None)
        self._interests: Interests | None = None
        self._choices: dict[str, Choice | None] = {}
        self._lock = threading.Lock()
        self._recent: OrderedDict[str, tuple[dict[str, int], np.ndarray, np.ndarray]] = OrderedDict()

    def rank(
        self,
        query: str,
        candidates: Sequence[Candidate],
        *,
        strength: float | None = None,
        scores: np.ndarray | None = None,
        explain: bool = True,
    ) -> PersonalPage:
        """Re-rank `candidates`, in the engine's order: dicts of `doc`, `title`, `text`, `snippet`, `url`.

        `strength` runs from 0 (only blocked sites go) through 1 to 2 (the engine's order only breaks ties).
        `scores` are a model's, and take the place of minus the log of the engine's rank.
        """
        _check(candidates)
        strength = self.strength if strength is None else strength
        scale = strength_scale(self.profile.strength if strength is None else strength)
        base = engine_scores(len(candidates)) if scores is None else np.asarray(scores, float)
        urls = [_url(candidate) for candidate in candidates]
        rules = self.profile.site_rules()
        marks = [_MARK_OF.get(rule_for(url, rules) or "") if rules else None for url in urls]
        blocked = np.array([mark == "blocked" for mark in marks], bool)
        if not scale or not candidates:
            marks = [mark if mark == "blocked" else None for mark in marks]
            return PersonalPage(candidates, np.zeros(len(base)), base, blocked, marks)

        interests = self.interests()
        page = interests.page(query, candidates)
        evidence = interests.evidence(page, urls)
        blend = self.blend()
        inputs = blend.inputs(evidence)
        self._remember(query, candidates, inputs, base)
        if self.published:
            part = by_text = self._published_part(query, candidates, interests, evidence, base)
        else:
            by_text = inputs[:, : len(PAGE_SIGNALS)] @ blend.weights[: len(PAGE_SIGNALS)]
            part = inputs @ blend.weights
        # The published scorer has its own use for ratings: its `user` axis.
        by_ratings = np.zeros(len(part)) if self.published else _likeness_to_ratings(interests, page)
        part, marks = part + by_ratings, _marked(marks, by_ratings, candidates, interests, evidence)
        # What the person said outranks what was inferred, at any strength.
        direction = np.array([_DIRECTION.get(mark or "", 0) for mark in marks])
        part = np.select([direction > 0, direction < 0], [np.maximum(part, 0), np.minimum(part, 0)], part)
        part = part * scale + direction * _SAID * max(scale, 1)
        grounds = Grounds(self.profile, interests, page, evidence, by_text > 0) if explain else None
        return PersonalPage(candidates, part, base + part, blocked, marks, grounds)

    def part(
        self,
        query: str,
        user: str | None,
        time: float | None,
        candidates: Sequence[Candidate],
        scores: np.ndarray,
    ) -> np.ndarray:
        """The personal aspect for a `Reranker`. That returns every row, so blocked sites go last."""
        page = self.rank(query, candidates, scores=scores, explain=False)
        return np.where(page.blocked, _BLOCKED, page.part)

    def record_click(self, query: str, shown: Sequence[Candidate], doc: str) -> None:
        """Add the clicked result to the profile, and refit the person's weights. `shown` is as displayed."""
        docs = [candidate["doc"] for candidate in shown]
        if doc not in docs:
            raise InputError(f"The clicked document {doc!r} is not among those shown.")
        self.profile.record_click(
            query,
            shown[docs.index(doc)],
            detail=click_record(*self._as_ranked(query, shown), docs.index(doc)),
        )
        self._refit()

    def expansion(self, query: str, limit: int = 3) -> list[str]:
        """Words from the profile that would narrow the query. Show them to the person before sending them."""
        return expansion_words(query, self.interests(), self.profile, limit)

    def blend(self) -> Blend:
        """The shipped weights, as far as the person's clicks have not moved them."""
        weights = self.profile.setting("weights")
        return self._shipped().with_weights(self._refit() if weights is None else weights)

    def interests(self) -> Interests:
        with self._lock:
            data = self.profile.load()
            if self._interests is None:
                self._interests = Interests(data, self._collection)
            elif self._interests.data.revision != data.revision:
                self._interests = self._interests.updated(data)
            return self._interests

    def warm_up(self) -> None:
        """Load the profile and the compiled loops now, so that the first search need not."""
        self.rank("", [{"doc": "", "title": "warm up"}], strength=1.0).results()

    def _shipped(self) -> Blend:
        return shipped_blend(self._collection is not None and self._collection.space.topics is not None)

    def _refit(self) -> dict[str, float]:
        # All but the latest were parsed the last time.
        known, details = self._choices, self.profile.click_details(_CLICKS_LEARNED_FROM)
        known = self._choices = {each: known[each] if each in known else _choice(each) for each in details}
        clicks = list(filter(None, map(known.get, details)))
        if not clicks:
            return {}
        weights = adapt(self._shipped(), clicks).named_weights()
        self.profile.set_setting("weights", weights, learned=True)
        return weights

    def _remember(
        self, query: str, candidates: Sequence[Candidate], inputs: np.ndarray, base: np.ndarray
    ) -> None:
        with self._lock:
            self._recent[query] = {each["doc"]: row for row, each in enumerate(candidates)}, inputs, base
            self._recent.move_to_end(query)
            if len(self._recent) > _REMEMBERED_PAGES:
                self._recent.popitem(last=False)

    def _as_ranked(self, query: str, shown: Sequence[Candidate]) -> tuple[np.ndarray, np.ndarray]:
        """The inputs and base scores of the shown results: as when ranked, if that is remembered."""
        recent = self._recent.get(query)
        if recent and all(each["doc"] in recent[0] for each in shown):
            rows = [recent[0][each["doc"]] for each in shown]
            return recent[1][rows], recent[2][rows]
        interests = self.interests()
        evidence = interests.evidence(interests.page(query, shown), [_url(each) for each in shown])
        ranks = [each.get("engine_rank") or place for place, each in enumerate(shown, 1)]
        return self._shipped().inputs(evidence), -np.log(ranks)

    def _published_part(
        self,
        query: str,
        candidates: Sequence[Candidate],
        interests: Interests,
        evidence: Evidence,
        base: np.ndarray,
    ) -> np.ndarray:
        assert self.published
        page = PublishedPage(query, candidates, interests.data.analyzer, interests.own_counts, self._world)
        return published_part(page, evidence.signals[:, COLUMN["visited_site"]], self.published, base)


class HistoryRanker:
    """The personal aspect for a site's users, with the shipped weights and no training."""

    def __init__(self, histories: Histories, *, strength: float = 1.0) -> None:
        self.histories = histories
        self._scale = strength_scale(strength)

    def part(
        self,
        query: str,
        user: str | None,
        time: float | None,
        candidates: Sequence[Candidate],
        scores: np.ndarray,
    ) -> np.ndarray:
        """What to add to each score. Only what the user read before `time` counts; None means all of it."""
        _check(candidates)
        if not candidates:
            return np.zeros(0)
        evidence = self.histories.evidence(query, user, time, candidates)
        return self._scale * shipped_blend(evidence.has_collection).part(evidence)


def published_part(
    page: PublishedPage, url_shares: np.ndarray, setting: Published, base: np.ndarray
) -> np.ndarray:
    """The part that turns the order of `base` into the published scorer's, by dealing its scores anew."""
    order = np.argsort(-base, kind="stable")
    fused = fuse(page.text_scores(setting)[order], url_shares[order], setting)
    scores = np.empty(len(base))
    scores[order[np.argsort(-fused, kind="stable")]] = base[order]
    return scores - base


def _likeness_to_ratings(interests: Interests, page: Page) -> np.ndarray:
    """Positive for results that resemble liked ones, and negative for those that resemble disliked ones."""
    if not interests.ratings:
        return np.zeros(len(page))
    liked, disliked = (
        np.interp(interests.likeness_to_rated(page, kind), _RATED_COSINES, (0, _RATED_PART))
        for kind in ("like", "dislike")
    )
    return liked - disliked


def _marked(
    rules: Sequence[str | None],
    by_ratings: np.ndarray,
    candidates: Sequence[Candidate],
    interests: Interests,
    evidence: Evidence,
) -> list[str | None]:
    """The strongest thing known of each result: a block, a rating, another rule, or what was inferred."""
    visited, share = evidence.signals[:, COLUMN["visited_page"]], evidence.signals[:, COLUMN["visited_site"]]
    inferred = np.select(
        [by_ratings < -_RATED_PART / 4, visited > 0, share > share.mean() + 1e-9],
        ["like_disliked", "visited", "familiar"],
        "",
    ).tolist()
    rated = [_MARK_OF.get(interests.rating(each) or "") for each in candidates]
    return [
        rule if rule == "blocked" else rating or rule or guess or None
        for rule, rating, guess in zip(rules, rated, inferred, strict=True)
    ]


def _choice(detail: str) -> Choice | None:
    """None for a detail that another caller of `Profile.record_click` left."""
    click = orjson.loads(detail)
    return (
        Choice.of(click)
        if isinstance(click, dict) and {"inputs", "scores", "clicked"} <= click.keys()
        else None
    )


def _url(candidate: Candidate) -> str | None:
    """A result with no `url` may have one for its id."""
    return str(candidate.get("url") or candidate["doc"])


def _check(candidates: Sequence[Candidate]) -> None:
    if len(candidates) > MAX_RESULTS:
        raise LimitError(
            f"A page has {len(candidates):,} results; personal ranking takes up to {MAX_RESULTS:,}."
        )
    for place, candidate in enumerate(candidates, 1):
        if not hasattr(candidate, "get") or not isinstance(candidate.get("doc"), str):
            raise InputError(
                f'Result {place} has no id. Give each as a dict such as {{"doc": "d1", "title": "..."}}.'
            )

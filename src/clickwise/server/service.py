"""The service without HTTP: it ranks pages, logs them and their clicks, and looks after itself."""

import asyncio
import time
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import count
from typing import TYPE_CHECKING, Any

import numpy as np

from clickwise.data.columns import plain
from clickwise.data.queries import query_key
from clickwise.data.robots import ENGINE_ORDER
from clickwise.data.store import Store
from clickwise.data.store_format import Columns, Page, StoreError, new_page_id
from clickwise.data.store_read import Event
from clickwise.data.store_upkeep import expire_events
from clickwise.errors import InputError
from clickwise.server import messages as m
from clickwise.server.arranging import Order, Trials, continued, ranking_columns, with_pins
from clickwise.server.candidates import Candidates, check_candidates, check_context
from clickwise.server.clock import Clock
from clickwise.server.erasure import erase_users
from clickwise.server.metrics import Metrics
from clickwise.server.model_shelf import NO_MODEL
from clickwise.server.models import Models
from clickwise.server.scoring import Question, Scored, score
from clickwise.server.settings import Settings
from clickwise.server.trouble import Trouble

if TYPE_CHECKING:
    from clickwise.ranking.personal import PersonalRanker

CHECK_SECONDS = 1.0
EXPIRY_SECONDS = 3_600
OWNER = "me"
"""The user of a service that has a profile."""


@dataclass
class Served:
    page: Page
    scored: Scored
    fallback: bool
    warnings: list[str]
    continues: bool

    def heading(self) -> dict[str, Any]:
        """The fields that every reply with results has."""
        page = self.page
        return {"page": page.page, "model": page.model, "experiment": page.experiment,
                "fallback": self.fallback, "warnings": self.warnings}  # fmt: skip

    def results(self, candidates: Candidates) -> list[m.Result]:
        """The ranking, without documents that an earlier page had and the candidates no longer do."""
        if not candidates.docs:
            return []
        scored, docs, engine_ranks = self.scored, self.page.ranking["doc"], self.page.ranking["engine_rank"]
        order = scored.order
        if self.continues:
            place = dict(zip(candidates.docs, count()))
            order = [place.get(doc, -1) for doc in docs]
        scores, *parts = np.array([scored.scores, *scored.parts.values()])[:, order].tolist()
        why = map(m.why_type(tuple(scored.parts)), *parts)
        results = map(m.Result, docs, count(1), scores, why, engine_ranks)
        return [r for r, index in zip(results, order, strict=True) if index >= 0]


class Service:
    """Use it as an async context manager, from one event loop."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.metrics = Metrics()
        self.trouble = Trouble()
        self.now = Clock(settings)
        self._trials = Trials(settings)
        self.person = None
        with ExitStack() as resources:
            if settings.profile:
                from clickwise.ranking.personal import PersonalRanker

                self.person = PersonalRanker(settings.profile)
                resources.enter_context(self.person.profile)
                self.person.warm_up()
            self.store = store = resources.enter_context(Store(settings.store))
            self.models = Models(settings, store, self.metrics, self.now)
            self._resources = resources.pop_all()
        self.metrics.store_up.set_function(lambda: store.problem is None)
        self.metrics.waiting_pages.set_function(lambda: store.waiting_pages)
        self.metrics.dropped_pages.set_function(lambda: store.dropped_pages)

    async def __aenter__(self) -> "Service":
        try:
            await self.models.start()
        except BaseException:
            self._resources.close()
            raise
        self._upkeep = asyncio.create_task(self._keep_up())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._upkeep.cancel()
        await asyncio.wait([self._upkeep])
        self._resources.close()

    def user_of(self, asking: m.Asking) -> str | None:
        return _text(asking.user) or (OWNER if self.person else None)

    async def rerank(self, request: m.RerankRequest) -> m.RerankReply:
        if request.offset and not request.continues:
            raise InputError(
                "`offset` needs `continues`, the `page` of the first request, so that no result repeats."
            )
        candidates = check_candidates(request.candidates)
        sort = request.sort if request.sort and plain(request.sort) not in ENGINE_ORDER else None
        shown = len(candidates.docs) if request.shown is None else request.shown
        question = Question(
            request.query or "", request, self.user_of(request), shown, sort, check_context(request.context)
        )
        served = await self.serve(question, candidates)
        return m.RerankReply(results=served.results(candidates), **served.heading())

    async def serve(self, question: Question, candidates: Candidates) -> Served:
        """Rank a page, log it, and tell the live features."""
        asking, rows, warnings = question.asking, candidates.rows, list(candidates.warnings)
        earlier = await self._earlier(question, warnings) if asking.continues else None
        at, current, rival = self.now(), self.models.current, self.models.rival
        duel = self._duel()
        pinned = [index for index, row in enumerate(rows) if row.get("pinned")]
        scored = Scored.as_given(len(rows)) if question.sort or not rows else None
        model, fallback, experiment = NO_MODEL, False, None
        extra: Columns = {}

        def rival_order() -> Order:
            if rival.version == NO_MODEL:
                return list(range(len(rows)))
            return score(rival.reranker, self.person, question, rows, at).order

        if scored is None:
            try:
                scored = score(current.reranker, self.person, question, rows, at)
                order = with_pins(scored.order, pinned)
                if not earlier and not asking.offset and asking.is_as_learned:
                    other = rival_order if duel else None
                    order, experiment, extra = self._trials.apply(order, question.shown, pinned, other)
                scored.order, model = order, current.version
            except Exception as error:
                self.metrics.fallbacks.inc()
                self.trouble.report(
                    "ranking", f"Ranking failed ({error!r}), so the engine's order is served."
                )
                warnings.append("Ranking failed, so this is the engine's order.")
                scored, fallback = Scored.as_given(len(rows)), True
        ranking = ranking_columns(rows, scored.order, pinned) | extra
        if earlier:
            ranking, model = continued(earlier.ranking, ranking, asking.offset), earlier.model or model
        elif "team" in extra:
            experiment = f"{experiment}:{duel}"
        window = slice(asking.offset, asking.offset + question.shown)
        page = Page(
            new_page_id(at), at, question.query, question.user, _text(asking.session), model, question.sort,
            experiment, asking.offset, question.context,
            {name: values[window] for name, values in ranking.items()}, ranking,
        )  # fmt: skip
        self.store.add_page(page, candidates.fields)
        if self.store.problem:
            warnings.append(f"This page may not be logged. {self.store.problem}")
        self.models.observe(Event(at, page, fields=candidates.fields))
        self.metrics.pages.labels((experiment or "none").partition(":")[0]).inc()
        return Served(page, scored, fallback, warnings, earlier is not None)

    def _duel(self) -> str | None:
        """The two sides of an interleaved page as `NEW:OLD`, or None while they are the same."""
        new, old = self.models.current.version, self.models.rival.version
        if new == NO_MODEL and self.person:
            new = "profile"
        return None if new == old else f"{new}:{old}"

    async def _earlier(self, question: Question, warnings: list[str]) -> Page | None:
        try:
            page = await asyncio.wrap_future(self.store.page(question.asking.continues or ""))
        except StoreError:
            warnings.append("The earlier page cannot be read just now, so results may repeat.")
            return None
        if (query_key(page.query), page.sort) != (query_key(question.query), question.sort):
            raise InputError(
                "`continues` names a page of another query or sort. Leave it out for a new search."
            )
        return page

    async def impression(self, request: m.ImpressionRequest) -> m.Recorded:
        docs = list(dict.fromkeys(map(str, request.docs)))
        before, after = await asyncio.wrap_future(self.store.impression(request.page, docs, request.offset))
        count = len(before.shown["doc"])
        if len(docs) > count:
            added = after.displaying(docs[count:], after.offset + count)
            self.models.observe(Event(self.now(), added))
        return m.Recorded(duplicate=before == after)

    async def click(self, request: m.ClickRequest) -> m.Recorded:
        at, doc = self.now(), str(request.doc)
        stored = self.store.click(request.page, doc, at, request.dwell, request.conversion)
        page, is_new = await asyncio.wrap_future(stored)
        if is_new:
            self.metrics.clicks.inc()
            self.models.observe(Event(at, page, doc))
            if self.person:
                await self._tell_profile(self.person, page, doc)
        return m.Recorded(duplicate=not is_new)

    async def _tell_profile(self, person: "PersonalRanker", page: Page, doc: str) -> None:
        try:
            shown = await asyncio.wrap_future(self.store.documents(page.shown["doc"]))
            for row, rank in zip(shown, page.shown["engine_rank"], strict=True):
                row["engine_rank"] = rank
            await asyncio.to_thread(person.record_click, page.query, shown, doc)
        except Exception as error:
            self.trouble.report("profile", f"A click is stored, but did not reach the profile ({error!r}).")

    async def vote(self, request: m.VoteRequest) -> m.Recorded:
        doc = str(request.doc)
        await asyncio.wrap_future(self.store.vote(request.page, doc, self.now(), request.vote))
        if self.person:
            profile = self.person.profile
            [document] = await asyncio.wrap_future(self.store.documents([doc]))
            if request.vote:
                await asyncio.to_thread(profile.like if request.vote > 0 else profile.dislike, document)
            else:
                await asyncio.to_thread(profile.unrate, doc)
        return m.Recorded()

    async def erase(self, request: m.EraseRequest) -> dict[str, Any]:
        await asyncio.wrap_future(self.store.flush())
        erased = await asyncio.to_thread(erase_users, self.settings.store, str(request.user))
        await self.models.check()
        return erased

    def problems(self) -> dict[str, str]:
        lasting = {"store": self.store.problem, "model": self.models.problem}
        return self.trouble.current() | {part: str(problem) for part, problem in lasting.items() if problem}

    async def _keep_up(self) -> None:
        next_expiry = 0.0
        while True:
            await asyncio.sleep(CHECK_SECONDS)
            try:
                if self.store.problem:
                    self.trouble.log("store", str(self.store.problem))
                await self.models.check()
                if self.settings.keep_days and time.monotonic() >= next_expiry:
                    next_expiry = time.monotonic() + EXPIRY_SECONDS
                    days = self.settings.keep_days
                    await asyncio.to_thread(expire_events, self.settings.store, days, now=self.now())
            except Exception as error:
                self.trouble.report("upkeep", str(error))


def _text(value: str | int | None) -> str | None:
    return None if value is None else str(value) or None

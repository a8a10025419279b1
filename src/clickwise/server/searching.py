"""/search: ask the engine, re-rank its answer, and make the results safe to display."""

import asyncio
import time
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from msgspec.structs import replace

from clickwise.data.store_format import StoreError
from clickwise.engines.base import (
    MAX_RESULTS,
    Engine,
    EngineError,
    EngineTimeoutError,
    EngineUnavailableError,
    Filters,
    Results,
)
from clickwise.server import messages as m
from clickwise.server.candidates import check_candidates
from clickwise.server.scoring import Question
from clickwise.server.service import Service
from clickwise.server.settings import origin_of

THREADS = 16
MAX_WAITING = 128
KEPT_ANSWERS = 64
KEPT_PAGE_IDS = 10_000
REUSE_SECONDS = 900
_CHARS = {"title": 300, "snippet": 600, "text": 4_000}


class _Answer(NamedTuple):
    at: float
    asked_for: int
    results: Results


class Searcher:
    def __init__(self, service: Service, engine: Engine) -> None:
        self._service, self.engine = service, engine
        # Threads of its own, so that a slow engine holds up nothing else.
        self._threads = ThreadPoolExecutor(THREADS, "clickwise-engine")
        self._waiting = 0
        self._answers: OrderedDict[Any, _Answer] = OrderedDict()
        self._last_pages: OrderedDict[Any, str] = OrderedDict()

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    def forget(self) -> None:
        self._answers.clear()
        self._last_pages.clear()

    async def search(self, request: m.SearchRequest) -> m.SearchReply:
        service, end = self._service, request.offset + request.limit
        filters = Filters(request.language or None, request.time_range)
        user = service.user_of(request)
        searcher = (request.q, filters, user, request.session, request.freshness, request.personal)
        if request.offset and not request.continues:
            request = replace(request, continues=self._last_pages.get(searcher))
        depth = service.settings.depth
        wanted = min(-(-end // depth) * depth, MAX_RESULTS)
        answer = await self._answer(request.q, filters, wanted, request.reuse or bool(request.continues))
        found = answer.results
        candidates = check_candidates(found.candidates(snippets=service.person is not None))
        votes = await self._votes(user, request.q)
        context = {"language": filters.language} if filters.language else {}
        question = Question(request.q, request, user, request.limit, None, context, votes, explain=True)
        served = await service.serve(question, candidates)
        _remember(self._last_pages, searcher, served.page.page, KEPT_PAGE_IDS)
        served.warnings.extend(found.warnings)

        place = {doc: index for index, doc in enumerate(candidates.docs)}
        reasons, snippets = served.scored.reasons, served.scored.snippets

        def display(result: m.Result) -> m.Found:
            index = place[result.doc]
            row = candidates.rows[index]
            link = self._link(row)
            return m.Found(
                link.doc, link.title, link.url, result.rank, result.engine_rank, result.score, result.why,
                reason=reasons[index] if reasons else "",
                snippet=((snippets and snippets[index]) or found.hits[index].snippet)[: _CHARS["snippet"]],
                text="" if link.url else row["text"][: _CHARS["text"]],
                published=row["published"] and row["published"].isoformat(),
                pinned=bool(row.get("pinned")), vote=votes.get(result.doc, 0),
            )  # fmt: skip

        may_have_more = answer.asked_for <= len(found.hits) < min(found.total or MAX_RESULTS, MAX_RESULTS)
        return m.SearchReply(
            query=request.q,
            results=[display(r) for r in served.results(candidates) if request.offset < r.rank <= end],
            engine_order=[self._link(row) for row in candidates.rows[request.offset : end]],
            total=found.total,
            more=len(served.page.ranking["doc"]) > end or may_have_more,
            partial=found.partial,
            time=served.page.time,
            **served.heading(),
        )

    def _link(self, row: dict[str, Any]) -> m.Link:
        url = (row["url"] or "").strip()
        is_safe = origin_of(url) and not self._service.settings.simulated
        return m.Link(row["doc"], (row["title"] or row["doc"])[: _CHARS["title"]], url if is_safe else None)

    async def _votes(self, user: str | None, query: str) -> dict[str, int]:
        if self._service.person:
            return await asyncio.to_thread(self._service.person.profile.ratings)
        store = self._service.store
        with suppress(StoreError, TimeoutError):
            if user and not store.problem:
                return await asyncio.wait_for(asyncio.wrap_future(store.votes(user, query)), 0.25)
        return {}

    async def _answer(self, query: str, filters: Filters, wanted: int, reuse: bool) -> _Answer:
        kept = self._answers.get((query, filters)) if reuse else None
        if kept and kept.asked_for >= wanted and time.monotonic() - kept.at < REUSE_SECONDS:
            return kept
        service = self._service
        try:
            results = await self._ask(query, filters, wanted)
        except EngineError as error:
            kind = "timeout" if isinstance(error, EngineTimeoutError) else "error"
            service.metrics.engine_failures.labels(kind).inc()
            service.trouble.report("engine", str(error))
            raise
        service.trouble.clear("engine")
        if results.partial:
            service.metrics.engine_failures.labels("partial").inc()
        answer = _Answer(time.monotonic(), wanted, results)
        _remember(self._answers, (query, filters), answer, KEPT_ANSWERS)
        return answer

    async def _ask(self, query: str, filters: Filters, limit: int) -> Results:
        if self._waiting >= MAX_WAITING:
            raise EngineUnavailableError(
                f"{MAX_WAITING} searches are waiting for the engine. Try again shortly."
            )
        seconds = self._service.settings.engine_timeout
        search = partial(self.engine.search, query, limit=limit, filters=filters)
        self._waiting += 1
        try:
            # The engine has this time-out too; this one also covers the wait for a thread.
            return await asyncio.wait_for(asyncio.wrap_future(self._threads.submit(search)), seconds + 1)
        except TimeoutError as error:
            raise EngineTimeoutError(
                f"{self.engine.location} did not answer within {seconds:g} s. "
                "Check it, or raise --engine-timeout."
            ) from error
        finally:
            self._waiting -= 1


def _remember(cache: OrderedDict[Any, Any], key: Any, value: Any, size: int) -> None:
    cache[key] = value
    cache.move_to_end(key)
    if len(cache) > size:
        cache.popitem(last=False)

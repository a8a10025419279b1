"""Which model is in use: taking up a new file, rolling back, and keeping the live features current.

A model is loaded, tried and brought up to date in a thread. Requests only ever see one assignment.
"""

import asyncio
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import repeat
from pathlib import Path

from clickwise.data.store import Store
from clickwise.data.store_format import StoreError
from clickwise.data.store_read import Event, recent_events
from clickwise.data.store_upkeep import read_note
from clickwise.errors import ClickwiseError, InputError, ModelFileError
from clickwise.pipeline.model import load_model
from clickwise.pipeline.reranker import Reranker
from clickwise.server.messages import ModelStatus
from clickwise.server.metrics import Metrics
from clickwise.server.model_shelf import ERASED_NOTE, KEPT_VERSIONS, NO_MODEL, ModelShelf
from clickwise.server.settings import Settings, model_file
from clickwise.server.trouble import Trouble

REPLAYED_PAGES = 50_000
log = logging.getLogger("clickwise")


class ModelRefusedError(InputError):
    """A change of model cannot be made. The one in use stays."""


@dataclass(frozen=True)
class Loaded:
    version: str
    reranker: Reranker
    log_end: float = 0.0

    def observe(self, event: Event) -> None:
        at, page, clicked, fields = event
        # Under a user's own sort, clicks say little about relevance.
        if self.version == NO_MODEL or page.sort:
            return
        about = {"user": page.user, "time": at, "context": page.context}
        shown = page.shown["doc"]
        # With its fields, a new document is counted under its age and its tags too.
        if fields or "pinned" in page.shown:
            pins = page.shown.get("pinned") or repeat(False)
            shown = [
                {**(fields or {}).get(doc, {}), "doc": doc, "pinned": pin}
                for doc, pin in zip(shown, pins, strict=False)
            ]
        if clicked is None:
            column = self.reranker.model and self.reranker.model.layout
            layout = page.context.get(column) if column else None
            self.reranker.observe_page(
                page.query, shown, first_position=page.offset + 1, layout=layout, **about
            )
        else:
            position = page.position_of(clicked)
            self.reranker.observe_click(
                page.query, shown[position - page.offset - 1], position=position, **about
            )


def load(file: Path | None, version: str = NO_MODEL) -> Loaded:
    """Load a model and rank one page with it, which also compiles what it needs."""
    if file is None:
        return Loaded(NO_MODEL, Reranker())
    try:
        model = load_model(file)
        reranker = Reranker(model)
        reranker.rank("warm up", [{"doc": "a", "title": "warm"}, {"doc": "b", "score": 1.0}], user="")
    except (ClickwiseError, OSError):
        raise
    except Exception as error:
        raise ModelFileError(f"{file} cannot rank a page ({error!r}). Learn it again.") from error
    return Loaded(version, reranker, model.trained_on.end.timestamp() if model.trained_on.end else 0.0)


class Models:
    def __init__(self, settings: Settings, store: Store, metrics: Metrics, now: Callable[[], float]) -> None:
        self.current = self.rival = load(None)
        self.note: str | None = None
        self.problem: str | None = None
        self._settings, self._store, self._metrics, self._now = settings, store, metrics, now
        self._file = settings.watched_model
        self._trouble = Trouble()
        self._shelf = ModelShelf(settings.store)
        self._record = self._shelf.record()
        self._erased = read_note(settings.store, ERASED_NOTE)
        self._stamp: object = None
        self._changing = asyncio.Lock()
        self._missed: list[Event] | None = None

    def status(self) -> ModelStatus:
        ranker, earlier = self.current.reranker, self._record.versions[-2::-1]
        aspects = list(ranker.trained.scorer.aspects)
        return ModelStatus(self.current.version, ranker.name, aspects, earlier, self.note)

    def observe(self, event: Event) -> None:
        if self._missed is not None:
            self._missed.append(event)
        for loaded in (self.current, self.rival):
            self._observe(loaded, event)

    async def start(self) -> None:
        """Go on with the model that this store last served from the same path, else with the file."""
        record, rival = self._record, self._settings.rival
        resuming = record.watched == str(self._file) and bool(record.versions)
        record.watched, record.rival = str(self._file), str(Path(rival).absolute()) if rival else None
        if resuming:
            try:
                await self._use(await self._from_shelf(record.versions[-1]))
            except (ModelFileError, OSError) as error:
                log.warning("The model last served cannot be used: %s", error)
                resuming = False
        if resuming:
            await self.check()
        elif self._settings.model:
            self._stamp = _stamp(self._file)
            await self._take_up(force=True)
        else:
            record.considered = None
            await self._use(self.current, [*record.versions, NO_MODEL])
            await self.check()
        await self._load_rival()

    async def check(self) -> None:
        """Act on a change of the watched file, or on an erasure by another process."""
        erased = await asyncio.to_thread(read_note, self._settings.store, ERASED_NOTE)
        if erased != self._erased:
            async with self._changing:
                await self._use(await self._from_shelf(self.current.version))
                await self._load_rival()
                self._erased = erased
        stamp = _stamp(self._file)
        if stamp is None or stamp == self._stamp:
            return
        self._stamp = stamp
        try:
            version = await asyncio.to_thread(self._shelf.version_of, self._file)
            if version != self._record.considered:
                await self.reload()
            else:
                self.problem = None
                held = f"{self._file} holds {version}, which was rolled back or turned down."
                self.note = None if version == self.current.version else held
        except (ClickwiseError, OSError) as error:
            self._trouble.log(f"model {stamp}", str(error))
            # A file that is sound gets another try once there is room for its copy.
            if isinstance(error, StoreError | OSError):
                self._stamp = None

    async def reload(self, force: bool = False) -> ModelStatus:
        async with self._changing:
            self._stamp = _stamp(self._file)
            try:
                await self._take_up(force)
            except (ClickwiseError, OSError) as error:
                self._metrics.model_changes.labels("refused").inc()
                self.note = f"{str(error).rstrip('.')}. Still serving {self.current.version}."
                self.problem = None if isinstance(error, ModelRefusedError) else self.note
                if isinstance(error, InputError):
                    raise ModelRefusedError(self.note) from error
                raise
            self.note = self.problem = None
            return self.status()

    async def roll_back(self) -> ModelStatus:
        async with self._changing:
            versions, left = self._record.versions[:-1], self.current.version
            if not versions:
                raise ModelRefusedError("This store has served no earlier model to roll back to.")
            await self._use(await self._from_shelf(versions[-1]), versions)
            self._metrics.model_changes.labels("rolled_back").inc()
            self.note = f"Rolled back from {left}. The next change of {self._file} is taken up as usual."
            return self.status()

    async def _take_up(self, force: bool) -> None:
        if not self._file.is_file():
            raise ModelRefusedError(f"There is no model at {self._file}. `clickwise learn` writes one.")
        version = await asyncio.to_thread(self._shelf.version_of, self._file)
        if version != self.current.version:
            loaded = await asyncio.to_thread(load, self._file, version)
            lost = loaded.reranker.name == "engine" or loaded.reranker.trained.beat_served is False
            if lost and not force and self.current.reranker.name != "engine":
                self._record.considered = version
                await asyncio.to_thread(self._shelf.save, self._record)
                raise ModelRefusedError(f"{self._file} has no ranker that beat the served ranking")
            await asyncio.to_thread(self._shelf.add, self._file, version)
            await self._use(loaded, [*self._record.versions, version], version)
            self._metrics.model_changes.labels("taken_up").inc()
        elif self._record.considered != version:
            self._record.considered = version
            await asyncio.to_thread(self._shelf.save, self._record)

    async def _from_shelf(self, version: str) -> Loaded:
        return await asyncio.to_thread(
            load, None if version == NO_MODEL else self._shelf.path(version), version
        )

    async def _load_rival(self) -> None:
        if self._record.rival:
            file = model_file(self._record.rival)
            version = await asyncio.to_thread(self._shelf.version_of, file)
            self.rival = await self._caught_up(await asyncio.to_thread(load, file, version))

    async def _use(
        self, loaded: Loaded, versions: list[str] | None = None, considered: str | None = None
    ) -> None:
        record = self._record
        if versions:
            kept = list(dict.fromkeys(reversed(versions)))[:KEPT_VERSIONS][::-1]
            record = replace(record, versions=kept, considered=considered or record.considered)
        await asyncio.to_thread(self._shelf.save, record)
        self._record = record
        self.current = await self._caught_up(loaded)
        self._metrics.model.info({"version": loaded.version, "ranker": loaded.reranker.name})
        log.info("Serving %s (ranker: %s).", loaded.version, loaded.reranker.name)

    async def _caught_up(self, loaded: Loaded) -> Loaded:
        """Give a model the events since its log ended. Use it before the next `await`, or it misses some."""
        if loaded.version == NO_MODEL:
            return loaded
        until, self._missed = self._now(), []

        def replay() -> None:
            self._store.flush().result()
            events = recent_events(self._settings.store, loaded.log_end + 1e-6, until, REPLAYED_PAGES)
            for count, event in enumerate(events):
                self._observe(loaded, event)
                if count % 16 == 0:
                    time.sleep(0)  # Lets a waiting request run.

        try:
            await asyncio.to_thread(replay)
        except StoreError as error:
            log.warning("The model starts without the latest clicks: %s", error)
        finally:
            missed, self._missed = self._missed, None
        for event in missed:
            if event.time > until:
                self._observe(loaded, event)
        return loaded

    def _observe(self, loaded: Loaded, event: Event) -> None:
        try:
            loaded.observe(event)
        except Exception:
            self._metrics.live_failures.inc()


def _stamp(file: Path) -> object:
    try:
        found = file.stat()
    except OSError:
        return None
    return found.st_ino, found.st_size, found.st_mtime_ns

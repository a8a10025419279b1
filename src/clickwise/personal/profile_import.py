"""Bringing a profile in step with one source: only what changed is read, in batches that each commit."""

import json
import os
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from clickwise.personal.profile_forgetting import Rules
from clickwise.personal.profile_privacy import holds_private_key
from clickwise.personal.profile_store import ProfileStore, Vocabulary, pack_times
from clickwise.personal.sources.base import MAX_TEXT_CHARS, SECRET, AddReport, Record, Unchanged, Unit

FORGOTTEN = "forgotten"
_BATCH_RECORDS = 4_000
_BATCH_CHARS = 2_000_000
_BATCH_SECONDS = 5.0


class _Stored(NamedTuple):
    id: int
    stamp: str
    times: bytes
    downloaded: int


@dataclass
class _Batch:
    records: list[tuple[str, Record, _Stored | None]] = field(default_factory=list)
    gone: list[int] = field(default_factory=list)
    finished: list[tuple[bytes, str]] = field(default_factory=list)
    chars: int = 0
    started: float = field(default_factory=time.monotonic)

    def is_full(self) -> bool:
        late = time.monotonic() > self.started + _BATCH_SECONDS
        return late or len(self.records) >= _BATCH_RECORDS or self.chars >= _BATCH_CHARS


class Importer:
    """A file's stamp is committed with its last record or later, so a killed import loses only time."""

    def __init__(self, store: ProfileStore, name: str, report: AddReport) -> None:
        self._store, self._name, self._report = store, name, report
        self._batch, self._vocabulary = _Batch(), Vocabulary(store)

    def run(
        self, units: Iterable[Unit], *, options: Mapping[str, Any] | None = None, mirror: bool = True
    ) -> None:
        """With `mirror`, what the source no longer holds is removed."""
        store, report = self._store, self._report
        rules = Rules(store)
        if rules.bans(self._name):
            report.skipped[FORGOTTEN] += 1
            return
        source = store.source_id(self._name)
        store.rows("UPDATE sources SET options = ? WHERE id = ?", options and json.dumps(options), source)
        stamps = dict(store.rows("SELECT origin, stamp FROM units"))
        held = Counter(dict(store.rows("SELECT origin, count(*) FROM documents GROUP BY origin")))
        seen = set()
        # A file inside two sources belongs to the narrower one.
        names = [name + os.sep for (name,) in store.rows("SELECT name FROM sources")]
        narrower = tuple(
            name for name in names if name.startswith(self._name + os.sep) and name[:-1] != self._name
        )
        if mirror:
            self._take_from_wider_sources(source)
        for unit in units:
            if (unit.origin + os.sep).startswith(narrower):
                continue
            seen.add(unit.origin)
            if rules.bans(unit.origin):
                report.skipped[FORGOTTEN] += 1
            elif unit.stamp and stamps and stamps.get(store.hashed(unit.origin)) == unit.stamp:
                report.unchanged += held[unit.origin]
            else:
                self._read(unit, held[unit.origin] > 0, mirror)
        self._commit()
        if mirror:
            self._remove_files(source, held.keys() - seen)
        if self._name not in report.problems:
            store.rows("UPDATE sources SET updated = ? WHERE id = ?", time.time(), source)
        elif not store.rows("SELECT 1 FROM documents WHERE source = ? LIMIT 1", source):
            store.rows("DELETE FROM sources WHERE id = ? AND updated IS NULL", source)

    def _read(self, unit: Unit, known: bool, mirror: bool) -> None:
        sql = "SELECT key, id, stamp, times, downloaded FROM documents WHERE origin = ?"
        stored = {key: _Stored(*row) for key, *row in self._store.rows(sql, unit.origin)} if known else {}
        seen: set[str] = set()
        for record in self._records(unit, {key: row.stamp for key, row in stored.items()}):
            if record is None:
                return
            if record.key in seen:
                self._report.skipped["duplicate"] += 1
            elif isinstance(record, Unchanged):
                self._report.unchanged += 1
            elif holds_private_key(record.text):
                self._report.skipped[SECRET] += 1
                continue
            else:
                record.text = record.text[:MAX_TEXT_CHARS]
                self._batch.records.append((unit.origin, record, stored.get(record.key)))
                self._batch.chars += len(record.text)
            seen.add(record.key)
            if self._batch.is_full():
                self._commit()
        if mirror:
            self._batch.gone += [row.id for key, row in stored.items() if key not in seen]
            self._batch.finished.append((self._store.hashed(unit.origin), unit.stamp))

    def _records(self, unit: Unit, stamps: Mapping[str, str]) -> Iterator[Record | Unchanged | None]:
        """The unit's records, then None if reading it failed."""
        try:
            yield from unit.read(stamps)
        except Exception as error:  # Parsers of outside formats raise whatever they like.
            self._report.note_problem(unit.origin, error)
            yield None

    def _commit(self) -> None:
        store, report, batch = self._store, self._report, self._batch
        with store.writing() as db:
            # Read inside the transaction, so that a `forget` in another process is never undone.
            rules = Rules(store)
            new, outdated, revisited = [], [], {}
            for origin, record, stored in batch.records:
                times = rules.kept_times(origin, record)
                if times is None:
                    report.skipped[FORGOTTEN] += 1
                    batch.gone += [stored.id] if stored else []
                elif stored is None or (stored.stamp != record.stamp and not stored.downloaded):
                    record.times = times
                    new.append((origin, record))
                    outdated += [stored.id] if stored else []
                    report.added += stored is None
                    report.updated += stored is not None
                elif stored.times != pack_times(times):
                    revisited[stored.id] = times
                    report.updated += 1
                else:
                    report.unchanged += 1
            if not rules.bans(self._name):
                source = store.source_id(self._name)
                store.remove(outdated)
                store.put(source, new, self._vocabulary)
                finished = [(origin, source, stamp) for origin, stamp in batch.finished]
                db.executemany(
                    "INSERT INTO units VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET stamp = excluded.stamp",
                    finished,
                )
            store.set_times(revisited)
            store.remove(batch.gone)
        report.removed += len(batch.gone)
        self._batch = _Batch()

    def _take_from_wider_sources(self, source: int) -> None:
        self._store.rows(
            "UPDATE documents SET source = ?1 WHERE instr(origin || ?3, ?2 || ?3) = 1 AND source IN "
            "(SELECT id FROM sources WHERE id != ?1 AND instr(?2, name || ?3) = 1)",
            *(source, self._name, os.sep),
        )

    def _remove_files(self, source: int, unseen: set[str]) -> None:
        """What is under a folder that could not be listed may well still be there."""
        store = self._store
        unreadable = tuple(place + os.sep for place in self._report.problems)
        with store.writing() as db:
            gone = {
                id_: origin
                for id_, origin in store.rows("SELECT id, origin FROM documents WHERE source = ?", source)
                if origin in unseen and not (origin + os.sep).startswith(unreadable)
            }
            db.executemany(
                "DELETE FROM units WHERE origin = ?", [[store.hashed(each)] for each in gone.values()]
            )
            store.remove(list(gone))
        self._report.removed += len(gone)

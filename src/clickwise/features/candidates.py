"""One page of candidates, as the service sends it, to the arrays that the feature kernels read."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from clickwise.data.limits import MAX_PAGE_RESULTS
from clickwise.data.queries import CONTEXT_SEPARATOR
from clickwise.errors import InputError, LimitError
from clickwise.features._table import text_key
from clickwise.features.documents import EMPTY, FIRST_SHOWN, Documents, Row
from clickwise.features.fields import Schema, number
from clickwise.features.log_pages import Batch
from clickwise.features.matching import query_terms
from clickwise.features.matrix import Floats, Integers, Pages

Candidate = str | Row


def as_rows(candidates: Sequence[Candidate]) -> list[Row]:
    if len(candidates) > MAX_PAGE_RESULTS:
        raise LimitError(f"A page holds at most {MAX_PAGE_RESULTS:,} candidates, not {len(candidates):,}.")
    # A test against an abstract class is slow, so the two usual types go first.
    return [
        each if type(each) is dict or (type(each) is not str and isinstance(each, Mapping)) else {"doc": each}
        for each in candidates
    ]


def doc_ids(rows: Sequence[Row]) -> list[str]:
    try:
        return [str(row["doc"]) for row in rows]
    except KeyError:
        place = next(place for place, row in enumerate(rows, 1) if "doc" not in row)
        raise InputError(f"Document {place} has no 'doc'. Give each one its id under that name.") from None


def look_up(rows: Sequence[Row], documents: Documents, time: float) -> tuple[Integers, Integers]:
    """The key and the slot of each row's document."""
    ids, slot_of = doc_ids(rows), documents.slot_of.get
    slot = np.array([slot_of(doc, EMPTY) for doc in ids], np.int64)
    keys = documents.keys[slot]
    for place in np.flatnonzero(slot == EMPTY).tolist():
        keys[place] = text_key(ids[place])
    slot[documents.numbers[slot, FIRST_SHOWN] > time] = EMPTY
    return keys, slot


def page_batch(
    key: str, user: int, rows: Sequence[Row], time: float, context: Row, schema: Schema, documents: Documents
) -> Batch:
    given = set().union(*rows)
    doc, slot = look_up(rows, documents, time)
    if not given.isdisjoint(documents.names):
        slot[:] = [documents.version(row, base) for row, base in zip(rows, slot.tolist(), strict=True)]
    score = _numbers(rows, "score") if "score" in given else np.full(len(rows), np.nan)
    rank, order = np.arange(1.0, len(rows) + 1), None
    columns = np.empty((len(rows), 0))
    for column in schema.columns:
        encoded = [column.encode(row.get(column.name, context.get(column.name))) for row in rows]
        columns = np.hstack([columns, np.reshape(encoded, (len(rows), len(column.features())))])
    if "engine_rank" in given:
        stated = np.maximum(_numbers(rows, "engine_rank"), 1)
        rank = np.where(np.isnan(stated), rank, stated)
        order = np.lexsort((doc, rank))
        doc, slot, rank, score, columns = doc[order], slot[order], rank[order], score[order], columns[order]
    terms = query_terms(key.partition(CONTEXT_SEPARATOR)[0], documents)
    head = (np.array([0, len(rows)]), np.array([time]), np.array([text_key(key)]), np.array([user]))
    words = (np.array([0, len(terms)]), np.array(terms, np.uint32))
    return Batch(Pages(*head, *words, doc, slot, rank, score), order, columns)


def _numbers(rows: Sequence[Row], name: str) -> Floats:
    values: list[Any] = [row.get(name, math.nan) for row in rows]
    return np.array(
        [value if type(value) is float and -1e30 < value < 1e30 else number(value) for value in values]
    )

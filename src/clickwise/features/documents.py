"""The documents that a model knows, analysed once and kept as flat arrays."""

from __future__ import annotations

import math
import zlib
from collections.abc import Iterable, Mapping
from datetime import date, timedelta
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl

from clickwise.data.archive import State
from clickwise.features._table import Table, in_blocks, ranges, text_key, with_room
from clickwise.features.corpus import Corpus
from clickwise.features.fields import Schema, present
from clickwise.features.matrix import Integers
from clickwise.features.times import DAY, plausible, seconds
from clickwise.text.analysis import Analyzer, ideographs, words
from clickwise.text.dates import named_dates

MAX_DOCUMENTS = 200_000
MAX_TOKENS = 20_000_000
LEAD_TERMS = 32
_FIELD_TERMS = (5000, 2000, 1000, 500, 300)
_CHARACTERS_PER_TERM = 14
# A story's own date comes early. Later ones are mostly background.
_DATED_CHARACTERS = 4000
_MAX_VERSIONS = 20_000
_CORPUS_BLOCK = 2_000_000

# Columns of `numbers`. The encoded fields follow.
PUBLISHED, KNOWN, FIRST_SHOWN, USED, ENCODED = range(5)
# Columns of `spans`. The text fields follow, and then the categories.
LEAD, DATES, TEXTS = range(3)
# The slot of every document of which nothing is known.
EMPTY = 0
_EPOCH = date(1970, 1, 1)

Row = Mapping[str, Any]


def token(text: str) -> int:
    return zlib.crc32(text.encode(errors="replace"))


def field_terms(texts: Iterable[pl.Series]) -> int:
    """How many terms of each field to keep: fewer where the documents would not fit in a model otherwise."""
    # About 3 bytes make a term in Chinese, and 10 in English.
    sizes = [text.str.len_bytes() // 7 for text in texts]
    fitting = (
        most
        for most in _FIELD_TERMS
        if sum(size.clip(0, most).cast(pl.Int64).sum() for size in sizes) <= MAX_TOKENS
    )
    return next(fitting, _FIELD_TERMS[-1])


class Documents:
    """Each slot holds one version of a document.

    The first slots are lasting. After them comes a cache of versions that were sent with candidates,
    which change no statistics and are never saved.
    """

    def __init__(self, schema: Schema) -> None:
        self.texts = schema.of_kind("text", "url")
        self.categories = schema.of_kind("category", "url")
        self.encoded = [field for field in schema.fields if field.name != "published" and field.features()]
        self.names = frozenset(field.name for field in schema.fields)
        self.slot_of: dict[str, int] = {}
        self.by_key = Table(1, 16)
        """`slot_of` for kernels, by each document's key."""
        self._widths = [len(field.features()) for field in self.encoded]
        self.numbers = np.full((1, ENCODED + sum(self._widths)), np.nan)
        self.spans = np.zeros((1, TEXTS + len(self.texts) + len(self.categories), 2), np.int64)
        self.tokens = np.zeros(0, np.uint32)
        self.keys = np.zeros(1, np.int64)
        self.corpus = Corpus(len(self.texts))
        self.limits = (MAX_DOCUMENTS, MAX_TOKENS)
        self._lasting = self._size = (1, 0)
        self._versions: dict[tuple[int, int], int] = {}
        self._field_terms = schema.field_terms
        term = Analyzer(schema.language).term
        self._token_of = lru_cache(200_000)(lambda word: token(stem) or 1 if (stem := term(word)) else 0)

    def analyze(self, text: str) -> list[int]:
        return list(filter(None, map(self._token_of, words(text))))

    def _field_tokens(self, text: str) -> list[int]:
        text = text[: self._field_terms * _CHARACTERS_PER_TERM]
        # A query of one ideograph would match none of the text's pairs, so single ones follow them.
        return [*self.analyze(text), *map(self._token_of, ideographs(text))][: self._field_terms]

    def add(self, rows: Iterable[Row], shown: Iterable[float] | None = None) -> None:
        """Add documents, or update the given fields of known ones.

        A document is known from its publication or, if it came with a page, from when that was `shown`.
        """
        self._drop_versions()
        first = self._size[0]
        times = iter(shown) if shown is not None else None
        new = []
        for row in rows:
            doc = str(row["doc"])
            old = self.slot_of.get(doc, EMPTY)
            slot = self.slot_of[doc] = self._write(row, old)
            time = next(times) if times else -math.inf
            self.keys[slot] = text_key(doc)
            if old == EMPTY:
                known = (
                    time
                    if times or math.isnan(self.numbers[slot, PUBLISHED])
                    else self.numbers[slot, PUBLISHED]
                )
                self.numbers[slot, KNOWN:ENCODED] = known, time, known
                new.append(slot)
        self._lasting = self._size
        self._index(np.arange(first, self._size[0]))
        self._count(np.array(new, np.int64))

    def version(self, row: Row, slot: int) -> int:
        """The slot of the document in `slot` with the row's fields in place of its own."""
        given = tuple((name, str(row[name])) for name in self.names if present(row.get(name)))
        if not given:
            return slot
        key = (slot, hash(given))
        if key not in self._versions:
            self._versions[key] = self._write(row, slot)
        return self._versions[key]

    def tidy(self) -> None:
        """Keep within the limits. Slots that were handed out before are void afterwards."""
        if len(self._versions) > _MAX_VERSIONS or self._size[1] - self._lasting[1] > MAX_TOKENS:
            self._drop_versions()
        if any(size > 1.25 * limit for size, limit in zip(self._lasting, self.limits, strict=True)):
            self.compact()

    def widen_limits(self) -> None:
        """Make room for all that is here: a table that was given on purpose is never cut."""
        self.limits = (max(self.limits[0], self._lasting[0]), max(self.limits[1], self._lasting[1]))

    def compact(self) -> None:
        self.load(self.to_state())

    def to_state(self) -> State:
        """The most recently shown or published documents that fit within the limits."""
        slots = np.fromiter(self.slot_of.values(), np.int64, len(self.slot_of))
        lengths = np.diff(self.spans[slots], axis=2)[:, :, 0]
        recent = np.argsort(-self.numbers[slots, USED], kind="stable")[: self.limits[0]]
        kept = np.sort(recent[np.cumsum(lengths[recent].sum(axis=1)) <= self.limits[1]])
        slots, lengths = slots[kept], lengths[kept]
        ids = [doc.encode(errors="surrogatepass") for doc in self.slot_of]
        return {
            "ids": pl.DataFrame({"doc": ids}, schema={"doc": pl.Binary})[kept],
            "keys": self.keys[slots],
            "numbers": self.numbers[slots],
            "lengths": lengths.astype(np.int32),
            "tokens": self.tokens[ranges(self.spans[slots, :, 0].ravel(), lengths.ravel())],
            "limits": list(self.limits),
        }

    def load(self, state: State) -> None:
        lengths = np.vstack([np.zeros(self.spans.shape[1], np.int64), state["lengths"]])
        ends = np.cumsum(lengths).reshape(lengths.shape)
        self.spans = np.stack([ends - lengths, ends], axis=2)
        self.numbers = np.vstack([self.numbers[EMPTY], state["numbers"]])
        self.keys = np.append(0, state["keys"])
        self.tokens = np.array(state["tokens"], np.uint32)
        ids = state["ids"]["doc"]
        self.slot_of = {doc.decode(errors="surrogatepass"): slot for slot, doc in enumerate(ids, 1)}
        self.limits = tuple(state["limits"])
        self._lasting = (len(self.keys), len(self.tokens))
        self._drop_versions()
        self.corpus, self.by_key = Corpus(len(self.texts)), Table(1, 16)
        self._index(np.arange(1, len(self.keys)))
        self._count(np.arange(1, len(self.keys)))

    def _index(self, slots: Integers) -> None:
        rows = self.by_key.rows(self.keys[slots])
        np.maximum.at(self.by_key.values[:, 0], rows, slots)

    def _drop_versions(self) -> None:
        self._versions.clear()
        self._size = self._lasting

    def _count(self, slots: Integers) -> None:
        slots = slots[np.argsort(self.numbers[slots, KNOWN], kind="stable")]
        spans = self.spans[slots, TEXTS : TEXTS + len(self.texts)]
        lengths = spans[:, :, 1] - spans[:, :, 0]
        for block in in_blocks(lengths.sum(axis=1), _CORPUS_BLOCK) if self.texts else ():
            terms = self.tokens[ranges(spans[block, :, 0].ravel(), lengths[block].ravel())]
            self.corpus.add(self.numbers[slots[block], KNOWN], terms, lengths[block])

    def _write(self, row: Row, base: int) -> int:
        """Fill the next slot with the row's fields, and with those of `base` where it has none."""
        numbers = self.numbers[base].tolist()
        if present(row.get("published")):
            published = seconds(row["published"])
            numbers[PUBLISHED] = published if plausible(published) else math.nan
        column = ENCODED
        for field, width in zip(self.encoded, self._widths, strict=True):
            if present(value := row.get(field.name)):
                numbers[column : column + width] = field.encode(value)
            column += width

        slot, start = self._size
        spans = self.spans[base].tolist()
        tokens: list[int] = []
        for column, part in self._token_lists(row, spans, numbers[PUBLISHED]).items():
            spans[column] = [start + len(tokens), start + len(tokens) + len(part)]
            tokens += part
        self._size = (slot + 1, start + len(tokens))
        self.numbers, self.spans = with_room(self.numbers, slot + 1), with_room(self.spans, slot + 1)
        self.keys, self.tokens = with_room(self.keys, slot + 1), with_room(self.tokens, self._size[1])
        self.numbers[slot], self.spans[slot] = numbers, spans
        self.tokens[start : self._size[1]] = tokens
        return slot

    def _token_lists(self, row: Row, spans: list[list[int]], published: float) -> dict[int, list[int]]:
        parts, prose = {}, []
        lead: list[int] = []
        for column, field in enumerate(self.texts, TEXTS):
            if present(value := row.get(field.name)):
                parts[column] = self._field_tokens(str(value))
                prose.append(str(value)[:_DATED_CHARACTERS])
            if field.kind == "text":
                lead += parts[column] if column in parts else self.tokens[slice(*spans[column])].tolist()
        if prose:
            parts[LEAD] = list(dict.fromkeys(lead[: 3 * LEAD_TERMS]))[:LEAD_TERMS]
            written = None if math.isnan(published) else _EPOCH + timedelta(published // DAY)
            named = named_dates("\n".join(prose), written)
            days = [(day - _EPOCH).days for day in named if _EPOCH < day <= (written or date.max)]
            if days or len(prose) == len(self.texts):
                parts[DATES] = days[-8:]
        for column, field in enumerate(self.categories, TEXTS + len(self.texts)):
            if present(value := row.get(field.name)):
                parts[column] = [token(tag) for tag in field.tags(value)]
        return parts

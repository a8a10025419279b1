"""Which features there are, and the one function that computes them all."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from clickwise.errors import ModelFileError
from clickwise.features import clicks, coverage, matching, standing, taste, traffic
from clickwise.features.documents import ENCODED, PUBLISHED, Documents
from clickwise.features.fields import Field, Schema
from clickwise.features.log_pages import Batch
from clickwise.features.matrix import Block, Feature, Floats, Pages, blocks
from clickwise.features.times import age_in_days


class Catalog:
    """The features that a schema allows, or those of a saved model's `names`."""

    def __init__(
        self, schema: Schema, documents: Documents, personal: Any, names: Sequence[str] | None
    ) -> None:
        self._schema, self._documents = schema, documents
        history = clicks.features(documents)
        self._history_widths = (len(history) - 2, 2)
        fields = [*documents.encoded, *schema.columns]
        own = [feature for field in fields for feature in field.features()]
        self._dates = _columns_of(fields, lambda field: field.kind == "date")
        self._per_page = _columns_of(fields, lambda field: field.per_page)
        self._per_row = _columns_of(fields, lambda field: not field.per_page)
        every = [*standing.FEATURES, *matching.features(documents), *coverage.FEATURES, *history]
        tastes = taste.features(documents)
        self._taste_width = len(tastes)
        every += [*traffic.FEATURES, *own, *tastes]
        if personal:
            every += [Feature(name, "personal", 1, None, "user") for name in personal.ROW_NAMES]
            every += [Feature(name, "query", 0, None, "user") for name in personal.PAGE_NAMES]
        if names is None:
            names = [feature.name for feature in every if set(feature.needs.split()) <= set(schema.inputs)]
        if unknown := set(names) - {feature.name for feature in every}:
            raise ModelFileError(
                f"The model needs the features {', '.join(sorted(unknown))}. Upgrade clickwise."
            )
        self.features, self._row_columns = _chosen([each for each in every if each.aspect != "query"], names)
        self.query_features, self._page_columns = _chosen(
            [each for each in every if each.aspect == "query"], names
        )
        self._matching, self._coverage = matching.features(documents), coverage.FEATURES
        self._matches, self._covers = (
            any(feature.name in names for feature in part) for part in (self._matching, self._coverage)
        )

    def compute(
        self, batch: Batch, read_history: Callable[..., None], personal: tuple[Block, Block] | None
    ) -> tuple[Block, Block, Floats, Floats, Floats]:
        """The features of the rows and of the pages, then each row's age, score and engine's rank."""
        pages, documents, depth = batch.pages, self._documents, self._schema.depth
        numbers = documents.numbers[pages.slot]
        now = np.repeat(pages.time, pages.starts[1:] - pages.starts[:-1])
        age = age_in_days(numbers[:, PUBLISHED], now)
        history, searches = blocks(pages, *self._history_widths), blocks(pages, 0, len(traffic.FEATURES))
        tastes = blocks(pages, self._taste_width, 0)
        read_history(pages, documents, depth, (*history, searches[1], tastes[0]))
        parts: list[tuple[np.ndarray, np.ndarray]] = [
            standing.standing_features(pages, age, documents, depth),
            matching.matching_features(pages, documents) if self._matches else _blank(pages, self._matching),
            coverage.coverage_features(pages, age, documents, depth)
            if self._covers
            else _blank(pages, self._coverage),
            history,
            searches,
            self._own_fields(
                np.concatenate([numbers[:, ENCODED:], batch.columns], axis=1), now, pages.starts
            ),
            tastes,
        ]
        rows: list[np.ndarray] = [
            np.concatenate([part[0] for part in parts], axis=1, dtype=np.float32),
            age,
            pages.score,
            pages.rank,
        ]
        heads = [part[1] for part in parts]
        if batch.order is not None:
            back = np.argsort(batch.order)
            rows = [each[back] for each in rows]
        if personal:
            rows[0] = np.concatenate([rows[0], personal[0]], axis=1, dtype=np.float32)
            heads.append(np.reshape(personal[1], (len(pages.time), -1)))
        query_values = np.concatenate(heads, axis=1, dtype=np.float32).take(self._page_columns, axis=1)
        return rows[0].take(self._row_columns, axis=1), query_values, rows[1], rows[2], rows[3]

    def _own_fields(self, values: Floats, now: Floats, starts: np.ndarray) -> tuple[Floats, Floats]:
        if self._dates:
            values[:, self._dates] = np.log1p(24 * age_in_days(values[:, self._dates], now[:, None]))
        if not self._per_page or not len(values):
            return values[:, self._per_row], np.full((len(starts) - 1, len(self._per_page)), np.nan)
        return values[:, self._per_row], values[starts[:-1]][:, self._per_page]


def _blank(pages: Pages, features: Sequence[Feature]) -> tuple[Block, Block]:
    """Stands in for features that nobody reads."""
    per_page = sum(feature.aspect == "query" for feature in features)
    return blocks(pages, len(features) - per_page, per_page)


def _columns_of(fields: Sequence[Field], wanted: Callable[[Field], bool]) -> list[int]:
    flags = [wanted(field) for field in fields for _ in field.features()]
    return [column for column, flag in enumerate(flags) if flag]


def _chosen(features: list[Feature], names: Sequence[str]) -> tuple[tuple[Feature, ...], np.ndarray]:
    column_of = {feature.name: column for column, feature in enumerate(features)}
    columns = [column_of[name] for name in dict.fromkeys(names) if name in column_of]
    return tuple(features[column] for column in columns), np.array(columns, np.int64)

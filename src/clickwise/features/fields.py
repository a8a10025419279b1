"""How a user's own fields become features, and which inputs a log has."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any
from urllib.parse import urlsplit

import numpy as np
import polars as pl

from clickwise.data.archive import State
from clickwise.data.fields import spelled_number
from clickwise.features.matrix import Feature
from clickwise.features.times import plausible, seconds

STANDARD_FIELDS = ("title", "text", "url", "published")
MAX_TAGS = 16
_MAX_LEVELS = 20
# A CSV file has no lists and no dates, only text that spells them.
_TAG_SEPARATOR = "|"
_ISO_DATE = r"^\d{4}-\d\d-\d\d(?:[T ]\d\d:|$)"
_SHORT_WITH_DIGIT = re.compile(r"(?=.{1,32}\Z)\D*\d", re.ASCII)
# These say where a result stood, not what it is, even if a table of documents has them.
_NOT_FIELDS = ("doc", "score", "engine_rank", "pinned")


@dataclass(frozen=True)
class Field:
    name: str
    kind: str
    """`text`, `number`, `date`, `category` (also a list of tags) or `url`."""
    levels: Sequence[str] = ()
    """The values of a category that get an indicator each."""
    skewed: bool = False
    """A number that also comes as a logarithm."""
    per_page: bool = False
    """A column of the log that describes whole pages."""

    def features(self) -> list[Feature]:
        """What `encode` returns. The prefix keeps a user's names apart from the built-in ones."""
        about = {f"field_{self.name}={level}": f"1 if {self.name} is {level}" for level in self.levels}
        if self.kind == "number":
            about = {f"field_{self.name}": f"the value of {self.name}"}
        if self.skewed:
            about[f"log_field_{self.name}"] = f"ln(1 + {self.name})"
        if self.kind == "date":
            name, text = f"log_age_{self.name}", f"ln(1 + hours since {self.name})"
            return [Feature(name, "query" if self.per_page else "freshness", 0, self.name, "field", text)]
        aspect = "query" if self.per_page else "relevance"
        return [Feature(name, aspect, 0, self.name, "field", text) for name, text in about.items()]

    def encode(self, value: Any) -> list[float]:
        """A number per feature. A date stays a time, since its age depends on the page."""
        if self.kind == "number":
            amount = number(value)
            return [amount, math.log1p(max(amount, 0))] if self.skewed else [amount]
        if self.kind == "date":
            time = seconds(value)
            return [time if plausible(time) else math.nan]
        tags = self.tags(value) if self.levels else []
        return [float(level in tags) if tags else math.nan for level in self.levels]

    def tags(self, value: Any) -> list[str]:
        """The distinct values of a category or list, or the host of a URL."""
        if isinstance(value, str) and self.kind != "url":
            value = value.split(_TAG_SEPARATOR)
        values = value if isinstance(value, list | tuple | np.ndarray) else [value]
        texts = (str(each).strip().casefold() for each in values[:MAX_TAGS] if present(each))
        return list(filter(None, dict.fromkeys(map(_host, texts) if self.kind == "url" else texts)))


def present(value: Any) -> bool:
    return value is not None and not (isinstance(value, float) and math.isnan(value))


def number(value: Any) -> float:
    """NaN for whatever is not a number that 32 bits can hold."""
    try:
        amount = float(value)
    except (TypeError, ValueError, OverflowError):
        amount = spelled_number(value) if type(value) is str and _SHORT_WITH_DIGIT.match(value) else math.nan
    return amount if abs(amount) < 1e30 else math.nan


def _host(url: str) -> str:
    try:
        return (urlsplit(url).hostname or "").removeprefix("www.")
    except ValueError:
        return ""


def describe_field(column: pl.Series, *, per_page: bool = False, allow_text: bool = True) -> Field | None:
    """How to use a column; None if it holds nothing usable."""
    name, dtype, column = column.name, column.dtype, column.drop_nulls()
    if column.is_empty():
        return None
    if name == "published" or dtype in (pl.Datetime, pl.Date):
        return Field(name, "date", per_page=per_page)
    if name in ("title", "text", "url"):
        return Field(name, "url" if name == "url" else "text")
    if dtype.is_numeric() or dtype == pl.Boolean:
        amounts = column.cast(pl.Float64).drop_nans().to_numpy()
        skewed = len(amounts) and amounts.min() >= 0 and amounts.max() > 10 * (np.median(amounts) + 1)
        return Field(name, "number", skewed=bool(skewed), per_page=per_page)
    is_list = dtype in (pl.List, pl.Array)
    values = column.head(100_000).explode().drop_nulls() if is_list else column.head(100_000)
    if values.is_empty() or values.dtype.is_nested() or values.dtype in (pl.Binary, pl.Object, pl.Duration):
        return None
    if is_list and values.dtype.is_float():
        return None
    values = values.cast(pl.String).str.strip_chars().alias("value")
    if not is_list and values.str.contains(_ISO_DATE).to_numpy().mean() >= 0.9:
        return Field(name, "date", per_page=per_page)
    values = values.str.split(_TAG_SEPARATOR).explode().str.strip_chars()
    tags = Field(name, "category").tags
    counts = values.value_counts().sort("count", "value", descending=[True, False])
    wordy = values.str.count_matches(r"\s+|[\p{Han}\p{Thai}]").to_numpy().mean() >= 3
    if allow_text and not is_list and wordy and counts.height > min(_MAX_LEVELS, len(values) // 2):
        return Field(name, "text")
    # Rare values are left to the click history of each value.
    common = counts.filter(
        pl.col("count") >= (1 if counts.height <= _MAX_LEVELS else len(column[:100_000]) / 50)
    )
    levels = sorted({tag for value in common["value"][:_MAX_LEVELS] for tag in tags(value)})
    return Field(name, "category", levels, per_page=per_page)


def describe_documents(*tables: pl.DataFrame) -> list[Field]:
    """The usable fields of the tables. The first table to have a field settles its kind."""
    fields: dict[str, Field] = {}
    for column in (column for table in tables for column in table):
        if column.name not in (*fields, *_NOT_FIELDS) and (field := describe_field(column)):
            fields[field.name] = field
    return list(fields.values())


@dataclass(frozen=True)
class Schema:
    """Everything that settles which features there are."""

    inputs: Sequence[str]
    """Those of `query`, `time`, `user`, `rank`, `score`, `published` and `words` that there are."""
    fields: Sequence[Field]
    columns: Sequence[Field]
    """The log's own columns that were named as features."""
    context: Sequence[str]
    language: str
    depth: int
    """Statistics of a page come from this many of the engine's top results."""
    field_terms: int
    """How many terms of each text field are kept."""

    def of_kind(self, *kinds: str) -> list[Field]:
        return [field for field in self.fields if field.kind in kinds]

    def to_state(self) -> State:
        return asdict(self)

    @classmethod
    def from_state(cls, state: State) -> Schema:
        fields: State = {name: [Field(**each) for each in state[name]] for name in ("fields", "columns")}
        return cls(**state | fields)

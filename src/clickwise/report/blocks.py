"""What a report is made of. Every string is plain text; `code` may be marked with backticks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

import polars as pl

Tone: TypeAlias = Literal["stop", "warn", "good", "note"]


@dataclass(frozen=True)
class Finding:
    """One conclusion in plain words, shown at the top of the report."""

    headline: str
    detail: str = ""
    tone: Tone = "note"
    technical: bool = False
    """Of interest mainly to specialists, and so listed last."""


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Note:
    """Small print, such as a method or a sample size."""

    text: str


@dataclass(frozen=True)
class Stats:
    """A few large numbers, by label."""

    values: Mapping[str, Any]


@dataclass(frozen=True)
class Table:
    """The first rows of a frame, under its column names."""

    frame: pl.DataFrame
    caption: str = ""
    formats: Mapping[str, str] = field(default_factory=dict)
    """A format specification for any numeric column, such as `.1%`."""
    highlight: int | None = None


@dataclass(frozen=True)
class Chart:
    """An Altair chart, drawn to SVG when the report is written."""

    chart: Any
    title: str
    caption: str = ""


@dataclass(frozen=True)
class Row:
    """Blocks side by side."""

    blocks: Sequence[Block]


@dataclass(frozen=True)
class Details:
    """Blocks that are folded away."""

    summary: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class QueryBrowser:
    """A searchable list of queries with their results, which `templates/queries.js` draws."""

    queries: Sequence[Mapping[str, Any]]


Block: TypeAlias = str | Heading | Note | Stats | Table | Chart | Row | Details | QueryBrowser


@dataclass(frozen=True)
class Section:
    id: str
    title: str
    blocks: Sequence[Block] = ()
    findings: Sequence[Finding] = ()

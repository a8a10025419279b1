"""What a caller may say about how to read a source. Importing this module loads nothing heavy."""

from collections.abc import Mapping, Sequence
from datetime import date
from os import PathLike
from typing import Any, Protocol, TypeAlias, TypedDict


class ArrowTable(Protocol):
    """A Polars or pandas data frame, an Arrow table, or anything else that offers an Arrow stream."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


OneSource: TypeAlias = str | PathLike[str] | ArrowTable
Source: TypeAlias = OneSource | Sequence[OneSource]

FORMATS = (
    *("csv", "tsv", "jsonl", "parquet", "xlsx"),
    *("ubi", "metarank", "yandex-relevance", "yandex-personalized", "pyclick", "trec-session"),
)
LABEL_FORMATS = ("qrels", "trec-run", "svmlight")


class ReadOptions(TypedDict, total=False):
    """The keywords of `read_log`. Each is also a flag of every command that reads a log."""

    columns: Mapping[str, str] | None
    """Our name to the source's own, such as `{"page": "srch_id"}`. Dots reach into nested fields,
    commas part alternatives, and `-` means that there is no such column."""
    format: str | None
    """One of `FORMATS`. By default the content decides."""
    context: Sequence[str]
    """Columns that are part of a query's identity."""
    layout: str | None
    """A column whose values each get their own examination curve."""
    since: str | date | None
    """The first date or time to read, in UTC unless it has a zone."""
    until: str | date | None
    """The last date to read, or the time to stop before."""
    half_life: float | None
    """Days after which a page counts half as much as the newest one."""
    randomized: bool
    """Declares that every page was shuffled."""
    events: Mapping[str, str] | None
    """An event's name to its meaning: `search`, `impression`, `click`, `conversion` or `ignore`."""
    clicks_only: bool
    """Declares that every row is a click, and that the log has no impressions."""
    first_position: int | None
    """The number of the top slot, 0 or 1. By default it is detected."""
    relevance_sort: Sequence[str]
    """Values of `sort` that mean the engine's own order, beside the usual ones."""
    drop_suspects: bool
    """Drop pages on which people behaved like robots, rather than only reporting them."""
    date_order: str | None
    """`dmy` or `mdy`, for dates such as 03/04/2026."""
    decimal: str | None
    """`point` or `comma`, for numbers such as 1,234."""
    encoding: str | None
    """The encoding of text files. By default it is detected."""

"""The LOG argument and the reading flags, defined once for every command."""

import functools
import inspect
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from clickwise.cli.output import warn
from clickwise.data.audit import Audit
from clickwise.data.options import FORMATS, ReadOptions
from clickwise.errors import InputError

__all__ = [
    "ColumnOption",
    "LogArgument",
    "ReadOptions",
    "assignments",
    "column_names",
    "reads_log",
    "reads_table",
    "warn_about",
]

LogArgument = Annotated[
    list[Path], typer.Argument(metavar="LOG", help="A click log: one file, several, or a folder.")
]

# Keyword of `read_log`: flag, type, placeholder, help.
_FLAGS: dict[str, tuple[str, Any, str | None, str]] = {
    "columns": ("--column", list[str], "OURS=YOURS", "Map a column, such as page=srch_id. Repeatable."),
    "format": ("--format", str, "NAME", f"Detected by default. One of: {', '.join(FORMATS)}."),
    "context": ("--context", list[str], "COLUMN", "Make a column part of the query's identity. Repeatable."),
    "layout": ("--layout", str, "COLUMN", "Give each of a column's values its own examination curve."),
    "since": ("--since", str, "DATE", "Read only pages from this date or time on."),
    "until": ("--until", str, "DATE", "Read only pages to the end of this date, or before this time."),
    "half_life": ("--half-life", float, "DAYS", "Let old pages fade: one this old counts half."),
    "randomized": ("--randomized", bool, None, "Declare that every page was shuffled."),
    "events": (
        "--event",
        list[str],
        "NAME=MEANING",
        "Say that an event is a search, impression, click or conversion, or to ignore it. Repeatable.",
    ),
    "clicks_only": ("--clicks-only", bool, None, "Declare that every row is a click."),
    "first_position": ("--first-position", int, "0|1", "The number of the top slot. Detected by default."),
    "relevance_sort": ("--relevance-sort", list[str], "VALUE", "A sort that is the engine's own order."),
    "drop_suspects": ("--drop-suspects", bool, None, "Drop pages on which people behaved like robots."),
    "date_order": ("--date-order", str, "dmy|mdy", "Settle dates such as 03/04/2026."),
    "decimal": ("--decimal", str, "point|comma", "Settle numbers such as 1,234."),
    "encoding": ("--encoding", str, "NAME", "The encoding of text files. Detected by default."),
}
_OF_ANY_TABLE = ("columns", "date_order", "decimal", "encoding")

# For commands that read no table, but name columns all the same.
ColumnOption = Annotated[
    list[str] | None,
    typer.Option(
        "--column", metavar="OURS=YOURS", help="Your name for a column, such as doc=sku. Repeatable."
    ),
]


def column_names(given: list[str] | None) -> dict[str, str]:
    return assignments("--column", "OURS=YOURS", given or [])


def reads_log(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the reading flags. Those that the user gave arrive as its keyword `reading`."""
    return _with_flags(command, tuple(_FLAGS))


def reads_table(command: Callable[..., None]) -> Callable[..., None]:
    """Likewise, without the flags that only a log has a use for."""
    return _with_flags(command, _OF_ANY_TABLE)


def _with_flags(command: Callable[..., None], names: Sequence[str]) -> Callable[..., None]:
    @functools.wraps(command)
    def with_flags(**arguments: Any) -> None:
        flags = {name: arguments.pop(f"read_{name}") for name in names}
        reading = {name: value for name, value in flags.items() if value is not None and value is not False}
        for name in reading.keys() & {"columns", "events"}:
            flag, _, placeholder, _ = _FLAGS[name]
            reading[name] = assignments(flag, placeholder, reading[name])
        command(**arguments, reading=reading)

    parameters = inspect.signature(command, eval_str=True).parameters
    own = [parameter for parameter in parameters.values() if parameter.name != "reading"]
    signature = inspect.Signature([*own, *map(_parameter, names)])
    with_flags.__signature__ = signature  # type: ignore[attr-defined]
    with_flags.__annotations__ = {name: each.annotation for name, each in signature.parameters.items()}
    return with_flags


def warn_about(audit: Audit) -> None:
    """Say on standard error what limits the log, and how many rows were dropped."""
    for warning in audit.warnings:
        warn(warning)
    if audit.dropped:
        reasons = ", ".join(f"{reason}: {count:,}" for reason, count in audit.dropped.items())
        warn(
            f"Dropped {audit.rows_read - audit.rows_kept:,} of {audit.rows_read:,} rows ({reasons}). "
            "`clickwise inspect` gives examples."
        )


def _parameter(name: str) -> inspect.Parameter:
    flag, kind, placeholder, text = _FLAGS[name]
    return inspect.Parameter(
        f"read_{name}",
        inspect.Parameter.KEYWORD_ONLY,
        default=False if kind is bool else None,
        annotation=Annotated[
            kind if kind is bool else kind | None, typer.Option(flag, metavar=placeholder, help=text)
        ],
    )


def assignments(flag: str, placeholder: str | None, given: list[str]) -> dict[str, str]:
    """The values of a repeatable `KEY=VALUE` flag."""
    assigned: dict[str, str] = {}
    for text in given:
        key, _, value = (part.strip() for part in text.partition("="))
        if not key or not value:
            raise InputError(f"{flag} takes {placeholder}, not {text!r}.")
        if assigned.setdefault(key, value) != value:
            raise InputError(f"{flag} sets {key!r} twice, to {assigned[key]!r} and {value!r}. Keep one.")
    return assigned

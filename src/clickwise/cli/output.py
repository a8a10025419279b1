"""How commands print: results to standard output, progress and warnings to standard error."""

import json
import math
import sys
import unicodedata
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Annotated, Any

import typer

from clickwise.progress import show_progress

JsonFlag = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]
SeedOption = Annotated[int, typer.Option("--seed", min=0, help="The same seed gives the same output.")]


def working() -> AbstractContextManager[None]:
    """Show progress bars while the block runs, if someone is watching."""
    return show_progress() if sys.stderr.isatty() else nullcontext()


def warn(message: str) -> None:
    print(f"Warning: {printable(message)}", file=sys.stderr)


def print_json(result: Mapping[str, Any]) -> None:
    print(json.dumps(_plain(result), allow_nan=False, default=str))


def print_table(rows: Sequence[Mapping[str, Any]]) -> None:
    """Print rows that share their keys as aligned columns."""
    if not rows:
        return
    lines = [list(rows[0])] + [[_cell(value) for value in row.values()] for row in rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    numeric = [any(isinstance(row[name], int | float) for row in rows) for name in rows[0]]
    for line in lines:
        cells = zip(line, widths, numeric, strict=True)
        print("  ".join(c.rjust(width) if right else c.ljust(width) for c, width, right in cells).rstrip())


def printable(text: str) -> str:
    """Users' text with its control characters blanked, so that it cannot drive the terminal."""
    return "".join(" " if unicodedata.category(char) == "Cc" else char for char in text)


def _cell(value: Any) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "-"
    if isinstance(value, float):
        return f"{value:.4f}"
    return f"{value:,}" if type(value) is int else printable(str(value))


def _plain(value: Any) -> Any:
    """JSON has no NaN, no infinity and no NumPy types."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value

"""`clickwise inspect` and `clickwise convert`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from clickwise.cli.log_options import LogArgument, ReadOptions, reads_log, warn_about
from clickwise.cli.output import JsonFlag, print_json, printable, working
from clickwise.cli.scale_options import MemoryOption

app = typer.Typer()

_PRINTED_COLUMNS = 20


@app.command()
@reads_log
def inspect(
    log: LogArgument, reading: ReadOptions, memory: MemoryOption = None, as_json: JsonFlag = False
) -> None:
    """Say what a log holds, what was dropped from it, and why.

    Example: clickwise inspect clicks.csv --column page=srch_id
    """
    import clickwise

    with working():
        summary = clickwise.inspect(log, memory=memory, **reading).summary()
    if as_json:
        print_json(summary)
        return
    print(_totals(summary))
    if summary["start"]:
        print(f"From {summary['start'][:19]} to {summary['end'][:19]}, UTC.")
    columns = summary["columns"]
    print(
        printable(
            f"Columns: {', '.join(columns[:_PRINTED_COLUMNS])}{', ...' * (len(columns) > _PRINTED_COLUMNS)}"
        )
    )
    read, kept = summary["rows_read"], summary["rows_kept"]
    print(f"\nRead {read:,} rows as {summary['format']}: kept {kept:,}, dropped {read - kept:,}.")
    for title in ("dropped", "noticed"):
        if summary[title]:
            print(f"\n{title.capitalize()}:")
        for reason, count in summary[title].items():
            print(f"{count:>11,}  {reason}")
            print(printable(f"{'':13}  at {_places(summary['examples'][reason])}"))
    if summary["notes"]:
        print()
    for note in summary["notes"]:
        print(printable("Warning: " * (note in summary["warnings"]) + note))


@app.command()
@reads_log
def convert(
    log: LogArgument,
    out: Annotated[
        Path,
        typer.Option("--out", "-o", metavar="FILE", help="A .parquet, .csv, .tsv, .jsonl or .xlsx file."),
    ],
    reading: ReadOptions,
    memory: MemoryOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Write a log of any format as a clean table, a row per shown result.

    Example: clickwise convert ubi_queries.ndjson ubi_events.ndjson -o clicks.parquet
    """
    import clickwise

    with working():
        converted = clickwise.convert(log, out, memory=memory, **reading)
    warn_about(converted.log.audit)
    if as_json:
        print_json(converted.summary())
    else:
        print(f"Wrote {out}: {_totals(converted.summary())}")


def _totals(summary: dict[str, Any]) -> str:
    names = {"pages": "page", "queries": "query", "documents": "document", "impressions": "impression"}
    names = {key: one for key, one in names.items() if summary[key] or summary["kind"] == "pages"}
    counts = (
        f"{summary[key]:,} {one if summary[key] == 1 else key}"
        for key, one in (names | {"clicks": "click"}).items()
    )
    return ", ".join(counts) + "."


def _places(examples: list[str]) -> str:
    """Several places, with a file's name given once."""
    shown, previous = [], None
    for example in examples:
        file, _, row = example.rpartition(", ")
        shown.append(row if file == previous else example)
        previous = file
    return ", ".join(shown)

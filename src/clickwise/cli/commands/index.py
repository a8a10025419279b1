import shlex
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from clickwise.cli.log_options import ReadOptions, reads_table
from clickwise.cli.output import JsonFlag, print_json, printable, warn, working

app = typer.Typer()


@app.command()
@reads_table
def index(
    output: Annotated[
        Path, typer.Option("--out", "--output", "-o", metavar="DIR", help="The index's folder.")
    ],
    reading: ReadOptions,
    docs: Annotated[
        list[Path] | None,
        typer.Argument(metavar="DOCS", help="A table with doc, title, text, url and published."),
    ] = None,
    language: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The stemmer, such as german or none. Detected by default."),
    ] = None,
    delete: Annotated[
        list[str] | None, typer.Option(metavar="DOC", help="Remove a document. Repeatable.")
    ] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Remove every document that is not in DOCS.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Build or update an index for the embedded engine.

    Example: clickwise index docs.csv -o index
    """
    from clickwise.text.index import build_index

    with working():
        report = build_index(
            docs or None, output, language=language, delete=delete or (), replace=replace, **reading
        )
    if report.not_found:
        warn(f"Not in the index, so not deleted: {', '.join(report.not_found)}")
    if as_json:
        print_json({"index": str(output), **asdict(report)})
        return
    print(
        f"Added {report.added:,}, updated {report.updated:,}, deleted {report.deleted:,}. "
        f"{printable(str(output))} holds {report.documents:,} documents, stemmed as {report.language}."
    )
    print(f"Search it with: clickwise search QUERY --engine {printable(shlex.quote(str(output)))}")

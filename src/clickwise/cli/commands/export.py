"""`clickwise export`."""

from pathlib import Path
from typing import Annotated

import typer

from clickwise.cli.log_options import ColumnOption, assignments, column_names
from clickwise.cli.output import JsonFlag, print_json, warn, working

app = typer.Typer()


@app.command()
def export(
    model: Annotated[
        Path, typer.Argument(metavar="MODEL", help="A model file, or the folder that `learn` wrote.")
    ],
    to: Annotated[
        str, typer.Option(metavar="FORMAT", help="judgments, quepid, workbench, trec or rank-eval.")
    ],
    out: Annotated[Path, typer.Option("--out", "-o", metavar="FILE", help="The file to write.")],
    all_pairs: Annotated[
        bool, typer.Option("--all", help="Keep pairs with too little evidence for a grade.")
    ] = False,
    min_examinations: Annotated[
        float | None,
        typer.Option(metavar="N", help="How often a result must have been looked at. [default: 5]"),
    ] = None,
    where: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN=VALUE", help="Keep one context, such as locale=de.")
    ] = None,
    column: ColumnOption = None,
    name: Annotated[str, typer.Option(help="The judgment list's name, for workbench.")] = "clickwise",
    index: Annotated[str | None, typer.Option(metavar="NAME", help="The index, for rank-eval.")] = None,
    request: Annotated[
        Path | None, typer.Option(metavar="FILE", help='A search body that holds "{{query}}", for rank-eval.')
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Write judgments for Quepid, the Search Relevance Workbench, trec_eval or _rank_eval.

    Example: clickwise export out/model.clickwise --to quepid -o ratings.csv
    """
    import clickwise

    with working():
        exported = clickwise.export(
            model,
            to,
            out,
            all_pairs=all_pairs,
            where=assignments("--where", "COLUMN=VALUE", where or []),
            columns=column_names(column),
            name=name,
            index=index,
            request=request,
            **{} if min_examinations is None else {"min_examinations": min_examinations},
        )
    for warning in exported.warnings:
        warn(warning)
    summary = exported.summary()
    if as_json:
        print_json(summary)
        return
    print(f"Wrote {' and '.join(summary['files'])}.")
    print(f"Queries: {summary['queries']:,}. Judgments: {summary['pairs']:,}.")
    for reason, count in exported.left_out.items():
        if count:
            print(f"Left out {count:,} for {reason}.")
    for note in exported.notes:
        print(note)

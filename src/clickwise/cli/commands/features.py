"""`clickwise features`."""

from pathlib import Path
from typing import Annotated

import typer

from clickwise.cli.log_options import LogArgument, reads_log, warn_about
from clickwise.cli.output import JsonFlag, SeedOption, print_json, printable, warn, working
from clickwise.data.options import ReadOptions

app = typer.Typer()


@app.command()
@reads_log
def features(
    log: LogArgument,
    out: Annotated[
        Path,
        typer.Option("--out", "-o", metavar="FILE", help="A .parquet or other table, or .svm for SVMlight."),
    ],
    reading: ReadOptions,
    docs: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The documents. Every field is used.")
    ] = None,
    history: Annotated[Path | None, typer.Option(metavar="FILE", help="What each user read before.")] = None,
    feature: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A column of the log to use as a feature.")
    ] = None,
    target: Annotated[str, typer.Option(metavar="NAME", help="debiased, or click for 0 and 1.")] = "debiased",
    max_pages: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Write a sample. Click history uses every page.")
    ] = None,
    featurizer: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Also save what computes these features for new pages."),
    ] = None,
    seed: SeedOption = 0,
    as_json: JsonFlag = False,
) -> None:
    """Write features and debiased targets for a trainer of your own.

    Example: clickwise features clicks.csv --docs docs.csv -o train.parquet
    """
    import clickwise

    with working():
        exported = clickwise.export_features(
            log,
            out,
            documents=docs,
            history=history,
            features=feature or (),
            target=target,
            max_pages=max_pages,
            featurizer_out=featurizer,
            seed=seed,
            **reading,
        )
    warn_about(exported.audit)
    for warning in exported.warnings:
        warn(warning)
    summary = exported.summary()
    if as_json:
        print_json(summary)
        return
    print(printable(f"Wrote {', '.join(summary['files'])}."))
    print(f"Pages: {summary['pages']:,}. Rows: {summary['rows']:,}. Features: {len(summary['features'])}.")

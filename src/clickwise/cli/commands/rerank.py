"""`clickwise rerank`."""

from pathlib import Path
from typing import Annotated

import typer

from clickwise.cli.log_options import ReadOptions, reads_log
from clickwise.cli.output import JsonFlag, print_json, warn, working

app = typer.Typer()


@app.command()
@reads_log
def rerank(
    candidates: Annotated[
        list[Path],
        typer.Argument(metavar="CANDIDATES", help="The engine's results: a log, with or without clicks."),
    ],
    out: Annotated[Path, typer.Option("--out", "-o", metavar="FILE", help="Where to write the rows.")],
    model: Annotated[
        Path | None, typer.Option("--model", metavar="MODEL", help="What `learn` or `fit` wrote.")
    ] = None,
    docs: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Documents that the model may not know.")
    ] = None,
    history: Annotated[
        Path | None, typer.Option(metavar="FILE", help="What each user has read: user, doc.")
    ] = None,
    profile: Annotated[Path | None, typer.Option(metavar="DIR", help="One person's profile.")] = None,
    strength: Annotated[
        float | None,
        typer.Option(min=0, max=2, help="How personal: 0 is off, 2 is full. By default the profile's, or 1."),
    ] = None,
    freshness: Annotated[float, typer.Option(help="Multiplies the freshness part: 0 is off.")] = 1.0,
    replay: Annotated[
        bool, typer.Option("--replay", help="Let each page see the clicks of the file's earlier pages.")
    ] = False,
    as_json: JsonFlag = False,
    *,
    reading: ReadOptions,
) -> None:
    """Rank candidates. Writes every row and column, with `rank`, `rerank_score` and each aspect's part.

    Example: clickwise rerank candidates.csv --model out/model.clickwise -o ranked.csv
    """
    from clickwise.data.write import check_table_path, write_table
    from clickwise.pipeline import reranker_files
    from clickwise.pipeline.outputs import check_output
    from clickwise.report.words import counted

    check_table_path(out)
    check_output(out, [candidates, model, docs, history])
    with working():
        done = reranker_files.rerank(
            candidates,
            model=model,
            documents=docs,
            history=history,
            profile=profile,
            strength=strength,
            freshness=freshness,
            replay=replay,
            **reading,
        )
        write_table(done.table, out, exact=True)
    for message in done.warnings:
        warn(message)
    summary = done.summary()
    if as_json:
        print_json(summary | {"out": str(out)})
    else:
        used = (
            [summary["ranker"]] * bool(model)
            + ["the history"] * bool(history)
            + ["the profile"] * bool(profile)
        )
        print(
            f"Ranked {counted(summary['rows'], 'row')} of {counted(done.pages, 'page')} with "
            f"{' and '.join(used) or 'no model'}; {counted(done.changed, 'page')} changed order."
        )
        print(f"Wrote {out}")

"""`clickwise evaluate`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from clickwise.cli.log_options import LogArgument, ReadOptions, reads_log, warn_about
from clickwise.cli.output import JsonFlag, SeedOption, print_json, print_table, printable, warn, working
from clickwise.cli.scale_options import MemoryOption
from clickwise.cli.study_options import ReportOption, check_report, write_study

if TYPE_CHECKING:
    from clickwise.evaluation.result import Evaluation
    from clickwise.evaluation.worth import Worth

app = typer.Typer()


@app.command()
@reads_log
def evaluate(
    log: LogArgument,
    reading: ReadOptions,
    model: Annotated[
        Path | None, typer.Option("--model", metavar="MODEL", help="What `learn` or `fit` wrote.")
    ] = None,
    run: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A ranking: query or page, doc, rank or score.")
    ] = None,
    labels: Annotated[Path | None, typer.Option(metavar="FILE", help="Adds nDCG, MAP, MRR and P@k.")] = None,
    docs: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Documents that the model may not know.")
    ] = None,
    history: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="What each user has read. Alone, it compares personal rankers."),
    ] = None,
    metric: Annotated[
        str, typer.Option(metavar="NAME", help="From clicks: clicks, dcg or dcg@K.")
    ] = "clicks",
    label_metric: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="From labels, such as p@3. Repeatable.")
    ] = None,
    click_model: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="To fit for a prediction. By default the model's, or ubm."),
    ] = None,
    sample: Annotated[
        int | None,
        typer.Option(
            min=0, metavar="PAGES", help="The most pages for a model to rank; 0 for all. [default: 50000]"
        ),
    ] = None,
    report: ReportOption = None,
    memory: MemoryOption = None,
    seed: SeedOption = 0,
    as_json: JsonFlag = False,
) -> None:
    """Say what a ranking is worth beside the logged one, and score interleaving.

    Example: clickwise evaluate next-week.parquet --model out
    """
    import clickwise

    check_report(report)
    if history and not model and not run:
        _study_personal(
            log, report, as_json, history=history, documents=docs, labels=labels, seed=seed, **reading
        )
        return
    from clickwise.pipeline.evaluation import SAMPLE

    with working():
        found = clickwise.evaluate(
            log,
            model=model,
            run=run,
            labels=labels,
            documents=docs,
            history=history,
            metric=metric,
            label_metrics=label_metric or (),
            click_model=click_model,
            sample=SAMPLE if sample is None else sample,
            memory=memory,
            seed=seed,
            **reading,
        )
        if report:
            from clickwise.report.evaluation import evaluation_section

            write_study(report, evaluation_section(found), log)
    warn_about(found.audit)
    for message in found.warnings:
        warn(message)
    if as_json:
        print_json(found.summary())
    else:
        _print(found)


def _study_personal(log: list[Path], report: Path | None, as_json: bool, **arguments: Any) -> None:
    import clickwise
    from clickwise.cli.personal_output import print_study

    with working():
        study = clickwise.study_personal(log, **arguments)
        if report:
            from clickwise.report.personal import personal_section

            write_study(report, personal_section(study), log)
    if as_json:
        print_json(study.summary())
    else:
        print_study(study)


def _print(found: "Evaluation") -> None:
    for duel in found.interleaving:
        print(printable(duel.conclusion))
    print(printable(found.conclusion))
    if found.ranking and found.by_clicks:
        print(f"\nEstimated {found.metric} per page, with 90% intervals:\n")
        _print_worth(found.by_clicks, "estimator")
    if found.by_labels:
        print(f"\nBy the labels, which cover {found.labelled:.0%} of the results, with 90% intervals:\n")
        _print_worth(found.by_labels, "metric")
    if found.ranking:
        print(f"\n{found.basis}")
    elif not found.interleaving:
        print("\nGive --model or --run to set another ranking beside it.")


def _print_worth(rows: Sequence["Worth"], heading: str) -> None:
    def cells(row: "Worth") -> dict[str, Any]:
        value = f"{row.value:.4f} ({row.low:.4f} to {row.high:.4f})"
        if row.difference is None:
            return {heading: row.name, "logged": value, "n": row.n}
        change = f"{row.difference:+.4f} ({row.difference_low:+.4f} to {row.difference_high:+.4f})"
        both = {"new": value, "logged": row.logged, "difference": change}
        return {heading: row.name, **both, "p": row.p_value, "n": row.n}

    print_table([cells(row) for row in rows])

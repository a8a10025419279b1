"""`clickwise flips`."""

from typing import Annotated

import typer

from clickwise.cli.log_options import LogArgument, ReadOptions, reads_log, warn_about
from clickwise.cli.output import JsonFlag, SeedOption, print_json, print_table, working
from clickwise.cli.study_options import ReportOption, check_report, write_study

app = typer.Typer()


@app.command()
@reads_log
def flips(
    log: LogArgument,
    reading: ReadOptions,
    min_pages: Annotated[
        int | None, typer.Option(help="Pages needed in each order. By default 20, or fewer on a small log.")
    ] = None,
    smoothing: Annotated[
        float | None, typer.Option(help="Add this to each count, in place of empirical Bayes.")
    ] = None,
    models: Annotated[bool, typer.Option(help="Also score fitted multi-click models.")] = True,
    report: ReportOption = None,
    seed: SeedOption = 0,
    as_json: JsonFlag = False,
) -> None:
    """Test five explanations of position bias on adjacent flips.

    Example: clickwise flips clicks.parquet --report flips.html
    """
    import clickwise

    check_report(report)
    with working():
        clicks = clickwise.read_log(log, **reading)
        study = clickwise.flips(clicks, min_pages=min_pages, smoothing=smoothing, models=models, seed=seed)
        if report:
            from clickwise.report.flips import flips_section

            write_study(report, flips_section(study), log)
    warn_about(clicks.audit)
    if as_json:
        print_json(study.summary())
        return
    print(study.conclusion)
    if study.best is None:
        return
    print(f"\nHeld-out cross-entropy in bits; the best possible is {study.best_possible:.4f}.")
    print(f"The difference is from {study.best}, with its 90% interval.\n")
    print_table(study.hypotheses.to_dicts())
    if study.model_experiments:
        print(
            f"\nClick models, fitted on other pages and scored on {study.model_experiments:,} experiments:\n"
        )
        print_table(study.models.to_dicts())
    print("\nBy the upper rank of the flip:\n")
    print_table(study.by_rank.to_dicts())

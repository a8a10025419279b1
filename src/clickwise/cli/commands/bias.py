"""`clickwise bias` and `clickwise plan`."""

from pathlib import Path
from typing import Annotated

import typer

from clickwise.cli.log_options import LogArgument, ReadOptions, reads_log, warn_about
from clickwise.cli.output import JsonFlag, SeedOption, print_json, print_table, printable, working
from clickwise.cli.scale_options import MemoryOption
from clickwise.cli.study_options import ReportOption, check_report, write_study

app = typer.Typer()

_PRINTED_POSITIONS = 50


@app.command()
@reads_log
def bias(
    log: LogArgument,
    reading: ReadOptions,
    estimator: Annotated[
        str, typer.Option(metavar="NAME", help="auto, pivot, adjacent-chain or all-pairs.")
    ] = "auto",
    report: ReportOption = None,
    memory: MemoryOption = None,
    seed: SeedOption = 0,
    as_json: JsonFlag = False,
) -> None:
    """Measure how often each position is looked at.

    Example: clickwise bias clicks.parquet
    """
    import clickwise

    check_report(report)
    with working():
        clicks = clickwise.open_log(log, memory, **reading)
        study = clickwise.bias(clicks, estimator=estimator, seed=seed)
        if report:
            from clickwise.report.bias import bias_section

            write_study(report, bias_section(study), log)
    warn_about(clicks.audit)
    if as_json:
        print_json(study.summary())
        return
    for name, curve in study.curves.items():
        print(f"Layout {printable(name)}: " * (len(study.curves) > 1) + curve.reason + "\n")
        rows = study.table.filter(layout=name).drop("layout").head(_PRINTED_POSITIONS).to_dicts()
        # Where the log measures nothing, only the plausible range is worth printing.
        for row in rows:
            row["examination"] = row["examination"] if row.pop("measured") else None
        print_table(rows)
        more = " --json gives the deeper positions." * (len(curve.positions) > len(rows))
        print(f"\nPosition 1 is 1.0. low and high bound the curve at 90%.{more}\n")


@app.command()
@reads_log
def plan(
    reading: ReadOptions,
    log: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[LOG]", help="A click log, for its click rates and traffic."),
    ] = None,
    kind: Annotated[str, typer.Option(metavar="shuffle|flip", help="What to do to a page.")] = "shuffle",
    depth: Annotated[int, typer.Option(help="How many top positions take part.")] = 10,
    share: Annotated[float, typer.Option(help="The share of pages to randomise.")] = 0.05,
    precision: Annotated[float, typer.Option(help="0.1 asks for the curve within 10% of its value.")] = 0.1,
    click_rate: Annotated[
        float | None, typer.Option(help="Of position 1, without a log. [default: 0.3]")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Say how many pages a position-bias experiment needs.

    Example: clickwise plan clicks.parquet --kind flip --depth 5
    """
    import clickwise

    with working():
        found = clickwise.plan(
            log or None,
            kind=kind,
            depth=depth,
            share=share,
            precision=precision,
            click_rate=click_rate,
            **reading,
        )
    if as_json:
        print_json(found.summary())
        return
    action = "Shuffle" if kind == "shuffle" else "Flip neighbours in"
    days = "" if found.days is None else f", or {found.days:,.1f} days of this log's traffic"
    print(
        f"{action} the top {found.depth} on {found.randomized_pages:,} pages "
        f"to get the curve within {100 * precision:g}%."
    )
    print(f"At {100 * share:g}% of traffic that takes {found.pages:,} pages{days}.")
    print(f"Expect about {found.clicks_lost:.1%} fewer clicks on the randomised pages.")

"""`clickwise fit`, `predict` and `compare`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from clickwise.cli.log_options import LogArgument, ReadOptions, reads_log, warn_about
from clickwise.cli.output import JsonFlag, SeedOption, print_json, print_table, printable, warn, working
from clickwise.cli.scale_options import MemoryOption, SparkOption, on_spark
from clickwise.errors import InputError

app = typer.Typer()

_NAMES = "gctr, rctr, dctr, blind, pbm, logistic, cascade, dcm, sdbn, dbn, ccm, ubm, mixture, boosted"
CountingFlag = Annotated[
    bool, typer.Option("--counting", help="Fit dcm and sdbn by counting, not by maximum likelihood.")
]
PriorOption = Annotated[
    tuple[float, float] | None,
    typer.Option(metavar="ALPHA BETA", help="A fixed Beta prior in place of learned ones; 0 0 for none."),
]


@app.command()
@reads_log
def fit(
    log: LogArgument,
    out: Annotated[Path, typer.Option("--out", "-o", metavar="MODEL", help="The model file to write.")],
    model: Annotated[
        str, typer.Option(metavar="NAME", help=f"auto, which chooses on held-out pages, or: {_NAMES}.")
    ] = "auto",
    counting: CountingFlag = False,
    prior: PriorOption = None,
    update: Annotated[
        Path | None,
        typer.Option(metavar="MODEL", help="Add LOG's new pages to this model from an earlier fit."),
    ] = None,
    memory: MemoryOption = None,
    spark: SparkOption = None,
    seed: SeedOption = 0,
    as_json: JsonFlag = False,
    *,
    reading: ReadOptions,
) -> None:
    """Fit one click model.

    Example: clickwise fit clicks.csv --model dbn -o dbn.clickwise
    """
    from clickwise.pipeline import fitting, updating
    from clickwise.pipeline.outputs import check_output

    check_output(out, log)
    settings = {name: value for name, value in {"counting": counting, "prior": prior}.items() if value}
    chosen = fitting.named_model(model, seed, **settings)
    earlier = update and updating.updatable(update)
    if earlier and (settings or model not in ("auto", earlier.click_model.name)):
        raise InputError(
            "An update keeps its model's kind and settings. Leave out --model, --counting and --prior."
        )
    reading = earlier.reading(**reading) if earlier else reading
    with working(), on_spark(log, spark, memory, reading) as source:
        clicks = fitting.open_to_fit(source, memory, **reading)
        if earlier:
            fitted = updating.update(earlier, clicks, **reading)
        else:
            fitted = fitting.fit(clicks, chosen or model, seed=seed)
        audit, read, clicked = clicks.audit, clicks.n_pages, clicks.n_clicks
        pages = fitted.trained_on.pages - (earlier.trained_on.pages if earlier else 0)
        # Writing a large model needs the memory that these hold.
        del clicks, earlier
        fitted.save(out)
    warn_about(audit)
    if not clicked:
        warn("The log has no clicks, so the model predicts almost none.")
    if pages < read:
        warn(f"Left out {read - pages:,} pages that the model had learned from already.")
    name, parameters = fitted.click_model.name, fitted.click_model.parameters()
    if as_json:
        print_json({"model": name, "parameters": parameters, "pages": pages, "file": out})
        return
    print(f"{'Updated' if update else 'Fitted'} {name} on {pages:,} pages, and wrote {printable(str(out))}.")
    for parameter, value in parameters.items():
        print(f"{parameter}: {_brief(value)}")


@app.command()
@reads_log
def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A model from fit or learn.")],
    log: LogArgument,
    out: Annotated[
        Path | None, typer.Option("--out", "-o", metavar="FILE", help="Write the log with the predictions.")
    ] = None,
    as_json: JsonFlag = False,
    *,
    reading: ReadOptions,
) -> None:
    """Predict a log's clicks: add p_click and p_click_given_above.

    Example: clickwise predict dbn.clickwise later.csv -o predicted.csv
    """
    from clickwise.data.write import check_table_path, write_table
    from clickwise.pipeline import fitting
    from clickwise.pipeline.outputs import check_output

    if out:
        check_table_path(out)
        check_output(out, [model, *log])
    with working():
        prediction = fitting.predict(model, log, **reading)
        if out:
            write_table(prediction.table, out, exact=True)
    warn_about(prediction.log.audit)
    if known := prediction.trained_pages:
        warn(f"The model learned from {known:,} of these pages, so they flatter its scores.")
    result = {
        "pages": prediction.log.n_pages,
        "trained_pages": known,
        "log_likelihood": prediction.log_likelihood,
        "perplexity": prediction.perplexity,
    }
    if as_json:
        print_json(result)
    else:
        print_table([result])


@app.command()
@reads_log
def compare(
    log: LogArgument,
    test: Annotated[
        list[Path] | None, typer.Option(metavar="LOG", help="Score on this log, and fit on all of LOG.")
    ] = None,
    model: Annotated[
        list[str] | None,
        typer.Option("--model", "--models", metavar="NAME,...", help=f"Only these of: auto, {_NAMES}."),
    ] = None,
    test_share: Annotated[
        float, typer.Option(metavar="X", help="The share to hold out without --test.")
    ] = 0.25,
    counting: CountingFlag = False,
    prior: PriorOption = None,
    seen_queries_only: Annotated[
        bool, typer.Option("--seen-queries-only", help="Score only queries that occur in training.")
    ] = False,
    seed: SeedOption = 0,
    as_json: JsonFlag = False,
    *,
    reading: ReadOptions,
) -> None:
    """Compare the click models on held-out pages.

    Example: clickwise compare train.csv --test test.csv
    """
    from clickwise.data.read import read_log
    from clickwise.pipeline import fitting

    with working():
        logs = [read_log(source, **reading) for source in (log, test) if source]
        comparison = fitting.compare(
            *logs,
            models=[name.strip() for names in model or () for name in names.split(",")],
            test_share=test_share,
            counting=counting,
            prior=prior,
            seen_queries_only=seen_queries_only,
            seed=seed,
        )
    for each in logs:
        warn_about(each.audit)
    if as_json:
        print_json({name: _rows(value) for name, value in vars(comparison).items()})
        return
    print(f"Split: {comparison.split}.")
    print(f"Fitted on {comparison.train_pages:,} pages and scored on {comparison.test_pages:,}.\n")
    print_table(comparison.models.to_dicts())
    print(f"\nBest: {comparison.best}. low and high bound each difference from it at 90%.")
    for why in dict.fromkeys(comparison.skipped.values()):
        print(f"Skipped {', '.join(name for name, own in comparison.skipped.items() if own == why)}: {why}.")


def _rows(value: Any) -> Any:
    return value.to_dicts() if hasattr(value, "to_dicts") else value


def _brief(value: Any, most: int = 12) -> str:
    if isinstance(value, dict):
        return "; ".join(f"{printable(str(name))} {_brief(part)}" for name, part in value.items())
    if not isinstance(value, list):
        return f"{value:.3f}" if isinstance(value, float) else str(value)
    if value and isinstance(value[0], list | dict):
        return "a table, which --json prints"
    return " ".join(map(_brief, value[:most])) + " ..." * (len(value) > most)

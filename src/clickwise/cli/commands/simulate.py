"""`clickwise simulate`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from clickwise.cli.log_options import ColumnOption, column_names
from clickwise.cli.output import JsonFlag, SeedOption, print_json, printable, working
from clickwise.errors import InputError

app = typer.Typer()


def _setting(text: str, metavar: str = "N") -> Any:
    return typer.Option(help=text, metavar=metavar)


@app.command()
def simulate(
    out: Annotated[
        Path, typer.Option("--out", "-o", metavar="FILE", help="The log; its name sets the format.")
    ] = Path("simulated.parquet"),
    truth: Annotated[Path | None, _setting("Also write each document's true attractiveness.", "FILE")] = None,
    pages: Annotated[int | None, _setting("How many pages; 10,000 by default.")] = None,
    queries: Annotated[int | None, _setting("How many queries; 200 by default.")] = None,
    behaviour: Annotated[
        str | None, _setting("How users read: pbm (default), cascade, dbn, ubm, mixture and more.", "NAME")
    ] = None,
    page_length: Annotated[int | None, _setting("Results per page; 10 by default.")] = None,
    candidates: Annotated[int | None, _setting("Documents per query that compete for the slots.")] = None,
    zipf: Annotated[float | None, _setting("Skew of the queries' traffic; 0 is even.", "X")] = None,
    ranker_error: Annotated[float | None, _setting("The engine's lasting error, in log-odds.", "X")] = None,
    ranker_noise: Annotated[float | None, _setting("Its error per page; 0 fixes the order.", "X")] = None,
    bias: Annotated[float | None, _setting("Position k is looked at with chance 1/k^X.", "X")] = None,
    layout: Annotated[
        list[str] | None, _setting("A layout, and the power of its curve. Repeatable.", "NAME=X")
    ] = None,
    flip_share: Annotated[float | None, _setting("Share of pages with two neighbours flipped.", "X")] = None,
    shuffle_share: Annotated[float | None, _setting("Share of pages that are shuffled.", "X")] = None,
    shuffle_top: Annotated[int | None, _setting("Shuffle only this many results.")] = None,
    days: Annotated[float | None, _setting("Add times, spread over this many days.", "X")] = None,
    users: Annotated[int | None, _setting("Add this many users.")] = None,
    dwell: Annotated[bool, typer.Option("--dwell", help="Add dwell times.")] = False,
    conversions: Annotated[bool, typer.Option("--conversions", help="Add conversions.")] = False,
    column: ColumnOption = None,
    seed: SeedOption = 0,
    as_json: JsonFlag = False,
) -> None:
    """Write a simulated click log whose truth is known.

    Example: clickwise simulate -o clicks.csv --behaviour dbn --truth truth.csv
    """
    from clickwise.data.columns import under_own_names
    from clickwise.data.write import check_table_path, write_table
    from clickwise.simulation import site

    settings: dict[str, Any] = {
        "pages": pages,
        "queries": queries,
        "behaviour": behaviour,
        "page_length": page_length,
        "candidates": candidates,
        "zipf": zipf,
        "ranker_error": ranker_error,
        "ranker_noise": ranker_noise,
        "bias": bias,
        "layouts": dict(map(_layout, layout)) if layout else None,
        "flip_share": flip_share,
        "shuffle_share": shuffle_share,
        "shuffle_top": shuffle_top,
        "days": days,
        "users": users,
        "dwell": dwell or None,
        "conversions": conversions or None,
    }
    given = {name: value for name, value in settings.items() if value is not None}
    files = {name: path for name, path in {"log": out, "truth": truth}.items() if path}
    if len({path.resolve() for path in files.values()}) < len(files):
        raise InputError("Two outputs have the same path. Give each a file of its own.")
    for path in files.values():
        check_table_path(path)
    with working():
        simulation = site.simulate(**given, seed=seed)
        tables = {"log": simulation.table, "truth": simulation.truth}
        for name, path in files.items():
            write_table(under_own_names(tables[name], column_names(column)), path)
    table = simulation.table
    counts = {
        "pages": table["page"].n_unique(),
        "queries": table["query"].n_unique(),
        "clicks": int(table["click"].sum()),
    }
    if as_json:
        print_json({"simulated": True, **counts, "examination": simulation.examination, "files": files})
    else:
        summary = ", ".join(f"{count:,} {name}" for name, count in counts.items())
        print(f"Wrote a simulated log to {printable(str(out))}: {summary}.")


def _layout(text: str) -> tuple[str, float]:
    name, _, power = text.partition("=")
    try:
        return name, float(power)
    except ValueError:
        raise InputError(f"--layout takes a name and a power, such as mobile=1.5, not {text!r}.") from None

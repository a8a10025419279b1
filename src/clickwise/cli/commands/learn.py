"""`clickwise learn` and `demo`."""

import tempfile
import textwrap
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from clickwise.cli.log_options import LogArgument, ReadOptions, reads_log, warn_about
from clickwise.cli.output import JsonFlag, SeedOption, print_json, printable, warn, working
from clickwise.cli.scale_options import MemoryOption, SparkOption, on_spark
from clickwise.errors import import_extra
from clickwise.ranking.names import RANKER_NAMES, parse_aspects

if TYPE_CHECKING:
    from clickwise.pipeline.learning import Learned

app = typer.Typer()

FolderOption = Annotated[Path, typer.Option("--out", "-o", metavar="DIR", help="The folder for the results.")]
_EXAMPLES = 6


@app.command()
@reads_log
def learn(
    log: LogArgument,
    out: FolderOption,
    docs: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="Documents: doc, and any of their fields.")
    ] = None,
    history: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="What each user has read: user, doc, time.")
    ] = None,
    labels: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="Relevance labels to compare the rankers on.")
    ] = None,
    ranker: Annotated[str, typer.Option(metavar="NAME", help=f"One of: {', '.join(RANKER_NAMES)}.")] = "auto",
    click_model: Annotated[
        str, typer.Option("--click-model", "--model", metavar="NAME", help="The model that predicts clicks.")
    ] = "auto",
    feature: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Use a column of the log as a feature. Repeatable."),
    ] = None,
    aspect: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=FIELD,...", help="An aspect of your own, with its fields. Repeatable."),
    ] = None,
    learn_from: Annotated[
        str, typer.Option(metavar="clicks|labels", help="What the rankers learn from.")
    ] = "clicks",
    memory: MemoryOption = None,
    spark: SparkOption = None,
    seed: SeedOption = 0,
    as_json: JsonFlag = False,
    *,
    reading: ReadOptions,
) -> None:
    """Turn a click log into judgments, a report and a model.

    Example: clickwise learn clicks.csv -o out
    """
    from clickwise.pipeline import learning

    with working(), on_spark(log, spark, memory, reading) as source:
        learned = learning.learn(
            source,
            out,
            documents=docs or None,
            history=history or None,
            labels=labels or None,
            click_model=click_model,
            ranker=ranker,
            features=feature or (),
            aspects=parse_aspects(aspect),
            learn_from=learn_from,
            memory=memory,
            seed=seed,
            **reading,
        )
    warn_about(learned.clicks.health.audit)
    _print(learned, out, as_json)


@app.command()
def demo(
    out: FolderOption = Path("clickwise-demo"),
    serve: Annotated[
        bool, typer.Option("--serve", help="Then search the site in a browser, ranked by the model.")
    ] = False,
    port: Annotated[int, typer.Option(min=0, max=65_535, help="The port for --serve.")] = 8000,
    seed: SeedOption = 0,
    as_json: JsonFlag = False,
) -> None:
    """Learn from a simulated news site, to see what clickwise does."""
    if serve:
        import_extra("litestar", "server")
    from clickwise.pipeline import learning_demo

    with working():
        learned = learning_demo.demo(out, seed=seed)
    _print(learned, out, as_json)
    if serve:
        _serve_demo(out, port)


def _serve_demo(out: Path, port: int) -> None:
    from clickwise.data.read import read_log
    from clickwise.pipeline.learning_demo import DOCUMENTS_FILE, LOG_FILE
    from clickwise.pipeline.model import MODEL_FILE
    from clickwise.server.run import serve
    from clickwise.text.index import build_index

    # What people searched for most in the last hours is where stories are breaking.
    latest = read_log(out / LOG_FILE).pages["query"].tail(500)
    examples = [query for query, _ in Counter(latest).most_common(_EXAMPLES)]
    with tempfile.TemporaryDirectory(prefix="clickwise-") as folder:
        build_index(out / DOCUMENTS_FILE, Path(folder, "index"))
        serve(
            model=out / MODEL_FILE,
            engine=Path(folder, "index"),
            store=Path(folder, "store"),
            port=port,
            open_browser=True,
            simulated=True,
            examples=examples,
        )


def _print(learned: "Learned", out: Path, as_json: bool) -> None:
    from clickwise.pipeline.learning import FILES, REPORT_FILE

    if as_json:
        for finding in learned.findings:
            if finding.tone == "stop":
                warn(finding.headline)
        print_json(learned.summary() | {"files": [out / name for name in FILES]})
        return
    print(f"{'Simulated data: ' * learned.simulated}{learned.subtitle}\n")
    for finding in learned.findings:
        mark = "! " if finding.tone in ("stop", "warn") else "- "
        text = finding.headline + f" {finding.detail}" * (finding.tone == "stop")
        print(textwrap.fill(printable(text), 100, initial_indent=mark, subsequent_indent="  "))
    print(f"\nWrote {', '.join(FILES)} in {printable(str(out))}.")
    print(f"Open {(out / REPORT_FILE).resolve().as_uri()}", flush=True)

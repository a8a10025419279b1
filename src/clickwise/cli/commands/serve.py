import logging
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from clickwise.cli.log_options import ColumnOption, column_names
from clickwise.cli.output import JsonFlag, print_json, printable, warn
from clickwise.server.settings import Settings

app = typer.Typer()


class _ToTerminal(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno > logging.INFO else ""
        # The log may be on the disk that is full.
        with suppress(OSError):
            print(prefix + "\n".join(map(printable, self.format(record).split("\n"))), file=sys.stderr)


@app.command()
def serve(
    model: Annotated[
        Path | None, Option(help="A model, taken up again whenever it changes. [default: STORE/learned]")
    ] = None,
    engine: Annotated[
        str | None, Option(metavar="URL_OR_DIR", help="An index's folder, or the URL of a search engine.")
    ] = None,
    store: Annotated[Path, Option(help="The folder to log pages and clicks in.")] = Path(Settings.store),
    port: Annotated[int, Option(help="0 takes a free one.")] = Settings.port,
    host: Annotated[str, Option(help="Any but a loopback address needs a token.")] = Settings.host,
    token: Annotated[
        str | None, Option(envvar="CLICKWISE_TOKEN", help="What clients must send as a bearer token.")
    ] = None,
    allow_host: Annotated[list[str] | None, Option(help="A name that the service is reached by.")] = None,
    allow_origin: Annotated[list[str] | None, Option(help="A site whose pages may send clicks.")] = None,
    profile: Annotated[Path | None, Option(help="Re-rank for the person whose profile this is.")] = None,
    engine_config: Annotated[Path | None, Option(help="JSON with a query template and fields.")] = None,
    column: ColumnOption = None,
    engine_timeout: Annotated[
        float, Option(help="Seconds to wait for the engine.")
    ] = Settings.engine_timeout,
    depth: Annotated[int, Option(help="How many of the engine's results to re-rank.")] = Settings.depth,
    flips: Annotated[float, Option(help="The share of pages that may get two neighbours swapped.")] = 0.0,
    shuffle: Annotated[float, Option(help="The share of pages that get their top shuffled.")] = 0.0,
    shuffle_depth: Annotated[int, Option(help="How many results to shuffle.")] = Settings.shuffle_depth,
    interleave: Annotated[float, Option(help="The share of pages that mix the model with a rival.")] = 0.0,
    rival: Annotated[Path | None, Option(help="The model to interleave with. [default: the engine]")] = None,
    keep_days: Annotated[float | None, Option(help="Delete older events. [default: keep all]")] = None,
    seed: Annotated[int | None, Option(min=0, help="Makes the experiments repeatable.")] = None,
    open_browser: Annotated[bool, Option("--open", help="Open the search page.")] = False,
    json: JsonFlag = False,
) -> None:
    """Run the re-ranking service and the search page.

    Example: clickwise serve --model out/model.clickwise --engine http://localhost:9200/products
    """
    from clickwise.engines.config import with_columns
    from clickwise.server import run

    if column and not engine:
        warn("--column names the fields of an engine's documents, so without --engine it has no effect.")
    config = with_columns(engine_config, column_names(column))

    def ready(url: str) -> None:
        print(f"Listening on {url} and logging to {store}. Press Ctrl-C to stop.", file=sys.stderr)
        if json:
            print_json({"url": url, "store": str(store)})
            sys.stdout.flush()

    log = logging.getLogger("clickwise")
    log.handlers, log.level = [_ToTerminal()], logging.INFO
    run.serve(
        model=model, engine=engine, store=store, port=port, host=host, token=token, profile=profile,
        allow_hosts=allow_host or (), allow_origins=allow_origin or (), engine_config=config,
        engine_timeout=engine_timeout, depth=depth, flips=flips, shuffle=shuffle, shuffle_depth=shuffle_depth,
        interleave=interleave, rival=rival, keep_days=keep_days, seed=seed, open_browser=open_browser,
        ready=ready,
    )  # fmt: skip

"""`clickwise search`."""

import os
import shutil
import sys
import textwrap
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from clickwise.cli.log_options import ColumnOption, column_names
from clickwise.cli.output import JsonFlag, print_json, printable, warn
from clickwise.errors import InputError

app = typer.Typer()


@app.command()
def search(
    query: Annotated[list[str], typer.Argument(metavar="QUERY", help="What to search for.")],
    engine: Annotated[
        str | None,
        typer.Option(
            "--engine",
            "--index",
            metavar="URL_OR_DIR",
            help="A folder from `clickwise index`, or the URL of OpenSearch, Elasticsearch, Solr or SearXNG. "
            "By default $CLICKWISE_ENGINE, or else the one index in this folder.",
        ),
    ] = None,
    model: Annotated[
        Path | None, typer.Option("--model", metavar="MODEL", help="What `learn` or `fit` wrote.")
    ] = None,
    user: Annotated[
        str | None, typer.Option(metavar="ID", help="Who searches, among the model's users.")
    ] = None,
    profile: Annotated[
        Path | None, typer.Option(metavar="DIR", help="By default your own, if you have one.")
    ] = None,
    no_profile: Annotated[bool, typer.Option("--no-profile", help="Use no profile.")] = False,
    strength: Annotated[
        float | None, typer.Option(min=0, max=2, help="How personal: 0 is off, 1 the default, 2 full.")
    ] = None,
    expand: Annotated[
        bool, typer.Option("--expand", help="Offer words from the profile to send in a second query.")
    ] = False,
    yes: Annotated[
        bool, typer.Option("--yes", help="With --expand: show the words, and send them without asking.")
    ] = False,
    published: Annotated[
        bool, typer.Option("--published", help="Use the published scorer, not the default blend.")
    ] = False,
    axis: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=VALUE",
            help="Set an axis of the published scorer, such as matching=world. Repeatable.",
        ),
    ] = None,
    limit: Annotated[int, typer.Option("--limit", "-n", min=1, help="How many results to show.")] = 10,
    language: Annotated[
        str | None, typer.Option(metavar="TAG", help="Only results in this language.")
    ] = None,
    time_range: Annotated[
        str | None, typer.Option(metavar="day|week|month|year", help="Only results this recent.")
    ] = None,
    engine_config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The engine's query template and fields.")
    ] = None,
    column: ColumnOption = None,
    timeout: Annotated[float, typer.Option(metavar="SECONDS", help="How long to wait for the engine.")] = 5.0,
    as_json: JsonFlag = False,
) -> None:
    """Search any engine, and re-rank its results on this computer. The engine sees only the query as typed.

    Example: clickwise search "jaguar" --engine index --profile me
    """
    from clickwise.engines.config import with_columns
    from clickwise.engines.embedded import index_in
    from clickwise.pipeline.personal_search import search as run_search

    engine = engine or os.environ.get("CLICKWISE_ENGINE") or str(index_in(Path()))
    if no_profile and profile:
        raise InputError("Give --profile or --no-profile, not both.")
    found = run_search(
        " ".join(query),
        engine,
        model=model,
        profile=None if no_profile else profile or _own_profile(),
        user=user,
        limit=limit,
        strength=strength,
        published=_setting(axis or []) if published or axis else None,
        expand=(lambda words: _agrees(words, yes)) if expand else None,
        language=language,
        time_range=time_range,
        engine_config=with_columns(engine_config, column_names(column)),
        timeout=timeout,
    )
    for message in found.warnings:
        warn(message)
    if expand and not found.offered:
        warn("The profile has no words to add to this query.")
    if as_json:
        dated = [
            each | {"published": each["published"] and each["published"].isoformat()}
            for each in found.results
        ]
        print_json(asdict(found) | {"results": dated})
        return
    for result in found.results:
        _print_result(result)
    if not found.results:
        print("No results.")
    if found.blocked:
        print(f"Left out, as from blocked sites: {found.blocked}")


def _own_profile() -> Path | None:
    from clickwise.personal.profile import Profile, default_profile_folder

    return default_profile_folder() if Profile.exists() else None


def _setting(assignments: list[str]) -> Any:
    from clickwise.personal.published import Published

    return Published.parse(assignments)


def _agrees(words: list[str], yes: bool) -> bool:
    print(f"Words from your profile to add to the query: {' '.join(words)}", file=sys.stderr, flush=True)
    if not yes and not sys.stdin.isatty():
        warn("They were not sent. Add --yes to send them.")
        return False
    return yes or typer.confirm("Send them to the engine?", err=True)


def _print_result(result: dict[str, Any]) -> None:
    moved = result["engine_rank"] - result["rank"]
    movement = f"  ({'up' if moved > 0 else 'down'} {abs(moved)})" if moved else ""
    date = f"{result['published']:%Y-%m-%d}" if result["published"] else ""
    print(f"{result['rank']:>2}. {printable(result['title'] or result['doc'])}{movement}")
    width = max(min(shutil.get_terminal_size().columns, 100), 30)
    print(f"    {printable(result['url'] or result['doc'])}  {date}".rstrip())
    for text, lead in (
        (result["snippet"], "    "),
        (result["reason"] and result["reason"]["text"], "    Why: "),
    ):
        if text:
            print(textwrap.fill(printable(text), width, initial_indent=lead, subsequent_indent="    "))
    print()

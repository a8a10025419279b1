from pathlib import Path
from typing import Annotated, Any

import typer

from clickwise.cli.output import JsonFlag, print_json, print_table

app = typer.Typer()
commands = typer.Typer(no_args_is_help=True, help="Look after the service's store, also while it runs.")
app.add_typer(commands, name="store")

StoreArgument = Annotated[Path, typer.Argument(help="The store's folder.")]


@commands.command()
def info(store: StoreArgument, json: JsonFlag = False) -> None:
    """Say what a store holds."""
    from clickwise.data.store_upkeep import describe_store

    found = describe_store(store)
    if json:
        return print_json(found)
    models = found.pop("models")
    print_table([found])
    print()
    return print_table(models)


@commands.command()
def expire(
    store: StoreArgument,
    keep_days: Annotated[float, typer.Option(help="Pages older than this go, with their clicks.")],
    json: JsonFlag = False,
) -> None:
    """Delete old events.

    Example: clickwise store expire clickwise-store --keep-days 90
    """
    from clickwise.data.store_upkeep import expire_events

    _report(expire_events(store, keep_days), json)


@commands.command()
def erase(
    store: StoreArgument,
    user: Annotated[list[str], typer.Option(help="A user to erase. Repeatable.")],
    model: Annotated[list[Path] | None, typer.Option(help="Another model file to erase them from.")] = None,
    json: JsonFlag = False,
) -> None:
    """Erase users from a store and from the models that it serves.

    Example: clickwise store erase clickwise-store --user u17
    """
    from clickwise.server.erasure import erase_users

    _report(erase_users(store, user, models=model or ()), json)


def _report(deleted: dict[str, Any], json: bool) -> None:
    if json:
        print_json(deleted)
        return
    counts = ", ".join(f"{deleted[name]:,} {name}" for name in ("pages", "clicks", "votes", "documents"))
    print(f"Deleted {counts}.")
    for file in deleted.get("models", ()):
        print(f"Rewrote {file}.")

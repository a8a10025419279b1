from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from clickwise.cli.log_options import assignments
from clickwise.cli.output import JsonFlag, print_json, print_table, printable, warn, working
from clickwise.errors import InputError

if TYPE_CHECKING:
    from clickwise.personal.profile import Profile

commands = typer.Typer(no_args_is_help=True, help="Keep a private index of what you have read and written.")
app = typer.Typer()
app.add_typer(commands, name="profile")

_PROBLEMS_SHOWN = 20

Folder = Annotated[
    Path | None,
    typer.Option(
        "--profile",
        metavar="DIR",
        help="The profile. Default: $CLICKWISE_PROFILE, else ~/.local/share/clickwise/profile.",
    ),
]
Words = Annotated[
    str, typer.Option("--text", metavar="TEXT", help="What it is about, if the profile does not have it.")
]
Rated = Annotated[str, typer.Argument(metavar="DOC", help="A URL or a document's id.")]
Undo = Annotated[bool, typer.Option("--undo", help="Take it back.")]


def _open(folder: Path | None, **options: Any) -> "Profile":
    from clickwise.personal.profile import Profile

    return Profile(folder, **options)


@commands.command()
def add(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="PATH", help="A folder, document, mailbox, browser file or table. None: update all."
        ),
    ] = None,
    folder: Folder = None,
    browser: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="firefox, chrome, chromium, edge, brave or safari."),
    ] = None,
    queries: Annotated[
        bool, typer.Option("--queries", help="Read each line of the files as a past query.")
    ] = False,
    column: Annotated[
        list[str] | None,
        typer.Option(metavar="OURS=YOURS", help="Map a table's column, such as text=body. Repeatable."),
    ] = None,
    hidden: Annotated[bool, typer.Option("--hidden", help="Read hidden files and folders too.")] = False,
    download: Annotated[
        bool,
        typer.Option("--download", help="Download the text of visited pages. Their sites see the requests."),
    ] = False,
    download_private: Annotated[
        bool, typer.Option("--download-private", help="Download from this computer and private networks too.")
    ] = False,
    language: Annotated[
        str | None, typer.Option(metavar="NAME", help="The stemmer of a new profile. Detected by default.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Add sources, or read what changed in them.

    Example: clickwise profile add ~/Documents --browser firefox
    """
    from clickwise.personal.profile import existing_paths

    given, columns = existing_paths(paths or ()), assignments("--column", "OURS=YOURS", column or [])
    if browser:
        from clickwise.personal.sources.browsers import browser_files

        given += [file for name in browser for file in browser_files(name)]
    with _open(folder, create=bool(given), language=language) as profile, working():
        report = profile.add(
            *given,
            hidden=hidden,
            queries=queries,
            columns=columns,
            download=download,
            download_private=download_private,
        )
        total = profile.sources()["documents"].sum()
    if given and all(str(path) in report.problems for path in given):
        raise InputError(
            printable(" ".join(f"Cannot read {path}: {report.problems[str(path)]}" for path in given))
        )
    for place, why in list(report.problems.items())[:_PROBLEMS_SHOWN]:
        warn(f"Skipped {place}: {why}")
    if len(report.problems) > _PROBLEMS_SHOWN:
        warn(f"{len(report.problems) - _PROBLEMS_SHOWN:,} more could not be read. --json lists them all.")
    if report.skipped["forgotten"] and not (report.added or report.updated or report.unchanged):
        warn(
            "You asked to forget this. To let it in again, repeat that `profile forget` command with --undo."
        )
    if as_json:
        print_json({"profile": str(profile.folder), "documents": total, **vars(report)})
        return
    for label, counts in (("Found", report.found), ("Left out", report.skipped)):
        if +counts:
            print(f"{label}: " + "; ".join(f"{name} {count:,}" for name, count in (+counts).items()))
    downloaded = f", downloaded {report.downloaded:,}" if download or download_private else ""
    print(
        f"Added {report.added:,}, updated {report.updated:,}, removed {report.removed:,}, "
        f"unchanged {report.unchanged:,}{downloaded}. "
        f"{printable(str(profile.folder))} holds {total:,} documents."
    )


@commands.command("list")
def list_profile(
    folder: Folder = None,
    documents: Annotated[bool, typer.Option("--documents", help="List each document, newest first.")] = False,
    match: Annotated[
        str | None, typer.Option(metavar="TEXT", help="List the documents with this in their id or title.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Show the profile's sources, or its documents."""
    with _open(folder) as profile:
        sources, rules, language = profile.sources(), profile.site_rules(), profile.language
        level = profile.strength
        items = profile.documents(match).to_dicts() if documents or match else None
    total = sources["documents"].sum()
    if as_json:
        summary = {
            "profile": str(profile.folder),
            "language": language,
            "documents": total,
            "strength": level,
            "site_rules": rules,
        }
        print_json(summary | {"sources": sources.to_dicts()} | ({} if items is None else {"items": items}))
    elif items is not None:
        print_table(
            [
                {
                    "kind": item["kind"],
                    "time": _local(item["time"]),
                    "title": item["title"][:50],
                    "doc": item["doc"],
                }
                for item in items
            ]
        )
    else:
        name = printable(str(profile.folder))
        print(f"{name} holds {total:,} documents, stemmed as {language}. The strength is {level:g}.")
        print_table([row | {"updated": _local(row["updated"])} for row in sources.to_dicts()])
        print_table([{"site": site, "rule": rule} for site, rule in rules.items()])


def _local(time: Any) -> str | None:
    return time and f"{time.astimezone():%Y-%m-%d %H:%M}"


@commands.command()
def forget(
    path: Annotated[str | None, typer.Argument(metavar="[PATH]", help="The same as --source.")] = None,
    folder: Folder = None,
    source: Annotated[
        str | None,
        typer.Option(metavar="PATH", help="A source or a folder in one; or queries, clicks or ratings."),
    ] = None,
    site: Annotated[str | None, typer.Option(metavar="HOST", help="A site and its subdomains.")] = None,
    doc: Annotated[
        str | None, typer.Option(metavar="ID", help="A path, URL, message id, query or other id.")
    ] = None,
    since: Annotated[
        str | None, typer.Option(metavar="DATE", help="From this local date or time on.")
    ] = None,
    before: Annotated[
        str | None, typer.Option(metavar="DATE", help="Up to, but not including, this one.")
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="Empty the profile.")] = False,
    undo: Annotated[
        bool, typer.Option("--undo", help="Let imports bring back what these options erased.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Erase what fits all the options given, and keep it from coming back.

    Example: clickwise profile forget --site example.org
    """
    if path is not None and source is not None:
        raise InputError("Give one source at a time, as PATH or as --source.")
    source = source if path is None else path
    selection: dict[str, Any] = {"source": source, "site": site, "doc": doc, "since": since, "before": before}
    if everything and (undo or any(value is not None for value in selection.values())):
        raise InputError("--all empties the whole profile. Give it alone, or leave it out.")
    with _open(folder) as profile:
        if undo:
            if not profile.unforget(**selection):
                raise InputError("Nothing was forgotten with exactly these options.")
            _say({"undone": True}, "The next `clickwise profile add` may bring it back.", as_json)
            return
        report = profile.forget_everything() if everything else profile.forget(**selection)
    if not (report.documents or report.visits or everything):
        warn("Nothing in the profile fits. `clickwise profile list --documents` shows what it holds.")
    more = [(report.visits, "visits to other pages"), (report.site_rules, "site rules")]
    erased = [f"{report.documents:,} documents", *(f"{count:,} {what}" for count, what in more if count)]
    _say(asdict(report), f"Erased {' and '.join(erased)}.", as_json)


@commands.command()
def like(
    doc: Rated, folder: Folder = None, text: Words = "", undo: Undo = False, as_json: JsonFlag = False
) -> None:
    """Ask for more results like this one."""
    _rate("like", doc, folder, text, undo, as_json)


@commands.command()
def dislike(
    doc: Rated, folder: Folder = None, text: Words = "", undo: Undo = False, as_json: JsonFlag = False
) -> None:
    """Ask for fewer results like this one."""
    _rate("dislike", doc, folder, text, undo, as_json)


def _rate(rating: str, doc: str, folder: Path | None, text: str, undo: bool, as_json: bool) -> None:
    with _open(folder, create=not undo) as profile:
        if undo:
            profile.unrate(doc)
        else:
            (profile.like if rating == "like" else profile.dislike)({"doc": doc, "text": text})
    _say(
        {"doc": doc, "rating": None if undo else rating},
        f"{doc}: {'not rated' if undo else rating + 'd'}",
        as_json,
    )


@commands.command()
def site(
    host: Annotated[str, typer.Argument(metavar="HOST", help="A site, such as example.org.")],
    rule: Annotated[str, typer.Argument(metavar="RULE", help="block, lower, raise or normal.")],
    folder: Folder = None,
    as_json: JsonFlag = False,
) -> None:
    """Block, lower or raise a site in your results."""
    with _open(folder, create=True) as profile:
        profile.set_site_rule(host, None if rule == "normal" else rule)
        _say({"site_rules": profile.site_rules()}, f"{host}: {rule}", as_json)


@commands.command()
def strength(
    value: Annotated[float, typer.Argument(metavar="NUMBER", help="0 is off, 1 the default, 2 full.")],
    folder: Folder = None,
    as_json: JsonFlag = False,
) -> None:
    """Set how personal your rankings are."""
    with _open(folder) as profile:
        profile.set_strength(value)
    _say({"strength": value}, f"Strength: {value:g}", as_json)


def _say(result: dict[str, Any], sentence: str, as_json: bool) -> None:
    if as_json:
        print_json(result)
    else:
        print(printable(sentence))

"""Sorts tables of any shape into shown results, searches, actions and summed counts."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import PurePath

import polars as pl

from clickwise.data import events, lists
from clickwise.data.columns import LOG_NAMES, SIDE_NAMES, UNMAPPED, Naming, free_name, missing_column
from clickwise.data.fields import with_fields
from clickwise.data.ledger import ROW, Ledger, Part
from clickwise.data.options import LABEL_FORMATS, ReadOptions
from clickwise.data.pages import NO_ID, who
from clickwise.data.values import as_numbers, as_text, typed
from clickwise.errors import InputError

TEXT_FORMATS = ("csv", "tsv", "xlsx")
_EVENTS, _COUNTS, _SHOWN = "events", "counts", "shown"
_NAME_HINTS = {
    events.IMPRESSION: "impression|shown|result|serp",
    events.CONVERSION: "conversion|purchase|order|cart",
    events.CLICK: "click",
}
_TOTAL = r"(?i)^\s*((grand|sub) ?)?totals?:?\s*$"
_BECOMES = {"doc": "docs", "clicked_docs": "click", "clicked_positions": "click"}
# `--column` also serves the documents and labels, so these need not be in the log.
_NEED_NOT_EXIST = ("title", "text", "url", "published", "label", "rank", "rerank_score")


@dataclass
class Records:
    shown: list[pl.DataFrame] = field(default_factory=list)
    searches: list[pl.DataFrame] = field(default_factory=list)
    """Searches that list no results."""
    actions: list[pl.DataFrame] = field(default_factory=list)
    """Clicks, conversions and ignored events, by `event`."""
    counts: list[pl.DataFrame] = field(default_factory=list)
    row_per_result: bool = True


def sort_out(
    parts: Sequence[Part], naming: Naming, ledger: Ledger, reading: ReadOptions, *, candidates: bool = False
) -> Records:
    for part in parts:
        # A run lists results, so it can stand for candidates.
        if part.format in LABEL_FORMATS and not (candidates and part.format == "trec-run"):
            raise InputError(
                f"{part.name} is in the {part.format} format, which has no 'click' column. Give a click log."
            )
    named = [(part, _named(part, naming, ledger, reading)) for part in parts]
    _check_mapped(named, naming, ledger)
    alike: dict[tuple, list[pl.DataFrame]] = {}
    for (part, frame), role in zip(named, _roles(named, reading, candidates), strict=True):
        # Files of one shape are typed together, so that a date in one can settle those in another.
        alike.setdefault((role, part.format in TEXT_FORMATS, *frame.schema.items()), []).append(frame)
    records = Records()
    for (role, is_text, *_), frames in alike.items():
        frame = pl.concat(frames)
        records.row_per_result &= role in (_SHOWN, events.IMPRESSION) and "docs" not in frame
        if is_text:
            frame = with_fields(frame, [*LOG_NAMES, *naming.extra], ledger, reading, stray=False)
        _file_away(frame, role, records, ledger, reading)
    return records


def _named(part: Part, naming: Naming, ledger: Ledger, reading: ReadOptions) -> pl.DataFrame:
    rows = ledger.enter(part)
    if part.standard and part.format not in ("store", "trec-run"):
        return part.frame.with_columns(rows)
    frame, origin = naming.rename(part.frame, part.name)
    part.unmapped = naming.unmapped(origin)
    if "event" in frame:
        if frame["event"].dtype.is_nested() or ("click" in frame and "event" not in naming.stated):
            own = origin.pop("event")
            frame = frame.rename(
                {"event": free_name("input_event" if own == "event" else own, frame.columns)}
            )
        else:
            meaning, notes = events.interpret(as_text(frame["event"], part.name), reading)
            frame = frame.with_columns(event=meaning)
            for note in notes:
                ledger.note(note)
    guessed = [
        f"'{own}' as {ours}"
        for ours, own in origin.items()
        if own.lower() != ours and ours not in naming.stated
    ]
    if guessed:
        ledger.note(f"Read {', '.join(guessed)}. Use --column to choose otherwise.")
    if not frame.width:
        raise missing_column(part.name, "doc", [])
    frame = frame.with_columns(rows)
    if part.format == "jsonl":
        frame = ledger.drop(frame, pl.all_horizontal(pl.exclude(ROW).is_null()), "unreadable line")
    return lists.with_list_columns(frame, part.name)


def _check_mapped(named: Sequence[tuple[Part, pl.DataFrame]], naming: Naming, ledger: Ledger) -> None:
    part = named[0][0]
    for ours in (*naming.stated, *naming.extra):
        own = naming.stated.get(ours, ours)
        becomes = _BECOMES.get(ours, ours)
        found = any(ours in frame or becomes in frame for _, frame in named)
        as_said = found and not all(ours in each.unmapped for each, _ in named)
        if as_said or own == UNMAPPED or ours in _NEED_NOT_EXIST or not part.frame.height:
            continue
        flag = f"--column {ours}={own}" if ours in naming.stated else "--context or --layout"
        if found and (part.standard or any(ours in names for names in SIDE_NAMES.values())):
            # The name may be meant for a table beside the log, or be a slip.
            ledger.warn(f"{flag} names nothing in the log, so its usual '{ours}' was read.")
            continue
        listed = "" if part.standard else f" (found: {', '.join(map(repr, part.frame.columns[:25]))})"
        raise InputError(f"{flag} names '{own}', but {part.name} has no such column or field{listed}.")


def _roles(named: Sequence[tuple[Part, pl.DataFrame]], reading: ReadOptions, candidates: bool) -> list[str]:
    roles = [_role(part, frame, reading, candidates) for part, frame in named]
    unclear = [at for at, role in enumerate(roles) if role is None]
    hints = [_name_hint(part) for part, _ in named]
    for at in unclear:
        if hints[at] and len(set(hints)) > 1:
            roles[at] = hints[at]
        elif _in_lists(named[at][1]):
            roles[at] = events.IMPRESSION
    if unclear and not {*roles} & {_SHOWN, _EVENTS, events.IMPRESSION}:
        # The largest table must list the results, unless it thins out down the page as clicks do.
        largest = max((named[at][1] for at in unclear), key=lambda frame: ("position" in frame, frame.height))
        for at in unclear if not _favours_the_top(largest) else ():
            roles[at] = roles[at] or (events.IMPRESSION if named[at][1].columns == largest.columns else None)
    roles = [role or events.CLICK for role in roles]
    if not any(part.standard or {"doc", "docs", "clicked_docs"} & {*frame.columns} for part, frame in named):
        raise missing_column(named[0][0].name, "doc", named[0][0].frame.columns)
    has_clicks = {*roles} & {_SHOWN, _EVENTS, _COUNTS, events.CLICK}
    for (part, frame), role in zip(named, roles, strict=True):
        found = part.frame.columns
        if role == events.IMPRESSION and not has_clicks and not candidates:
            hint = (
                " If the clicks are in another file, give both. If every row is a click, give --clicks-only."
            )
            raise missing_column(part.name, "click", found, hint)
        is_list = "docs" in frame or part.standard
        if role in (_SHOWN, events.IMPRESSION) and not ("position" in frame or is_list or candidates):
            raise missing_column(part.name, "position", found)
    return [str(role) for role in roles]


def _role(part: Part, frame: pl.DataFrame, reading: ReadOptions, candidates: bool) -> str | None:
    """What a table's rows are, or None where its columns do not tell impressions from clicks."""
    names = set(frame.columns)
    if not names & {"doc", "docs", "clicked_docs"} and not part.standard:
        is_search = "query" in names and not names & {"click", "position", "event"}
        is_click = (
            "page" in names and names & {"position", "clicked_positions"} and not names & {"click", "event"}
        )
        if not (is_search or is_click):
            raise missing_column(part.name, "doc", part.frame.columns)
    if "event" in names:
        return _EVENTS
    if "docs" in names:
        return _SHOWN if names & {"click", "clicked_docs", "clicked_positions"} else events.IMPRESSION
    if names & {"clicked_docs", "clicked_positions"}:
        return events.CLICK
    if "doc" not in names:
        return events.CLICK if "position" in names else events.SEARCH
    if candidates:
        return events.IMPRESSION
    if "click" in names:
        summed = names & {"impressions", "searches"} or (reading.get("clicks_only") and "page" not in names)
        return _COUNTS if summed or _is_summed(frame) else _SHOWN
    return events.CLICK if reading.get("clicks_only") else None


def _is_summed(frame: pl.DataFrame) -> bool:
    """Click counts with no page behind them, as a "top clicked results" report gives."""
    if {"page", "session", "user"} & {*frame.columns} or frame["click"].dtype.is_nested():
        return False
    clicks = as_numbers(frame["click"].head(1000), "point", "")
    return bool((clicks > 0).all() and (clicks > 1).any())


def _is_total(frame: pl.DataFrame) -> pl.Expr:
    """The row in which a report adds up all the others."""
    names = [name for name in ("query", "doc") if frame.schema.get(name) == pl.String]
    totals = [pl.col(name).str.contains(_TOTAL) for name in names]
    blanks = [total | (pl.col(name).fill_null("") == "") for name, total in zip(names, totals, strict=True)]
    return (
        pl.any_horizontal(totals) & pl.all_horizontal(blanks)
        if "doc" in names
        else pl.repeat(False, pl.len())
    )


def _name_hint(part: Part) -> str | None:
    name = PurePath(part.name).name.rpartition(", sheet ")[2].lower()
    return next((role for role, words in _NAME_HINTS.items() if re.search(words, name)), None)


def _positions(frame: pl.DataFrame) -> pl.DataFrame:
    if "position" not in frame or frame["position"].dtype.is_nested():
        return frame.clear().with_columns(position=pl.lit(0.0))
    sample = frame.head(100_000)
    return sample.with_columns(position=as_numbers(sample["position"], "point", "")).drop_nulls("position")


def _in_lists(frame: pl.DataFrame) -> bool:
    """Whether the rows form whole result lists, as impressions do and clicks do not."""
    frame, position = _positions(frame), pl.col("position")
    if frame.is_empty() or "doc" not in frame:
        return False
    if frame.select((position.diff() == 1).mean() > 0.6).item():
        return True
    keys = ["page"] * ("page" in frame)
    if not keys and (visitor := who(frame)):
        keys = [name for name in (visitor, "query") if name in frame]
    if not keys and "time" not in frame:
        return False
    whole = (position.min() <= 1) & (position.n_unique() > 1) & (position.n_unique() > position.max() * 0.6)
    pages = frame.group_by(keys or "time").agg(rows=pl.len(), whole=whole)
    return bool(pages.filter("whole")["rows"].sum() > 0.6 * frame.height)


def _favours_the_top(frame: pl.DataFrame) -> bool:
    counts = _positions(frame).group_by("position").len().sort("position")["len"]
    return len(counts) > 1 and counts[0] >= 1.25 * counts.mean() and "label" not in frame  # type: ignore[operator]


def _file_away(
    frame: pl.DataFrame, role: str, records: Records, ledger: Ledger, reading: ReadOptions
) -> None:
    def finished(rows: pl.DataFrame, *required: str) -> pl.DataFrame:
        return typed(rows, LOG_NAMES.keys() - lists.LIST_NAMES, ledger, reading, required=required)

    if role == _COUNTS:
        # Summed tables give an average position, and a number of conversions.
        frame = ledger.drop(frame, _is_total(frame), "total row")
        renamed = frame.rename({"position": "mean_position", "conversion": "conversions"}, strict=False)
        wanted = {*LOG_NAMES, "mean_position", "conversions"}
        required = ("click", "impressions", "searches", "mean_position")
        records.counts.append(typed(renamed, wanted, ledger, reading, required=required))
        return
    if "page" not in frame or frame["page"].null_count() == frame.height:
        frame = frame.drop("page", strict=False).with_columns(pl.lit(True).alias(NO_ID))
    groups = frame.partition_by("event", as_dict=True) if role == _EVENTS else {(role,): frame}
    for (meaning,), rows in sorted(groups.items()):
        if role == _EVENTS:
            rows = rows.drop(c.name for c in rows if c.name == "event" or c.null_count() == len(c))
        if meaning == events.DOCUMENT:
            ledger.keep(rows[ROW])
        elif meaning == events.UNREADABLE:
            ledger.leave_out(rows[ROW], "unreadable line")
        elif meaning == events.IGNORE:
            rows = rows.select(
                name for name in (ROW, "page", "user", "session", "user_agent") if name in rows
            )
            records.actions.append(finished(rows).with_columns(event=pl.lit(meaning)))
        elif meaning in (events.CLICK, events.CONVERSION):
            rows = finished(lists.one_action_per_row(rows, ledger))
            if "click" in rows:
                rows = ledger.drop(rows, pl.col("click") == 0, "other event").drop("click")
            records.actions.append(rows.with_columns(event=pl.lit(meaning)))
        else:
            shown, bare, clicks = lists.one_result_per_row(rows, ledger, is_search=meaning == events.SEARCH)
            if shown is not None:
                records.shown.append(finished(shown, "position", "click"))
            if bare is not None and bare.height:
                records.searches.append(finished(bare))
            if clicks is not None:
                records.actions.append(finished(clicks).with_columns(event=pl.lit(events.CLICK)))

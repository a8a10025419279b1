"""Any source to a `ClickLog`, or to one of the other tables."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np
import polars as pl

from clickwise.data.audit import Audit
from clickwise.data.clean import Cleaned, clean_log, clean_parts, faded, log_parts, shuffled
from clickwise.data.columns import LOG_NAMES, Naming, free_name
from clickwise.data.fields import with_numbers
from clickwise.data.ledger import Part
from clickwise.data.log import ClickLog
from clickwise.data.options import ReadOptions, Source
from clickwise.data.period import Period
from clickwise.data.shapes import TEXT_FORMATS
from clickwise.data.side_tables import read_documents, read_history, read_labels, read_run
from clickwise.data.values import TEXT_COLUMNS
from clickwise.errors import InputError

__all__ = [
    "Input",
    "read_candidates",
    "read_documents",
    "read_history",
    "read_input",
    "read_labels",
    "read_log",
    "read_run",
]


def read_log(source: Source | ClickLog, **reading: Unpack[ReadOptions]) -> ClickLog:
    """Read a click log from paths, a folder, or Polars, pandas or Arrow tables, in any known format or shape.

    `ReadOptions` lists the keywords. The log's `audit` says what was dropped or repaired, and why.
    """
    if isinstance(source, ClickLog):
        return _adjusted(source, reading)
    return indexed(_not_empty(clean_log(source, **reading)), reading)


def indexed(cleaned: Cleaned, reading: ReadOptions) -> ClickLog:
    return ClickLog.from_clean_table(
        cleaned.table,
        context=reading.get("context", ()),
        layout=reading.get("layout"),
        kind=cleaned.kind,
        audit=cleaned.audit,
        documents=cleaned.documents,
        starts=cleaned.starts,
    )


def _not_empty(cleaned: Cleaned) -> Cleaned:
    if cleaned.table.is_empty():
        raise nothing_usable(cleaned.audit)
    return cleaned


def nothing_usable(audit: Audit) -> InputError:
    if not audit.dropped:
        return InputError("The log is empty: it has no shown results. Check the export.")
    reasons = "; ".join(
        f"{why}: {count:,}, as at {audit.examples[why][0]}" for why, count in audit.dropped.items()
    )
    advice = [note for note in audit.notes if "give --" in note]
    return InputError(
        " ".join([f"None of the log's {audit.rows_read:,} rows is usable ({reasons}).", *advice])
    )


def _adjusted(log: ClickLog, reading: ReadOptions) -> ClickLog:
    """A log that was read already, with the options that can still apply to it."""
    context, layout = tuple(reading.get("context") or log.context), reading.get("layout") or log.layout
    if (context, layout) != (log.context, log.layout):
        for name in (*context, *filter(None, [layout])):
            if not log.has(name):
                raise InputError(f"The log has no '{name}' column (found: {', '.join(log.columns)}).")
        log = ClickLog.from_clean_table(
            log.table, context=context, layout=layout, kind=log.kind, audit=log.audit, documents=log.documents
        )
    if period := Period.of(reading):
        kept = period.includes(log.pages).to_numpy()
        log = log if kept.all() else log.select_pages(kept)
    if reading.get("randomized"):
        table = shuffled(log.table)
        log = replace(log, columns=tuple(table.columns), _load_table=lambda: table)
    # A log that has weights has faded already, when it was read with these same options.
    if (half_life := reading.get("half_life")) and not log.has("weight"):
        log = log.with_weights(faded(log.pages, half_life)["weight"].to_numpy(writable=True))
    return log


@dataclass(frozen=True)
class Input:
    """A log beside the rows that it was read from, for commands that return every input row and column."""

    log: ClickLog
    rows: pl.DataFrame
    """The input as given. For events and lists, which have no row per result, the log's own table."""
    log_row: pl.Series
    """Per row of `rows`: its row in the log, or null where it was dropped."""

    def attach(self, columns: pl.DataFrame | Mapping[str, Any]) -> pl.DataFrame:
        """The input with columns aligned with the log. An input column in their way gets `input_`."""
        added = pl.DataFrame(columns).select(pl.all().gather(self.log_row))
        clashes = {n: free_name(f"input_{n}", self.rows.columns) for n in added.columns if n in self.rows}
        return self.rows.rename(clashes).hstack(added)


def read_input(
    source: Source | ClickLog, *, candidates: bool = False, **reading: Unpack[ReadOptions]
) -> Input:
    """Read a log, or candidates to rank, and keep hold of the input's rows."""
    if isinstance(source, ClickLog):
        return _own_rows(_adjusted(source, reading))
    parts, skipped = log_parts(source, reading)
    cleaned = clean_parts(parts, skipped, reading, candidates=candidates)
    log = indexed(cleaned if candidates and not cleaned.audit.dropped else _not_empty(cleaned), reading)
    if not cleaned.row_per_result:
        return _own_rows(log, without=["click"] * candidates)
    rows = pl.concat([_as_given(part, reading) for part in parts], how="diagonal_relaxed")
    log_row = pl.repeat(None, rows.height, dtype=pl.UInt32, eager=True)
    return Input(log, rows, log_row.scatter(cleaned.input_row, np.arange(len(log), dtype=np.uint32)))


def _own_rows(log: ClickLog, without: list[str] | None = None) -> Input:
    return Input(log, log.table.drop(without or []), pl.int_range(len(log), dtype=pl.UInt32, eager=True))


def _as_given(part: Part, reading: ReadOptions) -> pl.DataFrame:
    if part.format not in TEXT_FORMATS:
        return part.frame
    naming = Naming.of(LOG_NAMES, reading)
    found = naming.resolve(part.frame, part.name)
    ids = [own for ours, (own, _) in found.items() if ours in (*TEXT_COLUMNS, *naming.extra)]
    return with_numbers(part.frame, ids, reading.get("decimal"))


def read_candidates(source: Source, **reading: Unpack[ReadOptions]) -> pl.DataFrame:
    """A click log without `click`. With no `page` each query is one; with no `position`, scores give it."""
    return read_input(source, candidates=True, **reading).log.table.drop("click")

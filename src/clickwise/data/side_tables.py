"""The tables that come beside a log: documents, history, labels and runs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Unpack

import polars as pl

from clickwise.data.audit import Audit
from clickwise.data.columns import SIDE_NAMES, Naming, missing_column
from clickwise.data.fields import with_fields
from clickwise.data.ledger import ROW, Ledger, Part
from clickwise.data.options import ReadOptions, Source
from clickwise.data.queries import query_keys
from clickwise.data.shapes import TEXT_FORMATS
from clickwise.data.sources import read_parts, skipped_files
from clickwise.data.values import typed
from clickwise.errors import InputError, warn_input


def read_documents(source: Source, **reading: Unpack[ReadOptions]) -> pl.DataFrame:
    """`doc` and every other field, a row per document. Of two rows with one id, the later wins."""
    return _one_per_doc(_read("documents", source, reading, "doc"))


def read_history(source: Source, **reading: Unpack[ReadOptions]) -> pl.DataFrame:
    """`user`, `doc`, and `time` where there is one."""
    return _read("history", source, reading, "user", "doc")


def read_labels(source: Source, **reading: Unpack[ReadOptions]) -> pl.DataFrame:
    """`query` or `page`, `doc` and `label`, from a table, Quepid's CSV, TREC qrels or SVMlight.

    A row with a blank label is unjudged, and is left out.
    """
    return _read("labels", source, reading, "query|page|user", "doc", "label")


def read_run(source: Source, **reading: Unpack[ReadOptions]) -> pl.DataFrame:
    """`query` or `page`, `doc` and `rank`, from a table or a TREC run. Scores can stand in for ranks."""
    run = _read("run", source, reading, "query|page", "doc", "rank|rerank_score|score|position")
    name = _first_filled(run, ["rank", "rerank_score", "score", "position"])
    if name == "rank":
        return run
    owner = run["page"] if "page" in run else query_keys(run)
    rank = pl.col(name).rank("ordinal", descending=name != "position").over(pl.lit(owner))
    return run.with_columns(rank=rank.cast(pl.Int32))


def documents_of(parts: Sequence[Part]) -> pl.DataFrame | None:
    """The documents that came inside a log."""
    found = [
        Part(p.name, "table", p.documents) for p in parts if p.documents is not None and p.documents.height
    ]
    return _one_per_doc(_gather("documents", found, {}, ["doc"], lenient=True)) if found else None


def _first_filled(frame: pl.DataFrame, choices: Sequence[str]) -> str:
    present = [name for name in choices if name in frame]
    return next((name for name in present if frame[name].count()), present[0])


@dataclass
class _Alike:
    """Files in a row that are typed as one, or a file whose prices are all n/a would make them text."""

    has_fields: bool
    required: list[str]
    types: dict[str, pl.DataType] = field(default_factory=dict)
    frames: list[pl.DataFrame] = field(default_factory=list)

    def takes(self, frame: pl.DataFrame) -> bool:
        agree = (self.types.get(name, dtype) == dtype for name, dtype in frame.schema.items())
        return self.has_fields and all(agree)

    def add(self, frame: pl.DataFrame) -> None:
        self.types |= frame.schema
        self.frames.append(frame)


def _tell(kind: str, audit: Audit) -> None:
    """These tables are plain data frames with no audit, so what was left out is said at once."""
    # A blank label is how a sheet says "unjudged".
    counts = {why: count for why, count in (audit.dropped | audit.noticed).items() if why != "missing label"}
    for why, count in counts.items():
        verb = "Dropped" if why in audit.dropped else "Repaired"
        place = audit.examples[why][0]
        warn_input(f"{verb} {count:,} of {audit.rows_read:,} rows of the {kind} ({why}), as at {place}.")
    for note in audit.notes:
        warn_input(note)


def _one_per_doc(documents: pl.DataFrame) -> pl.DataFrame:
    return documents.unique("doc", keep="last", maintain_order=True)


def _read(kind: str, source: Source, reading: ReadOptions, *required: str) -> pl.DataFrame:
    # `--format` describes the log. These files are recognised by their content.
    reading = {**reading, "format": None}
    parts, skipped = read_parts(source, Naming.of(SIDE_NAMES[kind], reading), reading)
    if skipped:
        warn_input(skipped_files(skipped, f"a table of {kind}"))
    if kind == "documents" and (inside := documents_of(parts)) is not None:
        return inside
    return _gather(kind, parts, reading, required)


def _gather(
    kind: str, parts: Sequence[Part], reading: ReadOptions, required: Sequence[str], *, lenient: bool = False
) -> pl.DataFrame:
    usual = SIDE_NAMES[kind]
    whole = Naming.of(usual, reading)
    stated = {ours: own for ours, own in whole.stated.items() if ours in usual or ours in whole.extra}
    naming, ledger = Naming(usual, stated, whole.extra), Ledger()
    groups: list[_Alike] = []
    for part in parts:
        frame, _ = naming.rename(part.frame, part.name)
        present = []
        for choices in (names.split("|") for names in required):
            if not any(name in frame for name in choices):
                raise missing_column(part.name, choices[0], part.frame.columns)
            present.append(_first_filled(frame, choices))
        frame = frame.with_columns(ledger.enter(part))
        if part.format == "jsonl":
            frame = ledger.drop(frame, pl.all_horizontal(pl.exclude(ROW).is_null()), "unreadable line")
        has_fields = kind == "documents" and part.format in (*TEXT_FORMATS, "jsonl")
        if not (has_fields and groups and groups[-1].takes(frame)):
            groups.append(_Alike(has_fields, present))
        groups[-1].add(frame)
    frames = []
    for group in groups:
        frame = pl.concat(group.frames, how="diagonal_relaxed")
        if group.has_fields:
            frame = with_fields(frame, [*usual, *naming.extra], ledger, reading, stray=True)
        try:
            frame = typed(frame, usual, ledger, reading, strict=group.required)
        except InputError:
            if not lenient:
                raise
            # The log is still worth reading when a field of its items is not what its name suggests.
            frame = frame.rename({name: f"input_{name}" for name in usual if name != "doc"}, strict=False)
        for name in group.required:
            if name not in ("query", "page"):
                frame = ledger.drop(frame, pl.col(name).is_null(), f"missing {name}")
        ledger.keep(frame[ROW])
        frames.append(frame)
    if not lenient:
        _tell(kind, ledger.close(frames[0]))
    try:
        return pl.concat(frames, how="diagonal_relaxed").drop(ROW)
    except pl.exceptions.PolarsError as error:
        raise InputError(f"The files of {kind} disagree on a column's type: {error}") from error

"""The tables that come beside a log: documents, history, labels and runs."""

from collections.abc import Sequence
from typing import Unpack

import polars as pl

from clickwise.data.columns import SIDE_NAMES, Naming, missing_column
from clickwise.data.ledger import ROW, Ledger, Part
from clickwise.data.options import ReadOptions, Source
from clickwise.data.shapes import TEXT_FORMATS
from clickwise.data.sources import read_parts
from clickwise.data.values import typed, with_numbers
from clickwise.errors import InputError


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
    if "rank" in run:
        return run
    name = next(name for name in ("rerank_score", "score", "position") if name in run)
    rank = (
        pl.col(name).rank("ordinal", descending=name != "position").over("page" if "page" in run else "query")
    )
    return run.with_columns(rank=rank.cast(pl.Int32))


def documents_of(parts: Sequence[Part]) -> pl.DataFrame | None:
    """The documents that came inside a log."""
    found = [
        Part(p.name, "table", p.documents) for p in parts if p.documents is not None and p.documents.height
    ]
    return _one_per_doc(_gather("documents", found, {}, ["doc"], lenient=True)) if found else None


def _one_per_doc(documents: pl.DataFrame) -> pl.DataFrame:
    return documents.unique("doc", keep="last", maintain_order=True)


def _read(kind: str, source: Source, reading: ReadOptions, *required: str) -> pl.DataFrame:
    # `--format` describes the log. These files are recognised by their content.
    reading = {**reading, "format": None}
    parts, _ = read_parts(source, Naming.of(SIDE_NAMES[kind], reading), reading)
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
    frames = []
    for part in parts:
        frame, _ = naming.rename(part.frame, part.name)
        present = []
        for choices in (names.split("|") for names in required):
            if not any(name in frame for name in choices):
                raise missing_column(part.name, choices[0], part.frame.columns)
            present.append(next(name for name in choices if name in frame))
        frame = frame.with_columns(ledger.enter(part))
        if part.format in TEXT_FORMATS:
            frame = with_numbers(frame, [*usual, *naming.extra], reading.get("decimal"))
        try:
            frame = typed(frame, usual, ledger, reading, strict=present)
        except InputError:
            if not lenient:
                raise
            # The log is still worth reading when a field of its items is not what its name suggests.
            frame = frame.rename({name: f"input_{name}" for name in usual if name != "doc"}, strict=False)
        frames.append(frame.drop_nulls([name for name in present if name not in ("query", "page")]).drop(ROW))
    try:
        return pl.concat(frames, how="diagonal_relaxed")
    except pl.exceptions.PolarsError as error:
        raise InputError(f"The files of {kind} disagree on a column's type: {error}") from error

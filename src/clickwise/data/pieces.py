"""A source as pieces that can be read apart, a batch at a time, and what it would weigh in memory."""

from __future__ import annotations

import io
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import polars as pl

from clickwise.data import remote
from clickwise.data.columns import LOG_NAMES, Naming
from clickwise.data.files import File, find_files, reading_errors
from clickwise.data.formats import delimited, json_text
from clickwise.data.ledger import Part
from clickwise.data.options import ReadOptions, Source
from clickwise.data.sources import detect_format, files_to_read, is_store, parts_of, with_folders

_PROBE_ROWS = 2_000
_PROBE_BYTES = 1 << 19
_LEAST_BATCH = 1 << 15
_LONGEST_CELL = 1 << 22
_CELL_BYTES = 12
# Compressed logs unpack to about this many times their size.
_UNPACKING = 12
# Such a file often starts with items, which weigh far less than the rankings after them.
_METARANK_WEIGHT_PER_BYTE = 1.0


class Piece(Protocol):
    def batches(self, reading: ReadOptions) -> Iterator[Part]: ...


@dataclass(frozen=True)
class ParquetRows:
    location: str
    name: str
    partition: tuple[tuple[str, str], ...]
    first: int
    rows: int

    def batches(self, reading: ReadOptions) -> Iterator[Part]:
        with reading_errors(self.name):
            frame = remote.scan(self.location).slice(self.first, self.rows).collect()
        yield with_folders(Part(self.name, "parquet", frame, self.first + 1), self.partition)


@dataclass(frozen=True)
class WholeFile:
    """A file of any other format. It is found again where it is read, since open files cannot travel."""

    path: Path
    member: int
    name: str
    partition: tuple[tuple[str, str], ...]
    label: str
    batch_bytes: int

    def batches(self, reading: ReadOptions) -> Iterator[Part]:
        file = next(islice(find_files(self.path, reading.get("encoding")), self.member, None))
        file, naming = replace(file, name=self.name, partition=self.partition), Naming.of(LOG_NAMES, reading)
        format = reading.get("format") or detect_format(file)
        for batch, lines_before in _cut(file, format, naming, self.batch_bytes):
            label = f"{self.label}{lines_before}-" if lines_before else self.label
            for part in parts_of(batch, label, naming, {**reading, "format": format}):
                part.numbers = part.numbers + lines_before
                yield part


def _cut(file: File, format: str, naming: Naming, size: int) -> Iterator[tuple[File, int]]:
    """Runs of whole records, each as a file with the header, and how many lines further on it really lies."""
    if not _has_lines(file, format):
        yield file, 0
        return
    header_lines = delimited.find_header(file, naming.known())[1] + 1 if format in ("csv", "tsv") else 0
    header, pending, lines_before = b"", bytearray(), 0

    def as_file(text: bytes) -> File:
        return replace(file, opener=partial(io.BytesIO, header + text), path=None, stated_encoding="utf-8")

    for block in file.blocks():
        pending += block
        while end := _boundary(pending, max(size, _LEAST_BATCH), format):
            text = bytes(pending[:end])
            del pending[:end]
            yield as_file(text), lines_before
            if not lines_before:
                header = b"".join(line + b"\n" for line in text.split(b"\n", header_lines)[:header_lines])
            lines_before += text.count(b"\n") - header_lines * (not lines_before)
    if pending.strip() or not lines_before:
        yield as_file(bytes(pending)), lines_before


def _has_lines(file: File, format: str) -> bool:
    if format in ("jsonl", "ubi", "metarank"):
        return json_text.is_one_per_line(file)
    return format not in ("parquet", "xlsx", "trec-session")


def _boundary(lines: bytearray, least: int, format: str) -> int:
    """The first end of a record after `least` bytes, or 0 if it has not come yet."""
    end = lines.find(b"\n", least) + 1
    if end and format.startswith("yandex"):
        session = lines[lines.rfind(b"\n", 0, end - 1) + 1 : end].partition(b"\t")[0] + b"\t"
        while end and lines.startswith(session, end):
            end = lines.find(b"\n", end) + 1
        return end if end < len(lines) else 0
    quotes = lines.count(b'"', 0, end) if format in ("csv", "tsv") else 0
    # A quoted cell may run over lines. If it seems to do so for long, the quote was plain text.
    while end and quotes % 2 and end < least + _LONGEST_CELL:
        start, end = end, lines.find(b"\n", end) + 1
        quotes += lines.count(b'"', start, end)
    return end


class Plan(NamedTuple):
    files: list[ParquetRows | WholeFile]
    sizes: list[int]
    """Per file: its rows if it is Parquet, else its bytes of text."""
    weights: list[float]
    """Per file: about the bytes that its table takes, with a row per shown result."""
    probes: list[Part]
    """The start of a file of each kind."""
    skipped: list[str]

    def pieces(self, weight: float) -> list[Piece]:
        """The files, cut so that a batch weighs no more than `weight`."""
        pieces: list[Piece] = []
        for file, size, own in zip(self.files, self.sizes, self.weights, strict=True):
            step = max(1, int(size * weight / max(own, 1)))
            if isinstance(file, WholeFile):
                pieces.append(replace(file, batch_bytes=step))
            else:
                pieces += [replace(file, first=first, rows=step) for first in range(0, max(size, 1), step)]
        return pieces


def plan_reading(source: Source, reading: ReadOptions) -> Plan | None:
    """None for a source that can only be read whole: a table in memory, a pipe or a service's store."""
    if not is_files(source):
        return None
    sources: list[Any] = list(source) if isinstance(source, list | tuple) else [source]
    plan = Plan([], [], [], [], [])
    per_unit: dict[object, float] = {}
    for label, file in files_to_read(sources, Naming.of(LOG_NAMES, reading), reading, plan.skipped):
        piece, size, kind = _describe(file, label, reading)
        if kind not in per_unit:
            probe = next(piece.batches(reading))
            probed = probe.frame.height if isinstance(piece, ParquetRows) else min(size, piece.batch_bytes)
            # Spark, for one, writes files without rows. They say nothing of the others.
            if probe.frame.height:
                least = _METARANK_WEIGHT_PER_BYTE if probe.format == "metarank" else 0
                per_unit[kind] = max(weigh(probe.frame) / max(probed, 1), least)
                plan.probes.append(probe)
        plan.files.append(piece)
        plan.sizes.append(size)
        plan.weights.append(size * per_unit.get(kind, 0))
    return plan


def is_files(source: Any) -> bool:
    if isinstance(source, list | tuple):
        return len(source) > 0 and all(map(is_files, source))
    if not isinstance(source, str | PathLike):
        return False
    path = Path(source)
    return bool(remote.object_url(source)) or ((path.is_file() or path.is_dir()) and not is_store(path))


def _describe(file: File, label: str, reading: ReadOptions) -> tuple[ParquetRows | WholeFile, int, object]:
    """The file as one piece, its size, and what tells its kind of table from others."""
    format = reading.get("format") or detect_format(file)
    if format == "parquet" and file.location:
        with reading_errors(file.name):
            scan = remote.scan(file.location)
            rows, columns = scan.select(pl.len()).collect().item(), tuple(scan.collect_schema())
        return ParquetRows(file.location, file.name, file.partition, 0, _PROBE_ROWS), rows, columns
    assert file.origin
    size = file.packed_bytes * (1 if file.path else _UNPACKING)
    probed = _PROBE_BYTES if _has_lines(file, format) else size
    piece = WholeFile(file.origin[0].resolve(), file.origin[1], file.name, file.partition, label, probed)
    return (
        piece,
        size,
        (format, file.head[:8], file.head_text.partition("\n")[0] * (format in ("csv", "tsv"))),
    )


def weigh(frame: pl.DataFrame) -> float:
    """About the bytes that a table takes once its lists have become rows."""
    lists = (int(column.list.len().sum()) for column in frame if column.dtype == pl.List)
    return max([frame.height, *lists]) * (frame.width + 1) * _CELL_BYTES + frame.estimated_size()

"""CSV and TSV. Every cell is read as text, so that `007` stays `007`."""

import csv
import io
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from clickwise.data import limits
from clickwise.data.columns import free_name, plain
from clickwise.data.files import File, in_one_piece, mapped, reading_errors
from clickwise.data.ledger import Part
from clickwise.errors import InputError, LimitError

SEPARATORS = ",\t;|"
HEADER_SEARCH_ROWS = 50
_QUOTE, _BLOCK = ord('"'), 1 << 18
_ESCAPED = re.compile(rb'\\["\\]')


def header_score(cells: Sequence[str | None], known: set[str]) -> int:
    return len({plain(cell) for cell in cells if cell} & known)


def find_header(file: File, known: set[str], separators: str = SEPARATORS) -> tuple[int, int, str]:
    """How many known names the header has, its line from 0, and the separator that reveals them."""
    best = (-1, 0, 0), separators[0]
    for index, line in enumerate(file.head_text.split("\n")[:HEADER_SEARCH_ROWS]):
        for separator in separators if line.strip() else "":
            cells = [cell.strip(' "') for cell in line.split(separator)]
            rank = (header_score(cells, known), -index, len(cells))
            if rank > best[0]:
                best = rank, separator
        if best[0][0] >= 4:
            break
    (score, index, _), separator = best
    return score, -index, separator


def read_delimited(file: File, known: set[str], separators: str = SEPARATORS) -> Part:
    _, above, separator = find_header(file, known, separators)
    header = file.head_text.split("\n")[above]
    if header.count(separator) >= limits.MAX_COLUMNS:
        raise LimitError(f"{file.name} has more than the limit of {limits.MAX_COLUMNS:,} columns.")
    spaced = header.count(separator + " ") == header.count(separator) > 0
    with reading_errors(file.name):
        content = file.text()
        cells = None if spaced else _regular_cells(content, separator, above)
        if cells is None:
            cells = _irregular_cells(file.name, content, separator, above, spaced)
    part = under_header(in_one_piece(cells), file.name, "tsv" if separator == "\t" else "csv", above + 1)
    if file.encoding != "utf-8" and not file.stated_encoding:
        part.notes.append(f"The text was read as {file.encoding}. If letters look wrong, give --encoding.")
    return part


def _regular_cells(content: Path | bytes, separator: str, above: int) -> pl.DataFrame | None:
    if not _is_well_quoted(content, separator, above):
        # Spark and MySQL write a quote inside a cell as \".
        text = content.read_bytes() if isinstance(content, Path) else content
        content = _ESCAPED.sub(lambda found: b'""' if found[0] == b'\\"' else b"\\", text)
        if not _is_well_quoted(content, separator, above):
            return None
    try:
        return pl.read_csv(
            content, has_header=False, separator=separator, skip_lines=above, infer_schema=False, glob=False
        )
    except pl.exceptions.PolarsError:
        return None


def _is_well_quoted(content: Path | bytes, separator: str, above: int) -> bool:
    """Whether quotes only open and close cells, or come doubled. At any other, Polars merges rows."""
    with mapped(content) as text:
        start = 0
        for _ in range(above):
            start = text.find(b"\n", start) + 1
        bounds = np.zeros(256, bool)
        bounds[list(f'{separator}"\r\n'.encode())] = True
        inside = 0
        while (start := text.find(b'"', start)) >= 0:
            before = text[start - 1 : start] if start else b"\n"
            block = np.frombuffer(before + text[start : start + _BLOCK + 1] + b"\n", np.uint8)
            quotes = np.flatnonzero(block[1 : _BLOCK + 1] == _QUOTE) + 1
            opening, closing = quotes[inside::2], quotes[1 - inside :: 2]
            if not (bounds[block[opening - 1]].all() and bounds[block[closing + 1]].all()):
                return False
            start, inside = start + _BLOCK, (inside + len(quotes)) % 2
    return not inside


def _irregular_cells(
    name: str, content: Path | bytes, separator: str, above: int, spaced: bool
) -> pl.DataFrame:
    """The slow way, which takes quotes inside cells, and can say where a file is broken."""
    text = (content.read_bytes() if isinstance(content, Path) else content).decode()
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_LINE_BYTES))
    # Many writers of TSV never quote, so a quote there may be plain text.
    for quote in ('"', None)[: 1 + (separator == "\t")]:
        lines = io.StringIO(text, newline="").readlines()[above:]
        reader = csv.reader(lines, delimiter=separator, quotechar=quote, skipinitialspace=spaced, strict=True)
        rows: list[list[str]] = []
        try:
            rows.extend(reader)
            break
        except csv.Error as error:
            problem = f"{name}, row {above + len(rows) + 1}, has a stray or unclosed quote ({error})."
    else:
        raise InputError(f'{problem} Put the cell in quotes, and write a quote inside it as "".')
    width = len(rows[0])
    for number, row in enumerate(rows, above + 1):
        if any(cell.strip() for cell in row[width:]):
            raise InputError(
                f"{name}, row {number}, has {len(row)} cells, but the header has {width}. "
                f"Put quotes around cells that hold {separator!r}."
            )
    columns = ([row[at] or None if at < len(row) else None for row in rows] for at in range(width))
    return pl.DataFrame([pl.Series(str(at), column, pl.String) for at, column in enumerate(columns)])


def _may_be_no_row(cells: pl.Series, title: str | None) -> bool:
    """Whether any cell is blank, or repeats the header."""
    if cells.has_nulls() or (cells == (title or "")).any():
        return True
    unusual = cells.filter((cells < "!") | (cells > "\x7f"))
    return unusual.str.strip_chars().str.strip_prefix("\ufeff").is_in(["", title or ""]).any()


def under_header(cells: pl.DataFrame, name: str, format: str, header_row: int) -> Part:
    """A table from text cells whose first row is the header. Blank rows and repeated headers are no rows."""
    header, body = cells.row(0), cells.slice(1)
    columns: dict[str, pl.Series] = {}
    for at, (title, column) in enumerate(zip(header, body, strict=True), 1):
        title = (title or "").strip()
        if title in columns:
            if column.equals(columns[title]):
                continue
            raise InputError(
                f"{name} has two different columns named '{title}'. Rename or remove one, "
                "or add a header if that row is data."
            )
        if title or column.null_count() < len(column):
            columns[title or free_name(f"column_{at}", filter(None, header))] = column
    frame = pl.DataFrame(columns)
    # Looking at the outer columns first spares the others in nearly every file.
    if all(_may_be_no_row(body.to_series(at), header[at]) for at in (-1, 0)):
        blank = pl.all_horizontal(pl.all().str.strip_chars().fill_null("") == "")
        repeated = pl.all_horizontal(
            pl.nth(at).str.strip_prefix("\ufeff").eq_missing(title) for at, title in enumerate(header)
        )
        wanted = body.select(~(blank | repeated)).to_series()
        if not wanted.all() and frame.width:
            return Part(name, format, frame.filter(wanted), wanted.arg_true() + header_row + 1)
    return Part(name, format, frame, header_row + 1)

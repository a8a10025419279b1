"""xlsx workbooks. Every sheet with a known header is a table."""

import re
import zipfile

import polars as pl

from clickwise.data import limits
from clickwise.data.files import File, open_zip, reading_errors
from clickwise.data.formats.delimited import HEADER_SEARCH_ROWS, header_score, under_header
from clickwise.data.ledger import Part
from clickwise.errors import InputError, LimitError


def read_sheets(file: File, known: set[str]) -> list[Part]:
    import fastexcel

    with reading_errors(file.name):
        with open_zip(file) as archive:
            _check_limits(file.name, archive)
        content = file.binary()
        try:
            workbook = fastexcel.read_excel(content if isinstance(content, bytes) else content.read_bytes())
            sheets = {
                name: workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
                for name in workbook.sheet_names
            }
        except BaseException as error:
            # A panic in the parser is no Exception, and has no class to import.
            if not isinstance(error, fastexcel.FastExcelError) and type(error).__name__ != "PanicException":
                raise
            raise ValueError(str(error)) from error
    scored = []
    for name, cells in sheets.items():
        if cells.height and cells.width:
            scores = [header_score(row, known) for row in cells.head(HEADER_SEARCH_ROWS).iter_rows()]
            above = scores.index(max(scores))
            place = f"{file.name}, sheet {name}" if len(sheets) > 1 else file.name
            scored.append(
                (max(scores), under_header(cells.slice(above).cast(pl.String), place, "xlsx", above + 1))
            )
    if not scored:
        raise InputError(f"{file.name} is empty.")
    parts = [part for score, part in scored if score >= 2] or [max(scored, key=lambda each: each[0])[1]]
    parts[0].notes += [
        f"Skipped {part.name}: it has no known header."
        for _, part in scored
        if all(part is not p for p in parts)
    ]
    return parts


def _check_limits(name: str, archive: zipfile.ZipFile) -> None:
    """The parser fills in every cell up to the farthest one, however few are used."""
    for member in archive.namelist():
        if not member.endswith((".xml", ".rels")):
            continue
        content = archive.read(member)
        if b"<!ENTITY" in content:
            raise LimitError(
                f"{name} declares XML entities, which are not allowed. Save it again, or as CSV."
            )
        if member.startswith("xl/worksheets/"):
            letters = set(re.findall(rb"""\sr=["']([A-Za-z]+)\d""", content))
            rows = max(map(int, set(re.findall(rb"""\sr=["'][A-Za-z]*(\d{1,18})""", content))), default=0)
            width = max(
                (sum(((c & 31) * 26**k) for k, c in enumerate(ref[:9][::-1])) for ref in letters), default=1
            )
            if rows * width > limits.MAX_SHEET_CELLS:
                raise LimitError(
                    f"A sheet of {name} spans more than the limit of {limits.MAX_SHEET_CELLS:,} cells. "
                    "Delete stray cells far from the table, or save it as CSV."
                )

"""Writing a table in the format that its file name asks for."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import orjson
import polars as pl
import polars.selectors as cs

from clickwise.data.atomic import atomic_path
from clickwise.errors import InputError, LimitError

_TEXT = (".csv", ".tsv", ".jsonl", ".ndjson")
_COMPRESSION = {".gz": "gzip", ".zst": "zstd"}
# A spreadsheet runs a cell that starts like this. A plain signed number is harmless.
_FORMULA = r"^(\s*[=+\-@＝＋－＠]|[\t\r\n])"
_SIGNED_NUMBER = r"^[+-]\d+(\.\d+)?$"
_TIME = "%Y-%m-%dT%H:%M:%S%.fZ"
_SHEET_ROWS = 1_048_575
_CELL_CHARACTERS = 32_767


def check_table_path(path: str | Path) -> tuple[str, Any]:
    """The format's suffix and the compression that a file name asks for, or an error."""
    path = Path(path)
    compression = _COMPRESSION.get(path.suffix.lower())
    suffix = (Path(path.stem) if compression else path).suffix.lower()
    if suffix not in (_TEXT if compression else (*_TEXT, ".parquet", ".xlsx")):
        raise InputError(
            f"Cannot tell which format to write from the name {path}. End it in .parquet, .xlsx, .csv, .tsv "
            "or .jsonl; the last three may be followed by .gz or .zst."
        )
    return suffix, compression or "uncompressed"


def write_table(table: pl.DataFrame, path: str | Path, *, exact: bool = False) -> None:
    """Write atomically. Unless `exact`, CSV and TSV text that a spreadsheet would run gets a leading `'`."""
    write_tables([table], None, path, exact=exact)


def write_tables(
    tables: Iterable[pl.DataFrame], schema: pl.Schema | None, path: str | Path, *, exact: bool = False
) -> None:
    """As `write_table`, for a table that comes in parts. With a `schema`, each part is brought to it."""
    suffix, compression = check_table_path(path)
    if schema is not None:
        tables = (pl.concat([pl.DataFrame(schema=schema), table], how="diagonal_relaxed") for table in tables)
    with atomic_path(path) as temporary:
        if suffix == ".parquet":
            _write_parquet(tables, schema, temporary)
        elif suffix == ".xlsx":
            _write_sheet(_flat(_enough_for_a_sheet(tables)), temporary)
        else:
            with temporary.open("wb") as file:
                for number, table in enumerate(tables):
                    if suffix in (".jsonl", ".ndjson"):
                        table.write_ndjson(file, compression=compression, check_extension=False)
                        continue
                    (_flat(table) if exact else _without_formulas(_flat(table))).write_csv(
                        file,
                        include_header=not number,
                        separator="," if suffix == ".csv" else "\t",
                        compression=compression,
                        check_extension=False,
                    )


def _write_parquet(tables: Iterable[pl.DataFrame], schema: pl.Schema | None, path: Path) -> None:
    if schema is None:
        pl.concat(tables).write_parquet(path)
        return
    from pyarrow.parquet import ParquetWriter

    with ParquetWriter(path, pl.DataFrame(schema=schema).to_arrow().schema, compression="zstd") as writer:
        for table in tables:
            writer.write_table(table.to_arrow())


def _enough_for_a_sheet(tables: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """All the rows, or enough to show that they are too many."""
    taken: list[pl.DataFrame] = []
    for table in tables:
        taken.append(table)
        if sum(map(len, taken)) > _SHEET_ROWS:
            break
    return pl.concat(taken)


def _flat(table: pl.DataFrame) -> pl.DataFrame:
    """Lists and nested fields as JSON text, and times as ISO 8601 text."""
    nested = [
        pl.Series(column.name, [_json(value) for value in column.to_list()], dtype=pl.String)
        for column in table
        if column.dtype.is_nested()
    ]
    return table.with_columns(
        *nested,
        cs.datetime().dt.convert_time_zone("UTC").dt.to_string(_TIME),
        cs.duration().dt.total_microseconds() / 1e6,
        cs.binary().bin.encode("hex"),
        (cs.categorical() | cs.enum()).cast(pl.String),
    )


def _json(value: object) -> str | None:
    return None if value is None else orjson.dumps(value, default=str).decode()


def _without_formulas(table: pl.DataFrame) -> pl.DataFrame:
    def quoted(text: pl.Expr) -> pl.Expr:
        runs = text.str.contains(_FORMULA) & ~text.str.contains(_SIGNED_NUMBER)
        return pl.when(runs).then("'" + text).otherwise(text).name.keep()

    names = pl.DataFrame({"name": table.columns}, schema={"name": pl.String}).select(quoted(pl.col("name")))
    return table.with_columns(quoted(cs.string())).rename(
        dict(zip(table.columns, names["name"], strict=True))
    )


def _write_sheet(table: pl.DataFrame, path: Path) -> None:
    import xlsxwriter

    longest = max((column.str.len_chars().max() or 0 for column in table.select(cs.string())), default=0)
    if table.height > _SHEET_ROWS or longest > _CELL_CHARACTERS:  # type: ignore[operator]
        raise LimitError(
            f"A sheet holds {_SHEET_ROWS:,} rows and {_CELL_CHARACTERS:,} characters a cell, "
            "and this table needs more. Write .parquet or .csv."
        )
    settings = {"strings_to_formulas": False, "strings_to_urls": False, "constant_memory": True}
    with xlsxwriter.Workbook(path, {**settings, "nan_inf_to_errors": True}) as workbook:
        sheet = workbook.add_worksheet()
        # Even with formulas off, the general `write` would run "{=...}".
        sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))
        for number, row in enumerate([table.columns, *table.cast({cs.date(): pl.String}).iter_rows()]):
            sheet.write_row(number, 0, row)

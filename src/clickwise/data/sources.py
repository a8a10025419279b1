"""Any source to its tables: recognises each file's format by content, and calls that format's reader."""

import io
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from clickwise.data import remote
from clickwise.data.columns import Naming
from clickwise.data.files import File, Folders, find_files, in_one_piece, reading_errors
from clickwise.data.formats import delimited, envelopes, graded, json_text, metarank, ubi, yandex
from clickwise.data.ledger import Part
from clickwise.data.options import FORMATS, LABEL_FORMATS, ReadOptions, Source
from clickwise.data.period import Period
from clickwise.errors import InputError, check_choice

_JSON_START = re.compile(r"\{|\[\s*([{[\]]|$)")
_TEXT_STARTS = {
    "yandex-personalized": yandex.PERSONALIZED_START,
    "yandex-relevance": yandex.RELEVANCE_START,
    "pyclick": yandex.PYCLICK_START,
    "svmlight": graded.SVMLIGHT_START,
    "qrels": graded.QRELS_START,
    "trec-run": graded.RUN_START,
}
_OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel file. Save it as xlsx or CSV",
    b".{257}ustar[ \0][ 0]": "a tar archive. Unpack it, and give the folder",
    b"SQLite format 3\0": "a SQLite database. Export its table as CSV",
    b"ARROW1\0|Obj\x01|ORC[\0-\x1f]": "an Arrow, Avro or ORC file. Save it as Parquet",
    rb"(?i)\s*<(!doctype )?html": "a web page, not data. Download the file again",
}
_PLAIN_READERS = {
    "jsonl": json_text.read_json_table,
    "yandex-relevance": yandex.read_relevance_log,
    "yandex-personalized": yandex.read_personalized_log,
    "svmlight": graded.read_svmlight,
    "qrels": graded.read_qrels,
    "trec-run": graded.read_trec_run,
}


def read_parts(source: Source, naming: Naming, reading: ReadOptions) -> tuple[list[Part], list[str]]:
    """The tables in a source, and the names of the files in its folders that hold nothing of the kind."""
    check_options(reading)
    sources = list(source) if isinstance(source, list | tuple) and not _is_records(source) else [source]
    if not sources:
        raise InputError("There is nothing to read: the list of sources is empty.")
    parts: list[Part] = []
    skipped: list[str] = []
    paths = []
    for number, each in enumerate(sources, 1):
        if not isinstance(each, str | PathLike):
            parts.append(
                _from_memory(each, f"Table {number}" if sources[1:] else "The table", naming, reading)
            )
        elif is_store(Path(each)):
            parts.append(_from_store(Path(each)))
        else:
            paths.append(each)
    for label, file in files_to_read(paths, naming, reading, skipped):
        parts += parts_of(file, label, naming, reading)
    ubi.with_users([part for part in parts if part.format == "ubi"])
    return parts, skipped


def skipped_files(skipped: Sequence[str], wanted: str) -> str:
    names = ", ".join(skipped[:5]) + ", ..." * (len(skipped) > 5)
    return f"Skipped {len(skipped):,} of the files, as empty or not part of {wanted}: {names}."


def files_to_read(
    paths: Sequence[Any], naming: Naming, reading: ReadOptions, skipped: list[str]
) -> Iterator[tuple[str, File]]:
    """Each file, after a label that sets its made-up ids apart. Strays in folders go to `skipped`."""
    period = Period.of(reading) if "click" in naming.usual else None
    files = _distinct(file for path in paths for file in _files_at(path, reading, period))
    first = list(islice(files, 2))
    found = False
    for number, file in enumerate(chain(first, files), 1):
        if file.in_collection and first[1:] and not _belongs(file, naming, reading):
            skipped.append(file.name)
        elif not period or _in_period(file, period, reading):
            found = True
            yield f"{number}-" * len(first[1:]), file
    if paths and not found and skipped:
        raise InputError(
            f"No file has known columns or a known format: {', '.join(skipped[:5])}. See --column."
        )
    if paths and not found:
        raise InputError(f"{paths[0]} has no pages within --since and --until. Check the dates.")


def _files_at(path: Any, reading: ReadOptions, period: Period | None) -> Iterator[File]:
    wanted = period.needs_folder if period else lambda _: True
    if url := remote.object_url(path):
        objects = remote.list_objects(url)
        return (File(name, io.BytesIO, 0, partition=at, url=name) for name, at in objects if wanted(at))
    return find_files(Path(path), reading.get("encoding"), wanted)


def _distinct(files: Iterator[File]) -> Iterator[File]:
    seen = set()
    for file in files:
        if file.name not in seen:
            seen.add(file.name)
            yield file


def _in_period(file: File, period: Period, reading: ReadOptions) -> bool:
    if not (file.location and (file.url or file.head.startswith(b"PAR1"))):
        return True
    with reading_errors(file.name):
        return period.needs_parquet(remote.scan(file.location), reading)


def parts_of(file: File, label: str, naming: Naming, reading: ReadOptions) -> Iterator[Part]:
    return (with_folders(part, file.partition) for part in _from_file(file, label, naming, reading))


def with_folders(part: Part, partition: Folders) -> Part:
    """Each `key=value` folder becomes a column."""
    folders = {key: pl.lit(value) for key, value in partition if key not in part.frame}
    if folders and part.frame.width:
        part.frame = part.frame.with_columns(**folders)
    return part


def check_options(reading: ReadOptions) -> None:
    for name in reading:
        check_choice("reading option", name, ReadOptions.__annotations__)
    choices = {"format": FORMATS + LABEL_FORMATS, "date_order": ("dmy", "mdy"), "decimal": ("point", "comma")}
    for name, known in (choices | {"first_position": ("0", "1")}).items():
        if reading.get(name) is not None:
            check_choice(name.replace("_", " "), str(reading.get(name)), known)
    for name in ("context", "relevance_sort"):
        if isinstance(given := reading.get(name), str):
            raise InputError(f"{name} takes a list, as in {name}=[{given!r}].")
    if (half_life := reading.get("half_life")) is not None and not 0 < half_life < float("inf"):
        raise InputError(f"--half-life must be a number of days above 0, not {half_life}.")
    try:
        "".encode(reading.get("encoding") or "utf-8")
    except LookupError as error:
        raise InputError(
            f"Unknown encoding {reading.get('encoding')!r}. Try utf-8, utf-16 or cp1252."
        ) from error


def _is_records(source: Any) -> bool:
    return len(source) > 0 and isinstance(source[0], dict)


def is_store(path: Path) -> bool:
    from clickwise.data import store_read

    return store_read.is_store(path)


def _from_store(path: Path) -> Part:
    from clickwise.data import store_read

    rows, documents = store_read.read_store(path)
    return Part(str(path), "store", rows, standard=True, documents=documents)


def _from_memory(table: Any, name: str, naming: Naming, reading: ReadOptions) -> Part:
    if isinstance(table, ubi.UbiRecords):
        return ubi.read_ubi(
            envelopes.opened(enumerate(table.records, 1)), table.name, "record", naming, reading
        )
    if isinstance(table, metarank.MetarankEvents):
        return metarank.read_metarank(enumerate(table.records, 1), table.name, "record", naming, reading)
    try:
        if isinstance(table, pl.LazyFrame):
            table = table.collect()
        elif type(table).__module__.startswith("pandas"):
            table = _from_pandas(table)
        elif isinstance(table, list | tuple):
            table = pl.DataFrame(table, infer_schema_length=None, strict=False)
        elif isinstance(table, dict) or hasattr(table, "__arrow_c_stream__"):
            table = table if isinstance(table, pl.DataFrame) else pl.DataFrame(table)
        else:
            raise TypeError(f"a {type(table).__name__} is neither a path nor a Polars, pandas or Arrow table")
    except (TypeError, ValueError, OverflowError, pl.exceptions.PolarsError) as error:
        raise InputError(f"{name} cannot be read: {error}.") from error
    return Part(name, "table", table)


def _from_pandas(table: Any) -> pl.DataFrame:
    table = table.reset_index(drop=not any(table.index.names)).rename(columns=str)
    # Arrow refuses a column that mixes numbers and text, as ids in pandas often do.
    mixed = [
        name
        for name, column in table.items()
        if column.dtype == object and {str} < set(map(type, column.dropna()))
    ]
    return pl.from_pandas(table.astype(dict.fromkeys(mixed, "string")))


def detect_format(file: File) -> str:
    if file.url or file.head.startswith(b"PAR1"):
        return "parquet"
    if file.head.startswith(b"PK\x03\x04"):
        return "xlsx"
    for start, problem in _OTHER_FORMATS.items():
        if re.match(start, file.head, re.DOTALL):
            raise InputError(f"{file.name} is {problem}.")
    text = file.head_text.lstrip()
    if not text:
        raise InputError(f"{file.name} is empty. Export it again.")
    if text.startswith("<") and ("<session" in text or text.startswith(("<?xml", "<!"))):
        return "trec-session"
    if _JSON_START.match(json_text.COMMENTS.sub("", text, count=1)):
        records = [record for _, record in islice(json_text.records(file), 50) if record]
        if any(map(metarank.is_metarank, records)):
            return "metarank"
        return "ubi" if any(map(ubi.is_ubi, records)) else "jsonl"
    return next((name for name, start in _TEXT_STARTS.items() if start.match(text[:20_000])), "csv")


def _belongs(file: File, naming: Naming, reading: ReadOptions) -> bool:
    if not file.head.strip():
        return False
    format = reading.get("format") or detect_format(file)
    if format in LABEL_FORMATS:
        return "click" not in naming.usual
    return format not in ("csv", "tsv") or delimited.find_header(file, naming.known())[0] > 0


def _from_file(file: File, label: str, naming: Naming, reading: ReadOptions) -> Iterator[Part]:
    format = reading.get("format") or detect_format(file)
    if not (file.head or file.url):
        raise InputError(f"{file.name} is empty. Export it again.")
    if format in _PLAIN_READERS:
        yield _PLAIN_READERS[format](file)
    elif format in ("csv", "tsv"):
        yield delimited.read_delimited(
            file, naming.known(), "\t" if format == "tsv" else delimited.SEPARATORS
        )
    elif format in ("ubi", "metarank"):
        read = ubi.read_ubi if format == "ubi" else metarank.read_metarank
        yield read(json_text.records(file), file.name, json_text.unit_of(file), naming, reading)
    elif format == "pyclick":
        yield yandex.read_pyclick(file, label)
    elif format == "parquet":
        with reading_errors(file.name):
            frame = pl.read_parquet(file.url or file.binary(), glob=False, hive_partitioning=False)
        yield Part(file.name, format, in_one_piece(frame))
    elif format == "xlsx":
        from clickwise.data.formats.sheets import read_sheets

        yield from read_sheets(file, naming.known())
    else:
        from clickwise.data.formats.trec_session import read_trec_session

        yield read_trec_session(file)

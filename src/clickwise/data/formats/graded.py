"""Labels and rankings as plain lines: TREC qrels, TREC runs and SVMlight."""

import re
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from clickwise.data.files import File, reading_errors
from clickwise.data.formats.batches import table_of
from clickwise.data.ledger import Part
from clickwise.errors import InputError

QRELS_START = re.compile(r"\s*(#.*\n\s*)*[^\s,;]+[ \t]+(\d+|Q0)[ \t]+\S+[ \t]+-?\d+(\.\d+)?[ \t]*(\n|$)")
RUN_START = re.compile(
    r"\s*(#.*\n\s*)*\S+[ \t]+(Q0|0)[ \t]+\S+[ \t]+\d+[ \t]+[-+\d.eE]+[ \t]+\S+[ \t]*(\n|$)"
)
SVMLIGHT_START = re.compile(r"\s*(#.*\n\s*)*[-+]?\d+(\.\d+)?[ \t]+(qid:\S+|\d+:[-+\d.])")
_COMMENT_ID = re.compile(r"\s*(?:docid\s*=\s*)?(\S+)")
_MAX_FEATURE = 5_000


def _fields(file: File, count: int, layout: str) -> Iterator[tuple[int, list[str]]]:
    for number, line in file.lines():
        fields = line.decode().split()
        # A query may start with a hash too, so a comment is a line that does not fit.
        if line.startswith(b"# ") or (line.startswith(b"#") and len(fields) != count):
            continue
        if len(fields) != count:
            raise InputError(
                f"{file.name}, line {number}, has {len(fields)} fields, but needs {count}: {layout}."
            )
        yield number, fields


def topics_path(qrels: Path) -> Path:
    """Where `export` puts the text of the queries that a qrels file names."""
    return qrels.with_name(qrels.name + ".topics.tsv")


def read_qrels(file: File) -> Part:
    lines = _fields(file, 4, "query, 0, document, grade")
    with reading_errors(file.name):
        numbers, frame = table_of(((n, f[0], f[2], f[3]) for n, f in lines), ("query", "doc", "label"))
        if file.path and topics_path(file.path).is_file():
            topics = topics_path(file.path).read_text("utf-8").split("\n")
            texts = dict(line.split("\t", 1) for line in topics if "\t" in line)
            frame = frame.with_columns(pl.col("query").replace(texts))
    return Part(file.name, "qrels", frame, numbers, "line", standard=True)


def read_trec_run(file: File) -> Part:
    """As in trec_eval, the scores give the order and the rank column is ignored."""
    lines = _fields(file, 6, "query, Q0, document, rank, score, tag")
    with reading_errors(file.name):
        numbers, frame = table_of(((n, f[0], f[2], f[4]) for n, f in lines), ("query", "doc", "score"))
    order = pl.struct(pl.col("score").cast(pl.Float64, strict=False), "doc")
    frame = frame.with_columns(rank=order.rank("ordinal", descending=True).over("query"))
    return Part(file.name, "trec-run", frame, numbers, "line", standard=True)


def read_svmlight(file: File) -> Part:
    """Features become `feature_N`. Without `qid`, the groups come from LightGBM's `.query` file."""
    rows: list[tuple] = []
    cells = []
    with reading_errors(file.name):
        for number, line in file.lines():
            body, _, comment = line.decode().partition("#")
            if fields := body.split():
                query = fields.pop(1)[4:] if fields[1:] and fields[1].startswith("qid:") else None
                named = _COMMENT_ID.match(comment)
                rows.append((number, fields[0], query, named[1] if named else str(len(rows))))
                cells.append(" ".join(fields[1:]))
        numbers, frame = table_of(rows, ("label", "query", "doc"))
        if "query" not in frame:
            frame = frame.with_columns(query=_groups(file, frame.height))
        frame = frame.hstack(_features(file.name, cells, numbers))
    return Part(file.name, "svmlight", frame, numbers, "line", standard=True)


def _features(name: str, cells: list[str], numbers: pl.Series) -> list[pl.Series]:
    pairs = pl.DataFrame({"pair": cells}, {"pair": pl.String}).with_row_index().filter(pl.col("pair") != "")
    pairs = pairs.with_columns(pl.col("pair").str.split(" ")).explode("pair")
    halves = pl.col("pair").str.splitn(":", 2).struct
    pairs = pairs.with_columns(
        feature=halves[0].cast(pl.Int32, strict=False), value=halves[1].cast(pl.Float64, strict=False)
    )
    bad = pairs.filter(
        ~pl.col("feature").is_between(0, _MAX_FEATURE).fill_null(False) | pl.col("value").is_null()
    )
    if bad.height:
        raise InputError(
            f"{name}, line {numbers[bad['index'][0]]}: {bad['pair'][0][:40]!r} is not FEATURE:VALUE "
            f"with a feature number up to {_MAX_FEATURE:,}."
        )
    return [
        pl.zeros(len(cells), eager=True).scatter(group["index"], group["value"]).alias(f"feature_{feature}")
        for (feature,), group in sorted(pairs.partition_by("feature", as_dict=True).items())
    ]


def _groups(file: File, rows: int) -> pl.Series:
    path = Path(re.sub(r"\.(gz|zst)$", "", file.name) + ".query")
    sizes = [int(size) for size in path.read_text().split()] if path.is_file() else []
    if sum(sizes) != rows or min(sizes, default=0) < 0:
        raise InputError(
            f"{file.name} has no qid, so it needs {path}, with group sizes that add up to {rows:,}."
        )
    return pl.Series(
        [str(query) for query, size in enumerate(sizes, 1) for _ in range(size)], dtype=pl.String
    )

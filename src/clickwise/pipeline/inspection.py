"""`inspect` and `convert`: what a log holds once it is read, and that log as a plain table."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Unpack

import polars as pl

from clickwise.data.clean import clean_log
from clickwise.data.counts import as_counts
from clickwise.data.log import ClickLog, Kind
from clickwise.data.opening import AnySource, open_log, shards_if_large
from clickwise.data.options import ReadOptions
from clickwise.data.read import indexed, read_log
from clickwise.data.shards import AnyLog, ShardedLog
from clickwise.data.write import check_table_path, write_table, write_tables
from clickwise.pipeline.outputs import check_output


@dataclass(frozen=True, repr=False)
class Inspection:
    log: AnyLog

    @property
    def account(self) -> pl.DataFrame:
        """A row per reason: whether rows were `dropped` or only `noticed`, how many, and where some are."""
        audit = self.log.audit
        rows = [
            (outcome, reason, count, audit.examples.get(reason, []))
            for outcome, counts in (("dropped", audit.dropped), ("noticed", audit.noticed))
            for reason, count in counts.items()
        ]
        schema = {
            "outcome": pl.String,
            "reason": pl.String,
            "count": pl.Int64,
            "examples": pl.List(pl.String),
        }
        return pl.DataFrame(rows, schema, orient="row")  # type: ignore[arg-type]

    def summary(self) -> dict[str, Any]:
        log = self.log
        span = log.span
        return {
            "kind": log.kind,
            "pages": log.n_pages if log.kind == "pages" else 0,
            "queries": log.n_queries,
            "documents": log.count_distinct("doc"),
            "impressions": {"pages": len(log), "counts": round(log.total_weight), "clicks": 0}[log.kind],
            "clicks": log.n_clicks,
            "start": span and span[0].isoformat(),
            "end": span and span[1].isoformat(),
            "columns": list(log.columns),
            "rows_kept": log.audit.rows_kept,
            **asdict(log.audit),
        }

    def __repr__(self) -> str:
        return "\n".join([repr(self.log), *self.log.audit.notes, str(self.account)])


def inspect(log: AnySource, *, memory: str | int | None = None, **reading: Unpack[ReadOptions]) -> Inspection:
    """What was read, what was dropped and why. Unlike `read_log`, it accepts a log with nothing left."""
    if (sharded := shards_if_large(log, memory, reading)) is not None:
        return Inspection(sharded)
    assert not isinstance(log, ShardedLog)
    if isinstance(log, ClickLog):
        return Inspection(read_log(log, **reading))
    return Inspection(indexed(clean_log(log, **reading), reading))


def convert(
    log: AnySource, out: str | Path, *, memory: str | int | None = None, **reading: Unpack[ReadOptions]
) -> Inspection:
    """Write any log as a clean table, with ids and query text as they were written."""
    check_table_path(out)
    check_output(out, [log])
    read = open_log(log, memory, **reading)
    if isinstance(read, ShardedLog):
        schema = _as_written(pl.DataFrame(schema=read.schema), read.kind).schema
        write_tables((_as_written(table, read.kind) for table in read.tables()), schema, out, exact=True)
    else:
        write_table(_as_written(read.table, read.kind), out, exact=True)
    return Inspection(read)


def _as_written(table: pl.DataFrame, kind: Kind) -> pl.DataFrame:
    return (
        table.rename({"weight": "page_weight"}, strict=False) if kind == "pages" else as_counts(table, kind)
    )

"""Between Spark's data frames and ours, by way of Arrow, without passing through the driver."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
import polars.selectors as cs
import pyarrow

from clickwise.data.ledger import Part
from clickwise.data.options import ReadOptions
from clickwise.data.packing import pack, unpack

if TYPE_CHECKING:
    from pyspark import RDD
    from pyspark.sql import DataFrame, SparkSession

NAME = "The data frame"
_BATCH_ROWS = 500_000


@dataclass(frozen=True)
class Rows:
    """A piece of a data frame."""

    packed: bytes

    def batches(self, reading: ReadOptions) -> Iterator[Part]:
        yield Part(NAME, "table", unpack(np.frombuffer(self.packed, np.uint8)), unit="row of its batch")


def pieces_of(frame: DataFrame) -> RDD[Rows]:
    return frame.mapInArrow(_packed_batches, "packed binary").rdd.map(lambda row: Rows(bytes(row.packed)))


def _packed_batches(batches: Iterable[pyarrow.RecordBatch]) -> Iterator[pyarrow.RecordBatch]:
    pending: list[pyarrow.RecordBatch] = []
    for batch in batches:
        pending.append(batch)
        if sum(map(len, pending)) >= _BATCH_ROWS:
            yield _as_one_cell(pending)
            pending = []
    if pending:
        yield _as_one_cell(pending)


def _as_one_cell(batches: list[pyarrow.RecordBatch]) -> pyarrow.RecordBatch:
    return pyarrow.record_batch(
        {"packed": [pack(pl.DataFrame(pyarrow.Table.from_batches(batches))).tobytes()]}
    )


def to_frame(session: SparkSession, tables: RDD[pl.DataFrame]) -> DataFrame:
    from pyspark.sql.pandas.types import from_arrow_schema

    blank = pl.concat(tables.map(lambda table: table.clear()).collect(), how="diagonal_relaxed")
    cells = session.createDataFrame(tables.map(lambda table: (pack(table).tobytes(),)), "packed binary")
    return cells.mapInArrow(partial(_unpacked_batches, blank), from_arrow_schema(_for_spark(blank).schema))


def _unpacked_batches(blank: pl.DataFrame, batches: Iterable[Any]) -> Iterator[pyarrow.RecordBatch]:
    for packed in (cell for batch in batches for cell in batch["packed"].to_pylist()):
        table = pl.concat([blank, unpack(np.frombuffer(packed, np.uint8))], how="diagonal_relaxed")
        yield from _for_spark(table).to_batches(_BATCH_ROWS // 10)


def _for_spark(table: pl.DataFrame) -> pyarrow.Table:
    """Spark has no unsigned numbers, and reads only Arrow's oldest kind of text."""
    arrow = table.cast({cs.unsigned_integer(): pl.Int64}).to_arrow(compat_level=pl.CompatLevel.oldest())
    fields = (
        field.with_type(pyarrow.string()) if field.type == pyarrow.large_string() else field
        for field in arrow.schema
    )
    return arrow.cast(pyarrow.schema(fields))

"""Who read what and when, kept both by user and by document."""

from __future__ import annotations

import math

import numpy as np
import polars as pl

from clickwise.evaluation.lists import starts_of
from clickwise.personal import _peer_kernels

SCHEMA = pl.Schema({"user": pl.String, "row": pl.Int32, "time": pl.Float64})
"""`row` is a document's number. `time` is in Unix seconds, or -inf if it is unknown."""


class Readings:
    """Never changed once built. Only a user's first reading of a document is kept."""

    def __init__(self, table: pl.DataFrame, n_documents: int) -> None:
        self.n_documents = n_documents
        self.table = table.cast(SCHEMA).group_by("user", "row").min().sort("user", "time", "row")
        users = self.table.group_by("user", maintain_order=True).len()
        self._code = {user: code for code, user in enumerate(users["user"])}
        sizes = users["len"].to_numpy().astype(np.int64)
        self._starts = starts_of(sizes)
        self._rows = self.table["row"].to_numpy().astype(np.int64)
        self._times = self.table["time"].to_numpy(writable=True)
        self._all_times = np.sort(self._times)
        self.latest = float(self._times.max(initial=0.0))
        by_document = np.lexsort((self._times, self._rows))
        self._readers = (
            starts_of(np.bincount(self._rows, minlength=n_documents)),
            np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)[by_document],
            self._times[by_document],
        )

    def of_user(self, user: str | None, before: float, limit: int) -> np.ndarray:
        """The last `limit` documents that the user read before a time, oldest first."""
        code = self._code.get(user)
        if code is None:
            return self._rows[:0]
        first = self._starts[code]
        end = first + self._times[first : self._starts[code + 1]].searchsorted(before)
        return self._rows[max(first, end - limit) : end]

    def peers(
        self, user: str | None, own: np.ndarray, rows: np.ndarray, before: float, depth: int
    ) -> np.ndarray:
        """How far each document was read by users who also read `own`, beyond what its popularity explains.

        Each document's last `depth` readers count. A document that everyone reads is not personal.
        """
        so_far = self._starts, self._times, int(self._all_times.searchsorted(before))
        code = self._code.get(user, -1)
        return _peer_kernels.peer_lift(*self._readers, *so_far, code, own, rows, float(before), depth)

    def plus(self, table: pl.DataFrame) -> Readings:
        return Readings(pl.concat([self.table, table.select(SCHEMA.names()).cast(SCHEMA)]), self.n_documents)

    def without_user(self, user: str) -> Readings:
        return (
            Readings(self.table.filter(pl.col("user") != user), self.n_documents)
            if user in self._code
            else self
        )


def timed(history: pl.DataFrame) -> pl.DataFrame:
    """`user`, `doc` and `time` of a history table, with times as `SCHEMA` has them."""
    seconds = pl.col("time").dt.epoch("us") / 1e6 if "time" in history else pl.lit(None, pl.Float64)
    return history.select("user", "doc", time=seconds.fill_null(-math.inf)).drop_nulls()


def numbered(readings: pl.DataFrame, docs: list[str]) -> pl.DataFrame:
    """The `timed` readings of `docs`, with each document's place among them as `row`."""
    rows = pl.DataFrame({"doc": docs}, {"doc": pl.String}).with_row_index("row")
    return readings.join(rows, on="doc").select(SCHEMA.names())

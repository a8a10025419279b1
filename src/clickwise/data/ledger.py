"""Follows every input row through the joins and repairs, and writes the `Audit`.

Each frame in the reading code carries ROW, the input row that it came from. An input row is kept if
anything made from it reaches the log. Otherwise it is dropped, for the last reason that it met.
"""

from bisect import bisect_right
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from clickwise.data.audit import EXAMPLES_PER_KIND, Audit

ROW = "__row"
NO_RESULTS = "page without results"


@dataclass
class Part:
    """One table as a format's reader found it."""

    name: str
    format: str
    frame: pl.DataFrame
    numbers: pl.Series | int = 1
    """Where each row stands in the file, or where the first does if the rest follow."""
    unit: str = "row"
    standard: bool = False
    """Whether the columns have our names already."""
    documents: pl.DataFrame | None = None
    notes: list[str] = field(default_factory=list)
    unmapped: frozenset[str] = frozenset()
    """Our names for which `--column` gives a name that this table lacks."""


class Ledger:
    def __init__(self) -> None:
        self.rows_read = 0
        self._places: list[tuple[str, pl.Series | int]] = []
        self._offsets: list[int] = []
        self._formats: list[str] = []
        self._left_out: list[tuple[str, pl.Series]] = []
        self._folded: list[pl.DataFrame] = []
        self._used: list[pl.Series] = []
        self._audit = Audit()

    def enter(self, part: Part) -> pl.Series:
        """Count a part's rows as read, and return their ROW."""
        first = self.rows_read
        self.rows_read += part.frame.height
        self._offsets.append(first)
        self._places.append((f"{part.name}, {part.unit}", part.numbers))
        self._formats.append(part.format)
        for note in part.notes:
            self.note(note)
        return pl.int_range(first, self.rows_read, dtype=pl.UInt32, eager=True).alias(ROW)

    def place(self, row: int) -> str:
        """Such as `clicks.csv, row 12`."""
        part = bisect_right(self._offsets, row) - 1
        name, numbers = self._places[part]
        index = row - self._offsets[part]
        return f"{name} {numbers + index if isinstance(numbers, int) else numbers[index]}"

    def source_of(self, frame: pl.DataFrame) -> str:
        """The name of the file that a frame's first row came from."""
        if frame.is_empty():
            return self._places[0][0].rpartition(", ")[0] if self._places else "The table"
        return self.place(frame[ROW][0]).rpartition(", ")[0]

    def part_of(self, rows: pl.Series) -> pl.Series:
        return pl.Series(np.searchsorted(self._offsets, rows.to_numpy(), side="right"))

    def drop(self, frame: pl.DataFrame, unwanted: pl.Expr | pl.Series, reason: str) -> pl.DataFrame:
        """`frame` without the unwanted rows."""
        mask = _mask(frame, unwanted)
        if not mask.any():
            return frame
        self.leave_out(frame[ROW].filter(mask), reason)
        return frame.filter(~mask)

    def drop_pages(self, table: pl.DataFrame, unwanted: pl.Expr | pl.Series, reason: str) -> pl.DataFrame:
        """`table` without the pages that have an unwanted row. Events folded into them go too."""
        pages = table["page"].filter(_mask(table, unwanted)).unique()
        if pages.is_empty():
            return table
        gone = pl.col("page").is_in(pages.implode())
        self._folded = [self.drop(events, gone, reason) for events in self._folded]
        return self.drop(table, gone, reason)

    def leave_out(self, rows: pl.Series, reason: str) -> None:
        self._left_out.append((reason, rows))

    def fold(self, events: pl.DataFrame) -> None:
        """These rows live on in their `page`, and are kept if it is."""
        self._folded.append(events.select(ROW, "page"))

    def keep(self, rows: pl.Series) -> None:
        self._used.append(rows)

    def notice(self, kind: str, rows: pl.Series) -> None:
        if len(rows):
            self._count(self._audit.noticed, kind, rows)

    def note(self, sentence: str) -> None:
        self._audit.note(sentence)

    def warn(self, sentence: str) -> None:
        self._audit.warn(sentence)

    def close(self, table: pl.DataFrame) -> Audit:
        """Settle the account, given the rows that reached the log."""
        kept = np.zeros(self.rows_read, bool)
        for rows in (table[ROW], *self._used):
            kept[rows.to_numpy()] = True
        if self._folded:
            folded = pl.concat(self._folded).join(table.select("page").unique(), on="page", how="semi")
            kept[folded[ROW].to_numpy()] = True
        settled = kept.copy()
        for reason, rows in reversed(self._left_out):
            index = rows.to_numpy()
            self.notice(reason, rows.filter(pl.Series(kept[index])))
            self._count(self._audit.dropped, reason, rows.filter(pl.Series(~settled[index])).unique())
            settled[index] = True
        self._count(self._audit.dropped, NO_RESULTS, pl.Series(np.flatnonzero(~settled)))
        audit = self._audit
        audit.format = ", ".join(dict.fromkeys(self._formats)) or audit.format
        audit.rows_read = self.rows_read
        audit.dropped = dict(sorted(audit.dropped.items(), key=lambda item: (-item[1], item[0])))
        return audit

    def _count(self, counts: dict[str, int], kind: str, rows: pl.Series) -> None:
        if rows.is_empty():
            return
        counts[kind] = counts.get(kind, 0) + len(rows)
        found = [self.place(row) for row in rows.unique().bottom_k(EXAMPLES_PER_KIND).sort()]
        examples = dict.fromkeys(self._audit.examples.get(kind, []) + found)
        self._audit.examples[kind] = list(examples)[:EXAMPLES_PER_KIND]


def _mask(frame: pl.DataFrame, condition: pl.Expr | pl.Series) -> pl.Series:
    mask = condition if isinstance(condition, pl.Series) else frame.select(condition).to_series()
    return mask.fill_null(False)

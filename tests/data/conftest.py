from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

START = datetime(2026, 3, 12, 10, tzinfo=UTC)


@pytest.fixture
def table():
    """Six pages of three results over three days, in the order that `read_log` gives them."""
    rows = [
        {
            "page": f"p{page}",
            "query": ("café crème", 'tv, 27"')[page % 2],
            "doc": ("007", "7", "x")[(page + slot) % 3],
            "position": slot + 1,
            "click": int(clicked := (page, slot) in {(0, 0), (1, 1), (2, 0), (2, 2), (4, 0)}),
            "time": START + timedelta(hours=11 * page),
            "session": f"s{page // 3}",
            "dwell": 12.5 * (page + 1) if clicked else None,
        }
        for page in range(6)
        for slot in range(3)
    ]
    return pl.DataFrame(rows).cast({"position": pl.Int32, "click": pl.UInt8})


@pytest.fixture
def write(tmp_path):
    def write_file(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write_file


@pytest.fixture
def pages_of():
    """A log as text: `query: doc@position*` for each page, with a star for a click."""

    def describe(log):
        cell = pl.format(
            "{}@{}{}",
            "doc",
            "position",
            pl.when(pl.col("click") == 1).then(pl.lit("*")).otherwise(pl.lit("")),
        )
        pages = log.table.group_by("page", maintain_order=True).agg(
            pl.col("query").first(), cell.str.join(" ")
        )
        return [f"{query}: {cells}" for _, query, cells in pages.iter_rows()]

    return describe

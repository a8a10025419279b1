import polars as pl
import pytest

import clickwise
from clickwise.data import opening
from clickwise.data.spill import Disk


@pytest.fixture
def shard(monkeypatch):
    """Shard files as if they were huge, into pieces of `weight` bytes."""

    def sharded(source, weight=400_000, **reading):
        monkeypatch.setattr(opening, "MAX_SHARD_WEIGHT", weight)
        return opening.shard_files(source, Disk(4 * 10**9), reading)

    return sharded


@pytest.fixture
def nothing_fits(monkeypatch):
    """Every command then spills its log."""
    monkeypatch.setattr(opening, "MAX_SHARD_WEIGHT", 1_000_000)
    monkeypatch.setattr(opening, "_BASE_BYTES", 10**15)


@pytest.fixture(scope="session")
def skewed():
    """A simulated log in which one query has about 40% of the pages."""
    return clickwise.simulate(
        3000,
        150,
        behaviour="dbn",
        zipf=1.5,
        days=10,
        users=400,
        dwell=True,
        shuffle_share=0.1,
        layouts={"desktop": 1, "phone": 1.5},
        seed=3,
    ).table


@pytest.fixture(scope="session")
def folder(skewed, tmp_path_factory):
    """That log in three files, among which each page's rows are scattered."""
    folder = tmp_path_factory.mktemp("log")
    rows = skewed.sample(fraction=1, shuffle=True, seed=0)
    for number, part in rows.group_by(pl.int_range(pl.len()).alias("n") % 3):
        part.drop("n", strict=False).write_parquet(folder / f"{number[0]}.parquet")
    return folder

"""`--memory` and `--spark`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from clickwise.data.options import ReadOptions

MemoryOption = Annotated[
    str | None,
    typer.Option(
        metavar="SIZE", help="Spill a larger log to disk, as in 4GB. By default 60% of what is free."
    ),
]
SparkOption = Annotated[
    str | None,
    typer.Option(metavar="MASTER", help="Run on Spark: a master's URL, or auto under spark-submit."),
]


@contextmanager
def on_spark(log: list[Path], master: str | None, memory: str | None, reading: ReadOptions) -> Iterator[Any]:
    """The log on the cluster for the length of the block, or its paths as they are if there is no master."""
    if master is None:
        yield log
        return
    from clickwise.distributed.spark import Spark

    with Spark(master, memory=memory) as spark:
        yield spark.read(log, **reading)

"""Running on Spark."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
import warnings
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar, Unpack

import polars as pl

from clickwise.clicks.models import ClickModel
from clickwise.clicks.selection import JUDGING_MODELS, choose_click_model, judging_model
from clickwise.data.budget import memory_budget
from clickwise.data.ledger import Part
from clickwise.data.opening import shard_files, shard_weight
from clickwise.data.options import ReadOptions
from clickwise.data.pieces import weigh
from clickwise.data.read import nothing_usable
from clickwise.data.shards import Shard, ShardedLog
from clickwise.data.shuffling import shuffle
from clickwise.data.sources import check_options
from clickwise.errors import InputError, MissingExtraError, import_extra
from clickwise.pipeline.model import Model, load_model
from clickwise.pipeline.sharded_fitting import gather_sharded

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

    from clickwise.distributed.spark_partitions import OnSpark

T = TypeVar("T")

LEAST_JAVA = 17
_TASK_MEMORY = "1200MB"
_PROBE_ROWS = 2_000


class Spark:
    """Keeps a log on a cluster. `fit`, `update`, `learn`, `bias` and `evaluate` take what `read` returns.

    Args:
        cluster: a `SparkSession`, or a master's URL such as `local[4]`, or `auto` under `spark-submit`.
            A session that is started here stops at the end of a `with` block.
        memory: what Python may take for one task, which sets the size of a partition.
    """

    def __init__(self, cluster: SparkSession | str = "auto", *, memory: str | int | None = None) -> None:
        self.memory = memory_budget(memory or _TASK_MEMORY)
        self._started = isinstance(cluster, str)
        self.session = _start(cluster) if isinstance(cluster, str) else cluster

    def read(self, log: Any, **reading: Unpack[ReadOptions]) -> ShardedLog:
        """Shard a Spark data frame, or files that every executor can open, by query."""
        from pyspark.sql import DataFrame

        if isinstance(log, ShardedLog):
            return log.as_read(reading)
        sharded = self._shard(log, reading) if isinstance(log, DataFrame) else shard_files(log, self, reading)
        if sharded is None:
            raise InputError(
                "Spark reads a Spark data frame, or log files that exist on every executor. Check the path. "
                "For a store or a pipe, write a file first with `clickwise convert`."
            )
        if not sharded.n_pages:
            raise nothing_usable(sharded.audit)
        return sharded

    def judge(
        self, log: Any, *, model: str | None = None, seed: int = 0, **reading: Unpack[ReadOptions]
    ) -> DataFrame:
        """The judgments of a log, as `clickwise.judge` makes them."""
        log = self.read(log, **reading)
        model = model or judging_model(choose_click_model(log, seed, [*JUDGING_MODELS, "dctr"]))
        tables: Any = gather_sharded(log, model, seed).judgments()[1]
        return tables.frame()

    def predict(self, model: Model | str | Path, log: Any, **reading: Unpack[ReadOptions]) -> DataFrame:
        """The clean rows of a log, with `p_click` and `p_click_given_above`."""
        model = load_model(model)
        shards: Any = self.read(log, **model.reading(**reading)).shards
        return shards.map(partial(_predicted, model.click_model)).frame()

    def spread(self, items: list[T]) -> OnSpark[T]:
        from clickwise.distributed.spark_partitions import OnSpark

        return OnSpark(self.session, self.session.sparkContext.parallelize(items, len(items)))

    def _shard(self, frame: DataFrame, reading: ReadOptions) -> ShardedLog:
        from clickwise.distributed.spark_frames import NAME, pieces_of
        from clickwise.distributed.spark_partitions import OnSpark

        check_options(reading)
        probe = pl.DataFrame(frame.limit(_PROBE_ROWS).toArrow())
        if probe.is_empty():
            raise InputError("The log is empty: the data frame has no rows.")
        weight = weigh(probe) / probe.height * frame.count()
        pieces: Any = OnSpark(self.session, pieces_of(frame))
        return shuffle(pieces, [Part(NAME, "table", probe)], weight, shard_weight(self), reading)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._started:
            self.session.stop()


def _predicted(model: ClickModel, shard: Shard) -> pl.DataFrame:
    log = shard.log
    return log.table.with_columns(
        p_click=model.predict(log), p_click_given_above=model.predict_given_above(log)
    )


def _start(master: str) -> SparkSession:
    sql = import_extra("pyspark.sql", "spark")
    check_java()
    builder = sql.SparkSession.builder.appName("clickwise").config("spark.ui.showConsoleProgress", "false")
    if master != "auto":
        builder = builder.master(master)
    if master.startswith("local") or "PYSPARK_GATEWAY_PORT" not in os.environ:
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    if master.startswith("local"):
        # Nothing on another machine has any business with a local run.
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
        builder = builder.config("spark.ui.enabled", "false")
    # A gathered model can pass Spark's default limit of 1 GB.
    builder = builder.config("spark.driver.maxResultSize", "4g").config("spark.log.level", "ERROR")
    try:
        with warnings.catch_warnings():
            # PySpark warns of a version of pandas that nothing here uses.
            warnings.simplefilter("ignore", FutureWarning)
            return builder.getOrCreate()
    except Exception as error:
        cause = next((line for line in str(error).splitlines() if "Exception" in line), str(error))
        raise InputError(
            f"Spark did not start with the master {master!r} ({cause.strip(' :')[:200]}). "
            "Give one such as local[4], spark://HOST:7077 or yarn."
        ) from error


def check_java() -> None:
    home = os.environ.get("JAVA_HOME")
    java = shutil.which("java", path=Path(home, "bin") if home else None)
    said = subprocess.run([java, "-version"], capture_output=True, text=True).stderr if java else ""
    version = re.search(r'version "(\d+)', said)
    if not version or int(version[1]) < LEAST_JAVA:
        found = f"Java {version[1]} is installed" if version else "none was found"
        raise MissingExtraError(
            f"Spark needs Java {LEAST_JAVA} or later, and {found}. Install it, as with "
            f"`apt install openjdk-{LEAST_JAVA}-jre-headless`, or point JAVA_HOME at it."
        )

"""On a `local-cluster` of two executor processes."""

import signal
import subprocess
import sys

import numpy as np
import polars as pl
import psutil
import pytest
from polars.testing import assert_frame_equal

import clickwise
from clickwise.data import opening
from clickwise.errors import InputError, MissingExtraError

slow = pytest.mark.slow
EM_MODELS = [name for name in clickwise.CLICK_MODELS if name != "boosted"]


@pytest.fixture(scope="module")
def spark():
    with pytest.MonkeyPatch.context() as patch, clickwise.Spark("local-cluster[2,1,1024]") as spark:
        patch.setattr(opening, "MAX_SHARD_WEIGHT", 1_500_000)
        yield spark


@pytest.fixture(scope="module")
def logs(spark, folder):
    return clickwise.read_log(folder, layout="layout"), spark.read(folder, layout="layout")


def executors():
    children = psutil.Process().children(recursive=True)
    running = (each for each in children if each.status() != psutil.STATUS_ZOMBIE)
    return [each for each in running if "CoarseGrainedExecutorBackend" in " ".join(each.cmdline())]


def gap(one, other, log):
    return np.abs(one.click_model.predict_given_above(log) - other.click_model.predict_given_above(log)).max()


@slow
@pytest.mark.parametrize("name", EM_MODELS)
def test_spark_and_one_machine_agree(name, logs):
    log, sharded = logs
    assert sharded.hot_queries["pages"].max() > 0.35 * log.n_pages and len(executors()) == 2
    assert gap(clickwise.fit(log, name), clickwise.fit(sharded, name), log) < 1e-6


@slow
def test_killing_an_executor_changes_nothing(logs, monkeypatch):
    from clickwise.distributed import spark_partitions

    log, sharded = logs
    advance, killed = spark_partitions.OnSpark.advance, []

    def advance_and_kill(self, function):
        if len(self._rounds) == 6:
            killed.append(executors()[0])
            killed[0].send_signal(signal.SIGKILL)
        return advance(self, function)

    undisturbed = clickwise.fit(sharded, "dbn")
    monkeypatch.setattr(spark_partitions.OnSpark, "advance", advance_and_kill)
    monkeypatch.setattr(spark_partitions, "_LONGEST_CHAIN", 4)
    assert gap(clickwise.fit(sharded, "dbn"), undisturbed, log) == 0
    assert killed and killed[0] not in executors()


@slow
def test_data_frames_in_and_out(spark, skewed):
    frame = spark.session.createDataFrame(skewed.cast({"click": pl.Int32}).to_arrow()).repartition(3)
    sharded = spark.read(frame)
    judgments = pl.DataFrame(spark.judge(sharded, model="dbn").toArrow())
    expected = clickwise.judge(skewed, model="dbn").table.drop("key")
    assert_frame_equal(judgments, expected, check_row_order=False, check_dtypes=False, abs_tol=1e-6)
    model = clickwise.fit(skewed, "ubm")
    predicted, columns = pl.DataFrame(spark.predict(model, sharded).toArrow()), ["page", "doc", "p_click"]
    assert_frame_equal(
        predicted[columns], clickwise.predict(model, skewed).table[columns], check_row_order=False
    )


@slow
def test_an_update_agrees(spark, logs, folder):
    earlier = clickwise.fit(folder, "pbm", until="2026-01-05", layout="layout")
    assert gap(*(clickwise.update(earlier, each) for each in logs), logs[0]) < 1e-6


@slow
def test_bad_input_on_an_executor_is_a_clear_error(spark, skewed, tmp_path):
    skewed.drop("position").write_parquet(tmp_path / "log.parquet")
    with pytest.raises(InputError, match="no 'position' column"):
        spark.read(tmp_path)


@slow
def test_learn_from_the_command_line(folder, tmp_path):
    out, flags = tmp_path / "out", ["--model", "pbm", "--ranker", "judgments"]
    expected = clickwise.learn(folder, out, click_model="pbm", ranker="judgments").judgments
    command = [sys.executable, "-m", "clickwise", "learn", folder, "-o", out, "--spark", "local[2]", *flags]
    finished = subprocess.run(command, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    written = pl.read_parquet(out / "judgments.parquet" / "part-*")
    assert_frame_equal(written, expected, check_row_order=False, check_dtypes=False, abs_tol=1e-6)
    clickwise.learn(folder, out, click_model="pbm", ranker="engine")
    assert (out / "judgments.parquet").is_file() and len(list(out.iterdir())) == 4


def test_missing_pyspark_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyspark.sql", None)
    with pytest.raises(MissingExtraError, match="'spark' extra"):
        clickwise.Spark("local")


@pytest.mark.parametrize(
    ("script", "found"), [(None, "none was found"), ("echo 'version \"11.0.2\"' >&2", "Java 11")]
)
def test_missing_java_is_named(script, found, monkeypatch, tmp_path):
    from clickwise.distributed.spark import check_java

    if script:
        (tmp_path / "bin").mkdir()
        (tmp_path / "bin" / "java").write_text(f"#!/bin/sh\n{script}")
        (tmp_path / "bin" / "java").chmod(0o755)
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    with pytest.raises(MissingExtraError, match=f"needs Java 17.*{found}"):
        check_java()

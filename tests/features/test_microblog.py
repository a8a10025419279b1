"""Features learned on 30 results must rank 1,000, by real judgments."""

import polars as pl
import pytest

from benchmarks import study_microblog as study


@pytest.mark.slow
@pytest.mark.usefixtures("real_data")
@pytest.mark.parametrize("stretch", [1, 4])
def test_aspects_beats_the_engine_and_every_fixed_decay(stretch):
    candidates = study.read_candidates()
    splits = [(train, study.stretched(test, stretch)) for train, test in study.folds_of(candidates, seed=0)]
    assert study.precision(candidates, pl.col("score"))["ap"].mean() == pytest.approx(0.395, abs=0.001)
    assert study.cross_validate(splits, "aspects", study.Traffic(), seed=0)["ap"].mean() >= 0.415

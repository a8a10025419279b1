"""A model that the first release wrote, from a simulated news site, gives the same answers in later ones."""

from pathlib import Path

import polars as pl
import pytest

import clickwise

FOLDER = Path(__file__).parents[1] / "formats" / "model-1"


def test_a_model_of_format_1_still_judges_predicts_and_ranks():
    model, expected = clickwise.load_model(FOLDER), pl.read_csv(FOLDER / "expected.csv")
    assert (model.click_model.name, model.ranker.name, model.trained_on.pages) == ("dbn", "aspects", 400)
    assert model.judgments.table["impressions"].sum() == 2000
    answers = ["p_click", "p_click_given_above", "rerank_score"]
    log = expected.drop(answers)
    found = clickwise.predict(model, log).table.with_columns(
        clickwise.rerank(log, model=model).table["rerank_score"]
    )
    assert found[answers].to_numpy() == pytest.approx(expected[answers].to_numpy(), abs=1e-4)

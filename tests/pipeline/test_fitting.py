"""`fit`, `predict` and `compare`, through the library and the command line."""

from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

import clickwise
from clickwise.cli.commands.click_models import _NAMES
from clickwise.errors import InputError
from clickwise.pipeline.fitting import auto_choice


@pytest.fixture(scope="module")
def table():
    return clickwise.simulate(1200, 6, page_length=4, behaviour="cascade", days=4).table


@pytest.fixture(scope="module")
def log(table, tmp_path_factory):
    table.write_csv(path := tmp_path_factory.mktemp("fitting") / "log.csv")
    return path


def test_the_help_names_every_model():
    assert _NAMES.split(", ") == list(clickwise.CLICK_MODELS)


def test_the_cascade_example_from_file_to_file(cli, tmp_path):
    clicked = [2] * 100 + [3] * 100 + [0] * 300
    rows = [
        (page, "q", f"d{rank}", rank, int(rank == at))
        for page, at in enumerate(clicked)
        for rank in (1, 2, 3)
    ]
    log, model = tmp_path / "log.csv", tmp_path / "model"
    pl.DataFrame(rows, ["page", "query", "doc", "position", "click"], orient="row").write_csv(log)
    assert cli("fit", log, "--model", "cascade", "--prior", 0, 0, "-o", model, "--json").json["pages"] == 500
    assert cli("predict", model, log, "-o", tmp_path / "p.csv").code == 0
    unclicked = pl.read_csv(tmp_path / "p.csv").tail(3)
    assert unclicked["p_click_given_above"].to_list() == pytest.approx([0, 0.2, 0.25], abs=1e-5)
    assert unclicked["p_click"].to_list() == pytest.approx([0, 0.2, 0.2], abs=1e-5)


def test_auto_finds_that_people_stop_at_a_click_and_repeats_itself(cli, log, tmp_path):
    for name in "ab":
        result = cli("fit", log, "-o", tmp_path / name, "--json").json
    assert result["model"] in ("cascade", "dcm", "sdbn", "dbn", "ccm", "ubm", "mixture", "boosted")
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    assert clickwise.load_model(tmp_path / "a").click_model.parameters() == result["parameters"]


def test_predict_returns_every_row_and_column_in_the_order_given(table):
    model = clickwise.fit(table, "dbn")
    broken = table.head(1).with_columns(page=pl.lit("broken"), doc=pl.lit(None, pl.String))
    given = pl.concat([table.reverse(), broken]).with_row_index("note")
    prediction = clickwise.predict(model, given)
    assert prediction.table.drop("p_click", "p_click_given_above").equals(given)
    assert prediction.table["p_click"][-1] is None
    kept = prediction.table.head(-1)
    chance = kept["p_click_given_above"].to_numpy()
    assert chance[::-1] == pytest.approx(model.click_model.predict_given_above(table))
    assert prediction.log_likelihood == pytest.approx(
        np.log(np.where(kept["click"], chance, 1 - chance)).mean()
    )


def test_scores_on_the_pages_that_were_learned_from_say_so(cli, log, table, tmp_path):
    clickwise.fit(table.head(400), "pbm").save(tmp_path / "model")
    finished = cli("predict", tmp_path / "model", log, "--json")
    assert finished.json["trained_pages"] == 100
    assert "learned from 100 of" in finished.err
    assert "100 of the test pages are also" in clickwise.compare(table.head(400), table, models=["pbm"]).split
    assert "also" not in clickwise.compare(table.head(400), table.tail(400), models=["pbm"]).split


def test_compare_states_its_split_and_conventions(cli, log):
    flags = ["--model", "gctr,dcm", "--model", "pbm", "--counting", "--prior", 1, 1, "--seen-queries-only"]
    result = cli("compare", log, *flags, "--json").json
    assert [row["name"] for row in result["models"]] == ["dcm", "pbm", "gctr"]
    assert (result["best"], result["train_pages"], result["test_pages"]) == ("dcm", 900, 300)
    assert all(row["low"] < row["difference"] < row["high"] < 0 for row in result["models"][1:])
    text = cli("compare", log, *flags).out
    assert all(said in text for said in ("latest 25%", "by counting", "Beta(1, 1)", "seen in training"))


def test_auto_never_looks_at_the_test_log(table):
    unbiased = clickwise.simulate(1200, 6, page_length=4, behaviour="unbiased").table
    comparison = clickwise.compare(table, unbiased, models=["auto", "dctr"])
    assert comparison.best == "dctr"
    assert f"auto chose {clickwise.fit(table).click_model.name} " in comparison.split


def test_auto_has_pages_to_choose_on_in_a_log_without_times(table):
    assert clickwise.compare(table.drop("time").head(1600), models=["auto", "pbm"]).best != "pbm"


def test_a_model_of_your_own_is_compared_and_judged_but_not_saved(table, tmp_path):
    class FirstClickMatters(clickwise.BrowsingModel):
        name = "mine"

        @staticmethod
        def slot(rank, last_click):
            return last_click > 0

    assert clickwise.compare(table, models=[FirstClickMatters(), "pbm"]).best == "mine"
    model = clickwise.fit(table, FirstClickMatters())
    assert model.judgments.model == "mine"
    with pytest.raises(InputError, match="not a built-in"):
        model.save(tmp_path / "model")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("command", ["fit", "compare"])
@pytest.mark.parametrize(
    ("cut", "said"),
    [(lambda table: table.clear(), "no "), (lambda table: table.drop("doc"), "--column doc=")],
    ids=["empty", "missing column"],
)
def test_an_unusable_log_is_refused(cli, table, tmp_path, command, cut, said):
    cut(table).write_parquet(tmp_path / "log.parquet")
    finished = cli(command, tmp_path / "log.parquet", *["-o", tmp_path / "model"] * (command == "fit"))
    assert (finished.code, said in finished.err) == (2, True)
    assert not (tmp_path / "model").exists()


def test_one_page_can_be_fitted_but_not_compared(table):
    assert np.isfinite(clickwise.predict(clickwise.fit(table.head(4)), table).log_likelihood)
    with pytest.raises(InputError, match="larger log"):
        clickwise.compare(table.head(4))


def test_a_log_without_clicks_is_fitted_with_a_warning_and_not_compared(cli, table, tmp_path):
    table.head(400).with_columns(click=0).write_csv(log := tmp_path / "log.csv")
    assert "no clicks" in cli("fit", log, "-o", tmp_path / "model").err
    assert clickwise.predict(tmp_path / "model", log).table["p_click"].max() < 0.02
    finished = cli("compare", log)
    assert (finished.code, "no clicks" in finished.err) == (2, True)


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--model", "dnb"], "Choose one of"),
        (["--counting"], "Name a model"),
        (["--model", "pbm", "--counting"], "no setting 'counting'"),
        (["--model", "pbm", "--prior", -1, 1], "at least 0"),
    ],
)
def test_fit_refuses_settings_that_do_not_apply(cli, log, tmp_path, flags, said):
    finished = cli("fit", log, "-o", tmp_path / "model", *flags)
    assert (finished.code, said in finished.err) == (2, True)


def test_no_command_writes_over_its_input(cli, log, table, tmp_path):
    clickwise.fit(table, "gctr").save(tmp_path / "model")
    assert "would replace an input" in cli("fit", log, "-o", log).err
    assert "would replace an input" in cli("predict", tmp_path / "model", log, "-o", log).err


@pytest.mark.parametrize(
    ("lead", "rows", "chosen"),
    [(0.0005, 10**7, "dbn"), (0.002, 10**7, "boosted"), (0.0005, 10**4, "boosted")],
)
def test_boosted_must_earn_its_time_on_a_large_log(lead, rows, chosen):
    models = {"name": ["boosted", "dbn"], "log_likelihood": [-0.3, -0.3 - lead], "difference": [0.0, -lead]}
    assert auto_choice(SimpleNamespace(models=pl.DataFrame(models), best="boosted"), rows) == chosen

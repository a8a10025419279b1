import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clickwise import ClickwiseError, read_log, simulate
from clickwise.simulation.users import BEHAVIOURS


def test_clicks_follow_the_published_truth_in_each_layout():
    simulation = simulate(30_000, 50, layouts={"desktop": 0.5, "mobile": 1.5}, page_length=4)
    rows = simulation.table.join(simulation.truth, on=["query", "doc"])
    for layout, power in {"desktop": 0.5, "mobile": 1.5}.items():
        seen = rows.filter(layout=layout).group_by("position").agg(pl.sum("click") / pl.sum("attractiveness"))
        assert simulation.examination[layout] == pytest.approx(np.arange(1, 5) ** -power)
        assert seen.sort("position")["click"].to_numpy() == pytest.approx(np.arange(1, 5) ** -power, abs=0.04)


@given(st.integers(0, 40), st.integers(1, 6), st.sampled_from(list(BEHAVIOURS)), st.integers(0, 99))
def test_the_table_the_log_and_the_truth_are_aligned(pages, length, behaviour, seed):
    simulation = simulate(
        pages, 5, page_length=length, behaviour=behaviour, days=2, flip_share=0.3, dwell=True, seed=seed
    )
    assert simulation.log.n_pages == pages
    assert simulation.log.table.equals(simulation.table)
    assert simulation.truth["doc"].gather(simulation.truth_row).equals(simulation.table["doc"])
    assert not simulation.table.select("page", "doc").is_duplicated().any()


def test_the_seed_settles_everything_and_other_settings_keep_the_site():
    assert simulate(200, seed=3).table.equals(simulate(200, seed=3).table)
    assert not simulate(200, seed=4).table.equals(simulate(200, seed=3).table)
    assert simulate(900, behaviour="dbn", seed=3).truth.equals(simulate(200, seed=3).truth)


def test_without_noise_each_document_keeps_one_position():
    table = simulate(500, 5, ranker_noise=0).table
    assert table.select("doc", "position").n_unique() == table["doc"].n_unique() == 50


def test_a_flip_moves_two_neighbours_on_randomized_pages_only():
    table = simulate(2000, flip_share=0.25).table
    pages = table.group_by("page", "randomized").agg(
        moved=(pl.col("position") - pl.col("engine_rank")).abs().sum()
    )
    assert set(pages.select("randomized", "moved").iter_rows()) == {(False, 0), (True, 2)}
    assert pages["randomized"].mean() == pytest.approx(0.25, abs=0.04)


def test_a_shuffle_is_even_and_stays_within_the_top():
    table = simulate(3000, shuffle_share=1, shuffle_top=3).table
    assert (
        table.filter(pl.col("position") > 3).select(pl.col("position").eq(pl.col("engine_rank")).all()).item()
    )
    first = table.filter(position=1)["engine_rank"].to_numpy()
    assert np.bincount(first)[1:] / 3000 == pytest.approx([1 / 3] * 3, abs=0.04)


def test_dwell_and_conversions_follow_clicks_only():
    table = simulate(2000, dwell=True, conversions=True).table
    assert table["dwell"].is_not_null().equals(table["click"] == 1)
    assert table.filter(click=0)["conversion"].sum() == 0
    assert table.filter(conversion=1)["dwell"].median() == pytest.approx(90, rel=0.2)


def test_the_command_writes_what_the_library_gives(cli, tmp_path):
    log, truth = tmp_path / "log.csv", tmp_path / "truth.parquet"
    result = cli("simulate", "-o", log, "--truth", truth, "--pages", 300, "--behaviour", "dbn", "--json").json
    expected = simulate(300, behaviour="dbn")
    assert (result["pages"], result["clicks"]) == (300, expected.log.n_clicks)
    assert read_log(log).click.tolist() == expected.log.click.tolist()
    assert pl.read_parquet(truth).equals(expected.truth)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--pages", "-1"], "at least 0"),
        (["--pages", "9999999999"], "must stay within"),
        (["--behaviour", "psychic"], "Choose one of"),
        (["--bias", "nan"], "bias must be"),
        (["--layout", "mobile"], "mobile=1.5"),
        (["--flip-share", "0.6", "--shuffle-share", "0.6"], "at most 1"),
        (["--truth", "truth.doc"], "which format"),
    ],
)
def test_bad_settings_are_refused_before_anything_is_written(cli, tmp_path, flags, message):
    finished = cli("simulate", "-o", tmp_path / "log.csv", *flags)
    assert finished.code == 2
    assert message in finished.err
    assert not list(tmp_path.iterdir())


def test_a_curve_of_the_wrong_length_is_refused():
    with pytest.raises(ClickwiseError, match="needs 10 values"):
        simulate(examination=[1, 0.5])

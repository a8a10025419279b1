"""`learn` and `demo`, through the library and the command line."""

import html
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import clickwise
from clickwise.errors import InputError
from clickwise.pipeline import learning, learning_demo
from clickwise.pipeline.learning import FILES
from clickwise.pipeline.outputs import check_folder

MARKUP = "</script><img src=x onerror=alert(1)>"
RARE = "my own name and street"


@pytest.fixture(scope="module")
def site():
    return clickwise.simulate(3000, 8, page_length=5, ranker_error=2, shuffle_share=0.3, days=10, users=200)


@pytest.fixture(scope="module")
def table(site):
    """The site's log, with a query that is markup and one that a single person typed."""
    own = pl.col("query") == "q2"
    return site.table.with_columns(
        pl.col("query").replace({"q1": MARKUP, "q2": RARE}),
        user=pl.when(own).then(pl.lit("u0")).otherwise("user"),
    )


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    return tmp_path_factory.mktemp("learned")


@pytest.fixture(scope="module")
def learned(table, out):
    return clickwise.learn(table, out)


@pytest.fixture
def no_charts(monkeypatch):
    """Drawing takes longer than learning from a tiny log."""
    monkeypatch.setattr("clickwise.report.page.to_svg", lambda chart, name: "")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_the_judgments_are_nearer_the_truth_than_click_rates(site, learned):
    judged = learned.judgments.join(site.truth, on="doc").filter(pl.col("impressions") > 50)
    error = judged.select(
        ours=(pl.col("relevance") - pl.col("attractiveness")).abs().mean(),
        raw=(pl.col("clicks") / pl.col("impressions") - pl.col("attractiveness")).abs().mean(),
    )
    assert error["ours"].item() < 0.5 * error["raw"].item()
    assert learned.clicks.trusted


def test_the_files_hold_what_was_returned(learned, out, table):
    assert sorted(contents(out)) == sorted(FILES)
    assert_frame_equal(pl.read_parquet(out / "judgments.parquet"), learned.judgments)
    written = pl.read_csv(out / "judgments.csv")
    assert written.columns[:8] == [
        "query",
        "doc",
        "relevance",
        "low",
        "high",
        "grade",
        "impressions",
        "clicks",
    ]
    assert written["clicks"].sum() == table["click"].sum()
    model = clickwise.load_model(out)
    assert_frame_equal(model.judgments.table, learned.model.judgments.table)
    assert model.ranker.name == learned.summary()["ranker"] != "engine"
    assert clickwise.predict(model, table).perplexity == clickwise.predict(learned.model, table).perplexity


def test_the_report_keeps_queries_as_text_and_leaves_out_a_private_one(learned, out):
    report = (out / "report.html").read_text()
    assert "<img" not in report
    assert "onerror" in report
    assert RARE not in report
    assert "leaves out 1 query" in report
    assert RARE in learned.judgments["query"]
    assert learned.findings[0].headline.replace("`", "") in html.unescape(report).replace("<code>", "")


def test_the_command_writes_the_same_bytes_from_shuffled_rows(cli, learned, out, table, tmp_path):
    table.sample(fraction=1, shuffle=True, seed=1).write_parquet(tmp_path / "log.parquet")
    result = cli("learn", tmp_path / "log.parquet", "-o", tmp_path / "out", "--json").json
    assert (result["pages"], result["identifiable"], result["simulated"]) == (3000, True, False)
    assert (result["click_model"], result["ranker"]) == (
        learned.model.click_model.name,
        learned.model.ranker.name,
    )
    again = contents(tmp_path / "out")
    # The report names the input's format.
    assert [name for name in FILES[1:] if again[name] != contents(out)[name]] == []


@pytest.mark.usefixtures("no_charts")
@pytest.mark.parametrize("failing", ["write_table", "write_report"])
@pytest.mark.parametrize("error", [OSError("No space left on device"), KeyboardInterrupt()])
def test_a_failed_write_leaves_the_earlier_output_whole(learned, tmp_path, monkeypatch, failing, error):
    def fail(*args, **settings):
        raise error

    for name in FILES:
        (tmp_path / name).write_text("earlier")
    monkeypatch.setattr(learning, failing, fail)
    with pytest.raises(type(error)):
        learned.save(tmp_path)
    assert contents(tmp_path) == dict.fromkeys(FILES, b"earlier")


@pytest.mark.parametrize(
    ("rows", "said"),
    [
        ("", "empty"),
        ("page,query,doc,position,click\n", "no "),
        ("page,query,position,click\n1,a,1,1\n", "--column doc="),
    ],
    ids=["no bytes", "only a header", "missing column"],
)
def test_an_unusable_log_is_refused_and_earlier_output_stays(cli, tmp_path, rows, said):
    (tmp_path / "log.csv").write_text(rows)
    (out := tmp_path / "out").mkdir()
    (out / "report.html").write_text("earlier")
    finished = cli("learn", tmp_path / "log.csv", "-o", out)
    assert (finished.code, finished.out) == (2, "")
    assert said in finished.err
    assert contents(out) == {"report.html": b"earlier"}


@pytest.mark.parametrize(
    "cut",
    [
        lambda table: table.head(1000).with_columns(click=0),
        lambda table: table.head(5).with_columns(click=pl.col("position") == 2),
        lambda table: table.head(1).with_columns(click=1),
    ],
    ids=["no clicks", "one page", "one row"],
)
@pytest.mark.usefixtures("no_charts")
def test_too_little_data_gives_sound_files_and_no_claim(cli, site, tmp_path, cut):
    cut(site.table).write_csv(tmp_path / "log.csv")
    finished = cli("learn", tmp_path / "log.csv", "-o", tmp_path / "out", "--json")
    result = finished.json
    assert (result["enough_data"], result["ranker"]) == (False, "engine")
    assert "too little data" in result["findings"][0]["headline"]
    assert "too little data" in finished.err
    assert "good" not in [finding["tone"] for finding in result["findings"]]
    judgments = clickwise.load_model(tmp_path / "out").judgments.table
    assert judgments.select(
        (pl.col("relevance").is_between("low", "high") & (pl.col("low") >= 0)).all()
    ).item()
    assert (judgments["high"] <= 1).all()


def test_a_fixed_order_is_the_first_finding_and_nothing_is_called_misplaced():
    fixed = clickwise.simulate(1500, 5, page_length=4, ranker_noise=0, ranker_error=3)
    learned = clickwise.learn(fixed.log, ranker="engine")
    assert not learned.summary()["identifiable"]
    assert learned.findings[0].tone == "stop"
    assert "position" in learned.findings[0].headline.lower()
    assert learned.placement.too_low == learned.placement.too_high == 0


@pytest.mark.usefixtures("no_charts")
def test_context_and_layout_stay_apart_and_travel_with_the_model(cli, tmp_path):
    table = clickwise.simulate(
        600, 2, page_length=3, layouts={"desk": 0.2, "phone": 2}, shuffle_share=1
    ).table
    table = table.with_columns(locale=pl.format("l{}", pl.col("page").cast(int) % 2)).rename({"doc": "sku"})
    table.write_csv(log := tmp_path / "log.csv")
    flags = ["--context", "locale", "--layout", "layout", "--column", "doc=sku", "--ranker", "engine"]
    finished = cli("learn", log, "-o", tmp_path / "out", *flags, "--click-model", "pbm")
    assert (finished.code, "report.html" in finished.out) == (0, True)
    judgments = clickwise.load_model(tmp_path / "out").judgments
    assert judgments.table.n_unique(["query", "locale"]) == 4
    assert judgments.curve["phone"].examination[-1] < 0.5 * judgments.curve["desk"].examination[-1]
    assert cli("predict", tmp_path / "out", log, "--column", "doc=sku").code == 0
    assert "Leave out --context" in cli("predict", tmp_path / "out", log, "--context", "layout").err


@pytest.mark.usefixtures("no_charts")
def test_summed_counts_give_judgments(site, tmp_path):
    counts = site.table.group_by("query", "doc", "position").agg(impressions=pl.len(), clicks=pl.sum("click"))
    learned = clickwise.learn(counts, tmp_path)
    assert learned.judgments["impressions"].sum() == site.table.height
    assert (learned.summary()["pages"], learned.model.ranker.name) == (0, "engine")


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"click_model": "dnb"}, "Choose one of: auto, gctr"),
        ({"ranker": "best"}, "Choose one of: auto"),
        ({"out": "."}, "would replace an input"),
        ({"out": "judgments.csv"}, "is a file"),
    ],
)
def test_bad_settings_are_refused_before_the_log_is_read(tmp_path, monkeypatch, settings, said):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "judgments.csv").write_text("not a log")
    with pytest.raises(InputError, match=said):
        clickwise.learn("judgments.csv", **settings)


def test_results_may_not_go_where_they_cannot_be_written_or_would_be_read_as_a_log(
    cli, tmp_path, monkeypatch
):
    assert "inside the input folder" in cli("learn", tmp_path, "-o", tmp_path / "out").err
    # Permissions do not hold for root, as which tests often run.
    monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK)
    assert "not writable" in cli("demo", "-o", tmp_path / "new" / "out").err
    assert not list(tmp_path.iterdir())


@pytest.mark.usefixtures("no_charts")
def test_the_demo_says_that_it_is_simulated(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(learning_demo, "PAGES", 300)
    monkeypatch.setattr(learning_demo, "QUERIES", 10)
    finished = cli("demo", "-o", tmp_path)
    assert finished.out.startswith("Simulated data: ")
    assert "Simulated data" in (tmp_path / "report.html").read_text()
    assert clickwise.read_log(tmp_path / learning_demo.LOG_FILE).n_pages == 300


def test_help_loads_no_heavy_library():
    code = "import sys; from clickwise.cli.app import build_app; build_app(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"numpy", "polars", "numba", "altair", "httpx"} & set(loaded.split())


@pytest.mark.slow
def test_the_demo_is_the_same_in_another_process_and_shows_what_it_should(tmp_path):
    for name in "12":
        command = [sys.executable, "-m", "clickwise", "demo", "-o", tmp_path / name, "--json"]
        finished = subprocess.run(command, capture_output=True, env=os.environ | {"PYTHONHASHSEED": name})
        assert (finished.returncode, finished.stderr) == (0, b"")
    first, second = contents(tmp_path / "1"), contents(tmp_path / "2")
    assert [name for name in first if first[name] != second[name]] == []
    result = json.loads(finished.stdout)
    assert result["identifiable"]
    assert result["ranker"] != "engine"
    assert result["queries"] >= 200
    assert pl.read_parquet(tmp_path / "1" / "judgments.parquet")["doc"].n_unique() >= 2000


def test_the_open_bandit_sample_is_too_little_data(real_data):
    learned = clickwise.learn(real_data / "open-bandit" / "men.csv.gz")
    assert "too little data" in learned.findings[0].headline
    assert [finding.headline for finding in learned.findings[1:]] == ["The model keeps the engine's order."]
    assert (learned.model.ranker.name, learned.placement.too_low) == ("engine", 0)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_the_report_works_offline_in_a_browser_of_any_width(learned, out):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        flags = ["--disable-background-networking", "--no-sandbox"]
        tab = driver.chromium.launch(executable_path=shutil.which("chromium"), args=flags).new_page(
            offline=True
        )
        trouble = []
        for event in ("pageerror", "console", "dialog", "requestfailed"):
            tab.on(event, lambda what: trouble.append(what))
        tab.goto((out / "report.html").as_uri())
        tab.get_by_label("Find a query").fill("ONERROR")
        tab.locator(".picker li:visible button").click()
        assert tab.locator(".results h3").inner_text() == MARKUP
        assert tab.locator(".results tbody tr").count() == learned.judgments.filter(query=MARKUP).height
        assert tab.evaluate(
            "(box = document.querySelector('.results .scroll')).scrollWidth <= box.clientWidth"
        )
        tab.set_viewport_size({"width": 380, "height": 800})
        assert tab.evaluate("document.documentElement.scrollWidth") <= 380
        assert trouble == []


def test_results_may_go_into_a_store_where_the_service_looks_for_them():
    store = Path(__file__).parents[1] / "formats" / "store-v1"
    check_folder(store / "learned", FILES, [store])

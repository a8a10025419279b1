import re

import polars as pl
import pytest

import clickwise
from clickwise.report.bias import bias_section
from clickwise.report.evaluation import evaluation_section
from clickwise.report.flips import flips_section
from clickwise.report.page import write_report

SITE = clickwise.simulate(2500, 10, page_length=5)


def test_a_log_with_one_order_per_query_leads_its_report_with_the_warning():
    learned = clickwise.learn(
        clickwise.simulate(1000, 20, ranker_noise=0).log, ranker="engine", click_model="pbm"
    )
    first = learned.findings[0]
    assert (first.headline, first.tone) == ("This log cannot separate position from relevance.", "stop")
    assert not any("looked at" in finding.headline for finding in learned.findings)


def test_a_small_layout_without_a_curve_is_a_lesser_warning():
    fixed = clickwise.simulate(300, 10, page_length=5, ranker_noise=0).table
    fixed = fixed.with_columns(page="f" + pl.col("page"), device=pl.lit("watch"))
    table = pl.concat([SITE.table.with_columns(device=pl.lit("desk")), fixed])
    warning, curve = bias_section(clickwise.bias(table, layout="device")).findings
    assert (warning.tone, "“watch”" in warning.headline) == ("warn", True)
    assert re.fullmatch(
        r"Position 5 is looked at [12]\d% as often as position 1 in the layout “desk”.", curve.headline
    )


def test_a_log_that_starts_lower_down_is_compared_with_its_own_top():
    table = SITE.table.with_columns(position=20 + 7 * pl.col("position"))
    [finding] = bias_section(clickwise.bias(table)).findings
    assert re.fullmatch(r"Position 34 is looked at [45]\d% as often as position 27.", finding.headline)


def test_unbiased_users_are_reported_as_such():
    study = clickwise.bias(clickwise.simulate(3000, 10, page_length=3, behaviour="unbiased").log)
    assert "no clear sign" in bias_section(study).findings[0].headline


@pytest.mark.parametrize("pages", [1, 2500])
def test_the_sections_draw(tmp_path, pages):
    log = clickwise.read_log(SITE.table.head(5 * pages))
    truth = SITE.truth.select("query", "doc", score="attractiveness", label=pl.col("attractiveness").round())
    sections = [
        bias_section(clickwise.bias(log)),
        flips_section(clickwise.flips(log)),
        evaluation_section(clickwise.evaluate(log, run=truth, labels=truth)),
    ]
    write_report(tmp_path / "report.html", sections)
    html = (tmp_path / "report.html").read_text()
    assert not re.search(
        r"\b(nan|NaN|None|inf)\b", re.sub(r"<(style|script)>.*?</\1>", "", html, flags=re.DOTALL)
    )
    if pages > 1:
        assert {"Examination", "Predicted against observed", "Against the logged ranking"} <= {
            *re.findall(r'role="img" aria-label="([^"]+)"', html)
        }

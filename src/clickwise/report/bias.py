"""The section on position bias: the examination curve, or the warning that the log cannot give one."""

from collections.abc import Iterator
from typing import Any

import altair as alt
import numpy as np
import polars as pl

from clickwise.clicks.bias.curve import BiasCurve
from clickwise.clicks.bias.result import BiasStudy
from clickwise.evaluation.significance import LEVEL
from clickwise.report.blocks import Block, Chart, Details, Finding, Heading, Note, Row, Section, Table, Tone
from clickwise.report.charts import ACCENT, MUTED, line_chart
from clickwise.report.words import percent, shortened

_CHARTED_POSITIONS = 100
_ENOUGH_IMPRESSIONS = 50
_CHARTED_LAYOUTS = 6
_QUOTED_POSITION = 5


def bias_section(study: BiasStudy) -> Section:
    blocks: list[Block] = [
        "People look less at lower positions, so a low result gets fewer clicks however good it is. The "
        "examination curve says how often each position is looked at, beside position 1."
    ]
    names = sorted(
        study.curves, key=lambda name: -study.table.filter(layout=name)["impressions"].to_numpy().sum()
    )
    for name in names[:_CHARTED_LAYOUTS]:
        if len(names) > 1:
            blocks.append(Heading(f"Layout {_named(name)}"))
        blocks += _layout(study.curves[name], study.table.filter(layout=name))
    if len(names) > _CHARTED_LAYOUTS:
        blocks.append(
            Note(f"These are the largest of {len(names)} layouts. `clickwise bias` lists them all.")
        )
    return Section("bias", "Position bias", blocks, list(_findings(study)))


def _named(layout: str) -> str:
    return f"“{shortened(layout, 40)}”" if layout else "with no name"


def _findings(study: BiasStudy) -> Iterator[Finding]:
    unknown = [name for name, curve in study.curves.items() if not curve.identifiable]
    if unknown:
        tone: Tone = "warn" if study.curve.identifiable else "stop"
        headline = "This log cannot separate position from relevance"
        if study.curves[unknown[0]].measured[1:].any():
            headline += " on much of the page"
        if len(unknown) < len(study.curves):
            headline += f" in the layout {_named(unknown[0])}" + f" and {len(unknown) - 1} more" * (
                len(unknown) > 1
            )
        reason = study.curves[unknown[0]].reason.removeprefix(
            "This log cannot separate position from relevance: "
        )
        yield Finding(f"{headline}.", reason[0].upper() + reason[1:], tone)
    curve = study.curve
    if curve.identifiable:
        where = f" in the layout {_named(study.main_layout)}" * (len(study.curves) > 1)
        shown = study.table.filter(pl.col("impressions") > 0, "measured", layout=study.main_layout)
        if shown.height > 1:
            yield _fall(curve, shown["position"].to_numpy(), where)


def _fall(curve: BiasCurve, positions: np.ndarray, where: str) -> Finding:
    """Compares with the top one of `positions`, which need not be position 1."""
    top, lower = positions[0], positions[1:]
    low, high = curve.low[lower - 1], curve.high[lower - 1]
    if top > 1:
        ratios = curve.draws_at(lower) / curve.draws_at([top])
        low, high = np.quantile(ratios, [(1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=0)
    at = np.abs(lower - _QUOTED_POSITION).argmin()
    share = percent(curve.at(lower)[at] / curve.examination[top - 1])
    headline = f"Position {lower[at]} is looked at {share} as often as position {top}{where}."
    if (high >= 1).all():
        headline = f"There is no clear sign of position bias{where}."
    interval = f"At position {lower[at]} the 90% interval is {percent(low[at])} to {percent(high[at])}."
    return Finding(headline, f"{interval} {curve.reason}")


def _layout(curve: BiasCurve, table: pl.DataFrame) -> Iterator[Block]:
    yield curve.reason
    # The click rates of a few unusually long pages would drown the rest.
    common = pl.col("impressions") >= (pl.max("impressions") / 10).clip(1, _ENOUGH_IMPRESSIONS)
    span = pl.col("position").filter(common)
    table = table.filter(pl.col("position").is_between(span.min(), span.max())).head(_CHARTED_POSITIONS)
    if table.height < 2 or not table["click_rate"].sum():
        return
    caption = "The band is the 90% interval."
    if not curve.measured.all():
        caption += " Where there is no line, it is only the range of plausible curves."
    raw = table.drop_nulls("click_rate").select(pl.col("click_rate").alias("Click rate"), Position="position")
    yield Row(
        [
            Chart(
                _curve_chart(table), "Examination", f"{caption} Dashed: the click rate, scaled to start at 1."
            ),
            Chart(
                line_chart(raw, "Position", "Click rate", y_format="~%"),
                "Raw click rate",
                "Position and relevance together, as better results tend to stand higher.",
            ),
        ]
    )
    figures = table.select(
        Position="position",
        Examination=pl.when("measured").then("examination"),
        Low="low",
        High="high",
        Impressions="impressions",
    )
    yield Details("The figures", [Table(figures)])


def _curve_chart(table: pl.DataFrame) -> Any:
    rate = pl.col("click_rate")
    frame = table.select(
        "low",
        "high",
        Position="position",
        Examination=pl.when("measured").then("examination"),
        raw=(rate / rate.drop_nulls().first()).fill_nan(None).clip(upper_bound=pl.max("high") * 2),
    )
    chart = line_chart(frame, "Position", "Examination", low="low", high="high")
    raw = chart.layer[-1].mark_line(color=MUTED, strokeDash=[4, 3], strokeWidth=1.5)
    raw = raw.encode(y=alt.Y("raw:Q", title="Examination"))
    return (chart + raw).configure_mark(color=ACCENT)

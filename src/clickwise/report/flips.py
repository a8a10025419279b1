"""The section on adjacent flips: which account of position bias predicts them."""

from collections.abc import Iterator
from typing import Any

import altair as alt
import polars as pl

from clickwise.clicks.flips.hypotheses import HYPOTHESES
from clickwise.clicks.flips.result import MEANINGS, FlipStudy
from clickwise.report.blocks import Block, Chart, Details, Finding, Heading, Note, Row, Section, Table
from clickwise.report.charts import MUTED, interval_chart, line_chart
from clickwise.report.words import counted

_ID, _TITLE = "flips", "Flips"
_BITS = ".4f"
_CHARTED_RANKS = 30


def flips_section(study: FlipStudy) -> Section:
    if study.best is None:
        return Section(_ID, _TITLE, [study.conclusion])
    blocks: list[Block] = [
        "Where two neighbouring results were shown in both orders, each account of position bias predicts "
        "the clicks in one order from those in the other. Cross-entropy measures how far it misses, in bits, "
        "on held-out flips.",
        _scores(study),
        Row([_differences(study), *_by_rank(study)]),
        Chart(
            _scatter(study.points),
            "Predicted against observed",
            "The log-odds of a click after the flip, in the largest experiments. A right account lies along "
            "the dashed line. Predictions off the scale stand at its edge.",
        ),
        *_bounds(study),
        *_models(study),
        Details("Cross-entropy by rank", [_rank_table(study)]),
        Note(
            f"{counted(study.experiments, 'experiment')}, with {study.min_pages} or more pages in each order."
        ),
    ]
    return Section(_ID, _TITLE, blocks, [Finding(study.headline, study.caveats, technical=True)])


def _scores(study: FlipStudy) -> Table:
    table = study.hypotheses.select(
        pl.col("name").alias("Hypothesis"),
        pl.col("name").replace_strict(MEANINGS).alias("Assumes that"),
        pl.col("cross_entropy").alias("Cross-entropy"),
        pl.col("strict").alias("Strict fit"),
        pl.col("gain").alias("Gain"),
    )
    caption = (
        f"Lower is better. Gain runs from the baseline to the best possible, {study.best_possible:.4f}, "
        "which knows the answer and so cannot be reached."
    )
    return Table(table, caption, {"Cross-entropy": _BITS, "Strict fit": _BITS, "Gain": ".0%"}, highlight=0)


def _differences(study: FlipStudy) -> Chart:
    axis = f"Cross-entropy minus that of {study.best}"
    rows = pl.concat([study.hypotheses, study.models], how="diagonal").filter(pl.col("low").is_finite())
    chart = interval_chart(rows.rename({"difference": axis}), "name", axis, "low", "high")
    return Chart(
        chart.properties(height=240), "Distance from the best hypothesis", "With paired 90% intervals."
    )


def _by_rank(study: FlipStudy) -> Iterator[Chart]:
    axis = "Bits saved over the baseline"
    lines = study.differences.filter(pl.col("rank").rank("dense") <= _CHARTED_RANKS)
    lines = lines.select("name", (-pl.col("difference")).alias(axis), pl.col("rank").alias("Upper rank"))
    if lines["Upper rank"].n_unique() > 1:
        chart = line_chart(lines, "Upper rank", axis, "name").properties(height=215)
        yield Chart(chart, "By the rank of the flip", "At 0, position explains nothing.")


def _scatter(points: pl.DataFrame) -> Any:
    observed = points["observed"].to_numpy()
    low, high = float(observed.min()) - 0.5, float(observed.max()) + 0.5
    scale, ticks = alt.Scale(domain=[low, high], nice=False, clamp=True), alt.Axis(tickCount=4)
    base = alt.Chart().encode(
        x=alt.X("predicted:Q", title="Predicted", scale=scale, axis=ticks),
        y=alt.Y("observed:Q", title="Observed", scale=scale, axis=ticks),
    )
    dots = base.mark_circle(size=16, opacity=0.65).encode(color=alt.Color("moved:N", title=None))
    ends = pl.DataFrame({"name": HYPOTHESES}).join(pl.DataFrame({"predicted": [low, high]}), how="cross")
    frame = pl.concat(
        [points.with_columns(moved="Moved " + pl.col("moved")), ends.with_columns(observed="predicted")],
        how="diagonal",
    )
    diagonal = base.mark_line(color=MUTED, strokeDash=[4, 3]).transform_filter("!isValid(datum.moved)")
    layers = alt.layer(diagonal, dots.transform_filter("isValid(datum.moved)"), data=frame)
    column = alt.Column("name:N", sort=list(HYPOTHESES), title=None)
    return layers.properties(width=150, height=150).facet(column=column, spacing=12)


def _bounds(study: FlipStudy) -> Iterator[Block]:
    yield Heading("Where a hypothesis predicts the impossible")
    yield (
        "Blind clicks and examination can move a click rate below 0 or above 1. The strict fit may not, and "
        "a single extreme result can hold it back. The clipped fit is free, and is cut off at the bounds. "
        "The hypotheses are ranked by their clipped fits."
    )
    tables = []
    for name, meaning in (("blind", "the shift in click rate"), ("examination", "the ratio of examination")):
        rows = study.fits.filter(name=name)
        layout = [pl.col("layout").alias("Layout")] * (rows["layout"].n_unique() > 1)
        table = rows.select(*layout, Rank="rank", Clipped="clipped", Strict="strict", Outside="outside").head(
            12
        )
        caption = f"`{name}`: {meaning} between neighbours, and the share of predictions outside 0 to 1."
        tables.append(Table(table, caption, {"Outside": ".1%"}))
    yield Row(tables)


def _models(study: FlipStudy) -> Iterator[Block]:
    if not study.model_experiments:
        return
    yield Heading("Click models on the same flips")
    table = study.models.select(
        pl.col("name").alias("Model"), pl.col("cross_entropy").alias("Cross-entropy"), Gain="gain"
    )
    caption = (
        f"Scored on {counted(study.model_experiments, 'experiment')}. Each model learned from other pages, "
        "in any order, so it knows more of each result than the five hypotheses do."
    )
    yield Table(table, caption, {"Cross-entropy": _BITS, "Gain": ".0%"})


def _rank_table(study: FlipStudy) -> Table:
    table = study.by_rank.rename(lambda name: name.replace("_", " ").capitalize())
    return Table(table, formats={name: _BITS for name, kind in table.schema.items() if kind.is_float()})

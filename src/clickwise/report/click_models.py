"""The sections that compare the click models, and check the chosen one's calibration."""

from typing import Any

import altair as alt
import polars as pl

from clickwise.clicks.comparison import Comparison
from clickwise.report.blocks import Block, Chart, Finding, Note, Row, Section, Table
from clickwise.report.charts import ACCENT, MUTED, interval_chart, line_chart
from clickwise.report.words import counted

_ASSUMPTIONS = {
    "gctr": "every result is equally likely to be clicked",
    "rctr": "only the position matters",
    "dctr": "only the result matters, wherever it is shown",
    "blind": "some clicks go to a position, whatever is in it",
    "pbm": "each position has its own chance of being looked at",
    "logistic": "position shifts the odds of a click",
    "cascade": "people read down and stop at their first click",
    "dcm": "people read down, and may go on after a click",
    "sdbn": "people read down until a result satisfies them",
    "dbn": "people read down until they are satisfied or give up",
    "ccm": "reading on depends on how good the clicked result was",
    "ubm": "attention depends on the position and on the last click",
    "mixture": "several kinds of searcher each read in their own way",
    "boosted": "trees can add to ubm and dbn what they miss",
}
_SCORES = {"log_likelihood": "Log-likelihood", "perplexity": "Perplexity"}
_LANDMARKS = ("ubm", "dbn", "pbm")
_CHARTED_POSITIONS = 50


def click_models_section(comparison: Comparison, predictor: str, judged_by: str) -> Section:
    """`predictor` is the model that was kept, which the user may have named."""
    best = comparison.best
    models = comparison.models.filter(pl.col("log_likelihood").is_finite())
    reasons: dict[str, list[str]] = {}
    for name, why in comparison.skipped.items():
        reasons.setdefault(why, []).append(name)
    skipped = [Note(f"Left out: {_named(names)}. For each, {why}.") for why, names in reasons.items()]
    if models.height < 2:
        text = f"This log does not allow click models to be compared, so `{predictor}` was used."
        return Section("models", "Click models", [text, Note(f"Split: {comparison.split}."), *skipped])
    models = models.sort("log_likelihood", descending=True, maintain_order=True)
    blocks: list[Block] = [
        "A click model is an account of how people read a page. Each was fitted on some pages and then asked "
        f"to predict the clicks on others. The model file predicts clicks with `{predictor}`, "
        f"and the judgments come from `{judged_by}`.",
        _table(models, best),
        Row([_differences(models, best), *_calibration(comparison)]),
        Row(
            [
                Chart(
                    _by_position(comparison, "log_likelihood", "rctr"),
                    "Log-likelihood by position",
                    "Higher is better.",
                ),
                Chart(_by_position(comparison, "perplexity"), "Perplexity by position", "Lower is better."),
            ]
        ),
        Note(
            f"Split: {comparison.split}. {counted(comparison.train_pages, 'page')} to fit and "
            f"{comparison.test_pages:,} to score."
        ),
        *skipped,
    ]
    return Section("models", "Click models", blocks, [_finding(models, best, judged_by)])


def _named(names: list[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _finding(models: pl.DataFrame, best: str, judged_by: str) -> Finding:
    others = models.filter(pl.col("name") != best)
    tied = others.filter(~(pl.col("high") < 0).fill_null(False))["name"].to_list()
    if tied:
        headline = f"No click model predicts these clicks clearly better than `{best}`."
        rest = f" and {len(tied) - 3} more" if len(tied) > 3 else ""
        detail = f"On held-out pages it cannot be told apart from {_named(tied[:3])}{rest}."
    else:
        headline = f"The `{best}` click model predicts these clicks best."
        detail = f"On held-out pages it beats each of the {others.height} others by more than chance."
    # A flexible model can lead by a hair without its story being true, so tell that of the judging model.
    detail += f" The judgments assume that {_ASSUMPTIONS[judged_by]} (`{judged_by}`)."
    return Finding(headline, detail, technical=True)


def _table(models: pl.DataFrame, best: str) -> Table:
    table = models.select(
        pl.col("name").alias("Model"),
        pl.col("name").replace_strict(_ASSUMPTIONS, default="").alias("Assumes that"),
        pl.col("log_likelihood").alias("Log-likelihood"),
        pl.col("perplexity").alias("Perplexity"),
    )
    caption = (
        "Log-likelihood is per result, given the clicks above it; nearer 0 is better. "
        "Perplexity does not see those clicks; 1 is perfect and 2 is a coin."
    )
    formats = {"Log-likelihood": ".4f", "Perplexity": ".4f"}
    return Table(table, caption, formats, highlight=models["name"].index_of(best))


def _differences(models: pl.DataFrame, best: str) -> Chart:
    # The cascade rules out a second click, and its score would flatten every other difference.
    near = models.filter(pl.col("difference") >= 8 * pl.col("difference").median() - 0.01)
    left_off = _named([name for name in models["name"] if name not in near["name"]])
    axis = f"Log-likelihood minus that of {best}"
    chart = interval_chart(near.rename({"difference": axis}), "name", axis, "low", "high")
    caption = "With paired 90% intervals." + (f" Off the scale: {left_off}." if left_off else "")
    return Chart(chart.properties(height=250), "Distance from the best model", caption)


def _by_position(comparison: Comparison, score: str, baseline: str | None = None) -> Any:
    ranks = comparison.by_rank.filter(pl.col("position") <= pl.col("position").min() + _CHARTED_POSITIONS)
    names = list(dict.fromkeys([comparison.best, *_LANDMARKS]))
    lines = ranks.filter(pl.col("name").is_in(names)).sort(pl.col("name").cast(pl.Enum(names)), "position")
    axis, value = _SCORES[score], pl.col(score)
    if baseline in ranks["name"]:
        zero = ranks.filter(name=baseline).select("position", zero=score)
        lines = lines.join(zero, on="position", maintain_order="left")
        axis, value = f"{axis} minus that of {baseline}", value - pl.col("zero")
    lines = lines.select("name", value.alias(axis), Position="position")
    return line_chart(lines, "Position", axis, "name", zero=baseline is not None).properties(height=225)


def _calibration(comparison: Comparison) -> list[Block]:
    bins = comparison.calibration.filter(name=comparison.best)
    if bins.height < 2:
        return []
    top = min(1.0, 1.05 * bins.select(pl.max_horizontal("predicted", "observed").max()).item())
    # Squares, which the square-root scale spaces evenly.
    ticks = [float(f"{top * (step / 5.5) ** 2:.1g}") for step in range(6)]
    style: dict[str, Any] = {
        "scale": alt.Scale(type="sqrt", domain=[0, top]),
        "axis": alt.Axis(format="~%", values=ticks),
    }
    axes: dict[str, Any] = {
        "x": alt.X("predicted:Q", title="Predicted click rate", **style),
        "y": alt.Y("observed:Q", title="Observed click rate", **style),
    }
    size = alt.Size("rows:Q", scale=alt.Scale(type="sqrt", range=[12, 130]), legend=None)
    diagonal = alt.Chart(pl.DataFrame({"predicted": [0.0, top], "observed": [0.0, top]}))
    chart = diagonal.mark_line(color=MUTED, strokeDash=[4, 3]).encode(**axes)
    chart += alt.Chart(bins).mark_circle(opacity=1, color=ACCENT).encode(**axes, size=size)
    caption = "Held-out results, grouped by prediction. On the dashed line the model is right on average."
    return [Chart(chart.properties(height=250), f"Calibration of {comparison.best}", caption)]

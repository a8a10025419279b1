"""The look of the report's charts, the common kinds, and drawing them as SVG."""

import re
from typing import Any

import altair as alt
import numpy as np
import polars as pl
import vl_convert

ACCENT = "#2856c7"
MUTED = "#98a1b0"
GOOD = "#0e8a62"
BAD = "#c9432f"
PALETTE = [ACCENT, "#e08a1e", GOOD, "#9b4dca", BAD, "#1aa3c0", "#8a6d3b", "#d663a5", "#5b6575", "#8aa621"]

_NOT_XML = re.compile("[\\x00-\\x08\\x0b\\x0c\\x0e-\\x1f\\ufffe\\uffff]")
_TEXT = {"labelColor": "#566072", "titleColor": "#566072", "labelFontSize": 12, "titleFontSize": 12}
_THEME = {
    # Arial has the metrics of the font that the renderer measures with.
    "font": "Arial, Helvetica, sans-serif",
    "background": "transparent",
    "view": {"stroke": None},
    "autosize": {"type": "fit-x", "contains": "padding"},
    "axis": _TEXT
    | {"titleFontWeight": "normal", "titlePadding": 8, "gridColor": "#eceff4", "domainColor": "#c9cfda"}
    | {"tickColor": "#c9cfda", "labelLimit": 220},
    "axisQuantitative": {"tickCount": 6},
    "legend": _TEXT | {"orient": "top", "titleFontWeight": "normal", "columns": 4},
    "header": _TEXT,
    "mark": {"color": ACCENT},
    "range": {"category": PALETTE},
}
_WIDTH, _HEIGHT = 420, 240
_PARTS = {"hconcat", "vconcat", "concat", "facet", "repeat"}
_NUMBERED_ID = re.compile(r'( id="|="url\(#)((?:clip|gradient_)\d+)')


def line_chart(
    frame: pl.DataFrame,
    x: str,
    y: str,
    color: str | None = None,
    low: str | None = None,
    high: str | None = None,
    *,
    y_format: str = "",
    zero: bool = True,
) -> Any:
    """Lines over a numeric axis, with a band from `low` to `high`. Column names are the axis titles."""
    whole = frame[x].dtype.is_integer()
    ticks = min(10, max(1, frame[x].n_unique() - 1))
    axis = alt.Axis(format="d", tickCount=ticks) if whole else alt.Axis()
    base = alt.Chart(frame).encode(x=alt.X(f"{x}:Q", axis=axis, scale=alt.Scale(zero=False, nice=not whole)))
    if color:
        order = frame[color].unique(maintain_order=True).to_list()
        base = base.encode(color=alt.Color(f"{color}:N", title=None, scale=alt.Scale(domain=order)))
    style: dict[str, Any] = {"title": y, "axis": alt.Axis(format=y_format), "scale": alt.Scale(zero=zero)}
    line = base.mark_line(point=frame[x].n_unique() <= 30, strokeWidth=2).encode(y=alt.Y(f"{y}:Q", **style))
    if low is None:
        return line
    return base.mark_area(opacity=0.16).encode(y=alt.Y(f"{low}:Q", **style), y2=f"{high}:Q") + line


def interval_chart(
    frame: pl.DataFrame,
    label: str,
    value: str,
    low: str,
    high: str,
    *,
    x_format: str = "",
    rule: float | None = 0,
) -> Any:
    """A dot and its interval for each row, in the frame's order, beside a line at `rule`."""
    base = alt.Chart(frame).encode(y=alt.Y(f"{label}:N", sort=frame[label].to_list(), title=None))
    style: dict[str, Any] = {
        "title": value,
        "axis": alt.Axis(format=x_format, labelExpr="datum.value ? datum.label : '0'", tickCount=5),
        "scale": alt.Scale(zero=False),
    }
    chart = base.mark_rule(strokeWidth=2, color=ACCENT).encode(x=alt.X(f"{low}:Q", **style), x2=f"{high}:Q")
    chart += base.mark_circle(size=55, opacity=1).encode(x=alt.X(f"{value}:Q", **style))
    if rule is not None:
        line = alt.Chart(pl.DataFrame({"at": [rule]})).mark_rule(color=MUTED, strokeDash=[4, 3])
        chart = line.encode(x=alt.X("at:Q", **style)) + chart
    return chart.properties(height=max(60, 22 * frame.height))


def time_axis(times: pl.Series, ticks: int) -> Any:
    """Labels in one form. Vega's own mix weekdays with dates."""
    days = float(np.ptp(times.dt.epoch("s").to_numpy())) / 86_400
    form = "%b %Y" if days > 30 * ticks else "%-d %b" if days > 0.7 * ticks else "%-d %b %H:%M"
    return alt.Axis(tickCount=ticks, labelFlush=False, format=form)


def _drawable(spec: Any) -> Any:
    """Without the characters that XML forbids: on one of them, the renderer aborts the whole process."""
    if isinstance(spec, dict):
        return {name: _drawable(value) for name, value in spec.items()}
    if isinstance(spec, list):
        return [_drawable(value) for value in spec]
    return _NOT_XML.sub("\ufffd", spec) if isinstance(spec, str) else spec


def to_svg(chart: Any, name: str) -> str:
    """Draw a chart. `name` keeps its ids apart from those of the page's other charts."""
    with alt.data_transformers.enable("default", max_rows=None):
        spec = _drawable(chart.to_dict(validate=False))
    spec["config"] = _THEME | {key: value for key, value in spec.get("config", {}).items() if key != "view"}
    if spec.keys() & _PARTS:
        del spec["config"]["autosize"]
    else:
        spec = {"width": _WIDTH, "height": _HEIGHT} | spec
    numbers: dict[str, int] = {}
    return _NUMBERED_ID.sub(
        lambda match: f"{match[1]}{name}-{numbers.setdefault(match[2], len(numbers))}",
        vl_convert.vegalite_to_svg(
            {**spec, "config": spec["config"] | {"aria": False}}, allowed_base_urls=[]
        ),
    )

"""The section on the data's health."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import PurePath

import altair as alt
import polars as pl

from clickwise.data.audit import Audit
from clickwise.report.blocks import Block, Chart, Finding, Heading, Note, Row, Section, Stats, Table
from clickwise.report.charts import ACCENT, MUTED
from clickwise.report.words import counted, percent

# A larger share of dropped rows is worth a finding of its own.
_MANY_DROPPED = 0.02
_TIME_FORMATS = {
    "minute": "%H:%M",
    "hour": "%-d %b %H:%M",
    "day": "%-d %b",
    "week": "%-d %b %y",
    "year": "%Y",
}


@dataclass(frozen=True)
class Health:
    kind: str
    pages: int
    queries: int
    """0 for a log of recommendations."""
    documents: int
    impressions: int
    clicks: int
    layout_clicks: dict[str, float]
    pages_with_click: int
    users: int | None
    too_small: bool
    needed: tuple[int, int]
    """The clicks and pages below which a log is too small."""
    by_traffic: pl.DataFrame
    """Per `band` of pages per query: its `queries` and `pages`."""
    period: str
    over_time: pl.DataFrame | None
    """Per period: `time`, `pages`, `clicks`."""
    audit: Audit


def health_section(health: Health) -> Section:
    charts = _charts(health)
    rows = [Row(charts[first : first + 2]) for first in range(0, len(charts), 2)]
    blocks = [Stats(_totals(health)), *rows, *_account(health.audit)]
    return Section("data", "The data", blocks, _findings(health))


def describe_log(health: Health, start: datetime | None, end: datetime | None) -> str:
    """The log in one line."""
    text = counted(health.clicks, "click")
    if health.kind == "pages":
        text += f" on {counted(health.pages, 'page')}"
    if health.queries:
        text += f" for {counted(health.queries, 'query', 'queries')}"
    days = dict.fromkeys(f"{time.day} {time:%B %Y}" for time in (start, end) if time)
    return ", ".join([text, " to ".join(days)]) if days else text


def _findings(health: Health) -> list[Finding]:
    findings, audit = [], health.audit
    if not health.clicks:
        detail = (
            "Nothing can be learned from it, and the judgments say nothing about relevance. "
            "Check that the export includes clicks, and that `--column click=NAME` points at them."
        )
        findings.append(Finding("There is too little data: the log has no clicks.", detail, "stop"))
    elif health.too_small:
        pages = f" on {counted(health.pages, 'page')}" if health.kind == "pages" else ""
        detail = (
            f"The log has {counted(health.clicks, 'click')}{pages}. Even a rough answer needs "
            f"{health.needed[0]:,} clicks on {health.needed[1]:,} pages or more, and judging single results "
            "needs far more. The estimates below are shown for completeness; do not act on them."
        )
        findings.append(Finding("There is too little data to draw conclusions.", detail, "stop"))
    dropped = audit.rows_read - audit.rows_kept
    if dropped > _MANY_DROPPED * audit.rows_read:
        reason, count = max(audit.dropped.items(), key=lambda item: item[1])
        headline = f"{percent(dropped / audit.rows_read)} of the input was left out."
        detail = f"That is {dropped:,} of {audit.rows_read:,} rows. The main reason, for {count:,}: {reason}."
        findings.append(Finding(headline, detail, "warn"))
    if audit.warnings:
        findings.append(Finding("Check how the log was read.", " ".join(audit.warnings), "warn"))
    return findings


def _totals(health: Health) -> dict[str, object]:
    has_pages = health.kind == "pages"
    totals = {
        "Pages": health.pages if has_pages else None,
        "Impressions": health.impressions if health.kind == "counts" else None,
        "Queries": health.queries or None,
        "Documents": health.documents,
        "Users": health.users,
        "Clicks": health.clicks,
        "Pages with a click": percent(health.pages_with_click / health.pages) if has_pages else None,
    }
    return {label: value for label, value in totals.items() if value is not None}


def _charts(health: Health) -> list[Block]:
    charts: list[Block] = []
    if health.over_time is not None and health.over_time.height > 2:
        caption = "A gap or a sudden step often means that the logging changed."
        base = alt.Chart(health.over_time.with_columns(rate=pl.col("clicks") / pl.col("pages")), height=130)
        axis = alt.Axis(tickCount=4, labelFlush=False, format=_TIME_FORMATS[health.period])
        base = base.encode(x=alt.X("time:T", title=None, scale=alt.Scale(type="utc"), axis=axis))
        line = base.mark_line(strokeWidth=1.5, point=alt.OverlayMarkDef(size=14))
        few = alt.Axis(tickCount=3)
        charts += [
            Chart(line.encode(y=alt.Y("pages:Q", title=None, axis=few)), f"Pages per {health.period}"),
            Chart(line.encode(y=alt.Y("rate:Q", title=None, axis=few)), "Clicks per page", caption),
        ]
    if health.kind == "pages" and health.queries > 1:
        charts.append(_traffic_chart(health.by_traffic))
    return charts


def _traffic_chart(bands: pl.DataFrame) -> Chart:
    shares = bands.select("band", (pl.col("queries", "pages") / pl.col("queries", "pages").sum()))
    colours = alt.Scale(domain=["queries", "pages"], range=[MUTED, ACCENT])
    chart = (
        alt.Chart(shares.unpivot(index="band"), height=130)
        .mark_bar()
        .encode(
            x=alt.X(
                "band:N", sort=bands["band"].to_list(), title="Pages per query", axis=alt.Axis(labelAngle=0)
            ),
            xOffset=alt.XOffset("variable:N", sort=["queries", "pages"]),
            y=alt.Y("value:Q", title="Share", axis=alt.Axis(format="%")),
            color=alt.Color("variable:N", title=None, scale=colours),
        )
    )
    return Chart(chart, "Rare and frequent queries", "A rare query's judgments lean on what the others show.")


def _place(example: str) -> str:
    """A file and row, without the folders, which tell about the author's computer."""
    return PurePath(example).name


def _account(audit: Audit) -> list[Block]:
    blocks: list[Block] = [
        Heading("How the log was read"),
        f"Of {counted(audit.rows_read, 'row')} read ({audit.format}), {audit.rows_kept:,} were kept"
        f" and {audit.rows_read - audit.rows_kept:,} left out.",
    ]
    for title, counts in {"Left out": audit.dropped, "Repaired or noticed": audit.noticed}.items():
        if counts:
            examples = ["; ".join(map(_place, audit.examples.get(reason, [])[:2])) for reason in counts]
            table = {title: list(counts), "Count": list(counts.values()), "For example": examples}
            blocks.append(Table(pl.DataFrame(table).sort("Count", descending=True, maintain_order=True)))
    return blocks + [Note(note) for note in audit.notes]

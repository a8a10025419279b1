"""Sections to one HTML file that needs nothing else."""

import base64
import hashlib
import itertools
import math
import re
from collections.abc import Sequence
from datetime import datetime
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup, escape

from clickwise import __version__
from clickwise.data.atomic import atomic_path
from clickwise.report.blocks import Finding, Section
from clickwise.report.charts import to_svg
from clickwise.report.words import shortened

TABLE_ROWS = 50
_CODE = re.compile(r"`([^`]+)`")


def write_report(
    path: str | Path,
    sections: Sequence[Section],
    *,
    title: str = "What the clicks say",
    subtitle: str = "",
    simulated: bool = False,
) -> None:
    """Write the sections, after their findings, atomically."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("clickwise.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    charts = itertools.count()
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    templates.filters |= {
        "prose": _prose,
        "cell": _cell,
        "kind": lambda block: type(block).__name__,
        "svg": lambda chart: Markup(to_svg(chart, f"chart{next(charts)}")),
    }
    script = _asset("queries.js")
    html = templates.get_template("report.html").render(
        title=title,
        subtitle=subtitle,
        simulated=simulated,
        sections=sections,
        findings=ordered_findings(sections),
        style=_asset("report.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        table_rows=TABLE_ROWS,
        version=__version__,
    )
    with atomic_path(path) as temporary:
        temporary.write_text(html, encoding="utf-8", errors="replace")


def ordered_findings(sections: Sequence[Section]) -> list[tuple[Finding, Section]]:
    """Whatever undermines the other findings comes first, then the good news, then the sections' order."""
    found = [(finding, section) for section in sections for finding in section.findings]
    return sorted(found, key=lambda each: (each[0].tone != "stop", each[0].technical, each[0].tone != "good"))


def _asset(name: str) -> Markup:
    return Markup((resources.files("clickwise.report") / "templates" / name).read_text(encoding="utf-8"))


def _prose(text: str) -> Markup:
    return Markup(_CODE.sub(r"<code>\1</code>", str(escape(text))))


def _cell(value: Any, specification: str | None = None) -> str:
    if value is None or (isinstance(value, float) and not math.isfinite(value)):
        return "–"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        return format(value, specification or ("," if isinstance(value, int) else ",.3f")).replace("-", "−")
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M}"
    return shortened(str(value))

"""The `--report` flag of the commands that study a log."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from clickwise.errors import InputError

if TYPE_CHECKING:
    from clickwise.report.blocks import Section

ReportOption = Annotated[
    Path | None, typer.Option("--report", "-o", metavar="FILE.html", help="Also write a page with charts.")
]


def check_report(path: Path | None) -> None:
    """Refuse a report that cannot be written, before the work starts."""
    if path is None:
        return
    from clickwise.pipeline.outputs import check_output

    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"The report is a web page, so its name must end in .html, unlike {path}.")
    check_output(path)


def write_study(path: Path, section: Section, sources: Sequence[Path]) -> None:
    from clickwise.report.page import write_report

    write_report(path, [section], title=section.title, subtitle=", ".join(source.name for source in sources))

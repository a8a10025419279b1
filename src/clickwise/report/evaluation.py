"""The section on what a ranking is worth: offline estimates, labels and interleaving."""

from collections.abc import Iterator, Sequence

import polars as pl

from clickwise.evaluation.result import Duel, Evaluation
from clickwise.report.blocks import Block, Chart, Finding, Heading, Note, Row, Section, Stats, Table, Tone
from clickwise.report.charts import interval_chart
from clickwise.report.words import counted, percent

_ID, _TITLE = "evaluation", "Evaluation"
_METHODS = {
    "dr": "ips, with a click model's guess for results that were hardly shown",
    "ips": "each click, weighted by how much more its result would be seen",
    "snips": "ips, with the weights normalised",
    "click-model": "the click model's own prediction for the new lists",
    "replay": "only the shuffled slots, where chance put the ranking's choice",
    "replay-page": "only the shuffled slots, where chance matched them all",
}
_TONES: dict[str | None, Tone] = {"better": "good", "new": "good", "worse": "warn", "old": "warn"}


def evaluation_section(found: Evaluation) -> Section:
    findings = [
        Finding(found.conclusion, found.basis if found.ranking else "", _TONES.get(found.verdict, "note"))
    ]
    findings += [Finding("Read the estimates with care.", warning, "warn") for warning in found.warnings]
    blocks = [*_by_clicks(found), *_by_labels(found), *_interleaving(found.interleaving)]
    return Section(_ID, _TITLE, blocks, [*_duel_findings(found.interleaving), *findings])


def checked_section(checked: Evaluation | None, duels: Sequence[Duel]) -> Section:
    """For `learn`. Its check keeps only pages with a click, so it gives shares, not clicks per page."""
    blocks: list[Block] = []
    if checked is not None and checked.by_clicks and checked.changed:
        blocks += [
            f"How many more clicks `{checked.ranking}` would have drawn than the logged ranking, on "
            f"{counted(checked.pages, 'held-out page')} with a click.",
            Row([*_gains(checked), Table(_methods(checked))]),
            Note("`clickwise evaluate` does this for the model on later pages, or for any other ranking."),
        ]
    return Section(_ID, _TITLE, [*blocks, *_interleaving(duels)], _duel_findings(duels))


def _by_clicks(found: Evaluation) -> Iterator[Block]:
    if not found.ranking or not found.by_clicks:
        return
    yield Stats(
        {
            "Pages": found.pages,
            "Pages changed": percent(found.changed / found.pages),
            "Covered by the log": percent(found.coverage or 0),
            "Effective clicks": round(found.effective_clicks or 0),
        }
    )
    yield Row([*_gains(found), Table(_methods(found), "The first is the one to decide by.")])
    yield _figures(found, "clicks", "Estimator", f"Estimated {found.metric} per page.")


def _methods(found: Evaluation) -> pl.DataFrame:
    names = [row.name for row in found.by_clicks]
    return pl.DataFrame({"Estimator": names, "Rests on": [_METHODS[name] for name in names]})


def _gains(found: Evaluation) -> Iterator[Chart]:
    axis = f"Change in {found.metric}"
    rows = found.estimates.filter(
        pl.col("logged") > 0, pl.col("difference_low").is_finite(), evidence="clicks"
    )
    shares = rows.select("name", pl.col("^difference.*$") / pl.col("logged")).rename({"difference": axis})
    if shares.height:
        chart = interval_chart(shares, "name", axis, "difference_low", "difference_high", x_format="+~%")
        caption = (
            "The 90% intervals include doubt about position bias, and about results that were never shown."
        )
        yield Chart(chart.properties(height=40 + 30 * shares.height), "Against the logged ranking", caption)


def _by_labels(found: Evaluation) -> Iterator[Block]:
    if found.by_labels:
        yield Heading("By the labels")
        caption = f"{found.labelled:.0%} of the results have a label, and the others count as not relevant."
        yield _figures(found, "labels", "Metric", caption)


def _figures(found: Evaluation, evidence: str, heading: str, caption: str) -> Table:
    names = {"name": heading, "value": "Logged", "low": "Low", "high": "High"}
    if found.ranking:
        names = {"name": heading, "value": "New", "logged": "Logged", "difference": "Difference"}
        names |= {"difference_low": "Low", "difference_high": "High", "p_value": "p"}
    table = found.estimates.filter(evidence=evidence).select(*names, "n").rename(names)
    signed = ("Difference", "Low", "High") if found.ranking else ()
    return Table(table, caption, dict.fromkeys(signed, "+.3f"), highlight=0)


def _interleaving(duels: Sequence[Duel]) -> Iterator[Block]:
    if not duels:
        return
    yield Heading("Interleaving")
    yield "Two rankings took turns to fill a page, and the one whose picks got more clicks won it."
    rows = [(duel.new, duel.old, *duel.outcome) for duel in duels]
    columns = ["New", "Old", "Wins", "Losses", "Ties", "Share won", "Low", "High", "p"]
    formats = dict.fromkeys(["Share won", "Low", "High"], ".1%")
    caption = "The share is of the decided pages, with its 90% interval."
    yield Table(pl.DataFrame(rows, columns, orient="row"), caption, formats)


def _duel_findings(duels: Sequence[Duel]) -> list[Finding]:
    """Of many experiments, only the largest few."""
    largest = sorted(duels, key=lambda duel: -duel.outcome.wins - duel.outcome.losses)[:3]
    return [Finding(duel.conclusion, tone=_TONES.get(duel.outcome.winner, "note")) for duel in largest]

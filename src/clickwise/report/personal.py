"""The section on the personal study."""

from collections.abc import Iterator
from typing import Protocol

import polars as pl

from clickwise.report.blocks import Block, Chart, Details, Finding, Heading, Note, Section, Stats, Table
from clickwise.report.charts import interval_chart, line_chart

_GAIN = "Gain in nDCG@10 over the engine"


class Study(Protocol):
    """What is shown of a `PersonalStudy`."""

    @property
    def rankings(self) -> pl.DataFrame: ...
    @property
    def axes(self) -> pl.DataFrame: ...
    @property
    def potential(self) -> pl.DataFrame: ...
    @property
    def clusters(self) -> pl.DataFrame: ...
    @property
    def users_cluster(self) -> bool: ...
    @property
    def pages(self) -> int: ...
    @property
    def users(self) -> int: ...
    @property
    def labelled_by(self) -> str: ...


def personal_section(study: Study) -> Section:
    blocks = [*_rankings(study), *_axes(study), *_potential(study), *_clusters(study)]
    return Section("personal", "Personal ranking", blocks, list(_findings(study)))


def _findings(study: Study) -> Iterator[Finding]:
    rows = {row["name"]: row for row in study.rankings.to_dicts()}
    own, control = rows["default"], rows["default, someone else's profile"]
    detail = (
        f"nDCG@10 goes from {rows['engine']['value']:.3f} to {own['value']:.3f}. "
        f"It helps {own['helped']:.0%} of the pages and hurts {own['hurt']:.0%}."
    )
    if own["gain_low"] > 0:
        yield Finding("Personal ranking beats the engine's order", detail, "good")
    elif own["gain_high"] < 0:
        yield Finding("Personal ranking is worse than the engine's order", detail, "stop")
    else:
        yield Finding("Personal ranking makes no clear difference", detail)
    if control["gain_low"] > 0:
        why = f"It gains {control['gain']:.3f}, so that much of the gain is not personal."
        yield Finding("Someone else's history helps too", why, "warn")


def _rankings(study: Study) -> Iterator[Block]:
    yield Stats({"Pages": study.pages, "Users": study.users})
    if study.labelled_by == "clicks":
        yield Note("Clicks stand in for labels. They favour the order shown, so gains are understated.")
    chart = interval_chart(study.rankings.rename({"gain": _GAIN}), "name", _GAIN, "gain_low", "gain_high")
    yield Chart(chart.properties(width=760), "Against the engine's order", "Lines are 90% intervals.")
    yield Table(
        study.rankings.select(Ranking="name", nDCG="value", Gain="gain", Helped="helped", Hurt="hurt"),
        "Helped and hurt are shares of the pages.",
        {"nDCG": ".3f", "Gain": "+.3f", "Helped": ".0%", "Hurt": ".0%"},
    )


def _axes(study: Study) -> Iterator[Block]:
    table = study.axes.drop_nulls("ndcg").select(
        Axis="axis", Value="value", Alone="ndcg", Crossed="mean_ndcg"
    )
    caption = "nDCG@10 with the other axes at their defaults, and its mean over all the other text axes."
    formats = dict.fromkeys(("Alone", "Crossed"), ".3f")
    yield Details("The published scorer, an axis at a time", [Table(table, caption, formats)])


def _potential(study: Study) -> Iterator[Block]:
    yield Heading("One ranking for all, or one each")
    if study.potential.is_empty():
        yield "No two users have a query in common."
        return
    shared = study.potential.select(pl.col("people").alias("People"), pl.col("best_common").alias("nDCG@10"))
    alone = pl.DataFrame({"People": [1], "nDCG@10": [1.0]})
    yield Chart(
        line_chart(pl.concat([alone, shared]), "People", "nDCG@10"),
        "The best ranking that people with one query could share",
        "The gap to 1 is the most that personal ranking could add. Noise in the labels widens it.",
    )


def _clusters(study: Study) -> Iterator[Block]:
    yield Heading("Users fall into clusters" if study.users_cluster else "No clear sign of clusters of users")
    clusters = pl.col("clusters").cast(pl.String).fill_null("own history")
    yield Table(
        study.clusters.select(Clusters=clusters, nDCG="ndcg", Gain="gain", Low="low", High="high"),
        "Ranking by what the rest of a user's cluster read, and its gain over one cluster of all.",
        {"nDCG": ".3f"} | dict.fromkeys(("Gain", "Low", "High"), "+.3f"),
    )

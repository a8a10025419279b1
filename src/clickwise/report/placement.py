"""The section on the judgments, and on the results that are ranked too low or too high."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from clickwise.clicks.judgments import Judgments
from clickwise.report.blocks import Block, Finding, Heading, Note, QueryBrowser, Section, Stats, Table
from clickwise.report.words import counted, shortened

NO_QUERY = "(no query)"
_LARGEST = 8


@dataclass(frozen=True)
class Placement:
    results: pl.DataFrame
    """The judgments to list, by query `order`. `stake` is above 0 for too low and below 0 for too high."""
    queries: int
    checked: int
    with_misplaced: int
    too_low: int
    too_high: int
    hidden: int
    """Queries left out because fewer than `min_users` people typed them."""
    min_users: int
    trusted: bool


def placement_section(placement: Placement, judgments: Judgments) -> Section:
    grades = dict(judgments.table["grade"].value_counts().iter_rows())
    bounds = ", ".join(f"{bound:.2g}" for bound in judgments.grade_bounds)
    blocks: list[Block] = [
        "Relevance is the chance that someone who looks at a result clicks it, wherever it is shown. "
        "`judgments.csv` has it for every query and result, with a grade from 0 to 3.",
        Stats({"Judgments": sum(grades.values()), **{f"Grade {g}": grades.get(g, 0) for g in range(4)}}),
    ]
    largest = _largest(placement.results)
    if largest.height:
        blocks += [Heading("Where most is at stake"), _largest_table(largest)]
    if placement.results.height:
        blocks += [Heading("Query by query"), _rule(placement), QueryBrowser(_queries(placement.results))]
    listed = placement.results["order"].n_unique()
    if listed < placement.queries:
        blocks.append(
            Note(
                f"Of {placement.queries:,} queries, the {placement.checked:,} busiest were checked. "
                f"The list has {listed:,}, those with the most clicks at stake first."
            )
        )
    if placement.hidden:
        blocks.append(
            Note(
                f"This report leaves out {counted(placement.hidden, 'query', 'queries')} that fewer than "
                f"{placement.min_users} people typed. The judgment files and the model do hold them."
            )
        )
    blocks.append(Note(" ".join([f"Grades 1, 2 and 3 start at a relevance of {bounds}.", *judgments.notes])))
    return Section("judgments", "Judgments", blocks, _findings(placement, largest))


def _rule(placement: Placement) -> str:
    if not placement.trusted:
        return "This log cannot show that a result is ranked too low or too high, so none is marked."
    return (
        "A result is ranked too low if it would deserve a higher place even with its relevance at the bottom "
        "of its interval, and every other at the top of theirs. Too high is the reverse."
    )


def _largest(results: pl.DataFrame) -> pl.DataFrame:
    """The worst case of each query, unless there are too few queries to fill a table. Too low comes first."""
    misplaced = results.filter(pl.col("stake") != 0).sort(
        pl.col("stake") > 0, pl.col("stake").abs(), descending=True, maintain_order=True
    )
    one_each = misplaced.filter(pl.col("order").is_first_distinct())
    return (one_each if one_each.height >= _LARGEST else misplaced).head(_LARGEST)


def _largest_table(largest: pl.DataFrame) -> Table:
    intervals = [f"{low:.2f}–{high:.2f}" for low, high in largest.select("low", "high").iter_rows()]
    table = largest.select(
        pl.col("query").alias("Query"),
        pl.col("title").alias("Result"),
        pl.col("position").alias("Mean position"),
        (pl.col("clicks") / pl.col("impressions")).alias("Click rate"),
        pl.col("relevance").alias("Relevance"),
        pl.Series("90% interval", intervals),
        Ranked=pl.when(pl.col("stake") > 0).then(pl.lit("too\xa0low")).otherwise(pl.lit("too\xa0high")),
    )
    return Table(table, formats={"Mean position": ".1f", "Click rate": ".2f", "Relevance": ".2f"})


def _findings(placement: Placement, largest: pl.DataFrame) -> list[Finding]:
    if not placement.trusted or not placement.checked:
        return []
    if largest.is_empty():
        detail = "Either the order is good, or it varies too much, or the intervals are too wide to tell."
        return [Finding("No result is clearly ranked too low or too high.", detail)]
    among = f"{placement.with_misplaced:,} of {placement.checked:,} queries"
    if placement.checked < placement.queries:
        among = f"{placement.with_misplaced:,} of the {placement.checked:,} busiest queries"
    top = largest.row(0, named=True)
    query = f" for “{shortened(top['query'], 70)}”" if top["query"] != NO_QUERY else ""
    low, high = placement.too_low, placement.too_high
    headline = f"{counted(low or high, 'result is', 'results are')} ranked too {'low' if low else 'high'}"
    headline += f" and {high:,} too high" if low and high else ""
    detail = (
        f"The largest case is “{shortened(top['title'], 70)}”{query}. It is shown "
        f"around position {top['position']:.0f}, yet {'' if low else 'only '}{top['relevance']:.0%} of those "
        f"who see it click it ({top['low']:.0%} to {top['high']:.0%})."
    )
    return [Finding(headline + (f", in {among}." if placement.checked > 1 else "."), detail)]


def _queries(results: pl.DataFrame) -> list[dict[str, Any]]:
    verdict = pl.col("stake").sign().cast(pl.Int8).replace_strict({1: "low", 0: "", -1: "high"})
    columns = [
        pl.col("position").round(1),
        pl.col("impressions", "clicks").round().cast(pl.Int64),
        pl.col("relevance", "low", "high").round(4),
        verdict,
    ]
    return [
        {
            "name": shortened(query["query"][0]),
            "judged": query["judged"][0],
            "misplaced": query["misplaced"][0],
            "results": [
                (shortened(title, 100), *rest) for title, *rest in query.select("title", *columns).rows()
            ],
        }
        for query in results.partition_by("order", maintain_order=True)
    ]

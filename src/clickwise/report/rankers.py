"""The report's sections on the ranker: whether it won, and what it learned."""

from collections.abc import Iterator

import altair as alt
import polars as pl

from clickwise.ranking.findings import Example, RankerFindings
from clickwise.report.blocks import Block, Chart, Details, Finding, Heading, Note, Row, Section, Stats, Table
from clickwise.report.charts import ACCENT, BAD, interval_chart, line_chart, time_axis
from clickwise.report.words import percent

_TESTS = {
    "shuffled pages": "nDCG of raw clicks within the shuffled slots. It assumes nothing about position bias.",
    "ordinary pages": "DCG of debiased clicks. The intervals include doubt about position bias.",
    "labels": "nDCG of your labels, over the results that were shown.",
}
_SHOWN_WEIGHTS = 8
_LEAST_WEIGHT = 0.0005
_SHOWN_QUERIES = 8


def ranker_sections(found: RankerFindings) -> list[Section]:
    verdict = [found.reason, *_checks(found), *_comparison(found.comparison)]
    sections = [Section("ranker", "The ranker", verdict, [_finding(found)])]
    learned = [*_examples(found), *_queries(found), *_weights(found), *_aspects(found), *_convergence(found)]
    if learned:
        if found.ranker == "engine":
            learned.insert(
                0, f"The model keeps the engine's order. This is what `{found.explained}` would do."
            )
        sections.append(Section("ranker-insight", "What the ranker learned", learned))
    return sections


def _finding(found: RankerFindings) -> Finding:
    if found.won:
        gain = found.checks["engine"].value
        return Finding(
            f"The {found.ranker} ranker beats the engine's order by {percent(gain)}.", found.reason, "good"
        )
    if found.ranker == "engine":
        return Finding("The model keeps the engine's order.", found.reason)
    return Finding(
        f"The {found.ranker} ranker was written, but is not shown to be better.", found.reason, "warn"
    )


def _checks(found: RankerFindings) -> Iterator[Block]:
    names = {"engine": "Against the engine's order", "served": "Against the served ranking"}
    gains = {
        names[name]: f"{gain.value:+.1%}" for name, gain in found.checks.items() if gain.value == gain.value
    }
    if gains:
        counts = {"Pages in the check": found.pages["check"], "Pages trained on": found.pages["trained"]}
        yield Stats({"Ranker checked": found.chosen, **gains, **{name: n for name, n in counts.items() if n}})
    if "fit" in found.pages:
        pages = found.pages
        yield Note(
            f"The {pages['log']:,} pages were split {found.split}. Rankers use those with feedback, or a "
            f"sample of them in a long log: {pages['fit']:,} served to fit, {pages['choose']:,} to choose "
            f"and {pages['check']:,} to check the one choice. A win needs its 98% interval above zero. "
            + (
                f"The written ranker then learned from {pages['trained']:,} pages."
                if pages["trained"]
                else ""
            )
        )


def _comparison(table: pl.DataFrame) -> Iterator[Block]:
    if table.is_empty():
        return
    table = table.filter(pl.col("low").is_finite())
    charts = [
        Chart(
            interval_chart(
                rows.filter(pl.col("ranker") != "engine")
                .sort("value", descending=True, maintain_order=True)
                .rename({"value": "Gain over the engine"}),
                *("ranker", "Gain over the engine", "low", "high"),
                x_format="+.0%",
            ),
            f"On {test}",
            f"{_TESTS[str(test)]} {rows['pages'][0]:,} pages.",
        )
        for (test,), rows in table.group_by("test", maintain_order=True)
    ]
    if not charts:
        return
    yield Heading("Every ranker against the engine's order")
    yield from _in_rows(charts)
    yield Note(
        "Each learned from a sample of the pages to fit. These 90% intervals come from the pages of the "
        "check, and had no part in the choice."
    )
    figures = table.pivot("test", index="ranker", values="worth").rename({"ranker": "Ranker"})
    yield Details("The figures", [Table(figures, formats=dict.fromkeys(figures.columns[1:], ".4f"))])


def _in_rows(blocks: list[Chart]) -> Iterator[Block]:
    return (Row(blocks[first : first + 2]) for first in range(0, len(blocks), 2))


def _examples(found: RankerFindings) -> Iterator[Block]:
    if found.examples:
        yield Heading("Before and after")
        for example in found.examples:
            yield from _example(example)
        yield Note("Parts are relative to the page's mean. Click rates are raw, over the whole log.")


def _example(example: Example) -> Iterator[Block]:
    results = example.results
    parts = {
        name: name.removesuffix("_part").capitalize() for name in results.columns if name.endswith("_part")
    }
    names = {"rank": "Now", "engine_rank": "Engine", "result": "Result", "age": "Age, days"}
    table = results.rename(names | {"click_rate": "Click rate"} | parts)
    title = f"“{example.query}”" if example.query else "A page with no query"
    if results["age"].count():
        title += f": freshness has {example.freshness:.0%} of the say"
    else:
        table = table.drop("Age, days")
    formats = {"Age, days": ",.1f", "Click rate": ".1%"} | dict.fromkeys(parts.values(), "+z.2f")
    yield title
    yield Table(table, formats=formats)


def _queries(found: RankerFindings) -> Iterator[Block]:
    if found.queries.height > 1:
        table = found.queries.select(Query="query", Freshness="freshness", Pages="pages")
        count, formats = min(_SHOWN_QUERIES, table.height // 2), {"Freshness": ".0%"}
        yield Heading("Which queries want fresh results")
        yield Row(
            [
                Table(table.head(count).rename({"Query": "Most driven by freshness"}), formats=formats),
                Table(
                    table.reverse().head(count).rename({"Query": "Most driven by relevance"}), formats=formats
                ),
            ]
        )
        yield Note(
            f"Freshness is that aspect's share of the spread of `{found.explained}` scores on a typical page."
        )
    if found.query_lengths:
        p = found.query_lengths["p_value"]
        yield (
            "The {queries} queries most driven by freshness average {freshness:.1f} words, and the "
            "{queries} least driven {relevance:.1f} ({p}).".format(
                **found.query_lengths, p="p < 0.001" if p < 0.001 else f"p = {p:.2g}"
            )
        )
    if found.timeline.height > 2:
        chart = alt.Chart(found.timeline.select("time", "freshness")).mark_line(point=True, strokeWidth=2)
        chart = chart.encode(
            x=alt.X(
                "time:T", title=None, scale=alt.Scale(type="utc"), axis=time_axis(found.timeline["time"], 8)
            ),
            y=alt.Y("freshness:Q", title="Share of freshness", axis=alt.Axis(format=".0%")),
        )
        title = f"“{found.timeline['query'][0]}” over time"
        yield Chart(chart.properties(width=860, height=200), title, "The query whose trade-off moves most.")


def _weights(found: RankerFindings) -> Iterator[Block]:
    weights = (
        found.weights.filter(pl.col("weight").abs() >= _LEAST_WEIGHT)
        if found.weights.height
        else found.weights
    )
    if weights.is_empty():
        return
    weights = weights.sort(pl.col("model").str.starts_with("weight of"), -pl.col("weight").abs())
    charts = []
    for (model,), rows in weights.group_by("model", maintain_order=True):
        top = rows.head(_SHOWN_WEIGHTS).select("feature", "weight")
        chart = alt.Chart(top).mark_bar().properties(height=max(44, 22 * top.height))
        chart = chart.encode(
            y=alt.Y("feature:N", sort=None, title=None),
            x=alt.X("weight:Q", title=None, axis=alt.Axis(tickCount=4)),
            color=alt.condition("datum.weight > 0", alt.value(ACCENT), alt.value(BAD)),
        )
        charts.append(
            Chart(chart, f"The {model}" if str(model).startswith("weight of") else f"The {model} score")
        )
    yield Heading(f"Feature weights of {found.explained}")
    yield from _in_rows(charts)
    yield Note("Per standard deviation of each feature. Features that move together share their weight.")
    table = weights.select(Of="model", Feature="feature", Meaning="about", Weight="weight")
    yield Details("What the features mean", [Table(table, formats={"Weight": "+.3f"})])


def _aspects(found: RankerFindings) -> Iterator[Block]:
    if found.aspect_quality.is_empty():
        return
    yield Heading("Each aspect against its own labels")
    yield Row(
        [
            Table(
                rows.select(pl.col("score").alias(f"Against labels of {name}"), nDCG="ndcg"),
                f"{rows['pages'][0]:,} pages",
                {"nDCG": ".3f"},
            )
            for (name,), rows in found.aspect_quality.group_by("labels", maintain_order=True)
        ]
    )


def _convergence(found: RankerFindings) -> Iterator[Block]:
    if found.convergence.is_empty() or not found.convergence["objective"].sum():
        return
    names = {"objective": "Objective", "pair_error": "Pair error", "query_weight": "Mean freshness weight"}
    table = found.convergence.rename(names | {"round": "Round"}).with_columns(
        start=pl.format("Start {}", "start")
    )
    # Before the first round every score is 0, which would dwarf the rest of the two losses.
    fitted = table.filter(pl.col("Round") > 0)
    charts = [
        Chart(line_chart(rows, "Round", name, "start", y_format=style, zero=False), name)
        for name, rows, style in zip(
            names.values(), (fitted, fitted, table), (",.5~f", ".2%", ".2f"), strict=True
        )
    ]
    yield Heading("How jrfl converged")
    yield "Each start begins from different query weights. Starts that end together have found one optimum."
    yield from _in_rows(charts)

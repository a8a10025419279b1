"""The studies of the rankers that the report shows. Nothing here affects which one is shipped."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from clickwise.data.log import ClickLog
from clickwise.data.partitions import in_threads
from clickwise.data.splits import has_times
from clickwise.evaluation.lists import order_by_score, sum_by_list
from clickwise.evaluation.metrics import ndcg
from clickwise.evaluation.significance import student_estimate
from clickwise.pipeline.privacy import shareable_queries
from clickwise.pipeline.ranker_check import FEWEST_PAGES, Trial
from clickwise.pipeline.ranker_sample import CHECK, FIT, Curves, Sample
from clickwise.ranking.aspect_model import AspectModel
from clickwise.ranking.cold_start import main_model
from clickwise.ranking.findings import Example, RankerFindings
from clickwise.ranking.lists import Feedback, Ranker, total
from clickwise.ranking.names import FRESHNESS, RELEVANCE
from clickwise.ranking.registry import fit_ranker

_TEST_ROWS = 60_000
_LABEL_ROWS = 10_000
_LEAST_QUERY_PAGES = 5
_TIME_SLOTS = 60


def describe(
    findings: RankerFindings,
    log: ClickLog,
    sample: Sample,
    curves: Curves,
    rankers: Mapping[str, Ranker],
    scorer: Ranker,
    documents: pl.DataFrame | None,
    seed: int,
) -> RankerFindings:
    """Add the studies. `rankers` learned from the earliest pages alone, and `scorer` is the chosen one."""
    last = sample.select(sample.part == CHECK)
    jrfl = main_model(rankers["jrfl"])
    assert isinstance(jrfl, AspectModel)
    explained, model = findings.chosen, main_model(scorer)
    if not isinstance(model, AspectModel) or explained == "ranksvm":
        explained, model = "aspects", main_model(rankers["aspects"])
    assert isinstance(model, AspectModel)
    about = {each.name: each.about for each in (*sample.lists.features, *sample.lists.query_features)}
    weights = [row | {"about": about[row["feature"]]} for row in model.coefficients()]
    studies = [_aspect_quality(aspect, sample, last, rankers, seed) for aspect in (RELEVANCE, FRESHNESS)]
    *quality, comparison = in_threads(list, [*studies, _comparison(last, curves, rankers, seed)])
    findings = replace(
        findings,
        comparison=pl.DataFrame(comparison),
        convergence=pl.DataFrame(jrfl.trace),
        explained=explained,
        weights=pl.DataFrame(weights),
        aspect_quality=pl.DataFrame([row for rows in quality for row in rows]),
    )
    pages = _shareable_pages(log, sample, model)
    examples = _examples(log, sample, pages, scorer if findings.ranker != "engine" else model, documents)
    if FRESHNESS not in model.aspects or pages["freshness"].n_unique() < 2:
        return replace(findings, examples=examples)
    queries = _queries(pages)
    return replace(
        findings,
        queries=queries,
        query_lengths=_query_lengths(queries),
        timeline=_timeline(pages) if has_times(log) else pl.DataFrame(),
        examples=examples,
    )


def _comparison(
    last: Sample, curves: Curves, rankers: Mapping[str, Ranker], seed: int
) -> Iterator[dict[str, Any]]:
    for test, trial in _trials(last, curves, seed):
        if trial.sample.log.n_pages > 1:
            orders = {"engine": trial.engine} | {
                name: trial.ranks(ranker) for name, ranker in rankers.items()
            }
            for name, ranks in orders.items():
                yield {"test": test, "ranker": name} | trial.gain(ranks, trial.engine)._asdict()


def _trials(last: Sample, curves: Curves, seed: int) -> Iterator[tuple[str, Trial]]:
    if not last.by_labels and last.log.n_pages:
        shuffled_rows = _shuffled_rows(last)
        shuffled = sum_by_list(shuffled_rows, last.log.starts) > 1
        bucket = last.select(sum_by_list(shuffled_rows & last.log.click, last.log.starts) * shuffled > 0)
        if bucket.log.n_pages >= FEWEST_PAGES:
            bucket = bucket.at_most(_TEST_ROWS, seed)
            yield "shuffled pages", Trial(bucket, curves, within=_shuffled_rows(bucket))
        yield "ordinary pages", Trial(last.select(~shuffled).at_most(_TEST_ROWS, seed), curves)
    if "label" in last.labels:
        labelled = _labelled(last, "label").at_most(_TEST_ROWS, seed)
        yield "labels", Trial(labelled, curves, labelled.labels["label"])


def _shuffled_rows(sample: Sample) -> np.ndarray:
    """The rows whose slots were filled in a random order. Pages with one flip are not shuffled."""
    log = sample.log
    if log.has("experiment"):
        depth = log.table["experiment"].cast(pl.String).str.extract(r"^shuffle:(\d{1,9})$").cast(pl.Int64)
        return log.position <= depth.fill_null(0).to_numpy()
    if not log.has("randomized"):
        return np.zeros(len(log), bool)
    rows = log.table["randomized"].fill_null(False).to_numpy()
    if not log.has("engine_rank"):
        return rows
    moved = rows & (sample.lists.engine_rank != log.position)
    depth = log.position[moved].max(initial=0)
    counts = sum_by_list(moved, log.starts)
    flips = depth > 3 and np.median(counts[counts > 0]) <= 2
    return rows & (log.position <= depth) & (not flips)


def _labelled(sample: Sample, name: str) -> Sample:
    return sample.select(sum_by_list(sample.labels[name] > 0, sample.log.starts) > 0)


def _aspect_quality(
    aspect: str, sample: Sample, last: Sample, rankers: Mapping[str, Ranker], seed: int
) -> Iterator[dict[str, Any]]:
    """An aspect's score alone against its own labels, beside GBRank that learned from them."""
    column = f"{aspect}_label"
    if column not in sample.labels:
        return
    test = _labelled(last, column).at_most(_TEST_ROWS, seed)
    if not len(lists := test.lists):
        return
    scores = {"engine": -lists.engine_rank}
    for name in ("jrfl", "aspects"):
        model = main_model(rankers[name])
        if isinstance(model, AspectModel) and aspect in model.aspects:
            scores[f"{name}, {aspect} score"] = model.aspect_scores(lists)[model.aspects.index(aspect)]
    train = _labelled(sample.select(sample.part == FIT), column).at_most(_LABEL_ROWS, seed)
    if train.log.n_pages:
        feedback = Feedback.of_labels(train.labels[column], train.log.starts)
        scores["gbrank, from these labels"] = total(
            fit_ranker("gbrank", train.lists, feedback, seed).parts(lists)
        )
    for name, score in scores.items():
        ranked = test.labels[column][order_by_score(-lists.ranks(score), lists.starts)]
        value = float(ndcg(ranked, lists.starts).mean())
        yield {"labels": aspect, "score": name, "ndcg": value, "pages": len(lists)}


def _shareable_pages(log: ClickLog, sample: Sample, model: AspectModel) -> pl.DataFrame:
    codes = sample.log.page_query
    share = model.shares(sample.lists).get(FRESHNESS, np.zeros(len(codes)))
    pages = pl.DataFrame({"code": codes, "query": log.queries["query"].gather(codes), "freshness": share})
    if log.has("time"):
        pages = pages.with_columns(sample.log.pages["time"])
    return pages.with_row_index("number").filter(
        pl.Series(shareable_queries(log)[codes]) & (pl.col("query") != "")
    )


def _queries(pages: pl.DataFrame) -> pl.DataFrame:
    queries = pages.group_by("query").agg(pl.mean("freshness"), pages=pl.len())
    common = queries.filter(pl.col("pages") >= _LEAST_QUERY_PAGES)
    queries = common if common.height >= 10 else queries
    words = pl.col("query").str.count_matches(r"\S+")
    return queries.with_columns(words=words).sort("freshness", "query", descending=[True, False])


def _query_lengths(queries: pl.DataFrame) -> dict[str, float]:
    """Student's test between the lengths of the two outer thirds."""
    count = queries.height // 3
    if count < 3:
        return {}
    fresh, lasting = (
        words.to_numpy().astype(float) for words in (queries["words"][:count], queries["words"][-count:])
    )
    variance = (fresh.var(ddof=1) + lasting.var(ddof=1)) / count
    test = student_estimate(fresh.mean() - lasting.mean(), variance, 2 * count - 2)
    return {FRESHNESS: fresh.mean(), RELEVANCE: lasting.mean(), "queries": count, "p_value": test.p_value}


def _timeline(pages: pl.DataFrame) -> pl.DataFrame:
    time = pl.col("time").dt.epoch("ms")
    slot = ((time - time.min()) * _TIME_SLOTS // (time.max() - time.min() + 1)).alias("slot")
    slots = (
        pages.drop_nulls("time")
        .group_by("query", slot)
        .agg(pl.mean("time", "freshness"))
        .sort("query", "slot")
    )
    sway = slots.group_by("query").agg(sway=pl.col("freshness").std() * pl.len().sqrt()).drop_nulls()
    return slots.join(sway.sort("sway", "query").tail(1), on="query", how="semi").sort("slot").drop("slot")


def _examples(
    log: ClickLog, sample: Sample, pages: pl.DataFrame, ranker: Ranker, documents: pl.DataFrame | None
) -> list[Example]:
    """Late pages of common queries: the most freshness-driven, a middling one and the least."""
    common = pages.filter(pl.len().over("code").rank("dense", descending=True) <= 20)
    latest = common.tail(max(common.height // 5, 3)).sort("freshness", "number", descending=True)
    picks = latest[[0, latest.height // 2, latest.height - 1]] if latest.height else latest
    examples = []
    for pick in picks.unique("code", maintain_order=True).iter_rows(named=True):
        page = sample.select(np.arange(sample.log.n_pages) == pick["number"])
        parts, trial = ranker.parts(page.lists), Trial(page, {})
        own = np.flatnonzero(np.isin(log.pair, page.log.pair))
        rates = pl.DataFrame({"pair": log.pair[own], "click": log.click[own]}).group_by("pair").mean()
        results = pl.DataFrame(
            {
                "rank": trial.ranks(ranker),
                "engine_rank": trial.engine,
                "result": _titles(page.log, documents),
                "age": pl.Series(page.lists.age, nan_to_null=True),
                "click_rate": pl.Series(page.log.pair).replace_strict(rates["pair"], rates["click"]),
                **{f"{name}_part": part - part.mean() for name, part in parts.items()},
            }
        )
        examples.append(Example(pick["query"], pick["freshness"], results.sort("rank").head(10)))
    return examples


def _titles(page: ClickLog, documents: pl.DataFrame | None) -> pl.Series:
    rows = page.table
    if "title" not in rows.columns and documents is not None and "title" in documents.columns:
        titles = documents.select("doc", "title").filter(pl.col("doc").is_in(rows["doc"].implode()))
        rows = rows.join(titles.unique("doc", keep="last"), on="doc", how="left", maintain_order="left")
    title = pl.col("title").cast(pl.String).replace("", None) if "title" in rows.columns else pl.lit(None)
    return rows.select(pl.coalesce(title, "doc").str.slice(0, 90)).to_series()

"""A page's features rest on its past alone, and are the same however they are asked for."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from polars.testing import assert_frame_equal

from clickwise.data.log import ClickLog
from clickwise.data.splits import page_folds
from clickwise.features import featurizer as featurizer_module
from clickwise.features import history
from clickwise.features.training import FOLDS, fit_features
from clickwise.simulation.site import simulate

as_log = ClickLog.from_clean_table


def impersonal(matrix):
    return matrix.to_table().select(pl.exclude("^personal_.*$"))


def pages_of(table):
    """Each page as the service would get it: the engine's order, and the order that was shown."""
    for page in table.partition_by("page", maintain_order=True):
        head = page.row(0, named=True)
        yield head["query"], page, {"user": head["user"], "time": head["time"]}


@pytest.mark.parametrize("inline", [False, True])
@pytest.mark.parametrize("cut", [300, 900])
def test_later_events_change_no_earlier_page(news, cut, inline):
    moment = news.page_truth["time"][cut]
    table, documents, earlier_documents = (
        news.table,
        news.documents,
        news.documents.filter(pl.col("published") < moment),
    )
    if inline:
        table = table.join(documents.select("doc", "title", "text", "published"), on="doc")
        # Later pages also rewrite titles, and bring titles that earlier pages lacked.
        title = (
            pl.when(pl.col("time") >= moment)
            .then(pl.col("title") + " updated")
            .when(pl.col("position") < 9)
            .then("title")
        )
        table, documents, earlier_documents = table.with_columns(title=title), None, None
    _, early = fit_features(as_log(table.filter(pl.col("time") < moment)), documents=earlier_documents)
    _, whole = fit_features(as_log(table), documents=documents)
    assert len(early.pages) == cut
    assert_frame_equal(early.to_table(), whole.to_table().head(len(early.rows)), check_exact=True)


def test_a_page_sees_neither_its_own_clicks_nor_those_of_its_moment(news):
    log = as_log(news.table.with_columns(pl.col("time").dt.truncate("1d")))
    last_day = (log.table["time"] == log.table["time"].max()).to_numpy()
    other = log.with_clicks(np.where(last_day, 1 - log.click, log.click))
    one, two = (fit_features(each, documents=news.documents)[1].to_table() for each in (log, other))
    assert_frame_equal(one, two, check_exact=True)
    assert one.filter(last_day)["click_rate"].std() > 0.1


def test_a_sample_has_the_values_of_the_whole(news, fitted, monkeypatch):
    monkeypatch.setattr(featurizer_module, "_BLOCK_ROWS", 170)
    monkeypatch.setattr(history, "_EVENT_ROWS", 730)
    pages = np.random.default_rng(0).random(news.log.n_pages) < 0.05
    featurizer, sample = fit_features(news.log, documents=news.documents, pages=pages)
    assert_array_equal(sample.rows, np.flatnonzero(news.log.per_row(pages)))
    assert_frame_equal(sample.to_table(), fitted[1].to_table()[sample.rows], check_exact=True)
    assert_array_equal(featurizer.history.clicks.counters.values, fitted[0].history.clicks.counters.values)


@pytest.mark.parametrize("inline", [False, True])
def test_batch_and_single_page_are_equal(news, fitted, inline):
    featurizer = fitted[0].copy()
    table = news.table.tail(300).with_columns(pl.col("time") + timedelta(hours=2))
    table = table.with_columns(doc=pl.when(pl.col("position") == 4).then(pl.lit("new")).otherwise("doc"))
    if inline:
        title = pl.when(pl.col("position") > 2).then(pl.col("query") + " today")
        table = table.with_columns(
            title=title, source=pl.when(pl.col("position") == 5).then(pl.lit("Daily Rumour"))
        )
    batch = featurizer.transform(as_log(table)).to_table()
    singles = [
        featurizer.page(query.upper(), page.drop("click", "position").to_dicts(), **who).to_table()
        for query, page, who in pages_of(table)
    ]
    assert_frame_equal(batch, pl.concat(singles), check_exact=True)


def test_live_updates_equal_a_replay_and_training(news, fitted):
    later = np.arange(news.log.n_pages) >= 1440
    featurizer, _ = fit_features(news.log.select_pages(~later), documents=news.documents)
    log = news.log.select_pages(later)
    replayed = impersonal(featurizer.replay(log))
    assert_frame_equal(replayed, impersonal(fitted[1]).tail(len(log)), check_exact=True)
    live = []
    for query, page, who in pages_of(log.table):
        live.append(
            impersonal(featurizer.page(query, page.select("doc", "score", "engine_rank").to_dicts(), **who))
        )
        featurizer.observe_page(query, page["doc"].to_list(), **who)
        for doc in page.filter(click=1)["doc"]:
            featurizer.observe_click(query, doc, **who)
    assert_frame_equal(pl.concat(live), replayed, abs_tol=1e-5)


def test_features_survive_a_longer_list(news, fitted):
    candidates = [{"doc": doc, "score": 20 - rank / 50} for rank, doc in enumerate(news.documents["doc"])]
    short, long = (impersonal(fitted[0].page(news.site.queries[0], candidates[:n])) for n in (10, 1000))
    assert long.height > 200
    assert_frame_equal(short, long.head(10), check_exact=True)


@pytest.mark.parametrize("dropped", [[], ["engine_rank"], ["engine_rank", "score"]])
def test_a_shuffled_position_leaves_no_trace(news, fitted, dropped):
    table = news.table.filter("randomized").tail(200).drop(dropped)
    upside_down = table.with_columns(position=11 - pl.col("position"))
    one, other = (
        impersonal(fitted[0].transform(log)).hstack(log.table.select("page", "doc")).sort("page", "doc")
        for log in map(as_log, (table, upside_down))
    )
    assert_frame_equal(one, other, check_exact=True)
    assert one["log_engine_rank"].null_count() == (200 if "score" in dropped else 0)


def test_without_times_clicks_come_from_other_folds_and_counted_pages():
    log = simulate(600, 5).log
    fold, counted = page_folds(log, FOLDS), np.arange(600) < 500
    _, base = fit_features(log, counted=counted)
    assert np.corrcoef(base.column("click_rate"), log.click)[0, 1] > 0.15

    held_out = log.per_row(~counted)
    _, changed = fit_features(log.with_clicks(np.where(held_out, 1, log.click)), counted=counted)
    assert_array_equal(changed.values, base.values)

    # One page's own click moves the other folds' rates for that result, and its own fold's hardly at all.
    row = np.flatnonzero(log.click == 0)[0]
    _, changed = fit_features(log.with_clicks(log.click | (np.arange(len(log)) == row)), counted=counted)
    moved = np.abs(changed.column("click_rate") - base.column("click_rate"))
    same_result, own_fold = (log.pair == log.pair[row]) & ~held_out, log.per_row(fold == fold[0])
    assert moved[same_result & own_fold].max() < moved[same_result & ~own_fold].min() / 3


def test_a_log_without_times_is_counted_as_its_pages_would_be_one_by_one(news):
    table = news.table.head(3000).drop("time", "user").with_columns(pinned=pl.col("position") == 2)
    summed, _ = fit_features(as_log(table), documents=news.documents)
    live = summed.copy()
    live.history = history.History()
    live.history.curves = summed.history.curves
    for page in table.partition_by("page"):
        live.observe_page(page["query"][0], page.select("doc", "pinned").to_dicts())
        for result in page.filter(click=1).select("doc", "pinned").to_dicts():
            live.observe_click(page["query"][0], result)
    assert_frame_equal(*(each.transform(as_log(table)).to_table() for each in (summed, live)), abs_tol=1e-5)

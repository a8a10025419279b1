import numpy as np
import polars as pl

from clickwise.pipeline.learning_placement import LISTED_QUERIES, LISTED_RESULTS, find_misplaced

NONE_HIDDEN = pl.Series([], dtype=pl.String)


def judgments(relevance, position=None, impressions=1000.0, query="q"):
    rows = np.arange(len(relevance))
    table = pl.DataFrame({"doc": rows.astype(str), "relevance": relevance})
    return table.with_columns(
        key=pl.lit(query),
        query=pl.lit(query),
        position=rows + 1.0 if position is None else pl.Series(position, dtype=pl.Float64),
        impressions=impressions,
        clicks=1.0,
        low=pl.col("relevance") - 0.05,
        high=pl.col("relevance") + 0.05,
    )


def verdicts(table, trusted=True, depth=10):
    return find_misplaced(table, NONE_HIDDEN, depth=depth, trusted=trusted).results["stake"].sign().to_list()


def test_only_separate_intervals_in_the_wrong_order_count():
    assert verdicts(judgments([0.9, 0.3, 0.35, 0.42, 0.1])) == [0, -1, 0, 1, 0]
    assert verdicts(judgments([0.9, 0.5, 0.1])) == [0, 0, 0]


def test_one_poor_result_at_the_top_does_not_mark_all_the_others():
    assert verdicts(judgments([0.05, 0.5, 0.5, 0.5, 0.5])) == [-1, 0, 0, 0, 1]


def test_nothing_is_marked_where_the_log_cannot_tell():
    assert verdicts(judgments([0.1, 0.9]), trusted=False) == [0, 0]


def test_a_poor_result_that_was_rarely_shown_displaces_nothing():
    assert verdicts(judgments([0.1, 0.9], [1, 9], pl.Series([30.0, 5000.0]))) == [0, 0]


def test_shuffled_pages_have_no_misplaced_results():
    rng = np.random.default_rng(0)
    position = rng.integers(1, 25, (200, 90)).mean(axis=1)
    assert set(verdicts(judgments(rng.random(200), position, 90.0), depth=24)) == {0}


def test_the_list_is_bounded_and_starts_where_most_is_at_stake():
    ordered = [judgments(np.linspace(0.9, 0.1, 40), query=f"q{number}") for number in range(300)]
    buried = judgments([0.2] * 39 + [0.9], impressions=500.0, query="buried")
    secret = judgments([0.1, 0.9], impressions=1e6, query="secret")
    placement = find_misplaced(
        pl.concat([*ordered, buried, secret]), pl.Series(["secret"]), depth=40, trusted=True
    )
    assert (placement.queries, placement.with_misplaced, placement.too_low, placement.hidden) == (
        301,
        1,
        1,
        1,
    )
    assert placement.results.height == LISTED_QUERIES * LISTED_RESULTS
    assert placement.results.filter(pl.col("stake") > 0).select("order", "query", "doc").rows() == [
        (0, "buried", "39")
    ]

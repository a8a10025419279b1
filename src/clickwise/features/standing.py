"""Where a result stands on its page: by the engine's score, by age, and among the others in time.

Every statistic of a page comes from the engine's top results alone, so a result's features are the same
whether 30 candidates are ranked or 1,000.
"""

import math

import numpy as np

from clickwise.features._compiled import Whole, kernel
from clickwise.features.documents import DATES, Documents
from clickwise.features.matrix import Block, Feature, Floats, Integers, Pages, blocks
from clickwise.features.times import DAY


def _fresh(name: str, sign: int, about: str, group: str = "age", needs: str = "published") -> Feature:
    return Feature(name, "freshness", sign, None, group, about, needs)


def _query(name: str, about: str, needs: str = "published") -> Feature:
    return Feature(name, "query", 0, None, "results", about, needs)


FEATURES = (
    Feature("log_engine_rank", "relevance", -1, None, "engine", "ln of the engine's own rank", "rank"),
    Feature("engine_score", "relevance", 1, None, "engine", "the score, standardised on the top", "score"),
    Feature("engine_score_gap", "relevance", 1, None, "engine", "asinh of the score less the best", "score"),
    _fresh("log_age", -1, "ln(1 + hours since publication)"),
    _fresh("recency_minutes", 1, "exp(-age / 30 minutes)"),
    _fresh("recency_hours", 1, "exp(-age / 6 hours)"),
    _fresh("recency_days", 1, "exp(-age / 3 days)"),
    _fresh("recency_weeks", 1, "exp(-age / 36 days)"),
    _fresh("undated", 0, "1 if the date is missing, odd or over a day ahead"),
    _fresh("log_story_age", -1, "log_age of the last past date that the text names", needs="words dated"),
    _fresh("relative_age", -1, "the age, standardised on the top"),
    _fresh("newer_share", -1, "the share of the top that is newer"),
    _fresh("density_narrow", 1, "how many of the top were published within 1/64 of their span", "density"),
    _fresh("density_medium", 1, "the same within 1/16", "density"),
    _fresh("density_wide", 1, "the same within 1/4", "density"),
    _query("score_spread", "the standard deviation of the top's scores, as asinh", "score"),
    _query("results_log_age", "the mean log_age of the top"),
    _query("results_age_spread", "its standard deviation"),
    _query("results_newest", "the least log_age of the top"),
    _query("results_recent_share", "the mean recency_hours of the top"),
    _query("results_burstiness", "the mean density_medium of the top"),
)
_RANK, _SCORE, _GAP = range(3)
_LOG_AGE, _MINUTES, _HOURS, _DAYS, _WEEKS, _UNDATED, _STORY, _RELATIVE, _NEWER, _DENSITY = range(3, 13)
_SCORE_SPREAD, _MEAN_AGE, _AGE_SPREAD, _NEWEST, _RECENT, _BURSTINESS = range(6)
_BANDWIDTHS = 3


def standing_features(pages: Pages, age: Floats, documents: Documents, depth: int) -> tuple[Block, Block]:
    rows, heads = blocks(pages, _DENSITY + _BANDWIDTHS, _BURSTINESS + 1)
    _by_engine(pages.starts, pages.rank, pages.score, depth, rows, heads)
    _by_age(pages.starts, pages.time, pages.slot, age, documents.spans, documents.tokens, rows)
    _among_the_top(pages.starts, pages.rank, age, depth, np.empty((2, depth)), rows, heads)
    return rows, heads


@kernel
def _moments(values: Floats, first: Whole, last: int) -> tuple[float, float]:
    """The mean and standard deviation of the values that are there."""
    count = mean = squares = 0.0
    for row in range(first, last):
        if not math.isnan(values[row]):
            count += 1
            step = values[row] - mean
            mean += step / count
            squares += step * (values[row] - mean)
    return (mean, math.sqrt(squares / count)) if count else (np.nan, np.nan)


@kernel
def _by_engine(starts: Integers, rank: Floats, score: Floats, depth: int, rows: Block, heads: Block) -> None:
    for page in range(len(starts) - 1):
        first, last = starts[page], starts[page + 1]
        top = min(first + depth, last)
        mean, spread = _moments(score, first, top)
        heads[page, _SCORE_SPREAD] = math.asinh(spread)
        best = mean
        for row in range(first, top):
            if score[row] > best:
                best = score[row]
        for row in range(first, last):
            rows[row, _RANK] = math.log(rank[row])
            if not math.isnan(score[row] - mean):
                standard = (score[row] - mean) / spread if spread > 0 else 0.0
                rows[row, _SCORE] = min(max(standard, -30.0), 30.0)
                rows[row, _GAP] = math.asinh(score[row] - best)


@kernel
def _by_age(
    starts: Integers,
    time: Floats,
    slot: Integers,
    age: Floats,
    spans: Integers,
    tokens: np.ndarray,
    rows: Block,
) -> None:
    for page in range(len(starts) - 1):
        for row in range(starts[page], starts[page + 1]):
            days = age[row]
            rows[row, _UNDATED] = 1.0 if math.isnan(days) else 0.0
            rows[row, _LOG_AGE] = rows[row, _STORY] = math.log1p(24 * days)
            rows[row, _MINUTES] = math.exp(-48 * days)
            rows[row, _HOURS] = math.exp(-4 * days)
            rows[row, _DAYS] = math.exp(-days / 3)
            rows[row, _WEEKS] = math.exp(-days / 36)
            for named in range(spans[slot[row], DATES, 1] - 1, spans[slot[row], DATES, 0] - 1, -1):
                since = time[page] / DAY - tokens[named]
                # A date after publication is a plan, not the story. An event may be as late as its day's end.
                if since >= 0 and not since < days:
                    if not since - 1 < days:
                        rows[row, _STORY] = math.log1p(24 * max(since - 1, 0.0))
                    break


@kernel
def _among_the_top(
    starts: Integers, rank: Floats, age: Floats, depth: int, space: Floats, rows: Block, heads: Block
) -> None:
    weight, logs = space[0], space[1]
    for page in range(len(starts) - 1):
        first, last = starts[page], starts[page + 1]
        top = min(first + depth, last)
        mean, spread = _moments(age, first, top)
        if math.isnan(mean):
            continue
        for row in range(first, top):
            weight[row - first] = 1.0 if math.isnan(rank[row]) else 1 / math.sqrt(1 + row - first)
            logs[row - first] = rows[row, _LOG_AGE]
        log_mean, log_spread = _moments(logs, np.int64(0), top - first)
        # Were the dates spread evenly, they would span this many days.
        rate = 4 / max(spread * math.sqrt(12), 1 / 24)
        dated = recent = bursts = 0.0
        newest = np.inf
        for row in range(first, last):
            if math.isnan(age[row]):
                continue
            total = newer = wide = medium = narrow = 0.0
            for other in range(first, top):
                # Without its own vote, a result in the top is measured as one below it would be.
                if other != row and not math.isnan(age[other]):
                    share = weight[other - first]
                    near = math.exp(-rate * abs(age[row] - age[other]))
                    nearer = near * near * near * near
                    total += share
                    newer += share * (
                        1.0 if age[other] < age[row] else 0.5 if age[other] == age[row] else 0.0
                    )
                    wide += share * near
                    medium += share * nearer
                    narrow += share * nearer * nearer * nearer * nearer
            standard = (age[row] - mean) / spread if spread > 0 else 0.0
            rows[row, _RELATIVE] = min(max(standard, -4.0), 4.0)
            if total > 0:
                rows[row, _NEWER] = newer / total
                rows[row, _DENSITY] = math.log1p(32 * narrow / total)
                rows[row, _DENSITY + 1] = math.log1p(8 * medium / total)
                rows[row, _DENSITY + 2] = math.log1p(2 * wide / total)
            if row < top:
                dated += 1
                recent += rows[row, _HOURS]
                bursts += rows[row, _DENSITY + 1]
                newest = min(newest, logs[row - first])
        heads[page, _MEAN_AGE], heads[page, _AGE_SPREAD], heads[page, _NEWEST] = log_mean, log_spread, newest
        heads[page, _RECENT], heads[page, _BURSTINESS] = recent / dated, bursts / dated

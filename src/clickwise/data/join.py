"""The one place where events meet: impressions find their search, and clicks their impression."""

from collections.abc import Sequence
from datetime import timedelta

import numpy as np
import polars as pl

from clickwise.data import events
from clickwise.data._coding import factorize
from clickwise.data.ledger import ROW, Ledger
from clickwise.data.pages import LISTED, NO_ID, VISIT_GAP, who
from clickwise.data.queries import query_keys
from clickwise.errors import InputError

LOGGED_ID, LOGGED_POSITION = "__logged_id", "__logged_position"
ORPHAN, NOT_SHOWN = "orphan event", "click on a document not shown"
_TARGET = "__target"
_CONVERSION_WINDOW = timedelta(days=1)
_CLOCK_SKEW = timedelta(seconds=2)


def latest(
    left: pl.DataFrame, right: pl.DataFrame, keys: Sequence[str], window: timedelta | None = None
) -> pl.Series:
    """For each left row, the index of the latest earlier right row with the same keys.

    Without a window, the keys are ids, so the first later row will do too: clocks differ between machines.
    """
    timed = "time" in left and "time" in right

    def prepared(frame: pl.DataFrame, index: str, lead: timedelta) -> pl.DataFrame:
        clock = (pl.col("time") + lead).dt.epoch("us").fill_null(0) if timed else pl.col(ROW).cast(pl.Int64)
        return frame.select(*keys, __clock=clock).with_row_index(index)

    asked = prepared(left, "__asked", _CLOCK_SKEW if window else timedelta())
    offered = prepared(right, _TARGET, timedelta()).drop_nulls(keys)
    if not (window and timed):
        offered = offered.join(asked, on=keys, how="semi", maintain_order="left")
        if not offered.select(pl.struct(keys).is_duplicated().any()).item():
            return asked.join(offered, on=keys, how="left", maintain_order="left")[_TARGET]
    asked, offered = asked.sort("__clock"), offered.sort("__clock", _TARGET, descending=[False, True])
    reach = window // timedelta(microseconds=1) if window and timed else None
    settings = {"on": "__clock", "by": keys, "tolerance": reach, "check_sortedness": False}
    found = asked.join_asof(offered, **settings)[_TARGET]  # type: ignore[arg-type]
    if reach is None:
        found = found.fill_null(asked.join_asof(offered, strategy="forward", **settings)[_TARGET])  # type: ignore[arg-type]
    return found.gather(asked["__asked"].arg_sort())


def with_searches(shown: pl.DataFrame, searches: pl.DataFrame, ledger: Ledger) -> pl.DataFrame:
    """Give impression events the query, time and other fields of their search."""
    is_listed = shown[LISTED].is_not_null() if LISTED in shown else pl.repeat(False, shown.height, eager=True)
    listed, loose = shown.filter(is_listed), shown.filter(~is_listed)
    heads = listed.filter(pl.col("position") == 1).select(
        pl.exclude("doc", "position", "click", "score", LISTED)
    )
    if searches.height:
        has_list = searches["page"].is_in(heads["page"].implode())
        again = searches.select("page", key=query_keys(searches)).select(
            ~pl.struct(pl.all()).is_first_distinct()
        )
        searches = ledger.drop(
            searches, (has_list | again.to_series()) & searches["page"].is_not_null(), "duplicate id"
        )
    anchors = pl.concat([heads, searches], how="diagonal_relaxed")
    if loose.is_empty() or anchors.is_empty():
        ledger.fold(searches)
        return shown
    target = latest(loose, anchors, ["page"])
    if NO_ID in loose and (visitor := who(loose, anchors)):
        unasked = loose[NO_ID].fill_null(False) & loose["query"].is_null()
        target = target.zip_with(~unasked, latest(loose, anchors, [visitor], VISIT_GAP))
        ledger.keep(anchors[ROW].gather(target.filter(unasked).drop_nulls()))
    ledger.fold(searches)
    for column in anchors.drop(ROW, "page", NO_ID, strict=False):
        if column.null_count() < len(column):
            theirs = pl.lit(column.gather(target))
            own = pl.col(column.name) if column.name in loose else pl.lit(None)
            first = (theirs, own) if column.name == "query" else (own, theirs)
            loose = loose.with_columns(pl.coalesce(first).alias(column.name))
    if anchors["query"].null_count() < anchors.height:
        loose = ledger.drop(loose, target.is_null() & loose["query"].is_null(), ORPHAN)
    return pl.concat([listed, loose], how="diagonal_relaxed")


def without_listed_impressions(shown: pl.DataFrame, ledger: Ledger) -> pl.DataFrame:
    """A search's own list rules. Impression events only add later results, or a second page.

    While someone types, events of the previous keystroke's results are often sent with the new search's id.
    """
    if LISTED not in shown or not shown[LISTED].null_count():
        return shown
    listed, position = pl.col(LISTED).is_not_null(), pl.col("position")
    distinct, result = factorize(shown.select("page", "doc"))
    in_list, is_listed = np.zeros(distinct.height, bool), shown[LISTED].is_not_null().to_numpy()
    in_list[result[is_listed]] = True
    shown = shown.with_columns(__known=~is_listed & in_list[result])
    ledger.fold(shown.filter("__known"))
    outcomes = [name for name in ("click", "dwell", "conversion") if name in shown]
    outcomes = [name for name in outcomes if (shown[name] > 0).any()]
    shown = shown.with_columns(pl.col(name).max().over("page", "doc") for name in outcomes).filter(
        ~pl.col("__known")
    )
    if not shown[LISTED].has_nulls():
        return shown.drop("__known")
    adds = position > position.filter(listed).max().over("page")
    if "time" in shown:
        delay = pl.col("time") - pl.col("time").filter(listed).min().over("page")
        adds = ((adds & (delay >= timedelta())) | (delay > _CLOCK_SKEW)).fill_null(adds)
    return ledger.drop(shown.drop("__known"), ~listed & ~adds, "impression not in its search's list")


def with_visitors(shown: pl.DataFrame, others: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """A search that names no session, user or user agent takes them from its events."""
    for name in ("session", "user", "user_agent"):
        told = [frame.select("page", name) for frame in others if name in frame]
        if told and (name not in shown or shown[name].null_count()):
            known = pl.concat(told).drop_nulls().group_by("page").agg(pl.col(name).min())
            value = pl.col("page").replace_strict(
                known["page"], known[name], default=None, return_dtype=pl.String
            )
            shown = shown.with_columns((pl.coalesce(name, value) if name in shown else value).alias(name))
    return shown


def without_ignored(actions: pl.DataFrame, known_ids: pl.Series, ledger: Ledger) -> pl.DataFrame:
    ignored = actions.filter(pl.col("event") == events.IGNORE)
    if ignored["page"].null_count() * 2 < ignored.height and len(known_ids):
        ignored = ledger.drop(ignored, ~pl.col("page").is_in(known_ids.implode()).fill_null(False), ORPHAN)
    ledger.leave_out(ignored[ROW], "other event")
    return actions.filter(pl.col("event") != events.IGNORE)


def with_actions(
    table: pl.DataFrame, actions: pl.DataFrame, known_ids: pl.Series, first: int | None, ledger: Ledger
) -> pl.DataFrame:
    """Mark the clicked and converted results. A converted result was chosen, so it counts as clicked."""
    actions = actions.sort(*["time"] * ("time" in actions), ROW)
    actions = actions.with_columns(_targets(table, actions, first).alias(_TARGET))
    lost, is_click = pl.col(_TARGET).is_null(), pl.col("event") == events.CLICK
    has_page = pl.col("page").is_in(known_ids.implode()).fill_null(False)
    _check_most_joined(table, actions.filter(is_click).with_columns(__has_page=has_page), ledger)
    actions = ledger.drop(actions, lost & ~has_page, ORPHAN)
    actions = ledger.drop(actions, lost & is_click, NOT_SHOWN)
    actions = ledger.drop(actions, lost, "conversion on a document not shown")
    dwell = pl.col("dwell").filter(is_click).max() if "dwell" in actions else pl.lit(None, pl.Float64)
    converts = ~is_click | (pl.col("conversion") > 0 if "conversion" in actions else False)
    outcome = actions.group_by(_TARGET).agg(
        pl.col(ROW).first(), clicked=is_click.any(), dwell=dwell, conversion=converts.any().cast(pl.UInt8)
    )
    repeated = ~pl.struct(_TARGET, "event").is_first_distinct()
    actions = ledger.drop(actions, repeated & is_click, "repeat click")
    actions = ledger.drop(actions, repeated, "repeat conversion")
    ledger.fold(actions.with_columns(page=table["page"].gather(actions[_TARGET])))
    at = outcome[_TARGET]
    ledger.notice(
        "conversion without a click",
        outcome[ROW].filter(~outcome["clicked"] & (table["click"].gather(at) == 0)),
    )
    table = table.with_columns(table["click"].clone().scatter(at, 1))
    for name, blank in (("dwell", None), ("conversion", 0)):
        if (outcome[name] > 0).any():
            new = pl.repeat(blank, table.height, dtype=outcome[name].dtype, eager=True).scatter(
                at, outcome[name]
            )
            table = table.with_columns(pl.max_horizontal(pl.lit(new), *[name] * (name in table)).alias(name))
    return table


def _targets(table: pl.DataFrame, actions: pl.DataFrame, first: int | None) -> pl.Series:
    """Each action's row of `table`, by the best keys that it has."""
    shown = table.with_columns(page=LOGGED_ID, position=LOGGED_POSITION)
    target = pl.repeat(None, actions.height, dtype=pl.UInt32, eager=True)

    def attempt(eligible: pl.Expr, keys: list[str], window: timedelta | None = None) -> None:
        at = (actions.select(eligible).to_series() & target.is_null()).arg_true()
        if len(at):
            target.scatter(at, latest(actions[at], shown, keys, window))

    has_id, has_doc = pl.col("page").is_not_null(), pl.col("doc").is_not_null()
    if actions["position"].is_not_null().any():
        if LISTED in table and table[LISTED].null_count() == 0:
            application = "application" if "application" in actions else pl.lit(0)
            from_zero = (
                pl.col("position").min().over(application) == 0 if first is None else pl.lit(first == 0)
            )
            actions = actions.with_columns(pl.col("position") + from_zero.cast(pl.Int32))
        else:
            # A document can stand twice on a page. Its position then tells which was clicked.
            attempt(has_id & has_doc & pl.col("position").is_not_null(), ["page", "doc", "position"])
        attempt(has_id & ~has_doc, ["page", "position"])
    attempt(has_id & has_doc, ["page", "doc"])
    if actions["page"].null_count():
        keys = [*filter(None, [who(actions, shown)]), "doc"]
        asks = pl.repeat(False, pl.len())
        if "query" in actions:
            asks = pl.col("query").is_not_null()
            actions, shown = (each.with_columns(__key=query_keys(each)) for each in (actions, shown))
        for event, window in ((events.CLICK, VISIT_GAP), (events.CONVERSION, _CONVERSION_WINDOW)):
            eligible = ~has_id & (pl.col("event") == event)
            # With no visitor, only the query and the time can tie a click to a showing.
            if len(keys) > 1 or ("time" in actions and "time" in shown):
                attempt(eligible & asks, [*keys, "__key"], window)
            if len(keys) > 1:
                attempt(eligible & ~asks, keys, window)
    return target


def _check_most_joined(table: pl.DataFrame, clicks: pl.DataFrame, ledger: Ledger) -> None:
    lost = clicks.filter(pl.col(_TARGET).is_null())
    if lost.height * 2 <= clicks.height:
        return
    docs_known = lost["doc"].is_in(table["doc"].implode()).sum() * 2 > lost.height
    if lost["__has_page"].sum() * 2 >= lost.height or (lost["page"].null_count() and not docs_known):
        ours, ids, problem = "doc", table["doc"], "name a document that their page did not show"
    else:
        ours, ids, problem = "page", table[LOGGED_ID], "match no page"
    better = [
        column.name
        for column in lost
        if column.name not in ("page", "doc", "position")
        and not column.name.startswith("__")
        and (column.dtype == pl.String or column.dtype.is_integer())
        and column.cast(pl.String).is_in(ids.implode()).sum() * 2 > lost.height
    ]
    fix = (
        f"Their '{better[0]}' does match: try --column {ours}={better[0]},{ours}."
        if better
        else f"Name the right field with --column {ours}=YOURS, and check that the files cover one period."
    )
    field = {"doc": "object_id", "page": "query_id"}[ours]
    raise InputError(
        f"{lost.height:,} of {clicks.height:,} clicks {problem}, so the likely cause is the '{ours}' field "
        f"({field} in UBI). At {ledger.place(lost[ROW][0])} it is {str(lost[ours][0])[:60]!r}, while "
        f"the shown results have values like {str(ids[0])[:60]!r}. {fix}"
    )

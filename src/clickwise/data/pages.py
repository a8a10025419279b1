"""Which rows form one page: where there is no id, and where an id was used more than once."""

from collections.abc import Sequence
from datetime import timedelta

import polars as pl

from clickwise.data import limits
from clickwise.data.columns import missing_column
from clickwise.data.ledger import ROW, Ledger
from clickwise.data.queries import query_keys
from clickwise.errors import LimitError

NO_ID = "__no_id"
"""Marks rows of a table that has no page id."""
LISTED = "__listed"
"""Marks rows whose position is their place in a list, and so counts from 1."""

VISIT_GAP = timedelta(minutes=30)
_BURST_GAP = timedelta(seconds=2)


def who(*frames: pl.DataFrame) -> str | None:
    """The column that best tells one visitor from another in all the frames."""
    shared = [name for name in ("session", "user") if all(name in frame for frame in frames)]
    nulls = {name: sum(frame[name].null_count() for frame in frames) for name in shared}
    filled = [name for name in shared if all(f[name].null_count() < f.height for f in frames)]
    return min(filled, key=nulls.__getitem__, default=None)


def too_long(place: str, results: int) -> LimitError:
    return LimitError(
        f"{place}: a page has {results:,} results, and the limit is {limits.MAX_PAGE_RESULTS:,}. "
        "Log only the results that were displayed, or check that 'page' names one showing of one list."
    )


def changes(*names: str) -> pl.Expr:
    """Whether a row differs from the one before it. The first does."""
    differs = (pl.col(name).ne_missing(pl.col(name).shift()) for name in names)
    return pl.any_horizontal(pl.int_range(pl.len()) == 0, *differs)


def with_derived_ids(rows: pl.DataFrame, context: Sequence[str], ledger: Ledger) -> pl.DataFrame:
    """Make pages of rows that have no id: from session, query and time, or else from the order of rows."""
    visitor, timed = who(rows), "time" in rows and rows["time"].null_count() < rows.height
    rows = rows.with_columns(__key=query_keys(rows, context))
    position = pl.col("position")
    if not timed:
        keys = [*filter(None, [visitor]), "__key"]
        restarts = changes(*keys) | (position <= position.shift())
        from_top = rows.select(((position <= 1) | (position > position.shift())).mean()).item()
        if (from_top or 0) >= 0.95 and rows.select((position.filter(restarts) <= 1).mean()).item() >= 0.9:
            ledger.note("There is no page id, so a page starts wherever the positions start again.")
            return rows.with_columns(page=restarts.cum_sum().cast(pl.String)).drop("__key")
        if visitor is None:
            hint = (
                " Without one, pages need a session or a time, or rows in the order in which they were shown."
            )
            raise missing_column(ledger.source_of(rows), "page", rows.columns, hint)
        rows = rows.sort(*keys, ROW).with_columns(__burst=changes(*keys).cum_sum())
        opens, label = changes(*keys), pl.col(visitor)
    elif visitor is None:
        rows = rows.sort("time", "__key", ROW).with_columns(__burst=changes("time", "__key").cum_sum())
        opens, label = changes("__burst"), pl.col("time").dt.epoch("ms").cast(pl.String)
    else:
        rows = ledger.drop(
            rows,
            ~pl.struct(visitor, "__key", "time", "position", "doc", "click").is_first_distinct(),
            "duplicate",
        )
        rows = rows.sort(visitor, "__key", "time", ROW)
        # Results are often logged as they scroll into view. A burst with the top result opens a page.
        pause, nobody = pl.col("time").diff(), pl.col(visitor).is_null() & changes("time")
        rows = rows.with_columns(
            __new=(changes(visitor, "__key") | (pause > VISIT_GAP) | nobody).fill_null(True)
        )
        rows = rows.with_columns(
            __visit=pl.col("__new").cum_sum(), __burst=(pl.col("__new") | (pause > _BURST_GAP)).cum_sum()
        )
        has_top = position.min().over("__burst") == position.min().over("__visit")
        opens = pl.col("__new") | (changes("__burst") & has_top)
        label = pl.format("{}@{}", pl.col(visitor).fill_null(""), pl.col("time").dt.epoch("ms").fill_null(0))
    rows = rows.with_columns(
        __run=opens.cum_sum(), __label=pl.when(opens).then(label.fill_null("")).forward_fill()
    )
    rows = rows.with_columns(__turn=pl.col(ROW).cum_count().over("__run", "position"))
    count = pl.struct("__run", "__turn").rank("dense").over("__label")
    basis = ", ".join(filter(None, [visitor, "query" * rows["query"].is_not_null().any(), "time" * timed]))
    ledger.note(f"There is no page id, so pages were made from {basis}.")
    helpers = ["__key", "__new", "__visit", "__burst", "__run", "__label", "__turn"]
    return rows.with_columns(page=pl.format("{}#{}", "__label", count)).drop(helpers, strict=False)


def with_reused_ids_apart(rows: pl.DataFrame, context: Sequence[str], ledger: Ledger) -> pl.DataFrame:
    """Give each further showing under one id its own: another query, visitor or list. `p7` gets `p7#2`."""
    of_page = [name for name in ("query", "session", "user", *context) if name in rows]
    rows = rows.sort("page", ROW).with_columns(
        pl.col(of_page).fill_null(strategy="forward").fill_null(strategy="backward").over("page")
    )
    listed = pl.col(LISTED).fill_null(False) if LISTED in rows else pl.lit(False)
    identity = ["page", "__key", *(name for name in ("session", "user") if name in rows)]
    rows = rows.with_columns(
        __key=query_keys(rows, context),
        __file=ledger.part_of(rows[ROW]),
        __list=pl.when(listed).then(ROW),
        __time=pl.col("time") if "time" in rows else pl.lit(None, pl.Datetime),
    )
    # A block is what was logged in one go. One that starts from the top may be a showing of its own.
    rows = rows.sort(*identity, "__file", "__time", ROW).with_columns(
        __who=changes(*identity).cum_sum(),
        __block=(
            changes(*identity, "__file", "__list") | (pl.col("__time").diff() > VISIT_GAP).fill_null(False)
        ).cum_sum(),
        __unseen=pl.struct(*identity, "doc").is_first_distinct(),
    )
    content = pl.struct("position", "doc", "click", pl.when(~listed).then("__time"))
    blocks = rows.group_by("__block", maintain_order=True).agg(
        pl.col("page", "__who", "__time", "__file", "__key", ROW).first(),
        content=content.hash().unique().sum(),
        top=pl.col("position").min(),
        unseen=pl.col("__unseen").all(),
    )
    same_visit = ~changes("__file") & (pl.col("__time").diff() <= VISIT_GAP).fill_null(True)
    is_second_page = pl.col("unseen") & same_visit
    from_top = pl.col("top") == pl.col("top").min().over("__who")
    opens = changes("__who") | (from_top & ~is_second_page)
    blocks = blocks.with_columns(opens=opens).with_columns(
        showing=pl.when("opens").then(pl.col("__block").first().over("__who", "content")).forward_fill()
    )
    order = pl.struct(pl.col("__time").min().over("showing"), "showing").rank("dense").over("page")
    blocks = blocks.select("__block", __order=order)
    rows = rows.join(blocks, on="__block", maintain_order="left")
    again = pl.col("__order") > 1
    ledger.notice("page id used again", rows.filter(again).unique(["page", "__order"], keep="first")[ROW])
    if rows.select(again.mean() > 0.5).item() and rows["page"].n_unique() * 5 < blocks.height:
        ledger.warn(
            "Most page ids stand for many showings, which were told apart by query, visitor and time. If "
            "'page' numbers the pages of a search, give --column page=- --column page_number=YOURS."
        )
    rows = rows.with_columns(
        page=pl.when(again).then(pl.format("{}#{}", "page", "__order")).otherwise("page")
    )
    return rows.drop("__key", "__file", "__list", "__time", "__who", "__block", "__unseen", "__order")

"""Positions that count from 1, go on through second pages, and hold one result each."""

import polars as pl

from clickwise.data import limits
from clickwise.data.ledger import ROW, Ledger
from clickwise.data.pages import LISTED
from clickwise.errors import InputError, LimitError

SECOND_PAGE = "second page, positions continued"
# Above this share of clashing rows, the page column is more likely wrong than the rows.
_TOLERATED_CLASHES = 0.3


def from_one(rows: pl.DataFrame, first: int | None, ledger: Ledger) -> pl.DataFrame:
    """Shift positions that count from 0. Each `application` is judged apart."""
    position = pl.col("position")
    lowest, highest = rows.select(low=position.min(), high=position.max()).row(0)
    if highest is not None and highest > limits.MAX_POSITION:
        row = rows.filter(position == highest)[ROW][0]
        raise LimitError(
            f"{ledger.place(row)}: position {highest:,} is past the limit of {limits.MAX_POSITION:,}. "
            "Remove the row, or name the right column with --column position=YOURS."
        )
    if lowest is None or (lowest >= 1 and first != 0):
        return rows
    rows = ledger.drop(rows, position < 0, "position above the top slot")
    logged = pl.col(LISTED).is_null() if LISTED in rows else pl.repeat(True, pl.len())
    shifted = _counts_from_zero(rows, logged, ledger) if first is None else logged & (first == 0)
    rows = rows.with_columns(position + shifted.cast(pl.Int32))
    return ledger.drop(rows, position < 1, "position above the top slot")


def _counts_from_zero(rows: pl.DataFrame, logged: pl.Expr, ledger: Ledger) -> pl.Expr:
    application = pl.col("application").fill_null("") if "application" in rows else pl.lit("")
    position, low, high = pl.col("position"), pl.col("low"), pl.col("high")
    pages = (
        rows.filter(logged)
        .group_by("page", application.alias("name"))
        .agg(low=position.min(), high=position.max())
    )
    by_application = pages.group_by("name").agg(
        zeros=(low == 0).sum(),
        ones=(low == 1).sum(),
        zero_end=high.filter((low == 0) & (high > low)).mode().max(),
        one_end=high.filter((low == 1) & (high > low)).mode().max(),
    )
    shifted = pl.lit(False)
    for name, zeros, ones, zero_end, one_end in by_application.sort("name").iter_rows():
        where = f" in {name[:40]}" if name else ""
        if zero_end is not None and one_end == zero_end + 1:
            # Full pages run from 0 to 9 and from 1 to 10, so two kinds of client wrote them.
            shifted |= (application == name) & (position.min().over("page", logged) == 0)
            ledger.note(
                f"Positions{where} count from 0 on {zeros:,} pages and from 1 on the rest; all now from 1."
            )
        elif zeros and zeros * 2 >= ones:
            shifted |= application == name
            ledger.note(f"Positions{where} count from 0; they now count from 1.")
    return shifted & logged


def with_page_offsets(rows: pl.DataFrame, ledger: Ledger) -> pl.DataFrame:
    """Continue the positions of later pages, where `offset` or `page_number` says which they are."""
    position = pl.col("position")
    if "offset" in rows:
        name, before = "offset", pl.col("offset")
    elif "page_number" in rows and rows["page_number"].null_count() < rows.height:
        name, first = "page_number", min(rows["page_number"].min(), 1)  # type: ignore[type-var]
        ends = rows.group_by("page", name).agg(size=position.max() - position.min() + 1)
        size = ends.filter(pl.col(name) == pl.col(name).min())["size"].mode().max()
        before = (pl.col(name).cast(pl.Int64) - first) * size
    else:
        return rows
    restarts = ((before > 0) & (position.min().over("page", name) <= before)).fill_null(False)
    restarts &= position + before <= limits.MAX_POSITION
    ledger.notice(SECOND_PAGE, rows.filter(restarts).unique(["page", name], keep="first")[ROW])
    return rows.with_columns(
        position=pl.when(restarts).then(position + before).otherwise(position).cast(pl.Int32)
    )


def one_per_slot(rows: pl.DataFrame, ledger: Ledger) -> pl.DataFrame:
    """Merge duplicates, continue lists that start again with new results, and drop what still clashes."""
    rows = rows.sort("page", *["time"] * ("time" in rows), ROW, nulls_last=True)
    slot, position = ("page", "position", "doc"), pl.col("position")
    outcomes = [name for name in ("click", "dwell", "conversion") if name in rows]
    rows = rows.with_columns(pl.col(outcomes).max().over(slot))
    rows = ledger.drop(rows, ~pl.struct(slot).is_first_distinct(), "duplicate")
    rows = rows.with_columns(
        __turn=pl.col(ROW).cum_count().over("page", "position"),
        __unseen=pl.struct("page", "doc").is_first_distinct(),
        __order=pl.int_range(pl.len()),
    )
    if (rows["__turn"] == 1).all():
        return rows.drop("__turn", "__unseen", "__order")
    turns = rows.group_by("page", "__turn").agg(
        pl.col("__unseen").all(),
        first=pl.col("__order").min(),
        last=pl.col("__order").max(),
        top=position.min(),
        end=position.max(),
    )
    follows = pl.col("__unseen") & (pl.col("top") == 1) & (pl.col("first") > pl.col("last").shift())
    # Two rows in the top slot and nothing else are a clash, not two pages.
    follows &= pl.col("end").shift() > 1
    turns = turns.sort("page", "__turn").select(
        "page",
        "__turn",
        __fits=((pl.col("__turn") == 1) | follows).cast(pl.UInt8).cum_min().over("page") == 1,
        __before=(pl.col("end").cum_sum() - pl.col("end")).over("page"),
    )
    rows = rows.join(turns, on=["page", "__turn"], maintain_order="left")
    clashes = rows.filter(~pl.col("__fits"))
    if clashes.height > max(_TOLERATED_CLASHES * rows.height, 2):
        raise InputError(
            f"{ledger.place(clashes[ROW][0])}: position {clashes['position'][0]} of this page is already "
            f"taken, as for {clashes.height:,} of {rows.height:,} rows, so 'page' does not name one showing "
            "of one list. Name the right column with --column page=YOURS, or make pages from session, query "
            "and time: --column page=-."
        )
    rows = ledger.drop(rows, ~pl.col("__fits"), "position already taken")
    ledger.notice(SECOND_PAGE, rows.filter(pl.col("__turn") > 1, position == 1)[ROW])
    rows = rows.with_columns((position + pl.col("__before")).cast(pl.Int32))
    return rows.drop("__turn", "__unseen", "__order", "__fits", "__before")

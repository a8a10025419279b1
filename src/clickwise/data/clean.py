"""Any source to one clean table, with an account of every input row.

Each repair is guarded by a cheap check, so a log that is clean already costs little more than reading it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Unpack

import numpy as np
import polars as pl
from numpy.typing import NDArray

from clickwise.data import _coding, counts, join, limits, pages, positions, robots
from clickwise.data.audit import Audit
from clickwise.data.columns import LOG_NAMES, Naming
from clickwise.data.ledger import ROW, Ledger, Part
from clickwise.data.log import Kind
from clickwise.data.options import ReadOptions, Source
from clickwise.data.pages import LISTED, NO_ID
from clickwise.data.period import Period
from clickwise.data.queries import query_keys
from clickwise.data.shapes import Records, sort_out
from clickwise.data.side_tables import documents_of
from clickwise.data.sources import read_parts, skipped_files
from clickwise.errors import InputError
from clickwise.progress import step

_FIRST = ("page", "query", "doc", "position", "click")
_CONSUMED = (
    NO_ID,
    LISTED,
    join.LOGGED_ID,
    join.LOGGED_POSITION,
    "offset",
    "page_number",
    "robot",
    "page_weight",
)
_FAINTEST = 1e-12


@dataclass(frozen=True)
class Cleaned:
    table: pl.DataFrame
    """Valid input for `ClickLog.from_clean_table`, in page order. It may be empty."""
    starts: NDArray[np.int64]
    audit: Audit
    kind: Kind
    documents: pl.DataFrame | None
    input_row: pl.Series
    """Per row: the input row that it came from."""
    row_per_result: bool
    """Whether each input row was one shown result, rather than an event, a list or a count."""


def clean_log(source: Source, **reading: Unpack[ReadOptions]) -> Cleaned:
    """Read, join and repair, but do not index. Batches can be cleaned apart, and their audits added."""
    return clean_parts(*log_parts(source, reading), reading)


def log_parts(source: Source, reading: ReadOptions) -> tuple[list[Part], list[str]]:
    with step("Reading"):
        return read_parts(source, Naming.of(LOG_NAMES, reading), reading)


def clean_parts(
    parts: Sequence[Part], skipped: Sequence[str], reading: ReadOptions, *, candidates: bool = False
) -> Cleaned:
    ledger = Ledger()
    if skipped:
        ledger.warn(skipped_files(skipped, "a click log"))
    with step("Joining and checking"):
        records = sort_out(parts, Naming.of(LOG_NAMES, reading), ledger, reading, candidates=candidates)
        if candidates:
            table, starts = _coding.in_page_order(_candidates(records, ledger, reading))
            kind: Kind = "pages"
        else:
            table, starts, kind = _log(records, ledger, reading)
        table = _finished(table, ledger, reading)
        if table.height and not candidates and not table["click"].max():
            ledger.warn(
                "The log has no clicks, so nothing can be learned from it. Check the click column or events."
            )
        audit, documents = ledger.close(table), documents_of(parts)
    return Cleaned(
        table.drop(ROW),
        starts,
        audit,
        kind,
        documents,
        table[ROW],
        records.row_per_result and kind == "pages",
    )


def _stacked(frames: Sequence[pl.DataFrame], reading: ReadOptions) -> pl.DataFrame:
    """One frame that has at least the ids, as nulls if need be."""
    names = dict.fromkeys(["page", "query", "doc", *reading.get("context", ())])
    blank = pl.DataFrame(schema={ROW: pl.UInt32, "position": pl.Int32, **dict.fromkeys(names, pl.String)})
    kinds: dict[str, set[pl.DataType | None]] = {}
    for column in (column for frame in frames for column in frame):
        kinds.setdefault(column.name, set()).add(column.dtype if column.dtype.is_nested() else None)
    clashing = [name for name, found in kinds.items() if len(found) > 1]
    return pl.concat(
        [*(frame.drop(clashing, strict=False) for frame in frames), blank], how="diagonal_relaxed"
    )


def _log(
    records: Records, ledger: Ledger, reading: ReadOptions
) -> tuple[pl.DataFrame, NDArray[np.int64], Kind]:
    shown, searches = _stacked(records.shown, reading), _stacked(records.searches, reading)
    actions = _stacked([*records.actions, pl.DataFrame(schema={"event": pl.String})], reading)
    if records.counts:
        if shown.height or actions.height:
            raise InputError(
                "Some of the files hold summed counts and others hold pages or events. Read them apart."
            )
        summed = _stacked(records.counts, reading).with_columns(page=pl.col(ROW).cast(pl.String))
        return _weighted(_in_period(summed, ledger, reading), ledger, reading)
    known_ids = pl.Series(dtype=pl.String)
    if actions.height or searches.height or LISTED in shown:
        shown = join.with_searches(shown, searches, ledger) if shown.height else shown
        known_ids = pl.concat([shown["page"], searches["page"]]).drop_nulls().unique()
        if shown.height:
            shown = join.with_visitors(shown, [actions, *[shown] * (LISTED in shown)])
        actions = join.without_ignored(actions, known_ids, ledger)
    if actions.height and shown.is_empty():
        clicks = join.with_searches(actions, searches, ledger)
        return _clicks_only(clicks, searches, ledger, reading)
    shown = _with_clicks(_complete(shown, ledger), ledger)
    if not actions.height and _is_only_clicks(shown, reading):
        return _clicks_only(shown, searches, ledger, reading)
    table, starts = _in_pages(shown, ledger, reading, keep_logged=actions.height > 0)
    if actions.height and table.height:
        table = join.with_actions(table, actions, known_ids, reading.get("first_position"), ledger)
    elif actions.height:
        ledger.leave_out(actions[ROW], join.ORPHAN)
    height = table.height
    table = robots.without_declared(_in_period(table, ledger, reading), ledger, reading)
    starts = starts if table.height == height else _coding.page_starts(table)
    table = robots.without_suspects(table, starts, ledger, drop=reading.get("drop_suspects", False))
    return table, starts if table.height == starts[-1] else _coding.page_starts(table), "pages"


def _in_period(table: pl.DataFrame, ledger: Ledger, reading: ReadOptions) -> pl.DataFrame:
    period = Period.of(reading)
    return period.pages_of(table, ledger) if period else table


def _complete(shown: pl.DataFrame, ledger: Ledger) -> pl.DataFrame:
    for name in ("doc", "position", "page"):
        if shown[name].has_nulls():
            excused = pl.col(NO_ID).fill_null(False) if name == "page" and NO_ID in shown else pl.lit(False)
            shown = ledger.drop(shown, pl.col(name).is_null() & ~excused, f"missing {name}")
    return shown


def _with_clicks(shown: pl.DataFrame, ledger: Ledger) -> pl.DataFrame:
    click = pl.col("click")
    if "click" not in shown:
        return shown.with_columns(click=pl.lit(0, pl.UInt8))
    if shown["click"].has_nulls():
        # A join leaves blanks for "not clicked". Beside real zeros in the same file, a blank is unknown.
        file = pl.lit(ledger.part_of(shown[ROW]))
        shown = ledger.drop(shown, click.is_null() & (click == 0).any().over(file), "missing click")
        shown = shown.with_columns(click.fill_null(0))
    if (shown["click"].max() or 0) > 1:  # type: ignore[operator]
        ledger.notice("repeat click", shown.filter(click > 1)[ROW])
        shown = shown.with_columns(click.clip(0, 1))
    return shown.with_columns(click.cast(pl.UInt8))


def _is_only_clicks(shown: pl.DataFrame, reading: ReadOptions) -> bool:
    """A few rows can all be clicked by chance."""
    return shown["click"].min() == 1 and (shown.height >= 30 or reading.get("clicks_only", False))


def _clicks_only(
    clicks: pl.DataFrame, searches: pl.DataFrame, ledger: Ledger, reading: ReadOptions
) -> tuple[pl.DataFrame, NDArray[np.int64], Kind]:
    clicks = robots.without_declared(
        _in_period(clicks.with_columns(__page="page", page=pl.col(ROW).cast(pl.String)), ledger, reading),
        ledger,
        reading,
    )
    clicks = clicks.with_columns(page="__page")
    return _weighted(
        counts.count_clicks(clicks, searches, reading.get("context", ()), ledger), ledger, reading
    )


def _weighted(
    summed: pl.DataFrame, ledger: Ledger, reading: ReadOptions
) -> tuple[pl.DataFrame, NDArray[np.int64], Kind]:
    summed = summed.with_columns(page=pl.col(ROW).cast(pl.String))
    summed = robots.without_declared(summed, ledger, reading)
    context, layout = reading.get("context", ()), reading.get("layout")
    table = counts.weighted_pages(summed, context, layout, reading.get("first_position"), ledger)
    if layout and layout not in table:
        table = table.with_columns(pl.lit("").alias(layout))
    return *_coding.in_page_order(table), "counts" if "impressions" in summed else "clicks"


def _in_pages(
    rows: pl.DataFrame, ledger: Ledger, reading: ReadOptions, *, keep_logged: bool
) -> tuple[pl.DataFrame, NDArray[np.int64]]:
    context = reading.get("context", ())
    if keep_logged:
        rows = rows.with_columns(pl.col("position").alias(join.LOGGED_POSITION))
    if NO_ID in rows and rows["page"].has_nulls():
        derived = pages.with_derived_ids(rows.filter(pl.col("page").is_null()), context, ledger)
        rows = pl.concat([rows.drop_nulls("page"), derived])
    if keep_logged:
        rows = rows.with_columns(pl.col("page").alias(join.LOGGED_ID))
    rows = positions.from_one(rows, reading.get("first_position"), ledger)
    rows = positions.with_page_offsets(join.without_listed_impressions(rows, ledger), ledger)
    rows, starts = _coding.grouped(rows)
    if len(odd := _odd_pages(rows, starts, context)):
        is_odd = pl.col("page").is_in(odd.implode())
        mended = positions.one_per_slot(
            pages.with_reused_ids_apart(rows.filter(is_odd), context, ledger), ledger
        )
        rows, starts = _coding.grouped(pl.concat([rows.filter(~is_odd), mended.select(rows.columns)]))
    _check_lengths(rows, starts, ledger)
    return _coding.ordered(_with_page_values(rows, starts, reading), starts)


def _odd_pages(rows: pl.DataFrame, starts: NDArray[np.int64], context: Sequence[str]) -> pl.Series:
    """The pages that have a position twice, or more than one query."""
    odd = ~_coding.differs_from_previous(rows["position"])
    for name in ("query", *context):
        odd |= _coding.differs_from_previous(rows[name])
    odd[starts[:-1]] = False
    return rows["page"].gather(np.flatnonzero(odd)).unique()


def _check_lengths(rows: pl.DataFrame, starts: NDArray[np.int64], ledger: Ledger) -> None:
    lengths = np.diff(starts)
    if lengths.max(initial=0) > limits.MAX_PAGE_RESULTS:
        raise pages.too_long(ledger.place(rows[ROW][int(starts[lengths.argmax()])]), lengths.max())


def _with_page_values(rows: pl.DataFrame, starts: NDArray[np.int64], reading: ReadOptions) -> pl.DataFrame:
    """What describes a page becomes the same on all its rows. A page's time is its earliest."""
    for name in ("time", "user", "session", "randomized", reading.get("layout")):
        if name in rows.columns and (name == "time" or rows[name].has_nulls()):
            differs = _coding.differs_from_previous(rows[name])
            differs[starts[:-1]] = False
            if differs.any():
                value = pl.col(name).min() if name == "time" else pl.col(name).drop_nulls().first()
                rows = rows.with_columns(value.over("page"))
    return rows


def _candidates(records: Records, ledger: Ledger, reading: ReadOptions) -> pl.DataFrame:
    """Candidates are only ranked, so none is dropped for its position, its sort or its visitor."""
    rows, context = _stacked(records.shown, reading), reading.get("context", ())
    for unused in (*records.actions, *records.searches):
        ledger.leave_out(unused[ROW], "other event")
    rows = ledger.drop(rows, pl.col("doc").is_null(), "missing doc").with_columns(click=pl.lit(0, pl.UInt8))
    keys = [name for name in ("user", "session", *context) if name in rows]
    if rows["page"].has_nulls():
        asked = pl.concat_str(pl.col("query", *keys).fill_null(""), separator="|")
        if "time" in rows and _shown_again(rows, asked):
            asked = pl.concat_str(asked, pl.col("time").cast(pl.String).fill_null(""), separator="|")
        rows = rows.with_columns(pl.col("page").fill_null(asked))
    filled = rows.with_columns(pl.col("query").fill_null(strategy="forward").over("page"))
    turn = pl.col("__turn")
    rows = rows.with_columns(__turn=query_keys(filled, context)).with_columns(turn.rank("dense").over("page"))
    rows = rows.with_columns(
        page=pl.when(turn > 1).then(pl.format("{}#{}", "page", turn)).otherwise("page")
    ).drop("__turn")
    rows = _in_period(rows, ledger, reading)
    if not rows["position"].has_nulls():
        rows = rows.with_columns(pl.col("position") + (1 - pl.col("position").min().over("page")).clip(0))
        if not rows.select(pl.struct("page", "position").is_duplicated().any()).item():
            rows = positions.from_one(rows, 1, ledger)
            _check_lengths(*_coding.grouped(rows), ledger)
            return rows
    order = [pl.col("position"), *[-pl.col("score")] * ("score" in rows)]
    rows = rows.sort("page", *order, ROW, nulls_last=True)
    rows = rows.with_columns(position=pl.int_range(1, pl.len() + 1, dtype=pl.Int32).over("page"))
    _check_lengths(rows, _coding.page_starts(rows), ledger)
    return rows


def _shown_again(rows: pl.DataFrame, asked: pl.Expr) -> bool:
    """Whether one query fills a position twice, so that only the time tells its pages apart."""
    placed = rows.filter(pl.col("page").is_null(), pl.col("position").is_not_null())
    return bool(placed.select(pl.struct(asked, "position").is_duplicated().any()).item())


def _finished(table: pl.DataFrame, ledger: Ledger, reading: ReadOptions) -> pl.DataFrame:
    if table.height and table["query"].null_count() == table.height:
        ledger.note(
            "There is no query, so the log is read as recommendations. If it has one: --column query=YOURS."
        )
    elif table["query"].has_nulls():
        unasked = table.select(ROW, "page").filter(table["query"].is_null())
        ledger.notice("page without a query", unasked.unique("page", keep="first")[ROW])
    table = table.with_columns(pl.col("query").fill_null(""))
    if (layout := reading.get("layout")) and layout not in table:
        table = table.with_columns(pl.lit("").alias(layout))
    if reading.get("randomized"):
        table = shuffled(table)
    if "pinned" in table:
        table = table.with_columns(pl.col("pinned").fill_null(False))
        ledger.notice("pinned, kept in its slot but not judged", table[ROW].filter(table["pinned"]))
    if "page_weight" in table:
        table = table.with_columns(weight=pl.col("page_weight").fill_null(1.0))
    if (half_life := reading.get("half_life")) and table.height:
        table = faded(table, half_life)
        ledger.note(f"Pages fade by half every {half_life:g} days before the newest one.")
    return table.select(*_FIRST, pl.exclude(*_FIRST, *_CONSUMED))


def shuffled(table: pl.DataFrame) -> pl.DataFrame:
    """Mark every page as shuffled."""
    return table.with_columns(
        randomized=True, experiment="experiment" if "experiment" in table else pl.lit("shuffle")
    )


def faded(table: pl.DataFrame, half_life: float, span: tuple[float, float] | None = None) -> pl.DataFrame:
    """Weigh pages by their age within `span`, or the table's own. A page with no time is the oldest."""
    if not (span := span or time_span(table)):
        raise InputError(
            "--half-life needs a time on each page, and this log has none. See --column time=YOURS."
        )
    days = (span[1] - pl.col("time").dt.epoch("us").fill_null(span[0])).clip(0) / 86_400e6
    fade = (0.5 ** (days / half_life)).clip(_FAINTEST)
    return table.with_columns(weight=fade * pl.col("weight") if "weight" in table else fade)


def time_span(table: pl.DataFrame) -> tuple[float, float] | None:
    """The oldest and newest time, in microseconds."""
    if "time" not in table or table["time"].null_count() == table.height:
        return None
    time = pl.col("time").dt.epoch("us")
    # A few clocks that run years ahead must not fade the whole log.
    newest = pl.min_horizontal(time.max(), time.quantile(0.99, "higher") + 86_400e6)
    oldest, latest = table.select(oldest=time.min(), newest=newest).row(0)
    return oldest, latest

"""Rows that hold a whole list of results, or of clicks, to a row per result or click."""

import polars as pl

from clickwise.data import limits, nested
from clickwise.data.columns import LOG_NAMES, Naming
from clickwise.data.ledger import ROW, Ledger
from clickwise.data.pages import LISTED, NO_ID, too_long
from clickwise.data.values import as_text
from clickwise.errors import InputError

LIST_NAMES = {"docs", "clicked_docs", "clicked_positions"}
_PER_RESULT = (
    *("position", "click", "score", "dwell", "dwell_ms", "conversion", "pinned", "engine_rank"),
    *("title", "text", "url", "published"),
)
_IN_A_RESULT = Naming(
    {"doc": LOG_NAMES["doc"] + " id", **{name: LOG_NAMES[name] for name in _PER_RESULT}}, {}
)
_FLAG_TEXT = ["0", "1", "true", "false", "0.0", "1.0"]


def with_list_columns(frame: pl.DataFrame, place: str) -> pl.DataFrame:
    """Where rows hold lists of results, make `docs` and the columns that go with it real lists."""
    if "doc" in frame:
        doc = frame["doc"]
        is_joined = "position" not in frame and nested.list_separator(doc) in ("|", ";", ",")
        if _is_listed(frame) or (is_joined and _mostly_joined(doc)):
            frame = frame.drop("docs", strict=False).rename({"doc": "docs"})
        elif "event" not in frame:
            return _with_named_clicks(frame, place).drop(LIST_NAMES, strict=False)
    separator = None
    if "docs" in frame:
        separator = nested.list_separator(frame["docs"])
        docs = nested.as_lists(frame["docs"], place, separator)
        frame = frame.with_columns(docs.alias("docs"))
        if isinstance(docs.dtype.inner, pl.Struct):  # type: ignore[attr-defined]
            frame = _with_result_fields(frame, place)
        for name in _PER_RESULT:
            if name in frame and not frame[name].dtype.is_nested():
                joined = name in ("click", "position") and "event" not in frame
                if joined or nested.looks_like_lists(frame[name]):
                    frame = frame.with_columns(nested.as_lists(frame[name], place).alias(name))
    for name in ("clicked_docs", "clicked_positions"):
        if name in frame:
            # Without a list of results, a cell holds one id, which may contain any mark.
            mark = (nested.list_separator(frame[name]) if separator else None) or separator or "\n"
            frame = frame.with_columns(nested.as_lists(frame[name], place, mark).alias(name))
    return frame


def _with_named_clicks(frame: pl.DataFrame, place: str) -> pl.DataFrame:
    """A join of impressions and clicks on the page gives every result its page's clicked id or position."""
    for name, own in (("clicked_docs", "doc"), ("clicked_positions", "position")):
        if name in frame and "position" in frame and "click" not in frame:
            named = nested.as_lists(frame[name], place, _between_ids(frame, place) if own == "doc" else None)
            if named.dtype.inner.is_nested() or frame[own].dtype.is_nested():  # type: ignore[attr-defined]
                continue
            pairs = pl.DataFrame({"named": named, own: frame[own]}).with_row_index().explode("named")
            # The column is blank where nothing was clicked, so a data frame has written 7 as 7.0.
            one, other = (as_text(pairs[each], place).str.strip_suffix(".0") for each in ("named", own))
            click = pl.zeros(frame.height, pl.UInt8, eager=True).scatter(
                pairs["index"].filter(one == other), 1
            )
            return frame.with_columns(click=click)
    return frame


def _between_ids(frame: pl.DataFrame, place: str) -> str:
    """What parts the clicked ids in a cell. A mark that the results' own ids contain parts nothing."""
    if frame["clicked_docs"].dtype != pl.String or frame["doc"].dtype.is_nested():
        return "\n"
    clicked, docs = frame["clicked_docs"].unique(), as_text(frame["doc"].unique(), place)
    for mark in nested.LIST_SEPARATORS:
        if clicked.str.contains(mark, literal=True).any() and not docs.str.contains(mark, literal=True).any():
            return mark
    return "\n"


def _is_listed(frame: pl.DataFrame) -> bool:
    """Beside one position and one click, text in brackets is an id."""
    single = all(name in frame and not nested.looks_like_lists(frame[name]) for name in ("position", "click"))
    return nested.looks_like_lists(frame["doc"]) and not (single and frame["doc"].dtype == pl.String)


def _mostly_joined(doc: pl.Series) -> bool:
    sample = doc.head(1000).drop_nulls()
    return sample.str.contains(r"^[^|;,]+([|;,][^|;,]+){2,}$").sum() * 2 > len(sample)


def _with_result_fields(frame: pl.DataFrame, place: str) -> pl.DataFrame:
    """`results: [{"id": ..., "clicked": ...}]` to a list per field."""
    docs = frame["docs"]
    fields = {f.name: nested.reach(docs, [f.name]) for f in docs.dtype.inner.fields}  # type: ignore[attr-defined]
    found = _IN_A_RESULT.resolve(pl.DataFrame(fields), place)
    if "doc" not in found:
        raise InputError(
            f"The results in {place} have no known id (fields: {', '.join(fields)}). "
            "Name it, as in --column doc=results.FIELD."
        )
    new = {"docs" if name == "doc" else name: column for name, (_, column) in found.items()}
    return frame.with_columns(c.alias(name) for name, c in new.items() if name == "docs" or name not in frame)


def one_action_per_row(rows: pl.DataFrame, ledger: Ledger) -> pl.DataFrame:
    for name, single in (("docs", "doc"), ("clicked_docs", "doc"), ("clicked_positions", "position")):
        if name in rows:
            rows = rows.drop(name) if single in rows else rows.rename({name: single})
    listed = [
        column.name for column in rows if column.dtype == pl.List and column.name in ("doc", *_PER_RESULT)
    ]
    return rows.explode(_aligned(rows, listed, ledger), empty_as_null=True) if listed else rows


def one_result_per_row(
    rows: pl.DataFrame, ledger: Ledger, *, is_search: bool
) -> tuple[pl.DataFrame | None, pl.DataFrame | None, pl.DataFrame | None]:
    """The shown results, the searches that list none, and the clicks that the rows list."""
    if "docs" not in rows or ("doc" in rows and not is_search):
        rows = rows.drop(LIST_NAMES, strict=False)
        return (None, rows.drop("doc", "position", strict=False), None) if is_search else (rows, None, None)
    length = pl.col("docs").list.len().fill_null(0)
    if (long := rows.filter(length > limits.MAX_PAGE_RESULTS)).height:
        raise too_long(ledger.place(long[ROW][0]), len(long["docs"][0]))
    rows = rows.drop("doc", strict=False)
    has_places = "position" in rows and rows["position"].dtype == pl.List
    if NO_ID in rows and not has_places:
        rows = rows.drop(NO_ID).with_columns(page=pl.format("row-{}", pl.col(ROW) + 1))
    if "click" in rows and not _is_flags(rows):
        rows = rows.drop("click") if "clicked_docs" in rows else rows.rename({"click": "clicked_docs"})
    clicks = _listed_clicks(rows)
    rows = rows.drop("clicked_docs", "clicked_positions", strict=False)
    bare = rows.filter(length == 0).drop("docs", *_PER_RESULT, strict=False)
    rows = rows.filter(length > 0).rename({"docs": "doc"})
    if not has_places:
        rows = rows.with_columns(
            pl.int_ranges(1, pl.col("doc").list.len() + 1, dtype=pl.Int32).alias("position"),
            pl.lit(True).alias(LISTED),
        )
    listed = ["doc", *(name for name in _PER_RESULT if name in rows and rows[name].dtype == pl.List)]
    # Lists that we do not use would be copied to every result.
    rows = rows.drop(c.name for c in rows if c.dtype.is_nested() and c.name not in (*listed, *LOG_NAMES))
    return rows.explode(_aligned(rows, listed, ledger)), bare, clicks


def _is_flags(rows: pl.DataFrame) -> bool:
    """Whether `click` holds a flag per result, rather than the clicked ids."""
    if rows["click"].dtype != pl.List:
        return False
    full = rows.filter(pl.col("docs").list.len() > 0)
    aligned = (full["click"].list.len() == full["docs"].list.len()).fill_null(False).sum() * 2 > full.height
    values = full["click"].explode().drop_nulls()
    return (
        aligned
        and not values.dtype.is_nested()
        and values.cast(pl.String).str.to_lowercase().is_in(_FLAG_TEXT).all()
    )


def _listed_clicks(rows: pl.DataFrame) -> pl.DataFrame | None:
    for name, single in (("clicked_docs", "doc"), ("clicked_positions", "position")):
        if name in rows:
            keys = [key for key in (ROW, "page", "time", "query", "user", "session") if key in rows]
            return rows.select(*keys, pl.col(name).alias(single)).explode(single).drop_nulls(single)
    return None


def _aligned(rows: pl.DataFrame, names: list[str], ledger: Ledger) -> list[str]:
    for name in names[1:]:
        uneven = rows.filter(pl.col(name).list.len().fill_null(0) != pl.col(names[0]).list.len().fill_null(0))
        if uneven.height:
            raise InputError(
                f"{ledger.place(uneven[ROW][0])}: the lists in '{names[0]}' and '{name}' differ in length. "
                f"Give a value per result, or do without the second with --column {name}=-."
            )
    return names

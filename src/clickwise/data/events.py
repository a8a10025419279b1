"""What an event's name means."""

from collections.abc import Iterable

import polars as pl

from clickwise.data.columns import plain
from clickwise.data.options import ReadOptions
from clickwise.errors import check_choice

SEARCH, IMPRESSION, CLICK, CONVERSION, IGNORE = "search", "impression", "click", "conversion", "ignore"
# Only the formats' readers give these two.
DOCUMENT, UNREADABLE = "document", "unreadable"

_USUAL = {
    SEARCH: "search query ranking serp view_search_results products_searched",
    IMPRESSION: "impression impressions result_impression show shown display view_item_list "
    "product_list_viewed",
    CLICK: "click clicks clicked result_click search_click item_click product_click click_through "
    "select_item product_clicked",
    CONVERSION: "conversion purchase order buy add_to_cart cart product_added order_completed",
    IGNORE: "",
}


def meanings(names: Iterable[str], reading: ReadOptions) -> dict[str, str]:
    """Each name's meaning: what `--event` says, or the usual one, or `ignore`."""
    known = {plain(name): meaning for meaning, usual in _USUAL.items() for name in usual.split()}
    for name, meaning in (reading.get("events") or {}).items():
        known[plain(name)] = check_choice("meaning of an event", meaning, _USUAL)
    return {name: known.get(plain(name), IGNORE) for name in names}


def interpret(names: pl.Series, reading: ReadOptions) -> tuple[pl.Series, list[str]]:
    """The meaning of each event, and a note that lists the names which were ignored."""
    counts = names.drop_nulls().alias("name").value_counts().sort("count", "name", descending=[True, False])
    meaning = meanings(counts["name"], reading)
    ignored = [f"{name[:40]} ({count:,})" for name, count in counts.iter_rows() if meaning[name] == IGNORE]
    note = (
        f"Ignored these events: {', '.join(ignored[:12])}{', ...' * (len(ignored) > 12)}. "
        "To use one, give --event NAME=click (or impression, search, conversion)."
    )
    return names.replace_strict(meaning, default=IGNORE, return_dtype=pl.String), [note] * bool(ignored)

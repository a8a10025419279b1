"""Puts a clean table's rows in order and gives its ids integer codes."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from operator import or_
from typing import TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from clickwise.data.queries import keys_of_distinct

Codes = NDArray[np.int32]
T = TypeVar("T")

_BLOCK = 1 << 18
_PAGE_ORDER = (pl.col("page").str.len_bytes().alias("length"), pl.col("page"))


def in_page_order(table: pl.DataFrame) -> tuple[pl.DataFrame, NDArray[np.int64]]:
    """Order pages by time, then id (shorter first, so 9 precedes 10). Return the page offsets too."""
    return ordered(
        *grouped(table.with_columns(pl.col("position").cast(pl.Int32), pl.col("click").cast(pl.UInt8)))
    )


def grouped(table: pl.DataFrame) -> tuple[pl.DataFrame, NDArray[np.int64]]:
    """Make each page one run of rows, by position. Most exports are already, which saves a sort."""
    table = table.rechunk()
    starts = page_starts(table)
    position = table["position"].to_numpy()
    rising = position[1:] >= position[:-1]
    rising[starts[1:-1] - 1] = True
    if rising.all() and _all_differ(table["page"].gather(starts[:-1])):
        return table, starts
    _, page = in_sorted_codes(table.select("page"), _PAGE_ORDER)
    order = _stable_order(page.astype(np.int64) * (int(position.max()) + 1) + position)
    return table[order], np.append(0, np.cumsum(np.bincount(page)))


def _all_differ(ids: pl.Series) -> bool:
    """Sorting hashes is several times faster than counting distinct texts, and nearly always settles it."""
    hashes = np.sort(ids.hash().to_numpy())
    return bool((hashes[1:] != hashes[:-1]).all()) or ids.n_unique() == len(ids)


def _stable_order(keys: NDArray[np.int64]) -> NDArray[np.int64]:
    """Sorting values is several times faster than sorting indices, so the index rides in the low bits."""
    bits = len(keys).bit_length()
    if keys.min() < 0 or int(keys.max()).bit_length() + bits > 63:
        return np.argsort(keys, kind="stable")
    return np.sort(keys << bits | np.arange(len(keys))) & ((1 << bits) - 1)


def ordered(table: pl.DataFrame, starts: NDArray[np.int64]) -> tuple[pl.DataFrame, NDArray[np.int64]]:
    """Order the pages of a grouped table."""
    timed = ["time"] * ("time" in table.columns)
    heads = table.select(pl.col(*timed, "page").gather(starts[:-1]))
    keys = [*map(pl.col, timed), *_PAGE_ORDER]
    in_order = pl.lit(True)
    for key in reversed(keys):
        in_order = (key > key.shift()) | ((key == key.shift()) & in_order)
    if heads.select(in_order.fill_null(False).slice(1).all()).item():
        return table, starts
    order = heads.select(pl.arg_sort_by(keys, nulls_last=True)).to_series().to_numpy()
    lengths = np.diff(starts)[order]
    new_starts = np.concatenate([[0], np.cumsum(lengths)])
    return table[np.repeat(starts[order] - new_starts[:-1], lengths) + np.arange(table.height)], new_starts


def differs_from_previous(column: pl.Series) -> NDArray[np.bool_]:
    differs = np.ones(len(column), bool)
    differs[1:] = column.slice(1).ne_missing(column.head(-1)).to_numpy()
    return differs


def page_starts(table: pl.DataFrame) -> NDArray[np.int64]:
    return np.append(np.flatnonzero(differs_from_previous(table["page"])), table.height)


def code_queries(pages: pl.DataFrame, context: Sequence[str]) -> tuple[pl.DataFrame, Codes]:
    """The distinct queries, sorted by key, and each page's code."""
    names = ["query", *context]
    spellings, spelling = factorize(pages.select(pl.col(names).cast(pl.String)))
    spellings = spellings.with_columns(keys_of_distinct(spellings), __pages=-np.bincount(spelling))
    spellings = spellings.with_row_index("__spelling").sort("key", "__pages", *names)
    code = np.empty(spellings.height, np.int32)
    code[spellings["__spelling"].to_numpy()] = spellings["key"].rle_id().to_numpy()
    return spellings.filter(pl.col("key").is_first_distinct()).select("key", *names), code[spelling]


def code_pairs(table: pl.DataFrame, row_query: Codes) -> tuple[pl.DataFrame, Codes]:
    """The distinct (query, document, pinned) triples, sorted, and each row's code."""
    triples = pl.DataFrame({"query_code": row_query, "doc": table["doc"]})
    if "pinned" in table.columns:
        triples = triples.with_columns(table["pinned"].fill_null(False).cast(pl.Boolean))
    pairs, pair = in_sorted_codes(triples, triples.columns)
    return pairs if "pinned" in pairs else pairs.with_columns(pinned=pl.repeat(False, pl.len())), pair


def code_layouts(pages: pl.DataFrame, layout: str | None) -> tuple[tuple[str, ...], Codes]:
    """The distinct layouts, sorted, and each page's code. Without a layout column there is one, named ""."""
    if layout is None or pages.is_empty():
        return ("",), np.zeros(pages.height, np.int32)
    values = pages[layout].cast(pl.String).fill_null("").str.strip_chars().str.to_lowercase()
    names, codes = in_sorted_codes(values.alias("name").to_frame(), ["name"])
    return tuple(names["name"]), codes


def in_sorted_codes(rows: pl.DataFrame, by: Sequence[str | pl.Expr]) -> tuple[pl.DataFrame, Codes]:
    """The distinct rows, sorted, and each row's place among them."""
    distinct, codes = factorize(rows)
    order = distinct.select(pl.struct(by).arg_sort()).to_series().to_numpy()
    place = np.empty(len(order), np.int32)
    place[order] = np.arange(len(order), dtype=np.int32)
    _in_blocks(lambda block: place.take(codes[block], out=codes[block]), len(codes))
    return distinct[order], codes


def factorize(rows: pl.DataFrame, seed: int = 0) -> tuple[pl.DataFrame, Codes]:
    """The distinct rows in no set order, and each row's place among them.

    One row wins each slot of a hash table, and the rows equal to it take its code. The few that lost their
    slot to a different row go round again. This is exact, and much faster than `unique` followed by a join.
    """
    if rows.is_empty():
        return rows, np.zeros(0, np.int32)
    # The first table is small enough for the cache. Real logs have far fewer distinct rows than rows.
    bits = min(rows.height.bit_length() + 1, 31 if seed else 21)
    in_slot, codes = np.full(1 << bits, -1, np.int32), np.empty(rows.height, np.int32)

    def claim_slots(block: slice) -> None:
        slot = (rows[block].hash_rows(seed).to_numpy() >> np.uint64(64 - bits)).view(np.int64)
        codes[block] = slot
        in_slot[slot] = np.arange(block.start, block.start + len(slot), dtype=np.int32)

    def take_codes(block: slice) -> NDArray[np.int64]:
        codes[block] = in_slot.take(codes[block])
        winners = distinct[pl.Series(codes[block].view(np.uint32))]
        differs = reduce(or_, map(pl.Series.ne_missing, rows[block], winners))
        return differs.arg_true().to_numpy().astype(np.int64) + block.start

    _in_blocks(claim_slots, rows.height)
    taken = np.flatnonzero(in_slot >= 0)
    distinct = rows[in_slot[taken]]
    in_slot[taken] = np.arange(len(taken), dtype=np.int32)
    lost = np.concatenate(_in_blocks(take_codes, rows.height))
    others, other_codes = factorize(rows[lost], seed + 1)
    codes[lost] = other_codes + distinct.height
    return pl.concat([distinct, others], rechunk=True), codes


def _in_blocks(work: Callable[[slice], T], length: int) -> list[T]:
    """Small blocks keep temporary arrays in the cache, and let threads share the work."""
    blocks = [slice(start, start + _BLOCK) for start in range(0, length, _BLOCK)]
    if len(blocks) <= 1:
        return list(map(work, blocks))
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        return list(pool.map(work, blocks))

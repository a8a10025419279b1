"""When two queries are the same query."""

import unicodedata
from collections.abc import Sequence

import polars as pl

# Normalising turns this character into a space, so no query's own text can hold it.
CONTEXT_SEPARATOR = "\x1f"
_UNTIDY = r"[^ -~]|^ |  | $"


def query_key(query: str | None, context: Sequence[object] = ()) -> str:
    """A query's identity: its text without regard to case, spacing or Unicode form, then its context."""
    text = " ".join(unicodedata.normalize("NFKC", query or "").casefold().split())
    if not context:
        return text
    values = ("" if value is None else str(value).strip().casefold() for value in context)
    return CONTEXT_SEPARATOR.join([text, *values])


def query_keys(table: pl.DataFrame, context: Sequence[str] = ()) -> pl.Series:
    """`query_key` of each row, computed once per distinct spelling."""
    spelled = table.select(pl.col("query", *context).cast(pl.String))
    distinct = spelled.unique()
    keyed = distinct.with_columns(__key=keys_of_distinct(distinct))
    found = spelled.join(keyed, on=spelled.columns, how="left", nulls_equal=True, maintain_order="left")
    return found["__key"].alias("key")


def keys_of_distinct(spellings: pl.DataFrame) -> pl.Series:
    """`query_key` of each row of text: the query, then its context. Tidy ASCII needs only lowering."""
    text = pl.all().fill_null("")
    keys = spellings.select(key=pl.concat_str(text.str.to_lowercase(), separator=CONTEXT_SEPARATOR))["key"]
    rest = spellings.select(pl.any_horizontal(text.str.contains(_UNTIDY)).arg_true()).to_series()
    if rest.is_empty():
        return keys
    return keys.scatter(rest, [query_key(row[0], row[1:]) for row in spellings[rest].iter_rows()])

"""Nested fields and lists: in structs, in GA4's key and value pairs, or written as JSON in a cell."""

from collections.abc import Sequence

import polars as pl

from clickwise.data.files import reading_errors
from clickwise.data.formats.json_text import check_depth

LIST_SEPARATORS = "|;, "
_POSTGRES_ARRAY = r"^(\{[^{}]*\})?$"


def reach(column: pl.Series, path: Sequence[str]) -> pl.Series | None:
    """The field at `path` below a column, or None. A path through a list gives a list."""
    dtype = column.dtype
    if not path:
        return _typed_value(column)
    if isinstance(dtype, pl.Struct):
        names = [name for name in column.struct.fields if name.casefold() == path[0].casefold()]
        return reach(column.struct.field(names[0]), path[1:]) if names else None
    if not (isinstance(dtype, pl.List) and isinstance(dtype.inner, pl.Struct)):
        return None
    fields = {field.name.casefold(): field.name for field in dtype.inner.fields}
    element = pl.element().struct
    if name := fields.get(path[0].casefold()):
        inner = element.field(name)
        for step in path[1:]:
            inner = inner.struct.field(step)
        try:
            return column.list.eval(inner)
        except pl.exceptions.PolarsError:
            return None
    key = fields.get("key") or fields.get("name")
    if key and "value" in fields:
        matches = column.list.filter(element.field(key).cast(pl.String) == path[0])
        if matches.list.len().max():
            rest = path[2:] if path[1:2] == ["value"] else path[1:]
            return reach(matches.list.first().struct.field(fields["value"]), rest)
    return None


def _typed_value(column: pl.Series) -> pl.Series:
    """GA4 keeps a value in whichever of `string_value`, `int_value` and so on suits it."""
    if isinstance(column.dtype, pl.Struct) and all(name.endswith("_value") for name in column.struct.fields):
        return first_filled(column.struct.unnest().get_columns() or [column])
    return column


def first_filled(columns: Sequence[pl.Series]) -> pl.Series:
    """Row by row, the first value that is not null."""
    filled = [column for column in columns if column.null_count() < len(column)] or [columns[0]]
    if len(filled) == 1:
        return filled[0]
    if any(isinstance(column.dtype, pl.List) for column in filled):
        lists = [
            column.cast(pl.List(pl.String)) if column.dtype == pl.List else as_one_item(column)
            for column in filled
        ]
        return pl.select(pl.coalesce(pl.when(each.list.len() > 0).then(each) for each in lists)).to_series()
    if len({column.dtype for column in filled}) > 1:
        filled = [column.cast(pl.String) for column in filled]
    return pl.select(pl.coalesce(pl.lit(column) for column in filled)).to_series()


def as_one_item(column: pl.Series) -> pl.Series:
    text = pl.first().cast(pl.String)
    return column.to_frame().select(pl.when(text.is_not_null()).then(pl.concat_list(text))).to_series()


def from_json_text(column: pl.Series, place: str) -> pl.Series:
    """Decode a column whose cells hold JSON objects or arrays. Any other column comes back as it is."""
    if column.dtype != pl.String or not column.drop_nulls().head(1).str.contains(r"^\s*[\[{]").any():
        return column
    cells = column.str.replace_all(r"[\r\n]", " ").str.strip_chars().replace("", None).fill_null("null")
    check_depth(cells, place)
    with reading_errors(f"the JSON in column '{column.name}' of {place}"):
        lines = ('{"v":' + cells + "}").str.join("\n").item().encode()
        return pl.read_ndjson(lines, infer_schema_length=None)["v"].alias(column.name)


def looks_like_lists(column: pl.Series) -> bool:
    if isinstance(column.dtype, pl.List | pl.Array):
        return True
    if column.dtype != pl.String:
        return False
    sample = column.head(1000).drop_nulls()
    return len(sample) > 0 and sample.str.contains(r"(?s)^\s*(\[.*\])?\s*$").all() and (sample != "").any()


def list_separator(column: pl.Series) -> str | None:
    """What parts the items of lists written as `a|b|c`."""
    if column.dtype != pl.String or looks_like_lists(column):
        return None
    sample = column.head(1000).drop_nulls().str.strip_chars()
    shares = {
        mark: sample.str.contains(mark, literal=True).sum() / max(len(sample), 1) for mark in LIST_SEPARATORS
    }
    return next((mark for mark, share in shares.items() if share >= max(shares.values()) / 2 > 0), None)


def as_lists(column: pl.Series, place: str, separator: str | None = None) -> pl.Series:
    """A column of lists, from lists, JSON, Python's or PostgreSQL's spelling, or text with a separator."""
    if isinstance(column.dtype, pl.List | pl.Array):
        return column.arr.to_list() if isinstance(column.dtype, pl.Array) else column
    if column.dtype != pl.String:
        return column.to_frame().select(pl.concat_list(pl.first()).list.drop_nulls()).to_series()
    if column.str.contains(_POSTGRES_ARRAY).all():
        column, separator, edges = column.str.strip_chars("{}"), ",", '"'
    elif looks_like_lists(column):
        if column.str.contains(r'^\s*\[\s*[{"]').any():
            return from_json_text(column.replace("", None), place)
        column = column.str.strip_chars().str.strip_chars("[]")
        separator, edges = "," if column.str.contains(",", literal=True).any() else " ", " '"
    else:
        separator, edges = separator or list_separator(column) or "|", " "
    column = column.str.strip_chars().replace("", None)
    if separator == " ":
        column = column.str.replace_all(r"\s+", " ")
    return column.str.split(separator).list.eval(pl.element().str.strip_chars(edges))

"""Grades in the formats of other tools. Each takes `query`, `doc`, `grade` and `id` (the query's name)."""

from collections.abc import Iterator, Mapping
from typing import Any

import orjson
import polars as pl

_QUEPID_QUERY, _QUEPID_ID = 2048, 500
_QUEPID_UNQUOTED = r'^[^,"]*$'


def _by_query(ratings: pl.DataFrame) -> Iterator[tuple[str, str, list[str], list[int]]]:
    return (
        ratings.group_by("id", maintain_order=True).agg(pl.col("query").first(), "doc", "grade").iter_rows()
    )


def _json(body: Mapping[str, Any]) -> bytes:
    return orjson.dumps(body, option=orjson.OPT_APPEND_NEWLINE)


def without_spaces(text: pl.Series) -> pl.Series:
    """Percent-encode whitespace, which parts the fields of TREC files."""
    for space in text.str.extract_all(r"[\s\x00-\x1f]").explode().drop_nulls().unique():
        text = text.str.replace_all(space, "".join(f"%{byte:02X}" for byte in space.encode()), literal=True)
    return text


def one_line(text: pl.Expr) -> pl.Expr:
    return text.str.replace_all(r"[\r\n]+", " ")


def quepid_accepts() -> pl.Expr:
    """Quepid refuses a whole upload for one row that has an extra comma and other than two quote marks."""
    query, doc = pl.col("query"), pl.col("doc")
    quotes = sum(
        pl.when(cell.str.contains(_QUEPID_UNQUOTED)).then(0).otherwise(cell.str.count_matches('"') * 2 + 2)
        for cell in (query, doc)
    )
    has_comma = query.str.contains(",") | doc.str.contains(",")
    fits = (query.str.len_chars() <= _QUEPID_QUERY) & (doc.str.len_chars() <= _QUEPID_ID)
    return fits & ~doc.str.contains(r"[\r\n]") & (~has_comma | (quotes == 2))


def quepid(ratings: pl.DataFrame) -> bytes:
    table = ratings.select(one_line(pl.col("query")), docid="doc", rating="grade")
    return table.write_csv(line_terminator="\n").encode()


def workbench(ratings: pl.DataFrame, name: str) -> bytes:
    lists = [
        {
            "query": query,
            "ratings": [{"docId": d, "rating": f"{g:.3f}"} for d, g in zip(docs, grades, strict=True)],
        }
        for _, query, docs, grades in _by_query(ratings)
    ]
    about = "Grades from 0 to 3, learned from clicks by clickwise."
    return _json({"name": name, "description": about, "type": "IMPORT_JUDGMENT", "judgmentRatings": lists})


def qrels(ratings: pl.DataFrame) -> bytes:
    lines = ratings.with_columns(without_spaces(ratings["doc"])).select(
        pl.format("{} 0 {} {}\n", "id", "doc", "grade")
    )
    return lines.to_series().str.join("").item().encode()


def topics(ratings: pl.DataFrame) -> bytes:
    queries = ratings.unique("id", keep="first", maintain_order=True)
    return queries.select(pl.format("{}\t{}\n", "id", one_line(pl.col("query"))).str.join("")).item().encode()


def rank_eval(ratings: pl.DataFrame, index: str, request: Mapping[str, Any]) -> bytes:
    requests = [
        {
            "id": name,
            "request": _filled(request, query),
            "ratings": [{"_index": index, "_id": d, "rating": g} for d, g in zip(docs, grades, strict=True)],
        }
        for name, query, docs, grades in _by_query(ratings)
    ]
    return _json({"requests": requests, "metric": {"dcg": {"k": 10, "normalize": True}}})


def _filled(template: Any, query: str) -> Any:
    """The query goes into the parsed request, so whatever it holds stays one JSON string."""
    if isinstance(template, Mapping):
        return {key: _filled(value, query) for key, value in template.items()}
    if isinstance(template, list):
        return [_filled(value, query) for value in template]
    return template.replace("{{query}}", query) if isinstance(template, str) else template

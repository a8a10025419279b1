"""`export`: a model's judgments in the formats that relevance tools read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson
import polars as pl

from clickwise.clicks.judgments import Judgments
from clickwise.data.atomic import staged_files
from clickwise.data.columns import under_own_names
from clickwise.data.formats import ratings
from clickwise.data.formats.graded import topics_path
from clickwise.data.queries import query_key
from clickwise.data.write import check_table_path, write_table
from clickwise.errors import InputError, check_choice
from clickwise.pipeline.model import MODEL_FILE, Model, load_model
from clickwise.pipeline.outputs import check_output

EXPORT_FORMATS = ("judgments", "quepid", "workbench", "trec", "rank-eval")
# With fewer looks than this, a grade is mostly the prior's.
MIN_EXAMINATIONS = 5.0
TOO_LITTLE = "too little evidence"
_ANY_FIELD = {"query": {"multi_match": {"query": "{{query}}"}}}
_NO_INDEX = "YOUR-INDEX"


@dataclass(frozen=True)
class Exported:
    format: str
    files: list[Path]
    table: pl.DataFrame
    """The judgments that were written."""
    left_out: dict[str, int]
    """Pairs of query and document, by reason."""
    warnings: list[str]
    notes: list[str]
    """What the model says of its judgments."""

    def summary(self) -> dict[str, Any]:
        grades = self.table["grade"]
        return {
            "format": self.format,
            "files": [str(file) for file in self.files],
            "queries": self.table["key"].n_unique(),
            "pairs": self.table.height,
            "grades": {str(grade): (grades == grade).sum() for grade in range(4)},
            "left_out": self.left_out,
            "warnings": self.warnings,
            "notes": self.notes,
        }


def export(
    model: str | Path | Model,
    to: str,
    out: str | Path,
    *,
    all_pairs: bool = False,
    min_examinations: float = MIN_EXAMINATIONS,
    where: Mapping[str, str] | None = None,
    columns: Mapping[str, str] | None = None,
    name: str = "clickwise",
    index: str | None = None,
    request: Mapping[str, Any] | str | Path | None = None,
) -> Exported:
    """Write a model's judgments as one of `EXPORT_FORMATS`.

    Every format but `judgments` drops the intervals, so it leaves out pairs with too little evidence.

    Args:
        all_pairs: keep those pairs too.
        min_examinations: how often a result must have been looked at, by the click model's estimate.
        where: a value for context columns, such as `{"locale": "de"}`.
        columns: for `judgments`, your own names for its columns, such as `{"doc": "sku"}`.
        name: of the judgment list in the Search Relevance Workbench.
        index, request: for `rank-eval`, the index and a search body (or its file) that holds `{{query}}`.
    """
    check_choice("export format", to, EXPORT_FORMATS)
    if not min_examinations >= 0:
        raise InputError(f"--min-examinations must be 0 or more, not {min_examinations}.")
    out, body = Path(out), _request(request)
    check_output(out, [model, request, *([Path(model) / MODEL_FILE] if not isinstance(model, Model) else [])])
    if to == "judgments":
        check_table_path(out)
    model = load_model(model)
    table = _selected(model.judgments.table, model.context, where or {})
    if to == "judgments":
        write_table(under_own_names(table.drop("key"), columns or {}), out)
        return Exported(to, [out], table, {}, [], model.judgments.notes)

    wanted = {} if all_pairs else {TOO_LITTLE: _has_evidence(model.judgments, min_examinations)}
    if to == "quepid":
        wanted["text that Quepid refuses"] = ratings.quepid_accepts()
    if to in ("quepid", "workbench"):
        _check_one_context(table, model.context, to)
    left_out = {}
    for reason, condition in wanted.items():
        kept = table.filter(condition)
        left_out[reason], table = table.height - kept.height, kept
    named = table.with_columns(id=_query_ids(table, model.context))
    if to == "trec":
        files = {out: ratings.qrels(named), topics_path(out): ratings.topics(named)}
    elif to == "rank-eval":
        files = {out: ratings.rank_eval(named, index or _NO_INDEX, body)}
    else:
        files = {out: ratings.quepid(named) if to == "quepid" else ratings.workbench(named, name)}
    with staged_files(out.parent) as staging:
        for path, content in files.items():
            (staging / path.name).write_bytes(content)
    return Exported(
        to, list(files), table, left_out, _warnings(table, to, index, columns), model.judgments.notes
    )


def _has_evidence(judgments: Judgments, min_examinations: float) -> pl.Expr:
    """Looked at often enough, and with an interval that allows no more than two neighbouring grades."""
    low, high = pl.col("low"), pl.col("high")
    if "satisfaction" in judgments.table:
        satisfaction, clicks = judgments.table["satisfaction"], judgments.table["clicks"]
        worth = pl.col("satisfaction") * clicks.sum() / (satisfaction * clicks).sum()
        low, high = low * worth, high * worth
    crossed = pl.sum_horizontal((low < bound) & (bound <= high) for bound in judgments.grade_bounds)
    return (pl.col("examinations") >= min_examinations) & (crossed <= 1)


def _selected(table: pl.DataFrame, context: Sequence[str], where: Mapping[str, str]) -> pl.DataFrame:
    for column, value in where.items():
        if column not in context:
            known = (
                f"its context columns are {', '.join(context)}"
                if context
                else "it was learned without --context"
            )
            raise InputError(f"The model cannot be filtered by {column!r}: {known}.")
        spellings = table[column].unique().sort().to_list()
        matching = [each or "" for each in spellings if query_key("", [each]) == query_key("", [value])]
        if not matching:
            raise InputError(
                f"No judgment has {column}={value}. Found: {', '.join(map(repr, spellings[:20]))}."
            )
        table = table.filter(pl.col(column).fill_null("").is_in(matching))
    return table


def _check_one_context(table: pl.DataFrame, context: Sequence[str], to: str) -> None:
    queries = table.unique("key", keep="first", maintain_order=True)
    if context and len(set(map(query_key, queries["query"]))) < queries.height:
        example = " ".join(f"--where {name}={queries[name][0]}" for name in context)
        raise InputError(
            f"The model judges the same query apart for each {' and '.join(context)}, and the {to} format "
            f"has one list per query. Export one at a time, as in {example}."
        )


def _query_ids(table: pl.DataFrame, context: Sequence[str]) -> pl.Series:
    """The query's text, then its context after `|`, so that ids stay the same from one export to the next."""
    parts = pl.col("query", *context).fill_null("").str.replace_all("%", "%25", literal=True)
    if context:
        parts = parts.str.replace_all("|", "%7C", literal=True)
    joined = table.select(pl.concat_str(parts, separator="|").replace("", "%00")).to_series()
    return ratings.without_spaces(joined)


def _request(request: Mapping[str, Any] | str | Path | None) -> Mapping[str, Any]:
    if request is None:
        return _ANY_FIELD
    try:
        body = request if isinstance(request, Mapping) else orjson.loads(Path(request).read_bytes())
        text = orjson.dumps(body)
    except (OSError, orjson.JSONDecodeError, orjson.JSONEncodeError) as error:
        raise InputError(
            f"Cannot read the search request {request}: {error}. It must be one JSON object."
        ) from error
    if not isinstance(body, Mapping) or b"{{query}}" not in text:
        raise InputError('The search request must be a JSON object with "{{query}}" where the query goes.')
    return body


def _warnings(
    table: pl.DataFrame, to: str, index: str | None, columns: Mapping[str, str] | None
) -> list[str]:
    said = {
        f"The {to} format fixes its own names, so --column has no effect.": bool(columns),
        "No pair has enough evidence, so the file holds none. Collect more clicks, or give --all.": (
            table.is_empty()
        ),
        "Some judgments have an empty query, as those from recommendations do. Tools expect query text.": (
            to != "trec" and (table["query"] == "").any()
        ),
        f"The ratings name the index {_NO_INDEX}. Give yours with --index.": to == "rank-eval" and not index,
        "Whitespace in document ids was percent-encoded (a space is %20). Write run files the same way.": (
            to == "trec" and table["doc"].str.contains(r"\s").any()
        ),
    }
    return [warning for warning, applies in said.items() if applies]

"""`features`: the features and debiased targets of a log, for a trainer of your own."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import polars as pl

from clickwise.clicks.bias.estimate import estimate_bias
from clickwise.clicks.pairs import debiased_targets, row_examination
from clickwise.data.atomic import staged_files
from clickwise.data.audit import Audit
from clickwise.data.hashing import unit_hash
from clickwise.data.log import ClickLog
from clickwise.data.options import ReadOptions, Source
from clickwise.data.read import read_documents, read_history, read_log
from clickwise.data.write import check_table_path, write_table
from clickwise.errors import InputError, LimitError, check_choice
from clickwise.features.featurizer import Featurizer
from clickwise.features.training import fit_features
from clickwise.pipeline.outputs import check_output
from clickwise.progress import track

TARGETS = ("debiased", "click")
SVMLIGHT_SUFFIXES = (".svm", ".svmlight", ".txt")
MAX_ROWS = 10_000_000
_BLOCK_ROWS = 50_000


@dataclass(frozen=True, eq=False, repr=False)
class FeatureExport:
    table: pl.DataFrame
    """A row per shown result: its ids, `click`, `examination`, `weight`, `target`, the features."""
    features: pl.DataFrame
    """`index` (as in SVMlight, from 1), `name`, `aspect`, `sign`, `field`, `group` and `about`."""
    featurizer: Featurizer
    """Computes the same features for new pages."""
    files: list[Path]
    warnings: list[str]
    audit: Audit

    def summary(self) -> dict[str, Any]:
        return {
            "files": [str(file) for file in self.files],
            "pages": self.table["page"].n_unique(),
            "rows": self.table.height,
            "features": self.features.select("index", "name", "aspect").to_dicts(),
            "warnings": self.warnings,
        }

    def __repr__(self) -> str:
        return f"FeatureExport({self.table.height:,} rows, {self.features.height} features)"


def export_features(
    log: Source | ClickLog,
    out: str | Path | None = None,
    *,
    documents: Source | None = None,
    history: Source | None = None,
    features: Sequence[str] = (),
    target: str = "debiased",
    max_pages: int | None = None,
    featurizer_out: str | Path | None = None,
    seed: int = 0,
    **reading: Unpack[ReadOptions],
) -> FeatureExport:
    """Compute each shown result's features, from what was known before its page, and its target.

    Args:
        out: a table, such as `x.parquet`, or SVMlight (`x.svm`), whose names go to `x.features.csv`.
        features: columns of the log to use as features.
        target: `debiased` is the click over its chance of being looked at; `click` is 0 or 1.
        max_pages: a random sample of this many. Their click history still comes from every page.
        featurizer_out: where to save what computes the same features for new pages.
    """
    check_choice("target", target, TARGETS)
    if max_pages is not None and max_pages < 1:
        raise InputError(f"max_pages must be at least 1, not {max_pages}.")
    files = _files(out, featurizer_out, [log, documents, history])
    log = read_log(log, **reading)
    pages = np.ones(log.n_pages, bool)
    if max_pages is not None:
        pages[np.argsort(unit_hash(log.pages["page"], seed))[max_pages:]] = False
    if (rows := int(log.lengths[pages].sum())) > MAX_ROWS:
        raise LimitError(f"An export holds at most {MAX_ROWS:,} rows, not {rows:,}. Sample with --max-pages.")
    featurizer, matrix = fit_features(
        log,
        documents=None if documents is None else read_documents(documents, **reading),
        history=None if history is None else read_history(history, **reading),
        columns=features,
        pages=pages,
        seed=seed,
    )

    curves = estimate_bias(log, seed=seed)
    debiased = debiased_targets(log, curves)[matrix.rows]
    identity = [
        name for name in ("page", "query", *log.context, "time", "doc", "position", "click") if log.has(name)
    ]
    computed = matrix.to_table().with_columns(
        examination=row_examination(log, curves)[matrix.rows],
        weight=log.per_row(log.weight)[matrix.rows],
        target=debiased if target == "debiased" else log.click[matrix.rows],
    )
    if clash := set(identity) & set(computed.columns):
        raise InputError(f"The export has its own column {clash.pop()!r}. Rename that column of the log.")
    every = (*matrix.features, *matrix.query_features)
    names = [feature.name for feature in every]
    table = log.table.select(identity)[matrix.rows].hstack(
        computed.select("examination", "weight", "target", *names)
    )
    # A pinned result was placed by hand: its clicks say nothing of how it should rank.
    table = table.filter(~np.isnan(debiased)) if np.isnan(debiased).any() else table
    described = pl.DataFrame([feature._asdict() for feature in every]).drop("needs").with_row_index(offset=1)

    if out is not None and _is_svmlight(out):
        with staged_files(files[0].parent) as staging:
            _write_svmlight(table, names, staging / files[0].name)
            write_table(described, staging / files[1].name)
    elif out is not None:
        write_table(table, out)
    if featurizer_out is not None:
        featurizer.save(featurizer_out)
    doubts = [curve.reason for curve in curves.values() if not curve.identifiable and target == "debiased"]
    warnings = [f"The targets rest on an assumed position bias. {reason}" for reason in dict.fromkeys(doubts)]
    if out is not None and _is_svmlight(out) and (table["weight"] != 1).any():
        warnings.append(
            "This log's pages have weights, which SVMlight cannot hold. Write Parquet to keep them."
        )
    return FeatureExport(table, described, featurizer, files, warnings, log.audit)


def _is_svmlight(path: str | Path) -> bool:
    return Path(path).suffix.lower() in SVMLIGHT_SUFFIXES


def _files(out: str | Path | None, featurizer_out: str | Path | None, sources: list[object]) -> list[Path]:
    files = [] if out is None else [Path(out)]
    if files and _is_svmlight(files[0]):
        files.append(files[0].with_suffix(".features.csv"))
    elif files:
        try:
            check_table_path(files[0])
        except InputError as error:
            raise InputError(f"{error} For SVMlight, end it in .svm.") from None
    files += [] if featurizer_out is None else [Path(featurizer_out)]
    for place, file in enumerate(files):
        check_output(file, [*sources, *files[:place]])
    return files


def _write_svmlight(table: pl.DataFrame, names: list[str], path: Path) -> None:
    """Zeros are written and missing values are not, so that a trainer that can tell them apart does."""
    cells = [
        pl.lit(f"{index}:") + pl.nth(table.columns.index(name)).cast(pl.String)
        for index, name in enumerate(names, 1)
    ]
    ids = (pl.col(name).str.replace_all(r"[\s\p{C}]", "_") for name in ("page", "doc"))
    head = (
        pl.col("target").cast(pl.Float32).cast(pl.String).str.strip_suffix(".0"),
        pl.format("qid:{}", "__qid"),
    )
    line = pl.concat_str(*head, *cells, pl.lit("#"), *ids, separator=" ", ignore_nulls=True)
    table = table.with_columns(pl.col("page").rle_id().add(1).alias("__qid"))
    with path.open("wb") as file:
        for first in track(range(0, table.height, _BLOCK_ROWS), "Writing SVMlight"):
            table.slice(first, _BLOCK_ROWS).select(line).write_csv(
                file, include_header=False, quote_style="never"
            )

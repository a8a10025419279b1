"""Whether the tables beside a log name its documents and users as it does."""

import polars as pl

from clickwise.data.log import ClickLog
from clickwise.errors import warn_input

# Below this share of the smaller side, ids more likely meet by chance than by design.
_LEAST_SHARED = 0.02


def check_ids(
    log: ClickLog,
    *,
    documents: pl.DataFrame | None = None,
    history: pl.DataFrame | None = None,
    labels: pl.DataFrame | None = None,
    run: pl.DataFrame | None = None,
) -> None:
    """Warn of each table that shares next to no ids with the log, and so would silently count for nothing."""
    for name, table in {"documents": documents, "labels": labels, "run": run}.items():
        if table is not None:
            _compare(name, table["doc"], "results", log.pairs["doc"])
    if history is not None:
        _compare("history", history["user"], "results", log.distinct("user"))
        if documents is not None and documents.height:
            _compare("history", history["doc"], "documents", pl.concat([documents["doc"], log.pairs["doc"]]))


def _compare(name: str, ids: pl.Series, other: str, known: pl.Series) -> None:
    column, ids, known = ids.name, ids.unique(), known.unique()
    if ids.is_empty():
        warn_input(f"The table of {name} has no usable rows.")
    elif known.is_empty():
        if column == "user":
            warn_input("The results name no user, so the history is unused. See --column user=YOURS.")
    elif (shared := ids.is_in(known.implode()).sum()) < _LEAST_SHARED * min(len(ids), len(known)):
        warn_input(
            f"The {name} and the {other} have {f'only {shared:,}' if shared else 'no'} '{column}' in common: "
            f"the first has ids like {str(ids.min())[:60]!r}, and the second like {str(known.min())[:60]!r}. "
            "Ids are compared exactly. Write them alike, or name the right column with "
            f"--column {column}=YOURS."
        )

"""Erasing users from a store and from the models that it serves."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl

from clickwise.data.archive import read_archive, write_archive
from clickwise.data.atomic import atomic_path
from clickwise.data.queries import CONTEXT_SEPARATOR
from clickwise.data.store_upkeep import erase_events, queries_only_of, write_note
from clickwise.errors import ClickwiseError
from clickwise.pipeline.model import FORMAT_VERSION, load_model
from clickwise.server.model_shelf import ERASED_NOTE, ModelShelf
from clickwise.server.settings import model_file


def erase_users(
    store: str | Path, users: str | Sequence[str], *, models: Sequence[str | Path] = ()
) -> dict[str, Any]:
    """Erase users from a store, from the models that its service uses or keeps, and from `models`.

    A running service drops them from memory within seconds. Returns what was deleted and rewritten.
    """
    users = [users] if isinstance(users, str) else list(users)
    shelf = ModelShelf(store)
    record = shelf.record()
    served = [model_file(path) for path in (record.watched, record.rival) if path]
    files = [*map(model_file, models), *filter(Path.is_file, served), *shelf.folder.glob("*.clickwise")]
    files = sorted({file.resolve() for file in files})
    queries = queries_only_of(store, users)
    failures = []
    for file in files:
        try:
            _rewrite(file, shelf, users, queries)
        except (ClickwiseError, OSError) as error:
            failures.append(str(error))
    try:
        deleted = erase_events(store, users)
    finally:
        write_note(store, ERASED_NOTE, time.time())
    if failures:
        raise ClickwiseError(
            f"The events are erased, but {len(failures)} of {len(files)} models are not: delete those, or "
            f"learn them again. {' '.join(failures)}"
        )
    return {**deleted, "models": list(map(str, files))}


def _rewrite(file: Path, shelf: ModelShelf, users: list[str], queries: list[str]) -> None:
    model, version = load_model(file), shelf.version_of(file)
    if model.ranker is None:
        raise ClickwiseError(f"{file} is from `clickwise fit`, and cannot be changed.")
    for user in users:
        model = model.without_user(user)
    with atomic_path(file) as rewritten:
        model.save(rewritten)
        state, format_version = read_archive(rewritten, FORMAT_VERSION)
        write_archive(rewritten, _without_queries(state, queries), format_version)
        rewritten.chmod(file.stat().st_mode)
        shelf.keep_version(rewritten, version)


def _without_queries(state: Any, queries: list[str]) -> Any:
    """A model holds a query's text only in tables with a `key` column."""
    if isinstance(state, dict):
        return {name: _without_queries(value, queries) for name, value in state.items()}
    if isinstance(state, list):
        return [_without_queries(value, queries) for value in state]
    if isinstance(state, pl.DataFrame) and state.schema.get("key") == pl.String:
        return state.filter(~pl.col("key").str.split(CONTEXT_SEPARATOR).list.first().is_in(queries))
    return state

"""The embedded search index: a folder of tantivy files beside a small manifest.

clickwise analyses the text and tantivy only splits on spaces, so the index, the features and a profile
all agree on what a term is.
"""

import json
import math
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import orjson
import polars as pl
import tantivy
from tantivy import Occur, Query

from clickwise.data.atomic import atomic_path
from clickwise.data.options import ReadOptions, Source
from clickwise.data.read import read_documents
from clickwise.errors import InputError
from clickwise.progress import track
from clickwise.text.analysis import Analyzer, detect_language
from clickwise.text.index_query import FIELD_WEIGHTS, parse_query
from clickwise.text.index_snippets import best_snippet

MANIFEST = "clickwise-index.json"
FORMAT_VERSION = 1
# tantivy silently leaves out a longer term, and such a document could never be updated or deleted.
MAX_ID_BYTES = 60_000
_BATCH_ROWS = 2_000
_WRITER_BYTES = 64_000_000
_NOT_SEARCHED = ("doc", "title", "text", "url", "language", "lang")


@dataclass(frozen=True)
class IndexReport:
    added: int
    updated: int
    deleted: int
    documents: int
    """How many the index now holds."""
    language: str
    not_found: tuple[str, ...] = ()
    """Ids that were to be deleted, but were not there."""


@dataclass(frozen=True)
class Match:
    document: dict[str, Any]
    score: float
    snippet: Callable[[], str]
    """A call, since finding the passage costs more than the search."""


def build_index(
    docs: Source | None,
    folder: str | Path,
    *,
    language: str | None = None,
    delete: Iterable[str] = (),
    replace: bool = False,
    **reading: Unpack[ReadOptions],
) -> IndexReport:
    """Add documents to the index in `folder`, which is made if need be. All changes appear at once, or none.

    A document takes the place of any with the same `doc`. The ids in `delete` are removed, and `replace`
    removes all that are not in `docs`. `language` picks the stemmer; by default it is detected.
    """
    folder = Path(folder)
    doomed = {delete} if isinstance(delete, str) else set(map(str, delete))
    if docs is None and (replace or not doomed):
        raise InputError("Give documents to index, or the ids of some to delete.")
    table = (
        pl.DataFrame(schema={"doc": pl.String}) if docs is None else _checked(read_documents(docs, **reading))
    )
    if docs is not None and not (folder / MANIFEST).exists():
        texts = table.head(500).select(
            pl.concat_str(pl.col("^(title|text)$"), pl.lit(""), separator=" ", ignore_nulls=True)
        )
        _create(folder, Analyzer(language or detect_language(texts.to_series())).language)
    index = SearchIndex(folder)
    if language not in (None, index.language):
        raise InputError(
            f"The index in {folder} is stemmed as {index.language}. Use a new folder for {language}."
        )
    return index.update(table, doomed, replace)


class SearchIndex:
    """An open index. It sees later commits, also those of other processes, and threads may share it."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        if not (self.folder / MANIFEST).is_file():
            raise InputError(
                f"There is no index in {folder}. Make one with: clickwise index DOCS -o {folder}"
            )
        with self._reporting_damage():
            manifest = json.loads((self.folder / MANIFEST).read_bytes())
            if manifest["version"] > FORMAT_VERSION:
                raise InputError(f"The index in {folder} was made by a newer clickwise. Upgrade to open it.")
            self.language: str = manifest["language"]
            self._index = tantivy.Index.open(str(self.folder))
            self._index.config_reader("manual")
        self._schema = self._index.schema
        self._commit_seen: tuple[int, int] | None = None
        self.analyzer = Analyzer(self.language, keep_stop_words=True)

    def __len__(self) -> int:
        return self._searcher().num_docs

    def knows_languages(self) -> bool:
        """Whether any document says what language it is in."""
        return bool(self._searcher().terms_with_prefix("language", "", limit=1))

    def frequencies(self, terms: Iterable[str]) -> np.ndarray:
        """In about how many documents each term occurs: in their titles or their texts, whichever is more."""
        searcher = self._searcher()
        counts = [max(searcher.doc_freq(name, term) for name in ("title", "text")) for term in terms]
        # Deleted documents still count until their segment is merged.
        return np.minimum(counts, searcher.num_docs)

    def search(
        self, query: str, limit: int, *, since: datetime | None = None, language: str | None = None
    ) -> tuple[list[Match], int]:
        """The best `limit` matches by BM25, and the number of all matches."""
        parsed = parse_query(query, self.analyzer)
        if not parsed.terms or limit < 1:
            return [], 0
        filters = []
        if since is not None:
            filters.append(
                Query.range_query(
                    self._schema, "published", tantivy.FieldType.Integer, int(since.timestamp())
                )
            )
        if language is not None:
            filters.append(Query.term_query(self._schema, "language", primary_language(language)))
        clauses = [parsed.to_tantivy(self._schema), *(Query.const_score_query(each, 0.0) for each in filters)]
        with self._reporting_damage():
            searcher = self._searcher()
            found: Any = searcher.search(Query.boolean_query([(Occur.Must, each) for each in clauses]), limit)
            stored = [
                (orjson.loads(searcher.doc(address)["stored"][0]), score) for score, address in found.hits
            ]
        rarity = {
            term: math.log(2 + searcher.num_docs / (1 + searcher.doc_freq("text", term)))
            for term in parsed.terms
        }
        # tantivy breaks ties by segment, which changes as segments merge.
        stored.sort(key=lambda pair: (-pair[1], pair[0]["doc"]))
        return [
            Match(document, score, partial(best_snippet, document.get("text", ""), rarity, self.analyzer))
            for document, score in stored
        ], found.count

    def update(self, table: pl.DataFrame, doomed: set[str], replace: bool) -> IndexReport:
        """Apply one commit. `table` has distinct ids."""
        if both := doomed.intersection(table["doc"]):
            raise InputError(f"{min(both)!r} is both to be indexed and to be deleted. Choose one.")
        with self._writer() as writer:
            before = len(self)
            updated = self._count(table["doc"].to_list()) if before else 0
            not_found = tuple(doc for doc in sorted(doomed) if not self._count([doc]))
            if replace:
                writer.delete_documents_by_query(Query.all_query())
            elif updated or doomed:
                writer.delete_documents_by_query(self._with_ids([*table["doc"], *doomed]))
            for batch in track(list(table.iter_slices(_BATCH_ROWS)), "Indexing"):
                for row in batch.iter_rows(named=True):
                    writer.add_document(self._document(row))
        added, after = table.height - updated, len(self)
        return IndexReport(added, updated, before + added - after, after, self.language, not_found)

    def _document(self, row: dict[str, Any]) -> tantivy.Document:
        row = {name: value for name, value in row.items() if value is not None}
        document = tantivy.Document()
        document.add_text("doc", row["doc"])
        document.add_bytes("stored", orjson.dumps(row, default=str))
        others = (value for name, value in row.items() if name not in _NOT_SEARCHED)
        texts = {"title": row.get("title"), "text": row.get("text"), "other": " ".join(_strings(others))}
        for name, text in texts.items():
            if text:
                document.add_text(name, " ".join(self.analyzer.terms(text)))
        if isinstance(row.get("published"), datetime):
            document.add_integer("published", int(row["published"].timestamp()))
        if language := row.get("language") or row.get("lang"):
            document.add_text("language", primary_language(str(language)))
        return document

    def _with_ids(self, ids: list[str]) -> Query:
        return Query.term_set_query(self._schema, "doc", ids)

    def _count(self, ids: list[str]) -> int:
        found: Any = self._searcher().search(self._with_ids(ids), 1)
        return found.count

    def _searcher(self) -> tantivy.Searcher:
        status = (self.folder / "meta.json").stat()
        if (commit := (status.st_ino, status.st_mtime_ns)) != self._commit_seen:
            self._index.reload()
            self._commit_seen = commit
        return self._index.searcher()

    @contextmanager
    def _writer(self) -> Iterator[tantivy.IndexWriter]:
        try:
            writer = self._index.writer(_WRITER_BYTES, 1)
        except ValueError as error:
            cause = "another process is writing to it" if "LockBusy" in str(error) else str(error)
            raise InputError(f"The index in {self.folder} cannot be changed now: {cause}.") from error
        try:
            yield writer
            writer.commit()
        except InputError:
            raise
        except ValueError as error:
            raise InputError(f"The index in {self.folder} was left as it was: {error}") from error
        finally:
            writer.wait_merging_threads()
            # tantivy makes these private, which would lock out a service that runs as another user.
            for name in ("meta.json", ".managed.json"):
                with suppress(OSError):
                    shutil.copymode(self.folder / MANIFEST, self.folder / name)
            self._commit_seen = None

    @contextmanager
    def _reporting_damage(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except BaseException as error:
            # A panic in Rust arrives as a BaseException whose class cannot be imported.
            if (
                not isinstance(error, ValueError | KeyError | TypeError | OSError)
                and type(error).__name__ != "PanicException"
            ):
                raise
            raise InputError(
                f"The index in {self.folder} is damaged ({error}). Build it again in a new folder."
            ) from error


def primary_language(tag: str) -> str:
    """`pt` for `pt-BR` and `PT_br`."""
    return tag.replace("_", "-").partition("-")[0].lower()


def _checked(table: pl.DataFrame) -> pl.DataFrame:
    if not any(
        kind in (pl.String, pl.List(pl.String))
        for name, kind in table.schema.items()
        if name not in ("doc", "url")
    ):
        raise InputError(
            f"The documents have no text to search (columns: {', '.join(table.columns)}). "
            "If it goes by another name, map it, for example --column text=body."
        )
    if (table["doc"].str.len_bytes() > MAX_ID_BYTES).any():
        raise InputError(f"A document's id is longer than {MAX_ID_BYTES:,} bytes. Is `doc` the right column?")
    table = table.with_columns(pl.col("^(title|text|url)$").cast(pl.String))
    return table.unique("doc", keep="last", maintain_order=True)


def _strings(values: Iterable[Any]) -> Iterator[str]:
    for value in values:
        if isinstance(value, list):
            yield from _strings(value)
        elif isinstance(value, str):
            yield value


def _create(folder: Path, language: str) -> None:
    # A creation that was cut short leaves only tantivy's own files and hidden ones.
    ours = {"meta.json"} if (folder / ".managed.json").exists() else set()
    if folder.exists() and (
        not folder.is_dir() or any(path.name not in ours and path.name[0] != "." for path in folder.iterdir())
    ):
        raise InputError(f"{folder} exists and is not an index. Choose a new or empty folder.")
    schema = tantivy.SchemaBuilder()
    for name in ("doc", "language"):
        schema.add_text_field(name, tokenizer_name="raw", index_option="basic")
    for name in FIELD_WEIGHTS:
        schema.add_text_field(name, tokenizer_name="whitespace")
    schema.add_integer_field("published", indexed=True, fast=True)
    schema.add_bytes_field("stored", stored=True)
    folder.mkdir(parents=True, exist_ok=True)
    tantivy.Index(schema.build(), str(folder))
    with atomic_path(folder / MANIFEST) as path:
        path.write_text(
            json.dumps({"format": "clickwise-index", "version": FORMAT_VERSION, "language": language})
        )

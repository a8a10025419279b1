"""Filling and loading a profile, and the embedded engine, on generated documents of 60 words."""

import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import tantivy

from benchmarks.harness import CACHE, Result, best_time, time_command
from clickwise import Profile, build_index, open_engine

WORDS_PER_DOCUMENT = 60
FTS = "SQLite FTS5 with Porter stemming"


def documents(count: int) -> pl.DataFrame:
    """Words follow Zipf's law over a vocabulary of 100,000."""
    random = np.random.default_rng(0)
    syllables = [first + second for first in "bcdfghklmnprstvz" for second in "aeiou"]
    vocabulary = pl.Series(["".join(each) for each in random.choice(syllables, (100_000, 4)).tolist()])
    weights = 1 / np.arange(10, len(vocabulary) + 10)
    drawn = random.choice(len(vocabulary), count * WORDS_PER_DOCUMENT, p=weights / weights.sum())
    words = vocabulary.gather(drawn).reshape((count, WORDS_PER_DOCUMENT)).arr.to_list()
    texts = {"title": words.list.head(6).list.join(" "), "text": words.list.slice(6).list.join(" ")}
    return pl.DataFrame({"doc": [f"d{number}" for number in range(count)], **texts})


def sources(table: pl.DataFrame) -> dict[str, Path]:
    folder = CACHE / f"profile-{table.height}"
    paths = {
        "a table": folder / "docs.parquet",
        "text files": folder / "notes",
        "an mbox": folder / "mail.mbox",
    }
    if not paths["a table"].exists():
        paths["text files"].mkdir(parents=True, exist_ok=True)
        with paths["an mbox"].open("w") as mbox:
            for doc, title, text in table.iter_rows():
                (paths["text files"] / f"{doc}.txt").write_text(f"{title}\n{text}\n")
                mbox.write(
                    f"From ann@example.org Sun Mar  1 10:00:00 2026\nMessage-ID: <{doc}@example.org>\n"
                    f"Date: Sun, 1 Mar 2026 10:00:00 +0000\nSubject: {title}\n\n{text}\n\n"
                )
        table.write_parquet(paths["a table"])
    return paths


def _into_fts(table: pl.DataFrame, path: Path) -> None:
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("CREATE VIRTUAL TABLE docs USING fts5(doc UNINDEXED, title, text, tokenize = porter)")
        db.executemany("INSERT INTO docs VALUES (?, ?, ?)", table.iter_rows())


def _into_tantivy(table: pl.DataFrame, folder: Path) -> None:
    schema = tantivy.SchemaBuilder().add_text_field("doc", stored=True, tokenizer_name="raw")
    for name in ("title", "text"):
        schema.add_text_field(name, stored=True, tokenizer_name="en_stem")
    folder.mkdir()
    writer = tantivy.Index(schema.build(), str(folder)).writer(64_000_000, 1)
    for row in table.iter_rows(named=True):
        writer.add_document(tantivy.Document(**row))
    writer.commit()
    writer.wait_merging_threads()


def _measure(count: int, work: Path) -> Iterator[Result]:
    table, size, folder = documents(count), f"{count:,} documents", work / "profile"
    paths = sources(table)
    fts = best_time(partial(_into_fts, table, work / "fts.db"), 1)
    for label, path in paths.items():
        shutil.rmtree(folder, ignore_errors=True)
        with Profile(folder, create=True) as profile:
            seconds = best_time(partial(profile.add, path), 1)
            note = f"{count / seconds:,.0f} documents a second"
            yield Result(f"`Profile.add`, {label}", size, seconds, None, FTS, fts, note)
            if label == "text files":
                again = best_time(partial(profile.add, path), 1)
                yield Result("`Profile.add` again, text files", size, again, None, "the first time", seconds)
    with Profile(folder) as profile:
        yield Result("`Profile.load`", size, best_time(profile.load, 1))
        yield Result(
            "`Profile.forget`, one document", size, best_time(lambda: profile.forget(doc="d1@example.org"), 1)
        )
    seconds, megabytes = time_command("profile", "add", paths["text files"], "--profile", work / "second")
    note = f"{count / seconds:,.0f} documents a second"
    yield Result("`profile add`, text files", size, seconds, megabytes, FTS, fts, note)

    bare = best_time(partial(_into_tantivy, table, work / "bare"), 1)
    seconds = best_time(partial(build_index, table, work / "index"), 1)
    yield Result("`build_index`", size, seconds, None, "tantivy alone", bare)
    seconds, megabytes = time_command("index", paths["a table"], "-o", work / "second-index")
    yield Result("`index`", size, seconds, megabytes, "tantivy alone", bare)

    queries = [" ".join(title.split()[:2]) for title in table["title"].head(100)]
    sql = "SELECT *, snippet(docs, 2, '', '', '', 30) FROM docs WHERE docs MATCH ? ORDER BY rank LIMIT 50"
    with open_engine(work / "index") as engine, closing(sqlite3.connect(work / "fts.db")) as db:
        ours = best_time(lambda: [engine.search(query) for query in queries], 2)
        theirs = best_time(
            lambda: [db.execute(sql, [query.replace(" ", " OR ")]).fetchall() for query in queries], 2
        )
    yield Result(
        "Embedded search, 50 hits with snippets", size, ours / len(queries), None, FTS, theirs / len(queries)
    )


def run() -> Iterator[Result]:
    for count in (10_000, 100_000):
        with tempfile.TemporaryDirectory() as work:
            yield from _measure(count, Path(work))

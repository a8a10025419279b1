"""The cost of features: for one page, for a log, and inside `learn` on a million pages with text."""

import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import tantivy

import clickwise
from benchmarks.harness import CACHE, Result, best_time, time_command, time_process
from clickwise.features.training import fit_features
from clickwise.simulation.news import NewsSimulation
from clickwise.text.analysis import Analyzer

_FIRST_RUN = """
import os
os.environ["NUMBA_CACHE_DIR"] = {folder!r}
import clickwise
news = clickwise.simulate_news(400, 10, users=0)
clickwise.export_features(news.log, documents=news.documents)
"""


def run() -> Iterator[Result]:
    news = clickwise.simulate_news(20_000, 200)
    yield from one_page(news)
    yield analysis(news.documents["text"].to_list())
    yield first_run()
    with tempfile.TemporaryDirectory() as out:
        log, documents = news_files(100_000, 200)
        for name in ("train.parquet", "train.svm"):
            measured = time_command("features", log, "--docs", documents, "-o", Path(out, name))
            yield Result(f"`features -o {name}`", "100,000 pages with text", *measured)
        for pages, queries in ((100_000, 200), (1_000_000, 1000)):
            log, documents = news_files(pages, queries)
            count = pl.scan_parquet(documents).select(pl.len()).collect().item()
            measured = time_command("learn", log, "--docs", documents, "-o", out)
            note = "target: 300 s, 4,000 MB" if pages == 1_000_000 else ""
            yield Result("`learn` with text", f"{pages:,} pages, {count:,} documents", *measured, note=note)


def one_page(news: NewsSimulation) -> Iterator[Result]:
    rng = np.random.default_rng(0)
    ideographs = [chr(0x4E00 + code) for code in range(2000)]
    shapes = {
        "short articles": news.documents,
        "articles of 5,000 words": news.documents.head(1000).with_columns(
            pl.col("text").add(" ").repeat_by(80).list.join("")
        ),
        "Chinese articles": news.documents.head(1000).with_columns(
            text=pl.Series(["".join(rng.choice(ideographs, 1000)) for _ in range(1000)])
        ),
    }
    query, user = news.site.queries[0], news.table["user"][0]
    for shape, documents in shapes.items():
        featurizer, _ = fit_features(news.log, documents=documents, pages=np.zeros(news.log.n_pages, bool))
        candidates = [{"doc": doc, "score": -rank / 10} for rank, doc in enumerate(documents["doc"][:1000])]
        cases = [(100, None), (100, user), (1000, None)] if documents is news.documents else [(100, None)]
        for count, asker in cases:
            seconds = best_time(partial(featurizer.page, query, candidates[:count], user=asker), 200)
            yield Result(
                "features of a page", f"{count:,} known {shape}{', with a user' * bool(asker)}", seconds
            )
    unknown = news.documents.with_columns(doc="new " + pl.col("doc")).iter_slices(100)
    pages = iter([page.to_dicts() for page in unknown])
    seconds = best_time(lambda: featurizer.page(query, next(pages)), 20)
    yield Result("features of a page", "100 new short articles, sent with it", seconds)


def analysis(texts: list[str]) -> Result:
    stop_words, stems = tantivy.Filter.stopword("english"), tantivy.Filter.stemmer("english")
    peer = tantivy.TextAnalyzerBuilder(tantivy.Tokenizer.simple()).filter(tantivy.Filter.lowercase())
    theirs, ours = peer.filter(stop_words).filter(stems).build().analyze, Analyzer().terms
    seconds, baseline = (best_time(lambda each=each: list(map(each, texts))) for each in (ours, theirs))
    return Result("text to terms", f"{len(texts):,} articles", seconds, None, "tantivy's analyzer", baseline)


def first_run() -> Result:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-c", _FIRST_RUN.format(folder=folder)]
        (cold, _), (warm, _) = time_process(command), time_process(command)
    return Result("compiling the feature kernels", "once for each installation", cold - warm)


def news_files(pages: int, queries: int) -> tuple[Path, Path]:
    log, documents = (CACHE / f"news-{pages}-{queries}-{name}.parquet" for name in ("log", "documents"))
    if not documents.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        news = clickwise.simulate_news(pages, queries, days=28, users=pages // 20)
        news.table.write_parquet(log)
        news.documents.write_parquet(documents)
    return log, documents

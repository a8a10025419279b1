"""`demo`: `learn` on a simulated news site."""

from dataclasses import replace
from pathlib import Path

from clickwise.data.atomic import staged_files
from clickwise.data.write import write_table
from clickwise.pipeline.learning import FILES, Learned, learn
from clickwise.pipeline.outputs import check_folder
from clickwise.simulation.news import simulate_news

PAGES, QUERIES, DAYS = 10_000, 200, 7
LOG_FILE, DOCUMENTS_FILE = "simulated-clicks.parquet", "simulated-documents.parquet"


def demo(out: str | Path | None = None, *, seed: int = 0) -> Learned:
    """Learn from a simulated news site. `out` gets what `learn` writes, and the simulated input."""
    if out is not None:
        check_folder(out, FILES)
    news = simulate_news(PAGES, QUERIES, days=DAYS, seed=seed)
    learned = replace(
        learn(news.log, documents=news.documents, labels=news.labels(), seed=seed), simulated=True
    )
    if out is not None:
        with staged_files(out) as staging:
            learned.save(staging)
            write_table(news.table, staging / LOG_FILE)
            write_table(news.documents, staging / DOCUMENTS_FILE)
    return learned

"""Personal re-ranking: one person's page against a large profile, and a site's pages against histories.

Latencies are measured in a process of their own, so that its peak memory is the ranker's.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import polars as pl
import scipy.sparse as sp

from benchmarks.bench_profile import documents
from benchmarks.harness import DATA, ROOT, Result, time_command
from clickwise import PersonalRanker, Profile, Published, build_index

BRUTE_FORCE = "SciPy cosines with every document"
PAGES = 400
_RESULT_DOCUMENTS = 20_000


def _pages(texts: list[str], results: int, words: int, count: int) -> Iterator[tuple[str, list[dict]]]:
    """Every result is on a site that the person has visited, which is the slow case."""
    rng = np.random.default_rng(0)
    for _ in range(count):
        page = []
        for drawn in rng.integers(len(texts), size=(results, words // 50 + 1)).tolist():
            text = " ".join(texts[each] for each in drawn).split()[:words]
            url = f"https://site{drawn[0] % 500}.example/result{drawn[0]}"
            page.append({"doc": url, "url": url, "title": " ".join(text[:6]), "text": " ".join(text[6:])})
        yield text[0], page


def _latencies(
    rank: Callable[[str, list[dict]], object], pages: Iterator[tuple[str, list[dict]]]
) -> list[float]:
    """The median and the 99th percentile."""
    seconds = []
    for query, page in pages:
        start = time.perf_counter()
        rank(query, page)
        seconds.append(time.perf_counter() - start)
    return np.quantile(seconds, [0.5, 0.99]).tolist()


def _brute_force(ranker: PersonalRanker) -> Callable[[str, list[dict]], object]:
    """The nearest-documents method, with the profile's vectors made in advance."""
    interests = ranker.interests()
    library, width = interests.library, len(interests.library.space.rarity)
    by_term = sp.csr_matrix(library.space.vectors(library.counts).matrix(width).T)

    def rank(query: str, page: list[dict]) -> object:
        cosines = (interests.page(query, page).vectors.matrix(width) @ by_term).toarray()
        return np.argsort(-np.partition(cosines, -3)[:, -3:].mean(axis=1))

    return rank


def _peak_megabytes() -> float:
    """Of this process alone: `getrusage` would include what it inherited from the benchmark."""
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024


def _measure_ranker(folder: str, results_file: str) -> dict:
    texts, start = Path(results_file).read_text().splitlines(), time.perf_counter()
    ranker = PersonalRanker(folder)
    ranker.warm_up()
    loading = time.perf_counter() - start
    published = PersonalRanker(ranker.profile, published=Published())

    def order(query: str, page: list[dict]) -> object:
        return ranker.rank(query, page).order

    def click_then_rank(query: str, page: list[dict]) -> object:
        ranker.record_click(query, page, page[2]["doc"])
        return order(query, page)

    jobs = {
        "50 titles and snippets": (order, 50, 30, PAGES),
        "50 titles and snippets, 10 explained": (lambda *page: ranker.rank(*page).results(10), 50, 30, PAGES),
        "50 full texts": (order, 50, 500, PAGES),
        "1,000 titles and snippets": (order, 1000, 30, 10),
        "a click, then 50 titles and snippets": (click_then_rank, 50, 30, 50),
    }
    times = {name: _latencies(rank, _pages(texts, *shape)) for name, (rank, *shape) in jobs.items()}
    megabytes = _peak_megabytes()
    published.warm_up()
    times["50 titles and snippets, published scorer"] = _latencies(published.rank, _pages(texts, 50, 30, 50))
    brute = _latencies(_brute_force(ranker), _pages(texts, 50, 30, 20))
    return {"loading": loading, "times": times, "megabytes": megabytes, "brute": brute[1]}


def _one_person(count: int, work: Path) -> Iterator[Result]:
    table, size = documents(count + _RESULT_DOCUMENTS), f"a profile of {count:,} documents"
    own, results = table.head(count), table.tail(_RESULT_DOCUMENTS)
    (work / "results.txt").write_text("\n".join(results["text"]))
    url = pl.format("https://site{}.example/{}", pl.int_range(pl.len()) % 1000, "doc")
    with Profile(work / "profile", create=True) as profile:
        profile.add_documents(own.with_columns(url=url))
    command = [sys.executable, "-m", "benchmarks.bench_personal", work / "profile", work / "results.txt"]
    measured = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE, cwd=ROOT).stdout)
    yield Result("`PersonalRanker.warm_up`", size, measured["loading"])
    for name, (median, slowest) in measured["times"].items():
        baseline = (BRUTE_FORCE, measured["brute"]) if name == "50 titles and snippets" else ("", None)
        job, note = f"`PersonalRanker.rank`, p99: {name}", f"median {median * 1000:.1f} ms"
        yield Result(job, size, slowest, measured["megabytes"], *baseline, note)

    build_index(results, work / "index")
    search: Sequence[object] = ("search", results["title"][0], "--engine", work / "index")
    plain, _ = time_command(*search, "--no-profile")
    yield Result("`search`", size, *time_command(*search, "--profile", work / "profile"), "no profile", plain)


def _many_users(work: Path) -> Iterator[Result]:
    task = DATA / "citeulike-t"
    if task.exists():
        rerank = ("rerank", task / "task-candidates.parquet", "-o", work / "ranked.parquet")
        plain, _ = time_command(*rerank)
        personal = ("--history", task / "task-history.parquet", "--docs", task / "docs.parquet")
        given = "citeulike-t: 1,549 pages of 50, 25,975 documents"
        yield Result("`rerank --history`", given, *time_command(*rerank, *personal), "no history", plain)


def run() -> Iterator[Result]:
    for count in (10_000, 100_000):
        with tempfile.TemporaryDirectory() as work:
            yield from _one_person(count, Path(work))
    with tempfile.TemporaryDirectory() as work:
        yield from _many_users(Path(work))


if __name__ == "__main__":
    print(json.dumps(_measure_ranker(*sys.argv[1:])))

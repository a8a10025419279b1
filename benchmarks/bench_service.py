"""The service over HTTP on loopback, with logging on. The client shares the machine's cores."""

import asyncio
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

import numpy as np
import psutil

import clickwise
from benchmarks.harness import CACHE, Result
from benchmarks.service_process import Running, load, service_process
from clickwise.personal.profile import Profile
from clickwise.simulation.news import NewsSimulation, NewsSite, simulate_news

EMPTY = "an empty route on the same server"
CLIENTS = 16
# It parses nothing and touches neither model nor store, but passes the same guard and framework.
_EMPTY_ROUTE = "/model"


def _bodies(site: NewsSite, at: float, count: int, inline: bool) -> list[bytes]:
    rng = np.random.default_rng(0)
    documents = {row["doc"]: row for row in site.documents.iter_rows(named=True)}
    known = [doc for doc, row in documents.items() if row["published"].timestamp() <= at]
    bodies = []
    for query in site.draw_queries(at, 200, rng):
        scores = {hit["doc"]: hit["score"] for hit in site.search(query, at, count)}
        others = (known[place] for place in rng.choice(len(known), count, replace=False))
        scores |= dict.fromkeys([doc for doc in others if doc not in scores][: count - len(scores)], 0.0)
        fields = ("title", "text", "url", "published") if inline else ()
        candidates = [
            {"doc": doc, "score": score, **{name: documents[doc][name] for name in fields}}
            for doc, score in scores.items()
        ]
        request = {"query": query, "user": f"u{rng.integers(2000)}", "shown": 10, "candidates": candidates}
        bodies.append(json.dumps(request, default=str).encode())
    return bodies


def _fill_profile(folder: Path, texts: list[str], size: int) -> None:
    """Each document is a simulated article plus 100 words from a Zipf vocabulary."""
    rng = np.random.default_rng(0)
    words = rng.zipf(1.2, (size, 100)) % 200_000
    with Profile(folder, create=True) as profile:
        profile.add_documents(
            [
                {"doc": f"own{n}", "text": f"{texts[n % len(texts)]} {' '.join(f'w{word}x' for word in row)}"}
                for n, row in enumerate(words.tolist())
            ]
        )


def _latency(url: str, path: str, bodies: list[bytes], requests: int, given: str) -> Result:
    job = f"`{path.partition('?')[0]}`, p99"
    asyncio.run(load(url, path, bodies, 200))
    seconds, _ = asyncio.run(load(url, path, bodies, requests, click_every=10))
    empty, _ = asyncio.run(load(url, _EMPTY_ROUTE, [b""], requests))
    note = f"median {np.median(seconds) * 1000:.2f} ms; the empty route's {np.median(empty) * 1000:.2f} ms"
    return Result(job, given, np.quantile(seconds, 0.99), None, EMPTY, np.quantile(empty, 0.99), note)


def _throughput(services: list[Running], bodies: list[bytes], requests: int, given: str) -> Result:
    async def seconds(path: str, sent: list[bytes], click_every: int = 0) -> float:
        share = (requests // len(services), CLIENTS // len(services), click_every)
        runs = await asyncio.gather(*(load(each.url, path, sent, *share) for each in services))
        return max(total for _, total in runs)

    def cpu_seconds() -> float:
        return sum(sum(psutil.Process(each.process.pid).cpu_times()[:2]) for each in services)

    before = cpu_seconds()
    total = asyncio.run(seconds("/rerank", bodies, click_every=10))
    cpu = (cpu_seconds() - before) / requests
    empty = asyncio.run(seconds(_EMPTY_ROUTE, [b""]))
    note = (
        f"{requests / total:,.0f} pages a second, plus a click on every tenth; {cpu * 1000:.2f} CPU ms each"
    )
    job = f"`/rerank`, time per request from {CLIENTS} clients"
    return Result(job, given, total / requests, None, EMPTY, empty / requests, note)


def _memory(url: str, process: psutil.Process, bodies: list[bytes], events: int) -> Result:
    """Every page is clicked. Each round has queries and users that the service has never seen."""
    rounds, total, sizes = 10, 0.0, []
    requests = [json.loads(body) for body in bodies]
    pages = events // 2 // rounds
    for step in range(rounds):
        fresh = []
        for n in range(pages):
            request = requests[n % len(requests)]
            query = request["query"] if n % 2 else f"{request['query']} {step}x{n}"
            changed = {
                "query": query,
                "user": f"new{step}-{n // 3}",
                "candidates": request["candidates"][:10],
            }
            fresh.append(json.dumps(changed).encode())
        total += asyncio.run(load(url, "/rerank", fresh, pages, 2 * CLIENTS, click_every=1))[1]
        sizes.append(process.memory_info().rss / 2**20)
    note = "MB after each tenth: " + ", ".join(f"{size:.0f}" for size in sizes)
    return Result("`/rerank` and `/click`, memory", f"{events:,} events", total, max(sizes), note=note)


def _prepare() -> tuple[NewsSimulation, Path]:
    """A model with text, click and personal features, whose users are those of the requests."""
    simulation, model = simulate_news(10_000), CACHE / "service" / "model.clickwise"
    model.parent.mkdir(parents=True, exist_ok=True)
    options = {"documents": simulation.documents, "ranker": "aspects", "click_model": "pbm"}
    clickwise.learn(simulation.log, **options).model.save(model)
    return simulation, model


def run() -> Iterator[Result]:
    simulation, model = _prepare()
    site, end = simulation.site, simulation.end
    with tempfile.TemporaryDirectory(dir=CACHE) as name:
        folder = Path(name)
        clickwise.build_index(simulation.documents, index := folder / "index")
        with service_process("--model", model, "--store", folder / "store", "--engine", index) as running:
            for count, requests in ((10, 3_000), (100, 3_000), (1_000, 300)):
                bodies, given = _bodies(site, end, count, False), f"{count:,} known candidates"
                yield _latency(running.url, "/rerank", bodies, requests, given)
                yield _throughput([running], bodies, 3 * requests, given)
            with service_process("--model", model, "--store", folder / "second") as second:
                bodies, given = _bodies(site, end, 100, False), "100 known candidates, two services"
                yield _throughput([running, second], bodies, 10_000, given)
            path = f"/search?q={quote(site.queries[0])}"
            yield _latency(running.url, path, [b""], 500, "the embedded engine's top 50")
        bodies = _bodies(site, end, 50, True)
        for size in (5_000, 50_000):
            profile = folder / f"profile{size}"
            _fill_profile(profile, simulation.documents["text"].to_list(), size)
            with service_process(
                "--model", model, "--store", folder / "own", "--profile", profile
            ) as running:
                given = f"50 results with text, a profile of {size:,} documents"
                yield _latency(running.url, "/rerank", bodies, 1_000, given)


def run_memory(events: int = 1_000_000) -> Result:
    """Takes several minutes, so it has a command of its own: `python -m benchmarks.bench_service`."""
    simulation, model = _prepare()
    bodies = _bodies(simulation.site, simulation.end, 10, False)
    with (
        tempfile.TemporaryDirectory(dir=CACHE) as folder,
        service_process("--model", model, "--store", folder) as running,
    ):
        return _memory(running.url, psutil.Process(running.process.pid), bodies, events)


if __name__ == "__main__":
    print(run_memory().markdown())

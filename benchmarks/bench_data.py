"""Reading logs: tables beside a bare Polars read and sort, and events beside parsing their JSON alone."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path

import orjson
import polars as pl

import clickwise
from benchmarks.harness import CACHE, DATA, Result, best_time, time_command
from clickwise.data.clean import clean_log

BARE_READERS: dict[str, Callable[[Path], pl.DataFrame]] = {
    "parquet": pl.read_parquet,
    "csv": pl.read_csv,
    # By default Polars would lose any field that the first hundred lines lack.
    "jsonl": partial(pl.read_ndjson, infer_schema_length=None),
}
WRITERS = {"parquet": "write_parquet", "csv": "write_csv", "jsonl": "write_ndjson"}
SHAPES: dict[str, Callable[[pl.DataFrame], pl.DataFrame]] = {
    "in order": lambda table: table,
    "shuffled": lambda table: table.sample(fraction=1, shuffle=True, seed=0),
    "integer ids": lambda table: table.with_columns(pl.col("page", "query", "doc").rank("dense")),
    "hashed ids": lambda table: table.with_columns(pl.col("page", "doc").hash().cast(pl.String) + "-id"),
}
TABLES = [
    *((100_000, ending, "in order") for ending in BARE_READERS),
    *((100_000, ending, shape) for shape in list(SHAPES)[1:] for ending in ("parquet", "csv")),
    *((1_000_000, ending, "in order") for ending in ("parquet", "csv")),
]
UNUSED = "lorem ipsum " * 250


def cached(name: str, write: Callable[[Path], object]) -> Path:
    path = CACHE / "data" / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        write(path.with_suffix(".part"))
        path.with_suffix(".part").rename(path)
    return path


@cache
def simulated(pages: int, **settings: float) -> pl.DataFrame:
    table = clickwise.simulate(pages=pages, queries=pages // 50, **settings).table
    return table.select(
        name for name in ("page", "query", "doc", "position", "click", "time") if name in table
    )


def write_table(pages: int, ending: str, shape: str, path: Path) -> None:
    getattr(SHAPES[shape](simulated(pages)), WRITERS[ending])(path)


def searches(pages: int) -> Iterator[tuple]:
    clicked = pl.col("doc").filter(pl.col("click") == 1)
    table = simulated(pages, days=30).group_by("page", "query", "time", maintain_order=True)
    return table.agg("doc", clicked.alias("clicked")).iter_rows()


def ubi_events(pages: int, unused: str) -> Iterator[dict]:
    for page, query, time, docs, clicked in searches(pages):
        common = {"query_id": page, "client_id": f"c{page[-3:]}", "timestamp": time, "application": "shop"}
        yield {**common, "user_query": query, "query_response_hit_ids": docs, "query": unused}
        for action, doc in [*(("impression", doc) for doc in docs[:4]), *(("click", doc) for doc in clicked)]:
            attributes = {"object": {"object_id": doc}, "position": {"ordinal": docs.index(doc) + 1}}
            yield {**common, "action_name": action, "message": unused, "event_attributes": attributes}


def metarank_events(pages: int, unused: str) -> Iterator[dict]:
    for page, query, time, docs, clicked in searches(pages):
        common = {"timestamp": str(int(time.timestamp() * 1000)), "user": f"u{page[-3:]}", "note": unused}
        fields, items = [{"name": "query", "value": query}], [{"id": doc} for doc in docs]
        yield {**common, "event": "ranking", "id": page, "fields": fields, "items": items}
        for doc in clicked:
            yield {
                **common,
                "event": "interaction",
                "id": page + doc,
                "type": "click",
                "ranking": page,
                "item": doc,
            }


def write_events(events: Iterator[dict], path: Path) -> None:
    with path.open("wb") as file:
        file.writelines(orjson.dumps(event, option=orjson.OPT_APPEND_NEWLINE) for event in events)


def parse_only(path: Path) -> None:
    with path.open("rb") as file:
        for line in file:
            orjson.loads(line)


def read_and_sort(path: Path) -> None:
    BARE_READERS[path.suffix[1:]](path).sort("page", "position")


def tables() -> Iterator[Result]:
    for pages, ending, shape in TABLES:
        path = cached(f"{pages} {shape}.{ending}", partial(write_table, pages, ending, shape))
        described = f"{pages * 10:,} simulated rows, {ending}, {shape}"
        baseline = best_time(partial(read_and_sort, path))
        seconds = best_time(partial(clickwise.read_log, path))
        note = f"{best_time(partial(clean_log, path)) / seconds:.0%} reading and checking, the rest indexing"
        yield Result("read_log", described, seconds, None, "Polars read and sort", baseline, note)
        if shape == "in order":
            yield Result("clickwise inspect", described, *time_command("inspect", path))


def events() -> Iterator[Result]:
    for name, make, pages in (("UBI", ubi_events, 8_000), ("Metarank", metarank_events, 20_000)):
        for count, unused in ((pages, ""), (pages, UNUSED), (pages * 10, "")):
            file = f"{name}-{count}{'-padded' * bool(unused)}.jsonl"
            path = cached(file, partial(write_events, make(count, unused)))
            read = clickwise.read_log(path).audit.rows_read
            described = f"{read:,} simulated {name} events, {path.stat().st_size / 1e6:,.0f} MB"
            described += ", mostly unused fields" * bool(unused)
            seconds, baseline = (
                best_time(partial(clickwise.read_log, path), 2),
                best_time(partial(parse_only, path), 1),
            )
            yield Result(
                "read_log",
                described,
                seconds,
                None,
                "parsing the JSON",
                baseline,
                f"{read / seconds:,.0f} events/s",
            )
            yield Result("clickwise inspect", described, *time_command("inspect", path))
    if (ranklens := DATA / "ranklens" / "events.jsonl.gz").exists():
        seconds = best_time(partial(clickwise.read_log, ranklens))
        yield Result(
            "read_log",
            "RankLens, 58,437 Metarank events, gzip",
            seconds,
            note=f"{58_437 / seconds:,.0f} events/s",
        )


def run() -> Iterator[Result]:
    yield from tables()
    yield from events()

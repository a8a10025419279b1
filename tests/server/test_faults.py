"""Faults that need the service to be a process of its own."""

import asyncio
import json
import random
import signal

import psutil
import pytest

from benchmarks.service_process import Connection, service_process
from clickwise.data.store_read import read_store
from clickwise.data.store_upkeep import describe_store

BODY = json.dumps({"query": "tea", "shown": 10, "candidates": [f"d{n}" for n in range(100)]}).encode()


async def click_until_killed(running, clicks):
    acknowledged = set()

    async def user():
        connection = await Connection().open(running.url)
        try:
            while True:
                page = json.loads((await connection.send("/rerank", BODY))[1])["page"]
                click = {"page": page, "doc": f"d{random.randrange(10)}"}
                for _ in range(2):
                    assert (await connection.send("/click", json.dumps(click).encode()))[0] == 200
                    acknowledged.add((page, click["doc"]))
                    if len(acknowledged) >= clicks:
                        running.process.kill()
        except (asyncio.IncompleteReadError, ConnectionError):
            connection.close()

    await asyncio.gather(*(user() for _ in range(16)))
    return acknowledged


@pytest.mark.parametrize("kills", [1, pytest.param(6, marks=pytest.mark.slow)])
def test_kill_9_under_load_loses_no_acknowledged_click_nor_its_page(tmp_path, kills):
    acknowledged = set()
    for number in range(kills):
        with service_process("--store", tmp_path) as running:
            acknowledged |= asyncio.run(click_until_killed(running, 300 + 371 * number))
            assert running.process.wait() == -signal.SIGKILL
    rows, _ = read_store(tmp_path)
    clicked = rows.filter(click=1)
    assert len(acknowledged) >= 300 * kills and acknowledged <= set(clicked.select("page", "doc").rows())
    assert clicked["page"].is_unique().all() and describe_store(tmp_path)["clicks"] == len(clicked)
    assert set(rows["page"].value_counts()["count"]) == {10}


@pytest.mark.skipif(not hasattr(psutil.Process, "rlimit"), reason="needs Linux's limits on other processes")
def test_a_full_disk_refuses_clicks_keeps_ranking_and_recovers(tmp_path, connect):
    with service_process("--store", tmp_path) as running, connect(running.url, tmp_path) as client:
        process, unlimited = psutil.Process(running.process.pid), psutil.RLIM_INFINITY
        process.rlimit(psutil.RLIMIT_FSIZE, (1, unlimited))
        click = {"page": client.rerank()["page"], "doc": "a"}
        refused = client.post("/click", json=click)
        assert refused.status_code in (503, 507) and "full" in refused.json()["error"]
        assert "may not be logged" in client.rerank()["warnings"][0]
        assert "store" in client.get("/health").json()["problems"] and client.metric("store_up") == 0
        process.rlimit(psutil.RLIMIT_FSIZE, (unlimited, unlimited))
        assert not client.ask("/click", **click)["duplicate"]
        assert client.metric("store_up") == 1
        client.rerank()
    # The last page had no click to hurry it to disk; stopping does that.
    assert describe_store(tmp_path)["pages"] == 3

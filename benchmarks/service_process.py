"""A real `clickwise serve` in a process of its own, and a light client to load it with."""

import asyncio
import json
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from urllib.parse import urlsplit

import numpy as np


@dataclass
class Running:
    url: str
    process: subprocess.Popen


@contextmanager
def service_process(*flags: object) -> Iterator[Running]:
    command = [sys.executable, "-m", "clickwise", "serve", "--port", "0", "--json", *map(str, flags)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            yield Running(json.loads(process.stdout.readline())["url"], process)
        finally:
            process.terminate()


class Connection:
    """One keep-alive connection. It costs a tenth of what httpx does, which matters on shared cores."""

    async def open(self, url: str) -> "Connection":
        address = urlsplit(url)
        self._reader, self._writer = await asyncio.open_connection(address.hostname, address.port)
        return self

    async def send(self, path: str, body: bytes) -> tuple[int, bytes]:
        """With no body it is a GET."""
        line = b"%s %s HTTP/1.1" % (b"POST" if body else b"GET", path.encode())
        head = b"%s\r\nhost: localhost\r\ncontent-length: %d\r\n\r\n" % (line, len(body))
        self._writer.write(head + body)
        head = await self._reader.readuntil(b"\r\n\r\n")
        length = int(head.partition(b"content-length: ")[2].partition(b"\r")[0])
        return int(head[9:12]), await self._reader.readexactly(length)

    def close(self) -> None:
        self._writer.close()


async def load(
    url: str, path: str, bodies: Sequence[bytes], requests: int, clients: int = 1, click_every: int = 0
) -> tuple[np.ndarray, float]:
    """Each request's seconds, and those of the whole run. Every `click_every`-th page also gets a click."""
    numbers, seconds = iter(range(requests)), np.zeros(requests)

    async def client() -> None:
        connection = await Connection().open(url)
        for number in numbers:
            start = time.perf_counter()
            status, reply = await connection.send(path, bodies[number % len(bodies)])
            seconds[number] = time.perf_counter() - start
            if status != 200 or b'"fallback":true' in reply:
                raise RuntimeError(f"{path} answered {status}: {reply[:300]!r}")
            if click_every and number % click_every == 0:
                page, doc = (reply.partition(key)[2].partition(b",")[0] for key in (b'"page":', b'"doc":'))
                status, reply = await connection.send("/click", b'{"page":%s,"doc":%s}' % (page, doc))
                if status != 200:
                    raise RuntimeError(f"/click answered {status}: {reply!r}")
        connection.close()

    start = time.perf_counter()
    await asyncio.gather(*(client() for _ in range(clients)))
    return seconds, time.perf_counter() - start

"""Servers on loopback for tests: a real OpenSearch, and a mock that answers as a test tells it to."""

import json
import os
import socket
import subprocess
import threading
import uuid
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import httpx
import orjson
import pytest

CI = Path(__file__).parents[1] / ".ci"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture(scope="session")
def opensearch():
    """The URL of a real OpenSearch: the one that `.ci/opensearch start` runs, or a new one."""
    script = CI / "opensearch"
    running = subprocess.run([script, "url"], capture_output=True, text=True)
    if running.returncode == 0:
        yield running.stdout.strip()
        return
    env = os.environ | {"CLICKWISE_OPENSEARCH_PORT": str(free_port())}
    try:
        started = subprocess.run([script, "start"], capture_output=True, text=True, env=env)
        if started.returncode == 3:
            pytest.skip(started.stderr.strip())
        assert started.returncode == 0, started.stderr
        yield started.stdout.strip()
    finally:
        subprocess.run([script, "stop"], env=env, check=True)


@pytest.fixture
def opensearch_index(opensearch):
    """`opensearch_index(documents)` makes an index that lasts for the test, and returns its URL.

    A document's `doc` becomes its `_id`. Keywords such as `mappings` go into the request that creates it.
    """
    made = []
    with httpx.Client(trust_env=False, timeout=60) as client:

        def make(documents, name=None, **creation):
            url = f"{opensearch}/{name or uuid.uuid4().hex}"
            client.put(url, json=creation).raise_for_status()
            made.append(url)
            lines = []
            for document in map(dict, documents):
                lines += [{"index": {"_id": document.pop("doc")} if "doc" in document else {}}, document]
            if lines:
                body = b"\n".join(map(orjson.dumps, lines)) + b"\n"
                headers = {"Content-Type": "application/x-ndjson"}
                reply = client.post(f"{url}/_bulk?refresh=true", content=body, headers=headers)
                assert not reply.raise_for_status().json()["errors"], reply.text[:1000]
            return url

        yield make
        for url in made:
            client.delete(url)


@dataclass
class Request:
    method: str
    path: str
    params: dict
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def form(self):
        return {
            name: values[0] if len(values) == 1 else values
            for name, values in parse_qs(self.body.decode()).items()
        }


@pytest.fixture
def mock_server():
    """`mock_server(answer)` starts a server that has `.url` and `.requests`.

    `answer(request)` returns a body, or (status, body), or (status, body, headers). A body is JSON data,
    bytes, or an iterator of bytes.
    """
    servers = []

    def start(answer):
        class Handler(BaseHTTPRequestHandler):
            def respond(self):
                url = urlsplit(self.path)
                sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                headers = {name.lower(): value for name, value in self.headers.items()}
                server.requests.append(
                    request := Request(self.command, url.path, parse_qs(url.query), headers, sent)
                )
                reply = answer(request)
                status, body, *more = reply if isinstance(reply, tuple) else (200, reply)
                body = json.dumps(body).encode() if isinstance(body, dict | list) else body
                with suppress(ConnectionError):
                    self.send_response(status)
                    for name, value in (more[0] if more else {}).items():
                        self.send_header(name, value)
                    self.end_headers()
                    self.wfile.writelines([body] if isinstance(body, bytes) else body)

            do_GET = do_POST = do_DELETE = respond

            def log_message(self, *_):
                pass

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.url, server.requests = f"http://127.0.0.1:{server.server_port}", []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()

import os
import shutil
import signal
import sqlite3
import subprocess
import time
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx
import pytest

from tests.servers import CI, free_port


@pytest.fixture(scope="session")
def documents():
    def ago(days):
        return f"{datetime.now(UTC) - timedelta(days=days):%Y-%m-%dT%H:%M:%SZ}"

    filler = "Nothing of note happens in this sentence at all. " * 12
    rows = [
        ("k1", "Copper kettle", "A kettle for the stove, made of copper.", 400, "en"),
        (
            "k2",
            "Kitchen notes",
            f"{filler}Descale the kettle with <b>vinegar</b> & water. {filler}",
            3,
            "en-GB",
        ),
        ("k3", "Wasserkocher", "Ein kettle ist ein Wasserkocher für die Küche und das Büro.", 20, "de"),
        ("t1", "Green tea", "Brew green tea below the boil.", 1.5, "en"),
        *((f"m{n}", f"Mug {n}", f"A mug, number {n}.", 100, "en") for n in range(25)),
    ]
    return [
        {"doc": doc, "title": title, "text": text, "url": f"https://example.org/{doc}"}
        | {"published": ago(days), "language": language, "price": 10 + len(title)}
        for doc, title, text, days, language in rows
    ]


@contextmanager
def serving(command, url, folder, **env):
    log = folder / "output.log"
    with log.open("wb") as output:
        process = subprocess.Popen(
            command, env=os.environ | env, stdout=output, stderr=output, cwd=folder, start_new_session=True
        )
    try:
        for _ in range(600):
            assert process.poll() is None, log.read_text()
            try:
                httpx.get(url, trust_env=False, timeout=60)
                break
            except httpx.ConnectError:
                time.sleep(0.2)
        yield
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@pytest.fixture(scope="module")
def solr(tmp_path_factory, documents):
    """The URL of a real Solr's collection that holds `documents`."""
    where = subprocess.run([CI / "solr", "where"], capture_output=True, text=True)
    if where.returncode:
        pytest.skip("Solr is not installed. Run: .ci/solr install")
    prefix, folder, port = Path(where.stdout.strip()), tmp_path_factory.mktemp("solr"), free_port()
    program = prefix / "libexec" / "apache-solr"
    shutil.copytree(program / "server/solr/configsets/_default", folder / "home" / "docs")
    (folder / "home/docs/core.properties").touch()
    command = [
        program / "bin/solr",
        "start",
        "--foreground",
        "--user-managed",
        "--force",
        "--port",
        str(port),
    ]
    env = {"SOLR_HOME": str(folder / "home"), "SOLR_LOGS_DIR": str(folder), "SOLR_PID_DIR": str(folder)}
    env |= {"SOLR_JAVA_HOME": str(prefix / "lib/jvm"), "SOLR_HEAP": "256m", "SOLR_HOST_BIND": "127.0.0.1"}
    url = f"http://127.0.0.1:{port}/solr/docs"
    with serving(command, f"{url}/select", folder, SOLR_OPTS="-XX:TieredStopAtLevel=1", **env):
        rows = [{"id" if name == "doc" else name: value for name, value in row.items()} for row in documents]
        for _ in range(100):
            reply = httpx.post(f"{url}/update?commit=true", json=rows, trust_env=False, timeout=60)
            if reply.status_code not in (404, 503):
                break
            time.sleep(0.3)
        reply.raise_for_status()
        yield url


@pytest.fixture(scope="module")
def searx(tmp_path_factory, documents):
    """The URL of Debian's searx. Its only sources are a local table of `documents` and a broken one."""
    example = Path("/usr/share/doc/searx/examples/settings.yml")
    if not shutil.which("searx-run") or not example.exists():
        pytest.skip("searx is not installed. Run: apt-get install searx")
    folder, port = tmp_path_factory.mktemp("searx"), free_port()
    with closing(sqlite3.connect(folder / "docs.db")) as db, db:
        db.execute("CREATE TABLE docs (url, title, content)")
        db.executemany("INSERT INTO docs VALUES (:url, :title, :text)", documents)
    source = (
        "  - {{name: {0}, shortcut: {0}, engine: sqlite, database: {1}, categories: {2}, query_str: '{3}'}}\n"
    )
    select = "SELECT * FROM docs WHERE instr(lower(title || content), :query)"
    # In YAML the last of two equal keys wins, so these replace every source on the web.
    (folder / "settings.yml").write_text(
        example.read_text().replace("ultrasecretkey", "test").replace("port : 8888", f"port : {port}")
        + "\nchecker: {}\nengines:\n"
        + source.format("local", folder / "docs.db", "general", select)
        + source.format("broken", folder / "docs.db", "news", "SELECT * FROM missing")
    )
    url = f"http://127.0.0.1:{port}"
    with serving(["searx-run"], url, folder, SEARX_SETTINGS_PATH=str(folder / "settings.yml")):
        yield url

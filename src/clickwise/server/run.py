"""Starting and stopping the service."""

import asyncio
import gc
import socket
import sys
import webbrowser
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from threading import Thread
from typing import Any

from clickwise.errors import InputError, import_extra
from clickwise.server.settings import Settings


def serve(*, open_browser: bool = False, ready: Callable[[str], None] | None = None, **settings: Any) -> None:
    """Run the service until Ctrl-C or SIGTERM. The keywords are the fields of `Settings`.

    `ready` gets the service's address once it answers; by default that is printed to standard error.
    """

    def started(url: str, _: Any) -> None:
        # What exists by now lasts, so the collector need not pause requests to look at it.
        gc.freeze()
        gc.set_threshold(20_000)
        sys.setswitchinterval(0.001)
        if ready:
            ready(url)
        else:
            print(f"Serving on {url}. Press Ctrl-C to stop.", file=sys.stderr)
        if open_browser:
            Thread(target=webbrowser.open, args=[url], daemon=True).start()

    with suppress(KeyboardInterrupt):
        _run(Settings(**settings), started)


@contextmanager
def serving(**settings: Any) -> Iterator[str]:
    """Run the service in a thread while the block runs, and yield its address. For notebooks and tests.

    The keywords are those of `serve`, except that it takes a free port by default.
    """
    checked = Settings(**{"port": 0, **settings})
    started: Future[tuple[str, Any]] = Future()

    def run() -> None:
        try:
            _run(checked, lambda *both: started.set_result(both))
        except BaseException as error:
            if started.done():
                raise
            started.set_exception(error)

    thread = Thread(target=run, name="clickwise-service", daemon=True)
    thread.start()
    url, server = started.result()
    try:
        yield url
    finally:
        server.should_exit = True
        thread.join()


def _run(settings: Settings, started: Callable[[str, Any], None]) -> None:
    uvicorn = import_extra("uvicorn", "server")
    for module in ("litestar", "msgspec", "prometheus_client"):
        import_extra(module, "server")
    config = uvicorn.Config(
        None, lifespan="off", ws="none", log_level="warning", log_config=None, access_log=False,
        server_header=False, timeout_keep_alive=75, timeout_graceful_shutdown=10, limit_concurrency=4_000,
    )  # fmt: skip

    async def main(listener: socket.socket) -> None:
        async with _application(settings) as app:
            config.app = app
            server = uvicorn.Server(config)
            listener.listen(config.backlog)
            started(_address(listener), server)
            await server.serve([listener])

    with _bind(settings) as listener, asyncio.Runner(loop_factory=config.get_loop_factory()) as runner:
        runner.run(main(listener))


@asynccontextmanager
async def _application(settings: Settings) -> AsyncIterator[Any]:
    from clickwise.engines.connect import open_engine
    from clickwise.server.app import build_app
    from clickwise.server.searching import Searcher
    from clickwise.server.service import Service

    with ExitStack() as stack:
        engine = searcher = None
        if settings.engine:
            engine = open_engine(
                settings.engine, config=settings.engine_config, timeout=settings.engine_timeout
            )
            stack.enter_context(engine)
        async with Service(settings) as service:
            if engine:
                searcher = Searcher(service, engine)
                stack.callback(searcher.close)
            yield build_app(service, searcher)


def _bind(settings: Settings) -> socket.socket:
    # With the protocol named, asyncio turns off Nagle's algorithm, which would delay replies by 40 ms.
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    listener = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    if sys.platform != "win32":
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((settings.host, settings.port))
    except OSError as error:
        listener.close()
        raise InputError(
            f"Cannot listen on {settings.host}:{settings.port} ({error.strerror}). "
            "Choose another --port or --host."
        ) from error
    return listener


def _address(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"

"""The ASGI application: parse, call the service, encode, and turn errors into statuses."""

import logging
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec
from litestar import Litestar, Request, Response
from litestar.exceptions import HTTPException
from litestar.handlers import HTTPRouteHandler
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from clickwise.engines.base import MAX_QUERY_CHARS
from clickwise.errors import InputError, LimitError
from clickwise.server import messages as m
from clickwise.server.guard import TOO_LARGE, Guard
from clickwise.server.page import FILES, PAGE_HEADERS, Templates, read_file
from clickwise.server.routes import STATUSES, Route, json_routes, openapi
from clickwise.server.searching import Searcher
from clickwise.server.service import Service

Handler = Callable[[Request], Awaitable[Response]]
_encode = msgspec.json.Encoder().encode


def build_app(service: Service, searcher: Searcher | None) -> Guard:
    routes = json_routes(service, searcher)
    handlers = {(route.method, route.path): _json_handler(route) for route in routes}
    handlers |= {("GET", path): handler for path, handler in _plain_handlers(service, searcher).items()}
    handlers["GET", "/openapi.json"] = _fixed(_encode(openapi(routes)), "application/json")
    app = Litestar(
        [
            HTTPRouteHandler(path, http_method=method, status_code=200)(handler)  # type: ignore[arg-type]
            for (method, path), handler in handlers.items()
        ],
        exception_handlers={Exception: _failure},
        request_max_body_size=m.MAX_BODY_BYTES,
        openapi_config=None,
        logging_config=None,
    )
    return Guard(app, service.settings, service.metrics, [path for _, path in handlers])


def _json(content: Any, status: int = 200) -> Response:
    return Response(_encode(content), status_code=status, media_type="application/json")


def _json_handler(route: Route) -> Handler:
    decode = msgspec.json.Decoder(route.takes).decode

    async def handle(request: Request) -> Response:
        try:
            if route.takes is None:
                asked = None
            elif route.method == "GET":
                given = {name: value for name, value in request.query_params.items() if value or name == "q"}
                asked = msgspec.convert(given, route.takes, strict=False, str_keys=True)
            else:
                asked = decode(await request.body() or b"{}")
        except msgspec.ValidationError as error:
            kind = LimitError if "length <=" in str(error) else InputError
            raise kind(f"{error}. /openapi.json describes {route.path}.") from error
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise InputError(f"The body must be one JSON object in UTF-8 ({error}).") from error
        return _json(await route.handle(asked))

    return handle


def _fixed(content: str | bytes, media_type: str) -> Handler:
    async def handle(request: Request) -> Response:
        return Response(content, media_type=media_type)

    return handle


def _plain_handlers(service: Service, searcher: Searcher | None) -> dict[str, Handler]:
    templates, engine = Templates(), searcher.engine.name if searcher else None

    async def health(request: Request) -> Response:
        # Degraded is still 200: pages are being served, and a restart would not help.
        problems = service.problems()
        report = m.Health("degraded" if problems else "ok", problems or None, service.models.status(), engine)
        return _json(report if request.scope.get("authorised") else m.Health(report.status))

    async def metrics(request: Request) -> Response:
        content = generate_latest(service.metrics.registry)
        return Response(content, headers={"content-type": CONTENT_TYPE_LATEST})

    async def page(request: Request) -> Response:
        html = templates.render(
            "search.html",
            query=request.query_params.get("q", "")[:MAX_QUERY_CHARS],
            engine=engine,
            model=service.models.status(),
            has_profile=service.person is not None,
            strength=service.person.profile.strength if service.person else 1,
            simulated=service.settings.simulated,
            examples=service.settings.examples,
        )
        return Response(html, media_type="text/html", headers=PAGE_HEADERS)

    async def description(request: Request) -> Response:
        xml = templates.render(
            "opensearch.xml", base=f"{request.scope['scheme']}://{request.headers['host']}"
        )
        return Response(xml, media_type="application/opensearchdescription+xml")

    fixed = {path: _fixed(read_file(path), media_type) for path, media_type in FILES.items()}
    return {"/health": health, "/metrics": metrics, "/": page, "/opensearch.xml": description, **fixed}


def _failure(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        message = (
            TOO_LARGE if error.status_code == 413 else f"{error.detail}. /openapi.json lists the routes."
        )
        return _json(m.Failure(message), error.status_code)
    for kind, status in STATUSES.items():
        if isinstance(error, kind):
            return _json(m.Failure(str(error)), status)
    logging.getLogger("clickwise").error("%s failed.", request.scope["path"], exc_info=error)
    return _json(m.Failure("This is a fault in clickwise. The service's log has the details."), 500)

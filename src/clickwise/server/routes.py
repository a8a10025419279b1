"""The JSON routes, listed once for both the application and its OpenAPI description."""

from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

import msgspec

from clickwise import __version__
from clickwise.data.store_format import NotDisplayedError, StoreError, StoreFullError, UnknownPageError
from clickwise.engines.base import EngineError, EngineTimeoutError
from clickwise.errors import ClickwiseError, InputError, LimitError
from clickwise.server import messages as m
from clickwise.server.models import ModelRefusedError
from clickwise.server.searching import Searcher
from clickwise.server.service import Service


class NoEngineError(ClickwiseError):
    """The service was started without an engine."""


# The first that matches an error gives its status.
STATUSES: dict[type[Exception], int] = {
    UnknownPageError: 404, NoEngineError: 404, NotDisplayedError: 409, ModelRefusedError: 409,
    LimitError: 413, InputError: 400, StoreFullError: 507, StoreError: 503, EngineTimeoutError: 504,
    EngineError: 502, OSError: 503, ClickwiseError: 500,
}  # fmt: skip


class Route(NamedTuple):
    method: str
    path: str
    takes: Any
    gives: Any
    handle: Callable[[Any], Awaitable[Any]]
    summary: str


def json_routes(service: Service, searcher: Searcher | None) -> list[Route]:
    models = service.models

    async def search(request: m.SearchRequest) -> m.SearchReply:
        if searcher is None:
            raise NoEngineError("This service has no engine. Start it with --engine URL_OR_FOLDER.")
        return await searcher.search(request)

    async def erase(request: m.EraseRequest) -> dict[str, Any]:
        if searcher:
            searcher.forget()
        return await service.erase(request)

    async def model(_: None) -> m.ModelStatus:
        return models.status()

    return [
        Route("POST", "/rerank", m.RerankRequest, m.RerankReply, service.rerank,
              "Re-rank your engine's results, and log the page."),
        Route("POST", "/impression", m.ImpressionRequest, m.Recorded, service.impression,
              "Say what a page really displayed."),
        Route("POST", "/click", m.ClickRequest, m.Recorded, service.click,
              "Log a click. Succeeds once it is on disk, and may be repeated."),
        Route("POST", "/vote", m.VoteRequest, m.Recorded, service.vote, "Like or dislike a result."),
        Route("GET", "/search", m.SearchRequest, m.SearchReply, search,
              "Search the engine, re-rank its results, and log the page."),
        Route("GET", "/model", None, m.ModelStatus, model, "The model in use."),
        Route("POST", "/model/reload", m.ReloadRequest, m.ModelStatus,
              lambda asked: models.reload(asked.force), "Take up the watched model file now."),
        Route("POST", "/model/rollback", None, m.ModelStatus, lambda _: models.roll_back(),
              "Go back to the model that was served before."),
        Route("POST", "/erase", m.EraseRequest, dict[str, Any], erase,
              "Erase a user from the store and from the models."),
    ]  # fmt: skip


def openapi(routes: list[Route]) -> dict[str, Any]:
    types = [m.Health, m.Failure, *(kind for route in routes for kind in (route.takes, route.gives) if kind)]
    references, schemas = msgspec.json.schema_components(types, ref_template="#/components/schemas/{name}")
    content = {
        kind: {"application/json": {"schema": ref}} for kind, ref in zip(types, references, strict=True)
    }

    def operation(path: str, summary: str, reply: dict[str, Any]) -> dict[str, Any]:
        failure = {"description": "A refusal or a failure.", "content": content[m.Failure]}
        responses = {"200": {"description": "Done.", "content": reply}, "default": failure}
        return {"operationId": path[1:].replace("/", "_"), "summary": summary, "responses": responses}

    paths = {
        "/health": {"get": operation("/health", "Whether all is well, and what is not.", content[m.Health])},
        "/metrics": {"get": operation("/metrics", "Prometheus metrics.", {"text/plain": {}})},
    }
    for route in routes:
        described = operation(route.path, route.summary, content[route.gives])
        if route.takes and route.method == "GET":
            schema = schemas[route.takes.__name__]
            described["parameters"] = [
                {"name": name, "in": "query", "required": name in schema["required"], "schema": value}
                for name, value in schema["properties"].items()
            ]
        elif route.takes:
            described["requestBody"] = {"required": True, "content": content[route.takes]}
        paths[route.path] = {route.method.lower(): described}
    return {
        "openapi": "3.1.0",
        "info": {"title": "clickwise", "version": __version__},
        "paths": paths,
        "security": [{}, {"token": []}],
        "components": {
            "schemas": schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }

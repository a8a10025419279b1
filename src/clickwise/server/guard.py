"""Who may ask: the checks of Host, Origin, token and size that stand before every route."""

import base64
import binascii
import hmac
import time
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import msgspec

from clickwise.engines.base import is_loopback
from clickwise.server.messages import MAX_BODY_BYTES, Failure
from clickwise.server.metrics import Metrics
from clickwise.server.settings import Settings, origin_of

Headers = list[tuple[bytes, bytes]]
Asgi = Callable[[Any, Any, Any], Awaitable[None]]

EVENT_ROUTES = ("/click", "/impression")
"""All that an allowed origin may call. Their replies tell nothing, and a page's id cannot be guessed."""
SCRIPT = "/clickwise.js"
TOO_LARGE = f"The body is over the limit of {MAX_BODY_BYTES:,} bytes. Send fewer or shorter candidates."

_ALWAYS = [(b"x-content-type-options", b"nosniff"), (b"cache-control", b"no-store")]
_PREFLIGHT = [(b"access-control-allow-headers", b"content-type"), (b"access-control-max-age", b"7200")]
_ASK_FOR_TOKEN = [(b"www-authenticate", b'Basic realm="clickwise: the password is the token"')]


class Guard:
    """ASGI middleware. It also counts and times the requests."""

    def __init__(self, app: Asgi, settings: Settings, metrics: Metrics, routes: Collection[str]) -> None:
        self._app, self._metrics, self._routes = app, metrics, frozenset(routes)
        self._token = settings.token and settings.token.encode()
        self._hosts = {host.lower() for host in settings.allow_hosts}
        self._origins = {origin_of(origin) for origin in settings.allow_origins}

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, path = time.perf_counter(), scope["path"]
        route = path if path in self._routes else "other"
        headers = {name: value.decode("latin-1") for name, value in scope["headers"]}
        invited = path in EVENT_ROUTES and headers.get(b"origin", "") in self._origins
        extra = _ALWAYS
        if invited:
            extra = [*extra, (b"access-control-allow-origin", headers[b"origin"].encode("latin-1"))]

        async def send_counted(message: Any) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *extra]
                self._metrics.requests.labels(route, message["status"]).inc()
                self._metrics.seconds.labels(route).observe(time.perf_counter() - started)
            await send(message)

        scope["authorised"] = self._has_token(headers.get(b"authorization", ""))
        refusal = self._refusal(scope, headers, invited)
        if refusal:
            status, message = refusal
            body = msgspec.json.encode(Failure(message))
            return await _answer(send_counted, status, _ASK_FOR_TOKEN if status == 401 else [], body)
        if invited and scope["method"] == "OPTIONS":
            return await _answer(send_counted, 200, _PREFLIGHT, b"{}")
        return await self._app(scope, receive, send_counted)

    def _refusal(self, scope: Any, headers: dict[bytes, str], invited: bool) -> tuple[int, str] | None:
        host, path = headers.get(b"host", ""), scope["path"]
        if not self._knows_host(host):
            return 403, "This host name is not allowed. Use localhost, or add --allow-host NAME and a token."
        if not invited and path != SCRIPT:
            if _from_another_site(headers, host) and not _opens_the_page(scope, headers):
                return 403, "Other sites cannot call this. To send clicks from yours, add --allow-origin URL."
            if not scope["authorised"] and path != "/health":
                return 401, "Send the service's token in the header `Authorization: Bearer TOKEN`."
        if int(headers.get(b"content-length", 0)) > MAX_BODY_BYTES:
            return 413, TOO_LARGE
        return None

    def _knows_host(self, host: str) -> bool:
        # A site can point its own name at this machine (DNS rebinding), but it cannot know a token.
        if self._token and not self._hosts:
            return True
        try:
            name = urlsplit(f"//{host}").hostname or ""
        except ValueError:
            return False
        return name in ("127.0.0.1", *self._hosts) or is_loopback(name)

    def _has_token(self, authorization: str) -> bool:
        if not self._token:
            return True
        scheme, _, value = authorization.partition(" ")
        given = value.strip().encode("latin-1")
        if scheme.lower() == "basic":
            with suppress(binascii.Error):
                given = base64.b64decode(given).partition(b":")[2]
        return hmac.compare_digest(given, self._token)


def _from_another_site(headers: dict[bytes, str], host: str) -> bool:
    site = headers.get(b"sec-fetch-site")
    if site is not None and site not in ("same-origin", "none"):
        return True
    # Browsers send Sec-Fetch-Site only to HTTPS and loopback addresses.
    source = headers.get(b"origin") or (site is None and headers.get(b"referer"))
    return bool(source) and origin_of(str(source)) not in (
        f"http://{host.lower()}",
        f"https://{host.lower()}",
    )


def _opens_the_page(scope: Any, headers: dict[bytes, str]) -> bool:
    """Any site may link to the search page; it cannot frame it or read it."""
    return (
        scope["path"] == "/"
        and headers.get(b"sec-fetch-dest", "document") == "document"
        and (scope["method"] == "GET" and b"origin" not in headers)
    )


async def _answer(send: Any, status: int, headers: Headers, body: bytes) -> None:
    headers = [*headers, (b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})

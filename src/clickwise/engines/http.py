"""Talking JSON to an engine: one deadline a call, bounded replies, and errors that name the fix."""

import os
import re
import ssl
import time
from http.cookiejar import CookieJar, DefaultCookiePolicy
from pathlib import Path
from typing import Any

import httpx
import orjson

from clickwise.engines.base import EngineError, EngineTimeoutError, EngineUnavailableError, is_loopback
from clickwise.errors import InputError

AUTH_VARIABLE = "CLICKWISE_ENGINE_AUTH"
MAX_REPLY_BYTES = 100_000_000
# A URL that has been through `pathlib` has lost one of its slashes.
_URL = re.compile(r"(?:(\w+)\+)?(https?)://?(.*)", re.I | re.S)


class EngineRefusalError(EngineError):
    """The engine answered with a status that says the request was at fault."""

    def __init__(self, message: str, status: int, reason: str) -> None:
        super().__init__(message)
        self.status, self.reason = status, reason


def is_engine_url(source: object) -> bool:
    return isinstance(source, str | Path) and _URL.match(str(source)) is not None


def parse_url(target: str | Path) -> tuple[str | None, httpx.URL]:
    """The kind of engine that a prefix such as `solr+` names, and the URL after it."""
    match = _URL.match(str(target).strip())
    try:
        url = httpx.URL(f"{match[2]}://{match[3]}" if match else "")
    except httpx.InvalidURL:
        url = httpx.URL("")
    # The URL is not repeated in these messages, since it may hold a password.
    if not match or not url.host or (url.port or 0) > 65535 or "@" in url.path:
        raise InputError(
            "The engine's URL is not valid. Write it as http://host:9200/index, "
            f"and put a password with special characters in {AUTH_VARIABLE}."
        )
    if url.query or url.fragment:
        raise InputError(
            "The engine's URL must end with its path. Put parameters under `params` in its config."
        )
    return match[1] and match[1].lower(), url


class Connection:
    """Follows no redirect and keeps no cookie. Threads may share it."""

    def __init__(self, url: httpx.URL, timeout: float, ca_file: str | None = None) -> None:
        if not 0 < timeout <= 3600:
            raise InputError(f"An engine's time-out must be between 0 and 3,600 seconds, not {timeout}.")
        self.timeout = timeout
        self.location = str(url.copy_with(username=None, password=None)).rstrip("/")
        self.is_elasticsearch = False
        headers = {"User-Agent": "clickwise", "Accept": "application/json"}
        auth = (url.username, url.password) if url.username else None
        if not auth and (secret := os.environ.get(AUTH_VARIABLE, "").strip()):
            if re.fullmatch(r"(?i:ApiKey|Bearer|Basic) [!-~]+", secret):
                headers["Authorization"] = secret
            elif ":" in secret:
                auth = (secret.partition(":")[0], secret.partition(":")[2])
            else:
                raise InputError(f"{AUTH_VARIABLE} must be `user:password`, `ApiKey KEY` or `Bearer TOKEN`.")
        try:
            verify = ssl.create_default_context(cafile=ca_file) if ca_file else True
        except OSError as error:
            raise InputError(f"The certificate in {ca_file} cannot be used: {error}") from error
        self._client = httpx.Client(
            auth=auth,
            headers=headers,
            verify=verify,
            cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
            # A query for an engine on this computer must not travel through a proxy.
            transport=httpx.HTTPTransport(verify=verify) if is_loopback(url.host) else None,
        )

    def deadline(self) -> float:
        return time.monotonic() + self.timeout

    def call(self, method: str, url: str, *, deadline: float | None = None, **request: Any) -> dict[str, Any]:
        deadline = deadline or self.deadline()
        body = bytearray()
        try:
            with self._client.stream(
                method, url, timeout=max(deadline - time.monotonic(), 1e-3), **request
            ) as reply:
                for chunk in reply.iter_bytes():
                    body += chunk
                    if time.monotonic() > deadline:
                        raise httpx.ReadTimeout("The reply came too slowly.")
                    if len(body) > MAX_REPLY_BYTES:
                        raise EngineError(
                            f"{self.location} sent more than {MAX_REPLY_BYTES // 10**6} MB at once."
                        )
        except httpx.TimeoutException as error:
            raise EngineTimeoutError(f"{self.location} did not answer within {self.timeout:g} s.") from error
        except httpx.HTTPError as error:
            fix = "Check that it is running, and its host, port and scheme (http or https)."
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                fix = "If its certificate is self-signed, name its file under `ca_file` in the config."
            raise EngineUnavailableError(
                f"Cannot reach {self.location}: {str(error).rstrip('.')}. {fix}"
            ) from error
        self.is_elasticsearch = self.is_elasticsearch or "x-elastic-product" in reply.headers
        return self._answer(reply.status_code, body)

    def _answer(self, status: int, body: bytearray) -> dict[str, Any]:
        try:
            answer = orjson.loads(body)
        except orjson.JSONDecodeError:
            answer = None
        if status == 200 and isinstance(answer, dict):
            return answer
        if status == 200:
            raise EngineError(
                f"{self.location} did not answer with a JSON object. Is this the engine's own URL?"
            )
        reason = _reason(answer)
        message = f"{self.location} answered {status}" + (f": {reason}." if reason else ".")
        if status == 429 or status >= 500:
            raise EngineUnavailableError(f"{message} It is overloaded, failing, or limiting requests.")
        if status in (401, 403):
            message += (
                f" Put credentials that may search in {AUTH_VARIABLE}: `user:password` or `ApiKey KEY`."
            )
        elif 300 <= status < 400:
            message += " Redirects are not followed: give the URL that it leads to."
        raise EngineRefusalError(message, status, reason)

    def close(self) -> None:
        self._client.close()


def _reason(answer: Any) -> str:
    error = answer.get("error") if isinstance(answer, dict) else None
    if isinstance(error, dict):
        causes = error.get("root_cause")
        error = causes[0] if isinstance(causes, list) and causes and isinstance(causes[0], dict) else error
        error = error.get("reason") or error.get("msg") or error.get("type")
    return one_line(error or "").rstrip(".")


def one_line(text: object) -> str:
    """An engine's words, short and safe to print."""
    return " ".join("".join(char if char.isprintable() else " " for char in str(text)[:300]).split())

"""The search page's files."""

from importlib.resources import files
from typing import Any

from jinja2 import Environment

from clickwise.server.guard import SCRIPT

# Nothing is loaded from elsewhere, no inline script runs, and results' sites never learn the query.
PAGE_HEADERS = {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "referrer-policy": "same-origin",
    "cross-origin-opener-policy": "same-origin",
    "x-dns-prefetch-control": "off",
}
FILES = {
    SCRIPT: "text/javascript",
    "/search.js": "text/javascript",
    "/results.js": "text/javascript",
    "/search.css": "text/css",
    "/icon.svg": "image/svg+xml",
}


def read_file(name: str) -> str:
    return (files("clickwise.server") / "static" / name.lstrip("/")).read_text(encoding="utf-8")


class Templates:
    def __init__(self) -> None:
        environment = Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
        self._templates = {
            name: environment.from_string(read_file(name)) for name in ("search.html", "opensearch.xml")
        }

    def render(self, name: str, **values: Any) -> str:
        return self._templates[name].render(values)

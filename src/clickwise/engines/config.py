"""What a URL cannot say about an engine."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from clickwise.errors import InputError, check_choice

USUAL_FIELDS = {
    "doc": (),
    "title": ("title", "name", "headline"),
    "text": ("text", "body", "content", "description", "abstract", "summary", "overview"),
    "url": ("url", "link"),
    "published": ("published", "published_at", "date", "created_at", "timestamp", "@timestamp"),
    "language": ("language", "lang"),
}
_TYPES = {"template": dict, "fields": dict, "params": dict, "ca_file": str, "pages": int}


@dataclass(frozen=True)
class EngineConfig:
    template: Mapping[str, Any] | None = None
    """OpenSearch and Elasticsearch: the body of a search, with `{{query}}` where the query goes."""
    fields: Mapping[str, str] = field(default_factory=dict)
    """Our name for a field to the index's own."""
    params: Mapping[str, Any] = field(default_factory=dict)
    """Sent with every search."""
    ca_file: str | None = None
    pages: int = 3
    """SearXNG: how many of its pages one search may ask for."""

    def names_of(self, ours: str) -> tuple[str, ...]:
        return (self.fields[ours],) if ours in self.fields else USUAL_FIELDS[ours]


def read_config(config: str | Path | Mapping[str, Any] | None) -> EngineConfig:
    """From a JSON file or its content. A bare search body is taken as the template."""
    settings: Any = config or {}
    if isinstance(config, str | Path):
        try:
            settings = json.loads(Path(config).read_bytes())
        except (OSError, ValueError, RecursionError) as error:
            raise InputError(
                f'Cannot read {config} as JSON: {error}. In a template, write "{{{{query}}}}" in quotes.'
            ) from error
    if not isinstance(settings, Mapping):
        raise InputError(f"An engine's config must be a JSON object, with any of: {', '.join(_TYPES)}.")
    if "query" in settings:
        settings = {"template": dict(settings)}
    for name, value in settings.items():
        kind = _TYPES[check_choice("engine setting", name, _TYPES)]
        if not isinstance(value, kind):
            raise InputError(f"The engine setting `{name}` must be a JSON {_JSON_NAMES[kind]}.")
    for ours, theirs in settings.get("fields", {}).items():
        if check_choice("field", ours, USUAL_FIELDS) and not (isinstance(theirs, str) and theirs):
            raise InputError(f"`fields` must give the index's own name for {ours}.")
    if not 1 <= settings.get("pages", 1) <= 20:
        raise InputError("The engine setting `pages` must be from 1 to 20.")
    return EngineConfig(**settings)


def with_columns(
    config: str | Path | None, columns: Mapping[str, str]
) -> str | Path | Mapping[str, Any] | None:
    """The config with `--column` among its `fields`. A log's columns, such as `page`, are passed over."""
    if not columns:
        return config
    from clickwise.data.columns import stated_names

    settings = {name: value for name, value in asdict(read_config(config)).items() if value is not None}
    fields = {ours: own for ours, own in columns.items() if ours == "language"}
    fields |= stated_names({ours: own for ours, own in columns.items() if ours not in fields})
    return settings | {
        "fields": settings["fields"] | {n: own for n, own in fields.items() if n in USUAL_FIELDS}
    }


_JSON_NAMES = {dict: "object", str: "string", int: "whole number"}

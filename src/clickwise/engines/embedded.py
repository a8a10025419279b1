"""The engine that needs no server: an index made by `clickwise index`."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

from clickwise.engines.base import Engine, EngineError, Filters, Hit, Results, as_time
from clickwise.engines.config import USUAL_FIELDS
from clickwise.errors import InputError
from clickwise.text.index import MANIFEST, Match, SearchIndex


class EmbeddedEngine(Engine):
    name = "embedded"

    def __init__(self, folder: str | Path, names: Mapping[str, str] | None = None) -> None:
        self._index = SearchIndex(folder)
        self._hit = partial(_hit, names or {})
        self.location = str(folder)

    def probe(self) -> None:
        self.search("probe", limit=1)

    def _search(self, query: str, limit: int, filters: Filters) -> Results:
        try:
            unfiltered = filters.language is not None and not self._index.knows_languages()
            language = None if unfiltered else filters.language
            matches, total = self._index.search(query, limit, since=filters.since, language=language)
        except (InputError, OSError) as error:
            raise EngineError(str(error)) from error
        warnings = ("The language filter was not applied: the documents have no `language` column.",)
        return Results(tuple(map(self._hit, matches)), total, warnings=warnings if unfiltered else ())


def index_in(folder: Path) -> Path:
    """The one index that a folder is, or holds."""
    found = [each.parent for each in sorted([*folder.glob(MANIFEST), *folder.glob(f"*/{MANIFEST}")])]
    if len(found) == 1:
        return found[0]
    here = (
        f"There are several indexes here ({', '.join(map(str, found))})"
        if found
        else "There is no index here"
    )
    raise InputError(
        f"{here}. Say where to search: --engine with a folder from `clickwise index`, or an engine's URL."
    )


def _hit(names: Mapping[str, str], match: Match) -> Hit:
    fields = dict(match.document)
    # An index that was built with the same `--column` has our names already.
    for ours, own in names.items():
        if fields.get(own) is not None:
            fields[ours] = str(fields[own] if own in USUAL_FIELDS else fields.pop(own))
    return Hit(
        doc=fields.pop("doc"),
        title=fields.pop("title", ""),
        passage=match.snippet,
        text=fields.pop("text", ""),
        url=fields.pop("url", None),
        published=as_time(fields.pop("published", None)),
        score=match.score,
        fields=fields,
    )

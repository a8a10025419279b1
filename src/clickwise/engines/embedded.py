"""The engine that needs no server: an index made by `clickwise index`."""

from pathlib import Path

from clickwise.engines.base import Engine, EngineError, Filters, Hit, Results, as_time
from clickwise.errors import InputError
from clickwise.text.index import Match, SearchIndex


class EmbeddedEngine(Engine):
    name = "embedded"

    def __init__(self, folder: str | Path) -> None:
        self._index = SearchIndex(folder)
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
        return Results(tuple(map(_hit, matches)), total, warnings=warnings if unfiltered else ())


def _hit(match: Match) -> Hit:
    fields = dict(match.document)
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

"""The rankers' names, apart from their code so that `--help` can list them quickly."""

from collections.abc import Iterable

from clickwise.errors import InputError

TEMPORAL_NAMES = ("demotion", "time_prior", "query_rate", "time_density")
FEATURE_RANKERS = ("aspects", "jrfl", "ranksvm", "lambdamart", "ensemble", "gbrank")
RANKER_NAMES = ("auto", "engine", *FEATURE_RANKERS, "judgments", *TEMPORAL_NAMES)
RELEVANCE, FRESHNESS, PERSONAL = "relevance", "freshness", "personal"


def parse_aspects(given: Iterable[str] | None) -> dict[str, list[str]]:
    """Read flags such as `authority=pagerank,source`."""
    aspects: dict[str, list[str]] = {}
    for text in given or ():
        name, _, listed = text.partition("=")
        fields = [field.strip() for field in listed.split(",") if field.strip()]
        if not name.strip() or not fields:
            raise InputError(f"--aspect takes NAME=FIELD,FIELD, such as authority=source, not {text!r}.")
        aspects.setdefault(name.strip(), []).extend(fields)
    return aspects

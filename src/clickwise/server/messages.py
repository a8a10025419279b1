"""What each route takes and returns. These classes both check requests and make up the OpenAPI schema."""

from functools import lru_cache
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, defstruct

from clickwise.engines.base import MAX_QUERY_CHARS

MAX_BODY_BYTES = 16_000_000
MAX_CANDIDATES = 2_000
MAX_ID_CHARS = 8_192

Id = Annotated[str, Meta(min_length=1, max_length=MAX_ID_CHARS)] | int
Name = Annotated[str, Meta(max_length=256)]
Query = Annotated[str, Meta(max_length=MAX_QUERY_CHARS)]
PageId = Annotated[str, Meta(max_length=100, description="The `page` that /rerank or /search returned.")]
Count = Annotated[int, Meta(ge=0, le=100_000)]
Strength = Annotated[float, Meta(ge=0, le=2, description="0 turns the aspect off, 1 is as learned.")]

_CANDIDATE = {
    "description": "In the engine's order. Each is an id, or an object with `doc` and optionally `score`, "
    "`pinned`, `title`, `text`, `url`, `published` and any other fields of the document.",
    "examples": [[{"doc": "d1", "score": 7.2}, {"doc": "d2", "score": 6.9, "title": "Steel kettle"}]],
}


class Asking(Struct, kw_only=True):
    """What /rerank and /search have in common."""

    user: Name | int | None = None
    session: Name | int | None = None
    offset: Annotated[Count, Meta(description="How many results come before the first one displayed.")] = 0
    continues: Annotated[PageId, Meta(description="An earlier page whose ranking to keep.")] | None = None
    freshness: Strength = 1.0
    personal: Strength | None = None

    @property
    def is_as_learned(self) -> bool:
        return self.freshness == 1 and self.personal in (None, 1)


class RerankRequest(Asking, kw_only=True):
    query: Query | None = None
    candidates: Annotated[list[Any], Meta(max_length=MAX_CANDIDATES, extra_json_schema=_CANDIDATE)]
    shown: Annotated[Count, Meta(description="How many results the site displays.")] | None = None
    sort: Annotated[Name, Meta(description="A sort that the user chose. It is never changed.")] | None = None
    context: Annotated[dict[Name, Name | int | bool | None], Meta(max_length=16)] | None = None


class SearchRequest(Asking, kw_only=True):
    q: Query
    limit: Annotated[int, Meta(ge=1, le=100)] = 10
    language: Name | None = None
    time_range: Literal["day", "week", "month", "year"] | None = None
    reuse: Annotated[bool, Meta(description="Take the engine's last answer if it is recent.")] = False


class ImpressionRequest(Struct):
    page: PageId
    docs: Annotated[
        list[Id], Meta(max_length=MAX_CANDIDATES, description="All that it displayed, top first.")
    ]
    offset: Count | None = None


class ClickRequest(Struct):
    page: PageId
    doc: Id
    dwell: Annotated[float, Meta(ge=0, le=31_536_000, description="Seconds on the result.")] | None = None
    conversion: bool = False


class VoteRequest(Struct):
    page: PageId
    doc: Id
    vote: Literal[-1, 0, 1]


class ReloadRequest(Struct):
    force: Annotated[bool, Meta(description="Take the file up even if it did not win its check.")] = False


class EraseRequest(Struct):
    user: Name | int


class Result(Struct, gc=False):
    doc: str
    rank: int
    score: float
    why: Annotated[dict[str, float], Meta(description="Each aspect's part of the score.")]
    engine_rank: int


@lru_cache(64)
def why_type(aspects: tuple[str, ...]) -> Any:
    """A struct that is encoded as `{aspect: part}`, and is several times quicker to make than that dict."""
    names = {f"part{number}": aspect for number, aspect in enumerate(aspects)}
    return defstruct("Why", list(names), rename=names, gc=False)


class Reply(Struct, kw_only=True):
    page: str
    model: Annotated[str, Meta(description="The version that ranked this page, or `engine`.")]
    fallback: Annotated[bool, Meta(description="Ranking failed, so this is the engine's order.")]
    experiment: str | None
    warnings: list[str]


class RerankReply(Reply):
    results: list[Result]


class Link(Struct):
    doc: str
    title: str
    url: Annotated[str | None, Meta(description="Always http or https.")]


class Found(Link):
    rank: int
    engine_rank: int
    score: float
    why: dict[str, float]
    reason: Annotated[str, Meta(description="Why it suits this person, where a profile says.")]
    snippet: str
    text: Annotated[str, Meta(description="The start of a document that has no link.")]
    published: str | None
    pinned: bool
    vote: int


class SearchReply(Reply):
    query: str
    results: list[Found]
    engine_order: Annotated[list[Link], Meta(description="What the engine would have put on this page.")]
    total: int | None
    more: bool
    partial: bool
    time: Annotated[float, Meta(description="The service's clock, in Unix seconds.")]


class Recorded(Struct):
    ok: bool = True
    duplicate: bool = False


class ModelStatus(Struct):
    version: str
    ranker: str
    aspects: list[str]
    earlier: Annotated[list[str], Meta(description="The versions to roll back to, latest first.")]
    note: Annotated[str | None, Meta(description="Why the watched file is not the model in use.")]


class Health(Struct, omit_defaults=True):
    status: Literal["ok", "degraded"]
    problems: dict[str, str] | None = None
    model: ModelStatus | None = None
    engine: str | None = None


class Failure(Struct):
    error: Annotated[str, Meta(description="The cause and the fix.")]

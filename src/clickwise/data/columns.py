"""Which of a source's columns is which of ours: `--column`, letter case, usual names and nested fields."""

import difflib
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

import polars as pl

from clickwise.data import nested
from clickwise.data.options import ReadOptions
from clickwise.errors import InputError

UNMAPPED = "-"
_OF_RESULTS = ("doc", "position", "click", "dwell", "conversion", "pinned", "score", "engine_rank")
# A context column stands beside these in the judgments.
_IN_JUDGMENTS = (
    *("key", "relevance", "low", "high", "grade", "impressions", "clicks"),
    *("satisfaction", "examinations", "id", "label", "rank"),
)
_SAMPLE, _MOST_PAGE_NUMBERS = 100_000, 200

# Our name, then what other tools call it.
LOG_NAMES = {
    "page": "page_id search_id query_id serp_id srch_id request_id ranking_id list_id",
    "query": "user_query search_term search_query query_text keywords keyword q event_params.search_term",
    "doc": "doc_id document document_id item item_id product product_id object_id result_id sku "
    "items.item_id event_attributes.object.object_id",
    "position": "rank pos ordinal slot result_position result_rank positions items.item_list_index "
    "event_attributes.position.ordinal",
    "click": "clicked clicks is_click is_clicked was_clicked click_bool click_count",
    "docs": "results doc_ids result_ids documents hits hit_ids item_ids product_ids items "
    "object_ids query_response_hit_ids",
    "clicked_docs": "clicked_doc clicked_doc_id clicked_ids clicked_doc_ids clicked_items clicked_results",
    "clicked_positions": "clicked_position click_positions click_position clicked_ranks",
    "impressions": "impression_count",
    "searches": "",
    "event": "event_name event_type action action_name",
    "time": "timestamp event_timestamp event_time query_time date_time datetime ts date",
    "user": "user_id client_id visitor_id user_pseudo_id anonymous_id user_token",
    "session": "session_id event_params.ga_session_id",
    "score": "scores",
    "dwell": "dwell_time dwell_seconds",
    "dwell_ms": "dwell_time_ms dwell_millis",
    "conversion": "converted conversions purchased",
    "randomized": "randomised random_bool",
    "engine_rank": "",
    "pinned": "is_pinned sponsored is_sponsored promoted is_ad",
    "sort": "sort_by order_by",
    "user_agent": "http_user_agent ua",
    "robot": "is_bot is_robot bot",
    "application": "",
    "page_number": "page_num page_no result_page results_page",
    "offset": "",
    "page_weight": "",
    **dict.fromkeys(["title", "text", "url"], ""),
    "published": "published_at publish_date",
}
_DOC = {"doc": LOG_NAMES["doc"]}
_OF_PAGE = {"query": LOG_NAMES["query"] + " query_id qid topic", "page": "page_id"}
SIDE_NAMES = {
    "documents": {
        "doc": _DOC["doc"] + " id",
        **{n: LOG_NAMES[n] for n in ("title", "text", "url", "published")},
    },
    "history": {"user": LOG_NAMES["user"], **_DOC, "time": LOG_NAMES["time"]},
    "labels": {
        **_OF_PAGE,
        "doc": _DOC["doc"] + " corpus_id",
        "label": "rating grade judgment relevance",
        "user": LOG_NAMES["user"],
    },
    "run": {**_OF_PAGE, **_DOC, "rank": "", "score": "", "rerank_score": "", "position": "", "user": ""},
}
ALL_NAMES = {name for names in (LOG_NAMES, *SIDE_NAMES.values()) for name in names}


def plain(name: str) -> str:
    """A column's name without regard to case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_\-\ufeff]+", "", name).casefold()


@dataclass(frozen=True)
class Naming:
    """The names that one kind of table may have, and what the user said of them."""

    usual: Mapping[str, str]
    stated: Mapping[str, str]
    extra: tuple[str, ...] = ()
    """Columns that the user asked for by their own names."""

    @classmethod
    def of(cls, usual: Mapping[str, str], reading: ReadOptions) -> "Naming":
        extra = (*reading.get("context", ()), *filter(None, [reading.get("layout")]))
        for name in extra:
            _check_describes_pages(name, name in reading.get("context", ()))
        return cls(usual, stated_names(reading.get("columns") or {}, extra), extra)

    def paths(self, ours: str) -> list[str]:
        """Where the user says that a column is. Commas part the alternatives."""
        own = self.stated.get(ours, UNMAPPED)
        return [] if own == UNMAPPED else list(dict.fromkeys([own, *map(str.strip, own.split(","))]))

    def unmapped(self, origin: Mapping[str, str]) -> frozenset[str]:
        """The stated names that were not found where they were said to be. `origin` is from `rename`."""
        said = {ours: {*map(plain, paths)} for ours in self.stated if (paths := self.paths(ours))}
        return frozenset(ours for ours, paths in said.items() if plain(origin.get(ours, "")) not in paths)

    def known(self) -> set[str]:
        """Every name that marks a row as the header."""
        names = [*self.usual, *" ".join(self.usual.values()).split(), *self.extra]
        names += [path for ours in self.stated for path in self.paths(ours)]
        return {plain(spelling) for name in names for spelling in (name, name.partition(".")[0])}

    def resolve(self, frame: pl.DataFrame, place: str) -> dict[str, tuple[str, pl.Series]]:
        """Our name to the source's name and its values."""
        finder = _Finder(frame, place)
        found: dict[str, tuple[str, pl.Series]] = {}
        for ours in self.stated:
            if hits := finder.all(self.paths(ours)):
                columns = [column for _, column in hits]
                found[ours] = hits[0][0], nested.first_filled(columns)
        taken = {own for own, _ in found.values()}
        left = [n for n in (*self.usual, *self.extra) if n not in found and self.stated.get(n) != UNMAPPED]
        for ours in left:
            hits = finder.all([ours])
            if hits and (ours in self.extra or hits[0][0] not in taken):
                found[ours] = hits[0]
        taken |= {own for ours, (own, _) in found.items() if ours not in self.extra}
        for ours in left:
            if ours not in found:
                hits = [hit for hit in finder.all(self.usual.get(ours, "").split()) if hit[0] not in taken]
                if len(hits) > 1 and ours in ("page", "doc", "position", "click"):
                    raise InputError(
                        f"{place} has no '{ours}' column, and both '{hits[0][0]}' and '{hits[1][0]}' "
                        f"could be it. Choose one, as in --column {ours}={hits[0][0]}."
                    )
                if hits:
                    found[ours] = hits[0]
        if "page" in left and "page" in found and "page_number" in self.usual:
            _check_page_is_an_id(found["page"], finder.all(self.usual["page"].split()), place)
        return found

    def rename(self, frame: pl.DataFrame, place: str) -> tuple[pl.DataFrame, dict[str, str]]:
        """The frame under our names, with its other columns after them, and where each of ours came from."""
        found = self.resolve(frame, place)
        origin = {ours: own for ours, (own, _) in found.items()}
        used = {*origin.values(), *(own.partition(".")[0] for own in origin.values() if own not in frame)}
        columns = {ours: found[ours][1] for ours in (*self.usual, *found) if ours in found}
        for column in frame:
            if column.name not in used:
                name = column.name
                # These names would mean something else, to us or to Polars.
                if name in (*self.usual, *columns, "weight", "*") or name.startswith(("__", "^")):
                    name = free_name(f"input_{name}", [*frame.columns, *columns])
                columns[name] = column
        return pl.DataFrame(columns), origin


def stated_names(columns: Mapping[str, str], extra: Collection[str] = ()) -> dict[str, str]:
    """What `--column` says, with our names as we spell them. A likely slip is an error."""
    stated = {}
    for ours, own in columns.items():
        ours = ours.lower() if ours.lower() in ALL_NAMES else ours
        if ours not in ALL_NAMES and ours not in extra:
            _check_new_name(ours, own)
        stated[ours] = own
    return stated


def under_own_names(table: pl.DataFrame, columns: Mapping[str, str]) -> pl.DataFrame:
    """A table for writing, named so that reading it with the same `--column` gives it back."""
    stated = stated_names(columns, table.columns)
    names = {name: stated.get(name, name) for name in table.columns if stated.get(name) != UNMAPPED}
    if len(set(names.values())) < len(names):
        raise InputError(
            f"--column gives two columns one name: {', '.join(names.values())}. Keep them apart."
        )
    return pl.DataFrame({own: table[name] for name, own in names.items()})


def free_name(name: str, taken: Iterable[str]) -> str:
    taken = set(taken)
    while name in taken:
        name += "_"
    return name


def missing_column(place: str, ours: str, found: Iterable[str], hint: str = "") -> InputError:
    names = [repr(name[:40]) for name in found if not name.startswith("__")]
    listed = ", ".join(names[:25]) + (", ..." if len(names) > 25 else "")
    return InputError(
        f"{place} has no '{ours}' column (found: {listed or 'none'}). "
        f"If it goes by another name, map it with --column {ours}=YOURS.{hint}"
    )


def _check_page_is_an_id(
    page: tuple[str, pl.Series], others: Iterable[tuple[str, pl.Series]], place: str
) -> None:
    """Many exports say `page` for the page's number or address, and have a search id beside it."""
    for name, column in others:
        if name == page[0] or column.dtype.is_nested() or page[1].dtype.is_nested():
            continue
        ours, theirs = (each.head(_SAMPLE).drop_nulls().n_unique() for each in (page[1], column))
        if 0 < ours < theirs <= min(len(column), _SAMPLE) / 2 and ours <= _MOST_PAGE_NUMBERS:
            raise InputError(
                f"{place}: '{page[0]}' has too few values to name each showing of a list, and '{name}' has "
                f"more. Give --column page={name}, with --column page_number={page[0]} if it numbers the "
                f"pages of a search. To use it as it is, give --column page={page[0]}."
            )


def _check_describes_pages(name: str, is_context: bool) -> None:
    flag = "--context" if is_context else "--layout"
    if name in _OF_RESULTS or (is_context and name in ("page", "query")):
        raise InputError(
            f"{flag} takes a column that sets kinds of page apart, such as locale, not '{name}'."
        )
    if name.startswith(("__", "^")) or name in ("*", "weight") or (is_context and name in _IN_JUDGMENTS):
        raise InputError(
            f"clickwise has its own use for the name '{name}'. Give the column another, as in "
            f"--column segment={name} {flag} segment."
        )


def _check_new_name(ours: str, own: str) -> None:
    if own.lower() in ALL_NAMES:
        raise InputError(f"--column takes our name first: write {own.lower()}={ours}, not {ours}={own}.")
    if close := difflib.get_close_matches(ours.lower(), sorted(ALL_NAMES), 1, 0.75):
        raise InputError(f"--column does not know {ours!r}. Did you mean {close[0]}={own}?")


class _Finder:
    def __init__(self, frame: pl.DataFrame, place: str) -> None:
        self.frame, self.place = frame, place
        self.spellings: dict[str, list[str]] = {}
        self.decoded: dict[str, pl.Series] = {}
        for name in frame.columns:
            self.spellings.setdefault(plain(name), []).append(name)

    def all(self, paths: Iterable[str]) -> list[tuple[str, pl.Series]]:
        return list(dict(hit for path in paths if (hit := self.one(path))).items())

    def one(self, path: str) -> tuple[str, pl.Series] | None:
        if name := self.column_name(path):
            return name, self.frame[name]
        top, _, rest = path.partition(".")
        if not rest or not (name := self.column_name(top)):
            return None
        if name not in self.decoded:
            self.decoded[name] = nested.from_json_text(self.frame[name], self.place)
        column = nested.reach(self.decoded[name], rest.split("."))
        return None if column is None else (f"{name}.{rest}", column)

    def column_name(self, name: str) -> str | None:
        spellings = self.spellings.get(plain(name), [])
        if name in spellings:
            return name
        if len(spellings) > 1:
            raise InputError(
                f"{self.place} has both '{spellings[0]}' and '{spellings[1]}'. "
                f"Choose one, as in --column {name}={spellings[0]}."
            )
        return spellings[0] if spellings else None

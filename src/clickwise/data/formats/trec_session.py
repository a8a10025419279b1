"""TREC Session Track XML. A row is an interaction or one click; the results become documents."""

from collections.abc import Iterator
from typing import Any
from xml.etree.ElementTree import Element, ParseError, TreeBuilder

import polars as pl
from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser

from clickwise.data import events
from clickwise.data.files import File
from clickwise.data.formats.batches import packed, table_of
from clickwise.data.ledger import Part
from clickwise.errors import InputError, LimitError

_NAMES = ("event", "page", "session", "topic", "query", "docs", "position", "dwell")
_ID_TAGS = ("clueweb12id", "clueweb09id", "docno", "url")
_MAX_DEPTH = 100


def read_trec_session(file: File) -> Part:
    results: dict[str, tuple[str | None, ...]] = {}
    numbers, frame = table_of(_rows(file, results), _NAMES)
    if frame.is_empty():
        raise InputError(f"{file.name} is XML, but holds no TREC <session> with an <interaction>.")
    schema = dict.fromkeys(["doc", "title", "text", "url"], pl.String)
    documents = pl.DataFrame([(doc, *fields) for doc, fields in results.items()], schema, orient="row")
    return Part(file.name, "trec-session", frame, numbers, "session", standard=True, documents=documents)


def _rows(file: File, results: dict[str, tuple[str | None, ...]]) -> Iterator[tuple]:
    for number, session in enumerate(_sessions(file), 1):
        name = session.get("num", str(number))
        topic = next((element.get("num") for element in session.iterfind("topic")), None)
        for count, interaction in enumerate(session.iterfind("interaction"), 1):
            page, docs, ranks = f"{name}-{count}", [], []
            for result in interaction.iterfind("results/result"):
                doc = next(filter(None, (result.findtext(tag, "").strip() for tag in _ID_TAGS)), "")
                results.setdefault(doc, tuple(map(result.findtext, ("title", "snippet", "url"))))
                docs.append(doc)
                ranks.append(result.get("rank", "").strip())
            yield (
                number,
                events.SEARCH,
                page,
                name,
                topic,
                interaction.findtext("query"),
                packed(docs),
                None,
                None,
            )
            for click in interaction.iterfind("clicked/click"):
                rank = click.findtext("rank", "").strip()
                # A later page of results has ranks from 11, so a rank is looked up rather than trusted.
                place = ranks.index(rank) + 1 if rank in ranks else len(ranks) + 1
                yield number, events.CLICK, page, name, None, None, None, place, _dwell(click)
    results.pop("", None)


def _dwell(click: Element) -> float | None:
    try:
        return round(float(click.get("endtime", "")) - float(click.get("starttime", "")), 6)
    except ValueError:
        return None


class _SessionBuilder(TreeBuilder):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.name, self.depth = name, 0
        self.finished: list[Element] = []

    def start(self, tag: Any, attrs: Any) -> Element:
        self.depth += 1
        if self.depth > _MAX_DEPTH:
            raise LimitError(f"{self.name} nests XML deeper than the limit of {_MAX_DEPTH} levels.")
        return super().start(tag, attrs)

    def end(self, tag: Any) -> Element:
        self.depth -= 1
        element = super().end(tag)
        if tag == "session":
            self.finished.append(element)
        return element


def _sessions(file: File) -> Iterator[Element]:
    builder = _SessionBuilder(file.name)
    parser = DefusedXMLParser(target=builder, encoding="utf-8")
    try:
        for block in file.blocks():
            parser.feed(block)
            for session in builder.finished:
                yield session
                session.clear()
            builder.finished.clear()
        parser.close()
        yield from builder.finished
    except DefusedXmlException as error:
        raise LimitError(
            f"{file.name} declares XML entities, which are not allowed. Remove its DOCTYPE."
        ) from error
    except ParseError as error:
        raise InputError(
            f"{file.name} is not well-formed XML: {error}. Mend it, or export it again."
        ) from error

"""JSON Lines, or one JSON array: as a table, or streamed record by record."""

import codecs
import json
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
import orjson
import polars as pl

from clickwise.data import limits
from clickwise.data.files import File, long_line, reading_errors
from clickwise.data.formats.envelopes import Numbered, is_wrapped, opened
from clickwise.data.ledger import Part
from clickwise.errors import InputError, LimitError

COMMENTS = re.compile(r"(?:\s*(?:#|//|```).*\n)*\s*")
_BETWEEN_RECORDS = re.compile(r"(?:[\s,\[\]]|(?:#|//|```).*\n)*+")
_DECODER = json.JSONDecoder(parse_constant=lambda _: None)
# Escapes are matched whole, so that all but a lone surrogate fall in the group.
_HALF_A_PAIR = re.compile(r"(\\ud[89ab]..\\ud[c-f]..|\\\\)|\\ud[89a-f]..", re.IGNORECASE)


def check_depth(texts: pl.Series, place: str) -> None:
    """Refuse deep nesting before Polars sees it: its parser recurses."""
    busy = texts.filter(texts.str.len_bytes() > 2 * limits.MAX_JSON_DEPTH)
    busy = busy.filter(
        busy.str.count_matches("{", literal=True) + busy.str.count_matches("[", literal=True)
        > limits.MAX_JSON_DEPTH
    )
    for start in range(0, len(busy), 1000):
        brackets = busy.slice(start, 1000).str.replace_all(r'"(?:[^"\\]|\\.)*"|[^\[\]{}"]+', "")
        marks = np.frombuffer(brackets.str.join("").item().encode(), np.uint8) | 0x20
        depth = np.cumsum((marks == ord("{")).view(np.int8) - (marks == ord("}")), dtype=np.int32)
        ends = np.cumsum(brackets.str.len_bytes().to_numpy())
        depth -= np.repeat(np.append(0, depth)[np.append(0, ends[:-1]).astype(int)], brackets.str.len_bytes())
        if depth.max(initial=0) > limits.MAX_JSON_DEPTH:
            raise too_deep(place)


def too_deep(place: str) -> LimitError:
    return LimitError(
        f"{place} nests JSON deeper than the limit of {limits.MAX_JSON_DEPTH} levels. Flatten it."
    )


def is_one_per_line(file: File) -> bool:
    first, _, rest = COMMENTS.sub("", file.head_text, count=1).partition("\n")
    return first.startswith("{") and (first.rstrip().endswith("}") or not rest or rest.startswith("{"))


def records(file: File) -> Iterator[Numbered]:
    """Each record with its number. A line that is not a JSON object gives None."""
    return opened(_line_records(file) if is_one_per_line(file) else _spread_records(file))


def _line_records(file: File) -> Iterator[Numbered]:
    for number, line in file.lines():
        try:
            record = orjson.loads(line)
        except orjson.JSONDecodeError:
            record = _loosely(line, f"{file.name}, line {number},")
        yield number, record if type(record) is dict else None


def _loosely(line: bytes, place: str) -> Any:
    """What strict JSON forbids but programs write: NaN, a comma at the end, half of a surrogate pair."""
    text = line.decode(errors="replace")
    check_depth(pl.Series([text]), place)
    try:
        return _DECODER.decode(_HALF_A_PAIR.sub(r"\1", text.rstrip().removesuffix(",")))
    except ValueError:
        return None


def _spread_records(file: File) -> Iterator[Numbered]:
    """The objects of an array, or of a file where each spans several lines."""
    decode, text, number, problem = _DECODER.raw_decode, "", 0, ""
    enough = 0
    with reading_errors(file.name):
        for chunk in chain(codecs.iterdecode(file.text_chunks(), "utf-8"), [""]):
            text, at = text + chunk, 0
            if chunk and len(text) < enough:
                continue
            while True:
                gap = _BETWEEN_RECORDS.match(text, at)
                assert gap
                if gap[0].count("[") > limits.MAX_JSON_DEPTH:
                    raise too_deep(file.name)
                at = gap.end()
                try:
                    record, at = decode(text, at)
                except RecursionError:
                    raise too_deep(file.name) from None
                except json.JSONDecodeError as error:
                    # Most often the record goes on in the next chunk.
                    problem = error.msg
                    break
                number += 1
                yield number, record if type(record) is dict else None
            text = text[at:]
            if len(text) > limits.MAX_LINE_BYTES:
                raise long_line(file.name)
            # A long record is parsed from its start each time, so wait until the text has doubled.
            enough = min(2 * len(text), limits.MAX_LINE_BYTES)
    if not COMMENTS.fullmatch(text + "\n"):
        raise InputError(
            f"{file.name}, record {number + 1}, is not valid JSON ({problem}). Mend or remove it."
        )


def unit_of(file: File) -> str:
    return "line" if is_one_per_line(file) else "record"


def read_json_table(file: File) -> Part:
    """A line that is not a JSON object becomes a row of nulls, which the account then shows."""
    with reading_errors(file.name):
        if is_one_per_line(file) and not is_wrapped(next(_line_records(file))[1]):
            content = file.text()
            lines = pl.read_lines(
                content, name="text", row_index_name="number", row_index_offset=1, glob=False
            )
            if not lines["text"].str.starts_with("{").all():
                lines = lines.filter(pl.col("text").str.contains(r"\S"))
            check_depth(lines["text"], file.name)
            if (
                lines["text"].str.starts_with("{").all()
                and (frame := _parsed(content, lines.height)) is not None
            ):
                return Part(file.name, "jsonl", frame, lines["number"], "line")
        numbers, texts = [], []
        for number, record in records(file):
            numbers.append(number)
            try:
                texts.append(orjson.dumps(record or {}).decode())
            except orjson.JSONEncodeError as error:
                raise InputError(
                    f"{file.name}, record {number}, cannot be read: {error}. Mend it."
                ) from error
        check_depth(pl.Series(texts, dtype=pl.String), file.name)
        if set(texts) <= {"{}"}:
            raise InputError(
                f"{file.name} holds no JSON objects. Write one object per line, or an array of them."
            )
        if (frame := _parsed("\n".join(texts).encode(), len(texts))) is None:
            frame = pl.read_ndjson(b"\n".join(map(_with_flags_as_numbers, texts)), infer_schema_length=None)
    return Part(file.name, "jsonl", frame, pl.Series(numbers), unit_of(file))


def _with_flags_as_numbers(text: str) -> bytes:
    """Polars refuses a field that is `true` in one record and `1` in another."""
    fields = orjson.loads(text).items()
    return orjson.dumps({name: int(value) if type(value) is bool else value for name, value in fields})


def _parsed(content: Any, rows: int) -> pl.DataFrame | None:
    try:
        frame = pl.read_ndjson(
            content if isinstance(content, bytes) else content.read_bytes(), infer_schema_length=None
        )
    except pl.exceptions.PolarsError:
        return None
    return frame if frame.height == rows else None

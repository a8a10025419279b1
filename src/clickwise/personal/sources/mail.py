"""Mail: an mbox file, or one message as Maildir and .eml keep it. Nothing is opened for writing."""

import email
import email.policy
import re
from collections.abc import Iterator, Mapping
from datetime import UTC
from email.message import Message
from email.utils import parsedate_to_datetime
from pathlib import Path

from clickwise.errors import InputError
from clickwise.personal.sources.base import AddReport, Record, Unchanged, digest, plausible_times, valid_text
from clickwise.personal.sources.files import decode, visible_text

SPAM = "spam or trash"
# The text of a message comes before its attachments.
MAX_MESSAGE_BYTES = 2_000_000

_SPAM_FOLDER = re.compile(
    r"(?:^|\.)(?:spam|junk(?: e-?mail| mail)?|bulk(?: mail)?|trash|deleted (?:items|messages)|\$recycle\.bin"
    r"|papierkorb|corbeille|papelera|cestino)(?:$|\.)",
    re.I,
)
_SPAM_HEADER = re.compile(
    rb"^(?:x-spam(?:-flag|-status)?: *(?:yes|true)|x-bogosity: *spam|x-status:.*D"
    rb"|x-gmail-labels:(?:.*,)? *(?:spam|trash) *(?:,|\r?$)|x-mozilla-status: *[0-9a-f]{3}[89a-f]"
    rb"|subject: *(?:\[spam\]|\*+ ?spam ?\*+))",
    re.I | re.M,
)
_MESSAGE_ID = re.compile(rb"^message-id:\s*<?([!-=?-~]{1,500})", re.I | re.M)
_END_OF_HEADERS = re.compile(rb"\r?\n\r?\n|\Z")
_SOUND_HEADERS = re.compile(r"[!-9;-~]+:[^\r\n]*(?:\r?\n(?:[!-9;-~]+:|[ \t])[^\r\n]*)*")
_READ_HEADER = re.compile(r"^(subject|date|content-[a-z-]+):[ \t]*(.*(?:\n[ \t].*)*)", re.I | re.M)
_NESTED = ("multipart", "message")
_SEPARATOR = re.compile(rb"From (?:\S* .*\d\d?:\d\d|- ?\r?$|\r?$)")
_QUOTED = re.compile(r"^(?:>(?!From ).*|On .{1,200} wrote:\r?)$", re.M)
_SIGNATURE = re.compile(r"^(?:-- |-{3,} ?Original Message ?-{3,})\r?$", re.M)


def is_spam_folder(name: str) -> bool:
    return _SPAM_FOLDER.search(name) is not None


def starts_mbox(head: bytes) -> bool:
    return _SEPARATOR.match(head.partition(b"\n")[0]) is not None


def mbox_records(path: str, known: Mapping[str, str], report: AddReport) -> Iterator[Record | Unchanged]:
    for number, raw in enumerate(_messages(path), 1):
        try:
            yield from message_records(raw, known, report)
        except Exception as error:  # One broken message must not hide the rest.
            report.note_problem(f"{path}, message {number}", error)


def message_records(raw: bytes, known: Mapping[str, str], report: AddReport) -> list[Record | Unchanged]:
    """The message's record, or none if it is spam."""
    report.found["messages"] += 1
    end = next(_END_OF_HEADERS.finditer(raw)).start()
    if _SPAM_HEADER.search(raw, 0, end):
        report.skipped[SPAM] += 1
        return []
    # Mail programs rewrite headers to mark a message as read, so only the body counts.
    stamp = digest(raw[end:].strip())
    stated = _MESSAGE_ID.search(raw, 0, end)
    if stated and known.get(key := stated[1].decode()) == stamp:
        return [Unchanged(key)]
    message = _parsed(raw, end)
    if not message.keys():
        raise InputError("It is not a mail message.")
    subject = _subject(message)
    key = stated[1].decode() if stated else digest(subject, str(message["Date"]), stamp)
    return [Record(key, "mail", key, subject, _body(message), times=_sent(message), stamp=stamp)]


def _messages(path: str) -> Iterator[bytes]:
    lines: list[bytes] = []
    size = 0
    with Path(path).open("rb") as file:
        for line in file:
            if line.startswith(b"From ") and _SEPARATOR.match(line):
                if lines:
                    yield b"".join(lines)
                lines, size = [], 0
            elif size < MAX_MESSAGE_BYTES:
                lines.append(line)
                size += len(line)
    if lines:
        yield b"".join(lines)


def _parsed(raw: bytes, end: int) -> Message:
    """The library's parser reads line by line, which only broken headers and nested parts need."""
    head = raw[:end].decode("ascii", "surrogateescape")
    if _SOUND_HEADERS.fullmatch(head):
        message = Message()
        for name, value in _READ_HEADER.findall(head):
            message.set_raw(name, value.rstrip("\r"))
        if message.keys() and message.get_content_maintype() not in _NESTED:
            body = raw[end:].removeprefix(b"\r")[1:].removeprefix(b"\r")[1:]
            message.set_payload(body.decode("ascii", "surrogateescape"))
            return message
    return email.message_from_bytes(raw)


def _subject(message: Message) -> str:
    raw = next((value for name, value in message.raw_items() if name.lower() == "subject"), "")
    if "=?" in raw or not raw.isascii():
        raw = str(email.policy.default.header_fetch_parse("Subject", raw))
    return valid_text(" ".join(raw.split()))


def _sent(message: Message) -> list[float]:
    try:
        sent = parsedate_to_datetime(str(message["Date"]))
        return plausible_times([(sent if sent.tzinfo else sent.replace(tzinfo=UTC)).timestamp()])
    except (ValueError, OverflowError):
        return []


def _body(message: Message) -> str:
    """What the sender wrote: no attachments, quoted mail or signature."""
    parts = list(_inline_parts(message))
    for kind in ("text/plain", "text/html"):
        text = "\n".join(_decoded(part) for its_kind, part in parts if its_kind == kind)
        if text.strip():
            text = visible_text(text) if kind == "text/html" else text
            return _QUOTED.sub("", _SIGNATURE.split(text, maxsplit=1)[0])
    return ""


def _inline_parts(message: Message) -> Iterator[tuple[str, Message]]:
    """Each with its type. An attachment is left out with all that it holds, which may be a whole message."""
    if message.get_content_disposition() == "attachment" or message.get_filename():
        return
    if not message.is_multipart():
        yield message.get_content_type(), message
        return
    for part in message.get_payload():
        assert isinstance(part, Message)
        yield from _inline_parts(part)


def _decoded(part: Message) -> str:
    data = part.get_payload(decode=True)
    assert isinstance(data, bytes)
    try:
        return data.decode(part.get_content_charset() or "ascii")
    except (LookupError, ValueError):
        return decode(data)

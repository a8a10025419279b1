"""The title and text of a document: plain text, Markdown, HTML, PDF or docx."""

import io
import logging
import re
import zipfile
from collections.abc import Callable
from contextlib import suppress
from html.parser import HTMLParser

from charset_normalizer import from_bytes

from clickwise.errors import InputError, LimitError, import_extra
from clickwise.personal.sources.base import MAX_TEXT_CHARS

MAX_FILE_BYTES = 100_000_000
MAX_HTML_BYTES = 5_000_000
MAX_UNPACKED_BYTES = 300_000_000
MAX_PDF_PAGES = 100

_MARKDOWN_TITLE = re.compile(r"\A(?:---\n(?:.*\n){0,20}?title: *[\"']?(.+?)[\"']?\r?\n|\s*# +(.+))")
_MARKDOWN_LINK_TARGET = re.compile(r"\]\([^()\s]*\)")

Parser = Callable[[bytes], tuple[str, str]]


def decode(data: bytes) -> str:
    # Most files are UTF-8, and detection is slow. NUL and ESC hint at other encodings.
    if b"\0" not in data and b"\x1b" not in data:
        with suppress(UnicodeDecodeError):
            return data.decode().removeprefix("\ufeff")
    best = from_bytes(data).best()
    if best is None:
        raise InputError("It is not text in any known encoding.")
    return str(best)


def read_text(data: bytes) -> tuple[str, str]:
    if len(data) > 4 * MAX_TEXT_CHARS and b"\0" not in data[:1000]:
        # Cutting at a line's end leaves every character whole.
        data = data[: data.find(b"\n", 4 * MAX_TEXT_CHARS) + 1 or None]
    return "", decode(data)


def read_markdown(data: bytes) -> tuple[str, str]:
    text = _MARKDOWN_LINK_TARGET.sub("]", read_text(data)[1])
    title = _MARKDOWN_TITLE.match(text)
    return (title[1] or title[2], text[title.end() :]) if title else ("", text)


def read_html(data: bytes | str) -> tuple[str, str]:
    """The page's own content, without menus and footers."""
    trafilatura = import_extra("trafilatura", "personal")
    _quieten("trafilatura")
    data = data[:MAX_HTML_BYTES]
    page = _VisibleText.of(data if isinstance(data, str) else trafilatura.utils.decode_file(data))
    return page.title, trafilatura.extract(data, fast=True, include_comments=False) or page.text


def visible_text(html: str) -> str:
    return _VisibleText.of(html).text


def read_pdf(data: bytes) -> tuple[str, str]:
    pypdf = import_extra("pypdf", "personal")
    _quieten("pypdf")
    try:
        reader = pypdf.PdfReader(io.BytesIO(data))
        text = ""
        for page in reader.pages[:MAX_PDF_PAGES]:
            text += page.extract_text() + "\n"
            if len(text) > MAX_TEXT_CHARS:
                break
        return str((reader.metadata and reader.metadata.title) or ""), text
    except pypdf.errors.FileNotDecryptedError:
        raise InputError("The PDF is locked with a password.") from None
    except pypdf.errors.PyPdfError as error:
        raise InputError(f"It is not a readable PDF ({error}).") from error


def read_docx(data: bytes) -> tuple[str, str]:
    docx = import_extra("docx", "personal")
    try:
        unpacked = sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(data)).infolist())
    except zipfile.BadZipFile:
        raise InputError("It is not a Word document, or it is locked with a password.") from None
    if unpacked > MAX_UNPACKED_BYTES:
        raise LimitError(f"It unpacks to more than {MAX_UNPACKED_BYTES // 10**6} MB.")
    document = docx.Document(io.BytesIO(data))
    # This reaches the paragraphs inside tables too.
    paragraphs = document.element.body.xpath(".//w:p")
    return document.core_properties.title or "", "\n".join(paragraph.text for paragraph in paragraphs)


PARSERS: dict[str, Parser] = {
    **dict.fromkeys((".txt", ".text", ".rst", ".org", ".adoc", ".tex"), read_text),
    **dict.fromkeys((".md", ".markdown"), read_markdown),
    **dict.fromkeys((".html", ".htm", ".xhtml"), read_html),
    ".pdf": read_pdf,
    ".docx": read_docx,
}


class _VisibleText(HTMLParser):
    _INLINE = frozenset(("a", "b", "i", "u", "em", "strong", "span", "font", "sub", "sup", "mark", "wbr"))

    def __init__(self) -> None:
        super().__init__()
        self.title = self.text = self._inside = ""

    @classmethod
    def of(cls, html: str) -> "_VisibleText":
        parser = cls()
        parser.feed(html)
        parser.close()
        return parser

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self.handle_endtag(tag)
        self._inside = tag if tag in ("script", "style", "title") else ""

    def handle_endtag(self, tag: str) -> None:
        self._inside = ""
        if tag not in self._INLINE:
            self.handle_data(" " if tag in ("td", "th") else "\n")

    def handle_data(self, data: str) -> None:
        if self._inside == "title":
            self.title = self.title or " ".join(data.split())
        elif not self._inside and len(self.text) < MAX_TEXT_CHARS:
            self.text += data


def _quieten(library: str) -> None:
    """Without any handler, logging prints each flaw that a parser works around to standard error."""
    if not (logger := logging.getLogger(library)).handlers:
        logger.addHandler(logging.NullHandler())

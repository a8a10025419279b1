"""Paths to readable files: folders, archives, encodings, and the limits on size."""

import bz2
import codecs
import gzip
import io
import lzma
import mmap
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain, compress
from operator import not_
from pathlib import Path
from typing import IO, Any

import polars as pl

from clickwise.data import limits
from clickwise.errors import ClickwiseError, InputError, LimitError

Folders = tuple[tuple[str, str], ...]

_CHUNK = 1 << 20
_HEAD = 1 << 18
_MAX_LAYERS = 3
_BYSTANDER = re.compile(r"(^|/)([._][^/]*(/|$)|(readme|licen[cs]e)[^/]*$)|\.(md|html?|crc|clickwise)$", re.I)
_BARE_RETURN = re.compile(rb"\r(?!\n)")


@dataclass(frozen=True)
class File:
    """A stream of unpacked bytes that can be opened any number of times."""

    name: str
    opener: Callable[[], IO[bytes]]
    packed_bytes: int
    path: Path | None = None
    """Set where the bytes lie on disk as they are."""
    stated_encoding: str | None = None
    in_collection: bool = False
    """Found in a folder or an archive, rather than named."""
    partition: Folders = ()
    """The `key=value` folders that it lies in."""
    origin: tuple[Path, int] | None = None
    """The file on disk that holds it, and its place among those that are packed there."""
    url: str | None = None
    """Set for a Parquet file on an object store, which only Polars can open."""

    @property
    def location(self) -> str | None:
        """Where Polars can scan it."""
        return self.url or (str(self.path.resolve()) if self.path else None)

    @cached_property
    def head(self) -> bytes:
        with reading_errors(self.name), self.opener() as stream:
            return stream.read(_HEAD)

    @cached_property
    def encoding(self) -> str:
        if self.stated_encoding:
            return self.stated_encoding
        whole_lines = self.head if len(self.head) < _HEAD else self.head.rpartition(b"\n")[0]
        if whole_lines.count(0) * 20 <= len(whole_lines) == len(whole_lines.decode(errors="ignore").encode()):
            return "utf-8"
        from charset_normalizer import from_bytes

        best = from_bytes(self.head if b"\0" in self.head else whole_lines).best()
        if best is None:
            raise InputError(
                f"{self.name} is neither text nor a known format. If it is text, give --encoding."
            )
        # Without its byte order, the codec reads the mark itself.
        return codecs.lookup(best.encoding).name

    @cached_property
    def head_text(self) -> str:
        text = self.head.decode(self.encoding, errors="replace").lstrip("\ufeff")
        return text.replace("\r\n", "\n").replace("\r", "\n")

    def chunks(self) -> Iterator[bytes]:
        size = 0
        with reading_errors(self.name), self.opener() as stream:
            while chunk := stream.read(_CHUNK):
                size += len(chunk)
                check_unpacked_size(self.name, size, self.packed_bytes)
                yield chunk

    def text_chunks(self) -> Iterator[bytes]:
        """The content as UTF-8, without a byte-order mark."""
        chunks = self.chunks()
        if self.encoding != "utf-8":
            chunks = (text.encode() for text in codecs.iterdecode(chunks, self.encoding))
        bare_returns = b"\n" not in self.head and _BARE_RETURN.search(self.head)
        with reading_errors(self.name):
            for number, chunk in enumerate(chunks):
                chunk = chunk if number else chunk.removeprefix(codecs.BOM_UTF8)
                yield chunk.replace(b"\r", b"\n") if bare_returns else chunk

    def blocks(self) -> Iterator[bytes]:
        """The text in runs of whole lines."""
        pending: list[bytes] = []
        size = 0
        for chunk in self.text_chunks():
            first_end, last_end = chunk.find(b"\n"), chunk.rfind(b"\n") + 1
            size += first_end if last_end else len(chunk)
            if size > limits.MAX_LINE_BYTES:
                raise long_line(self.name)
            if last_end:
                yield b"".join([*pending, chunk[:last_end]])
                pending, size = [], len(chunk) - last_end
            pending.append(chunk[last_end:])
        if size:
            yield b"".join(pending)

    def lines(self) -> Iterator[tuple[int, bytes]]:
        """Each line that is not blank, with its number."""
        return chain.from_iterable(self._numbered_blocks())

    def _numbered_blocks(self) -> Iterator[Iterator[tuple[int, bytes]]]:
        first = 1
        for block in self.blocks():
            if block.isspace():
                first += block.count(b"\n")
                continue
            lines = io.BytesIO(block).readlines()
            yield compress(enumerate(lines, first), map(not_, map(bytes.isspace, lines)))
            first += len(lines)

    def binary(self) -> Path | bytes:
        """Something that Polars can read: the path where possible, so that nothing is copied."""
        return self.path or b"".join(self.chunks())

    def text(self) -> Path | bytes:
        """Likewise, for text."""
        if not self.path or self.encoding != "utf-8" or b"\n" not in self.head or self.head[0] == 0xEF:
            return b"".join(self.blocks())
        with mapped(self.path) as content:
            start = 0
            while len(content) - start > limits.MAX_LINE_BYTES:
                start = content.rfind(b"\n", start, start + limits.MAX_LINE_BYTES + 1) + 1
                if not start:
                    raise long_line(self.name)
        return self.path


@contextmanager
def mapped(content: Path | bytes) -> Iterator[mmap.mmap | bytes]:
    """A file's bytes, without reading them."""
    if isinstance(content, bytes):
        yield content
        return
    with content.open("rb") as handle, mmap.mmap(handle.fileno(), 0, access=mmap.ACCESS_READ) as text:
        yield text


def find_files(
    path: Path, encoding: str | None = None, wanted: Callable[[Folders], bool] = lambda _: True
) -> Iterator[File]:
    """The files at a path, in order of name, with archives opened. Those not `wanted` are never opened."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    if not path.is_dir():
        yield from _members(path, _on_disk(path, encoding))
        return
    inner = (member.relative_to(path) for member in sorted(path.rglob("*")) if member.is_file())
    names = [name for name in inner if not _BYSTANDER.search(name.as_posix())]
    if not names:
        raise InputError(f"The folder {path} holds no data files. Check the path.")
    for name in names:
        if wanted(partition := partition_of(name.parts[:-1])):
            file = replace(_on_disk(path / name, encoding), in_collection=True, partition=partition)
            yield from _members(path / name, file)


def partition_of(folders: Iterable[str]) -> Folders:
    return tuple((key, value) for key, _, value in (name.partition("=") for name in folders) if value)


def _members(path: Path, file: File) -> Iterator[File]:
    return (replace(member, origin=(path, at)) for at, member in enumerate(_unpacked(file)))


def _on_disk(path: Path, encoding: str | None) -> File:
    if path.is_file():
        return File(str(path), lambda: path.open("rb"), path.stat().st_size, path, encoding)
    # A pipe can be read only once.
    content = path.read_bytes()
    return File(str(path), partial(io.BytesIO, content), len(content), None, encoding)


def _unpacked(file: File, layers: int = 0) -> Iterator[File]:
    unpack = next((unpack for magic, unpack in _PACKINGS.items() if file.head.startswith(magic)), None)
    if unpack is None:
        yield file
        return
    if layers == _MAX_LAYERS:
        raise LimitError(f"{file.name} is packed more than {_MAX_LAYERS} times over. Unpack it first.")
    with reading_errors(file.name):
        members = unpack(file)
    for member in members:
        yield from [member] if member is file else _unpacked(member, layers + 1)


def _through(file: File, decompress: Callable[[IO[bytes]], Any]) -> list[File]:
    @contextmanager
    def opener() -> Iterator[IO[bytes]]:
        with file.opener() as packed, decompress(packed) as stream:
            yield stream

    return [replace(file, opener=opener, path=None)]  # type: ignore[arg-type]


def _zstd(packed: IO[bytes]) -> Any:
    import pyarrow

    # Arrow's reader, unlike others, reports a file that was cut short.
    return pyarrow.CompressedInputStream(packed, "zstd")


def open_zip(file: File) -> zipfile.ZipFile:
    content = file.binary()
    archive = zipfile.ZipFile(content if isinstance(content, Path) else io.BytesIO(content))
    if len(archive.infolist()) > limits.MAX_ARCHIVE_MEMBERS:
        raise LimitError(f"{file.name} holds over {limits.MAX_ARCHIVE_MEMBERS:,} files. Unpack it first.")
    # zipfile never returns more than a member declares.
    check_unpacked_size(file.name, sum(entry.file_size for entry in archive.infolist()), file.packed_bytes)
    return archive


def _zip_members(file: File) -> list[File]:
    archive = open_zip(file)
    names = sorted(archive.namelist())
    if "xl/workbook.xml" in names:
        archive.close()
        return [file]
    members = [
        replace(
            file,
            name=f"{file.name}/{name}",
            opener=partial(archive.open, name),
            packed_bytes=min(file.packed_bytes, archive.getinfo(name).compress_size),
            path=None,
            in_collection=True,
        )
        for name in names
        if not name.endswith("/") and not _BYSTANDER.search(name.removeprefix("./"))
    ]
    if not members:
        raise InputError(f"The archive {file.name} holds no data files.")
    return members


_PACKINGS: dict[bytes, Callable[[File], list[File]]] = {
    b"\x1f\x8b": lambda file: _through(file, gzip.open),
    b"\x28\xb5\x2f\xfd": lambda file: _through(file, _zstd),
    b"BZh": lambda file: _through(file, bz2.open),
    b"\xfd7zXZ\0": lambda file: _through(file, lzma.open),
    b"PK\x03\x04": _zip_members,
}


def in_one_piece(frame: pl.DataFrame) -> pl.DataFrame:
    """Join the chunks of a frame just read, emptying it a column at a time so that it is never held twice."""
    return pl.DataFrame([frame.drop_in_place(name).rechunk() for name in frame.columns])


def check_unpacked_size(name: str, size: int, packed_bytes: int) -> None:
    if size > max(limits.FREE_UNPACKED_BYTES, limits.MAX_UNPACK_RATIO * packed_bytes):
        raise LimitError(
            f"{name} unpacks to over {limits.FREE_UNPACKED_BYTES >> 20} MiB and over "
            f"{limits.MAX_UNPACK_RATIO} times its size, which is the limit. If you trust it, unpack it first."
        )


def long_line(name: str) -> LimitError:
    return LimitError(
        f"{name} has a line or record longer than the limit of {limits.MAX_LINE_BYTES >> 20} MiB. "
        "Write one record per line."
    )


@contextmanager
def reading_errors(name: str) -> Iterator[None]:
    """Turn what a library says of a damaged file into an error that names the file."""
    try:
        yield
    except ClickwiseError:
        raise
    except UnicodeError as error:
        raise InputError(f"{name} is not in the expected encoding ({error}). Give --encoding.") from error
    except (
        *(OSError, EOFError, ValueError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile),
        *(pl.exceptions.PolarsError, pl.exceptions.PanicException),
    ) as error:
        cause = str(error).strip().partition("\n")[0][:200]
        raise InputError(
            f"Cannot read {name}: {cause}. If it is damaged or cut short, export it again; "
            "if its format was mistaken, give --format."
        ) from error

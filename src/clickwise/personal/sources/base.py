"""What a source hands to a profile: files, and the records in each."""

import hashlib
import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

# Stored by index: add to the end only.
KINDS = ("file", "mail", "page", "bookmark", "query", "click", "like", "dislike", "document")
MAX_TEXT_CHARS = 200_000
SECRET = "keys or credentials"


@dataclass(slots=True)
class Record:
    """One document on its way into a profile."""

    key: str
    """Tells it from the other records of its file."""
    kind: str
    doc: str
    title: str = ""
    text: str = ""
    url: str | None = None
    """Already cleaned."""
    site: str = ""
    times: Sequence[float] = ()
    """When it was written, or each time that it was visited."""
    stamp: str = ""
    """Changes when its words do."""
    query: str | None = None
    detail: str | None = None


@dataclass(frozen=True, slots=True)
class Unchanged:
    """Stands for a record that the profile already has, and that was not worth parsing again."""

    key: str


@dataclass(frozen=True, slots=True)
class Unit:
    """A file. It is read only if its stamp differs from last time; an empty stamp always does."""

    origin: str
    stamp: str
    read: Callable[[Mapping[str, str]], Iterable[Record | Unchanged]]
    """Takes the stamps, by key, of the records that the profile has from this file."""


@dataclass
class AddReport:
    """What an import did. `added`, `updated`, `unchanged` and `removed` count documents."""

    added: int = 0
    updated: int = 0
    unchanged: int = 0
    removed: int = 0
    downloaded: int = 0
    found: Counter[str] = field(default_factory=Counter)
    """What the files that were read hold, before anything is left out: urls, visits, bookmarks and so on."""
    skipped: Counter[str] = field(default_factory=Counter)
    """How many things were left out on purpose, by reason."""
    problems: dict[str, str] = field(default_factory=dict)
    """What could not be read, and why."""

    def note_problem(self, place: str | Path, error: Exception) -> None:
        self.problems[valid_text(str(place))] = (
            getattr(error, "strerror", None) or str(error)[:300] or type(error).__name__
        )


def file_stamp(status: os.stat_result) -> str:
    # The change time catches an edit whose tool put the modification time back.
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def digest(*parts: str | bytes) -> str:
    data = b"\0".join(part if isinstance(part, bytes) else part.encode(errors="replace") for part in parts)
    return hashlib.blake2b(data, digest_size=12).hexdigest()


def valid_text(text: str) -> str:
    """File names and broken mail can hold lone surrogates, which SQLite refuses."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def plausible_times(times: Iterable[object]) -> list[float]:
    """Those that are Unix seconds from 1970 to 2200, in order."""
    return sorted(float(time) for time in times if isinstance(time, int | float) and 0 < time < 7.3e9)

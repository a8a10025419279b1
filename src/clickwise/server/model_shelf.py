"""The store's copies of the models that it has served, and its record of which one is in use."""

import hashlib
import shutil
from dataclasses import asdict, dataclass, field
from pathlib import Path

import orjson

from clickwise.data.atomic import atomic_path
from clickwise.data.store_format import events_path, json_text
from clickwise.data.store_upkeep import read_note, write_note

NO_MODEL = "engine"
KEPT_VERSIONS = 5
ERASED_NOTE = "last erasure"


@dataclass
class Record:
    watched: str = ""
    rival: str | None = None
    considered: str | None = None
    """The watched file's version when it was last taken up or turned down."""
    versions: list[str] = field(default_factory=list)
    """Those served, oldest first. The last is in use."""


class ModelShelf:
    def __init__(self, store: str | Path) -> None:
        self.store = events_path(store).parent
        self.folder = self.store / "models"

    def path(self, version: str) -> Path:
        return self.folder / f"{version}.clickwise"

    def version_of(self, file: Path) -> str:
        """The start of the file's SHA-256. Erasing a user from a model does not make it a new version."""
        with file.open("rb") as handle:
            digest = hashlib.file_digest(handle, "sha256").hexdigest()[:12]
        return read_note(self.store, f"version of {digest}") or digest

    def keep_version(self, rewritten: Path, version: str) -> None:
        write_note(self.store, f"version of {self.version_of(rewritten)}", version)

    def add(self, file: Path, version: str) -> None:
        self.folder.mkdir(mode=0o700, exist_ok=True)
        with atomic_path(self.path(version)) as copy:
            shutil.copyfile(file, copy)
            if self.version_of(copy) != version:
                raise OSError(f"{file} changed while it was being read")

    def record(self) -> Record:
        return Record(**orjson.loads(read_note(self.store, "models") or "{}"))

    def save(self, record: Record) -> None:
        write_note(self.store, "models", json_text(asdict(record)))
        for file in self.folder.glob("*.clickwise"):
            if file.stem not in record.versions:
                file.unlink()

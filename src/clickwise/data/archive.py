"""Plain data in one file: a zip of JSON, NumPy arrays and Parquet tables, with checksums and no pickle."""

import hashlib
import io
import json
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from clickwise.data.atomic import atomic_path
from clickwise.errors import ModelFileError

# Nested dicts and lists of JSON values, NumPy arrays, Polars data frames and bytes.
State = dict[str, Any]

_MANIFEST = "manifest.json"
_MEMBER = "$member"


def write_archive(path: str | Path, state: State, version: int) -> None:
    """Write `state` atomically. The same state always gives the same bytes."""
    members: dict[str, bytes] = {}

    def store(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        suffix, content = _encode(value)
        name = f"{len(members)}.{suffix}"
        members[name] = content
        return {_MEMBER: name}

    members["state.json"] = json.dumps(state, default=store).encode()
    checksums = {name: hashlib.sha256(content).hexdigest() for name, content in members.items()}
    manifest = json.dumps({"format": "clickwise", "format_version": version, "sha256": checksums}, indent=1)
    with atomic_path(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        for name, content in {_MANIFEST: manifest.encode(), **members}.items():
            archive.writestr(zipfile.ZipInfo(name), content)


def read_archive(path: str | Path, newest_version: int) -> tuple[State, int]:
    """Return the stored state and its format version."""
    content = Path(path).read_bytes()
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > 100 * len(content):
                raise ValueError("it unpacks to more than 100 times its size")
            manifest = json.loads(archive.read(_MANIFEST))
            version = int(manifest["format_version"])
            if version <= newest_version:
                return _read_state(archive, manifest["sha256"]), version
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise ModelFileError(
            f"{path} is damaged or is not a clickwise model ({error}). Restore it, or learn it again."
        ) from error
    raise ModelFileError(
        f"{path} has format version {version}, but this release reads up to {newest_version}. "
        "Upgrade clickwise."
    )


def _read_state(archive: zipfile.ZipFile, checksums: dict[str, str]) -> State:
    def read(name: str) -> bytes:
        content = archive.read(name)
        if hashlib.sha256(content).hexdigest() != checksums[name]:
            raise ValueError(f"the checksum of {name} does not match")
        return content

    def restore(entry: dict[str, Any]) -> Any:
        return _decode(entry[_MEMBER], read(entry[_MEMBER])) if entry.keys() == {_MEMBER} else entry

    return json.loads(read("state.json"), object_hook=restore)


def _encode(value: Any) -> tuple[str, bytes]:
    if isinstance(value, bytes):
        return "bin", value
    buffer = io.BytesIO()
    if isinstance(value, pl.DataFrame):
        value.rechunk().write_parquet(buffer)
        return "parquet", buffer.getvalue()
    np.save(buffer, value, allow_pickle=False)
    return "npy", buffer.getvalue()


def _decode(name: str, content: bytes) -> Any:
    if name.endswith(".parquet"):
        return pl.read_parquet(content)
    return np.load(io.BytesIO(content), allow_pickle=False) if name.endswith(".npy") else content

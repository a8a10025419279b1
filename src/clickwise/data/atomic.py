"""Writing files so that a crash leaves the old ones whole."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from clickwise.errors import InputError


@contextmanager
def staged_files(folder: str | Path) -> Iterator[Path]:
    """Yield an empty folder to write in. Its files move into `folder` only if the block succeeds."""
    folder = Path(folder)
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, but a folder is needed there. Choose another output path.")
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".clickwise-") as name:
        yield Path(name)
        written = sorted(Path(name).iterdir())
        for file in written:
            if (folder / file.name).is_dir() and not is_parquet_folder(folder / file.name):
                raise InputError(f"{folder / file.name} is a folder, but a file is to be written there.")
            for part in file.iterdir() if file.is_dir() else [file]:
                with part.open("r+b") as handle:
                    os.fsync(handle.fileno())
        for file in written:
            target = folder / file.name
            if target.is_dir() or (file.is_dir() and target.exists()):
                target.rename(Path(name, f".old-{file.name}"))
            file.replace(target)


def is_parquet_folder(path: Path) -> bool:
    """Whether this is what `learn` writes on Spark in place of one file, and so may be replaced."""
    return path.name == "judgments.parquet" and all(
        member.name.lstrip(".").startswith(("part-", "_SUCCESS")) for member in path.iterdir()
    )


@contextmanager
def atomic_path(path: str | Path) -> Iterator[Path]:
    """Yield a temporary path of the same name, which replaces `path` only if the block succeeds."""
    path = Path(path)
    with staged_files(path.parent) as staging:
        yield staging / path.name

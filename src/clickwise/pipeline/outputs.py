"""Checking where results will go, before the work starts."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from clickwise.data.atomic import is_parquet_folder
from clickwise.data.sources import is_store
from clickwise.errors import InputError


def check_output(file: str | Path, sources: Iterable[object] = ()) -> None:
    """Refuse a file that cannot be written, or that is one of the inputs."""
    file = Path(file)
    if file.is_dir() and not is_parquet_folder(file):
        raise InputError(
            f"{file} is a folder, but a file is to be written there. Choose another output path."
        )
    if blocking := next((parent for parent in file.parents if parent.is_file()), None):
        raise InputError(f"{blocking} is a file, but a folder is needed there. Choose another output path.")
    if any(source == file.resolve() for source in _paths(sources)):
        raise InputError(f"Writing {file} would replace an input. Choose another output path.")
    nearest = next(parent for parent in file.absolute().parents if parent.exists())
    if not os.access(nearest, os.W_OK):
        raise InputError(f"{file} cannot be written: {nearest} is not writable. Choose another output path.")


def check_folder(folder: str | Path, names: Iterable[str], sources: Sequence[object] = ()) -> None:
    """As `check_output` for each of `names`. The next run would read results left in a folder of logs."""
    for name in names:
        check_output(Path(folder, name), sources)
    for source in _paths(sources):
        if Path(folder).resolve().is_relative_to(source) and not is_store(source):
            raise InputError(
                f"{folder} is inside the input folder {source}. Choose an output path outside it."
            )


def _paths(sources: Iterable[object]) -> Iterator[Path]:
    for source in sources:
        if isinstance(source, list | tuple):
            yield from _paths(source)
        elif isinstance(source, str | os.PathLike):
            yield Path(source).resolve()

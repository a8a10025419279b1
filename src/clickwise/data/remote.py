"""Parquet files on object stores. Polars does the reading, and finds the credentials."""

import re
from os import PathLike

import polars as pl

from clickwise.data.files import partition_of, reading_errors
from clickwise.errors import InputError

# A path object keeps only one of a URL's slashes.
_URL = re.compile(r"(s3a?|gs|gcs|az|azure|adl|abfss?|file):/+(.+)")
_FILE = "__file"


def object_url(source: object) -> str | None:
    found = _URL.fullmatch(str(source)) if isinstance(source, str | PathLike) else None
    return found and f"{found[1]}://{'/' * (found[1] == 'file')}{found[2]}"


def scan(location: str) -> pl.LazyFrame:
    """One Parquet file, here or there."""
    return pl.scan_parquet(location, glob=False, hive_partitioning=False)


def list_objects(url: str) -> list[tuple[str, tuple[tuple[str, str], ...]]]:
    """Each Parquet file at a URL, with the `key=value` folders that it lies in."""
    with reading_errors(url):
        # Polars takes a URL for a folder only if it ends in a slash, which a path object loses.
        names = _names(url) or _names(url.rstrip("/") + "/")
    if not names:
        raise InputError(f"There are no Parquet files at {url}. Check the address.")
    return [(object_url(name) or name, partition_of(name.split("/")[:-1])) for name in names]


def _names(url: str) -> list[str]:
    listing = pl.scan_parquet(url, hive_partitioning=False, include_file_paths=_FILE, extra_columns="ignore")
    try:
        return sorted(listing.select(pl.col(_FILE).unique()).collect(engine="streaming")[_FILE])
    except FileNotFoundError:
        return []
    except pl.exceptions.ComputeError as error:
        if "expanded paths were empty" in str(error):
            return []
        raise

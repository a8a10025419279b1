"""A hash of ids that is the same on every machine and release, which Polars does not promise of its own."""

import zlib

import numpy as np
import polars as pl
from numpy.typing import NDArray


def stable_hash(ids: pl.Series, seed: int = 0) -> NDArray[np.uint64]:
    """64 well-mixed bits for each text id."""
    texts = ids.fill_null("").cast(pl.Binary).to_list()
    # Checksums are the fastest stable hashes at hand; two make collisions rare, and mixing hides their order.
    bits = np.fromiter(map(zlib.crc32, texts), np.uint64, len(texts)) << np.uint64(32)
    bits |= np.fromiter(map(zlib.adler32, texts), np.uint64, len(texts))
    bits += np.uint64((seed + 1) * 0x9E3779B97F4A7C15 % 2**64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    return bits ^ (bits >> np.uint64(31))


def unit_hash(ids: pl.Series, seed: int = 0) -> NDArray[np.float64]:
    """A number in [0, 1) for each text id, spread evenly."""
    return (stable_hash(ids, seed) >> np.uint64(11)) / 2.0**53

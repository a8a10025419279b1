"""Tables as compressed bytes, for the disk and the network."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

Packed = NDArray[np.uint8]


def pack(table: pl.DataFrame) -> Packed:
    """An array rather than bytes, since a spill file maps arrays and reads them only on use."""
    return np.frombuffer(table.write_ipc(None, compression="lz4").getbuffer(), np.uint8)


def unpack(packed: Packed) -> pl.DataFrame:
    return pl.read_ipc(packed.tobytes())

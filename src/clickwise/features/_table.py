"""Hash tables from 64-bit keys to rows of numbers, which kernels can read and write."""

from __future__ import annotations

import hashlib
import math

import numpy as np
from numpy.typing import NDArray

from clickwise.data.archive import State
from clickwise.features._compiled import Whole, kernel

# The index into the rows, the rows' keys, the rows, and [rows in use, where to look for one to give up].
Arrays = tuple[NDArray[np.int32], NDArray[np.int64], NDArray[np.float64], NDArray[np.int64]]
# The first columns of a table that makes room by itself: when a row was last used, and how much.
LAST, USE = 0, 1
_EVICTION_CHOICES = 8


def text_key(text: str) -> int:
    """A key for an id, the same on every machine. It has 52 bits, so that a float can hold it."""
    digest = hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest()
    return int.from_bytes(digest) >> 12


@kernel
def joint_key(first: Whole, second: Whole) -> Whole:
    mixed = (first ^ (first >> 29)) * 0x2545F4914F6CDD1D + second
    return (mixed ^ (mixed >> 32)) * 0x5851F42D4C957F2D


@kernel
def _home(key: Whole) -> Whole:
    return (key * 0x2545F4914F6CDD1D) >> 33


@kernel
def place_of(index: np.ndarray, keys: np.ndarray, key: Whole) -> Whole:
    """A place in `index`. It holds the row of the key, or -1 if the key is new."""
    mask = len(index) - 1
    place = _home(key) & mask
    while index[place] >= 0 and keys[index[place]] != key:
        place = (place + 1) & mask
    return place


@kernel
def claim(table: Arrays, key: Whole, worth_of_use: float) -> Whole:
    """The key's row. In a full table, a new key takes the stalest of a few rows, so no call is ever slow.

    A row is as fresh as its last use, plus `worth_of_use` seconds times the root of its use.
    """
    index, keys, values, size = table
    row = np.int64(index[place_of(index, keys, key)])
    if row >= 0:
        return row
    if size[0] < len(keys):
        row = size[0]
        size[0] += 1
    else:
        least = np.inf
        for _ in range(_EVICTION_CHOICES):
            size[1] = (size[1] + 1) % len(keys)
            freshness = values[size[1], LAST] + worth_of_use * math.sqrt(values[size[1], USE])
            if row < 0 or freshness < least:
                row, least = size[1], freshness
        # Close the gap in the index, or the keys that had to pass it would be lost.
        mask = len(index) - 1
        gap = place_of(index, keys, keys[row])
        place = (gap + 1) & mask
        while index[place] >= 0:
            if (place - _home(keys[index[place]])) & mask >= (place - gap) & mask:
                index[gap], gap = index[place], place
            place = (place + 1) & mask
        index[gap] = -1
        for column in range(values.shape[1]):
            values[row, column] = 0
    index[place_of(index, keys, key)] = row
    keys[row] = key
    return row


@kernel
def _claim_all(table: Arrays, keys: np.ndarray, rows: np.ndarray) -> None:
    for i in range(len(keys)):
        rows[i] = claim(table, keys[i], 0.0)


class Table:
    """At most `capacity` rows, which start as zeros. Rows take memory only once they are used."""

    def __init__(self, width: int, capacity: int) -> None:
        self._fill(np.empty(0, np.int64), np.empty((0, width)), capacity)

    def __len__(self) -> int:
        return int(self.arrays[3][0])

    @property
    def capacity(self) -> int:
        return len(self.arrays[1])

    @property
    def keys(self) -> NDArray[np.int64]:
        return self.arrays[1][: len(self)]

    @property
    def values(self) -> NDArray[np.float64]:
        return self.arrays[2][: len(self)]

    def rows(self, keys: NDArray[np.int64]) -> NDArray[np.int64]:
        """The row of each key. New keys are added, and the table grows to hold them."""
        if len(self) + len(keys) > self.capacity:
            self._fill(self.keys, self.values, 2 * len(self) + len(keys))
        rows = np.empty(len(keys), np.int64)
        _claim_all(self.arrays, keys, rows)
        return rows

    def keep(self, rows: np.ndarray) -> None:
        self._fill(self.keys[rows], self.values[rows], self.capacity)

    def to_state(self) -> State:
        return {"keys": self.keys.copy(), "values": self.values.copy(), "hand": int(self.arrays[3][1])}

    def load(self, state: State) -> None:
        self._fill(state["keys"], state["values"], max(self.capacity, len(state["keys"])))
        self.arrays[3][1] = state["hand"] % self.capacity

    def _fill(self, keys: NDArray[np.int64], values: NDArray[np.float64], capacity: int) -> None:
        self.arrays: Arrays = (
            np.full(1 << (2 * capacity - 1).bit_length(), -1, np.int32),
            np.zeros(capacity, np.int64),
            np.zeros((capacity, values.shape[1])),
            np.zeros(2, np.int64),
        )
        if len(keys):
            self.arrays[2][self.rows(np.array(keys, np.int64))] = values


def with_room(array: np.ndarray, length: int) -> np.ndarray:
    """The array, or a longer copy of it, with at least `length` rows."""
    if length <= len(array):
        return array
    longer = np.zeros((max(length, len(array) * 3 // 2), *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    return longer


def ranges(starts: np.ndarray, lengths: np.ndarray) -> NDArray[np.int64]:
    """The indices `start:start + length` of each pair, end to end."""
    ends = np.cumsum(lengths, dtype=np.int64)
    return np.repeat(starts - ends + lengths, lengths) + np.arange(ends[-1] if len(ends) else 0)


def in_blocks(sizes: np.ndarray, size: int) -> list[NDArray[np.int64]]:
    """The indices of `sizes`, cut into runs whose sizes add up to about `size`."""
    cuts = np.flatnonzero(np.diff(np.cumsum(sizes) // size)) + 1
    return np.split(np.arange(len(sizes)), cuts) if len(sizes) else []

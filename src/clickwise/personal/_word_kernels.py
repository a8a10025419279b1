"""Loops that find, hash and count the words of a page's texts."""

import numpy as np
from numba import njit

_SLOTS = 4096
_SPACE = ord(" ")
_FNV_START, _FNV_PRIME = 0xCBF29CE484222325 - 2**64, 0x100000001B3


@njit(cache=True, nogil=True)
def find_words(text: np.ndarray) -> np.ndarray:
    """Four rows: the line, the start, the end and the FNV-1a hash of each word. Every line must end."""
    found = np.empty((4, len(text) // 2), np.int64)
    count = line = begin = 0
    mixed = _FNV_START
    for at in range(len(text)):
        if text[at] > _SPACE:
            mixed = (mixed ^ text[at]) * _FNV_PRIME
            continue
        if at > begin:
            found[0, count], found[1, count], found[2, count] = line, begin, at
            found[3, count] = mixed ^ (mixed >> 32)
            count += 1
        line += text[at] != _SPACE
        begin, mixed = at + 1, _FNV_START
    return found[:, :count]


@njit(cache=True, nogil=True)
def count_repeats(starts: np.ndarray, hashes: np.ndarray) -> np.ndarray:
    """How often its row has each hash, at the hash's first place in the row. Elsewhere 0."""
    counts = np.zeros(len(hashes), np.float32)
    head = np.full(_SLOTS, -1, np.int32)
    following = np.empty(len(hashes), np.int32)
    for row in range(len(starts) - 1):
        for at in range(starts[row], starts[row + 1]):
            slot = hashes[at] % _SLOTS
            first = head[slot]
            while first >= starts[row] and hashes[first] != hashes[at]:
                first = following[first]
            if first < starts[row]:
                first, following[at], head[slot] = at, head[slot], at
            counts[first] += 1
    return counts

"""Loops over who read what: how far a user's peers favour each document."""

import numpy as np
from numba import njit


@njit(cache=True, nogil=True)
def _end_before(starts: np.ndarray, times: np.ndarray, row: int, before: float) -> int:
    """Where a row of sorted times reaches `before`."""
    end, high = starts[row], starts[row + 1]
    if end == high or times[high - 1] < before:
        return high
    while end < high:
        middle = (end + high) // 2
        if times[middle] < before:
            end = middle + 1
        else:
            high = middle
    return end


@njit(cache=True, nogil=True)
def peer_lift(
    starts: np.ndarray,
    readers: np.ndarray,
    times: np.ndarray,
    user_starts: np.ndarray,
    user_times: np.ndarray,
    readings: int,
    user: int,
    own_docs: np.ndarray,
    docs: np.ndarray,
    before: float,
    depth: int,
) -> np.ndarray:
    """Per document: the root of its readers' summed likeness to `user`, less that of as many random readers.

    Likeness is the cosine of two histories as they stood at `before`, when there were `readings` in all.
    Row `d` lists the readers of document `d` in order of time; the last `depth` count. -1 has none.
    """
    # A hash table that is sized by the work, since a site may have millions of users.
    slots = 2
    while slots <= min(len(user_starts), 2 * depth * len(own_docs)):
        slots *= 2
    keys, likeness = np.full(slots, -1, np.int32), np.zeros(slots, np.float32)
    lift, total = np.zeros(len(docs)), 0.0
    for i in range(len(own_docs) + len(docs)):
        result = i - len(own_docs)
        doc = own_docs[i] if result < 0 else docs[result]
        if doc < 0:
            continue
        end = _end_before(starts, times, doc, before)
        count, support = 0, 0.0
        for reader in readers[max(starts[doc], end - depth) : end]:
            if reader == user:
                continue
            slot = (reader * 40_503) & (slots - 1)
            while keys[slot] >= 0 and keys[slot] != reader:
                slot = (slot + 1) & (slots - 1)
            if result < 0:
                size = _end_before(user_starts, user_times, reader, before) - user_starts[reader]
                step = 1 / np.sqrt(size * len(own_docs))
                keys[slot] = reader
                likeness[slot] += step
                total += step * size
            else:
                count += 1
                support += likeness[slot]
        if count:
            lift[result] = np.sqrt(support) - np.sqrt(count * total / readings)
    return lift

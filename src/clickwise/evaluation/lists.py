"""Many lists in one flat array: list `i` spans `starts[i]:starts[i + 1]`, and may be empty."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def list_of_row(starts: np.ndarray) -> NDArray[np.int64]:
    return np.repeat(np.arange(len(starts) - 1), np.diff(starts))


def rank_of_row(starts: np.ndarray) -> NDArray[np.int64]:
    """Each row's place in its list, from 1."""
    return np.arange(1, starts[-1] + 1) - np.repeat(starts[:-1], np.diff(starts))


def starts_of(lengths: np.ndarray) -> NDArray[np.int64]:
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def ranges(first: np.ndarray, lengths: np.ndarray) -> NDArray[np.int64]:
    """`lengths[i]` numbers counting up from `first[i]`, for each `i` in turn."""
    starts = starts_of(lengths)
    numbers = np.repeat(first - starts[:-1], lengths)
    numbers += np.arange(starts[-1])
    return numbers


def rows_of_lists(starts: np.ndarray, lists: np.ndarray) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The rows of some of the lists, and where each list starts among them."""
    lengths = starts[lists + 1] - starts[lists]
    return ranges(starts[lists], lengths), starts_of(lengths)


def sum_by_list(values: np.ndarray, starts: np.ndarray) -> NDArray[np.float64]:
    sums = np.zeros(len(starts) - 1)
    filled = np.diff(starts) > 0
    sums[filled] = np.add.reduceat(values, starts[:-1][filled], dtype=np.float64)
    return sums


def count_so_far(flags: np.ndarray, starts: np.ndarray) -> NDArray[np.int64]:
    """How many flags are set in each row's list, down to and including the row."""
    running = starts_of(flags)
    return running[1:] - np.repeat(running[starts[:-1]], np.diff(starts))


def order_by_score(scores: ArrayLike, starts: np.ndarray) -> NDArray[np.int64]:
    """Row numbers that put each list best first. Ties keep their order, and NaN goes last."""
    negated = -np.asarray(scores, dtype=np.float64)
    order = np.arange(len(negated))
    lengths = np.diff(starts)
    # Lists of one length sort together as a matrix, several times faster than one sort on two keys.
    if len(negated) and (lengths == lengths[0]).all():
        return (
            starts[:-1, None] + np.argsort(negated.reshape(len(lengths), -1), axis=1, kind="stable")
        ).ravel()
    for length in np.unique(lengths[lengths > 1]):
        first = starts[:-1][lengths == length, None]
        rows = first + np.arange(length)
        order[rows] = first + np.argsort(negated[rows], axis=1, kind="stable")
    return order

"""Loops that turn a page's likenesses into the columns of its personal features."""

import numpy as np
from numba import njit


@njit(cache=True, nogil=True, fastmath=True)
def summarise_page(
    out: np.ndarray,
    cosines: np.ndarray,
    places: np.ndarray,
    own_places: np.ndarray,
    rows: np.ndarray,
    own_rows: np.ndarray,
) -> None:
    """Fill columns 0 (mean of the three best cosines), 1 (mean cosine), 2 (mean cosine of the topic places),
    4 (best cosine) and 5 (whether the result is an own document)."""
    n_own, n_topics = own_places.shape
    direction = np.zeros(n_topics, np.float32)
    for own in range(n_own):
        square = 1e-12
        for k in range(n_topics):
            square += own_places[own, k] ** 2
        for k in range(n_topics):
            direction[k] += own_places[own, k] / (np.sqrt(square) * n_own)
    for row in range(len(rows)):
        first = second = third = total = along = 0.0
        for own in range(n_own):
            cosine = cosines[row, own]
            total += cosine
            if cosine > third:
                first, second, third = (
                    max(first, cosine),
                    max(second, min(first, cosine)),
                    min(second, cosine),
                )
            if rows[row] >= 0 and rows[row] == own_rows[own]:
                out[row, 5] = 1
        square = 1e-12
        for k in range(n_topics):
            along += places[row, k] * direction[k]
            square += places[row, k] ** 2
        out[row, 0], out[row, 1] = (first + second + third) / min(n_own, 3), total / n_own
        out[row, 2], out[row, 4] = along / np.sqrt(square), first


@njit(cache=True, nogil=True)
def standardise_columns(values: np.ndarray, starts: np.ndarray, noise: np.ndarray) -> None:
    """Within each list, centre the first `len(noise)` columns and divide by their deviation plus `noise`."""
    for page in range(len(starts) - 1):
        first, end = starts[page], starts[page + 1]
        for column in range(len(noise)):
            total = square = 0.0
            for row in range(first, end):
                total += values[row, column]
            mean = total / max(end - first, 1)
            for row in range(first, end):
                square += (values[row, column] - mean) ** 2
            for row in range(first, end):
                deviation = np.sqrt(square / (end - first))
                values[row, column] = (values[row, column] - mean) / (deviation + noise[column])

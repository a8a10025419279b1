"""The kernel of `pairs`."""

import numpy as np
from numba import njit


@njit(cache=True, nogil=True)
def count_shared_pages(
    page: np.ndarray, click: np.ndarray, weight: np.ndarray, spans: np.ndarray, counts: np.ndarray
) -> None:
    """Intersect two sorted runs of `page` for each column of `spans`: pages, and the clicks of each run."""
    for pair in range(spans.shape[1]):
        one, other = spans[0, pair], spans[2, pair]
        while one < spans[1, pair] and other < spans[3, pair]:
            if page[one] == page[other]:
                counts[0, pair] += weight[page[one]]
                counts[1, pair] += weight[page[one]] * click[one]
                counts[2, pair] += weight[page[one]] * click[other]
            if page[one] < page[other]:
                one += 1
            else:
                other += 1

"""Loops over sparse rows. Row `i` of a matrix spans `starts[i]:starts[i + 1]`."""

import numpy as np
from numba import njit

_SLOTS = 4096


@njit(cache=True, nogil=True)
def count_matching(
    starts: np.ndarray, terms: np.ndarray, rows: np.ndarray, required: np.ndarray, frequency: np.ndarray
) -> int:
    """How many of `rows` have every `required` term. Each term of those adds 1 to its `frequency`."""
    matching = 0
    for row in rows:
        own, has_all = terms[starts[row] : starts[row + 1]], True
        for term in required:
            has = False
            for at in range(len(own)):
                has |= own[at] == term
            has_all &= has
        if has_all:
            matching += 1
            for at in range(len(own)):
                frequency[np.uint32(own[at])] += 1
    return matching


@njit(cache=True, nogil=True, fastmath=True)
def mean_squared_products(places: np.ndarray, own_places: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Per row of `places`: the squares of its positive products with `own_places`, weighted by `shares`."""
    means = np.zeros(len(places), np.float32)
    for row in range(len(places)):
        for own in range(len(own_places)):
            product = np.float32(0)
            for k in range(places.shape[1]):
                product += places[row, k] * own_places[own, k]
            means[row] += shares[own] * product * product * (product > 0)
    return means


@njit(cache=True, nogil=True)
def weigh(
    starts: np.ndarray,
    terms: np.ndarray,
    counts: np.ndarray,
    rows: np.ndarray,
    rarity: np.ndarray,
    unknown_rarity: float,
    limit: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Unit tf-idf vectors of `rows`, each cut to its `limit` heaviest terms.

    A term past the end of `rarity` adds to its vector's length and is then left out.
    """
    size = longest = 0
    for row in rows:
        size += min(starts[row + 1] - starts[row], limit)
        longest = max(longest, starts[row + 1] - starts[row])
    kept_starts = np.zeros(len(rows) + 1, np.int64)
    kept_terms = np.empty(size, np.int32)
    kept_weights = np.empty(size, np.float32)
    weights = np.empty(longest, np.float32)
    end = 0
    for i in range(len(rows)):
        first = starts[rows[i]]
        length = starts[rows[i] + 1] - first
        square = 1e-12
        for j in range(length):
            term, count = terms[first + j], counts[first + j]
            weights[j] = rarity[term] if term < len(rarity) else unknown_rarity
            if count > 1:
                weights[j] *= 1 + np.log(count)
            square += weights[j] ** 2
        # Bisection finds the cut without a sort. Ties at the cut fill the room that is left.
        low, high, room = 0.0, 0.0, 0
        if length > limit:
            high, room = np.sqrt(square), limit
            for _ in range(12):
                middle, above = (low + high) / 2, 0
                for j in range(length):
                    above += weights[j] > middle
                if above > limit:
                    low = middle
                else:
                    high, room = middle, limit - above
        for j in range(length):
            if weights[j] <= high:
                if weights[j] <= low or room == 0:
                    continue
                room -= 1
            if terms[first + j] < len(rarity):
                kept_terms[end] = terms[first + j]
                kept_weights[end] = weights[j] / np.sqrt(square)
                end += 1
        kept_starts[i + 1] = end
    return kept_starts, kept_terms[:end], kept_weights[:end]


@njit(cache=True, nogil=True)
def products(
    starts: np.ndarray,
    terms: np.ndarray,
    weights: np.ndarray,
    own_starts: np.ndarray,
    own_terms: np.ndarray,
    own_weights: np.ndarray,
    skipped: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Each result's dot product with each own document, and the largest single term of that sum."""
    head = np.full(_SLOTS, -1, np.int32)
    following = np.empty(len(terms), np.int32)
    result = np.empty(len(terms), np.int32)
    for row in range(len(starts) - 1):
        for at in range(starts[row], starts[row + 1]):
            wanted = True
            for term in skipped:
                wanted &= term != terms[at]
            if wanted:
                following[at], result[at] = head[terms[at] % _SLOTS], row
                head[terms[at] % _SLOTS] = at
    sums = np.zeros((len(starts) - 1, len(own_starts) - 1), np.float32)
    largest = np.zeros((len(starts) - 1, len(own_starts) - 1), np.float32)
    for own in range(len(own_starts) - 1):
        for own_at in range(own_starts[own], own_starts[own + 1]):
            at = head[own_terms[own_at] % _SLOTS]
            while at >= 0:
                if terms[at] == own_terms[own_at]:
                    product = weights[at] * own_weights[own_at]
                    sums[result[at], own] += product
                    largest[result[at], own] = max(largest[result[at], own], product)
                at = following[at]
    return sums, largest


@njit(cache=True, nogil=True, fastmath=True)
def project(
    starts: np.ndarray,
    terms: np.ndarray,
    weights: np.ndarray,
    axes: np.ndarray,
    axis_row: np.ndarray,
    centre: np.ndarray,
) -> np.ndarray:
    """Sparse rows times `axes`, less `centre`. A term's row of `axes` is `axis_row[term]`, or none if -1.

    A row that has no term with an axis stays zero.
    """
    out = np.zeros((len(starts) - 1, axes.shape[1]), np.float32)
    for row in range(len(starts) - 1):
        placed, place = False, out[row]
        for at in range(starts[row], starts[row + 1]):
            if terms[at] < len(axis_row) and axis_row[terms[at]] >= 0:
                placed, axis, weight = True, axes[axis_row[terms[at]]], weights[at]
                for k in range(len(axis)):
                    place[k] += weight * axis[k]
        for k in range(len(centre) * placed):
            place[k] -= centre[k]
    return out


@njit(cache=True, nogil=True)
def best_matches(
    starts: np.ndarray,
    terms: np.ndarray,
    weights: np.ndarray,
    posting_starts: np.ndarray,
    posting_docs: np.ndarray,
    posting_weights: np.ndarray,
    n_docs: int,
    wanted: int,
    depth: int,
) -> np.ndarray:
    """Per row, the `wanted` documents that do best on the last `depth` postings of its terms, or -1."""
    best = np.full((len(starts) - 1, wanted), -1, np.int64)
    scores = np.zeros(n_docs, np.float32)
    touched = np.empty(n_docs, np.int32)
    for row in range(len(starts) - 1):
        n_touched = 0
        for at in range(starts[row], starts[row + 1]):
            if terms[at] + 1 < len(posting_starts):
                last = posting_starts[terms[at] + 1]
                for posting in range(max(posting_starts[terms[at]], last - depth), last):
                    doc = posting_docs[posting]
                    if scores[doc] == 0:
                        touched[n_touched] = doc
                        n_touched += 1
                    scores[doc] += max(weights[at] * posting_weights[posting], 1e-9)
        top = np.zeros(wanted, np.float32)
        for doc in touched[:n_touched]:
            place = wanted
            while place > 0 and top[place - 1] < scores[doc]:
                if place < wanted:
                    top[place], best[row, place] = top[place - 1], best[row, place - 1]
                place -= 1
            if place < wanted:
                top[place], best[row, place] = scores[doc], doc
            scores[doc] = 0
    return best


@njit(cache=True, nogil=True)
def count_shared(
    starts: np.ndarray, items: np.ndarray, own_starts: np.ndarray, own_items: np.ndarray, own_rows: np.ndarray
) -> np.ndarray:
    """How many of each row's items occur in one of its `own_rows`. Own rows are sorted; -1 is none."""
    shared = np.zeros(len(starts) - 1)
    for row in range(len(starts) - 1):
        for item in items[starts[row] : starts[row + 1]]:
            for own in own_rows[row]:
                if own < 0:
                    continue
                low, high = np.int64(own_starts[own]), np.int64(own_starts[own + 1])
                while low < high:
                    middle = (low + high) // 2
                    if own_items[middle] < item:
                        low = middle + 1
                    else:
                        high = middle
                if low < own_starts[own + 1] and own_items[low] == item:
                    shared[row] += 1
                    break
    return shared


@njit(cache=True, nogil=True)
def take_rows(
    starts: np.ndarray, terms: np.ndarray, weights: np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Row -1 is an empty one."""
    taken_starts = np.zeros(len(rows) + 1, np.int64)
    for i in range(len(rows)):
        taken_starts[i + 1] = taken_starts[i] + (starts[rows[i] + 1] - starts[rows[i]] if rows[i] >= 0 else 0)
    taken_terms, taken_weights = np.empty(taken_starts[-1], np.int32), np.empty(taken_starts[-1], np.float32)
    for i in range(len(rows)):
        shift = starts[rows[i]] - taken_starts[i]
        for at in range(taken_starts[i], taken_starts[i + 1]):
            taken_terms[at], taken_weights[at] = terms[at + shift], weights[at + shift]
    return taken_starts, taken_terms, taken_weights

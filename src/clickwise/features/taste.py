"""What each user leans towards in each category and number field, from what they clicked and skipped.

Each result that the user saw lately has a surprise: its click, less what the user's own click rate and its
chance of being looked at predict. A candidate gets the sum of those surprises, each times how alike the two
documents are in the field. So a value counts for nothing merely by being shown often.
"""

from __future__ import annotations

import math

import numpy as np

from clickwise.data.archive import State
from clickwise.features._compiled import Whole, kernel
from clickwise.features._table import LAST, USE, Arrays, Table, claim, place_of
from clickwise.features.clicks import Events
from clickwise.features.documents import EMPTY, ENCODED, FIRST_SHOWN, TEXTS, Documents
from clickwise.features.fields import MAX_TAGS
from clickwise.features.matrix import Block, Feature, Floats, Integers, Pages
from clickwise.features.times import DAY

GROUP = "taste"
MAX_USERS = 2**15
MEMORY = 128
"""How many results are remembered for each user."""
PRIOR_CLICKS = 3.0
# One long page must not push out all the others. Clicks below this still count.
_RESULTS_PER_PAGE = 32
_WORTH_OF_USE = DAY / 4
# A user's row is a ring of documents, then a ring of their chances of being looked at, negated by a click.
_DOCS, _LOOKS = 2, 2 + MEMORY
_UNSEEN = 2.0**-30
# Numbers are compared in steps of a quarter of a deviation, up to three deviations from the user's mean.
_STEPS_PER_DEVIATION, _REACH = 4, 12
_TAG_PLACES = 2 * MEMORY * MAX_TAGS


def features(documents: Documents) -> list[Feature]:
    names = [field.name for field in documents.categories] + list(_number_columns(documents))
    about = "how much more than usual this user clicks results with a like {}"
    return [
        Feature(f"taste_{name}", "personal", 1, None, GROUP, about.format(name), "user time")
        for name in names
    ]


def _number_columns(documents: Documents) -> dict[str, int]:
    """Where `documents.numbers` holds each number field: as its logarithm, if it has a long tail."""
    columns, end = {}, ENCODED
    for field in documents.encoded:
        end += len(field.features())
        if field.kind == "number":
            columns[field.name] = end - 1
    return columns


class Taste:
    def __init__(self, documents: Documents) -> None:
        self.users = Table(2 + 2 * MEMORY, MAX_USERS)
        self._columns = np.array(list(_number_columns(documents).values()), np.int64)

    def observe(self, events: Events, first: int, last: int) -> None:
        """Remember the pages from `first` up to `last`."""
        pages = (events.starts, events.time, events.user, first, last)
        _observe(self.users.arrays, *pages, events.doc, events.seen, events.clicks)

    def read(
        self, pages: Pages, first: int, last: int, documents: Documents, depth: int, rows: Block
    ) -> None:
        shown = (pages.starts, pages.time, pages.user, first, last, pages.slot)
        tags = (documents.spans, documents.tokens, TEXTS + len(documents.texts))
        numbers = (documents.numbers, self._columns)
        space = (np.empty(MEMORY, np.int64), np.empty(MEMORY), *_tag_table())
        _read(self.users.arrays, documents.by_key.arrays, *shown, *tags, *numbers, depth, space, rows)

    def forget(self, user: int) -> None:
        if user in self.users.keys:
            self.users.keep(self.users.keys != user)

    def to_state(self) -> State:
        """Most users fill little of their row, so only that part is stored."""
        state = self.users.to_state()
        values = state["values"]
        filled = np.arange(MEMORY) < values[:, [USE]]
        docs, looks = values[:, _DOCS:_LOOKS][filled], values[:, _LOOKS:][filled]
        return state | {"values": values[:, :_DOCS].copy(), "docs": docs, "looks": looks.astype(np.float32)}

    def load(self, state: State) -> None:
        values = np.pad(state["values"], ((0, 0), (0, 2 * MEMORY)))
        filled = np.arange(MEMORY) < values[:, [USE]]
        values[:, _DOCS:_LOOKS][filled], values[:, _LOOKS:][filled] = state["docs"], state["looks"]
        self.users.load(state | {"values": values})


def _tag_table() -> tuple[np.ndarray, Integers, Floats]:
    return np.empty(_TAG_PLACES, np.int32), np.empty(_TAG_PLACES, np.int64), np.empty(_TAG_PLACES)


@kernel
def _remember(values: Floats, own: Whole, doc: Whole, looks: float) -> None:
    place = np.int64(values[own, USE]) % MEMORY
    values[own, _DOCS + place], values[own, _LOOKS + place] = doc, looks
    # The count wraps once the ring is full, so that heavy use long ago cannot hold a row for ever.
    values[own, USE] = values[own, USE] + 1 if values[own, USE] + 1 < 2 * MEMORY else MEMORY


@kernel
def _observe(
    table: Arrays,
    starts: Integers,
    time: Floats,
    user: Integers,
    first: int,
    last: int,
    doc: Integers,
    seen: Block,
    clicks: Block,
) -> None:
    _, _, values, _ = table
    for page in range(first, last):
        if user[page] == 0:
            continue
        own = claim(table, user[page], _WORTH_OF_USE)
        values[own, LAST] = max(values[own, LAST], time[page])
        for row in range(starts[page], min(starts[page] + _RESULTS_PER_PAGE, starts[page + 1])):
            if seen[row] > 0:
                _remember(values, own, doc[row], np.float64(seen[row]))
        # Clicks come second, as they do in a running service.
        for row in range(starts[page], starts[page + 1]):
            if clicks[row] == 0:
                continue
            count = int(values[own, USE])
            for back in range(1, min(count, MEMORY) + 1):
                place = (count - back) % MEMORY
                if values[own, _DOCS + place] == doc[row]:
                    values[own, _LOOKS + place] = -abs(values[own, _LOOKS + place])
                    break
            else:
                _remember(values, own, doc[row], -_UNSEEN)


@kernel
def _recall(values: Floats, own: Whole, by_key: Arrays, numbers: Floats, time: float, space: tuple) -> Whole:
    """Fill in the slot and surprise of the user's results, and return how many there are; 0 if no click."""
    index, keys, slot_of, _ = by_key
    slots, surprise, _, _, _ = space
    count = min(int(values[own, USE]), MEMORY)
    clicks = looks = 0.0
    for place in range(count):
        clicks += values[own, _LOOKS + place] < 0
        looks += abs(values[own, _LOOKS + place])
    if clicks == 0:
        return 0
    for place in range(count):
        found = index[place_of(index, keys, np.int64(values[own, _DOCS + place]))]
        slot = int(slot_of[found, 0]) if found >= 0 else EMPTY
        slots[place] = EMPTY if numbers[slot, FIRST_SHOWN] > time else slot
        signed = values[own, _LOOKS + place]
        surprise[place] = ((signed < 0) - abs(signed) * clicks / looks) / (clicks + PRIOR_CLICKS)
    return count


@kernel
def _by_tags(
    space: tuple, count: Whole, spans: Integers, tokens: np.ndarray, field: Whole, page: tuple, column: Whole
) -> None:
    """Likeness is the cosine of two sets of tags."""
    slots, surprise, index, keys, sums = space
    first, last, slot, out = page
    for at in range(len(index)):
        index[at] = -1
    size = 0
    for seen in range(count):
        start, end = spans[slots[seen], field, 0], spans[slots[seen], field, 1]
        share = surprise[seen] / math.sqrt(max(end - start, 1))
        for at in range(start, end):
            place = place_of(index, keys, np.int64(tokens[at]))
            if index[place] < 0:
                index[place], keys[size], sums[size] = size, tokens[at], 0.0
                size += 1
            sums[index[place]] += share
    for row in range(first, last):
        start, end = spans[slot[row], field, 0], spans[slot[row], field, 1]
        summed = 0.0
        for at in range(start, end):
            found = index[place_of(index, keys, np.int64(tokens[at]))]
            if found >= 0:
                summed += sums[found]
        out[row, column] = summed / math.sqrt(end - start) if end > start else np.nan


@kernel
def _step(value: float, mean: float, deviation: float) -> Whole:
    steps = _STEPS_PER_DEVIATION * (value - mean) / deviation
    return np.int64(min(max(steps, -_REACH), _REACH) + _REACH + 0.5)


@kernel
def _by_number(space: tuple, count: Whole, numbers: Floats, field: Whole, page: tuple, column: Whole) -> None:
    """Likeness is exp(-distance), in deviations of the values that the user saw."""
    slots, surprise, _, _, sums = space
    first, last, slot, out = page
    known = mean = squares = 0.0
    for seen in range(count):
        value = numbers[slots[seen], field]
        if not math.isnan(value):
            known += 1
            change = value - mean
            mean += change / known
            squares += change * (value - mean)
    if not squares > 0:
        return
    deviation, steps = math.sqrt(squares / known), 2 * _REACH + 1
    for step in range(2 * steps):
        sums[step] = 0
    for seen in range(count):
        if not math.isnan(numbers[slots[seen], field]):
            sums[steps + _step(numbers[slots[seen], field], mean, deviation)] += surprise[seen]
    fade, below, above = math.exp(-1 / _STEPS_PER_DEVIATION), 0.0, 0.0
    for step in range(steps):
        below = fade * below + sums[steps + step]
        sums[step] += below
        sums[steps - 1 - step] += above
        above = fade * (above + sums[2 * steps - 1 - step])
    for row in range(first, last):
        if not math.isnan(numbers[slot[row], field]):
            out[row, column] = sums[_step(numbers[slot[row], field], mean, deviation)]


@kernel
def _centre(page: tuple, column: Whole, depth: int) -> None:
    """Take away the mean of the top. What is missing becomes 0, which favours nothing."""
    first, last, _, out = page
    summed = known = 0.0
    for row in range(first, min(first + depth, last)):
        if not math.isnan(out[row, column]):
            summed, known = summed + out[row, column], known + 1
    for row in range(first, last):
        out[row, column] = 0 if math.isnan(out[row, column]) else out[row, column] - summed / max(known, 1)


@kernel
def _read(
    table: Arrays,
    by_key: Arrays,
    starts: Integers,
    time: Floats,
    user: Integers,
    first: int,
    last: int,
    slot: Integers,
    spans: Integers,
    tokens: np.ndarray,
    first_tag: int,
    numbers: Floats,
    columns: Integers,
    depth: int,
    space: tuple,
    rows: Block,
) -> None:
    index, keys, values, _ = table
    categories = spans.shape[1] - first_tag
    for page in range(first, last):
        own = np.int64(index[place_of(index, keys, user[page])])
        count = _recall(values, own, by_key, numbers, time[page], space) if own >= 0 else 0
        shown = (starts[page], starts[page + 1], slot, rows)
        for column in range(rows.shape[1]):
            if count and column < categories:
                _by_tags(space, count, spans, tokens, first_tag + column, shown, column)
            elif count:
                _by_number(space, count, numbers, columns[column - categories], shown, column)
            _centre(shown, column, depth)

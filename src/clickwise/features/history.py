"""What has been searched for and clicked so far, and a walk through a log that never looks ahead."""

from __future__ import annotations

import numpy as np

from clickwise.data.archive import State
from clickwise.data.log import ClickLog
from clickwise.features._table import in_blocks
from clickwise.features.clicks import ClickHistory, Events
from clickwise.features.documents import Documents
from clickwise.features.log_pages import LogPages
from clickwise.features.matrix import Block, Floats, Integers, Pages
from clickwise.features.taste import Taste
from clickwise.features.traffic import Traffic

_EVENT_ROWS = 500_000
_POSITIONS = np.arange(1, 1001)
_USUAL_CURVE = _POSITIONS.astype(np.float64) ** -0.7


class History:
    def __init__(self, taste: Taste | None = None) -> None:
        self.taste = taste
        self.clicks = ClickHistory()
        self.traffic = Traffic()
        self.curves: dict[str, Floats] = {}
        """Per layout: the examination curve that new pages are counted with."""

    def measure_bias(self, log: ClickLog, seed: int) -> None:
        from clickwise.clicks.bias.estimate import estimate_bias

        curves = estimate_bias(log, seed=seed)
        shown = [log.layouts[code] for code in np.unique(log.page_layout)]
        self.curves = {name: np.clip(curves[name].at(_POSITIONS), 1e-3, 10) for name in shown}

    def examination(self, position: np.ndarray, layout: str | None) -> Floats:
        if (layout or "") in self.curves:
            curve = self.curves[layout or ""]
        else:
            curve = np.mean(list(self.curves.values()), axis=0) if self.curves else _USUAL_CURVE
        return curve.take(position - 1, mode="clip")

    def examination_of(self, log: ClickLog, first: int = 0, last: int | None = None) -> Block:
        """For each row of the pages from `first` up to `last`."""
        last = log.n_pages if last is None else last
        curves = np.array([self.examination(_POSITIONS, name) for name in log.layouts], np.float32)
        position = np.minimum(log.position[log.starts[first] : log.starts[last]], len(_POSITIONS))
        return curves[np.repeat(log.page_layout[first:last], log.lengths[first:last]), position - 1]

    def observe(self, events: Events, documents: Documents, span: range | None = None) -> None:
        first, last = (span.start, span.stop) if span else (0, len(events.time))
        self.clicks.observe(events, first, last, documents)
        self.traffic.observe(events, first, last)
        if self.taste:
            self.taste.observe(events, first, last)

    def forget(self, user: int) -> None:
        self.traffic.forget(user)
        if self.taste:
            self.taste.forget(user)

    def read(
        self,
        pages: Pages,
        documents: Documents,
        depth: int,
        out: tuple[Block, ...],
        span: range | None = None,
    ) -> None:
        first, last = (span.start, span.stop) if span else (0, len(pages.time))
        self.clicks.read(pages, first, last, documents, depth, out[0], out[1])
        self.traffic.read(pages, first, last, out[2])
        if self.taste:
            self.taste.read(pages, first, last, documents, depth, out[3])

    def to_state(self) -> State:
        curves = [[name, curve] for name, curve in self.curves.items()]
        state = {"clicks": self.clicks.to_state(), "traffic": self.traffic.to_state(), "curves": curves}
        return state | ({"taste": self.taste.to_state()} if self.taste else {})

    def load(self, state: State) -> None:
        self.clicks.load(state["clicks"])
        self.traffic.load(state["traffic"])
        self.curves = dict(state["curves"])
        if self.taste:
            self.taste.load(state["taste"])


class Replay:
    """Stands in for `History.read`, and first counts the log's pages that came before each page."""

    def __init__(self, history: History, source: LogPages, seen: Block, wanted: Integers) -> None:
        self.history, self.source = history, source
        # Pages of the same moment do not see each other.
        timed = source.log.has("time")
        self._earlier = np.searchsorted(source.time, source.time[wanted]) if timed else wanted
        self._blocks = (
            (int(block[0]), source.events(block[0], block[-1] + 1, seen))
            for block in in_blocks(source.log.lengths, _EVENT_ROWS)
        )
        self._counted = self._first = self._end = 0

    def read(self, pages: Pages, documents: Documents, depth: int, out: tuple[Block, ...]) -> None:
        earlier, self._earlier = np.split(self._earlier, [len(pages.time)])
        firsts = np.flatnonzero(np.diff(earlier, prepend=-1)).tolist()
        for first, last in zip(firsts, [*firsts[1:], len(earlier)], strict=True):
            self.count_up_to(int(earlier[first]))
            self.history.read(pages, documents, depth, out, range(first, last))

    def count_up_to(self, page: int) -> None:
        while self._counted < page:
            if self._counted == self._end:
                self._first, self._events = next(self._blocks)
                self._end = self._first + len(self._events.time)
            span = range(self._counted - self._first, min(page, self._end) - self._first)
            self.history.observe(self._events, self.source.documents, span)
            self._counted += len(span)

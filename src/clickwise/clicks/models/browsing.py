"""Click models in which a click depends on the document, its rank and the last click above it."""

from typing import Any, ClassVar

import numpy as np

from clickwise.clicks.models import _browsing_kernels as kernels
from clickwise.clicks.models._cells import merge_cells
from clickwise.clicks.models._compiled import TALLIES, Step
from clickwise.clicks.models._pages import Pages
from clickwise.clicks.models.base import PerRow
from clickwise.clicks.models.parametric import Family, ParametricModel
from clickwise.data.log import ClickLog, Kind

_CERTAIN = 1 - 1e-15


class BrowsingModel(ParametricModel):
    """A click needs an attractive result in a slot that is looked at.

    A subclass states its assumption by overriding `slot`.
    """

    link: ClassVar[int] = kernels.PRODUCT
    slot_parameter: ClassVar[str] = "examination"

    @staticmethod
    def slot(rank: np.ndarray, last_click: np.ndarray) -> np.ndarray:
        """A number per situation; those with the same number share a parameter.

        Ranks count from 1, and `last_click` is 0 until there is a click.
        """
        return rank

    def _families(self) -> dict[str, Family]:
        rank, last = np.indices((self._depth + 1, self._depth + 1))
        rank = np.maximum(rank, 1)
        # Deep positions share a rank, so a click above may lie at the same one.
        last = np.minimum(last, rank - 1)
        _, first, slots = np.unique(self.slot(rank, last), return_index=True, return_inverse=True)
        self._slots = slots.reshape(rank.shape)
        # How far the eye has travelled: from the top, or from the last click, which counts for more.
        distance = np.sqrt(rank * (rank - last)).ravel()[first]
        return {self.slot_parameter: Family(self._start(distance), distance)}

    def _start(self, distance: np.ndarray) -> np.ndarray:
        return 0.99 * distance**-0.7

    def _prepare(self, pages: Pages) -> Any:
        slot = kernels.slot_per_row(
            pages, np.ascontiguousarray(self._index[self.slot_parameter][:, self._slots])
        )
        if not self.document_parameters:
            pages = pages._replace(pair=np.zeros_like(pages.pair))
        return merge_cells(pages, slot, len(self._browsing))

    def _expect(self, data: Any, step: Step) -> float:
        if not self.document_parameters:
            unused = np.zeros((1, TALLIES))
            step = step._replace(
                documents=np.full(1, _CERTAIN), leverage=np.zeros(1), document_tallies=unused
            )
        return kernels.expect_cells(data, self.link, self._heed_of(), step)

    def _heed_of(self) -> np.ndarray:
        return np.zeros(0, np.int64)

    def _users(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The `tables`, `shares` and `heed` that the kernels read."""
        tables = np.ascontiguousarray(self._values(self.slot_parameter)[:, None, self._slots])
        return tables, np.ones((len(tables), 1)), np.ones(len(tables))

    def _attractive(self, log: ClickLog) -> PerRow:
        return self._per_row(log)[0] if self.document_parameters else np.ones(len(log))

    def _walk(self, log: ClickLog, pages: Pages, luck: np.ndarray) -> PerRow:
        return kernels.walk(pages, self.link, self._attractive(log), *self._users(), luck)

    def _given_above(self, log: ClickLog) -> PerRow:
        return self._walk(log, self._pages(log), np.zeros(0))

    def _sample(self, log: ClickLog, luck: PerRow) -> np.ndarray:
        pages = self._pages(log)._replace(click=np.zeros_like(log.click))
        self._walk(log, pages, luck)
        return pages.click

    def _marginal(self, log: ClickLog) -> PerRow:
        if (self._slots == self._slots[:, :1]).all() and self._users()[1].shape[1] == 1:
            return self._given_above(log)
        return kernels.marginal(self._pages(log), self.link, self._attractive(log), *self._users())

    def _attractiveness(self, log: ClickLog) -> PerRow:
        pages = self._pages(log)
        alone = pages._replace(
            starts=np.arange(len(log) + 1),
            position=np.ones_like(log.position),
            layout=log.per_row(pages.layout),
        )
        return self._walk(log, alone, np.zeros(0))


class PBM(BrowsingModel):
    """Position-based model: each position is looked at with a chance of its own (Richardson et al. 2007)."""

    name = "pbm"
    kinds = ("pages", "counts")

    def _described(self) -> dict[str, np.ndarray]:
        # Only ratios can be known: halving the curve and doubling attractiveness predicts the same clicks.
        curve = self._values("examination")
        return {"examination": curve / curve[:, :1]}


class UBM(BrowsingModel):
    """User browsing model: looking depends on the rank and on the last click (Dupret and Piwowarski 2008)."""

    name = "ubm"

    @staticmethod
    def slot(rank: np.ndarray, last_click: np.ndarray) -> np.ndarray:
        return rank * (rank - 1) // 2 + last_click

    def _examination(self, log: ClickLog) -> PerRow:
        # Attractiveness cancels, so the documents need not be looked up.
        pages, (tables, shares, heed) = self._pages(log), self._users()
        looked = kernels.walk(pages, self.link, np.ones(len(log)), tables, shares, heed, np.zeros(0))
        first = tables[:, 0, 1, 0]
        looked /= first[0] if len(first) == 1 else log.per_row(first[pages.layout])
        return looked

    def _described(self) -> dict[str, np.ndarray]:
        tables = self._users()[0][:, 0, 1:, :-1]
        table = (tables / tables[:, :1, :1]).astype(object)
        table[:, ~np.tri(self._depth, dtype=bool)] = None
        return {"examination": table}


class RCTR(BrowsingModel):
    """Each position has a click rate, whatever stands there."""

    name = "rctr"
    kinds: ClassVar[tuple[Kind, ...]] = ("pages", "counts")
    document_parameters = ()
    slot_parameter = "click_rate"


class GCTR(RCTR):
    """One click rate for everything."""

    name = "gctr"
    kinds = ("pages", "counts", "clicks")

    @staticmethod
    def slot(rank: np.ndarray, last_click: np.ndarray) -> np.ndarray:
        return np.zeros_like(rank)

    def _described(self) -> dict[str, np.ndarray]:
        return {"click_rate": self._values("click_rate")[:, 0]}


class DCTR(BrowsingModel):
    """Each document has a click rate, wherever it stands: the baseline with no position bias."""

    name = "dctr"
    kinds = ("pages", "counts", "clicks")
    uses_placing = False

    def _families(self) -> dict[str, Family]:
        self._slots = np.zeros((self._depth + 1, self._depth + 1), np.int64)
        return {}

    def _prepare(self, pages: Pages) -> Any:
        return merge_cells(pages, np.zeros_like(pages.pair), 1)

    def _expect(self, data: Any, step: Step) -> float:
        return super()._expect(
            data, step._replace(browsing=np.ones(1), browsing_tallies=np.zeros((1, TALLIES)))
        )

    def _users(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        layouts = len(self._layouts)
        return np.ones((layouts, 1, 2, 2)), np.ones((layouts, 1)), np.ones(layouts)


class Logistic(BrowsingModel):
    """Each position adds a weight to the document's log-odds of a click (Craswell et al. 2008)."""

    name = "logistic"
    kinds = ("pages", "counts")
    link = kernels.ODDS
    uses_placing = False
    slot_parameter = "weight"

    def _start(self, distance: np.ndarray) -> np.ndarray:
        return 1 / (1 + distance**0.6)

    def _described(self) -> dict[str, np.ndarray]:
        log_odds = np.log(self._values("weight") / (1 - self._values("weight")))
        return {"weight": log_odds - log_odds[:, :1]}


class Blind(BrowsingModel):
    """Some decisions heed the result; the others click by position alone (Craswell et al. 2008)."""

    name = "blind"
    kinds = ("pages", "counts")
    link = kernels.BLEND
    slot_parameter = "blind_click"

    def _start(self, distance: np.ndarray) -> np.ndarray:
        return 0.5 / distance

    def _families(self) -> dict[str, Family]:
        return super()._families() | {"heed": Family(0.7)}

    def _heed_of(self) -> np.ndarray:
        return np.repeat(self._index["heed"], self._depth)

    def _users(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return *super()._users()[:2], self._values("heed")

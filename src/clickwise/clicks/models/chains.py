"""Click models in which people read down the page, and stop for good. They skip over gaps in positions."""

from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np

from clickwise.clicks.models import _chain_kernels as kernels
from clickwise.clicks.models._compiled import SUCCESSES, TALLIES, TRIALS, Step
from clickwise.clicks.models._pages import Pages, merge_identical, ranks_of, take
from clickwise.clicks.models.base import PerRow
from clickwise.clicks.models.parametric import Family, ParametricModel
from clickwise.data.log import ClickLog

# Indices of two constants that follow the browsing parameters.
NEVER, ALWAYS = -2, -1
_CONSTANTS = (0.0, 1.0)


class ChainModel(ParametricModel):
    """The first result is looked at. A subclass says when people read on."""

    satisfied_by: ClassVar[str | None] = None
    """The document parameter that gives the chance that a click satisfies."""

    @abstractmethod
    def _reads_on(self) -> tuple[Any, Any, Any]:
        """The parameter that applies after a skip, after a click, and after a click that satisfied."""

    def _families(self) -> dict[str, Family]:
        return {}

    def _links(self) -> kernels.Links:
        layouts, size = len(self._layouts), len(self._browsing) + 2
        skip, click, satisfaction = (np.asarray(index) % size for index in self._reads_on())
        by_rank = np.broadcast_to(click if click.ndim == 2 else click[..., None], (layouts, self._depth))
        return kernels.Links(
            np.full(layouts, skip), np.pad(by_rank, ((0, 0), (1, 0))).copy(), np.full(layouts, satisfaction)
        )

    def _prepare(self, pages: Pages, n_pairs: int) -> Any:
        return merge_identical(pages), self._links()

    def _expect(self, data: Any, step: Step) -> float:
        names = self.document_parameters
        satisfaction_at = names.index(self.satisfied_by) if self.satisfied_by else -1
        values = np.append(step.browsing, _CONSTANTS)
        padded = step._replace(browsing=values, browsing_tallies=np.zeros((len(values), TALLIES)))
        likelihood = kernels.expect_chain(data[0], data[1], len(names), satisfaction_at, padded)
        step.browsing_tallies[:] = padded.browsing_tallies[:NEVER]
        return likelihood

    def _chances(self, log: ClickLog, pages: Pages) -> tuple[PerRow, np.ndarray, PerRow]:
        """Attractiveness, and the chances of reading on after a skip and after a click."""
        documents = dict(zip(self.document_parameters, self._per_row(log), strict=True))
        skip, click, satisfaction = (np.append(self._browsing, _CONSTANTS)[index] for index in self._links())
        layout = log.per_row(pages.layout)
        after_click = click[layout, np.minimum(ranks_of(log.position), self._depth)]
        if self.satisfied_by:
            after_click += documents[self.satisfied_by] * (satisfaction[layout] - after_click)
        return documents["attractiveness"], skip, after_click

    def _given_above(self, log: ClickLog) -> PerRow:
        pages = self._pages(log)
        return kernels.walk(pages, *self._chances(log, pages), np.zeros(0))

    def _sample(self, log: ClickLog, luck: PerRow) -> np.ndarray:
        pages = self._pages(log)._replace(click=np.zeros_like(log.click))
        kernels.walk(pages, *self._chances(log, pages), luck)
        return pages.click

    def _marginal(self, log: ClickLog) -> PerRow:
        pages = self._pages(log)
        return kernels.marginal(pages, *self._chances(log, pages))

    def _attractiveness(self, log: ClickLog) -> PerRow:
        return self._per_row(log)[0]


class Cascade(ChainModel):
    """People read down to their first click, and stop there (Craswell et al. 2008)."""

    name = "cascade"

    def _reads_on(self) -> tuple[Any, Any, Any]:
        return ALWAYS, NEVER, NEVER

    def _prepare(self, pages: Pages, n_pairs: int) -> Any:
        # The model cannot explain a second click, so it learns nothing from below the first.
        clicks = np.append(np.flatnonzero(pages.click), len(pages.click))
        stops = np.minimum(clicks[np.searchsorted(clicks, pages.starts[:-1])] + 1, pages.starts[1:])
        return super()._prepare(take(pages, np.arange(len(stops)), stops, 0), n_pairs)


class CountableChain(ChainModel):
    """Args:
    counting: fit as the literature usually does, in one pass, by assuming that nobody reads past
        their last click. That is biased; the default is maximum likelihood.
    """

    def __init__(self, *, counting: bool = False, **settings: Any) -> None:
        super().__init__(**settings)
        self.settings["counting"] = counting

    def _expect(self, data: Any, step: Step) -> float:
        if not self.settings["counting"]:
            return super()._expect(data, step)
        pages, links = data
        page = np.repeat(np.arange(len(pages.weight)), np.diff(pages.starts))
        last = pages.starts[1:] - 1
        clicks = np.flatnonzero(pages.click)
        last[page[clicks]] = clicks
        looked = np.flatnonzero(np.arange(len(page)) <= last[page])
        own = len(self.document_parameters) * pages.pair
        stopped, weight = clicks == last[page[clicks]], pages.weight[page]
        counts = [(step.document_tallies, own[looked], weight[looked], pages.click[looked])]
        if self.satisfied_by:
            counts.append((step.document_tallies, own[clicks] + 1, weight[clicks], stopped))
        else:
            index = links.after_click[pages.layout[page[clicks]], ranks_of(pages.position[clicks])]
            counts.append((step.browsing_tallies, index, weight[clicks], ~stopped))
        for tallies, index, trials, success in counts:
            tallies[:, TRIALS] += np.bincount(index, trials, len(tallies))
            tallies[:, SUCCESSES] += np.bincount(index, trials * success, len(tallies))
        return 0.0


class DCM(CountableChain):
    """Dependent click model: after a click, people read on with a chance per rank (Guo et al. 2009)."""

    name = "dcm"

    def _families(self) -> dict[str, Family]:
        return {"continuation": Family(np.full(self._depth, 0.5), np.arange(1, self._depth + 1))}

    def _reads_on(self) -> tuple[Any, Any, Any]:
        return ALWAYS, self._index["continuation"], NEVER


class SDBN(CountableChain):
    """Simplified DBN: people read on until a click satisfies them (Chapelle and Zhang 2009)."""

    name = "sdbn"
    document_parameters = ("attractiveness", "satisfaction")
    satisfied_by = "satisfaction"

    def _reads_on(self) -> tuple[Any, Any, Any]:
        return ALWAYS, ALWAYS, NEVER


class DBN(ChainModel):
    """Dynamic Bayesian network: as SDBN, but people may give up at any result (Chapelle and Zhang 2009)."""

    name = "dbn"
    document_parameters = ("attractiveness", "satisfaction")
    satisfied_by = "satisfaction"

    def _families(self) -> dict[str, Family]:
        return {"continuation": Family(0.85)}

    def _reads_on(self) -> tuple[Any, Any, Any]:
        return self._index["continuation"], self._index["continuation"], NEVER


class CCM(ChainModel):
    """Click chain model: a click satisfies as often as the result attracts (Guo et al. 2009)."""

    name = "ccm"
    satisfied_by = "attractiveness"

    def _families(self) -> dict[str, Family]:
        return {"after_skip": Family(0.85), "after_click": Family(0.6), "after_satisfaction": Family(0.3)}

    def _reads_on(self) -> tuple[Any, Any, Any]:
        return self._index["after_skip"], self._index["after_click"], self._index["after_satisfaction"]

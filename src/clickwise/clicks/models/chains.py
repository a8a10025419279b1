"""Click models in which people read down the page, and stop for good. They skip over gaps in positions."""

from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np

from clickwise.clicks.models import _chain_kernels as kernels
from clickwise.clicks.models._chain_pages import Links, cut_at_last_click
from clickwise.clicks.models._compiled import SUCCESSES, TALLIES, TRIALS, Step
from clickwise.clicks.models._pages import Pages, ranks_of, take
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

    def _links(self) -> Links:
        shape, size = (len(self._layouts), self._depth), len(self._browsing) + 2
        indices = map(np.asarray, self._reads_on())
        tables = [np.broadcast_to(own if own.ndim == 2 else own[..., None], shape).ravel() for own in indices]
        distinct, situation = np.unique(np.array(tables) % size, axis=1, return_inverse=True)
        by_rank = np.pad(situation.reshape(shape), ((0, 0), (1, 0)), mode="edge")
        skip, click, satisfaction = np.ascontiguousarray(distinct)
        return Links(skip, click, satisfaction, np.ascontiguousarray(by_rank, np.int32))

    def _prepare(self, pages: Pages) -> Any:
        return cut_at_last_click(pages, self._links())

    def _expect(self, data: Any, step: Step) -> float:
        names = self.document_parameters
        satisfaction_at = names.index(self.satisfied_by) if self.satisfied_by else -1
        values = np.append(step.browsing, _CONSTANTS)
        padded = step._replace(browsing=values, browsing_tallies=np.zeros((len(values), TALLIES)))
        likelihood = kernels.expect_heads(data.heads, data.links, len(names), satisfaction_at, padded)
        likelihood += kernels.expect_tails(data.tails, data.links, len(names), satisfaction_at, padded)
        step.browsing_tallies[:] = padded.browsing_tallies[:NEVER]
        return likelihood

    def _chances(self, log: ClickLog, pages: Pages) -> tuple[PerRow, np.ndarray, PerRow]:
        """Attractiveness, and the chances of reading on after a skip and after a click."""
        documents = dict(zip(self.document_parameters, self._per_row(log), strict=True))
        *links, situation = self._links()
        skip, click, satisfaction = (
            np.append(self._browsing, _CONSTANTS)[index][situation] for index in links
        )
        layout = log.per_row(pages.layout)
        after_click = click[layout, np.minimum(ranks_of(log.position), self._depth)]
        if self.satisfied_by:
            after_click += documents[self.satisfied_by] * (satisfaction[layout, 0] - after_click)
        return documents["attractiveness"], skip[:, 0].copy(), after_click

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

    def _prepare(self, pages: Pages) -> Any:
        # The model cannot explain a second click, so it learns nothing from below the first.
        clicks = np.append(np.flatnonzero(pages.click), len(pages.click))
        stops = np.minimum(clicks[np.searchsorted(clicks, pages.starts[:-1])] + 1, pages.starts[1:])
        return super()._prepare(take(pages, np.arange(len(stops)), pages.starts[:-1], stops))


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
        heads, tails, links = data
        width, lengths, first = len(self.document_parameters), np.diff(tails.starts), tails.starts[:-1]
        stopped = tails.click[first] > 0
        looked = np.repeat(~stopped, lengths) | (tails.click > 0)
        counts = [
            (step.document_tallies, width * heads.pair, heads.clicks, 1),
            (step.document_tallies, width * heads.pair, heads.skips, 0),
            (
                step.document_tallies,
                width * tails.pair,
                np.repeat(tails.weight, lengths) * looked,
                tails.click,
            ),
        ]
        if self.satisfied_by:
            counts.append((step.document_tallies, width * heads.pair + 1, heads.clicks, 0))
            counts.append((step.document_tallies, width * tails.pair[first] + 1, tails.weight * stopped, 1))
        else:
            counts.append((step.browsing_tallies, links.after_click[heads.slot], heads.clicks, 1))
            counts.append((step.browsing_tallies, links.after_click[tails.layout], tails.weight * stopped, 0))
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

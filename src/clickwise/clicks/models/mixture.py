"""A mixture of kinds of search, each with its own way of reading a page."""

from typing import Any

import numpy as np

from clickwise.clicks.models import _browsing_kernels as kernels
from clickwise.clicks.models._compiled import Step, count, kernel, skip_evidence, tally
from clickwise.clicks.models._pages import Pages, merge_identical
from clickwise.clicks.models.browsing import BrowsingModel
from clickwise.clicks.models.parametric import Family
from clickwise.errors import InputError

_SITUATIONS = ("before_a_click", "just_after_a_click", "later")
MAX_KINDS = 8


class Mixture(BrowsingModel):
    """Each search is of a hidden kind, such as navigational, browsing or abandoning.

    The kinds agree on which results are attractive. Each has its own chance of looking at a rank before
    any click, just after one, and later.

    Args:
        n_kinds: how many kinds there are.
    """

    name = "mixture"
    prior_rounds = 25

    def __init__(self, *, n_kinds: int = 3, tolerance: float = 5e-7, **settings: Any) -> None:
        if not 2 <= n_kinds <= MAX_KINDS:
            raise InputError(f"n_kinds must be from 2 to {MAX_KINDS}, not {n_kinds}.")
        super().__init__(tolerance=tolerance, **settings)
        self.settings["n_kinds"] = n_kinds

    @staticmethod
    def slot(rank: np.ndarray, last_click: np.ndarray) -> np.ndarray:
        return len(_SITUATIONS) * rank + np.where(last_click == 0, 0, np.where(last_click == rank - 1, 1, 2))

    def _families(self) -> dict[str, Family]:
        depth = super()._families()["examination"].depth
        kinds = self.settings["n_kinds"]
        # Kinds that start alike stay alike, so they start from the least patient to the most.
        patience = np.linspace(0, 1, kinds)
        unclicked = np.isin(np.arange(len(depth)), self._slots[:, 0])
        families = {
            f"kind {kind}": Family(
                np.where(unclicked, 0.7 + 0.25 * share, 0.1 + 0.85 * share) * depth ** (1.4 * share - 1.5),
                depth,
            )
            for kind, share in enumerate(patience)
        }
        # The chance of being each kind, given that the search is of no earlier kind.
        return families | {"share": Family(1 / np.arange(kinds, 1, -1))}

    def _examination_index(self) -> np.ndarray:
        """By layout, kind and slot."""
        return np.stack([self._index[f"kind {kind}"] for kind in range(self.settings["n_kinds"])], axis=1)

    def _shares(self, browsing: np.ndarray) -> np.ndarray:
        taken = np.pad(browsing[self._index["share"]], ((0, 0), (0, 1)), constant_values=1.0)
        return taken * np.cumprod(np.pad(1 - taken[:, :-1], ((0, 0), (1, 0)), constant_values=1.0), axis=1)

    def _prepare(self, pages: Pages) -> Any:
        pages = merge_identical(pages)
        return pages, kernels.slot_per_row(pages, np.ascontiguousarray(self._index["kind 0"][:, self._slots]))

    def _expect(self, data: Any, step: Step) -> float:
        shares = self._shares(step.browsing)
        members, stride = np.zeros_like(shares), self._index["kind 0"].size
        likelihood = _expect_mixture(data[0], data[1], stride, shares, members, step)
        this_or_later = np.cumsum(members[:, ::-1], axis=1)[:, ::-1]
        step.browsing_tallies[self._index["share"], :2] = np.stack([members, this_or_later], axis=-1)[:, :-1]
        return likelihood

    def _users(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        tables = np.ascontiguousarray(self._browsing[self._examination_index()][:, :, self._slots])
        return tables, self._shares(self._browsing), np.ones(len(tables))

    def _described(self) -> dict[str, np.ndarray]:
        tables, shares, _ = self._users()
        rank = np.arange(1, self._depth + 1)
        last_clicks = (0 * rank, rank - 1, np.minimum(rank - 1, 1))
        curves = {name: tables[:, :, rank, last] for name, last in zip(_SITUATIONS, last_clicks, strict=True)}
        return {"shares": shares} | {f"examination_{name}": curve for name, curve in curves.items()}


@kernel()
def _expect_mixture(
    pages: Pages, slot: np.ndarray, stride: int, shares: np.ndarray, members: np.ndarray, step: Step
) -> float:
    """`slot` holds the first kind's parameters; each further kind's lie `stride` on."""
    browsing, documents, leverage, browsing_tallies, document_tallies, score = step
    kinds, total = shares.shape[1], 0.0
    belief = np.empty(kinds)
    for page, weight in enumerate(pages.weight):
        first, stop, layout = pages.starts[page], pages.starts[page + 1], pages.layout[page]
        for kind in range(kinds):
            belief[kind] = shares[layout, kind]
        # In stretches, so that a long page's likelihood does not underflow.
        for stretch in range(first, stop, 12):
            likelihood = 0.0
            for kind in range(kinds):
                product = belief[kind]
                for row in range(stretch, min(stretch + 12, stop)):
                    p = documents[pages.pair[row]] * browsing[slot[row] + kind * stride]
                    product *= 1 - p + pages.click[row] * (2 * p - 1)
                belief[kind] = product = product + 1e-300
                likelihood += product
            total += weight * np.log(likelihood) if score else 0.0
            for kind in range(kinds):
                belief[kind] /= likelihood
        for kind in range(kinds):
            members[layout, kind] += weight * belief[kind]
        for row in range(first, stop):
            pair = pages.pair[row]
            a, clicked, trials = documents[pair], np.float64(pages.click[row]), 0.0
            for kind in range(kinds):
                own = slot[row] + kind * stride
                x = browsing[own]
                looked, worth = skip_evidence(max(clicked, x * (1 - a) / (1 - a * x)), a, leverage[pair])
                count(browsing_tallies, own, weight * belief[kind], looked, 1.0)
                trials += belief[kind] * worth
            tally(document_tallies, pair, weight, clicked, trials, a)
    return total

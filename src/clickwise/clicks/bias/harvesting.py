"""The estimators of intervention harvesting (Agarwal et al. 2019): pivot, adjacent chain and all pairs.

Each compares click rates over the documents that were shown at both of two positions. `rates[..., k, l]`
sums those documents' rates at k, and `shared[..., k, l]` counts them. An unknown value is NaN.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse import csgraph

from clickwise.clicks.bias.likelihood import Groups

# The bootstrap deals queries into this many bundles and resamples those, whatever the size of the log.
_BUNDLES = 200
_FEW_QUERIES = 30


def _ratios(rates: np.ndarray, upper: np.ndarray, lower: np.ndarray) -> np.ndarray:
    above, below = rates[..., upper, lower], rates[..., lower, upper]
    return np.divide(below, above, out=np.full_like(below, np.nan), where=(above > 0) & (below > 0))


def pivot(rates: np.ndarray, shared: np.ndarray) -> np.ndarray:
    """Compare each position with the first."""
    lower = np.arange(1, rates.shape[-1])
    return np.insert(_ratios(rates, 0 * lower, lower), 0, 1.0, axis=-1)


def adjacent_chain(rates: np.ndarray, shared: np.ndarray) -> np.ndarray:
    """Compare each position with the one above, and multiply."""
    lower = np.arange(1, rates.shape[-1])
    return np.insert(np.cumprod(_ratios(rates, lower - 1, lower), axis=-1), 0, 1.0, axis=-1)


def all_pairs(rates: np.ndarray, shared: np.ndarray) -> np.ndarray:
    """Maximum likelihood over every pair of positions, each pair with an attractiveness of its own."""
    return np.array([_all_pairs(*sample) for sample in zip(rates, shared, strict=True)])


def _all_pairs(rates: np.ndarray, shared: np.ndarray) -> np.ndarray:
    rates = rates * (1 - np.eye(len(rates)))
    component = csgraph.connected_components(rates > 0, connection="strong")[1]
    known = np.flatnonzero(component == component[0])
    # Half a miss in a thousand keeps a rate of exactly 1 off the boundary.
    rates, shared = rates[np.ix_(known, known)], shared[np.ix_(known, known)]
    shared = np.maximum(shared, 1.0005 * np.maximum(rates, rates.T)) + 1e-12
    both, curve = rates + rates.T, np.ones(len(known))
    for _ in range(100 if len(known) > 1 else 0):
        linear = curve[:, None] * (shared + rates.T)
        linear = linear + linear.T
        root = np.sqrt(np.maximum(linear**2 - 8 * shared * np.outer(curve, curve) * both, 0))
        chance = curve[:, None] * 2 * both / (linear + root)
        score = ((rates - shared * chance) / (1 - chance)).sum(axis=1)
        firmness = shared * chance / (1 - chance)
        link = firmness * firmness.T / (firmness + firmness.T + 1e-300)
        step = np.linalg.solve((np.diag(link.sum(axis=1)) - link)[1:, 1:], score[1:])
        curve[1:] *= np.exp(step / max(1.0, 2 * np.abs(step).max()))
        if np.abs(step).max() < 1e-8:
            break
    full = np.full(len(component), np.nan)
    full[known] = curve
    return full


HARVESTERS: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "pivot": pivot,
    "adjacent-chain": adjacent_chain,
    "all-pairs": all_pairs,
}


def harvest(
    name: str, cells: Groups, query: np.ndarray, samples: int, rng: np.random.Generator
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """The positions, and a curve over them for the log (row 0) and for each bootstrap sample of it."""
    positions, slot = np.unique(cells.position, return_inverse=True)
    size = len(positions)
    unit = np.unique(query, return_inverse=True)[1]
    document = np.unique(cells.group, return_inverse=True)[1]
    unit = unit if unit.max() + 1 >= _FEW_QUERIES else document
    bundles = min(int(unit.max()) + 1, _BUNDLES)
    bundle = rng.permutation(unit.max() + 1)[unit] % bundles
    ones = np.ones(len(slot))
    shown = sparse.csr_array((ones, (document, slot)))

    def resampled(values: np.ndarray) -> np.ndarray:
        by_bundle = sparse.csr_array(
            (values, (bundle * size + slot, document)), (bundles * size, shown.shape[0])
        )
        return (times @ (by_bundle @ shown).toarray().reshape(bundles, -1)).reshape(-1, size, size)

    times = np.vstack([np.ones(bundles), rng.multinomial(bundles, np.full(bundles, 1 / bundles), samples)])
    return positions, HARVESTERS[name](resampled(cells.clicks / cells.showings), resampled(ones))

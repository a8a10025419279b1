"""Anderson acceleration: the mix of the last few EM steps that leaves the shortest step to take."""

import numpy as np

from clickwise.clicks.models._block import MEMORY, Move

_RIDGE = 1e-4


class Anderson:
    """It sees only products of steps, which add up over partitions."""

    def __init__(self) -> None:
        self._products = np.zeros((MEMORY, MEMORY))
        self._kept: list[int] = []

    @property
    def leaping(self) -> bool:
        """Whether the next move differs from a plain EM step."""
        return len(self._kept) > 1

    def accept(self, step: int, products: np.ndarray) -> None:
        self._products[step] = self._products[:, step] = products
        self._kept.append(step)

    def restart(self) -> None:
        """Make the next move the plain EM step from the last accepted point."""
        self._kept = self._kept[-1:]

    def next_move(self) -> Move:
        mix, kept = np.zeros(MEMORY), self._kept
        if not kept:
            return Move(mix, 0, 0)
        products = self._products[np.ix_(kept, kept)]
        weights = np.linalg.solve(
            products + np.diag(_RIDGE * products.diagonal() + 1e-30), np.ones(len(kept))
        )
        mix[kept] = weights / weights.sum()
        self._kept = kept[1 - MEMORY :]
        return Move(mix, kept[-1], min(set(range(MEMORY)) - set(self._kept)))

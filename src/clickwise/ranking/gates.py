"""How query features become a weight for each aspect. Inputs and weights have a column per list."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np


@dataclass(frozen=True)
class TradeOff:
    """JRFL's gate: freshness has the weight `alpha = centre + input`, and relevance `1 - alpha`.

    The paper's centre is 0, so its penalty pulls towards relevance. 0.5 favours neither.
    """

    centre: float = 0.5
    aspects: ClassVar[int] = 2
    inputs: ClassVar[int] = 1

    @property
    def bounds(self) -> tuple[float, float]:
        return -self.centre, 1 - self.centre

    def weights(self, inputs: np.ndarray) -> np.ndarray:
        alpha = np.minimum(np.maximum(self.centre + inputs[0], 0.0), 1.0)
        return np.array([1 - alpha, alpha])

    def slopes(self, inputs: np.ndarray, owner: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """The derivative of each row's score in each input."""
        return scores[1:] - scores[:1]


@dataclass(frozen=True)
class Dials:
    """Each aspect has a weight of its own, from 0 to 2, so even a very unusual query gets a sane one."""

    aspects: int
    bounds: ClassVar[None] = None

    @property
    def inputs(self) -> int:
        return self.aspects

    def weights(self, inputs: np.ndarray) -> np.ndarray:
        return 1 + np.tanh(inputs / 2)

    def slopes(self, inputs: np.ndarray, owner: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return scores * ((1 - np.tanh(inputs / 2) ** 2) / 2).take(owner, axis=1)


Gate = TradeOff | Dials

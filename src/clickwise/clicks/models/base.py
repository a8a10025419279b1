"""The verbs that every click model has."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from clickwise.clicks.models.scores import log_likelihood, perplexity
from clickwise.data.archive import State
from clickwise.data.log import ClickLog, Kind
from clickwise.data.read import read_log
from clickwise.errors import InputError, NotFittedError

PerRow = NDArray[np.float64]
_MARGINAL_SAMPLES = 50
_WHY_NOT = {
    "counts": "it needs whole pages, and this log holds only summed counts",
    "clicks": "it needs the results that were shown and not clicked, and this log holds only clicks",
}


class ClickModel(ABC):
    """A story of how people click. Each method takes a `ClickLog`, or anything that `read_log` reads,
    and gives a value per row of that `ClickLog`.

    A new model needs only `name`, `_fit` and `_given_above`; the other verbs follow from them.
    """

    name: ClassVar[str]
    kinds: ClassVar[tuple[Kind, ...]] = ("pages",)
    """The kinds of log that it can learn from."""
    _fitted = False

    def fit(self, log: Any) -> Self:
        log = read_log(log)
        self._check_log(log)
        self._fit(log)
        self._fitted = True
        return self

    def updated(self, log: Any, fade: float = 1.0) -> Self:
        """A new model that has also learned from `log`. What this one saw counts `fade` times as much."""
        log = self._ready(log)
        self._check_log(log, "update")
        model = self._updated(log, fade)
        model._fitted = True
        return model

    @classmethod
    def why_not(cls, log: Any) -> str | None:
        """Why the model cannot learn from this log, if it cannot."""
        if log.n_pages == 0:
            return "the log has no pages"
        return None if log.kind in cls.kinds else _WHY_NOT[log.kind]

    def predict(self, log: Any) -> PerRow:
        """The chance of a click, knowing none of the page's clicks."""
        return self._marginal(self._ready(log))

    def predict_given_above(self, log: Any) -> PerRow:
        """The chance of a click, knowing the clicks above it."""
        return self._given_above(self._ready(log))

    def attractiveness(self, log: Any) -> PerRow:
        """The chance of a click if the result stood first."""
        return self._attractiveness(self._ready(log))

    def examination(self, log: Any) -> PerRow:
        """The chance of being looked at, knowing the clicks above, where position 1 always is."""
        return self._examination(self._ready(log))

    def sample(self, log: Any, seed: int = 0) -> ClickLog:
        """The same pages, with clicks drawn from the model."""
        log = self._ready(log)
        return log.with_clicks(self._sample(log, np.random.default_rng(seed).random(len(log))))

    def log_likelihood(self, log: Any) -> float:
        """The mean, over shown results, of ln P(outcome | the clicks above it). Higher is better."""
        log = self._ready(log)
        return log_likelihood(log, self._given_above(log))

    def perplexity(self, log: Any) -> float:
        """The mean, over positions, of the perplexity of `predict`. 1 is perfect and 2 is a coin."""
        log = self._ready(log)
        return perplexity(log, self._marginal(log))

    def parameters(self) -> dict[str, Any]:
        """The parameters that belong to no one document, as plain values."""
        return {}

    def to_state(self) -> State:
        raise InputError(f"{self.name} is not a built-in click model, so it cannot be saved in a model file.")

    @abstractmethod
    def _fit(self, log: ClickLog) -> None: ...

    @abstractmethod
    def _given_above(self, log: ClickLog) -> PerRow: ...

    def _updated(self, log: ClickLog, fade: float) -> Self:
        raise InputError(f"{self.name} cannot be updated. Fit it again on all the pages.")

    def _attractiveness(self, log: ClickLog) -> PerRow:
        raise InputError(f"{self.name} does not estimate attractiveness.")

    def _examination(self, log: ClickLog) -> PerRow:
        return self._given_above(log) / self._attractiveness(log)

    def _sample(self, log: ClickLog, luck: PerRow) -> np.ndarray:
        """Click where `luck` is below the chance, one row of every page at a time."""
        click = np.zeros(len(log), np.uint8)
        for depth in range(log.lengths.max(initial=0)):
            rows = log.starts[:-1][log.lengths > depth] + depth
            click[rows] = luck[rows] < self._given_above(log.with_clicks(click))[rows]
        return click

    def _marginal(self, log: ClickLog) -> PerRow:
        """Averaged over sampled clicks, for a model that has no exact form."""
        rng = np.random.default_rng(0)
        drawn = (self._sample(log, rng.random(len(log))) for _ in range(_MARGINAL_SAMPLES))
        return np.mean([self._given_above(log.with_clicks(click)) for click in drawn], axis=0)

    def _ready(self, log: Any) -> ClickLog:
        self._check_fitted()
        return read_log(log)

    def _check_log(self, log: Any, verb: str = "fit") -> None:
        if reason := self.why_not(log):
            raise InputError(f"Cannot {verb} {self.name}: {reason}.")

    def _check_fitted(self) -> None:
        if not self._fitted:
            raise NotFittedError(f"This {self.name} model has not been fitted. Call fit(log) first.")

    def __repr__(self) -> str:
        return f"<{self.name} click model, {'fitted' if self._fitted else 'not fitted'}>"

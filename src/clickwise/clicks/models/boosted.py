"""Trees that correct what UBM and DBN predict."""

from __future__ import annotations

from copy import copy
from functools import cached_property
from typing import Any, Self

import numpy as np

from clickwise.clicks.models._context import Estimates, Features
from clickwise.clicks.models.base import ClickModel, PerRow
from clickwise.data.archive import State
from clickwise.data.log import ClickLog
from clickwise.progress import step, track

_FOLDS = 5
_MAX_TRAINING_ROWS = 500_000
_PREDICTION_ROWS = 500_000
# Below this, a check on a part of the rows cannot tell a real correction from noise.
_LEAST_CLICKS = 200
_TREES = {
    "objective": "binary",
    "learning_rate": 0.15,
    "num_leaves": 31,
    "min_data_in_leaf": 100,
    "lambda_l2": 50.0,
    "feature_fraction": 0.7,
    "max_bin": 127,
    "deterministic": True,
    "force_col_wise": True,
    "verbosity": -1,
}


class Boosted(ClickModel):
    """Boosted trees over the estimates of UBM and DBN, click counts, the page and the clicks above.

    The trees learn from estimates made without the page that they describe. One set of trees predicts
    given the clicks above, and another without them. Attractiveness is that of the UBM beneath.

    Args:
        max_trees: the most trees in a set. Fewer are kept once pages set aside stop gaining.
        seed: for the folds and the trees.
    """

    name = "boosted"

    def __init__(self, *, max_trees: int = 200, seed: int = 0) -> None:
        self.settings = {"max_trees": max_trees, "seed": seed}

    def _fit(self, log: ClickLog) -> None:
        self._estimates = Estimates.fit(log)
        self._fit_trees(log)

    def _updated(self, log: ClickLog, fade: float) -> Self:
        """The estimates learn from the new pages, and the trees stay as they are."""
        model = copy(self)
        model._estimates = self._estimates.updated(log, fade)
        return model

    def _fit_trees(self, log: ClickLog) -> None:
        rng = np.random.default_rng(self.settings["seed"])
        self._trees = {"given_above": b"", "marginal": b""}
        self.__dict__.pop("_boosters", None)
        if log.n_clicks < _LEAST_CLICKS or log.n_pages < 10 * _FOLDS:
            return
        # A large log can spare all the rows that the trees need in one fold.
        fold_share = min(1 / _FOLDS, _MAX_TRAINING_ROWS / len(log))
        fold = (rng.permutation(log.n_pages) / (log.n_pages * fold_share)).astype(int)
        folds = range(max(1, min(_FOLDS, int(_MAX_TRAINING_ROWS / (fold_share * len(log))))))
        parts = []
        for number in track(folds, "Estimating out of fold"):
            estimates, held = (
                Estimates.fit(log.select_pages(fold != number).compacted()),
                log.select_pages(fold == number).compacted(),
            )
            features = estimates.given_above(held, before := estimates.before_clicks(held))
            aside = held.per_row(rng.random(held.n_pages) < 0.15)
            parts.append((features, held.click, held.per_row(held.weight), aside))
        features, click, weight, aside = (np.concatenate(column) for column in zip(*parts, strict=True))
        with step("Growing trees"):
            self._trees["given_above"] = self._grow(
                features, click, weight, aside, self.settings["max_trees"]
            )
            self._trees["marginal"] = self._grow(
                features[:, -before.shape[1] :], click, weight, aside, self.settings["max_trees"] // 4
            )

    def _grow(self, features: Features, click: Any, weight: Any, aside: Any, max_trees: int) -> bytes:
        import lightgbm

        if aside.all() or not aside.any() or max_trees < 1:
            return b""
        train, check = (
            lightgbm.Dataset(features[rows], click[rows], weight=weight[rows], init_score=features[rows, 0])
            for rows in (~aside, aside)
        )
        booster = lightgbm.train(
            _TREES | {"seed": self.settings["seed"]},
            train,
            max_trees,
            valid_sets=[check],
            callbacks=[lightgbm.early_stopping(8, verbose=False, min_delta=2e-5)],
        )
        return booster.model_to_string().encode()

    @cached_property
    def _boosters(self) -> dict[str, Any]:
        import lightgbm

        return {name: lightgbm.Booster(model_str=text.decode()) for name, text in self._trees.items() if text}

    def _chance(self, trees: str, features: Features) -> PerRow:
        score = features[:, 0].astype(np.float64)
        if trees in self._boosters and len(features):
            score += self._boosters[trees].predict(features, raw_score=True)
        return 1 / (1 + np.exp(-score))

    def _in_batches(self, log: ClickLog, given_above: bool) -> PerRow:
        batch = log.starts[:-1] // _PREDICTION_ROWS
        chances = [np.zeros(0)]
        for number in track(np.unique(batch), "Predicting"):
            pages = log.select_pages(batch == number).compacted()
            before = self._estimates.before_clicks(pages)
            features = self._estimates.given_above(pages, before)
            if given_above:
                chance = self._chance("given_above", features)
            else:
                chance = self._chance("marginal", before)
                # Nothing lies above a page's first row, so there the two must agree.
                chance[pages.starts[:-1]] = self._chance("given_above", features[pages.starts[:-1]])
            chances.append(chance)
        return np.concatenate(chances)

    def _given_above(self, log: ClickLog) -> PerRow:
        return self._in_batches(log, given_above=True)

    def _marginal(self, log: ClickLog) -> PerRow:
        return self._in_batches(log, given_above=False)

    def _attractiveness(self, log: ClickLog) -> PerRow:
        return self._estimates.ubm.attractiveness(log)

    def _examination(self, log: ClickLog) -> PerRow:
        return self._estimates.ubm.examination(log)

    def parameters(self) -> dict[str, Any]:
        self._check_fitted()
        trees = self._boosters["given_above"].num_trees() if "given_above" in self._boosters else 0
        return {"trees": trees, **self._estimates.ubm.parameters(), **self._estimates.dbn.parameters()}

    def to_state(self) -> State:
        self._check_fitted()
        estimates = self._estimates.to_state()
        return {"name": self.name, "settings": self.settings, "estimates": estimates, "trees": self._trees}

    @classmethod
    def from_state(cls, state: State) -> Self:
        model = cls(**state["settings"])
        model._estimates, model._trees = Estimates.from_state(state["estimates"]), state["trees"]
        model._fitted = True
        return model

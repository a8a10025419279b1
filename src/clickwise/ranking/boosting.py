"""Fitting `lambdamart` and `gbrank` with LightGBM."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from clickwise.evaluation.lists import sum_by_list
from clickwise.ranking.lists import Feedback, Lists, total
from clickwise.ranking.tail import Tail
from clickwise.ranking.trees import Forest, tree_inputs

# One thread and fixed histograms: the same input then gives the same trees on any machine.
# LightGBM keeps one count of threads for the whole process, so fits that run side by side must agree on it.
_COMMON = {"verbosity": -1, "deterministic": True, "force_col_wise": True, "num_threads": 1, "max_bin": 63}
_LIGHTGBM_LONGEST_LIST = 10_000
_GRADES = 30


class _Inputs:
    def __init__(self, lists: Lists, without: Collection[str]) -> None:
        self.lists = lists
        columns, query_columns = (
            np.flatnonzero([feature.group not in without for feature in features])
            for features in (lists.features, lists.query_features)
        )
        self.features = [lists.features[number] for number in columns]
        self.query_features = [lists.query_features[number] for number in query_columns]
        self.x = tree_inputs(lists, columns, query_columns)

    def settings(self, seed: int, **settings: Any) -> dict[str, Any]:
        signs = [feature.sign for feature in self.features] + [0] * len(self.query_features)
        return _COMMON | {"monotone_constraints": signs, "seed": seed} | settings

    def forest(self, booster: Any = None, scale: float = 1.0) -> Forest:
        trees = [tree["tree_structure"] for tree in booster.dump_model()["tree_info"]] if booster else []
        forest = Forest.from_lightgbm(trees, scale, self.features, self.query_features)
        some = self.lists.select(np.arange(len(self.lists)) % max(len(self.lists) // 500, 1) == 0)
        spread = float(total(forest.parts(some)).std())
        # Trees are flat past what they saw, so all of the fall there must come from the prior.
        return replace(forest, tail=Tail.of(self.lists, self.features, 2 * spread))


def fit_lambdamart(
    lists: Lists, feedback: Feedback, *, trees: int = 80, without: Collection[str] = (), seed: int = 0
) -> Forest:
    """LambdaMART. Log exposure is a fixed part of each score in training, so the trees need not learn it."""
    import lightgbm

    inputs = _Inputs(lists, without)
    owner = lists.list_of_row
    rows = (feedback.exposure > 0) & (np.arange(len(owner)) - lists.starts[owner] < _LIGHTGBM_LONGEST_LIST)
    rows &= (sum_by_list(feedback.gain * rows, lists.starts) > 0)[owner]
    if not inputs.features or not rows.any():
        return inputs.forest()
    lengths, gain = np.bincount(owner[rows]), feedback.gain[rows]
    settings = inputs.settings(
        seed,
        objective="lambdarank",
        label_gain=list(np.arange(_GRADES + 1) / _GRADES),
        metric="none",
        learning_rate=0.1,
        num_leaves=16,
        max_depth=5,
        min_data_in_leaf=int(np.clip(rows.sum() // 200, 5, 200)),
        lambda_l2=10.0,
        feature_fraction=0.7,
        feature_pre_filter=False,
    )
    data = lightgbm.Dataset(
        inputs.x[rows],
        np.ceil(gain / gain.max() * _GRADES),
        group=lengths[lengths > 0],
        weight=feedback.weight[owner[rows]] / feedback.weight.mean(),
        init_score=np.log(feedback.exposure[rows]),
        params=settings,
    )
    return inputs.forest(lightgbm.train(settings, data, trees))


def fit_gbrank(
    lists: Lists,
    feedback: Feedback,
    *,
    trees: int = 40,
    margin: float = 1.0,
    shrinkage: float = 1.0,
    without: Collection[str] = (),
    seed: int = 0,
) -> Forest:
    """GBRank (Zheng et al., 2007): the running mean of trees, each fitted to put the wrong pairs right."""
    import lightgbm

    inputs = _Inputs(lists, without)
    rows, ends = np.unique(np.concatenate(feedback.pairs(lists, seed)), return_inverse=True)
    x = inputs.x[rows]
    if not inputs.features or not (x != x[:1]).any(where=~np.isnan(x)):
        return inputs.forest()
    better, worse = ends.reshape(2, -1)
    settings = inputs.settings(
        seed,
        objective="none",
        learning_rate=1.0,
        num_leaves=32,
        max_depth=6,
        min_data_in_leaf=int(np.clip(len(rows) // 200, 1, 50)),
        min_data_in_bin=1,
        feature_pre_filter=False,
    )
    booster = lightgbm.Booster(settings, lightgbm.Dataset(x, np.zeros(len(x)), params=settings))

    def regression(summed: np.ndarray, _: object) -> tuple[np.ndarray, np.ndarray]:
        """Derivatives under which each leaf becomes the mean of its rows' targets."""
        score = summed * shrinkage / (booster.current_iteration() + 1)
        wrong = score[better] < score[worse] + margin
        ends = np.concatenate([better[wrong], worse[wrong]])
        targets = np.concatenate([score[worse[wrong]] + margin, score[better[wrong]] - margin])
        return -np.bincount(ends, targets, len(x)), np.bincount(ends, minlength=len(x))

    for _ in range(trees):
        if booster.update(fobj=regression):
            break
    return inputs.forest(booster, shrinkage / (booster.current_iteration() + 1))

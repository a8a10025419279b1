"""Fitting `jrfl`, `aspects` and `ranksvm`."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from clickwise.data.partitions import in_threads
from clickwise.evaluation.lists import starts_of, sum_by_list
from clickwise.features.matrix import Feature
from clickwise.ranking.aspect_model import AspectModel
from clickwise.ranking.descent import Point, Problem, Step, descend, one_blas_thread
from clickwise.ranking.gates import Dials, Gate, TradeOff
from clickwise.ranking.lists import Feedback, Lists, Pairs
from clickwise.ranking.losses import ExposedSoftmax, Hinge, SquaredHinge
from clickwise.ranking.names import FRESHNESS, RELEVANCE
from clickwise.ranking.scaling import Scaler
from clickwise.ranking.tail import Tail

# JRFL bounds the weight of every training query, so one outlier would flatten the weights of all.
_QUERY_OUTLIERS = 0.01
# Past the depth of training, attractiveness is taken to fall with the cube root of the rank.
_TAIL_SLOPE = 1 / 3
# A fixed `c` would penalise a small log no more than a large one. This lets the penalty fade as pairs grow.
_PAIR_COST = 0.0005


@dataclass(frozen=True, eq=False)
class _Design:
    """Lists as the solver takes them."""

    lists: Lists
    aspects: tuple[str, ...]
    scaler: Scaler
    query_scaler: Scaler
    features: list[Feature]
    x: np.ndarray
    """Rows by features."""
    query: np.ndarray

    @classmethod
    def of(cls, lists: Lists, without: Collection[str], aspects: Sequence[str] = ()) -> _Design:
        def scaler(values: np.ndarray, features: tuple[Feature, ...], **settings: float) -> Scaler:
            return Scaler.fit(values, features, [each.group not in without for each in features], **settings)

        rows = scaler(lists.values, lists.features)
        queries = scaler(lists.query_values, lists.query_features, tail=_QUERY_OUTLIERS)
        features = [lists.features[number] for number in rows.columns.among(lists.features)]
        x = rows.apply(lists.values, lists.features)
        query = np.column_stack(
            [np.ones(len(lists)), queries.apply(lists.query_values, lists.query_features)]
        )
        return cls(lists, tuple(aspects) or aspects_of(features), rows, queries, features, x, query)

    @property
    def aspect(self) -> np.ndarray:
        """Features of an aspect that the model lacks count as relevance."""
        number = {name: place for place, name in enumerate(self.aspects)}
        return np.array([number.get(feature.aspect, 0) for feature in self.features], np.int64)

    def problem(self, x: np.ndarray, owner: np.ndarray, gate: Gate, **terms: Any) -> Problem:
        used, owner = np.unique(owner, return_inverse=True)
        sign = np.array([feature.sign for feature in self.features], np.float64)
        return Problem(x, self.aspect, sign, self.query[used], owner, gate, **terms)

    def pair_problem(self, pairs: Pairs, gate: Gate, c: float | None, squared: bool) -> Problem:
        order = np.argsort(pairs.better, kind="stable")
        better, worse = pairs.better[order], pairs.worse[order]
        owner = self.lists.list_of_row[better]
        cost = _PAIR_COST if c is None else c / max(int(np.count_nonzero(np.bincount(owner))), 1)
        x = self.x.take(better, axis=0)
        x -= self.x.take(worse, axis=0)
        if squared:
            return self.problem(x, owner, gate, loss=SquaredHinge(cost))
        return self.problem(x.astype(np.float64), owner, gate, loss=Hinge(cost))

    def model(self, gate: Gate, point: Point) -> AspectModel:
        # A weight that its sign holds at 0 ends up as rounding error, which would break ties at random.
        point = point._replace(w=np.where(np.abs(point.w) < 1e-10, 0.0, point.w))
        by_aspect = (self.aspect[:, None] == np.arange(len(self.aspects))) * point.w[:, None]
        spread = np.array(
            [self.lists.centred(each).std() for each in (self.x @ by_aspect.astype(self.x.dtype)).T]
        )
        scores = (self.aspects, self.scaler, self.aspect, point.w)
        tail = Tail.of(self.lists, self.features, _TAIL_SLOPE)
        return AspectModel(*scores, self.query_scaler, point.v, gate, spread, tail)


def aspects_of(features: Sequence[Feature]) -> tuple[str, ...]:
    """Relevance, then freshness and the other aspects that have features."""
    named = [feature.aspect for feature in features]
    return tuple(dict.fromkeys([RELEVANCE, *[FRESHNESS] * (FRESHNESS in named), *named]))


@one_blas_thread()
def fit_jrfl(
    lists: Lists,
    feedback: Feedback,
    *,
    c: float | None = None,
    squared: bool = True,
    centre: float = 0.5,
    starts: int = 3,
    accelerate: bool = True,
    without: Collection[str] = (),
    seed: int = 0,
) -> AspectModel:
    """Joint Relevance and Freshness Learning (Wang, Dong, Li, Chang and Gabrilovich, 2012).

    It minimises `(|w|² + |v|²) / 2 + c / queries * sum of the pairs' hinge losses`, with the freshness weight
    of every training query between 0 and 1, and keeps the best of `starts`. `squared=False, centre=0,
    accelerate=False` is the paper to the letter; its plain hinge can stall far from the optimum.
    `accelerate` alternates a Newton step on the query weights with one on all weights together, which
    reaches the same optimum in far fewer rounds. By default `c` is queries / 2,000. `without` names groups of
    features to leave out.
    """
    design = _Design.of(lists, without, (RELEVANCE, FRESHNESS))
    gate = TradeOff(centre)
    problem = design.pair_problem(feedback.pairs(lists, seed), gate, c, squared)
    pace: dict[str, Any] = {}
    if accelerate and squared:
        pace = {"opening": ("scores",), "blocks": ("query", "both"), "newton_steps": 1}
    elif accelerate:
        pace = {"blocks": ("scores", "query", "both")}
    runs = in_threads(lambda start: descend(problem, start, **pace), _starts(problem, centre, starts, seed))
    model = design.model(gate, min((run[-1] for run in runs), key=lambda step: step.objective).point)
    model.trace = [row for number, run in enumerate(runs, 1) for row in _trace(problem, number, run)]
    return model


def _starts(problem: Problem, centre: float, count: int, seed: int) -> list[Point]:
    """An even trade-off, then random ones that lean each way in turn. A weight of 0 or 1 would be a trap."""
    rng = np.random.default_rng(seed)
    points = []
    for number in range(count):
        v = rng.standard_normal((1, problem.query.shape[1])) * (number > 0)
        v[0, 0] = 0
        v *= 0.1 / np.abs(problem.query @ v[0]).max(initial=1e-9)
        v[0, 0] = 0.5 - centre + (number > 0) * (-1) ** number * rng.uniform(0.15, 0.35)
        points.append(problem.start(v))
    return points


def _trace(problem: Problem, start: int, run: list[Step]) -> list[dict[str, Any]]:
    rows = []
    for step in {step.round: step for step in run}.values():
        margins = problem.scores(step.point)
        rows.append(
            {
                "start": start,
                "round": step.round,
                "objective": step.objective,
                "pair_error": float(np.sum(1 - np.sign(margins))) / max(2 * len(margins), 1),
                "query_weight": float(problem.weights(step.point)[1].sum()) / max(len(problem.query), 1),
            }
        )
    return rows


@one_blas_thread()
def fit_ranksvm(
    lists: Lists,
    feedback: Feedback,
    *,
    c: float | None = None,
    squared: bool = True,
    without: Collection[str] = (),
    seed: int = 0,
) -> AspectModel:
    """JRFL's first step alone: one trade-off between relevance and freshness for all queries."""
    design = _Design.of(replace(lists, query_values=lists.query_values[:, :0], query_features=()), without)
    gate = Dials(len(design.aspects))
    problem = design.pair_problem(feedback.pairs(lists, seed), gate, c, squared)
    point = problem.start()
    if design.features:
        point = descend(problem, point, blocks=("scores",), rounds=1)[-1].point
    return design.model(gate, point)


@one_blas_thread()
def fit_aspects(
    lists: Lists,
    feedback: Feedback,
    *,
    penalty: float = 30.0,
    query_penalty: float = 10.0,
    without: Collection[str] = (),
) -> AspectModel:
    """Any number of aspects, each weighted by the query, under the loss of `ExposedSoftmax`.

    The penalties are the precisions of normal priors on the weights of standardised features, so they
    matter less as feedback grows.
    """
    design = _Design.of(lists, without)
    gate = Dials(len(design.aspects))
    owner = lists.list_of_row
    gain = feedback.gain * feedback.weight[owner] * (feedback.exposure > 0)
    rows = (sum_by_list(gain, lists.starts) > 0)[owner] & (feedback.exposure > 0)
    lengths = np.bincount(owner[rows])
    loss = ExposedSoftmax(gain[rows], feedback.exposure[rows], starts_of(lengths[lengths > 0]))
    v_penalty = np.append(1.0, np.full(design.query.shape[1] - 1, query_penalty))
    # Only differences within a list count, and a feature that has none must get a weight of exactly 0.
    x = design.x.compress(rows, axis=0)
    x -= x.take(loss.firsts[loss.owner], axis=0)
    problem = design.problem(x, owner[rows], gate, loss=loss, w_penalty=penalty, v_penalty=v_penalty)
    point = problem.start()
    if design.features and rows.any():
        point = descend(problem, point, blocks=("scores",), newton_steps=2, rounds=1)[-1].point
        point = descend(problem, point, blocks=("both",), newton_steps=1, tolerance=1e-5, rounds=30)[-1].point
    return design.model(gate, point)

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize

from clickwise.ranking._quadratic import constrained_step
from clickwise.ranking.descent import Point, Problem, descend
from clickwise.ranking.gates import Dials, TradeOff
from clickwise.ranking.losses import ExposedSoftmax, Hinge, SquaredHinge


def two_queries(loss):
    x, query = np.array([[2.0, -1], [-1, 2]]), np.array([[1.0, 0], [1, 1]])
    problem = Problem(x, np.arange(2), np.zeros(2), query, np.arange(2), TradeOff(0), loss)
    return problem, problem.start(np.array([[0.5, 0]]))


def test_published_steps_on_a_worked_example():
    steps = descend(*two_queries(Hinge(5)))
    assert [step.objective for step in steps[1:4]] == pytest.approx([4.125, 4.0625, 1.533574], abs=1e-5)
    assert steps[1].point.w == pytest.approx([2, 2], abs=1e-5)
    assert steps[2].point.v[0] == pytest.approx([0.25, 0.25], abs=1e-5)
    assert steps[3].point.w == pytest.approx([0.909091, 1.454545], abs=1e-5)
    assert steps[-1].objective == pytest.approx(1.533574, abs=1e-4), "the plain hinge stalls here"


@pytest.mark.parametrize("pace", [{}, {"blocks": ("scores", "query", "both"), "newton_steps": 1}])
def test_squared_hinge_reaches_the_global_minimum(pace):
    problem, start = two_queries(SquaredHinge(5))
    last = descend(problem, start, tolerance=1e-10, **pace)[-1]
    assert last.objective == pytest.approx(0.651615, abs=1e-5)
    assert last.point.w == pytest.approx([0.573, 0.631], abs=2e-3)
    assert problem.weights(last.point)[1] == pytest.approx([0.102, 0.835], abs=2e-3)


def test_ranksvm_on_one_pair():
    x = np.array([[2.0, -1]])
    problem = Problem(x, np.zeros(2, int), np.zeros(2), np.ones((1, 1)), np.zeros(1, int), Dials(1), Hinge(1))
    assert descend(problem, problem.start(), blocks=("scores",))[-1].point.w == pytest.approx([0.4, -0.2])


def random_problem(seed, kind):
    rng = np.random.default_rng(seed)
    owner = np.repeat(np.arange(12), 5)
    x, query = rng.normal(0.3, 1, (4, 60)).T.copy(), np.column_stack([np.ones(12), rng.normal(size=(12, 2))])
    if kind == "softmax":
        loss = ExposedSoftmax(rng.random(60) ** 4, rng.uniform(0.1, 1, 60), np.arange(0, 61, 5))
        return Problem(x, np.array([0, 0, 1, 2]), np.array([1, -1, 0, 0]), query, owner, Dials(3), loss, 0.3)
    loss = {"hinge": Hinge, "squared": SquaredHinge}[kind](3)
    return Problem(x, np.array([0, 0, 1, 1]), np.array([1, -1, 0, 0]), query, owner, TradeOff(), loss)


@given(st.integers(0, 10_000), st.sampled_from(["squared", "softmax", "squared", "hinge"]))
def test_objective_never_rises_and_constraints_hold(seed, kind):
    problem = random_problem(seed, kind)
    steps = descend(problem, problem.start(), blocks=("scores", "query", "both"), newton_steps=2, rounds=3)
    assert (np.diff([step.objective for step in steps]) <= 0).all()
    for step in steps:
        assert step.objective == pytest.approx(problem.objective(step.point))
        assert (step.point.w * problem.sign >= 0).all()
        assert kind == "softmax" or np.abs(problem.query @ step.point.v[0]).max() <= 0.5 + 1e-6


@pytest.mark.parametrize("kind", ["squared", "softmax"])
@pytest.mark.parametrize("seed", range(3))
def test_a_general_solver_cannot_improve_on_the_result(seed, kind):
    problem = random_problem(seed, kind)
    last = descend(problem, problem.start(), blocks=("scores", "query", "both"), tolerance=1e-10)[-1]
    bounded = optimize.LinearConstraint(np.pad(problem.query, ((0, 0), (4, 0))), -0.5, 0.5)
    found = optimize.minimize(
        lambda flat: problem.objective(Point(flat[:4], flat[4:].reshape(-1, 3))),
        np.append(*last.point),
        method="SLSQP",
        bounds=[(0, None), (None, 0)] + [(None, None)] * (2 + last.point.v.size),
        constraints=[bounded] if kind == "squared" else [],
    )
    assert last.objective < problem.objective(problem.start())
    assert last.objective == pytest.approx(found.fun, rel=1e-6)


@pytest.mark.parametrize("kind", ["squared", "softmax"])
def test_sums_by_list_equal_the_plain_gauss_newton_matrix(kind, monkeypatch):
    monkeypatch.setattr("clickwise.ranking._curvature._BLOCK_ROWS", 7)
    problem = random_problem(0, kind)
    flat = np.random.default_rng(1).normal(0, 0.1, 4 + 3 * problem.gate.inputs)
    flat[:4] *= 10

    def point(flat):
        return Point(flat[:4], flat[4:].reshape(-1, 3))

    jacobian = optimize.approx_fprime(flat, lambda flat: problem.scores(point(flat)))
    slope, curvature, share = problem.loss.derivatives(problem.scores(point(flat)))
    centred = jacobian - (np.equal.outer(problem.owner, problem.owner) * share) @ jacobian
    gradient, hessian = problem.derivatives(point(flat), "both", problem.loss)
    assert gradient == pytest.approx(slope @ jacobian, rel=1e-5, abs=1e-4)
    assert hessian == pytest.approx(centred.T * curvature @ centred, rel=1e-5, abs=1e-4)


@given(st.integers(0, 10_000))
def test_quadratic_step_meets_the_optimality_conditions(seed):
    rng = np.random.default_rng(seed)
    root, gradient = rng.normal(size=(5, 5)), 10 * rng.normal(size=5)
    hessian, rows, least = root @ root.T + np.eye(5), rng.normal(size=(400, 5)), -rng.random(400)
    step = constrained_step(hessian, gradient, rows, least)
    assert (rows @ step >= least - 1e-8).all()
    binding = rows[rows @ step < least + 1e-7]
    assert optimize.nnls(binding.T, hessian @ step + gradient)[1] < 1e-6

"""Small dense quadratic programmes with many inequalities, few of which bind."""

import numpy as np
from scipy import linalg, optimize

_ADDED_AT_ONCE = 100
_SLACK = 1e-9


def constrained_step(
    hessian: np.ndarray, gradient: np.ndarray, rows: np.ndarray, least: np.ndarray
) -> np.ndarray:
    """The `d` that minimises `d @ hessian @ d / 2 + gradient @ d` subject to `rows @ d >= least`.

    `d = 0` must be feasible. Violated rows join a working set until none is left.
    """
    factor = _cholesky(hessian)
    free = step = -linalg.cho_solve((factor, True), gradient)
    working = np.zeros(0, np.int64)
    while True:
        violation = least - rows @ step
        violation[working] = 0
        violated = np.flatnonzero(violation > _SLACK)
        if not len(violated):
            return step
        working = np.append(working, violated[np.argsort(-violation[violated])[:_ADDED_AT_ONCE]])
        whitened = linalg.solve_triangular(factor, rows[working].T, lower=True)
        shift = _least_distance(whitened, least[working] - rows[working] @ free)
        step = free + linalg.solve_triangular(factor.T, shift)


def _cholesky(hessian: np.ndarray) -> np.ndarray:
    """Rounding in single precision can leave the matrix just short of positive definite."""
    damping = 0.0
    while True:
        try:
            return linalg.cholesky(
                hessian + damping * np.abs(hessian).max(initial=0) * np.eye(len(hessian)), lower=True
            )
        except linalg.LinAlgError:
            damping = max(10 * damping, 1e-9)


def _least_distance(normals: np.ndarray, least: np.ndarray) -> np.ndarray:
    """The shortest `z` with `normals.T @ z >= least` (Lawson and Hanson's reduction to NNLS)."""
    lengths = np.linalg.norm(normals, axis=0)
    reach = (least / lengths).max()
    system = np.vstack([normals, least / reach]) / lengths
    target = np.append(np.zeros(len(normals)), 1.0)
    residual = system @ optimize.nnls(system, target, maxiter=50 * sum(system.shape))[0] - target
    return -reach * residual[:-1] / residual[-1]

"""Minimise a quadratic model of the objective, with or without an L1 penalty, on the host."""

import numpy as np
from scipy.linalg import blas, lapack

_JITTER = 1e-13  # on a unit diagonal: enough to factorise collinear columns
_LEAST_ADDED = 8
_SLACK = 1e-10  # of a threshold; less than this is not worth a non-zero coefficient


def model_step(
    hessian: np.ndarray, gradient: np.ndarray, v: np.ndarray, l1: float, penalised: int
) -> np.ndarray:
    """The p that minimises gᵀp + ½ pᵀHp + l1 · ‖(v + p)[:penalised]‖₁.

    An entry with no curvature belongs to a column that does not vary, and goes to 0.
    """
    if not l1:  # Cholesky needs no scaling, and on small problems each operation counts
        matrix = hessian.copy()
        matrix.ravel()[:: len(v) + 1] *= 1 + _JITTER
        _, step, failed = lapack.dposv(matrix.T, -gradient, overwrite_a=True, overwrite_b=True)
        if not failed:
            return step
    diagonal = hessian.diagonal()
    varies = diagonal > 0
    scale = np.where(varies, diagonal, np.inf) ** -0.5
    matrix = hessian * scale * scale[:, None]
    matrix.flat[:: len(v) + 1] = 1 + _JITTER
    if not l1:
        return np.where(varies, -scale * _solve(matrix, scale * gradient), -v)
    thresholds = l1 * scale
    thresholds[penalised:] = 0
    scaled = np.where(varies, v / scale, 0)
    step = _active_set(matrix, scale * gradient, scaled, thresholds)
    return np.where(step == -scaled, -v, scale * step)


def cholesky_solve(upper: np.ndarray, right: np.ndarray) -> np.ndarray:
    """For one vector; LAPACK's own routine would copy the factor, twice."""
    return blas.dtrsv(upper, blas.dtrsv(upper, right, trans=1), overwrite_x=True)


def _solve(matrix: np.ndarray, right: np.ndarray) -> np.ndarray:
    shifted, shift = matrix, _JITTER
    while shift < 1e10:  # rounding, or a loss that is not convex, can call for more jitter
        _, solution, failed = lapack.dposv(shifted.T, right)
        if not failed:
            return solution
        shift *= 10
        shifted = matrix + shift * np.eye(len(right))
    return right


def _active_set(
    matrix: np.ndarray, gradient: np.ndarray, start: np.ndarray, thresholds: np.ndarray
) -> np.ndarray:
    """With the signs fixed, the model is a linear system. Mend the signs until they are right.

    It tracks the step, whose last digits would be lost beside a large `start`.
    """

    def model(p: np.ndarray) -> float:
        rise = np.where(start * (start + p) > 0, np.sign(start) * p, abs(start + p) - abs(start))
        return p @ (gradient + 0.5 * (matrix @ p)) + thresholds @ rise

    p, signs, free = np.zeros(len(start)), np.sign(start), thresholds == 0
    slopes = gradient
    for _ in range(20 * len(p) + 50):
        u, active = start + p, np.flatnonzero(free | (signs != 0))
        step = np.zeros(len(u))
        if len(active):
            pull = (slopes + thresholds * signs)[active]
            step[active] = -_solve(matrix[active][:, active], pull)
        crossing = ((u + step) * signs < 0) & ~free
        if (newcomers := crossing & (u == 0)).any():
            signs[newcomers] = 0
            continue
        if crossing.any():
            reach = np.where(crossing, -u / step, np.inf)
            # The first crossing is surely lower; a longer step drops many entries at once.
            lengths = [reach.min(), *(t for t in (1, 0.3, 0.1, 0.01) if t > reach.min())]
            p = min((np.where(reach <= t, -start, p + t * step) for t in lengths), key=model)
        else:
            p = p + step
        slopes, signs = gradient + matrix @ p, np.sign(start + p)
        if not crossing.any():
            excess = np.where((signs == 0) & ~free, abs(slopes) - (1 + _SLACK) * thresholds, 0)
            added = np.argsort(-excess)[: min((excess > 0).sum(), max(len(active), _LEAST_ADDED))]
            if not len(added):
                break
            signs[added] = -np.sign(slopes[added])
    return p

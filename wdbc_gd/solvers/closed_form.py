"""Least squares by a factorisation and iterative refinement.

Cholesky of the Gram matrix is fast, and serves while the scaled columns are well conditioned.
Otherwise QR finds the rank and the directions that the data determines. Either factor only
steers: accuracy comes from refining with gradients of the data itself.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from wdbc_kernels import accurate

from .problem import Problem
from .solution import Solution

MOST_FACTOR_ENTRIES = 1 << 27

_EPSILON = float(np.finfo(np.float64).eps)
_MOST_CHOLESKY_CONDITION = 1e11
_MOST_PLAIN_CONDITION = 1e8  # beyond it, gradients are summed in double-double
_MOST_REFINEMENTS = 12


class _Factor(NamedTuple):
    solve: Callable[[np.ndarray], np.ndarray]  # the inverse of the Hessian, in v
    rank: int
    condition: float


def closed_form(problem: Problem, factor: float = 1.0, compensate: bool = False) -> Solution:
    """Solve a problem with the loss `half_squared`, and report `factor` times its objective."""
    rows, columns = problem.rows.shape
    if min(rows, columns) * columns > MOST_FACTOR_ENTRIES:
        raise ValueError(
            f"the closed form of {rows:,} × {columns:,} data needs a matrix of "
            f"{min(rows, columns) * columns * 8 / 1e9:,.1f} GB, past the limit of "
            f"{MOST_FACTOR_ENTRIES * 8 / 1e9:.1f} GB: use LinearRegressor, which needs none"
        )
    origin = problem.start_at(np.zeros(problem.size))
    found = (_cholesky(problem) if rows >= columns else None) or _orthogonal(problem)
    compensate = compensate or found.condition > _MOST_PLAIN_CONDITION
    w, last_gap = problem.to_w(-found.solve(origin.gradient)), math.inf
    for _ in range(_MOST_REFINEMENTS):
        value, gradient = _compensated(problem, w) if compensate else problem.mean_loss(w)
        gradient[:-1] += problem.l2 * w[:-1]
        gradient = problem.centred(gradient)
        step = -found.solve(gradient)
        gap, correction = -float(gradient @ step) / 2, problem.to_w(step)
        value = max(value + problem.penalty(w) - gap, 0.0)
        w += correction
        # What a step leaves is its own size, times the error of the factor.
        left = abs(correction) * min(100 * _EPSILON * found.condition, 1.0)
        if (left <= _EPSILON * abs(w)).all() or not gap < last_gap / 4:
            break
        last_gap = gap
    problem.require_finite(w)
    problem.trace.record(factor * value)
    return problem.solution(w, "closed form", "converged", found.rank)


def _compensated(problem: Problem, w: np.ndarray) -> tuple[float, np.ndarray]:
    """`Problem.mean_loss` in twice the precision."""
    problem.count_passes()
    sums = problem.rows.fold(partial(accurate.residual_sums, w=w), accurate.merge_residual_sums)
    means = sums[:, 0] / problem.rows.total_weight
    return means[-1] / 2, -means[:-1]


def _cholesky(problem: Problem) -> _Factor | None:
    gram, columns = problem.hessian(np.zeros(problem.size), penalised=False), problem.columns
    problem.require_finite(gram)
    diagonal = gram.diagonal().copy()
    varies = diagonal > 0
    diagonal[:columns] += problem.l2
    scale = np.where(varies, diagonal, np.inf) ** -0.5  # a constant column stays at 0
    matrix = gram * scale * scale[:, None]
    matrix.flat[:: len(scale) + 1] = 1
    upper, failed = lapack.dpotrf(matrix)
    if failed:
        return None
    inverse_condition, _ = lapack.dpocon(upper, abs(matrix).sum(axis=0).max())
    # Centring cancels the leading digits of a column with an offset.
    cancellation = 1 + float(abs(problem.center * scale[:columns]).max())
    if inverse_condition * _MOST_CHOLESKY_CONDITION < cancellation:
        return None
    rank = int(varies.sum())
    if problem.l2:
        unit = np.where(varies, gram.diagonal(), np.inf) ** -0.5
        rank = lapack.dpstrf(gram * unit * unit[:, None], tol=100 * len(unit) * _EPSILON)[2]
    return _Factor(
        lambda gradient: scale * lapack.dpotrs(upper, scale * gradient)[0],
        rank - problem.intercept,
        cancellation / inverse_condition,
    )


def _orthogonal(problem: Problem) -> _Factor:
    problem.count_passes()
    r_factor = partial(accurate.r_factor, center=problem.center)
    R = problem.rows.fold(r_factor, accurate.merge_r_factors) / math.sqrt(problem.rows.total_weight)
    problem.require_finite(R)
    # The column of ones comes first, so the rest is the factor of the exactly centred columns.
    means = R[0, 1:-1] / R[0, 0] if problem.intercept else np.zeros(problem.columns)
    R = R[int(problem.intercept) :, 1:-1]
    basis = _row_space(R, np.hypot(np.linalg.norm(R, axis=0), problem.center + means))
    rank = basis.shape[1]
    ridge = math.sqrt(problem.l2) * np.eye(rank)
    upper = np.linalg.qr(np.vstack([R @ basis, ridge]), mode="r")

    def solve(gradient: np.ndarray) -> np.ndarray:
        level = gradient[-1] if problem.intercept else 0.0
        reduced = (gradient[: problem.columns] - level * means) @ basis
        if rank:
            reduced = linalg.cho_solve((upper, False), reduced, check_finite=False)
        coef = basis @ reduced
        return np.append(coef, level - means @ coef)[: problem.size]

    return _Factor(solve, rank, math.inf)


def _row_space(R: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """An orthonormal basis of the directions that stand out from each column's own rounding."""
    columns = R.shape[1]
    used = np.flatnonzero(R.any(axis=0))
    if not len(used):
        return np.zeros((columns, 0))
    used = used[np.argsort(-sizes[used])]  # largest first, or QR would blur the small ones
    _, values, directions = linalg.svd(R[:, used] / sizes[used], full_matrices=False)
    rank = int((values > _EPSILON * max(len(R), 64) * max(values[0], 1.0)).sum())
    basis = np.zeros((columns, rank))
    if rank == len(used):
        basis[used, np.arange(rank)] = 1
    elif rank:
        spanning = directions[:rank].T * sizes[used, None]
        basis[used] = linalg.qr(spanning, mode="economic", pivoting=True)[0]
    return basis

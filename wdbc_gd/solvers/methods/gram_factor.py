"""The factors that steer least squares, each with the rank of the columns.

Cholesky of the Gram matrix is fast, and serves while the scaled columns are well conditioned. With
pivoting it also serves columns that depend on each other exactly, as indicators do. Otherwise QR
finds the directions that the data determines. A large ridge first tries a Gram matrix from float32.
"""

import math
from collections.abc import Callable
from functools import partial
from operator import methodcaller
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from wdbc_kernels import accurate

from ..local_model import hessian_on
from ..problem import Problem
from ..quadratic import cholesky_solve
from ..requests import Fold, Task
from ..row_duals import EPSILON
from ..sharing import once
from ..surrogates import half_square_of_score

_MOST_CHOLESKY_CONDITION = 1e11
_LEAST_PIVOT = 1e-9  # on a unit diagonal
_MOST_QUICK_QR = 1e8  # rows × columns²
_LEAST_ROUGH_WORK, _LEAST_ROUGH_COLUMNS = 1e9, 256  # below these, one more pass costs more
_LEAST_ROUGH_TERM = 1e-15  # what float32 flushes to 0 is nothing beside it
_ROUGH_ROUNDING, _LEAST_ROUGH_PIVOT = 2.0**-23, 1e-5


class Factor(NamedTuple):
    solve: Callable[[np.ndarray], np.ndarray]  # the inverse of the Hessian, in v
    rank: int
    condition: float
    rounding: float = 100 * EPSILON  # of the matrix; times the condition, the error of a step

    @property
    def is_rough(self) -> bool:
        return self.rounding == _ROUGH_ROUNDING


def factorise(problem: Problem, by_gram: bool, may_round: bool) -> Task[Factor]:
    """One factor serves all targets, and one Gram matrix all alphas."""
    return once(
        problem, "factor", problem.penalty, partial(_factorise, problem, by_gram, may_round)
    )


def _factorise(problem: Problem, by_gram: bool, may_round: bool) -> Task[Factor]:
    found = None
    if by_gram and may_round and _suits_rough(problem):
        size, summed = problem.size, partial(problem.mean, "float32_sandwich", problem.center)
        gram = (yield from once(problem, "rough gram", None, summed))[:size, :size]
        if np.isfinite(gram.trace()) and (found := _cholesky(problem, gram, _ROUGH_ROUNDING)):
            return found
    if by_gram:
        summed = partial(hessian_on, problem, np.zeros(problem.size), None)
        gram = yield from once(problem, "gram", None, summed)
        problem.require_finite(gram)
        found = _cholesky(problem, gram)
        costly = problem.rows.shape[0] * problem.size**2 > _MOST_QUICK_QR
        if not found and costly and not problem.penalty:
            found = yield from _pivoted(problem, gram)
    return found or (yield from _orthogonal(problem))


def _suits_rough(problem: Problem) -> bool:
    (rows, columns), block = problem.rows.shape, getattr(problem.rows, "block", None)
    if columns < _LEAST_ROUGH_COLUMNS or rows * columns**2 < _LEAST_ROUGH_WORK:
        return False
    least_term = min(problem.penalty.l2, 1) * problem.rows.total_weight / rows
    offered = block and block.capabilities.float32_sandwich and "gram" not in problem.shared
    if not offered or least_term <= _LEAST_ROUGH_TERM:
        return False
    glimpsed = problem.glimpse.X  # if it is mostly indicators, some probably depend on others
    return 2 * ((glimpsed == 0) | (glimpsed == 1)).all(axis=0).sum() < columns


def _unit_diagonal(gram: np.ndarray, added: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
    """The scaled matrix and the scale, which keeps a constant column at 0."""
    scale = np.where(gram.diagonal() > 0, gram.diagonal() + added, np.inf) ** -0.5
    matrix = gram * scale
    matrix *= scale[:, None]
    return matrix, scale


def _cancellation(problem: Problem, scale: np.ndarray) -> float:
    """Centring cancels the leading digits of a column with an offset."""
    return 1 + float(abs(problem.center * scale[: problem.columns]).max())


def _cholesky(problem: Problem, gram: np.ndarray, rounding: float = 100 * EPSILON) -> Factor | None:
    ridge = np.append(np.full(problem.columns, problem.penalty.l2), 0)[: problem.size]
    matrix, scale = _unit_diagonal(gram, ridge)
    matrix.flat[:: len(scale) + 1] = 1
    norm = abs(matrix).sum(axis=0).max()
    upper, failed = lapack.dpotrf(matrix.T, overwrite_a=True)
    if failed:
        return None
    inverse_condition, _ = lapack.dpocon(upper, norm)
    if inverse_condition * _MOST_CHOLESKY_CONDITION < _cancellation(problem, scale):
        return None
    if inverse_condition < 4 * rounding:  # refinement might not converge
        return None
    rank = int(np.count_nonzero(scale))
    if problem.penalty:
        if (key := f"rank at {rounding}") not in problem.shared:
            plain = _unit_diagonal(gram, 0)[0].T
            least = min(len(scale) * rounding, _LEAST_ROUGH_PIVOT)
            problem.shared[key] = lapack.dpstrf(plain, tol=least, overwrite_a=True)[2]
        if problem.shared[key] < rank and rounding == _ROUGH_ROUNDING:
            return None  # it cannot tell columns that depend on others from those that nearly do
        rank = problem.shared[key]
    return Factor(
        lambda gradient: scale * cholesky_solve(upper, scale * gradient),
        rank - problem.intercept,
        _cancellation(problem, scale) / inverse_condition,
        rounding,
    )


def _pivoted(problem: Problem, gram: np.ndarray) -> Task[Factor | None]:
    """A Gram matrix cannot tell a faint direction from none, so a pass checks those it drops."""
    matrix, scale = _unit_diagonal(gram, 0)
    factor, order, rank, _ = lapack.dpstrf(matrix.T, tol=_LEAST_PIVOT, overwrite_a=True)
    if not rank:
        return None
    kept, dropped = order[:rank] - 1, order[rank:] - 1
    upper, varies = np.asfortranarray(factor[:rank, :rank]), scale[dropped] > 0
    null = np.zeros((len(scale), varies.sum()))
    null[kept] = -linalg.solve_triangular(
        upper, factor[:rank, rank:][:, varies], check_finite=False
    )
    null[dropped[varies], np.arange(null.shape[1])] = 1
    null[abs(null) < _LEAST_PIVOT] = 0  # rounding, which a column's scale would magnify
    null *= scale[:, None]

    def basic(gradient: np.ndarray) -> np.ndarray:
        step = np.zeros(len(scale))
        step[kept] = cholesky_solve(upper, (scale * gradient)[kept])
        return scale * step

    probe = null @ np.random.default_rng(0).standard_normal(null.shape[1])
    found = yield from problem.variant(loss=half_square_of_score).at(probe)
    sizes = np.hypot(np.sqrt(gram.diagonal()), np.append(problem.center, 0)[: len(scale)])
    rounding = (64 * EPSILON * np.linalg.norm(sizes * probe)) ** 2 + 1e-6 * found.value
    if not found.value - found.gradient @ basic(found.gradient) / 2 <= rounding:
        return None
    free, shape = linalg.qr(null[: problem.columns], mode="economic")

    def solve(gradient: np.ndarray) -> np.ndarray:
        """Of all the solutions, that with the shortest coefficients."""
        step = basic(gradient)
        if not null.size:
            return step
        return step - null @ linalg.solve_triangular(shape, step[: problem.columns] @ free)

    condition = _cancellation(problem, scale) * rank / float(upper.diagonal().min()) ** 2
    return Factor(solve, rank - problem.intercept, condition)


def _reduced(problem: Problem) -> Task[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """R on a basis of the row space, that basis, and how far the means are from the centre."""
    R = yield Fold(problem.rows, methodcaller("r_factor", problem.center), accurate.merge_r_factors)
    R = R / math.sqrt(problem.rows.total_weight)
    problem.require_finite(R)
    # The column of ones comes first, so the rest is the factor of the exactly centred columns.
    means = R[0, 1:] / R[0, 0] if problem.intercept else np.zeros(problem.columns)
    R = R[int(problem.intercept) :, 1:]
    basis = _row_space(R, np.hypot(np.linalg.norm(R, axis=0), problem.center + means))
    return R @ basis, basis, means


def _orthogonal(problem: Problem) -> Task[Factor]:
    R, basis, means = yield from once(problem, "row space", None, partial(_reduced, problem))
    rank = basis.shape[1]
    ridge = math.sqrt(problem.penalty.l2) * np.eye(rank)
    upper = np.linalg.qr(np.vstack([R, ridge]), mode="r")

    def solve(gradient: np.ndarray) -> np.ndarray:
        level = gradient[-1] if problem.intercept else 0.0
        reduced = (gradient[: problem.columns] - level * means) @ basis
        if rank:
            reduced = linalg.cho_solve((upper, False), reduced, check_finite=False)
        coef = basis @ reduced
        return np.append(coef, level - means @ coef)[: problem.size]

    return Factor(solve, rank, math.inf)


def _row_space(R: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """An orthonormal basis of the directions that stand out from each column's own rounding."""
    columns = R.shape[1]
    used = np.flatnonzero(R.any(axis=0))
    if not len(used):
        return np.zeros((columns, 0))
    used = used[np.argsort(-sizes[used])]  # largest first, or QR would blur the small ones
    _, values, directions = linalg.svd(R[:, used] / sizes[used], full_matrices=False)
    rank = int((values > EPSILON * max(len(R), 64) * max(values[0], 1.0)).sum())
    basis = np.zeros((columns, rank))
    if rank == len(used):
        basis[used, np.arange(rank)] = 1
    elif rank:
        spanning = directions[:rank].T * sizes[used, None]
        basis[used] = linalg.qr(spanning, mode="economic", pivoting=True)[0]
    return basis

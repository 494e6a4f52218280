"""The factors that steer least squares, each with the rank of the columns.

Cholesky of the Gram matrix is fast, and serves while the scaled columns are well conditioned. With
pivoting it also serves columns that depend on each other exactly, as indicators do. Otherwise QR
finds the directions that the data determines. A large ridge first tries a Gram matrix from float32,
and wide rows their own products.
"""

import math
from collections.abc import Callable
from functools import partial
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from wdbc_kernels import accurate

from ..costs import MOST_HESSIAN_SIDE
from ..duals import EPSILON
from ..problem import Problem
from ..requests import Reduce, Task
from ..sharing import Shared
from .cholesky import Cholesky, least_norm, pivoted, unit_diagonal
from .hessian import loss_hessian
from .implicit import along
from .row_products import RowProducts

MOST_PLAIN_CONDITION = 1e8  # beyond it, gradients are summed in double-double

_MOST_CHOLESKY_CONDITION = 1e11
_MOST_QR_ROWS = 256  # of wide data; with more, its Gram matrix is tried first
_MOST_CHEAP_QR = 1e8  # rows × columns²
_LEAST_FLOAT32_WORK, _LEAST_FLOAT32_COLUMNS = 1e9, 256  # below these, one more pass costs more
_LEAST_FLOAT32_TERM = 1e-15  # what float32 flushes to 0 is nothing beside it
_FLOAT32_ROUNDING, _LEAST_FLOAT32_PIVOT = 2.0**-23, 1e-5


class Factor(NamedTuple):
    solve: Callable[[np.ndarray], np.ndarray]  # each row times the inverse of the Hessian, in v
    rank: int
    condition: float
    rounding: float = 100 * EPSILON  # of the matrix

    @property
    def error(self) -> float:
        """The share of a step that it leaves for the next."""
        return min(self.rounding * self.condition, 1.0)

    @property
    def is_float32(self) -> bool:
        return self.rounding == _FLOAT32_ROUNDING


def factorise(problem: Problem, shared: Shared, may_round: bool) -> Task[Factor]:
    """One factor serves all targets, and one Gram matrix all alphas."""
    found = partial(_factor, problem, shared, may_round)
    return shared.once(problem, "factor", problem.penalty, found)


def _factor(problem: Problem, shared: Shared, may_round: bool) -> Task[Factor]:
    if found := _of_rows(problem, shared):
        return found
    (rows, columns), size = problem.rows.shape, problem.size
    nearly_square = rows > _MOST_QR_ROWS and columns <= min(4 * rows, MOST_HESSIAN_SIDE)
    by_gram = rows >= columns or nearly_square
    if by_gram and may_round and "gram" not in shared.known and _suits_float32(problem):
        summed = partial(problem.mean, "float32_sandwich", problem.center)
        gram = (yield from shared.once(problem, "float32 gram", None, summed))[:size, :size]
        if np.isfinite(gram.trace()):
            found = _cholesky(problem, shared, gram, _FLOAT32_ROUNDING)
    if by_gram and not found:
        summed = partial(loss_hessian, problem, np.zeros(size), None)
        problem.require_finite(gram := (yield from shared.once(problem, "gram", None, summed)))
        found = _cholesky(problem, shared, gram)
        if not (found or problem.penalty) and rows * size**2 > _MOST_CHEAP_QR:
            found = yield from _pivoted(problem, gram)
    return found or (yield from _orthogonal(problem, shared))


def _suits_float32(problem: Problem) -> bool:
    rows, columns = problem.rows.shape
    if columns < _LEAST_FLOAT32_COLUMNS or rows * columns**2 < _LEAST_FLOAT32_WORK:
        return False
    least_term = min(np.max(problem.penalty.ridge), 1) * problem.rows.total_weight / rows
    if (
        not (problem.block and problem.block.capabilities.float32_sandwich)
        or least_term <= _LEAST_FLOAT32_TERM
    ):
        return False
    few = problem.subsample.X  # if it is mostly indicators, some probably depend on others
    return 2 * ((few == 0) | (few == 1)).all(axis=0).sum() < columns


def _cancellation(problem: Problem, scale: np.ndarray) -> float:
    """Centring cancels the leading digits of a column with an offset."""
    return 1 + (problem.intercept and float(abs(problem.center * scale[:-1]).max()))


def _cholesky(
    problem: Problem, shared: Shared, gram: np.ndarray, rounding: float = 100 * EPSILON
) -> Factor | None:
    own = gram.diagonal()
    matrix, scale = unit_diagonal(gram, own + problem.ridge * (own > 0))
    matrix.flat[:: len(own) + 1] = 1
    norm = lapack.dlange("1", matrix)
    upper, failed = lapack.dpotrf(matrix, overwrite_a=True)
    inverse_condition = 0.0 if failed else lapack.dpocon(upper, norm)[0]
    cancellation, rank = _cancellation(problem, scale), int(np.count_nonzero(scale))
    # Below four times the rounding, refinement might not converge.
    if inverse_condition < max(cancellation / _MOST_CHOLESKY_CONDITION, 4 * rounding):
        return None
    if problem.penalty:
        least = min(len(scale) * rounding, _LEAST_FLOAT32_PIVOT)
        plain = shared.kept(("rank", rounding), lambda: _rank(gram, least))
        if rank > (rank := plain) and rounding == _FLOAT32_ROUNDING:
            return None  # it cannot tell columns that depend on others from those that nearly do
    condition = cancellation / inverse_condition
    return Factor(Cholesky(upper, scale).solve, rank - problem.intercept, condition, rounding)


def _rank(gram: np.ndarray, least: float) -> int:
    return lapack.dpstrf(unit_diagonal(gram, gram.diagonal())[0], tol=least, overwrite_a=True)[2]


def _pivoted(problem: Problem, gram: np.ndarray) -> Task[Factor | None]:
    """A Gram matrix cannot tell a faint direction from none, so a pass checks those it drops."""
    factor, null = pivoted(gram, gram.diagonal())
    if not (rank := len(factor.upper)):
        return None
    null[abs(null) < 1e-9 * factor.scale] = 0  # rounding, which a column's scale would magnify
    probe = np.random.default_rng(0).standard_normal(len(null)) @ null
    square, (product,), blur = yield from along(problem, probe[None])
    if (
        not (1 - 1e-6) * square.sum() - product @ factor.solve(product)
        <= blur * probe**2 @ gram.diagonal()
    ):
        return None
    condition = (
        _cancellation(problem, factor.scale) * rank / float(factor.upper.diagonal().min()) ** 2
    )
    return Factor(
        lambda g: least_norm(factor.solve(g), null, np.arange(problem.size) < problem.columns),
        rank - problem.intercept,
        condition,
    )


def _reduced(problem: Problem) -> Task[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """R on a basis of the row space, that basis, and how far the means are from the centre."""
    R = yield Reduce(
        problem.rows, methodcaller("r_factor", problem.center), accurate.merge_r_factors
    )
    R = R / math.sqrt(problem.rows.total_weight)
    problem.require_finite(R)
    # The column of ones comes first, so the rest is the factor of the exactly centred columns.
    means = R[0, 1:] / R[0, 0] if problem.intercept else np.zeros(problem.columns)
    R = R[int(problem.intercept) :, 1:]
    basis = _row_space(R, np.hypot(np.linalg.norm(R, axis=0), problem.center + means))
    return R @ basis, basis, means


def _orthogonal(problem: Problem, shared: Shared) -> Task[Factor]:
    R, basis, means = yield from shared.once(problem, "row space", None, partial(_reduced, problem))
    rank, roots = basis.shape[1], np.sqrt(problem.ridge[: problem.columns])
    if not np.ptp(roots):
        stacked = np.vstack([R, roots[0] * np.eye(rank)])
    elif roots.all() and len(R) < len(roots) / 2:  # w is in the rows' span, over the ridge
        order, R = np.argsort(roots), R @ basis.T
        spanning, basis = (R * (roots.min() / roots) ** 2).T[order], np.empty((len(roots), len(R)))
        basis[order] = linalg.qr(spanning, mode="economic", pivoting=True)[0]
        stacked = np.vstack([R @ basis, roots[:, None] * basis])
    else:
        R = np.vstack([R @ basis.T, np.diag(roots)])
        stacked = R @ (basis := _row_space(R, np.linalg.norm(R, axis=0)))
    upper = np.linalg.qr(stacked, mode="r")

    def solve(slopes: np.ndarray) -> np.ndarray:
        reduced = slopes @ basis
        if len(upper):
            reduced = linalg.cho_solve((upper, False), reduced.T, check_finite=False).T
        return reduced @ basis.T

    return Factor(partial(_with_intercept, problem, means, solve), rank, math.inf)


def _of_rows(problem: Problem, shared: Shared) -> Factor | None:
    """If the ridge is on all columns or none, the products of the rows suffice."""
    (rows, columns), ridge = problem.rows.shape, problem.ridge[: problem.columns]
    if rows >= columns or not problem.block or ridge.any() != ridge.all():
        return None
    name = "ridged rows" if ridge[0] else "rows"
    found = shared.kept(name, partial(RowProducts, problem, MOST_PLAIN_CONDITION))
    if math.isinf(found.condition):
        return None
    solve = partial(_with_intercept, problem, found.means, found.inverse(ridge.max()))
    return Factor(solve, found.rank, found.condition)


def _with_intercept(problem: Problem, means: Any, solve: Any, gradients: Any) -> np.ndarray:
    """`solve` is for the exactly centred columns."""
    if not problem.intercept:
        return solve(gradients)
    coefs = solve(gradients[:, :-1] - gradients[:, -1:] * means)
    return np.column_stack([coefs, gradients[:, -1] - coefs @ means])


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

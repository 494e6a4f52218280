"""A cheap inverse of the softmax Hessian: each class's own block, or only the diagonal.

Most rows are sure of most classes, so a block comes from a few rows drawn by their curvature.
"""

from functools import partial
from typing import Any

import numpy as np

from wdbc_kernels.defaults import class_scores
from wdbc_kernels.losses.softmax import class_curvatures

from ..problem import Problem
from ..reformulate.surrogates import curved_probabilities
from ..requests import Reduce, Task
from .base import Preconditioner
from .cholesky import cholesky
from .elimination import diagonal_inverse

_MOST_BLOCK_ENTRIES = 1 << 24  # of all classes
_MOST_SPARSE_SIDE = 512  # beyond it, solving with a block takes longer than a sparse pass
_ROWS_A_COLUMN, _LEAST_DRAWN = 4, 1000
_POOL_A_DRAWN = 20  # rows to draw from, on many rows
_JITTER = 1e-10


def class_inverse(
    problem: Problem, v: np.ndarray, exact: bool, recent: Any = None
) -> Task[Preconditioner]:
    rows, (n, d, classes, sparse) = problem.rows, problem.shape
    whole = (
        classes * d**2 <= _MOST_BLOCK_ENTRIES and d <= max(n, 64) and not problem.penalty.selects
    )
    whole = whole and (d <= _MOST_SPARSE_SIDE or not sparse)
    drawn = max(_ROWS_A_COLUMN * d, _LEAST_DRAWN)
    if not exact and n >= 8 * (pool := _POOL_A_DRAWN * drawn) and problem.sample(pool).total_weight:
        rows = problem.sample(pool)
    share = min(drawn / rows.shape[0], 1.0) if whole and not exact else 1.0
    sums = yield Reduce(
        rows, partial(_class_sums, problem.loss, whole, problem.to_w(v), problem.center, share)
    )
    sums /= rows.total_weight
    problem.require_finite(sums)
    diagonals = np.einsum("kii->ki", sums) if whole else sums
    if share < 1 or rows is not problem.rows:
        # A rare column that the draw missed is as if one more row held it.
        unseen = diagonals[:, -1:] * (problem.subsample.spreads**2 / drawn)
        diagonals[:, :-1] = np.where(diagonals[:, :-1] > 0, diagonals[:, :-1], unseen)
    if not whole:
        diagonal = problem.flat(diagonals + np.zeros((classes, 1)))
        return diagonal_inverse(problem, diagonal + problem.ridge)
    diagonals[:, :-1] += problem.ridge[:d]
    diagonals[:, -1] *= problem.intercept
    factors = [cholesky(block, jitter=_JITTER) for block in sums] * (classes // len(sums))

    def inverse(slopes: np.ndarray) -> np.ndarray:
        rows = zip(factors, problem.table(slopes), strict=True)
        return problem.flat(np.array([factor.solve(row) for factor, row in rows]))

    inverse.diagonal = problem.flat(diagonals + np.zeros((classes, 1)))  # type: ignore[attr-defined]
    return inverse


def _class_sums(
    loss: Any, whole: bool, W: np.ndarray, center: np.ndarray, share: float, block: Any
) -> Any:
    """Each class's block or its diagonal; one, if all are alike."""
    y, weights = block.local_targets()
    if W.any() or block.offset is not None:
        curvatures = class_curvatures(curved_probabilities(loss, class_scores(block, W)), weights)
    else:
        curvatures = block.backend.array_module.full((1, len(y)), (1 - 1 / len(W)) / len(W))
        curvatures = curvatures if weights is None else curvatures * weights
    sums = np.zeros((len(curvatures), *[len(center) + 1] * (1 + whole)))
    draws = (
        block.fractions() if block.backend.on_device else np.random.default_rng(0).random(len(y))
    )
    for total, own in zip(sums, curvatures, strict=True):
        part = block
        if share < 1:
            chances = np.minimum(own * (share / own.mean()), 1)
            if not len(rows := np.flatnonzero(draws < chances)):
                continue
            part, own = block.take(rows), own[rows] / chances[rows]
        total[:] = (part.sandwich if whole else part.sandwich_diagonal)(own, center)
    return sums

"""A cheap inverse of the softmax Hessian: each class's own block, or only the diagonal.

Most rows are sure of most classes, so a block comes from a few rows drawn by their curvature.
The blocks can be a large share of a fit's memory, so each is kept as LAPACK's packed triangle.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import blas, lapack

from wdbc_kernels.losses import half_squared
from wdbc_kernels.losses.softmax import complements, probabilities
from wdbc_kernels.residence import device_of
from wdbc_kernels.selector import array_module

from ..requests import Fold, Task
from .problem import SoftmaxProblem

Inverse = Callable[[np.ndarray], np.ndarray]

_MOST_BLOCK_ENTRIES = 1 << 24  # of all classes
_MOST_SPARSE_SIDE = 512  # beyond it, solving with a block takes longer than a sparse pass
_ROWS_A_COLUMN, _LEAST_DRAWN = 4, 1000
_POOL_A_DRAWN, _LEAST_POOL = 8, 20_000
_JITTER = 1e-10  # on a unit diagonal


def suits_blocks(problem: SoftmaxProblem) -> bool:
    rows, side = problem.rows.shape
    fits = problem.classes * side**2 <= _MOST_BLOCK_ENTRIES and side <= max(rows, 64)
    return (
        fits and not problem.penalty.l1 and (side <= _MOST_SPARSE_SIDE or not problem.rows.sparse)
    )


def pool_size(problem: SoftmaxProblem) -> int:
    """How many rows are kept in memory to draw from; 0 if it is better to draw from all."""
    count = max(_POOL_A_DRAWN * _ROWS_A_COLUMN * problem.features, _LEAST_POOL)
    return count if problem.rows.shape[0] >= 8 * count else 0


def diagonal_inverse(problem: SoftmaxProblem, v: np.ndarray, exact: bool) -> Task[np.ndarray]:
    diagonals = yield from _class_sums(problem, v, "hessian_diagonal", exact)
    coefs = diagonals[:, :-1]
    if problem.rows.shape[0] < problem.features and not problem.penalty.l1 and coefs.any():
        # Even steps stay in the span of the rows, which only a weak penalty would restore.
        np.maximum(coefs, 4 * np.quantile(coefs[coefs > 0], 0.9), out=coefs)
    coefs += problem.penalty.l2
    diagonal = problem.flat(np.broadcast_to(diagonals, (problem.classes, problem.features + 1)))
    return np.where(diagonal > 0, 1 / diagonal, 0)


def block_inverse(problem: SoftmaxProblem, v: np.ndarray, exact: bool) -> Task[Inverse]:
    blocks = yield from _class_sums(problem, v, "hessian", exact)
    side = problem.features + 1
    blocks[:, _packed_diagonal(side)[:-1]] += problem.penalty.l2
    if not problem.intercept:  # its entry of each step is dropped
        blocks[:, -side:] = 0
    factors = [(block, _factor(block, side)) for block in blocks]
    factors *= problem.classes // len(factors)

    def inverse(slopes: np.ndarray) -> np.ndarray:
        table = problem.table(slopes)
        for row, (upper, scale) in zip(table, factors, strict=True):
            row[:] = scale * blas.dtpsv(side, upper, blas.dtpsv(side, upper, scale * row, trans=1))
        return problem.flat(table)

    return inverse


def _packed_diagonal(side: int) -> np.ndarray:
    return np.arange(1, side + 1).cumsum() - 1


def _factor(block: np.ndarray, side: int) -> np.ndarray:
    """Replaces the block by its factor on a unit diagonal, and returns the scale."""
    matrix = lapack.dtpttr(side, block)[0]
    scale = np.where(matrix.diagonal() > 0, matrix.diagonal(), np.inf) ** -0.5
    matrix *= scale
    matrix *= scale[:, None]
    np.fill_diagonal(matrix, 1 + _JITTER)
    upper, failed = lapack.dpotrf(matrix, overwrite_a=True)
    block[:] = lapack.dtrttp(np.eye(side) if failed else upper)[0]
    return scale


def _class_sums(
    problem: SoftmaxProblem, v: np.ndarray, operation: str, exact: bool
) -> Task[np.ndarray]:
    """The mean of `hessian` or `hessian_diagonal` for each class; one, if all are alike."""
    rows, d = problem.rows, problem.features
    if not exact and (count := pool_size(problem)) and problem.sample(count).total_weight:
        rows = problem.sample(count)
    drawn = max(_ROWS_A_COLUMN * d, _LEAST_DRAWN) if operation == "hessian" else rows.shape[0]
    share = 1.0 if exact else min(drawn / rows.shape[0], 1.0)
    function = partial(_drawn_sums, operation, problem.to_w(v), problem.center, share)
    sums = yield Fold(rows, function)
    sums /= rows.total_weight
    problem.require_finite(sums)
    if share < 1 or rows is not problem.rows:
        # A rare column that the draw missed is as if one more row held it.
        coefs = _packed_diagonal(d) if operation == "hessian" else np.arange(d)
        unseen = sums[:, -1:] * (problem.glimpse.spreads**2 / drawn)
        sums[:, coefs] = np.where(sums[:, coefs] > 0, sums[:, coefs], unseen)
    return sums


def _drawn_sums(
    operation: str, W: np.ndarray, center: np.ndarray, share: float, block: Any
) -> np.ndarray:
    with np.errstate(all="ignore"), device_of(block.X):
        return _local_sums(operation, W, center, share, block)


def _local_sums(
    operation: str, W: np.ndarray, center: np.ndarray, share: float, block: Any
) -> np.ndarray:
    y, weights = block.local_targets()
    if W.any():
        curvatures = probabilities(block.matmat(W))
        curvatures *= complements(curvatures)
    else:
        curvatures = array_module(y).full((1, len(y)), (1 - 1 / len(W)) / len(W))
    if weights is not None:
        curvatures = np.where(weights, curvatures * weights, 0)
    zero = np.zeros(len(center) + 1)
    packs, side = operation == "hessian", len(zero)
    sums = np.zeros((len(curvatures), side * (side + 1) // 2 if packs else side))
    on_device = block.backend.on_device
    draws = block.fractions() if on_device else np.random.default_rng(0).random(len(y))
    for total, own in zip(sums, curvatures, strict=True):
        part = block
        if share < 1:
            chances = np.minimum(own * (share / own.mean()), 1)
            if not len(rows := np.flatnonzero(draws < chances)):
                continue
            part, own = block.take(rows), own[rows] / chances[rows]
        weighted = part.attach(y[: len(own)], own)
        found = getattr(weighted, operation)(half_squared, zero, center)
        total[:] = lapack.dtrttp(found.T)[0] if packs else found
        del part, weighted, found  # before the next class's rows are drawn
    return sums

"""A cheap inverse of the softmax Hessian: each class's own block, or only the diagonal.

Most rows are sure of most classes, so a block comes from a few rows drawn by their curvature.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import lapack

from wdbc_kernels.losses import half_squared
from wdbc_kernels.losses.softmax import complements, probabilities
from wdbc_kernels.residence import device_of
from wdbc_kernels.selector import array_module

from ..quadratic import cholesky_solve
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
    coefs = np.arange(problem.features)
    blocks[:, coefs, coefs] += problem.penalty.l2
    if not problem.intercept:  # its entry of each step is dropped
        blocks[:, -1] = blocks[:, :, -1] = 0
    factors = [_factor(block) for block in blocks]
    factors *= problem.classes // len(factors)

    def inverse(slopes: np.ndarray) -> np.ndarray:
        table = problem.table(slopes)
        for row, (upper, scale) in zip(table, factors, strict=True):
            row[:] = scale * cholesky_solve(upper, scale * row)
        return problem.flat(table)

    return inverse


def _factor(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """In place, as the blocks can be a large share of a fit's memory."""
    scale = np.where(matrix.diagonal() > 0, matrix.diagonal(), np.inf) ** -0.5
    matrix *= scale
    matrix *= scale[:, None]
    matrix.flat[:: len(scale) + 1] = 1 + _JITTER
    upper, failed = lapack.dpotrf(matrix.T, overwrite_a=True)
    return np.eye(len(scale), order="F") if failed else upper, scale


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
        diagonals = np.einsum("kii->ki", sums) if sums.ndim == 3 else sums
        unseen = diagonals[:, -1:] * (problem.glimpse.spreads**2 / drawn)
        diagonals[:, :-1] = np.where(diagonals[:, :-1] > 0, diagonals[:, :-1], unseen)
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
        curvatures = probabilities(block.local_scores(W))
        curvatures *= complements(curvatures)
    else:
        curvatures = array_module(y).full((1, len(y)), (1 - 1 / len(W)) / len(W))
    if weights is not None:
        curvatures = np.where(weights, curvatures * weights, 0)
    zero = np.zeros(len(center) + 1)
    sums = np.zeros((len(curvatures), *[len(zero)] * (2 if operation == "hessian" else 1)))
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
        total[:] = getattr(weighted, operation)(half_squared, zero, center)
    return sums

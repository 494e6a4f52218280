"""Least squares of least norm where a factor would be too large: LSQR, which starts from 0.

The other methods scale the columns, and so reach another of the equally good fits. With more
columns than rows, those predict differently.
"""

import time

import numpy as np
from scipy.sparse.linalg import LinearOperator, lsqr

from wdbc_kernels.backend import Block
from wdbc_kernels.residence import device_of, on_host

from ..rows.targets import Targets, numeric_targets
from .solution import Solution, Stop

_TOL = 1e-8  # of the residuals beside y, or of their correlations with the columns
_MOST_ITERATIONS = 20_000


def least_norm_fits(count: int, intercept: bool, block: Block, targets: Targets) -> list[Solution]:
    """For `Source.map_rows` of one block: a solution for each of `count` targets."""
    targets, (rows, columns) = targets.map(on_host), block.shape
    weights = np.ones(rows) if targets.weight is None else targets.weight.astype(np.float64)
    shares = weights / (weights.sum() or 1)
    roots, move = np.sqrt(shares), block.backend.array_module.asarray

    def scores(coef: np.ndarray) -> np.ndarray:
        return on_host(block.matmat(np.append(coef, 0.0)[None]))[0]

    def centred(values: np.ndarray) -> np.ndarray:
        return values - intercept * (shares @ values)

    def correlations(residuals: np.ndarray) -> np.ndarray:
        factors = roots * residuals
        return block.rmatmat(move(factors - intercept * factors.sum() * shares)[None])[0, :-1]

    def solved(y: np.ndarray) -> Solution:
        started = time.perf_counter()
        coef, why, steps = lsqr(matrix, roots * centred(y), 0, _TOL, _TOL, 0, _MOST_ITERATIONS)[:3]
        left = y - scores(coef)
        stop: Stop = "stalled" if why in (6, 7) else "converged"
        ends = np.array([[shares @ centred(left) ** 2 / 2], [time.perf_counter() - started]])
        how = "lsqr", block.backend.name, stop, steps, 2.0 * steps + 2
        return Solution(coef, intercept * float(shares @ left), *how, ends[0], ends[1])

    matrix = LinearOperator(
        (rows, columns), lambda coef: roots * centred(scores(coef)), correlations, dtype=float
    )
    with device_of(block.X):
        return [solved(encode(targets).y.astype(np.float64)) for encode in numeric_targets(count)]

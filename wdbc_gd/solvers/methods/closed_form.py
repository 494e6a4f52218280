"""Least squares by a factorisation and iterative refinement.

The factor only steers: accuracy comes from refining with gradients of the data itself. The
objective is quadratic, so the decrease that a step expects is the whole gap.
"""

import math
from operator import methodcaller

import numpy as np

from wdbc_kernels import accurate
from wdbc_kernels.losses import half_squared

from ..certificate import Claim
from ..costs import MOST_HESSIAN_SIDE
from ..curvature.gram import factorise
from ..duals import EPSILON
from ..problem import Point, Problem
from ..requests import Reduce, Task
from ..sharing import Shared

MOST_FACTOR_ENTRIES = 1 << 27

_MOST_PLAIN_CONDITION = 1e8  # beyond it, gradients are summed in double-double
_MOST_REFINEMENTS = 12
_MOST_QR_ROWS = 256  # of wide data; with more, its Gram matrix is tried first


def closed_form(
    problem: Problem, shared: Shared, compensate: bool = False, tol: float = 0.0
) -> Task[None]:
    """Given a `tol`, a large ridge may forgo w's last few digits."""
    rows, columns = problem.rows.shape
    if min(rows, columns) * columns > MOST_FACTOR_ENTRIES:
        raise ValueError(
            f"the closed form of {rows:,} × {columns:,} data needs a matrix of "
            f"{min(rows, columns) * columns * 8 / 1e9:,.1f} GB, past the limit of "
            f"{MOST_FACTOR_ENTRIES * 8 / 1e9:.1f} GB: use LinearRegressor, which needs none"
        )
    factor = problem.top_curvature() or 1.0
    if factor != 1:
        problem = problem.variant(loss=half_squared, penalty=problem.penalty.scaled(1 / factor))  # type: ignore[attr-defined]
    else:
        problem = problem.variant()
    if problem.intercept and not problem.rows.sparse:
        problem.center = problem.subsample.means  # every row counts fully here, outliers too
    origin = yield from problem.start_at(np.zeros(problem.size))
    nearly_square = rows > _MOST_QR_ROWS and columns <= min(4 * rows, MOST_HESSIAN_SIDE)
    found = yield from factorise(
        problem, shared, rows >= columns or nearly_square, may_round=tol > 0
    )
    compensate = compensate or found.condition > _MOST_PLAIN_CONDITION
    step = -found.solve(origin.gradient)
    w, last_gap, fall = problem.to_w(step), math.inf, abs(float(origin.gradient @ step)) / 2
    for _ in range(_MOST_REFINEMENTS):
        value, gradient = yield from (
            _compensated(problem, w) if compensate else problem.mean_loss(w)
        )
        gradient[:-1] += problem.penalty.ridge * w[:-1]
        gradient = problem.centred(gradient)
        step = -found.solve(gradient)
        gap, correction = abs(float(gradient @ step)) / 2, problem.to_w(step)
        value = max(value + problem.penalty_at(w) - gap, 0.0)
        w = w + correction
        # What a step leaves is its own size, times the error of the factor.
        error = min(found.rounding * found.condition, 1.0)
        if (abs(correction) * error <= EPSILON * abs(w)).all() or not gap < last_gap / 4:
            break
        # Each step shrinks the gap about as much as the last, and float32's factor takes several.
        if found.is_float32 and gap <= tol * value and gap**2 <= 0.01 * EPSILON * value * fall:
            break
        last_gap = fall = gap
    problem.require_finite(w)
    problem.trace.method, problem.trace.rank = "closed form", found.rank
    yield Claim(Point(problem.to_v(w), factor * value, gradient, w), bound=factor * error * gap)


def _compensated(problem: Problem, w: np.ndarray) -> Task[tuple[float, np.ndarray]]:
    """`Problem.mean_loss` in twice the precision."""
    sums = yield Reduce(
        problem.rows, methodcaller("residual_sums", w), accurate.merge_residual_sums
    )
    means = sums[:, 0] / problem.rows.total_weight
    return means[-1] / 2, -means[:-1]

"""Least squares by a factorisation and iterative refinement.

The factor only steers: accuracy comes from refining with gradients of the data itself. The
objective is a parabola, so the decrease that a step expects is the whole gap.
"""

import math
from operator import methodcaller

import numpy as np

from wdbc_kernels import accurate

from .. import local_model
from ..certificate import Claim
from ..problem import Point, Problem
from ..requests import Fold, Task
from ..row_duals import EPSILON
from .gram_factor import factorise

MOST_FACTOR_ENTRIES = 1 << 27

_MOST_SIDE = 2048
_MOST_WIDE_FACTOR_ENTRIES = 1 << 24
_MOST_PLAIN_CONDITION = 1e8  # beyond it, gradients are summed in double-double
_MOST_REFINEMENTS = 12
_MOST_QUICK_ROWS = 256


def suits_closed_form(problem: Problem) -> bool:
    """With an L2 penalty, iterations prove their result too, so the limit is lower."""
    rows, columns = problem.rows.shape
    most = local_model.MOST_COLUMNS
    most = min(most, _MOST_SIDE) if problem.penalty else most
    few_rows = rows <= min(most, _MOST_SIDE) and rows * columns <= _MOST_WIDE_FACTOR_ENTRIES
    return not problem.penalty.l1 and (columns <= most or few_rows)


def closed_form(problem: Problem, compensate: bool = False, tol: float = 0.0) -> Task[None]:
    """For the loss `half_squared`. Given a `tol`, a large ridge may forgo w's last few digits."""
    rows, columns = problem.rows.shape
    if min(rows, columns) * columns > MOST_FACTOR_ENTRIES:
        raise ValueError(
            f"the closed form of {rows:,} × {columns:,} data needs a matrix of "
            f"{min(rows, columns) * columns * 8 / 1e9:,.1f} GB, past the limit of "
            f"{MOST_FACTOR_ENTRIES * 8 / 1e9:.1f} GB: use LinearRegressor, which needs none"
        )
    if problem.intercept and not problem.rows.sparse:
        problem.center = problem.glimpse.means  # every row counts fully here, outliers too
    origin = yield from problem.start_at(np.zeros(problem.size))
    nearly_square = rows > _MOST_QUICK_ROWS and columns <= min(4 * rows, local_model.MOST_COLUMNS)
    found = yield from factorise(problem, rows >= columns or nearly_square, may_round=tol > 0)
    compensate = compensate or found.condition > _MOST_PLAIN_CONDITION
    step = -found.solve(origin.gradient)
    w, last_gap, fall = problem.to_w(step), math.inf, abs(float(origin.gradient @ step)) / 2
    for _ in range(_MOST_REFINEMENTS):
        value, gradient = yield from (
            _compensated(problem, w) if compensate else problem.mean_loss(w)
        )
        gradient[:-1] += problem.penalty.l2 * w[:-1]
        gradient = problem.centred(gradient)
        step = -found.solve(gradient)
        gap, correction = abs(float(gradient @ step)) / 2, problem.to_w(step)
        value = max(value + problem.penalty_at(w) - gap, 0.0)
        w = w + correction
        # What a step leaves is its own size, times the error of the factor.
        error = min(found.rounding * found.condition, 1.0)
        if (abs(correction) * error <= EPSILON * abs(w)).all() or not gap < last_gap / 4:
            break
        # Each step shrinks the gap about as much as the last, and a rough factor takes several.
        if found.is_rough and gap <= tol * value and gap**2 <= 0.01 * EPSILON * value * fall:
            break
        last_gap = fall = gap
    problem.require_finite(w)
    problem.trace.method, problem.trace.rank = "closed form", found.rank
    yield Claim(Point(problem.to_v(w), value, gradient), bound=error * gap, w=w)


def _compensated(problem: Problem, w: np.ndarray) -> Task[tuple[float, np.ndarray]]:
    """`Problem.mean_loss` in twice the precision."""
    sums = yield Fold(problem.rows, methodcaller("residual_sums", w), accurate.merge_residual_sums)
    means = sums[:, 0] / problem.rows.total_weight
    return means[-1] / 2, -means[:-1]

"""Least squares by a factorisation and iterative refinement.

The factor only steers: accuracy comes from refining with gradients of the data itself. The
objective is quadratic, so the decrease that a step expects is the whole gap.
"""

from collections.abc import Callable
from copy import copy
from functools import partial
from operator import methodcaller
from typing import Any

import numpy as np

from wdbc_kernels import accurate
from wdbc_kernels.losses import half_squared
from wdbc_kernels.products import cuts

from ..certificate import Claim
from ..curvature.gram import MOST_PLAIN_CONDITION, Factor, factorise
from ..driver import converged
from ..duals import EPSILON
from ..problem import NONE, Point, Problem
from ..requests import Reduce, Task
from ..sharing import Shared
from ..solution import Solution

MOST_FACTOR_ENTRIES = 1 << 27

_MOST_REFINEMENTS = 12
_MOST_ENTRIES, _LEAST_TARGETS = 1 << 24, 16  # of Y in one read, which may copy them

Means = Callable[[np.ndarray], Task[tuple[Any, Any]]]  # for each w, the loss and its gradient


def closed_form(
    problem: Problem, shared: Shared, compensate: bool = False, tol: float = 0.0
) -> Task[None]:
    """Given a `tol`, a large ridge may forgo w's last few digits."""
    factor = problem.top_curvature() or 1.0
    if factor != 1:
        problem = problem.variant(loss=half_squared, penalty=problem.penalty.scaled(1 / factor))  # type: ignore[attr-defined]
    problem = _centred(problem)
    loss, gradients = yield from _plain(problem, np.zeros((1, problem.columns + 1)))
    problem.require_finite(loss + gradients.sum())
    found = yield from factorise(problem, shared, may_round=tol > 0)
    compensate = compensate or found.condition > MOST_PLAIN_CONDITION
    means = partial(_compensated if compensate else _plain, problem)
    first = _steps(problem, found, gradients)
    W, values, bounds = yield from _refined(problem, found, first, means, tol)
    problem.require_finite(w := W[0])
    problem.trace.method, problem.trace.rank = "closed form", found.rank
    yield Claim(Point(NONE, factor * values[0], NONE, w), bound=factor * bounds[0])


def many_closed_forms(
    problem: Problem, shared: Shared, Y: np.ndarray, tol: float
) -> Task[dict[int, Solution]]:
    """For the columns of Y in place of y, all in each read. Those that are hard are left out."""
    problem, solutions = _centred(problem), {}
    found = yield from factorise(problem, shared, may_round=False)
    problem.trace.method, problem.trace.rank = "closed form", found.rank
    is_easy, most = found.condition <= MOST_PLAIN_CONDITION, _MOST_ENTRIES // len(Y)
    for part in cuts(Y.shape[1] * is_easy, max(most, _LEAST_TARGETS)):
        own = problem.variant(trace=copy(problem.trace))
        means = partial(_of_targets, own, Y[:, part])
        losses, gradients = yield from means(np.zeros((part.stop - part.start, own.columns + 1)))
        W, falls = first = _steps(own, found, gradients)
        fits = W, losses - falls, found.error * losses
        if not (fits[2] < tol * fits[1]).all():  # else rounding is too small to call for a read
            fits = yield from _refined(own, found, first, means, tol)
        for at, (w, value, bound) in enumerate(zip(*fits, strict=True), part.start):
            if bound < tol * value:
                solutions[at] = converged(own, w, value, bound)
    return solutions


def _centred(problem: Problem) -> Problem:
    rows, columns = problem.rows.shape
    if min(rows, columns) * columns > MOST_FACTOR_ENTRIES:
        raise ValueError(
            f"the closed form of {rows:,} × {columns:,} data needs a matrix of "
            f"{min(rows, columns) * columns * 8 / 1e9:,.1f} GB, past the limit of "
            f"{MOST_FACTOR_ENTRIES * 8 / 1e9:.1f} GB: use LinearRegressor, which needs none"
        )
    if problem.rows.sparse or not problem.intercept:
        return problem
    return problem.variant(center=problem.subsample.means)  # outliers count fully here


def _refined(
    problem: Problem, found: Factor, first: tuple[Any, Any], means: Means, tol: float
) -> Task[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """From each target's first step: its w, its objective, and a bound on its gap."""
    (W, falls), error = first, found.error
    last_gaps: Any = np.inf
    for _ in range(_MOST_REFINEMENTS):
        values, gradients = yield from means(W)
        if problem.penalty:
            gradients[:, :-1] += (ridged := problem.penalty.ridge * W[:, :-1])
            values = values + np.vecdot(ridged, W[:, :-1]) / 2
        corrections, gaps = _steps(problem, found, gradients)
        W, values = W + corrections, np.maximum(values - gaps, 0)
        if (is_exact := abs(corrections) * (error / EPSILON) <= abs(W)).all():
            break
        done = is_exact.all(axis=1) | ~(gaps < last_gaps / 4)
        if found.is_float32:  # each step shrinks the gap about as much as the last
            done |= (gaps <= tol * values) & (gaps**2 <= 0.01 * EPSILON * values * falls)
        if done.all():
            break
        last_gaps = falls = np.where(done, 0, gaps)
    return W, values, error * gaps


def _steps(problem: Problem, found: Factor, gradients: np.ndarray) -> tuple[np.ndarray, Any]:
    """For gradients in w, which it overwrites: the steps in w, and the fall that each expects."""
    steps, slopes = np.zeros(gradients.shape), problem.centred(gradients)
    steps[:, : problem.size] = own = found.solve(-slopes)
    if problem.intercept:
        steps[:, -1] -= own[:, :-1].dot(problem.center)
    return steps, abs(np.vecdot(slopes, own)) / 2


def _plain(problem: Problem, W: np.ndarray) -> Task[tuple[Any, Any]]:
    value, gradient = yield from problem.mean_loss(W[0])
    return value, gradient[None]


def _of_targets(problem: Problem, Y: np.ndarray, W: np.ndarray) -> Task[tuple[Any, Any]]:
    means = yield from problem.mean("target_sums", Y, W)
    return means[:, -1], means[:, :-1]


def _compensated(problem: Problem, W: np.ndarray) -> Task[tuple[Any, Any]]:
    """In twice the precision."""
    summed = methodcaller("residual_sums", W[0])
    sums = yield Reduce(problem.rows, summed, accurate.merge_residual_sums)
    means = sums[:, 0] / problem.rows.total_weight
    return means[-1] / 2, -means[None, :-1]

"""L-BFGS with a diagonal preconditioner, for data too wide for a Hessian.

Under an L1 penalty it is orthant-wise (OWL-QN): coefficients stop at exactly zero.
"""

import math
from collections import deque
from collections.abc import Sequence

import numpy as np

from .line_search import search
from .problem import Point, Problem
from .solution import Stop

_MEMORY = 20
_MOST_REMEMBERED_ENTRIES = 1 << 25
_LEAST_WINDOW = 3

Pair = tuple[np.ndarray, np.ndarray]  # a step, and the change of the gradient over it


def lbfgs(problem: Problem, v: np.ndarray, tol: float, max_iter: int) -> tuple[Point, Stop]:
    point = problem.start_at(v)
    scale = _preconditioner(problem)
    pairs: deque[Pair] = deque(maxlen=min(_MEMORY, 3 + _MOST_REMEMBERED_ENTRIES // (2 * len(v))))
    values, gap = [point.value], math.inf
    for _ in range(max_iter):
        slopes = _steepest_slopes(problem, point)
        direction = _direction(problem, point, slopes, scale, pairs)
        found = search(problem, point, direction, keep_signs=bool(problem.l1))
        after = found[0] if found else point
        problem.trace.record(after.value)
        values.append(after.value)
        if problem.has_no_optimum(after.value):
            return after, "separable"
        # Slow convergence takes many iterations, so the window grows with their number.
        window = max(_LEAST_WINDOW, len(values) // 8)
        if len(values) > window:
            gap = values[-1 - window] - after.value
        if not slopes.any() or gap <= tol * abs(after.value):
            return after, "converged"
        if not found:
            if not pairs:
                rounding = problem.is_rounding(min(gap, -float(slopes @ direction)))
                return after, "converged" if rounding else "stalled"
            pairs.clear()
            continue
        pairs.append((after.v - point.v, after.gradient - point.gradient))
        point = after
    return point, "max_iter"


def _preconditioner(problem: Problem) -> np.ndarray:
    """The inverse of the Hessian's diagonal, were the curvature the same in every row."""
    squares = problem.mean_squares()
    problem.require_finite(squares)
    diagonal = problem.typical_curvature() * np.append(squares, 1.0)[: problem.size]
    coefs = diagonal[: problem.columns]
    if problem.rows.shape[0] < problem.columns and not problem.l1 and coefs.any():
        # Even steps stay in the span of the rows, which only a weak penalty would restore.
        np.maximum(coefs, 4 * np.quantile(coefs[coefs > 0], 0.9), out=coefs)
    coefs += problem.l2
    return np.where(diagonal > 0, 1 / diagonal, 0)


def _steepest_slopes(problem: Problem, point: Point) -> np.ndarray:
    """The smallest subgradient."""
    if not problem.l1:
        return point.gradient
    slopes, coef = point.gradient.copy(), point.v[: problem.columns]
    part = slopes[: problem.columns]
    part += np.where(coef == 0, -np.clip(part, -problem.l1, problem.l1), problem.l1 * np.sign(coef))
    return slopes


def _direction(
    problem: Problem, point: Point, slopes: np.ndarray, scale: np.ndarray, pairs: Sequence[Pair]
) -> np.ndarray:
    if not problem.l1:
        return -_two_loops(slopes, scale, pairs)
    at_zero = point.v == 0
    at_zero[problem.columns :] = False
    free = np.flatnonzero(~at_zero | (slopes != 0))
    direction = np.zeros(len(slopes))
    narrowed = [(step[free], change[free]) for step, change in pairs]
    direction[free] = -_two_loops(slopes[free], scale[free], narrowed)
    direction[at_zero & (direction * slopes > 0)] = 0
    return direction


def _two_loops(slopes: np.ndarray, scale: np.ndarray, pairs: Sequence[Pair]) -> np.ndarray:
    """The inverse Hessian that the pairs imply, times the slopes."""
    curved = [(step, change, bend) for step, change in pairs if (bend := step @ change) > 0]
    result, shares = slopes.copy(), []
    for step, change, bend in reversed(curved):
        shares.append(step @ result / bend)
        result -= shares[-1] * change
    result *= scale
    if curved:
        _, change, bend = curved[-1]
        result *= bend / (change @ (scale * change))
    for step, change, bend in curved:
        result += (shares.pop() - change @ result / bend) * step
    return result

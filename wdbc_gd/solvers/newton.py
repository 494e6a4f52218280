"""Damped proximal Newton for smooth losses, with as few Hessians as the data allows.

On many rows, a sample gives the start and the Hessian. BFGS updates then correct that Hessian at
the price of one fused pass an iteration, and the true one replaces it whenever progress is slow,
so a sample that misses a rare class or column costs time, never accuracy.
"""

import math

import numpy as np

from .line_search import search
from .problem import Point, Problem
from .quadratic import model_step
from .solution import Stop
from .trace import Trace

_CHEAP_HESSIAN = 2e7  # rows × columns²
_COLUMNS_A_PASS = 20  # a Hessian takes about as long as one pass for this many columns
_SAMPLE_SHARE = 1 / 32
_SAMPLE_ITERATIONS = 12
_SAMPLE_TOL = 1e-2
_MOST_FLAT_STEPS = 4


def hessian_is_cheap(problem: Problem) -> bool:
    return problem.rows.shape[0] * problem.size**2 <= _CHEAP_HESSIAN


def hessian_passes(problem: Problem) -> int:
    """About how many passes take as long as one Hessian."""
    return 2 + problem.size // _COLUMNS_A_PASS


def sample_size(problem: Problem) -> int:
    """How many rows to start from; 0 if sampling would not pay."""
    rows, size = problem.rows.shape[0], problem.size
    count = int(np.clip(rows * _SAMPLE_SHARE, max(2000, 30 * size), max(50_000, 30 * size)))
    return count if rows >= 8 * count and not hessian_is_cheap(problem) else 0


def newton(
    problem: Problem, v: np.ndarray, tol: float, max_iter: int, exact: bool = False
) -> tuple[Point, Stop]:
    """With `exact`, every iteration takes the true Hessian."""
    count = 0 if exact or v.any() else sample_size(problem)
    point, hessian = _start_from_sample(problem, count) if count else (problem.start_at(v), None)
    return _iterate(problem, point, hessian, tol, max_iter, exact or hessian_is_cheap(problem))


def _start_from_sample(problem: Problem, count: int) -> tuple[Point, np.ndarray | None]:
    rows, zero = problem.sample(count), np.zeros(problem.size)
    if rows.total_weight > 0:
        sample = problem.variant(rows=rows)
        sample.trace = Trace(silent=True)
        origin = sample.start_at(zero)
        end, stop = _iterate(sample, origin, None, _SAMPLE_TOL, _SAMPLE_ITERATIONS, exact=True)
        hessian = sample.hessian(end.v)
        problem.trace.passes += sample.trace.passes
        if stop != "separable" and (point := problem.at(end.v)).value <= origin.value:
            return point, hessian if (hessian.diagonal() > 0).all() else None
    return problem.start_at(zero), None


def _iterate(
    problem: Problem,
    point: Point,
    hessian: np.ndarray | None,
    tol: float,
    max_iter: int,
    exact: bool,
) -> tuple[Point, Stop]:
    damping, last_gap, flat_steps = 0.0, math.inf, 0
    age = 1  # iterations since the Hessian was the true one
    for iteration in range(max_iter):
        if hessian is None:
            hessian, age = problem.hessian(point.v), 0
            problem.require_finite(hessian)
        allowed = tol * abs(point.value)
        step, gap, stiffness = _propose(problem, point, hessian, damping)
        if damping and gap <= allowed:  # damping hides part of the gap
            damping = 0.0
            step, gap, stiffness = _propose(problem, point, hessian, damping)
        close = gap <= allowed / 100 or max(gap, last_gap) <= allowed
        if close and age and iteration and not problem.l1:
            return point, "converged"
        after, length = search(problem, point, step) or (point, 0.0)
        problem.trace.record(after.value)
        decrease = point.value - after.value
        flat_steps = 0 if decrease > 0 else flat_steps + 1
        if problem.has_no_optimum(after.value):
            return after, "separable"
        if close and decrease <= allowed:
            return after, "converged"
        if flat_steps >= _MOST_FLAT_STEPS or not (length or age):
            return after, "converged" if gap <= allowed or problem.is_rounding(gap) else "stalled"
        slow = length < 0.1 or (age >= hessian_passes(problem) and gap > last_gap / 4)
        if 0 < length < 0.5 and not age:
            # Levenberg–Marquardt: enough for the model to have proposed the step that worked.
            reach = float(step @ problem.gram() @ step)
            pull = gap + stiffness / 2
            damping += max(pull / length - stiffness, 0.0) / reach if reach > 0 else 0.0
        elif length >= 1:
            damping /= 10 * length
        hessian = None if exact or slow else _bfgs_update(hessian, point, after)
        point, last_gap, age = after, gap, age + 1
    return point, "max_iter"


def _propose(
    problem: Problem, point: Point, hessian: np.ndarray, damping: float
) -> tuple[np.ndarray, float, float]:
    """A step, the decrease that the model expects of it, and the model's curvature along it."""
    if not (hessian.diagonal() > 0).all():
        # The loss is straight here. Any small damping gives a direction, and the search its length.
        squares = problem.gram().diagonal()
        pull = float((point.gradient[squares > 0] ** 2 / squares[squares > 0]).sum())
        damping = max(damping, 1e-10 * pull / (abs(point.value) or 1.0), 1e-100)
    matrix = hessian + damping * problem.gram() if damping else hessian
    step = model_step(matrix, point.gradient, point.v, problem.l1, problem.columns)
    stiffness = max(float(step @ matrix @ step), 0.0)  # along a flat direction it is all rounding
    l1_rise = problem.l1_penalty(point.v + step) - problem.l1_penalty(point.v)
    return step, -(float(point.gradient @ step) + l1_rise + stiffness / 2), stiffness


def _bfgs_update(hessian: np.ndarray, before: Point, after: Point) -> np.ndarray | None:
    step, change = after.v - before.v, after.gradient - before.gradient
    expected = hessian @ step
    met, modelled = change @ step, expected @ step
    if not met > 1e-8 * modelled > 0:
        return None
    return hessian + np.outer(change, change / met) - np.outer(expected, expected / modelled)

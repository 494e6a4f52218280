"""Damped proximal Newton, for smooth losses and any curvature.

On many rows, a sample gives the start and a dense Hessian. BFGS updates then correct it at the
price of one fused pass an iteration, and the true one replaces it whenever progress is slow, so a
sample that misses a rare class or column costs time, never accuracy.
"""

import math

import numpy as np

from ..certificate import Claim
from ..costs import MOST_HESSIAN_SIDE
from ..curvature.base import Curvature, Measure
from ..curvature.damping import Damping
from ..curvature.hessian import Hessian, hessian_coefs, in_use
from ..goal import Goal, IllConditionedError
from ..line_search import search
from ..problem import Point, Problem
from ..reformulate.surrogates import is_quadratic
from ..requests import Reached, Task

_SAMPLE_ITERATIONS, _SAMPLE_TOL = 12, 1e-2
_MOST_ITERATIONS = 300  # and one for each row or entry of v; by then, rounding is in the way
_MOST_IDLE_STEPS = 5
_UNSEEN = 1e-14  # of the objective
_FLOAT32_FLOOR = 1e-12  # of the objective: the least gap that float32 gradients show
_MOST_FORCING = 0.2
_EASY_STEPS = 10  # easy problems end before the digits need a look
_BLOCKED = 1e-5  # of a step

Start = tuple[Point, Curvature | None]


def dense_start(problem: Problem, v: np.ndarray, goal: Goal) -> Task[Start]:
    """A first point and, if one is at hand, a Hessian: the last alpha's, or a sample's."""
    last = goal.kept.pop() if goal.kept else None
    if isinstance(last, Hessian) and len(last.matrix) == problem.size:
        matrix = last.matrix + np.diag(problem.ridge - last.problem.ridge)
        return (yield from problem.start_at(v)), Hessian(problem, last.entries, matrix)
    count = problem.shape.sample_rows()
    if count and not v[: problem.n_coef].any() and problem.sample(count).total_weight:
        sample = problem.variant(rows=problem.sample(count))
        origin = yield from sample.start_at(v)
        gap = _SAMPLE_TOL * goal.certifier.scale(origin)
        loose = Goal(goal.certifier, gap, iterations=_SAMPLE_ITERATIONS, width=goal.width)
        end, _ = yield from newton(sample, (origin, None), loose, Hessian.measure, exact=True)
        if not sample.is_separated(end.value):
            hessian = yield from Hessian.measure(sample, end.v, None)
            if (point := (yield from problem.at(end.v))).value <= origin.value:
                return point, hessian if (hessian.diagonal > 0).all() else None
    return (yield from problem.start_at(v)), None


def newton(
    problem: Problem, start: Start, goal: Goal, measure: Measure, exact: bool = False
) -> Task[tuple[Point, bool]]:
    """The last point, and whether it meets a goal that needs no proof.

    With `exact`, every iteration measures the curvature. Float32 passes end before a claim.
    """
    (point, curvature), damping, coefs = start, Damping(problem, goal.width), None
    age, idle = 1, 0  # iterations since the curvature was measured, and since any progress
    last_gap = least_gap = least_value = least_slope = strictest = math.inf
    quadratic, patience = is_quadratic(problem.loss), problem.shape.hessian_passes()
    floor = max(_FLOAT32_FLOOR, problem.noise_floor)
    # Long steps save Hessians. But they would leave separated rows too flat to be recognised.
    may_separate = problem.may_separate()
    goes_far = exact and problem.penalty.smooth and not may_separate
    for iteration in range(goal.iterations or _MOST_ITERATIONS + min(problem.rows.shape)):
        scale, allowed = goal.certifier.scale(point), min(goal.allowed(point), strictest)
        if goal.slope and abs(problem.steepest(point)).max() <= goal.slope:
            return point, True
        if curvature is None:
            coefs = hessian_coefs(problem, point)
            if coefs is not None and in_use(problem, point.v) >= MOST_HESSIAN_SIDE:
                break
            curvature, age = (yield from damping.measured(measure, point, coefs)), 0
            problem.require_finite(curvature.diagonal)
        forcing = 0.0 if quadratic else min(_MOST_FORCING, math.sqrt(abs(last_gap) / (scale or 1)))
        step, stiffness = yield from curvature.step(point.v, point.gradient, forcing)
        step = problem.balanced(step)
        fall = -float(point.gradient.dot(step)) - problem.kink_rise(point.v, step)
        if (gap := fall - stiffness / 2) <= allowed and damping.ease():  # it hides some of the gap
            curvature = None
            continue
        is_hard = goal.may_rotate and iteration >= _EASY_STEPS and gap > allowed / 100
        is_hard = is_hard and bool(damping.strength or not goal.width)  # few rows are in corners
        if is_hard and damping.is_lost(curvature, step, stiffness):
            raise IllConditionedError
        next_gap = gap * min(gap / last_gap, 1) if iteration and last_gap > 0 else gap
        if not problem.precise and (idle or next_gap <= max(allowed / 100, floor * scale)):
            problem = problem.variant(precise=True)
            point, idle, age = (yield from problem.start_at(point.v + step * (not idle))), 0, 1
            yield Reached(point.w, [point.value])
            continue
        close = gap <= allowed / 100 or (not age and max(gap, last_gap) <= allowed)
        after, length = point, 1.0
        if not (close and age and iteration and problem.penalty.smooth):
            steep = 0.6 if damping.strength else 0.25 if goes_far else 0.9
            after, length = yield from _advance(problem, point, step, steep, gap <= _UNSEEN * scale)
            if not goal.iterations:
                yield Reached(after.w, [after.value])
        idle = 0 if after.value < least_value or gap < 0.7 * least_gap else idle + 1
        if idle and length:  # behind a huge entry, only the gradient may show progress
            sizes = problem.tiled(problem.subsample.magnitudes)
            slope = (abs(problem.steepest(after)) / sizes).max()
            idle, least_slope = idle * (slope > 0.7 * least_slope), min(least_slope, slope)
        stuck, refused = idle >= _MOST_IDLE_STEPS or (damping.faint and not (length or age)), False
        if stuck or (close and point.value - after.value <= allowed + _UNSEEN * abs(point.value)):
            if not goal.claims:
                return after, True
            if not problem.precise:
                problem = problem.variant(precise=True)
                after = yield from problem.at(after.v)
            if goal.kept is not None and not exact and (curvature.diagonal > 0).all():
                goal.kept[:] = [curvature]
            # Each step takes most of a separated row's curvature away, and gains little.
            is_old = age or (may_separate and gap > last_gap / 10)
            is_true = quadratic or not (is_old or damping.faint or damping.strength)
            proof = yield Claim(after, coefs, curvature if is_true else None)
            if stuck:
                return after, False
            refused = proof.bound > 1e4 * allowed
            strictest = 100 * gap * (0.1 if refused else min(allowed / (2 * proof.bound), 0.5))
        blocked = not damping.faint and not age and length < _BLOCKED
        damping.faint = blocked or (damping.faint and not refused)
        if length and not age and not blocked:
            yield from damping.learn(point, step, length, fall / length - stiffness)
        if exact or refused or length < 0.1 or (age >= patience and gap > last_gap / 4):
            curvature = None
        elif after is not point:
            curvature = curvature.updated(after.v - point.v, after.gradient - point.gradient)
        least_value, least_gap = min(least_value, after.value), min(least_gap, gap)
        point, last_gap, age = after, gap, age + 1
    return point, False


def _advance(
    problem: Problem, point: Point, step: np.ndarray, too_steep: float, blind: bool
) -> Task[tuple[Point, float]]:
    """A step whose gain is lost in rounding is taken on trust, unless it does harm."""
    if blind:
        after = yield from problem.at(point.v + step)
        if after.value <= point.value + _UNSEEN * abs(point.value):
            return after, 1.0
    return (yield from search(problem, point, step, too_steep=too_steep)) or (point, 0.0)

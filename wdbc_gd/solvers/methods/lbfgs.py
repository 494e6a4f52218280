"""Preconditioned L-BFGS, for data too wide for a Hessian.

Under an L1 penalty it is orthant-wise (OWL-QN): coefficients stop at exactly zero.
"""

import math
from collections import deque
from collections.abc import Callable, Sequence
from itertools import count

import numpy as np

from ..certificate import Claim
from ..goal import Goal
from ..line_search import search
from ..local_model import MOST_COLUMNS, working_columns
from ..problem import Point, Problem
from ..requests import Reached, Task
from .common_block import common_block

_MEMORY = 20
_MOST_REMEMBERED_ENTRIES = 1 << 25
_LEAST_WINDOW = 3
_LEAST_PATIENCE = 12  # iterations without progress, before the preconditioner is doubted
_MOST_RESTARTS = 3  # in a row
_HEAVY = 1e3  # times the median column's curvature
_MOST_HEAVY = 64
_RENEWALS = (0, 3, 12, 40)  # the iterations at which the common block is measured

Pair = tuple[np.ndarray, np.ndarray]  # a step, and the change of the gradient over it


def lbfgs(
    problem: Problem, v: np.ndarray, goal: Goal, budget: int | None
) -> Task[tuple[Point, bool]]:
    """The last point, and whether it meets a goal that needs no proof."""
    problem.trace.method, l2 = goal.named("l-bfgs"), problem.penalty.l2
    passes = problem.quickened() if goal.claims and not goal.width else problem
    point = yield from passes.start_at(v)
    diagonal = yield from _even_curvatures(problem)
    scale, heavy, resistance = _scales(problem, diagonal)
    pairs: deque[Pair] = deque(maxlen=min(_MEMORY, 3 + _MOST_REMEMBERED_ENTRIES // (2 * len(v))))
    values, slopes = [point.value], problem.steepest(point)
    strictness, least, idle, restarts = 0.5, math.inf, 0, 0
    block, precondition = common_block(problem), None
    for iteration in count() if budget is None else range(budget):
        if block and iteration in _RENEWALS:
            precondition = yield from block.preconditioner(point.v, diagonal)
        if precondition:
            direction = -two_loops(slopes, precondition, pairs)
        else:
            direction = diagonal_direction(problem, point, slopes, scale, pairs)
        found = yield from search(passes, point, direction, keep_signs=bool(problem.penalty.l1))
        if found:
            pairs.append((found[0].v - point.v, found[0].gradient - point.gradient))
            point, slopes = found[0], problem.steepest(found[0])
        yield Reached(point.w, [point.value])
        values.append(point.value)
        # Slow convergence takes many iterations, so the window grows with their number.
        window = max(_LEAST_WINDOW, len(values) // 8)
        progress = values[-1 - window] - point.value if len(values) > window else math.inf
        # With an L2 penalty, this is about what the certificate will find.
        estimate, allowed = (
            float(slopes**2 @ (resistance if l2 else scale)) / 2,
            goal.allowed(point),
        )
        if not goal.claims and max(estimate * (not l2), min(progress, estimate)) <= allowed:
            return point, True
        near = (estimate if l2 else max(estimate, progress)) <= strictness * allowed
        if passes is not problem and (near or not found or idle >= _LEAST_PATIENCE):
            passes, point, idle = problem, (yield from problem.at(point.v)), 0
            slopes = problem.steepest(point)
            if not near:
                continue
        if goal.claims and near:
            few = not l2 and np.count_nonzero(point.v) <= MOST_COLUMNS // 2
            yield Claim(point, working_columns(problem, point) if few else heavy)
            strictness = min(strictness, estimate / allowed if allowed else 0) / 30
        if progress > allowed or estimate < least / 2:
            least, idle, restarts = min(least, estimate), 0, restarts * (progress <= allowed)
        if not found or (idle := idle + 1) > max(_LEAST_PATIENCE, window):
            if (restarts := restarts + 1) > _MOST_RESTARTS:
                break
            # A huge entry rules its column's mean square, even once its row has no curvature.
            true = (yield from problem.curvatures(point.v))[: problem.size]
            scale, heavy, resistance = _scales(problem, np.where(true > 0, true, diagonal))
            least, idle, block, precondition = math.inf, 0, None, None
            pairs.clear()
    return point, False


def _even_curvatures(problem: Problem) -> Task[np.ndarray]:
    """The Hessian's diagonal, were the curvature the same in every row."""
    squares = yield from problem.mean_squares(problem.center)
    return problem.usual_curvature() * np.append(squares, 1.0)[: problem.size]


def _scales(problem: Problem, diagonal: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The preconditioner; the heavy columns; and what a squared slope adds to the proved gap."""
    diagonal, l2 = diagonal.copy(), problem.penalty.l2
    coefs, heavy = diagonal[: problem.columns], np.empty(0, int)
    if coefs.any():
        median, high = np.quantile(coefs[coefs > 0][:: 1 + len(coefs) // 4096], [0.5, 0.9])
        heavy = np.flatnonzero(coefs > _HEAVY * max(median, l2))
        heavy = np.sort(heavy[np.argsort(-coefs[heavy])[:_MOST_HEAVY]])
        if problem.rows.shape[0] < problem.columns and not problem.penalty.l1:
            # Even steps stay in the span of the rows, which only a weak penalty would restore.
            np.maximum(coefs, 4 * high, out=coefs)
    coefs += l2
    scale = np.where(diagonal > 0, 1 / diagonal, 0)
    resistance = 32 * scale  # the certificate corrects the intercept on a 32nd of the rows
    resistance[: problem.columns] = 1 / l2 if l2 else 0
    resistance[heavy] = 32 * scale[heavy]
    return scale, heavy, resistance


def diagonal_direction(
    problem: Problem, point: Point, slopes: np.ndarray, scale: np.ndarray, pairs: Sequence[Pair]
) -> np.ndarray:
    if not problem.penalty.l1:
        return -two_loops(slopes, scale.__mul__, pairs)
    at_zero = point.v == 0
    at_zero[problem.columns :] = False
    free = np.flatnonzero(~at_zero | (slopes != 0))
    direction = np.zeros(len(slopes))
    narrowed = [(step[free], change[free]) for step, change in pairs]
    direction[free] = -two_loops(slopes[free], scale[free].__mul__, narrowed)
    direction[at_zero & (direction * slopes > 0)] = 0
    return direction


def two_loops(
    slopes: np.ndarray, precondition: Callable[[np.ndarray], np.ndarray], pairs: Sequence[Pair]
) -> np.ndarray:
    """The inverse Hessian that the pairs imply, times the slopes."""
    curved = [(step, change, bend) for step, change in pairs if (bend := step @ change) > 0]
    result, shares = slopes.copy(), []
    for step, change, bend in reversed(curved):
        shares.append(step @ result / bend)
        result -= shares[-1] * change
    result = precondition(result)
    if curved:
        _, change, bend = curved[-1]
        result *= bend / (change @ precondition(change))
    for step, change, bend in curved:
        result += (shares.pop() - change @ result / bend) * step
    return result

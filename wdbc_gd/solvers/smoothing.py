"""Losses with corners, such as hinge: round the corners, and sharpen them again in stages."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from wdbc_kernels.expr import Expr, Formula, Operand, trace, where
from wdbc_kernels.loss import Loss

from .problem import Point, Problem
from .solution import Stop

_SHARPENING = 10
_STAGE_TOL = 1e-3  # of the gap that the stage before left
_MOST_STAGES = 24

Minimiser = Callable[[Problem, np.ndarray, float, int], tuple[Point, Stop]]


@cache
def _averaged(formula: Formula, parameters: int) -> Formula:
    def terms(z: Expr, y: Expr, width: Expr, *values: Expr) -> tuple[Operand, ...]:
        left, left_slope, _ = formula(z - width, y, *values)
        right, right_slope, _ = formula(z + width, y, *values)
        jump = right_slope - left_slope
        # The share of the interval that lies past the corner.
        past = where(jump > 0, ((right - left) / (2 * width) - left_slope) / jump, 0)
        past = where(past < 0, 0, where(past > 1, 1, past))
        value = left + width * (left_slope + jump * past * past)
        return value, left_slope + jump * past, jump / (2 * width)

    return trace(terms, 3 + parameters)


def smoothed(loss: Loss, width: float) -> Loss:
    """The loss's mean over z ± width. The width is a run-time value, so it compiles once."""
    formula = _averaged(loss.formula, len(loss.parameters))
    parameters = (("smoothing", width), *loss.parameters)
    return replace(loss, formula=formula, smooth=True, parameters=parameters)


def minimise_with_corners(
    problem: Problem, v: np.ndarray, tol: float, max_iter: int, minimise: Minimiser
) -> tuple[Point, Stop]:
    """The history holds the smoothed objective, an upper bound, except where a stage ends."""
    history = problem.trace.history
    width, stage_tol = 1 / problem.typical_curvature(), max(tol, _STAGE_TOL)
    best, earlier = None, None
    for _ in range(_MOST_STAGES):
        stage = problem.variant(loss=smoothed(problem.loss, width))
        end, stop = minimise(stage, v, stage_tol, max_iter - len(history))
        point = problem.at(end.v)
        best = point if best is None or point.value <= best.value else best
        history[-1] = best.value
        # The smoothed slopes solve the dual, and only rows in a rounded corner leave a gap.
        gap = width**2 * stage.curvatures(end.v)[-1] / 4
        allowed = tol * abs(point.value)
        solved = stop == "converged" and gap <= allowed and stage_tol <= tol
        level = not point.gradient.any() and not problem.l1_penalty(point.v)
        if solved or level or problem.is_rounding(gap + stage_tol * abs(point.value)):
            return best, "converged"
        if len(history) >= max_iter:
            return best, "max_iter"
        if stop == "stalled" and gap <= allowed:
            break
        # Once the same rows stay in the corners, the optimum moves in proportion to the width.
        v = end.v if earlier is None else end.v + (end.v - earlier) / _SHARPENING
        v = np.where(end.v == 0, 0, v)
        earlier, width = end.v, width / _SHARPENING
        stage_tol = max(tol, _STAGE_TOL * min(gap / (abs(point.value) or 1.0), 1.0))
    assert best is not None
    return best, "stalled"

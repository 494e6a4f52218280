"""The strengths of penalty that are worth trying."""

import math

import numpy as np

from .certificate import Certifier
from .curvature.hessian import Hessian
from .goal import Goal
from .methods.newton import newton
from .methods.steps import gram_operator
from .problem import NONE, Point, Problem
from .reformulate.smoothing import has_corners
from .reformulate.surrogates import smoothed
from .requests import Reduce, Task

_L1_COUNT = 30
_MOST_L2_COUNT, _MOST_STEPS = 60, 50
_ABOVE_CURVATURES, _BELOW_CURVATURES = 100, 1e-5
_CONSTANT = 1e-12  # of a column's mean square about the centre: a variance that is rounding


def l1_grid(top: float, shape: tuple[int, int], count: int | None) -> np.ndarray:
    # A little above, so that rounding lets in no coefficient.
    shares = np.geomspace(1, 1e-2 if shape[1] > shape[0] else 1e-3, count or _L1_COUNT)
    return (top * (1 + 1e-9) or 1.0) * shares


def l2_grid(problem: Problem, count: int | None) -> Task[np.ndarray]:
    """From well above the largest curvature of a column to well below the least."""
    center, last = problem.subsample.center, np.append(np.zeros(problem.columns), 1.0)
    squares = yield from problem.mean_squares(center)
    means = (
        yield Reduce(problem.rows, lambda block: gram_operator(block)(last))
    ) / problem.rows.total_weight
    variances = squares - (means[:-1] - center) ** 2
    variances = variances[variances > _CONSTANT * squares]
    low, high = (variances.min(), variances.max()) if len(variances) else (1.0, 1.0)
    curvature = problem.usual_curvature()
    low, high = curvature * low * _BELOW_CURVATURES, curvature * high * _ABOVE_CURVATURES
    steps = min(round(2 * math.log10(high / low)), _MOST_L2_COUNT - 1)
    return np.geomspace(high, low, count or steps + 1)


def zeroing_l1(problem: Problem) -> Task[float]:
    """The least L1 penalty that zeroes every coefficient. Rounded corners blur it a little."""
    slopes = (yield from _best_constant(problem)).gradient[: problem.n_coef]
    return float(abs(slopes).max()) * (1 + 1e-6 * has_corners(problem))


def _best_constant(problem: Problem) -> Task[Point]:
    v, certifier = problem.cold_start(), Certifier(problem, 0.0)
    for width in problem.score_unit * 0.1 ** np.arange(10) if has_corners(problem) else [0.0]:
        is_rounded = width and not (problem.loss.smooth and width < 1e-8 * problem.score_unit)
        stage = problem.variant(loss=smoothed(problem.loss, width)) if is_rounded else problem
        point = yield from stage.start_at(v)
        if problem.intercept:
            goal = Goal(
                certifier, 1e-20 * certifier.scale(point), iterations=_MOST_STEPS, width=width
            )
            point, _ = yield from newton(
                stage, (point, None), goal, lambda at, v, _: Hessian.measure(at, v, NONE)
            )
        v = point.v
    return point

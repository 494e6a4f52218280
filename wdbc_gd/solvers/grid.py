"""The strengths of penalty that are worth trying."""

import math

import numpy as np

from .certificate import Certifier
from .costs import MOST_HESSIAN_SIDE
from .curvature.hessian import Hessian
from .goal import Goal
from .methods.newton import newton
from .methods.steps import Spread
from .problem import Problem
from .reformulate.smoothing import has_corners
from .reformulate.surrogates import smoothed
from .requests import Task

L1_COUNT = 30
_MOST_L2_COUNT, _MOST_STEPS = 60, 50
_ABOVE_CURVATURES, _BELOW_CURVATURES = 100, 1e-5


def l1_grid(top: float, shape: tuple[int, int], count: int | None) -> np.ndarray:
    # A little above, so that rounding lets in no coefficient.
    shares = np.geomspace(1, 1e-2 if shape[1] > shape[0] else 1e-3, count or L1_COUNT)
    return (top * (1 + 1e-9) or 1.0) * shares


def l2_grid(problem: Problem, count: int | None) -> Task[np.ndarray]:
    """From well above the largest of the columns' curvatures to well below the least."""
    variances = (yield from Spread.about_means(problem)).squares / problem.ridge[: problem.columns]
    variances = variances[(variances > 0) & (variances < np.inf)]
    low, high = (variances.min(), variances.max()) if len(variances) else (1.0, 1.0)
    curvature = problem.usual_curvature()
    low, high = curvature * low * _BELOW_CURVATURES, curvature * high * _ABOVE_CURVATURES
    steps = min(round(2 * math.log10(high / low)), _MOST_L2_COUNT - 1)
    return np.geomspace(high, low, count or steps + 1)


def zeroing_alpha(problem: Problem) -> Task[float]:
    """The least multiple of the penalty that keeps no column but the free ones.

    Those are fitted first. Rounded corners blur the result a little.
    """
    ratios = problem.penalty.zeroing(np.ones(problem.n_coef))
    free = np.flatnonzero(np.isinf(ratios))
    if len(free) > MOST_HESSIAN_SIDE:
        raise ValueError(f"with over {MOST_HESSIAN_SIDE:,} free coefficients, give the alphas")
    v, certifier = problem.cold_start(), Certifier(problem, 0.0)
    for width in problem.score_unit * 0.1 ** np.arange(10) if has_corners(problem) else [0.0]:
        is_rounded = width and not (problem.loss.smooth and width < 1e-8 * problem.score_unit)
        stage = problem.variant(loss=smoothed(problem.loss, width)) if is_rounded else problem
        point = yield from stage.start_at(v)
        if problem.intercept or len(free):
            goal = Goal(
                certifier, 1e-20 * certifier.scale(point), iterations=_MOST_STEPS, width=width
            )
            point, _ = yield from newton(
                stage, (point, None), goal, lambda at, v, _: Hessian.measure(at, v, free)
            )
        v = point.v
    top = np.delete(problem.penalty.zeroing(point.gradient[: problem.n_coef]), free).max(initial=0)
    return float(top) * (1 + 1e-6 * bool(width))

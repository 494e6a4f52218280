"""Losses with corners, such as hinge: round the corners, and sharpen them again in stages.

It also serves a loss whose bend is narrow beside the targets' spread, such as Huber's on prices.
"""

import numpy as np

from wdbc_kernels.losses.terms import loss_terms

from ..certificate import Claim, Smoothed
from ..curvature.hessian import hessian_coefs
from ..duals import EPSILON
from ..goal import Goal, Minimiser
from ..problem import Problem
from ..requests import Task
from .surrogates import is_quadratic, smoothed

_SHARPENING = 10
_STAGE_SHARE = 1e-3  # of the gap that smoothing leaves, to which a stage is solved
_MOST_STAGES = 20
_MOST_REFUSALS = 4  # of stages that were narrow enough


def has_corners(problem: Problem) -> bool:
    if problem.loss.margin or is_quadratic(problem.loss):
        return not problem.loss.smooth
    return not problem.loss.smooth or _is_corner(problem, problem.score_unit / _SHARPENING)


def _is_corner(problem: Problem, width: float) -> bool:
    """Whether a smooth loss is all but straight this far from its target, on both sides."""
    y = np.full(3, problem.subsample.middle_target)
    left, middle, right = loss_terms(problem.loss, y + np.array([-width, 0, width]), y)[2]
    return bool(0 <= max(left, right) < 1e-3 * middle)


def minimise_with_corners(v: np.ndarray, goal: Goal, minimise: Minimiser) -> Task[None]:
    """The history holds the smoothed objective, an upper bound, except at the end."""
    certifier, problem = goal.certifier, goal.certifier.problem
    width, earlier, refusals = problem.score_unit, None, 0
    start = yield from problem.start_at(v)
    enough = _STAGE_SHARE * certifier.scale(start)
    for _ in range(_MOST_STAGES):
        if problem.loss.smooth and not _is_corner(problem, width):
            yield from minimise(problem, v, goal._replace(width=width))
            return
        stage, before = (
            problem.variant(loss=smoothed(problem.loss, width)),
            len(problem.trace.history),
        )
        goal = goal._replace(width=width)
        end = yield from minimise(stage, v, goal._replace(gap=enough))
        # Once the same rows stay in the corners, the optimum moves in proportion to the width.
        trend = _trend(problem, end.v, earlier)
        # Only rows in a rounded corner leave a gap.
        lifted = problem.variant(loss=smoothed(problem.loss, width, lift=True))
        gap, _ = yield from lifted.mean_loss(problem.to_w(end.v))
        allowed, promising = certifier.allowed(end), len(problem.trace.history) - before <= 2
        narrow = gap <= allowed / 2 or width <= 64 * EPSILON * abs(problem.subsample.middle_target)
        if not (problem.loss.smooth or narrow or earlier is None):
            cornered = yield from problem.at(end.v + trend / (_SHARPENING - 1))
            if certifier.scale(end) == abs(end.value):  # else values have too few digits to tell
                promising = cornered.value - end.value + gap <= allowed + certifier.rounding(
                    end, True
                )
        if not problem.loss.smooth and (narrow or (promising and earlier is not None)):
            if enough > allowed / 100:
                end = yield from minimise(stage, end.v, goal._replace(gap=allowed / 100))
                trend = _trend(problem, end.v, earlier)
            point = yield from problem.at(end.v)
            cornered = yield from problem.at(end.v + trend / (_SHARPENING - 1))
            if cornered.value < point.value or not narrow:
                point = cornered
            columns = hessian_coefs(stage, end)
            yield Claim(point, columns, smoothed=Smoothed(stage, end, width))
            if (refusals := refusals + narrow) >= _MOST_REFUSALS:
                return
        enough = _STAGE_SHARE * (gap or allowed) / _SHARPENING * (1e-3 if refusals else 1)
        v, earlier, width = end.v + trend / _SHARPENING, end.v, width / _SHARPENING


def _trend(problem: Problem, v: np.ndarray, earlier: np.ndarray | None) -> np.ndarray:
    trend = v - (v if earlier is None else earlier)
    trend[: problem.n_coef][problem.at_kinks(v)] = 0
    return trend

"""How far to go in a direction of descent. Every trial costs one pass."""

import math
from typing import NamedTuple

import numpy as np

from .problem import Point, Problem

_ENOUGH_DECREASE = 0.1  # of what the first slope promises
_TOO_STEEP = 0.9  # of the first slope; a step that ends so steeply is too short
_NOISE = 1e-12  # of the objective
_MOST_TRIALS = 40
_MOST_REFINEMENTS = 12  # once there is an acceptable step


class _Trial(NamedTuple):
    length: float
    rise: float
    slope: float


def search(
    problem: Problem, start: Point, direction: np.ndarray, keep_signs: bool = False
) -> tuple[Point, float] | None:
    """A lower point and its step length, trying 1 first; None if rounding hides any decrease.

    With `keep_signs`, a coefficient that would cross zero stops there.
    """
    noise, l1_before = _NOISE * abs(start.value), problem.l1_penalty(start.v)
    may_extend = keep_signs or not problem.l1  # beyond 1, a proximal step loses its zeros
    best, low, high, length, refinements = None, None, None, 1.0, 0
    for _ in range(_MOST_TRIALS):
        v = start.v + length * direction
        if keep_signs:
            coef = v[: problem.columns]
            coef[coef * start.v[: problem.columns] < 0] = 0
        step = v - start.v
        l1_rise = problem.l1_penalty(v) - l1_before
        promise = float(start.gradient @ step) + l1_rise
        if promise >= noise and keep_signs:  # too many stopped at zero
            length /= 2
            continue
        if not step.any():
            break
        point = problem.at(v)
        rise, slope = point.value - start.value, float(point.gradient @ step) + l1_rise
        if -promise <= noise and best is None:
            return (point, length) if rise <= noise else None
        trial = _Trial(length, rise, slope / length)
        # A convex function that still slopes down has fallen, whatever rounding says.
        lower = rise <= _ENOUGH_DECREASE * promise or (slope <= 0 and rise <= noise)
        if lower and (best is None or point.value <= best[0].value):
            best, low = (point, length), trial
            if slope >= _TOO_STEEP * promise or (high is None and not may_extend):
                break
        else:
            high = trial
        refinements += best is not None
        if refinements > _MOST_REFINEMENTS:
            break
        below = low or _Trial(0.0, 0.0, promise / length)
        length = _between(below, high) if high else 4 * length
    return best


def _between(low: _Trial, high: _Trial) -> float:
    """The secant suits a parabola, and the crossing of the two tangents suits a corner."""
    width, bend = high.length - low.length, high.slope - low.slope
    if not (math.isfinite(high.rise) and 0 < bend * width < math.inf):
        return low.length + 0.1 * width
    secant = -low.slope / bend
    crossing = (high.slope - (high.rise - low.rise) / width) / bend
    share = min(max(secant, 0.1 * crossing), crossing)
    if low.length:
        share = crossing
    return low.length + width * min(max(share, 0.01 if low.length else 1e-10), 0.9)

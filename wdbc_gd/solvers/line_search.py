"""How far to go in a direction of descent. Every trial costs one pass."""

import math
from typing import NamedTuple

import numpy as np

from wdbc_kernels.residence import Pending

from .problem import Point, Problem
from .requests import Task

_ENOUGH_DECREASE = 0.1  # of what the first slope promises
_LEVEL = 0.05  # of the first slope: as good as 0, where values cannot tell
_NOISE = 1e-12  # of the objective
_FLOAT32_NOISE = 1e-5  # it hides the fall of the values, but not the slopes
_OVERSHOOT = 1.7  # of a secant's step, as a slope that has fallen slowly falls ever more so
_MOST_TRIALS = 60
_MOST_REFINEMENTS = 12  # once there is an acceptable step


class _Trial(NamedTuple):
    length: float
    rise: float
    slope: float


def search(
    problem: Problem,
    start: Point,
    direction: np.ndarray,
    at_kinks: bool = False,
    too_steep: float = 0.9,
) -> Task[tuple[Point, float] | None]:
    """A lower point and its step length, trying 1 first; None if rounding hides any decrease.

    With `at_kinks`, a coefficient that would cross one stops there. A step is too short if it
    ends with more than `too_steep` of the first slope. Slopes decide wherever values cannot, as
    when one huge target owns all the digits of the objective.
    """
    noise, coefs = _NOISE * abs(start.value), slice(problem.n_coef)
    may_extend = at_kinks or problem.penalty.smooth  # beyond 1, a proximal step loses its zeros
    best, low, high, length, refinements = None, None, None, 1.0, 0
    for _ in range(_MOST_TRIALS):
        v = start.v + length * direction
        if at_kinks:
            v[coefs] = problem.penalty.stop_at_kinks(start.v[coefs], v[coefs])
        kink_rise = problem.kink_rise(start.v, step := v - start.v)
        first_slope = Pending(start.gradient.dot(step) + kink_rise)
        promise = first_slope.or_guess(-1.0)  # a GPU's comes with the trial's own wait
        if promise >= 0 and at_kinks and step.any():  # too many stopped
            length /= 2
            continue
        if not promise < 0:
            break
        point = yield from problem.at(v, step)
        if not (promise := float(first_slope.get())) < 0:
            break
        rise, slope = point.value - start.value, point.slope + kink_rise
        if not problem.precise and max(abs(rise), -promise) <= _FLOAT32_NOISE * abs(start.value):
            point = point._replace(value=start.value + (rise := (promise + slope) / 2))
        trial = _Trial(length, rise if abs(rise) > noise else math.nan, slope / length)
        # A convex function that still slopes down has fallen, whatever rounding says.
        level = slope <= -_LEVEL * promise and rise <= max(noise, -1e3 * promise)
        fell = rise <= _ENOUGH_DECREASE * promise and rise < -noise
        no_worse = best is None or slope <= 0 or point.value <= best[0].value + noise
        if no_worse and (fell or (level and (slope <= 0 or -promise <= 1e3 * noise))):
            best, low = (point, length), trial
            if slope >= too_steep * promise or (high is None and not may_extend):
                break
        else:
            high = trial
        refinements += best is not None and high is not None
        if refinements > _MOST_REFINEMENTS:
            break
        below = low or _Trial(0.0, 0.0, promise / length)
        growth = _OVERSHOOT / max(1 - slope / promise, _OVERSHOOT / 4)
        length = _between(below, high) if high else growth * length
    return best


def _between(low: _Trial, high: _Trial) -> float:
    """The secant suits a quadratic, and the crossing of the two tangents suits a corner."""
    width, bend = high.length - low.length, high.slope - low.slope
    if math.isinf(high.rise) or not 0 < bend * width < math.inf:
        return low.length + 0.1 * width
    secant = -low.slope / bend
    crossing = (high.slope - (high.rise - low.rise) / width) / bend
    if not 0 <= crossing <= 1:  # the values are noise
        return low.length + width * min(max(secant, 0.2 if low.length else 1e-3), 0.5)
    share = crossing if low.length else min(max(secant, 0.1 * crossing), crossing)
    return low.length + width * min(max(share, 0.01 if low.length else 1e-10), 0.9)

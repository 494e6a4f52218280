"""Working sets, for wide rows under an L1 penalty.

A fused pass ranks all the columns. The best few are copied out and solved (`subproblems/`). The
next pass certifies the result or extends the set.
"""

import math
from typing import Any

import numpy as np

from wdbc_kernels.coordinates import Coordinates

from ..certificate import Certifier, Claim
from ..problem import Point, Problem
from ..requests import Reached, Task
from .subproblems.base import Subproblem
from .subproblems.dense import DenseSubproblem
from .subproblems.sparse import SparseSubproblem

NO_COLUMNS = np.empty(0, int)

_FORCING = 0.3  # of the worst slope outside the set, to which the set is solved
_MOST_SLOW_SETS = 3
_GROWTH = 4  # of the columns in use, at most


def working_set(
    judge: Certifier, block: Any, kernels: Coordinates, v: np.ndarray
) -> Task[np.ndarray]:
    """Returns v if it is too slow."""
    problem, d, l1 = judge.problem, judge.problem.columns, judge.problem.penalty.l1
    problem.trace.method = "working set"
    kind = SparseSubproblem if block.sparse else DenseSubproblem
    subproblem: Subproblem | None
    point, subproblem = _inherited(problem, v) or ((yield from problem.start_at(v)), None)
    slow, strictness, least_value, least_slope = 0, 1.0, math.inf, math.inf
    while slow < _MOST_SLOW_SETS:
        # Most coefficients are 0, so all that can be is done on the few that are not.
        used, pulls = np.flatnonzero(point.v[:d] != 0), abs(point.gradient[:d])
        inside = abs(point.gradient[used] + l1 * np.sign(point.v[used])).max(initial=0)
        pulls[used] = 0
        steepest = max(inside, pulls.max() - l1)
        # The certificate's gap grows with the worst slope, over the penalty that resists it.
        enough = strictness * l1 * judge.allowed(point) / (4 * abs(point.value) or 1.0)
        if subproblem and steepest <= enough:
            problem.last_set[:] = [(problem.penalty, point, subproblem)]
            yield Claim(point, NO_COLUMNS)
            slow, strictness, enough = slow + 1, strictness / 10, enough / 10
        elif not (point.value < least_value or steepest < least_slope / 2):
            slow += 1
        least_value, least_slope = min(least_value, point.value), min(least_slope, steepest)
        worst = left_out = _worst_outside(pulls, subproblem.columns if subproblem else used, l1)
        if not subproblem or worst > enough:
            columns = _chosen(pulls, used, l1, kind.LEAST_COLUMNS)
            subproblem = kind(problem, block, kernels, columns)
            left_out = _worst_outside(pulls, columns, l1)
        goal = max(_FORCING * left_out, kind.DISTRUST * worst, 0.9 * enough)
        v, reached = subproblem.solve(point.v, goal, rough=goal > enough)
        point, slow = (yield from problem.at(v)), slow + (not reached)
        yield Reached(point.w, [point.value])
    return point.v


def _inherited(problem: Problem, v: np.ndarray) -> tuple[Point, Subproblem] | None:
    """Along a path, the last alpha's pass and columns serve again."""
    if not problem.last_set:
        return None
    penalty, point, subproblem = problem.last_set.pop()
    if not np.array_equal(coef := v[: problem.columns], point.v[: problem.columns]):
        return None
    if more := problem.penalty.l2 - penalty.l2:
        point.gradient[: problem.columns] += more * coef
    subproblem.problem, used = problem, coef[subproblem.columns]
    return point._replace(value=point.value - penalty(used) + problem.penalty(used)), subproblem


def _worst_outside(pulls: np.ndarray, columns: np.ndarray, l1: float) -> float:
    kept, pulls[columns] = pulls[columns], 0
    worst, pulls[columns] = float(pulls.max()), kept
    return max(worst - l1, 0.0)


def _chosen(pulls: np.ndarray, used: np.ndarray, l1: float, least: int) -> np.ndarray:
    """The columns in use and the strongest others, with a margin of those that may yet want in."""
    near = np.flatnonzero(pulls > l1 / 2)
    near_pulls = pulls[near]
    wanting = len(used) + np.count_nonzero(near_pulls > l1)
    count = min(max(_GROWTH * len(used), least), int(1.25 * wanting) + least) - len(used)
    if len(near) > count:
        near = near[np.argpartition(near_pulls, -count)[-count:]]
    return np.sort(np.append(used, near)) if len(used) or len(near) else np.zeros(1, int)

"""The lasso's path on wide dense rows, a stretch of alphas at a time.

One working set is solved for the next several penalties, and one pass for them all shows how far
along the set was right. Each of those points waits for its own solve, which has only to prove it.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from wdbc_kernels.coordinates import Coordinates
from wdbc_kernels.losses.terms import loss_terms

from ..certificate import Certifier, Claim
from ..penalty import Penalty
from ..problem import Point, Problem
from ..requests import Fold, Reached, Task
from .subproblems.dense import DenseSubproblem
from .working_set import NO_COLUMNS, working_set

_MOST_ALPHAS = 15
_MOST_TRIES = 4
_STRIP_ENTRIES = 1 << 17
_SPARE_COLUMNS = 256  # in a set, besides twice those in use


@dataclass
class _Stretch:
    """What one alpha's solve leaves for the next."""

    urges: np.ndarray  # how much each column is likely to be wanted
    ready: deque[tuple[Penalty, Callable[[], Claim]]] = field(default_factory=deque)
    length: int = _MOST_ALPHAS


def along_path(
    judge: Certifier, block: Any, kernels: Coordinates, v: np.ndarray
) -> Task[np.ndarray]:
    """For a parabola. What a stretch does not settle goes to a working set of its own."""
    problem = judge.problem
    problem.trace.method = "working set"
    if not problem.last_stretch:
        start = yield from problem.start_at(v)
        problem.last_stretch.append(_Stretch(abs(start.gradient[: problem.columns])))
    (stretch,) = problem.last_stretch
    if stretch.ready and stretch.ready[0][0] != problem.penalty:
        stretch.ready.clear()
    for _ in range(_MOST_TRIES):
        if not stretch.ready:
            v = yield from _extend(stretch, judge, block, kernels, v)
    if stretch.ready:
        claim = stretch.ready.popleft()[1]()
        yield Reached(claim.point.w, [claim.point.value])
        yield claim
        v = claim.point.v
    return (yield from working_set(judge, block, kernels, v))


def next_aims(judge: Certifier, count: int = _MOST_ALPHAS) -> tuple[list[Penalty], np.ndarray]:
    """The problem's penalty and those that follow it, and their rows for `dense_minima`."""
    penalties = [each for each in (judge.problem.penalty, *judge.problem.ahead) if each.l1][:count]
    # The certificate's gap grows with the worst slope, over the penalty that resists it.
    return penalties, np.array([(each.l1, each.l2, each.l1 * judge.tol / 8) for each in penalties])


def _extend(
    stretch: _Stretch, judge: Certifier, block: Any, kernels: Coordinates, v: np.ndarray
) -> Task[np.ndarray]:
    """Returns the v to go on from, if no point is then ready."""
    problem, d = judge.problem, judge.problem.columns
    penalties, aims = next_aims(judge, stretch.length)
    l1, l2, _ = aims.T
    used = np.flatnonzero(v[:d] != 0)
    stretch.urges[used] = np.inf
    count = min(2 * len(used) + _SPARE_COLUMNS, d)
    columns = np.sort(np.argpartition(stretch.urges, -count)[-count:])

    subproblem = DenseSubproblem(problem, block, kernels, columns)
    coefs, intercepts = subproblem.solve_along(v, aims)
    scores = coefs @ subproblem.X.T + intercepts[:, None]
    y, shares = (np.tile(each, len(aims)) for each in (subproblem.y, subproblem.shares))
    terms = loss_terms(problem.loss, scores.ravel(), y, shares)
    losses, slopes, _ = (each.reshape(scores.shape) for each in terms)
    gradients = yield Fold(problem.rows, partial(_pulls, problem, slopes))
    values = losses.sum(axis=1) + l1 * abs(coefs).sum(axis=1) + l2 / 2 * (coefs * coefs).sum(axis=1)

    inside, gradients[:, columns] = gradients[:, columns], 0
    outside = np.maximum(gradients[:, :d].max(axis=1), -gradients[:, :d].min(axis=1))
    if not np.isfinite(outside.sum() + inside.sum() + values.sum()):
        return v
    right = int(np.append(outside <= l1, False).argmin())
    gradients[:, columns] = inside
    # Where the set fell short, the columns that it lacked pull hardest.
    later = slice(min(right, len(aims) - 1), None, 3)
    stretch.urges = (abs(gradients[later, :d]) / l1[later, None]).max(axis=0)
    stretch.length = min(2 * right + 1, _MOST_ALPHAS)

    def claim(at: int) -> Claim:
        v, gradient = np.zeros(problem.size), gradients[at, : problem.size]
        v[columns], v[d:] = coefs[at], intercepts[at]
        gradient[columns] += l2[at] * coefs[at]
        point = Point(v, float(values[at]), gradient, problem.to_w(v))
        return Claim(point, NO_COLUMNS, w=point.w, slope=float(abs(slopes[at]).sum()))

    stretch.ready.extend((penalties[at], partial(claim, at)) for at in range(right))
    return v if right else claim(0).point.v


def _pulls(problem: Problem, slopes: np.ndarray, block: Any) -> np.ndarray:
    """The gradient in v of each row of slopes. Narrow numbers are widened a strip at a time."""
    (rows, d), pulls = block.shape, np.empty((len(slopes), problem.columns + 1))
    pulls[:, d] = slopes.sum(axis=1)
    width = max(_STRIP_ENTRIES // rows, 1)
    for first in range(0, d, width):
        strip = slice(first, min(first + width, d))
        np.matmul(slopes, block.X[:, strip].astype(np.float64, copy=False), out=pulls[:, strip])
    for pull in pulls:
        problem.centred(pull)
    return pulls

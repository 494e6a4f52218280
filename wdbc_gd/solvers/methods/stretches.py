"""The lasso's path on wide dense rows, a stretch of alphas at a time.

One working set is solved for the next several penalties, and one pass for them all shows how far
along the set was right. Each of those points waits for its own solve, which has only to prove it.
"""

from collections import deque
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from wdbc_kernels.backend import Block
from wdbc_kernels.coordinates import Coordinates
from wdbc_kernels.losses.loss import Loss

from ..certificate import Certifier, Claim
from ..penalty import Penalty
from ..problem import Point, Problem
from ..requests import Fold, Reached, Task
from .subproblems.dense import DenseSubproblem
from .working_set import NO_COLUMNS, working_set

_MOST_ALPHAS = 15
_MOST_TRIES = 4
_SPARE_COLUMNS = 256  # in a set, besides twice those in use


@dataclass
class _Stretch:
    """What one alpha's solve leaves for the next."""

    urges: np.ndarray  # how much each column is likely to be wanted
    ready: deque[tuple[Penalty, Point]] = field(default_factory=deque)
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
        _, point = stretch.ready.popleft()
        yield Reached(point.w, [point.value])
        yield Claim(point, NO_COLUMNS, w=point.w)
        v = point.v
    return (yield from working_set(judge, block, kernels, v))


def _extend(
    stretch: _Stretch, judge: Certifier, block: Any, kernels: Coordinates, v: np.ndarray
) -> Task[np.ndarray]:
    """Returns the best v for the problem's own penalty."""
    problem, d = judge.problem, judge.problem.columns
    penalties = [
        problem.penalty,
        *(each for each in problem.ahead[: stretch.length - 1] if each.l1),
    ]
    l1, l2 = np.array([(each.l1, each.l2) for each in penalties]).T
    used = np.flatnonzero(v[:d] != 0)
    stretch.urges[used] = np.inf
    count = min(2 * len(used) + _SPARE_COLUMNS, d)
    columns = np.sort(np.argpartition(stretch.urges, -count)[-count:])

    # The certificate's gap grows with the worst slope, over the penalty that resists it.
    aims = np.column_stack([l1, l2, l1 * judge.tol / 8])
    coefs, intercepts = DenseSubproblem(problem, block, kernels, columns).solve_along(v, aims)
    W = np.zeros((len(aims), d + 1))
    W[:, columns], W[:, -1] = coefs, intercepts - coefs @ problem.center[columns]
    sums = yield Fold(problem.rows, partial(_sums, problem.loss, W))
    sums /= problem.rows.total_weight
    if not np.isfinite(sums.sum()):
        return v

    V, values, gradients = W.copy(), sums[:, -1], _centred(problem, sums[:, :-1])
    V[:, -1] = intercepts
    values += l1 * abs(coefs).sum(axis=1) + l2 / 2 * (coefs * coefs).sum(axis=1)
    pulls = abs(gradients[:, :d])
    gradients[:, columns] += l2[:, None] * coefs
    inside, pulls[:, columns] = pulls[:, columns], 0
    right = int(np.append(pulls.max(axis=1) <= l1, False).argmin())
    pulls[:, columns] = inside
    for at in range(right):
        point = Point(V[at, : problem.size], float(values[at]), gradients[at], W[at])
        stretch.ready.append((penalties[at], point))
    # Where the set fell short, the columns that it lacked pull hardest.
    later = slice(min(right, len(aims) - 1), None, 3)
    stretch.urges = (pulls[later] / l1[later, None]).max(axis=0)
    stretch.length = min(2 * right + 1, _MOST_ALPHAS)
    return V[0, : problem.size]


def _sums(loss: Loss, W: np.ndarray, block: Block) -> np.ndarray:
    return block.sums(loss, [block] * len(W), W)


def _centred(problem: Problem, gradients: np.ndarray) -> np.ndarray:
    for gradient in gradients:
        problem.centred(gradient)
    return gradients[:, : problem.size]

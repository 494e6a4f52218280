"""The lasso on rows in memory, a run of alphas at a time.

A quadratic is its own model, so compiled coordinate descent solves several penalties in one call.
Tall rows are read once, for a Gram matrix that also proves each solution. On wide rows it solves a
dense working set, and one product with X shows how far along the run that set was right.
"""

import math
from collections import deque
from collections.abc import Sequence
from functools import partial
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import blas

from wdbc_kernels.losses.terms import loss_terms

from ..certificate import RESOLVED, Certifier, Claim
from ..curvature.hessian import loss_hessian
from ..driver import converged
from ..duals import EPSILON, ROUNDED
from ..problem import NONE, Point, Problem
from ..requests import Reached, Reduce, Task
from ..sharing import Shared
from ..solution import Solution

_MOST_ALPHAS = 15
_MOST_TRIES = 8
_SPARE_COLUMNS = 256  # in a set, besides twice those in use


class _Run(NamedTuple):
    """For each alpha: its w on these columns, its mean loss, and the gradient of that in v."""

    columns: np.ndarray
    W: np.ndarray
    losses: np.ndarray
    gradients: np.ndarray
    doubts: np.ndarray  # of each gradient's entries on the columns


class LassoPath:
    """It keeps the points that wait for their own solves."""

    gram: tuple[Any, ...] = ()
    _length = _MOST_ALPHAS
    _wanted = NONE  # how much each column is likely to be

    def __init__(self, shared: Shared) -> None:
        self._shared = shared
        self._ready: deque[tuple[Any, ...]] = deque()

    def solve(
        self, certifier: Certifier, v: np.ndarray, path: Sequence[Any], is_tall: bool
    ) -> Task[np.ndarray]:
        """Returns the v from which another method is to go on, if its point is not proved."""
        problem = certifier.problem
        problem.trace.method = self._method = "coordinate descent" if is_tall else "working set"
        for _ in range(_MOST_TRIES):
            if self._ready:
                break
            penalties = [each for each in path[: self._length] if each.selects]
            run = yield from (self._tall if is_tall else self._wide)(certifier, v, penalties)
            if not np.isfinite(run.losses.sum() + run.gradients.sum()):
                return v
            self._prove(certifier, run, penalties)
            v = _spread(problem, run.columns, run.W[0])
        if self._ready:
            columns, own, value, bound, _ = self._ready.popleft()
            yield Reached(w := problem.to_w(v := _spread(problem, columns, own)), [value])
            yield Claim(Point(v, value, NONE, w), bound=bound)
            yield Claim((yield from problem.at(v)), NONE)
        return v

    def proved(self, problem: Problem) -> Solution | None:
        """The next alpha's solution, if an earlier run has it."""
        if not (self._ready and self._ready[0][-1]):
            return None
        columns, own, value, bound, _ = self._ready.popleft()
        w, problem.trace.method = np.zeros(problem.columns + 1), self._method
        w[columns], w[-1] = own[:-1], own[-1] - problem.center[columns] @ own[:-1]
        return converged(problem, w, value, bound)

    def _prove(self, certifier: Certifier, run: _Run, penalties: list[Any]) -> None:
        columns, d = run.columns, certifier.problem.columns
        for penalty, w, loss, gradient, doubt in zip(penalties, *run[1:], strict=True):
            (wanted := penalty.zeroing(gradient[:d]))[columns] = 0
            if wanted.max() > 1:
                break
            own, u, slack = penalty.restrict(columns), gradient[columns], ROUNDED * abs(loss) ** 0.5
            value, u, bound = float(loss) + own.value(w[:-1]), u + np.sign(u) * doubt, math.inf
            if len(own.free):
                sizes = certifier.problem.subsample.magnitudes[columns[own.free]]
                u[own.free] *= abs(u[own.free]) > slack * sizes
            if abs(gradient[d:]).sum() <= RESOLVED * slack:
                bound = certifier.gap(own, w[:-1], u, value, 3 * abs(w[:-1]) @ doubt)
            self._ready.append((columns, w, value, bound, certifier.suffices(value, bound)))
        # Where the set fell short, the columns that it lacked have the steepest slopes.
        at = min(len(self._ready), len(penalties) - 1)
        later = zip(penalties[at::3], run.gradients[at::3], strict=True)
        self._wanted = np.max(
            [penalty.zeroing(gradient[:d]) for penalty, gradient in later], axis=0
        )
        self._length = min(2 * len(self._ready) + 1, _MOST_ALPHAS)

    def _wide(self, certifier: Certifier, v: np.ndarray, penalties: list[Any]) -> Task[_Run]:
        problem = certifier.problem
        d, weight, (y, weights) = (
            problem.columns,
            problem.rows.total_weight,
            problem.block.host_targets(),
        )
        if not len(self._wanted):
            self._wanted = problem.penalty.zeroing((yield from problem.start_at(v)).gradient[:d])
        self._wanted[used := np.flatnonzero(v[:d] != 0)] = np.inf
        count = min(len(used) + int(np.isinf(self._wanted).sum()) + _SPARE_COLUMNS, d)
        columns = np.sort(np.argpartition(self._wanted, -count)[-count:])
        X = np.ones((len(y), count + 1), order="F")
        taken = problem.block.take_columns(columns).to_host().X
        X[:, :-1] = (taken.toarray() if problem.rows.sparse else taken) - problem.center[columns]
        start = problem.table(v)[np.append(columns, d)]
        losses, slopes, curvatures = loss_terms(problem.loss, X @ start, y, weights)
        sums = curvatures @ X / weight
        root = (X - sums / sums[-1] * problem.intercept) * np.sqrt(curvatures / weight)[:, None]
        aims = _aims(
            certifier,
            penalties,
            columns,
            losses.sum() / weight,
            np.linalg.norm(root[:, :-1], axis=0),
        )
        W = _minima(problem, root.T[:-1], sums, slopes @ X / weight, start, aims, False)
        losses, slopes, _ = loss_terms(problem.loss, W @ X.T, y, weights)
        gradients = yield Reduce(problem.rows, methodcaller("rmatmat", slopes / weight))
        center = np.append(problem.center, 0)
        gradients = blas.dger(-1, center, gradients[:, d], a=gradients.T, overwrite_a=True).T
        return _Run(
            columns, W, losses.sum(axis=1) / weight, gradients[:, : problem.size], 0 * W[:, 1:]
        )

    def _tall(self, certifier: Certifier, v: np.ndarray, penalties: list[Any]) -> Task[_Run]:
        problem = certifier.problem
        d, whole = (
            problem.columns,
            problem.variant(size=problem.columns + 1, intercept=True, center=problem.center),
        )
        if not self.gram:
            origin, value, slopes, *_ = yield from whole.start_at(problem.table(v))
            summed = partial(loss_hessian, whole, origin, None)
            gram = yield from self._shared.once(problem, "lasso's gram", None, summed)
            problem.require_finite(gram)
            reduced = (
                gram[:d, :d] - np.outer(gram[d, :d], gram[d, :d] / gram[d, d]) * problem.intercept
            )
            loss = value - problem.penalty_at(origin)
            self.gram = origin, loss, whole.with_ridge(slopes, -origin), gram, reduced
        origin, loss, slopes, gram, reduced = self.gram
        start, lengths = problem.table(v), np.sqrt(gram.diagonal())
        aims = _aims(certifier, penalties, np.arange(d), loss, lengths[:d])
        W = _minima(problem, reduced, gram[d], slopes + gram @ (start - origin), start, aims, True)
        gradients = slopes + (moves := W - origin) @ gram
        losses = loss + (moves * (slopes + gradients)).sum(axis=1) / 2
        doubts = np.outer(ROUNDED * (abs(moves) @ lengths + abs(loss) ** 0.5), lengths[:d])
        return _Run(np.arange(d), W, losses, gradients[:, : problem.size], doubts)


def _aims(
    certifier: Certifier,
    penalties: list[Any],
    columns: np.ndarray,
    loss: float,
    lengths: np.ndarray,
) -> np.ndarray:
    """For `dense_minima`. The gap grows with the worst slope, over the penalty that resists it."""
    aims = np.empty((len(penalties), 5, len(columns)))
    for aim, penalty in zip(aims, penalties, strict=True):
        own = penalty.restrict(columns)
        aim[0], aim[1], aim[3], aim[4] = own.l1, own.ridge, own.lower, own.upper
    aims[:, 2] = np.maximum(
        aims[:, 0] * certifier.tol / 8, 8 * EPSILON * abs(loss) ** 0.5 * lengths
    )
    return aims


def _minima(
    problem: Problem,
    root: Any,
    sums: Any,
    gradient: Any,
    start: Any,
    aims: np.ndarray,
    is_gram: bool,
) -> np.ndarray:
    """A row for each aim. The intercept is solved for, from the Hessian's last row `sums`."""
    means, coefs = sums[:-1] / sums[-1] * problem.intercept, np.tile(start[:-1], (len(aims), 1))
    level = gradient[-1] * problem.intercept
    problem.block.backend.coordinates.dense_minima(
        root, gradient[:-1] - level * means, aims, coefs, is_gram
    )
    return np.column_stack([coefs, start[-1] - level / sums[-1] - (coefs - start[:-1]) @ means])


def _spread(problem: Problem, columns: np.ndarray, own: np.ndarray) -> np.ndarray:
    v = np.zeros(problem.size)
    v[columns], v[problem.columns :] = own[:-1], own[-1]
    return v

"""Working sets, for sparse rows under an L1 penalty.

A fused pass ranks all the columns. The best few are copied out and solved by proximal Newton, with
coordinate descent on each quadratic model. The next pass certifies the result or extends the set.
"""

import math
from typing import Any

import numpy as np

from wdbc_kernels.coordinates import Coordinates, Quadratic
from wdbc_kernels.losses.terms import loss_terms

from ..certificate import Certifier, Claim
from ..problem import Problem
from ..requests import Reached, Task

_LEAST_COLUMNS = 1024
_FORCING = 0.3  # of the worst slope outside the set, to which the set is solved
_SWEEPS = 3  # between extrapolations
_MOST_SWEEPS = 150  # on one model
_REPEATS, _REPEATED_SHARE = 5, 0.1  # after a sweep, on so much of the set's entries
_VISIT_COST = 10  # entries
_MOST_MODELS = 20  # on one set
_MOST_HALVINGS = 20
_MOST_SLOW_SETS = 3
_NO_COLUMNS = np.empty(0, int)


def working_set(
    judge: Certifier, block: Any, kernels: Coordinates, v: np.ndarray
) -> Task[np.ndarray]:
    """Returns v if it is too slow."""
    problem, d, l1 = judge.problem, judge.problem.columns, judge.problem.penalty.l1
    problem.trace.method = "working set"
    point = yield from problem.start_at(v)
    subproblem, slow, strictness = None, 0, 0.5
    while slow < _MOST_SLOW_SETS:
        slopes, used = abs(problem.steepest(point))[:d], np.flatnonzero(point.v[:d])
        # The certificate's gap grows with the worst slope, over the penalty that resists it.
        enough = strictness * l1 * judge.allowed(point) / (4 * abs(point.value) or 1.0)
        if subproblem and slopes.max() <= enough:
            yield Claim(point, _NO_COLUMNS)
            slow, strictness, enough = slow + 1, strictness / 10, enough / 10
        outside = slopes.copy()
        outside[subproblem.columns if subproblem else used] = 0
        worst = float(outside.max())
        if not subproblem or worst > enough:
            columns = _chosen(abs(point.gradient[:d]), used, int((slopes > 0).sum()), l1)
            subproblem = _Subproblem(problem, block, kernels, columns)
            outside[columns] = 0
        goal = max(_FORCING * float(outside.max()), 1e-2 * _FORCING * worst, enough / 2)
        w, reached = subproblem.solve(problem.to_w(point.v), goal)
        point, slow = (yield from problem.at(problem.to_v(w))), slow + (not reached)
        yield Reached(w, [point.value])
    return point.v


def _chosen(pulls: np.ndarray, used: np.ndarray, wanting: int, l1: float) -> np.ndarray:
    """The columns in use and the strongest others, with a margin of those that may yet want in."""
    pulls[used] = np.inf
    count = min(max(2 * len(used), _LEAST_COLUMNS), int(1.25 * wanting) + _LEAST_COLUMNS)
    near = np.flatnonzero(pulls > l1 / 2)
    if len(near) > count:
        near = np.sort(near[np.argpartition(-pulls[near], count - 1)[:count]])
    return near if len(near) else np.zeros(1, int)


class _Subproblem:
    def __init__(
        self, problem: Problem, block: Any, kernels: Coordinates, columns: np.ndarray
    ) -> None:
        self.problem, self.kernels, self.columns = problem, kernels, columns
        self.X = kernels.gather_columns(block.X, columns)
        self.squares = type(self.X)((self.X.data**2, self.X.indices, self.X.indptr), self.X.shape)
        self.y, weights = block.host_targets()
        self.shares = (np.ones(len(self.y)) if weights is None else weights) / np.float64(
            problem.rows.total_weight
        )
        self._rng = np.random.default_rng(0)
        self._share_of_data = self.X.nnz / max(block.X.nnz, 1)
        problem.count_passes(1)

    def solve(self, w: np.ndarray, goal: float) -> tuple[np.ndarray, bool]:
        """The next w, and whether no slope in the set is then steeper than the goal."""
        problem, penalty = self.problem, self.problem.penalty
        coef, intercept = w[self.columns], w[-1]
        scores, reached = self.X @ coef + intercept, False
        values, slopes, curvatures = loss_terms(problem.loss, scores, self.y, self.shares)
        for _ in range(_MOST_MODELS):
            gradient, level = self.X.T @ slopes, slopes.sum() * problem.intercept
            worst = max(abs(penalty.steepest(coef, gradient + penalty.l2 * coef)).max(), abs(level))
            if (reached := bool(worst <= goal)) or not curvatures.sum() > 0:
                break
            inner = max(goal / 2, worst * min(0.2, worst / penalty.l1))
            target, moves, shift = self._minimum(coef, gradient, level, curvatures, inner)
            before, step = values.sum() + penalty(coef), target - coef
            for halving in range(_MOST_HALVINGS):
                length = 0.5**halving
                tried = loss_terms(problem.loss, scores + length * moves, self.y, self.shares)
                if tried[0].sum() + penalty(coef + length * step) <= before + 1e-14 * abs(before):
                    break
            else:
                break
            coef = coef + length * step if halving else target
            scores, intercept = scores + length * moves, intercept + length * shift
            values, slopes, curvatures = tried
        w = np.zeros(len(w))
        w[self.columns], w[-1] = coef, intercept
        return w, reached

    def _minimum(
        self,
        coef: np.ndarray,
        gradient: np.ndarray,
        level: float,
        curvatures: np.ndarray,
        goal: float,
    ) -> tuple[np.ndarray, np.ndarray, float]:
        """Of the quadratic model: the coefficients, each score's move, and the intercept's."""
        problem, penalty, mass = self.problem, self.problem.penalty, curvatures.sum()
        means = self.X.T @ curvatures / mass if problem.intercept else np.zeros(len(coef))
        bends = self.squares.T @ curvatures
        bends = np.maximum(bends - mass * means**2, 1e-12 * bends)
        model = Quadratic(
            curvatures, gradient - level * means, bends, means, penalty.l1, penalty.l2
        )

        def value(at: np.ndarray, moves: np.ndarray) -> float:
            centred = moves - means @ (at - coef)
            rise = penalty.l1_rise(coef, at) + penalty.l2 * (at - coef) @ (at + coef) / 2
            return float(model.slopes @ (at - coef) + curvatures @ centred**2 / 2 + rise)

        coefs, moves = np.empty((_SWEEPS + 1, len(coef))), np.empty((_SWEEPS + 1, len(curvatures)))
        coefs[0], moves[0] = coef, 0
        for sweep in range(_MOST_SWEEPS):
            if not sweep % _SWEEPS:  # in their own order, correlated columns converge slowly
                order = self._rng.permutation(len(coef))
            at = sweep % _SWEEPS + 1
            coefs[at], moves[at] = coefs[at - 1], moves[at - 1]
            if self._sweep(model, order, coefs[at], moves[at]) <= goal:
                break
            if at == _SWEEPS:
                mix = _anderson(np.diff(coefs, axis=0) * np.sqrt(bends))
                tried, plain = (mix @ coefs[1:], mix @ moves[1:]), (coefs[-1], moves[-1])
                coefs[0], moves[0] = tried if value(*tried) < value(*plain) else plain
        shift = -level / mass - means @ (coefs[at] - coef)
        return coefs[at], moves[at] + shift, shift

    def _sweep(
        self, model: Quadratic, order: np.ndarray, coef: np.ndarray, moves: np.ndarray
    ) -> float:
        """Returns the steepest slope met. Columns that gained most for their cost go again."""
        before, costs = coef.copy(), np.diff(self.X.indptr) + _VISIT_COST
        self.kernels.primal_sweep(self.X, model, order, coef, moves)
        steps = abs(coef - before)
        best = np.argsort(-(steps**2) * model.bends / costs)[: np.count_nonzero(steps)]
        best = best[: np.searchsorted(np.cumsum(costs[best]), _REPEATED_SHARE * self.X.nnz)]
        again = self._rng.permuted(np.tile(best, (_REPEATS, 1)), axis=1).ravel()
        self.kernels.primal_sweep(self.X, model, again, coef, moves)
        self.problem.count_passes((1 + _REPEATS * _REPEATED_SHARE) * self._share_of_data)
        return float((steps * (model.bends + model.l2)).max())


def _anderson(steps: np.ndarray) -> np.ndarray:
    """The weights, adding up to 1, under which these steps most nearly cancel."""
    products = steps @ steps.T
    mix = np.linalg.lstsq(products / (products.trace() or 1.0), np.ones(len(steps)), 1e-12)[0]
    return mix / mix.sum() if 0 < abs(mix.sum()) < math.inf else np.eye(len(steps))[-1]

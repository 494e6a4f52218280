"""Sparse columns, whose quadratic model is minimised by coordinate descent."""

import math
from typing import Any

import numpy as np

from wdbc_kernels.coordinates import Coordinates, Quadratic

from ...problem import Problem
from .base import LITTLE, Subproblem

_SWEEPS = 3  # between extrapolations
_MOST_SWEEPS = 60  # on one model
_REPEATS = ((4, 0.1), (20, 0.01))  # after a sweep: so many, on so much of the set's entries
_VISIT_COST = 10  # entries
_PLAIN_SWEEPS, _CONJUGATE_STEPS = 12, 60
_STIFFENING = 1e-6  # of a column's curvature, as some depend on others exactly


class SparseSubproblem(Subproblem):
    LEAST_COLUMNS = 1024
    DISTRUST = 3e-3  # of the worst newcomer's slope: by then, other columns may want in

    def __init__(
        self, problem: Problem, block: Any, kernels: Coordinates, columns: np.ndarray
    ) -> None:
        super().__init__(problem, block, kernels, columns)
        self.X, self.uncentred = kernels.gather_columns(block.X, columns), problem.center[columns]
        self._rng = np.random.default_rng(0)
        self._costs = np.diff(self.X.indptr) + _VISIT_COST
        self._share_of_data = self.X.nnz / max(block.X.nnz, 1)
        problem.count_passes(1)

    def _minimum(
        self,
        coef: np.ndarray,
        gradient: np.ndarray,
        level: float,
        curvatures: np.ndarray,
        goal: float,
    ) -> np.ndarray:
        problem, penalty, mass = self.problem, self.problem.penalty, curvatures.sum()
        roots = np.sqrt(curvatures)
        X, (units, sums, squares) = self.kernels.weigh(self.X, roots)
        means = sums / mass * problem.intercept
        bends = np.maximum(squares - mass * means**2, 1e-12 * squares)
        slopes = gradient - level * means
        model = Quadratic(roots, units, slopes, bends, means, penalty.l1, penalty.l2)

        def value(at: np.ndarray, moves: np.ndarray) -> float:
            centred = moves - roots * (means @ (at - coef))
            rise = penalty.l1_rise(coef, at) + penalty.l2 * (at - coef) @ (at + coef) / 2
            return float(slopes @ (at - coef) + centred @ centred / 2 + rise)

        coefs, moves = np.empty((_SWEEPS + 1, len(coef))), np.empty((_SWEEPS + 1, len(curvatures)))
        coefs[0], moves[0], least = coef, 0, 0.0
        for sweep in range(_MOST_SWEEPS):
            if not sweep % _SWEEPS:  # in their own order, correlated columns converge slowly
                order = self._rng.permutation(len(coef))
            at = sweep % _SWEEPS + 1
            coefs[at], moves[at] = coefs[at - 1], moves[at - 1]
            if self._sweep(X, model, order, coefs[at], moves[at]) <= goal:
                break
            if at == _SWEEPS:
                mix = _anderson(np.diff(coefs, axis=0) * np.sqrt(bends))
                tried, plain = (mix @ coefs[1:], mix @ moves[1:]), (coefs[-1], moves[-1])
                best = min((value(*each), k, each) for k, each in enumerate([plain, tried]))
                if sweep >= _PLAIN_SWEEPS:
                    tried = self._along_face(X, model, coef, *best[2])
                    best = min(best, (value(*tried), 2, tried))
                reached, _, (coefs[0], moves[0]) = best
                if not self._is_model and least - reached < -LITTLE * reached:
                    return coefs[0]
                least = reached
        return coefs[at]

    def _along_face(
        self, X: Any, model: Quadratic, start: np.ndarray, coef: np.ndarray, moves: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Conjugate gradients with the signs held, for columns so alike that sweeps creep."""
        used = np.flatnonzero(coef)
        X, units, means = X[:, used].astype(np.float64), model.units[used], model.means[used]
        roots, scale = model.roots, 1 / (model.bends[used] + model.l2)

        def curved(moved: np.ndarray, shift: float) -> np.ndarray:
            centred = moved - roots * shift
            return units * (X.T @ centred) - means * (roots @ centred)

        own, signs = coef[used], np.sign(coef[used])
        left = -curved(moves, model.means @ (coef - start))
        left -= model.slopes[used] + model.l1 * signs + model.l2 * own
        direction, size = scale * left, left @ (scale * left)
        for _ in range(_CONJUGATE_STEPS):
            change = curved(X @ (units * direction), means @ direction)
            change += (model.l2 + _STIFFENING / scale) * direction
            if not (bend := direction @ change) > 0:
                break
            own, left = own + size / bend * direction, left - size / bend * change
            size, before = left @ (scale * left), size
            direction = scale * left + size / before * direction
        self.problem.count_passes(_CONJUGATE_STEPS * X.nnz / self.X.nnz * self._share_of_data)
        found = coef.copy()
        found[used] = np.where(own * signs > 0, own, 0)
        return found, moves + X @ (units * (found - coef)[used])

    def _sweep(
        self, X: Any, model: Quadratic, order: np.ndarray, coef: np.ndarray, moves: np.ndarray
    ) -> float:
        """Returns the steepest slope met. Columns that gained most for their cost go again."""
        before = coef.copy()
        self.kernels.primal_sweep(X, model, order, coef, moves)
        steps, work = abs(coef - before), 1.0
        steepest, best = float((steps * (model.bends + model.l2)).max()), np.flatnonzero(steps)
        for repeats, share in _REPEATS:
            costs = self._costs[best]
            gains = (coef[best] - before[best]) ** 2 * model.bends[best] / costs
            ranked = np.argsort(-gains.astype(np.float32))
            best = best[ranked[: np.searchsorted(np.cumsum(costs[ranked]), share * self.X.nnz)]]
            before[best], work = coef[best], work + repeats * share
            again = np.tile(self._rng.permutation(best), repeats)
            self.kernels.primal_sweep(X, model, again, coef, moves)
        self.problem.count_passes(work * self._share_of_data)
        return steepest


def _anderson(steps: np.ndarray) -> np.ndarray:
    """The weights, adding up to 1, under which these steps most nearly cancel."""
    products = steps @ steps.T
    mix = np.linalg.lstsq(products / (products.trace() or 1.0), np.ones(len(steps)), 1e-12)[0]
    return mix / mix.sum() if 0 < abs(mix.sum()) < math.inf else np.eye(len(steps))[-1]

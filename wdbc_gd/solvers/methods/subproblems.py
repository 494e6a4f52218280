"""The objective on a few columns, copied out, and solved by proximal Newton."""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from wdbc_kernels.coordinates import Coordinates, Quadratic
from wdbc_kernels.losses.terms import loss_terms

from ..problem import Problem
from ..surrogates import PARABOLAS

_SWEEPS = 3  # between extrapolations
_MOST_SWEEPS = 60  # on one model
_REPEATS = ((4, 0.1), (20, 0.01))  # after a sweep: so many, on so much of the set's entries
_VISIT_COST = 10  # entries
_MOST_MODELS = 40  # on one set
_MOST_HALVINGS = 20
_FLOOR = 0.2  # of the mean curvature
_LITTLE = 0.02  # of the gain so far
_PLAIN_SWEEPS, _CONJUGATE_STEPS = 12, 60
_STIFFENING = 1e-6  # of a column's curvature, as some depend on others exactly
_REACH = 20  # score units that a row may ask to move


class Subproblem(ABC):
    """A subclass sets X, and `uncentred`: what it has not subtracted of the problem's centre."""

    X: Any
    uncentred: np.ndarray

    def __init__(
        self, problem: Problem, block: Any, kernels: Coordinates, columns: np.ndarray
    ) -> None:
        self.problem, self.kernels, self.columns = problem, kernels, columns
        self._is_model = problem.loss.formula.digest in PARABOLAS
        self.y, weights = block.host_targets()
        self.shares = (np.ones(len(self.y)) if weights is None else weights) / np.float64(
            problem.rows.total_weight
        )

    def solve(self, v: np.ndarray, goal: float, rough: bool) -> tuple[np.ndarray, bool]:
        """The next v, and whether no slope in the set is then steeper than the goal.

        If `rough`, it is enough that a step adds little to the gain.
        """
        problem, penalty = self.problem, self.problem.penalty
        coef = v[self.columns]
        intercept = v[-1] - self.uncentred @ coef if problem.intercept else 0.0
        scores, reached = self.X @ coef + intercept, False
        values, slopes, curvatures = loss_terms(problem.loss, scores, self.y, self.shares)
        first = values.sum() + penalty(coef)
        for _ in range(_MOST_MODELS):
            gradient, level = self.X.T @ slopes, slopes.sum() * problem.intercept
            worst = max(abs(penalty.steepest(coef, gradient + penalty.l2 * coef)).max(), abs(level))
            if not self._is_model:
                curvatures = self._damped(slopes, curvatures, min(worst / penalty.l1, 1))
            if (reached := bool(worst <= goal)) or not curvatures.sum() > 0:
                break
            inner = max(goal / 2, 0 if self._is_model else worst * min(0.2, worst / penalty.l1))
            target = self._minimum(coef, gradient, level, curvatures, inner)
            before, moves = values.sum() + penalty(coef), self.X @ (step := target - coef)
            shift = -(level + curvatures @ moves) / curvatures.sum() * problem.intercept
            moves += shift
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
            after = values.sum() + penalty(coef)
            if reached := rough and before - after < _LITTLE * (first - after):
                break
        v = np.zeros(len(v))
        v[self.columns] = coef
        v[problem.columns :] = intercept + self.uncentred @ coef
        return v, reached

    def _damped(self, slopes: np.ndarray, curvatures: np.ndarray, distance: float) -> np.ndarray:
        """Flat rows would allow wild steps. `distance` falls from 1 to 0 near the optimum."""
        floor = self.shares * (curvatures.sum() * _FLOOR * distance)
        asked = abs(slopes) / (_REACH * self.problem.score_unit)
        return np.maximum(curvatures, np.maximum(floor, asked))

    @abstractmethod
    def _minimum(
        self,
        coef: np.ndarray,
        gradient: np.ndarray,
        level: float,
        curvatures: np.ndarray,
        goal: float,
    ) -> np.ndarray:
        """The coefficients that minimise the quadratic model. `level` is the intercept's slope."""


class DenseSubproblem(Subproblem):
    LEAST_COLUMNS = 128
    DISTRUST = 0.0  # the model's minimum is exact, so a closer one costs little more

    def __init__(
        self, problem: Problem, block: Any, kernels: Coordinates, columns: np.ndarray
    ) -> None:
        super().__init__(problem, block, kernels, columns)
        self.X = np.subtract(block.X[:, columns], problem.center[columns], order="F")
        self.uncentred = np.zeros(len(columns))

    def _minimum(
        self,
        coef: np.ndarray,
        gradient: np.ndarray,
        level: float,
        curvatures: np.ndarray,
        goal: float,
    ) -> np.ndarray:
        problem, mass, target = self.problem, curvatures.sum(), coef.copy()
        means = curvatures @ self.X / mass if problem.intercept else self.uncentred
        scaled = self.X - means
        scaled *= np.sqrt(curvatures)[:, None]
        slopes, penalty = gradient - level * means, (problem.penalty.l1, problem.penalty.l2)
        sweeps = self.kernels.dense_minimum(scaled.T, slopes, penalty, goal, target)
        problem.count_passes(sweeps * len(coef) / problem.columns)
        return target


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
                if not self._is_model and least - reached < -_LITTLE * reached:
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

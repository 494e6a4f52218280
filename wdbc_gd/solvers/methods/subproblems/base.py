"""Proximal Newton on a few columns, whatever their storage."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from wdbc_kernels.coordinates import Coordinates
from wdbc_kernels.losses.terms import loss_terms

from ...problem import Problem
from ...surrogates import PARABOLAS

LITTLE = 0.02  # of the gain so far

_MOST_MODELS = 40  # on one set
_MOST_HALVINGS = 20
_FLOOR = 0.2  # of the mean curvature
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
            if reached := rough and before - after < LITTLE * (first - after):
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

"""Dense columns, whose quadratic model is minimised exactly."""

from typing import Any

import numpy as np

from wdbc_kernels.coordinates import Coordinates
from wdbc_kernels.losses.terms import loss_terms

from ...problem import Problem
from .base import Subproblem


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
        aim = np.array([[self.problem.penalty.l1, self.problem.penalty.l2, goal]])
        return self._minima(coef, gradient, level, curvatures, aim)[0]

    def solve_along(self, v: np.ndarray, aims: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For a parabola: the set's coefficients, and v's intercept, at each (l1, l2, goal)."""
        problem, coef = self.problem, v[self.columns]
        scores = self.X @ coef + (intercept := v[-1] if problem.intercept else 0.0)
        _, slopes, curvatures = loss_terms(problem.loss, scores, self.y, self.shares)
        level = slopes.sum() * problem.intercept
        coefs = self._minima(coef, self.X.T @ slopes, level, curvatures, aims)
        shifts = (level + (coefs - coef) @ (curvatures @ self.X)) / curvatures.sum()
        return coefs, intercept - shifts * problem.intercept

    def _minima(
        self,
        coef: np.ndarray,
        gradient: np.ndarray,
        level: float,
        curvatures: np.ndarray,
        aims: np.ndarray,
    ) -> np.ndarray:
        problem, coefs = self.problem, np.empty((len(aims), len(coef)))
        means = curvatures @ self.X / curvatures.sum() if problem.intercept else self.uncentred
        scaled = self.X - means
        scaled *= np.sqrt(curvatures)[:, None]
        coefs[0] = coef
        sweeps = self.kernels.dense_minima(scaled.T, gradient - level * means, aims, coefs)
        problem.count_passes(sweeps * len(coef) / problem.columns)
        return coefs

"""Levenberg–Marquardt, as curvature added to each row: less, the further it is from its target."""

import math

import numpy as np

from ..problem import Point, Problem
from ..reformulate.surrogates import damped, nearness
from ..requests import Task
from .base import Curvature, Measure

_LOST = 1e-11  # of the diagonal's curvature


class Damping:
    strength = _least = 0.0
    faint = False  # whether flat rows get a faint curvature, so that a huge entry stays in place
    _squares = np.empty(0)  # the diagonal of what is added, at a strength of 1

    def __init__(self, problem: Problem, width: float) -> None:
        self._problem, self._width = problem, width or problem.score_unit

    def measured(self, measure: Measure, point: Point, coefs: np.ndarray | None) -> Task[Curvature]:
        problem, unit = self._problem, self._problem.score_unit if self.faint else 0.0
        if self.strength or unit:
            problem = problem.variant(loss=damped(problem.loss, self.strength, self._width, unit))
        curvature = yield from measure(problem, point.v, coefs)
        if self.strength or curvature.diagonal.min(initial=1) > 0:
            return curvature
        moving = (problem.steepest(point) != 0) | (point.v != 0)
        if not moving[curvature.entries][curvature.diagonal <= 0].any():
            return curvature
        # Along a straight line, any small damping gives a direction, and the search its length.
        self.strength = self._least = max(1e-100, 1e-6 * (yield from self._natural(point)))
        return (yield from self.measured(measure, point, coefs))

    def ease(self) -> bool:
        """Whether there was more damping than is needed."""
        if is_strong := self.strength > self._least:
            self.strength = 0.0
        return is_strong

    def is_lost(self, curvature: Curvature, step: np.ndarray, stiffness: float) -> bool:
        """Whether the curvature along the step is so slight that it has few digits."""
        if self.strength:
            return stiffness < _LOST * self.strength * self._squares @ step**2
        return stiffness < _LOST * curvature.diagonal @ step[curvature.entries] ** 2

    def learn(self, point: Point, step: np.ndarray, length: float, lacking: float) -> Task[None]:
        """From the length that worked, and the curvature that the model lacked to propose it."""
        if length >= 1:
            self.strength /= 4 * length
        elif length < 0.5 and self.strength and (reach := self._squares @ step**2) > 0:
            self.strength += max(lacking, 0.0) / reach
        elif length < 0.5:
            self.strength = yield from self._natural(point)

    def _natural(self, point: Point) -> Task[float]:
        """The strength at which damping alone would move the scores by about the width."""
        problem, near = self._problem, nearness(width=self._width)
        if problem.outputs > 1:
            squares = (
                problem.tiled((yield from problem.mean_squares(problem.center))) / problem.outputs
            )
        else:
            squares = yield from problem.mean("hessian_diagonal", near, point.w, problem.center)
        self._squares = squares = squares[: problem.size]
        slopes = problem.steepest(point)[squares > 0]
        return math.sqrt(float(slopes**2 @ (1 / squares[squares > 0])) / self._width)

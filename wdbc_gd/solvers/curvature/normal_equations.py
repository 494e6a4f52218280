"""Weighted least squares on wide categories, for one right side after another."""

import math
from collections.abc import Callable

import numpy as np

from wdbc_kernels.losses import half_squared

from ...rows.memory import MemoryRows
from ..driver import run
from ..penalties import ElasticNet
from ..problem import Problem
from ..requests import T, Task
from ..sharing import Shared
from ..trace import Trace
from .elimination import eliminated, ordering_of, widest_category
from .implicit import ImplicitHessian

_MOST_RESTARTS = 100
_MOST_MISS = 1e8  # times the residual that was asked for


def normal_equations(rows: MemoryRows) -> Callable[[np.ndarray, float], np.ndarray]:
    """`solve(b, enough)` gives a w with (Σ weight · x xᵀ) w = b. The rows' y must be 0.

    `enough` bounds the residuals' squares, each over its column's.
    """
    problem = Problem(rows, half_squared, False, ElasticNet(), Trace())
    zero = np.zeros(problem.size)

    def done(task: Task[T]) -> T:
        return run([problem], [task])[0]

    ordering = ordering_of(problem, done(widest_category(problem)))
    if len(ordering.levels) + len(ordering.columns) == problem.size:
        inverse = done(eliminated(problem, zero, ordering))
        return lambda b, _: inverse(b / rows.total_weight)
    hessian = done(ImplicitHessian.measure(Shared(), problem, zero, None))
    squares = np.where(hessian.diagonal > 0, hessian.diagonal * rows.total_weight, np.inf)

    def solve(b: np.ndarray, enough: float) -> np.ndarray:
        w, left, size = zero, b, float(b @ (b / squares))
        for _ in range(_MOST_RESTARTS):
            if size <= enough:
                break
            task = hessian.step(zero, -left / rows.total_weight, math.sqrt(enough / size) / 8)
            moved = w + done(task)[0]
            rest = b - rows.loss_grad(half_squared, np.append(moved, 0), precise=True)[1][:-1]
            if not (after := float(rest @ (rest / squares))) < size:  # rounding is all that is left
                break
            w, left, size = moved, rest, after
        if size > _MOST_MISS * enough:
            raise ValueError("the categories' levels share too few rows to be told apart")
        return w

    return solve

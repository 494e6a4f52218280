"""The objective's curvature near a point, on all the columns or on those that matter there."""

import operator
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np

from wdbc_kernels.backend import Block
from wdbc_kernels.losses import half_squared
from wdbc_kernels.losses.loss import Loss

from .problem import Point, Problem
from .quadratic import model_step
from .requests import Fold, Task

MOST_COLUMNS = 4096  # of a Hessian: 134 MB, and about a second to factor

_LEAST_NEWCOMERS = 32
_FEW_COLUMNS = 128  # below it, choosing among the columns costs more than it saves
_SMALL_COPY, _PIECES = 1 << 20, 16  # a larger copy of columns is made for some rows at a time


@dataclass(frozen=True)
class LocalModel:
    """A Hessian with the L2 penalty, on some entries of v; the others are held still."""

    problem: Problem
    entries: np.ndarray | slice
    hessian: np.ndarray

    def step(self, v: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """To the model's minimum, L1 penalty included."""
        problem, entries = self.problem, self.entries
        if isinstance(entries, slice):
            return model_step(self.hessian, gradient, v, problem.penalty.l1, problem.columns)
        step = np.zeros(len(v))
        if size := len(self.hessian):
            l1, penalised = problem.penalty.l1, size - problem.intercept
            step[entries] = model_step(self.hessian, gradient[entries], v[entries], l1, penalised)
        return step

    def stiffness(self, step: np.ndarray) -> float:
        """The curvature along a step. Along a flat direction it is all rounding."""
        return max(float(step[self.entries] @ self.hessian @ step[self.entries]), 0.0)

    def plus(self, matrix: np.ndarray) -> "LocalModel":
        return replace(self, hessian=self.hessian + matrix)


def hessian_on(problem: Problem, v: np.ndarray, columns: np.ndarray | None) -> Task[np.ndarray]:
    """Of the mean loss, on these columns (None is all) and the intercept."""
    w = problem.to_w(v)
    if columns is None:
        hessian = yield from problem.mean("hessian", problem.loss, w, problem.center)
    else:
        narrowed = partial(_narrowed, problem.loss, w, problem.center[columns], columns)
        hessian = (yield Fold(problem.rows, narrowed)) / problem.rows.total_weight
    size = len(hessian) - 1 + problem.intercept
    return hessian[:size, :size]


def local_model(
    problem: Problem, v: np.ndarray, columns: np.ndarray | None = None, share: float = 1.0
) -> Task[LocalModel]:
    """With `share`, the rows are a part of the data that has this much of its weight."""
    hessian = yield from hessian_on(problem, v, columns)
    if share != 1:
        hessian *= share
    size = len(hessian)
    if problem.penalty.l2:
        hessian = np.ascontiguousarray(hessian)
        hessian.ravel()[: (size - problem.intercept) * (size + 1) : size + 1] += problem.penalty.l2
    if columns is None:
        return LocalModel(problem, slice(None), hessian)
    return LocalModel(problem, np.append(columns, problem.columns)[:size], hessian)


def working_columns(problem: Problem, point: Point) -> np.ndarray | None:
    """Under an L1 penalty, the columns in use and those that most want to be. None is all."""
    if not problem.penalty.l1 or problem.columns <= _FEW_COLUMNS:
        return None
    urges = abs(point.gradient[: problem.columns])
    used = np.flatnonzero(point.v[: problem.columns])
    urges[used] = np.inf
    count = len(used) + max(len(used) // 2, _LEAST_NEWCOMERS)
    if count >= 0.8 * problem.columns and problem.columns <= MOST_COLUMNS:
        return None
    count = min(count, problem.columns, MOST_COLUMNS)
    chosen = np.argpartition(-urges, count - 1)[:count]
    return np.sort(chosen[urges[chosen] > 0])


def _narrowed(
    loss: Loss, w: np.ndarray, center: np.ndarray, columns: np.ndarray, block: Block
) -> np.ndarray:
    curvatures = block.curvatures(loss, w)
    if not len(columns):
        return np.full((1, 1), float(curvatures.sum()))
    n, zero = block.shape[0], np.zeros(len(columns) + 1)

    def summed(part: Block, weights: np.ndarray) -> np.ndarray:
        narrow = part.take_columns(columns).attach(part.local_targets()[0], weights)
        return narrow.hessian(half_squared, zero, center)

    is_small = n * len(columns) <= max(n * block.shape[1] // 8, _SMALL_COPY, len(zero) ** 2 * 8)
    if is_small or block.sparse or block.backend.on_device:
        return summed(block, curvatures)
    pieces = np.array_split(np.arange(n), _PIECES)
    return reduce(operator.iadd, (summed(block.take(rows), curvatures[rows]) for rows in pieces))

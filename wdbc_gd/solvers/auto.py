"""Choose the methods that reach a proved optimum soonest."""

from contextlib import suppress
from functools import partial

import numpy as np

from wdbc_kernels.compiling import NotCompiledError
from wdbc_kernels.coordinates import coordinates_of
from wdbc_kernels.losses import half_squared
from wdbc_kernels.losses.terms import loss_terms

from ..rows.memory import MemoryRows
from . import local_model
from .certificate import Certifier
from .driver import certify
from .glimpse import typical
from .goal import BlurredError, Goal
from .methods.closed_form import closed_form, suits_closed_form
from .methods.dual_descent import dual_descent
from .methods.gram_path import gram_path, suits_gram_path
from .methods.lbfgs import lbfgs
from .methods.newton import newton
from .methods.principal_axes import can_rotate, on_principal_axes
from .methods.smoothing import has_corners, minimise_with_corners
from .methods.stretches import along_path
from .methods.working_set import working_set
from .problem import Point, Problem
from .requests import Task
from .sampling import hessian_is_cheap, hessian_passes, sample_size
from .solution import Solution
from .surrogates import PARABOLAS, with_true_curvature

_MOST_NEWTON_FIRST_COLUMNS = 256
_LEAST_COORDINATE_COLUMNS = 1024
_LEAST_DENSE_SET_COLUMNS = 128
_MOST_UNEVEN = 100  # the largest entry over a typical one
# For each column, and fewer if they are shorter. With more, a pass that reads them in order wins.
_MOST_DUAL_ROWS = 20
_MOST_TALL_DUAL_ROWS = 1 << 17  # with more, each visit to a row waits for memory
_DEFAULT_ITERATIONS = 20_000


def solve(
    problem: Problem, w: np.ndarray, tol: float, max_iter: int | None, rotated: bool = False
) -> Task[Solution]:
    max_iter = max_iter or _DEFAULT_ITERATIONS
    factor = PARABOLAS.get(problem.loss.formula.digest)
    if factor and not rotated and suits_closed_form(problem):
        problem.loss, problem.penalty = half_squared, problem.penalty.scaled(1 / factor)
        problem.trace.unit = factor
        return certify(
            Certifier(problem, tol, direct=True), closed_form(problem, tol=tol), max_iter
        )
    if count := sample_size(problem) or sample_size(problem, 0):
        problem.sample(count)  # before the smaller one that gives the centre
    problem.loss = with_true_curvature(problem.loss, problem.glimpse.y)
    v = problem.to_v(w) if w.any() else _cold_start(problem)
    judge = Certifier(problem, tol)
    return certify(judge, _iterative(judge, v, max_iter, rotated), max_iter)


def _cold_start(problem: Problem) -> np.ndarray:
    """Zero; but where scores are to match the targets, the intercept starts among those."""
    v = np.zeros(problem.size)
    if problem.intercept and not problem.loss.margin:
        middle, y = problem.middle_score, np.full(2, problem.glimpse.middle_target)
        there, at_zero = loss_terms(problem.loss, np.array([middle, 0]), y)[0]
        v[-1] = middle if there < at_zero else 0
    return v


def _iterative(judge: Certifier, v: np.ndarray, max_iter: int, rotated: bool) -> Task[None]:
    problem = judge.problem
    goal = Goal(judge, may_rotate=not rotated and can_rotate(problem))
    if method := _by_coordinates(judge, v):
        with suppress(NotCompiledError):  # a small job does not wait for these kernels
            v = yield from method
    with suppress(BlurredError):
        if not has_corners(problem):
            v = (yield from _smooth(problem, v, goal)).v
        elif not _prefers_rotation(problem, goal):
            yield from minimise_with_corners(v, goal, _smooth)
    if goal.may_rotate:
        inner = partial(solve, tol=judge.tol / 2, max_iter=max_iter, rotated=True)
        yield from on_principal_axes(judge, v, inner)


def _by_coordinates(judge: Certifier, v: np.ndarray) -> Task[np.ndarray] | None:
    """For wide rows, or a lasso, in memory. Sparse columns must be of one kind."""
    problem, (rows, columns) = judge.problem, judge.problem.rows.shape
    block = problem.rows.block if isinstance(problem.rows, MemoryRows) else None
    is_lasso = problem.penalty.l1 and problem.loss.formula.digest in PARABOLAS
    if not (block and problem.penalty and (is_lasso or columns > _LEAST_DENSE_SET_COLUMNS)):
        return None
    if (
        not (block.capabilities.coordinates and (kernels := coordinates_of(block.backend)))
        or not judge.is_convex
    ):
        return None
    if not block.sparse:
        if 2 * columns <= rows or columns <= _LEAST_DENSE_SET_COLUMNS:
            return gram_path(judge, kernels, v) if is_lasso and suits_gram_path(problem) else None
        if not problem.penalty.l1 or has_corners(problem):
            return None
        on_path = is_lasso and (problem.ahead or problem.last_stretch)
        return (along_path if on_path else working_set)(judge, block, kernels, v)
    if columns <= _LEAST_COORDINATE_COLUMNS or getattr(block.X, "format", "") != "csr":
        return None
    sizes = abs(problem.glimpse.X.data)
    if sizes.max(initial=0) > _MOST_UNEVEN * typical(sizes):
        return None
    if problem.penalty.l1:
        return None if has_corners(problem) else working_set(judge, block, kernels, v)
    most_rows = min(_MOST_DUAL_ROWS, block.X.nnz / rows) * columns
    most_rows = min(most_rows, max(columns, _MOST_TALL_DUAL_ROWS))
    if has_corners(problem) or rows <= most_rows:
        return dual_descent(judge, block, kernels, v)
    return None


def _smooth(problem: Problem, v: np.ndarray, goal: Goal) -> Task[Point]:
    """Newton, after L-BFGS has spent what two Hessians would cost: easy data needs no more."""
    rows, columns = problem.rows.shape
    rotates = _prefers_rotation(problem, goal)
    has_newton = not rotates and (columns <= local_model.MOST_COLUMNS or bool(problem.penalty.l1))
    size = min(rows, columns) if rotates or problem.penalty.l1 else columns
    few = size <= _MOST_NEWTON_FIRST_COLUMNS or hessian_is_cheap(problem)
    if not has_newton or not (few or (goal.sharpened and size <= 2048)):
        size = min(size, local_model.MOST_COLUMNS)
        budget = 2 * hessian_passes(problem, size) if has_newton or rotates else None
        point, finished = yield from lbfgs(problem, v, goal, budget)
        if finished or not has_newton:
            return point
        if np.count_nonzero(point.v) > local_model.MOST_COLUMNS + 1:  # L1 has kept too many
            return (yield from lbfgs(problem, point.v, goal, None))[0]
        v = point.v
    return (yield from newton(problem, v, goal))


def _prefers_rotation(problem: Problem, goal: Goal) -> bool:
    rows, columns = problem.rows.shape
    return goal.may_rotate and columns > max(rows, _MOST_NEWTON_FIRST_COLUMNS)

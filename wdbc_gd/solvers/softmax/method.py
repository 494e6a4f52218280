"""Minimise the softmax objective: L-BFGS on a block for each class, and Newton if that is slow."""

import math
from collections import deque
from itertools import count

import numpy as np

from .. import local_model
from ..certificate import Claim
from ..driver import certify
from ..glimpse import typical
from ..line_search import search
from ..methods.lbfgs import Pair, diagonal_direction, two_loops
from ..problem import Point, Problem
from ..requests import Reached, Task
from ..solution import Solution
from .certificate import SoftmaxCertifier
from .hessian import SoftmaxModel, softmax_model
from .preconditioner import Inverse, block_inverse, diagonal_inverse, pool_size, suits_blocks
from .problem import SoftmaxProblem

_DEFAULT_ITERATIONS = 20_000
_MEMORY = 20
_MOST_REMEMBERED_ENTRIES = 1 << 25
_PATIENCE = 16  # iterations without progress
_MOST_RESTARTS = 4  # in a row
_MOST_IDLE_STEPS = 8
_HEAVY, _MOST_HEAVY = 100, 512  # times a typical slope; coefficients
_NEWTON_STEPS = 4  # about how many finish what L-BFGS began
_ITERATION_OVERHEAD = 1e7  # the host's part of an iteration, in multiplications
_SPARSE_ROW = 64  # entries; a guess, since a stream does not know how many it has


def solve(
    problem: SoftmaxProblem, w: np.ndarray, tol: float, max_iter: int | None
) -> Task[Solution]:
    if pool := pool_size(problem):
        problem.sample(pool)  # before the smaller one that gives the centre
    judge = SoftmaxCertifier(problem, tol)
    method = _minimise(judge, problem.balanced(problem.to_v(w)))
    return certify(judge, method, max_iter or _DEFAULT_ITERATIONS)


def _minimise(judge: SoftmaxCertifier, v: np.ndarray) -> Task[None]:
    problem = judge.problem
    passes = problem.quickened()
    point = yield from passes.start_at(v)
    if point.value > 2 * math.log(problem.classes):  # worse than no start, and all but flat
        point = yield from passes.start_at(np.zeros(problem.size))
    point = yield from _lbfgs(judge, passes, point)
    if _newton_budget(problem, point) < math.inf:
        point = yield from _newton(judge, point)
    yield Claim(point, _working(problem, point))


def _working(problem: SoftmaxProblem, point: Point) -> np.ndarray | None:
    """The coefficients of a Hessian: all that matter, or the heavy if those are too many."""
    if _newton_budget(problem, point) == math.inf:
        return _heavy(problem, problem.steepest(point))
    return local_model.working_columns(problem, point)


def _heavy(problem: SoftmaxProblem, slopes: np.ndarray) -> np.ndarray:
    """The coefficients of columns, such as dates, whose rounding outweighs the others' slopes."""
    sizes = abs(problem.table(slopes)[:, :-1]).max(axis=0)
    columns = np.argsort(-sizes)[: _MOST_HEAVY // problem.classes]
    columns = np.sort(columns[sizes[columns] > _HEAVY * typical(sizes)])
    return (problem.features * np.arange(problem.classes)[:, None] + columns).ravel()


def _newton_budget(problem: SoftmaxProblem, point: Point) -> float:
    """The iterations of L-BFGS that cost as much as finishing by Newton's method would."""
    size, (rows, row) = problem.size, problem.rows.shape
    if problem.penalty.l1:
        size = min(size, int(1.2 * np.count_nonzero(point.v)) + 64)
    if size > local_model.MOST_COLUMNS:
        return math.inf
    row = min(row, _SPARSE_ROW) if problem.rows.sparse else row
    iteration = 4 * rows * (row + 16) * problem.classes + _ITERATION_OVERHEAD
    return _NEWTON_STEPS * (rows + size) * size * (size + 100) // iteration


def _lbfgs(judge: SoftmaxCertifier, passes: Problem, point: Point) -> Task[Point]:
    """The first point is one of `passes`, which may be quick. The last is precise."""
    problem = judge.problem
    problem.trace.method, l2 = "l-bfgs", problem.penalty.l2
    memory = min(_MEMORY, 3 + _MOST_REMEMBERED_ENTRIES // (2 * problem.size))
    pairs: deque[Pair] = deque(maxlen=memory)
    due = idle = restarts = 0
    exact, blocks, strictness, least = False, suits_blocks(problem), 0.7, math.inf
    for iteration in count():
        if iteration >= (budget := _newton_budget(problem, point)):
            break
        if iteration >= due:  # the curvature settles as the scores do
            due = 2 * iteration + 4
            if blocks:
                inverse: Inverse = np.copy  # lets go of the old blocks first
                inverse = yield from block_inverse(problem, point.v, exact)
            else:
                scale = yield from diagonal_inverse(problem, point.v, exact)
        slopes = problem.steepest(point)
        if blocks:
            direction = problem.balanced(-two_loops(slopes, inverse, pairs))
        else:
            direction = problem.balanced(diagonal_direction(problem, point, slopes, scale, pairs))
        allowed, expected = judge.allowed(point), -float(slopes @ direction) / 2
        # With L2, the gradient alone nearly is a proof. Without, a proof is Newton's to give.
        unaided = l2 or (problem.penalty.l1 and budget == math.inf)
        heavy = _heavy(problem, slopes) if expected <= allowed / 100 else np.empty(0, int)
        pull = judge.pull(point)
        pull[heavy] -= slopes[heavy]
        gap = max(judge.gap(point, pull), expected) if unaided else expected
        if gap <= strictness * allowed:
            if not l2 and budget < math.inf:
                break
            if passes is not problem:
                passes, point = problem, (yield from problem.at(point.v))
            yield Claim(point, heavy)
            strictness = min(strictness, gap / allowed if allowed else 0) / 10
        found = yield from search(passes, point, direction, keep_signs=bool(problem.penalty.l1))
        before, point = point, found[0] if found else point
        pairs.append((point.v - before.v, point.gradient - before.gradient))
        yield Reached(problem.to_w(point.v), [point.value])
        fell = before.value - point.value > allowed / 10
        if fell or gap < least / 2:
            least, idle, restarts = min(least, gap), 0, 0 if fell else restarts
        if not found or (idle := idle + 1) > max(_PATIENCE, iteration // 8):
            if passes is not problem:
                passes, point, idle = problem, (yield from problem.at(point.v)), 0
                continue
            if budget < math.inf or (restarts := restarts + 1) > _MOST_RESTARTS:
                break
            # A row with a huge entry may rule the curvature, and yet not be drawn.
            exact, due, idle = True, 0, 0
            pairs.clear()
    return point if passes is problem else (yield from problem.at(point.v))


def _newton(judge: SoftmaxCertifier, point: Point) -> Task[Point]:
    problem = judge.problem
    problem.trace.method, idle, least = "newton", 0, math.inf
    while idle < _MOST_IDLE_STEPS:
        coefs = local_model.working_columns(problem, point)
        model = yield from softmax_model(problem, point.v, coefs)
        problem.require_finite(model.hessian)
        step, gap = _proposal(model, point)
        allowed = judge.allowed(point)
        # One more step costs a pass, and a proof that fails costs several.
        found = yield from search(problem, point, problem.balanced(step))
        before, point = point, found[0] if found else point
        yield Reached(problem.to_w(point.v), [point.value])
        if gap <= allowed or (gap <= 1e3 * allowed and _proposal(model, point)[1] <= allowed / 10):
            yield Claim(point, coefs, model)
        if not found:
            break
        idle = 0 if before.value - point.value > allowed / 100 or gap < least / 2 else idle + 1
        least = min(least, gap)
    return point


def _proposal(model: SoftmaxModel, point: Point) -> tuple[np.ndarray, float]:
    """Newton's step, and the decrease that it expects."""
    step = model.step(point.v, point.gradient)
    rise = float(point.gradient @ step) + model.problem.l1_rise(point.v, point.v + step)
    return step, -rise - model.stiffness(step) / 2

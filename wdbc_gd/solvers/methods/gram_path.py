"""The lasso's path on tall dense rows, or a small lasso, from one Gram matrix.

A parabola is its own quadratic model, so coordinate descent on the matrix's root solves a stretch
of alphas without the rows. One pass for them all then gives each point what its proof needs.
"""

from collections import deque
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from scipy.linalg import lapack

from wdbc_kernels.backend import Block
from wdbc_kernels.coordinates import Coordinates
from wdbc_kernels.losses.loss import Loss

from ..certificate import Certifier, Claim
from ..local_model import MOST_COLUMNS, hessian_on
from ..penalty import Penalty
from ..problem import Point, Problem
from ..requests import Fold, Reached, Task
from ..row_duals import EPSILON
from ..sampling import hessian_is_cheap, hessian_passes
from .stretches import next_aims
from .working_set import NO_COLUMNS

_PASSES_AN_ALPHA = 4  # that other methods take, at the least


@dataclass
class _Model:
    """With the intercept solved for, and the points that wait for their own solves."""

    root: np.ndarray  # a row for each column; times its transpose, the Hessian
    means: np.ndarray
    curvature: float
    ready: deque[tuple[Penalty, Point]] = field(default_factory=deque)


def suits_gram_path(problem: Problem) -> bool:
    saved = _PASSES_AN_ALPHA * len(problem.ahead)
    pays = hessian_is_cheap(problem) or hessian_passes(problem) <= saved
    return problem.columns <= MOST_COLUMNS and (pays or bool(problem.last_stretch))


def gram_path(judge: Certifier, kernels: Coordinates, v: np.ndarray) -> Task[np.ndarray]:
    """Returns the v from which another method is to go on, if its point is not proved."""
    problem = judge.problem
    if not problem.last_stretch:
        problem.last_stretch.append(_model_of(problem, (yield from hessian_on(problem, v, None))))
    if (model := problem.last_stretch[0]) is None:
        return v
    if not model.ready or model.ready[0][0] != problem.penalty:
        model.ready = deque((yield from _stretch(model, judge, kernels, v)))
    if not model.ready:
        return v
    _, point = model.ready.popleft()
    problem.trace.method = "coordinate descent"
    yield Reached(point.w, [point.value])
    yield Claim(point, NO_COLUMNS, w=point.w)
    return point.v


def _model_of(problem: Problem, hessian: np.ndarray) -> _Model | None:
    """None if it overflows, or rounding has left it with no root."""
    d = problem.columns
    curvature = float(hessian[-1, -1]) if problem.intercept else 1.0
    means = hessian[-1, :d] / curvature if problem.intercept else np.zeros(d)
    matrix = hessian[:d, :d] - np.outer(curvature * means, means)
    lengths = np.sqrt(np.maximum(matrix.diagonal(), 0))
    scale = np.where(lengths > 0, 1 / lengths, 0)
    matrix *= scale
    matrix *= scale[:, None]
    matrix.flat[:: d + 1] = 1 + 8 * d * EPSILON  # so that dependent columns have a root too
    upper, failed = lapack.dpotrf(matrix.T, overwrite_a=True)
    upper *= lengths
    return None if failed or not np.isfinite(upper.sum()) else _Model(upper.T, means, curvature)


def _stretch(
    model: _Model, judge: Certifier, kernels: Coordinates, v: np.ndarray
) -> Task[list[tuple[Penalty, Point]]]:
    problem, d = judge.problem, judge.problem.columns
    penalties, aims = next_aims(judge)
    start = yield from problem.start_at(v)
    level = start.gradient[-1] * problem.intercept
    slopes = start.gradient[:d] - problem.penalty.l2 * start.v[:d] - level * model.means
    blur = 8 * EPSILON * np.sqrt(start.value) * max(model.root.max(), -model.root.min())
    aims[:, 2] = np.maximum(aims[:, 2], blur)
    coefs = np.tile(start.v[:d], (len(aims), 1))
    kernels.dense_minima(model.root, slopes, aims, coefs)

    shifts = level / model.curvature + (coefs - start.v[:d]) @ model.means
    V = np.column_stack([coefs, start.v[-1] - shifts])[:, : problem.size]
    W = np.array([problem.to_w(each) for each in V])
    sums = (yield Fold(problem.rows, partial(_sums, problem.loss, W))) / problem.rows.total_weight
    if not np.isfinite(sums.sum()):
        return []
    points = []
    for penalty, v, w, own in zip(penalties, V, W, sums, strict=True):
        gradient = problem.centred(own[:-1])
        gradient[:d] += penalty.l2 * v[:d]
        points.append((penalty, Point(v, float(own[-1]) + penalty(v[:d]), gradient, w)))
    return points


def _sums(loss: Loss, W: np.ndarray, block: Block) -> np.ndarray:
    return block.sums(loss, [block] * len(W), W)

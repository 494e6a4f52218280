"""Rotate the columns onto axes of their own, and solve there. An L2 penalty does not notice.

More columns than rows become as many as the rows. Columns that nearly agree become their sum and
their difference, whose Hessian is well conditioned. The price is a dense copy of X. Under a
penalty with kinks, only the columns that it leaves free can turn.
"""

from typing import Any

import numpy as np
from scipy import linalg

from wdbc_kernels.losses.terms import loss_terms
from wdbc_kernels.shifted import with_offset

from ...rows.memory import MemoryRows
from ..certificate import RESOLVED, Certifier, Claim
from ..duals import EPSILON, ROUNDED
from ..penalties import ColumnPenalty, ElasticNet, Penalty
from ..problem import Point, Problem
from ..requests import Reached, Task
from ..subsample import typical

_OUTLYING = 100  # times a typical row's largest entry


def on_principal_axes(certifier: Certifier, v: np.ndarray, solver: Any) -> Task[np.ndarray]:
    problem = certifier.problem
    block = next(problem.sample(problem.rows.shape[0]).blocks())
    X, y, weights = block.to_host()
    offset = block.host_offset()
    if weights is not None:
        kept = np.flatnonzero(weights)
        X, y, weights, offset = (
            X[kept],
            y[kept],
            weights[kept],
            None if offset is None else offset[kept],
        )
    used = np.unique(X.indices) if block.sparse else np.flatnonzero(X.any(axis=0))
    used = used if problem.penalty.smooth else np.arange(problem.columns)
    X = np.asarray(X[:, used].toarray() if block.sparse else X[:, used], np.float64)
    problem.require_finite(X)
    point, center = (yield from problem.at(v)), problem.center[used]
    sizes = abs(X - center).max(axis=1, initial=0)
    shaping = np.ones(len(X), bool)
    for _ in range(2):
        if problem.penalty.smooth:
            axes, rotated, penalty = _by_ridge(ridge := problem.ridge[used], X, center, shaping)
            coef = point.v[used] * np.where(ridge, ridge / np.max(penalty.ridge), 1) @ axes
        else:
            penalty = problem.penalty
            axes, rotated, coef = _off_free_columns(penalty, X, center, shaping, point.v[used])
        rows = MemoryRows(with_offset(block.backend.place(rotated, y, weights), offset), weights)
        point = yield from _solve_rotated(problem, penalty, rows, used, axes, coef, point, solver)
        # A huge entry hides how well its column agrees with others. Its row may now be flat.
        slopes = loss_terms(problem.loss, X @ point.w[used] + point.w[-1], y)[1]
        shaping = (slopes != 0) | (sizes <= _OUTLYING * typical(sizes))
        if shaping.all() or np.count_nonzero(shaping) < len(used):
            break
    return point.v


def _solve_rotated(
    problem: Problem,
    penalty: Penalty,
    rows: MemoryRows,
    used: np.ndarray,
    axes: np.ndarray,
    coef: np.ndarray,
    start: Point,
    solver: Any,
) -> Task[Point]:
    """Claims the result. If that is refused, returns the lower of it and the start."""
    problem.count_passes(1)
    inner = Problem(rows, problem.loss, problem.intercept, penalty, problem.trace)
    _ = inner.subsample.spreads  # of the entries as they are
    # The rotated entries carry the rounding of the columns that they came from. But an axis that
    # mixes a large column with a small one must not excuse the small one's correlation as rounding.
    magnitudes = problem.subsample.magnitudes[used]
    sizes = np.maximum(RESOLVED * inner.subsample.magnitudes, magnitudes @ abs(axes))
    finest = (magnitudes / abs(axes.T)).min(axis=1, initial=np.inf)
    inner.subsample.magnitudes = np.minimum(sizes, RESOLVED * finest)
    found = yield from solver.solve(inner, np.append(coef, start.v[-1] * problem.intercept))
    v = np.zeros(problem.size)
    v[used], v[problem.columns :] = axes @ found.coef, found.intercept
    point, bound = (yield from problem.at(v)), None
    if found.gap is not None:
        lost = point.value - found.objective - 8 * EPSILON * abs(point.value)
        bound = found.gap * abs(found.objective) + max(lost, 0.0)
    ray = np.zeros(problem.columns)
    if found.stop == "separable" and solver.certifier.ray is not None:
        ray[used] = axes @ solver.certifier.ray
    yield Reached(problem.to_w(v), [])
    yield Claim(point, bound=bound, ray=ray)
    if start.value < point.value:  # the way back lost too many digits
        yield Reached(start.w, [])
        return start
    return point


def _by_ridge(
    ridge: np.ndarray, X: np.ndarray, center: np.ndarray, shaping: np.ndarray
) -> tuple[np.ndarray, np.ndarray, Penalty]:
    """Penalised columns turn in units that even out their ridges, and free ones apart from them."""
    if (top := ridge.max(initial=0)) == ridge.min(initial=top):
        return *_rotation(X, center, shaping), ElasticNet(ridge=top)
    found, scales = [], np.sqrt(top / np.where(ridge, ridge, top))
    for part in filter(len, (np.flatnonzero(ridge), np.flatnonzero(ridge == 0))):
        own, rotated = _rotation(X[:, part] * scales[part], center[part] * scales[part], shaping)
        axes = np.zeros((len(ridge), own.shape[1]))
        axes[part] = own * scales[part, None]
        found.append((axes, rotated, np.full(own.shape[1], top * (ridge[part[0]] > 0))))
    axes, rotated, ridges = map(np.hstack, zip(*found, strict=True))
    return axes, rotated, ColumnPenalty(0 * ridges, ridges, ridges - np.inf, ridges + np.inf)


def _off_free_columns(
    penalty: Penalty, X: np.ndarray, center: np.ndarray, shaping: np.ndarray, coef: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The others lose what the free ones explain, and keep their coefficients. Also gives those."""
    far = np.full(len(coef), 1e300)
    is_unbounded = (penalty.project(far) == far) & (penalty.project(-far) == -far)
    if not len(free := penalty.free[is_unbounded[penalty.free]]):
        return np.eye(len(coef)), X - center, coef
    own, turned = _rotation(X[:, free], center[free], shaping)
    rotated, axes, coef = X - center, np.eye(len(coef)), coef.copy()
    sizes = np.linalg.norm(turned[shaping], axis=0) + 1e-300
    shares = linalg.lstsq(turned[shaping] / sizes, rotated[shaping])[0] / sizes[:, None]
    shares[:, free], kept = 0, free[: own.shape[1]]
    rotated -= turned @ shares
    axes[free], rotated[:, free], on_axes = -own @ shares, 0, coef[free] @ own + shares @ coef
    axes[np.ix_(free, kept)], rotated[:, kept], coef[free] = own, turned, 0
    coef[kept] = on_axes
    return axes, rotated, coef


def _rotation(
    X: np.ndarray, center: np.ndarray, shaping: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Orthonormal axes, and the centred X on them. There is none for what is only rounding.

    Only the `shaping` rows choose the axes, and they must span all the rows.
    """
    centred = X - center
    some = centred if shaping.all() else centred[shaping]
    order = np.argsort(-abs(some).max(axis=0))  # largest first, or QR would blur the small ones
    axes = np.empty((X.shape[1], min(X.shape)))
    if X.shape[1]:
        axes[order] = linalg.qr(some.T[order], mode="economic", pivoting=True)[0]
    rotated = centred @ axes
    kept = (abs(rotated) > ROUNDED * (abs(X) + abs(center)) @ abs(axes)).any(axis=0)
    if not kept.any():
        return np.zeros((X.shape[1], 1)), np.zeros((len(X), 1))
    return axes[:, kept], np.ascontiguousarray(rotated[:, kept])

"""The Hessian as a dense matrix, on all the coefficients or on those that matter at a point."""

import operator
from functools import partial, reduce
from typing import Any

import numpy as np

from wdbc_kernels.backend import Block
from wdbc_kernels.coordinates import coordinates_of
from wdbc_kernels.defaults import class_scores, runs_of
from wdbc_kernels.losses.loss import Loss
from wdbc_kernels.losses.softmax import complements
from wdbc_kernels.residence import beside, on_host
from wdbc_kernels.selector import array_module

from ..costs import MOST_HESSIAN_SIDE
from ..problem import Point, Problem
from ..reformulate.surrogates import curved_probabilities
from ..requests import Reduce, Task
from .quadratic import compiled_step, newton_step, proximal_step

_LEAST_NEWCOMERS, _LEAST_SPARSE_NEWCOMERS = 32, 256
_FEW_COEFS = 128  # below it, choosing among them costs more than it saves


class Hessian:
    def __init__(self, problem: Problem, entries: np.ndarray | slice, matrix: np.ndarray) -> None:
        self.problem, self.entries, self.matrix = problem, entries, matrix
        self.diagonal = matrix.diagonal()

    @classmethod
    def measure(cls, problem: Problem, v: np.ndarray, coefs: np.ndarray | None) -> Task["Hessian"]:
        matrix = yield from loss_hessian(problem, v, coefs)
        entries = slice(None) if coefs is None else problem.with_intercepts(coefs)
        matrix.ravel()[:: len(matrix) + 1] += problem.ridge[entries]
        return cls(problem, entries, matrix)

    def step(
        self, v: np.ndarray, gradient: np.ndarray, forcing: float
    ) -> Task[tuple[np.ndarray, float]]:
        yield from ()  # it needs no pass
        problem, entries, penalty = self.problem, self.entries, self.problem.penalty
        if penalty.smooth and len(self.matrix) == len(v) and isinstance(v, np.ndarray):
            step = newton_step(self.matrix, gradient, v)
            return step, max(-float(gradient.dot(step)), 0.0)
        step = array_module(v).zeros(len(v))
        if not len(self.matrix):
            return step, 0.0
        if penalty.smooth:  # along a flat direction, a product with the matrix is all rounding
            entries = entries if isinstance(entries, slice) else beside(v, entries)
            slopes, start = on_host(np.stack([gradient[entries], v[entries]]))
            step[entries] = beside(v, own := newton_step(self.matrix, slopes, start))
            return step, max(-float(slopes @ own), 0.0)
        count = len(self.matrix) - (problem.size - problem.n_coef)
        penalty = penalty if isinstance(entries, slice) else penalty.restrict(entries[:count])
        model = self.matrix, gradient[entries], v[entries], penalty, count
        kernels = problem.block and coordinates_of(problem.block.backend)
        found = compiled_step(kernels, *model)
        step[entries] = own = proximal_step(*model) if found is None else found
        return step, max(float(own @ self.matrix @ own), 0.0)

    def updated(self, step: np.ndarray, change: np.ndarray) -> "Hessian | None":
        """By BFGS."""
        if not isinstance(self.entries, slice):
            return None
        expected = self.matrix @ step
        met, modelled = change @ step, expected @ step
        if not met > 1e-8 * modelled > 0:
            return None
        added = np.array([change, expected]).T @ np.array([change / met, -expected / modelled])
        return Hessian(self.problem, self.entries, self.matrix + added)


def working_set(problem: Problem, point: Point, count: int) -> np.ndarray:
    """So many coefficients: those in use, those that most want to be, and those that nearly do."""
    coefs, count = slice(problem.n_coef), min(count, problem.n_coef)
    ranks = problem.penalty.zeroing(point.gradient[coefs])
    if problem.penalty.bounded:  # where only a bound holds a coefficient, any slope frees it
        ranks = np.where(np.isinf(ranks), 1e100 * abs(problem.steepest(point)[coefs]), ranks)
    ranks[(point.v[coefs] != 0) | ~problem.at_kinks(point.v)] = np.inf
    chosen = np.argpartition(ranks, -count)[-count:]
    least = max(ranks[chosen].min(), min(ranks[chosen].max(), 1e-300))
    if problem.penalty.separable:
        return np.sort(chosen[ranks[chosen] >= least])
    return np.flatnonzero(ranks >= least)  # a group's entries rank alike, and come in together


def in_use(problem: Problem, v: np.ndarray) -> int:
    return int(np.count_nonzero((v[: problem.n_coef] != 0) | ~problem.at_kinks(v)))


def hessian_coefs(problem: Problem, point: Point) -> np.ndarray | None:
    """Those that a dense Hessian needs at this point. None is all."""
    if problem.penalty.smooth or problem.n_coef <= _FEW_COEFS:
        return None
    used = in_use(problem, point.v)
    least = _LEAST_SPARSE_NEWCOMERS if problem.rows.sparse else _LEAST_NEWCOMERS
    count = min(used + max(used // 2, least), MOST_HESSIAN_SIDE)
    is_most = count >= 0.8 * problem.n_coef and problem.n_coef <= MOST_HESSIAN_SIDE
    return None if is_most else working_set(problem, point, count)


def loss_hessian(problem: Problem, v: np.ndarray, coefs: np.ndarray | None) -> Task[np.ndarray]:
    """Of the mean loss, on these coefficients (None is all) and the intercepts."""
    w, center = problem.to_w(v), problem.center
    if problem.outputs > 1:
        coefs = np.arange(problem.n_coef) if coefs is None else coefs
    function = _between_classes if problem.outputs > 1 else _on_columns
    matrix = yield Reduce(problem.rows, partial(function, problem.loss, w, center, coefs))
    size = len(matrix) - problem.outputs * (not problem.intercept)
    return np.divide(matrix[:size, :size], problem.rows.total_weight, order="C")


def _on_columns(
    loss: Loss, w: np.ndarray, center: np.ndarray, columns: Any, block: Block
) -> np.ndarray:
    if columns is None:
        return block.hessian(loss, w, center)
    if not len(columns):
        return np.full((1, 1), float(block.curvatures(loss, w).sum()))
    is_small = block.sparse or block.shape[0] <= 8 * len(columns)
    runs = [block] if is_small else runs_of(block, len(columns), 8 * len(columns))
    terms = (
        run.take_columns(columns).sandwich(run.curvatures(loss, w), center[columns]) for run in runs
    )
    return reduce(operator.iadd, terms)


def _between_classes(
    loss: Loss, W: np.ndarray, center: np.ndarray, coefs: Any, block: Block
) -> np.ndarray:
    """Between classes it is −p · p′ · x xᵀ, one product. Within one it is p · (1 − p) · x xᵀ."""
    xp, d = block.backend.array_module, len(center)
    if not len(coefs):
        return _between_intercepts(loss, W, block)
    classes, columns = np.r_[coefs // d, : len(W)], np.r_[coefs % d, [d] * len(W)].astype(int)
    used, places = np.unique(columns, return_inverse=True)
    picks = np.eye(len(used))  # as rows of W, they give the centred columns and then 1
    picks[:-1, -1] = -center[used[:-1]]
    members = {
        each: np.flatnonzero(classes == each) for each in np.unique(classes[: len(coefs)]).tolist()
    }
    within = {each: xp.zeros((len(own),) * 2) for each, own in members.items()}
    total, of_intercepts = xp.zeros((len(classes),) * 2), xp.zeros(len(W))
    classes_there, places_there = xp.asarray(classes), xp.asarray(places)
    for run in runs_of(block, len(classes) + len(W)):
        p, weights = curved_probabilities(loss, class_scores(run, W)), run.local_targets()[1]
        lines = run.take_columns(used[:-1]).matmat(picks)
        if weights is not None:
            lines, p = lines * np.sqrt(weights.astype(np.float64)), np.where(weights, p, 0)
        roots = np.sqrt(p * complements(p))
        of_intercepts += roots**2 @ lines[-1] ** 2
        for each, own in members.items():
            scaled = lines[xp.asarray(places[own])] * roots[each]
            within[each] += scaled @ scaled.T
        scaled = lines[places_there] * p[classes_there]
        total -= scaled @ scaled.T
    total.reshape(-1)[:: len(total) + 1][len(coefs) :] = of_intercepts
    for each, own in members.items():
        total[xp.asarray(own)[:, None], xp.asarray(own)] = within[each]
    return on_host(total)


def _between_intercepts(loss: Loss, W: np.ndarray, block: Block) -> np.ndarray:
    """The rows of that Hessian add up to 0, which gives its diagonal with all its digits."""
    total = block.backend.array_module.zeros((len(W), len(W)))
    for run in runs_of(block, len(W), least=1024):
        p, weights = curved_probabilities(loss, class_scores(run, W)), run.local_targets()[1]
        p = p if weights is None else np.where(weights, p * np.sqrt(weights.astype(np.float64)), 0)
        total -= p @ p.T
    np.fill_diagonal(hessian := on_host(total), 0)
    np.fill_diagonal(hessian, -hessian.sum(axis=1))
    return hessian

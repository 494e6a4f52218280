"""The strengths of penalty that are worth trying."""

import math
from functools import partial

import numpy as np
from scipy import optimize

from wdbc_kernels.backend import Block
from wdbc_kernels.losses.loss import Loss
from wdbc_kernels.losses.terms import loss_terms

from .problem import Problem
from .requests import Fold, Task
from .softmax import SoftmaxProblem
from .surrogates import PARABOLAS, half_square_of_score

_L1_COUNT = 30
_MOST_L2_COUNT = 60
_ABOVE_CURVATURES, _BELOW_CURVATURES = 100, 1e-5
_CONSTANT = 1e-12  # of a column's mean square about the centre: a variance that is rounding


def l1_grid(top: float, shape: tuple[int, int], count: int | None) -> np.ndarray:
    # A little above, so that rounding lets in no coefficient.
    shares = np.geomspace(1, 1e-2 if shape[1] > shape[0] else 1e-3, count or _L1_COUNT)
    return (top * (1 + 1e-9) or 1.0) * shares


def l2_grid(problem: Problem, count: int | None) -> Task[np.ndarray]:
    """From well above the largest curvature of a column to well below the least."""
    d = problem.rows.shape[1]
    plain = Problem(problem.rows, half_square_of_score, True, problem.penalty, problem.trace)
    squares = yield from plain.mean_squares(plain.center)
    _, means = yield from plain.mean_loss(np.append(np.zeros(d), 1.0))
    variances = squares - (means[:-1] - plain.center) ** 2
    variances = variances[variances > _CONSTANT * squares]
    low, high = (variances.min(), variances.max()) if len(variances) else (1.0, 1.0)
    curvature = problem.usual_curvature()
    low, high = curvature * low * _BELOW_CURVATURES, curvature * high * _ABOVE_CURVATURES
    return np.geomspace(high, low, count or min(round(2 * math.log10(high / low)), _MOST_L2_COUNT))


def zeroing_l1(problem: Problem) -> Task[float]:
    """The least L1 penalty that zeroes every coefficient: the pull at the best constant score."""
    d = problem.rows.shape[1]
    w = problem.to_w(np.zeros(problem.size))
    if not problem.intercept:
        _, pull = yield from problem.mean_loss(w)
    elif isinstance(problem, SoftmaxProblem):
        labels, weights = yield from _targets(problem)
        w[:, -1] = np.log(np.bincount(labels.astype(np.intp), weights))
        _, pull = yield from problem.mean_loss(w)
    else:
        if curvature := PARABOLAS.get(problem.loss.formula.digest):  # the mean, with no copy of y
            mean = -(yield from problem.mean_loss(w))[1][-1] / curvature
            below, above = mean - 1e-12 * abs(mean), mean + 1e-12 * abs(mean)
        else:
            below, above = _best_constant(problem, *(yield from _targets(problem)))
        _, pull = yield from problem.mean_loss(np.append(np.zeros(d), below))
        _, other = yield from problem.mean_loss(np.append(np.zeros(d), above))
        if pull[-1] < 0 < other[-1]:  # at a corner, the mix of slopes that leaves the score still
            pull += (other - pull) * (pull[-1] / (pull[-1] - other[-1]))
    problem.require_finite(pull)
    return float(abs(problem.centred(pull)[: problem.columns]).max())


def _targets(problem: Problem) -> Task[tuple[np.ndarray, np.ndarray]]:
    """The distinct targets, and the weight of each."""
    if there := problem.gpu_targets(problem.loss.margin):
        return there
    parts = yield Fold(problem.rows, _distinct_targets)
    return tuple(map(np.concatenate, zip(*parts, strict=True)))  # type: ignore[return-value]


def _distinct_targets(block: Block) -> list[tuple[np.ndarray, np.ndarray]]:
    y, weights = block.host_targets()
    values, codes = np.unique(y, return_inverse=True)
    return [(values.astype(np.float64), np.bincount(codes, weights))]


def _best_constant(problem: Problem, y: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """Two scores that are all but equal, with the best between them."""
    slope = partial(_summed_slope, problem.loss, y, weights)
    middle = problem.middle_score
    for reach in 4.0 ** np.arange(-2, 250):
        if slope(middle - reach) <= 0 <= slope(middle + reach):
            break
    else:
        raise ValueError(f"no constant score minimises loss {problem.loss.name}: give the alphas")
    best = optimize.brentq(
        slope, middle - reach, middle + reach, xtol=1e-13 * reach, maxiter=500, disp=False
    )
    doubt = 4e-13 * reach + 4e-15 * abs(best)
    return best - doubt, best + doubt


def _summed_slope(loss: Loss, y: np.ndarray, weights: np.ndarray, score: float) -> float:
    return float(loss_terms(loss, np.full_like(y, score), y, weights)[1].sum())

"""The estimators' objective and its optimum, by SciPy alone, and data to fit."""

from functools import cache

import numpy as np
from scipy import optimize, sparse
from sklearn.datasets import load_breast_cancer, load_diabetes

import wdbc_gd
from tests import oracle

MARGIN_LOSSES = ("logistic", "exponential", "hinge", "squared_hinge", "perceptron")


@cache
def wdbc():
    X, benign = load_breast_cancer(return_X_y=True)
    return X, 1.0 - 2 * benign


@cache
def diabetes():
    return load_diabetes(return_X_y=True, scaled=False)


def real_data(loss):
    return wdbc() if loss in MARGIN_LOSSES else diabetes()


def noisy_data(loss, rows, columns, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, columns)) + 0.5 * rng.standard_normal((rows, 1))
    y = X @ rng.standard_normal(columns) / np.sqrt(columns) + 0.3 + rng.standard_normal(rows)
    return X, np.sign(y) if loss in MARGIN_LOSSES else y


def estimator(loss, **settings):
    kind = wdbc_gd.LinearClassifier if loss in MARGIN_LOSSES else wdbc_gd.LinearRegressor
    return kind(loss=loss, **settings)


def _penalties(model):
    return model.alpha * model.l1_ratio, model.alpha * (1 - model.l1_ratio)


def objective(model, X, y, weights=None):
    coef, (l1, l2) = np.ravel(model.coef_), _penalties(model)
    values = oracle.TERMS[model.loss](X @ coef + np.ravel(model.intercept_), y)[0]
    return np.average(values, weights=weights) + l1 * abs(coef).sum() + l2 * (coef @ coef) / 2


def gap(model, X, y, weights=None):
    shares = np.full(len(y), 1 / len(y)) if weights is None else weights / weights.sum()
    solve = _linear_program if model.loss in ("hinge", "absolute") else _smooth_optimum
    return objective(model, X, y, weights) / solve(model, oracle.dense(X), y, shares) - 1


def _smooth_optimum(model, X, y, shares):
    """L-BFGS-B from zero on standardised columns, split by sign under an L1 penalty."""
    (l1, l2), d = _penalties(model), X.shape[1]
    X = X - X.mean(axis=0) * model.fit_intercept
    scale = np.sqrt((X**2).mean(axis=0) + l2)
    scale[scale == 0] = 1

    def function(u):
        coef = (u[:d] - u[d:-1]) / scale
        with np.errstate(all="ignore"):
            values, slopes, _ = oracle.TERMS[model.loss](X @ coef + u[-1], y)
        gradient = ((shares * slopes) @ X + l2 * coef) / scale
        value = shares @ values + l2 * (coef @ coef) / 2 + l1 * ((u[:d] + u[d:-1]) / scale).sum()
        return value, np.r_[gradient + l1 / scale, l1 / scale - gradient, shares @ slopes]

    free, fixed = (None, None), (0, 0)
    bounds = [(0, None)] * 2 * d if l1 else [free] * d + [fixed] * d
    bounds.append(free if model.fit_intercept else fixed)
    options = {"ftol": 1e-16, "gtol": 1e-11, "maxcor": 50, "maxiter": 20_000, "maxfun": 40_000}
    start = np.zeros(2 * d + 1)
    return optimize.minimize(function, start, jac=True, bounds=bounds, options=options).fun


def _linear_program(model, X, y, shares):
    """A lower bound: tangents stand in for each w², and lie below it wherever they touch.

    They touch near the model's coefficients, so the bound is tight only if those are optimal.
    """
    (l1, l2), (n, d) = _penalties(model), X.shape
    X = X - X.mean(axis=0) * model.fit_intercept
    scale = np.sqrt((X**2).mean(axis=0))
    scale[scale == 0] = 1
    scores = oracle.with_ones(X / scale)
    scores[:, -1] = model.fit_intercept
    rows, columns = sparse.eye_array(n), sparse.eye_array(d)
    coef = sparse.eye_array(d, d + 1)
    # The variables: scaled w and intercept, each row's loss, each |w|, each w² / 2.
    if model.loss == "hinge":
        blocks, limits = [[-y[:, None] * scores, -rows, None, None]], [-np.ones(n)]
    else:
        blocks, limits = [[sign * scores, -rows, None, None] for sign in (1, -1)], [y, -y]
    for sign in (1, -1):
        blocks.append([sign * coef, None, -columns, None])
        limits.append(np.zeros(d))
    for offset in (-1, -1e-3, 1e-3, 1):
        point = np.ravel(model.coef_) * scale + offset
        blocks.append([coef.multiply(point[:, None]), None, None, -columns])
        limits.append(point**2 / 2)
    costs = np.r_[np.zeros(d + 1), shares, l1 / scale, l2 / scale**2] * n
    bounds = [(None, None)] * (d + 1) + [(0, None)] * (n + 2 * d)
    matrix = sparse.block_array(blocks)
    return optimize.linprog(costs, matrix, np.concatenate(limits), bounds=bounds).fun / n

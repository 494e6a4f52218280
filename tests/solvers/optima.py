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


def _centred(X):
    return (X - X[0]) - (X - X[0]).mean(axis=0)  # a constant column becomes exactly 0


def _smooth_optimum(model, X, y, shares):
    """L-BFGS-B from zero on standardised columns, split by sign under an L1 penalty."""
    (l1, l2), d = _penalties(model), X.shape[1]
    X = _centred(X) if model.fit_intercept else X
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
    u, value, before = np.zeros(2 * d + 1), np.inf, None
    while before is None or value < before * (1 - 1e-12):  # at a bound, it tends to stop early
        found = optimize.minimize(function, u, jac=True, bounds=bounds, options=options)
        u, value, before = found.x, found.fun, value
    return value


def _linear_program(model, X, y, shares):
    """A lower bound: tangents stand in for each w², and lie below it wherever they touch.

    They touch near the model's coefficients w₀, so the bound is tight only if those are optimal.
    """
    (l1, l2), (n, d) = _penalties(model), X.shape
    X = _centred(X) if model.fit_intercept else X
    scale = np.sqrt((X**2).mean(axis=0))
    scale[scale == 0] = 1
    scores = oracle.with_ones(X / scale)
    scores[:, -1] = model.fit_intercept
    rows, columns = sparse.eye_array(n), sparse.eye_array(d)
    coef = sparse.eye_array(d, d + 1)
    # The variables: scaled w and intercept, each row's loss, each |w|, each (w − w₀)² / 2.
    if model.loss == "hinge":
        blocks, limits = [[-y[:, None] * scores, -rows, None, None]], [-np.ones(n)]
    else:
        blocks, limits = [[sign * scores, -rows, None, None] for sign in (1, -1)], [y, -y]
    for sign in (1, -1):
        blocks.append([sign * coef, None, -columns, 0 * columns])
        limits.append(np.zeros(d))
    near = np.ravel(model.coef_)
    for offset in np.outer([-1, 1], np.geomspace(1e-4, 10, 6)).flat if l2 else ():
        blocks.append([coef.multiply(offset / scale[:, None]), None, None, -columns])
        limits.append(offset * near + offset**2 / 2)
    costs = np.r_[l2 * near / scale, 0, shares, l1 / scale, np.full(d, l2)] * n
    bounds = [(None, None)] * (d + 1) + [(0, None)] * (n + 2 * d)
    matrix = sparse.block_array(blocks)
    found = optimize.linprog(costs, matrix, np.concatenate(limits), bounds=bounds)
    return found.fun / n - l2 * (near @ near) / 2

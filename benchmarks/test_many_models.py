"""Many models on one X, against single passes, NumPy and scikit-learn."""

from functools import partial

import numpy as np
import pytest
from sklearn.datasets import load_digits, make_classification
from sklearn.linear_model import LogisticRegression, lasso_path
from threadpoolctl import threadpool_limits

from wdbc_gd import LinearClassifier, LinearRegressor, penalty_path
from wdbc_gd.bench.cases.datasets import correlated
from wdbc_gd.bench.measure.contest import checked, relative_error
from wdbc_gd.bench.problems import FitProblem
from wdbc_kernels import get_backend
from wdbc_kernels.losses import half_squared

from .racing import GAP, gap_function, race, rival_at_its_best

TABLES = {
    "digits": partial(load_digits, return_X_y=True),
    "30 classes": partial(
        make_classification, 2000, 40, n_informative=20, n_classes=30, random_state=0
    ),
}


@pytest.mark.parametrize("models", [4, 10, 50])
def test_pass(benchmark, scale, models):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((round(125_000 * scale), 256))
    Y, W = rng.standard_normal((models, len(X))), rng.standard_normal((models, 257))
    W[:, -1] = 0
    block = get_backend("numba").place(X, Y[0], None)
    ours = partial(block.sums, half_squared, [block.attach(y, None) for y in Y], W)

    def two_products():
        return (W[:, :-1] @ X.T - Y) @ X

    checked("our gradients", relative_error(ours()[:, :-2], two_products()), 1e-12)
    others = {"NumPy": two_products, "one model": partial(block.loss_grad, half_squared, W[0])}
    race(benchmark, ours, others, rounds=15, shape=X.shape)


@pytest.mark.parametrize("table", TABLES)
def test_small_softmax(benchmark, table):
    X, y = TABLES[table]()
    if benchmark.disabled:
        X, y = X[y < 3, :20], y[y < 3]
    problem = FitProblem(table, "softmax", GAP, alpha=1e-3)

    def theirs(solver, iterations):
        settings = {"solver": solver, "max_iter": iterations, "tol": 1e-14}
        model = LogisticRegression(C=1 / (problem.alpha * len(y)), **settings).fit(X, y)
        return model.coef_, model.intercept_

    def ours():
        model = LinearClassifier("softmax", alpha=problem.alpha, tol=GAP, backend="numba").fit(X, y)
        return model.coef_, model.intercept_

    with threadpool_limits(1, "blas"):  # on so little data, more threads slow the rivals down
        optimum = problem.objective(X, y, *theirs("newton-cholesky", 100))
        gap, rivals, notes = gap_function(problem, X, y, optimum), {}, {}
        checked("our fit", gap(*ours()), GAP)
        for solver in ("lbfgs", "newton-cg", "newton-cholesky"):
            fit = partial(theirs, solver)
            rival, note = rival_at_its_best(solver, fit, lambda found: gap(*found), patience=1)
            rivals, notes = rivals | rival, notes | note
        race(benchmark, ours, rivals, rounds=7, shape=X.shape, **notes)


def test_tall_lasso_path(benchmark, scale):
    """Without an intercept, which `lasso_path` does not fit."""
    X, _, y = correlated(round(500_000 * scale), 100)
    alphas = abs(y @ X).max() / len(y) * np.geomspace(1, 1e-3, 30)
    model = LinearRegressor(l1_ratio=1, fit_intercept=False, tol=GAP, backend="numba")

    def ours():
        return penalty_path(model, X, y, alphas=alphas).coef

    def theirs(tol):
        """Given the Gram matrix and spared its checks, it does not copy X."""
        given = {"precompute": X.T @ X, "Xy": y @ X, "check_input": False}
        return lasso_path(X, y, alphas=alphas, tol=tol, max_iter=10**5, **given)[1].T

    def objectives(coef):
        return ((coef @ X.T - y) ** 2).mean(axis=1) / 2 + alphas * abs(coef).sum(axis=1)

    optima = objectives(theirs(1e-13))
    checked("our path", (objectives(ours()) / optima - 1).max(), GAP)
    tols = 10.0 ** -np.arange(2, 14)
    tol = next(tol for tol in tols if (objectives(theirs(tol)) / optima - 1).max() <= GAP)
    race(benchmark, ours, {"scikit-learn": partial(theirs, tol)}, rounds=7, shape=X.shape, tol=tol)

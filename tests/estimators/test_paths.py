"""Many targets and penalty paths, against separate fits."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import linear_model
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import KFold, cross_val_score

from tests.estimators.test_softmax import classes_data
from wdbc_gd import (
    LinearClassifier,
    LinearRegressor,
    LinearRegressorCV,
    least_squares,
    penalty_path,
)
from wdbc_kernels.cpu.dense.block import DenseBlock

pytestmark = pytest.mark.filterwarnings("ignore:.*the best alpha")

ALPHAS = [0.01, 1.0, 0.1, 1e-3]


def targets_data(rows=120, columns=6, targets=3):
    rng = np.random.default_rng(1)
    X = rng.standard_normal((rows, columns)) + 2
    return X, X @ rng.standard_normal((columns, targets)) + 3 * rng.standard_normal((rows, targets))


@pytest.fixture
def calls(monkeypatch):
    """The shapes of the dense blocks that were asked for each operation."""
    seen = {"hessian": [], "sums": [], "target_sums": []}
    for name, shapes in seen.items():
        original = getattr(DenseBlock, name)

        def counted(block, *arguments, original=original, shapes=shapes):
            shapes.append(block.shape)
            return original(block, *arguments)

        monkeypatch.setattr(DenseBlock, name, counted)
    return seen


@pytest.mark.parametrize("shape", [(120, 6), (20, 50), (5000, 30)])
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("count", "order"), [(3, "F"), (21, "F"), (21, "C")])
@pytest.mark.parametrize("backend", ["numpy", "numba"])
def test_many_targets_are_scikit_learns_ridge(shape, store, count, order, backend):
    X, Y = targets_data(*shape, count)
    weights, Y[:, 1] = np.arange(len(X)) % 3, 7
    model = LinearRegressor(alpha=0.1, backend=backend)
    model.fit(store(X), pd.DataFrame(Y) if order == "F" else Y, weights)
    expected = linear_model.Ridge(0.1 * weights.sum()).fit(X, Y, weights)
    np.testing.assert_allclose(model.coef_, expected.coef_, atol=1e-10)
    np.testing.assert_allclose(model.predict(X), expected.predict(X), atol=1e-9)
    assert [each.intercept for each in model.solution_] == model.intercept_.tolist()
    losses = np.average((expected.predict(X) - Y) ** 2, 0, weights) / 2
    optima = losses + 0.05 * (expected.coef_**2).sum(axis=1)
    assert [each.objective for each in model.solution_] == pytest.approx(optima, rel=1e-8)


@pytest.mark.parametrize("intercept", [True, False])
def test_very_many_targets_of_a_frame_far_from_zero(intercept):
    X, Y = targets_data(3000, 2, 40)
    X, Y = pd.DataFrame(X).assign(kind=pd.Categorical(np.arange(3000) % 7)), Y + 1e6
    X = X.rename(columns=str)
    model = LinearRegressor(alpha=1e-3, fit_intercept=intercept, backend="numba").fit(X, Y)
    expected = linear_model.Ridge(3, fit_intercept=intercept, solver="svd")
    expected.fit(pd.get_dummies(X).to_numpy(float), Y)
    np.testing.assert_allclose(model.coef_, expected.coef_, rtol=1e-7, atol=1e-8)
    Y[9, 33] = np.inf
    with pytest.raises(ValueError, match=r"column 33 of y contains inf.*, at index 9"):
        model.fit(X, Y)


def test_very_many_targets_are_scored_on_each_fold():
    X, Y = targets_data(targets=20)
    folds, alphas = list(KFold(3).split(X)), [1.0, 0.01]
    model = LinearRegressorCV(alphas=alphas, cv=folds, scoring="neg_mean_squared_error").fit(X, Y)
    for alpha, found in zip(alphas, model.cv_scores_, strict=True):
        ridge = linear_model.Ridge(alpha * 80)
        expected = cross_val_score(ridge, X, Y, cv=folds, scoring="neg_mean_squared_error")
        np.testing.assert_allclose(found, expected, rtol=1e-8)


@pytest.mark.parametrize("rows", [120, 5000])
def test_many_targets_of_dependent_columns_have_the_least_norm(rows):
    X, Y = targets_data(rows, 30)
    X[:, 1] = 2 * X[:, 0]
    solutions = least_squares(X, Y)
    expected = np.linalg.lstsq(X, Y, rcond=None)[0].T
    np.testing.assert_allclose([each.coef for each in solutions], expected, atol=1e-10)
    assert [each.rank for each in solutions] == [29] * 3


def test_a_few_targets_of_wide_rows_share_their_reads(calls):
    X, Y = targets_data(30, 200)
    model = LinearRegressor(alpha=0.1, backend="numba").fit(X, Y)
    expected = linear_model.Ridge(3, solver="svd").fit(X, Y)
    np.testing.assert_allclose(model.coef_, expected.coef_, rtol=1e-8, atol=1e-10)
    assert 1 <= len(calls["target_sums"]) <= 2


def test_one_gram_matrix_serves_all_targets_and_alphas(calls):
    penalty_path(LinearRegressor(backend="numba"), *targets_data(5000, 30, 20), alphas=ALPHAS)
    assert calls["hessian"] == [(5000, 30)]
    assert len(ALPHAS) <= len(calls["target_sums"]) <= 2 * len(ALPHAS)
    assert not calls["sums"]


def test_one_gram_matrix_serves_the_lasso_of_all_targets(calls):
    X, Y = targets_data(20_000, 40, 5)
    model = LinearRegressor(alpha=0.5, l1_ratio=1, backend="numba").fit(X, Y)
    assert calls["hessian"] == [X.shape]
    expected = linear_model.Lasso(0.5, tol=1e-12, precompute=True).fit(X, Y)
    np.testing.assert_allclose(model.coef_, expected.coef_, atol=1e-7)


def test_classes_in_memory_share_their_passes(calls):
    X, y = classes_data(5000, 30)
    model = LinearClassifier(alpha=0.01, backend="numba", tol=1e-12).fit(X, y)
    assert (5000, 30) in calls["sums"]
    expected = linear_model.LogisticRegression(C=1 / 50, solver="newton-cholesky", tol=1e-12)
    np.testing.assert_allclose(model.coef_[2], expected.fit(X, y == 2).coef_[0], atol=1e-6)


def test_a_path_carries_its_hessian_from_alpha_to_alpha(calls):
    X, y = classes_data(20_000, 40, 2)
    alphas = np.geomspace(0.1, 1e-5, 9)
    path = penalty_path(LinearClassifier(backend="numba", tol=1e-10), X, y, alphas=alphas)
    expected = linear_model.LogisticRegression(C=5, solver="newton-cholesky", tol=1e-12)
    np.testing.assert_allclose(path.coef[-1], expected.fit(X, y).coef_, atol=1e-5)
    assert calls["hessian"].count(X.shape) < len(alphas) / 2


def test_bad_targets_are_explained():
    X, Y = targets_data()
    with pytest.raises(ValueError, match="2 targets, but had 3"):
        LinearRegressor(warm_start=True).fit(X, Y).fit(X, Y[:, :2])
    with pytest.raises(ValueError, match="120 rows, but the shape of y"):
        LinearRegressor().fit(X, Y[1:])
    with pytest.raises(ValueError, match="each must be a label in 0 and 1"):
        LinearClassifier().fit(X, Y)
    Y[5, 1] = np.nan
    with pytest.raises(ValueError, match="column 1 of y contains NaN, at index 5"):
        LinearRegressor().fit(X, Y)


def test_a_lasso_path_is_scikit_learns():
    X, Y = targets_data(30, 80)
    X, y = X - X.mean(axis=0), Y[:, 0] - Y[:, 0].mean()
    path = penalty_path(LinearRegressor(l1_ratio=1, tol=1e-12), X, y + 5, alphas=12)
    alphas, coef, _ = linear_model.lasso_path(X, y, eps=1e-2, alphas=12, tol=1e-13, max_iter=10**5)
    np.testing.assert_allclose(path.alphas, alphas, rtol=1e-8)
    np.testing.assert_allclose(path.coef, coef.T, atol=1e-5)
    np.testing.assert_allclose(path.intercept, 5)


@pytest.mark.parametrize("l1_ratio", [1.0, 0.6])
@pytest.mark.parametrize("kind", ["plain", "weights", "no intercept", "float32", "copies", "csr"])
@pytest.mark.parametrize(
    ("rows", "columns", "method"), [(40, 1500, "working set"), (500, 150, "coordinate descent")]
)
def test_a_lasso_path_meets_the_conditions_of_each_optimum(rows, columns, method, kind, l1_ratio):
    X, Y = targets_data(rows, columns, 1)
    X[:, 5] = 0
    X, y = X * (1 + X[:, :1] / 4), Y[:, 0] + 9
    X = {"float32": X.astype(np.float32), "copies": np.hstack([X, X[:, ::2]])}.get(kind, X)
    weights = np.arange(rows) % 3 if kind == "weights" else np.ones(rows)
    model = LinearRegressor(l1_ratio=l1_ratio, fit_intercept=kind != "no intercept", tol=1e-9)
    stored = sparse.csr_array(X := X * (X > 0)) if kind == "csr" else X
    path = penalty_path(model, stored, y, alphas=40, sample_weight=weights)
    assert sum(found.solver == method for found in path.solutions) >= 36
    for alpha, found in zip(path.alphas, path.solutions, strict=True):
        residuals = X.astype(float) @ found.coef + found.intercept - y
        slopes, l1 = weights * residuals / weights.sum(), alpha * l1_ratio
        pulls, used = slopes @ X + (alpha - l1) * found.coef, found.coef != 0
        assert found.converged
        assert abs(pulls).max() <= l1 * (1 + 1e-4)
        assert pulls[used] == pytest.approx(-l1 * np.sign(found.coef[used]), rel=1e-4)
        assert abs(slopes.sum() if model.fit_intercept else found.intercept) < 1e-6
        penalty = l1 * abs(found.coef).sum() + (alpha - l1) / 2 * found.coef @ found.coef
        assert found.objective == pytest.approx(slopes @ residuals / 2 + penalty, rel=1e-9)


def test_one_gram_matrix_serves_the_lasso_path_of_a_frame():
    X, Y = targets_data(3000, 4, 1)
    frame = pd.DataFrame(X).rename(columns=str).assign(kind=pd.Categorical(X[:, 0].round()))
    path = penalty_path(LinearRegressor(l1_ratio=1, backend="numba"), frame, Y[:, 0], alphas=ALPHAS)
    assert {found.solver for found in path.solutions} == {"coordinate descent"}
    dense = pd.get_dummies(frame).to_numpy(float)
    for alpha, scores in zip(ALPHAS, path.predict(frame), strict=True):
        lasso = linear_model.Lasso(alpha, tol=1e-12, max_iter=10**5).fit(dense, Y[:, 0])
        np.testing.assert_allclose(scores, lasso.predict(dense), atol=1e-6)


def test_a_path_on_wide_rows_takes_repeated_alphas_and_zero():
    X, Y = targets_data(20, 600, 2)
    path = penalty_path(LinearRegressor(l1_ratio=1), X, Y, alphas=[1.0, 0.0, 1.0, 0.5])
    expected = linear_model.Lasso(1.0, tol=1e-12, max_iter=10**5).fit(X, Y).coef_
    np.testing.assert_allclose(path.coef[[0, 2]], [expected] * 2, atol=1e-3)
    np.testing.assert_allclose(X @ path.coef[1].T + path.intercept[1], Y, atol=1e-5)


MODELS = {
    "elastic net": (LinearRegressor(l1_ratio=0.5), targets_data()),
    "huber": (LinearRegressor("huber", l1_ratio=1), (targets_data()[0], targets_data()[1][:, 0])),
    "logistic": (LinearClassifier(l1_ratio=1, class_weight="balanced"), classes_data(150)),
    "softmax": (LinearClassifier("softmax", l1_ratio=0.7), classes_data(150)),
    "no intercept": (LinearClassifier(l1_ratio=1, fit_intercept=False), classes_data(150, 5, 2)),
}


@pytest.mark.parametrize(("model", "data"), MODELS.values(), ids=MODELS)
def test_a_path_is_the_separate_fits(model, data):
    model, weights = clone(model).set_params(tol=1e-12), np.arange(len(data[1])) % 4
    path = penalty_path(model, *data, alphas=ALPHAS, sample_weight=weights)
    assert path.alphas.tolist() == ALPHAS
    assert not hasattr(model, "coef_")
    for alpha, coef, intercept in zip(ALPHAS, path.coef, path.intercept, strict=True):
        alone = clone(model).set_params(alpha=alpha).fit(*data, weights)
        np.testing.assert_allclose(coef, alone.coef_, atol=2e-5, strict=True)
        np.testing.assert_allclose(intercept, alone.intercept_, atol=1e-4)


@pytest.mark.parametrize(("model", "data"), MODELS.values(), ids=MODELS)
def test_an_l1_grid_starts_where_the_first_coefficient_enters(model, data):
    path = penalty_path(model, *data, alphas=3)
    assert not path.coef[0].any()
    assert clone(model).set_params(alpha=0.99 * path.alphas[0]).fit(*data).coef_.any()
    assert path.alphas[-1] == pytest.approx(path.alphas[0] / 1000)


def test_an_l2_grid_runs_from_no_model_to_a_free_one():
    X, Y = targets_data()
    X = np.column_stack([X * [1e3, 1, 1, 1, 1, 1e-2] + 1e6, np.full(len(X), 0.1)])
    path, free = penalty_path(LinearRegressor(), X, Y[:, 0]), least_squares(X, Y, intercept=True)[0]
    variances = X.var(axis=0)
    np.testing.assert_allclose(
        path.alphas[[0, -1]], [100 * variances[0], 1e-5 * variances[5]], 1e-6
    )
    np.testing.assert_allclose(path.coef[-1], free.coef, rtol=1e-4)


def test_a_path_warns_once():
    with pytest.warns(
        ConvergenceWarning, match=r"\d+ of 16 fits stopped short; at alpha"
    ) as caught:
        penalty_path(LinearClassifier(max_iter=1), *classes_data(), alphas=ALPHAS)
    assert [each.filename for each in caught] == [__file__]

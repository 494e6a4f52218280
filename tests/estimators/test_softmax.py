"""The multinomial model, against scikit-learn's and a general-purpose optimiser's."""

import warnings

import numpy as np
import pytest
from scipy import optimize, sparse, special
from sklearn.datasets import load_digits, load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from wdbc_gd import LinearClassifier, LinearRegressor
from wdbc_gd.solvers import auto, costs, plan

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


def classes_data(rows=300, columns=5, classes=4):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, columns))
    noise = rng.gumbel(size=(rows, classes))
    return X, (X @ rng.standard_normal((columns, classes)) * 2 / columns**0.5 + noise).argmax(1)


def objective(model, X, y, alpha, l1_ratio=0.0):
    logs = special.log_softmax(X @ model.coef_.T + model.intercept_, axis=1)
    penalty = l1_ratio * abs(model.coef_).sum() + (1 - l1_ratio) * (model.coef_**2).sum() / 2
    return -logs[np.arange(len(y)), y].mean() + alpha * penalty


def optimum(X, y, alpha, l1_ratio, scales=1.0):
    """For the columns X · scales, by L-BFGS-B on the coefficients' positive and negative parts."""
    k, d, true = y.max() + 1, X.shape[1], np.eye(y.max() + 1)[y]
    l1, l2 = alpha * l1_ratio / scales, alpha * (1 - l1_ratio) / np.square(scales)

    def function(v):
        up, down = v[:-k].reshape(2, k, d)
        logs = special.log_softmax(X @ (up - down).T + v[-k:], axis=1)
        slopes = (np.exp(logs) - true) / len(y)
        pull = slopes.T @ X + l2 * (up - down)
        value = (l1 * (up + down) + l2 * (up - down) ** 2 / 2).sum() - (logs * true).sum() / len(y)
        return value, np.concatenate([(l1 + pull).ravel(), (l1 - pull).ravel(), slopes.sum(0)])

    bounds = [(0, None)] * (2 * k * d) + [(None, None)] * k
    options = {"ftol": 0, "gtol": 1e-11, "maxiter": 5000}
    start = np.zeros(len(bounds))
    return optimize.minimize(function, start, jac=True, bounds=bounds, options=options).fun


def reference(alpha, weight, **settings):
    return LogisticRegression(
        C=1 / (alpha * weight), solver="newton-cholesky", tol=1e-12, **settings
    )


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_it_is_scikit_learns_multinomial_model(backend_name, store):
    X, y = classes_data()
    labels, weights = np.array(list("dcba"))[y], np.arange(len(y)) % 3
    model = LinearClassifier("softmax", alpha=0.01, backend=backend_name, tol=1e-12)
    model.fit(store(X), labels, weights)
    expected = reference(0.01, weights.sum()).fit(X, labels, weights)
    np.testing.assert_allclose(model.coef_, expected.coef_, atol=1e-6)
    np.testing.assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-6)
    assert model.predict(X).tolist() == expected.predict(X).tolist()
    assert model.solution_.coef.shape == (4, 5)
    assert model.solution_.gap <= 1e-12


@pytest.mark.parametrize("intercept", [True, False])
def test_digits_need_few_passes(intercept):
    X, y = load_digits(return_X_y=True)
    model = LinearClassifier("softmax", fit_intercept=intercept).fit(X / 16, y)
    expected = reference(1e-4, len(y), fit_intercept=intercept).fit(X / 16, y)
    assert model.solution_.objective == pytest.approx(objective(expected, X / 16, y, 1e-4), 1e-8)
    assert model.solution_.passes < 45


@pytest.mark.parametrize(("alpha", "l1_ratio"), [(1e-3, 0), (0.02, 1), (0.02, 0.5), (0, 0)])
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("hessians", [True, False])
def test_offsets_and_scales_do_no_harm(alpha, l1_ratio, store, hessians, monkeypatch):
    if not hessians:
        monkeypatch.setattr(costs, "_CHEAP_HESSIAN", 0)
        monkeypatch.setattr(plan, "_MOST_NEWTON_FIRST", 0)
        monkeypatch.setattr(plan, "_MOST_SPARSE_SIDE", 10)
        for module in auto, plan:
            monkeypatch.setattr(module, "MOST_HESSIAN_SIDE", 10)
    X, y = classes_data()
    scales, offsets = np.array([1e6, 1, 0.1, 30, 1]), np.array([1.7e9, 0, 0, 2e5, 0])
    model = LinearClassifier("softmax", alpha=alpha, l1_ratio=l1_ratio)
    model.fit(store(X * scales + offsets), y)
    found = objective(model, X * scales + offsets, y, alpha, l1_ratio)
    assert found == pytest.approx(optimum(X, y, alpha, l1_ratio, scales), rel=2e-8)
    assert model.solution_.gap <= 1e-8


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_a_fill_value_that_agrees_with_the_model_costs_nothing(l1_ratio):
    X, y = classes_data()
    model = LinearClassifier("softmax", alpha=1e-3, l1_ratio=l1_ratio)
    favoured = model.fit(X, y).coef_[:, 0].argmax()
    model.fit(np.vstack([X, [9999999999, 0, 0, 0, 0]]), np.append(y, favoured))
    share = len(y) / (len(y) + 1)
    expected = share * optimum(X, y, 1e-3 / share, l1_ratio)
    assert model.solution_.objective == pytest.approx(expected, rel=2e-8)


@pytest.mark.parametrize(("alpha", "l1_ratio"), [(1e-3, 0), (0.02, 1), (0.02, 0.5), (0, 0)])
@pytest.mark.parametrize("shape", [(300, 5, 4), (1500, 20, 8)])
def test_the_gap_is_a_bound_at_every_iteration(alpha, l1_ratio, shape):
    X, y = classes_data(*shape)
    best = optimum(X, y, alpha, l1_ratio)
    for iterations in (1, 2, 3, 5, 8):
        model = LinearClassifier("softmax", alpha=alpha, l1_ratio=l1_ratio, max_iter=iterations)
        with warnings.catch_warnings(action="ignore"):
            found = objective(model.fit(X, y), X, y, alpha, l1_ratio)
        assert model.solution_.gap >= (found - best) / found - 1e-14
        assert model.solution_.converged == (model.solution_.gap <= 1e-8)


def test_a_sample_of_the_rows_can_complete_the_proof():
    X, y = classes_data(17_000, 30, 6)
    model = LinearClassifier("softmax", alpha=1e-3, tol=1e-4).fit(X, y)
    excess = (
        1 - objective(reference(1e-3, len(y)).fit(X, y), X, y, 1e-3) / model.solution_.objective
    )
    assert 0 < excess <= model.solution_.gap <= 1e-4


def test_l1_on_wide_data_gives_exact_zeros():
    X, y = classes_data(40, 200, 3)
    model = LinearClassifier("softmax", alpha=0.05, l1_ratio=1).fit(X, y)
    assert objective(model, X, y, 0.05, 1) == pytest.approx(optimum(X, y, 0.05, 1), rel=1e-8)
    assert 0 < np.count_nonzero(model.coef_) < 80


def test_a_separable_class_is_reported():
    with pytest.warns(ConvergenceWarning, match="separable in some rows"):
        model = LinearClassifier("softmax", alpha=0).fit(*load_iris(return_X_y=True))
    assert np.isfinite(model.coef_).all()


@pytest.mark.parametrize("kept", [[0, 1, 3], [1, 3]])
def test_a_class_without_weight_is_as_if_it_were_not_there(kept):
    X, y = classes_data()
    rows = np.isin(y, kept)
    model = LinearClassifier("softmax", alpha=0.01, tol=1e-12, warm_start=True)
    expected = np.zeros((len(y), 4))
    expected[:, kept] = reference(0.01, rows.sum()).fit(X[rows], y[rows]).predict_proba(X)
    for _ in ("cold", "warm"):
        np.testing.assert_allclose(
            model.fit(X, y, rows * 1.0).predict_proba(X), expected, atol=1e-6
        )
    assert model.n_iter_ == 1
    assert set(model.fit(X, y, 1.0 * (y == 2)).predict(X)) == {2}


def test_two_classes_give_the_logistic_model():
    X, y = classes_data(classes=2)
    model, expected = LinearClassifier("softmax").fit(X, y), reference(1e-4, len(y)).fit(X, y)
    assert model.coef_.shape == (1, 5)
    np.testing.assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-5)


def test_misuse_is_explained():
    X, y = classes_data()
    with pytest.raises(ValueError, match="softmax needs solver='auto'"):
        LinearClassifier("softmax", solver="sgd").fit(X, y)
    with pytest.raises(ValueError, match="softmax is for classes"):
        LinearRegressor("softmax").fit(X, y)
    assert not hasattr(LinearClassifier("softmax"), "partial_fit")
    X[7, 2] = np.nan
    with pytest.raises(ValueError, match="NaN, in row 7, column 2"):
        LinearClassifier("softmax").fit(X, y)

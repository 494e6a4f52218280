import re

import numpy as np
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Perceptron, SGDRegressor

from tests import oracle

from .optima import diabetes, estimator, gap, noisy_data, objective, wdbc

pytestmark = [
    pytest.mark.filterwarnings("error"),
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]


def weights_of(model):
    return np.append(model.coef_, model.intercept_)


@pytest.mark.parametrize(("loss", "alpha"), [("squared", 0), ("logistic", 0.1), ("hinge", 0)])
def test_a_given_step_is_the_textbooks(backend_name, loss, alpha):
    X, y = noisy_data(loss, 50, 3)
    w, history = np.zeros(4), []
    for _ in range(20):
        w = w - 0.05 * (oracle.loss_grad(loss, X, y, None, w)[1] / 50 + alpha * w * [1, 1, 1, 0])
        history.append(oracle.loss_grad(loss, X, y, None, w)[0] / 50 + alpha * w[:3] @ w[:3] / 2)
    settings = {"solver": "gd", "step": 0.05, "max_iter": 20, "backend": backend_name}
    with pytest.warns(ConvergenceWarning):
        model = estimator(loss, alpha=alpha, **settings).fit(X, y)
    assert weights_of(model) == pytest.approx(w)
    assert model.solution_.history == pytest.approx(history)


@pytest.mark.parametrize("loss", ["logistic", "exponential", "squared_hinge", "squared", "huber"])
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_the_automatic_step_converges_on_any_scale(loss, l1_ratio):
    X, y = noisy_data(loss, 200, 4)
    X = X * [1e-3, 1, 1e3, 1e6] + [0, 1e4, 0, 0]
    model = estimator(loss, solver="gd", alpha=1e-2, l1_ratio=l1_ratio).fit(X, y)
    assert model.solution_.converged
    assert gap(model, X, y) < 1e-7
    assert (np.diff(model.solution_.history) < 1e-9).all()


@pytest.mark.parametrize("loss", ["hinge", "absolute"])
def test_subgradient_descent_gets_near(loss):
    X, y = noisy_data(loss, 200, 4)
    X = X * [1e-3, 1, 1e3, 1e6]
    assert gap(estimator(loss, solver="gd", alpha=1e-2, max_iter=3000).fit(X, y), X, y) < 1e-3


def test_a_tiny_step_is_not_mistaken_for_convergence():
    model = estimator("squared", solver="gd", step=1e-17, max_iter=100).fit(*diabetes())
    assert model.solution_.stop == "max_iter"


def test_descent_resumes_from_a_warm_start():
    X, y = noisy_data("squared", 50, 3)
    settings = {"solver": "gd", "step": 0.01, "warm_start": True}
    twice = estimator("squared", max_iter=10, **settings).fit(X, y).fit(X, y)
    once = estimator("squared", max_iter=20, **settings).fit(X, y)
    assert weights_of(twice) == pytest.approx(weights_of(once))


@pytest.mark.parametrize("solver", ["gd", "sgd"])
def test_too_large_a_step_is_named_with_one_that_works(solver):
    X, y = diabetes()
    with pytest.raises(ValueError, match=r"step=0\.1 is too large") as refusal:
        estimator("squared", solver=solver, step=0.1).fit(X, y)
    safe = float(re.search(r"use step=(\S+)", str(refusal.value))[1])
    model = estimator("squared", solver=solver, step=safe, max_iter=20, random_state=0).fit(X, y)
    assert objective(model, X, y) < (y**2).mean()
    assert safe > 0.1 / np.linalg.eigvalsh(X.T @ X / len(y))[-1]


@pytest.mark.parametrize("solver", ["gd", "sgd"])
def test_a_step_that_ends_worse_than_it_began_warns(solver):
    with pytest.warns(RuntimeWarning, match="step=1 is too large: the objective rose"):
        estimator("logistic", solver=solver, step=1.0, max_iter=5, random_state=0).fit(*wdbc())


def test_step_one_is_the_classic_perceptron(backend_name):
    X, y = noisy_data("perceptron", 40, 3)
    expected = Perceptron(max_iter=4, tol=None, shuffle=False).fit(X, y)
    settings = {"alpha": 0, "step": 1, "shuffle": False, "max_iter": 4, "backend": backend_name}
    model = estimator("perceptron", **settings).fit(X, y)
    assert weights_of(model) == pytest.approx(weights_of(expected))
    assert model.solution_.solver == "sgd"


def test_the_perceptron_stops_once_it_separates():
    X, _ = noisy_data("perceptron", 100, 3)
    y = np.sign(X[:, 0])
    X[:, 0] += y / 4
    model = estimator("perceptron", random_state=0).fit(X * [1e-2, 1, 1e3], y)
    assert model.solution_.converged
    assert model.score(X * [1e-2, 1, 1e3], y) == 1


@pytest.mark.parametrize("average", [False, True])
def test_sgd_matches_scikit_learn_row_by_row(average):
    X, y = noisy_data("squared", 60, 4)
    shared = {"alpha": 0, "shuffle": False, "max_iter": 3, "average": average}
    expected = SGDRegressor(learning_rate="constant", eta0=0.02, tol=None, **shared).fit(X, y)
    model = estimator("half_squared", solver="sgd", step=0.02, **shared).fit(X, y)
    assert weights_of(model) == pytest.approx(weights_of(expected))


@pytest.mark.parametrize(("schedule", "power"), [("inverse_sqrt", 0.5), ("inverse", 1)])
def test_schedules_and_one_weighted_batch_of_everything(schedule, power):
    X, y = noisy_data("squared", 30, 2)
    weights, w = np.arange(30.0), np.zeros(3)
    for update in range(8):
        gradient = oracle.loss_grad("squared", X, y, weights, w)[1] / weights.sum()
        w = w - 0.1 / (1 + update / 100) ** power * (gradient + 0.3 * w * [1, 1, 0])
    settings = {"alpha": 0.3, "step": 0.1, "schedule": schedule, "max_iter": 8, "batch_size": 30}
    for solver in ("gd", "sgd"):
        model = estimator("squared", solver=solver, **settings).fit(X, y, weights)
        assert weights_of(model) == pytest.approx(w)


@pytest.mark.parametrize("loss", ["logistic", "hinge", "exponential", "squared", "absolute"])
@pytest.mark.parametrize("batch_size", [1, 16])
def test_automatic_sgd_gets_near_on_any_scale(loss, batch_size):
    X, y = noisy_data(loss, 500, 4)
    X = np.column_stack([X * [1e-3, 1, 1e3, 1e6] + 1e4, np.arange(500) == 7])
    model = estimator(loss, solver="sgd", alpha=1e-4, batch_size=batch_size, random_state=0)
    assert gap(model.fit(X, y), X, y) < 0.02


def test_automatic_sgd_on_sparse_rows():
    X, y = noisy_data("logistic", 500, 10)
    X = sparse.csr_array(X * (X > 0.5))
    assert gap(estimator("logistic", solver="sgd", random_state=0).fit(X, y), X, y) < 0.02


def test_the_seed_fixes_the_shuffle():
    first, again, other = (
        estimator("logistic", solver="sgd", max_iter=2, random_state=seed).fit(*wdbc()).coef_
        for seed in (1, 1, 2)
    )
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_partial_fits_add_up_to_an_epoch():
    X, y = noisy_data("logistic", 90, 3)
    settings = {"step": 0.1, "schedule": "inverse", "shuffle": False, "average": True}
    whole = estimator("logistic", solver="sgd", max_iter=1, **settings).fit(X, y)
    parts = estimator("logistic", **settings)
    for rows in np.split(np.arange(90), [1, 40]):
        parts.partial_fit(X[rows], y[rows], classes=[-1, 1])
    assert weights_of(parts) == pytest.approx(weights_of(whole))


@pytest.mark.parametrize("loss", ["logistic", "squared"])
@pytest.mark.parametrize("size", [1, 50])
def test_automatic_partial_fits_learn_the_scales_as_they_go(loss, size):
    X, y = noisy_data(loss, 1500, 3)
    X = X * [1e-2, 1, 1e4] + 100
    model, classes = estimator(loss, random_state=0), {"classes": [-1, 1]} if "log" in loss else {}
    for start in range(0, len(y), size):
        model.partial_fit(X[start : start + size], y[start : start + size], **classes)
    assert gap(model, X, y) < 0.3

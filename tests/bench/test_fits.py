import numpy as np
import pytest
from scipy import optimize
from sklearn import linear_model, svm

from wdbc_gd.bench import problems
from wdbc_gd.bench.cases import datasets
from wdbc_gd.bench.cases.fits import FitCase
from wdbc_gd.bench.measure.contest import Field, WrongResultError
from wdbc_gd.bench.measure.effort import Attempt, fewest_iterations

ROWS = 400
C = 1 / (1e-4 * ROWS)
TIGHT = {"tol": 1e-12, "max_iter": 100_000}


@pytest.mark.parametrize(
    ("problem", "estimator"),
    [
        (problems.LEAST_SQUARES, linear_model.LinearRegression(fit_intercept=False)),
        (problems.RIDGE, linear_model.Ridge(1e-2 * ROWS)),
        (problems.LASSO, linear_model.Lasso(1e-2, **TIGHT)),
        (problems.ELASTIC_NET, linear_model.ElasticNet(1e-2, l1_ratio=0.5, **TIGHT)),
        (problems.ABSOLUTE, linear_model.QuantileRegressor(alpha=0)),
        (problems.LOGISTIC, linear_model.LogisticRegression(C=C, solver="newton-cg", **TIGHT)),
        (problems.SQUARED_HINGE, svm.LinearSVC(C=C, fit_intercept=False, dual=False, **TIGHT)),
    ],
    ids=lambda each: getattr(each, "name", ""),
)
def test_optima_are_those_of_scikit_learn(problem, estimator):
    X, labels, targets = datasets.correlated(ROWS, 12)
    y = labels if problem.classifies else targets
    estimator.fit(X, y)
    theirs = problem.objective(X, y, estimator.coef_.ravel(), np.ravel(estimator.intercept_)[0])
    assert problem.optimum(X, y) == pytest.approx(theirs, rel=1e-10)


def test_the_optimum_of_hinge_is_that_of_a_quadratic_program():
    X, y, _ = datasets.correlated(60, 4)
    margins = optimize.LinearConstraint(np.hstack([y[:, None] * X, np.eye(60)]), lb=1)
    program = optimize.minimize(
        lambda v: v[4:].mean() + 1e-4 * (v[:4] @ v[:4]) / 2,
        np.r_[np.zeros(4), np.ones(60)],
        jac=lambda v: np.r_[1e-4 * v[:4], np.full(60, 1 / 60)],
        bounds=[(None, None)] * 4 + [(0, None)] * 60,
        constraints=margins,
        method="SLSQP",
        options={"ftol": 1e-14, "maxiter": 1000},
    )
    assert problems.HINGE.optimum(X, y) == pytest.approx(program.fun, rel=1e-6)


@pytest.mark.parametrize("needed", [1, 2, 7, 300])
def test_a_peer_gets_at_most_a_tenth_more_iterations_than_it_needs(needed):
    best = fewest_iterations(lambda count: Attempt(count, 1 / count, count / 1e3), 1 / needed, 10)
    assert needed <= best.iterations <= 1.1 * needed


def test_a_peer_that_is_slow_or_stuck_is_stopped():
    slow = fewest_iterations(lambda count: Attempt(count, 1 / count, count / 10), 1e-9, 10)
    assert 10 <= slow.seconds <= 12.1
    stuck = fewest_iterations(lambda count: Attempt(count, 1 / min(count, 9), 1e-3), 1e-9, 10)
    assert stuck.gap == 1 / 9


def test_a_fit_that_falls_short_is_marked(monkeypatch):
    monkeypatch.setattr("wdbc_gd.bench.cases.fits._GD_STEPS", 1)
    contestants = FitCase(problems.LEAST_SQUARES).contestants(Field(["numpy"], False, 1))
    reached = {each.entry.name: each.entry.reached for each in contestants}
    assert not reached.pop("numpy gd")
    assert all(reached.values())
    assert {"numpy least_squares", "numpy auto", "numpy.linalg.lstsq"} <= reached.keys()


def test_a_reference_that_is_not_the_optimum_is_noticed(monkeypatch):
    monkeypatch.setattr("wdbc_gd.bench.cases.fits._optimum", lambda *_: 1.0)
    with pytest.raises(WrongResultError, match="reference optimum"):
        FitCase(problems.LEAST_SQUARES).contestants(Field(["numpy"], False, 1))

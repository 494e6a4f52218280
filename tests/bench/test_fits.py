import numpy as np
import pytest
from scipy import optimize
from sklearn import linear_model, svm

from wdbc_gd.bench import problems
from wdbc_gd.bench.cases import datasets
from wdbc_gd.bench.cases.fits import fit_case
from wdbc_gd.bench.measure.contest import Field, WrongResultError
from wdbc_gd.bench.measure.effort import Trial, fewest_iterations

ROWS = 400
C = 1 / (1e-4 * ROWS)
TIGHT = {"tol": 1e-12, "max_iter": 100_000}


@pytest.mark.parametrize(
    ("problem", "estimator"),
    [
        (problems.LEAST_SQUARES, linear_model.LinearRegression(fit_intercept=False)),
        (problems.RIDGE, linear_model.Ridge(1e-2 * ROWS, solver="svd")),
        (problems.LASSO, linear_model.LassoLars(1e-2)),
        (problems.ELASTIC_NET, linear_model.ElasticNet(1e-2, l1_ratio=0.5, **TIGHT)),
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


def test_the_optimum_of_absolute_loss_is_that_of_the_dual_program():
    X, y, _ = datasets.wdbc()
    columns = np.vstack([X.T, np.ones(len(y))])
    dual = optimize.linprog(-y, A_eq=columns, b_eq=np.zeros(len(columns)), bounds=(-1, 1))
    assert problems.ABSOLUTE.optimum(X, y) == pytest.approx(-dual.fun / len(y), rel=1e-9)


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
    best = fewest_iterations(lambda count: Trial(count, 1 / count, count / 1e3), 1 / needed, 10)
    assert needed <= best.effort <= 1.1 * needed


def test_a_peer_that_is_slow_or_stuck_is_stopped():
    slow = fewest_iterations(lambda count: Trial(count, 1 / count, count / 10), 1e-9, 10)
    assert 10 <= slow.seconds <= 12.1
    stuck = fewest_iterations(lambda count: Trial(count, 1 / min(count, 9), 1e-3), 1e-9, 10)
    assert stuck.gap == 1 / 9


def test_a_fit_that_falls_short_is_marked(monkeypatch):
    monkeypatch.setattr("wdbc_gd.bench.cases.fits._GD_STEPS", 1)
    contestants = fit_case(problems.LEAST_SQUARES).contestants(Field(["numpy"], False, 1))
    reached = {each.entry.name: each.entry.reached for each in contestants}
    assert not reached.pop("numpy gd")
    assert all(reached.values())
    assert {"numpy least_squares", "numpy auto", "numpy.linalg.lstsq"} <= reached.keys()


def test_a_reference_that_is_not_the_optimum_is_noticed(monkeypatch):
    monkeypatch.setattr(problems.FitProblem, "optimum", lambda *_: 1.0)
    with pytest.raises(WrongResultError, match="reference optimum"):
        fit_case(problems.LEAST_SQUARES).contestants(Field(["numpy"], False, 1))


@pytest.mark.filterwarnings("error:.* is left out")
@pytest.mark.parametrize("problem", [problems.LOGISTIC, problems.LASSO, problems.SGD_EPOCH])
def test_a_peer_is_told_its_iterations(problem, field):
    ours, peer, *_ = (each.entry for each in fit_case(problem, (ROWS, 5)).contestants(field))
    assert (ours.name, ours.reached) == ("numpy auto" if problem.gap else "numpy sgd", True)
    assert (peer.role, peer.reached) == ("peer", True)
    assert ("max_iter=" in peer.settings) == bool(problem.gap)


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_the_dual_bound_of_softmax_is_tight_at_the_optimum_and_below_it_elsewhere(l1_ratio):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((200, 3))
    y = np.digitize(X[:, 0] + rng.standard_normal(200), [-1, 1.5])
    problem = problems.FitProblem("", "softmax", 1e-6, 0.02, l1_ratio)
    best = linear_model.LogisticRegression(C=1 / 4, l1_ratio=l1_ratio, solver="saga", **TIGHT)
    if best.__class__().l1_ratio is None:  # before scikit-learn 1.8
        best.set_params(penalty="elasticnet")
    best.set_params(random_state=0).fit(X, y)
    optimum = problem.objective(X, y, best.coef_, best.intercept_)
    assert problem.softmax_bound(X, y, best.coef_, best.intercept_) == pytest.approx(optimum)
    for spread in (0.01, 0.3, 30):
        coef, intercept = rng.normal(best.coef_, spread), rng.normal(best.intercept_, spread)
        assert problem.softmax_bound(X, y, coef, intercept) < optimum

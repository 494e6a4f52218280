import numpy as np
import pytest
from scipy import optimize, sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Lasso, PoissonRegressor

import wdbc_gd
from wdbc_gd.solvers import auto, plan
from wdbc_kernels import define_loss, exp, huber, where

from .optima import diabetes, estimator, gap, noisy_data, objective, real_data, wdbc

pytestmark = pytest.mark.filterwarnings("error")

LOSSES = ["logistic", "squared_hinge", "exponential", "hinge", "half_squared", "huber", "absolute"]


def assert_optimal(model, X, y, weights=None):
    model.fit(X, y, sample_weight=weights)
    assert model.solution_.converged
    assert abs(gap(model, X, y, weights)) < 1e-6
    assert model.solution_.objective == pytest.approx(objective(model, X, y, weights), rel=1e-7)


@pytest.mark.parametrize("loss", [*LOSSES, "squared"])
@pytest.mark.parametrize("alpha", [1e-4, 1e-2])
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_defaults_reach_the_optimum_on_raw_data(loss, alpha, l1_ratio):
    assert_optimal(estimator(loss, alpha=alpha, l1_ratio=l1_ratio), *real_data(loss))


@pytest.mark.parametrize("loss", ["hinge", "absolute"])
def test_corners_in_both_loss_and_penalty_converge_in_any_order_of_rows(loss):
    X, y = real_data(loss)
    for seed in range(60):
        order = np.random.default_rng(seed).permutation(len(y))
        model = estimator(loss, alpha=1e-4, l1_ratio=1).fit(X[order], y[order])
        assert model.solution_.converged
    assert abs(gap(model, X, y)) < 1e-6


@pytest.mark.parametrize(
    ("loss", "l1_ratio"), [("logistic", 0), ("hinge", 0), ("half_squared", 0), ("half_squared", 1)]
)
def test_every_backend_reaches_the_optimum(backend_name, loss, l1_ratio):
    X, y = noisy_data(loss, 60, 4)
    model = estimator(loss, alpha=0.05, l1_ratio=l1_ratio, backend=backend_name)
    assert_optimal(model, X * [1e-2, 1, 10, 1e3] + 5, y, np.arange(60) % 3 * 1.0)
    assert model.solution_.backend == backend_name


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("alpha", [0, 1e-4])
def test_wild_scales_offsets_and_useless_columns(loss, alpha):
    X, y = noisy_data(loss, 300, 6)
    X = X * [1e-3, 0.1, 1, 1, 1e3, 1e6] + [0, 0, 0, 1e6, 0, 1e8]
    model = estimator(loss, alpha=alpha)
    assert_optimal(model, np.column_stack([X, X[:, 2], np.full(300, 0.1), np.zeros(300)]), y)
    assert np.ravel(model.coef_)[-2:] == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("loss", LOSSES)
def test_without_an_intercept(loss):
    model = estimator(loss, alpha=1e-3, fit_intercept=False)
    assert_optimal(model, *noisy_data(loss, 200, 5))
    assert not np.any(model.intercept_)


@pytest.mark.parametrize("loss", ["huber", "absolute"])
@pytest.mark.parametrize(("scale", "offset"), [(1e4, 0), (1, 1e6)])
def test_targets_in_any_units(loss, scale, offset):
    X, y = noisy_data(loss, 200, 5)
    model, plain = (estimator(loss).fit(X, scale * y + shift) for shift in (offset, 0))
    assert model.solution_.objective == pytest.approx(plain.solution_.objective, rel=1e-7)
    assert abs(gap(estimator("absolute").fit(X, scale * y), X, scale * y)) < 1e-6


@pytest.mark.parametrize("loss", ["half_squared", "huber", "absolute"])
def test_a_perfect_fit_converges(loss):
    X, _ = noisy_data(loss, 50, 3)
    model = estimator(loss).fit(X, X @ [1.0, -2.0, 3.0] + 4)
    assert [*model.coef_, model.intercept_] == pytest.approx([1, -2, 3, 4], rel=1e-9)
    assert not estimator(loss).fit(X, np.zeros(50)).coef_.any()


def test_the_lasso_has_the_exact_zeros_of_coordinate_descent():
    X, y = diabetes()
    expected = Lasso(alpha=30.0, tol=1e-14, max_iter=100_000).fit(X, y).coef_
    found = estimator("half_squared", alpha=30.0, l1_ratio=1.0).fit(X, y).coef_
    assert 0 < (expected == 0).sum() < 10
    assert found == pytest.approx(expected, rel=1e-7, abs=0)


@pytest.mark.parametrize("loss", ["logistic", "squared_hinge", "huber"])
@pytest.mark.parametrize("trap", ["sorted", "rare class", "rare column", "few weights"])
def test_a_start_from_a_sample_does_not_depend_on_luck(loss, trap):
    X, y = noisy_data(loss, 40_000, 24)
    weights = None
    if trap == "sorted":
        X, y = X[np.argsort(y)], np.sort(y)
    elif trap == "rare class":
        y = np.where(np.arange(len(y)) < 5, 1.0, -1.0)
    elif trap == "rare column":
        X[6:, 0] = 0
        X[:6, 0] *= 1e3
    else:
        weights = 1.0 * (np.arange(len(y)) % 397 == 0)
    model = estimator(loss, alpha=1e-6)
    assert_optimal(model, X, y, weights)
    assert model.solution_.passes % 1 or weights is not None  # a sample was read


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("method", ["l-bfgs", "newton"])
def test_without_a_hessian(loss, method, monkeypatch):
    for name in "plan", "by_passes":
        monkeypatch.setattr(auto, name, lambda facts: [plan.Route(method, "", "implicit")])
    monkeypatch.setattr(auto, "lbfgs_budget", lambda facts, used: np.inf)
    monkeypatch.setattr(auto, "MOST_HESSIAN_SIDE", 4)
    X, y = noisy_data(loss, 300, 12)
    X = X * np.logspace(-2, 3, 12) + 7
    model = estimator(loss, alpha=1e-2).fit(X, y)
    assert model.solution_.solver.endswith(method)
    assert abs(gap(model, X, y)) < 1e-6


@pytest.mark.parametrize("loss", ["logistic", "half_squared"])
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_sparse_rows_too_wide_for_a_hessian(loss, l1_ratio):
    rng = np.random.default_rng(0)
    used = sparse.random_array((2500, 60), density=0.1, rng=rng)
    y = np.sign(used @ rng.standard_normal(60) + 0.3 * rng.standard_normal(2500))
    X = sparse.hstack([used, sparse.csr_array((2500, 200_000))], format="csr")
    wide = estimator(loss, alpha=1e-3, l1_ratio=l1_ratio).fit(X, y)
    assert not wide.coef_[..., 60:].any()
    wide.coef_ = wide.coef_[..., :60]
    assert abs(gap(wide, used, y)) < 1e-6


@pytest.mark.parametrize("loss", ["logistic", "exponential"])
def test_separable_classes_give_a_separating_model_and_a_warning(loss):
    with pytest.warns(ConvergenceWarning, match="separable"):
        model = estimator(loss, alpha=0).fit(*wdbc())
    assert np.isfinite(model.coef_).all()
    assert model.score(*wdbc()) == 1
    assert model.solution_.stop == "separable"


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("loss", ["logistic", "probit", "poisson"])
@pytest.mark.parametrize("pure", [0, 1, 3])
def test_rare_levels_that_separate_are_all_named_and_soon(loss, store, pure):
    rng = np.random.default_rng(pure)
    numbers, levels = rng.normal(size=(6000, 2)) * [1e-3, 10], rng.integers(3, 40, 6000)
    y = (rng.logistic(size=6000) < numbers[:, 1] / 10).astype(int)
    levels[1:13], y[1:13] = np.repeat([0, 1, 2], 4), np.arange(12) % 2 * (np.arange(12) >= 4 * pure)
    X, model = np.hstack([np.eye(40)[levels], numbers]), estimator(loss, alpha=0)
    if not pure:
        assert model.fit(store(X), y).solution_.converged
        return
    named = "column 0," if pure == 1 else "columns 0, 1, 2,"
    with pytest.warns(ConvergenceWarning, match=f"separable in some rows, by {named} so"):
        model.fit(store(X), y)
    assert model.solution_.passes < (250 if loss == "probit" else 80)  # whose rows aim past 0


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_separable_classes_have_an_optimum_under_a_hinge(loss):
    assert objective(estimator(loss, alpha=0).fit(*wdbc()), *wdbc()) < 1e-12


@pytest.mark.parametrize("loss", ["logistic", "hinge"])
def test_running_out_of_iterations_is_reported(loss):
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        solution = estimator(loss, max_iter=3).fit(*wdbc()).solution_
    assert (solution.stop, solution.converged, solution.n_iter) == ("max_iter", False, 3)
    assert len(solution.history) == len(solution.seconds) == 3


def test_hubers_delta_reaches_the_solver():
    X, y = diabetes()
    everything_inside = wdbc_gd.LinearRegressor(loss=huber(delta=1e4)).fit(X, y)
    assert everything_inside.coef_ == pytest.approx(np.linalg.lstsq(X - X.mean(0), y)[0])


def test_a_users_smooth_loss():
    @define_loss()
    def poisson(z, y):
        return exp(z) - y * z, exp(z) - y, exp(z)

    X, y = diabetes()
    expected = PoissonRegressor(alpha=0.1, solver="newton-cholesky", tol=1e-9).fit(X, y)
    found = wdbc_gd.LinearRegressor(loss=poisson, alpha=0.1).fit(X, y)
    assert found.coef_ == pytest.approx(expected.coef_, rel=1e-4)


def test_a_users_loss_with_a_corner():
    @define_loss(smooth=False)
    def pinball(z, y, quantile=0.9):
        slope = where(z > y, 1 - quantile, -quantile)
        return slope * (z - y), slope, 0

    X, y = diabetes()
    ones = np.column_stack([X, np.ones(len(y))]).T
    dual = optimize.linprog(-y, A_eq=ones, b_eq=np.zeros(11), bounds=(-0.1, 0.9))
    found = wdbc_gd.LinearRegressor(loss=pinball).fit(X, y).solution_.objective
    assert found == pytest.approx(-dual.fun / len(y), rel=1e-7)

"""Standardising, factors, bounds and groups, against a conic solver and scikit-learn."""

import pickle

import cvxpy as cp
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import ElasticNet, ElasticNetCV
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import wdbc_gd
from wdbc_gd import LinearClassifier, LinearRegressor, LinearRegressorCV, penalty_path

rng = np.random.default_rng(0)
ROWS, UNITS = 150, np.array([1, 30, 0.02, 1])
NUMBERS = rng.standard_normal((ROWS, 4)) * UNITS + [0, 2000, 0, 0]
TABLE = pd.DataFrame(NUMBERS, columns=["age", "year", "price", "noise"])
TABLE["town"], TABLE["day"] = rng.choice([*"abc"], ROWS), rng.choice([*"wxyz"], ROWS)
X = pd.get_dummies(TABLE).to_numpy(float)
SIGNAL = (NUMBERS - NUMBERS.mean(axis=0)) / UNITS @ [0.1, 0.5, 0.4, 0] + X[:, 4] - 0.5
Y, WEIGHTS = SIGNAL + rng.standard_normal(ROWS), rng.exponential(size=ROWS)
OFFSET = rng.normal(0, 0.3, ROWS)
TARGETS = {
    "half_squared": Y,
    "absolute": Y,
    "poisson": rng.poisson(np.exp(SIGNAL + OFFSET)),
    "logistic": np.sign(Y),
    "hinge": np.sign(Y),
    "softmax": np.digitize(Y, [-0.7, 0.5]),
}
OWNERS = np.repeat(range(6), [1, 1, 1, 1, 3, 4])
BY_NAME = {
    "standardize": True,
    "penalty_factor": {"age": 0, "town": 0.5},
    "upper": {"price": -1.0},
    "lower": {"noise": 0},
    "penalty_groups": "columns",
}
BY_PLACE = {
    "standardize": True,
    "penalty_factor": np.array([0, 1, 1, 1, 0.5, 1])[OWNERS],
    "upper": np.where(OWNERS == 2, -1.0, np.inf),
    "lower": np.where(OWNERS == 3, 0, -np.inf),
    "penalty_groups": OWNERS,
}


def model_for(loss, **settings):
    kind = LinearClassifier if loss in ("logistic", "hinge", "softmax") else LinearRegressor
    return kind(loss, **{"alpha": 0.06, "l1_ratio": 0.9} | settings)


def conic(loss, settings, scaled=slice(None)):
    """The optimum and its coefficients, as the manual states the objective."""
    y, count, shares = TARGETS[loss], 3 if loss == "softmax" else 1, WEIGHTS / WEIGHTS.sum()
    centred, scales = X - shares @ X, np.ones(len(OWNERS))
    if settings.get("standardize"):
        scales[scaled] = np.sqrt(shares @ centred**2)[scaled]
    W, b = cp.Variable((len(OWNERS), count)), cp.Variable((1, count))
    Z = centred @ W + np.ones((ROWS, 1)) @ b
    z = Z[:, 0] + OFFSET * (loss == "poisson")
    total = (
        shares
        @ {
            "half_squared": lambda: (z - y) ** 2 / 2,
            "absolute": lambda: cp.abs(z - y),
            "poisson": lambda: cp.exp(z) - cp.multiply(y, z + 1) + y * np.log(np.maximum(y, 1)),
            "logistic": lambda: cp.logistic(-cp.multiply(y, z)),
            "hinge": lambda: cp.pos(1 - cp.multiply(y, z)),
            "softmax": lambda: cp.log_sum_exp(Z, axis=1) - Z[np.arange(ROWS), y],
        }[loss]()
    )
    groups = settings.get("penalty_groups", np.arange(len(OWNERS)))
    factors = settings.get("penalty_factor", np.ones(len(OWNERS)))
    for own in (np.flatnonzero(groups == each) for each in np.unique(groups)):
        part = cp.multiply(scales[own, None], W[own])
        norms = np.sqrt(len(own)) * cp.sum(cp.norm(part, axis=0))
        total += 0.06 * factors[own[0]] * (0.9 * norms + 0.05 * cp.sum_squares(part))
    limits = [W[2] <= -1, W[3] >= 0] if "lower" in settings else []
    tolerances = dict.fromkeys(["tol_gap_abs", "tol_gap_rel", "tol_feas"], 1e-10)
    return cp.Problem(cp.Minimize(total), limits).solve("CLARABEL", **tolerances), W.value.T


def fitted(loss, data, **settings):
    offset = OFFSET if loss == "poisson" else None
    return model_for(loss, **settings).fit(data, TARGETS[loss], WEIGHTS, offset=offset)


def check(model, optimum, coef):
    assert model.solution_.converged
    assert model.solution_.gap <= 1e-8
    assert model.solution_.objective == pytest.approx(optimum, rel=1e-7)
    assert (np.atleast_2d(model.coef_)[abs(coef) < 1e-9] == 0).all()


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize("loss", TARGETS)
@pytest.mark.parametrize(
    "names", [["standardize"], ["penalty_factor"], ["lower", "upper"], ["penalty_groups"], BY_PLACE]
)
def test_each_setting_reaches_the_optimum(loss, names):
    settings = {name: BY_PLACE[name] for name in names}
    expected = conic(loss, settings)
    for data in (X, sparse.csr_array(X)):
        check(model := fitted(loss, data, **settings), *expected)
        assert "upper" not in names or (model.coef_[..., 2] <= -1).all()


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize("loss", ["half_squared", "softmax"])
def test_a_table_is_set_by_name_and_its_indicators_are_not_scaled(loss, backend_name):
    check(fitted(loss, TABLE, backend=backend_name, **BY_NAME), *conic(loss, BY_PLACE, slice(4)))


def test_streams_and_dask_give_the_same(tmp_path):
    TABLE.to_parquet(tmp_path / "table.parquet", row_group_size=40)
    for data in (wdbc_gd.stream(tmp_path / "table.parquet"), dd.from_pandas(TABLE, 3)):
        check(fitted("logistic", data, **BY_NAME), *conic("logistic", BY_PLACE, slice(4)))


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_a_constant_column_stays_out(store):
    data = store(np.column_stack([NUMBERS, np.full(ROWS, 0.1)]))
    model = model_for("half_squared", standardize=True, l1_ratio=0).fit(data, Y, WEIGHTS)
    assert abs(model.coef_[-1]) < 1e-9


def test_each_fold_is_standardised_by_its_own_rows():
    alphas, folds = [0.3, 0.03], KFold(3)
    pipeline = make_pipeline(StandardScaler(), ElasticNet(tol=1e-12))
    search = GridSearchCV(pipeline, {"elasticnet__alpha": alphas}, cv=folds).fit(NUMBERS, Y)
    settings = {"alphas": alphas, "cv": folds, "scoring": "r2", "l1_ratio": 0.5}
    model = LinearRegressorCV(standardize=True, **settings).fit(NUMBERS, Y)
    assert_allclose(model.cv_scores_.mean(axis=1), search.cv_results_["mean_test_score"], 1e-6)
    assert_allclose(model.predict(NUMBERS), search.predict(NUMBERS), atol=1e-6)


@pytest.mark.parametrize("solver", ["gd", "sgd"])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_descent_steps_on_the_standardised_columns(solver, backend_name):
    scaler = StandardScaler().fit(NUMBERS)
    settings = {"solver": solver, "step": 0.02, "max_iter": 3, "random_state": 0}
    plain = model_for("half_squared", **settings).fit(scaler.transform(NUMBERS), Y)
    model = model_for("half_squared", standardize=True, backend=backend_name, **settings)
    assert_allclose(model.fit(NUMBERS, Y).coef_, plain.coef_ / scaler.scale_, 1e-8)
    assert_allclose(model.predict(NUMBERS), plain.predict(scaler.transform(NUMBERS)), atol=1e-8)


def test_partial_fit_standardises_by_all_the_rows_so_far():
    settings = {"random_state": 0, "average": True, "step": 0.005, "schedule": "constant"}
    model = model_for("half_squared", standardize=True, **settings)
    for rows in np.split(np.tile(np.arange(ROWS), 60), 180):
        model.partial_fit(NUMBERS[rows], Y[rows])
    peer = make_pipeline(StandardScaler(), ElasticNet(0.06, l1_ratio=0.9)).fit(NUMBERS, Y)
    assert_allclose(model.predict(NUMBERS), peer.predict(NUMBERS), atol=0.1)


@pytest.mark.parametrize("loss", ["half_squared", "logistic", "softmax"])
def test_a_grid_starts_where_only_the_free_columns_are_in(loss):
    settings = BY_NAME | {"upper": None}
    path = penalty_path(model_for(loss, **settings), TABLE, TARGETS[loss], alphas=3)
    assert path.coef[0][..., 0].all()
    assert not path.coef[0][..., 1:].any()
    below = model_for(loss, **settings, alpha=0.999 * path.alphas[0]).fit(TABLE, TARGETS[loss])
    assert below.coef_[..., 1:].any()


def test_a_list_of_ratios_is_searched_as_scikit_learn_does():
    settings = {"alphas": [1.0, 0.1, 0.02, 0.001], "l1_ratio": [0.2, 1.0], "cv": KFold(4)}
    peer = ElasticNetCV(**settings, tol=1e-13, max_iter=10**5).fit(X, Y)
    model = LinearRegressorCV(**settings).fit(X, Y)
    assert_allclose(-2 * model.cv_scores_, peer.mse_path_, 1e-5)
    assert (model.l1_ratio_, model.alpha_) == (peer.l1_ratio_, peer.alpha_)
    grids = LinearRegressorCV(l1_ratio=[0, 0.5]).fit(X, Y)
    assert grids.cv_scores_.shape == (*grids.alphas_.shape, 5)
    assert len(grids.plot(Figure().subplots()).containers) == 2


def test_one_standard_error_gives_the_largest_alpha_near_the_best():
    settings = {"alphas": np.geomspace(1, 1e-3, 40), "l1_ratio": 1.0, "cv": KFold(5)}
    errors = ElasticNetCV(**settings, tol=1e-12).fit(data := NUMBERS / UNITS, Y).mse_path_
    best = errors[errors.mean(axis=1).argmin()]
    near = errors.mean(axis=1) <= best.mean() + best.std(ddof=1) / np.sqrt(5)
    model = LinearRegressorCV(rule="1se", **settings).fit(data, Y)
    assert model.alpha_ == settings["alphas"][near].max()
    assert model.alpha_ > LinearRegressorCV(**settings).fit(data, Y).alpha_


@pytest.mark.parametrize("loss", ["poisson", "softmax"])
def test_a_path_predicts_and_names_its_coefficients(loss):
    y, alphas = TARGETS[loss], [0.01, 0.1]
    path = penalty_path(model_for(loss, **BY_NAME), TABLE, y, alphas=alphas)
    table = path.coefficients()
    for alpha, predicted in zip(alphas, path.predict(TABLE), strict=True):
        model = model_for(loss, **BY_NAME, alpha=alpha).fit(TABLE, y)
        assert_allclose(predicted, model.predict(TABLE), 1e-3)
        name = (2, "year") if loss == "softmax" else "year"
        assert table.loc[alpha, name] == pytest.approx(np.ravel(model.coef_[..., 1])[-1], rel=1e-3)
    legend = path.plot(Figure().subplots()).get_legend()
    assert any(text.get_text().startswith("price") for text in legend.get_texts())


@pytest.mark.parametrize(
    "settings", [BY_NAME, BY_PLACE, {"lower": 0, "upper": pd.Series({"age": 0.01})}]
)
def test_stored_models_keep_the_settings(settings, tmp_path):
    model = model_for("half_squared", **settings).fit(TABLE, Y)
    wdbc_gd.save_model(model, tmp_path / "model.json")
    for again in (wdbc_gd.load_model(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(again.fit(TABLE, Y).coef_, model.coef_)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"penalty_factor": {"price": -1}}, "0 or more, at column 'price'"),
        ({"lower": {"town": 1}, "upper": 0}, "above upper, at column 'town_a'"),
        ({"lower": {"age": np.nan}}, "at column 'age'"),
        ({"upper": {"age": "zero"}}, "must be a number, at column 'age'"),
        ({"upper": {"prise": 0}}, "names column 'prise', but the columns are 'age'"),
        ({"lower": [0, 0]}, "there are 11 encoded columns"),
        ({"penalty_groups": "columns", "lower": 0}, "cannot have a bound, at column 'town_a'"),
        ({"penalty_groups": "columns", "penalty_factor": {"day_x": 2}}, "at column 'day_x'"),
        ({"lower": 0, "solver": "sgd"}, "solver 'sgd' cannot take lower"),
    ],
)
def test_a_bad_setting_names_its_column(settings, message):
    with pytest.raises(ValueError, match=message):
        model_for("half_squared", **settings).fit(TABLE, Y)

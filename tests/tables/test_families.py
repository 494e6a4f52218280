"""The GLM families, offsets and users' losses, against statsmodels, scikit-learn and SciPy."""

import pickle
from decimal import Decimal, localcontext
from pathlib import Path

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from sklearn import linear_model, metrics
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, KFold

import wdbc_gd
from wdbc_gd import LinearClassifier, LinearRegressor, Objective, load_model, save_model
from wdbc_kernels import define_loss, exp, log, quantile, tweedie, where
from wdbc_kernels.losses import BUILT_IN, get_loss
from wdbc_kernels.losses.terms import loss_terms

from .support import assert_proved, indicators, policies

FRAME, KNOWN = policies()
X = indicators(FRAME).drop(columns=["town_Lyon", "band_10"]).to_numpy()
OFFSET, WEIGHTS = KNOWN.offset.to_numpy(), KNOWN.weight.to_numpy()
LOG = sm.families.links.Log()
FAMILIES = {  # ours, theirs, the power, and y
    "poisson": ("poisson", sm.families.Poisson(), 1, KNOWN.claims),
    "gamma": ("gamma", sm.families.Gamma(LOG), 2, KNOWN.cost),
    "tweedie": (tweedie(power=1.3), sm.families.Tweedie(LOG, 1.3), 1.3, KNOWN.cost * KNOWN.claims),
}
every_family = pytest.mark.parametrize(
    ("loss", "family", "power", "y"), FAMILIES.values(), ids=FAMILIES
)


def regressor(loss, **settings):
    return LinearRegressor(loss, **{"backend": "numpy", "tol": 1e-12} | settings)


@define_loss()
def own_poisson(z, y):
    return exp(z) - y * z, exp(z) - y, exp(z)


@every_family
def test_a_family_is_scikit_learns(loss, family, power, y, backend_name):
    model = regressor(loss, alpha=0.05, backend=backend_name).fit(X, y, WEIGHTS)
    settings = {"link": "log", "solver": "newton-cholesky", "tol": 1e-12}
    expected = linear_model.TweedieRegressor(power=power, alpha=0.05, **settings).fit(X, y, WEIGHTS)
    assert_proved(model)
    assert_allclose(model.predict(X), expected.predict(X), rtol=1e-5)
    assert model.score(X, y) == pytest.approx(metrics.r2_score(y, expected.predict(X)), abs=1e-5)


@every_family
def test_a_pass_in_float32_gives_half_the_deviance(loss, family, power, y):
    w = np.linspace(0.01, -0.1, X.shape[1])
    value, gradient = Objective(X.astype(np.float32), y, loss=loss, backend="numba")(w)
    means = np.exp(X @ w)
    assert value == pytest.approx(family.deviance(y, means) / 2, rel=1e-5)
    assert_allclose(gradient, ((means - y) * means ** (1 - power)) @ X, rtol=1e-4)


@every_family
def test_a_family_with_offsets_and_weights_is_statsmodels(loss, family, power, y):
    model = regressor(loss).fit(FRAME, y, WEIGHTS, offset=OFFSET)
    expected = sm.GLM(y, sm.add_constant(X), family, OFFSET, var_weights=WEIGHTS).fit(tol=1e-13)
    assert_proved(model)
    assert_allclose(model.predict(FRAME, offset=OFFSET), expected.mu, rtol=1e-5)
    assert model.solution_.objective == pytest.approx(expected.deviance / 2 / WEIGHTS.sum())
    r2 = metrics.r2_score(y, expected.mu)
    assert model.score(FRAME, y, offset=OFFSET) == pytest.approx(r2, abs=1e-5)


@pytest.mark.parametrize("power", ["1", "1.000001", "1.5", "1.999999", "2"])
@pytest.mark.parametrize("y", [1e-3, 1.0, 1e12])
def test_a_deviance_keeps_its_digits_near_a_perfect_fit(power, y):
    z = np.log(y) + np.array([-3, -0.07, -0.06, -1e-5, 1e-3, 0.06, 0.07, 0.2, 3])
    with localcontext(prec=80):
        p, given = Decimal(power) + Decimal("1e-30"), Decimal(y)
        expected = [
            given ** (2 - p) / (1 - p) / (2 - p)
            - given * mean ** (1 - p) / (1 - p)
            + mean ** (2 - p) / (2 - p)
            for mean in (Decimal(each).exp() for each in z)
        ]
    named = {"1": ["poisson"], "2": ["gamma"]}.get(power, [])
    for loss in tweedie(power=float(power)), *map(get_loss, named):
        found = loss_terms(loss, z, np.full(len(z), y))[0]
        assert_allclose(found, np.array(expected, float), rtol=1e-8)


@pytest.mark.parametrize("loss", BUILT_IN.values(), ids=repr)
def test_the_built_in_losses_pass_the_check_of_users_losses(loss):
    renamed = type(loss)("mine", loss.formula, loss.margin, loss.smooth, loss.parameters)
    for size in 1e-6, 1, 1e9:
        y = np.sign(OFFSET - 1) if loss.margin else size * KNOWN.cost
        assert np.isfinite(Objective(X, y, loss=renamed, backend="numpy")(np.zeros(8))[0])


def test_quantile_regression_is_scikit_learns():
    model = regressor(quantile(level=0.9), alpha=0.01, l1_ratio=1, tol=1e-8)
    model.fit(X, KNOWN.cost, WEIGHTS, offset=OFFSET)
    left = KNOWN.cost - OFFSET
    expected = linear_model.QuantileRegressor(quantile=0.9, alpha=0.01).fit(X, left, WEIGHTS)
    pinball = metrics.mean_pinball_loss(left, expected.predict(X), sample_weight=WEIGHTS, alpha=0.9)
    assert_proved(model)
    assert model.solution_.objective == pytest.approx(pinball + 0.01 * abs(expected.coef_).sum())


VALUES = {
    "poisson": lambda z, y: np.exp(z) - y - y * (z - np.log(np.maximum(y, 1))),
    own_poisson: lambda z, y: np.exp(z) - y * z,
    "half_squared": lambda z, y: (z - y) ** 2 / 2,
    "logistic": lambda z, y: np.logaddexp(0, np.where(y, -z, z)),
    "squared_hinge": lambda z, y: np.maximum(0, 1 + np.where(y, -z, z)) ** 2,
}


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("loss", VALUES, ids=str)
def test_alpha_and_the_objective_keep_their_meaning_with_an_offset(loss, intercept):
    classifies, rows = get_loss(loss).margin, X / X.std(axis=0)
    y = KNOWN["any" if classifies else "claims"].to_numpy()

    def objective(w):
        z = rows @ w[:-1] + intercept * w[-1] + OFFSET
        return np.average(VALUES[loss](z, y), weights=WEIGHTS) + 0.1 * w[:-1] @ w[:-1]

    kind = LinearClassifier if classifies else LinearRegressor
    model = kind(loss, alpha=0.2, fit_intercept=intercept, backend="numpy")
    model.fit(rows, y, WEIGHTS, offset=OFFSET)
    reached = objective(np.append(model.coef_, model.intercept_))
    assert model.solution_.converged
    assert model.solution_.objective == pytest.approx(reached, rel=1e-10)
    assert reached == pytest.approx(minimize(objective, np.zeros(9), jac="3-point").fun, rel=1e-7)


def test_logistic_regression_with_an_offset_is_statsmodels(backend_name):
    y = KNOWN["any"]
    model = LinearClassifier(alpha=0, tol=1e-12, backend=backend_name).fit(X, y, offset=OFFSET)
    expected = sm.GLM(y, sm.add_constant(X), sm.families.Binomial(), OFFSET).fit().mu
    assert_proved(model)
    assert_allclose(model.predict_proba(X, offset=OFFSET)[:, 1], expected, rtol=1e-5)
    assert model.score(X, y, offset=OFFSET) == np.mean((expected > 0.5) == y)


def test_a_step_of_descent_with_an_offset_is_the_textbooks():
    y, rows = KNOWN.claims.to_numpy(), sm.add_constant(X, prepend=False)
    model = regressor("poisson", solver="gd", step=1e-5, max_iter=1)
    with pytest.warns(UserWarning, match="ran out"):
        model.fit(X, y, offset=OFFSET)
    expected = -1e-5 * (np.exp(OFFSET) - y) @ rows / len(y)
    assert_allclose(np.append(model.coef_, model.intercept_), expected, rtol=1e-8)


def test_the_intercept_takes_up_a_huge_constant_in_the_offset():
    near, far = (regressor("poisson").fit(X, KNOWN.claims, offset=OFFSET + c) for c in (0, 2000))
    assert_allclose(far.coef_, near.coef_, atol=1e-8)
    assert far.intercept_ == pytest.approx(near.intercept_ - 2000, abs=1e-7)


def test_paths_and_folds_take_offsets():
    y, alphas = KNOWN.claims, [1.0, 0.03, 1e-6]
    rate = {"y": y / np.exp(OFFSET), "sample_weight": np.exp(OFFSET)}  # the usual way round

    def expected(alpha, rows):
        given = {name: values[rows] for name, values in rate.items()}
        alpha /= given["sample_weight"].mean()
        settings = {"alpha": alpha, "solver": "newton-cholesky", "tol": 1e-12}
        return linear_model.PoissonRegressor(**settings).fit(X[rows], **given)

    path = wdbc_gd.penalty_path(regressor("poisson"), X, y, alphas=alphas, offset=OFFSET)
    assert_allclose(path.coef[1], expected(0.03, slice(None)).coef_, atol=1e-6)
    lasso = wdbc_gd.penalty_path(regressor("poisson", l1_ratio=1), X, y, alphas=3, offset=OFFSET)
    slopes = np.exp(OFFSET) * y.sum() / np.exp(OFFSET).sum() - y
    assert lasso.alphas[0] == pytest.approx(abs(slopes @ X).max() / len(y), rel=1e-3)
    settings = {"alphas": alphas, "scoring": "neg_mean_poisson_deviance", "tol": 1e-12}
    search = wdbc_gd.LinearRegressorCV("poisson", cv=KFold(4), backend="numpy", **settings)
    search.fit(X, y, offset=OFFSET)
    held_out = expected(0.03, slice(100, None)).predict(X[:100]) * np.exp(OFFSET[:100])
    deviance = metrics.mean_poisson_deviance(y[:100], held_out)
    assert search.cv_scores_[1, 0] == pytest.approx(-deviance, rel=1e-5)
    assert_allclose(
        search.predict(X, offset=0), expected(search.alpha_, slice(None)).predict(X), rtol=1e-4
    )


@pytest.mark.parametrize(
    ("model", "y", "offset", "message"),
    [
        (regressor("poisson"), KNOWN.claims - 1, None, "targets of 0 or more; y holds -1"),
        (regressor("gamma"), KNOWN.claims, OFFSET, "targets above 0; for zeros, use tweedie"),
        (regressor(tweedie(power=2)), KNOWN.claims, None, "targets above 0"),
        (regressor("poisson"), 0 * OFFSET, None, "every target is 0"),
        (LinearClassifier("poisson"), KNOWN["any"], None, "use LinearRegressor"),
        (regressor("poisson"), KNOWN.claims, OFFSET[1:], "the shape of offset"),
        (regressor("poisson"), KNOWN.claims, OFFSET * np.inf, "offset contains"),
        (regressor("poisson"), KNOWN.claims, OFFSET * 1000, "logarithm of an exposure"),
        (regressor("poisson"), KNOWN.claims, X[:, :2], "2 columns, but the number of targets is 1"),
        (LinearClassifier(), FRAME.town, X[:, :2], "2 columns, but the number of classes is"),
        (LinearClassifier(), KNOWN["any"], X[1:, :2], "the shape of offset"),
        (LinearClassifier(), KNOWN["any"], X[:, :2] * np.nan, "offset contains NaN, in row 0"),
    ],
)
def test_what_a_loss_cannot_take_is_refused(model, y, offset, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, y, offset=offset)


def test_parameters_have_ranges():
    with pytest.raises(ValueError, match="power of loss tweedie must be from 1 to 2, not 3"):
        tweedie(power=3)
    with pytest.raises(ValueError, match="above 0 and below 1, not 1"):
        quantile(level=1)
    with pytest.raises(ValueError, match="link must be"):
        define_loss(link="cauchit")


@pytest.mark.parametrize(
    "terms",
    [
        lambda z, y: ((z - y) ** 2, z - y, 1),
        lambda z, y: (exp(z) - y * z, y - exp(z), exp(z)),
        lambda z, y: (abs(z - y), where(z > y, 1, -0.99), 0),
        lambda z, y: (log(1 + (z - y) ** 2), 2 * (z - y) / (1 + abs(z - y)), 1),
    ],
)
def test_a_wrong_slope_is_an_error(terms):
    loss = define_loss()(terms)
    for use in regressor(loss).fit, lambda X, y: Objective(X, y, loss=loss):
        with pytest.raises(ValueError, match=r"slope of loss .* is not the derivative"):
            use(X, KNOWN.claims)


def test_a_rough_curvature_only_warns():
    loss = define_loss()(lambda z, y: ((z - y) ** 2, 2 * (z - y), 5))
    with pytest.warns(UserWarning, match="curvature .* it is 5, where 2 is measured"):
        model = regressor(loss).fit(X, KNOWN.cost)
    assert_allclose(
        model.coef_, linear_model.LinearRegression().fit(X, KNOWN.cost).coef_, atol=1e-6
    )


def test_only_a_link_makes_a_users_loss_predict_the_mean(tmp_path):
    @define_loss(link="log")
    def poisson(z, y):
        return exp(z) - y * z, exp(z) - y, exp(z)

    means = sm.GLM(KNOWN.claims, sm.add_constant(X), sm.families.Poisson()).fit().mu
    for loss, expected in (poisson, means), (own_poisson, np.log(means)):
        save_model(model := regressor(loss).fit(X, KNOWN.claims), tmp_path / "model.json")
        for each in model, load_model(tmp_path / "model.json"):
            assert_allclose(each.predict(X), expected, atol=1e-5)


def test_coefficients_that_were_set_by_hand_get_the_link():
    model = LinearRegressor("gamma")
    model.coef_, model.intercept_, model.n_features_in_ = np.array([2.0]), 1.0, 1
    assert pickle.loads(pickle.dumps(model)).predict([[1.0]]) == pytest.approx(np.exp(3))


def test_a_stored_loss_named_poisson_is_never_the_built_in_one():
    model = load_model(Path(__file__).parents[1] / "released" / "f37c227" / "own_poisson.json")
    older = pickle.loads(pickle.dumps(model))
    older.loss = "poisson"  # as the release loaded it
    del older.missing
    for each in model, pickle.loads(pickle.dumps(older)):
        assert each.predict(np.zeros((1, 3))) == pytest.approx(each.intercept_)
        with pytest.raises(ValueError, match="unknown loss"):
            each.fit(X, KNOWN.claims)


def test_a_parameter_of_the_loss_can_be_searched():
    model = regressor("quantile", tol=1e-4)
    scorer = metrics.make_scorer(metrics.mean_pinball_loss, alpha=0.8, greater_is_better=False)
    search = GridSearchCV(model, {"loss__level": [0.2, 0.8, 0.99]}, scoring=scorer, cv=2)
    assert search.fit(X[:, :1], KNOWN.cost).best_estimator_.loss == quantile(level=0.8)
    assert model.loss == "quantile"
    with pytest.raises(ValueError, match="no parameter 'delta'"):
        model.set_params(loss__delta=2)


@pytest.mark.parametrize("loss", ["poisson", "tweedie"])
def test_a_level_without_any_claim_has_no_optimum(loss):
    claims = KNOWN.claims.where(FRAME.town != "Arles", 0)
    with pytest.warns(ConvergenceWarning, match="targets of 0 are separable.*Arles"):
        model = LinearRegressor(loss, backend="numpy").fit(FRAME, claims)
    assert model.solution_.stop == "separable"
    assert model.predict(FRAME)[FRAME.town == "Arles"].max() < 1e-4
    assert_proved(LinearRegressor(loss, alpha=1e-3, backend="numpy").fit(FRAME, claims))


@every_family
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_a_grid_of_alphas_follows_the_units_of_y(loss, family, power, y, l1_ratio):
    """A family's loss grows by c^(2 − power) when y grows by c."""
    model = regressor(loss, l1_ratio=l1_ratio, tol=1e-6)
    small, large = (wdbc_gd.penalty_path(model, X, c * y, alphas=3).alphas for c in (1, 1e6))
    assert_allclose(large, small * 1e6 ** (2 - power), rtol=1e-6)

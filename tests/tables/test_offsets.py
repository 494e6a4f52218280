"""Offsets for any loss and any number of scores, wherever the rows live, against SciPy."""

import dask.array as da
import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse, special
from scipy.optimize import minimize
from sklearn.base import clone
from sklearn.metrics import log_loss, mean_poisson_deviance
from sklearn.model_selection import KFold

from tests.cuda.support import any_gpu
from wdbc_gd import (
    LinearClassifier,
    LinearClassifierCV,
    LinearRegressor,
    LinearRegressorCV,
    penalty_path,
    stream,
)
from wdbc_gd.rows import open_source
from wdbc_gd.rows.base import chosen_rows
from wdbc_gd.rows.targets import numeric_targets
from wdbc_kernels import define_loss, exp, log1p
from wdbc_kernels.losses import squared

from .support import assert_proved

_rng = np.random.default_rng(0)
X, OFFSETS = _rng.standard_normal((240, 3)) + 1, _rng.standard_normal((240, 3)) - [0, 1, 2]
SCORES = X @ _rng.standard_normal((3, 3)) / 2 + OFFSETS
CLASSES = (SCORES - SCORES.mean(axis=0) + _rng.gumbel(size=SCORES.shape)).argmax(axis=1)
SHARES, COUNTS = _rng.binomial(9, special.expit(SCORES)) / 9, _rng.poisson(np.exp(SCORES))
WEIGHTS, ALPHA = _rng.integers(0, 4, 240) / 2, 0.02
OWN = CLASSES[:, None] == np.arange(3)


@define_loss()
def binomial(z, y):
    mean = 1 / (1 + exp(-z))
    return log1p(exp(z)) - y * z, mean - y, mean * (1 - mean)


@define_loss(link="log")
def counts(z, y):
    return exp(z) - y * z, exp(z) - y, exp(z)


# The model, y, and each row's loss at a line of three scores.
CASES = {
    "softmax": (LinearClassifier("softmax"), CLASSES, lambda z: special.logsumexp(z, 1) - z[OWN]),
    "against the rest": (
        LinearClassifier(),
        CLASSES,
        lambda z: np.logaddexp(0, np.where(OWN, -z, z)).sum(1),
    ),
    "squares": (LinearRegressor(), SHARES, lambda z: ((z - SHARES) ** 2).sum(1) / 2),
    "poisson": (LinearRegressor("poisson"), COUNTS, lambda z: (np.exp(z) - COUNTS * z).sum(1)),
    "a user's": (
        LinearRegressor(binomial),
        SHARES,
        lambda z: (np.logaddexp(0, z) - SHARES * z).sum(1),
    ),
}


def optimum(losses, offsets=OFFSETS, weights=WEIGHTS):
    """The coefficients, and the scores."""

    def scores(v):
        return X @ v[:9].reshape(3, 3).T + v[9:] + offsets

    def objective(v):
        return np.average(losses(scores(v)), weights=weights) + ALPHA / 2 * v[:9] @ v[:9]

    v = minimize(objective, np.zeros(12), jac="3-point", tol=1e-10).x
    return v[:9].reshape(3, 3), scores(v)


def configured(model, **settings):
    return clone(model).set_params(**{"alpha": ALPHA, "tol": 1e-11, "backend": "numpy"} | settings)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("name", CASES)
def test_an_offset_for_each_score(name, store, backend_name):
    model, y, losses = CASES[name]
    model = configured(model, backend=backend_name).fit(store(X), y, WEIGHTS, offset=OFFSETS)
    coef, scores = optimum(losses)
    assert all(each.converged for each in np.ravel(model.solution_))
    assert_allclose(model.coef_, coef, atol=1e-4)
    if name == "softmax":
        assert_allclose(model.predict_proba(X, offset=OFFSETS), special.softmax(scores, 1), 1e-3)
    elif name != "poisson":
        found = getattr(model, "decision_function", model.predict)(X, offset=OFFSETS)
        assert_allclose(found, scores, atol=1e-3)


@pytest.mark.parametrize("name", CASES)
def test_one_offset_for_all_the_scores(name):
    model, y, losses = CASES[name]
    model = configured(model).fit(X, y, WEIGHTS, offset=OFFSETS[:, 0])
    assert_allclose(model.coef_, optimum(losses, OFFSETS[:, :1])[0], atol=1e-4)


@pytest.mark.parametrize("place", ["stream", "dask", "gpu"])
@pytest.mark.parametrize("name", ["softmax", "against the rest", "a user's"])
def test_offsets_stay_with_their_rows(name, place, tmp_path, monkeypatch):
    model, y, losses = CASES[name]
    given = X, y, WEIGHTS, OFFSETS
    if place == "gpu":
        with any_gpu() as cupy:
            *given, offset = map(cupy.asarray, given)
            model = configured(model, backend="cupy").fit(*given, offset=offset)
    elif place == "dask":
        *given, offset = (da.from_array(each, 50 + 7 * at) for at, each in enumerate(given))
        model = configured(model).fit(*given, offset=offset)
    else:
        monkeypatch.setitem(stream.__globals__, "BLOCK_BYTES", 5000)
        np.save(tmp_path / "X.npy", X)
        model = configured(model).fit(stream(tmp_path / "X.npy"), y, WEIGHTS, offset=OFFSETS)
    assert_allclose(model.coef_, optimum(losses)[0], atol=1e-4)


@pytest.mark.parametrize("place", ["memory", "stream", "dask"])
def test_a_sample_of_the_rows_has_each_targets_own_offsets(place, tmp_path):
    np.save(tmp_path / "X.npy", X)
    rows = {"memory": X, "stream": stream(tmp_path / "X.npy"), "dask": da.from_array(X, 70)}[place]
    source = open_source(rows, SHARES, None, "numpy", many=True, offset=OFFSETS)
    chosen = chosen_rows(240, 20)
    for at, encode in enumerate(numeric_targets(3)):
        value, _ = source.rows(encode).sample(20).loss_grad(squared, np.zeros(4))
        assert value == pytest.approx(((OFFSETS - SHARES)[chosen, at] ** 2).sum())


def test_a_users_loss_is_statsmodels():
    y, offset = SHARES[:, 0], OFFSETS[:, 0]
    model = configured(LinearRegressor(binomial), alpha=0).fit(X, y, offset=offset)
    expected = sm.GLM(y, sm.add_constant(X), sm.families.Binomial(), offset).fit().params
    assert_proved(model)
    assert_allclose([model.intercept_, *model.coef_], expected, atol=1e-5)


@pytest.mark.parametrize("far", [0, 2000])
def test_the_intercept_takes_up_a_constant_under_a_users_link(far):
    y, offset = COUNTS[:, 0], OFFSETS[:, 0]
    model = configured(LinearRegressor(counts), alpha=0).fit(X, y, offset=offset + far)
    expected = sm.GLM(y, sm.add_constant(X), sm.families.Poisson(), offset).fit().params
    assert_allclose([model.intercept_ + far, *model.coef_], expected, atol=1e-5)


@pytest.mark.parametrize("loss", ["logistic", "softmax"])
def test_two_classes_take_the_difference_of_two_offsets(loss):
    y, difference = CLASSES == 1, OFFSETS[:, 1] - OFFSETS[:, 0]
    model = configured(LinearClassifier(loss), alpha=0).fit(X, y, offset=OFFSETS[:, :2])
    expected = sm.GLM(y, sm.add_constant(X), sm.families.Binomial(), difference).fit().mu
    assert_allclose(model.predict_proba(X, offset=OFFSETS[:, :2])[:, 1], expected, rtol=1e-4)
    with pytest.raises(ValueError, match="offset has 2 columns"):
        LinearRegressor().fit(X, y, offset=difference).predict(X, offset=OFFSETS[:, :2])


def test_softmax_passes_over_the_offset_of_a_class_without_weight():
    kept = CLASSES != 1
    model = configured(LinearClassifier("softmax"), alpha=0).fit(X, CLASSES, kept, offset=OFFSETS)
    difference = (OFFSETS[:, 2] - OFFSETS[:, 0])[kept]
    rest = sm.add_constant(X[kept]), sm.families.Binomial(), difference
    expected = sm.GLM(CLASSES[kept] == 2, *rest).fit().mu
    assert_allclose(model.predict_proba(X, offset=OFFSETS)[kept, 2], expected, rtol=1e-4)


def test_an_offset_may_rule_a_class_out():
    y, offset = CLASSES == 0, np.where((CLASSES != 0) & (X[:, 0] > 1), -1e4, 0)
    model, free = configured(LinearClassifier(), alpha=0).fit(X, y, offset=offset), offset == 0
    expected = sm.GLM(y[free], sm.add_constant(X[free]), sm.families.Binomial()).fit().params
    assert_allclose(np.append(model.intercept_, model.coef_), expected, atol=1e-4)


@pytest.mark.parametrize("name", CASES)
def test_an_l1_grid_starts_where_the_first_coefficient_enters(name):
    model, y, _ = CASES[name]
    path = penalty_path(model := configured(model, l1_ratio=1), X, y, alphas=2, offset=OFFSETS)
    assert not path.coef[0].any()
    assert model.set_params(alpha=0.99 * path.alphas[0]).fit(X, y, offset=OFFSETS).coef_.any()


def test_folds_of_softmax():
    model = LinearClassifierCV("softmax", alphas=[ALPHA], cv=KFold(2), backend="numpy")
    _, scores = optimum(CASES["softmax"][2], weights=np.arange(240) >= 120)
    expected = log_loss(CLASSES[:120], special.softmax(scores[:120], 1))
    assert model.fit(X, CLASSES, offset=OFFSETS).cv_scores_[0, 0] == pytest.approx(-expected, 1e-4)


@pytest.mark.parametrize(
    "scoring",
    [
        lambda model, X, y: -mean_poisson_deviance(y, model.predict(X)),
        lambda model, X, y, offset: -mean_poisson_deviance(y, model.predict(X, offset=offset)),
    ],
)
def test_a_plain_function_scores_with_the_held_out_offsets(scoring):
    y, offset, design = COUNTS[:, 0], OFFSETS[:, 0], sm.add_constant(X)
    model = LinearRegressorCV("poisson", alphas=[0], cv=KFold(2), scoring=scoring, tol=1e-12)
    peer = sm.GLM(y[120:], design[120:], sm.families.Poisson(), offset[120:]).fit()
    expected = mean_poisson_deviance(y[:120], peer.predict(design[:120], offset=offset[:120]))
    assert model.fit(X, y, offset=offset).cv_scores_[0, 0] == pytest.approx(-expected, 1e-5)


@pytest.mark.parametrize("loss", ["half_squared", "poisson", "logistic"])
def test_a_partial_fit_takes_the_textbooks_step(loss):
    offset, settings = OFFSETS[:, 0], {"step": 0.01, "schedule": "constant", "batch_size": 240}
    if loss == "logistic":
        y, means = CLASSES == 0, special.expit(offset)
        model = LinearClassifier(alpha=0, **settings).partial_fit(X, y, [0, 1], offset=offset)
    else:
        y, means = COUNTS[:, 0], np.exp(offset) if loss == "poisson" else offset
        model = LinearRegressor(loss, **settings).partial_fit(X, y, offset=offset)
    expected = -0.01 * (means - y) @ sm.add_constant(X) / 240
    assert_allclose(np.append(model.intercept_, model.coef_), expected, rtol=1e-8)

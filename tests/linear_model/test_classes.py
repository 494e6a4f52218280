"""Each class gives what its namesake in scikit-learn gives when that is run to convergence."""

import inspect
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import linear_model as theirs
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import ShuffleSplit

from tests.cuda.support import any_gpu
from wdbc_gd import linear_model as ours
from wdbc_gd.linear_model._base import VERSION, Translated, with_backend
from wdbc_kernels.residence import on_host
from wdbc_kernels.storage.gpu_arrays import is_gpu_array

from .objectives import objective

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")

_rng = np.random.default_rng(0)
X = _rng.standard_normal((81, 4)) * (_rng.random((81, 4)) < 0.8) + [0, 0, 1, 0]
SEVERAL = X @ _rng.standard_normal((4, 3)) + _rng.standard_normal((81, 3)) + 2
SEVERAL = SEVERAL[order := np.argsort(SEVERAL[:, 0])]  # so that shuffled folds would show
X, WEIGHTS = X[order], _rng.uniform(0, 5, 81)
ONE, AMOUNTS = SEVERAL[:, 0], np.exp(SEVERAL[:, 0] / 4)
TWO, THREE = np.where(ONE + _rng.normal(size=81) > 2, "yes", "no"), SEVERAL.argmax(axis=1)

TIGHT = {"tol": 1e-11, "max_iter": 20_000}
FEW = {"n_alphas" if VERSION < (1, 7) else "alphas": 6}
NEWTON = TIGHT | {"solver": "newton-cholesky"}
L1 = {"penalty": "l1"} if VERSION < (1, 8) else {"l1_ratio": 1}
MIXED = {"l1_ratio": 0.4, "solver": "saga"} | (
    {"penalty": "elasticnet"} if VERSION < (1, 8) else {}
)
CASES = [
    ("LinearRegression", {}, ONE),
    ("LinearRegression", {"fit_intercept": False}, ONE[:, None]),
    ("LinearRegression", {}, SEVERAL),
    ("LinearRegression", {"positive": True}, SEVERAL),
    ("Ridge", {"alpha": 30}, ONE),
    ("Ridge", {"alpha": 30}, ONE[:, None]),
    ("Ridge", {"alpha": np.array([30, 0, 5])}, SEVERAL),
    ("Ridge", {"alpha": np.array([30, 5, 30]), "positive": True, "tol": 1e-12}, SEVERAL),
    ("Lasso", TIGHT | {"alpha": 0.3}, SEVERAL),
    ("Lasso", TIGHT | {"alpha": 0.1, "positive": True}, ONE[:, None]),
    ("ElasticNet", TIGHT | {"alpha": 0.3, "fit_intercept": False}, ONE),
    ("LassoCV", TIGHT | FEW | {"eps": 0.05}, ONE),
    ("LassoCV", TIGHT | FEW | {"positive": True, "cv": 3}, -ONE),
    ("LassoCV", TIGHT | {"alphas": [0.1, 1, 0.01], "cv": ShuffleSplit(2, random_state=0)}, ONE),
    ("ElasticNetCV", TIGHT | FEW | {"l1_ratio": [0.2, 1], "fit_intercept": False, "cv": 2}, ONE),
    ("ElasticNetCV", TIGHT | {"l1_ratio": [0.9, 0], "alphas": [0.1, 1], "cv": 2}, ONE),
    ("LogisticRegression", NEWTON | {"C": 0.1}, TWO),
    ("LogisticRegression", NEWTON | {"C": np.inf}, TWO),
    ("LogisticRegression", NEWTON | {"class_weight": "balanced"}, THREE),
    ("LogisticRegression", NEWTON | {"class_weight": {0: 7}, "C": 0.02}, THREE),
    ("LogisticRegression", TIGHT | MIXED | {"C": 0.1}, THREE),
    ("LogisticRegression", TIGHT | {"solver": "liblinear", "C": 0.05}, TWO),
    ("LogisticRegression", TIGHT | L1 | {"solver": "liblinear", "intercept_scaling": 3}, TWO),
    ("PoissonRegressor", NEWTON, AMOUNTS.round()),
    ("GammaRegressor", NEWTON | {"alpha": 0.1}, AMOUNTS),
    ("TweedieRegressor", NEWTON, ONE),
    ("TweedieRegressor", TIGHT | {"link": "log"}, ONE),
    *[("TweedieRegressor", TIGHT | {"power": power}, AMOUNTS) for power in (0.5, 1.5, 3)],
    ("QuantileRegressor", {"quantile": 0.3, "alpha": 0.03}, ONE),
]
if VERSION < (1, 8):
    CASES += [
        ("LogisticRegression", TIGHT | {"multi_class": "multinomial", "C": 0.1}, TWO),
        ("LogisticRegression", NEWTON | {"multi_class": "ovr", "class_weight": {0: 3}}, THREE),
        ("LogisticRegression", TIGHT | {"solver": "liblinear"}, THREE),
    ]
OF_THE_ALGORITHM = {"n_iter_", "dual_gap_", "solver_"}


def pair(name, params, X, y, weights=None):
    return [getattr(each, name)(**params).fit(X, y, weights) for each in (ours, theirs)]


def attributes(model):
    return {name for name in vars(model) if name.endswith("_") and name[0] != "_"}


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize(("name", "params", "y"), CASES)
def test_same_attributes_and_predictions(name, params, y, weights):
    with warnings.catch_warnings(action="error", category=UserWarning):
        found = getattr(ours, name)(**params).fit(X, y, weights)
    expected = getattr(theirs, name)(**params).fit(X, y, weights)
    assert attributes(found) == attributes(expected) | {"solution_"}
    for each in attributes(expected):
        own, other = getattr(found, each), getattr(expected, each)
        assert np.shape(own) == np.shape(other), each
        if each not in OF_THE_ALGORITHM:
            assert own == pytest.approx(other, abs=2e-5), each
    for method in "predict", "predict_proba":
        if hasattr(expected, method):
            assert getattr(found, method)(X) == pytest.approx(
                getattr(expected, method)(X), abs=1e-4
            )
    assert found.score(X, y) == pytest.approx(expected.score(X, y), abs=1e-5)


@pytest.mark.parametrize("name", ours.__all__)
def test_parameters_are_scikit_learns_and_backend(name):
    own, other = (
        dict(inspect.signature(getattr(each, name)).parameters) for each in (ours, theirs)
    )
    assert own.pop("backend").default == "auto"
    assert list(own.items()) == list(other.items())
    model = clone(getattr(ours, name)(backend="numpy"))
    if name.endswith("CV"):
        model.set_params(**FEW)
    assert pickle.loads(pickle.dumps(model.fit(X, THREE + 1))).solution_.backend == "numpy"


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", [name for name in ours.__all__ if not name.endswith("CV")])
def test_defaults_end_no_worse_on_wdbc(name):
    X, y = load_breast_cancer(return_X_y=True)
    X, y = (X, y) if name == "LogisticRegression" else (X[:, 1:], X[:, 0])
    with np.errstate(all="ignore"):
        found, expected = pair(name, {}, X, y)
    assert found.solution_.converged
    assert objective(found, X, y) <= objective(expected, X, y) * (1 + 1e-8)


def test_dual_gap_bounds_the_distance_to_the_optimum_in_its_units():
    X = sparse.random_array((600, 1500), density=0.05, rng=0, format="csr")
    y = 1000 * np.random.default_rng(0).standard_normal(600)
    with pytest.warns(ConvergenceWarning, match="^Lasso: ran out of iterations"):
        early = ours.Lasso(max_iter=1).fit(X, y)
    done = ours.Lasso().fit(X, y)
    assert early.n_iter_ == 1
    assert 1 < objective(early, X, y) - objective(done, X, y) <= early.dual_gap_
    assert 0 <= done.dual_gap_ <= 1e-8 * objective(done, X, y)


def test_a_loose_tol_and_the_choice_of_algorithm_change_nothing():
    usual = ours.LogisticRegression().fit(X, TWO).coef_
    other = ours.LogisticRegression(tol=0.5, solver="sag", dual=True, random_state=3)
    assert np.array_equal(other.fit(X, TWO).coef_, usual)


@pytest.mark.parametrize("shape", [(60, 5), (4, 9), (30, 200), (3000, 200)])
def test_rank_and_singular_values_of_dependent_columns_in_unequal_units(shape):
    rng = np.random.default_rng(1)
    X = rng.standard_normal(shape) * np.geomspace(1, 1e4, shape[1]) + 5
    X[:, 1] = 2 * X[:, 0]
    found = ours.LinearRegression().fit(X, y := rng.standard_normal(len(X)))
    coef, _, rank, values = np.linalg.lstsq(X - X.mean(axis=0), y - y.mean(), rcond=1e-11)
    assert found.rank_ == rank == min(shape) - 1
    assert found.singular_ == pytest.approx(values, rel=1e-8, abs=1e-8)
    assert found.coef_ == pytest.approx(coef, rel=1e-6)


@pytest.mark.parametrize("intercept", [True, False])
def test_wide_sparse_least_squares_is_of_least_norm(intercept, backend_name):
    X = sparse.random_array((20, 53_000), density=0.002, rng=0, format="csr")
    y, weights = SEVERAL[::4][:20, :2], WEIGHTS[:20] * (np.arange(20) > 1)
    found = ours.LinearRegression(fit_intercept=intercept, backend=backend_name).fit(X, y, weights)
    used = np.unique(X.indices)
    expected = theirs.LinearRegression(fit_intercept=intercept)
    expected.fit(X[:, used].toarray(), y, weights)
    assert found.coef_[:, used] == pytest.approx(expected.coef_, abs=1e-6)
    assert found.intercept_ == pytest.approx(expected.intercept_, abs=1e-6)


@pytest.mark.parametrize(
    ("name", "params", "y"),
    [("PoissonRegressor", {"alpha": 0}, AMOUNTS), ("LogisticRegression", {"C": np.inf}, THREE)],
)
def test_without_a_penalty_equal_columns_share_their_effect(name, params, y):
    twice = getattr(ours, name)(**params, tol=1e-10).fit(np.hstack([X, X]), y)
    once = getattr(theirs, name)(**params, **TIGHT).fit(X, y)
    assert twice.coef_ == pytest.approx(np.hstack([once.coef_, once.coef_]) / 2, abs=1e-5)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("y", [THREE, THREE > 0], ids=["three", "two"])
def test_a_class_without_weight_keeps_its_place_in_the_objective(y, intercept):
    params, weights = TIGHT | {"fit_intercept": intercept, "C": 0.1}, WEIGHTS * (y > 0)
    found, expected = pair("LogisticRegression", params, X, y, weights)
    assert found.coef_ == pytest.approx(expected.coef_, abs=1e-5)
    assert found.predict_proba(X) == pytest.approx(expected.predict_proba(X), abs=1e-5)


def test_a_frame_is_read_as_scikit_learn_reads_it():
    frame = pd.DataFrame(X.astype(np.float32), columns=list("abcd"))
    assert ours.Ridge().fit(frame, ONE).coef_.dtype == np.float32
    frame["rooms"] = pd.Categorical(THREE)  # numbers there, where our own estimators see levels
    found, expected = pair("Ridge", {}, frame, ONE)
    assert found.coef_ == pytest.approx(expected.coef_, abs=1e-5)
    assert list(found.feature_names_in_) == list(frame)


def test_inputs_are_never_changed():
    given = [each.copy() for each in (X, ONE, WEIGHTS)]
    ours.Ridge(copy_X=False).fit(*given)
    assert all(map(np.array_equal, given, (X, ONE, WEIGHTS)))


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (ours.TweedieRegressor(power=1, link="identity"), AMOUNTS, "link='identity' with power=1"),
        (ours.TweedieRegressor(power=-1), AMOUNTS, "link='auto' with power=-1"),
        (ours.TweedieRegressor(power=3), THREE, "y holds 0, but .* above 0"),
        (ours.Ridge(alpha=np.ones(2)), SEVERAL, "2 penalties, but y has 3"),
        (ours.Ridge(alpha=np.array([1, -1, 1])), SEVERAL, "alpha must be"),
        (ours.ElasticNetCV(l1_ratio=[0, 1]), ONE, "l1_ratio=0"),
        (ours.LassoCV(), SEVERAL, "MultiTaskLassoCV"),
        (ours.LogisticRegression(C=-1), TWO, "'C' parameter"),
        (ours.LogisticRegression(solver="liblinear", class_weight={0: 2}), THREE, "OneVsRest"),
    ],
)
def test_refusals_name_their_cause(model, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)


def test_a_parameter_of_a_later_scikit_learn_is_refused_rather_than_ignored():
    class Later(theirs.LinearRegression):
        def __init__(self, *, positive=False, shrink=0):
            self.positive, self.shrink = positive, shrink

    kind = with_backend(type("Ours", (Translated, Later), {}))
    assert kind()._checked(X, ONE, None)[0] is X
    with pytest.raises(ValueError, match="shrink is new"):
        kind(shrink=1)._checked(X, ONE, None)


def test_separable_classes_are_explained_in_terms_of_c():
    with pytest.warns(ConvergenceWarning, match="^LogisticRegression: .*separable.* a finite C"):
        ours.LogisticRegression(C=np.inf).fit(X, X[:, 0] > 0.1)


@pytest.mark.parametrize(
    ("name", "params", "y"),
    [
        ("LinearRegression", {}, SEVERAL),
        ("Ridge", {"alpha": 30}, ONE),
        ("LassoCV", {"cv": 2} | dict.fromkeys(FEW, 2), ONE),
        ("LogisticRegression", {"class_weight": "balanced"}, THREE),
        ("LogisticRegression", {"solver": "liblinear"}, THREE % 2),
        ("PoissonRegressor", {"alpha": 0}, AMOUNTS),
    ],
)
def test_arrays_on_a_gpu(name, params, y):
    expected = getattr(ours, name)(**params).fit(X, y, WEIGHTS)
    with any_gpu() as cupy:
        given = [cupy.asarray(each) for each in (X, y, WEIGHTS)]
        found = getattr(ours, name)(**params).fit(*given)
        assert np.ravel(found.solution_)[0].backend == "cupy"
        assert found.coef_ == pytest.approx(expected.coef_, abs=1e-4)
        for method in "predict", "predict_proba", "predict_log_proba", "decision_function":
            if hasattr(found, method):
                assert is_gpu_array(result := getattr(found, method)(given[0]))
                assert on_host(result) == pytest.approx(getattr(found, method)(X))
        assert found.score(*given) == pytest.approx(found.score(X, y, WEIGHTS))

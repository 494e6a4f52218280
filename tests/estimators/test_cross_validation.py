"""Cross-validation, against a grid search and against fits to each fold's rows."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import linear_model, metrics, model_selection
from sklearn.base import clone, is_classifier
from sklearn.metrics import make_scorer, max_error
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.estimator_checks import parametrize_with_checks

from tests.estimators.support import dealt
from tests.estimators.test_paths import ALPHAS, MODELS, targets_data
from tests.estimators.test_softmax import classes_data
from wdbc_gd import (
    LinearClassifier,
    LinearClassifierCV,
    LinearRegressor,
    LinearRegressorCV,
    load_model,
    penalty_path,
    save_model,
)
from wdbc_kernels import quantile
from wdbc_kernels.cpu.dense.block import DenseBlock

pytestmark = pytest.mark.filterwarnings("ignore:.*the best alpha")


def first_coefficient_times_rows(model, X, y):
    return model.coef_.flat[0] * X[:, 0].sum() + y.sum()


def relabelled(labels, dtype):
    X, y = classes_data(150, 5, len(labels))
    return X, np.array(labels, dtype)[y]


BOOTSTRAP = [(np.arange(100) ** 2 % 97, np.array([119, 101, 110, 101]))] * 2
SEARCHES = {
    "stratified": (LinearClassifierCV(scoring="accuracy"), classes_data(150, 5, 2)),
    "ranked": (LinearClassifierCV("squared_hinge", scoring="roc_auc"), classes_data(150, 5, 2)),
    "softmax": (LinearClassifierCV("softmax", cv=3, scoring="neg_log_loss"), classes_data(150)),
    "balanced": (
        LinearClassifierCV(
            class_weight="balanced",
            cv=model_selection.ShuffleSplit(3, test_size=0.4, random_state=0),
            scoring="neg_log_loss",
        ),
        classes_data(150),
    ),
    "time series": (
        LinearRegressorCV(cv=model_selection.TimeSeriesSplit(3), scoring="r2"),
        targets_data(),
    ),
    "groups": (
        LinearRegressorCV(l1_ratio=1, cv=model_selection.GroupKFold(3), scoring="r2"),
        MODELS["huber"][1],
    ),
    "repeated rows": (LinearRegressorCV(cv=BOOTSTRAP, scoring="r2"), MODELS["huber"][1]),
    "text labels": (LinearClassifierCV(scoring="neg_log_loss"), relabelled(["b", "a", "c"], str)),
    "text objects": (LinearClassifierCV(scoring="f1_macro"), relabelled(["b", "a"], object)),
    "binary log loss": (LinearClassifierCV(scoring="neg_log_loss"), relabelled([7, -2], int)),
    "squared": (LinearRegressorCV(scoring="neg_mean_squared_error"), MODELS["huber"][1]),
    "root": (LinearRegressorCV(scoring="neg_root_mean_squared_error"), targets_data()),
    "absolute": (LinearRegressorCV(scoring="neg_mean_absolute_error"), targets_data()),
    "unweighted": (LinearRegressorCV(scoring="neg_max_error"), MODELS["huber"][1]),
    "callable": (LinearRegressorCV(scoring=first_coefficient_times_rows), MODELS["huber"][1]),
}


def plain_model(model):
    settings = model.get_params()
    del settings["cv"], settings["scoring"], settings["alphas"], settings["rule"]
    return (LinearClassifier if is_classifier(model) else LinearRegressor)(**settings)


@pytest.mark.filterwarnings("ignore:The scoring .* does not support sample_weight")
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("name", SEARCHES)
def test_scores_and_choice_are_a_grid_searchs(name, weighted):
    model, (X, y) = SEARCHES[name]
    model = clone(model).set_params(alphas=ALPHAS, tol=1e-13)
    options = {"sample_weight": 1.0 + np.arange(len(y)) % 3} if weighted else {}
    options |= {"groups": np.arange(len(y)) % 7} if name == "groups" else {}
    plain, cv, scoring = plain_model(model), model.cv, model.scoring
    if isinstance(cv, int):
        cv = dealt(y, cv, classes=is_classifier(model))
    search = model_selection.GridSearchCV(plain, {"alpha": ALPHAS}, cv=cv, scoring=scoring)
    results = search.fit(X, y, **options).cv_results_
    expected = [results[f"split{fold}_test_score"] for fold in range(search.n_splits_)]
    np.testing.assert_allclose(model.fit(X, y, **options).cv_scores_.T, expected, rtol=1e-5)
    assert model.alpha_ == search.best_params_["alpha"]
    assert model.alphas_.tolist() == ALPHAS
    np.testing.assert_allclose(model.coef_, search.best_estimator_.coef_, atol=1e-9)


def test_every_backend_and_storage_scores_alike(backend_name):
    X, Y = targets_data(60)
    options = {"cv": dealt(Y, 3), "scoring": "neg_mean_squared_error"}
    search = model_selection.GridSearchCV(linear_model.Ridge(), {"alpha": [4.0, 40.0]}, **options)
    expected = search.fit(X, Y).cv_results_["mean_test_score"] / 2
    for store in (np.asarray, sparse.csr_array):
        model = LinearRegressorCV(alphas=[0.1, 1.0], cv=3, backend=backend_name).fit(store(X), Y)
        np.testing.assert_allclose(model.cv_scores_.mean(axis=1), expected, rtol=1e-9)


def log_loss(model, X, y, weights):
    return metrics.log_loss(y, model.predict_proba(X), sample_weight=weights)


def against_the_rest(model, X, y, weights):
    signs = np.where(y[:, None] == model.classes_, 1, -1)
    return np.average(np.logaddexp(0, -signs * model.decision_function(X)).mean(1), weights=weights)


def of_predictions(metric, factor=1, **options):
    return lambda model, X, y, w: factor * metric(y, model.predict(X), sample_weight=w, **options)


TWO, NUMBERS = relabelled(["no", "yes"], object), MODELS["huber"][1]
COUNTS = NUMBERS[0], np.round(abs(NUMBERS[1]))
MINUS_ACCURACY = of_predictions(metrics.accuracy_score, -1)
DEFAULTS = {
    "logistic": (LinearClassifierCV(), TWO, log_loss),
    "balanced": (LinearClassifierCV(class_weight="balanced"), TWO, log_loss),
    "softmax": (LinearClassifierCV("softmax"), classes_data(150), log_loss),
    "softmax of two": (LinearClassifierCV("softmax"), TWO, log_loss),
    "against the rest": (LinearClassifierCV(), classes_data(150), against_the_rest),
    "hinge": (LinearClassifierCV("hinge", tol=1e-6), TWO, MINUS_ACCURACY),
    "squared hinge": (LinearClassifierCV("squared_hinge"), classes_data(150), MINUS_ACCURACY),
    "perceptron": (LinearClassifierCV("perceptron", tol=1e-3), TWO, MINUS_ACCURACY),
    "targets": (
        LinearRegressorCV(),
        targets_data(),
        of_predictions(metrics.mean_squared_error, 0.5),
    ),
    "poisson": (
        LinearRegressorCV("poisson"),
        COUNTS,
        of_predictions(metrics.mean_poisson_deviance, 0.5),
    ),
    "quantile": (
        LinearRegressorCV(quantile(level=0.8)),
        NUMBERS,
        of_predictions(metrics.mean_pinball_loss, alpha=0.8),
    ),
}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", DEFAULTS)
def test_the_default_score_is_minus_the_held_out_loss(name):
    model, (X, y), loss = DEFAULTS[name]
    model, weights = clone(model).set_params(alphas=[0.05], cv=3), np.arange(len(y)) % 4.0
    found = model.fit(X, y, sample_weight=weights).cv_scores_[0]
    folds = dealt(y, 3, weights, is_classifier(model))
    for score, (training, test) in zip(found, folds, strict=True):
        if name == "perceptron":  # its shuffle is of all the rows
            training = X, y, weights * np.isin(np.arange(len(y)), training)
        else:
            training = X[training], y[training], weights[training]
        alone, held = plain_model(model).set_params(alpha=0.05).fit(*training), weights[test]
        if name == "balanced":
            options = {"classes": alone.classes_, "y": training[1], "sample_weight": training[2]}
            held = held * compute_class_weight("balanced", **options)[(y[test] == "yes") * 1]
        assert score == pytest.approx(-loss(alone, X[test], y[test], held), rel=1e-3)


def test_a_number_of_folds_is_a_seeded_shuffle():
    y = np.arange(1003.0)
    tests = [test for _, test in dealt(y)]
    assert sorted(np.concatenate(tests)) == y.tolist()
    assert sorted(map(len, tests)) == [200, 200, 201, 201, 201]
    for test in tests:
        assert abs(test.mean() - 501) < 80
        assert 0.1 < np.mean(np.diff(test) == 1) < 0.3  # a fifth of the neighbours stay together
    assert np.array_equal(dealt(y, random_state=0)[0][1], tests[0])
    for other in 1, None, np.random.RandomState(0), np.random.default_rng(5):
        assert len(np.intersect1d(dealt(y, random_state=other)[0][1], tests[0])) < 80


@pytest.mark.parametrize("seed", range(3))
def test_each_fold_gets_its_share_of_every_class_and_of_the_rows_with_weight(seed):
    y = np.repeat(["a", "b", "c", "d"], [200, 31, 9, 2])
    weights = (np.arange(len(y)) % 3 == 0) | (y == "d")
    folds = dealt(y, 4, weights, classes=True, random_state=seed)
    counts = np.array([[np.sum(y[test] == each) for each in "abcd"] for _, test in folds])
    assert counts.sum() == weights.sum()
    assert np.ptp(counts, axis=0).max() == np.ptp(counts.sum(axis=1)) == 1


def test_leave_one_out_is_the_closed_forms():
    X, y = NUMBERS[0][:25], NUMBERS[1][:25]
    peer = linear_model.RidgeCV(24 * np.array(ALPHAS), store_cv_results=True).fit(X, y)
    found = LinearRegressorCV(alphas=ALPHAS, cv=model_selection.LeaveOneOut()).fit(X, y)
    assert_allclose(found.cv_scores_, -peer.cv_results_.T / 2, rtol=1e-7)
    shuffled = LinearRegressorCV(alphas=ALPHAS, cv=25).fit(X, y).cv_scores_
    assert_allclose(np.sort(shuffled), np.sort(found.cv_scores_))


@pytest.mark.parametrize("loss", ["logistic", "softmax", "exponential"])
def test_a_class_that_a_fold_never_saw_leaves_the_choice_to_the_others(loss):
    X, y = classes_data(90, 5, 3)
    y[0] = 7
    model = LinearClassifierCV(loss, alphas=ALPHAS, cv=model_selection.KFold(3)).fit(X, y)
    assert model.classes_.tolist() == [0, 1, 2, 7]
    folds = [(np.arange(29, 89), np.arange(29))]
    without = clone(model).set_params(cv=folds).fit(X[1:], y[1:]).cv_scores_[:, 0]
    assert_allclose(model.cv_scores_[:, 0], without * (1 if loss == "softmax" else 3 / 4), 1e-4)


@pytest.mark.filterwarnings("ignore:Only one class", "ignore:a fold that lacks a class")
@pytest.mark.parametrize(("classes", "scoring"), [(2, "roc_auc"), (3, "roc_auc_ovr")])
def test_folds_that_cannot_be_scored_do_not_count(classes, scoring):
    X, y = classes_data(90, 5, classes)
    y[np.flatnonzero(y == 0)[3:]] = 1
    model = LinearClassifierCV(alphas=ALPHAS, scoring=scoring).fit(X, y)
    assert np.isnan(model.cv_scores_).sum(axis=1).tolist() == [2] * 4
    assert model.alpha_ == ALPHAS[np.nanmean(model.cv_scores_, axis=1).argmax()]


@pytest.mark.parametrize("scoring", [None, "r2", "neg_max_error", first_coefficient_times_rows])
def test_held_out_rows_without_weight_do_not_count(scoring):
    (X, y), rows = NUMBERS, np.arange(120)
    model = LinearRegressorCV(alphas=[0.1], cv=model_selection.KFold(3), scoring=scoring)
    found = model.fit(X, y, sample_weight=rows >= 50).cv_scores_[0]
    expected = model.set_params(cv=[(rows[30:70], rows[:30])]).fit(X[50:], y[50:]).cv_scores_
    assert np.isnan(found[0])
    assert found[1] == pytest.approx(expected.item())


def test_sorted_rows_and_a_rare_class_keep_their_signal():
    rng = np.random.default_rng(3)
    X = rng.standard_normal((3000, 4))
    rare = rng.logistic(size=3000) + X[:, 0] > 4
    order = np.argsort(signal := X[:, 0] + rng.standard_normal(3000))
    assert LinearRegressorCV().fit(X[order], signal[order]).coef_[0] == pytest.approx(1, abs=0.06)
    assert LinearClassifierCV().fit(X, rare).coef_[0, 0] == pytest.approx(1, abs=0.25)


def test_a_lassos_grid_goes_on_to_the_narrow_columns():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((400, 4))
    y = X[:, 0] + X[:, 1] + 0.3 * rng.standard_normal(400)
    assert len(LinearRegressorCV(l1_ratio=1).fit(X, y).alphas_) == 30
    model = LinearRegressorCV(l1_ratio=1).fit(X * [1e6, 1, 1, 1], y)
    assert_allclose(model.coef_ * [1e6, 1, 1, 1], [1, 1, 0, 0], atol=0.05)
    assert model.cv_scores_.shape == (len(model.alphas_), 5)


@pytest.mark.parametrize("kind", [LinearClassifierCV, LinearRegressorCV])
def test_an_l2_search_on_wide_sparse_rows_ends_once_they_are_overfitted(kind):
    rng = np.random.default_rng(0)
    rare = sparse.random_array((120, 5000), density=0.002, rng=0)
    X = sparse.hstack([common := rng.standard_normal((120, 3)), rare], format="csr")
    y = common.sum(axis=1) + rng.standard_normal(120) > 0
    model, whole = (kind(cv=3).fit(each, 1 * y) for each in (X, X.toarray()))
    count = len(model.alphas_)
    assert count < len(whole.alphas_) - 4
    assert model.alpha_ == pytest.approx(whole.alpha_)
    assert_allclose(model.cv_scores_, whole.cv_scores_[:count], rtol=1e-3)


@pytest.mark.parametrize("scoring", [None, "r2", "explained_variance"])
def test_a_folds_alphas_are_scored_from_one_read(scoring, monkeypatch):
    X, Y = targets_data(3000, 6, 2)
    matmat, scored = DenseBlock.matmat, []
    monkeypatch.setattr(DenseBlock, "matmat", lambda *of: scored.append(of) or matmat(*of))
    LinearRegressorCV(alphas=40, cv=3, scoring=scoring, backend="numba").fit(X, Y)
    assert [(block.shape[0], len(W)) for block, W in scored] == [(1000, 80)] * 3


@pytest.mark.parametrize("scoring", [None, "r2", "explained_variance"])
def test_scores_are_the_same_in_small_runs(scoring, monkeypatch):
    X, Y = targets_data(700)
    model, weights = LinearRegressorCV(alphas=ALPHAS, cv=2, scoring=scoring), np.arange(700) ** 2
    expected = model.fit(X, Y, sample_weight=weights).cv_scores_
    monkeypatch.setattr("wdbc_gd.estimators.scoring._RUN_SCORES", 12 * 150)
    monkeypatch.setattr("wdbc_gd.estimators.scoring._MOST_HELD_SCORES", 9 * 350)
    monkeypatch.setattr("wdbc_gd.rows.folds._COPIED_ENTRIES", 1)
    assert_allclose(model.fit(X, Y, sample_weight=weights).cv_scores_, expected)


def test_folds_copy_no_rows():
    X, Y = targets_data(40_000, 100, 1)
    model = LinearRegressorCV(alphas=ALPHAS, backend="numba").fit(X[:3000], Y[:3000, 0])
    tracemalloc.start()
    model.fit(X, Y[:, 0])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 3


@pytest.mark.parametrize(
    "fit",
    [
        lambda X, y: LinearClassifier(backend="numba").fit(X, y),
        lambda X, y: LinearClassifierCV(alphas=[0.1], backend="numba").fit(X, y > 4),
        lambda X, y: penalty_path(LinearRegressor(l1_ratio=1, backend="numba"), X, y, alphas=9),
        lambda X, y: LinearRegressor("huber", l1_ratio=1, alpha=4e-3, backend="numba").fit(X, y),
    ],
    ids=["classes", "folds", "path", "some columns"],
)
def test_many_models_take_little_memory(fit):
    X, y = classes_data(80_000, 160, 10)
    fit(X, y)
    tracemalloc.start()
    fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 4


def test_a_fold_without_weight_is_named():
    model = LinearRegressorCV(cv=model_selection.KFold(3))
    with pytest.raises(ValueError, match=r"in fold 0 .* sample weight of zero"):
        model.fit(*targets_data(), sample_weight=np.arange(120) < 40)


def test_a_best_alpha_at_an_end_warns():
    with pytest.warns(UserWarning, match="best alpha, 10, is the smallest") as caught:
        LinearRegressorCV(alphas=[1000, 10, 100]).fit(*targets_data())
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"alphas": 0.1}, "alphas must be a sequence"),
        ({"alphas": []}, "alphas must be a sequence"),
        ({"alphas": [1, -1]}, "each of alphas must be"),
        ({"cv": 1}, "2 or more folds"),
        ({"cv": 500}, "500 folds of"),
        ({"cv": []}, "no folds"),
        *[
            ({"cv": cv}, "PredefinedSplit")
            for cv in (np.arange(120) % 2, [0, 1] * 60, pd.Series(["f1", "f2"] * 60), "5", 2.5)
        ],
        ({"random_state": "seven"}, "random_state must be"),
        ({"cv": [([0, 1], [500])]}, "not made of rows of X"),
        ({"cv": [([0, 1], [])]}, "none to test on"),
        ({"scoring": ["r2"]}, "one scorer's name"),
        ({"scoring": max_error}, r"make_scorer\(max_error\)"),
        ({"scoring": make_scorer(lambda y, predicted: np.nan)}, "every alpha's score is NaN"),
    ],
)
def test_bad_settings_are_explained(settings, message):
    with pytest.raises(ValueError, match=message):
        LinearRegressorCV(**settings).fit(*targets_data())


@pytest.mark.parametrize(
    ("model", "data", "method"),
    [
        (LinearClassifier("softmax"), classes_data(), "predict_proba"),
        (LinearClassifierCV("softmax", alphas=2, cv=2), classes_data(), "predict_proba"),
        (LinearRegressorCV(alphas=2, cv=2), targets_data(), "predict"),
    ],
)
def test_model_files_keep_the_new_models(model, data, method, tmp_path):
    frame = pd.DataFrame(data[0]).add_prefix("x")
    save_model(model.fit(frame, data[1]), tmp_path / "model.json")
    loaded = load_model(tmp_path / "model.json")
    assert np.array_equal(getattr(loaded, method)(frame), getattr(model, method)(frame))
    assert loaded.alpha == getattr(model, "alpha_", 1e-4)


@parametrize_with_checks([LinearClassifierCV(alphas=2, cv=2), LinearRegressorCV(alphas=2, cv=2)])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)

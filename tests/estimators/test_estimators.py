import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

from tests.cuda.support import any_gpu
from tests.solvers.optima import noisy_data, wdbc
from wdbc_gd import LinearClassifier, LinearRegressor
from wdbc_gd.solvers import duals
from wdbc_kernels import get_backend, huber
from wdbc_kernels.storage.gpu_arrays import is_gpu_array


def reference(rows, alpha=1e-2, **settings):
    return LogisticRegression(C=1 / (alpha * rows), solver="newton-cholesky", tol=1e-12, **settings)


@parametrize_with_checks([LinearClassifier(), LinearClassifier("softmax"), LinearRegressor()])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", [LinearClassifier, LinearRegressor])
def test_feature_names_are_kept_and_checked(kind):
    check_dataframe_column_names_consistency(kind.__name__, kind())


@pytest.mark.parametrize(
    "labels", [[0, 1], [-1.0, 1.0], [0.5, 1.5], [False, True], ["benign", "malignant"]]
)
@pytest.mark.parametrize("holder", [np.array, list, pd.Series, pd.Categorical])
def test_labels_come_back_as_given(labels, holder):
    X, signs = wdbc()
    y = np.array(labels)[(signs > 0) * 1]
    expected = reference(len(y)).fit(X, signs)
    model = LinearClassifier(alpha=1e-2).fit(X, holder(y))
    assert model.predict(X).tolist() == [labels[int(z > 0)] for z in expected.predict(X)]
    assert type(model.predict(X).tolist()[0]) is type(labels[0])
    assert model.predict_proba(X) == pytest.approx(expected.predict_proba(X), abs=1e-6)


def test_three_classes_are_one_against_the_rest():
    X, y = load_iris(return_X_y=True)
    expected = OneVsRestClassifier(reference(len(y))).fit(X, y)
    model = LinearClassifier(alpha=1e-2).fit(X, y)
    assert model.decision_function(X) == pytest.approx(expected.decision_function(X), abs=1e-5)
    assert model.predict_proba(X) == pytest.approx(expected.predict_proba(X), abs=1e-6)
    assert np.array_equal(model.predict(X), expected.predict(X))
    assert len(model.solution_) == 3


@pytest.mark.parametrize(("class_weight", "total"), [("balanced", 569), ({1: 3}, 357 + 3 * 212)])
def test_class_weights(class_weight, total):
    expected = reference(total, class_weight=class_weight).fit(*wdbc())
    model = LinearClassifier(alpha=1e-2, class_weight=class_weight).fit(*wdbc())
    assert model.coef_ == pytest.approx(expected.coef_, abs=1e-5)


def test_a_score_of_zero_predicts_the_second_class():
    model = LinearClassifier(fit_intercept=False).fit([[-1.0], [1.0]], ["no", "yes"])
    assert model.predict([[0.0]]) == "yes"


def test_a_warm_start_saves_iterations():
    model = LinearClassifier(warm_start=True).fit(*wdbc())
    cold, coef = model.n_iter_, model.coef_
    assert model.fit(*wdbc()).n_iter_ == 1 < cold
    assert model.coef_ == pytest.approx(coef, abs=1e-4)


@pytest.mark.parametrize(
    "model", [LinearRegressor(alpha=0.05, l1_ratio=1), LinearClassifier(alpha=0.03, l1_ratio=1)]
)
def test_select_from_model_keeps_the_columns_that_a_lasso_does(model):
    X, y = wdbc()
    selector = SelectFromModel(model).fit(scale(X), (y == y[0]) * 1)
    sizes = abs(selector.estimator_.coef_.ravel())
    assert 0 < np.count_nonzero(sizes > sizes.mean()) < np.count_nonzero(sizes) < len(sizes)
    assert selector.get_support().tolist() == (sizes > 0).tolist()
    ridge = SelectFromModel(clone(model).set_params(l1_ratio=0)).fit(scale(X), (y == y[0]) * 1)
    assert ridge.threshold_ == abs(ridge.estimator_.coef_).mean()


def test_in_a_pipeline_and_a_parallel_search():
    pipeline = make_pipeline(StandardScaler(), LinearClassifier())
    search = GridSearchCV(pipeline, {"linearclassifier__alpha": [1e-3, 1e3]}, cv=2, n_jobs=2)
    assert search.fit(*wdbc()).best_params_ == {"linearclassifier__alpha": 1e-3}
    assert search.best_score_ > 0.95


def test_a_loss_with_parameters_survives_pickling():
    X, y = noisy_data("huber", 40, 2)
    model = LinearRegressor(loss=huber(delta=0.3)).fit(X, y)
    assert np.array_equal(pickle.loads(pickle.dumps(model)).fit(X, y).coef_, model.coef_)


def test_a_model_from_the_gpu_predicts_wherever_its_input_lives():
    X, y = (part[::3] for part in load_iris(return_X_y=True))
    expected = LinearClassifier(alpha=0.1).fit(X, y)
    methods = ["decision_function", "predict", "predict_proba"]
    with any_gpu():
        on_gpu = get_backend("cupy").array_module.asarray(X)
        model = LinearClassifier(alpha=0.1, backend="cupy").fit(on_gpu, y)
        for method in methods:
            result = getattr(model, method)(on_gpu)
            assert is_gpu_array(result)
            assert result.get() == pytest.approx(getattr(expected, method)(X))
        assert model.score(on_gpu, y) == expected.score(X, y)
    assert np.array_equal(pickle.loads(pickle.dumps(model)).predict(X), expected.predict(X))


def peak_bytes(fit, X, y):
    fit(X, y)  # compiling allocates too
    tracemalloc.start()
    fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("solver", ["auto", "sgd"])
def test_a_fit_neither_changes_nor_copies_the_data(dtype, solver):
    X, y = noisy_data("logistic", 60_000, 100)
    X = X.astype(dtype)
    X.flags.writeable = y.flags.writeable = False
    model = LinearClassifier(solver=solver, max_iter=None if solver == "auto" else 1)
    fit = model.fit if solver == "auto" else lambda X, y: model.partial_fit(X, y, [-1, 1])
    assert peak_bytes(fit, X, y) < X.nbytes / 4


@pytest.mark.parametrize("model", [LinearClassifier("hinge"), LinearRegressor("absolute")])
def test_a_proof_on_every_row_takes_little_room(model):
    X, y = noisy_data(model.loss, 150_000, 40)
    peak = peak_bytes(model.set_params(tol=1e-4, backend="numba").fit, X, y)
    assert model.solution_.converged
    assert peak < X.nbytes / 4


@pytest.mark.parametrize("loss", ["hinge", "logistic"])
def test_a_proof_does_not_depend_on_its_strips(loss, monkeypatch):
    X, y = noisy_data(loss, 500, 5)
    weights = np.arange(500.0) % 3
    model = LinearClassifier(loss, alpha=0.01, tol=1e-3)
    whole = model.fit(X, y, weights).solution_.gap
    monkeypatch.setattr(duals, "_STRIP", 37)
    assert 0 < model.fit(X, y, weights).solution_.gap == pytest.approx(whole, rel=1e-6, abs=0)


def test_verbose_prints_each_iteration(capsys):
    model = LinearClassifier(verbose=True).fit(*wdbc())
    choice, plan, *iterations = capsys.readouterr().err.splitlines()
    assert plan.startswith("plan: newton (dense), as a Hessian costs few passes; then ")
    assert choice.startswith("backend numba: about ")
    assert len(iterations) == model.n_iter_


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"loss": "log"}, "unknown loss 'log'"),
        ({"solver": "lbfgs"}, "choose from auto, gd, sgd"),
        ({"schedule": "optimal"}, "unknown schedule"),
        ({"backend": "gpu"}, "unknown backend"),
        ({"alpha": -1}, "alpha must be"),
        ({"l1_ratio": 2}, "l1_ratio must be"),
        ({"tol": np.nan}, "tol must be"),
        ({"step": 0}, "step must be"),
        ({"max_iter": 0}, "max_iter must be"),
        ({"batch_size": 2.5}, "batch_size must be"),
        ({"fit_intercept": "no"}, "fit_intercept must be"),
        ({"class_weight": {"M": 2}}, "class_weight names 'M'"),
        ({"class_weight": {1: -2}}, "class weight must be"),
        ({"solver": "sgd", "random_state": "x"}, "random_state must be"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(ValueError, match=message):
        LinearClassifier(**settings).fit(*wdbc())


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([1, 1, 1], "one class"),
        ([0, 1], "X has 3 rows"),
        ([0, 1, np.nan], "NaN"),
        (["a", "b", None], "missing label"),
        (np.array(["a", 1, 1], dtype=object), "mixes labels"),
        ([0.1, 0.2, 0.3], "continuous"),
    ],
)
def test_bad_labels_are_named(y, message):
    with pytest.raises(ValueError, match=message):
        LinearClassifier().fit(np.eye(3), y)


@pytest.mark.parametrize(
    "settings", [{}, {"solver": "gd"}, {"solver": "sgd"}, {"loss": "absolute"}]
)
@pytest.mark.parametrize("step", [None, 0.01])
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_every_solver_finds_a_nan(settings, step, layout):
    X, y = noisy_data("squared", 30, 3)
    X[17, 2] = np.nan
    with pytest.raises(ValueError, match="NaN, in row 17, column 2"):
        LinearRegressor(step=step, **settings).fit(layout(X), y)


def test_a_regressor_refuses_a_margin_loss():
    with pytest.raises(ValueError, match="use LinearClassifier"):
        LinearRegressor(loss="hinge").fit(*wdbc())


def test_a_nan_in_a_frame_is_named_by_its_column():
    frame = pd.DataFrame({"age": [1.0, 2, 4], "income": [3.0, 1, 2]})
    model = LinearRegressor().fit(frame, [1, 2, 3])
    frame.loc[2, "income"] = np.nan
    for call in model.predict, lambda X: model.fit(X, [1, 2, 3]):
        with pytest.raises(ValueError, match=r"NaN, in row 2, column 1 .*'income'"):
            call(frame)


@pytest.mark.parametrize("classes", [2, 3])
def test_log_probabilities_are_finite_where_probabilities_round_to_zero(classes):
    X, y = load_iris(return_X_y=True)
    model = LinearClassifier(alpha=1e-2).fit(X, y % classes)
    assert model.predict_log_proba(X) == pytest.approx(np.log(model.predict_proba(X)))
    assert model.predict_proba(X * 1e5).min() == 0
    assert np.isfinite(model.predict_log_proba(X * 1e5)).all()
    assert not hasattr(LinearClassifier("hinge"), "predict_log_proba")


def test_integer_labels_held_as_objects_are_scored():
    X, y = np.arange(4.0)[:, None], np.array([0, 0, 1, 1], dtype=object)
    assert LinearClassifier().fit(X, y).score(X, np.roll(y, 1)) == 0.5


@pytest.mark.parametrize("fill", [0.0, 1.0])
def test_a_frame_of_sparse_columns(fill):
    X = np.random.default_rng(0).integers(0, 3, (40, 3)).astype(float)
    frame = pd.DataFrame(X, columns=["a", "b", "c"]).astype(pd.SparseDtype(float, fill))
    model = LinearRegressor().fit(frame, X @ [1, 2, 3] + 4)
    assert model.coef_ == pytest.approx([1, 2, 3])
    assert model.predict(frame) == pytest.approx(X @ [1, 2, 3] + 4)
    assert model.feature_names_in_.tolist() == ["a", "b", "c"]

"""With X and y on the GPU, estimators give what they give on the host."""

import re

import numpy as np
import pytest
from ml_dtypes import bfloat16
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import accuracy_score, r2_score
from sklearn.model_selection import ShuffleSplit

from wdbc_gd import (
    LinearClassifier,
    LinearClassifierCV,
    LinearRegressor,
    LinearRegressorCV,
    Objective,
    least_squares,
    penalty_path,
)
from wdbc_kernels import costs
from wdbc_kernels.residence import on_host
from wdbc_kernels.storage.gpu_arrays import is_gpu_array

from .support import Addressed, Foreign, sparse_on

pytestmark = pytest.mark.filterwarnings("ignore:.*the best alpha")

_rng = np.random.default_rng(0)
X = _rng.standard_normal((90, 4)) * (_rng.random((90, 4)) < 0.7)
NUMBERS = X @ _rng.standard_normal((4, 3)) + _rng.standard_normal((90, 3))
TWO, THREE = (NUMBERS[:, 0] > 0.3).astype(np.int32), 5 * NUMBERS.argmax(axis=1) - 2
WEIGHTS = _rng.integers(0, 4, 90).astype(float)
FORMS = {
    "cupy": lambda cupy, x: cupy.asarray(x),
    "dlpack": lambda cupy, x: Foreign(cupy.asarray(x)),
    "interface": lambda cupy, x: Addressed(cupy.asarray(x)),
    "csr": lambda cupy, x: cupy.asarray(x) if x is not X else sparse_on(cupy, sparse.csr_array(x)),
}
MODELS = {
    "logistic": (LinearClassifier(alpha=0.01), TWO),
    "balanced": (LinearClassifier(alpha=0.01, class_weight="balanced"), THREE),
    "softmax": (LinearClassifier("softmax", alpha=0.01, class_weight={-2: 2}), THREE),
    "least squares": (LinearRegressor(), NUMBERS[:, 0]),
    "targets": (LinearRegressor(alpha=0.1), NUMBERS),
    "lasso": (LinearRegressor(alpha=0.1, l1_ratio=1), NUMBERS[:, 0]),
}


def on_numpy(model):
    return clone(model).set_params(backend="numpy")


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", MODELS)
def test_fit_predict_and_score(cupy, name, form):
    model, y = MODELS[name]
    expected = on_numpy(model).fit(X, y, WEIGHTS)
    given = [FORMS[form](cupy, each) for each in (X, y, WEIGHTS)]
    found = clone(model).fit(*given)
    assert np.ravel(found.solution_)[0].backend == "cupy"
    assert found.coef_ == pytest.approx(expected.coef_, abs=1e-4)
    predicted, wanted = found.predict(given[0]), found.predict(X)
    assert is_gpu_array(predicted)
    assert predicted.get() == pytest.approx(wanted)
    measure = accuracy_score if hasattr(found, "classes_") else r2_score
    assert found.score(*given) == pytest.approx(measure(y, wanted, sample_weight=WEIGHTS))
    assert found.score(*given[:2]) == pytest.approx(measure(y, wanted))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("backend", ["auto", "numpy"])
@pytest.mark.parametrize("moved", ["X", "y", "w", "Xy", "Xw"])
def test_any_of_the_arguments_may_be_on_the_gpu(cupy, moved, backend, form):
    y = NUMBERS[:, 0]
    parts = {"X": X, "y": y, "w": WEIGHTS}
    given = [FORMS[form](cupy, part) if name in moved else part for name, part in parts.items()]
    found = least_squares(*given[:2], sample_weight=given[2], backend=backend)
    roots = np.sqrt(WEIGHTS)
    assert found.coef == pytest.approx(np.linalg.lstsq(X * roots[:, None], y * roots)[0])


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (LinearClassifierCV(cv=3), THREE),
        (LinearClassifierCV("softmax", cv=2, scoring="neg_log_loss"), THREE),
        (LinearClassifierCV(cv=2, scoring="neg_log_loss", class_weight="balanced"), TWO),
        (LinearClassifierCV(cv=2, scoring="roc_auc"), TWO),
        (LinearRegressorCV(cv=4), NUMBERS),
        (LinearRegressorCV(cv=ShuffleSplit(2, random_state=0)), NUMBERS),
        *[
            (LinearRegressorCV(cv=2, scoring=f"neg_{name}_error"), NUMBERS[:, :2])
            for name in ("mean_squared", "root_mean_squared", "mean_absolute")
        ],
    ],
)
def test_cross_validation(cupy, model, y):
    model = clone(model).set_params(alphas=[0.3, 0.01])
    expected = on_numpy(model).fit(X, y, sample_weight=WEIGHTS)
    model.fit(cupy.asarray(X), cupy.asarray(y), sample_weight=cupy.asarray(WEIGHTS))
    assert model.cv_scores_ == pytest.approx(expected.cv_scores_, abs=1e-4)
    assert model.alpha_ == expected.alpha_


def test_a_path_finds_its_own_alphas(cupy):
    model = LinearClassifier(l1_ratio=1)
    expected = penalty_path(on_numpy(model), X, TWO, alphas=3)
    found = penalty_path(model, cupy.asarray(X), cupy.asarray(TWO), alphas=3)
    assert found.alphas == pytest.approx(expected.alphas)
    assert found.coef == pytest.approx(expected.coef, abs=1e-4)


@pytest.mark.parametrize("dtype", [np.float16, bfloat16])
@pytest.mark.parametrize("backend", ["cupy", "numpy"])
@pytest.mark.parametrize("name", ["logistic", "softmax", "least squares"])
def test_half_precision_gives_the_fit_of_its_float64_copy(cupy, name, backend, dtype):
    (model, y), rows = MODELS[name], X.astype(dtype)
    expected = on_numpy(model).fit(rows.astype(float), y, WEIGHTS)
    given = Foreign(cupy.asarray(rows)), cupy.asarray(y), cupy.asarray(WEIGHTS.astype(dtype))
    found = clone(model).set_params(backend=backend).fit(*given)
    assert found.solution_.objective == pytest.approx(expected.solution_.objective, rel=1e-8)
    assert on_host(found.predict(given[0])) == pytest.approx(found.predict(rows.astype(float)))
    with pytest.raises(ValueError, match="inf, in row 7, column 2"):
        found.fit(cupy.asarray(_with(X, (7, 2), np.inf).astype(dtype)), y)


def test_bfloat16_on_the_host():
    torch = pytest.importorskip("torch")
    rows = torch.tensor(X).bfloat16()
    expected = LinearRegressor().fit(rows.double().numpy(), NUMBERS).predict(rows.double().numpy())
    assert LinearRegressor().fit(rows, NUMBERS).predict(rows) == pytest.approx(expected)


@pytest.mark.parametrize("offset", [None, np.ones(90)])
def test_a_prediction_is_finished_when_it_is_returned(emulator, offset):
    model = LinearClassifier("softmax").fit(X, THREE)
    for method in (model.predict, model.predict_proba, model.predict_log_proba):
        method(emulator.asarray(X), offset=offset)
        assert emulator.log[-1] == ("wait", None)


@pytest.mark.parametrize("library", ["CUBLAS", "CUSOLVER", "CUSPARSE"])
def test_a_library_that_finds_no_room_is_out_of_memory(emulator, monkeypatch, library):
    def fail(*arguments, **options):
        raise RuntimeError(f"{library}_STATUS_ALLOC_FAILED")

    monkeypatch.setattr(emulator.cublas, "syrk", fail)
    wide = emulator.asarray(np.tile(X, (4, 40)))
    with pytest.raises(MemoryError, match=r"ran out of GPU memory \(.*ALLOC_FAILED.*4 GiB"):
        LinearRegressor(backend="cupy").fit(wide, np.tile(TWO, 4))
    with pytest.warns(RuntimeWarning, match="using the CPU: .*ran out of GPU memory"):
        assert LinearRegressor(alpha=1).fit(wide, np.tile(TWO, 4)).solution_.backend == "numba"


def _with(array, index, value):
    array = array.astype(type(value))
    array[index] = value
    return array


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        (LinearClassifier(), (_with(X, (7, 2), np.nan), TWO), "NaN, in row 7, column 2"),
        (LinearClassifier(), (X, _with(TWO, 5, np.nan)), "y contains NaN .* at index 5"),
        (LinearClassifier(), (X, NUMBERS[:, 0]), "y is continuous"),
        (LinearClassifier(), (X, 0 * TWO), "y has one class"),
        (LinearClassifier(), (X, TWO[1:]), r"90 rows, but the shape of y is \(89,\)"),
        (LinearClassifier(), (X, TWO, _with(WEIGHTS, 3, -1.0)), "negative, at index 3"),
        (LinearClassifier(), (X, TWO, 0 * WEIGHTS), "every sample weight is zero"),
        (LinearClassifier(), (X[0], TWO), "must be a matrix"),
        (LinearRegressor(), (X, _with(NUMBERS, (4, 1), np.inf)), "1 of y contains inf, at index 4"),
        (LinearRegressor(), (X, 1j * TWO), "y must hold real numbers"),
        (LinearRegressorCV(cv=91), (X, TWO), "cannot make 91 folds"),
    ],
)
def test_bad_input_is_named(cupy, model, arguments, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*map(cupy.asarray, arguments))


def test_a_margin_loss_names_a_wrong_label(cupy):
    with pytest.raises(ValueError, match="but y holds 0"):
        Objective(cupy.asarray(X), cupy.asarray(TWO), loss="logistic")


def test_a_sparse_matrix_is_checked_and_never_changed(cupy):
    host = sparse.csr_array(([1.0, 2, 4, 8], [1, 0, 1, 1], [0, 3, 4]), (2, 2))
    doubled, y = sparse_on(cupy, host), np.array([12.0, 16])
    assert least_squares(doubled, y).coef == pytest.approx([1, 2])
    assert doubled.indices.get().tolist() == [1, 0, 1, 1]
    doubled.data[3] = np.inf
    with pytest.raises(ValueError, match="inf, in row 1, column 1"):
        least_squares(doubled, y)
    doubled.indices[3] = 2
    with pytest.raises(ValueError, match="an index is outside 0 to 1"):
        least_squares(doubled, y)


@pytest.mark.parametrize("form", FORMS)
def test_data_on_another_gpu_than_the_current_one(emulator, form):
    with emulator.cuda.Device(1):
        rows = FORMS[form](emulator, X)
    y = emulator.asarray(THREE)
    model = LinearClassifierCV("softmax", alphas=[0.1], cv=2).fit(rows, y)
    for method in (model.predict, model.predict_proba):
        assert method(rows).device_index == 1
        assert on_host(method(rows)) == pytest.approx(method(X))
    assert model.score(rows, y) == model.score(X, THREE)


def test_auto_turns_to_the_cpu_if_data_on_the_gpu_leaves_no_room_for_work(emulator):
    model, given = LinearClassifier(alpha=0.01), (emulator.asarray(X), emulator.asarray(THREE))
    expected = model.fit(*given).coef_
    emulator.largest_allocation = X.nbytes
    with pytest.warns(RuntimeWarning, match="using the CPU: .*ran out of GPU memory"):
        model.fit(*given)
    assert model.solution_[0].backend == "numba"
    assert model.coef_ == pytest.approx(expected, abs=1e-4)


def test_auto_weighs_the_work_of_the_whole_job(emulator, monkeypatch, capsys):
    monkeypatch.setattr(costs, "rates", lambda: costs.Rates(start_seconds=0, pass_seconds=0))
    monkeypatch.setattr(costs, "cores", lambda: 8)
    for model, line in [
        (LinearClassifier(), "backend numba: about 5 passes over 0.0 MB for 1 model(s) should"),
        (LinearClassifierCV(cv=2, alphas=4), "backend cupy: about 20 passes over 0.0 MB for 2"),
        (LinearClassifier(solver="sgd", tol=0.1), "backend numba: steps of batch size 1"),
    ]:
        model.set_params(verbose=True).fit(X, TWO)
        assert capsys.readouterr().err.startswith(line)
    LinearClassifier("softmax", verbose=True).fit(X, np.arange(90) % 30)
    assert re.match(r"backend cupy: .* for 30 model", capsys.readouterr().err)

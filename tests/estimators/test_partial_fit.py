"""`partial_fit` on a model that has already seen many rows."""

import json
from copy import deepcopy

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from tests.solvers.optima import wdbc
from wdbc_gd import LinearClassifier, LinearRegressor, load_model, save_model
from wdbc_gd.cli import main


@pytest.fixture(params=["fitted", "loaded", "version 1"])
def kept(request, tmp_path):
    def keep(model):
        if request.param == "fitted":
            return model
        save_model(model, path := tmp_path / "model.json")
        if request.param == "version 1":
            document = json.loads(path.read_text())
            del document["seen"]
            path.write_text(json.dumps(document | {"version": 1}))
        return load_model(path)

    return keep


def worst_score(model, X, y, size, layout=np.asarray):
    batches = [slice(at, at + size) for at in range(0, 40 * size, size)]
    return min(deepcopy(model).partial_fit(layout(X[b]), y[b]).score(X, y) for b in batches)


def amounts(rows):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, 3))
    return X * [1e-3, 1, 1e4] + [0, 50, 0], X @ [1, -2, 0.5] + 1000 + rng.normal(0, 0.3, rows)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_one_row_leaves_a_classifier_as_good(kept, layout):
    X, y = wdbc()
    model = kept(LinearClassifier(random_state=0).fit(X, y))
    assert worst_score(model, X, y, 1, layout) > model.score(X, y) - 0.02


@pytest.mark.parametrize("size", [1, 20])
def test_a_few_rows_leave_a_regressor_as_good(kept, size):
    X, y = amounts(1000)
    model = kept(LinearRegressor(random_state=0).fit(X, y))
    assert worst_score(model, X, y, size) > model.score(X, y) - 0.02


def test_steps_at_a_corner_are_sized_by_the_residuals_and_not_the_targets():
    X, y = amounts(1000)
    model = LinearRegressor("absolute", random_state=0).fit(X, y)
    assert worst_score(model, X, y, 20) > model.score(X, y) - 0.02


def test_many_new_rows_outweigh_the_old():
    X, y = amounts(5200)
    model = LinearRegressor(random_state=0).fit(X[:200], -y[:200] + 2000)
    for start in range(200, 5200, 500):
        model.partial_fit(X[start : start + 500], y[start : start + 500])
    assert model.score(X, y) > 0.9


def test_a_model_from_train_remembers_its_columns_in_the_files_units(tmp_path):
    X, y = amounts(300)
    np.savetxt(tmp_path / "table.csv", np.column_stack([X, y]), delimiter=",")
    path = tmp_path / "model.json"
    with pytest.raises(SystemExit, match="0"):
        main(["train", str(tmp_path / "table.csv"), "--target", "4", "--model", str(path)])
    seen = json.loads(path.read_text())["seen"]
    assert seen["center"] == pytest.approx(X.mean(axis=0), rel=1e-6)
    assert seen["squares"] == pytest.approx(X.var(axis=0), rel=1e-6)


@pytest.mark.parametrize("kind", [LinearClassifier, LinearRegressor])
def test_a_batch_without_weight_changes_nothing(kind):
    X, y = wdbc()
    model = kind(random_state=0).fit(X, y)
    untouched = deepcopy(model)
    model.partial_fit(X[:5], y[:5], sample_weight=np.zeros(5))
    assert_array_equal(model.coef_, untouched.coef_)
    assert_array_equal(*(each.partial_fit(X[:9], y[:9]).coef_ for each in (model, untouched)))

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.exceptions import NotFittedError

from tests.io.support import SAMPLE_MODEL
from wdbc_gd import LinearClassifier, LinearRegressor, load_model, save_model
from wdbc_kernels import define_loss, huber

VERSION_3 = Path(__file__).with_name("model_v3.json")
TEXT = VERSION_3.read_text(encoding="utf-8")
X = np.random.default_rng(0).normal(size=(30, 3)) * [1e-3, 1, 1e6]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


def reloaded(model, path):
    save_model(model, path)
    return load_model(path)


def test_version_1_is_read_and_predicts_without_the_gpu_that_trained_it():
    model = load_model(SAMPLE_MODEL)
    rows = pd.DataFrame([[2, 1, 0], [4, 0, 1]], columns=["size", "town_Lyon", "town_Málaga"])
    assert model.decision_function(rows).tolist() == [-1, 2]
    assert model.predict(rows).tolist() == ["no", "yes"]
    assert (model.backend, model.alpha, model.class_weight) == ("cupy", 0.25, {"no": 1, "yes": 2.5})


@pytest.mark.parametrize(("version", "unseen"), [(2, -0.5), (3, -1)])
def test_the_samples_say_what_an_unseen_level_gets(version, unseen):
    model = load_model(VERSION_3.with_name(f"model_v{version}.json"))
    rows = pd.DataFrame({"size": [2, 2], "town": ["MÁLAGA", "Metz"]})
    with pytest.warns(UserWarning, match="'Metz' was not seen"):
        assert model.decision_function(rows, offset=10).tolist() == [11, 10 + unseen]
    assert model._has_offset == (version == 3)


def test_saving_a_loaded_model_keeps_its_columns_until_it_is_fitted_again(path):
    save_model(model := load_model(VERSION_3), path)
    assert json.loads(path.read_bytes()) == json.loads(TEXT)
    model.set_params(backend="numpy", penalty_factor=None, lower=None)
    model.fit(X[:, :2], ["no", "yes"] * 15)
    assert reloaded(model, path).n_features_in_ == 2


@pytest.mark.parametrize(
    "labels", [[0, 1], [-1.0, 1.0], [False, True], ["é", "a\n"], ["1", "2"], [7, 2**62, -3]]
)
def test_labels_and_coefficients_come_back_exactly(path, labels):
    model = LinearClassifier(backend="numpy").fit(X, labels * (30 // len(labels)))
    loaded = reloaded(model, path)
    for name in ("coef_", "intercept_", "classes_"):
        assert_array_equal(getattr(loaded, name), getattr(model, name), strict=True)
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert loaded.get_params() == model.get_params()


def test_a_regressor_keeps_its_column_names_and_its_loss(path):
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    model = LinearRegressor(huber(delta=2.5), backend="numpy").fit(frame, np.arange(30.0))
    model.coef_ = np.array([5e-324, -0.1 - 0.2, 1.7976931348623157e290])
    loaded = reloaded(model, path)
    assert loaded.coef_.tobytes() == model.coef_.tobytes()
    assert_array_equal(loaded.predict(frame), model.predict(frame))
    assert dict(loaded.loss.parameters) == {"delta": 2.5}
    with pytest.raises(ValueError, match="feature names"):
        loaded.predict(frame[["c", "b", "a"]])


def test_a_loss_of_ones_own_is_stored_by_name_and_not_needed_to_predict(path):
    @define_loss(margin=False, smooth=True)
    def doubled(z, y):
        return 2 * (z - y) * (z - y), 4 * (z - y), 4.0

    model = LinearRegressor(doubled, backend="numpy").fit(X, np.arange(30.0))
    loaded = reloaded(model, path)
    assert loaded.loss == "doubled"
    assert_array_equal(loaded.predict(X), model.predict(X))


def test_what_is_no_finite_fitted_model_is_not_saved(path):
    with pytest.raises(NotFittedError):
        save_model(LinearRegressor(), path)
    with pytest.raises(TypeError, match="expected a LinearClassifier"):
        save_model(path, LinearRegressor())
    model = load_model(SAMPLE_MODEL)
    model.coef_[0, 0] = np.nan
    with pytest.raises(ValueError, match="not finite"):
        save_model(model, path)
    assert not path.exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TEXT.replace('"version": 3', '"version": 4'), "version 4.*upgrade wdbc-gd"),
        (TEXT[:-40], "damaged or cut short"),
        (TEXT.replace("0.5, -1.0, 1.0", "0.5, -1.0"), "damaged.*'coef'"),
        (TEXT.replace("0.5, -1.0, 1.0", "0.5, NaN, 1.0"), "damaged.*'coef'"),
        (TEXT.replace('"intercept"', '"constant"'), "damaged: it lacks 'intercept'"),
        (TEXT.replace('"width": 3', '"width": 1000000000000'), "damaged.*'features'"),
        (TEXT.replace('"position": 2', '"position": 9'), "damaged.*'position'"),
        (TEXT.replace('["no", "yes"]', '["no", "no"]'), "damaged.*'classes'"),
        (TEXT.replace('"rows": 400', '"rows": -1'), "damaged.*'seen'"),
        (TEXT.replace("[1.5, ", "["), "damaged.*'squares'"),
        (TEXT.replace("[[1]]", "[[2]]"), "damaged.*'separated'"),
        ("a,b\n1,2\n", "not a model file"),
        ("[" * 100_000, "not a model file"),
        (b"\x80\x04\x95\x00", "not a model file"),
        ("", "not a model file"),
    ],
    ids=lambda value: value[:24],
)
def test_a_bad_file_is_explained(write, content, message):
    with pytest.raises(ValueError, match=message):
        load_model(write(content))


def test_no_entry_of_the_wrong_kind_gets_past_as_another_error(write):
    def slots(node):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield node, key
            if isinstance(node[key], dict | list):
                yield from slots(node[key])

    document, refused = json.loads(TEXT), []
    for node, key in list(slots(document)):
        original = node[key]
        for node[key] in ({"a": 1}, [None], None):
            try:
                model = load_model(write(json.dumps(document)))
            except ValueError as error:
                refused.append(str(error))
            else:  # such as a setting, which has no part in a prediction
                assert (model.coef_.tolist(), model.intercept_) == ([[0.5, -1, 1]], -1)
        node[key] = original
    assert refused
    assert all("damaged" in each or "not a model file" in each for each in refused)


def test_a_users_loss_named_softmax_does_not_become_ours(write):
    document = json.loads(TEXT)
    document["loss"] = {"name": "softmax", "parameters": {}, "built_in": False}
    assert not hasattr(load_model(write(json.dumps(document))), "predict_proba")


def test_the_samples_of_softmax_and_of_several_targets():
    X, folder = np.array([[1.0, 0.0], [0.0, 2.0]]), Path(__file__).parent
    odds = np.exp([[1.5, -1, -0.5], [0.5, 4, -4.5]])
    found = load_model(folder / "model_v2_softmax.json").predict_proba(X)
    np.testing.assert_allclose(found, odds / odds.sum(axis=1, keepdims=True))
    assert load_model(folder / "model_v2_targets.json").predict(X).tolist() == [[1.5, -1], [0.5, 4]]

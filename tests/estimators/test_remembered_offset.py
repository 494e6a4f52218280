import pickle

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose

from wdbc_gd import LinearClassifier, LinearRegressor, LinearRegressorCV, load_model, save_model

RANDOM = np.random.default_rng(0)
X, OFFSET = RANDOM.normal(size=(60, 2)), RANDOM.uniform(1, 3, 60)
COUNTS = RANDOM.poisson(np.exp(OFFSET - 1))


@pytest.mark.parametrize(
    "model",
    [
        LinearRegressor("poisson"),
        LinearRegressorCV("poisson", alphas=[1], cv=2),
        LinearClassifier(),
    ],
    ids=type,
)
def test_a_model_asks_for_its_offset_until_it_is_fitted_without(model, tmp_path):
    y = COUNTS > 2
    save_model(model.set_params(backend="numpy").fit(X, y, offset=OFFSET), tmp_path / "m")
    for each in model, load_model(tmp_path / "m"), pickle.loads(pickle.dumps(model)):
        for method, arguments in (each.predict, [X]), (each.score, [X, y]):
            with pytest.raises(ValueError, match="fitted with an offset"):
                method(*arguments)
    assert model.fit(X, y).predict(X).shape == (60,)


def test_a_partial_fit_asks_for_it_too():
    model = LinearRegressor("poisson", backend="numpy").fit(X, COUNTS, offset=OFFSET)
    with pytest.raises(ValueError, match="fitted with an offset"):
        model.partial_fit(X, COUNTS)


@pytest.mark.parametrize("offset", [0, 1.5, np.float32(2), np.array(3.0)])
def test_one_number_is_the_offset_of_every_row(offset):
    model = LinearRegressor("poisson", backend="numpy").fit(X, COUNTS, offset=OFFSET)
    expected = np.exp(X @ model.coef_ + model.intercept_ + offset)
    assert_allclose(model.predict(X, offset=offset), expected)
    assert_allclose(model.predict(da.from_array(X, 20), offset=offset).compute(), expected)
    assert model.score(X, expected, offset=offset) == pytest.approx(1)


def test_each_class_may_have_its_offset():
    model = LinearClassifier("softmax", backend="numpy").fit(X, COUNTS % 3)
    offset = RANDOM.normal(size=(60, 3))
    odds = np.exp(X @ model.coef_.T + model.intercept_ + offset)
    assert_allclose(model.predict_proba(X, offset=offset), odds / odds.sum(axis=1, keepdims=True))

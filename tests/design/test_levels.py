"""Levels that a model has not seen, and numbers that levels absorb."""

import pickle
import sys
import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import wdbc_gd
from tests.io.support import train
from wdbc_gd import LinearClassifier, LinearRegressor

pytestmark = pytest.mark.filterwarnings("error")

RANDOM = np.random.default_rng(0)
SHOPS = np.repeat([*"abcd"], [60, 30, 20, 10])
X = pd.DataFrame({"x": RANDOM.normal(size=120), "shop": SHOPS})
Y = X.x + X.shop.map({"a": 0, "b": 3, "c": -4, "d": 9}) + RANDOM.normal(size=120)
WEIGHTS = RANDOM.uniform(0, 2, 120) * np.where(SHOPS == "d", 9, 1)
AT_ZERO = X.assign(x=0.0)


@pytest.fixture(params=["frame", "stream", "dask"])
def held(request, tmp_path, monkeypatch):
    """A frame as it is, or in blocks that each see only some of the levels."""
    monkeypatch.setattr(sys.modules[wdbc_gd.stream.__module__], "BLOCK_BYTES", 48 * 25)

    def hold(frame):
        if request.param != "stream":
            return dd.from_pandas(frame, npartitions=4) if request.param == "dask" else frame
        frame.to_parquet(path := tmp_path / f"{len(list(tmp_path.iterdir()))}.parquet")
        return wdbc_gd.stream(path)

    return hold


def unseen(predict, rows):
    with pytest.warns(UserWarning, match="column 'shop'.*not seen in training") as warned:
        found = np.asarray(predict(rows))
    assert len(warned) == 1
    return found


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
def test_an_unseen_level_gets_the_mean_over_the_rows(held, weights):
    model = LinearRegressor(alpha=0.01, backend="numpy").fit(held(X), Y.to_numpy(), weights)
    later = held(AT_ZERO.assign(shop=[None, *(f"new {n}" for n in range(119))]))
    assert_allclose(unseen(model.predict, later), np.average(model.predict(AT_ZERO), 0, weights))


@pytest.mark.parametrize("loss", ["logistic", "softmax"])
def test_each_class_has_its_mean_effect(loss, backend_name):
    model = LinearClassifier(loss, alpha=0.1, backend=backend_name)
    model.fit(X, np.digitize(Y, [-1, 2]), WEIGHTS, offset=np.linspace(0, 1, 120))
    expected = np.average(model.decision_function(AT_ZERO, offset=0), 0, WEIGHTS)
    found = unseen(lambda rows: model.decision_function(rows, offset=0), AT_ZERO.assign(shop="e"))
    assert_allclose(found[0], expected)


def test_a_level_without_rows_or_weight_is_unseen():
    declared = X.assign(shop=pd.Categorical(SHOPS, [*"abcde"]))
    model = LinearRegressor(backend="numpy").fit(declared, Y, SHOPS != "d")
    expected = model.predict(AT_ZERO[:110]).mean()
    assert_allclose(unseen(model.predict, AT_ZERO[:2].assign(shop=[*"de"])), expected)


def test_separated_levels_stay_out_of_each_targets_mean(tmp_path):
    counts = np.column_stack([(shop != SHOPS) * (1 + np.arange(120) % 4) for shop in "bd"])
    with pytest.warns(Warning, match="separable"):
        model = LinearRegressor("poisson", backend="numpy").fit(X[["shop"]], counts)
    means = pd.DataFrame(counts).groupby(SHOPS).transform("mean")
    expected = np.exp(np.log(means.where(means > 0)).mean())
    wdbc_gd.save_model(model, tmp_path / "m")
    for each in model, wdbc_gd.load_model(tmp_path / "m"), pickle.loads(pickle.dumps(model)):
        assert_allclose(unseen(each.predict, pd.DataFrame({"shop": ["e"]}))[0], expected, rtol=1e-3)


def test_partial_fit_learns_levels_as_they_come():
    model = LinearRegressor(solver="sgd", random_state=0, backend="numpy")
    gappy = X.assign(shop=X.shop.mask(X.index % 10 == 0))
    model.partial_fit(gappy[:90], Y[:90])
    before = unseen(model.predict, gappy)
    model.partial_fit(gappy[90:], Y[90:], np.zeros(30))
    assert_allclose(unseen(model.predict, gappy), before)
    for _ in range(30):
        model.partial_fit(gappy, Y)
    assert model.coefficients().level.tolist()[1:5] == [*"abcd"]
    assert (
        model.score(gappy, Y)
        > LinearRegressor(backend="numpy").fit(gappy, Y).score(gappy, Y) - 0.05
    )


def test_a_column_that_levels_absorb_is_named(held):
    floor = X.shop.map({"a": 1.5, "b": 2, "c": 2, "d": 7})
    nearly = floor.mask(X.index == 59, 0)
    by_block = floor.mask(X.index < 30, 0)
    rows = held(X.assign(floor=floor, nearly=nearly, by_block=by_block, same=1.0))
    with pytest.warns(UserWarning, match="nothing: 'floor' within those of 'shop'. Leave"):
        LinearRegressor(backend="numpy").fit(rows, Y.to_numpy())
    LinearRegressor(alpha=0.1, backend="numpy").fit(rows, Y.to_numpy())


def test_train_names_it_too(write):
    warnings.filterwarnings("always", ".*constant within")
    path = write(X.assign(floor=X.shop.map(ord), y=Y).to_csv(index=False))
    assert "'floor' within those of 'shop'" in train(path, "--target", "y").err

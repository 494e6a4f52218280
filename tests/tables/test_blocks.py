"""Streams and Dask frames with categories, whose blocks each see only some of the levels."""

import sys

import dask.dataframe as dd
import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import wdbc_gd
from wdbc_gd import LinearRegressor

from .support import assert_proved, indicators, policies

X, KNOWN = policies()
TABLE = X.assign(band=X.band.astype(str) + "k", town=X.town.mask(X.age < 25)).join(KNOWN)
TABLE = TABLE.sort_values("town", ignore_index=True)
FEATURES, OFFSET = list(X), TABLE.offset.to_numpy()
MATRIX = indicators(TABLE[FEATURES])
MEANS = sm.GLM(TABLE.claims, MATRIX, sm.families.Poisson(), OFFSET, var_weights=TABLE.weight)
MEANS = MEANS.fit().mu


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(sys.modules[wdbc_gd.stream.__module__], "BLOCK_BYTES", 64 * 72)
    for at in range(4):
        part = TABLE[100 * at : 100 * at + 100].astype({"band": "category"})
        part.to_parquet(tmp_path / f"part-{at}.parquet", row_group_size=40)
    return tmp_path


def assert_fits(rows, y=None, weights=None, offset=OFFSET):
    model = LinearRegressor("poisson", tol=1e-12, backend="numpy")
    assert_proved(model.fit(rows, y, weights, offset=offset))
    assert list(model.coefficients().index) == list(MATRIX)
    assert_allclose(model.predict(rows, offset=offset), MEANS, rtol=1e-5)
    assert_allclose(np.asarray(model.predict(rows, offset=0)), MEANS / np.exp(OFFSET), rtol=1e-5)
    in_memory = model.score(TABLE, TABLE.claims, TABLE.weight, offset=OFFSET)
    assert model.score(rows, y, weights, offset=offset) == pytest.approx(in_memory)
    search = wdbc_gd.LinearRegressorCV("poisson", alphas=[0.1], cv=2, backend="numpy")
    found = search.fit(rows, y, sample_weight=weights, offset=offset).cv_scores_
    search.fit(TABLE[FEATURES], TABLE.claims, sample_weight=TABLE.weight, offset=OFFSET)
    assert_allclose(found, search.cv_scores_, atol=1e-4)


def test_a_stream(folder):
    assert_fits(wdbc_gd.stream(folder, target="claims", weight="weight", columns=FEATURES))


@pytest.mark.parametrize("band", ["str", "category"])
def test_a_dask_frame(band):
    frame = dd.from_pandas(TABLE, npartitions=4).astype({"band": band})
    assert_fits(frame[FEATURES], frame.claims, frame.weight, frame.offset)


def test_gaps_in_blocks_get_the_mean_of_all(tmp_path):
    gappy = TABLE[["age", "town"]].assign(age=TABLE.age.mask(TABLE.index < 150))
    frame = dd.from_pandas(gappy, npartitions=4)
    frame.to_parquet(tmp_path)
    matrix = indicators(gappy.fillna({"age": gappy.age.mean()}))
    for rows in frame, wdbc_gd.stream(tmp_path):
        model = LinearRegressor(missing="mean", backend="numpy").fit(rows, TABLE.cost.to_numpy())
        assert_allclose(np.asarray(model.predict(rows)), sm.OLS(TABLE.cost, matrix).fit().predict())
        with pytest.raises(ValueError, match=r"NaN.*'age'"):
            LinearRegressor(backend="numpy").fit(rows, TABLE.cost.to_numpy())

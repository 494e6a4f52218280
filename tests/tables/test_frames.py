"""Frames with text and categories, against the same fits on their indicators."""

import pickle
import re
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import KFold

import wdbc_gd
from wdbc_gd import LinearClassifier, LinearRegressor, load_model, save_model
from wdbc_gd.rows.encoding import encoded, learn_encoding

from .support import assert_proved, indicators, policies

X, KNOWN = policies()
ROWS = len(X)


def ridge(alpha=0.1, **settings):
    return LinearRegressor(alpha=alpha, backend="numpy", **settings)


def assert_is_ridge_on(model, matrix):
    expected = Ridge(alpha=0.1 * ROWS).fit(matrix, KNOWN.cost)
    assert_allclose(model.coef_, expected.coef_, atol=1e-9)
    assert model.intercept_ == pytest.approx(expected.intercept_)


def test_a_frame_gives_the_model_of_its_indicators(backend_name):
    before, matrix = X.copy(), indicators(X)
    model = LinearClassifier(alpha=0.01, backend=backend_name, tol=1e-12).fit(X, KNOWN["any"])
    expected = LogisticRegression(C=1 / (0.01 * ROWS), solver="newton-cholesky", tol=1e-12)
    expected.fit(matrix, KNOWN["any"])
    assert_proved(model)
    assert_allclose(model.coef_, expected.coef_, atol=1e-5)
    for rows in X, matrix, matrix.to_numpy(), X.iloc[:, ::-1].assign(more=[[]] * ROWS):
        assert_allclose(model.predict_proba(rows), expected.predict_proba(matrix), atol=1e-5)
    assert list(model.feature_names_in_) == list(X)
    assert model.n_features_in_ == 5
    pd.testing.assert_frame_equal(X, before)


def test_the_coefficients_have_names():
    table = (model := ridge().fit(X, KNOWN.cost)).coefficients()
    assert list(table.index) == list(indicators(X))
    assert_array_equal(table.coefficient, model.coef_)
    assert table.loc["band_10", ["column", "level"]].tolist() == ["band", "10"]
    several = LinearClassifier(backend="numpy").fit(X[["age"]], X.band).coefficients()
    assert list(several)[2:] == ["coefficient_10", "coefficient_20", "coefficient_30"]


def as_polars(X):
    frame = pl.DataFrame({name: X[name].tolist() for name in X})
    return frame.with_columns(pl.col("band").cast(str).cast(pl.Enum(["30", "10", "20"])))


FORMS = {
    "objects": lambda X: X.astype({"town": object, "age": object, "garage": object}),
    "nullable": lambda X: X.convert_dtypes(),
    "arrow": lambda X: X.convert_dtypes(dtype_backend="pyarrow"),
    "numbers as text": lambda X: X.astype({"age": str}),
    "sparse": lambda X: X.astype({"garage": pd.SparseDtype(bool), "age": pd.SparseDtype(float)}),
    "mixed objects": lambda X: X.assign(garage=[True if each else 0.0 for each in X.garage]),
    "shuffled index": lambda X: X.set_axis(np.arange(ROWS)[::-1]),
    "no names": lambda X: X.set_axis(range(5), axis=1),
    "polars": as_polars,
    "polars category": lambda X: as_polars(X).with_columns(pl.col("town").cast(pl.Categorical)),
    "polars chunks": lambda X: pl.concat([as_polars(X[:7]), as_polars(X[7:])], rechunk=False),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_way_to_store_the_columns_gives_one_model(form):
    model = ridge().fit(form(X), KNOWN.cost)
    assert_is_ridge_on(model, indicators(X))
    assert_allclose(model.predict(X), model.predict(form(X)))


def test_intervals_are_levels():
    binned = X.assign(age=pd.cut(X.age, [0, 30, 50, 99]))
    assert_is_ridge_on(ridge().fit(binned, KNOWN.cost), indicators(binned))


def test_a_gap_is_a_level_and_an_unseen_level_gets_the_mean_effect():
    gappy = X.assign(town=X.town.mask(X.age < 25), band=X.band.mask(X.age > 70))
    model = ridge().fit(gappy, KNOWN.cost)
    assert_is_ridge_on(model, matrix := indicators(gappy))
    matrix = matrix.assign(**matrix.filter(like="town").mean())
    later = gappy.assign(town="Paris", band=gappy.band.astype(float))
    with pytest.warns(UserWarning, match="'town'.*'Paris' was not seen"):
        assert_allclose(model.predict(later), matrix @ model.coef_ + model.intercept_)


def test_a_gap_in_a_number_is_named_or_filled():
    gappy = X.assign(power=X.power.astype("Int64").mask(X.index == 7))
    for call in (
        lambda: ridge().fit(gappy, KNOWN.cost),
        lambda: ridge().fit(X, X.age).predict(gappy),
    ):
        with pytest.raises(ValueError, match=r"NaN, in row 7.*'power'.*missing='mean'"):
            call()
    filled = indicators(X.assign(power=X.power.mask(X.index == 7, X.power.drop(7).mean())))
    for rows in gappy, filled.mask(indicators(gappy).isna()).to_numpy():
        model = ridge(missing="mean").fit(rows, KNOWN.cost)
        assert_is_ridge_on(model, filled)
        assert_allclose(model.predict(rows), filled @ model.coef_ + model.intercept_)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (X.drop(columns="town"), "lacks columns that the model needs: 'town'"),
        (X.assign(power=["3", "four"] * 200), r"'power' of X, in row 1 .*'four' is not a number"),
        (X.assign(age=pd.Timestamp("2020")), "column 'age' of X holds datetime64"),
        (np.ones((3, 7)), "X has 7 features"),
        (X[:0], "no rows"),
    ],
)
def test_rows_that_do_not_suit_the_model_are_refused(rows, message):
    with pytest.raises(ValueError, match=message):
        ridge().fit(X, KNOWN.cost).predict(rows)


@pytest.mark.parametrize("intercept", [True, False])
def test_without_a_penalty_the_levels_have_the_least_norm(intercept):
    spare = X.assign(band=X.band.cat.add_categories(40))
    matrix = indicators(spare).to_numpy()
    model = LinearRegressor("poisson", fit_intercept=intercept, backend="numpy", tol=1e-13)
    model.fit(spare, KNOWN.claims)
    z = np.log(sm.GLM(KNOWN.claims, matrix, sm.families.Poisson()).fit().mu)
    centred = matrix - intercept * matrix.mean(axis=0)
    assert_allclose(model.coef_, np.linalg.lstsq(centred, z - intercept * z.mean())[0], atol=1e-6)
    assert_allclose(model.predict(spare), np.exp(z), rtol=1e-5)


def test_softmax_without_a_penalty_centres_its_levels():
    classes, matrix = np.arange(ROWS) % 3, indicators(X)
    model = LinearClassifier("softmax", alpha=0, backend="numpy", tol=1e-12).fit(X, classes)
    expected = LogisticRegression(C=1e8, solver="newton-cg", tol=1e-10).fit(matrix, classes)
    assert_allclose(model.predict_proba(X), expected.predict_proba(matrix), atol=1e-5)
    assert_allclose(model.coef_[:, 1:5].sum(axis=1), 0, atol=1e-12)


def test_a_date_beside_numbers_is_named():
    with pytest.raises(ValueError, match="column 'day' of X holds datetime64"):
        ridge().fit(X[["age"]].assign(day=pd.Timestamp("2020")), KNOWN.cost)


def test_paths_and_folds_take_frames():
    alphas, matrix = [1.0, 0.03, 1e-6], indicators(X)
    path = wdbc_gd.penalty_path(ridge(), X, KNOWN.cost, alphas=[0.1])
    assert_allclose(path.coef[0], Ridge(0.1 * ROWS).fit(matrix, KNOWN.cost).coef_, atol=1e-9)
    for rows, more in (
        (X, {"scoring": "r2"}),
        (as_polars(X), {"scoring": lambda m, X, y: m.score(X, y)}),
    ):
        search = wdbc_gd.LinearRegressorCV(alphas=alphas, cv=KFold(4), backend="numpy", **more)
        search.fit(rows, KNOWN.cost)
        first = Ridge(300 * 1.0).fit(matrix[100:], KNOWN.cost[100:])
        assert search.cv_scores_[0, 0] == pytest.approx(first.score(matrix[:100], KNOWN.cost[:100]))
        best = Ridge(ROWS * search.alpha_).fit(matrix, KNOWN.cost)
        assert_allclose(search.predict(X), best.predict(matrix))


def test_a_later_fit_learns_its_own_levels_but_a_partial_fit_keeps_them():
    model = ridge(warm_start=True).fit(X.assign(town="Lyon"), KNOWN.cost)
    assert_is_ridge_on(model.fit(X, KNOWN.cost), indicators(X))
    before = model.coef_.copy()
    model.partial_fit(X[:5], KNOWN.cost[:5])
    assert model.coef_.shape == before.shape
    assert not np.array_equal(model.coef_, before)
    assert ridge().fit(X, KNOWN.cost).fit(np.eye(3), [1, 2, 3]).predict(np.eye(3)).shape == (3,)


def test_the_encoding_is_stored(tmp_path):
    gappy = X.assign(town=X.town.mask(X.age < 25), age=X.age.mask(X.power == 5))
    model = LinearRegressor("poisson", alpha=0.1, missing="mean", backend="numpy")
    save_model(model.fit(gappy, KNOWN.claims), tmp_path / "model.json")
    for copy in load_model(tmp_path / "model.json"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(copy.predict(gappy), model.predict(gappy))
        pd.testing.assert_frame_equal(copy.coefficients(), model.coefficients())


def test_numbers_and_codes_are_not_copied():
    frame = pd.DataFrame(np.ones((50, 3)), columns=[*"abc"]).assign(d=pd.Categorical([*"xy"] * 25))
    schema, rows = learn_encoding(frame, fills=False)
    (codes, _), (numbers, _) = encoded(rows, schema).parts
    assert np.shares_memory(codes.codes, frame.d.array.codes)
    assert np.shares_memory(numbers.values, frame.c.to_numpy())


def test_many_levels_are_never_expanded():
    rng, rows, levels = np.random.default_rng(0), 100_000, 10_000
    codes = rng.integers(levels, size=rows)
    frame = pd.DataFrame({"id": pd.Categorical.from_codes(codes, range(levels))})
    y = rng.standard_normal(levels)[codes] + rng.standard_normal(rows)
    model = LinearRegressor(alpha=1 / rows, fit_intercept=False, tol=1e-12).fit(frame, y)
    tracemalloc.start()
    model.fit(frame, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 500 * rows
    shrunk_means = np.bincount(codes, y, levels) / (np.bincount(codes, minlength=levels) + 1)
    assert_allclose(model.coef_, shrunk_means, atol=1e-4)


def test_the_manual_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page, names = (Path(__file__).parents[2] / "docs" / "tables.md").read_text("utf-8"), {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    family = sm.families.Gamma(sm.families.links.Log())
    expected = sm.GLM(names["table"].invest, indicators(names["X"]), family, names["offset"]).fit()
    assert_proved(names["model"])
    assert_allclose(names["again"], expected.mu, rtol=1e-3)

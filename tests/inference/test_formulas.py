"""Formulas against formulaic's own matrices, and what `glm` does with awkward rows."""

import pickle

import formulaic
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

from tests.kernels.test_processes import outputs, python
from wdbc_gd import glm

from .support import assert_is_statsmodels, assert_same, panel

DATA, LATER = panel(), panel(60, seed=1).assign(u=lambda rows: rows.u.clip(2, 8))


def halved(values):
    return values / 2


@pytest.mark.parametrize(
    "terms",
    [
        "1",
        "0 + g + x",
        "g * h * x",
        "g:h + x:g:u",
        "x:h + g:bs(u, df=4) - 1",
        "cr(u, df=4, constraints='center') + poly(x, 2):h",
        "np.log(u) + center(x) + {x * u} + halved(w) + event + C(event):u",
        "C(g, Treatment('c')) * C(h, Sum) + C(year, contr.poly)",
        "C(g, levels=['d', 'c', 'b', 'a']) + C(h, {'first': [1, 0, 0], 'slope': [0, 1, 3]}):x",
        "(x + g + h) ** 2 + Q('u')",
    ],
)
def test_terms_and_predictions_are_those_of_formulaics_matrix(terms):
    X = formulaic.model_matrix(terms, DATA, context={"halved": halved})
    fit = sm.OLS(DATA.y, pd.DataFrame(X).astype(float)).fit()
    found = pickle.loads(pickle.dumps(glm(f"y ~ {terms}", DATA)))
    assert [*found.table.index] == [*X.columns]
    assert_is_statsmodels(found, fit)
    assert_allclose(found.covariance, fit.cov_params(), rtol=1e-6, atol=1e-12)
    later = X.model_spec.get_model_matrix(LATER, context={"halved": halved}).astype(float)
    assert_allclose(found.predict(LATER), later @ fit.params, atol=1e-9)


def test_a_dot_leaves_out_the_columns_with_other_roles():
    data = DATA[["y", "x", "g", "firm", "w", "year"]]
    found = glm("y ~ . | firm", data, weights="w", cluster="year")
    assert_same(found, glm("y ~ x + g | firm", data, weights="w", cluster="year"))


def test_absorbed_pairs_are_one_category():
    paired = DATA.assign(pair=DATA.g + DATA.year.astype(str))
    found, expected = glm("y ~ x | g:year + h", DATA), glm("y ~ x | pair + h", paired)
    assert_same(found, expected)
    assert found.absorbed == {"g:year": 48, "h": 3}
    assert_allclose(found.predict(DATA[::-1]), expected.predict(paired)[::-1])


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        pa.table,
        dict,
        lambda data: pl.from_pandas(data).cast({"g": pl.Categorical}),
        lambda data: data.convert_dtypes().set_axis([7] * len(data)),
        lambda data: data.astype(object),
        lambda data: data.astype({"g": pd.CategoricalDtype(["unused", *"abcd"])}),
    ],
)
def test_any_frame_gives_the_same_table(convert):
    settings = {"offset": "np.log(exposure)", "weights": "w", "cluster": ["firm", "h"]}
    found = glm("n ~ x + g | year", convert(DATA), "poisson", **settings)
    arrays = {"offset": np.log(DATA.exposure), "weights": [*DATA.w], "cluster": DATA[["firm", "h"]]}
    expected = glm("n ~ x + g | year", DATA, "poisson", **arrays)
    assert_same(found, expected)
    assert_allclose(found.predict(convert(DATA)), expected.predict(DATA, offset=arrays["offset"]))


def test_every_backend_gives_the_same_table(backend_name):
    settings = {"offset": "u", "cluster": ["firm", "h"], "loss": "negative_binomial"}
    data = DATA[:150].assign(u=DATA.u / 9)
    found = glm("n ~ x * g | year", data, backend=backend_name, **settings)
    assert_same(found, glm("n ~ x * g | year", data, backend="numpy", **settings), 1e-6)


def test_rows_with_gaps_or_no_weight_are_dropped_and_counted():
    data = DATA.astype({"firm": float})
    for row, name in enumerate(["y", "x", "g", "firm", "w", "exposure", "h", "u"]):
        data.loc[row, name] = None
    data.loc[[20, 21], "w"] = 0
    before, settings = data.copy(), {"weights": "w", "offset": "exposure", "cluster": "h"}
    found = glm("y ~ center(x) + g | firm", data, **settings)
    assert_same(found, glm("y ~ center(x) + g | firm", data[7:].query("w > 0"), **settings))
    assert (found.dropped["gaps"], found.dropped["no_weight"]) == (7, 2)
    assert np.flatnonzero(np.isnan(found.predict(data))).tolist() == [1, 2, 3, 5]
    pd.testing.assert_frame_equal(data, before)


@pytest.mark.parametrize("terms", ["x * g", "x | g"])
def test_an_unseen_level_gets_the_mean_effect(terms):
    found = glm(f"y ~ {terms}", DATA, weights="w")
    with pytest.warns(UserWarning, match="g has a level that was not among the rows fitted"):
        predicted = found.predict({"x": [2.0], "g": ["new"]})
    assert predicted == pytest.approx(np.average(found.predict(DATA.assign(x=2.0)), weights=DATA.w))


def test_later_levels_may_come_in_another_type():
    found = glm("y ~ C(year) | firm", DATA)
    later = DATA.astype({"year": float, "firm": str})
    assert_allclose(found.predict(later), found.predict(DATA))


@pytest.mark.parametrize("target", ["np.where(event, 'yes', 'no')", "I(2 * event - 1)", "C(event)"])
def test_of_two_labels_the_second_is_the_event(target):
    assert_same(glm(f"{target} ~ x", DATA, "logistic"), glm("event ~ x", DATA, "binomial"))


def test_an_offset_that_was_an_array_is_needed_to_predict():
    found = glm("n ~ x", DATA, "poisson", offset=np.log(DATA.exposure))
    with pytest.raises(ValueError, match="pass offset="):
        found.predict(DATA)
    assert found.predict(DATA, offset=0) @ DATA.exposure == pytest.approx(DATA.n.sum())


@pytest.mark.parametrize(
    ("formula", "settings", "message"),
    [
        ("x + u", {}, "a formula is 'target ~ terms'"),
        ("y + n ~ x", {}, "a formula is"),
        ("y ~ x | g | h", {}, "a formula is"),
        ("y ~ (x", {}, "cannot be read"),
        ("y ~ 0", {}, "no terms"),
        ("y ~ x | g^h", {}, "write a:b"),
        ("y ~ exposur", {}, "no column 'exposur'; did you mean 'exposure'"),
        ("y ~ np.log(exposur)", {}, "no column 'exposur'"),
        ("y ~ np.log(g)", {}, r"np.log\(g\) could not be evaluated"),
        ("y ~ I(1 / n)", {}, r"I\(1 / n\) is inf in row"),
        ("y ~ x | u", {}, "only categories can be absorbed"),
        ("y ~ x | row", {}, "no rows are left to fit: 600 alone in an absorbed level"),
        ("y ~ C(row):C(firm)", {}, "past the limit of 5,000.*absorb"),
        ("y ~ price", {}, "text that holds numbers"),
        ("y ~ day", {}, r"convert it to numbers, or write C\(day\)"),
        ("y ~ C(g, levels=['a'])", {}, "not among the levels"),
        ("y ~ C(g, Treatment('z'))", {}, "not among the provided levels"),
        ("g ~ x", {"loss": "logistic"}, "category of 4 levels"),
        ("I(u / 9) ~ x", {"loss": "logistic"}, "use loss='binomial'"),
        ("y ~ x", {"loss": "poisson"}, "needs targets of 0 or more"),
        ("I(0 * n) ~ x", {"loss": "poisson"}, "every target is 0"),
        ("y ~ x", {"loss": "quantile"}, "has a corner"),
        ("y ~ x", {"loss": "huber"}, "not known to be the likelihood"),
        ("y ~ x", {"errors": "clustered"}, "pass cluster="),
        ("y ~ x", {"cluster": ["g", "h", "firm"]}, "one or two"),
        ("y ~ x", {"cluster": np.zeros(600)}, "at least two clusters"),
        ("y ~ x", {"weights": "x"}, "weights is negative"),
        ("y ~ x", {"weights": [1, 2]}, "the shape of weights"),
        ("y ~ x", {"offset": "g"}, "offset must be one column of numbers"),
    ],
)
def test_a_mistake_is_named(formula, settings, message):
    day = pd.date_range("2020-01-01", periods=len(DATA))
    data = DATA.assign(row=range(len(DATA)), price=DATA.u.map("{:.2f}".format), day=day)
    with pytest.raises(ValueError, match=message):
        glm(formula, data, **settings)


def test_importing_the_package_loads_none_of_this():
    code = "import sys, wdbc_gd; print({'formulaic', 'pandas', 'scipy'} & {*sys.modules})"
    assert outputs(python(code)) == ["set()\n"]

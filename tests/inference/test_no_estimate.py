"""Terms and rows that can have no estimate are named, and the others' figures stay right."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import optimize

from wdbc_gd import glm

from .support import assert_is_statsmodels, assert_same, panel

DATA = panel()
ALL_ZERO = DATA.assign(n=DATA.n * (DATA.g != "a") * (DATA.g != "c"))


@pytest.mark.parametrize("kind", [{}, {"errors": "robust"}, {"cluster": "year"}])
@pytest.mark.parametrize(
    ("term", "absorbed", "reason"),
    [
        ("I(0.1 * x - u + 1e6)", "", "collinear with x, u"),
        ("I(0 * x + 0.1)", "", "collinear with the intercept"),
        ("I(0 * x)", "", "0 in every row"),
        ("np.float32(x / 3)", "", "collinear with x"),
        ("np.sqrt(firm)", "| firm + year", "absorbed"),
        ("I(firm + year / 7)", "| firm + year", "absorbed"),
        ("I(x + firm)", "| firm + year", "collinear with x"),
    ],
)
def test_a_collinear_term_is_missing_and_changes_nothing(term, absorbed, reason, kind):
    found = glm(f"n ~ x + u + {term} + w {absorbed}", DATA, "poisson", **kind)
    expected = glm(f"n ~ x + u + w {absorbed}", DATA, "poisson", **kind)
    ((name, why),) = found.missing.items()
    assert why == reason
    assert f"No estimate for {name}: {reason}." in str(found)
    assert found.table.loc[name].isna().all()
    assert found.covariance[name].isna().all()
    assert_allclose(found.table.drop(name), expected.table, rtol=1e-6, atol=1e-12)
    assert_allclose(found.predict(DATA), expected.predict(DATA), rtol=1e-6)


def test_a_row_that_breaks_a_collinearity_is_not_predicted():
    found = glm("y ~ x + twice", DATA.assign(twice=2 * DATA.x))
    with pytest.warns(UserWarning, match="1 of the rows depend on effects"):
        assert np.isnan(found.predict({"x": [1, 1], "twice": [2, 3]})).tolist() == [False, True]


def test_terms_that_nearly_agree_keep_their_digits():
    """Powers of the year, against exact arithmetic."""
    year, y = DATA.year[:40].tolist(), DATA.y[:40].tolist()
    X = np.array([[Fraction(each) ** power for power in range(4)] for each in year])
    table = np.hstack([X.T @ X, np.eye(4, dtype=int).astype(object)])
    for at in range(4):
        row = table[at] / table[at, at]
        table = table - np.outer(table[:, at], row)
        table[at] = row
    coef = table[:, 4:] @ X.T @ (y := np.array([*map(Fraction, y)]))
    variances = table[:, 4:].diagonal() * ((y - X @ coef) ** 2).sum() / 36
    found = glm("y ~ year + I(year ** 2) + I(year ** 3)", DATA[:40])
    assert_allclose(found.table.estimate, coef.astype(float), rtol=1e-5)
    assert_allclose(found.table.std_error, np.sqrt(variances.astype(float)), rtol=1e-6)


def test_separated_levels_are_dropped_and_the_base_moves_on():
    found, rest = glm("n ~ x + g", ALL_ZERO, "poisson"), ALL_ZERO.query("g in ['b', 'd']")
    assert_is_statsmodels(found, smf.poisson("n ~ x + g", rest).fit(disp=0))
    assert found.missing == {"g[T.a]": "separated", "g[T.c]": "separated"}
    assert found.dropped["separated"] == len(DATA) - len(rest) == len(DATA) - found.n_rows
    with pytest.raises(ValueError, match=r"the base level of .* has no rows left"):
        glm("n ~ x + C(g, Treatment('c'))", ALL_ZERO, "poisson")


@pytest.mark.parametrize("loss", ["logistic", "probit", "cloglog"])
@pytest.mark.parametrize("absorbed", ["", "| h"])
def test_a_number_that_separates_some_rows_is_missing(loss, absorbed):
    data = DATA.assign(v=np.where(DATA.u > 8, DATA.w * (2 * DATA.event - 1), 0))
    found = glm(f"event ~ x + v {absorbed}", data, loss, cluster="firm")
    expected = glm(f"event ~ x {absorbed}", data.query("v == 0"), loss, cluster="firm")
    assert found.missing == {"v": "separated"}
    assert found.dropped["separated"] == (data.v != 0).sum()
    assert_allclose(found.table.drop("v"), expected.table, rtol=1e-5)


def test_two_absorbed_categories_can_separate_rows_together():
    """Early firms have only counts of 0 in late years, and late firms have no early years."""
    data = DATA.query("firm < 20 or year > 2005")
    between = (data.firm < 20) & (data.year > 2005)
    found = glm("n ~ x | firm + year", data.assign(n=data.n * ~between), "poisson")
    assert_same(found, glm("n ~ x | firm + year", data[~between], "poisson"), 1e-6)
    with pytest.warns(UserWarning, match="undetermined"):
        assert np.isnan(found.predict(data)[between]).all()
    assert np.isfinite(found.predict(data[~between])).all()


@pytest.mark.parametrize("kind", [{}, {"errors": "robust"}, {"cluster": ["g", "h"]}])
@pytest.mark.parametrize("terms", ["1", "firm"])
def test_a_model_may_have_no_estimate_at_all(terms, kind):
    found = glm(f"y ~ {terms} | firm", DATA, **kind)
    assert found.table.isna().all(axis=None)
    assert_allclose(found.predict(DATA), DATA.groupby("firm").y.transform("mean"))
    assert "firm (40)" in str(found)


def separated_by_linear_programming(X, y, is_share):
    """The most rows that one direction moves towards their limit, while it moves no other away."""
    limit = (y == 0) | is_share
    A, count = (X * np.where(y > 0, 1, -1)[:, None])[limit], limit.sum()
    found = optimize.linprog(
        np.r_[np.zeros(X.shape[1]), -np.ones(count)],
        np.hstack([-A, np.eye(count)]),
        np.zeros(count),
        np.hstack([X[~limit], np.zeros((len(y) - count, count))]),
        np.zeros(len(y) - count),
        [(None, None)] * X.shape[1] + [(0, 1)] * count,
    )
    return round(-found.fun)


@pytest.mark.parametrize("seed", range(24))
def test_the_separated_rows_are_those_that_a_linear_programme_finds(seed):
    rng, loss = np.random.default_rng(seed), ["poisson", "logistic", "probit", "cloglog"][seed % 4]
    X = rng.integers(-2, 3, (30, 6)) * (rng.random((30, 6)) < 0.2)
    y = rng.poisson(0.5, 30) if loss == "poisson" else rng.integers(2, size=30)
    found = glm("y ~ .", pd.DataFrame(X @ np.tri(6), columns=[*"abcdef"]).assign(y=y), loss)
    expected = separated_by_linear_programming(sm.add_constant(X), y, loss != "poisson")
    assert found.dropped["separated"] == expected
    assert found.table.std_error.max() < 100


def test_a_row_that_is_only_far_out_is_kept():
    data = DATA.assign(x=DATA.x.mask(DATA.index == DATA.event.idxmax(), 999_999))
    found = glm("event ~ x", data, "logistic")
    assert found.n_rows == len(data)
    assert_allclose(found.table, glm("event ~ x", data.query("x < 99"), "logistic").table, 1e-6)


@pytest.mark.parametrize("loss", ["logistic", "probit", "cloglog"])
def test_complete_separation_is_an_error(loss):
    with pytest.raises(ValueError, match="predict every row perfectly"):
        glm("I(x > u / 9) ~ x + u", DATA, loss)


@pytest.mark.parametrize(
    ("formula", "rows", "settings"), [("y ~ g", 600, {"cluster": "g"}), ("y ~ x + u", 3, {})]
)
def test_an_error_that_the_rows_cannot_show_is_missing(formula, rows, settings):
    found = glm(formula, DATA[:rows], **settings)
    assert found.table.estimate.notna().all()
    assert found.table.iloc[:, 1:].isna().all(axis=None)
    assert "too few rows or clusters" in str(found)


def test_counts_that_vary_too_little_for_a_theta_get_poissons_model():
    data = DATA.assign(n=2 + DATA.event)
    found = glm("n ~ x", data, "negative_binomial")
    assert found.theta == np.inf
    assert_same(found, glm("n ~ x", data, "poisson"))

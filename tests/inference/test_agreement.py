"""Estimates and errors on public tables, against statsmodels, pyfixest and NIST."""

import logging

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

from wdbc_gd import LinearRegressor, glm, summary
from wdbc_kernels import negative_binomial, tweedie

from .support import assert_is_statsmodels, panel, public

pytestmark = pytest.mark.filterwarnings("ignore:::(statsmodels|pyfixest)", "ignore:cov_type")
FAMILY, LINK = sm.families, sm.families.links
SHARE = "I(NABOVE / (NABOVE + NBELOW)) ~ LOWINC + PERASIAN * PERBLACK + PTRATIO"
CASES = [  # the table, the formula, our loss, their family, the weights and the offset
    ("stackloss", "STACKLOSS ~ AIRFLOW + WATERTEMP + ACIDCONC", "half_squared", None, None, None),
    ("engel", "foodexp ~ income + I(income ** 2)", "squared", None, "1 / income", None),
    ("grunfeld", "invest ~ value + capital + firm", "half_squared", None, "w", None),
    ("spector", "GRADE ~ GPA + TUCE + PSI", "logistic", FAMILY.Binomial(), None, None),
    ("anes96", "vote ~ age + C(PID) + selfLR", "probit", FAMILY.Binomial(LINK.Probit()), "w", None),
    ("modechoice", "choice ~ ttme + gc", "cloglog", FAMILY.Binomial(LINK.CLogLog()), None, "w"),
    ("star98", SHARE, "binomial", FAMILY.Binomial(), "NABOVE + NBELOW", None),
    ("cpunish", "EXECUTIONS ~ INCOME + SOUTH + DEGREE", "poisson", FAMILY.Poisson(), "w", None),
    ("cancer", "cancer ~ population", "poisson", FAMILY.Poisson(), None, "np.log(population)"),
    ("scotland", "YES ~ COUTAX + UNEMPF + GDP", "gamma", FAMILY.Gamma(LINK.Log()), "w", "w"),
    ("fair", "affairs ~ age + religious", tweedie(power=1.4), FAMILY.Tweedie(None, 1.4), "w", None),
    (
        "randhie",
        "mdvis ~ lpi + idp",
        negative_binomial(theta=2),
        FAMILY.NegativeBinomial(alpha=0.5),
        "w",
        "w",
    ),
]
KINDS = {
    "model": {},
    "robust": {"errors": "robust"},
    "one way": {"cluster": "a"},
    "two ways": {"cluster": ["a", "b"]},
}
every_kind = pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)


def covariance(data, kind, robust="HC0"):
    if "cluster" in kind:
        return {"cov_type": "cluster", "cov_kwds": {"groups": data[kind["cluster"]].to_numpy()}}
    return {"cov_type": robust} if kind else {}


@every_kind
@pytest.mark.parametrize("case", CASES, ids=[case[0] for case in CASES])
def test_a_family_is_statsmodels(case, kind):
    name, formula, loss, family, weights, offset = case
    data = public(name)
    own, shift = (each and eval(each, {"np": np}, dict(data)) for each in (weights, offset))
    if family:
        model = smf.glm(formula, data, family=family, var_weights=own, offset=shift)
        fit = model.fit(tol=1e-11, tol_criterion="params", **covariance(data, kind))
    else:
        fit = smf.wls(formula, data, weights=1.0 if own is None else own).fit(
            **covariance(data, kind, "HC1")
        )
    found = glm(formula, data, loss, weights=weights, offset=offset, **kind)
    assert_is_statsmodels(found, fit)
    assert_allclose(found.predict(data), fit.fittedvalues, rtol=1e-6)
    assert found.deviance == pytest.approx(fit.deviance if family else fit.ssr)
    assert (found.dispersion, found.n_rows) == (pytest.approx(fit.scale), len(data))
    if name == "star98":  # only in this form does statsmodels take the weights for trials
        fit = sm.GLM(data[["NABOVE", "NBELOW"]], model.exog, FAMILY.Binomial()).fit()
    assert (found.log_likelihood, found.aic) == pytest.approx((fit.llf, fit.aic))


@every_kind
@pytest.mark.parametrize(
    ("name", "formula"), [("randhie", "mdvis ~ lpi + disea"), ("strikes", "duration ~ iprod")]
)
def test_an_estimated_theta_is_statsmodels(name, formula, kind):
    data = public(name)
    model = smf.negativebinomial(formula, data, offset=data.w)
    near = model.fit(disp=0, maxiter=200).params
    fit = model.fit(near, method="newton", disp=0, tol=1e-12, **covariance(data, kind))
    found = glm(formula, data, "negative_binomial", offset="w", **kind)
    assert_is_statsmodels(found, fit)
    assert found.theta == pytest.approx(1 / fit.params["alpha"])
    assert (found.log_likelihood, found.aic) == pytest.approx((fit.llf, fit.aic))


@pytest.fixture(scope="module")
def pyfixest():
    root = logging.getLogger()
    level, handlers = root.level, root.handlers[:]
    import pyfixest

    root.handlers[:] = handlers  # importing it turns all logging on
    root.setLevel(level)
    return pyfixest


def sparse_panel():
    """With singletons, levels of only zeros, and a category that is nested in the clusters `a`."""
    data = panel()
    data["firm"] = np.random.default_rng(0).integers(300, size=len(data))
    return data.assign(a=data.firm % 30, b=data.year)


ABSORBED = [
    ("grunfeld", "invest ~ value + capital | firm + year", "half_squared", {}),
    ("fair", "affairs ~ age + C(religious) | occupation + educ", "half_squared", {"weights": "w"}),
    ("randhie", "mdvis ~ lpi + idp | disea + lncoins", "poisson", {"weights": "w", "offset": "w"}),
    ("anes96", "vote ~ age + selfLR | PID + educ", "logistic", {}),
    ("modechoice", "choice ~ ttme + gc | mode", "probit", {}),
    (None, "y ~ x + g | firm + year", "half_squared", {}),
    (None, "n ~ x + g | firm + year", "poisson", {}),
]


@every_kind
@pytest.mark.parametrize(("name", "formula", "loss", "more"), ABSORBED, ids=lambda x: str(x)[:12])
def test_absorbed_categories_are_pyfixests(name, formula, loss, more, kind, pyfixest):
    data = public(name) if name else sparse_panel()
    data = data.round({"disea": 0, "lncoins": 0})
    ways = " + ".join(np.atleast_1d(kind.get("cluster", [])))
    settings = {"vcov": {"CRV1": ways} if ways else "hetero" if kind else "iid", **more}
    settings["demeaner"] = pyfixest.MapDemeaner(fixef_tol=1e-11)
    if loss == "half_squared":
        fit = pyfixest.feols(formula, data, **settings)
    elif loss == "poisson":
        fit = pyfixest.fepois(formula, data, iwls_tol=1e-15, **settings)
    else:
        family = "logit" if loss == "logistic" else loss
        settings |= {"iwls_tol": 1e-15, "iwls_maxiter": 99, "accelerate": False}
        fit = pyfixest.feglm(formula, data, family, **settings)
    found = glm(formula, data, loss, **more, **kind)
    assert found.n_rows == fit._N == len(data) - sum(found.dropped.values())
    assert [*found.table.index] == [*fit.tidy().index]
    assert_allclose(found.table.iloc[:, :3], fit.tidy().iloc[:, :3], rtol=1e-6)
    assert_allclose(found.table.iloc[:, 3:], fit.tidy().iloc[:, 3:], rtol=1e-4, atol=1e-14)


def test_two_categories_that_are_both_too_wide_to_factor(pyfixest):
    """Workers seldom move between firms, so the rows fall into many parts that share no level."""
    rng, data = np.random.default_rng(0), panel(6000)
    data["worker"] = worker = np.arange(len(data)) // 5
    data["firm"] = (worker // 2 + (rng.random(len(data)) < 0.1) * rng.integers(3, size=6000)) % 600
    data["born"] = np.sqrt(worker)
    demeaner = pyfixest.LsmrDemeaner(fixef_atol=1e-12, fixef_btol=1e-12)
    fit = pyfixest.feols("y ~ x + u | worker + firm", data, {"CRV1": "firm"}, demeaner=demeaner)
    found = glm("y ~ x + born + u | worker + firm", data, cluster="firm", backend="numba")
    assert found.missing == {"born": "absorbed"}
    assert_allclose(found.table.dropna(), fit.tidy(), rtol=1e-6, atol=1e-14)
    assert ((found.predict(data) - data.y) ** 2).sum() == pytest.approx(found.deviance, rel=0.01)


@pytest.mark.parametrize("loss", ["gamma", "negative_binomial", "cloglog"])
def test_absorbing_a_category_changes_no_estimate(loss):
    data = panel().eval("cost = n + w")
    target = {"gamma": "cost", "negative_binomial": "n", "cloglog": "event"}[loss]
    found = glm(f"{target} ~ x + g | year + h", data, loss)
    expected = glm(f"{target} ~ x + g + C(year) + h", data, loss)
    rows, terms = expected.n_rows, len(expected.table) + (loss == "negative_binomial")
    correction = 1 if loss == "gamma" else np.sqrt((rows - 1) / (rows - terms))
    assert_allclose(found.table.estimate, expected.table.estimate[1:5], rtol=1e-7)
    assert_allclose(found.table.std_error, expected.table.std_error[1:5] * correction, rtol=1e-6)
    assert (found.aic, found.dispersion) == pytest.approx((expected.aic, expected.dispersion))
    assert_allclose(found.predict(data), expected.predict(data), rtol=1e-6)


# From NIST's Statistical Reference Datasets for linear regression: J. Norris's calibration of ozone
# monitors, and J. Longley's data of 1967. Each term has its certified estimate and deviation.
NORRIS = """
    0.1 0.2 338.8 337.4 118.1 118.2 888.0 884.6 9.2 10.1 228.1 226.5 668.5 666.3 998.5 996.3 449.1
    448.6 778.9 777.0 559.2 558.2 0.3 0.4 0.1 0.6 778.1 775.5 668.8 666.9 339.3 338.0 448.9 447.5
    10.8 11.6 557.7 556.0 228.3 228.1 998.0 995.8 888.8 887.6 119.6 120.2 0.3 0.3 0.6 0.3 557.6
    556.8 339.3 339.1 888.0 887.2 998.5 999.0 778.9 779.0 10.2 11.1 117.6 118.3 228.9 229.2 668.4
    669.1 449.2 448.9 0.2 0.5
"""
CERTIFIED = {
    "Norris": [(-0.262323073774029, 0.232818234301152), (1.00211681802045, 0.429796848199937e-3)],
    "Longley": [
        (-3482258.63459582, 890420.383607373),
        (15.0618722713733, 84.9149257747669),
        (-0.358191792925910e-1, 0.334910077722432e-1),
        (-2.02022980381683, 0.488399681651699),
        (-1.03322686717359, 0.214274163161675),
        (-0.511041056535807e-1, 0.226073200069370),
        (1829.15146461355, 455.478499142212),
    ],
}


@pytest.mark.parametrize("name", CERTIFIED)
def test_nists_certified_values_to_ten_digits(name, backend_name):
    data = public("longley").iloc[:, :7].rename(columns={"TOTEMP": "y"})
    if name == "Norris":
        data = pd.DataFrame(np.array(NORRIS.split(), float).reshape(-1, 2), columns=["y", "x"])
    X, y = data.iloc[:, 1:], data.y
    model = LinearRegressor(backend=backend_name).fit(X, y)
    for found in glm("y ~ .", data, backend=backend_name), summary(model, X, y):
        assert_allclose(found.table[["estimate", "std_error"]], CERTIFIED[name], rtol=1e-11)

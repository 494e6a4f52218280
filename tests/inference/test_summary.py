"""`summary` of a fitted estimator, wherever its rows are; its printing; and `train --summary`."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.exceptions import NotFittedError

import wdbc_gd
from tests.cuda.support import any_gpu
from tests.io.support import error_line, train
from wdbc_gd import LinearClassifier, LinearRegressor, glm, summary
from wdbc_kernels import get_backend

from .support import panel

DATA = panel(300)
X, NUMBERS, OFFSET = DATA[["x", "g", "u"]], DATA[["x", "u"]].to_numpy(), np.log(DATA.exposure)
TERMS = ["Intercept", "x", "g_b", "g_c", "g_d", "u"]
KINDS = [{}, {"errors": "robust"}, {"cluster": DATA.firm}, {"cluster": [DATA.firm, DATA.year]}]


def counts(**settings):
    return glm("n ~ x + g + u", DATA, "poisson", weights="w", offset=OFFSET, **settings)


def assert_figures(found, expected):
    assert_allclose(found.table, expected.table, rtol=1e-5, atol=1e-12)
    figures = [(x.deviance, x.aic, x.dispersion, x.n_rows) for x in (found, expected)]
    assert figures[0] == pytest.approx(figures[1])


@pytest.mark.parametrize("kind", KINDS, ids=["model", "robust", "one way", "two ways"])
def test_a_frames_levels_are_differences_from_the_first(kind, backend_name):
    model = LinearRegressor("poisson", backend=backend_name).fit(X, DATA.n, DATA.w, offset=OFFSET)
    before, found = model.coef_.copy(), summary(model, X, DATA.n, DATA.w, OFFSET, **kind)
    assert [*found.table.index] == TERMS
    assert_figures(found, counts(**kind))
    assert_allclose(found.predict(X, offset=0), counts().predict(X, offset=0), rtol=1e-4)
    assert (model.coef_ == before).all()


@pytest.mark.parametrize("store", [np.asfortranarray, sparse.csr_array, np.float32])
@pytest.mark.parametrize("intercept", [True, False])
def test_a_classifier_of_a_matrix_is_statsmodels(store, intercept, tmp_path):
    rows, labels = store(NUMBERS), np.where(DATA.event, "yes", "no")
    model = LinearClassifier("probit", alpha=0, fit_intercept=intercept).fit(rows, labels)
    wdbc_gd.save_model(model, tmp_path / "model.json")
    found = summary(wdbc_gd.load_model(tmp_path / "model.json"), rows, labels, cluster=DATA.firm)
    fit = sm.Probit(DATA.event, sm.add_constant(NUMBERS) if intercept else NUMBERS)
    fit = fit.fit(disp=0, cov_type="cluster", cov_kwds={"groups": DATA.firm})
    assert_allclose(found.table[["estimate", "std_error"]].T, [fit.params, fit.bse], rtol=1e-5)
    assert_allclose(found.predict(rows), fit.predict(), rtol=1e-4)


def test_rows_that_are_on_a_gpu():
    with any_gpu():
        upload = get_backend("cupy").array_module.asarray
        given = [upload(np.asarray(each, float)) for each in (NUMBERS, DATA.n, DATA.w)]
        model = LinearRegressor("poisson", backend="cupy").fit(*given)
        found = summary(model, *given, cluster=upload(DATA.firm.to_numpy()))
    assert_figures(found, glm("n ~ x + u", DATA, "poisson", weights="w", cluster="firm"))


@pytest.mark.parametrize("ways", [[], ["firm"], ["firm", "h"]])
def test_a_stream_and_dask_give_what_memory_does(ways, tmp_path):
    expected = counts(cluster=ways or None)
    DATA.to_parquet(tmp_path / "rows.parquet", row_group_size=70)
    rows = wdbc_gd.stream(tmp_path / "rows.parquet", target="n", weight="w", columns=[*X])
    model = LinearRegressor("poisson").fit(rows, offset=OFFSET)
    assert_figures(summary(model, rows, offset=OFFSET, cluster=ways or None), expected)
    frame = dd.from_pandas(DATA.assign(offset=OFFSET), npartitions=3)
    frame = frame.shuffle("u") if ways == ["firm"] else frame
    given = frame[[*X, *ways]], frame.n, frame.w, frame.offset
    assert_figures(summary(model, *given, cluster=ways or None), expected)


@pytest.mark.filterwarnings("ignore:.*separable", "ignore:.*constant within")
def test_separated_levels_and_absorbed_numbers_are_named():
    data = DATA.assign(n=DATA.n * (DATA.g != "a"), size=DATA.h.map({"p": 1, "q": 5, "r": 2}))
    frame = data[["g", "h", "size"]]
    found = summary(LinearRegressor("poisson").fit(frame, data.n), frame, data.n)
    assert found.missing == {"g_a": "separated", "size": "collinear with h_q, h_r"}
    assert found.dropped["separated"] == (data.g == "a").sum()
    assert_allclose(found.table.dropna(), glm("n ~ g + h", data, "poisson").table.dropna(), 1e-6)


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (LinearClassifier(), "event", "has a penalty.*alpha=0"),
        (wdbc_gd.LinearRegressorCV(alphas=[0.1, 1]), "y", "has a penalty"),
        (LinearClassifier(alpha=0, class_weight="balanced"), "event", "class weights"),
        (LinearClassifier("hinge", alpha=0), "event", "has a corner"),
        (LinearClassifier("squared_hinge", alpha=0), "event", "likelihood"),
        (LinearClassifier("softmax", alpha=0), "g", "one target or two classes"),
        (LinearRegressor(lower=0), "y", "has bounds"),
        (LinearRegressor(), ["y", "n"], "one target"),
    ],
)
def test_a_model_whose_errors_would_mislead_is_refused(model, y, message):
    with pytest.raises(ValueError, match=message):
        summary(model.fit(NUMBERS, DATA[y]), NUMBERS, DATA[y])


def test_other_rows_than_the_fitted_are_refused():
    with pytest.raises(NotFittedError):
        summary(LinearRegressor(), X, DATA.y)
    model = LinearRegressor().fit(X, DATA.y, DATA.w)
    for given in (X, DATA.y), (X[:200], DATA.y[:200], DATA.w[:200]):
        with pytest.raises(ValueError, match="not at its optimum on these rows"):
            summary(model, *given)
    with pytest.raises(ValueError, match="column 'u'"):
        summary(model, X.assign(u=X.u.mask(X.index == 3)), DATA.y, DATA.w)
    for cluster, message in [
        (DATA.firm[1:], "a label for each row"),
        (DATA.firm.mask(DATA.index == 3), "gap, at index 3"),
        ("firm", "no column 'firm'"),
    ]:
        with pytest.raises(ValueError, match=message):
            summary(model, X, DATA.y, DATA.w, cluster=cluster)


def test_it_prints_every_term_and_keeps_a_levels_text_as_text():
    level = "z<b>" + "long" * 30
    found = glm("y ~ g + C(firm) + x:C(firm)", DATA.replace({"g": {"d": level}}))
    assert all(term in str(found) for term in found.table.index)
    assert "<b>" not in found._repr_html_()
    assert level[4:] in found._repr_html_()
    assert f"{found.table.std_error.iloc[0]:#.5g}" in str(found)


@pytest.mark.parametrize("how", ["table.csv", "table.parquet", "table.parquet --stream"])
def test_train_reports_the_same_table(how, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    day = pd.to_datetime(DATA.year.astype(str))
    table = X.assign(n=DATA.n, w=DATA.w, offset=OFFSET, firm=DATA.firm.map("F{}".format), day=day)
    table.to_csv("table.csv", index=False)
    table.to_parquet("table.parquet")
    options = f"{how} --target n --loss poisson --offset offset --weight w --summary".split()
    options += ["--cluster", "firm", "--cluster", "day"]
    found, expected = train(*options, "--json").json["summary"], counts(cluster=["firm", "year"])
    terms = pd.DataFrame(found["terms"]).set_index("term")
    assert [*terms.index] == TERMS
    assert_allclose(terms, expected.table, rtol=1e-5)
    assert "clustered by firm (40) and day (12)" in train(*options).out


def test_train_fits_classes_without_its_usual_penalty(write):
    file = write(DATA[["x", "u", "event"]].to_csv(index=False))
    found = train(file, "--target", "event", "--summary", "--robust", "--json").json
    expected = glm("event ~ x + u", DATA, "logistic", errors="robust").table
    assert_allclose(pd.DataFrame(found["summary"]["terms"]).iloc[:, 1:], expected, rtol=1e-5)
    for options, message in [
        ("--summary --alpha 1", "without a penalty"),
        ("--summary --loss hinge", "has a corner"),
        ("--cluster u", "go with --summary"),
    ]:
        assert message in error_line(train(file, "--target", "event", *options.split(), status=2))

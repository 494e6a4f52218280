"""The families on the command line, and models that pass between it and Python."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn import metrics

from tests.io.support import error_line, run, train
from wdbc_gd import LinearRegressor, load_model, save_model

from .support import indicators, policies

X, KNOWN = policies()
X = X.replace({"town": {"lyon": "Nice"}}).drop(columns="band")
TABLE = X.join(KNOWN[["claims", "offset", "weight"]])
POISSON = ["--target", "claims", "--loss", "poisson", "--offset", "offset", "--weight", "weight"]
POISSON += ["--tol", "1e-12", "--backend", "numpy"]


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("table.csv", index=False)


def predicted(model, file):
    return pd.read_csv(io.StringIO(run("predict", model, file).out)).prediction


def glm(columns):
    rows, family = sm.add_constant(indicators(X[columns])), sm.families.Poisson()
    return sm.GLM(TABLE.claims, rows, family, TABLE.offset, var_weights=TABLE.weight).fit()


def test_train_takes_a_family_an_offset_and_weights():
    expected = glm(list(X))
    report = run("train", "table.csv", *POISSON, "--model", "model.json", "--json").json
    assert report["left_out"] == {"offset": "offset", "weight": "weight"}
    for measures in report["training"], run("evaluate", "model.json", "table.csv", "--json").json:
        assert measures["deviance"] == pytest.approx(expected.deviance / TABLE.weight.sum())
        r2 = metrics.r2_score(TABLE.claims, expected.mu, sample_weight=TABLE.weight)
        assert measures["r2"] == pytest.approx(r2, rel=1e-5)
    assert_allclose(predicted("model.json", "table.csv"), expected.mu, rtol=1e-5)
    model = load_model("model.json")
    assert_allclose(model.predict(TABLE), expected.mu, rtol=1e-5)
    assert_allclose(model.predict(X, offset=TABLE.offset), expected.mu, rtol=1e-5)
    with pytest.raises(ValueError, match="lacks the model's offset"):
        model.predict(X)
    X.to_csv("bare.csv", index=False)
    assert "offset" in error_line(run("predict", "model.json", "bare.csv", status=2))


def test_a_stream_takes_them_too():
    TABLE.drop(columns="town").to_parquet("table.parquet")
    report = run("train", "table.parquet", "--stream", *POISSON, "--json").json
    deviance = glm(["age", "garage", "power"]).deviance
    assert report["training"]["deviance"] == pytest.approx(deviance / TABLE.weight.sum())


def test_folds_are_judged_by_the_deviance():
    report = run("train", "table.csv", *POISSON, "--cv", "2", "--json").json
    assert report["cross_validation"]["measure"] == "deviance"
    best = min(each["mean"] for each in report["cross_validation"]["alphas"])
    assert best == pytest.approx(glm(list(X)).deviance / TABLE.weight.sum(), rel=0.2)


def test_classes_get_a_log_loss_and_quantiles_a_pinball_loss():
    common = ["table.csv", "--model", "model.json", "--backend", "numpy", "--json"]
    report = run("train", *common, "--target", "garage").json
    shares = load_model("model.json").predict_proba(TABLE)
    assert report["training"]["log_loss"] == pytest.approx(metrics.log_loss(X.garage, shares))
    report = run("train", *common, "--target", "age", "--loss", "quantile", "--level", "0.8").json
    found = load_model("model.json").predict(TABLE)
    pinball = metrics.mean_pinball_loss(X.age, found, alpha=0.8)
    assert report["training"]["pinball"] == pytest.approx(pinball)
    assert np.mean(X.age < found) == pytest.approx(0.8, abs=0.03)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--loss", "gamma"], "needs targets above 0"),
        (["--power", "1.5"], "--power goes with --loss tweedie"),
        (["--loss", "tweedie", "--power", "3"], "from 1 to 2"),
        (["--weight", "offset"], "a weight cannot be negative"),
        (["--offset", "town"], "is not a number"),
        (["--offset", "claims"], "cannot be the offset"),
    ],
)
def test_a_mistake_gets_one_line(options, message):
    assert message in error_line(train("table.csv", "--target", "claims", *options, status=2))


def test_a_released_model_takes_its_raw_table():
    folder = Path(__file__).parents[1] / "released" / "f37c227"
    expected = pd.read_csv(folder / "table_predictions.csv")
    model, table = load_model(folder / "table.json"), pd.read_csv(folder / "table.csv")
    assert_allclose(model.predict_proba(table)[:, 1], expected.probability, rtol=1e-12)


def test_each_kind_of_model_keeps_its_rules_on_both_sides():
    later = TABLE.assign(town=np.resize(["Paris", None, "ARLES", "Lyon"], len(X)))
    later.loc[3, "age"] = np.nan
    later.to_csv("later.csv", index=False)
    train("table.csv", "--target", "claims", "--missing", "mean", "--model", "trained.json")
    with pytest.warns(UserWarning, match="'Paris' was not seen"):
        found = load_model("trained.json").predict(later)
    assert_allclose(predicted("trained.json", "later.csv"), found)
    gappy = X.assign(town=X.town.mask(X.age < 25), power=pd.Categorical(X.power))
    model = LinearRegressor("poisson", missing="mean", backend="numpy").fit(gappy, TABLE.claims)
    save_model(model, "fitted.json")
    assert_allclose(predicted("fitted.json", "later.csv"), model.predict(later))


def test_a_level_that_separates_the_classes_is_named():
    X.assign(y=KNOWN["any"] & (X.town != "Arles")).to_csv("pure.csv", index=False)
    warning = train("pure.csv", "--target", "y", "--alpha", "0").err
    assert "the classes are separable in some rows, by column 'town_Arles'" in warning

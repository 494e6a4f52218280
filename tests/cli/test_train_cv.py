"""`train --cv`, and `--loss softmax`."""

import logging

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_diabetes, load_wine
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale

from tests.estimators.support import dealt
from tests.io.support import error_line, run
from wdbc_gd import LinearClassifierCV, LinearRegressor, LinearRegressorCV, load_model, penalty_path
from wdbc_gd.cli.train_report import showing_progress

WINE, DIABETES = load_wine(as_frame=True), load_diabetes(as_frame=True)


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    WINE.frame.assign(target=WINE.target_names[WINE.target]).to_csv("wine.csv", index=False)
    DIABETES.frame.to_parquet("diabetes.parquet")


@pytest.mark.parametrize("where", [[], ["--stream"]])
def test_the_errors_are_scikit_learns(where):
    result = run("train", "diabetes.parquet", "--target=target", "--cv", "2", "--json", *where).json
    tried, folds = result["cross_validation"]["alphas"], dealt(DIABETES.target, 2)
    options = {"cv": folds, "scoring": "neg_root_mean_squared_error"}
    for each in tried[::4]:
        peer = make_pipeline(StandardScaler(), Ridge(each["alpha"] * 221))
        errors = -cross_val_score(peer, DIABETES.data, DIABETES.target, **options)
        expected = np.sqrt(np.mean(errors**2)), errors.std(ddof=1)
        assert_allclose([each["mean"], each["spread"]], expected, 1e-6)
    assert result["alpha"] == min(tried, key=lambda each: each["mean"])["alpha"]


@pytest.mark.parametrize(
    ("file", "loss", "measure"),
    [
        ("diabetes.parquet", "half_squared", "rmse"),
        ("diabetes.parquet", "huber", "huber_loss"),
        ("wine.csv", "logistic", "logistic_loss"),
        ("wine.csv", "squared_hinge", "fraction_wrong"),
    ],
)
def test_the_choice_is_the_estimators(file, loss, measure):
    result = run("train", file, "--target=target", "--cv=2", f"--loss={loss}", "--json").json
    kind, data = (LinearClassifierCV, WINE) if "wine" in file else (LinearRegressorCV, DIABETES)
    model = kind(loss, cv=2, standardize=True).fit(data.data, data.target)
    assert result["alpha"] == pytest.approx(model.alpha_)
    assert result["cross_validation"]["measure"] == measure
    if measure == "fraction_wrong":
        found = [each["mean"] for each in result["cross_validation"]["alphas"]]
        assert_allclose(found, 1 - model.cv_scores_.mean(axis=1))


def test_softmax_with_a_chosen_alpha(tmp_path):
    options = [
        "wine.csv",
        "--target=target",
        "--loss",
        "softmax",
        "--cv",
        "2",
        "--random-state",
        "3",
    ]
    result = run("train", *options, "--json", "--model", "m.json", "--plot", "cv.svg").json
    model, X = load_model("m.json"), scale(WINE.data)
    peer = LogisticRegression(C=1 / (model.alpha * 89), solver="newton-cholesky", tol=1e-12)
    folds = dealt(WINE.target, 2, classes=True, random_state=3)
    scaled = make_pipeline(StandardScaler(), peer)
    expected = -cross_val_score(
        scaled, WINE.data, WINE.target, cv=folds, scoring="neg_log_loss"
    ).mean()
    least = min(each["mean"] for each in result["cross_validation"]["alphas"])
    assert least == pytest.approx(expected, rel=1e-3)
    peer.set_params(C=peer.C / 2).fit(X, WINE.target)
    assert_allclose(model.predict_proba(WINE.data), peer.predict_proba(X), atol=1e-4)
    assert "proline (class_0)" in (tmp_path / "cv.svg").read_text()
    (best,) = (line for line in run("train", *options).out.splitlines() if line.endswith("best"))
    assert best.split()[:2] == [f"{model.alpha:.3g}", f"{least:.4g}"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--cv", "3", "--alpha", "1"], "--cv or --alpha, not both"),
        (["--cv", "1"], "--cv"),
        (["--cv", "1000"], "1000 folds"),
        (["--loss", "hinge"], "--task classification"),
    ],
)
def test_mistakes(options, message):
    assert message in error_line(
        run("train", "diabetes.parquet", "--target=target", *options, status=2)
    )


def test_a_terminal_gets_a_bar(monkeypatch, capsys):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    with showing_progress():
        logging.getLogger("wdbc_gd.fits").info("", extra={"done": 3, "total": 8})
    drawn = capsys.readouterr().err
    assert "3 of 8 fits done" in drawn
    assert "━" in drawn


def test_a_path_counts_its_fits(caplog):
    with caplog.at_level(logging.INFO, "wdbc_gd.fits"):
        penalty_path(LinearRegressor(), np.eye(3), np.ones((3, 2)), alphas=[1, 2])
    assert [(each.done, each.total) for each in caplog.records] == [(1, 4), (2, 4), (3, 4), (4, 4)]


def test_the_penalty_is_set_by_column():
    options = "--penalty-factor age=0 --lower 0 --lower s3=-inf --upper 3=300 --l1-ratio 0.5"
    more = "--l1-ratio 1 --cv 3 --rule 1se --model model.json"
    run("train", "diabetes.parquet", "--target=target", *options.split(), *more.split())
    lower = [-np.inf if name == "s3" else 0 for name in DIABETES.data]
    settings = {"penalty_factor": {"age": 0}, "lower": lower, "upper": {"bmi": 300}, "rule": "1se"}
    peer = LinearRegressorCV(standardize=True, l1_ratio=[0.5, 1], cv=3, **settings)
    model = load_model("model.json")
    assert_allclose(model.coef_, peer.fit(DIABETES.data, DIABETES.target).coef_, 1e-6)
    assert (model.l1_ratio, model.coef_[2]) == (peer.l1_ratio_, 300)
    assert model.coef_[6] < 0

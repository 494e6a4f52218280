import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import dump_svmlight_file
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from tests.io.support import DATA, error_line, kaggle_form, run, train
from wdbc_gd import load_model

TRAINING, VALIDATION = DATA / "train.data", DATA / "validate.data"
LINE = "a,t,y\n" + "".join(f"{n},{'uv'[n % 2]},{3 * n + 10 * (n % 2) + 1}\n" for n in range(12))


def lab_arrays(path):
    frame = pd.read_csv(path, header=None)
    return frame.iloc[:, 2:].to_numpy(), frame[1].to_numpy(dtype=str)


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "line.csv").write_text(LINE)


def test_the_defaults_are_logistic_regression_on_standardised_columns():
    (X, y), (later_X, later_y) = lab_arrays(TRAINING), lab_arrays(VALIDATION)
    scaler = StandardScaler().fit(X)
    peer = LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(scaler.transform(X), y)
    result = run("train", TRAINING, "--validate", VALIDATION, "--model", "m.json", "--json").json
    assert_allclose(load_model("m.json").coef_ * scaler.scale_, peer.coef_, atol=1e-4)
    for name, rows, labels in [("training", X, y), ("validation", later_X, later_y)]:
        wrong = peer.predict(scaler.transform(rows)) != labels
        assert (result[name]["rows"], result[name]["wrong"]) == (len(rows), wrong.sum())
    assert (result["features"], result["classes"], result["converged"]) == (30, ["B", "M"], True)


def test_kaggles_form_gives_the_same_coefficients(tmp_path):
    (tmp_path / "kaggle.csv").write_text(kaggle_form(TRAINING.read_text()))
    train("kaggle.csv", "--model", "kaggle.json")
    train(TRAINING, "--model", "lab.json")
    assert_array_equal(load_model("kaggle.json").coef_, load_model("lab.json").coef_)
    assert run("evaluate", "kaggle.json", VALIDATION, "--json").json["rows"] == 260


@pytest.mark.parametrize("intercept", ["--fit-intercept", "--no-fit-intercept"])
@pytest.mark.parametrize("kind", ["npy", "libsvm"])
def test_the_columns_units_do_not_change_the_model(kind, intercept):
    X, y = lab_arrays(TRAINING)
    X, models = np.column_stack([X[:, :3], np.full(300, 0.1)]), []
    for units in ([1, 1, 1, 1], [1e-9, 1e3, 1e140, 1]):
        with open("rows", "wb") as file:
            if kind == "npy":
                np.save(file, np.column_stack([y == "M", X * units]))
            else:
                dump_svmlight_file(X * units, y == "M", file, zero_based=False)
        train("rows", "--target", "1", intercept, "--model", "m.json")
        models.append(load_model("m.json").coef_ * units)
    assert_allclose(*models, rtol=1e-6, atol=1e-8)


def test_it_says_what_it_understood_and_saves_the_model_in_the_files_units():
    outcome = train("line.csv", "--target", "3", "--model", "m.json", "--holdout", "0.25")
    for fact in ["rows +9 ", "features +3, .* t", "target +y", "task +regression", "validation +3"]:
        assert re.search(f"(?m)^{fact}", outcome.out)
    assert "Fitting: iteration 1" in outcome.err
    model = load_model("m.json")
    assert_allclose([model.coef_[0], model.coef_[2] - model.coef_[1]], [3, 10])
    assert_allclose(model.intercept_ + model.coef_[1], 1)


def test_without_standardizing_alpha_is_the_estimators_own():
    options = "--target y --ignore t --alpha 2 --no-standardize --model m.json"
    train("line.csv", *options.split())
    frame = pd.read_csv("line.csv")
    ridge = frame.a.cov(frame.y, ddof=0) / (frame.a.var(ddof=0) + 2)
    assert_allclose(load_model("m.json").coef_, [ridge])


def test_options_reach_the_estimator_and_an_early_stop_is_reported():
    options = "--loss huber --delta 2 --solver sgd --max-iter 2 --batch-size 4 --average --json"
    outcome = train("line.csv", "--target", "y", "--model", "m.json", *options.split())
    assert (outcome.json["converged"], outcome.json["iterations"]) == (False, 2)
    assert "warning: LinearRegressor: ran out of iterations" in outcome.err
    model = load_model("m.json")
    assert (dict(model.loss.parameters)["delta"], model.batch_size, model.average) == (2, 4, True)


def test_a_label_that_the_terminal_cannot_show_is_escaped(tmp_path):
    (tmp_path / "t.csv").write_text("a,y\n" + "1,良性\n2,悪性\n" * 3, encoding="utf-8")
    train("t.csv", "--target", "y", "--model", "m.json")
    assert r"actual \u826f\u6027" in run("evaluate", "m.json", "t.csv", encoding="cp1252").out


def test_the_plot_has_a_line_for_each_class(tmp_path):
    (tmp_path / "t.csv").write_text("a,y\n" + "1,$low$\n2,mid\n3,high\n" * 3)
    train("t.csv", "--target", "y", "--plot", "p.svg")
    picture = (tmp_path / "p.svg").read_text()
    assert all(f"<!-- {text} -->" in picture for text in ["objective", "mid", "high", "$low$"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "--target.*1 a, 2 t, 3 y"),
        ("--target y --loss hinge", "--task classification"),
        ("--target y --loss cubic", "cubic.*squared"),
        ("--target y --delta 2", "--loss huber"),
        ("--target y --solver magic", "unknown solver 'magic'"),
        ("--target y --alpha -1", "alpha must be"),
        ("--target y --alpha much", "--alpha"),
        ("--target y --solver gd --step 1000", "step"),
        ("--target y --holdout 0.5 --validate line.csv", "not both"),
        ("--target y --validate absent.csv", "absent.csv: No such file"),
        ("--target y --plot p.docx", "such as .png"),
        ("--target y --plot absent/p.png", "no folder absent"),
        ("--target y --model ./line.csv", "would replace line.csv"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_the_files_alone(tmp_path, options, message):
    (tmp_path / "m.json").write_text("earlier")
    outcome = train("line.csv", "--model", "m.json", *options.split(), status=2)
    assert re.search(message, error_line(outcome))
    files = {path.name: path.read_text() for path in tmp_path.iterdir()}
    assert files == {"line.csv": LINE, "m.json": "earlier"}


def test_an_interruption_while_saving_leaves_the_earlier_model(tmp_path, monkeypatch):
    def interrupted(document, file, **options):
        file.write("{")
        raise KeyboardInterrupt

    (tmp_path / "m.json").write_text("earlier")
    monkeypatch.setattr("json.dump", interrupted)
    train("line.csv", "--target", "y", "--model", "m.json", status=130)
    assert (tmp_path / "m.json").read_text() == "earlier"

import math
import re

import numpy as np
import pytest
from sklearn import metrics

from tests.io.support import DATA, SAMPLE_MODEL, error_line, run, train
from wdbc_gd import LinearClassifier, LinearRegressor, lab, load_model, save_model

# The sample model's scores are -1, 2, 1, -1.5 and 0.
ROWS = "size,town,sold\n2,Lyon,no\n4,Málaga,yes\n6,Lyon,no\n1,Lyon,yes\n4,Lyon,yes\n"


@pytest.fixture
def evaluate(tmp_path):
    def on(model, text, *options, **expected):
        (tmp_path / "t.csv").write_text(text, encoding="utf-8")
        return run("evaluate", model, tmp_path / "t.csv", *options, **expected)

    return on


def test_two_classes(evaluate):
    assert evaluate(SAMPLE_MODEL, ROWS, "--json").json == {
        "rows": 5,
        "wrong": 2,
        "fraction_wrong": 0.4,
        "sensitivity": 2 / 3,
        "specificity": 0.5,
        "auc": pytest.approx(3 / 6),
        "log_loss": pytest.approx(sum(math.log1p(math.exp(z)) for z in (-1, -2, 1, 1.5, 0)) / 5),
        "classes": ["no", "yes"],
        "confusion_matrix": [[1, 1], [1, 2]],
        "rows_dropped": 0,
    }
    text = evaluate(SAMPLE_MODEL, ROWS).out
    assert re.search(r"t.csv +5 +2 +0.4000 +0.6667 +0.5000 +0.5000", text)
    assert re.search(r"actual yes +1 +2", text)


def test_what_one_class_leaves_undefined_is_null(evaluate):
    result = evaluate(SAMPLE_MODEL, ROWS.replace("yes", "no"), "--json").json
    assert (result["sensitivity"], result["specificity"], result["auc"]) == (None, 0.4, None)


def test_rows_with_a_gap_are_refused_or_counted(evaluate):
    text = ROWS + "?,Lyon,no\n"
    assert "line 7, column 1 (size)" in error_line(evaluate(SAMPLE_MODEL, text, status=2))
    result = evaluate(SAMPLE_MODEL, text, "--missing", "drop", "--json").json
    assert (result["rows"], result["rows_dropped"]) == (5, 1)


def test_three_classes_are_measured_as_scikit_learn_does(tmp_path):
    random = np.random.default_rng(0)
    y = random.integers(0, 3, 90)
    X = random.normal(size=(90, 3)) + np.eye(3)[y]
    np.save(rows := tmp_path / "t.npy", np.column_stack([X, y]))
    train(rows, "--target", "4", "--task", "classification", "--model", tmp_path / "m.json")
    result = run("evaluate", tmp_path / "m.json", rows, "--json").json
    scores = load_model(tmp_path / "m.json").decision_function(X)
    said = scores.argmax(axis=1)
    assert result["confusion_matrix"] == metrics.confusion_matrix(y, said).tolist()
    assert result["sensitivity"] == pytest.approx(metrics.recall_score(y, said, average="macro"))
    specificities = [metrics.recall_score(y != at, said != at) for at in range(3)]
    assert result["specificity"] == pytest.approx(np.mean(specificities))
    assert result["auc"] == pytest.approx(metrics.roc_auc_score(np.eye(3)[y], scores))


def test_a_regressor_from_python_is_told_its_target(evaluate, tmp_path):
    model = LinearRegressor(backend="numpy").fit([[0], [1], [2]], [0, 2, 4])
    save_model(model, path := tmp_path / "m.json")
    text = "y,a\n3,1\n4,2\n8,3\n5,4\n"  # errors of -1, 0, -2 and 3; y's variance is 3.5
    assert "--target" in error_line(evaluate(path, text, status=2))
    result = evaluate(path, text, "--target", "y", "--json").json
    expected = {"rows": 4, "rmse": 3.5**0.5, "mae": 1.5, "r2": 0, "rows_dropped": 0}
    assert result == pytest.approx(expected, abs=1e-12)
    assert evaluate(path, "y,a\n.1,1\n.1,2\n.1,3\n", "--target", "y", "--json").json["r2"] is None


def test_a_model_fitted_on_the_labs_signs_is_measured_on_the_labs_file(tmp_path):
    A, b = lab.read_training_data(DATA / "train.data")
    model = LinearClassifier(backend="numpy").fit(A, b)
    save_model(model, tmp_path / "m.json")
    result = run("evaluate", tmp_path / "m.json", DATA / "train.data", "--json").json
    assert result["wrong"] == (model.predict(A) != b).sum() > 0


def test_arguments_in_the_wrong_order_are_pointed_out():
    outcome = run("evaluate", DATA / "train.data", SAMPLE_MODEL, status=2)
    assert "train.data is not a model file" in error_line(outcome)


def test_the_auc_of_softmax_ranks_probabilities(tmp_path):
    random = np.random.default_rng(1)
    X, path = random.normal(size=(150, 2)), tmp_path / "t.npy"
    y = (X @ [[3, 0, -3], [0, 0.5, 0]] + random.gumbel(size=(150, 3))).argmax(axis=1)
    np.save(path, np.column_stack([X, y]))
    options = ["--target", "3", "--loss", "softmax", "--json", "--model", tmp_path / "m.json"]
    found = train(path, *options).json["training"]["auc"]
    shares = load_model(tmp_path / "m.json").predict_proba(X)
    assert found == pytest.approx(metrics.roc_auc_score(y, shares, multi_class="ovr"))

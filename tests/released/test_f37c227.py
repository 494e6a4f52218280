"""What users stored with the release f37c227, which wrote every file in the folder of that name."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from wdbc_gd import load_model, save_model
from wdbc_gd.cli import main

FOLDER = Path(__file__).parent / "f37c227"
RECORD = json.loads((FOLDER / "expected.json").read_text())
X = np.array(RECORD["X"])

every_model = pytest.mark.parametrize("name", list(RECORD["models"]))


def unpickled(name):
    return pickle.loads((FOLDER / f"{name}.pickle").read_bytes())


def features(name):
    return pd.DataFrame(X, columns=["a", "b", "c"]) if name == "named_huber" else X


def assert_predicts_as_it_did(model, name):
    expected = RECORD["models"][name]["predictions"]
    is_text = isinstance(expected[0], str)
    found = model.predict(features(name)).tolist()
    assert found == (expected if is_text else pytest.approx(expected, rel=1e-12))


def output_of(capsys, *arguments):
    try:
        main([str(argument) for argument in arguments])
    except SystemExit as stop:
        if stop.code:
            raise
    return capsys.readouterr().out


@every_model
def test_a_pickled_estimator_predicts(name):
    model = unpickled(name)
    assert_predicts_as_it_did(model, name)
    assert repr(model) == RECORD["models"][name]["repr"]
    solutions = np.atleast_1d(model.solution_)
    assert sum(each.objective for each in solutions) == RECORD["models"][name]["objective"]
    assert all(each.message and repr(each) for each in solutions)


@pytest.mark.parametrize("name", [name for name in RECORD["models"] if name != "partial"])
def test_a_pickled_estimator_and_its_clone_fit_again(name):
    record = RECORD["models"][name]
    for model in unpickled(name), clone(unpickled(name)):
        model.fit(features(name), RECORD[record["target"]])
        found = sum(each.objective for each in np.atleast_1d(model.solution_))
        assert found == pytest.approx(record["objective"], rel=1e-7)


def test_a_pickled_descent_carries_on():
    model = unpickled("partial").partial_fit(X, RECORD["two"])
    assert model.coef_ == pytest.approx(np.array(RECORD["second_epoch"]), rel=1e-9)


def test_a_pickled_estimator_that_was_never_fitted_fits():
    assert unpickled("unfitted").fit(X, RECORD["two"]).score(X, RECORD["two"]) > 0.7


@every_model
def test_a_model_file_predicts_and_is_saved_again(name, tmp_path):
    model = load_model(FOLDER / f"{name}.json")
    assert_predicts_as_it_did(model, name)
    save_model(model, tmp_path / "again.json")
    assert_predicts_as_it_did(load_model(tmp_path / "again.json"), name)


def test_a_loaded_model_that_was_pickled_predicts():
    assert_predicts_as_it_did(unpickled("loaded"), "named_huber")


def test_a_model_of_a_table_predicts_from_the_command_line(capsys, tmp_path):
    save_model(unpickled("loaded_table"), tmp_path / "again.json")
    expected = pd.read_csv(FOLDER / "table_predictions.csv")
    for model in FOLDER / "table.json", tmp_path / "again.json":
        (tmp_path / "out.csv").write_text(output_of(capsys, "predict", model, FOLDER / "table.csv"))
        pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "out.csv"), expected, rtol=1e-12)


def test_benchmark_results_open(capsys):
    results = FOLDER / "results.json"
    shown = json.loads(output_of(capsys, "bench", "--from", results, "--json"))
    for case, stored in zip(shown["cases"], json.loads(results.read_text())["cases"], strict=True):
        assert case["name"] == stored["name"]
        assert [each["seconds"] for each in case["entries"]] == [
            each["seconds"] for each in stored["entries"]
        ]
    assert not json.loads(output_of(capsys, "compare", results, results, "--json"))["regressed"]

"""What users stored with the release 3e8ac37, which wrote every file in the folder of that name.

Its models were fitted to training.csv. expected.json has what it made of later.csv with each.
"""

import io
import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone, is_classifier

from tests.io.support import run
from wdbc_gd import load_model, save_model

pytestmark = pytest.mark.filterwarnings("ignore:.*not seen in training")

FOLDER = Path(__file__).parent / "3e8ac37"
RECORD = json.loads((FOLDER / "expected.json").read_bytes())
TRAINING, LATER = (
    pd.read_csv(FOLDER / name, dtype={"zip": str}, keep_default_na=False, na_values=[""])
    for name in ("training.csv", "later.csv")
)
NUMBERS = ["size", "band"]
ROWS = {"table": LATER, "named": LATER[NUMBERS], "array": LATER[NUMBERS].to_numpy()}


def unpickled(name):
    return pickle.loads((FOLDER / f"{name}.pickle").read_bytes())


@pytest.mark.parametrize("name", RECORD)
def test_a_stored_model_predicts_as_it_did_and_when_saved_again(name, tmp_path):
    record, models = RECORD[name], [unpickled(name), load_model(FOLDER / f"{name}.json")]
    for model in models[:2]:
        save_model(model, tmp_path / "again.json")
        models += [load_model(tmp_path / "again.json"), pickle.loads(pickle.dumps(model))]
    rows = ROWS[record["takes"]]
    for model in models:
        scores = getattr(model, "decision_function", model.predict)
        assert_allclose(scores(rows), record["plain"], rtol=1e-12)
        assert_allclose(scores(rows, offset=LATER.exposure / 2), record["offset"], rtol=1e-12)
        if expected := record.get("zip_as_numbers"):
            assert_allclose(scores(rows.astype({"zip": float})), expected, rtol=1e-12)


@pytest.mark.parametrize("name", [name for name in RECORD if "command" in RECORD[name]])
def test_the_command_line_predicts_as_it_did(name):
    printed = run("predict", FOLDER / f"{name}.json", FOLDER / "later.csv").out
    found, expected = (pd.read_csv(io.StringIO(x)) for x in (printed, RECORD[name]["command"]))
    pd.testing.assert_frame_equal(found, expected, rtol=1e-12)


@pytest.mark.parametrize("name", [name for name in RECORD if "objective" in RECORD[name]])
def test_a_pickled_solution_is_whole(name):
    solutions = np.atleast_1d(unpickled(name).solution_)
    assert sum(each.objective for each in solutions) == RECORD[name]["objective"]
    assert all(each.message and repr(each) for each in solutions)
    assert ("town_Évian" in solutions[0].message) == (name == "separable")


def test_a_pickled_descent_carries_on():
    model = unpickled("partial").partial_fit(TRAINING[NUMBERS].to_numpy(), TRAINING.sold)
    assert_allclose(model.coef_, RECORD["partial"]["second_epoch"], rtol=1e-9)


def test_a_pickled_loss_of_ones_own_fits_again():
    model = unpickled("own_loss").fit(TRAINING[NUMBERS].to_numpy(), TRAINING.cost)
    assert model.solution_.objective == pytest.approx(RECORD["own_loss"]["objective"], rel=1e-7)


@pytest.mark.parametrize("name", ["classifier_cv", "frame_cv"])
def test_a_pickled_search_prints_and_its_clone_fits(name):
    model = unpickled(name)
    again = clone(model)
    assert repr(model).startswith(type(model).__name__)
    assert repr(again) == repr(model)
    assert again.get_params()["random_state"] == 0
    again.fit(TRAINING[NUMBERS], TRAINING.sold if is_classifier(model) else abs(TRAINING.cost))
    assert again.cv_scores_.shape[1] == model.cv_scores_.shape[1]


def test_a_pickled_path_opens():
    path = unpickled("path")
    assert (path.alphas.tolist(), path.coef.shape) == ([1, 0.1], (2, 2))
    assert_allclose([each.coef for each in path.solutions], path.coef)

"""`bench --data`. A peer reaches the gap only if it was given the same problem as we were."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file

from wdbc_gd.bench.measure.contest import Field
from wdbc_gd.bench.results import load_results

QUICKLY = ["--backend", "numpy", "--rounds", "1"]


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(Field, "has_peer", lambda field, name: field.peers and name == "sklearn")
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 3)) * [1, 30, 0.1] * (rng.random((300, 3)) < 0.7)
    town = rng.integers(3, size=300)
    score = X @ [1, 0.03, 5] + town + rng.normal(size=300)
    frame = pd.DataFrame(X, columns=list("abc")).assign(y=score)
    (tmp_path / "parts").mkdir()
    for at in range(2):
        frame[at::2].to_parquet(f"parts/{at}.parquet", index=False)
    frame.insert(1, "town", np.array(["Ayr", "Ely", "Rye"])[town])
    frame.assign(y=np.where(score > 1, "yes", "no")).to_csv("towns.csv", index=False)
    dump_svmlight_file(X, np.digitize(score, [0, 2]), "rows.svm", zero_based=False)


@pytest.mark.parametrize(
    ("options", "loss", "columns"),
    [
        ("towns.csv --target y --alpha 0.05", "logistic", 6),
        ("parts --target y --ignore c --alpha 0.1 --l1-ratio 0.5", "half_squared", 2),
        ("rows.svm --loss softmax --no-standardize", "softmax", 3),
    ],
)
def test_everyone_solves_the_users_problem(command, files, options, loss, columns):
    outputs = ["--save", "mine.json", "--report", "mine.html"]
    status, printed, errors = command(
        "bench", "--peers", "--data", *options.split(), *QUICKLY, *outputs
    )
    assert (status, "left out" in errors, "share" in printed) == (0, False, True), errors
    one_pass, fit = load_results("mine.json").cases
    assert (fit.loss, fit.rows, fit.columns) == (loss, 300, columns)
    assert one_pass.having("ceiling")
    assert fit.having("peer")
    assert all(each.reached and each.error <= 1e-6 for each in fit.having("ours", "peer"))


def test_a_fit_that_no_peer_can_state_is_timed_alone(command, files):
    options = ["--data", "parts", "--target", "y", "--lower", "a=2", "--peers", "--json"]
    status, printed, errors = command("bench", *options, *QUICKLY)
    roles = {each["role"] for each in json.loads(printed)["cases"][1]["entries"]}
    assert (status, "no peer" in errors, roles) == (0, True, {"ours", "reference"})


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--target y", "need --data"),
        ("--data towns.csv --target y --cv 3", "--cv does not go"),
        ("--data towns.csv --target y --suite pass", "--suite does not go"),
        ("--data towns.csv --target y --alfa 1", "--alfa"),
        ("--data towns.csv --target y --save towns.csv", "overwrite the data"),
        ("--data towns.csv --target z", "no such column"),
    ],
)
def test_mistakes(command, files, options, cause):
    status, _, errors = command("bench", *options.split())
    assert (status, cause in errors) == (2, True), errors

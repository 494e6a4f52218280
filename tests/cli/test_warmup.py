"""`wdbc-gd warmup`."""

import json

import pytest

from tests.kernels.test_processes import outputs, python
from wdbc_gd.cli import main
from wdbc_gd.workflow import warmup

LATER_FITS = """
import numpy as np, pandas as pd, wdbc_gd
from scipy import sparse
from wdbc_kernels.compiling import allowed
allowed.set(False)
X = np.random.default_rng(1).standard_normal((3000, 17))
for rows in X, pd.DataFrame(X).astype("float32"), sparse.csc_matrix(X):
    wdbc_gd.LinearClassifier("hinge", alpha=0.1, backend="numba").fit(rows, X[:, 0] > X[:, 1])
    wdbc_gd.LinearRegressor(backend="numba").fit(rows, X[:, 0] ** 2).partial_fit(rows, X[:, 0])
table = pd.DataFrame(X[:, :2], columns=["a", "b"]).assign(c=np.where(X[:, 2] > 0, "u", "v"))
wdbc_gd.LinearRegressor("poisson", backend="numba").fit(table, X[:, 3] ** 2, offset=X[:, 4])
print("done")
"""


def test_a_later_process_compiles_nothing(capsys, monkeypatch):
    monkeypatch.setattr(warmup, "_SHAPES", warmup._SHAPES[:2])  # all of it would take minutes
    monkeypatch.setattr(warmup, "_STORAGES", warmup._STORAGES[:3])
    monkeypatch.setattr(warmup, "BUILT_IN", ["hinge", "poisson"])
    with pytest.raises(SystemExit, match="0"):
        main(["warmup", "--json"])
    assert json.loads(capsys.readouterr().out)["kernels"] > 0
    assert outputs(python(LATER_FITS)) == ["done\n"]


def test_a_cache_that_cannot_be_written_is_an_error(monkeypatch, write, capsys):
    monkeypatch.setattr(warmup, "cache_folder", lambda: write("", "blocker") / "cache")
    with pytest.raises(SystemExit, match="2"):
        main(["warmup"])
    assert "blocker" in capsys.readouterr().err

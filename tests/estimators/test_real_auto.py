"""Backend `auto` on a machine with nothing compiled, where a job may change backend as it runs."""

from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone

from wdbc_gd import LinearClassifier, LinearClassifierCV, LinearRegressor
from wdbc_kernels import compiling, deferred
from wdbc_kernels.cpu.coordinates import NumbaCoordinates

rng = np.random.default_rng(0)
X = rng.standard_normal((200, 5))
y = X @ [1, -1, 0.5, 0, 0] + rng.standard_normal(200)
TABLE = pd.DataFrame({"x": X[:, 0], "town": rng.choice(list("abcd"), 200)})
WIDE = rng.standard_normal((200, 300))
WORDS = sparse.random(200, 2000, density=0.01, format="csr", random_state=0)

FITS = {
    "ridge": (LinearRegressor, {"alpha": 0.1}, X, y),
    "lasso": (LinearRegressor, {"alpha": 0.1, "l1_ratio": 1}, X, y),
    "wide lasso": (LinearRegressor, {"alpha": 0.1, "l1_ratio": 1}, WIDE, y),
    "bounds": (LinearRegressor, {"alpha": 0.1, "lower": 0, "standardize": True}, X, y),
    "table": (LinearRegressor, {"loss": "poisson"}, TABLE, np.exp(y / 2).round()),
    "float32": (LinearClassifier, {}, X.astype(np.float32), y > 0),
    "softmax": (LinearClassifier, {"loss": "softmax"}, X, np.digitize(y, [-1, 1])),
    "words": (LinearClassifier, {"loss": "squared_hinge", "alpha": 0.01}, WORDS, y > 0),
    "folds": (LinearClassifierCV, {"alphas": [0.01, 10]}, X, y > 0),
}


@pytest.mark.parametrize(("left", "ends_on"), [(1e6, "numpy"), (1e-4, "numba")])
@pytest.mark.parametrize("name", FITS)
def test_the_optimum_is_that_of_the_reference_backend(name, left, ends_on, monkeypatch):
    """`left` is the work that NumPy may do before the kernels take over."""
    kind, settings, X, y = FITS[name]
    expected = kind(backend="numpy", **settings).fit(X, y).solution_
    monkeypatch.setattr(compiling.compiles, "have_any", lambda: False)
    monkeypatch.setattr(deferred, "BUDGET", 1e6)
    monkeypatch.setattr(deferred, "spent", 1e6 - left)
    found = kind(**settings).fit(X, y).solution_
    assert (found.stop, found.backend) == ("converged", ends_on)
    assert deferred.spent > 1e6 - left  # so it did begin on NumPy
    assert found.objective == pytest.approx(expected.objective, rel=2e-8)


@pytest.mark.parametrize("labels", [1, 3])
@pytest.mark.parametrize("is_compiled", [True, False])
def test_dual_descent_runs_if_its_kernels_are_there(labels, is_compiled, monkeypatch):
    Y = np.squeeze(X[:, :labels] > 0)
    model = LinearClassifier("squared_hinge", alpha=0.01)
    expected = np.ravel(clone(model).set_params(backend="numba").fit(WORDS, Y).solution_)
    monkeypatch.setattr(deferred, "BUDGET", 1e6)
    if not is_compiled:
        monkeypatch.setattr(
            NumbaCoordinates, "dual_epoch", Mock(side_effect=compiling.NotCompiledError)
        )
    for found, same in zip(np.ravel(model.fit(WORDS, Y).solution_), expected, strict=True):
        assert (found.solver == "dual coordinate descent") == is_compiled
        assert found.objective == pytest.approx(same.objective, rel=2e-8)


def test_hinge_on_text_does_not_start_on_numpy(monkeypatch):
    monkeypatch.setattr(compiling.compiles, "have_any", lambda: False)
    monkeypatch.setattr(deferred, "spent", 0.0)
    X = sparse.random_array((20_000, 20_000), density=1e-3, format="csr", rng=0)
    found = LinearClassifier("hinge", max_iter=50, tol=1e-3).fit(X, np.arange(20_000) % 2).solution_
    assert (found.backend, found.solver) == ("numba", "dual coordinate descent")

"""L-BFGS on tall sparse rows, whose common columns are correlated."""

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit

from wdbc_gd import LinearClassifier, LinearRegressor
from wdbc_gd.solvers.methods import lbfgs

ROWS, ALPHA = 20_000, 1e-4


def table():
    """Numbers that go together, in unequal units; a small category; and an id."""
    rng = np.random.default_rng(0)
    numbers = (
        rng.standard_normal((ROWS, 1)) + 0.1 * rng.standard_normal((ROWS, 6))
    ) * 3 ** np.arange(6)
    levels = [
        sparse.eye_array(size, format="csr")[rng.integers(size, size=ROWS)] for size in (9, 4200)
    ]
    X = sparse.hstack([numbers, *levels], format="csr")
    z = X @ (rng.standard_normal(X.shape[1]) / np.r_[3 ** np.arange(6), np.ones(4209)]) / 3
    return X, z + rng.logistic(size=ROWS) > 0, rng.poisson(20 * np.exp(z))


@pytest.mark.parametrize("counts", [False, True])
def test_the_block_halves_the_passes_to_the_same_optimum(counts, monkeypatch):
    X, labels, numbers = table()
    y, kind = (numbers, LinearRegressor) if counts else (labels, LinearClassifier)
    model = kind("poisson" if counts else "logistic", alpha=ALPHA, backend="numpy")
    found = model.fit(X, y).solution_
    z = X @ found.coef + found.intercept
    slopes = ((np.exp(z) if counts else expit(z)) - y) / ROWS
    gradient = X.T @ slopes + ALPHA * found.coef
    assert found.converged
    assert abs(slopes.sum()) < 1e-5
    assert (gradient**2 / (X.power(2).mean(axis=0) + ALPHA)).sum() < 1e-7 * found.objective
    monkeypatch.setattr(lbfgs, "common_block", lambda problem: None)
    plain = model.fit(X, y).solution_
    assert found.objective == pytest.approx(plain.objective, rel=1e-8)
    assert found.passes < plain.passes / 2

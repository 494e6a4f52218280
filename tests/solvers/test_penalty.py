"""A penalty from outside the package needs nothing but its own class."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

from wdbc_gd.rows import open_source
from wdbc_gd.rows.targets import Numbers
from wdbc_gd.solvers import minimise
from wdbc_gd.solvers.penalties import Penalty
from wdbc_kernels.losses import get_loss

from .optima import noisy_data


class Lopsided(Penalty):
    """A negative coefficient costs five times as much as a positive one."""

    up, down = 0.01, 0.05

    def value(self, coef):
        return float(np.maximum(self.up * coef, -self.down * coef).sum())

    def min_subgradient(self, coef, gradient):
        at_zero = np.clip(-gradient, -self.down, self.up)
        return gradient + np.select([coef > 0, coef < 0], [self.up, -self.down], at_zero)

    def gap(self, coef, correlations):
        scale = 1 / np.max([-correlations / self.up, correlations / self.down], initial=1)
        return scale, max(self.value(coef) + scale * correlations @ coef, 0.0)

    def restrict(self, entries):
        return self


LOSSES = {
    "logistic": lambda z, y: cp.logistic(-cp.multiply(y, z)),
    "half_squared": lambda z, y: (z - y) ** 2 / 2,
    "absolute": lambda z, y: cp.abs(z - y),
}


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(
    ("columns", "store"), [(12, np.asarray), (12, sparse.csr_array), (300, np.asarray)]
)
def test_a_new_penalty_reaches_a_proved_optimum(loss, columns, store):
    X, y = noisy_data(loss, 120, columns)
    w, b = cp.Variable(columns), cp.Variable()
    total = cp.mean(LOSSES[loss](X @ w + b, y)) + cp.sum(cp.maximum(0.01 * w, -0.05 * w))
    optimum = cp.Problem(cp.Minimize(total)).solve(
        "CLARABEL", tol_gap_abs=1e-11, tol_feas=1e-11, tol_gap_rel=1e-11
    )
    rows = open_source(store(X), y, None, "auto").rows(Numbers())
    found = minimise(rows, get_loss(loss), Lopsided(), intercept=True)
    assert found.converged
    assert found.gap <= 1e-8
    assert found.objective == pytest.approx(optimum, rel=1e-7)
    assert (found.coef[abs(w.value) < 1e-9] == 0).all()

"""The public tables that statsmodels ships, and a made-up panel."""

from functools import cache

import numpy as np
import pandas as pd
import statsmodels.api as sm
from numpy.testing import assert_allclose


@cache
def public(name):
    """With two arbitrary ways to cluster, and weights, for tables that have none of their own."""
    table = getattr(sm.datasets, name).load_pandas().data.reset_index(drop=True).iloc[:3000]
    rows = np.arange(len(table))
    return table.assign(a=rows % 7, b=rows * 9 // len(rows), w=1 + rows % 3 / 2)


def panel(rows=600, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        {
            "x": rng.normal(size=rows),
            "u": rng.uniform(1, 9, rows),
            "g": rng.choice(["a", "b", "c", "d"], rows),
            "h": rng.choice(["p", "q", "r"], rows),
            "firm": rng.integers(40, size=rows),
            "year": rng.integers(2000, 2012, rows),
            "w": rng.uniform(0.5, 2, rows),
            "exposure": rng.uniform(0.5, 2, rows),
        }
    )
    z = 0.4 * data.x + 0.3 * (data.g == "b") + rng.normal(0, 0.4, 40)[data.firm]
    counts = rng.poisson(data.exposure * np.exp(z) * rng.gamma(3, 1 / 3, rows))
    return data.assign(y=z + rng.normal(size=rows), n=counts, event=rng.logistic(size=rows) < z)


def assert_same(found, expected, rtol=1e-7):
    """Two of our own tables."""
    pd.testing.assert_frame_equal(found.table, expected.table, rtol=rtol, atol=1e-12)
    assert found.n_rows == expected.n_rows


def assert_is_statsmodels(found, fit, rtol=1e-6):
    """`fit` may have more terms, and ours more that are missing."""
    table = found.table.dropna()
    low, high = fit.conf_int().to_numpy().T
    expected = {"estimate": fit.params, "std_error": fit.bse, "statistic": fit.tvalues}
    expected = pd.DataFrame(expected).assign(p_value=fit.pvalues, low=low, high=high)
    expected = expected.drop(index="alpha", errors="ignore").dropna()
    assert sorted(table.index) == sorted(expected.index)
    expected = expected.loc[table.index]
    assert_allclose(table.iloc[:, :3], expected.iloc[:, :3], rtol=rtol)
    assert_allclose(table.p_value, expected.p_value, rtol=100 * rtol, atol=1e-15)
    assert_allclose((table.high - table.low), (expected.high - expected.low), rtol=rtol)

"""Arrays that are mostly zeros."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge

from wdbc_gd import LinearClassifier, LinearRegressor
from wdbc_kernels import placement
from wdbc_kernels.storage.zeros import without_zeros


def indicators(rows=7000, levels=(150, 200)):
    rng = np.random.default_rng(0)
    X = np.hstack([np.eye(count)[rng.integers(count, size=rows)] for count in levels])
    return X, X @ rng.normal(size=X.shape[1]) + rng.normal(size=rows)


@pytest.fixture
def converted(monkeypatch):
    results = []

    def spy(X):
        results.append(without_zeros(X))
        return results[-1]

    monkeypatch.setattr(placement, "without_zeros", spy)
    return results


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("shape", [(3001, 777), (1, 1 << 21), (1 << 21, 1)])
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16, np.int16, bool])
def test_the_entries_are_scipys(shape, dtype, order):
    X = 300 * sparse.random_array(shape, density=0.005, rng=0).toarray()
    X = np.array(X, dtype, order=order)
    found, expected = without_zeros(X), sparse.csr_array(X.astype(np.float64))
    assert (found.format, found.shape) == ("csr", shape)
    for part in "data", "indices", "indptr":
        assert np.array_equal(getattr(found, part), getattr(expected, part))


@pytest.mark.parametrize(("dtype", "density"), [(np.float64, 0.12), (np.uint8, 0.03)])
def test_an_array_stays_unless_the_copy_is_small(dtype, density):
    X = (np.random.default_rng(0).random((2048, 1024)) < density).astype(dtype)
    assert without_zeros(X) is X


def test_a_fit_of_indicators_is_scikit_learns(converted):
    X, z = indicators()
    model = LinearClassifier(alpha=1 / len(X), tol=1e-12).fit(X, z > 0)
    expected = LogisticRegression(solver="newton-cholesky", tol=1e-10).fit(X, z > 0)
    assert sparse.issparse(converted[0])
    np.testing.assert_allclose(model.coef_, expected.coef_, atol=1e-4)


def test_a_nan_among_zeros_is_named(converted):
    X, z = indicators()
    X[6543, 21] = np.nan
    with pytest.raises(ValueError, match="NaN, in row 6543, column 21"):
        LinearClassifier().fit(X, z > 0)
    assert sparse.issparse(converted[0])


@pytest.mark.parametrize("settings", [{"alpha": 1e-3}, {"alpha": 0, "l1_ratio": 1}])
def test_least_squares_keeps_its_closed_form(settings):
    X, z = indicators(3000, (300, 400, 5))
    expected = Ridge(3, solver="svd") if settings["alpha"] else LinearRegression()
    found = LinearRegressor(**settings).fit(X, z)
    np.testing.assert_allclose(found.coef_, expected.fit(X, z).coef_, atol=1e-8)
    assert found.solution_.solver == "closed form"


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("settings", [{"backend": "numba"}, {"solver": "sgd"}])
def test_other_fits_take_the_array_as_it_is(settings, converted):
    X, z = indicators()
    LinearClassifier(max_iter=1, **settings).fit(X, z > 0)
    assert not converted

"""What shows only on large data: drifting sums, 32-bit offsets, and copies."""

import os
import tracemalloc

import numpy as np
import pytest
from scipy import sparse

from tests.oracle import relative_error
from wdbc_gd import Objective

host_backends = pytest.mark.parametrize("name", ["numpy", "numba"])
every_order = pytest.mark.parametrize("order", "CF")


@pytest.fixture(scope="module")
def many_rows():
    """Positive terms of one size, on which a float32 sum drifts most; and the float64 result."""
    X = 1e6 + 1e4 * np.random.default_rng(0).random((10_000_000, 3), np.float32)
    w, exact = np.array([0.5, 0.25, 1.0]), X.astype(np.float64)
    residuals = exact @ w - 1
    return X, w, residuals @ residuals, 2 * residuals @ exact


@host_backends
@every_order
def test_ten_million_float32_rows_match_float64(many_rows, name, order):
    X, w, expected_value, expected_gradient = many_rows
    f = Objective(np.asarray(X, order=order), np.ones(len(X), np.float32), backend=name)
    value, gradient = f(w)
    assert relative_error(value, expected_value) < 1e-5
    assert relative_error(gradient, expected_gradient) < 1e-5


@every_order
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rows_so_wide_that_they_are_summed_in_several_bands(dtype, order):
    rng = np.random.default_rng(0)
    X = np.asarray(rng.integers(-3, 4, (43, 70_001)), dtype, order)
    y, w = rng.integers(-3, 4, 43), rng.integers(-1, 2, 70_001)
    residuals = X.astype(int) @ w - y
    gradient = Objective(X, y, backend="numba")(w)[1]
    assert (gradient == 2 * residuals @ X.astype(int)).all()


@pytest.mark.skipif(
    os.environ.get("WDBC_HUGE_TESTS") != "1",
    reason="reserves 9 GB of address space: set WDBC_HUGE_TESTS=1",
)
@host_backends
@every_order
@pytest.mark.parametrize("columns", [64, 1 << 16])
def test_the_last_of_more_than_2_to_the_31_entries_counts(name, order, columns):
    rows = 2**31 // columns + 77
    X = np.zeros((rows, columns), np.float32, order)
    X[-1, -1] = 3
    value, gradient = Objective(X, np.zeros(rows, np.float32), backend=name)(np.ones(columns))
    assert (value, gradient[-1], np.count_nonzero(gradient)) == (9, 18, 1)


def peak_bytes(X):
    """NumPy reports its allocations to tracemalloc, and the kernels make none of their own."""
    y, weights, w = np.ones(X.shape[0], X.dtype), np.ones(X.shape[0]), np.zeros(X.shape[1])

    def run():
        Objective(X, y, sample_weight=weights, loss="logistic", backend="numba")(w)

    run()  # compiling is not counted
    tracemalloc.start()
    try:
        run()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@every_order
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "shape", [(200_000, 30), (24_000, 256), (1500, 4096), (300, 20_000)], ids=str
)
def test_extra_memory_is_under_a_twentieth_of_x(shape, dtype, order):
    X = np.zeros(shape, dtype, order)
    assert peak_bytes(X) < 0.05 * X.nbytes


def test_a_csr_matrix_is_not_copied():
    X = sparse.csr_array(np.ones((20_000, 50)))
    assert peak_bytes(X) < 0.05 * X.data.nbytes

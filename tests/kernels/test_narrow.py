"""Narrow numbers are read as they are, with the results of their float64 copy."""

import tracemalloc

import numpy as np
import pytest

from tests import oracle
from tests.kernels.test_groups import assert_sums, logistic
from tests.oracle import relative_error
from wdbc_gd import LinearRegressor, Objective
from wdbc_kernels import get_backend
from wdbc_kernels.backend import UpdateRule
from wdbc_kernels.cpu.runtime import numbers

TYPES = ["bool", "int8", "uint8", "int16", "uint16", "float16"]


def make(dtype, shape, order="C"):
    """X over the whole range of its type, its float64 copy, y, weights and w."""
    rng = np.random.default_rng(shape)
    if dtype in ("bool", "float16"):
        X = rng.random(shape) < 0.5 if dtype == "bool" else 1e4 * rng.standard_normal(shape)
    else:
        X = rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, endpoint=True)
    X = np.asarray(X, dtype, order=order)
    wide, y = X.astype(np.float64), rng.choice([-1.0, 1.0], shape[0])
    w = rng.standard_normal(shape[1] + 1) / (1 + abs(wide).max()) / np.sqrt(shape[1])
    return X, wide, y, rng.random(shape[0]), w


def assert_plain_pass(block, wide, y, weights, w):
    """In float64 even without `precise`."""
    expected = oracle.loss_grad("logistic", wide, y, weights, w)
    for part, wanted in zip(block.loss_grad(logistic, w), expected, strict=True):
        assert relative_error(part, wanted) < 1e-12


@pytest.mark.parametrize("dtype", TYPES)
def test_a_pass_over_every_type(backend, dtype):
    for order in "CF":
        X, *rows = make(dtype, (301, 21), order)
        block = backend.place(X, *rows[1:3])
        assert_plain_pass(block, *rows)
        assert block.X is X or backend.name not in ("numpy", "numba")  # the others get a copy
        assert block.to_host().X.dtype == np.float64
        assert np.array_equal(block.take(np.arange(3)).to_host().X, rows[0][:3])


# One type of each width, since every kernel is compiled again for each type.
@pytest.mark.parametrize("dtype", ["uint8", "float16"])
@pytest.mark.parametrize("order", "CF")
def test_the_other_operations(backend, dtype, order):
    X, wide, y, weights, w = make(dtype, (133, 21), order)
    block, rule = backend.place(X, y, weights), UpdateRule.plain(21, True)
    assert_sums(block, wide, y, weights, w, wide.mean(axis=0))
    value, gradient = oracle.loss_grad("logistic", wide, y, weights, w)
    assert relative_error(block.descend(logistic, w, np.ones(1), rule)[0], w - gradient) < 1e-12
    swept = block.sweep(logistic, w, np.ones(1), rule, np.arange(133), 133)[0]
    assert relative_error(swept, w - gradient / 133) < 1e-12
    sums = block.sums(logistic, [block.attach(-y), block], np.array([-w, w]))
    assert relative_error(sums[1], np.append(gradient, value)) < 1e-12


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(1, 1), (70, 3), (7, 8), (5003, 67), (13, 30_011)], ids=str)
def test_awkward_sizes(shape, order):
    X, wide, y, weights, w = make("uint8", shape, order)
    block = get_backend("numba").place(X, y, weights)
    assert_plain_pass(block, wide, y, weights, w)
    assert relative_error(block.scores(w), wide @ w[:-1] + w[-1]) < 1e-12


@pytest.mark.parametrize("in_registers", {numbers._WIDENS_HALVES, False})
def test_every_float16(monkeypatch, in_registers):
    monkeypatch.setattr(numbers, "_WIDENS_HALVES", in_registers)
    X = np.arange(1 << 16, dtype=np.uint16).view(np.float16)[:, None]
    X = np.hstack([X, np.zeros_like(X)])
    scores = get_backend("numba").place(X).scores(np.array([1.0, 0, 0]))
    assert np.array_equal(scores, X[:, 0], equal_nan=True)


@pytest.mark.parametrize("name", ["numpy", "numba"])
def test_an_objective_makes_no_wide_copy(name):
    X, y = np.ones((100_000, 100), np.uint8), np.zeros(100_000)
    Objective(X[:5000], y[:5000], backend=name)  # compiles
    tracemalloc.start()
    try:
        value, _ = Objective(X, y, backend=name)(np.ones(100))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert value == 100_000 * 100**2
    assert peak < 2 * X.nbytes


def test_a_fit_is_least_squares_on_the_float64_copy(backend_name):
    X, wide, y, _, _ = make("float16", (400, 6))
    expected = np.linalg.lstsq(oracle.with_ones(wide), y)[0]
    model = LinearRegressor(alpha=0, backend=backend_name).fit(X, y)
    assert relative_error(model.coef_, expected[:-1]) < 1e-10
    assert relative_error(model.predict(X), oracle.with_ones(wide) @ expected) < 1e-10

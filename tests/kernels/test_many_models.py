"""A pass for many models gives what a pass for each would."""

import numba
import numpy as np
import pytest
from scipy import special

from tests import oracle
from tests.oracle import make_rows, relative_error
from wdbc_kernels import get_backend
from wdbc_kernels.losses import logistic
from wdbc_kernels.residence import on_host
from wdbc_kernels.storage.grouped import GroupedMatrix
from wdbc_kernels.storage.groups import Codes, Dense


def softmax_sums(X, y, weights, W):
    rows = oracle.with_ones(oracle.dense(X))
    logs, true = special.log_softmax(rows @ W.T, axis=1), np.eye(len(W))[y.astype(int)]
    weights = np.ones(len(y)) if weights is None else weights
    return -weights @ (logs * true).sum(axis=1), ((np.exp(logs) - true).T * weights) @ rows


def check_all_operations(backend, shape, models, dtype, layout):
    X, _, weights, _ = make_rows(*shape, dtype, layout, weighted=True)
    rng = np.random.default_rng(models)
    W = rng.standard_normal((models, shape[1] + 1)) / np.sqrt(shape[1])
    labels = rng.integers(models, size=shape[0]).astype(dtype)
    block = backend.place(X, labels, weights)
    assert relative_error(on_host(block.matmat(W)), W @ oracle.with_ones(oracle.dense(X)).T) < 1e-13

    sums, (value, gradient) = block.softmax_sums(W), softmax_sums(X, labels, weights, W)
    assert relative_error(sums[:, -1].sum(), value) < 1e-13
    assert relative_error(sums[:, :-1], gradient) < 1e-12

    targets = [
        (
            np.where(labels == k, 1, -1).astype([np.float32, float][k % 2]),
            [None, weights][k % 3 > 0],
        )
        for k in range(models)
    ]
    sums = block.sums(logistic, [block.attach(*each) for each in targets], W)
    for found, each, w in zip(sums, targets, W, strict=True):
        value, gradient = oracle.loss_grad("logistic", X, *each, w)
        assert relative_error(found, np.append(gradient, value)) < 1e-12


@pytest.mark.parametrize("layout", ["C", "F", "csr"])
def test_every_backend(backend, layout):
    check_all_operations(backend, (101, 13), 3, np.float64, layout)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("layout", ["C", "F"])
def test_every_remainder_of_rows_columns_and_models(dtype, layout):
    shapes = [(1, 1), (3, 8), (67, 31), (130, 33), (2051, 64), (41, 257), (7001, 3), (19, 1025)]
    for shape, models in zip(shapes, [2, 3, 4, 5, 6, 7, 11, 30], strict=True):
        check_all_operations(get_backend("numba"), shape, models, dtype, layout)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_sparse_rows_meet_the_models_in_vectors(dtype):
    for shape, models in [((1, 1), 6), ((67, 31), 8), ((3001, 64), 21)]:
        check_all_operations(get_backend("numba"), shape, models, dtype, "csr")


def test_a_frames_codes_do_too():
    rng = np.random.default_rng(0)
    codes, numbers = rng.integers(-1, 5, 300), rng.standard_normal((300, 3))
    X, rows = GroupedMatrix([Codes(codes, 5), Dense(numbers)]), codes[:, None] == np.arange(5)
    rows, labels = np.hstack([rows, numbers]), rng.integers(7, size=300) * 1.0
    block, W = get_backend("numba").place(X, labels), rng.standard_normal((7, 9))
    factors, ones = rng.standard_normal((7, 300)), oracle.with_ones(rows)
    assert relative_error(block.matmat(W), W @ ones.T) < 1e-13
    assert relative_error(block.rmatmat(factors), factors @ ones) < 1e-13
    gradient = softmax_sums(rows, labels, None, W)[1]
    assert relative_error(block.softmax_sums(W)[:, :-1], gradient) < 1e-12


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16, np.uint8])
@pytest.mark.parametrize("layout", ["C", "F"])
def test_many_classes_go_by_matrix_products(dtype, layout):
    rng = np.random.default_rng(0)
    X = np.array(rng.uniform(200, 203, (2500, 330)), dtype, order=layout)  # far from 0
    labels, weights = rng.integers(403, size=2500) * 1.0, rng.integers(0, 3, 2500) * 1e60
    W = rng.standard_normal((403, 331)) / 20
    W[:, -1] -= 201 * W[:, :-1].sum(axis=1)
    block = get_backend("numba").place(X, labels, weights)
    value, gradient = softmax_sums(X.astype(float), labels, weights, W)
    for precise, error in (True, 1e-11), (False, 1e-5):
        sums = block.softmax_sums(W, precise)
        assert relative_error(sums[:, -1].sum(), value) < error
        assert relative_error(sums[:, :-1], gradient) < error
    factors = rng.standard_normal((70, 2500))
    assert (
        relative_error(block.rmatmat(factors), factors @ oracle.with_ones(X.astype(float))) < 1e-13
    )


def test_softmax_of_extreme_scores(backend):
    X, W = np.array([[1000.0], [50.0], [1e308]]), np.array([[1.0, 0], [0, 0], [-10, 0]])
    wrong = backend.place(X, np.array([1.0, 0, 2]), np.array([1.0, 0, 0])).softmax_sums(W)
    assert wrong[:, -1].sum() == 1000
    assert wrong[:, :-1].tolist() == [[1000, 1], [-1000, -1], [0, 0]]
    sure = backend.place(X[1:2], np.zeros(1)).softmax_sums(W)
    found = [sure[:, -1].sum(), -sure[0, 1], sure[1, 1]]
    np.testing.assert_allclose(found, np.exp(-50), rtol=1e-13)


def test_the_bits_do_not_depend_on_the_threads():
    X, y, weights, _ = make_rows(20_000, 40, weighted=True)
    block, W = get_backend("numba").place(X, y + 1, weights), X[:3, [*range(40), 0]] / 9
    before, shared = numba.get_num_threads(), block.softmax_sums(W)
    numba.set_num_threads(1)
    try:
        assert np.array_equal(block.softmax_sums(W), shared)
    finally:
        numba.set_num_threads(before)


def test_a_wrong_size_is_refused():
    block = get_backend("numba").place(np.ones((4, 3)))
    with pytest.raises(ValueError, match="w has 3 entries"):
        block.softmax_sums(np.zeros((2, 3)))
    with pytest.raises(ValueError, match="one matrix"):
        block.sums(logistic, [block, block.take(np.arange(2))], np.zeros((2, 4)))


@pytest.mark.parametrize("layout", ["C", "F"])
def test_narrow_numbers_give_the_sums_of_their_float64_copy(layout):
    X, y, weights, _ = make_rows(70, 13, np.float16, layout, weighted=True)
    labels, W = y.astype(float) + 1, np.linspace(-1, 1, 42).reshape(3, 14)
    sums = get_backend("numba").place(X, labels, weights).softmax_sums(W)
    assert relative_error(sums[:, :-1], softmax_sums(X, labels, weights, W)[1]) < 1e-12

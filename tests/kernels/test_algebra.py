"""The matrix's algebra, and the passes with an offset that are built on it."""

import pickle

import numpy as np
import pytest
from scipy import special

from tests import oracle
from wdbc_kernels.losses import logistic
from wdbc_kernels.residence import on_host
from wdbc_kernels.shifted import with_offset


@pytest.fixture(params=["C", "F", "csr"])
def case(request, backend):
    X, y, weights, w = oracle.make_rows(70, 9, np.float64, request.param, weighted=True)
    return backend.place(X, y, weights), oracle.with_ones(oracle.dense(X)), y, weights, w


def test_products_and_sandwiches(case):
    block, X, _, factors, w = case
    there, centred = block.backend.array_module.asarray(factors), X - np.append(w[:-1], 0)
    expected = centred.T @ (factors[:, None] * centred)
    assert block.rmatmat(there[None])[0] == pytest.approx(factors @ X)
    assert block.sandwich(there, w[:-1]) == pytest.approx(expected)
    assert block.sandwich_diagonal(there, w[:-1]) == pytest.approx(expected.diagonal())
    assert block.sandwich_operator(there)(w) == pytest.approx((factors * (X @ w)) @ X)


def test_an_offset_is_in_every_score(case):
    block, X, y, weights, w = case
    offset, rows = np.linspace(-2, 3, 70), np.arange(3, 70, 2)
    shifted = pickle.loads(pickle.dumps(with_offset(block, offset))).take(rows)
    X, y, weights, z = X[rows], y[rows], weights[rows], (X @ w + offset)[rows]
    value, gradient = shifted.loss_grad(logistic, w)
    assert value == pytest.approx(weights @ np.logaddexp(0, -y * z))
    assert gradient == pytest.approx(-(weights * y * special.expit(-y * z)) @ X)
    curvatures = weights * special.expit(z) * special.expit(-z)
    assert shifted.hessian(logistic, w, 0 * w[:-1]) == pytest.approx(X.T * curvatures @ X)
    assert on_host(shifted.matmat(w[None]))[0] == pytest.approx(X @ w)


def test_softmax_takes_an_offset_for_each_class(case):
    block, X, _, weights, w = case
    W, labels, offset = np.array([w, -w, w**2]), np.arange(70) % 3, np.cos(X[:, :3])
    sums = with_offset(block.attach(labels * 1.0, weights), offset).softmax_sums(W)
    logs = special.log_softmax(X @ W.T + offset, axis=1)
    assert sums[:, -1].sum() == pytest.approx(-weights @ logs[np.arange(70), labels])
    assert sums[:, :-1] == pytest.approx((np.exp(logs) - np.eye(3)[labels]).T * weights @ X)

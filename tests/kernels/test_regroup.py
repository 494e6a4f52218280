"""The numba backend finds the table in a CSR matrix, and leaves other matrices as they are."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from tests.kernels.test_groups import assert_sums, codes, logistic
from tests.oracle import relative_error
from wdbc_gd import LinearClassifier
from wdbc_kernels import get_backend
from wdbc_kernels.cpu.groups import regroup

ROWS = 8003


@pytest.fixture
def table():
    """Three numbers, one of them mostly 0, around three categories with gaps; y, weights and w."""
    rng = np.random.default_rng(0)
    numbers = rng.standard_normal((ROWS, 3)) + np.array([0, 0, 50])
    numbers[:, 1] *= rng.random(ROWS) < 0.1
    first, second, third = (codes(rng, ROWS, levels)[1] for levels in (9, 30, 12))
    X = np.hstack([numbers[:, :2], first, second, numbers[:, 2:], third])
    return X, rng.choice([-1.0, 1.0], ROWS), rng.random(ROWS), rng.standard_normal(55) / 20


def layout(X):
    packed = regroup.regrouped(X)
    return packed and (list(packed.number_columns), packed.categories)


def assert_regrouped_sums(csr, X, y, weights, w):
    block, center = get_backend("numba").place(csr, y, weights), np.median(X, axis=0)
    for _ in range(2):  # before the first Hessian, and after
        assert_sums(block, X, y, weights, w, center)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_table_is_found(table, dtype):
    X = table[0].astype(dtype)
    assert layout(sparse.csr_array(X)) == ([0, 1, 41], 3)
    assert_regrouped_sums(sparse.csr_array(X), X.astype(np.float64), *table[1:])


@pytest.mark.parametrize(
    ("entries", "expected"),
    [({3: 1, 7: 1}, ([0, 1, 41], 4)), ({42: 0.5}, ([0, 1, 41, 42], 3))],
    ids=["two levels at once", "not an indicator"],
)
def test_one_odd_row_is_kept(table, entries, expected):
    X = table[0]
    X[ROWS - 2] = 0
    X[ROWS - 2, list(entries)] = list(entries.values())
    assert layout(sparse.csr_array(X)) == expected
    assert_regrouped_sums(sparse.csr_array(X), *table)


def test_entries_out_of_order(table):
    X = table[0]
    X[-1] = 0
    X[-1, [3, 7, 20]] = 1
    csr = sparse.csr_array(X)
    csr.indices[-3:] = [7, 20, 3]
    assert_regrouped_sums(csr, *table)


@pytest.mark.parametrize("counts", [False, True])
def test_a_bag_of_words_is_known_from_a_few_rows(monkeypatch, counts):
    rng = np.random.default_rng(0)
    words = np.sort(rng.permuted(np.tile(np.arange(500), (3000, 1)), axis=1)[:, :20]).ravel()
    values = rng.integers(1, 3 if counts else 2, len(words)).astype(np.float64)
    X = sparse.csr_array((values, words.astype(np.int32), 20 * np.arange(3001, dtype=np.int32)))
    survey, strides = regroup._survey, []

    def noting(board, arrays, stride, *others):
        strides.append(stride)
        return survey(board, arrays, stride, *others)

    monkeypatch.setattr(regroup, "_survey", noting)
    assert layout(X) is None
    assert min(strides) > 40


def test_attached_blocks_share_one_table_and_keep_the_callers_matrix(table):
    X, y, _, w = table
    csr = sparse.csr_array(X)
    block = get_backend("numba").place(csr, y)
    other = block.attach(-y)
    for _ in range(3):
        block.scores(w)
    block.loss_grad(logistic, w)
    assert not block.packed.categories
    for _ in range(5):
        other.loss_grad(logistic, w)
    assert block.packed.categories == 3
    assert block.packed is other.packed
    assert block.X is csr
    assert other.to_host().X is csr
    assert np.array_equal(csr.toarray(), X)


def test_a_fit_finds_the_optimum_with_the_same_bits_each_time(table):
    X, y = table[:2]
    csr = sparse.csr_array(X)
    fits = [LinearClassifier(alpha=0.01, tol=1e-12, backend="numba").fit(csr, y) for _ in range(2)]
    peer = LogisticRegression(C=100 / ROWS, solver="newton-cholesky", tol=1e-12).fit(X, y)
    assert np.array_equal(fits[0].coef_, fits[1].coef_)
    assert relative_error(fits[0].coef_, peer.coef_) < 1e-4

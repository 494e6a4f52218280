"""A matrix as groups of columns: every kind of group, alone and together, on every backend."""

import pickle

import numpy as np
import pytest
from scipy import sparse

from tests import oracle
from tests.oracle import relative_error
from wdbc_kernels import get_backend
from wdbc_kernels.backend import UpdateRule
from wdbc_kernels.cpu.groups import block as groups_block
from wdbc_kernels.cpu.runtime import team
from wdbc_kernels.losses import LOSSES
from wdbc_kernels.storage.grouped import GroupedMatrix
from wdbc_kernels.storage.groups import Codes, Csr, Dense

logistic = LOSSES["logistic"]


def dense(rng, rows, columns, dtype=np.float64):
    values = (3 * rng.random((rows, columns))).astype(dtype)
    return Dense(values), values.astype(np.float64)


def codes(rng, rows, columns):
    drawn = rng.integers(-1, columns, rows).astype(np.min_scalar_type(-columns))
    return Codes(drawn, columns), 1.0 * (drawn[:, None] == np.arange(columns))


def csr(rng, rows, columns):
    values = rng.standard_normal((rows, columns)) * (rng.random((rows, columns)) < 0.3)
    return Csr(sparse.csr_array(values)), values


# A new kind of column joins every test by a line here: a group, and its entries in float64.
KINDS = {
    "dense": dense,
    "bytes": lambda rng, rows, columns: dense(rng, rows, columns, np.uint8),
    "codes": codes,
    "csr": csr,
}
every_kind = pytest.mark.parametrize("kind", list(KINDS))
MIXED = [(kind, columns) for columns in (9, 2) for kind in KINDS]
TABLE = [("codes", 5), ("dense", 3), ("codes", 1), ("codes", 127), ("codes", 4)]


def make(layout, rows):
    """Groups with their columns shuffled together; their entries; y, weights and w."""
    rng = np.random.default_rng(rows)
    groups, entries = zip(*(KINDS[kind](rng, rows, size) for kind, size in layout), strict=True)
    sizes = [size for _, size in layout]
    places = list(map(np.sort, np.split(rng.permutation(sum(sizes)), np.cumsum(sizes)[:-1])))
    X = np.empty((rows, sum(sizes)))
    X[:, np.concatenate(places)] = np.hstack(entries)
    weights = rng.choice([0, 0.5, 2], rows) + (np.arange(rows) == 0)
    w = rng.standard_normal(X.shape[1] + 1) / 4
    return GroupedMatrix(groups, places), X, rng.choice([-1.0, 1.0], rows), weights, w


def assert_sums(block, X, y, weights, w, center, loss="logistic"):
    scores = block.scores(w, precise=True)
    scores = scores if isinstance(scores, np.ndarray) else scores.get()
    assert relative_error(scores, X @ w[:-1] + w[-1]) < 1e-12
    found = block.loss_grad(LOSSES[loss], w, precise=True)
    for part, expected in zip(found, oracle.loss_grad(loss, X, y, weights, w), strict=True):
        assert relative_error(part, expected) < 1e-12
    expected = oracle.hessian(loss, X, y, weights, w, center)
    diagonal = block.hessian_diagonal(LOSSES[loss], w, center)
    assert relative_error(diagonal, np.diag(expected)) < 1e-12
    assert relative_error(block.hessian(LOSSES[loss], w, center), expected) < 1e-12


@every_kind
def test_the_operations_of_a_group(kind):
    rng = np.random.default_rng(0)
    group, X = KINDS[kind](rng, 23, 6)
    coef, factors = rng.standard_normal(6), rng.standard_normal(23)
    rows, columns = np.array([22, 3, 3]), np.array([1, 4, 5])
    assert group.shape == X.shape
    assert group.tocsr().dtype == group.dtype
    assert np.count_nonzero(X) <= group.nnz <= X.size
    assert relative_error(group.scores(coef), X @ coef) < 1e-15
    assert relative_error(group.column_sums(factors), X.T @ factors) < 1e-15
    assert np.array_equal(group.tocsr().toarray(), X)
    assert np.array_equal(group.take(rows).tocsr().toarray(), X[rows])
    assert np.array_equal(group.take_columns(columns).tocsr().toarray(), X[:, columns])


@every_kind
def test_sums_of_one_kind(backend, kind):
    grouped, X, y, _, w = make([(kind, 4), (kind, 3)], 50)
    block = backend.place(grouped, y)
    assert block.sparse == (kind not in ("dense", "bytes"))
    assert_sums(block, X, y, None, w, np.zeros(7))


@pytest.mark.parametrize("layout", [MIXED, TABLE], ids=["mixed", "table"])
@pytest.mark.parametrize("rows", [1, 6, 97, 530])
@pytest.mark.parametrize("loss", ["logistic", "huber"])
def test_sums_of_all_kinds(backend, layout, rows, loss):
    grouped, X, y, weights, w = make(layout, rows)
    block = backend.place(grouped).attach(y, weights)
    center = np.where(np.arange(X.shape[1]) % 3, 0, np.linspace(-1, 1, X.shape[1]))
    assert_sums(block, X, y, weights, w, center, loss)


def test_a_kind_that_no_backend_knows(backend):
    class Wrapped:
        def __init__(self, group):
            self.shape, self.dtype, self.nnz = group.shape, group.dtype, group.nnz
            self.scores, self.column_sums, self.tocsr = group.scores, group.column_sums, group.tocsr

    grouped, X, y, weights, w = make(MIXED, 40)
    (first, *others), places = zip(*grouped.parts, strict=True)
    block = backend.place(GroupedMatrix([Wrapped(first), *others], places), y, weights)
    assert_sums(block, X, y, weights, w, np.zeros(X.shape[1]))


def test_the_other_operations_of_a_block(backend):
    grouped, X, y, weights, w = make(MIXED, 60)
    block, d = backend.place(grouped, y, weights), X.shape[1]
    rows, columns = np.array([59, 0, 7]), np.arange(1, d, 3)
    assert np.array_equal(block.to_host().X.toarray(), X)
    assert block.to_host().X.has_canonical_format
    assert np.array_equal(oracle.dense(block.take(rows).to_host().X), X[rows])
    assert np.array_equal(oracle.dense(block.take_columns(columns).to_host().X), X[:, columns])
    assert_sums(pickle.loads(pickle.dumps(block)), X, y, weights, w, np.zeros(d))

    value, gradient = oracle.loss_grad("logistic", X, -y, None, w)
    sums = block.sums(logistic, [block, block.attach(-y)], np.array([-w, w]))
    assert relative_error(sums[1], np.append(gradient, value)) < 1e-12
    gradient, rule = oracle.loss_grad("logistic", X, y, weights, w)[1], UpdateRule.plain(d, True)
    assert relative_error(block.descend(logistic, w, np.ones(1), rule)[0], w - gradient) < 1e-12
    swept = block.sweep(logistic, w, np.ones(1), rule, np.arange(60), 60)[0]
    assert relative_error(swept, w - gradient / 60) < 1e-12
    value, gradient = oracle.loss_grad("half_squared", X, y, weights, w)
    assert relative_error(block.residual_sums(w)[:, 0], np.append(-gradient, 2 * value)) < 1e-12
    factor, ones_first = block.r_factor(np.zeros(d)), np.roll(oracle.with_ones(X), 1, axis=1)
    assert relative_error(factor.T @ factor, ones_first.T * weights @ ones_first) < 1e-12


@pytest.mark.parametrize("name", ["numpy", "numba"])
@pytest.mark.parametrize("as_csr", [False, True])
def test_columns_are_centred_before_they_multiply(name, as_csr):
    """A date, and a level that every row has: its centred column is exactly 0."""
    rng = np.random.default_rng(0)
    dates, (category, levels) = 1e9 + rng.random((200, 1)), codes(rng, 200, 3)
    X = np.hstack([dates, np.ones((200, 1)), levels])
    grouped = GroupedMatrix([Dense(dates), Codes(np.zeros(200, int), 1), category])
    y, weights, w, center = np.ones(200), rng.random(200), np.zeros(6), np.array([1e9, 1, 0, 0, 0])
    block = get_backend(name).place(sparse.csr_array(X) if as_csr else grouped, y, weights)
    assert_sums(block, X, y, weights, w, center)
    assert not block.hessian(logistic, w, center)[1].any()


def test_more_levels_than_sixteen_bits_count():
    drawn, y = np.array([69_999, 65_536, -1, 0, 65_536]), np.arange(1.0, 6)
    block = get_backend("numba").place(GroupedMatrix([Codes(drawn, 70_000)]), y)
    gradient = block.loss_grad(LOSSES["half_squared"], np.zeros(70_001))[1]
    found = {column: gradient[column] for column in np.flatnonzero(gradient)}
    assert found == {0: -4, 65_536: -7, 69_999: -1, 70_000: -15}


def test_codes_are_never_expanded_and_threads_change_no_bit(monkeypatch):
    grouped, X, y, weights, w = make([*MIXED, ("codes", 6)], 9001)
    monkeypatch.delattr(Codes, "tocsr")
    center, found = np.where(np.arange(X.shape[1]) % 5, 0, 0.5), set()
    block = get_backend("numba").place(grouped, y, weights)
    for count in (1, 2, 5):
        for module in (team, groups_block):
            monkeypatch.setattr(module, "thread_count", lambda count=count: count)
        results = block.scores(w), *block.loss_grad(logistic, w), block.hessian(logistic, w, center)
        found.add(b"".join(np.asarray(result).tobytes() for result in results))
    assert len(found) == 1
    assert_sums(block, X, y, weights, w, center)
    assert block.attach(-y).packed is block.packed


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Codes(np.array([0, 3]), 3), "outside -1 to 2"),
        (lambda: Codes(np.array([-2, 0]), 3), "outside -1 to 2"),
        (lambda: Codes(np.array([0.0]), 3), "integers"),
        (lambda: Dense(np.ones((2, 2), complex)), "real numbers"),
        (lambda: GroupedMatrix([Dense(np.ones((2, 1))), Dense(np.ones((3, 1)))]), "number of rows"),
        (lambda: GroupedMatrix([Dense(np.ones((2, 2)))], [[0, 2]]), "a place of its own"),
        (lambda: GroupedMatrix([Dense(np.ones((2, 2)))], [[1, 0]]), "rising"),
    ],
)
def test_what_kernels_could_not_trust_is_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build()

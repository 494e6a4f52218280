"""What every backend must do, for every loss, type and layout.

`--backend NAME` runs it on one backend, which may be from outside the project.
"""

import numpy as np
import pytest
from scipy import sparse

from tests import oracle
from tests.oracle import make_rows, relative_error
from wdbc_kernels import define_loss, exp, huber, log, log1p, sqrt, where
from wdbc_kernels.backend import UpdateRule
from wdbc_kernels.losses import LOSSES

TOLERANCE = {np.float64: 1e-12, np.float32: 1e-5}
every_dtype = pytest.mark.parametrize("dtype", list(TOLERANCE))
every_layout = pytest.mark.parametrize("layout", ["C", "F", "csr"])
logistic = LOSSES["logistic"]

AWKWARD_SHAPES = [
    *[(1, 1), (1, 9), (2, 3), (3, 8), (5, 1), (7, 17), (33, 2), (67, 31), (259, 33), (1031, 5)],
    *[(130, 64), (41, 257), (19, 1025), (9, 4099), (3, 20_011), (2051, 30), (7001, 3)],
]


def on_host(array):
    return array.get() if hasattr(array, "get") else np.asarray(array)


def assert_pass(block, loss, rows, tolerance, precise=False):
    X, y, weights, w = rows
    value, gradient = block.loss_grad(LOSSES[loss], w, precise)
    expected_value, expected_gradient = oracle.loss_grad(loss, X, y, weights, w)
    assert gradient.dtype == np.float64
    assert relative_error(value, expected_value) < tolerance
    assert relative_error(gradient, expected_gradient) < tolerance


@every_dtype
@every_layout
@pytest.mark.parametrize("loss", list(LOSSES))
def test_every_loss(backend, loss, dtype, layout):
    for weighted in (False, True):
        rows = make_rows(101, 13, dtype, layout, weighted)
        assert_pass(backend.place(*rows[:3]), loss, rows, TOLERANCE[dtype])


@every_dtype
@every_layout
@pytest.mark.parametrize("shape", AWKWARD_SHAPES, ids=str)
def test_awkward_sizes(backend, shape, dtype, layout):
    X, y, weights, w = rows = make_rows(*shape, dtype, layout, weighted=shape[0] % 3 == 1)
    block = backend.place(X, y, weights)
    assert block.shape == shape
    assert block.sparse == (layout == "csr")
    assert_pass(block, "logistic", rows, TOLERANCE[dtype])
    assert_pass(block, "logistic", rows, 1e-12, precise=True)
    scores = oracle.dense(X) @ w[:-1] + w[-1]
    assert relative_error(on_host(block.scores(w)), scores) < TOLERANCE[dtype]
    assert relative_error(on_host(block.scores(w, precise=True)), scores) < 1e-12


@every_dtype
@pytest.mark.parametrize("y_dtype", list(TOLERANCE))
@pytest.mark.parametrize("weight_dtype", list(TOLERANCE))
def test_targets_and_weights_keep_their_own_precision(backend, dtype, y_dtype, weight_dtype):
    X, y, weights, w = make_rows(45, 6, dtype, weighted=True)
    rows = X, (y / 3).astype(y_dtype), (weights / 7).astype(weight_dtype), w
    assert_pass(backend.place(*rows[:3]), "squared", rows, 1e-12, precise=True)


@every_dtype
@every_layout
@pytest.mark.parametrize("shape", [(1, 1), (6, 11), (70, 12), (301, 37), (23, 130)], ids=str)
@pytest.mark.parametrize("loss", ["logistic", "huber"])
def test_hessian(backend, loss, shape, dtype, layout):
    X, y, weights, w = make_rows(*shape, dtype, layout, weighted=shape[0] % 2)
    center = np.linspace(-1, 1, shape[1])
    block, expected = backend.place(X, y, weights), oracle.hessian(loss, X, y, weights, w, center)
    assert relative_error(block.hessian(LOSSES[loss], w, center), expected) < 1e-12
    diagonal = block.hessian_diagonal(LOSSES[loss], w, center)
    assert relative_error(diagonal, np.diag(expected)) < 1e-12


def test_hessian_centres_before_it_multiplies(backend):
    X, y, _, w = make_rows(50, 3)
    center = np.full(3, 1e9)
    block, squared = backend.place(X + center, y), LOSSES["squared"]
    expected = oracle.hessian("squared", X + center, y, None, w, center)
    assert relative_error(block.hessian(squared, w, center), expected) < 1e-12
    assert relative_error(block.hessian_diagonal(squared, w, center), np.diag(expected)) < 1e-12


def textbook_update(w, gradient, step, rule):
    """A proximal step on the centred and scaled columns, mapped back."""
    root = np.sqrt(rule.scale)
    u, offset = w[:-1] / root, w[-1] + rule.center @ w[:-1]
    u = u - step * root * (gradient[:-1] - rule.center * gradient[-1] + rule.l2 * w[:-1])
    coef = root * np.sign(u) * np.maximum(np.abs(u) - step * rule.l1 * root, 0)
    return np.append(coef, offset - step * gradient[-1] * rule.intercept - rule.center @ coef)


def rule_for(kind, columns):
    if kind == "scaled":
        center, scale = np.linspace(0, 0.5, columns), np.linspace(0.5, 1.5, columns)
        return UpdateRule(center, scale, True, l1=0.02, l2=0.1)
    settings = {"plain": (False, 0, 0), "ridge": (True, 0, 0.3), "elastic": (True, 0.05, 0.1)}
    return UpdateRule.plain(columns, *settings[kind])


@every_dtype
@every_layout
@pytest.mark.parametrize("kind", ["plain", "elastic", "scaled"])
@pytest.mark.parametrize("shape", [(37, 5), (300, 30), (601, 3), (21, 300)], ids=str)
def test_descend_equals_single_steps(backend, shape, kind, dtype, layout):
    X, y, weights, start = make_rows(*shape, dtype, layout, weighted=kind == "scaled")
    rule, steps = rule_for(kind, shape[1]), np.array([1, 0.5, 2, 1]) / np.prod(shape)
    w, values = start, []
    for step in steps:
        value, gradient = oracle.loss_grad("logistic", X, y, weights, w)
        value += rule.l1 * abs(w[:-1]).sum() + rule.l2 * (w[:-1] ** 2).sum() / 2
        w, values = textbook_update(w, gradient, step, rule), [*values, value]
    block = backend.place(X, y, weights)
    for precise, tolerance in [(False, TOLERANCE[dtype]), (True, 1e-12)]:
        found, history = block.descend(logistic, start, steps, rule, precise)
        assert relative_error(found - start, w - start) < 10 * tolerance
        assert relative_error(history, values) < tolerance
    unmoved, history = block.descend(logistic, start, steps[:0], rule)
    assert np.array_equal(unmoved, start)
    assert len(history) == 0


@every_dtype
@pytest.mark.parametrize("batch_size", [1, 7, 100])
@pytest.mark.parametrize(
    ("layout", "kind"),
    [(layout, kind) for layout in ("C", "F", "csr") for kind in ("plain", "ridge", "elastic")]
    + [("C", "scaled"), ("F", "scaled")],
)
def test_sweep_equals_single_steps(backend, layout, kind, batch_size, dtype):
    X, y, weights, start = make_rows(45, 11, dtype, layout, weighted=kind != "plain")
    rule, order = rule_for(kind, 11), np.random.default_rng(1).permutation(45)
    batches = [order[at : at + batch_size] for at in range(0, 45, batch_size)]
    steps = 0.2 / np.sqrt(1 + np.arange(len(batches)))
    w, met, iterates = start, 0, 0
    for rows, step in zip(batches, steps, strict=True):
        row_weights = None if weights is None else weights[rows]
        value, gradient = oracle.loss_grad("logistic", X[rows], y[rows], row_weights, w)
        w = textbook_update(w, gradient / len(rows), step, rule)
        met, iterates = met + value, iterates + w
    block = backend.place(X, y, weights)
    for average in (False, True):
        found = block.sweep(logistic, start, steps, rule, order, batch_size, average)
        assert relative_error(found[0], w) < 1e-12
        assert relative_error(found[1], met) < 1e-12
        assert np.array_equal(found[0] == 0, w == 0)
        if not average:
            assert found[2] is None
        else:
            lazy = layout == "csr" and rule.l1
            assert relative_error(found[2], iterates) < (0.1 if lazy else 1e-12)


@every_layout
def test_sweep_survives_a_decay_that_erases_w(backend, layout):
    X, y, _, start = make_rows(400, 4, layout=layout)
    rule, order, steps = UpdateRule.plain(4, l2=1.0), np.arange(400), np.full(400, 0.9)
    steps[5] = 1.0
    w, iterates = start, 0
    for row in order:
        gradient = oracle.loss_grad("logistic", X[[row]], y[[row]], None, w)[1]
        w = textbook_update(w, gradient, steps[row], rule)
        iterates = iterates + w
    found = backend.place(X, y).sweep(logistic, start, steps, rule, order, 1, average=True)
    assert relative_error(found[0], w) < 1e-10
    assert relative_error(found[2], iterates) < 1e-9


@every_layout
def test_take_and_to_host(backend, layout):
    X, y, weights, _ = make_rows(20, 4, layout=layout, weighted=True)
    picks = np.array([3, 4, 19])
    block = backend.place(X, y, weights)
    taken = backend.place(block.X, -y, weights).take(picks).to_host()
    assert np.array_equal(oracle.dense(taken.X), oracle.dense(X)[picks])
    assert np.array_equal(taken.y, -y[picks])
    assert np.array_equal(taken.weights, weights[picks])


@every_layout
def test_arguments_are_left_alone_and_results_repeat(backend, layout):
    X, y, weights, w = make_rows(77, 9, layout=layout, weighted=True)
    before = [oracle.dense(X), y.copy(), weights.copy(), w.copy()]
    block, rule = backend.place(X, y, weights), rule_for("elastic", 9)
    first = block.loss_grad(logistic, w)
    block.descend(logistic, w, np.full(2, 0.01), rule)
    block.sweep(logistic, w, np.full(77, 0.01), rule, np.arange(77), 1)
    second = block.loss_grad(logistic, w)
    assert first[0] == second[0]
    assert np.array_equal(first[1], second[1])
    for now, then in zip([oracle.dense(X), y, weights, w], before, strict=True):
        assert np.array_equal(now, then)


def terms_at(backend, loss, z, y, dtype=np.float64):
    """Value, slope and curvature of one row whose score is z."""
    block = backend.place(np.ones((1, 1), dtype), np.array([y], dtype))
    value, gradient = block.loss_grad(loss, np.array([z, 0.0]))
    return value, gradient[0], block.hessian_diagonal(loss, np.array([z, 0.0]), np.zeros(1))[0]


@every_dtype
@pytest.mark.parametrize(
    ("loss", "z", "y", "expected"),
    [
        (logistic, 1000, 1, (0, 0, 0)),
        (logistic, 1000, -1, (1000, 1, 0)),
        (logistic, -1000, 1, (1000, -1, 0)),
        (logistic, 0, -1, (np.log(2), 0.5, 0.25)),
        (logistic, 40, 1, (np.exp(-40), -np.exp(-40), np.exp(-40))),
        (LOSSES["absolute"], 2, 2, (0, 0, 0)),
        (LOSSES["hinge"], -1, -1, (0, 0, 0)),
        (LOSSES["perceptron"], 0, -1, (0, 1, 0)),
        (LOSSES["exponential"], 1000, -1, (np.inf, np.inf, np.inf)),
        (huber(delta=2.0), 5, 0, (8, 2, 0)),
        (huber(delta=2.0), 0, 1.5, (1.125, -1.5, 1)),
    ],
    ids=str,
)
def test_known_values(backend, loss, z, y, expected, dtype):
    found = terms_at(backend, loss, z, y, dtype)
    assert found == pytest.approx(expected, rel=TOLERANCE[dtype], abs=0)


@pytest.mark.parametrize("loss", list(LOSSES))
def test_divergence_is_visible(backend, loss):
    assert np.isnan(terms_at(backend, LOSSES[loss], np.nan, 1)[0])


@every_layout
def test_a_row_of_weight_zero_adds_nothing(backend, layout):
    stored = sparse.csr_array if layout == "csr" else np.asarray
    block = backend.place(stored(np.array([[1000.0], [1.0]])), -np.ones(2), np.array([0.0, 2.0]))
    value, gradient = block.loss_grad(LOSSES["exponential"], np.array([1.0, 0.0]))
    assert [value, *gradient] == pytest.approx([2 * np.e] * 3, rel=1e-12)


@define_loss()
def every_operation(z, y, shift=0.5, gain=3):
    between = ((z > -0.5) & (z <= 0.5)) | ~(z != y) | (z == 7)
    value = log(1 + z**2) + sqrt(abs(z)) / gain + where(between, shift, -z)
    return value, exp(-z) - log1p(y * y) + (z >= 0), where(z < -1e30, float("inf"), 1)


@every_dtype
def test_a_users_loss(backend, dtype):
    X, y, _, w = make_rows(50, 4, dtype)
    z = oracle.dense(X) @ w[:-1] + w[-1]
    values = np.log(1 + z**2) + np.sqrt(abs(z)) / 3 + np.where(abs(z) < 0.5, 2, -z)
    slopes = np.exp(-z) - np.log(2) + (z >= 0)
    value, gradient = backend.place(X, y).loss_grad(every_operation(shift=2), w)
    assert relative_error(value, values.sum()) < TOLERANCE[dtype]
    assert relative_error(gradient, oracle.with_ones(X).T @ slopes) < TOLERANCE[dtype]

"""Run every kernel on ragged shapes, and check the results against the oracle.

This is the program that sanitizers watch: `python -m tests.cuda.exercise` uses the real GPU, and
with `--emulate` the emulator's AddressSanitizer builds.
"""

import sys
from contextlib import ExitStack, contextmanager, nullcontext
from fractions import Fraction
from unittest import mock

import numpy as np

from tests import oracle
from wdbc_gd.solvers.duals import DualPoint, dual_sums
from wdbc_kernels import get_backend
from wdbc_kernels.backend import UpdateRule
from wdbc_kernels.losses import hinge, logistic
from wdbc_kernels.storage.grouped import GroupedMatrix
from wdbc_kernels.storage.groups import Codes, Dense

# rows, columns, layout: between them, every way to sum. On the emulator each thread block of the
# dense ones goes round its loop several times.
CASES = {
    "narrow": (1601, 30, "F"),
    "medium": (203, 250, "C"),
    "wide": (23, 1031, "C"),
    "two passes": (11, 4099, "C"),
    "sparse": (301, 90, "csr"),
    "groups": (211, 40, "groups"),
}
_SMALL_LIMITS = {
    "dense.ONE_BLOCK_ENTRIES": 0,
    "dense.TEMPORARY_ENTRIES": 5000,
    "dense_models.CHUNK_ENTRIES": 5000,
    "rows.TEMPORARY_ENTRIES": 5000,
    "gram.PIECE_ENTRIES": 5000,
    "sparse_matrix.SEGMENT_ENTRIES": 50,
    "sparse_matrix.INT32_SIDE": 0,
}


@contextmanager
def as_if_large():
    """Small data takes the paths of large: a launch a step, work in pieces, 64-bit indices."""
    with ExitStack() as stack:
        for name, limit in _SMALL_LIMITS.items():
            stack.enter_context(mock.patch(f"wdbc_kernels.cuda.{name}", limit))
        yield


def stepped(rows, steps, rule, batches, mean):
    """The last w, each step's loss, and the sum of the iterates."""
    X, y, weights, w = rows
    values, iterates = [], 0
    for batch, step in zip(batches, steps, strict=True):
        value, gradient = oracle.loss_grad("logistic", X[batch], y[batch], weights[batch], w)
        if not mean:  # a descent's values count the penalty
            value += rule.l1 * abs(w[:-1]).sum() + rule.l2 * (w[:-1] ** 2).sum() / 2
        w = rule.apply(w, gradient / (len(batch) if mean else 1), step)
        values.append(value)
        iterates = iterates + w
    return w, np.array(values), iterates


def make_case(count, columns, layout, dtype):
    """X as it is placed, and the oracle's rows. Groups are two categories with numbers between."""
    grouped = layout == "groups"
    X, *rest = oracle.make_rows(count, columns, dtype, "C" if grouped else layout, weighted=True)
    if not grouped:
        return X, (X, *rest)
    levels = (columns - 1) // 2 - 1
    first, second = np.random.default_rng(0).integers(-1, levels, (2, count))
    X = GroupedMatrix([Codes(first, levels), Dense(X[:, 2 * levels :]), Codes(second, levels)])
    return X, (X.expanded, *rest)


def _many_models(block, rows, count):
    X, y, weights, w = rows
    W = np.array([np.roll(w, at) for at in range(count)])
    scores = W @ oracle.with_ones(oracle.dense(X)).T
    yield "matmat", block.matmat(W).get(), scores
    factors = block.backend.array_module.asarray(scores)
    yield "rmatmat", block.rmatmat(factors), scores @ oracle.with_ones(oracle.dense(X))
    models = [block, *[block.attach(-y)] * (count - 1)]
    expected = oracle.loss_grad("logistic", X, -y, None, W[-1])
    yield "sums", block.sums(logistic, models, W)[-1], np.append(*expected[::-1])

    labels = np.arange(len(y)) % count
    logs, true = scores - np.log(np.exp(scores).sum(axis=0)), np.arange(count)[:, None] == labels
    found = block.attach(labels.astype(y.dtype), weights).softmax_sums(W)
    slopes = (np.exp(logs) - true) * weights
    yield "softmax's gradient", found[:, :-1], slopes @ oracle.with_ones(oracle.dense(X))
    yield "softmax's loss", found[:, -1].sum(), -(logs * true).sum(axis=0) @ weights


def _accurate_sums(block, rows, center):
    X, y, weights, w = rows
    on_host = get_backend("numpy").place(X, y, weights)
    for recipe in (
        DualPoint(logistic, w, logistic, w, [w / 9, w[::-1] / 7], 0.0, False),
        DualPoint(logistic, w, logistic, w, [30 * w[::-1]], 0.0, True),  # past every slope
        DualPoint(hinge, w, logistic, 0.9 * w, [w / 9], 0.01, True),
    ):
        for found, expected in zip(
            block.dual_sums(*recipe), dual_sums(recipe, on_host), strict=True
        ):
            yield "dual_sums", found, expected
    if len(center) < 100:
        R, centred = block.r_factor(center), np.insert(oracle.dense(X) - center, 0, 1, axis=1)
        yield "r_factor", R.T @ R, centred.T * weights @ centred
    found, expected = block.residual_sums(w), on_host.residual_sums(w)
    yield "residual_sums", found[:, 0], expected[:, 0]
    beyond = Fraction(found[0, 0]) - Fraction(expected[0, 0]) + Fraction(found[0, 1])
    yield "residual_sums' low part", 1e16 * float(beyond - Fraction(expected[0, 1])) + 1e3, 1e3


def check_block(block, rows):
    """The name, the result and the expected result of every operation."""
    (X, _, _, w), (count, columns), sparse = rows, block.shape, block.sparse
    center = np.linspace(-1, 1, columns)

    expected = oracle.loss_grad("logistic", *rows)
    yield "loss_grad", np.append(*block.loss_grad(logistic, w, True)), np.append(*expected)
    centred = oracle.with_ones(oracle.dense(X) - center)
    diagonal = oracle.row_terms("logistic", *rows)[2] @ centred**2
    yield "hessian_diagonal", block.hessian_diagonal(logistic, w, center), diagonal
    if columns < 1000:
        hessian = oracle.hessian("logistic", *rows, center)
        yield "hessian", block.hessian(logistic, w, center), hessian
    picks = np.array([count - 1, 0, 2])
    yield "take", oracle.dense(block.take(picks).to_host().X), oracle.dense(X)[picks]
    numbered = block.attach(np.arange(float(count))).draw(count // 3).host_targets()[0]
    bounds = np.arange(count // 3 + 1) * count // (count // 3)
    yield "draw", np.searchsorted(bounds, numbered, "right"), 1 + np.arange(count // 3)
    for models in (3, 17):  # registers hold the first number, and not the second
        yield from _many_models(block, rows, models)
    yield from _accurate_sums(block, rows, center)

    rule = UpdateRule.plain(columns, True, l1=0.01, l2=1.0)
    if not sparse:
        rule = UpdateRule(center / 4, 1 + center / 2, True, l1=0.01, l2=1.0)
    steps = np.full(3, 1 / (count * columns))
    last, values, _ = stepped(rows, steps, rule, [np.arange(count)] * 3, mean=False)
    found, history = block.descend(logistic, w, steps, rule, precise=True)
    yield "descend", found - w, last - w
    yield "descend's losses", history, values

    order = np.random.default_rng(0).permutation(count)
    batches = np.array_split(order, range(count // 4, count, count // 4))
    steps = np.full(len(batches), 0.01)
    steps[2] = 1.0 if sparse else 0.02  # 1 erases w, which restarts the sparse clock
    last, values, iterates = stepped(rows, steps, rule, batches, mean=True)
    found, met, total = block.sweep(logistic, w, steps, rule, order, count // 4, average=True)
    yield "sweep", np.append(found, total), np.append(last, iterates)
    yield "sweep's loss", met, values.sum()


def exercise(case, dtype=np.float64):
    """Raises AssertionError for a wrong result, and returns the bytes of the right ones.

    `case` is a name in CASES, or a shape and a layout.
    """
    checked, shape = b"", CASES.get(case, case)
    for limits in (nullcontext(), as_if_large()):
        with limits:
            X, rows = make_case(*shape, dtype)
            for name, found, expected in check_block(
                get_backend("cupy").place(X, *rows[1:3]), rows
            ):
                error = oracle.relative_error(found, expected)
                assert error < 1e-10, f"{name} of the {case} case is off by {error:.1e}"
                checked += np.asarray(found).tobytes()
    return checked


def main(arguments):
    with ExitStack() as stack:
        if "--emulate" in arguments:
            from .emulator import emulated_gpu

            stack.enter_context(emulated_gpu(sanitized=True))
        else:
            import cupy

            cupy.cuda.set_allocator(None)  # the pool's large blocks would hide an overrun
        for case in CASES:
            exercise(case)
    print("every result is right")


if __name__ == "__main__":
    main(sys.argv[1:])

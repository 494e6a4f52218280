"""Run every kernel on ragged shapes, and check the results against the oracle.

This is the program that sanitizers watch: `python -m tests.cuda.exercise` uses the real GPU, and
with `--emulate` the emulator's AddressSanitizer builds.
"""

import sys
from contextlib import ExitStack, contextmanager, nullcontext
from unittest import mock

import numpy as np

from tests import oracle
from wdbc_kernels import get_backend
from wdbc_kernels.backend import UpdateRule
from wdbc_kernels.losses import logistic

# rows, columns, layout: between them, every way to sum. On the emulator each thread block of the
# dense ones goes round its loop several times.
CASES = {
    "narrow": (1601, 30, "F"),
    "medium": (203, 250, "C"),
    "wide": (23, 1031, "C"),
    "two passes": (11, 4099, "C"),
    "sparse": (301, 90, "csr"),
}
_SMALL_LIMITS = {
    "dense.ONE_BLOCK_ENTRIES": 0,
    "dense.TEMPORARY_ENTRIES": 5000,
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


def _results(case, dtype):
    count, columns, layout = CASES[case]
    X, y, weights, w = rows = oracle.make_rows(count, columns, dtype, layout, weighted=True)
    block, center = get_backend("cupy").place(X, y, weights), np.linspace(-1, 1, columns)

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

    rule = UpdateRule.plain(columns, True, l1=0.01, l2=1.0)
    if layout != "csr":
        rule = UpdateRule(center / 4, 1 + center / 2, True, l1=0.01, l2=1.0)
    steps = np.full(3, 1 / (count * columns))
    last, values, _ = stepped(rows, steps, rule, [np.arange(count)] * 3, mean=False)
    found, history = block.descend(logistic, w, steps, rule, precise=True)
    yield "descend", found - w, last - w
    yield "descend's losses", history, values

    order = np.random.default_rng(0).permutation(count)
    batches = np.array_split(order, range(count // 4, count, count // 4))
    steps = np.full(len(batches), 0.01)
    steps[2] = 1.0 if layout == "csr" else 0.02  # 1 erases w, which restarts the sparse clock
    last, values, iterates = stepped(rows, steps, rule, batches, mean=True)
    found, met, total = block.sweep(logistic, w, steps, rule, order, count // 4, average=True)
    yield "sweep", np.append(found, total), np.append(last, iterates)
    yield "sweep's loss", met, values.sum()


def exercise(case, dtype=np.float64):
    """Raises AssertionError for a wrong result, and returns the bytes of the right ones."""
    checked = b""
    for limits in (nullcontext(), as_if_large()):
        with limits:
            for name, found, expected in _results(case, dtype):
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

"""What the CuPy backend promises beyond the contract that all backends share."""

import mmap
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

from tests import oracle
from tests.oracle import make_rows, relative_error
from wdbc_kernels import define_loss, get_backend
from wdbc_kernels.backend import UpdateRule
from wdbc_kernels.losses import logistic, squared
from wdbc_kernels.residence import to_host
from wdbc_kernels.selector import array_module, is_gpu_array

from .emulator import Array, EmulatedCupy, emulated_gpu
from .exercise import CASES, as_if_large, check_block, exercise, stepped
from .support import Foreign, need_compiler

every_dtype = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def assert_pass(block, X, y, w, weights=None):
    found = np.append(*block.loss_grad(logistic, w, precise=True))
    assert relative_error(found, np.append(*oracle.loss_grad("logistic", X, y, weights, w))) < 1e-12


def events(emulator, kind):
    return [detail for event, detail in emulator.log if event == kind]


@every_dtype
@pytest.mark.parametrize("case", CASES)
def test_every_strategy_is_right_and_repeats_its_bits(cupy, case, dtype):
    assert exercise(case, dtype) == exercise(case, dtype)


@pytest.mark.parametrize("number", [np.inf, -np.inf, np.nan])
def test_constants_without_a_literal(gpu, number):
    loss = define_loss()(lambda z, y: (number, z, 0))
    value, _ = gpu.place(np.ones((1, 1)), np.ones(1)).loss_grad(loss, np.zeros(2))
    assert np.array_equal(value, number, equal_nan=True)


# name: a view of a 40 x 24 matrix, and whether the kernels can read it where it is
VIEWS = {
    "whole": (lambda X: X, True),
    "some rows": (lambda X: X[3:30], True),
    "every other row": (lambda X: X[::2], True),
    "reversed rows": (lambda X: X[::-1], True),
    "odd start": (lambda X: X[:, 1:13], True),
    "half-aligned start": (lambda X: X[:, 2:14], True),
    "odd pitch": (lambda X: X.reshape(64, 15)[:, :12], True),
    "one column": (lambda X: X.T[:, 5:6], True),
    "transposed": (lambda X: X.T, False),
    "every other column": (lambda X: X[:, ::2], False),
    "reversed columns": (lambda X: X[:, ::-1], False),
}


@every_dtype
@pytest.mark.parametrize("name", VIEWS)
def test_device_data_in_any_layout(cupy, gpu, name, dtype):
    (view, in_place), whole = VIEWS[name], make_rows(40, 24, dtype)[0]
    X, on_gpu = view(whole), view(cupy.asarray(whole))
    _, y, _, w = make_rows(*X.shape, dtype)
    block = gpu.place(on_gpu, y)
    assert (block.X.data.ptr == on_gpu.data.ptr) == in_place
    assert_pass(block, X, y, w)
    expected = oracle.hessian("logistic", X, y, None, w, w[:-1])
    assert relative_error(block.hessian(logistic, w, w[:-1]), expected) < 1e-12
    W = np.array([np.roll(w, at) for at in range(17)])  # for cuBLAS
    assert relative_error(to_host(scores := block.matmat(W)), W @ oracle.with_ones(X).T) < 1e-12
    assert relative_error(block.rmatmat(scores), to_host(scores) @ oracle.with_ones(X)) < 1e-12
    assert np.array_equal(block.take(np.array([4, 1])).to_host().X, X[[4, 1]])
    assert np.array_equal(to_host(on_gpu), X)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float16])
def test_device_data_of_any_real_type(cupy, gpu, dtype):
    X, y, _, w = make_rows(20, 5)
    X = np.abs(X).round().astype(dtype)
    assert_pass(gpu.place(cupy.asarray(X), y), X, y, w)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
@pytest.mark.parametrize("transposed", [False, True])
def test_device_data_at_an_odd_byte(cupy, gpu, dtype, transposed):
    X, y, _, w = make_rows(6, 6)
    X = (3 * X).astype(dtype)
    memory = cupy.asarray(np.frombuffer(b"\0" + X.tobytes(), np.uint8))
    on_gpu = memory[1:].view(dtype).reshape(X.shape)
    assert_pass(gpu.place(on_gpu.T if transposed else on_gpu, y), X.T if transposed else X, y, w)


def test_dlpack_data_is_used_in_place_and_its_scores_stay_there(cupy, gpu):
    X, y, _, w = make_rows(20, 5)
    on_gpu = cupy.asarray(X)
    block = gpu.place(Foreign(on_gpu), y)
    assert block.X.data.ptr == on_gpu.data.ptr
    scores = block.scores(w)
    assert is_gpu_array(scores)
    assert array_module(scores) is cupy
    assert np.array_equal(to_host(cupy.where(scores >= 0, 1, -1)), np.sign(X @ w[:-1] + w[-1]))


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
def test_sparse_rows_with_gaps_a_long_column_and_unsorted_indices(gpu, index_type):
    X, y, _, w = make_rows(4500, 7)
    X[:, [0, 3, 6]], X[::9], X[::2, 1] = 0, 0, 0
    backwards = sparse.csr_array(X[:, ::-1])
    stored = sparse.csr_array((backwards.data, 6 - backwards.indices, backwards.indptr), X.shape)
    stored.indices, stored.indptr = (a.astype(index_type) for a in (stored.indices, stored.indptr))
    before = stored.indices.copy()
    assert_pass(gpu.place(stored, y), X, y, w)
    assert np.array_equal(stored.indices, before)


def test_a_sparse_matrix_without_entries(gpu):
    X, y, _, w = make_rows(5, 3)
    block = gpu.place(sparse.csr_array(X.shape), y)
    assert_pass(block, 0 * X, y, w)
    expected = oracle.hessian("logistic", 0 * X, y, None, w, w[:-1])
    assert relative_error(block.hessian(logistic, w, w[:-1]), expected) < 1e-12


@pytest.mark.parametrize("l2", [0, 0.5, 25])  # the last makes the decay negative
def test_late_penalties_are_exact_for_rarely_used_columns(gpu, l2):
    _, y, weights, w = make_rows(300, 200, weighted=True)
    X = sparse.random_array((300, 200), density=0.01, format="csr", rng=0)
    rule, steps = UpdateRule.plain(200, True, l1=0.004, l2=l2), np.linspace(0.07, 0.03, 300)
    last, _, iterates = stepped((X, y, weights, w), steps, rule, np.arange(300)[:, None], mean=True)
    block = gpu.place(X, y, weights)
    found, _, total = block.sweep(logistic, w, steps, rule, np.arange(300), 1, average=True)
    assert 0 < np.count_nonzero(last[:-1]) < 200
    assert np.array_equal(found == 0, last == 0)
    assert relative_error(found, last) < 1e-12
    assert relative_error(total, iterates) < 1e-10


@pytest.mark.parametrize("columns", [8, 130])
def test_offsets_beyond_32_bits(cupy, gpu, columns):
    X, y, weights, w = make_rows(18, columns, np.float32, weighted=True)
    X, shape = (9 * X).astype(np.int8), (18, 2**28)
    w /= 9
    try:
        if isinstance(cupy, EmulatedCupy):  # pages that are never touched cost nothing
            memory = np.frombuffer(mmap.mmap(-1, shape[0] * shape[1]), np.int8)
            wide = Array(memory.reshape(shape), 0, cupy)
        else:
            wide = cupy.empty(shape, np.int8)
    except (MemoryError, OSError):
        pytest.skip("needs 5 GB of address space")
    for row in range(len(X)):
        wide[row : row + 1, :columns].set(X[row : row + 1])
    block = gpu.place(wide[:, :columns], y, weights)
    assert block.X.data.ptr == wide.data.ptr
    for name, found, expected in check_block(block, (X, y, weights, w)):
        assert relative_error(found, expected) < 1e-10, name


@pytest.mark.parametrize("layout", ["C", "csr"])
def test_threads_share_a_block_and_pickles_copy_it(gpu, layout):
    X, y, weights, w = make_rows(900, 30, layout=layout, weighted=True)
    block = gpu.place(X, y, weights)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda k: assert_pass(block, X, y, w * k / 8, weights), range(16)))
    assert_pass(pickle.loads(pickle.dumps(block)), X, y, w, weights)


def test_bad_input_never_reaches_a_kernel(cupy, gpu):
    X, y, _, w = make_rows(6, 3)
    on_gpu, rule = cupy.asarray(X), UpdateRule.plain(3)
    block = gpu.place(on_gpu, y)
    for call, message in [
        (lambda: gpu.place(on_gpu, y[:5]), r"6 rows, but the shape of y is \(5,\)"),
        (lambda: gpu.place(on_gpu, y, y[:2]), "shape of the weights"),
        (lambda: gpu.place(on_gpu[0], y), "must be a matrix"),
        (lambda: gpu.place(on_gpu[:0], y[:0]), "at least one row"),
        (lambda: gpu.place(cupy.asarray(X + 1j), y), "real numbers, not complex128"),
        (lambda: block.loss_grad(logistic, w[:-1]), "not 3 columns and an intercept"),
        (lambda: block.hessian(logistic, w, w), "center or scale"),
        (lambda: block.sweep(logistic, w, np.ones(3), rule, np.arange(6), 3), "3 step sizes"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(IndexError, match="from 0 to 5"):
        block.take(np.array([6]))
    with pytest.raises(IndexError, match="from 0 to 5"):
        block.sweep(logistic, w, np.ones(1), rule, np.array([-1]), 1)


@pytest.mark.parametrize("layout", ["C", "F", "csr"])
def test_placing_a_blocks_matrix_again_uploads_only_the_targets(emulator, layout):
    X, y, _, w = make_rows(50, 6, layout=layout)
    block = get_backend("cupy").place(X, y)
    emulator.log.clear()
    again = block.backend.place(block.X, -y)
    assert again.X is block.X
    assert events(emulator, "upload") == [y.nbytes]
    assert_pass(again, X, -y, w)


def test_column_major_data_is_uploaded_in_pieces(emulator):
    X, y, _, _ = make_rows(400, 30, layout="F")
    with as_if_large():
        block = get_backend("cupy").place(X, y)
    assert events(emulator, "upload") == [40_000, 40_000, 16_000, y.nbytes]
    assert np.array_equal(block.to_host().X, X)


def test_a_large_upload_is_in_pinned_pieces(emulator, monkeypatch):
    X, y, _, _ = make_rows(400, 30)
    monkeypatch.setattr("wdbc_kernels.cuda.device.PINNED_BYTES", 40_000)
    block = get_backend("cupy").place(X, y)
    assert sorted(events(emulator, "upload")) == [y.nbytes, 66 * 240, 167 * 240, 167 * 240]
    assert "pageable memory" not in events(emulator, "wait")
    assert np.array_equal(block.to_host().X, X)


@pytest.mark.parametrize(
    ("start", "sigma", "steps", "loss", "wrong"),
    [
        (0, 1e-9, 0, 300, 154),
        (0, 1e-9, 30, 251.010760796192, 154),
        (0, 1e-9, 300, 209.149224592741, 24),
        (0, 2e-9, 300, 7.649064023867e44, 146),
        (1, 1e-9, 0, 1461169191.19165, 154),
        (1, 1e-9, 300, 734611.217512566, 212),
        (1, 2e-9, 300, 3.53726440921e52, 154),
    ],
)
def test_the_labs_reference_values(gpu, start, sigma, steps, loss, wrong):
    cells = np.loadtxt(Path(__file__).parents[2] / "data" / "train.data", str, delimiter=",")
    A, b = cells[:, 2:].astype(float), np.where(cells[:, 1] == "M", 1.0, -1.0)
    block, first = gpu.place(A, b), np.append(np.full(30, start), 0.0)
    w, _ = block.descend(squared, first, np.full(steps, sigma), UpdateRule.plain(30))
    assert block.loss_grad(squared, w)[0] == pytest.approx(loss, rel=1e-10)
    assert np.count_nonzero((to_host(block.scores(w)) >= 0) != (b > 0)) == wrong


def test_the_labs_descent_is_one_launch(emulator):
    X, y, _, w = make_rows(300, 30)
    block = get_backend("cupy").place(X, y)
    block.descend(logistic, w, np.full(50, 1e-4), UpdateRule.plain(30))
    assert events(emulator, "launch") == ["dense_steps"]


@pytest.mark.parametrize(("columns", "layout"), [(30, "C"), (4099, "C"), (30, "csr")])
def test_a_burst_of_steps_never_waits_for_the_host(emulator, columns, layout):
    X, y, _, w = make_rows(9, columns, layout=layout)
    block = get_backend("cupy").place(X, y)
    emulator.log.clear()
    with as_if_large():
        block.descend(logistic, w, np.full(5, 1e-4), UpdateRule.plain(columns))
    kinds = [event for event, _ in emulator.log]
    assert events(emulator, "launch").count("update") == 5
    assert kinds == ["upload", *["launch"] * (len(kinds) - 3), "download", "download"]


@pytest.mark.parametrize(
    ("case", "kernel"), [("narrow", "dense_steps"), ("sparse", "sparse_sweep")]
)
def test_a_gpu_with_a_watchdog_takes_a_few_steps_a_launch(monkeypatch, case, kernel):
    need_compiler()
    monkeypatch.setattr("wdbc_kernels.cuda.descent.WATCHDOG_ROWS", CASES[case][0] // 2)
    launches = []
    for watchdog in (False, True):
        with emulated_gpu(watchdog=watchdog) as emulator:
            exercise(case)
        launches.append(events(emulator, "launch").count(kernel))
    # Whole: a descent and a sweep if dense, two sweeps if sparse. Each is cut in three.
    assert launches == [2, 6]


def test_blocks_stay_on_their_device(emulator):
    X, y, _, w = make_rows(20, 5)
    with emulator.cuda.Device(1):
        on_gpu, uploaded = emulator.asarray(X), get_backend("cupy").place(X, y)
    for block in (uploaded, get_backend("cupy").place(Foreign(on_gpu), y)):
        assert block.scores(w).device_index == 1
        assert_pass(block, X, y, w)
    assert emulator.current_device() == 0

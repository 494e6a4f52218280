"""What no emulator can show. These are skipped without a GPU."""

import numpy as np
import pytest

from tests.oracle import make_rows
from wdbc_kernels import get_backend
from wdbc_kernels.losses import logistic, squared
from wdbc_kernels.placement import place
from wdbc_kernels.residence import to_host
from wdbc_kernels.selector import is_gpu_array

from .test_backend import assert_pass


def torch_array(X):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    tensor = torch.tensor(X, device="cuda", requires_grad=True)
    return tensor, tensor.data_ptr()


def jax_array(X):
    jax = pytest.importorskip("jax")
    if jax.default_backend() != "gpu":
        pytest.skip("this JAX has no CUDA")
    array = jax.device_put(X)
    return array, array.unsafe_buffer_pointer()


@pytest.mark.parametrize("upload", [torch_array, jax_array])
def test_other_libraries_arrays_are_used_in_place(hardware, monkeypatch, upload):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    X, y, _, w = make_rows(1000, 30, np.float32)
    on_gpu, address = upload(X)
    assert is_gpu_array(on_gpu)
    block = place(on_gpu, y, None)
    assert block.X.data.ptr == address
    assert_pass(block, X, y, w)
    assert np.array_equal(to_host(on_gpu), X)


def test_work_queued_on_the_current_stream_is_waited_for(hardware):
    rows = 1 << 22
    block = get_backend("cupy").place(hardware.zeros((rows, 30)), np.ones(rows))
    block.loss_grad(squared, np.zeros(31))  # compile now, which would give the stream time
    with hardware.cuda.Stream(non_blocking=True):
        for _ in range(200):
            block.X += 1
        _, gradient = block.loss_grad(squared, np.zeros(31))
    assert np.array_equal(gradient[:-1], np.full(30, -2.0 * 200 * rows))


@pytest.mark.parametrize(
    ("rows", "columns", "layout"),
    [
        (300_001, 30, "F"),
        (40_001, 256, "C"),
        (2501, 4096, "C"),
        (2001, 5001, "C"),
        (99_999, 90, "csr"),
    ],
)
def test_a_full_grid_is_right_and_repeats_its_bits(hardware, rows, columns, layout):
    X, y, weights, w = make_rows(rows, columns, np.float32, layout, weighted=True)
    block = get_backend("cupy").place(X, y, weights)
    assert_pass(block, X, y, w, weights)
    assert len({np.append(*block.loss_grad(logistic, w)).tobytes() for _ in range(50)}) == 1


def test_a_full_card_is_reported(hardware):
    pool = hardware.get_default_memory_pool()
    pool.free_all_blocks()
    pool.set_limit(size=1 << 20)
    try:
        with pytest.raises(MemoryError, match="ran out of GPU memory"):
            get_backend("cupy").place(np.ones((1 << 22, 30)), np.ones(1 << 22))
    finally:
        pool.set_limit(size=0)

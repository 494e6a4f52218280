"""Put rows on a GPU, and check that the GPU computes what the reference does."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..backend import Block, targets_or_zeros
from ..losses import logistic
from ..reference import NumpyBackend
from ..storage.gpu_arrays import check_real, check_shapes
from ..storage.grouped import expanded
from ..storage.narrow import widened
from .block import TEMPORARY_ENTRIES, Targets
from .dense import DenseBlock, adopt_dense, upload_dense
from .device import Device, current_device, open_cupy
from .sparse import SparseBlock, SparseMatrix


class CupyBackend:
    name, on_device, has_threads = "cupy", True, False

    def __init__(self, cupy: Any) -> None:
        self.array_module = cupy
        self._devices: dict[int, Device] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        from ..selector import get_backend

        return get_backend, (self.name,)

    def describe(self) -> str:
        return self._device(current_device(self.array_module)).description

    def place(
        self, X: Any, y: np.ndarray | None = None, weights: np.ndarray | None = None
    ) -> Block:
        """Data on a GPU stays on that one; host data goes to the current one."""
        X, y = widened(expanded(X)), targets_or_zeros(X, y)
        check_shapes(X, y, weights)
        device = self._device_for(X)
        with device.active():
            block: Block
            if isinstance(X, np.ndarray):
                matrix = upload_dense(device, X)
                _reserve_work_space(device, X.shape[0], X.size)
            elif isinstance(X, SparseMatrix):
                matrix = X
            elif hasattr(X, "indptr"):
                matrix = SparseMatrix(device, X)
                _reserve_work_space(device, X.shape[0], X.nnz)
            else:
                matrix = device.adopt(X)
                check_real(matrix.dtype)
                matrix = adopt_dense(device, matrix)
            targets = _upload_targets(device, matrix.dtype, y, weights)
            if isinstance(matrix, SparseMatrix):
                block = SparseBlock(self, device, matrix, targets)
            else:
                block = DenseBlock(self, device, matrix, targets)
            device.synchronize()  # the block may be used next from another stream
        return block

    def self_check(self) -> None:
        """Raise unless a tiny problem gives the reference's loss, gradient and Hessian.

        The Hessian needs cuBLAS, which an installation can lack even if it compiles kernels.
        """
        rng = np.random.default_rng(0)
        X, w = rng.standard_normal((601, 30)), rng.standard_normal(31) / 5
        y = rng.choice([-1.0, 1.0], len(X))

        def results(block: Block) -> tuple[Any, ...]:
            return *block.loss_grad(logistic, w), block.hessian(logistic, w, w[:-1])

        pairs = zip(results(self.place(X, y)), results(NumpyBackend().place(X, y)), strict=True)
        for found, expected in pairs:
            error = np.linalg.norm(found - expected) / np.linalg.norm(expected)
            if not error < 1e-12:
                raise RuntimeError(f"a test problem differs from the reference by {error:.1e}")

    def _device_for(self, X: Any) -> Device:
        if isinstance(X, SparseMatrix):
            return X.device
        if isinstance(X, np.ndarray) or hasattr(X, "indptr"):
            return self._device(current_device(self.array_module))
        return self._device(int(X.__dlpack_device__()[1]))

    def _device(self, index: int) -> Device:
        if index not in self._devices:
            self._devices[index] = Device(self.array_module, index)
        return self._devices[index]


def _upload_targets(
    device: Device, stored: np.dtype, y: np.ndarray, weights: np.ndarray | None
) -> Targets:
    """In float32 only if everything is, so that no digit is lost and few kernels are compiled."""
    dtype = np.result_type(stored, y.dtype, y.dtype if weights is None else weights.dtype)
    weights_on_gpu = None if weights is None else device.upload(weights.astype(dtype, copy=False))
    return Targets(device.upload(y.astype(dtype, copy=False)), weights_on_gpu)


def _reserve_work_space(device: Device, rows: int, entries: int) -> None:
    """Run out of memory now, while `auto` can still turn to the CPU. CuPy's pool keeps the space.

    It is room for y, the weights, a number for each row, and the sides of the Hessian's product.
    """
    device.empty(3 * rows + 2 * min(entries + rows, TEMPORARY_ENTRIES))


def load() -> CupyBackend:
    return CupyBackend(open_cupy())

"""Work on an array where it lives, on the host or on a GPU.

NumPy's functions pass CuPy's arrays on to CuPy, so most code for a vector of rows serves both. It
needs help only to bring a small host array along, and to make the array's GPU the current one.
"""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from .backend import BackendUnavailableError
from .selector import gpu_backend, requested_name
from .storage.gpu_arrays import is_bfloat16, is_gpu_array


def adopted(x: Any) -> Any:
    """Any library's GPU data as the GPU backend holds it. Other things, or without CuPy, as is."""
    return gpu_backend().adopt(x) if is_gpu_array(x) and _has_gpu_backend() else x


def to_host(x: Any) -> Any:
    """A copy of a GPU array or sparse matrix in host memory."""
    if not hasattr(x, "__dlpack_device__") and hasattr(x, "__cuda_array_interface__"):
        x = gpu_backend().adopt(x)  # the interface is only an address
    if hasattr(x, "get"):  # CuPy
        return _in_numpys_types(x.get())
    if hasattr(x, "detach"):  # PyTorch
        x = x.detach().cpu()
        return (x.float() if is_bfloat16(x.dtype) else x).numpy()
    if hasattr(x, "__array__"):  # JAX
        return _in_numpys_types(np.asarray(x))
    return np.from_dlpack(x, device="cpu")


def _in_numpys_types(host: Any) -> Any:
    return host.astype(np.float32) if is_bfloat16(host.dtype) else host


def on_host(values: Any) -> Any:
    return to_host(values) if is_gpu_array(values) else values


def floats(*numbers: Any) -> list[float]:
    """Numbers that are all on the host, or all on a GPU, for the price of one wait."""
    if is_gpu_array(numbers[0]):
        return np.stack(numbers).get().tolist()  # type: ignore[attr-defined]
    return [*map(float, numbers)]


class Pending:
    """A number or a small array for the host. From a GPU, it comes along with the next wait."""

    def __init__(self, values: Any) -> None:
        self._is_here = not is_gpu_array(values)
        self._values = values if self._is_here else gpu_backend().start_download(values)

    def get(self) -> Any:
        return self._values if self._is_here else self._values.get()

    def or_guess(self, guess: float) -> float:
        """The guess if it is from a GPU, even if it has arrived: no fit depends on timing."""
        return self._values if self._is_here else guess


def shape_of(x: Any) -> tuple[int, ...]:
    """Neither DLPack nor CUDA's array interface promises an attribute `shape`."""
    return tuple(x.shape if hasattr(x, "shape") else gpu_backend().adopt(x).shape)


def beside(x: Any, values: Any) -> Any:
    """The values on the GPU that holds x, if one does."""
    return gpu_backend().beside(x, values) if is_gpu_array(x) else values


def device_of(x: Any) -> AbstractContextManager[Any]:
    """In here, CuPy computes on the GPU that holds x, if one does."""
    if is_gpu_array(x) and _has_gpu_backend():
        return gpu_backend().device_for(x).active()
    return nullcontext()


def finish_work(x: Any) -> None:
    """Wait until x, if it is on a GPU, may be read from any stream."""
    if is_gpu_array(x):
        with (device := gpu_backend().device_for(x)).active():
            device.synchronize()


def stays_on_gpu(X: Any, backend: str | None) -> bool:
    """Whether X is on a GPU, and this backend would work on it there."""
    return is_gpu_array(X) and requested_name(backend) in ("auto", "cupy") and _has_gpu_backend()


def first_non_finite(X: Any) -> tuple[float, int, int] | None:
    """The first NaN or inf of a matrix on a GPU, with its row and its column."""
    return gpu_backend().place(X).first_non_finite()


def _has_gpu_backend() -> bool:
    try:
        gpu_backend()
    except BackendUnavailableError:
        return False
    return True

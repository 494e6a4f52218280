"""Recognise, check and download arrays that live on a GPU, without importing their library."""

from typing import Any

import numpy as np

from .narrow import stored_type

_DLPACK_CUDA, _DLPACK_CUDA_MANAGED = 2, 13


def is_gpu_array(x: Any) -> bool:
    """Whether x is in a CUDA GPU's memory: a CuPy, PyTorch or JAX array, or a sparse matrix."""
    if isinstance(x, np.ndarray):
        return False
    if not hasattr(type(x), "__dlpack_device__"):
        if hasattr(type(x), "tocsr"):
            return is_gpu_array(getattr(x, "data", None))
        return hasattr(x, "__cuda_array_interface__")
    try:
        return x.__dlpack_device__()[0] in (_DLPACK_CUDA, _DLPACK_CUDA_MANAGED)
    except (BufferError, TypeError, ValueError):  # Arrow's strings, for one, have no DLPack form
        return False


def to_host(x: Any) -> Any:
    """A copy of a GPU array or sparse matrix in host memory."""
    if not hasattr(x, "__dlpack_device__") and hasattr(x, "__cuda_array_interface__"):
        from ..selector import gpu_backend

        x = gpu_backend().adopt(x)  # the interface is only an address
    if hasattr(x, "get"):  # CuPy
        return x.get()
    if hasattr(x, "detach"):  # PyTorch
        return x.detach().cpu().numpy()
    if hasattr(x, "__array__"):  # JAX
        return np.asarray(x)
    return np.from_dlpack(x, device="cpu")


def on_host(values: Any) -> Any:
    return to_host(values) if is_gpu_array(values) else values


def check_shapes(X: Any, y: np.ndarray | None, weights: np.ndarray | None) -> None:
    shape = tuple(X.shape)
    if len(shape) != 2 or 0 in shape:
        raise ValueError(f"X must be a matrix with at least one row and one column, not {shape}")
    for name, vector in (("y", y), ("the weights", weights)):
        if vector is not None and vector.shape != shape[:1]:
            raise ValueError(f"X has {shape[0]} rows, but the shape of {name} is {vector.shape}")


def check_real(dtype: np.dtype) -> None:
    if dtype.kind == "c":
        raise ValueError(f"X must hold real numbers, not {dtype}")


def download_matrix(X: Any, y: np.ndarray, weights: np.ndarray | None) -> Any:
    """A GPU matrix as `Backend.place` wants a host one."""
    check_shapes(X, y, weights)
    host = to_host(X)
    check_real(host.dtype)
    if hasattr(host, "tocsr"):
        return host
    return np.asarray(host, stored_type(host.dtype), order="F" if host.flags.f_contiguous else "C")

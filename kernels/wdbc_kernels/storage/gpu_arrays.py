"""Recognise, check and download arrays that live on a GPU, without importing their library."""

from typing import Any

import numpy as np

_DLPACK_CUDA, _DLPACK_CUDA_MANAGED = 2, 13
_ON_HOST = np.ndarray, float, type(None), np.generic


def is_gpu_array(x: Any) -> bool:
    """Whether x is in a CUDA GPU's memory: a CuPy, PyTorch or JAX array, or a sparse matrix."""
    if isinstance(x, _ON_HOST):
        return False
    if not hasattr(type(x), "__dlpack_device__"):
        if hasattr(type(x), "tocsr"):
            return is_gpu_array(getattr(x, "data", None))
        return hasattr(x, "__cuda_array_interface__")
    try:
        return x.__dlpack_device__()[0] in (_DLPACK_CUDA, _DLPACK_CUDA_MANAGED)
    except (BufferError, TypeError, ValueError):  # Arrow's strings, for one, have no DLPack form
        return False


def check_shapes(X: Any, y: np.ndarray | None, weights: np.ndarray | None) -> None:
    shape = tuple(X.shape)
    if len(shape) != 2 or 0 in shape:
        raise ValueError(f"X must be a matrix with at least one row and one column, not {shape}")
    for name, vector in (("y", y), ("the weights", weights)):
        if vector is not None and vector.shape != shape[:1]:
            raise ValueError(f"X has {shape[0]} rows, but the shape of {name} is {vector.shape}")


def is_bfloat16(dtype: Any) -> bool:
    """Of PyTorch, or of ml_dtypes, which gives it to NumPy, CuPy and JAX."""
    return str(dtype).endswith("bfloat16")


def check_real(dtype: np.dtype) -> None:
    if dtype.kind == "c":
        raise ValueError(f"X must hold real numbers, not {dtype}")

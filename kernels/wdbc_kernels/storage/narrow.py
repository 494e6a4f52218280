"""Narrow numbers stay as they are in host memory, and give the results of their float64 copy."""

from typing import Any

import numpy as np

NARROW_TYPES = tuple(map(np.dtype, ["bool", "int8", "uint8", "int16", "uint16", "float16"]))
_STORED_TYPES = (*map(np.dtype, ["float64", "float32"]), *NARROW_TYPES)


def stored_type(dtype: np.dtype) -> np.dtype:
    """The type in which a dense matrix of this real type is placed."""
    return dtype if dtype in _STORED_TYPES else _STORED_TYPES[0]


def is_narrow(X: Any) -> bool:
    return isinstance(X, np.ndarray) and X.itemsize < 4


def widened(X: Any) -> Any:
    """For code in which narrow arithmetic would wrap round or overflow."""
    return X.astype(np.float64) if is_narrow(X) else X

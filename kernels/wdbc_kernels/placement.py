"""Hand rows to the backend that was asked for, or to the best for the work."""

import sys
import warnings
from functools import cache
from typing import Any

import numpy as np

from .backend import BackendUnavailableError, Block
from .costs import Work, compare_upload
from .deferred import host_bytes
from .residence import on_host, to_host
from .selector import backend_for, gpu_backend, requested_name
from .storage.gpu_arrays import check_real, check_shapes, is_gpu_array
from .storage.narrow import stored_type
from .storage.zeros import without_zeros


def place(
    X: Any, y: Any, weights: Any, backend: str | None = None, work: Work | None = None
) -> Block:
    """Hand checked rows (see `Backend.place`) to the named backend, or to the best for the work.

    Data on a GPU is taken whatever the name: a CPU backend gets a copy in host memory.
    """
    name, on_gpu, work = requested_name(backend), is_gpu_array(X), work or Work()
    block, reason = None, "it was asked for"
    if name == "auto":
        X = without_zeros(X) if work.any_storage else X
        wanted, reason = (True, "X is on the GPU") if on_gpu else _repays_upload(X, work)
        if wanted:
            block, obstacle = _try_gpu(X, y, weights, on_gpu)
            reason = obstacle or reason
    if block is None:
        if on_gpu and name != "cupy":
            X, y, weights = _downloaded(X, y, weights), on_host(y), on_host(weights)
        # Without the compiled coordinate descent, corners on sparse rows take thousands of passes.
        is_hard = work.corners and work.coordinates and hasattr(X, "tocsr")
        chosen = backend_for(name, X.shape[0], host_bytes(X), is_hard)
        block = chosen.place(X, y, weights)
    if work.verbose:
        print(f"backend {block.backend.name}: {reason}", file=sys.stderr)
    return block


def _repays_upload(X: Any, work: Work) -> tuple[bool, str]:
    return compare_upload(work, host_bytes(X), X.shape[1], hasattr(X, "tocsr"))


@cache
def _gpu_doubt() -> tuple[str, bool] | None:
    """Why `auto` does not trust a GPU, and whether there is one at all. Found out once."""
    try:
        backend = gpu_backend()
    except BackendUnavailableError as error:
        return str(error), False
    try:
        backend.self_check()
    except MemoryError:
        raise  # which may pass, so it is not remembered
    except Exception as error:  # a broken installation fails in many ways, and the CPU still works
        return f"the GPU failed its self-check ({type(error).__name__}: {error})", True
    return None


def _try_gpu(X: Any, y: Any, weights: Any, on_gpu: bool) -> tuple[Block | None, str]:
    """A block, or else why there is none."""
    try:
        doubt = _gpu_doubt()
        if doubt is None:
            return gpu_backend().place(X, y, weights), ""
        reason, has_gpu = doubt
    except (MemoryError, RuntimeError) as error:  # CUDA's errors, as in a forked child
        reason, has_gpu = str(error), True
    if has_gpu or on_gpu:
        warnings.warn(f"using the CPU: {reason}", RuntimeWarning, stacklevel=3)
    return None, reason


def _downloaded(X: Any, y: np.ndarray, weights: np.ndarray | None) -> Any:
    """A GPU matrix as `Backend.place` wants a host one."""
    check_shapes(X, y, weights)
    host = to_host(X)
    check_real(host.dtype)
    if hasattr(host, "tocsr"):
        return host
    return np.asarray(host, stored_type(host.dtype), order="F" if host.flags.f_contiguous else "C")

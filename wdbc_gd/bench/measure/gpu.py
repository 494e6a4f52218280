"""The GPU's memory ceiling, and the baselines that CuPy offers."""

from collections.abc import Iterator
from functools import partial
from importlib.resources import files
from typing import Any

import numpy as np

from ..results import Entry
from .contest import Call, Contestant, WrongResultError
from .plain import terms, two_products

_BLOCK_THREADS = 256
_BLOCKS_A_MULTIPROCESSOR = (4, 8, 32)  # which is fastest depends on the card
READ_SOURCE = files(__package__).joinpath("read.cu").read_text()


def _properties() -> dict[str, Any]:
    import cupy

    return cupy.cuda.runtime.getDeviceProperties(cupy.cuda.runtime.getDevice())


def card_name() -> str:
    return _properties()["name"].decode()


def free_bytes() -> int:
    """The card's free memory, once CuPy has handed back what it no longer uses."""
    import cupy

    cupy.get_default_memory_pool().free_all_blocks()
    return cupy.cuda.runtime.memGetInfo()[0]


def synchronise() -> None:
    import cupy

    cupy.cuda.runtime.deviceSynchronize()


def upload(*arrays: np.ndarray) -> list[Any]:
    import cupy

    return [cupy.asarray(array, order="F" if np.isfortran(array) else "C") for array in arrays]


def ceilings(X: np.ndarray, on_device: Any) -> Iterator[Contestant]:
    """Every way to read X. Launches queue within a sample, which hides their latency."""
    import cupy

    words = X.ravel(order="K").view(np.uint32)
    expected = words.sum(dtype=np.uint32)
    kernel = cupy.RawKernel(READ_SOURCE, "read_all")
    useful_blocks = -(-X.nbytes // (16 * _BLOCK_THREADS))
    for density in _BLOCKS_A_MULTIPROCESSOR:
        blocks = min(density * _properties()["multiProcessorCount"], useful_blocks)
        sums = cupy.empty(blocks * _BLOCK_THREADS, dtype=np.uint32)
        arguments = (on_device, np.int64(words.size), sums)
        read = partial(kernel, (blocks,), (_BLOCK_THREADS,), arguments)
        read()
        entry = Entry(f"GPU read, {density} blocks a multiprocessor", "ceiling", "gpu", error=0.0)
        if sums.get().sum(dtype=np.uint32) != expected:
            raise WrongResultError(f"{entry.name} did not read every byte once")
        yield Contestant(entry, read, synchronise)


def baselines(loss: str, X: Any, y: Any, w: Any) -> dict[str, Call]:
    """Passes whose w and results stay on the device, which spares them the transfers of ours."""
    import cupy
    from cupy import cublas

    scores, gradient = cupy.zeros_like(y), cupy.zeros_like(w)

    def with_gemv() -> tuple[Any, Any]:
        cublas.gemv("N", 1.0, X, w, 0.0, scores)
        value, slopes = terms(cupy, loss, scores, y)
        cublas.gemv("T", 1.0, X, slopes, 0.0, gradient)
        return value, gradient

    return {"CuPy": partial(two_products, cupy, loss, X, y, w), "cublas.gemv": with_gemv}

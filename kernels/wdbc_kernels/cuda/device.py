"""The only file that calls CuPy: find a GPU, allocate, upload, download and launch."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate
from typing import Any

import numpy as np

from ..backend import BackendUnavailableError
from .plan import ceil_div
from .source import OPTIONS, Program

Array = Any  # a cupy.ndarray

_THREADS = 256  # in a block of `Device.spread`
_BLOCKS_PER_MULTIPROCESSOR = 8
_NO_DEVICE, _INSUFFICIENT_DRIVER = 100, 35  # values of cudaError_t
_INSTALL = "pip install 'wdbc-gd[cuda13]', or 'wdbc-gd[cuda12]' with a CUDA 12 driver"


class GpuMemoryError(BackendUnavailableError, MemoryError):
    """The GPU has no room for the data, or for the work on it."""


def import_cupy() -> Any:
    import cupy

    return cupy


def open_cupy() -> Any:
    """CuPy, if it has a GPU to run on. Otherwise the error says what is missing."""
    try:
        cupy = import_cupy()
    except ImportError as error:
        broken = f"cannot be imported ({' '.join(str(error).split())})"
        state = "is not installed" if error.name == "cupy" else broken
        raise BackendUnavailableError(
            f"backend cupy needs CuPy, which {state}: {_INSTALL}"
        ) from None
    runtime = cupy.cuda.runtime
    try:
        if runtime.getDeviceCount() > 0:
            return cupy
        status, message = _NO_DEVICE, ""
    except RuntimeError as error:
        status, message = getattr(error, "status", 0), str(error)
    if status == _NO_DEVICE:
        problem = "found an NVIDIA driver but no GPU: check nvidia-smi and CUDA_VISIBLE_DEVICES"
    elif status != _INSUFFICIENT_DRIVER:
        problem = f"cannot start CUDA: {message}"
    elif runtime.driverGetVersion() == 0:
        problem = "found no NVIDIA driver: it needs an NVIDIA GPU with its driver installed"
    else:
        problem = f"found an NVIDIA driver too old for this CuPy: update it, or {_INSTALL}"
    raise BackendUnavailableError(f"backend cupy {problem}")


def current_device(cupy: Any) -> int:
    return cupy.cuda.runtime.getDevice()


class Device:
    """One GPU. Call the other methods inside `active()`; they use the caller's current stream."""

    def __init__(self, cupy: Any, index: int) -> None:
        self._cupy, self.index = cupy, index
        properties = cupy.cuda.runtime.getDeviceProperties(index)
        self.multiprocessors: int = properties["multiProcessorCount"]
        self.description = (
            f"CuPy {cupy.__version__} on {properties['name'].decode()} "
            f"({properties['totalGlobalMem'] / 2**30:.0f} GiB)"
        )
        self._modules: dict[Program, Any] = {}
        self._kernels: dict[tuple[Program, str], Any] = {}

    @contextmanager
    def active(self) -> Iterator[None]:
        try:
            with self._cupy.cuda.Device(self.index):
                yield
        except self._cupy.cuda.memory.OutOfMemoryError as error:
            raise GpuMemoryError(
                f"backend cupy ran out of GPU memory ({error}): "
                "use float32, stream the rows, or use backend numba"
            ) from None

    def empty(self, shape: int | tuple[int, ...], dtype: Any = np.float64) -> Array:
        return self._cupy.empty(shape, dtype)

    def zeros(self, shape: int | tuple[int, ...], dtype: Any = np.float64) -> Array:
        return self._cupy.zeros(shape, dtype)

    def upload(self, host: np.ndarray) -> Array:
        array = self.empty(host.shape, host.dtype)
        if host.size:
            array.set(host)  # cupy.asarray would first make a pinned copy of the whole
        return array

    def upload_together(self, *vectors: np.ndarray) -> list[Array]:
        """Float64 copies of small vectors, for the price of one transfer."""
        whole = self.upload(np.concatenate(vectors, dtype=np.float64))
        ends = accumulate(map(len, vectors))
        return [whole[end - len(vector) : end] for vector, end in zip(vectors, ends, strict=True)]

    def download(self, array: Array) -> np.ndarray:
        return array.get()

    def synchronize(self) -> None:
        self._cupy.cuda.get_current_stream().synchronize()

    def adopt(self, array: Any) -> Array:
        """Another library's array on this GPU, without a copy, ready for the current stream."""
        if isinstance(array, self._cupy.ndarray):
            return array
        # PyTorch refuses to export a tensor that records gradients.
        return self._cupy.from_dlpack(array.detach() if hasattr(array, "detach") else array)

    def address(self, array: Array) -> int:
        return array.data.ptr

    def row_major_copy(self, array: Array, dtype: Any) -> Array:
        return array.astype(dtype, order="C", copy=True)

    def add_product(self, total: Array, left: Array, right: Array) -> None:
        """total += leftᵀ right, by cuBLAS."""
        total += left.T @ right

    def launch(
        self, program: Program, name: str, blocks: int, threads: int, *arguments: Any
    ) -> None:
        """Queue a kernel. An argument is an array, None (a null pointer), an int or a float."""
        kernel = self._kernels.get((program, name))
        if kernel is None:
            if program not in self._modules:
                self._modules[program] = self._cupy.RawModule(
                    code=program.source(), options=OPTIONS
                )
            kernel = self._kernels[program, name] = self._modules[program].get_function(name)
        kernel((blocks,), (threads,), tuple(map(_exactly_typed, arguments)))

    def blocks_for(self, tasks: int) -> int:
        """The thread blocks that `spread` launches."""
        return min(ceil_div(tasks, _THREADS), _BLOCKS_PER_MULTIPROCESSOR * self.multiprocessors)

    def spread(self, program: Program, name: str, tasks: int, *arguments: Any) -> None:
        """Launch a kernel whose threads loop over `tasks` things between them."""
        if tasks:
            self.launch(program, name, self.blocks_for(tasks), _THREADS, *arguments)

    @property
    def resident_threads(self) -> int:
        """About how many threads keep the GPU busy."""
        return _BLOCKS_PER_MULTIPROCESSOR * self.multiprocessors * _THREADS


def _exactly_typed(argument: Any) -> Any:
    """CuPy passes bytes without checking them, so the kernels take only 64-bit numbers."""
    if isinstance(argument, int | np.integer):
        return np.int64(argument)
    return np.float64(argument) if isinstance(argument, float) else argument

"""Which GPU the tests use, and what they do where a tool is missing."""

import os
import shutil
from contextlib import contextmanager
from functools import cache

import pytest

from wdbc_kernels.backend import BackendUnavailableError
from wdbc_kernels.cuda.device import open_cupy

from .emulator import Array, EmulatedCupy, emulated_gpu
from .emulator.sparse import CsrMatrix


def missing_tool(reason):
    if os.environ.get("WDBC_REQUIRE_CUDA_TOOLS") == "1":
        pytest.fail(f"{reason}, and WDBC_REQUIRE_CUDA_TOOLS is set", pytrace=False)
    pytest.skip(reason)


def need_compiler():
    if shutil.which("g++") is None:
        missing_tool("the CUDA emulator needs g++, which is not installed")


@cache
def real_cupy():
    """CuPy if this machine has a GPU, else None."""
    try:
        return open_cupy()
    except BackendUnavailableError:
        return None


def sparse_on(cupy, host):
    """A SciPy CSR matrix as one of `cupyx.scipy.sparse`."""
    if isinstance(cupy, EmulatedCupy):
        return CsrMatrix(cupy, host)
    from cupyx.scipy import sparse

    parts = host.data, host.indices, host.indptr
    return sparse.csr_matrix(tuple(map(cupy.asarray, parts)), shape=host.shape)


class Foreign:
    """Another library's array: all that is known of it is DLPack."""

    def __init__(self, array):
        self._array = array

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()

    def __dlpack__(self, **options):
        if not isinstance(self._array, Array):
            return self._array.__dlpack__(**options)
        return self._array.get().__dlpack__() if options.get("dl_device") else self._array


class Addressed:
    """All that is known of it is CUDA's array interface."""

    def __init__(self, array):
        self._array, self.__cuda_array_interface__ = array, array.__cuda_array_interface__


@contextmanager
def any_gpu():
    """Backend cupy works in here: on the real GPU, or else the emulator. Gives its `cupy`."""
    if real_cupy():
        yield real_cupy()
        return
    need_compiler()
    with emulated_gpu() as cupy:
        yield cupy

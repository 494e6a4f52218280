"""Which GPU the tests use, and what they do where a tool is missing."""

import os
import shutil
from contextlib import contextmanager
from functools import cache

import pytest

from wdbc_kernels.backend import BackendUnavailableError
from wdbc_kernels.cuda.device import open_cupy

from .emulator import emulated_gpu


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


@contextmanager
def any_gpu():
    """Backend cupy works in here: on the real GPU, or else the emulator. Gives its `cupy`."""
    if real_cupy():
        yield real_cupy()
        return
    need_compiler()
    with emulated_gpu() as cupy:
        yield cupy

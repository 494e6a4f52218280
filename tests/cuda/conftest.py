import pytest

from wdbc_kernels import get_backend

from .emulator import emulated_gpu
from .support import any_gpu, need_compiler, real_cupy


@pytest.fixture
def cupy():
    """The real module if there is a GPU, and otherwise the emulator."""
    with any_gpu() as module:
        yield module


@pytest.fixture
def gpu(cupy):
    return get_backend("cupy")


@pytest.fixture
def emulator():
    """The emulator even beside a GPU, for its log and its second device."""
    need_compiler()
    with emulated_gpu() as module:
        yield module


@pytest.fixture
def hardware():
    return real_cupy() or pytest.skip("needs a real GPU")

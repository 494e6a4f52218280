import math
import os
from contextlib import nullcontext

import pytest
import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that the limit reaches it)
from threadpoolctl import threadpool_limits

from tests.cuda.support import any_gpu
from wdbc_gd.solvers import plan
from wdbc_kernels import deferred, get_backend

BACKENDS = ["numpy", "numba", "cupy"]
os.environ["WDBC_GPU_RATES"] = os.devnull  # whatever has been measured on this machine


def pytest_addoption(parser):
    parser.addoption("--backend", help="run only the tests for every backend, on this one")


def pytest_generate_tests(metafunc):
    if "backend_name" in metafunc.fixturenames:
        chosen = metafunc.config.getoption("backend")
        metafunc.parametrize("backend_name", [chosen] if chosen else BACKENDS, indirect=True)


def pytest_collection_modifyitems(config, items):
    if config.getoption("backend"):
        items[:] = [item for item in items if "backend_name" in item.fixturenames]


@pytest.fixture(autouse=True, scope="session")
def _one_blas_thread():
    """On a busy machine, BLAS threads that wait for each other slow small products 100-fold."""
    with threadpool_limits(1, "blas"):
        yield


@pytest.fixture(autouse=True)
def _no_earlier_plans():
    """Some tests change the thresholds that plans are made by."""
    plan.plan.cache_clear()
    plan.expected_passes.cache_clear()


@pytest.fixture(autouse=True)
def _no_backend_setting(monkeypatch):
    monkeypatch.delenv("WDBC_BACKEND", raising=False)


@pytest.fixture(autouse=True, scope="session")
def _auto_is_numba():
    """However small the data and whatever is cached, so that every run tests the same code."""
    deferred.spent = math.inf


@pytest.fixture
def real_auto(monkeypatch):
    """`auto` as a user's new process has it: NumPy, unless the kernels are cached or repay."""
    monkeypatch.setattr(deferred, "spent", 0.0)


@pytest.fixture
def backend_name(request):
    """Each backend's name, usable as `backend=` for the length of the test.

    "cupy" runs on the GPU if there is one, and otherwise on the emulator.
    """
    with any_gpu() if request.param == "cupy" else nullcontext():
        yield request.param


@pytest.fixture
def backend(backend_name):
    return get_backend(backend_name)


@pytest.fixture
def write(tmp_path):
    """Save text or bytes as a file whose name gives no hint of its format."""

    def save(content, name="table"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save

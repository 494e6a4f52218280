import pytest

from wdbc_kernels import get_backend


@pytest.fixture(autouse=True)
def _no_backend_setting(monkeypatch):
    monkeypatch.delenv("WDBC_BACKEND", raising=False)


@pytest.fixture(params=["numpy", "numba"])
def backend_name(request):
    """Each backend's name, usable as `backend=` for the length of the test."""
    return request.param


@pytest.fixture
def backend(backend_name):
    return get_backend(backend_name)

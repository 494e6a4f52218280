import pytest


@pytest.fixture(autouse=True)
def _nothing_to_compile(monkeypatch, _no_backend_setting):
    """The tests that are about backends name theirs."""
    monkeypatch.setenv("WDBC_BACKEND", "numpy")

import sys

import pytest

import wdbc_gd


@pytest.fixture(autouse=True)
def _small_blocks(monkeypatch):
    """Streams of five float64 columns come 64 rows at a time."""
    monkeypatch.setattr(sys.modules[wdbc_gd.stream.__module__], "BLOCK_BYTES", 64 * 72)

import sys

import pytest
from distributed import Client, LocalCluster

import wdbc_gd


@pytest.fixture(autouse=True)
def _small_blocks(monkeypatch):
    """Streams of five float64 columns come 64 rows at a time."""
    monkeypatch.setattr(sys.modules[wdbc_gd.stream.__module__], "BLOCK_BYTES", 64 * 72)


@pytest.fixture(scope="package")
def cluster():
    address = {"host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **address) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with Client(cluster) as client:
        client.wait_for_workers(2, timeout=60)
        yield client

"""A container's limits, read from folders laid out as each version of cgroups does."""

import math

import numba
import pytest

from wdbc_gd.io.limits import available_memory
from wdbc_kernels import cgroups
from wdbc_kernels.cpu.runtime import private

V1 = "4:memory:/docker/7f\n3:cpu,cpuacct:/docker/7f\n"


def version_1(quota, memory):
    period = {"cpu/cpu.cfs_period_us": 100_000}
    return period | {"cpu/cpu.cfs_quota_us": quota, "memory/memory.limit_in_bytes": memory}


@pytest.fixture
def container(tmp_path, monkeypatch):
    def lay_out(membership, files):
        for name, content in {"membership": membership, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}".rstrip() + "\n")

    monkeypatch.setattr(cgroups, "MOUNT", tmp_path)
    monkeypatch.setattr(cgroups, "MEMBERSHIP", tmp_path / "membership")
    private._default_threads.cache_clear()
    yield lay_out
    private._default_threads.cache_clear()


@pytest.mark.parametrize(
    ("membership", "files", "cores", "memory"),
    [
        ("0::/", {"cpu.max": "150000 100000", "memory.max": 5000}, 1.5, 5000),
        ("0::/", {"cpu.max": "max 100000", "memory.max": "max"}, math.inf, math.inf),
        ("0::/a/b", {"a/cpu.max": "2 1", "a/b/cpu.max": "3 1", "a/b/memory.max": 7}, 2, 7),
        (V1, version_1(50_000, 5000), 0.5, 5000),
        (V1, version_1(-1, 9000) | {"memory/docker/7f/memory.limit_in_bytes": 8}, math.inf, 8),
        ("nonsense", {}, math.inf, math.inf),
    ],
)
def test_the_tightest_limit_is_found(container, membership, files, cores, memory):
    container(membership, files)
    assert (cgroups.cpu_quota(), cgroups.memory_limit()) == (cores, memory)


def test_memory_checks_follow_version_1(container):
    container(V1, version_1(-1, 5000))
    assert available_memory() == 5000


@pytest.mark.parametrize(("setting", "threads"), [(None, 3), ("64", 64)])
def test_threads_follow_the_quota_unless_they_are_set(container, monkeypatch, setting, threads):
    container(V1, version_1(250_000, 5000))
    monkeypatch.setattr(private.parallel, "_is_initialized", False)
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 64)
    monkeypatch.delenv("NUMBA_NUM_THREADS", raising=False)
    if setting:
        monkeypatch.setenv("NUMBA_NUM_THREADS", setting)
    assert private.thread_count() == threads

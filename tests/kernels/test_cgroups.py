"""A container's memory limit, read from folders laid out as each version of cgroups does."""

import math

import numba
import pytest

from wdbc_gd.io.limits import available_memory
from wdbc_kernels import cgroups
from wdbc_kernels.cpu.runtime import private

V1 = "4:memory:/docker/7f\n3:cpu,cpuacct:/docker/7f\n"


def version_1(memory):
    return {"memory/memory.limit_in_bytes": memory}


@pytest.fixture
def container(tmp_path, monkeypatch):
    def lay_out(membership, files):
        for name, content in {"membership": membership, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}".rstrip() + "\n")

    monkeypatch.setattr(cgroups, "MOUNT", tmp_path)
    monkeypatch.setattr(cgroups, "MEMBERSHIP", tmp_path / "membership")
    return lay_out


@pytest.mark.parametrize(
    ("membership", "files", "memory"),
    [
        ("0::/", {"memory.max": 5000}, 5000),
        ("0::/", {"memory.max": "max"}, math.inf),
        ("0::/a/b", {"a/memory.max": 7, "a/b/memory.max": 9}, 7),
        (V1, version_1(5000), 5000),
        (V1, version_1(9000) | {"memory/docker/7f/memory.limit_in_bytes": 8}, 8),
        ("nonsense", {}, math.inf),
    ],
)
def test_the_tightest_limit_is_found(container, membership, files, memory):
    container(membership, files)
    assert cgroups.memory_limit() == memory


def test_memory_checks_follow_version_1(container):
    container(V1, version_1(5000))
    assert available_memory() == 5000


@pytest.mark.parametrize(("setting", "threads"), [(None, 3), ("64", 64)])
def test_threads_follow_the_quota_unless_they_are_set(monkeypatch, setting, threads):
    monkeypatch.setattr(private, "cores", lambda: 3)
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 64)
    monkeypatch.delenv("NUMBA_NUM_THREADS", raising=False)
    if setting:
        monkeypatch.setenv("NUMBA_NUM_THREADS", setting)
    assert private._default_threads.__wrapped__() == threads

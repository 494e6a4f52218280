"""The limits of the container that this process runs in, under either version of cgroups."""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

MOUNT, MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def cpu_quota() -> float:
    """How many cores' worth of time the process may use; inf if there is no quota."""
    quotas = [math.inf]
    for folder in _folders("cpu"):
        for names in ["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]:
            with suppress(OSError, ValueError, ZeroDivisionError):  # "max" is no quota
                quota, period = " ".join((folder / name).read_text() for name in names).split()
                quotas.append(int(quota) / int(period))
    return min(quota for quota in quotas if quota > 0)  # and neither is -1


def memory_limit() -> float:
    """In bytes; inf if there is none."""
    limits = [math.inf]
    for folder in _folders("memory"):
        for name in "memory.max", "memory.limit_in_bytes":
            with suppress(OSError, ValueError):
                limits.append(int((folder / name).read_text()))
    return min(limit for limit in limits if limit > 0)


def _folders(controller: str) -> Iterator[Path]:
    """The process's group and those above it. A container may see its own group as the top."""
    yield from (MOUNT, MOUNT / controller)
    with suppress(OSError, ValueError):
        for line in MEMBERSHIP.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                top, group = MOUNT / controller if controllers else MOUNT, Path(path.lstrip("/"))
                yield from (top / each for each in (group, *group.parents))

"""The memory limit of the container that this process runs in, under either version of cgroups."""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

MOUNT, MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def memory_limit() -> float:
    """In bytes; inf if there is none."""
    limits = [math.inf]
    for folder in _folders():
        for name in "memory.max", "memory.limit_in_bytes":
            with suppress(OSError, ValueError):
                limits.append(int((folder / name).read_text()))
    return min(limit for limit in limits if limit > 0)


def _folders() -> Iterator[Path]:
    """The process's group and those above it. A container may see its own group as the top."""
    yield from (MOUNT, MOUNT / "memory")
    with suppress(OSError, ValueError):
        for line in MEMBERSHIP.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or "memory" in controllers.split(","):
                top, group = MOUNT / "memory" if controllers else MOUNT, Path(path.lstrip("/"))
                yield from (top / each for each in (group, *group.parents))

"""The hardware and the libraries that a run used."""

import math
import os
import platform
import re
import subprocess
from collections.abc import Callable
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from wdbc_kernels.costs import cores

from .. import __version__
from ..io.limits import available_memory
from .results import Machine

_LEAST_WATCH_SECONDS = 2.0  # of all cores together; the system counts in coarse ticks
_LIBRARIES = (
    *("numpy", "scipy", "numba", "llvmlite", "scikit-learn", "cupy", "cupy-cuda12x"),
    *("cupy-cuda13x", "jax", "torch", "scikit-learn-intelex", "glum", "cuml-cu12", "cuml-cu13"),
    *("celer", "skglm", "liblinear-official", "pyfixest", "statsmodels"),
)


def _text(path: str | Path) -> str:
    with suppress(OSError):
        return Path(path).read_text()
    return ""


def _output(*command: str) -> str:
    with suppress(OSError, subprocess.SubprocessError):
        done = subprocess.run(command, capture_output=True, text=True, check=True, timeout=10)
        return done.stdout.strip()
    return ""


def _field(text: str, name: str) -> str:
    found = re.search(rf"^{name}\s*:\s*(.*)$", text, re.MULTILINE)
    return found[1].strip() if found else ""


def _cpu_name() -> str:
    info = _text("/proc/cpuinfo")
    if platform.system() == "Darwin":
        name = _output("sysctl", "-n", "machdep.cpu.brand_string")
    else:
        name = _field(info, "model name")
    name = " ".join((name or platform.processor() or platform.machine()).split())
    # Virtual machines give several generations of processor one name, and Arm gives none.
    model = [_field(info, key) for key in ("cpu family", "model", "CPU implementer", "CPU part")]
    return f"{name} (model {'-'.join(filter(None, model))})" if any(model) else name


def _cache_bytes() -> int | None:
    """The size of the largest cache, where the system tells."""
    files = Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")
    sizes = [re.fullmatch(r"(\d+)K\s*", _text(file)) for file in files]
    return max((int(size[1]) << 10 for size in sizes if size), default=None)


def _physical_bytes() -> int | None:
    with suppress(AttributeError, ValueError, OSError):
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return None


def resident_bytes(which: str, file: str = "/proc/self/status") -> int:
    """Linux's VmRSS or VmHWM (the peak), or another of its sizes; 0 elsewhere."""
    size = _field(_text(file), which)
    return int(size.split()[0]) << 10 if size else 0


def free_bytes() -> float:
    """The memory that this process may still take, as far as the system tells."""
    return min(resident_bytes("MemAvailable", "/proc/meminfo") or math.inf, available_memory())


def _processor_seconds() -> tuple[float, float, float]:
    """So far, on the cores that we may use: all their time, that spent working, and our own."""
    total = idle = 0
    for core, figures in re.findall(r"^cpu(\d+) (.*)", _text("/proc/stat"), re.MULTILINE):
        if int(core) in os.sched_getaffinity(0):
            ticks = [int(each) for each in figures.split()[:8]]  # the last is a hypervisor's share
            total, idle = total + sum(ticks), idle + sum(ticks[3:5])
    rate = os.sysconf("SC_CLK_TCK") if total else 1
    return total / rate, (total - idle) / rate, sum(os.times()[:4])


def watch_load() -> Callable[[], float | None]:
    """Its result gives the share of the processor that other work has had since, on Linux.

    Our own child processes count as other work until they have ended.
    """
    start = _processor_seconds()

    def other_load() -> float | None:
        total, working, ours = (b - a for a, b in zip(start, _processor_seconds(), strict=True))
        return round(max(working - ours, 0) / total, 3) if total >= _LEAST_WATCH_SECONDS else None

    return other_load


def describe_machine(gpu: str | None) -> Machine:
    return Machine(_cpu_name(), platform.machine(), cores(), _physical_bytes(), _cache_bytes(), gpu)


def library_versions() -> dict[str, str]:
    versions = {"wdbc-gd": __version__, "python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def source_commit() -> str | None:
    """The commit of the checkout that is running, if it is one."""
    root = Path(__file__).parents[2]
    if not (root / ".git").exists():
        return None
    return _output("git", "-C", str(root), "describe", "--always", "--dirty") or None

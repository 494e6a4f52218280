"""What every kind of case has: contestants, each checked before it is timed."""

import time
import tracemalloc
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from wdbc_kernels import get_backend

from ..machine import resident_bytes
from ..results import REFERENCE_BACKEND, Device, Entry, Measured

Call = Callable[[], Any]


class WrongResultError(RuntimeError):
    """A contestant disagrees with the reference, so its time would mean nothing."""


@dataclass
class Contestant:
    """Something to time, and the entry that its samples go to."""

    entry: Entry
    call: Call | None  # None: the entry has its time already
    finish: Call = lambda: None  # waits for the work that calls have queued
    # For calls of seconds: the time of one that was just made, which spares a call to warm up.
    known_seconds: float = 0.0


@dataclass(frozen=True)
class Field:
    """Who takes part."""

    backends: Sequence[str]
    peers: bool
    threads: int
    guests: Sequence[str] = ()  # users' own passes, each as `module:function`

    @property
    def contenders(self) -> list[str]:
        """The backends without the reference one, unless it is all there is."""
        return [name for name in self.backends if name != REFERENCE_BACKEND] or [*self.backends]

    @property
    def devices(self) -> list[Device]:
        return sorted(set(map(device_of, self.backends)))

    def has_peer(self, module: str) -> bool:
        return self.peers and find_spec(module) is not None


class Case(Protocol):
    def record(self, threads: int) -> Measured:
        """The case's description, with no entries yet."""

    def contestants(self, field: Field) -> list[Contestant]:
        """Build the data and the contestants, and check each one's result."""


def device_of(backend: str) -> Device:
    return "gpu" if get_backend(backend).on_device else "cpu"


def timed(call: Call) -> tuple[Any, float]:
    start = time.perf_counter()
    result = call()
    return result, time.perf_counter() - start


def relative_error(found: Any, expected: Any) -> float:
    difference = np.asarray(found, dtype=np.float64) - expected
    return float(np.linalg.norm(difference) / (np.linalg.norm(expected) or 1))


def checked(name: str, error: float, tolerance: float) -> float:
    if not error <= tolerance:  # NaN fails too
        raise WrongResultError(
            f"{name} is off the reference by {error:.1e}, where {tolerance:.1e} is allowed"
        )
    return error


@contextmanager
def optional_peer(name: str) -> Iterator[None]:
    """Another library's failure costs its own entry, not the run."""
    try:
        yield
    except Exception as error:
        warnings.warn(f"{name} is left out: {type(error).__name__}: {error}", stacklevel=3)


def extra_bytes(call: Call) -> int:
    """The most host memory that a call holds at once.

    tracemalloc misses what LAPACK allocates, and the resident size misses reused pages, so the
    larger of the two counts.
    """
    resident = 0
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")  # restarts Linux's record of the peak
        resident = resident_bytes("VmRSS")
    was_tracing = tracemalloc.is_tracing()
    tracemalloc.start()
    try:
        tracemalloc.reset_peak()
        before, _ = tracemalloc.get_traced_memory()
        call()
        traced = tracemalloc.get_traced_memory()[1] - before
    finally:
        if not was_tracing:
            tracemalloc.stop()
    return max(traced, resident_bytes("VmHWM") - resident if resident else 0)

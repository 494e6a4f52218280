"""Take one sample of a call's time. The gate's workers import this, so it stands alone."""

import gc
import math
import time
from collections.abc import Callable

_CLOCK_TICK = 0.01  # other threads' CPU time is booked this often, at worst
_LONGEST_SPIN = 0.5
_NO_WORK = 1e-4  # if other threads have ever had less time than this, none is spinning


def settle() -> None:
    """Wait until the threads of BLAS and OpenMP, which spin after a call, have gone to sleep."""
    deadline = time.perf_counter() + _LONGEST_SPIN
    while time.perf_counter() < deadline and time.process_time() - time.thread_time() > _NO_WORK:
        used = time.process_time()
        time.sleep(_CLOCK_TICK)
        if time.process_time() - used < _CLOCK_TICK / 4:
            return


class Stopwatch:
    sample_seconds = 0.003  # quicker calls are repeated to fill a sample
    warm_seconds = 0.002
    self_warming_seconds = 0.2  # a call this long loses nothing to a cold start

    def __init__(
        self, call: Callable[[], object], finish: Callable[[], object], known_seconds: float = 0.0
    ) -> None:
        self._call, self._finish, self._call_seconds = call, finish, known_seconds

    @property
    def repeats(self) -> int:
        """Calls in a sample; known after `warm`."""
        return math.ceil(self.sample_seconds / self._call_seconds)

    def _time(self, calls: int) -> float:
        call, collecting = self._call, gc.isenabled()
        gc.disable()
        try:
            start = time.perf_counter()
            for _ in range(calls):
                call()
            self._finish()
            return (time.perf_counter() - start) / calls
        finally:
            if collecting:
                gc.enable()

    def warm(self) -> None:
        """Wake the call's threads, and bring its data back into the caches."""
        end = time.perf_counter() + self.warm_seconds
        while self._call_seconds < self.self_warming_seconds:
            self._call_seconds = self._time(1)
            if time.perf_counter() >= end:
                return

    def sample(self) -> float:
        """Seconds for each call."""
        self.warm()
        self._call_seconds = self._time(self.repeats)
        return self._call_seconds

"""Time contestants in turns, so that a machine's drift falls on all of them alike."""

import gc
import math
import time
from collections.abc import Sequence

from ..results import REFERENCE_BACKEND
from .contest import Contestant

_SAMPLE_SECONDS = 0.003  # quicker calls are repeated to fill a sample
_WARM_SECONDS = 0.002
_SELF_WARMING_SECONDS = 0.2  # a call this long loses nothing to a cold start

# Once a contestant has had this much time for each round asked for, it sits out the rest.
_OUR_SECONDS_A_ROUND = 0.4
_RIVAL_SECONDS_A_ROUND = 0.08
_LONG_SECONDS_A_ROUND = 0.5  # for long calls, of which one sample may have to do
_LEAST_SAMPLES = 3

_CLOCK_TICK = 0.01  # other threads' CPU time is booked this often, at worst
_LONGEST_SPIN = 0.5


def settle() -> None:
    """Wait until the threads of BLAS and OpenMP, which spin after a call, have gone to sleep."""
    deadline = time.perf_counter() + _LONGEST_SPIN
    while time.perf_counter() < deadline:
        used = time.process_time()
        time.sleep(_CLOCK_TICK)
        if time.process_time() - used < _CLOCK_TICK / 4:
            return


class Runner:
    """Takes one contestant's samples."""

    def __init__(self, contestant: Contestant, rounds: int) -> None:
        assert contestant.call
        self.entry, self._call, self._finish = contestant.entry, contestant.call, contestant.finish
        self._is_yardstick = self.entry.role in ("ceiling", "reference")
        ours = self.entry.role == "ours" and self.entry.name != REFERENCE_BACKEND
        allowance = _OUR_SECONDS_A_ROUND if ours else _RIVAL_SECONDS_A_ROUND
        self._least_samples = _LEAST_SAMPLES
        if contestant.known_seconds:
            allowance, self._least_samples = _LONG_SECONDS_A_ROUND, 1
        self._seconds_left = math.inf if self._is_yardstick else rounds * allowance
        self._call_seconds = contestant.known_seconds

    @property
    def repeats(self) -> int:
        """Calls in a sample; known after `warm`."""
        return math.ceil(_SAMPLE_SECONDS / self._call_seconds)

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
        """Wake the contestant's threads, and bring its data back into the caches."""
        end = time.perf_counter() + _WARM_SECONDS
        while self._call_seconds < _SELF_WARMING_SECONDS and time.perf_counter() < end:
            self._call_seconds = self._time(1)

    def take_turn(self) -> None:
        if self._seconds_left <= 0 and len(self.entry.seconds) >= self._least_samples:
            return
        start = time.perf_counter()
        self.warm()
        self._call_seconds = self._time(self.repeats)
        self.entry.seconds.append(self._call_seconds)
        if not self._is_yardstick:
            settle()
        self._seconds_left -= time.perf_counter() - start


def runners(contestants: Sequence[Contestant], rounds: int) -> list[Runner]:
    """In their order in a round. Ours run between the yardsticks that they are divided by."""
    order = ["ceiling", "ours", "reference", "baseline", "peer"]
    ordered = sorted(contestants, key=lambda contestant: order.index(contestant.entry.role))
    return [Runner(contestant, rounds) for contestant in ordered if contestant.call]


def time_in_turns(contestants: Sequence[Contestant], rounds: int) -> None:
    taking_part = runners(contestants, rounds)
    settle()
    for _ in range(rounds):
        for runner in taking_part:
            runner.take_turn()

"""Time contestants in turns, so that a machine's drift falls on all of them alike."""

import math
import time
from collections.abc import Sequence

from ..results import REFERENCE_BACKEND
from .contest import Contestant
from .stopwatch import Stopwatch, settle

# Once a contestant has had this much time for each round asked for, it sits out the rest.
_OUR_SECONDS_A_ROUND = 0.4
_RIVAL_SECONDS_A_ROUND = 0.08
_LONG_SECONDS_A_ROUND = 0.5  # for long calls, of which one sample may have to do
_LEAST_SAMPLES = 3


class Runner:
    """Takes one contestant's samples."""

    def __init__(self, contestant: Contestant, rounds: int) -> None:
        assert contestant.call
        self.entry = contestant.entry
        self.stopwatch = Stopwatch(contestant.call, contestant.finish, contestant.known_seconds)
        self._is_yardstick = self.entry.role in ("ceiling", "reference")
        ours = self.entry.role == "ours" and self.entry.name != REFERENCE_BACKEND
        allowance = _OUR_SECONDS_A_ROUND if ours else _RIVAL_SECONDS_A_ROUND
        self._least_samples = _LEAST_SAMPLES
        if contestant.known_seconds:
            allowance, self._least_samples = _LONG_SECONDS_A_ROUND, 1
        self._seconds_left = math.inf if self._is_yardstick else rounds * allowance

    def take_turn(self) -> None:
        if self._seconds_left <= 0 and len(self.entry.seconds) >= self._least_samples:
            return
        start = time.perf_counter()
        self.entry.seconds.append(self.stopwatch.sample())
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

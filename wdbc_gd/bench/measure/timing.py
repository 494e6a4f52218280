"""Time contestants in turns, so that a machine's drift falls on all of them alike."""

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


def time_in_turns(contestants: Sequence[Contestant], rounds: int) -> None:
    """Ours run between the yardsticks that they are divided by."""
    order = ["ceiling", "ours", "reference", "baseline", "peer"]
    ordered = sorted(contestants, key=lambda each: order.index(each.entry.role))
    watches = [(e, Stopwatch(e.call, e.finish, e.known_seconds)) for e in ordered if e.call]
    spent = [0.0] * len(watches)
    settle()
    for done in range(rounds):
        for at, (each, watch) in enumerate(watches):
            least = 1 if each.known_seconds else _LEAST_SAMPLES
            if done < least or spent[at] < rounds * _allowance(each):
                start = time.perf_counter()
                each.entry.seconds.append(watch.sample())
                if each.entry.role not in ("ceiling", "reference"):
                    settle()
                    spent[at] += time.perf_counter() - start


def _allowance(contestant: Contestant) -> float:
    if contestant.known_seconds:
        return _LONG_SECONDS_A_ROUND
    ours = contestant.entry.role == "ours" and contestant.entry.name != REFERENCE_BACKEND
    return _OUR_SECONDS_A_ROUND if ours else _RIVAL_SECONDS_A_ROUND

"""Under pytest-benchmark, time one call in turns with others."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..measure import yardsticks
from ..measure.contest import Contestant
from ..measure.run import time_in_turns
from ..measure.stopwatch import Stopwatch, settle
from .fixture import PedanticWatch, take_over
from .saved import STEADY_KEY, STEADY_VERSION
from .verdicts import LOOKS, Estimate, sample_until

_ROUNDS = 30
_MARGIN = 0.02  # against the steadiest reference: it leaves room for those up to twice as noisy
_TIMES_MAX_TIME = 10
_SCANNED_ENTRIES = 8_000_000


def time_with_pytest(benchmark: Any, contestants: Sequence[Contestant], rounds: int) -> None:
    """pytest-benchmark records the samples of our first contestant."""
    ours = next(each for each in contestants if each.entry.role == "ours")

    def sample(_: Stopwatch) -> list[float]:
        time_in_turns(contestants, rounds)
        return ours.entry.seconds

    take_over(benchmark, sample)
    benchmark(ours.call)


def _is_sure(seconds: list[float], *references: list[float]) -> bool:
    intervals = (Estimate.of_ratios(seconds, each).interval(LOOKS) for each in references)
    return any(high - low <= 2 * _MARGIN for low, high in intervals)


def sample_steadily(benchmark: Any, watch: Stopwatch) -> list[float]:
    """Time a user's function beside the reference workloads, and record them all for `compare`."""

    def turn() -> float:
        seconds = watch.sample()
        settle()
        return seconds

    workloads = {e.entry.name: e.call for e in yardsticks.references(np.ones(_SCANNED_ENTRIES), 1)}
    workloads["interpreter"] = lambda: {str(n): n for n in range(5000)}  # for time spent in Python
    turns = {name: PedanticWatch(call).sample for name, call in workloads.items() if call}
    allowed = _TIMES_MAX_TIME * benchmark._max_time
    seconds, *others = sample_until(_is_sure, [turn, *turns.values()], _ROUNDS, allowed)
    samples = {"seconds": seconds, "references": dict(zip(turns, others, strict=True))}
    benchmark.extra_info[STEADY_KEY] = {"version": STEADY_VERSION, **samples}
    return seconds

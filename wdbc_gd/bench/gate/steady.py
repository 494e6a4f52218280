"""Under pytest-benchmark, time one contestant in turns with others."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from ..measure import yardsticks
from ..measure.contest import Call, Contestant
from ..measure.stopwatch import settle
from ..measure.timing import runners
from ..results import Entry
from .pytest_files import STEADY_KEY, STEADY_VERSION, Steady

_ROUNDS = 30
_SCANNED_ENTRIES = 8_000_000


def time_with_pytest(benchmark: Any, contestants: Sequence[Contestant], rounds: int) -> Any:
    """pytest-benchmark times our first contestant, and the others take turns between its rounds.

    Returns what the contestant returns.
    """
    timed = next(each for each in contestants if each.entry.role == "ours")
    everyone = runners(contestants, rounds)
    position, ours = next((i, each) for i, each in enumerate(everyone) if each.entry is timed.entry)
    rounds_left = rounds

    def lead_up() -> None:
        for runner in everyone[:position]:
            runner.take_turn()
        ours.stopwatch.warm()

    def follow() -> None:
        nonlocal rounds_left
        rounds_left -= 1
        if rounds_left >= 0:  # pytest-benchmark makes one more call, for its result
            settle()
            for runner in everyone[position + 1 :]:
                runner.take_turn()
        if rounds_left > 0:
            lead_up()

    settle()
    lead_up()
    repeats = ours.stopwatch.repeats
    result = benchmark.pedantic(timed.call, teardown=follow, rounds=rounds, iterations=repeats)
    timed.entry.seconds = list(benchmark.stats.stats.data)
    return result


def time_steadily(benchmark: Any, call: Call) -> Any:
    """Time a user's function beside the reference workloads, and record them all for `compare`."""
    function = Entry("function", "ours")
    references = [*yardsticks.references(np.ones(_SCANNED_ENTRIES), 1), yardsticks.interpreter()]
    result = time_with_pytest(benchmark, [Contestant(function, call), *references], _ROUNDS)
    samples = {each.entry.name: each.entry.seconds for each in references}
    record = Steady(STEADY_VERSION, function.seconds, samples)
    benchmark.extra_info[STEADY_KEY] = msgspec.to_builtins(record)
    return result

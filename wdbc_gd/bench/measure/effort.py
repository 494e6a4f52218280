"""Find the least effort, in iterations or tolerance, with which a contestant reaches a gap."""

import math
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

from numba.core import event

from .contest import Call, timed

_ITERATIONS_RESOLUTION = 1.1

_TOLERANCES = [float(f"{digit}e{-power}") for power in range(13) for digit in (3, 1)]
_LONGEST_JUMP = 4
_NEARLY_AS_LONG = 0.85  # a run that misses in this share of the time leaves little to gain
_SEARCH_SECONDS = 20.0


class Trial(NamedTuple):
    effort: float  # a tolerance, or an int for a count of iterations
    gap: float  # inf if it was interrupted
    seconds: float


def fewest_iterations(attempt: Callable[[int], Trial], gap: float, patience: float) -> Trial:
    """The cheapest attempt that reaches the gap, or else the longest one that does not.

    This grants a peer the perfect stopping rule, which is never slower than its own.
    """
    short, best = Trial(0, math.inf, 0.0), attempt(1)
    while not best.gap <= gap:
        if best.seconds >= patience or best.gap == short.gap:  # out of time, or stuck
            return best
        growth = min(4 if best.seconds < patience / 16 else 2, 1.2 * patience / best.seconds)
        short, best = best, attempt(math.ceil(best.effort * growth))
    while best.effort > max(short.effort + 1, short.effort * _ITERATIONS_RESOLUTION):
        middle = attempt(int(short.effort + best.effort) // 2)
        short, best = (short, middle) if middle.gap <= gap else (middle, best)
    return best


def loosest_tolerance(
    trial: Callable[[float], Trial], start: float, gap: float, patience: float
) -> Trial:
    """The loosest trial among 3, 1, 0.3, 0.1, ... that reaches the gap, or else the last one.

    It gives up when a trial misses in `patience` seconds or more. Once one has reached the gap,
    looser ones are tried only while that is cheap and could save much.
    """
    index, spent = _TOLERANCES.index(start), 0.0
    missed: tuple[int, Trial] | None = None
    reached: tuple[int, Trial] | None = None
    while True:
        latest = trial(_TOLERANCES[index])
        spent += latest.seconds
        # A gap tends to go with the tolerance's square: a decade of it for each step.
        decades = abs(math.log10(max(latest.gap, 1e-16) / gap))
        jump = math.ceil(min(max(decades, 2), _LONGEST_JUMP))
        if latest.gap <= gap:
            reached = index, latest
        else:
            missed = index, latest
        if not reached:
            if latest.seconds >= patience or index == len(_TOLERANCES) - 1:
                return latest
            index = min(index + jump, len(_TOLERANCES) - 1)
        elif spent > _SEARCH_SECONDS or reached[0] == 0:
            return reached[1]
        elif not missed:
            index = max(index - jump, 0)
        elif reached[0] - missed[0] == 1 or (
            missed[1].seconds > max(_NEARLY_AS_LONG * reached[1].seconds, _SEARCH_SECONDS / 20)
        ):
            return reached[1]
        else:
            index = (reached[0] + missed[0]) // 2


class OutOfTime(BaseException):
    """Not an `Exception`, which the interrupted library might catch."""


class _Alarm(event.Listener):
    """Counts down to a signal, but not while numba compiles."""

    def __init__(self, works: bool) -> None:
        self._works, self._left = works, list[float]()

    def set(self, seconds: float) -> float:
        """0 cancels it. Returns the time that the last one had left."""
        return signal.setitimer(signal.ITIMER_REAL, seconds)[0] if self._works else 0.0

    def on_start(self, _: object) -> None:
        self._left.append(self.set(0))

    def on_end(self, _: object) -> None:
        if self._left:  # another thread may have begun compiling before this listened
            self.set(self._left.pop())


def _interrupt(*_: object) -> None:
    raise OutOfTime


def _report_unless_out_of_time(report: Callable[[Any], object], unraisable: Any) -> None:
    """A library's C code cannot be interrupted from its callback, and runs to its end."""
    if unraisable.exc_type is not OutOfTime:
        report(unraisable)


def timed_within(call: Call, limit: float) -> tuple[Any, float, float]:
    """The result, the seconds that it took besides compiling, and those of compiling.

    Past the limit, OutOfTime is raised as soon as Python runs, where the system has alarm signals.
    """
    alarms = hasattr(signal, "SIGALRM") and threading.current_thread() is threading.main_thread()
    alarm, compiling = _Alarm(alarms), list[float]()
    with ExitStack() as stack:
        if alarms:
            before = signal.signal(signal.SIGALRM, _interrupt)
            stack.callback(signal.signal, signal.SIGALRM, before)
            stack.callback(setattr, sys, "unraisablehook", sys.unraisablehook)
            sys.unraisablehook = partial(_report_unless_out_of_time, sys.unraisablehook)
        stack.enter_context(event.install_listener("numba:compiler_lock", alarm))
        stack.enter_context(event.install_timer("numba:compiler_lock", compiling.append))
        stack.callback(alarm.set, 0)
        alarm.set(limit)
        try:
            result, seconds = timed(call)
        except SystemError as error:  # what compiled code makes of an interruption
            if isinstance(error.__cause__, OutOfTime | SystemError):
                raise OutOfTime from None
            raise
    return result, seconds - sum(compiling), sum(compiling)

"""Judge whether our code has slowed down between two runs, on a machine whose speed drifts.

Each time is divided by that of a reference workload from the same round. A case's bottleneck may
be memory, arithmetic or the interpreter, and these drift separately, so there are several
references. A change counts only as far as all those that keep step with the case agree on it.
"""

import math
import re
from itertools import combinations, combinations_with_replacement
from statistics import median
from typing import Literal, NamedTuple

from .results import Entry, Machine, Measured, Results
from .units import threads_text

_STANDARD_ERRORS = 2.0
_SIGMA_PER_PAIR_GAP = 1.0483  # a normal's σ, from the median distance between two samples
_ERROR_OVER_MEAN = 1.05  # the Hodges-Lehmann estimate's standard error, over the mean's
_LEAST_ROUNDS = 3

# A reference is out of step if the ratio to it spreads this many times as widely as the steadiest.
_OUT_OF_STEP = 2.0
_ROUNDS_FOR_A_SPREAD = 8  # fewer may agree by luck
_NEGLIGIBLE_SPREAD = 0.01

Verdict = Literal["regression", "faster", "same", "uncertain"]


class NotComparableError(Exception):
    """The runs can say nothing about a regression."""


class Change(NamedTuple):
    case: str
    entry: str
    old_seconds: float
    new_seconds: float
    change: float  # relative to the references: 0.2 is 20% slower
    margin: float  # of error, from the spread of both runs
    verdict: Verdict
    stopped_short: bool  # it used to reach the solution, and no longer does


class Comparison(NamedTuple):
    changes: list[Change]
    unjudged: list[str]  # in only one of the runs, or without samples of a shared reference

    @property
    def regressed(self) -> bool:
        return any(change.verdict == "regression" for change in self.changes)


class _LogRatio(NamedTuple):
    """Our time over a reference's, or the change in that between two runs."""

    centre: float
    spread: float  # of single rounds
    error: float  # of the centre
    rounds: int

    def since(self, earlier: "_LogRatio") -> "_LogRatio":
        return _LogRatio(
            self.centre - earlier.centre,
            math.hypot(self.spread, earlier.spread),
            math.hypot(self.error, earlier.error),
            min(self.rounds, earlier.rounds),
        )


def _hardware(machine: Machine) -> tuple[str, str, int]:
    without_clock = re.sub(r"@?\s*[\d.]+\s*[GM]Hz", "", machine.cpu)
    return " ".join(without_clock.split()), machine.architecture, machine.cores


def _our_entries(results: Results) -> dict[tuple[str, str], tuple[Measured, Entry]]:
    return {
        (f"{case.name}, {threads_text(case.threads)}", entry.name): (case, entry)
        for case in results.cases
        for entry in case.having("ours")
    }


def _levels(case: Measured, entry: Entry) -> dict[str, _LogRatio]:
    levels = {}
    for other in case.entries:
        logs = [math.log(a / b) for a, b in zip(entry.seconds, other.seconds, strict=False)]
        if other.name in entry.references and len(logs) >= _LEAST_ROUNDS:
            # Hodges-Lehmann: a plain median jumps when the machine switches between two speeds.
            centre = median((a + b) / 2 for a, b in combinations_with_replacement(logs, 2))
            spread = _SIGMA_PER_PAIR_GAP * median(abs(a - b) for a, b in combinations(logs, 2))
            error = _ERROR_OVER_MEAN * spread / math.sqrt(len(logs))
            levels[other.name] = _LogRatio(centre, spread, error, len(logs))
    return levels


def _in_step(shifts: list[_LogRatio]) -> list[_LogRatio]:
    """Without the references whose own drift would hide a change."""
    spreads = [each.spread for each in shifts if each.rounds >= _ROUNDS_FOR_A_SPREAD]
    widest = _OUT_OF_STEP * max(min(spreads, default=math.inf), _NEGLIGIBLE_SPREAD)
    return [each for each in shifts if each.spread <= widest]


def _judge(shifts: list[_LogRatio], tolerance: float) -> tuple[float, float, Verdict]:
    """The change, its margin and the verdict."""
    least = min(shifts, key=lambda each: abs(each.centre))
    agreed = len({each.centre > 0 for each in shifts}) == 1
    verdict: Verdict = "same"
    if agreed and abs(least.centre) > math.log1p(tolerance):
        if any(abs(each.centre) <= _STANDARD_ERRORS * each.error for each in shifts):
            verdict = "uncertain"
        else:
            verdict = "regression" if least.centre > 0 else "faster"
    return math.expm1(least.centre), math.expm1(_STANDARD_ERRORS * least.error), verdict


def compare(old: Results, new: Results, tolerance: float) -> Comparison:
    cards = {old.machine.gpu, new.machine.gpu} - {None}
    if _hardware(old.machine) != _hardware(new.machine) or len(cards) > 1:
        raise NotComparableError(f"the hardware differs: {old.machine}, against {new.machine}")
    before, after = _our_entries(old), _our_entries(new)
    changes, unjudged = [], []
    for key in before | after:
        was, now = (_levels(*run[key]) if key in run else {} for run in (before, after))
        shifts = [now[name].since(level) for name, level in was.items() if name in now]
        if not shifts:
            unjudged.append(": ".join(key))
            continue
        (_, earlier), (_, later) = before[key], after[key]
        change, margin, verdict = _judge(_in_step(shifts), tolerance)
        stopped_short = earlier.reached and not later.reached
        verdict = "regression" if stopped_short else verdict
        changes.append(
            Change(*key, earlier.typical, later.typical, change, margin, verdict, stopped_short)
        )
    if not changes:
        raise NotComparableError(
            "the runs have no case in common that was timed beside a reference workload "
            f"for {_LEAST_ROUNDS} rounds or more"
        )
    return Comparison(changes, unjudged)

"""Judge whether our code has slowed down between two runs, on a machine whose speed drifts.

Each time is divided by that of a reference workload from the same round. A case's bottleneck may
be memory, arithmetic or the interpreter, and these drift separately, so there are several
references. A change counts only as far as all of them agree on it.
"""

import math
import re
from statistics import median
from typing import Literal, NamedTuple

from .figures import threads_text
from .results import Entry, Machine, Measured, Results

_STANDARD_ERRORS = 2.0
_MEDIAN_ERROR_PER_MAD = 1.4826 * 1.2533  # a normal's σ from its MAD; a median's error from σ/√n
_LEAST_ROUNDS = 3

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


def _hardware(machine: Machine) -> tuple[str, str, int]:
    without_clock = re.sub(r"@?\s*[\d.]+\s*[GM]Hz", "", machine.cpu)
    return " ".join(without_clock.split()), machine.architecture, machine.cores


def _our_entries(results: Results) -> dict[tuple[str, str], tuple[Measured, Entry]]:
    return {
        (f"{case.name}, {threads_text(case.threads)}", entry.name): (case, entry)
        for case in results.cases
        for entry in case.having("ours")
    }


def _levels(case: Measured, entry: Entry) -> dict[str, tuple[float, float]]:
    """For each reference, the median log ratio to it, and that median's standard error."""
    levels = {}
    for other in case.entries:
        logs = [math.log(a / b) for a, b in zip(entry.seconds, other.seconds, strict=False)]
        if other.name in entry.references and len(logs) >= _LEAST_ROUNDS:
            middle = median(logs)
            deviation = median(abs(each - middle) for each in logs)
            levels[other.name] = middle, _MEDIAN_ERROR_PER_MAD * deviation / math.sqrt(len(logs))
    return levels


def _judge(shifts: list[tuple[float, float]], tolerance: float) -> tuple[float, float, Verdict]:
    """The change, its margin and the verdict, from each reference's shift and margin."""
    shift, margin = min(shifts, key=lambda each: abs(each[0]))
    agreed = len({each > 0 for each, _ in shifts}) == 1
    verdict: Verdict = "same"
    if agreed and abs(shift) > math.log1p(tolerance):
        if any(abs(each) <= its_margin for each, its_margin in shifts):
            verdict = "uncertain"
        else:
            verdict = "regression" if shift > 0 else "faster"
    return math.expm1(shift), math.expm1(margin), verdict


def compare(old: Results, new: Results, tolerance: float) -> Comparison:
    cards = {old.machine.gpu, new.machine.gpu} - {None}
    if _hardware(old.machine) != _hardware(new.machine) or len(cards) > 1:
        raise NotComparableError(f"the hardware differs: {old.machine}, against {new.machine}")
    before, after = _our_entries(old), _our_entries(new)
    changes, unjudged = [], []
    for key in before | after:
        was, now = (_levels(*run[key]) if key in run else {} for run in (before, after))
        shifts = [
            (now[name][0] - level, _STANDARD_ERRORS * math.hypot(error, now[name][1]))
            for name, (level, error) in was.items()
            if name in now
        ]
        if not shifts:
            unjudged.append(": ".join(key))
            continue
        (_, earlier), (_, later) = before[key], after[key]
        change, margin, verdict = _judge(shifts, tolerance)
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

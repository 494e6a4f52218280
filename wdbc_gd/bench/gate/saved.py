"""Judge whether code has slowed down between two saved runs, on a machine whose speed drifts.

Each time is divided by that of a reference workload from the same round. A case's bottleneck may
be memory, arithmetic or the interpreter, and these drift separately, so there are several
references. A change counts only as far as all those that keep step with the case agree on it.
"""

import json
import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, NamedTuple

import msgspec

from ..results import PYTEST_KEY, Machine, Results, Seconds, converted, load_results
from ..units import busy_text, threads_text
from .verdicts import LEAST_ROUNDS, Comparison, Estimate, NotComparableError, judge, stopped_short

STEADY_KEY, STEADY_VERSION = "steady_benchmark", 1  # in pytest-benchmark's `extra_info`

# A reference is out of step if the ratio to it spreads this many times as widely as the steadiest.
_OUT_OF_STEP = 2.0
_ROUNDS_FOR_A_SPREAD = 8  # fewer may agree by luck
_NEGLIGIBLE_SPREAD = 0.01


class _Stats(msgspec.Struct):
    median: Seconds
    iqr: Annotated[float, msgspec.Meta(ge=0, lt=1e100)]
    rounds: int


class Benchmark(msgspec.Struct):
    """A test of pytest-benchmark. `steady_benchmark` adds samples, of which k is from round k."""

    fullname: str
    stats: _Stats
    seconds: list[Seconds] = []
    references: dict[str, list[Seconds]] = {}


def load_benchmarks(path: str | os.PathLike[str]) -> list[Benchmark]:
    """Of a file that `load_results` accepts: the benchmarks that are not cases of our own."""
    found = []
    for each in json.loads(Path(path).read_bytes()).get("benchmarks", []):
        if PYTEST_KEY not in (extra := each.get("extra_info", {})):
            steady = extra.get(STEADY_KEY)
            record = each | (steady if isinstance(steady, dict) else {"version": STEADY_VERSION})
            found.append(converted(record, Benchmark, path, STEADY_KEY, STEADY_VERSION))
    return found


class _Series(NamedTuple):
    """What one run knows of one piece of code."""

    seconds: float
    levels: dict[str, Estimate]  # its time over each reference's
    raw: Estimate | None = None  # its time alone, where that may stand in
    reached: bool = True


class Run(NamedTuple):
    machine: Machine
    series: dict[tuple[str, str], _Series]
    other_load: float | None

    @classmethod
    def of(cls, results: Results, benchmarks: Sequence[Benchmark] = ()) -> "Run":
        series = {(each.fullname, "pytest"): _of_benchmark(each) for each in benchmarks}
        for case in results.cases:
            for entry in case.having("ours"):
                others = {e.name: e.seconds for e in case.entries if e.name in entry.references}
                found = _Series(entry.typical, _levels(entry.seconds, others), None, entry.reached)
                series[f"{case.name}, {threads_text(case.threads)}", entry.name] = found
        return cls(results.machine, series, results.other_load)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Run":
        return cls.of(load_results(path), load_benchmarks(path))


def _levels(seconds: list[float], references: Mapping[str, list[float]]) -> dict[str, Estimate]:
    return {
        name: Estimate.of_ratios(seconds, others)
        for name, others in references.items()
        if min(len(seconds), len(others)) >= LEAST_ROUNDS
    }


def _of_benchmark(benchmark: Benchmark) -> _Series:
    stats, raw = benchmark.stats, None
    if stats.rounds >= LEAST_ROUNDS:
        raw = Estimate.of_quartiles(stats.median, stats.iqr, stats.rounds)
    return _Series(stats.median, _levels(benchmark.seconds, benchmark.references), raw)


def _in_step(shifts: list[Estimate]) -> list[Estimate]:
    """Without the references whose own drift would hide a change."""
    spreads = [each.spread for each in shifts if each.rounds >= _ROUNDS_FOR_A_SPREAD]
    widest = _OUT_OF_STEP * max(min(spreads, default=math.inf), _NEGLIGIBLE_SPREAD)
    return [each for each in shifts if each.spread <= widest]


def compare(old: Run, new: Run, tolerance: float) -> Comparison:
    if not old.machine.is_like(new.machine):
        raise NotComparableError(f"the hardware differs: {old.machine}, against {new.machine}")
    pairs = {key: (was, new.series[key]) for key, was in old.series.items() if key in new.series}
    changes = {}
    for key, (was, now) in pairs.items():
        shifts = [
            now.levels[name].since(then) for name, then in was.levels.items() if name in now.levels
        ]
        shifts = _in_step(shifts)
        found = judge(shifts, tolerance, len(pairs)) if shifts else None
        if was.raw and now.raw and (not found or found.verdict == "uncertain"):
            shift = now.raw.since(was.raw)
            raw = judge([shift], tolerance, len(pairs))
            # A reference whose interval excludes the raw change has seen the machine change.
            bounds = [each.interval(len(pairs)) for each in shifts]
            unexplained = all(low <= shift.centre <= high for low, high in bounds)
            if not found or raw.verdict == "same" or (unexplained and raw.margin < found.margin):
                found = raw._replace(weak=True)
        if found:
            changes[key] = found.of(key, was.seconds, now.seconds)
        if was.reached and not now.reached:
            changes[key] = stopped_short(key, was.seconds, now.seconds)
    if not changes:
        raise NotComparableError(
            f"the runs have no case in common that was timed for {LEAST_ROUNDS} rounds or more"
        )
    notes = []
    if not all(change.weak for change in changes.values()):
        notes.append("change: in time, relative to reference workloads timed in turns with it.")
    if any(change.weak for change in changes.values()):
        notes.append(
            "raw times: weaker evidence, as a change in the machine's speed looks like one in the "
            "code. The fixture steady_benchmark cancels that."
        )
    notes += [
        f"The machine was busy during the {name} run."
        for name, run in (("old", old), ("new", new))
        if busy_text(run.other_load)
    ]
    unjudged = [": ".join(key) for key in old.series | new.series if key not in changes]
    return Comparison(list(changes.values()), unjudged, notes)

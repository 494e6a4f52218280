"""Several results side by side: hardware against hardware, or one machine's history."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from itertools import pairwise

from ..gate.saved import Run, compare
from ..gate.verdicts import WORDS, Change, NotComparableError
from ..results import Measured, Results
from ..units import time_text, times_text
from .figures import Standing
from .tables import TextTable

Runs = Mapping[str, Results]

_LEAST_HISTORY = 3
_STEP_TOLERANCE = 0.1


def is_history(runs: Runs) -> bool:
    first, *others = (run.machine for run in runs.values())
    return len(runs) >= _LEAST_HISTORY and all(map(first.is_like, others))


def _counterpart_name(case: Measured, run: Results) -> str:
    """The size that is past the caches differs between machines, so its rows are left out."""
    surplus = case.x_bytes - run.machine.past_cache_bytes
    if case.kind == "pass" and 0 <= surplus < case.x_bytes / case.rows:
        return f"pass {case.loss} {case.dtype} {case.layout} {case.columns} wide, past the caches"
    return case.name


def _best(run: Results) -> dict[str, Standing]:
    """For each case, our fastest entry that reached the solution, of any backend and threads."""
    ours = [Standing(case, entry) for case in run.cases for entry in case.having("ours")]
    slowest_first = sorted(ours, key=lambda each: -each.entry.typical)
    best = {each.case.name: each for each in slowest_first if each.entry.reached}
    return {case.name: best[case.name] for case in run.cases if case.name in best}


def _ratios_table(runs: Runs) -> TextTable:
    """How many times as fast each run is as the first, case by case."""
    (first_label, first), *others = runs.items()
    rows = []
    for label, run in others:
        best = _best(run)
        best |= {_counterpart_name(each.case, run): each for each in best.values()}
        for name, base in _best(first).items():
            shown = name if name in best else _counterpart_name(base.case, first)
            if each := best.get(shown):
                speed, limits = each.rate / base.rate, (each.ceiling_rate, base.ceiling_rate)
                memory = limits[0] / limits[1] if limits[0] and limits[1] else None
                split = [times_text(memory), times_text(speed / memory)] if memory else ["", ""]
                entries = f"{each.entry.name} against {base.entry.name}"
                rows.append([shown, label, entries, times_text(speed), *split])
    headings = ["case", "run", "backends", "speed", "from memory", "the rest"]
    notes = [
        "speed = from memory × the rest. from memory: the ratio of the plain reads of X.",
        "the rest: the ratio of the shares of that limit. Fits and descent have no such limit.",
    ]
    return TextTable(f"Times as fast as {first_label}", headings, rows, 3, notes)


def in_order(runs: Runs) -> dict[str, Run]:
    return {label: Run.of(runs[label]) for label in sorted(runs, key=lambda k: runs[k].created)}


def steps(runs: Runs) -> dict[str, list[Change]]:
    """For each run of a history, the clear changes since the one before."""
    found = defaultdict(list)
    for (_, old), (label, new) in pairwise(in_order(runs).items()):
        with suppress(NotComparableError):
            changes = compare(old, new, _STEP_TOLERANCE).changes
            found[label] = [c for c in changes if c.verdict in ("regression", "faster")]
    return found


def tables_across(runs: Runs) -> list[TextTable]:
    if is_history(runs):
        rows = [
            [
                *(label, runs[label].commit or "", each.case, each.entry, WORDS[each.verdict]),
                *(time_text(each.old_seconds), time_text(each.new_seconds), f"{each.change:+.1%}"),
            ]
            for label, changes in steps(runs).items()
            for each in changes
        ]
        headings = ["run", "commit", "case", "entry", "verdict", "before", "after", "change"]
        note = "A step is a change that compare calls slower or faster than in the run before."
        return [TextTable(f"History of {len(runs)} runs: steps", headings, rows, 5, [note])]
    return [table] if (table := _ratios_table(runs)).rows else []

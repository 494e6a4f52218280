"""Old against new, in turns: the machine's drift falls on both, so no reference is needed."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from statistics import median

from ..machine import watch_load
from ..results import is_busy
from ..units import busy_text
from .sides import Side, WorkerError
from .verdicts import (
    LOOKS,
    Change,
    Comparison,
    Estimate,
    Judgement,
    NotComparableError,
    Turn,
    judge,
    sample_until,
    stopped_short,
)

_PAIRS = 3  # of processes, at most: two must agree on a change
_SECONDS_A_ROUND = 0.1  # of a case's own time: in 15 rounds, it may take one and a half times that


def duel(
    key: tuple[str, str],
    turns: list[Turn],
    rounds: int,
    seconds: float,
    tolerance: float,
    entries: int,
) -> Change:
    """Add rounds until the verdict is clear. Every look is a chance to err, and is allowed for."""

    def judged(old: list[float], new: list[float]) -> Judgement:
        return judge([Estimate.of_ratios(new, old)], tolerance, entries * LOOKS)

    old, new = sample_until(lambda *s: judged(*s).verdict != "uncertain", turns, rounds, seconds)
    return Change(*key, median(old), median(new), **judged(old, new)._asdict())


def _agreed(tries: list[Change]) -> Change | None:
    """Where a process's code and data happen to lie can favour it in every round alike."""
    last = tries[-1]
    if len(tries) == 1:
        changed = last.verdict != "same" and not last.low <= 0 <= last.high
        return None if changed and not last.stopped_short else last
    if last.verdict != "uncertain" and last.verdict in [each.verdict for each in tries[:-1]]:
        return last
    if len(tries) < _PAIRS:
        return None
    low, high = min(each.low for each in tries), max(each.high for each in tries)
    margin = ((1 + high) / (1 + low)) ** 0.5 - 1
    return last._replace(low=low, high=high, margin=margin, verdict="uncertain")


def play(
    start: Callable[[], AbstractContextManager[list[Side]]],
    rounds: int,
    tolerance: float,
    starting: Callable[[str], None] = lambda name: None,
) -> Comparison:
    """`start` gives the old side and the new one, in new processes."""
    tries: dict[tuple[str, str], list[Change]] = defaultdict(list)
    left_out: dict[str, str] = {}
    failed: dict[str, str] = {}

    def meet(old: Side, new: Side, name: str) -> Iterator[Change]:
        with new.opened(name) as (now, seconds), old.opened(name) as (was, _):
            if not was or not now:
                left_out[name] = "skipped, or it timed nothing" if name in old.cases else "new"
                return
            for entry in was | now:
                key = name, entry
                if entry not in was or entry not in now:
                    left_out[": ".join(key)] = "new" if entry in now else "gone"
                elif was[entry] and not now[entry]:
                    yield stopped_short(key, old.turn(entry), new.turn(entry))
                elif key not in tries or not _agreed(tries[key]):
                    turns: list[Turn] = [partial(side.turn, entry) for side in (old, new)]
                    shares = len(cases) * len(now)  # each case has an equal part of the risk
                    allowed = seconds * rounds * _SECONDS_A_ROUND
                    yield duel(key, turns, rounds, allowed, tolerance, shares)

    other_load, doubted = watch_load(), []
    for pair in range(_PAIRS):
        with start() as (old, new):
            if not pair:
                notes, doubted = [f"old: {old.about}. new: {new.about}."], new.cases
                cases = [name for name in new.cases if name in old.cases]
                left_out |= {name: "gone" for name in old.cases if name not in new.cases}
                left_out |= {name: f"old side: {why}" for name, why in old.broken.items()}
                failed |= new.broken
            for name in doubted:
                if not pair:
                    starting(name)
                try:
                    for change in list(meet(old, new, name)):
                        tries[change[:2]].append(change)
                except WorkerError as error:
                    if error.side is new:
                        failed[name] = str(error)
                    else:
                        left_out[name] = f"old side: {error}"
        unsure = {case for (case, _), each in tries.items() if not _agreed(each)}
        doubted = [name for name in cases if name in unsure - {*failed, *left_out}]
        if not doubted:
            break

    changes = list(filter(None, map(_agreed, tries.values())))
    unjudged = [f"{name} ({why})" for name, why in left_out.items()]
    if not changes and not failed:
        raise NotComparableError(
            f"no case ran on both sides: {'; '.join(unjudged) or 'none found'}"
        )
    if is_busy(load := other_load()):
        notes.append(busy_text(load))
    notes += [f"Failed on the new side: {name} ({why})" for name, why in failed.items()]
    return Comparison(changes, unjudged, notes, list(failed))

"""Old against new, in turns: the machine's drift falls on both, so no reference is needed."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial

from ..machine import watch_load
from ..units import busy_text
from .sides import Side, WorkerError
from .verdicts import Change, Comparison, NotComparableError, PairedTimes, stopped_short

_SHARE_A_ROUND = 2 / 15  # of a case's own time: in the usual 15 rounds, it may take twice that


def play(
    start: Callable[[], AbstractContextManager[list[Side]]],
    rounds: int,
    tolerance: float,
    starting: Callable[[str], None] = lambda name: None,
) -> Comparison:
    """`start` gives the old side and the new one, in new processes."""
    times: dict[tuple[str, str], PairedTimes] = {}
    changes: dict[tuple[str, str], Change | None] = {}  # None: to be measured again
    other_load = watch_load()

    def meet(old: Side, new: Side, name: str) -> dict[tuple[str, str], Change | None]:
        found: dict[tuple[str, str], Change | None] = {}
        with new.opened(name) as (now, seconds), old.opened(name) as (was, _):
            if not was or not now:
                left_out[name] = "skipped, or it timed nothing" if name in old.cases else "new"
                return found
            for entry in was | now:
                key, turns = (name, entry), [partial(side.turn, entry) for side in (old, new)]
                if entry not in was or entry not in now:
                    left_out[": ".join(key)] = "new" if entry in now else "gone"
                elif was[entry] and not now[entry]:
                    found[key] = stopped_short(key, *(turn() for turn in turns))
                elif not changes.get(key):
                    shares = len(new.cases) * len(now)  # each case has an equal part of the risk
                    so_far = times.setdefault(key, PairedTimes(key, tolerance, shares))
                    found[key] = so_far.add(turns, rounds, seconds * rounds * _SHARE_A_ROUND)
        return found

    def meet_or_name(old: Side, new: Side, name: str) -> None:
        try:
            changes.update(meet(old, new, name))
        except WorkerError as error:
            (failed if error.side is new else left_out)[name] = str(error)

    with start() as (old, new):
        notes, failed = [f"old: {old.about}. new: {new.about}."], dict(new.broken)
        left_out = {name: "gone" for name in old.cases if name not in new.cases} | old.broken
        for name in new.cases:
            starting(name)
            meet_or_name(old, new, name)
    while doubted := {key[0] for key in changes if not changes[key]} - {*failed, *left_out}:
        with start() as (old, new):
            for name in sorted(doubted):
                meet_or_name(old, new, name)

    unjudged = [f"{name} ({why})" for name, why in left_out.items()]
    if not any(changes.values()) and not failed:
        raise NotComparableError(
            f"no case ran on both sides: {'; '.join(unjudged) or 'none found'}"
        )
    notes += filter(None, [busy_text(other_load())])
    notes += [f"Failed: {name} ({why})" for name, why in failed.items()]
    return Comparison(list(filter(None, changes.values())), unjudged, notes, list(failed))

"""Old against new, in turns: the machine's drift falls on both, so no reference is needed."""

from collections.abc import Callable, Sequence
from functools import partial
from statistics import median

from ..machine import watch_load
from ..measure.contest import WrongResultError
from ..results import Measured, is_busy
from ..units import busy_text, threads_text
from .installation import Installation, WorkerError, both_sides
from .verdicts import Change, Comparison, Estimate, NotComparableError, judge, stopped_short

_LOOKS = 4  # at an unclear entry, each after twice the rounds of the last
_LEAST_ROUNDS = 5
_ENTRY_SECONDS = 20.0  # of samples, after which no rounds are added

Turn = Callable[[], float]


def duel(
    key: tuple[str, str], old: Turn, new: Turn, rounds: int, tolerance: float, entries: int
) -> Change:
    """Add rounds until the verdict is clear. Every look is a chance to err, and is allowed for."""
    before: list[float] = []
    after: list[float] = []

    def out_of_time() -> bool:
        return len(after) >= _LEAST_ROUNDS and sum(before) + sum(after) > _ENTRY_SECONDS

    for look in range(_LOOKS):
        while len(after) < max(rounds, _LEAST_ROUNDS) << look and not out_of_time():
            turns = [(before, old), (after, new)]
            for samples, turn in turns[:: 1 if len(after) % 2 else -1]:  # neither is always first
                samples.append(turn())
        found = judge([Estimate.of_ratios(after, before)], tolerance, entries * _LOOKS)
        if found.verdict != "uncertain":
            break
    return Change(*key, median(before), median(after), **found._asdict())


class Match:
    """The cases, and the rules by which two installations meet on them."""

    def __init__(
        self, cases: Sequence[Measured], backends: Sequence[str], rounds: int, tolerance: float
    ) -> None:
        self._cases = {f"{case.name}, {threads_text(case.threads)}": case for case in cases}
        self._backends, self._rounds, self._tolerance = backends, rounds, tolerance
        self._unjudged: list[str] = []

    def _meet(
        self, old: Installation, new: Installation, name: str, only: Sequence[str] = ()
    ) -> list[Change]:
        try:
            now = new.open(self._cases[name], self._backends)
        except WorkerError as error:
            if error.kind == WrongResultError.__name__:
                raise WrongResultError(str(error)) from None
            raise
        try:
            was = old.open(self._cases[name], self._backends)
        except WorkerError as error:
            self._unjudged.append(f"{name} (the other installation: {error})")
            new.close()
            return []
        changes = []
        for entry in only or was | now:
            key = name, entry
            if entry not in was or entry not in now:
                self._unjudged.append(": ".join(key))
            elif was[entry] and not now[entry]:
                changes.append(stopped_short(key, old.turn(entry), new.turn(entry)))
            else:
                turns = partial(old.turn, entry), partial(new.turn, entry)
                shares = len(self._cases) * len(now)  # each case has an equal part of the risk
                changes.append(duel(key, *turns, self._rounds, self._tolerance, shares))
        old.close()
        new.close()
        return changes

    def play(self, python: str, starting: Callable[[str], None]) -> Comparison:
        changes: dict[tuple[str, str], Change] = {}
        other_load = watch_load()
        with both_sides(python) as (old, new):
            note = f"old: {old}. new: {new}."
            for name in self._cases:
                starting(name)
                changes |= {each[:2]: each for each in self._meet(old, new, name)}
        if not changes:
            raise NotComparableError(f"no case ran on both sides: {'; '.join(self._unjudged)}")

        # Where a process's code and data happen to lie can favour it in every round alike.
        doubted: dict[str, list[str]] = {}
        for each in changes.values():
            if each.verdict in ("regression", "faster") and not each.stopped_short:
                doubted.setdefault(each.case, []).append(each.entry)
        if doubted:
            with both_sides(python) as (old, new):
                for name, entries in doubted.items():
                    for again in self._meet(old, new, name, entries):
                        changes[again[:2]] = _confirmed(changes[again[:2]], again)
        load = other_load()
        notes = [note, busy_text(load)] if is_busy(load) else [note]
        return Comparison(list(changes.values()), self._unjudged, notes)


def _confirmed(first: Change, second: Change) -> Change:
    """Two pairs of processes that disagree have measured nothing for sure."""
    if first.verdict == second.verdict:
        return second
    low, high = min(first.low, second.low), max(first.high, second.high)
    margin = ((1 + high) / (1 + low)) ** 0.5 - 1
    return second._replace(low=low, high=high, margin=margin, verdict="uncertain")

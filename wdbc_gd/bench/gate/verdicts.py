"""The gate's statistics: how many rounds to take, the interval of a change, and its verdict."""

import math
from collections.abc import Callable, Sequence
from statistics import median
from time import perf_counter
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import stdtrit

CONFIDENCE = 0.95  # that all the intervals of a comparison hold together
LEAST_ROUNDS = 3
LOOKS = 6  # at an unclear result, each after twice the rounds of the last
_LEAST_TAKEN = 5
_PAIRS = 3  # of processes, at most

_TRIMMED = 0.2  # at each end: an interruption spoils a few rounds, by any amount
_NORMAL_WINSORISED_SPREAD = 0.642  # the σ of a normal that is clipped at that share
_QUARTILES_APART = 1.349  # in a normal's σ
_MEDIAN_ERROR = 1.253  # over the mean's
_INDEPENDENT_ROUNDS = 10  # rounds taken back to back share the machine's state, however many

Turn = Callable[[], float]  # takes one sample

Verdict = Literal["regression", "faster", "same", "uncertain"]  # as the JSON has them
WORDS = {"regression": "slower", "uncertain": "too noisy", "faster": "faster", "same": "same"}


class NotComparableError(Exception):
    """The runs can say nothing about a regression."""


def sample_until(
    is_sure: Callable[..., bool], turns: Sequence[Turn], rounds: int, seconds: float
) -> list[list[float]]:
    """Everyone's samples, taken in turns until `is_sure` of them or out of time."""
    samples: list[list[float]] = [[] for _ in turns]
    order, end = list(zip(samples, turns, strict=True)), perf_counter() + seconds
    for look in range(LOOKS):
        while len(samples[0]) < max(rounds, _LEAST_TAKEN) << look:
            if len(samples[0]) >= _LEAST_TAKEN and perf_counter() > end:
                return samples
            order.reverse()  # nobody is always first
            for taken, turn in order:
                taken.append(turn())
        if is_sure(*samples):
            break
    return samples


class Estimate(NamedTuple):
    """The logarithm of a ratio of times."""

    centre: float
    error: float  # the standard error of the centre
    freedom: float  # its degrees of freedom
    spread: float  # of single rounds
    rounds: int

    @classmethod
    def of_ratios(cls, times: Sequence[float], others: Sequence[float]) -> "Estimate":
        """Yuen's trimmed mean, over the rounds in which both were timed."""
        rounds = min(len(times), len(others))
        logs = np.sort(np.log(np.divide(times[:rounds], others[:rounds])))
        cut = int(_TRIMMED * rounds)
        kept = logs[cut : rounds - cut]
        clipped = np.clip(logs, kept[0], kept[-1])
        error = math.sqrt(clipped.var() * rounds / (len(kept) * (len(kept) - 1)))
        spread = float(clipped.std(ddof=1)) / _NORMAL_WINSORISED_SPREAD
        return cls(float(kept.mean()), error, len(kept) - 1, spread, rounds)

    @classmethod
    def of_quartiles(cls, median: float, iqr: float, rounds: int) -> "Estimate":
        """A time alone, with nothing to divide it by."""
        spread, rounds = iqr / median / _QUARTILES_APART, min(rounds, _INDEPENDENT_ROUNDS)
        error = _MEDIAN_ERROR * spread / math.sqrt(rounds)
        return cls(math.log(median), error, rounds - 1, spread, rounds)

    def since(self, earlier: "Estimate") -> "Estimate":
        """The change between two runs, with Welch's degrees of freedom."""
        error = math.hypot(self.error, earlier.error)
        parts = sum((each.error / (error or 1)) ** 4 / each.freedom for each in (self, earlier))
        return Estimate(
            self.centre - earlier.centre,
            error,
            1 / parts if parts else self.freedom,
            math.hypot(self.spread, earlier.spread),
            min(self.rounds, earlier.rounds),
        )

    def interval(self, intervals: int) -> tuple[float, float]:
        """Bonferroni's: wide enough for this many to hold together."""
        margin = -float(stdtrit(self.freedom, (1 - CONFIDENCE) / 2 / intervals)) * self.error
        return self.centre - margin, self.centre + margin


class Change(NamedTuple):
    """In shares of the old time: 0.2 is 20% slower."""

    change: float
    margin: float  # half the interval's width
    low: float
    high: float
    verdict: Verdict
    case: str = ""
    entry: str = ""
    old_seconds: float = 0.0
    new_seconds: float = 0.0
    stopped_short: bool = False  # it used to reach the solution, and no longer does
    weak: bool = False  # from raw times, with nothing to cancel the machine's drift

    def of(self, key: tuple[str, str], old: float, new: float) -> "Change":
        return self._replace(case=key[0], entry=key[1], old_seconds=old, new_seconds=new)


def judge(estimates: Sequence[Estimate], tolerance: float, intervals: int) -> Change:
    """Several estimates are one change seen against several references, and all must see it."""
    limit = math.log1p(tolerance)
    least = min(estimates, key=lambda each: abs(each.centre))
    low, high = least.interval(intervals)
    verdict: Verdict = "same"
    if not -limit <= low <= high <= limit:
        lows, highs = zip(*(each.interval(intervals) for each in estimates), strict=True)
        low, high, verdict = min(lows), max(highs), "uncertain"
        if abs(least.centre) > limit and (low > 0 or high < 0):
            verdict = "regression" if low > 0 else "faster"
    logs = (least.centre, (high - low) / 2, low, high)
    change, margin, low, high = (math.expm1(min(each, 700)) for each in logs)  # below overflow
    return Change(change, margin, low, high, verdict)


class Comparison(NamedTuple):
    changes: list[Change]
    unjudged: list[str]  # without a counterpart, or with too few rounds
    notes: list[str]
    failed: Sequence[str] = ()  # on the new side

    def count(self, verdict: str) -> int:
        return sum(change.verdict == verdict for change in self.changes)


def stopped_short(key: tuple[str, str], old_seconds: float, new_seconds: float) -> Change:
    """A fit that no longer reaches its solution has regressed, by no measurable amount."""
    change = new_seconds / old_seconds - 1
    return Change(change, 0, change, change, "regression", *key, old_seconds, new_seconds, True)


class PairedTimes:
    """One entry's old and new times, from one pair of processes after another.

    Where a process's code and data happen to lie can favour it in every round alike. So a change
    counts only if it is beyond the tolerance in two pairs, as well as clear in all rounds together.
    """

    def __init__(self, key: tuple[str, str], tolerance: float, entries: int) -> None:
        self._key, self._tolerance = key, tolerance
        self._intervals = entries * LOOKS  # every look is a chance to err
        self._old: list[float] = []
        self._new: list[float] = []
        self._pairs: list[Change] = []

    def _judged(self, old: list[float], new: list[float]) -> Change:
        return judge([Estimate.of_ratios(new, old)], self._tolerance, self._intervals)

    def add(self, turns: Sequence[Turn], rounds: int, seconds: float) -> Change | None:
        """Take the rounds of one more pair. None asks for another."""
        old, new = sample_until(
            lambda *taken: self._judged(*taken).verdict != "uncertain", turns, rounds, seconds
        )
        self._old, self._new = self._old + old, self._new + new
        self._pairs.append(last := self._judged(old, new))
        found, limit = self._judged(self._old, self._new), math.log1p(self._tolerance)
        changes = [each.change for each in self._pairs]
        beyond = sum(math.copysign(1, found.change) * math.log1p(e) > limit for e in changes)
        if last.verdict == "same" and [each.verdict for each in self._pairs].count("same") > 1:
            found = last
        elif found.verdict != "same" and (found.verdict == "uncertain" or beyond < 2):
            if len(changes) < _PAIRS and (beyond or not found.low <= 0 <= found.high):
                return None
            low, high = min(found.low, *changes), max(found.high, *changes)
            margin = math.sqrt((1 + high) / (1 + low)) - 1
            found = Change(found.change, margin, low, high, "uncertain")
        return found.of(self._key, median(self._old), median(self._new))

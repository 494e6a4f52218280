"""The figures that follow from raw samples."""

from collections.abc import Iterable, Iterator
from statistics import median, quantiles
from typing import NamedTuple

from ..results import Entry, Measured, Results
from ..units import times_text

_ABOVE_CEILING = 1.05  # less than this is within the noise of the ceiling itself


def ratio(slower: Entry, faster: Entry) -> float:
    """The median ratio of times taken in the same round, which drift cannot bias."""
    return median(a / b for a, b in zip(slower.seconds, faster.seconds, strict=False))


def ratio_text(entry: Entry, other: Entry | None) -> str:
    """Its time over the other's. One that stopped short needs more, which makes this a bound."""
    if not other or not (entry.reached or other.reached):
        return ""
    bound = "> " * (not entry.reached) + "< " * (not other.reached)
    return bound + times_text(ratio(entry, other))


def spread(entry: Entry) -> float | None:
    """Half the interquartile range, as a share of the median."""
    if len(entry.seconds) < 2:
        return None
    low, middle, high = quantiles(entry.seconds, method="inclusive")
    return (high - low) / 2 / middle


def fastest(entries: Iterable[Entry]) -> Entry | None:
    """Of those that reached the solution, if any did."""
    return min(entries, key=lambda entry: (not entry.reached, entry.typical), default=None)


class Standing(NamedTuple):
    """One of our entries beside the best of each other role on the same device."""

    case: Measured
    entry: Entry

    @property
    def ceiling(self) -> Entry | None:
        return fastest(self.case.having("ceiling", device=self.entry.device))

    @property
    def rivals(self) -> list[Entry]:
        return self.case.having("baseline", "peer", device=self.entry.device)

    @property
    def rate(self) -> float:
        """GB/s of X and y."""
        return (self.case.x_bytes + self.case.y_bytes) / self.entry.typical / 1e9

    @property
    def ceiling_rate(self) -> float | None:
        return self.case.x_bytes / self.ceiling.typical / 1e9 if self.ceiling else None

    @property
    def share_of_x(self) -> float | None:
        """The time to read X over the time of the pass."""
        return ratio(self.ceiling, self.entry) if self.ceiling else None

    @property
    def share(self) -> float | None:
        """The share of the ceiling, counting the bytes of y too."""
        return self.share_of_x and self.share_of_x * (1 + self.case.y_bytes / self.case.x_bytes)

    @property
    def above_ceiling(self) -> bool:
        return (self.share or 0) > _ABOVE_CEILING

    @property
    def speed_up(self) -> float | None:
        baseline = fastest(self.case.having("baseline", device=self.entry.device))
        return ratio(baseline, self.entry) if baseline else None


def standings(results: Results, *kinds: str) -> Iterator[Standing]:
    cases = (case for case in results.cases if case.kind in kinds)
    return (Standing(case, entry) for case in cases for entry in case.having("ours"))

"""The figures that follow from raw samples."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from statistics import median, quantiles
from typing import NamedTuple, get_args

from ..results import Device, Entry, Measured, Results
from ..units import size_text, threads_text

_ABOVE_CEILING = 1.05  # less than this is within the noise of the ceiling itself


def ratio(slower: Entry, faster: Entry) -> float:
    """The median ratio of times taken in the same round, which drift cannot bias."""
    return median(a / b for a, b in zip(slower.seconds, faster.seconds, strict=False))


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
    def family(self) -> str:
        """What passes share that differ only in their rows."""
        case = self.case
        described = f"{case.loss}, {case.dtype}, {case.layout} order, {case.columns:,} features"
        return f"{described}, {threads_text(case.threads)}"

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


class Crossover(NamedTuple):
    """Passes that differ only in their rows, on both devices."""

    family: str
    points: list[tuple[int, float, float, float]]  # X's bytes; CPU, GPU, and GPU with its upload

    def __str__(self) -> str:
        behind = max((size for size, cpu, gpu, _ in self.points if gpu >= cpu), default=0)
        ahead = [size for size, *_ in self.points if size > behind]
        if not ahead:
            return f"{self.family}: the CPU is ahead at {size_text(behind)}."
        size, cpu, gpu, uploaded = self.points[-1]
        passes = math.ceil((uploaded - gpu) / (cpu - gpu))
        return (
            f"{self.family}: the GPU is ahead from {size_text(ahead[0])}. "
            f"Passes that repay the upload at {size_text(size)}: {passes}."
        )


def crossovers(results: Results) -> list[Crossover]:
    families = defaultdict(list)
    for case in results.cases:
        cpu, gpu = (fastest(case.having("ours", device=device)) for device in get_args(Device))
        if case.kind == "pass" and cpu and gpu:
            uploaded = gpu.typical + (gpu.setup_seconds or 0)
            point = (case.x_bytes, cpu.typical, gpu.typical, uploaded)
            families[Standing(case, cpu).family].append(point)
    return [Crossover(family, sorted(points)) for family, points in families.items()]

"""Every case, defined once for the command and for pytest-benchmark."""

import math
import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from wdbc_kernels.losses import LOSSES

from .. import problems
from ..machine import describe_machine
from ..measure.contest import Case
from . import real
from .cliffs import SWEEPS
from .descent import DescentCase
from .fits import fit_case
from .passes import PassCase
from .race import Race

DEFAULT_SUITES = ("pass", "descent", "solve")

_DTYPES = ("float64", "float32")
_LAYOUTS = ("C", "F")
_UNITS = {"kb": 10**3, "mb": 10**6, "gb": 10**9}
_WIDTHS = (30, 256, 4096)
_SWEPT_WIDTHS = (1, 2, 8, 30, 100, 1000, 10_000, 100_000)
_LADDER = ("300x30", "3000x30", "30000x30", "300000x30")
_QUICK_SHAPES = ("300x30", "30000x30", "256MBx30")
_LAB_ENTRIES = 300 * 30


def parse_shape(text: str, dtype: str) -> tuple[int, int]:
    """Rows and columns from `1000x30`, or from a size in place of the rows: `240MBx30`."""
    found = re.fullmatch(r"(\d{1,18})([kmg]b)?[x×](\d{1,18})", re.sub("[_, ]", "", text.lower()))
    if not found or not int(found[1]) or not int(found[3]):
        raise ValueError(
            f"a shape is ROWSxCOLUMNS or SIZExCOLUMNS, like 1000x30 or 240MBx30, not {text!r}"
        )
    count, columns = int(found[1]), int(found[3])
    if found[2]:
        count = math.ceil(count * _UNITS[found[2]] / (columns * np.dtype(dtype).itemsize))
    return count, columns


def _past_the_caches() -> list[str]:
    megabytes = describe_machine(None).past_cache_bytes // 10**6
    return [f"{megabytes}MBx{width}" for width in _WIDTHS]


def _sweep() -> list[str]:
    """Narrow to wide, each at the lab's size, at 100 times that, and at 1,000 times."""
    sizes = [times * _LAB_ENTRIES for times in (1, 100, 1000)]
    return [f"{math.ceil(size / width)}x{width}" for width in _SWEPT_WIDTHS for size in sizes]


def _known(kind: str, chosen: Sequence[str], choices: Sequence[str]) -> None:
    for each in chosen:
        if each not in choices:
            raise ValueError(f"unknown {kind} {each!r}: choose from {', '.join(choices)}")


@dataclass(frozen=True)
class Selection:
    """Losses, dtypes, layouts and shapes, where given, replace those of the suites of passes."""

    suites: Sequence[str] = ()
    losses: Sequence[str] = ()
    dtypes: Sequence[str] = ()
    layouts: Sequence[str] = ()
    shapes: Sequence[str] = ()
    matches: Sequence[str] = ()  # parts of names; a case needs one of them

    def passes(self, shapes: Sequence[str], losses: Sequence[str] = ("squared",)) -> list[Case]:
        chosen_losses = list(LOSSES) if "all" in self.losses else self.losses or losses
        # The loss changes fastest, so that neighbours share their data.
        grid = product(self.dtypes or _DTYPES, self.layouts or "C", self.shapes or shapes)
        return [
            PassCase(*parse_shape(shape, dtype), loss, dtype, layout)
            for dtype, layout, shape in grid
            for loss in chosen_losses
        ]

    def cases(self) -> list[Case]:
        _known("suite", self.suites, list(SUITES))
        _known("loss", self.losses, [*LOSSES, "all"])
        _known("dtype", self.dtypes, _DTYPES)
        _known("layout", self.layouts, _LAYOUTS)
        for shape in self.shapes:
            parse_shape(shape, "float64")
        listed = [case for suite in self.suites or DEFAULT_SUITES for case in SUITES[suite](self)]
        named, parts = {case.record(1).name: case for case in listed}, self.matches or [""]
        cases = [case for name, case in named.items() if any(part in name for part in parts)]
        if not cases:
            raise ValueError(
                f"no case has {' or '.join(map(repr, self.matches))} in its name; "
                f"one is called {listed[0].record(1).name!r}"
            )
        absent: Any = {case: case.data.absence for case in cases if isinstance(case, Race)}
        messages = sorted(set(filter(None, absent.values())))
        if not (cases := [case for case in cases if not absent.get(case)]):
            raise ValueError("; ".join(messages))
        for message in messages:
            warnings.warn(f"some cases are skipped, as {message}", stacklevel=2)
        return cases


SUITES: dict[str, Callable[[Selection], Sequence[Case]]] = {
    "pass": lambda chosen: chosen.passes([*_LADDER, *_past_the_caches()]),
    "descent": lambda _: [DescentCase()],
    "solve": lambda _: [
        fit_case(problems.LEAST_SQUARES),
        fit_case(problems.LEAST_SQUARES, (100_000, 30)),
        fit_case(problems.LOGISTIC, (100_000, 30)),
    ],
    "large": lambda chosen: chosen.passes(_past_the_caches(), ("squared", "logistic")),
    "shapes": lambda chosen: chosen.passes(_sweep()),
    "fits": lambda _: [fit_case(problem, (500_000, 100)) for problem in problems.AT_SCALE],
    "wdbc": lambda _: [fit_case(problem) for problem in problems.ON_WDBC],
    "quick": lambda chosen: [
        *replace(chosen, dtypes=chosen.dtypes or ["float64"]).passes(_QUICK_SHAPES),
        DescentCase(),
        fit_case(problems.LOGISTIC, (100_000, 30)),
    ],
    "real": lambda _: [*real.CASES, *real.WITH_ERRORS],
    "classes": lambda _: real.CLASSES,
    "everyday": lambda _: real.EVERYDAY,
    "cliffs": lambda _: SWEEPS,
}

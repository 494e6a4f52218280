"""The suite `cliffs`: one side of a problem doubles, step by step, and the steps take turns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from ..measure.contest import Contestant, Field, device_of, extra_bytes
from ..measure.effort import OutOfTime, timed_within
from ..problems import FitProblem
from ..results import Entry, Measured
from . import datasets, ours
from .race import quietly
from .real_data import Sample

_PATIENCE_SECONDS = 10.0  # a fit that needs more ends its sweep


@dataclass(frozen=True)
class Sweep:
    side: str  # an argument of `make`, or 1/alpha
    powers: Sequence[int]  # of two
    make: Callable[..., Sample]
    problem: FitProblem

    def record(self, threads: int) -> Measured:
        """Each step has a size of its own, so the record has none."""
        name = f"cliffs {self.side}, {self.problem.name}"
        return Measured(name, "fit", self.problem.loss, "float64", "C", 1, 1, 1, 1, threads)

    def _step(self, backend: str, size: int) -> Contestant:
        by_alpha = self.side == "1/alpha"
        problem = replace(self.problem, alpha=1 / size) if by_alpha else self.problem
        sample = self.make() if by_alpha else self.make(**{self.side: size})
        target = {"softmax": "class", "half_squared": "targets"}.get(problem.loss, "labels")
        X = sample.numbers if sample.codes is None else sample.form("frame")
        call = partial(quietly, ours.estimator(problem, backend).fit, X, sample.targets[target])
        entry = Entry(f"{backend} {size:,}", "ours", device_of(backend))
        try:
            model, seconds, entry.compile_seconds = timed_within(call, _PATIENCE_SECONDS)
        except OutOfTime:
            return Contestant(replace(entry, seconds=[_PATIENCE_SECONDS], reached=False), None)
        entry.reached, entry.error = model.solution_.converged, model.solution_.gap
        entry.extra_bytes = extra_bytes(call)
        return Contestant(entry, call, known_seconds=seconds)

    def contestants(self, field: Field) -> list[Contestant]:
        found = []
        for backend in field.contenders:
            for power in self.powers:
                found.append(step := self._step(backend, 2**power))
                if not step.call:
                    break
        return found


_LOGISTIC = FitProblem("logistic", "logistic", 1e-6, 1e-4)
_L1 = replace(_LOGISTIC, name="logistic with L1", l1_ratio=1.0)
_SQUARES = FitProblem("least squares", "half_squared", 1e-6)
_HINGE = FitProblem("hinge", "hinge", 1e-6, 1e-4, intercept=False)
_SOFTMAX = FitProblem("softmax", "softmax", 1e-6, 1e-4)

SWEEPS = (
    Sweep("rows", range(10, 21), partial(datasets.numbers, columns=32), _LOGISTIC),
    Sweep("columns", range(3, 12), partial(datasets.numbers, 8192), _LOGISTIC),
    Sweep("columns", range(3, 12), partial(datasets.numbers, 8192), _L1),
    Sweep("columns", range(5, 11), partial(datasets.embeddings, 4096, classes=32), _SOFTMAX),
    Sweep("classes", range(2, 11), partial(datasets.embeddings, 8192, 32), _SOFTMAX),
    Sweep("levels", range(5, 15), partial(datasets.crossed, 100_000), _LOGISTIC),
    Sweep("levels", range(5, 15), partial(datasets.crossed, 100_000), _SQUARES),
    Sweep("entries", range(2, 10), datasets.texts, _LOGISTIC),
    Sweep("entries", range(2, 10), datasets.texts, _HINGE),
    Sweep("1/alpha", range(8, 21), datasets.texts, _LOGISTIC),
    Sweep("1/alpha", range(8, 17), datasets.texts, _L1),
)

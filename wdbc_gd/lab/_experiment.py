"""What `wdbc-gd lab` runs: descent from several starts and step sizes, and the closed form."""

import math
import time
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..solvers import least_squares
from ._problem import LabProblem
from ._reading import read_lab_file

_TRACED_POINTS = 500
_QUICK_SOLVE_BYTES = 1 << 20  # NumPy solves this in milliseconds; the kernels compile for seconds


class Measures(NamedTuple):
    """The counts are NaN once w has overflowed."""

    loss: float
    train_wrong: float
    validate_wrong: float


@dataclass(frozen=True)
class Trajectory:
    """A descent, or the closed form, which has no start, sigma or steps."""

    w: np.ndarray
    measures: Measures
    seconds: float
    backend: str
    start: str | None = None
    sigma: float | None = None
    steps: int | None = None


class Experiment:
    def __init__(
        self, train: Path, validate: Path, backend: str, seed: int, encoding: str | None = None
    ) -> None:
        data = read_lab_file(train, encoding), read_lab_file(validate, encoding)
        self.features = list(data[0][0].columns)
        self.malignant = [int((b > 0).sum()) for _, b in data]
        zeros = np.zeros(len(self.features))
        self._chosen = LabProblem(*data[0], zeros, backend)
        # These only measure, which is not worth compiling a kernel for.
        self.train, self.validate = (LabProblem(A, b, zeros, "numpy") for A, b in data)
        self._A, self._b = (each.to_numpy() for each in data[0])
        quick = backend == "auto" and self._A.nbytes < _QUICK_SOLVE_BYTES
        self._solving_backend = "numpy" if quick else self._chosen.backend
        self._seed = seed

    def descend(self, start: str, sigma: float, steps: int) -> Trajectory:
        w = self._start(start)
        next(self._chosen.descend(w, sigma, 1, every=1))  # so that the time leaves out compiling
        began = time.perf_counter()
        for stage in self._chosen.descend(w, sigma, steps, every=steps):
            w = stage.w
        seconds = time.perf_counter() - began
        return Trajectory(w, self._measure(w), seconds, self._chosen.backend, start, sigma, steps)

    def solve(self) -> Trajectory:
        least_squares(self._A, self._b, backend=self._solving_backend)  # likewise
        began = time.perf_counter()
        solution = least_squares(self._A, self._b, backend=self._solving_backend)
        seconds = time.perf_counter() - began
        return Trajectory(solution.coef, self._measure(solution.coef), seconds, solution.backend)

    def trace(self, start: str, sigma: float, steps: int) -> dict[int, Measures]:
        """The measures along a descent, by the number of steps taken."""
        w = self._start(start)
        stages = self._chosen.descend(w, sigma, steps, every=math.ceil(steps / _TRACED_POINTS))
        return {0: self._measure(w)} | {stage.steps: self._measure(stage.w) for stage in stages}

    def _start(self, name: str) -> np.ndarray:
        if name == "random":
            return np.random.default_rng(self._seed).choice([-1.0, 1.0], len(self.features))
        return np.full(len(self.features), {"zeros": 0.0, "ones": 1.0}[name])

    def _measure(self, w: np.ndarray) -> Measures:
        wrong = (problem.count_wrong(w) for problem in (self.train, self.validate))
        return Measures(self.train.loss_grad(w)[0], *wrong)

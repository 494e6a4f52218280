"""The lab's gradient descent on its own data, beside the loop that a student would write."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ... import lab
from ..measure import gpu, yardsticks
from ..measure.contest import Call, Contestant, Field, checked, device_of, relative_error, timed
from ..measure.plain import descent_loop
from ..peers.arrays import descent_peers, to_host
from ..results import Entry, Measured
from .datasets import wdbc_file

_SIGMA = 1e-9
_TOLERANCE = 1e-9


@dataclass(frozen=True)
class DescentCase:
    steps: int = 10_000

    def record(self, threads: int) -> Measured:
        A, b = wdbc_file("train.data")
        name = f"lab descent {self.steps} steps"
        described = ("squared", "float64", "C", len(A), A.shape[1])
        return Measured(name, "descent", *described, A.nbytes, b.nbytes, threads)

    def shrunk(self) -> "DescentCase":
        return replace(self, steps=min(self.steps, 300))

    def contestants(self, field: Field) -> list[Contestant]:
        A, b = wdbc_file("train.data")
        start = np.zeros(A.shape[1])
        plain = partial(descent_loop, A, b, start, _SIGMA, self.steps)
        expected = plain()

        def enter(entry: Entry, call: Call) -> Contestant:
            w, cold_seconds = timed(call)
            entry.error = checked(entry.name, relative_error(to_host(w), expected), _TOLERANCE)
            if entry.role == "ours":
                entry.compile_seconds = max(cold_seconds - timed(call)[1], 0.0)
            finish = gpu.synchronise if entry.device == "gpu" else lambda: None
            return Contestant(entry, call, finish)

        found: list[Contestant] = []
        for backend in field.backends:
            device = device_of(backend)
            references = [*yardsticks.REFERENCES, "NumPy"] if device == "cpu" else ["CuPy"]
            descend = partial(lab.gradient_descent, backend=backend, report_every=None)
            entry = Entry(backend, "ours", device, references=references)
            found.append(enter(entry, partial(descend, A, b, start, _SIGMA, self.steps)))
        if "cpu" in field.devices:
            found.append(enter(Entry("NumPy", "baseline"), plain))
            found += yardsticks.references(A, field.threads)
        if "gpu" in field.devices:
            A_there, b_there, start_there = gpu.upload(A, b, start)
            loop = partial(descent_loop, A_there, b_there, start_there, _SIGMA, self.steps)
            found.append(enter(Entry("CuPy", "baseline", "gpu"), loop))
        return found + descent_peers(field, enter, _SIGMA, self.steps, A, b, start)

"""The running record of one solve."""

import logging
import sys
import time

import numpy as np

_progress = logging.getLogger("wdbc_gd.progress")


class Trace:
    def __init__(self, verbose: bool = False) -> None:
        self.passes = 0.0
        self.history: list[float] = []
        self.seconds: list[float] = []
        self.method, self.unit = "", 1.0  # objectives are reported times `unit`
        self.rank: int | None = None
        self.verbose = verbose
        self._start = time.perf_counter()

    def record(self, *objectives: float) -> None:
        """The objective after each of some iterations, which share the time since the last."""
        now = time.perf_counter() - self._start
        if not objectives:
            return
        if len(objectives) == 1:
            self.seconds.append(now)
        else:
            before = self.seconds[-1] if self.seconds else 0.0
            self.seconds.extend(np.linspace(before, now, len(objectives) + 1)[1:])
        self.history.extend(objectives if self.unit == 1 else self.unit * np.array(objectives))
        if self.verbose or _progress.isEnabledFor(logging.INFO):
            self._announce()

    def end_at(self, objective: float) -> None:
        """The last entry is the returned model's own objective, whatever a method minimised."""
        if self.history:
            self.history[-1] = self.unit * objective
        else:
            self.record(objective)

    def _announce(self) -> None:
        state = {"iteration": len(self.history), "objective": self.history[-1]}
        line = "iteration %(iteration)d: objective %(objective).12g"
        _progress.info(line, state, extra=state)
        if self.verbose:
            print(line % state, file=sys.stderr)

"""A race on real data: everyone to the same gap, at the loosest tolerance that gets there."""

import hashlib
import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from ..jobs import Answer, Fit, Method, RealJob
from ..measure import yardsticks
from ..measure.contest import (
    Contestant,
    Field,
    WrongResultError,
    checked,
    device_of,
    extra_bytes,
    optional_peer,
)
from ..measure.effort import OutOfTime, Trial, loosest_tolerance, timed_within
from ..problems import FitProblem
from ..results import Entry, Measured
from . import real_data
from .real_data import RealSet, Sample

GAP = 1e-6

_HELD_OUT_TOLERANCE = 1e-3  # unlike the objective, it is not flat at the optimum
_SHRUNK_ROWS = 1000

# Ours, and any peer while none has reached the gap, may take this long for one fit.
_PATIENCE_SECONDS = 40.0
_PATIENCE_TIMES_OURS = 15  # a peer gets this if it is more, so that a large lead can show
# After that a peer is given up on at this many times the fastest, unless it is quick anyway.
_PATIENCE_TIMES_FASTEST = 1.5
_QUICK_SECONDS = 2.0


def _quietly(call: Callable[..., Any], *arguments: Any) -> Any:
    with warnings.catch_warnings(action="ignore"):  # the gap tells whether it converged
        return call(*arguments)


def _numbers(X: Any) -> np.ndarray:
    return X.data if sparse.issparse(X) else X


class _Judge:
    """Holds answers against the optimum, which scikit-learn finds once at a tight tolerance."""

    def __init__(self, job: RealJob, sample: Sample, reference: Method) -> None:
        self._job, self._X = job, sample.matrix

        def solve() -> real_data.Arrays:
            fit = reference.set_up(job, sample.form(reference.form))
            answer = _quietly(fit, reference.tol)
            held_out = np.empty(0) if answer.held_out is None else answer.held_out
            objectives = job.objectives(self._X, answer, self._alphas(held_out))
            return {"optima": objectives, "held_out": held_out}

        key = hashlib.sha256(repr((job.problem, reference.name, reference.tol)).encode())
        for array in (_numbers(self._X), job.y, job.alphas, *(test for _, test in job.folds)):
            key.update(np.ascontiguousarray(array).data)
        known = real_data.cached(f"{job.problem.name}-optimum-{key.hexdigest()[:16]}", solve)
        self._optima, self._held_out = known["optima"], known["held_out"]

    def _alphas(self, held_out: np.ndarray) -> np.ndarray:
        return self._job.alphas[[held_out.argmin()]] if self._job.folds else self._job.alphas

    def gap(self, name: str, answer: Answer) -> float:
        """That of the worst model. A search that chose another alpha is far from the optimum."""
        if self._job.folds:
            error = np.abs(np.asarray(answer.held_out, float) / self._held_out - 1).max()
            checked(f"{name}'s held-out loss", error, _HELD_OUT_TOLERANCE)
        reached = self._job.objectives(self._X, answer, self._alphas(self._held_out))
        gaps = reached / self._optima - 1
        if not np.isfinite(gaps).all() or gaps.min() < -GAP / 10:
            raise WrongResultError(f"{name} has a gap of {gaps.min():.1e} to the reference optimum")
        return max(float(gaps.max()), 0.0)


def _qualify(
    entry: Entry, method: Method, fit: Fit, judge: _Judge, patience: float, search: bool
) -> Contestant:
    """Find the contestant's tolerance. One that gets nowhere keeps the time of its last try."""

    def trial(tol: float) -> Trial:
        try:
            answer, seconds, compiling = timed_within(partial(_quietly, fit, tol), patience)
        except OutOfTime:
            return Trial(tol, math.inf, patience)
        entry.compile_seconds = (entry.compile_seconds or 0) + compiling
        return Trial(tol, judge.gap(entry.name, answer), seconds)

    if method.tol and search:
        best = loosest_tolerance(trial, method.tol, GAP, patience)
    else:
        best = trial(method.tol or 0.0)
    entry.error, entry.reached = best.gap if best.gap < math.inf else None, best.gap <= GAP
    notes = [method.form, f"tol={best.tol:g}" * bool(method.tol), "given up" * (not entry.reached)]
    entry.settings = ", ".join(filter(None, notes))
    if not entry.reached:
        entry.seconds = [best.seconds]
        return Contestant(entry, None)
    return Contestant(entry, partial(_quietly, fit, best.tol), known_seconds=best.seconds)


@dataclass(frozen=True, eq=False)
class RealCase:
    problem: FitProblem
    data: RealSet
    target: str
    ours: Sequence[Callable[[str], Method]]  # each takes a backend's name
    reference: Method  # finds the optimum, at its `tol`
    peers: Sequence[Method]  # the likeliest to win first: it limits the time of the rest
    alphas: Callable[[Any, np.ndarray], np.ndarray] | None = None  # of X and y, if several
    folds: int = 0
    step: int = 1  # between the rows that are used

    def record(self, threads: int) -> Measured:
        data, rows = self.data, math.ceil(self.data.rows / self.step)
        described = (self.problem.loss, "float64", data.layout, rows, data.columns)
        sizes = (data.x_bytes // self.step, 8 * rows)
        return Measured(self.problem.name, "fit", *described, *sizes, threads, data_set=data.name)

    def shrunk(self) -> "RealCase":
        return replace(self, step=math.ceil(self.data.rows / _SHRUNK_ROWS))

    def _job(self, sample: Sample, threads: int) -> RealJob:
        from sklearn.model_selection import KFold

        y = sample.targets[self.target]
        alphas = self.alphas(sample.matrix, y) if self.alphas else np.array([self.problem.alpha])
        folds = list(KFold(self.folds, shuffle=True, random_state=0).split(y)) if self.folds else []
        return RealJob(self.problem, y, alphas, folds, threads)

    def contestants(self, field: Field) -> list[Contestant]:
        sample = real_data.load(self.data)
        sample = sample.every(self.step) if self.step > 1 else sample
        job = self._job(sample, field.threads)
        judge = _Judge(job, sample, self.reference)

        def enter(entry: Entry, method: Method, patience: float) -> Contestant:
            fit = _quietly(method.set_up, job, sample.form(method.form))
            # The fits of a search's folds cannot be seen, so nobody may loosen them.
            return _qualify(entry, method, fit, judge, patience, search=not job.folds)

        found = []
        for backend in field.contenders:
            for method in (make(backend) for make in self.ours):
                entry = Entry(method.name, "ours", device_of(backend))
                entry.references = yardsticks.REFERENCES
                found.append(ours := enter(entry, method, _PATIENCE_SECONDS))
                if ours.call and ours.known_seconds < _QUICK_SECONDS and entry.device == "cpu":
                    entry.extra_bytes = extra_bytes(ours.call)

        slowest = max((each.known_seconds for each in found), default=0.0)
        patience, peers = max(_PATIENCE_SECONDS, _PATIENCE_TIMES_OURS * slowest), []
        for method in self.peers:
            if field.has_peer(method.package):
                with optional_peer(method.name):
                    peers.append(peer := enter(Entry(method.name, "peer"), method, patience))
                    if peer.call:
                        enough = _PATIENCE_TIMES_FASTEST * peer.known_seconds
                        patience = min(patience, max(enough, _QUICK_SECONDS))
        for peer in peers:
            if peer.known_seconds > patience:  # far behind: the time that it has will do
                peer.entry.seconds, peer.call = [peer.known_seconds], None
        return found + peers + yardsticks.references(_numbers(sample.matrix), field.threads)

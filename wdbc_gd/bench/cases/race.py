"""A race of whole fits: everyone to the same gap, with the least effort that gets there."""

import hashlib
import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from ..jobs import Answer, Fit, FitJob, Method
from ..measure import contest, effort, yardsticks
from ..measure.contest import Contestant, Field, WrongResultError, checked
from ..measure.effort import OutOfTime, Trial, timed_within
from ..problems import FitProblem
from ..results import Entry, Measured
from . import real_data
from .real_data import RaceData, Sample

_FIGURES_TOLERANCE = 1e-3  # unlike the objective, they are not flat at the optimum
_OUR_TERMS_TOLERANCE = 1e-5
_SHRUNK_ROWS = 1000

_PATIENCE_SECONDS = 40.0  # for one fit
_PATIENCE_TIMES_OURS = 15  # a peer gets this if it is more, so that a large lead can show
_LONGEST_SECONDS = 360.0
# Once a peer has got there, others get this many times its time, unless they are quick anyway.
_PATIENCE_TIMES_FASTEST = 1.5
_QUICK_SECONDS = 2.0


def quietly(call: Callable[..., Any], *arguments: Any) -> Any:
    with warnings.catch_warnings(action="ignore"):  # the gap tells whether it converged
        return call(*arguments)


def _numbers(X: Any) -> np.ndarray:
    return X.data if sparse.issparse(X) else X


class _Judge:
    """Holds answers against a reference's, or else against an optimum from `problems`."""

    def __init__(self, job: FitJob, sample: Sample, reference: Method | None, dense: bool) -> None:
        self._sample, self._dense = sample, dense
        self._job, self._X, self._figures = job, sample.matrix, np.empty(0)
        self._by_duality = not reference and job.problem.loss == "softmax"
        self._optima: Any = None

        def solve() -> real_data.Arrays:
            if not reference:
                return {"optima": np.array([job.problem.optimum(self._X, job.y)])}
            answer = quietly(self._set_up(reference)[1], reference.tol)
            self._figures = np.array(answer.figures)
            return {"optima": self._objectives(answer), "figures": self._figures}

        if not self._by_duality:
            made_by = reference and (reference.name, reference.tol)
            key = hashlib.sha256(repr((job.problem, made_by)).encode())
            for array in (_numbers(self._X), job.y, job.alphas, *(test for _, test in job.folds)):
                key.update(np.ascontiguousarray(array).data)
            known = real_data.cached(f"optimum-{key.hexdigest()[:16]}", solve)
            self._optima, self._figures = known["optima"], known.get("figures", self._figures)

    def _set_up(self, method: Method) -> tuple[str, Fit]:
        """A method that would take sparse data or categories takes dense numbers as they are."""
        form = "C" if self._dense and method.form != "F" else method.form
        return form, quietly(method.set_up, self._job, self._sample.form(form))

    def _objectives(self, answer: Answer) -> np.ndarray:
        """A search that chose another alpha is far from the optimum."""
        job = self._job
        alphas = job.alphas[[self._figures.argmin()]] if job.folds else job.alphas
        return np.empty(0) if job.problem.terms else job.objectives(self._X, answer, alphas)

    def gap(self, entry: Entry, answer: Answer) -> float:
        """That of the worst model; of a formula's table, the worst figure's error."""
        job = self._job
        error = np.abs(np.asarray(answer.figures, float) / self._figures - 1).max(initial=0)
        allowed = _OUR_TERMS_TOLERANCE if job.problem.terms and entry.role == "ours" else 0
        checked(f"a figure of {entry.name}", error, allowed or _FIGURES_TOLERANCE)
        if job.problem.terms:
            return float(error)
        reached = self._objectives(answer)
        if self._by_duality and (entry.role == "ours" or self._optima is None):
            # No reference solves these in fair time. Ours must prove its gap, and then the
            # peers need only come that near to ours.
            gap = 1 - job.problem.softmax_bound(self._X, job.y, *answer[:2]) / reached[0]
            self._optima = reached if gap <= job.problem.gap else self._optima
            return float(gap)
        gaps = reached / self._optima - 1
        least, slack = gaps.min(), (job.problem.gap or 1e-4) / (1 if self._by_duality else 10)
        if not np.isfinite(gaps).all() or least < -slack:
            raise WrongResultError(f"{entry.name} is {least:.1e} from the reference optimum")
        return float(gaps.max(initial=0))

    def qualify(self, entry: Entry, method: Method, patience: float) -> Contestant:
        """Find the contestant's effort. One that gets nowhere keeps the time of its last try."""
        (form, fit), target = self._set_up(method), self._job.problem.gap or math.inf
        limit = _LONGEST_SECONDS if method.effort == "max_iter" else patience  # a count ends a fit

        def trial(tol: float) -> Trial:
            try:
                answer, seconds, compiling = timed_within(partial(quietly, fit, tol), limit)
            except OutOfTime:
                return Trial(tol, math.inf, limit)
            entry.compile_seconds = (entry.compile_seconds or 0) + compiling
            return Trial(tol, self.gap(entry, answer), seconds)

        if method.effort == "max_iter":
            least, gap, seconds = effort.fewest_iterations(trial, target, patience)
        elif method.tol and not self._job.folds:  # their fits cannot be seen, so none may loosen
            least, gap, seconds = effort.loosest_tolerance(trial, method.tol, target, patience)
        else:
            least, gap, seconds = trial(method.tol)
        entry.error = gap if gap < math.inf else None
        entry.reached = entry.error is not None and gap <= target
        notes = [form, f"{method.effort}={least:g}" * bool(least)]
        entry.settings = ", ".join(filter(None, [*notes, "given up" * (not entry.reached)]))
        if entry.reached or (entry.role == "ours" and entry.error):
            return Contestant(entry, partial(quietly, fit, least), known_seconds=seconds)
        entry.seconds = [seconds]
        return Contestant(entry, None)


@dataclass(frozen=True, eq=False)
class Race:
    problem: FitProblem
    data: RaceData
    target: str
    ours: Sequence[Method]
    reference: Method | None  # finds the optimum, at its `tol`
    peers: Sequence[Method]  # the likeliest to win first: it limits the time of the rest
    alphas: Any = None  # if several: an array, or a function of X and y
    folds: int = 0
    patience: float = _PATIENCE_SECONDS  # the least, while no peer has reached the gap
    step: int = 1  # between the rows that are used

    def record(self, threads: int) -> Measured:
        data, rows = self.data, math.ceil(self.data.rows / self.step)
        described = (self.problem.loss, data.dtype, data.layout, rows, data.columns)
        sizes = (data.x_bytes // self.step, 8 * rows)
        return Measured(self.problem.name, "fit", *described, *sizes, threads, data_set=data.name)

    def shrunk(self) -> "Race":
        return replace(self, step=math.ceil(self.data.rows / _SHRUNK_ROWS))

    def _job(self, sample: Sample, threads: int) -> FitJob:
        from sklearn.model_selection import KFold

        y = sample.targets[self.target]
        y = np.unique(y, return_inverse=True)[1] if self.problem.loss == "softmax" else y
        alphas = self.alphas(sample.matrix, y) if callable(self.alphas) else self.alphas
        alphas = np.array([self.problem.alpha]) if alphas is None else alphas
        folds = list(KFold(self.folds, shuffle=True, random_state=0).split(y)) if self.folds else []
        return FitJob(self.problem, y, alphas, folds, threads)

    def contestants(self, field: Field) -> list[Contestant]:
        sample = real_data.load(self.data)
        sample = sample.part(slice(None, None, self.step)) if self.step > 1 else sample
        job = self._job(sample, field.threads)
        judge = _Judge(job, sample, self.reference, self.data.layout == "C")

        found, our_patience = [], max(self.patience, _PATIENCE_SECONDS)
        for backend in field.contenders if self.data.name else field.backends:
            for way in self.ours:
                method = way._replace(set_up=partial(way.set_up, backend))
                entry = Entry(f"{backend} {way.name}".strip(), "ours", contest.device_of(backend))
                entry.references = yardsticks.REFERENCES
                found.append(ours := judge.qualify(entry, method, our_patience))
                if ours.call and ours.known_seconds < _QUICK_SECONDS and entry.device == "cpu":
                    entry.extra_bytes = contest.extra_bytes(ours.call)

        slowest = max((each.known_seconds for each in found if each.entry.reached), default=0.0)
        patience = min(max(self.patience, _PATIENCE_TIMES_OURS * slowest), _LONGEST_SECONDS)
        peers = []
        for method in self.peers:
            entry = Entry(method.name, method.role, "gpu" if method.package == "cuml" else "cpu")
            wanted = method.role == "baseline" or field.has_peer(method.package)
            if wanted and entry.device in ("cpu", *field.devices):
                with contest.optional_peer(method.name):
                    peers.append(peer := judge.qualify(entry, method, patience))
                    if peer.call:
                        enough = _PATIENCE_TIMES_FASTEST * peer.known_seconds
                        patience = min(patience, max(enough, _QUICK_SECONDS))
        for peer in peers:
            if peer.known_seconds > patience:  # far behind: the time that it has will do
                peer.entry.seconds, peer.call = [peer.known_seconds], None
        outputs = job.y.max() + 1 if self.problem.loss == "softmax" else job.y[0].size
        if outputs > 1:  # the arithmetic of one iteration
            X = sample.matrix.astype(np.float32, copy=False)
            W = np.ones((X.shape[1], outputs), np.float32)
            peers.append(Contestant(Entry("unit", "reference"), lambda: X.T @ (X @ W)))
        return found + peers + yardsticks.references(_numbers(sample.matrix), field.threads)

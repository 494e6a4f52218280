"""Time to a solution: whole fits, to the same gap on the same objective."""

import math
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

import wdbc_gd

from ..measure import yardsticks
from ..measure.contest import (
    Contestant,
    Field,
    WrongResultError,
    device_of,
    extra_bytes,
    optional_peer,
    timed,
)
from ..measure.effort import Attempt, fewest_iterations
from ..peers.fits import Model, Rival, fitted, rivals
from ..problems import LEAST_SQUARES, FitProblem
from ..results import Entry, Measured
from . import datasets

Shape = tuple[int, int] | None  # of generated data; None is WDBC

_GD_STEPS = 100
_SHRUNK_SHAPE = (2000, 12)

# A peer that is still short of the gap is stopped after the longer of these.
_PATIENCE_SECONDS_A_GB = 25.0
_PATIENCE_TIMES_OURS = 5.0
_PATIENCE_TIMES_FASTEST_RIVAL = 1.5  # once a rival has got there, this is the only limit
_LEAST_PATIENCE_SECONDS = 0.25


def _quietly(fit: Callable[..., Model], *arguments: Any, **settings: Any) -> Model:
    with warnings.catch_warnings(action="ignore"):  # the gap tells whether it converged
        return fit(*arguments, **settings)


def _rows(problem: FitProblem, shape: Shape) -> tuple[np.ndarray, np.ndarray]:
    X, labels, targets = datasets.correlated(*shape) if shape else datasets.wdbc()
    return X, labels if problem.classifies else targets


@cache  # several problems, and every count of threads, share an objective
def _optimum(problem: FitProblem, shape: Shape) -> float:
    return problem.optimum(*_rows(problem, shape))


class _Race:
    """A problem on its data, and the contestants so far."""

    def __init__(self, problem: FitProblem, shape: Shape) -> None:
        X, self.y = _rows(problem, shape)
        self.problem, self.X = problem, X
        self.target = math.inf if problem.gap is None else problem.gap
        self.optimum = _optimum(replace(problem, name="", gap=None), shape)
        self.contestants: list[Contestant] = []
        self._patience = max(_PATIENCE_SECONDS_A_GB * X.nbytes / 1e9, _LEAST_PATIENCE_SECONDS)

    def gap(self, name: str, model: Model) -> float:
        gap = self.problem.objective(self.X, self.y, *model) / self.optimum - 1
        if not math.isfinite(gap) or gap < -(self.problem.gap or 1e-4) / 10:
            raise WrongResultError(f"{name} has a gap of {gap:.1e} to the reference optimum")
        return max(gap, 0.0)

    def enter_ours(self, backend: str, method: str, fit: Callable[..., Model]) -> None:
        entry = Entry(f"{backend} {method}", "ours", device_of(backend))
        entry.references = yardsticks.REFERENCES
        call = partial(_quietly, fit, self.X, self.y)
        model, cold_seconds = timed(call)
        entry.error = self.gap(entry.name, model)
        entry.reached = entry.error <= self.target
        _, seconds = timed(call)
        entry.compile_seconds = max(cold_seconds - seconds, 0.0)
        if entry.device == "cpu":
            entry.extra_bytes = extra_bytes(call)
        if entry.reached:
            self._patience = max(self._patience, _PATIENCE_TIMES_OURS * seconds)
        self.contestants.append(Contestant(entry, call))

    def enter_rival(self, rival: Rival) -> None:
        entry = Entry(rival.name, rival.role, rival.device)

        def fit_with(iterations: int) -> Callable[[], Model]:
            effort = {"max_iter": iterations} if rival.iterative else {}
            return partial(_quietly, rival.fit, self.X, self.y, **effort)

        def attempt(iterations: int) -> Attempt:
            model, seconds = timed(fit_with(iterations))
            return Attempt(iterations, self.gap(rival.name, model), seconds)

        best = attempt(1)
        if rival.iterative:  # that first attempt paid for the imports
            best = fewest_iterations(attempt, self.target, self._patience)
            entry.settings = f"max_iter={best.iterations}"
        entry.error, entry.reached = best.gap, best.gap <= self.target
        if entry.reached:
            enough = max(_PATIENCE_TIMES_FASTEST_RIVAL * best.seconds, _LEAST_PATIENCE_SECONDS)
            self._patience = min(self._patience, enough)
        elif rival.iterative:
            entry.seconds = [best.seconds]
        call = None if entry.seconds else fit_with(best.iterations)
        self.contestants.append(Contestant(entry, call))


@dataclass(frozen=True)
class FitCase:
    problem: FitProblem
    shape: Shape = None

    def record(self, threads: int) -> Measured:
        rows, columns = self.shape or datasets.wdbc().X.shape
        name = f"fit {self.problem.name} {f'{rows}x{columns}' if self.shape else 'WDBC'}"
        described = (self.problem.loss, "float64", "C", rows, columns)
        return Measured(name, "fit", *described, 8 * rows * columns, 8 * rows, threads)

    def shrunk(self) -> "FitCase":
        return replace(self, shape=_SHRUNK_SHAPE) if self.shape else self

    def contestants(self, field: Field) -> list[Contestant]:
        race = _Race(self.problem, self.shape)
        for backend in field.backends:
            for method, fit in self._our_fits(backend):
                race.enter_ours(backend, method, fit)
        for rival in rivals(self.problem, len(race.y), field):
            if rival.role == "baseline":
                race.enter_rival(rival)
            else:
                with optional_peer(rival.name):
                    race.enter_rival(rival)
        return race.contestants + yardsticks.references(race.X, field.threads)

    def _our_fits(self, backend: str) -> Iterator[tuple[str, Callable[..., Model]]]:
        problem = self.problem
        estimator = wdbc_gd.LinearClassifier if problem.classifies else wdbc_gd.LinearRegressor

        def fit(X: np.ndarray, y: np.ndarray, **settings: Any) -> Model:
            model = estimator(
                loss=problem.loss,
                alpha=problem.alpha,
                l1_ratio=problem.l1_ratio,
                fit_intercept=problem.intercept,
                backend=backend,
                random_state=0,
                **settings,
            )
            return fitted(model, X, y)

        def closed_form(X: np.ndarray, y: np.ndarray) -> Model:
            return wdbc_gd.least_squares(X, y, backend=backend).coef, 0.0

        if problem.gap is None:
            yield "sgd", partial(fit, solver="sgd", max_iter=1)
            return
        if problem == LEAST_SQUARES:
            yield "least_squares", closed_form
        yield "auto", partial(fit, tol=problem.gap)
        if problem == LEAST_SQUARES:
            yield "gd", partial(fit, solver="gd", tol=problem.gap, max_iter=_GD_STEPS)

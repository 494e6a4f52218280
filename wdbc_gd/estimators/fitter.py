"""From an estimator's parameters to solutions: many targets, at one alpha after another."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import fields, replace
from functools import partial
from typing import Any

import numpy as np

from wdbc_kernels.losses import get_loss, logistic, perceptron
from wdbc_kernels.losses.loss import Loss

from ..rows import Rows, Source
from ..rows.offsets import OffsetSource
from ..rows.targets import ClassIndex, Encoder, OneAgainstRest
from ..solvers import auto, grid, softmax
from ..solvers.context import solving
from ..solvers.costs import expected_work
from ..solvers.driver import follow, run
from ..solvers.methods.descent import gradient_descent
from ..solvers.methods.stochastic import Progress, stochastic_descent
from ..solvers.penalty import Penalty
from ..solvers.problem import Problem
from ..solvers.requests import Task
from ..solvers.seen import Seen
from ..solvers.settings import Settings, check_flag, check_number
from ..solvers.sharing import in_groups
from ..solvers.solution import Solution
from ..solvers.surrogates import PARABOLAS
from ..solvers.trace import Trace
from .glm import log_of_mean
from .levels import with_centred_levels

SOFTMAX = "softmax"

# The score of a class that has all the weight, and minus that of one without any. Their optima
# are infinite, which calibration and model files could not take.
CERTAIN = 100.0

Target = Encoder | float  # a number is the score of every row, so there is nothing to solve
Job = tuple[Source, Target]

_SETTINGS = [field.name for field in fields(Settings)]
_fits = logging.getLogger("wdbc_gd.fits")


def is_softmax(loss: Any) -> bool:
    return isinstance(loss, str) and loss == SOFTMAX


def table_of(solutions: Sequence[Solution]) -> np.ndarray:
    """A row for each score: its coefficients, then its intercept."""
    return np.vstack([_weights(solution) for solution in solutions])


class Fitter:
    """Holds the checked parameters. `partly` makes a fit a single epoch of sgd."""

    def __init__(self, model: Any, partly: bool = False) -> None:
        self.loss = logistic if is_softmax(model.loss) else get_loss(model.loss)
        self.settings = settings = Settings(*(getattr(model, name) for name in _SETTINGS))
        if is_softmax(model.loss) and settings.solver != "auto":
            raise ValueError(
                f"loss softmax needs solver='auto', not {settings.solver!r}; loss logistic fits "
                "each class against the rest with any solver"
            )
        if partly:
            self.settings = replace(settings, solver="sgd", max_iter=1)
        elif settings.solver == "auto" and self.loss.formula == perceptron.formula:
            self.settings = replace(settings, solver="sgd")  # its optimum, w = 0, is of no use
        self.l1_ratio = check_number("l1_ratio", model.l1_ratio, most=1)
        self.intercept = check_flag("fit_intercept", model.fit_intercept)
        self._model, self._partly = model, partly
        # What `partial_fit` can go on from, by the index of the job.
        self.progresses: dict[int, Progress] = {}
        self.seen: Seen | None = None

    def expect(self, source: Source, models: int, alphas: Any) -> None:
        """`alphas` are the values, their number, or None for a usual grid."""
        penalty = self.l1_ratio, alphas
        verbose = bool(self._model.verbose)
        source.expect(expected_work(self.loss, self.settings, *penalty, source, models, verbose))

    def grid(self, source: Source, targets: Sequence[Target], count: int | None) -> np.ndarray:
        """Falling alphas, from a model that says next to nothing to one that is all but free."""
        top, shape = 0.0, (1, 1)
        for problems in self._problems([(source, target) for target in targets]):
            group = list(problems.values())
            with solving(rows := group[0].rows):
                if not self.l1_ratio:
                    return run(group[:1], [grid.l2_grid(group[0], count)])[0]
                top = max(top, *run(group, [grid.zeroing_l1(each) for each in group]))
            shape = rows.shape
        return grid.l1_grid(top / (self.l1_ratio or 1), shape, count)

    def along(
        self,
        jobs: Sequence[Job],
        alphas: Sequence[float],
        starts: Sequence[np.ndarray] | None = None,
        way_on: Callable[[int, np.ndarray], Progress] | None = None,
    ) -> list[list[Solution]]:
        """For each alpha, a solution for each job. Each starts from that of the next larger.

        `way_on` gives the descent that a job goes on with. If the rows then have no weight to add,
        there are no solutions.
        """
        self.expect(jobs[0][0], len(jobs), alphas)
        solved: list[dict[int, Solution]] = [{} for _ in alphas]
        state = {"done": 0, "total": len(jobs) * len(alphas)}
        warm = self.settings.solver == "auto"  # where the start does not change the result
        order = sorted(range(len(alphas)), key=lambda place: -alphas[place])
        for problems in self._problems(jobs, may_be_empty=way_on is not None):
            if not problems:
                return []
            ws = {at: self._start(jobs[at], starts[at] if starts else None) for at in problems}
            paths = {at: [self._penalty(alphas[k]) for k in order] for at in problems}
            with solving(next(iter(problems.values())).rows):
                for step, place in enumerate(order):
                    for at, problem in problems.items():
                        problems[at] = self._penalised(problem, jobs[at][0], paths[at][step:])
                    found = self._solve(problems, ws, way_on)
                    if warm and len(alphas) > 1:
                        ws = {at: _weights(each) for at, each in found.items()}
                    for at, each in found.items():
                        solved[place][at] = self._in_users_terms(each, jobs[at], problems[at])
                    state["done"] += len(found)
                    _fits.info("fit %(done)d of %(total)d", dict(state), extra=state)
        return [[self._whole(job, each.get(at)) for at, job in enumerate(jobs)] for each in solved]

    def _start(self, job: Job, w: np.ndarray | None) -> np.ndarray:
        """With a log link and nothing to go on from, the score of the mean target."""
        source, target = job
        start = _narrowed(target, _zeros(*job) if w is None else w).copy()
        if self.loss.link and self.intercept and self.settings.solver == "auto" and w is None:
            start[-1] = log_of_mean(source, _encoder(target), self.loss)
        elif isinstance(source, OffsetSource):
            start[-1] += source.shift
        return start

    def _loss_on(self, source: Source) -> Loss:
        return source.loss if isinstance(source, OffsetSource) else self.loss

    def _penalty(self, alpha: float) -> Penalty:
        l1 = alpha * self.l1_ratio
        return Penalty(l1, alpha - l1)

    def _penalised(self, problem: Problem, source: Source, path: Sequence[Penalty]) -> Problem:
        trace = Trace(bool(self._model.verbose))
        problem = problem.again(self._loss_on(source), path[0], trace)
        problem.ahead = path[1:]
        return problem

    def _in_users_terms(self, solution: Solution, job: Job, problem: Problem) -> Solution:
        source, schema = job[0], job[0].schema
        if isinstance(source, OffsetSource):
            solution = replace(solution, intercept=solution.intercept - source.shift)
        is_settled = problem.penalty or solution.rank is not None or self._partly
        if is_settled or not (schema and schema.has_levels):
            return solution
        return with_centred_levels(solution, problem, schema)

    def _problems(
        self, jobs: Sequence[Job], may_be_empty: bool = False
    ) -> Iterator[dict[int, Problem]]:
        """Groups that share a read, by the index of the job. None has a penalty yet."""
        live = {
            at: (source, encode)
            for at, (source, target) in enumerate(jobs)
            if (encode := _encoder(target)) is not None
        }
        shared: dict[Source, dict[str, Any]] = {source: {} for source, _ in jobs}
        groups: Iterator[list[Rows]] = ([source.rows(encode)] for source, encode in live.values())
        if self.settings.solver == "auto":
            squares = self.loss.formula.digest in PARABOLAS
            one_factor = squares and not self.l1_ratio and len(shared) == 1
            groups = in_groups(list(live.values()), hessians=not one_factor)
        places = iter(live)
        for group in groups:
            problems: dict[int, Problem] = {}
            if may_be_empty and not group[0].total_weight:
                group.pop().require_finite()
            for rows, at in zip(group, places, strict=False):
                (source, _), encode = jobs[at], live[at][1]
                rest = self.intercept, Penalty(), Trace()
                if isinstance(encode, ClassIndex):
                    problems[at] = softmax.SoftmaxProblem(rows, len(encode.kept), *rest)
                else:
                    problems[at] = Problem(rows, self._loss_on(source), *rest)
                problems[at].shared = shared[source]
            yield problems

    def _solve(
        self,
        problems: dict[int, Problem],
        ws: dict[int, np.ndarray],
        way_on: Callable[[int, np.ndarray], Progress] | None,
    ) -> dict[int, Solution]:
        def task(at: int, problem: Problem) -> Task[Solution]:
            w, settings = ws[at], self.settings
            if isinstance(problem, softmax.SoftmaxProblem):
                return softmax.solve(problem, w, settings.tol, settings.max_iter)
            if settings.solver == "auto":
                return auto.solve(problem, w, settings.tol, settings.max_iter)
            if settings.solver == "gd":
                return follow(problem, gradient_descent(problem, w, settings), w)
            progress = way_on(at, w) if way_on else Progress(w, self._model._generator())
            keep = partial(self.progresses.__setitem__, at)
            return follow(problem, stochastic_descent(problem, progress, settings, keep), w)

        at, first = next(iter(problems.items()))
        tasks = [task(*each) for each in problems.items()]
        found = dict(zip(problems, run(list(problems.values()), tasks), strict=True))
        if self.seen is None and (last := self.progresses.get(at)):
            self.seen = last.seen()
        if self.seen is None and not isinstance(first, softmax.SoftmaxProblem):
            self.seen = Seen.at_optimum(first, found[at].objective)
        return found

    def _whole(self, job: Job, solution: Solution | None) -> Solution:
        """The job's solution, with the scores that needed no solving."""
        source, target = job
        if solution is None:
            score, zero = target if isinstance(target, float) else CERTAIN, np.zeros(1)
            how = self.settings.solver, self._model.backend
            solution = Solution(
                np.zeros(source.columns), score, *how, "converged", 0, 0.0, zero, zero
            )
        if not isinstance(target, ClassIndex) or len(target.kept) == len(target.classes):
            return solution
        table, kept = _zeros(*job), target.kept
        table[:, -1] = -CERTAIN
        table[kept] = 0
        table[kept if len(kept) > 2 else kept[-1]] = _weights(solution)
        return replace(solution, coef=table[:, :-1], intercept=table[:, -1])


def _weights(solution: Solution) -> np.ndarray:
    return np.append(solution.coef, np.asarray(solution.intercept)[..., None], axis=-1)


def _encoder(target: Target) -> Encoder | None:
    """Softmax of two classes with any weight is the logistic model, and of one a constant."""
    if not isinstance(target, ClassIndex) or len(target.kept) > 2:
        return None if isinstance(target, float) else target
    if len(target.kept) == 1:
        return None
    return OneAgainstRest(target.classes, target.kept[1], target.class_weights, target.kept[0])


def _zeros(source: Source, target: Target) -> np.ndarray:
    rows = [len(target.classes)] if isinstance(target, ClassIndex) else []
    return np.zeros((*rows, source.columns + 1))


def _narrowed(target: Target, w: np.ndarray) -> np.ndarray:
    """A model's weights as a start for what is solved of it."""
    if not isinstance(target, ClassIndex):
        return w
    return w[target.kept] if len(target.kept) > 2 else w[target.kept[1]] - w[target.kept[0]]

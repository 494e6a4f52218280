"""From an estimator's parameters to solutions: many targets, at one alpha after another."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import fields, replace
from functools import partial
from typing import Any

import numpy as np

from wdbc_kernels.costs import Work
from wdbc_kernels.losses import perceptron
from wdbc_kernels.losses.builtin import softmax
from wdbc_kernels.losses.loss import Loss

from ..rows import Rows, Source
from ..rows.offsets import OffsetSource
from ..rows.targets import ClassIndex, Encoder, OneAgainstRest
from ..solvers import grid
from ..solvers.auto import Solver
from ..solvers.context import solving
from ..solvers.costs import Dimensions
from ..solvers.driver import follow, run
from ..solvers.methods.descent import gradient_descent
from ..solvers.methods.stochastic import Progress, stochastic_descent
from ..solvers.penalty import ElasticNet, Penalty
from ..solvers.plan import Facts, expected_passes
from ..solvers.problem import Problem
from ..solvers.reformulate.surrogates import is_quadratic
from ..solvers.requests import Task
from ..solvers.seen import Seen
from ..solvers.settings import Settings, check_flag, check_number
from ..solvers.sharing import Shared, in_groups
from ..solvers.solution import Solution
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
_USUAL_ALPHAS, _USUAL_ITERATIONS = 25, {"gd": 300, "sgd": 20}
_MANY_ROWS = 1 << 20  # with fewer, no job repays an upload
_fits = logging.getLogger("wdbc_gd.fits")


def is_softmax(loss: Any) -> bool:
    return isinstance(loss, str) and loss == SOFTMAX


def table_of(solutions: Sequence[Solution]) -> np.ndarray:
    """A row for each score: its coefficients, then its intercept."""
    return np.concatenate(
        [_weights(each).reshape(-1, each.coef.shape[-1] + 1) for each in solutions]
    )


class Fitter:
    """Holds the checked parameters. `partly` makes a fit a single epoch of sgd."""

    def __init__(self, model: Any, partly: bool = False) -> None:
        self.loss = model._loss()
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
        settings, listed = self.settings, not (alphas is None or isinstance(alphas, int))
        count = len(alphas) if listed else alphas or _USUAL_ALPHAS
        work = Work(models=models, verbose=bool(self._model.verbose))
        if usual := _USUAL_ITERATIONS.get(settings.solver):
            size = int(settings.batch_size) if settings.solver == "sgd" else None
            passes = count * min(settings.max_iter or usual, usual)
            return source.expect(work._replace(passes=passes, batch_size=size))
        penalised, shape = not listed or any(alphas), Dimensions(_MANY_ROWS, source.columns)
        facts = Facts(shape, is_quadratic(self.loss), not self.loss.smooth, alphas=count)
        passes = expected_passes(facts._replace(penalised=penalised, kinks=bool(self.l1_ratio)))
        return source.expect(work._replace(passes=passes, coordinates=penalised))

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
        order = sorted(range(len(alphas)), key=lambda place: -alphas[place])
        path, limits = (
            [self._penalty(alphas[k]) for k in order],
            (self.settings.tol, self.settings.max_iter),
        )
        shared = {source: Shared() for source, _ in jobs}
        for problems in self._problems(jobs, may_be_empty=way_on is not None):
            if not problems:
                return []
            ws = {at: self._start(jobs[at], starts[at] if starts else None) for at in problems}
            solvers = {at: Solver(*limits, shared[jobs[at][0]]) for at in problems}
            with solving(next(iter(problems.values())).rows):
                for step, place in enumerate(order):
                    tasks = []
                    for at, problem in problems.items():
                        trace = Trace(bool(self._model.verbose))
                        problems[at] = problem = problem.variant(penalty=path[step], trace=trace)
                        if self.settings.solver == "auto":
                            tasks.append(solvers[at].solve(problem, ws[at], path[step:]))
                        else:
                            tasks.append(self._descend(at, problem, ws[at], way_on))
                    for at, found in zip(problems, run([*problems.values()], tasks), strict=True):
                        self.seen = self.seen or self._seen(
                            at, problems[at], found, shared[jobs[at][0]]
                        )
                        solved[place][at] = self._in_users_terms(found, jobs[at], problems[at])
                        if (
                            self.settings.solver == "auto"
                        ):  # whose result is the same from any start
                            ws[at] = _weights(found)
                    state["done"] += len(tasks)
                    _fits.info("fit %(done)d of %(total)d", dict(state), extra=state)
        return [[self._whole(job, each.get(at)) for at, job in enumerate(jobs)] for each in solved]

    def _start(self, job: Job, w: np.ndarray | None) -> np.ndarray:
        """With a log link and nothing to go on from, the score of the mean target."""
        source, target = job
        start = _narrowed(target, _zeros(*job) if w is None else w).copy()
        is_fresh = w is None and self.intercept and self.settings.solver == "auto"
        if is_fresh and self.loss.link == "log":
            start[-1] = log_of_mean(source, _encoder(target), self.loss)
        elif isinstance(source, OffsetSource):
            start[-1] += source.shift
        return start

    def _loss_on(self, source: Source) -> Loss:
        return source.loss if isinstance(source, OffsetSource) else self.loss

    def _penalty(self, alpha: float) -> Penalty:
        l1 = alpha * self.l1_ratio
        return ElasticNet(l1, alpha - l1)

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
        groups: Iterator[list[Rows]] = ([source.rows(encode)] for source, encode in live.values())
        if self.settings.solver == "auto":
            one_factor = is_quadratic(self.loss) and not self.l1_ratio and len(dict(jobs)) == 1
            groups = in_groups(list(live.values()), hessians=not one_factor)
        places = iter(live)
        for group in groups:
            problems: dict[int, Problem] = {}
            if may_be_empty and not group[0].total_weight:
                group.pop().require_finite()
            for rows, at in zip(group, places, strict=False):
                (source, _), encode = jobs[at], live[at][1]
                loss = (
                    softmax(len(encode.kept))
                    if isinstance(encode, ClassIndex)
                    else self._loss_on(source)
                )
                problems[at] = Problem(rows, loss, self.intercept, ElasticNet(), Trace())
            yield problems

    def _descend(self, at: int, problem: Problem, w: np.ndarray, way_on: Any) -> Task[Solution]:
        if self.settings.solver == "gd":
            return follow(problem, gradient_descent(problem, w, self.settings), w)
        progress = way_on(at, w) if way_on else Progress(w, self._model._generator())
        keep = partial(self.progresses.__setitem__, at)
        return follow(problem, stochastic_descent(problem, progress, self.settings, keep), w)

    def _seen(self, at: int, problem: Problem, solution: Solution, shared: Shared) -> Seen | None:
        if progress := self.progresses.get(at):
            return progress.seen()
        return (
            Seen.at_optimum(problem, solution.objective, shared) if problem.outputs == 1 else None
        )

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
    return np.concatenate([solution.coef, np.asarray(solution.intercept)[..., None]], axis=-1)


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

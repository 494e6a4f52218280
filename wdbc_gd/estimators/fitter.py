"""From an estimator's parameters to solutions: many targets, at one alpha after another."""

import logging
import sys
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import fields, replace
from operator import attrgetter
from typing import Any

import numpy as np

from wdbc_kernels.costs import Work
from wdbc_kernels.losses import half_squared, perceptron
from wdbc_kernels.losses.builtin import softmax
from wdbc_kernels.losses.loss import Loss
from wdbc_kernels.residence import on_host

from ..rows import Rows, Source
from ..rows.base import MOST_TOGETHER
from ..rows.offsets import OffsetSource
from ..rows.standardized import Standardization
from ..rows.targets import ClassIndex, Encoder, OneAgainstRest, OneColumn
from ..solvers import grid
from ..solvers.auto import Solver
from ..solvers.context import solving
from ..solvers.costs import MOST_HESSIAN_SIDE, Dimensions
from ..solvers.driver import follow, run
from ..solvers.methods.descent import gradient_descent
from ..solvers.methods.steps import Spread
from ..solvers.methods.stochastic import Progress, stochastic_descent
from ..solvers.penalties import ElasticNet, Penalty
from ..solvers.plan import Facts, expected_passes
from ..solvers.problem import Problem
from ..solvers.reformulate.surrogates import is_quadratic
from ..solvers.requests import Task
from ..solvers.seen import Seen
from ..solvers.settings import Settings, check_flag, check_number
from ..solvers.sharing import Shared, in_groups
from ..solvers.solution import Solution
from ..solvers.trace import Trace
from .glm import log_of_mean, log_of_shares
from .levels import with_centred_levels
from .penalties import ColumnSettings

SOFTMAX = "softmax"

# The score of a class that has all the weight, and minus that of one without any. Their optima
# are infinite, which calibration and model files could not take.
CERTAIN = 100.0

Target = Encoder | float  # a number is the score of every row, so there is nothing to solve
Job = tuple[Source, Target]

_settings_of = attrgetter(*(field.name for field in fields(Settings)))
_USUAL_ALPHAS, _USUAL_ITERATIONS = 25, {"gd": 300, "sgd": 20}
_MANY_ROWS = 1 << 20  # with fewer, no job repays an upload
_fits = logging.getLogger("wdbc_gd.fits")


def is_softmax(loss: Any) -> bool:
    return isinstance(loss, str) and loss == SOFTMAX


def table_of(solutions: Sequence[Solution]) -> np.ndarray:
    """A row for each score: its coefficients, then its intercept."""
    return np.concatenate(
        [weights_of(each).reshape(-1, each.coef.shape[-1] + 1) for each in solutions]
    )


class Fitter:
    """Holds the checked parameters. `partly` makes a fit a single epoch of sgd."""

    def __init__(self, model: Any, source: Source, X: Any, partly: bool = False) -> None:
        self.loss = model._loss()
        self.settings = settings = Settings(*_settings_of(model))
        if is_softmax(model.loss) and settings.solver != "auto":
            raise ValueError(
                f"loss softmax needs solver='auto', not {settings.solver!r}; loss logistic fits "
                "each class against the rest with any solver"
            )
        if partly:
            self.settings = replace(settings, solver="sgd", max_iter=1)
        elif settings.solver == "auto" and self.loss.formula == perceptron.formula:
            self.settings = replace(settings, solver="sgd")  # its optimum, w = 0, is of no use
        self.columns = columns = ColumnSettings(model, source, X)
        if columns.given and self.settings.solver != "auto":
            how = "partial_fit" if partly else f"solver {settings.solver!r}"
            way_out = "fit with solver='auto'"
            if self.loss.formula == perceptron.formula:
                how, way_out = "loss perceptron", "use loss='hinge'"
            raise ValueError(f"{how} cannot take {columns.given[0]}: {way_out}")
        self.l1_ratio = check_number("l1_ratio", model.l1_ratio, most=1)
        self.intercept = check_flag("fit_intercept", model.fit_intercept)
        self._model, self._partly = model, partly
        # What `partial_fit` can go on from, by the index of the job.
        self.progresses: dict[int, Progress] = {}
        self.seen: Seen | None = None
        self.spreads: dict[Source, Spread] = {}  # if the columns are standardised
        self._changes: dict[Source, Standardization] = {}  # if descent sees them so

    def at_ratio(self, l1_ratio: float) -> "Fitter":
        """It shares what is known of the columns."""
        other = copy(self)
        other.l1_ratio = check_number("l1_ratio", l1_ratio, most=1)
        return other

    def expect(self, source: Source, models: int, alphas: Any) -> None:
        """`alphas` are the values, their number, or None for a usual grid."""
        settings, listed = self.settings, not (alphas is None or isinstance(alphas, int))
        count = len(alphas) if listed else alphas or _USUAL_ALPHAS
        verbose, corners = bool(self._model.verbose), not self.loss.smooth
        if usual := _USUAL_ITERATIONS.get(settings.solver):
            size = int(settings.batch_size) if settings.solver == "sgd" else None
            passes = count * min(settings.max_iter or usual, usual)
            return source.expect(Work(passes, models, size, verbose=verbose))
        penalised, selects = not listed or any(alphas), bool(self.l1_ratio)
        known = Dimensions(_MANY_ROWS, source.columns), is_quadratic(self.loss), corners
        facts = Facts(*known, penalised=penalised, kinks=selects, selects=selects, alphas=count)
        # Sparse rows might forgo the closed form, with its least norm and its last digits.
        has_factor = facts.quadratic and (source.is_wide or source.columns <= MOST_HESSIAN_SIDE)
        any_storage = not has_factor or (selects and (not listed or all(alphas)))
        work = Work(expected_passes(facts), models, None, penalised, corners, verbose, any_storage)
        return source.expect(work)

    def grid(self, source: Source, targets: Sequence[Target], count: int | None) -> np.ndarray:
        """Falling alphas, from a model that says next to nothing to one that is all but free."""
        top, shape = 0.0, (1, 1)
        for problems in self._problems([(source, target) for target in targets]):
            group = list(problems.values())
            with solving(rows := group[0].rows):
                if not self.l1_ratio:
                    return run(group[:1], [grid.l2_grid(group[0], count)])[0]
                top = max(top, *run(group, [grid.zeroing_alpha(each) for each in group]))
            shape = rows.shape
        return grid.l1_grid(top, shape, count)

    def along(
        self,
        jobs: Sequence[Job],
        alphas: Sequence[float],
        starts: Sequence[np.ndarray] | None = None,
        resume: bool = False,
    ) -> list[list[Solution]]:
        """For each alpha, a solution for each job. Each starts from that of the next larger.

        With `resume`, each job goes on with the model's descent. If the rows then have no weight
        to add, there are no solutions.
        """
        scores = sum(len(each.kept) if isinstance(each, ClassIndex) else 1 for _, each in jobs)
        self.expect(jobs[0][0], scores, alphas)
        solved: list[dict[int, Solution]] = [{} for _ in alphas]
        order = sorted(range(len(alphas)), key=lambda place: -alphas[place])
        shared = {source: Shared(source.targets) for source, _ in jobs}
        is_auto = self.settings.solver == "auto"
        limits = self.settings.tol, self.settings.max_iter
        left = self._left_by_one_factor(jobs, alphas, shared, solved)
        state = {"done": len(solved[0]) * len(alphas), "total": len(jobs) * len(alphas)}
        for problems in self._problems(left, resume):
            if not problems:
                return []
            ws = {at: self._start(jobs[at], starts[at] if starts else None) for at in problems}
            solvers = {at: Solver(*limits, shared[jobs[at][0]]) for at in problems}
            units: dict[int, Any] = {at: problem.penalty for at, problem in problems.items()}
            paths = {unit: [unit.scaled(alphas[k]) for k in order] for unit in {*units.values()}}
            with solving(next(iter(problems.values())).rows):
                for step, place in enumerate(order):
                    tasks = []
                    for at, problem in problems.items():
                        trace, path = Trace(bool(self._model.verbose)), paths[units[at]][step:]
                        problems[at] = problem = problem.variant(penalty=path[0], trace=trace)
                        if is_auto:
                            tasks.append(solvers[at].solve(problem, ws[at], path))
                        else:
                            tasks.append(self._descend(at, jobs[at][0], problem, ws[at], resume))
                    for at, found in zip(problems, run([*problems.values()], tasks), strict=True):
                        source, problem = jobs[at][0], problems[at]
                        self.seen = self.seen or self._seen(at, source, problem, found, shared)
                        solved[place][at] = self._in_users_terms(found, source, problem)
                        if is_auto:  # whose result is the same from any start
                            ws[at] = weights_of(found)
                    state["done"] += len(tasks)
                    _fits.info("fit %(done)d of %(total)d", dict(state), extra=state)
                    if self._model.verbose and state["total"] > 1:
                        print(_bar(**state), f"at alpha {alphas[place]:.3g}", file=sys.stderr)
        return [[self._whole(job, each.get(at)) for at, job in enumerate(jobs)] for each in solved]

    def _left_by_one_factor(
        self,
        jobs: Sequence[Job],
        alphas: Sequence[float],
        shared: dict[Source, Shared],
        solved: list[dict[int, Solution]],
    ) -> list[Job]:
        """Solves least squares for many targets at once, and leaves a score in those jobs."""
        left, count, settings = list(jobs), jobs[0][0].targets, self.settings
        suits = count > 1 and self.loss == half_squared and settings.solver == "auto"
        for first in range(0, len(jobs) * (suits and not self._model.verbose), count):
            source, target = jobs[first]
            if source.has_offsets or not isinstance(target, OneColumn):
                break
            if count <= MOST_TOGETHER and not source.is_wide:  # one read serves them anyway
                break
            unit: Any = next(self._problems([jobs[first]]))[0]
            if not unit.block or unit.block.backend.on_device:
                break
            Y, found = on_host(source.map_targets(attrgetter("y"))[0]), []
            for alpha in alphas:
                problem = unit.variant(penalty=unit.penalty.scaled(alpha), trace=Trace())
                solver = Solver(settings.tol, None, shared[source])
                with solving(problem.rows):
                    found += run([problem], [solver.solve_many(problem, Y)])
            for at in sorted(set(found[0]).intersection(*found)):
                left[first + at] = source, 0.0
                self.seen = self.seen or self._seen(first, source, unit, found[0][at], shared)
                for step, own in zip(solved, found, strict=True):
                    step[first + at] = own[at]
        return left

    def _start(self, job: Job, w: np.ndarray | None) -> np.ndarray:
        """With nothing to go on from, the scores of the mean target or of the classes' shares."""
        source, target = job
        start = _narrowed(target, _zeros(*job) if w is None else w).copy()
        is_fresh = w is None and self.intercept and self.settings.solver == "auto"
        if is_fresh and self.loss.link == "log":
            start[-1] = log_of_mean(source, _encoder(target), self.loss)
        elif is_fresh and start.ndim == 2 and not source.has_offsets:
            start[:, -1] = log_of_shares(source, _encoder(target), len(start))
        elif isinstance(source, OffsetSource):
            start[-1] += source.shift
        return start

    def _loss_on(self, source: Source) -> Loss:
        return source.loss if isinstance(source, OffsetSource) else self.loss

    def _in_users_terms(self, solution: Solution, source: Source, problem: Problem) -> Solution:
        if isinstance(source, OffsetSource):
            solution = replace(solution, intercept=solution.intercept - source.shift)
        is_settled = problem.penalty or problem.penalty.bounded or solution.rank is not None
        if is_settled or self._partly or not (source.schema and source.schema.has_levels):
            return solution
        return with_centred_levels(solution, problem, source.schema)

    def _problems(self, jobs: Sequence[Job], resume: bool = False) -> Iterator[dict[int, Problem]]:
        """Groups that share a read, by the index of the job, at an alpha of 1."""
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
            if resume and not group[0].total_weight:
                group.pop().require_finite()
            for rows, at in zip(group, places, strict=False):
                source, encode = live[at]
                is_coupled = isinstance(encode, ClassIndex)
                loss = softmax(len(encode.kept)) if is_coupled else self._loss_on(source)  # type: ignore[attr-defined]
                problems[at] = Problem(rows, loss, self.intercept, ElasticNet(), Trace())
            if self.columns.standardize:
                self._measure({live[at][0]: (live[at][1], problems[at]) for at in problems}, resume)
            penalties: dict[tuple[Source, int], Penalty] = {}
            for at, problem in problems.items():
                if (key := (source := live[at][0], problem.outputs)) not in penalties:
                    penalties[key] = self._penalty(*key)
                problem.penalty = penalties[key]
                if change := self._changes.get(source):
                    rows = change.of_rows(problem.rows)
                    problems[at] = Problem(
                        rows, problem.loss, self.intercept, problem.penalty, Trace()
                    )
            yield problems

    def _measure(self, sources: dict[Source, tuple[Encoder, Problem]], resume: bool) -> None:
        """The columns' spreads, over all the rows that the model has been given."""
        problems = {}
        for source, (encode, problem) in sources.items():
            if source in self.spreads:
                continue
            problems[source] = problem
            if isinstance(source, OffsetSource):  # whose weights may hold the offset
                rows = source.source.rows(encode)
                problems[source] = Problem(rows, problem.loss, True, problem.penalty, Trace())
        group, earlier = list(problems.values()), resume and self._model._seen
        with np.errstate(all="ignore"):
            spreads = run(group, [Spread.about_means(each) for each in group])
        for source, spread in zip(problems, spreads, strict=True):
            self.spreads[source] = spread = earlier.spread.merged(spread) if earlier else spread
            if self.settings.solver != "auto":
                form = self.intercept, problems[source].rows.sparse
                self._changes[source] = self.columns.standardization(spread, *form)

    def _penalty(self, source: Source, outputs: int) -> Penalty:
        spread = self.spreads.get(source) if source not in self._changes else None
        return self.columns.penalty(self.l1_ratio, spread and self.columns.scales(spread), outputs)

    def _descend(
        self, at: int, source: Source, problem: Problem, w: np.ndarray, resume: bool
    ) -> Task[Solution]:
        model, change = self._model, self._changes.get(source)
        start = change.of_weights(w) if change else w
        if self.settings.solver == "gd":
            method = gradient_descent(problem, start, self.settings)
        else:
            progress = model._way_on(at, w) if resume else Progress(w, model._generator())

            def keep(last: Progress) -> None:
                self.progresses[at] = last.changed(change.inverse) if change else last

            progress = progress.changed(change) if change else progress
            method = stochastic_descent(problem, progress, self.settings, keep)
        solution = yield from follow(problem, method, start)
        if not change:
            return solution
        w = change.inverse.of_weights(weights_of(solution))
        return replace(solution, coef=w[:-1], intercept=float(w[-1]))

    def _seen(
        self, at: int, source: Source, problem: Problem, found: Solution, shared: dict[Any, Shared]
    ) -> Seen | None:
        if problem.outputs > 1:
            return None
        progress, spread = self.progresses.get(at), self.spreads.get(source)
        seen = (
            progress.seen()
            if progress
            else Seen.at_optimum(problem, found.objective, shared[source])
        )
        return replace(seen, center=spread.center, squares=spread.squares) if spread else seen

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
        table[kept if len(kept) > 2 else kept[-1]] = weights_of(solution)
        return replace(solution, coef=table[:, :-1], intercept=table[:, -1])


def _bar(done: int, total: int, width: int = 20) -> str:
    return f"[{'#' * (width * done // total):.<{width}}] {done} of {total} fits,"


def weights_of(solution: Solution) -> np.ndarray:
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

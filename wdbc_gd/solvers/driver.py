"""Runs the methods. It alone reads the rows, counts, reports progress and says "converged"."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from wdbc_kernels.backend import Block

from .certificate import Certifier, Claim, Proof
from .problem import Problem
from .requests import Fold, LossGrad, Reached, Request, T, Task
from .solution import Solution, Stop


def run(problems: Sequence[Problem], tasks: Sequence[Task[T]]) -> list[T]:
    """The result of a task for each problem. One read of their source serves all that wait."""
    results: dict[int, T] = {}
    answers: dict[int, Any] = dict.fromkeys(range(len(tasks)))
    while answers:
        waiting: dict[int, Request] = {}
        for index, answer in answers.items():
            try:
                while True:
                    request = tasks[index].send(answer)
                    problems[index].count_passes(1, request.rows)
                    if request.rows.source and len(answers) > 1:
                        waiting[index] = request
                        break
                    answer = _answer(request)
            except StopIteration as end:
                results[index] = end.value
        answers = dict(zip(waiting, _answer_together(list(waiting.values())), strict=True))
    return [results[index] for index in range(len(tasks))]


def _answer(request: Request) -> Any:
    if isinstance(request, LossGrad):
        return request.rows.loss_grad(request.loss, request.w, request.precise)
    return request.rows.fold(request.function, request.merge)


def _answer_together(requests: Sequence[Request]) -> list[Any]:
    if not requests or (source := requests[0].rows.source) is None:
        return []
    jobs = [request._replace(rows=None) for request in requests]  # type: ignore[arg-type]
    rows = [request.rows for request in requests]
    found = source.fold_together(rows, partial(_do, jobs), partial(_merge, jobs))
    return [
        (float(sums[-1]), sums[:-1]) if isinstance(request, LossGrad) else sums
        for request, sums in zip(requests, found, strict=True)
    ]


def _do(jobs: Sequence[Request], blocks: Sequence[Block]) -> list[Any]:
    results: list[Any] = [None] * len(jobs)
    passes: dict[Any, dict[int, np.ndarray]] = {}
    for index, job in enumerate(jobs):
        if isinstance(job, LossGrad):
            passes.setdefault((job.loss, job.precise), {})[index] = job.w
        else:
            results[index] = job.function(blocks[index])
    for (loss, precise), models in passes.items():
        W, options = np.array(list(models.values())), {} if precise else {"precise": False}
        found = blocks[0].sums(loss, [blocks[k] for k in models], W, **options)
        for index, sums in zip(models, found, strict=True):
            results[index] = sums
    return results


def _merge(jobs: Sequence[Request], first: list[Any], second: list[Any]) -> list[Any]:
    return [
        job.merge(a, b) if isinstance(job, Fold) else a + b
        for job, a, b in zip(jobs, first, second, strict=True)
    ]


def follow(problem: Problem, method: Task[Stop], w: np.ndarray) -> Task[Solution]:
    """For a method that proves nothing, and so stops by a rule of its own."""
    answer = None
    while True:
        try:
            event = method.send(answer)
        except StopIteration as end:
            return _solution(problem, w, end.value)
        if isinstance(event, Reached):
            w, answer = event.w, None
            problem.trace.record(*event.objectives)
        else:
            answer = yield event


def certify(judge: Certifier, method: Task[None], max_iter: int) -> Task[Solution]:
    """Runs a method until one of its claims is proved. It hears the proof of each that is not."""
    problem, trace = judge.problem, judge.problem.trace
    answer: Any = None
    w = None
    refused: list[tuple[Claim, Proof]] = []  # the best so far, if any
    while True:
        try:
            event = method.send(answer)
        except StopIteration:
            break
        if isinstance(event, Claim):
            answer = yield from judge.prove(event)
            if solution := _accepted(judge, event, answer, last=False):
                return solution
            refused = [min([(event, answer), *refused], key=_bound)]
        elif isinstance(event, Reached):
            w, answer = event.w, None
            trace.record(*event.objectives)
            if problem.has_no_optimum(trace.history[-1]):
                return _solution(problem, w, "separable")
            if len(trace.history) >= max_iter:
                break
        else:
            answer = yield event
    method.close()
    if w is not None:
        last = Claim((yield from problem.at(problem.to_v(w))))
        if not refused or last.point.value < refused[0][0].point.value - judge.allowed(last.point):
            proof = yield from judge.prove(last, last=True)
            # A bound on a point holds for a lower one too.
            refused = [(last, min([(last, proof), *refused], key=_bound)[1])]
    claim, proof = refused[0]
    ran_out = len(trace.history) >= max_iter
    return _accepted(judge, claim, proof, last=True) or _ended(
        problem, claim, proof.bound, "max_iter" if ran_out else "stalled"
    )


def _bound(judged: tuple[Claim, Proof]) -> float:
    return judged[1].at_most


def _accepted(judge: Certifier, claim: Claim, proof: Proof, last: bool) -> Solution | None:
    """Rounding excuses a gap only if no method can do better, or it is all of the objective."""
    problem, point, bound = judge.problem, claim.point, proof.bound
    allowed = judge.allowed(point)
    if proof.runaways:
        return _ended(problem, claim, None, "separable", proof.runaways)
    if proof.settled or (bound is not None and bound <= allowed):
        return _ended(problem, claim, bound, "converged")
    if judge.is_exact_fit(point):
        return _ended(problem, claim, 0.0, "converged")
    if last and bound is not None and (beyond := bound - judge.rounding(point, True)) <= allowed:
        return _ended(problem, claim, max(beyond, 0.0), "converged")
    return None


def _ended(
    problem: Problem, claim: Claim, bound: float | None, stop: Stop, runaways: tuple[int, ...] = ()
) -> Solution:
    value = claim.point.value
    problem.trace.end_at(value)
    gap = bound if not bound else bound / abs(value) if value else math.inf
    w = problem.to_w(claim.point.v) if claim.w is None else claim.w
    return _solution(problem, w, stop, gap, runaways)


def _solution(
    problem: Problem,
    w: np.ndarray,
    stop: Stop,
    gap: float | None = None,
    runaways: tuple[int, ...] = (),
) -> Solution:
    trace = problem.trace
    return Solution(
        coef=w[..., :-1] + 0.0,  # which turns -0.0 into 0.0
        intercept=float(w[-1]) if w.ndim == 1 else w[:, -1].copy(),
        solver=trace.method,
        backend=problem.rows.backend,
        stop=stop,
        n_iter=len(trace.history),
        passes=trace.passes,
        history=np.array(trace.history),
        seconds=np.array(trace.seconds),
        rank=trace.rank,
        gap=gap,
        _runaways=runaways,
        _of_zeros=not problem.loss.margin,
    )

"""Runs the methods. It alone reads the rows, counts, reports progress and says "converged"."""

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from wdbc_kernels.backend import Block
from wdbc_kernels.residence import on_host

from .certificate import Certifier, Claim, Proof
from .problem import Point, Problem
from .requests import LossGrad, Reached, Reduce, Request, T, Task, Together
from .solution import Solution, Stop


def run(problems: Sequence[Problem], tasks: Sequence[Task[T]]) -> list[T]:
    """The result of a task for each problem. One read of their source serves all that wait."""
    results: dict[int, T] = {}
    answers: dict[int, Any] = dict.fromkeys(range(len(tasks)))
    asked: dict[Any, dict[int, Together]] = {}
    while answers:
        waiting: dict[int, Request] = {}
        for index, answer in answers.items():
            try:
                while not isinstance(request := tasks[index].send(answer), Together):
                    problems[index].count_passes(1, request.rows)
                    if request.rows.source and len(answers) > 1:
                        waiting[index] = request
                        break
                    answer = _answer(request)
                else:
                    asked.setdefault(request.key, {})[index] = request
            except StopIteration as end:
                results[index] = end.value
        answers = dict(zip(waiting, _answer_together(list(waiting.values())), strict=True))
        if asked and not answers:  # they wait for all that may yet join them
            group = asked.pop(min(asked, key=itemgetter(0)))
            found = next(iter(group.values())).function([each.item for each in group.values()])
            answers = dict(zip(group, found, strict=True))
    return [results[index] for index in range(len(tasks))]


def _answer(request: Request) -> Any:
    if isinstance(request, LossGrad):
        return request.rows.loss_grad(request.loss, request.w, request.precise)
    return request.rows.reduce(request.function, request.merge)


def _answer_together(requests: Sequence[Request]) -> list[Any]:
    if not requests or (source := requests[0].rows.source) is None:
        return []
    jobs = [request._replace(rows=None) for request in requests]  # type: ignore[arg-type]
    rows = [request.rows for request in requests]
    found = source.reduce_together(rows, partial(_do, jobs), partial(_merge, jobs))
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
        W = np.array(list(models.values()))
        found = blocks[0].sums(loss, [blocks[k] for k in models], W, precise)
        for index, sums in zip(models, found, strict=True):
            results[index] = sums
    return results


def _merge(jobs: Sequence[Request], first: list[Any], second: list[Any]) -> list[Any]:
    return [
        job.merge(a, b) if isinstance(job, Reduce) else a + b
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


def certify(certifier: Certifier, method: Task[None], max_iter: int) -> Task[Solution]:
    """Runs a method until one of its claims is proved. It hears the proof of each that is not."""
    problem, history = certifier.problem, certifier.problem.trace.history
    answer: Any = None
    w, best, proof = None, None, Proof()  # the last iterate, and the best of the claims
    with suppress(StopIteration):
        while len(history) < max_iter:
            event, answer = method.send(answer), None
            if isinstance(event, Claim):
                answer = yield from certifier.prove(event)
                if stop := _verdict(certifier, event.point, answer):
                    return _proved(problem, event.point, *stop)
                if best is None or answer.bound <= proof.bound:
                    best, proof = event.point, answer
            elif isinstance(event, Reached):
                w = event.w
                problem.trace.record(*event.objectives)
                if history and problem.is_separated(history[-1]):
                    return _solution(problem, w, "separable")
            else:
                answer = yield event
    last = best if w is None else (yield from problem.at(problem.to_v(w)))
    assert last is not None
    if best is None or last.value < best.value - certifier.allowed(last):
        # A bound on a point holds for a lower one too.
        found = yield from certifier.prove(Claim(last), last=True)
        best, proof = last, found._replace(bound=min(found.bound, proof.bound))
    # Rounding excuses a gap only if no method can do better.
    excused = proof._replace(bound=max(proof.bound - certifier.rounding(best, True), 0.0))
    stop = _verdict(certifier, best, proof) or _verdict(certifier, best, excused)
    short: Stop = "max_iter" if len(history) >= max_iter else "stalled"
    return _proved(problem, best, *(stop or (short, proof)))


def converged(problem: Problem, w: np.ndarray, value: float, bound: float) -> Solution:
    """For one of many points that were proved together."""
    problem.trace.history, problem.trace.seconds = [], []
    return _proved(problem, Point(w, value, w, w), "converged", Proof(bound))


def _verdict(certifier: Certifier, point: Point, proof: Proof) -> tuple[Stop, Proof] | None:
    if proof.separating:
        return "separable", proof._replace(bound=math.inf)
    if proof.bound <= certifier.allowed(point):
        return "converged", proof
    if not certifier.is_convex and certifier.is_stationary(point):
        return "converged", proof
    return ("converged", Proof(0.0)) if certifier.is_exact_fit(point) else None


def _proved(problem: Problem, point: Point, stop: Stop, proof: Proof) -> Solution:
    problem.trace.end_at(point.value)
    gap = proof.bound / (abs(point.value) or math.ulp(0)) if proof.bound < math.inf else None
    return _solution(problem, point.w, stop, gap=gap, _separating=proof.separating)


def _solution(problem: Problem, w: np.ndarray, stop: Stop, **proved: Any) -> Solution:
    trace, w = problem.trace, on_host(w)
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
        _of_zeros=not problem.loss.margin,
        **proved,
    )

"""Races that are not cases of `wdbc-gd bench`: results are checked, then timed in turns.

The figures go to `extra_info`, and are printed under `-s`: "X over ours" is X's time divided by
ours, and only a lower bound where "X reached" is false.
"""

import json
import warnings
from functools import partial
from statistics import median

import numpy as np

from wdbc_gd.bench.measure.contest import timed
from wdbc_gd.bench.measure.effort import Trial, fewest_iterations
from wdbc_gd.bench.measure.stopwatch import settle
from wdbc_kernels.cpu.runtime.private import thread_count

GAP = 1e-8
LEAST_PATIENCE_SECONDS = 0.5


def race(benchmark, ours, others, rounds, **figures):
    """Time everyone in turns. A ratio is the median, over rounds, of their time over ours."""
    seconds = {name: [] for name in others}

    def others_first():
        for name, call in others.items():
            settle()
            seconds[name].append(timed(call)[1])
        settle()

    if benchmark.disabled:
        benchmark(ours)
        return
    benchmark.pedantic(ours, setup=others_first, rounds=rounds)
    figures["our threads"] = thread_count()
    figures["our seconds"] = benchmark.stats["median"]
    for name, samples in seconds.items():
        figures[f"{name} seconds"] = median(samples)
        figures[f"{name} over ours"] = median(np.divide(samples, benchmark.stats["data"]))
    report(benchmark, **figures)


def report(benchmark, **figures):
    benchmark.extra_info.update(figures)
    if not benchmark.disabled:
        print(f"\n{benchmark.name}", json.dumps(benchmark.extra_info, indent=2))


def gap_function(problem, X, y, optimum):
    return lambda coef, intercept=0.0: abs(problem.objective(X, y, coef, intercept) / optimum - 1)


def rival_at_its_best(name, fit, gap, patience):
    """The rival with the fewest iterations that reach the gap, and a note of them.

    If it is still short after `patience` seconds it stops there, and its time is a lower bound.
    """

    def quietly(iterations):
        with warnings.catch_warnings(action="ignore"):  # the gap tells whether it converged
            return fit(iterations)

    def attempt(iterations):
        coef, seconds = timed(partial(quietly, iterations))
        return Trial(iterations, gap(coef), seconds)

    best = fewest_iterations(attempt, GAP, max(patience, LEAST_PATIENCE_SECONDS))
    note = {"max_iter": best.effort, "gap": best.gap, "reached": bool(best.gap <= GAP)}
    return {name: partial(quietly, best.effort)}, {f"{name} {k}": v for k, v in note.items()}

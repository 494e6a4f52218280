"""What the threads of a kernel over packed columns share, and the scores that all of them need."""

from typing import Any, NamedTuple

import numpy as np

from ..dense.job import Pass, load_coef, prepare, score_rows
from ..runtime.jit import helper, inlined
from ..runtime.pointers import Pointer, opaque, pointer
from .packed import ROW_STEP


class Job(NamedTuple):
    numbers: Pass  # a Fortran-ordered matrix of their own, with the targets and the intercept
    codes: Pointer
    categories: int
    scored: int  # how many of them have to be looked up: none while every coefficient is 0
    has_rest: bool
    values: Pointer
    columns: Pointer
    starts: Pointer
    coef: Pointer  # of every column, then a 0 for the code of no level


@inlined
def start_job(given: tuple[Any, ...]) -> Job:
    """From what `GroupedBlock._run` gives a kernel."""
    arrays, categories, scored, fields, workspace, loss, parameters, number_w, coef = given
    numbers, codes, values, columns, starts = arrays
    dense = prepare(numbers, fields, workspace, loss, parameters, number_w)
    load_coef(dense)
    return Job(
        dense,
        pointer(codes),
        categories,
        scored,
        len(starts) > 0,
        pointer(values),
        pointer(columns),
        pointer(starts),
        pointer(coef),
    )


@inlined
def rest_of(job: Job, row: int) -> tuple[Any, Any]:
    """Where a row's sparse entries start and stop."""
    if not job.has_rest:
        return 0, 0
    return np.int64(job.starts[row]), np.int64(job.starts[row + 1])


@helper
def score_tile(job: Job, row: int, count: int, scores: Pointer) -> None:
    """Without the intercept. `row` is a multiple of ROW_STEP; `scores` has room for vectors."""
    score_rows(job.numbers, row, count, scores)
    coef, width = job.coef, job.scored
    for first in range(0, count if width else 0, ROW_STEP):
        codes, out = job.codes + (row + first) * width, scores + first
        a, b, c, d = out[0], out[1], out[2], out[3]
        at = 0
        while at < width:
            a += coef[codes[at]]
            b += coef[codes[at + width]]
            c += coef[codes[at + 2 * width]]
            d += coef[codes[at + 3 * width]]
            at = opaque(at + 1)
        out[0], out[1], out[2], out[3] = a, b, c, d
    for index in range(count if job.has_rest else 0):
        at, stop = rest_of(job, row + index)
        even, odd = scores[index], 0.0
        while at + 1 < stop:
            even += job.values[at] * coef[job.columns[at]]
            odd += job.values[at + 1] * coef[job.columns[at + 1]]
            at += 2
        if at < stop:
            even += job.values[at] * coef[job.columns[at]]
        scores[index] = even + odd

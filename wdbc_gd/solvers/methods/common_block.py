"""A preconditioner for tall sparse rows: a Hessian on the common columns, a diagonal for the rest.

Common columns (a table's numbers and small categories, a language's frequent words) meet in most
rows, so they hold nearly all the correlation that slows L-BFGS. A sample suffices to measure it.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from ..local_model import hessian_on
from ..problem import Problem
from ..quadratic import cholesky_solve
from ..requests import Task
from ..sampling import FACTOR_SPEED, sample_size

_LEAST_SAMPLE = 2000
_LEAST_ENTRIES = 4  # of a common column, in the sample
_MOST_COLUMNS = 384
_MOST_PASSES = 2  # that one block may cost
_DOUBT = 0.1  # of a row's curvature, added since columns may agree in the sample alone


class CommonBlock(NamedTuple):
    sample: Problem
    columns: np.ndarray
    counts: np.ndarray  # of their entries in the sample

    def preconditioner(
        self, v: np.ndarray, diagonal: np.ndarray
    ) -> Task[Callable[[np.ndarray], np.ndarray] | None]:
        """At v. `diagonal` is the loss's Hessian's, but for a common factor."""
        problem, count = self.sample, len(self.columns)
        hessian = yield from hessian_on(problem, v, self.columns)
        own, known = hessian.diagonal()[:count].copy(), diagonal[self.columns] > 0
        if not (np.isfinite(hessian).all() and own[known].all() and known.any()):
            return None
        diagonal = diagonal * np.median(own[known] / diagonal[self.columns][known])
        diagonal[: problem.columns] += problem.penalty.l2
        scale = np.where(diagonal > 0, 1 / diagonal, 0)
        hessian[np.diag_indices(count)] += problem.penalty.l2 + _DOUBT * own / self.counts
        upper, failed = lapack.dpotrf(hessian)
        entries = np.append(self.columns, problem.columns)[: len(hessian)]

        def precondition(slopes: np.ndarray) -> np.ndarray:
            result = scale * slopes
            result[entries] = cholesky_solve(upper, slopes[entries])
            return result

        return None if failed else precondition


def common_block(problem: Problem) -> CommonBlock | None:
    """None where it does not apply. Choosing columns would take a GPU's rows to the host."""
    rows, columns = problem.rows.shape
    if not problem.rows.sparse or problem.penalty.l1 or rows < columns or problem.on_device:
        return None
    sample = problem.sample(sample_size(problem, 0) or _LEAST_SAMPLE)
    X = next(sample.blocks()).to_host().X
    counts = np.bincount(X.indices, minlength=columns)
    ranked = np.flatnonzero(counts >= _LEAST_ENTRIES)
    ranked = ranked[np.argsort(-counts[ranked], kind="stable")[:_MOST_COLUMNS]]
    products = np.cumsum(counts[ranked]) ** 2 / (2 * X.shape[0])
    costs = products + np.arange(len(ranked)) ** 3 / FACTOR_SPEED
    chosen = np.sort(ranked[costs <= _MOST_PASSES * X.nnz * rows / X.shape[0]])
    if len(chosen) < 2 or not sample.total_weight:
        return None
    return CommonBlock(problem.variant(rows=sample), chosen, counts[chosen])

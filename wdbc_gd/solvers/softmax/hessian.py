"""The true Hessian of the softmax objective, on all entries of v or on those that matter."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from wdbc_kernels.backend import Block
from wdbc_kernels.losses.softmax import complements, probabilities

from ..local_model import LocalModel
from ..quadratic import model_step
from ..requests import Fold, Task
from .problem import SoftmaxProblem

_PART_ENTRIES = 1 << 20


class SoftmaxModel(LocalModel):
    problem: SoftmaxProblem

    def step(self, v: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        problem, entries, step = self.problem, self.entries, np.zeros(len(v))
        if size := len(self.hessian):
            l1, penalised = problem.penalty.l1, size - (problem.size - problem.columns)
            step[entries] = model_step(self.hessian, gradient[entries], v[entries], l1, penalised)
        return step


def softmax_model(
    problem: SoftmaxProblem, v: np.ndarray, coefs: np.ndarray | None, share: float = 1.0
) -> Task[SoftmaxModel]:
    """On these coefficients (None is all) and the intercepts. See `local_model` for `share`."""
    coefs = np.arange(problem.columns) if coefs is None else coefs
    entries = np.concatenate([coefs, np.arange(problem.columns, problem.size)])
    if not len(entries):
        return SoftmaxModel(problem, entries, np.empty((0, 0)))
    classes, columns = np.divmod(entries, problem.features)
    classes[len(coefs) :] = entries[len(coefs) :] - problem.columns
    columns[len(coefs) :] = problem.features
    function = partial(_hessian, problem.to_w(v), problem.center, classes, columns)
    hessian = (yield Fold(problem.rows, function)) * (share / problem.rows.total_weight)
    hessian[np.diag_indices(len(coefs))] += problem.penalty.l2
    return SoftmaxModel(problem, entries, hessian)


def parts(block: Block, row_entries: int) -> Iterator[Block]:
    """The block in runs of rows, for work that holds so many numbers for each row."""
    count = block.shape[0]
    most = max(_PART_ENTRIES // row_entries, 256)
    if count > most and not block.sparse:  # a run is a copy
        most = max(_PART_ENTRIES // (row_entries + block.shape[1]), 64)
    for start in range(0, count, most):
        yield block if count <= most else block.take(np.arange(start, min(start + most, count)))


@np.errstate(all="ignore")
def _hessian(
    W: np.ndarray, center: np.ndarray, classes: np.ndarray, columns: np.ndarray, block: Block
) -> np.ndarray:
    """Between classes it is −p · p′ · x xᵀ, one product. Within one it is p · (1 − p) · x xᵀ."""
    used, places = np.unique(columns, return_inverse=True)
    features = used[used < len(center)]
    members = [np.flatnonzero(classes == each) for each in range(len(W))]
    hessian = np.zeros((len(classes), len(classes)))
    within = [np.zeros((len(own), len(own))) for own in members]
    for part in parts(block, len(classes) + len(W)):
        shares, weights = probabilities(part.many_scores(W)), part.host_targets()[1]
        lines = np.ones((len(used), part.shape[0]))
        if len(features):
            X = part.to_host().X[:, features]
            lines[: len(features)] = ((X.toarray() if part.sparse else X) - center[features]).T
        if weights is not None:
            lines *= np.sqrt(weights, dtype=float)
            shares[:, weights == 0] = 0
        scaled = lines[places]
        for own, total, roots in zip(
            members, within, np.sqrt(shares * complements(shares)), strict=True
        ):
            rows = scaled[own] * roots
            total += rows @ rows.T
        scaled *= shares[classes]
        hessian -= scaled @ scaled.T
    for own, total in zip(members, within, strict=True):
        hessian[np.ix_(own, own)] = total
    return hessian

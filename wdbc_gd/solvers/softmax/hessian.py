"""The true Hessian of the softmax objective, on all entries of v or on those that matter."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from wdbc_kernels.backend import Block
from wdbc_kernels.losses.softmax import complements, probabilities
from wdbc_kernels.residence import beside, device_of
from wdbc_kernels.selector import array_module
from wdbc_kernels.storage.gpu_arrays import on_host

from ..local_model import LocalModel
from ..quadratic import model_step
from ..requests import Fold, Task
from .problem import SoftmaxProblem

_PART_ENTRIES = 1 << 20
_GPU_PART_ENTRIES = 1 << 23  # a launch takes as long as many thousand entries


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
    count, entries = block.shape[0], _GPU_PART_ENTRIES if block.backend.on_device else _PART_ENTRIES
    most = max(entries // row_entries, 256)
    if count > most and not block.sparse:  # a run is a copy
        most = max(entries // (row_entries + block.shape[1]), 64)
    for start in range(0, count, most):
        yield block if count <= most else block.take_run(start, min(start + most, count))


def _hessian(
    W: np.ndarray, center: np.ndarray, classes: np.ndarray, columns: np.ndarray, block: Block
) -> np.ndarray:
    with np.errstate(all="ignore"), device_of(block.X):
        return _local_hessian(W, center, classes, columns, block)


def _local_hessian(
    W: np.ndarray, center: np.ndarray, classes: np.ndarray, columns: np.ndarray, block: Block
) -> np.ndarray:
    """Between classes it is −p · p′ · x xᵀ, one product. Within one it is p · (1 − p) · x xᵀ."""
    used, places = np.unique(columns, return_inverse=True)
    features, xp, there = used[used < len(center)], array_module(block.X), partial(beside, block.X)
    members = [np.flatnonzero(classes == each) for each in range(len(W))]
    total = xp.zeros((len(classes), len(classes)))
    within = [xp.zeros((len(own), len(own))) for own in members]
    places, owners, middle, *local_members = map(
        there, (places, classes, center[features], *members)
    )
    for part in parts(block, len(classes) + len(W)):
        shares, weights = probabilities(part.matmat(W)), part.local_targets()[1]
        lines = xp.ones((len(used), part.shape[0]))
        if len(features):
            lines[: len(features)] = (_dense_columns(part, features) - middle).T
        if weights is not None:
            lines *= np.sqrt(weights.astype(np.float64))
            shares = np.where(weights, shares, 0)
        scaled = lines[places]
        for own, square, roots in zip(
            local_members, within, np.sqrt(shares * complements(shares)), strict=True
        ):
            rows = scaled[own] * roots
            square += rows @ rows.T
        scaled *= shares[owners]
        total -= scaled @ scaled.T
    hessian = on_host(total)
    for own, square in zip(members, within, strict=True):
        hessian[np.ix_(own, own)] = on_host(square)
    return hessian


def _dense_columns(block: Any, columns: np.ndarray) -> Any:
    if block.backend.on_device:
        return block.take_columns(columns).dense_rows()
    X = block.to_host().X[:, columns]
    return X.toarray() if block.sparse else X

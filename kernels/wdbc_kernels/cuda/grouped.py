"""Numbers and category codes together on a GPU, never expanded.

The levels' part of the scores comes first. The fused dense kernels add theirs, and leave each
row's slope for the levels to gather. Inside, the levels' columns come before the numbers.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ..backend import Backend, Block, UpdateRule
from ..caching import cached_property
from ..losses.loss import Loss
from ..storage.grouped import GroupedMatrix, joined_csr, joined_numbers, places_of
from ..storage.groups import Codes, Dense
from .dense import GpuDenseBlock, upload_dense
from .dense_models import fused_models, model_scores
from .descent import DescendingBlock
from .device import Array, Device
from .models import Models
from .plan import MOST_MODELS, WIDEST_MANY
from .rows import GpuTargets
from .sparse import GpuSparseBlock
from .sparse_matrix import Runs, SparseMatrix, index_type


class GpuGroups:
    """`order` has the place of each of the levels' columns, and then of each of the numbers."""

    def __init__(self, levels: SparseMatrix, numbers: Array, order: np.ndarray) -> None:
        self.levels, self.numbers, self.order = levels, numbers, order
        self.shape, self.nnz = (levels.shape[0], len(order)), levels.nnz + numbers.size
        self.dtype = np.result_type(levels.dtype, numbers.dtype)

    @cached_property
    def places(self) -> np.ndarray:
        """The inverse of `order`."""
        return np.argsort(self.order)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.levels.__dlpack_device__()

    def joined(self) -> SparseMatrix:
        """One matrix, with the columns in their places."""
        levels, (places, others) = self.levels, np.split(self.order, [self.levels.shape[1]])
        with levels.device.active():
            wide = levels.renamed(np.append(places, -1), self.shape[1])
            return wide.with_columns(self.numbers, others)

    def get(self) -> Any:
        return self.joined().get()


def upload_groups(device: Device, X: GroupedMatrix) -> GpuGroups | SparseMatrix:
    """Of a matrix that is not all dense."""
    numbers = [part for part in X.parts if isinstance(part[0], Dense)]
    others = [part for part in X.parts if not isinstance(part[0], Dense)]
    if len(places_of(numbers)) > WIDEST_MANY:
        numbers, others = [], X.parts
    places = places_of(others)
    parts: list[Any] = [(group, np.searchsorted(places, own)) for group, own in others]
    if all(isinstance(group, Codes) for group, _ in parts):
        shape = X.shape[0], len(places)
        codes = device.empty((shape[0], len(parts)), index_type(shape))
        for at, (group, own) in enumerate(parts):
            names = device.upload(np.append(own, -1).astype(codes.dtype))
            codes[:, at] = names[device.upload(group.codes).astype(codes.dtype)]
        levels = SparseMatrix(device, Runs(None, codes.reshape(-1), None, len(parts)), shape)
    else:
        levels = SparseMatrix.upload(device, joined_csr(parts, len(places)))
    if not numbers:
        return levels
    order = np.append(places, places_of(numbers))
    return GpuGroups(levels, upload_dense(device, joined_numbers(numbers)), order)


class GpuGroupedBlock(DescendingBlock):
    """Computes in float64."""

    X: GpuGroups
    sparse = True

    def __init__(self, backend: Backend, device: Device, X: GpuGroups, targets: GpuTargets) -> None:
        super().__init__(backend, device, X, targets)
        self._levels = GpuSparseBlock(backend, device, X.levels, targets)
        self._numbers = GpuDenseBlock(backend, device, X.numbers, targets)
        self._split = X.levels.shape[1]

    def inward(self, values: Array) -> Array:
        return self._reordered(values, self.X.order)

    def outward(self, values: Array) -> Array:
        return self._reordered(values, self.X.places)

    def _reordered(self, values: Array, order: np.ndarray) -> Array:
        order = np.append(order, np.arange(self.shape[1], values.shape[-1]))
        return values[..., order if isinstance(values, np.ndarray) else self.device.upload(order)]

    def reserve_work_space(self) -> None:
        _ = self.X.levels.columns
        super().reserve_work_space()

    def take_columns(self, columns: np.ndarray) -> Block:
        kept = np.flatnonzero(np.isin(self.X.order, columns))
        first, second = kept[kept < self._split], kept[kept >= self._split] - self._split
        if not len(first) or not len(second):
            return (
                self._levels.take_columns(first)
                if len(first)
                else self._numbers.take_columns(second)
            )
        parts = self._levels.take_columns(first).X, self._numbers.take_columns(second).X
        order = np.searchsorted(columns, self.X.order[kept])
        return self._like(GpuGroups(*parts, order), self.targets)

    @cached_property
    def _joined(self) -> GpuSparseBlock:
        return GpuSparseBlock(self.backend, self.device, self.X.joined(), self.targets)

    def sweep(
        self,
        loss: Loss,
        w: np.ndarray,
        steps: np.ndarray,
        rule: UpdateRule,
        order: np.ndarray,
        batch_size: int,
        average: bool = False,
    ) -> tuple[np.ndarray, float, np.ndarray | None]:
        return self._joined.sweep(loss, w, steps, rule, order, batch_size, average)

    def first_non_finite(self) -> tuple[float, int, int] | None:
        return self._joined.first_non_finite()

    def dense_rows(self) -> Array:
        return self.X.joined().dense()

    def _host_matrix(self) -> Any:
        return self.X.get()

    def take_matrix(self, rows: Array) -> GpuGroups:
        return GpuGroups(self.X.levels.take(rows), self._numbers.take_matrix(rows), self.X.order)

    def row_scores(self, w: Array, precise: bool) -> Array:
        scores = self._numbers.row_scores(w[self._split :], True)
        scores += self._levels.dots(w)
        return scores

    def column_sums(self, factors: Array, sums: Array, center: np.ndarray | None = None) -> None:
        first, second = (None, None) if center is None else np.split(center, [self._split])
        self._levels.column_sums(factors, sums, first)
        self._numbers.column_sums(factors, sums[self._split :], second)

    def _sum_rows(
        self, loss: Loss, parameters: Array, w: Array, precise: bool, sums: Array
    ) -> None:
        carried = self._levels.dots(w)
        partials = self._numbers.fused_pass(loss, parameters, w[self._split :], True, None, carried)
        self._levels.gather(carried, sums, partials)

    def _numbers_of(self, models: Models) -> Models:
        return models._replace(W=models.W[self._split :])

    def model_scores(self, models: Models) -> Array:
        carried = self._levels.many_dots(models)
        return model_scores(self.device, self.X.numbers, self._numbers_of(models), carried)

    def _rmatmat(self, factors: Array) -> Array:
        parts = (each._rmatmat(factors) for each in (self._levels, self._numbers))
        return self.device.xp.concatenate(list(parts))

    def _sum_models(self, models: Models) -> Array:
        if models.size > MOST_MODELS:
            return super()._sum_models(models)
        carried = self._levels.many_dots(models)
        partials = fused_models(self.device, self.X.numbers, self._numbers_of(models), carried)
        return self._levels.gather_many(carried, partials)

    def gram(self, curvatures: Array, center: np.ndarray) -> np.ndarray:
        device, split, numbers = self.device, self._split, self.X.numbers
        levels, (middle,) = (
            self._levels.centred(center[:split]),
            device.upload_together(center[split:]),
        )
        hessian = np.empty((self.shape[1] + 1,) * 2)
        square = levels.gram(curvatures, np.zeros(split))
        hessian[:split, :split], hessian[:split, -1] = square[:-1, :-1], square[:-1, -1]
        for first in range(0, numbers.shape[1], MOST_MODELS):
            some = slice(first, first + MOST_MODELS)
            factors = (numbers[:, some] - middle[some]) * curvatures[:, None]
            products = levels._rmatmat(device.xp.ascontiguousarray(factors))
            hessian[:split, split:-1][:, some] = device.download(products)
        hessian[split:, :split] = hessian[:split, split:].T
        hessian[split:, split:] = self._numbers.gram(curvatures, center[split:])
        return hessian

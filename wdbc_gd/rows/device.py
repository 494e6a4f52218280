"""Rows whose X and y are both on a GPU. Their checks, counts and encodings run there."""

from collections.abc import Callable
from typing import Any

import numpy as np

from wdbc_kernels.residence import beside, device_of
from wdbc_kernels.selector import array_module
from wdbc_kernels.storage.gpu_arrays import GpuRecords, to_host

from .arrays import as_matrix, as_weights, floats_on_gpu, one_per_row
from .base import Rows, T
from .memory import MemoryRows, MemorySource
from .targets import Encoder, packed


class DeviceSource(MemorySource):
    targets_on_gpu = True

    def __init__(self, X: Any, y: Any, sample_weight: Any, backend: str, targets: int) -> None:
        self._X, self._backend = as_matrix(X), backend
        count, self.columns = self._X.shape
        with device_of(self._X):
            y = beside(self._X, y)
            if targets > 1:
                one_per_row(y[:, 0], "y", count)
                self._y = GpuRecords(targets=floats_on_gpu(y, "y"))
            else:
                self._y = one_per_row(y, "y", count)
            self._weights = as_weights(sample_weight, count, self._X)

    def map_targets(self, function: Callable[[np.ndarray, np.ndarray | None], T]) -> list[T]:
        with device_of(self._X):
            return super().map_targets(function)

    def tag(self, groups: np.ndarray) -> None:
        if not self.targets_on_gpu:
            super().tag(groups)
            return
        with device_of(self._X):
            rows = array_module(groups).arange(len(groups))
        self._y = GpuRecords(given=self._y, row=rows, group=groups)

    def download_targets(self) -> None:
        """For work that only the host can do. It must come before `tag`."""
        if self.targets_on_gpu:
            many = isinstance(self._y, GpuRecords)
            self._y = packed(self._y["targets"]) if many else to_host(self._y)
            self._weights = None if self._weights is None else to_host(self._weights)
            self.targets_on_gpu = False

    def rows(self, encode: Encoder) -> Rows:
        with device_of(self._X):
            return super().rows(encode)

    def _attached(self, y: Any, weights: Any) -> MemoryRows:
        if self.targets_on_gpu and self._placed and not self._placed.backend.on_device:
            y, weights = to_host(y), None if weights is None else to_host(weights)  # `auto` gave up
        return super()._attached(y, weights)

    def matmat(self, W: np.ndarray) -> Any:
        """A row of scores on the GPU for each row of W. `rows` must have been asked for."""
        assert self._placed is not None
        return beside(self._X, self._placed.matmat(W))

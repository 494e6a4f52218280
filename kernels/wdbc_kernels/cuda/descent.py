"""Runs of descent steps on a GPU, with no wait for the host between them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..backend import UpdateRule
from ..losses.loss import Loss
from .block import GpuBlock
from .device import Array
from .plan import MAX_THREADS, WARP, ceil_div
from .source import program

WATCHDOG_ROWS = 1 << 14  # most rows in a launch of several steps, where long kernels are ended

_UPDATE = program("update")


class Descent(NamedTuple):
    """The state of a descent on the GPU, in the order in which the kernels take it."""

    w: Array
    steps: Array
    center: Array
    scale: Array
    l1: float
    l2: float
    intercept: bool
    values: Array  # the loss that each step met
    iterates: Array | None


class DescendingBlock(GpuBlock, ABC):
    def descend(
        self, loss: Loss, w: np.ndarray, steps: np.ndarray, rule: UpdateRule, precise: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        if len(steps) == 0:
            return w.copy(), np.empty(0)
        device = self.device
        with device.active():
            parameters, descent = self._start(loss, w, steps, rule, average=False)
            for _, launch in self._launches(descent, self.shape[0]):
                self._descend(loss, parameters, launch, precise)
            return self.outward(device.download(descent.w)), device.download(descent.values)

    def _start(
        self, loss: Loss, w: np.ndarray, steps: np.ndarray, rule: UpdateRule, average: bool
    ) -> tuple[Array, Descent]:
        parameters, w, steps, center, scale = self.device.upload_together(
            loss.values,
            self._checked_w(w),
            steps,
            *map(self._per_column, (rule.center, rule.scale)),
        )
        values = self.device.zeros(len(steps))
        iterates = self.device.zeros(len(w)) if average else None
        penalties = float(rule.l1), float(rule.l2)
        descent = Descent(
            w, steps, center, scale, *penalties, bool(rule.intercept), values, iterates
        )
        return parameters, descent

    def _launches(self, descent: Descent, step_rows: int) -> Iterator[tuple[slice, Descent]]:
        """Runs of steps short enough for one launch, each with its part of a sweep's order."""
        count = len(descent.steps)
        most = max(WATCHDOG_ROWS // step_rows, 1) if self.device.has_watchdog else count
        for first in range(0, count, most):
            part = slice(first, first + most)
            launch = descent._replace(steps=descent.steps[part], values=descent.values[part])
            yield slice(part.start * step_rows, part.stop * step_rows), launch

    def _descend(self, loss: Loss, parameters: Array, descent: Descent, precise: bool) -> None:
        """Queue every step without waiting for any."""
        sums = self.device.empty(self.shape[1] + 2)
        for index in range(len(descent.steps)):
            self._sum_rows(loss, parameters, descent.w, precise, sums)
            self._update(descent, index, sums, share=1.0, penalised=True)

    def _update(
        self, descent: Descent, index: int, sums: Array, share: float, penalised: bool = False
    ) -> None:
        columns = self.shape[1]
        threads = min(WARP * ceil_div(columns, WARP), MAX_THREADS)
        arguments = sums, share, penalised, index, columns, *descent
        self.device.launch(_UPDATE, "update", 1, threads, *arguments)


class SweepingBlock(DescendingBlock):
    @abstractmethod
    def _sweep(
        self, loss: Loss, parameters: Array, descent: Descent, order: Array, batch_size: int
    ) -> None:
        """Queue a stochastic descent."""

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
        if batch_size < 1 or len(steps) != ceil_div(len(order), batch_size):
            raise ValueError(
                f"{len(steps)} step sizes do not fit {len(order)} rows in batches of {batch_size}"
            )
        if len(order) == 0:
            return w.copy(), 0.0, np.zeros(len(w)) if average else None
        device = self.device
        with device.active():
            parameters, descent = self._start(loss, w, steps, rule, average)
            order_on_gpu = device.upload(self._checked_rows(order))
            batch_size = min(int(batch_size), len(order))
            for positions, launch in self._launches(descent, batch_size):
                self._sweep(loss, parameters, launch, order_on_gpu[positions], batch_size)
            iterates = device.download(descent.iterates) if average else None
            with np.errstate(all="ignore"):  # callers look for inf and NaN
                met = float(device.download(descent.values).sum())
            return device.download(descent.w), met, iterates

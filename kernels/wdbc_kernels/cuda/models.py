"""Many models as the kernels take them; see `kernels/models.cuh`."""

from __future__ import annotations

from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from ..losses import half_squared
from ..losses.loss import Loss
from .device import Array, Device
from .plan import WARP, padded_models
from .source import Program, program

FLOAT64 = np.dtype(np.float64)


class Mode(IntEnum):
    SCORES, FACTORS, LOSS, SOFTMAX = range(4)


class Models(NamedTuple):
    mode: Mode
    size: int  # how many there are
    W: Array = None  # a padded line for each column, and one of intercepts
    addresses: Array = None
    parameters: Array = None
    loss: Loss = half_squared  # only with Mode.LOSS does a kernel call it
    target: np.dtype = FLOAT64

    @classmethod
    def upload(
        cls,
        device: Device,
        mode: Mode,
        W: np.ndarray,
        real: np.dtype = FLOAT64,
        targets: Sequence[Any] = (),
        loss: Loss = half_squared,
    ) -> Models:
        """In one transfer. `targets` has each model's y and weights, all of one type."""
        lines = np.zeros((W.shape[1], padded_models(len(W))), real)
        with np.errstate(over="ignore"):  # callers look for inf
            lines[:, : len(W)] = W.T
        addresses = [
            0 if each is None else device.address(each) for pair in targets for each in pair
        ]
        words = lines.reshape(-1).view(FLOAT64), np.array([*addresses, 0], np.int64).view(FLOAT64)
        first, second, parameters = device.upload_together(*words, loss.values)
        on_gpu = first.view(real).reshape(lines.shape), second.view(np.int64), parameters
        return cls(mode, len(W), *on_gpu, loss, targets[0][0].dtype if targets else FLOAT64)

    @property
    def real(self) -> np.dtype:
        return FLOAT64 if self.W is None else self.W.dtype

    def program(self, file: str, **settings: Any) -> Program:
        return program(file, self.loss.formula, MODE=self.mode, Target=self.target, **settings)

    def to_factors(self, device: Device, scores: Array) -> Array:
        """Turn scores into weighted slopes. Gives partial sums of those, and then of the losses."""
        count = len(scores)
        partials = device.empty((device.threads_for(count) // WARP, 2 * self.size))
        arguments = scores, count, self.size, self.addresses, self.parameters, partials
        device.spread(self.program("many_factors"), "many_factors", count, *arguments)
        return partials

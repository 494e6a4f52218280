"""What a method yields to the driver: sums that it needs, and how far it has come."""

import operator
from collections.abc import Callable, Generator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from wdbc_kernels.backend import Block
from wdbc_kernels.losses.loss import Loss

from ..rows import Rows

T = TypeVar("T")


class LossGrad(NamedTuple):
    """Asks for the summed loss and its gradient."""

    rows: Rows
    loss: Loss
    w: np.ndarray
    precise: bool = True  # False only for rows that have float32 passes


class Reduce(NamedTuple):
    """Asks for any other sum over the blocks; see `Rows.reduce`."""

    rows: Rows
    function: Callable[[Block], Any]
    merge: Callable[[Any, Any], Any] = operator.add


class Together(NamedTuple):
    """Asks for `function([item])[0]`. Fits that ask under one key are served by one call.

    The key starts with a number. The least is served first, so that a fit can catch up.
    """

    key: tuple[Any, ...]
    function: Callable[[list[Any]], Sequence[Any]]
    item: Any


class Reached(NamedTuple):
    """Reports iterations: the objective after each, and w after the last."""

    w: np.ndarray
    objectives: Sequence[float]


Request = LossGrad | Reduce
Task = Generator[Any, Any, T]  # a method, or a part of one, whose result is a T

"""What solvers may ask of rows, wherever those live.

A `Source` is the user's data with its own labels. Given an encoder for them it yields `Rows`,
whose one essential operation is `reduce`: apply a function to every block, and merge the results.
"""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np

from wdbc_kernels.backend import Block, UpdateRule
from wdbc_kernels.costs import Work
from wdbc_kernels.losses.loss import Loss

from ..design.schema import Schema
from .arrays import require_finite
from .targets import Encoder, Targets

T = TypeVar("T")

MOST_TOGETHER = 16  # models in one read; each holds its own Hessian


class Rows(ABC):
    """Blocks of rows with numeric targets. There is at least one row, and no block is empty."""

    shape: tuple[int, int]
    sparse: bool
    backend: str  # the name of what computes
    has_threads: bool  # whether that runs threads of its own
    total_weight: float
    streamed = False  # whether even a sample takes a read of all the rows
    source: "Source | None" = None  # if one read can serve its other rows too

    @abstractmethod
    def reduce(
        self, function: Callable[[Block], T], merge: Callable[[T, T], T] = operator.add
    ) -> T:
        """One pass, merged in a fixed order. Both functions can be pickled."""

    @abstractmethod
    def sample(self, count: int) -> "Rows":
        """About `count` rows, in memory: a random choice from all blocks, the same every time."""

    @abstractmethod
    def blocks(self, rng: np.random.Generator | None = None) -> Iterator[Block]:
        """Each block in turn, for stochastic descent; in random order if there is an `rng`."""

    def loss_grad(
        self, loss: Loss, w: np.ndarray, precise: bool = False
    ) -> tuple[float, np.ndarray]:
        sums = self.reduce(partial(_loss_grad, loss, w, precise))
        return float(sums[-1]), sums[:-1]

    @np.errstate(all="ignore")
    def descend(
        self, loss: Loss, w: np.ndarray, steps: np.ndarray, rule: UpdateRule
    ) -> tuple[np.ndarray, np.ndarray]:
        """As `Block.descend`, in float64."""
        return rule.descend(partial(self.loss_grad, loss, precise=True), w, steps)

    def require_finite(self) -> None:
        """Name a NaN or inf in X. This is slow: call it once a pass has given one."""
        self.reduce(_require_finite)


class Source(ABC):
    """X with its checked `Targets`, whose y is as the user gave it."""

    columns: int
    targets = 1  # the columns of y
    offsets = 0  # and those of the offset, if there is one
    schema: Schema | None = None  # by which X was encoded, if it was
    is_wide = False  # whether X is known to have more columns than rows
    work = Work()

    @property
    def has_offsets(self) -> bool:
        return self.offsets > 0

    def expect(self, work: Work) -> None:
        """What `auto` chooses a backend for, when `rows` are first asked for."""
        self.work = work

    @abstractmethod
    def map_targets(self, function: Callable[[Targets], T]) -> list[T]:
        """`function` of each block's targets, in order, without reading X. It can be pickled."""

    @abstractmethod
    def map_rows(self, function: Callable[[Block, Targets], T]) -> list[T]:
        """As `map_targets`, with each block of X, whose own targets mean nothing."""

    def map_encoded(self, encode: Encoder, function: Callable[[Targets], T]) -> list[T]:
        """As `map_targets`, of the targets that `rows(encode)` has."""
        return self.map_targets(partial(_of_encoded, encode, function))

    @abstractmethod
    def rows(self, encode: Encoder) -> Rows:
        """The rows with encoded targets. Calling it again does not copy or move X again."""

    @abstractmethod
    def assign_folds(self, fold: np.ndarray) -> None:
        """Set each row's `fold`, before any `rows` are asked for."""

    def reduce_together(
        self,
        rows: Sequence[Any],
        function: Callable[[Sequence[Block]], T],
        merge: Callable[[T, T], T],
    ) -> T:
        """One pass for several of its `Rows`. `function` gets a block of X with each's targets."""
        return function([each.block for each in rows])


class View(Source):
    """Another source's rows, with their targets as `change` leaves them. X is not copied."""

    def __init__(self, source: Source, change: Encoder) -> None:
        self.source, self._change = source, change
        self.columns, self.targets = source.columns, source.targets
        self.offsets, self.schema = source.offsets, source.schema

    def expect(self, work: Work) -> None:
        self.source.expect(work)

    def map_targets(self, function: Callable[[Targets], T]) -> list[T]:
        return self.source.map_encoded(self._change, function)

    def map_rows(self, function: Callable[[Block, Targets], T]) -> list[T]:
        return self.source.map_rows(partial(_with_block, self._change, function))

    def rows(self, encode: Encoder) -> Rows:
        return self.source.rows(partial(_of_encoded, self._change, encode))

    def assign_folds(self, fold: np.ndarray) -> None:
        self.source.assign_folds(fold)


def chosen_rows(total: int, count: int, seed: Any = 0) -> np.ndarray:
    """A seeded choice of `count` indices below `total`, one from each of as many equal runs."""
    bounds = np.arange(count + 1) * total // count
    return np.random.default_rng(seed).integers(bounds[:-1], bounds[1:])


def _of_encoded(encode: Encoder, function: Callable[[Targets], T], targets: Targets) -> T:
    return function(encode(targets))


def _with_block(encode: Encoder, function: Callable[..., T], block: Block, targets: Targets) -> T:
    return function(block, encode(targets))


def _loss_grad(loss: Loss, w: np.ndarray, precise: bool, block: Block) -> np.ndarray:
    value, gradient = block.loss_grad(loss, w, precise)
    return np.append(gradient, value)


def _require_finite(block: Block) -> int:
    require_finite(block.to_host().X, whole=False)
    return 0

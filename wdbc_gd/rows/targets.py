"""From the user's y and weights to those that a loss sees, one block of rows at a time.

Encoders are plain data, so that they can travel to where the rows are.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from wdbc_kernels.labels import label_totals
from wdbc_kernels.residence import beside
from wdbc_kernels.storage.gpu_arrays import is_gpu_array

from .arrays import as_floats, as_vector

Targets = tuple[np.ndarray, np.ndarray | None]  # y, and the weights if there are any
Encoder = Callable[[np.ndarray, np.ndarray | None], Targets]

_ONE = np.float32(1)  # a GPU reads float32 targets beside float32 rows


@dataclass(frozen=True)
class Numbers:
    """y as it is. If a loss is named, y must be ±1 for it."""

    margin_loss: str | None = None

    def __call__(self, y: np.ndarray, weights: np.ndarray | None) -> Targets:
        y = as_vector(y, "y", len(y), where=y)
        if self.margin_loss:
            for value in map(float, y[(y != 1) & (y != -1)][:1]):
                raise ValueError(
                    f"loss {self.margin_loss} needs labels of -1 and +1, but y holds {value:g}: "
                    "recode them, or use LinearClassifier, which takes any labels"
                )
        return y, weights


@dataclass(frozen=True)
class OneColumn:
    """One of several targets, from what `packed` gives."""

    index: int

    def __call__(self, y: np.ndarray, weights: np.ndarray | None) -> Targets:
        column = y["targets"][:, self.index]
        return as_vector(column, f"column {self.index} of y", len(y), where=column), weights


def packed(y: Any) -> np.ndarray:
    """A matrix of targets as a vector of records, which sources cut and sample like any other y."""
    matrix = np.ascontiguousarray(as_floats(y, "y"))
    return matrix.view([("targets", matrix.dtype, matrix.shape[1:])])[:, 0]


def unpacked(y: np.ndarray) -> np.ndarray:
    return y["targets"] if y.dtype.names else y


def numeric_targets(count: int) -> list[Encoder]:
    return [OneColumn(index) for index in range(count)] if count > 1 else [Numbers()]


def with_offsets(y: np.ndarray, offset: Any) -> np.ndarray:
    """Records of each row's target and offset, if there is one."""
    if offset is None:
        return y
    records = np.empty(len(y), [("target", y.dtype), ("offset", np.float64)])
    records["target"], records["offset"] = y, as_vector(offset, "offset", len(y))
    return records


def tagged(y: np.ndarray, start: int, groups: np.ndarray) -> np.ndarray:
    """Records of each row's target, number and group."""
    records = np.empty(len(y), [("given", y.dtype), ("row", np.int64), ("group", groups.dtype)])
    records["given"], records["row"], records["group"] = y, start + np.arange(len(y)), groups
    return records


@dataclass(frozen=True)
class OneAgainstRest:
    """+1 for one of the sorted `classes` and -1 for the others, with each class's weight."""

    classes: np.ndarray
    positive: int
    class_weights: np.ndarray | None = None

    def __call__(self, y: np.ndarray, weights: np.ndarray | None) -> Targets:
        own = y == self.classes[self.positive]
        signs = np.where(own, _ONE, -_ONE) if is_gpu_array(y) else own * 2.0 - 1.0
        if self.class_weights is None:
            return signs, weights
        return signs, times(beside(y, self.class_weights)[_codes(self.classes, y)], weights)


@dataclass(frozen=True)
class ClassIndex:
    """The place of each label among those of the sorted `classes` that are `kept`.

    The rows of any other class have no weight.
    """

    classes: np.ndarray
    kept: np.ndarray
    class_weights: np.ndarray | None = None

    def __call__(self, y: np.ndarray, weights: np.ndarray | None) -> Targets:
        places, codes = np.zeros(len(self.classes)), _codes(self.classes, y)
        places[self.kept] = np.arange(len(self.kept))
        if self.class_weights is not None:
            weights = times(beside(y, self.class_weights)[codes], weights)
        return beside(y, places)[codes], weights


def _codes(classes: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.searchsorted(beside(y, classes), y)


def times(factors: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    return factors if weights is None else factors * weights


def class_totals(y: np.ndarray, weights: np.ndarray | None) -> dict[Any, float]:
    """Each label's summed weight. Labels keep their NumPy type."""
    if is_gpu_array(y):
        return label_totals(y, weights)
    if weights is None and len(y) and y.dtype.kind in "biuf":  # two classes need no table
        ends = np.array([y.min(), y.max()])
        counts = [float(np.count_nonzero(y == end)) for end in ends]
        if sum(counts) == len(y):
            return dict(zip(ends, counts, strict=True))
    import pandas as pd

    codes, labels = pd.factorize(y)  # by hashing: many times faster than sorting
    if (codes < 0).any():
        raise ValueError(f"y contains NaN or a missing label, at index {codes.argmin()}")
    labels = labels.astype(y.dtype, copy=False)
    return dict(zip(labels, np.bincount(codes, weights).astype(float), strict=True))

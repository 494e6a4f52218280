"""What belongs to a row, and how it becomes what a loss sees, one block of rows at a time.

Encoders are plain data, so that they can travel to where the rows are.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from wdbc_kernels.labels import label_totals
from wdbc_kernels.residence import beside
from wdbc_kernels.storage.gpu_arrays import is_gpu_array

from .arrays import as_offset, as_targets, as_vector, as_weights, one_per_row

OFF_AND_ON = np.array([0, 1])

_ONE = np.float32(1)  # a GPU reads float32 targets beside float32 rows


class Targets(NamedTuple):
    """Arrays with an entry for each of some rows, or None. Encoded, y is a vector of numbers."""

    y: Any  # labels or numbers; a column for each of several targets
    weight: Any = None
    offset: Any = None  # added to the scores: one for them all, or a column for each
    fold: Any = None  # on Dask, it holds the user's `groups` until the folds are assigned

    def checked(self, length: int, width: int = 1, where: Any = None) -> "Targets":
        """From what the user gave: on the host, unless the array `where` is on a GPU."""
        return Targets(
            as_targets(self.y, length, width, where),
            as_weights(self.weight, length, where),
            as_offset(self.offset, length, where),
            None if self.fold is None else one_per_row(self.fold, "groups", length),
        )

    def map(self, function: Callable[[Any], Any]) -> "Targets":
        return Targets(*(None if each is None else function(each) for each in self))

    def take(self, rows: Any) -> "Targets":
        return self.map(lambda each: each[rows])

    def weighted(self, factors: Any) -> "Targets":
        return self._replace(weight=times(factors, self.weight))

    def total_weight(self) -> float:
        return float(self.y.shape[0] if self.weight is None else self.weight.sum(dtype=np.float64))


Encoder = Callable[[Targets], Targets]


def as_given(targets: Targets) -> Targets:
    return targets


def joined(parts: Sequence[Targets]) -> Targets:
    if len(parts) == 1:
        return parts[0]
    fields = zip(*parts, strict=True)
    return Targets(*(None if each[0] is None else np.concatenate(each) for each in fields))


@dataclass(frozen=True)
class Numbers:
    """y as it is. If a loss is named, y must be ±1 for it."""

    margin_loss: str | None = None

    def __call__(self, targets: Targets) -> Targets:
        y = as_vector(targets.y, "y", len(targets.y), where=targets.y)
        if self.margin_loss:
            for value in map(float, y[(y != 1) & (y != -1)][:1]):
                raise ValueError(
                    f"loss {self.margin_loss} needs labels of -1 and +1, but y holds {value:g}: "
                    "recode them, or use LinearClassifier, which takes any labels"
                )
        return targets._replace(y=y)


@dataclass(frozen=True)
class OneColumn:
    """One of several targets."""

    index: int

    def __call__(self, targets: Targets) -> Targets:
        y, offset = targets.y[:, self.index], targets.offset
        y = as_vector(y, f"column {self.index} of y", len(y), where=y)
        return targets._replace(y=y, offset=offset[:, self.index] if _is_matrix(offset) else offset)


def numeric_targets(count: int) -> list[Encoder]:
    return [OneColumn(index) for index in range(count)] if count > 1 else [Numbers()]


@dataclass(frozen=True)
class OneAgainstRest:
    """+1 for one of the sorted `classes` and -1 for the others, with each class's weight.

    Where the rest is one `negative` class, the score is the difference between the two classes'.
    """

    classes: np.ndarray
    positive: int
    class_weights: np.ndarray | None = None
    negative: int | None = None

    def __call__(self, targets: Targets) -> Targets:
        y, offset = targets.y, targets.offset
        own = y == self.classes[self.positive]
        signs = np.where(own, _ONE, -_ONE) if is_gpu_array(y) else own * 2.0 - 1.0
        if _is_matrix(offset):
            other = 0.0 if self.negative is None else offset[:, self.negative]
            offset = offset[:, self.positive] - other
        if self.class_weights is not None:
            targets = targets.weighted(beside(y, self.class_weights)[_codes(self.classes, y)])
        return targets._replace(y=signs, offset=offset)


@dataclass(frozen=True)
class OneLabel:
    """+1 where a column of several labels is on, and -1 where it is off."""

    index: int
    class_weights: np.ndarray | None = None  # of off and on

    def __call__(self, targets: Targets) -> Targets:
        return OneAgainstRest(OFF_AND_ON, 1, self.class_weights)(OneColumn(self.index)(targets))


def label_weights(targets: Targets) -> np.ndarray:
    """For each of several labels, the summed weights of the rows where it is off, and on."""
    totals = np.zeros((targets.y.shape[1], 2))
    for index, own in enumerate(totals):
        for mark, total in class_totals(OneColumn(index)(targets)).items():
            if mark not in (0, 1):
                raise ValueError(
                    f"y has several columns, so each must be a label in 0 and 1, but column "
                    f"{index} holds {mark:g}: fit each column of classes with its own classifier"
                )
            own[int(mark)] = total
    return totals


@dataclass(frozen=True)
class ClassIndex:
    """The place of each label among those of the sorted `classes` that are `kept`.

    The rows of any other class have no weight.
    """

    classes: np.ndarray
    kept: np.ndarray
    class_weights: np.ndarray | None = None

    def __call__(self, targets: Targets) -> Targets:
        y, offset = targets.y, targets.offset
        places, codes = np.zeros(len(self.classes)), _codes(self.classes, y)
        places[self.kept] = np.arange(len(self.kept))
        if _is_matrix(offset) and len(self.kept) < len(self.classes):
            offset = offset[:, beside(y, self.kept)]
        if self.class_weights is not None:
            targets = targets.weighted(beside(y, self.class_weights)[codes])
        return targets._replace(y=beside(y, places)[codes], offset=offset)


def _is_matrix(offset: Any) -> bool:
    return offset is not None and offset.ndim == 2


def _codes(classes: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.searchsorted(beside(y, classes), y)


def times(factors: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    return factors if weights is None else factors * weights


def class_totals(targets: Targets, classes: int = 0) -> dict[Any, float]:
    """Each label's summed weight. Labels keep their NumPy type, unless known to index `classes`."""
    y, weights = targets.y, targets.weight
    if is_gpu_array(y):
        return label_totals(y, weights, classes)
    if weights is None and len(y) and y.dtype.kind in "biuf":  # two classes need no table
        ends = y[[y.argmin(), y.argmax()]]
        counts = [float(np.count_nonzero(y == end)) for end in ends]
        if sum(counts) == len(y):
            return dict(zip(ends, counts, strict=True))
    import pandas as pd

    codes, labels = pd.factorize(y)  # by hashing: many times faster than sorting
    if (codes < 0).any():
        raise ValueError(f"y contains NaN or a missing label, at index {codes.argmin()}")
    labels = labels.astype(y.dtype, copy=False)
    return dict(zip(labels, np.bincount(codes, weights).astype(float), strict=True))

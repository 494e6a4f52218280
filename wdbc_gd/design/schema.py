"""The fitted encoding: plain values that say how a table's columns become a model's features."""

from dataclasses import dataclass, fields
from itertools import accumulate
from typing import Any

import numpy as np

from wdbc_kernels.caching import cached_property


class _Plain:
    def __getstate__(self) -> dict[str, Any]:
        """Without what is cached."""
        return {each.name: getattr(self, each.name) for each in fields(self)}  # type: ignore[arg-type]


@dataclass(frozen=True)
class Column(_Plain):
    name: str
    position: int  # from 0, in the training table


@dataclass(frozen=True)
class Feature(Column):
    """A column of numbers, or a category with an indicator for each level."""

    categories: list[str] | None = None
    means: list[float] | None = None  # in training, of the numbers or of each indicator
    gap_level: bool = False  # whether one more indicator, the last, marks a gap
    spelling: str | None = None  # "exact", or "loose" if letter case tells no levels apart
    separated: list[list[int]] | None = None  # for each score, the levels that have no optimum
    unit: str = ""  # with which numbers in text were marked, such as $ or %
    decimal: str | None = None  # their decimal mark
    absorbed_by: str | None = None  # a category within whose levels the numbers are constant

    @property
    def width(self) -> int:
        return 1 if self.categories is None else len(self.categories) + self.gap_level

    @property
    def encoded_names(self) -> list[str]:
        if self.categories is None:
            return [self.name]
        return [f"{self.name}_{level}" for level in self.categories + ["nan"] * self.gap_level]

    @cached_property
    def lookups(self) -> dict[str, Any]:
        """For `levels.py` to keep what it works out from the levels."""
        return {}

    @cached_property
    def shares(self) -> np.ndarray:
        return np.zeros(self.width) if self.means is None else np.array(self.means)

    def unseen_effect(self, coef: np.ndarray) -> np.ndarray:
        """For each row of the levels' coefficients, their mean over the training rows."""
        if not self.separated:
            return coef @ self.shares
        shares = np.tile(self.shares, (len(coef), 1))
        for own, levels in zip(shares, self.separated, strict=True):
            if np.delete(own, levels).any():
                own[levels] = 0
        return (coef * shares).sum(axis=1) / shares.sum(axis=1)


@dataclass(frozen=True)
class Schema(_Plain):
    width: int  # of the encoded matrix
    file_columns: int
    features: list[Feature] | None = None  # None: `width` columns of numbers, known by position
    named: bool = False  # whether the names come from a header
    target: Column | None = None
    id: Column | None = None
    first_index: int = 1  # in LIBSVM files
    fills_missing: bool = False
    from_frame: bool = False  # made by `fit`, so that every column of the table is a feature
    offset: Column | None = None
    weight: Column | None = None

    @property
    def has_levels(self) -> bool:
        return bool(self.features and self.categories)

    @property
    def has_rules(self) -> bool:
        """Whether it says how to encode a table, rather than only naming a matrix's columns."""
        return self.from_frame or (self.features is not None and self.target is not None)

    def encoded_names(self) -> list[str]:
        return [name for feature in self.listed for name in feature.encoded_names]

    # These are cached, so that encoding a few rows does nothing for each column of numbers.

    @cached_property
    def listed(self) -> list[Feature]:
        return self.features or [Feature(f"column {at + 1}", at) for at in range(self.width)]

    @cached_property
    def names(self) -> list[str]:
        return [feature.name for feature in self.listed]

    @cached_property
    def starts(self) -> np.ndarray:
        """Each feature's first place in the matrix, and then the width."""
        return np.fromiter(accumulate((each.width for each in self.listed), initial=0), np.int64)

    @cached_property
    def numbers(self) -> list[int]:
        """Which of the features are numbers."""
        return [at for at, feature in enumerate(self.listed) if feature.categories is None]

    @cached_property
    def categories(self) -> list[tuple[int, Feature, slice]]:
        """The others, each with its index and its places in the matrix."""
        return [
            (at, feature, slice(*self.starts[at : at + 2].tolist()))
            for at, feature in enumerate(self.features or ())
            if feature.categories is not None
        ]

    @cached_property
    def number_means(self) -> np.ndarray:
        return np.array([(self.listed[at].means or [np.nan])[0] for at in self.numbers])

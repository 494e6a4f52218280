"""A formula's terms as groups of columns, in which categories stay codes; and later scores."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from formulaic.transforms.contrasts import TreatmentContrasts
from scipy import sparse

from wdbc_kernels.storage.groups import Codes, Csr, Dense, Group

from .cells import as_arrow, spelled
from .factors import Evaluated, LevelFactor, NumberFactor
from .frame import frame_of
from .levels import levels_of
from .schema import Feature


@dataclass(frozen=True)
class FittedLevels:
    """A factor's levels in the fit, with their shares of its weight."""

    name: str
    levels: pd.Index
    shares: np.ndarray
    contrasts: Any = None

    @classmethod
    def learn(
        cls, name: str, factor: LevelFactor, complete: np.ndarray, weights: np.ndarray
    ) -> "FittedLevels":
        """From the `complete` rows, of which those that are dropped have no weight.

        Under treatment coding, a level of only such rows keeps its column but is never the base.
        """
        contrasts, codes = factor.contrasts, factor.codes[complete]
        totals = np.bincount(codes, weights[complete], len(factor.levels))
        order = np.flatnonzero(totals)
        if type(contrasts) is TreatmentContrasts:
            present = np.flatnonzero(np.bincount(codes)) if len(order) < len(totals) else order
            order = np.append(order[0], present[present != order[0]])
        return cls(name, factor.levels[order], totals[order] / totals.sum(), contrasts)

    def coding(self, reduced: bool) -> tuple[list[str], Any]:
        """The columns' names, and a sparse matrix with each level's row."""
        levels, contrasts = self.levels.tolist(), self.contrasts
        try:
            matrix = sparse.csr_array(contrasts.get_coding_matrix(levels, reduced, sparse=True))
        except ValueError as error:
            raise ValueError(f"{self.name}: {error}") from None
        if matrix.shape[0] != len(levels):
            raise ValueError(
                f"{self.name} has {len(levels)} levels, and contrasts for {matrix.shape[0]}"
            )
        if (
            isinstance(contrasts, TreatmentContrasts)
            and self.shares[matrix.sum(axis=1) == 0].prod() == 0
        ):
            raise ValueError(f"the base level of {self.name} has no rows left: choose another")
        form = contrasts.get_factor_format(levels, reduced)
        fields = contrasts.get_coding_column_names(levels, reduced)
        return [form.format(name=self.name, field=field) for field in fields], matrix

    def later_codes(self, factor: LevelFactor) -> np.ndarray:
        """−1 for a level that the fit did not have, and for a gap."""
        known = Feature(self.name, 0, spelled(as_arrow(self.levels)).to_pylist(), spelling="exact")
        places = levels_of(frame_of([self.name], [None], 0), 0, as_arrow(factor.levels), known)
        places = np.where((places >= 0) & (self.shares[places.clip(0)] > 0), places, -1)
        return np.append(places, -1)[factor.codes]


def warn_of_unseen(name: str, unseen: np.ndarray) -> np.ndarray:
    if unseen.any():
        warnings.warn(
            f"{name} has a level that was not among the rows fitted, first in row "
            f"{unseen.argmax()} (counting from 0); such rows get the levels' mean effect",
            stacklevel=5,
        )
    return unseen


class Interaction:
    """Every product of its factors' columns. As in formulaic, the first factor's vary fastest."""

    def __init__(
        self,
        scoped: list[tuple[str, bool]],
        factors: Mapping[str, Evaluated],
        fitted: Mapping[str, FittedLevels],
    ) -> None:
        self._codings: dict[str, Any] = {}  # None for numbers
        each: list[list[str]] = []
        for name, reduced in scoped:
            factor: Any = factors[name]
            own, self._codings[name] = (
                fitted[name].coding(reduced) if name in fitted else (factor.names, None)
            )
            each.append(own)
        self.names = [":".join(names[::-1]) for names in product(*each[::-1])]
        self._widths = [*map(len, each)]

    def group(self, values: Mapping[str, Any]) -> Group:
        """`values` has a category's codes, or a list of columns of numbers."""
        codes: Any = None
        lines: list[tuple[int, Any]] = [(0, None)]  # each product of numbers, with its first column
        stride = 1
        for (name, coding), width in zip(self._codings.items(), self._widths, strict=True):
            own = values[name]
            if (
                coding is not None
                and np.diff(coding.indptr).max() <= 1
                and (coding.data == 1).all()
            ):
                places = np.full(coding.shape[0], -1, np.min_scalar_type(-1 - len(self.names)))
                places[np.diff(coding.indptr) > 0] = coding.indices * stride
                own = places[own]
                codes = own if codes is None else np.where((codes < 0) | (own < 0), -1, codes + own)
            else:
                columns = own if coding is None else coding.toarray().T[:, own]
                lines = [
                    (start + at * stride, column if line is None else line * column)
                    for at, column in enumerate(columns)
                    for start, line in lines
                ]
            stride *= width
        if lines[0][1] is None:
            return Codes(codes, stride)
        starts, entries = np.array([start for start, _ in lines]), np.array([x for _, x in lines]).T
        if codes is None:
            return Dense(entries)
        has = codes >= 0
        ends = np.append(0, np.cumsum(has * len(starts)))
        stored = entries[has].ravel(), (codes[has, None] + starts).ravel(), ends
        return Csr(sparse.csr_array(stored, shape=(len(codes), stride)))

    def scores(
        self, coef: np.ndarray, values: Mapping[str, Any], fitted: Mapping[str, FittedLevels]
    ) -> np.ndarray:
        """Where a code is −1, the mean over that factor's levels."""
        table = coef.reshape(self._widths, order="F")
        coded = [name for name, coding in self._codings.items() if coding is not None]
        axes = [at for at, name in enumerate(self._codings) if name in coded]
        table = np.moveaxis(table, axes, range(len(axes)))
        for axis, name in enumerate(coded):
            lines = np.moveaxis(table, axis, 0)
            effects = self._codings[name] @ lines.reshape(len(lines), -1)
            effects = np.vstack([effects, fitted[name].shares @ effects])
            table = np.moveaxis(effects.reshape(-1, *lines.shape[1:]), 0, axis)
        table = table[tuple(values[name] for name in coded)] if coded else table[None]
        for name in self._codings:
            if name not in coded:
                table = np.einsum("ij...,ji->i...", table, np.array(values[name]))
        return table


def width_of(scoped: list[tuple[str, bool]], factors: Mapping[str, Evaluated], fitted: Any) -> int:
    """Of a `Interaction`, before it is made."""
    return math.prod(
        len(own.names)
        if isinstance(own := factors[name], NumberFactor)
        else len(fitted[name].levels) - reduced
        for name, reduced in scoped
    )

"""What some rows show of each column. The surveys of a table's blocks add up."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from ..io.table import Table
from .cells import Coded, cells, coded, spelled

_SAMPLE_ROWS = 4096  # that nearly always show a column to vary within a level


@dataclass(frozen=True)
class ColumnSurvey:
    values: pa.Array | None = None  # of text or of a category
    counts: np.ndarray = field(default_factory=lambda: np.zeros(1, int))  # of each, then of gaps
    is_category: bool = False
    declared: bool = False
    total: float = 0.0  # of what is stored as numbers, if their mean is wanted
    count: int = 0
    # By their place, the columns of numbers that are constant within each value, and at what.
    constants: dict[int, np.ndarray] = field(default_factory=dict)
    error: str | None = None

    def __add__(self, other: "ColumnSurvey") -> "ColumnSurvey":
        sides = [each for each in (self, other) if each.values is not None]
        lists: list[Any] = [each.values for each in sides]
        joined = pa.concat_arrays(lists or [pa.array([], pa.string())]).dictionary_encode()
        size, codes = len(joined.dictionary) + 1, joined.indices.to_numpy()
        cut = len(self.counts) - 1
        places = [np.append(own, size - 1) for own in (codes[:cut], codes[cut:])]
        counts = np.bincount(np.concatenate(places), np.append(self.counts, other.counts), size)
        constants = {}
        for at in self.constants.keys() & other.constants.keys():
            used = np.append(self.counts, other.counts) > 0
            both = np.append(self.constants[at], other.constants[at])
            if (found := _within(np.concatenate(places)[used], both[used], size)) is not None:
                constants[at] = found
        return ColumnSurvey(
            joined.dictionary if lists else None,
            counts,
            self.is_category or other.is_category,
            all(each.declared and each.values == lists[0] for each in sides),
            self.total + other.total,
            self.count + other.count,
            constants,
            self.error or other.error,
        )


Survey = dict[int, ColumnSurvey]  # by the column's place


def survey(
    table: Table,
    columns: Iterable[int],
    means: bool,
    constants: bool = False,
    codes: Collection[int] = (),
) -> Survey:
    """`codes` are categories, like those that the table declares. `constants` looks for those."""
    codes = {*codes, *table.categorical}
    found, samples, step = {}, {}, 1 + len(table) // _SAMPLE_ROWS
    categories: dict[int, Coded] = {}
    for at in columns:
        try:
            column = coded(table, at) if at in codes else cells(table, at)
        except ValueError as error:
            found[at] = ColumnSurvey(error=str(error))
            continue
        if isinstance(column, Coded):
            categories[at] = column
        else:
            found[at] = _of_numbers(column, len(table), means)
            if constants and isinstance(column, np.ndarray):
                samples[at] = column[::step].astype(np.float64)
    sample = np.array(list(samples.values()))
    for at, column in categories.items():
        counts, values, within = column.counts(), spelled(column.values), {}
        kept = np.append((counts[:-1] > 0) | column.declared, True)
        for other in _may_be_constant(column.codes[::step], sample, list(samples)):
            if (levels := _within(column.codes, cells(table, other), len(counts))) is not None:
                within[other] = levels[kept]
        is_category = column.is_category or at in codes
        values = values if kept.all() else values.filter(kept[:-1])
        found[at] = ColumnSurvey(values, counts[kept], is_category, column.declared, 0, 0, within)
    return dict(sorted(found.items()))


def merged(surveys: Iterable[Survey]) -> Survey:
    total: Survey = {}
    for found in surveys:
        total = {at: total[at] + found[at] for at in total} if total else found
    if not total:
        raise ValueError("X has no rows")
    return total


def _of_numbers(column: Any, rows: int, means: bool) -> ColumnSurvey:
    stored = column if isinstance(column, np.ndarray) else column.data
    if stored is column and np.isnan(stored[0]) and np.isnan(stored).all():
        return ColumnSurvey(counts=np.array([rows]))  # other blocks may show it to be text
    with np.errstate(all="ignore"):
        total = float(stored.sum(dtype=np.float64)) if means else 0.0
        if not np.isfinite(total):
            finite = np.isfinite(stored)
            total, rows = float(stored.sum(dtype=np.float64, where=finite)), rows - (~finite).sum()
    return ColumnSurvey(total=total, count=int(rows))


@np.errstate(invalid="ignore")
def _may_be_constant(codes: np.ndarray, sample: np.ndarray, columns: list[int]) -> list[int]:
    """Those of the columns, each a row of the sample, that no two rows of a level differ in."""
    if not columns:
        return []
    last = np.zeros(int(codes.max()) + 2, np.intp)
    last[codes] = np.arange(len(codes))
    varies = (abs(sample - sample[:, last[codes]]) > 0).any(axis=1)
    return [at for at, does in zip(columns, varies, strict=True) if not does]


def _within(codes: np.ndarray, numbers: Any, size: int) -> np.ndarray | None:
    """The one number of each code's rows, if each has only one."""
    found = np.full(size, np.nan)
    found[codes] = numbers
    return found if np.array_equal(found[codes], numbers, equal_nan=True) else None

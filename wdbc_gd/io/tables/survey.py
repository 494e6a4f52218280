"""Learn the encoding of a frame that is given to `fit`, from one block of its rows or from many."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..formats.frame import Coded, Frame
from ..schema import Feature, Schema
from .grouping import parsed


@dataclass(frozen=True)
class ColumnSurvey:
    """What some rows show of one column. Surveys add up."""

    values: pa.Array | None = None  # of text or of a category
    is_category: bool = False
    declared: bool = False
    has_gaps: bool = False
    has_numbers: bool = False  # stored as such
    total: float = 0.0  # of the numbers, if their mean is wanted
    count: int = 0

    def __add__(self, other: "ColumnSurvey") -> "ColumnSurvey":
        coded = [each for each in (self, other) if each.values is not None]
        lists = [each.values for each in coded]
        agree = len(lists) < 2 or lists[0] == lists[1]
        return ColumnSurvey(
            pc.unique(pa.concat_arrays(lists)) if lists else None,
            self.is_category or other.is_category,
            agree and all(each.declared for each in coded),
            self.has_gaps or other.has_gaps,
            self.has_numbers or other.has_numbers,
            self.total + other.total,
            self.count + other.count,
        )


def survey(frame: Frame, means: bool) -> list[ColumnSurvey]:
    return [_column_survey(frame, at, means) for at in range(len(frame.names))]


def merged(surveys: Iterable[list[ColumnSurvey]]) -> list[ColumnSurvey]:
    total: list[ColumnSurvey] = []
    for found in surveys:
        total = [a + b for a, b in zip(total, found, strict=True)] if total else found
    if not total:
        raise ValueError("X has no rows")
    return total


def _column_survey(frame: Frame, column: int, means: bool) -> ColumnSurvey:
    cells = frame.cells(column)
    if not isinstance(cells, Coded):
        numbers = cells if isinstance(cells, np.ndarray) else cells.data
        if len(numbers) and np.isnan(numbers[0]) and np.isnan(numbers).all() and numbers is cells:
            return ColumnSurvey(has_gaps=True)  # other blocks may show it to be text
        total, count = _sum(numbers) if means else (0.0, len(numbers))
        return ColumnSurvey(has_numbers=True, total=total, count=count + frame.rows - len(numbers))
    codes, values = cells.codes, cells.values
    total, count = 0.0, 0
    if means and not cells.is_category and (as_numbers := parsed(values)) is not None:
        total, count = _sum(np.append(as_numbers, np.nan)[codes])
    if cells.is_category and not cells.declared:
        used = np.zeros(len(values) + 1, bool)
        used[codes] = True
        values = values.filter(used[:-1])
    has_gaps = bool(codes.min(initial=0) < 0 or values.null_count)
    levels = pc.unique(values).drop_null()
    return ColumnSurvey(levels, cells.is_category, cells.declared, has_gaps, False, total, count)


def _sum(numbers: np.ndarray) -> tuple[float, int]:
    """Of the finite ones, and their count."""
    finite = np.isfinite(numbers)
    return float(numbers.sum(dtype=np.float64, where=finite)), int(finite.sum())


def frame_schema(names: list[str], named: bool, found: list[ColumnSurvey], fills: bool) -> Schema:
    """With `fills`, a gap in a number gets the column's mean."""
    for name, count in Counter(names).most_common(1):
        if count > 1:
            raise ValueError(f"X has {count} columns named {name!r}: rename them")
    features = [_feature(name, at, found[at], fills) for at, name in enumerate(names)]
    width = sum(feature.width for feature in features)
    return Schema(width, len(names), features, named, fills_missing=fills, from_frame=True)


def _feature(name: str, position: int, found: ColumnSurvey, fills: bool) -> Feature:
    values = found.values
    numbers = None if values is None or found.declared else parsed(values)
    if values is None or (numbers is not None and not found.is_category):
        means = [found.total / max(found.count, 1)] if fills else None
        return Feature(name, position, means=means)
    if found.has_numbers:
        raise ValueError(f"column {name!r} of X holds numbers in some blocks, and text in others")
    if not found.declared:
        values = values.take(pc.sort_indices(values if numbers is None else pa.array(numbers)))
    return Feature(name, position, values.to_pylist(), gap_level=found.has_gaps)

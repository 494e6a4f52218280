"""From the survey of a table to the features of a model."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..io.limits import is_one_per_row
from ..io.table import Table
from .cells import coded, spelled
from .faults import Fault, column_fault, refuse
from .levels import GAP, UNSEEN, learn_levels, levels_of
from .numbers import as_codes, holds_numbers, parse
from .schema import Feature, Schema
from .survey import ColumnSurvey, Survey


def learn_features(table: Table, found: Survey, means: bool) -> tuple[list[Feature], list[Fault]]:
    """Those of the columns that have no fault. The table need not hold the rows."""
    features, faults = {}, []
    for at, column in found.items():
        try:
            features[at] = _feature(table, at, column, means)
        except ValueError as error:
            faults.append(column_fault(table, at, error))
    for at in [at for at, feature in features.items() if feature.categories is not None]:
        for other, values in found[at].constants.items():
            varies = len(np.unique(values[~np.isnan(values)])) > 1
            if varies and other in features and features[other].categories is None:
                features[other] = replace(features[other], absorbed_by=features[at].name)
    return list(features.values()), faults


def frame_schema(table: Table, found: Survey, fills: bool) -> Schema:
    """With `fills`, a gap in a number gets the column's mean."""
    for name, count in Counter(table.header).most_common(1):
        if count > 1:
            raise ValueError(f"X has {count} columns named {name!r}: rename them")
    features, faults = learn_features(table, found, fills)
    refuse(table.source, faults)
    width = sum(feature.width for feature in features)
    return Schema(width, len(features), features, table.named, fills_missing=fills, from_frame=True)


def _feature(table: Table, at: int, found: ColumnSurvey, means: bool) -> Feature:
    name, values, counts = table.name(at), found.values, found.counts[:-1]
    if found.error:
        raise ValueError(found.error)
    if values is None:
        return Feature(name, at, means=[found.total / max(found.count, 1)] if means else None)
    if not found.is_category and holds_numbers(table, at, values, counts):
        return _of_numbers(table, at, found, means)
    if found.count:
        raise ValueError(
            f"{table.where(None, at)} holds numbers in some blocks, and text in others"
        )
    levels, places, spelling = learn_levels(table, at, values, counts, found.declared)
    totals = np.bincount(np.append(places, GAP) % (len(levels) + 1), found.counts, len(levels) + 1)
    if table.is_file and is_one_per_row(len(levels), rows := int(totals[:-1].sum())):
        raise ValueError(
            f"{table.where(None, at)} is text, such as {levels[0][:40]!r}, with {len(levels):,} "
            f"different values in {rows:,} rows, so it cannot be a feature; name it with --id "
            f"{table.choice(at)}"
        )
    has_gaps = bool(totals[-1])
    shares = totals[: len(levels) + has_gaps] / totals.sum()
    return Feature(name, at, levels, shares.tolist(), has_gaps, spelling)


def _of_numbers(table: Table, at: int, found: ColumnSurvey, means: bool) -> Feature:
    values: pa.Array = found.values
    counts = found.counts[:-1]

    def first_row(marked: np.ndarray) -> int | None:
        if not len(table):
            return None
        column = coded(table, at)
        return column.first_row(pc.is_in(spelled(column.values), values.filter(marked)))

    try:
        numbers, unit, decimal = parse(table, at, values, counts, first_row)
    except ValueError as error:
        if table.is_file and is_one_per_row(len(values), counts.sum()):
            raise ValueError(f"{error}; correct it") from None
        raise ValueError(f"{error}; correct it, {as_codes(table, at)}") from None
    finite = np.isfinite(numbers)
    total, count = found.total + numbers[finite] @ counts[finite], counts[finite].sum()
    mean = [float(total / max(found.count + count, 1))] if means else None
    return Feature(table.name(at), at, means=mean, unit=unit, decimal=decimal)


def with_new_levels(schema: Schema, table: Table, found: Survey, columns: list[int]) -> Schema:
    """With the surveyed values that it lacks as further levels, which have no rows as yet."""
    features = list(schema.listed)
    for index, feature, _ in schema.categories:
        at, known = columns[index], feature.categories or []
        if (values := found[at].values) is None or not feature.spelling:
            continue
        places = levels_of(table, at, values, feature)
        unseen, rules = places == UNSEEN, replace(table, is_file=feature.spelling == "loose")
        new = learn_levels(rules, at, values.filter(unseen), found[at].counts[:-1][unseen])[0]
        gap_level = feature.gap_level or bool(found[at].counts[-1]) or GAP in places
        if new or gap_level != feature.gap_level:
            shares = feature.shares.tolist() + [0.0] * (gap_level - feature.gap_level)
            shares[len(known) : len(known)] = [0.0] * len(new)
            grown = replace(feature, categories=known + new, means=shares, gap_level=gap_level)
            moved = {len(known): len(known) + len(new)}
            separated = [[moved.get(k, k) for k in each] for each in feature.separated or ()]
            features[index] = replace(grown, separated=separated or None)
    width = sum(feature.width for feature in features)
    return schema if width == schema.width else replace(schema, features=features, width=width)

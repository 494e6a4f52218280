"""A file's column to predict: class labels, or numbers."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from ..io.limits import MAX_CLASSES, is_one_per_row
from ..io.names import LAB_LABELS, value_key
from ..io.table import Table
from .cells import Coded, cells, coded, is_text, spelled
from .levels import learn_levels, levels_of
from .matching import lab_label_column
from .numbers import finite_numbers, holds_numbers, matches, present
from .schema import Feature


def learn_classes(table: Table, column: int, task: str | None) -> list[Any] | None:
    """The labels in order, or None for regression. The column has no gaps."""
    if task == "regression":
        return None
    found, is_codes = cells(table, column), column in table.categorical
    if isinstance(found, Coded):
        untyped = replace(table, typed=False)
        is_numbers = holds_numbers(untyped, column, spelled(found.values), found.counts()[:-1])
    else:
        is_numbers = found.dtype != bool
    if is_numbers and not is_codes:
        values = finite_numbers(table, column)
        if task is None and any(len(np.unique(each)) > 2 for each in (values[:1000], values)):
            return None
    elif column == lab_label_column(table) and not is_numbers:
        diagnoses(table, column)  # a slip there must not become a third class
    return _labels(table, column)


def _labels(table: Table, column: int) -> list[Any]:
    """As they are spelled. They are numbers where those print as the same."""
    found = coded(table, column)
    used = (counts := found.counts()[:-1]) > 0
    values, counts = spelled(found.values).filter(used), counts[used]
    labels: list[Any]
    folds_case = column == lab_label_column(table)
    labels, places, _ = learn_levels(table, column, values, counts, folds_case=folds_case)
    if matches(present(values), r"^[+-]?(0|[1-9][0-9]{0,17})(\.0*)?$").all():
        labels = [int(label.partition(".")[0]) for label in labels]
    elif matches(values, r"^-?(0|[1-9][0-9]*)(\.[0-9]+)?(e[-+]?[0-9]+)?$").all():
        numbers = list(map(float, labels))
        is_stored = not is_text(found.values.type)
        labels = numbers if is_stored or list(map(str, numbers)) == labels else labels
    check_classes(labels, len(table), table.where(None, column))
    for code in np.flatnonzero(np.bincount(places, counts) == 1)[:1]:
        marked = np.isin(np.arange(len(used)), np.flatnonzero(used)[places == code])
        where = table.where(found.first_row(marked), column)
        warnings.warn(f"{where}: no other row has the class {labels[code]!r}", stacklevel=2)
    return labels


def check_classes(labels: list[Any], rows: int, target: str) -> None:
    if len(labels) == 1:
        raise ValueError(f"{target}: the target is {labels[0]!r} in every row; two are needed")
    if len(labels) > MAX_CLASSES or is_one_per_row(len(labels), rows):
        raise ValueError(
            f"{target}: {len(labels):,} different values in {rows:,} rows are too many for "
            f"classes (at most {MAX_CLASSES:,}, which must recur); check --target and --task"
        )


def encode_target(table: Table, column: int, classes: list[Any] | None) -> np.ndarray:
    """Numbers, or each row's index in `classes`. The column has no gaps."""
    if classes is None:
        return finite_numbers(table, column).astype(np.float64)
    found = coded(table, column)
    known = Feature("", column, [str(label) for label in classes], spelling="loose")
    codes = levels_of(table, column, found.values, known, checks=False)[found.codes]
    if classes == [-1, 1] and codes[0] < 0 and column == lab_label_column(table):
        return (diagnoses(table, column) > 0).astype(np.intp)  # a model fitted on the lab's b
    for row in np.flatnonzero(codes < 0)[:1]:
        shown = ", ".join(map(str, classes[:10])) + (", ..." if len(classes) > 10 else "")
        raise ValueError(
            f"{table.where(row, column)}: {found.values[found.codes[row]].as_py()!r} is not one "
            f"of the model's classes ({shown})"
        )
    return codes


def diagnoses(table: Table, column: int) -> np.ndarray:
    """The lab's labels: +1 for malignant, -1 for benign and NaN for a missing cell."""
    found = coded(table, column)
    labels = present(spelled(found.values)).to_pylist()
    signs = np.array([LAB_LABELS.get(value_key(x), 0) if x else np.nan for x in [*labels, None]])
    for row in np.flatnonzero(signs[found.codes] == 0)[:1]:
        label = labels[found.codes[row]]
        raise ValueError(f"{table.where(row, column)}: {label!r} is neither M nor B")
    return signs[found.codes]

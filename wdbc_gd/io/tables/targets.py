"""The column to predict: class labels, or numbers."""

import warnings
from typing import Any

import numpy as np
import pyarrow as pa

from ..limits import MAX_CLASSES, is_one_per_row
from ..names import value_key
from .cells import categories, numbers
from .lab import diagnoses, lab_label_column
from .table import Table


def distinct(cells: pa.ChunkedArray) -> tuple[list[Any], np.ndarray]:
    """The values in order, and each row's index among them."""
    if pa.types.is_string(cells.type):
        return categories(cells)
    values, codes = np.unique(cells.to_numpy(), return_inverse=True)
    whole = (values % 1 == 0).all() and abs(values).max() < 2**53
    return (values.astype(np.int64) if whole else values).tolist(), codes


def learn_classes(table: Table, column: int, task: str | None) -> list[Any] | None:
    """The labels in order, or None for regression. The column is parsed, and has no gaps."""
    cells = table.columns[column]
    is_text = pa.types.is_string(cells.type)
    if task == "regression":
        return None
    if task is None and not is_text and len(np.unique(cells[:1000].to_numpy())) > 2:
        return None  # spares sorting a long column
    if is_text and column == lab_label_column(table):
        diagnoses(table, column)  # a slip there must not become a third class
    labels, codes = distinct(cells)
    if task is None and not is_text and len(labels) > 2:
        return None
    check_classes(labels, len(table), f"{table.source}, {table.mention(column)}")
    for code in np.flatnonzero(np.bincount(codes) == 1)[:1]:
        where = table.where(int((codes == code).argmax()), column)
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
        return numbers(table, column).to_numpy().astype(np.float64)
    labels, codes = distinct(table.columns[column])
    if classes == [-1, 1] and isinstance(labels[0], str) and column == lab_label_column(table):
        return (diagnoses(table, column) > 0).astype(np.intp)  # a model fitted on the lab's b
    known = {value_key(label): code for code, label in enumerate(classes)}
    translated = np.array([known.get(value_key(label), -1) for label in labels])[codes]
    for row in np.flatnonzero(translated < 0)[:1]:
        shown = ", ".join(map(str, classes[:10])) + (", ..." if len(classes) > 10 else "")
        raise ValueError(
            f"{table.where(row, column)}: {labels[codes[row]]!r} is not one of the model's "
            f"classes ({shown})"
        )
    return translated

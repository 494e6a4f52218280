"""The lab's format: a patient's id, M or B, then 30 measurements. Kaggle's copy adds a header."""

import os

import numpy as np
import pandas as pd

from .cells import categories, numbers
from .names import FEATURES, value_key
from .reading import LAB_HEADER, LAB_LABELS, read_table
from .table import Table

__all__ = ["FEATURES", "diagnoses", "lab_label_column", "read_lab_file"]


def lab_label_column(table: Table) -> int | None:
    """Where the diagnosis is, if the table is in the lab's format."""
    found = table.find(LAB_HEADER[1:])
    return None if None in found else found[0]


def diagnoses(table: Table, column: int) -> np.ndarray:
    """+1 for malignant, -1 for benign and NaN for a missing cell."""
    labels, codes = categories(table.columns[column])
    for code, label in enumerate(labels):
        if value_key(label) not in LAB_LABELS:
            row = int((codes == code).argmax())
            raise ValueError(f"{table.where(row, column)}: {label!r} is neither M nor B")
    return np.array([*(LAB_LABELS[value_key(label)] for label in labels), np.nan])[codes]


def read_lab_file(path: str | os.PathLike[str]) -> tuple[pd.DataFrame, pd.Series]:
    """The measurements, and +1 for malignant or -1 for benign, both indexed by patient id."""
    table = read_table(path)
    found = table.find(LAB_HEADER)
    columns = [at for at in found if at is not None]
    if len(columns) < len(found):
        lack = f"it has no column {LAB_HEADER[found.index(None)]!r}"
        if table.header is None:
            count = len(table.columns)
            lack = "column 2 is not M or B" if count == len(found) else f"it has {count} columns"
        raise ValueError(
            f"{table.source} is not in the lab's format (an id, M or B, then 30 numbers): {lack}"
        )
    cells = np.column_stack(
        [
            diagnoses(table, at) if at == columns[1] else numbers(table, at).to_numpy()
            for at in columns
        ]
    )
    for row, at in np.argwhere(np.isnan(cells))[:1]:
        raise ValueError(f"{table.where(row, columns[at])}: the value is missing")
    ids = cells[:, 0]
    for row in np.flatnonzero((ids % 1 != 0) | (abs(ids) >= 2**53))[:1]:
        raise ValueError(f"{table.where(row, columns[0])}: an id is a whole number below 2^53")
    index = pd.Index(ids.astype(np.int64), name="id")
    measurements = np.ascontiguousarray(cells[:, 2:])
    return (
        pd.DataFrame(measurements, index=index, columns=list(FEATURES), copy=False),
        pd.Series(cells[:, 1], index=index, name="diagnosis"),
    )

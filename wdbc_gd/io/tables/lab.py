"""The lab's columns: a patient's id, M or B, then 30 measurements."""

import numpy as np

from ..names import FEATURES, value_key
from .cells import categories
from .table import Table

LAB_HEADER = ["id", "diagnosis", *FEATURES]
LAB_LABELS = {"m": 1.0, "malignant": 1.0, "b": -1.0, "benign": -1.0}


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


def has_lab_shape(table: Table) -> bool:
    if table.header is not None or len(table.columns) != len(LAB_HEADER):
        return False
    labels, _ = categories(table.columns[1][:100])
    return any(value_key(label) in LAB_LABELS for label in labels) and len(labels) < 6

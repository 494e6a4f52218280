"""The lab's format: a patient's id, M or B, then 30 measurements. Kaggle's copy adds a header."""

import os

import numpy as np
import pandas as pd

from ..design.numbers import finite_numbers
from ..design.targets import diagnoses
from ..io.names import FEATURES, LAB_HEADER
from ..io.reading import read_table


def read_lab_file(
    path: str | os.PathLike[str], encoding: str | None = None
) -> tuple[pd.DataFrame, pd.Series]:
    """The measurements, and +1 for malignant or -1 for benign, both indexed by patient id."""
    table = read_table(path, encoding)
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
        [diagnoses(table, at) if at == columns[1] else finite_numbers(table, at) for at in columns]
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

"""Write predictions as CSV that is safe to open in a spreadsheet."""

import csv
from collections.abc import Iterator
from functools import cache
from typing import Any, TextIO

import numpy as np

from .examples import Queries
from .tables.cells import is_number

_FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")


def _inert(cell: str | None) -> str:
    """A spreadsheet shows a cell that starts with an apostrophe, rather than running it."""
    # `csv` may leave a lone carriage return unquoted, and what follows it would start a row.
    text = (cell or "").strip().replace("\r\n", "\n").replace("\r", "\n")
    return f"'{text}" if text.startswith(_FORMULA_STARTS) and not is_number(text) else text


def _cells(column: np.ndarray) -> list[Any]:
    cells = column.tolist()
    return list(map(cache(_inert), cells)) if column.dtype.kind in "UO" else cells


def write_predictions(file: TextIO, queries: Queries, results: dict[str, np.ndarray]) -> None:
    """A line for every row of the input, so that the two line up. A dropped row's is empty."""
    header = list(results)
    answers = zip(*map(_cells, results.values()), strict=True)
    blank = [""] * len(header)
    rows: Iterator[Any] = (next(answers) if used else blank for used in queries.complete)
    if queries.id_name is not None:
        header.insert(0, queries.id_name)
        rows = ((_inert(id), *row) for id, row in zip(queries.ids, rows, strict=True))
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(_inert, header))
    writer.writerows(rows)

"""Write predictions: as text that is safe to open in a spreadsheet, or as Parquet."""

import bz2
import csv
import gzip
import lzma
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pyarrow as pa

from .atomic import replacing
from .spelling import is_number

Ids = tuple[str, list[str | None]] | None  # the rows' ids, with their heading

_FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")
_PACKERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_PARQUET, _TABS = (".parquet", ".parq", ".pq"), (".tsv", ".tab")
_NOT_WRITTEN = (
    ".arff .arrow .avro .db .dta .feather .h5 .hdf5 .json .jsonl .libsvm .mat .ndjson .npy .npz "
    ".ods .orc .pickle .pkl .rds .sav .sqlite .svm .xls .xlsb .xlsm .xlsx .zip .zst"
)


def _suffixes(path: Path) -> tuple[str, str]:
    """Those of the format and of the compression."""
    last = path.suffix.lower()
    return (Path(path.stem).suffix.lower(), last) if last in _PACKERS else (last, "")


def check_predictions_path(path: Path) -> None:
    """Refuse a name that promises a format that is not written."""
    kind, packing = _suffixes(path)
    if kind in _NOT_WRITTEN.split() or (kind in _PARQUET and packing):
        raise ValueError(
            f"--output {path}: predictions are not written as {kind}{packing}; end the name "
            "with .csv, .tsv or .parquet"
        )


def save_predictions(
    path: Path, results: dict[str, np.ndarray], complete: np.ndarray, ids: Ids
) -> None:
    """In the format that the name gives; by default, CSV."""
    kind, packing = _suffixes(path)
    with replacing(path) as draft:
        if kind in _PARQUET:
            _write_parquet(draft, results, complete, ids)
            return
        with _PACKERS.get(packing, open)(draft, "wt", encoding="utf-8", newline="") as file:
            write_predictions(file, results, complete, ids, "\t" if kind in _TABS else ",")


def _write_parquet(
    path: Path, results: dict[str, np.ndarray], complete: np.ndarray, ids: Ids
) -> None:
    from pyarrow import parquet

    rows = pa.array(np.cumsum(complete) - 1, mask=~complete)
    names, columns = list(results), [pa.array(each).take(rows) for each in results.values()]
    if ids:
        names.insert(0, "id" if ids[0] in names else ids[0])
        columns.insert(0, pa.array(ids[1], pa.string()))
    with path.open("wb") as file:
        parquet.write_table(pa.table(columns, names), file)


def _inert(cell: str | None) -> str:
    """A spreadsheet shows a cell that starts with an apostrophe, rather than running it."""
    # `csv` may leave a lone carriage return unquoted, and what follows it would start a row.
    text = (cell or "").strip().replace("\r\n", "\n").replace("\r", "\n")
    return f"'{text}" if text.startswith(_FORMULA_STARTS) and not is_number(text) else text


def _cells(column: np.ndarray) -> list[Any]:
    cells = column.tolist()
    return list(map(cache(_inert), cells)) if column.dtype.kind in "UO" else cells


def write_predictions(
    file: TextIO,
    results: dict[str, np.ndarray],
    complete: np.ndarray,
    ids: Ids,
    separator: str = ",",
) -> None:
    """A line for every row of the input, so that the two line up. A dropped row's is empty."""
    header = list(results)
    answers = zip(*map(_cells, results.values()), strict=True)
    blank = [""] * len(header)
    rows: Iterator[Any] = (next(answers) if used else blank for used in complete)
    if ids:
        header.insert(0, ids[0])
        rows = ((_inert(id), *row) for id, row in zip(ids[1], rows, strict=True))
    writer = csv.writer(file, delimiter=separator, lineterminator="\n")
    writer.writerow(map(_inert, header))
    writer.writerows(rows)

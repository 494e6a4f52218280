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
from .examples import Queries
from .tables.cells import is_number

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


def save_predictions(path: Path, queries: Queries, results: dict[str, np.ndarray]) -> None:
    """In the format that the name gives; by default, CSV."""
    kind, packing = _suffixes(path)
    with replacing(path) as draft:
        if kind in _PARQUET:
            _write_parquet(draft, queries, results)
            return
        with _PACKERS.get(packing, open)(draft, "wt", encoding="utf-8", newline="") as file:
            write_predictions(file, queries, results, "\t" if kind in _TABS else ",")


def _write_parquet(path: Path, queries: Queries, results: dict[str, np.ndarray]) -> None:
    from pyarrow import parquet

    rows = pa.array(np.cumsum(queries.complete) - 1, mask=~queries.complete)
    names, columns = list(results), [pa.array(each).take(rows) for each in results.values()]
    if queries.id_name is not None:
        names.insert(0, "id" if queries.id_name in names else queries.id_name)
        columns.insert(0, pa.array(queries.ids, pa.string()))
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
    file: TextIO, queries: Queries, results: dict[str, np.ndarray], separator: str = ","
) -> None:
    """A line for every row of the input, so that the two line up. A dropped row's is empty."""
    header = list(results)
    answers = zip(*map(_cells, results.values()), strict=True)
    blank = [""] * len(header)
    rows: Iterator[Any] = (next(answers) if used else blank for used in queries.complete)
    if queries.id_name is not None:
        header.insert(0, queries.id_name)
        rows = ((_inert(id), *row) for id, row in zip(queries.ids, rows, strict=True))
    writer = csv.writer(file, delimiter=separator, lineterminator="\n")
    writer.writerow(map(_inert, header))
    writer.writerows(rows)

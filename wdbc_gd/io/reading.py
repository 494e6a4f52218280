"""Read any supported file. Its first bytes say what it is; its name is not consulted."""

import os
import warnings
from bisect import bisect_right
from collections.abc import Collection
from dataclasses import replace
from itertools import accumulate
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from .binary import read_npy, read_parquet, read_xlsx
from .cells import categories
from .delimited import read_delimited
from .libsvm import is_libsvm, read_libsvm
from .names import FEATURES, value_key
from .source import Source
from .table import Table

LAB_HEADER = ["id", "diagnosis", *FEATURES]
LAB_LABELS = {"m": 1.0, "malignant": 1.0, "b": -1.0, "benign": -1.0}

_BINARY_READERS = {b"PAR1": read_parquet, b"\x93NUMPY": read_npy, b"PK\x03\x04": read_xlsx}
_TOTALS = ("total", "totals", "grand total", "sum")
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"


def read_table(
    path: str | os.PathLike[str], *, encoding: str | None = None, verbatim: Collection[str] = ()
) -> Table:
    """`verbatim` names or numbers columns to keep as written, such as an id like 007."""
    try:
        "".encode(encoding or "utf_8")
    except LookupError:
        raise ValueError(f"--encoding {encoding} is not a known encoding") from None
    if os.path.isdir(path):
        return _read_folder(Path(path))
    source = Source(path, encoding)
    try:
        table = _read(source, verbatim)
    except MemoryError:
        raise ValueError(
            f"cannot read {source.name}: it does not fit in memory; `train --stream` takes "
            "Parquet and .npy files of any size"
        ) from None
    except UnicodeError:
        raise ValueError(
            f"cannot read {source.name}: not all of it is {source.encoding} text; name its "
            "encoding with --encoding, such as cp1252"
        ) from None
    except (ValueError, OSError, pa.ArrowException) as error:
        raise ValueError(f"cannot read {source.name}: {error}") from None
    if not table.columns or not len(table):
        raise ValueError(f"{source.name} has no rows of data")
    if not _has_lab_shape(table):  # where an empty last column is a missing measurement
        table = _without_trailing_columns(table)
    _refuse_total_row(table)
    return replace(table, header=LAB_HEADER) if _has_lab_shape(table) else table


def _read(source: Source, verbatim: Collection[str]) -> Table:
    head = source.read(8)
    for signature, reader in _BINARY_READERS.items():
        if head.startswith(signature):
            return reader(source)
    if head.startswith(_OLD_EXCEL):
        raise ValueError("it is an .xls or password-protected workbook; save it as xlsx or CSV")
    table = read_libsvm(source) if is_libsvm(source) else read_delimited(source, verbatim)
    if source.guessed and not source.encoding.startswith("utf"):
        warnings.warn(
            f"reading {source.name} as {source.encoding}; if letters come out wrong, give "
            "--encoding",
            stacklevel=3,
        )
    return table


def _read_folder(folder: Path) -> Table:
    """The rows of its Parquet or .npy files, in the order in which a stream reads them."""
    from ..rows.stream import data_files

    parts = [read_table(file.name) for file in data_files(folder) if file.length]
    if not parts:
        raise ValueError(f"{folder} has no rows of data")
    first, tables = parts[0], []
    names = [[part.name(at) for at in range(len(part.columns))] for part in parts]
    for part, own in zip(parts, names, strict=True):
        if sorted(own) != sorted(names[0]):
            raise ValueError(f"{first.source} and {part.source} have different columns")
        tables.append(pa.table(part.columns, names=own))
    try:
        columns = pa.concat_tables(tables, promote_options="permissive").columns
    except pa.ArrowException as error:
        raise ValueError(f"the files in {folder} do not fit together: {error}") from None
    starts = list(accumulate(map(len, parts), initial=0))
    files = [Path(part.source).relative_to(folder) for part in parts]

    def place(row: int) -> str:
        at = bisect_right(starts, row) - 1
        return f"{files[at]}, row {row - starts[at] + 1}"

    return replace(first, source=str(folder), columns=columns, place=place)


def _without_trailing_columns(table: Table) -> Table:
    """Drop what a separator at the end of each row leaves: columns with no name and no cells."""
    width = len(table.columns)
    while width > 1 and not (table.header and table.header[width - 1]):
        cells = table.columns[width - 1]
        if pa.types.is_string(cells.type):
            if pc.any(pc.not_equal(pc.utf8_trim_whitespace(cells), "")).as_py():
                break
        elif cells.null_count < len(cells):
            break
        width -= 1
    header = table.header and table.header[:width]
    return replace(table, columns=table.columns[:width], header=header)


def _refuse_total_row(table: Table) -> None:
    """A row of sums under the data would pass for one huge example."""
    cells, last = table.columns[0], len(table) - 1
    is_total = pa.types.is_string(cells.type) and value_key(cells[last]).rstrip(":") in _TOTALS
    if is_total and pc.index(cells, cells[last]).as_py() == last:
        raise ValueError(
            f"{table.where(last, 0)}: {cells[last].as_py()!r} looks like a row of totals; delete it"
        )


def _has_lab_shape(table: Table) -> bool:
    if table.header is not None or len(table.columns) != len(LAB_HEADER):
        return False
    labels, _ = categories(table.columns[1][:100])
    return any(value_key(label) in LAB_LABELS for label in labels) and len(labels) < 6

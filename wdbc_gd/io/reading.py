"""Read any supported file. Its first bytes say what it is; its name is not consulted."""

import errno
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from .formats.arff import is_arff, read_arff
from .formats.content import Content
from .formats.delimited import read_delimited
from .formats.folder import data_files, is_data_file, open_data_file
from .formats.gathering import gather
from .formats.layout import UNKNOWN_FORMAT, Wishes
from .formats.libsvm import is_libsvm, read_libsvm
from .limits import STREAM_INSTEAD
from .names import LAB_HEADER, LAB_LABELS, value_key
from .spelling import is_missing
from .table import Table

_TOTALS = ("total", "totals", "grand total", "sum")
_ZIP, _OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


def read_table(
    path: str | os.PathLike[str],
    encoding: str | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
    verbatim: Collection[str] = (),
    blanks: bool = False,
) -> Table:
    """`verbatim` names or numbers columns to keep as written, such as an id like 007.

    With `blanks`, a row of empty cells is a row.
    """
    if decimal not in (None, ".", ","):
        raise ValueError(f"--decimal must be a point or a comma, not {decimal!r}")
    try:
        "".encode(encoding or "utf_8")
    except LookupError:
        raise ValueError(f"--encoding {encoding} is not a known encoding") from None
    with within_memory(path):
        table = _read(path, encoding, sheet, Wishes(verbatim, decimal, blanks))
    if sheet is not None and table.format != "xlsx":
        raise ValueError(f"{table.source} is not a workbook, so it has no sheet {sheet!r}")
    if not table.columns or not len(table):
        raise ValueError(f"{table.source} has no rows of data")
    if not _has_lab_shape(table):  # where an empty last column is a missing measurement
        table = _without_trailing_columns(table)
    _refuse_total_row(table)
    return replace(table, header=LAB_HEADER) if _has_lab_shape(table) else table


@contextmanager
def within_memory(path: str | os.PathLike[str]) -> Iterator[None]:
    """Name the file where memory runs out, as not every copy can be foreseen."""
    try:
        yield
    except (MemoryError, OSError) as error:
        if isinstance(error, OSError) and error.errno != errno.ENOMEM:
            raise
        raise ValueError(f"{path} does not fit in memory; {STREAM_INSTEAD}") from None


def _read(
    path: str | os.PathLike[str], encoding: str | None, sheet: str | None, wishes: Wishes
) -> Table:
    if os.path.isdir(path):
        return gather(os.fspath(path), data_files([Path(path)]))
    content = Content(path, encoding)
    if is_data_file(content.read(4)):
        file = open_data_file(content)
        if not file.length:
            raise ValueError(f"{content.name} has no rows of data")
        return gather(content.name, [file])
    try:
        return _read_cells(content, sheet, wishes)
    except MemoryError:
        raise
    except UnicodeError:
        raise ValueError(
            f"cannot read {content.name} as {content.encoding}: {UNKNOWN_FORMAT}"
        ) from None
    except (ValueError, OSError, pa.ArrowException) as error:
        raise ValueError(f"cannot read {content.name}: {error}") from None


def _read_cells(content: Content, sheet: str | None, wishes: Wishes) -> Table:
    head = content.read(4)
    if head == _ZIP:
        from .formats.xlsx import read_xlsx

        return read_xlsx(content, sheet, wishes)
    if head == _OLD_EXCEL:
        raise ValueError("it is an .xls or password-protected workbook; save it as xlsx or CSV")
    if is_arff(content):
        return read_arff(content)
    return read_libsvm(content) if is_libsvm(content) else read_delimited(content, wishes)


def _has_lab_shape(table: Table) -> bool:
    if table.header is not None or len(table.columns) != len(LAB_HEADER):
        return False
    cells = map(str, table.columns[1][:100].drop_null().to_pylist())
    labels = {value_key(cell) for cell in cells if not is_missing(cell)}
    return not labels.isdisjoint(LAB_LABELS) and len(labels) < 6


def _without_trailing_columns(table: Table) -> Table:
    """Drop what a separator at the end of each row leaves: columns with no name and no cells."""
    width = len(table.columns)
    while width > 1 and not (table.header and table.header[width - 1]):
        cells = table.columns[width - 1]
        if width - 1 in table.unusable:
            break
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

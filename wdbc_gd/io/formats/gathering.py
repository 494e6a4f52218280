"""Gather the batches of Parquet or .npy files into one table in memory."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from os.path import relpath

import numpy as np
import pyarrow as pa

from ..limits import STREAM_INSTEAD, check_memory
from ..names import tidy
from ..spelling import plain_column
from ..table import Table
from .data_file import DataFile, Key
from .folder import index_columns, require_same_columns

_BATCH_ROWS = 1 << 17
_UNNAMED_INDEX = ("__index_level_0__", "__null_dask_index__")  # pandas and Dask store it last


def headings(source: str, files: Sequence[DataFile]) -> tuple[Table, list[Key]]:
    """A table without rows, and each column's key in the files."""
    index = index_columns(files)
    # pandas stores no index for a part whose rows are simply numbered.
    keys = [key for key in files[0].types if key not in index or all(key in f.types for f in files)]
    keys.sort(key=lambda key: key not in _UNNAMED_INDEX)
    header = None
    if not keys or isinstance(keys[0], str):
        header = ["" if key in _UNNAMED_INDEX else tidy(str(key)) for key in keys]
    starts = list(accumulate((file.length for file in files), initial=0))

    def place(row: int) -> str:
        at = bisect_right(starts, row) - 1
        part = "" if files[at].name == source else f"{relpath(files[at].name, source)}, "
        return f"{part}row {row - starts[at] + 1}"

    columns = [pa.chunked_array([], pa.float64())] * len(keys)
    levels = [at for at, key in enumerate(keys) if key in index]
    codes = [at for at, key in enumerate(keys) if key in files[0].categorical]
    table = Table(source, files[0].format, columns, header, place, unclear=",", typed=True)
    return replace(table, index=levels, categorical=codes), keys


def gather(source: str, files: Sequence[DataFile]) -> Table:
    """A column that is neither numbers nor text is only noted, since it may go unused."""
    require_same_columns(files, except_for=index_columns(files))
    table, keys = headings(source, files)
    rows = sum(file.length for file in files)
    unusable = {key: str(file.types[key]) for file in files for key in file.opaque}
    chunks = _chunks(source, files, [key for key in keys if key not in unusable], rows)
    columns = []
    for key in keys:
        if key not in unusable:
            kinds = " and ".join(sorted(map(str, {chunk.type for chunk in chunks[key]})))
            try:
                columns.append(plain_column(_joined(chunks.pop(key))))
                continue
            except (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError):
                unusable[key] = kinds
        columns.append(pa.chunked_array([pa.nulls(rows, pa.string())]))
    noted = {at: unusable[key] for at, key in enumerate(keys) if key in unusable}
    return replace(table, columns=columns, unusable=noted)


def _chunks(
    source: str, files: Sequence[DataFile], keys: list[Key], rows: int
) -> dict[Key, list[pa.Array]]:
    work = f"{source}, with {rows:,} rows and {len(keys):,} columns,"
    kinds = (files[0].types[key] for key in keys)
    row_bytes = sum(kind.itemsize if isinstance(kind, np.dtype) else 8 for kind in kinds)
    check_memory(rows * row_bytes, work, STREAM_INSTEAD)
    chunks: dict[Key, list[pa.Array]] = {key: [] for key in keys}
    held = 0
    for file in files:
        for span in file.spans(_BATCH_ROWS):
            for batch in file.batches(span, _BATCH_ROWS, keys):
                held += sum(cells.nbytes for cells in batch)  # text shows its size only now
                if held > rows * row_bytes:
                    check_memory(held, work, STREAM_INSTEAD)
                for key, cells in zip(keys, batch, strict=True):
                    is_coded = pa.types.is_dictionary(cells.type)
                    chunks[key].append(cells.dictionary_decode() if is_coded else cells)
    return chunks


def _joined(chunks: list[pa.Array]) -> pa.ChunkedArray:
    """One column, though files may differ in its type: integers in one and floats in the next."""
    if len({chunk.type for chunk in chunks}) == 1:
        return pa.chunked_array(chunks)
    tables = []
    for chunk in chunks:
        column = pa.chunked_array([chunk])
        is_untyped = pa.types.is_null(chunk.type)
        tables.append(pa.table({"": column if is_untyped else plain_column(column)}))
    return pa.concat_tables(tables, promote_options="permissive").column(0)

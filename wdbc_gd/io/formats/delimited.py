"""CSV, TSV and their kin. Arrow reads a regular file whole; any other is read row by row."""

import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from ..limits import STREAM_INSTEAD, check_memory
from ..names import name_key
from ..tables.cells import MISSING, is_missing
from ..tables.layout import SAMPLE_ROWS, Layout, find_layout, find_separator, split
from ..tables.records import table_from_records
from ..tables.table import Table, is_id_name
from .content import Content

_SAMPLE_CHARACTERS = 1 << 20
_NULLS = sorted({spell(mark) for mark in MISSING for spell in (str.lower, str.upper)} | {"NaN"})


def read_delimited(content: Content, verbatim: Collection[str]) -> Table:
    sample = _sample(content.lines())
    separator = find_separator(sample)
    table = _read_regular(content, sample, separator, verbatim)
    if table is not None:
        return table
    return table_from_records(content.name, "text", split(content.lines(), separator), separator)


def _sample(lines: Iterable[str]) -> list[str]:
    sample, size = [], 0
    for line in islice(lines, SAMPLE_ROWS):
        sample.append(line)
        size += len(line)
        if size > _SAMPLE_CHARACTERS and len(sample) >= 20:
            break
    return sample


def _read_regular(
    content: Content, sample: list[str], separator: str, verbatim: Collection[str]
) -> Table | None:
    """The table, if it is what Arrow reads: rows of one length, a line each."""
    try:
        records = list(split(sample, separator))
        layout = find_layout(records)
    except ValueError:  # the sample may end before the rows begin, or within one
        return None
    if separator == " " or any(f'{separator} "' in line for line in sample):
        return None
    rows = [cells for line, cells in records if line >= layout.first_line]
    about = content.size * len(sample) // sum(map(len, sample))  # rows, as long as the first ones
    work = f"a table of about {about:,} rows and {layout.width:,} columns"
    check_memory(8 * about * layout.width, work, f"convert it to Parquet: {STREAM_INSTEAD}")
    block = max(1 << 20, 64 * max(map(len, sample)))
    columns = None
    for types in (_column_types(layout, rows, verbatim), [pa.string()] * layout.width):
        with suppress(pa.ArrowInvalid):
            columns = columns or _without_blank_rows(
                _parse(content, layout, separator, types, block)
            )
    if columns is None or any(map(_has_line_break, columns)):
        return None
    pa.default_memory_pool().release_unused()  # the parser's buffers, before a matrix is made

    def place(row: int) -> str:  # only a message needs it, so no line numbers are kept
        starts = (
            line for line, _ in split(content.lines(), separator) if line >= layout.first_line
        )
        return f"line {next(islice(starts, row, None))}"

    decimal = layout.decimal or ("." if separator == "," else None)
    return Table(content.name, "text", columns, layout.header, place, decimal)


def _column_types(
    layout: Layout, rows: list[list[str]], verbatim: Collection[str]
) -> list[pa.DataType]:
    """Types from the sample. Inferring them itself, Arrow would hold all the text in memory."""
    mark = re.escape(layout.decimal or ".")
    plain = re.compile(rf" *[+-]?(?!0[0-9])([0-9]+{mark}?[0-9]*|{mark}[0-9]+)([eE][+-]?[0-9]+)? *")
    kept = {name_key(name) for name in verbatim}
    types = []
    for at, name in enumerate(layout.header or [f"column {n + 1}" for n in range(layout.width)]):
        cells = (row[at] for row in rows if at < len(row))
        is_text = is_id_name(name, at) or not kept.isdisjoint((name_key(name), str(at + 1)))
        is_text = is_text or not all(plain.fullmatch(cell) or is_missing(cell) for cell in cells)
        types.append(pa.string() if is_text else pa.float64())
    return types


def _parse(
    content: Content, layout: Layout, separator: str, types: list[pa.DataType], block: int
) -> list[pa.ChunkedArray]:
    names = [str(at) for at in range(layout.width)]
    with content.open() as stream:
        return csv.read_csv(
            stream,
            csv.ReadOptions(
                column_names=names,
                skip_rows=layout.first_line - 1,
                block_size=block,
                encoding=content.encoding,
            ),
            csv.ParseOptions(delimiter=separator),
            csv.ConvertOptions(
                column_types=dict(zip(names, types, strict=True)),
                null_values=_NULLS,
                decimal_point=layout.decimal or ".",
            ),
        ).columns


def _without_blank_rows(columns: list[pa.ChunkedArray]) -> list[pa.ChunkedArray] | None:
    """Drop rows of bare separators. None where a row of nulls may have been one of NAs."""
    numeric = [column for column in columns if not pa.types.is_string(column.type)]
    if any(column.null_count == 0 for column in numeric):
        return columns
    blank = np.ones(len(columns[0]), dtype=bool)
    for column in columns:
        is_text = pa.types.is_string(column.type)
        empty = pc.equal(pc.utf8_trim_whitespace(column), "") if is_text else column.is_null()
        blank &= empty.to_numpy()
        if not blank.any():
            return columns
    return None if numeric else [column.filter(~blank) for column in columns]


def _has_line_break(column: pa.ChunkedArray) -> bool:
    """It may come from a stray quote, which Arrow lets swallow the rows below."""
    is_text = pa.types.is_string(column.type)
    return is_text and bool(pc.any(pc.match_substring_regex(column, "[\r\n]")).as_py())

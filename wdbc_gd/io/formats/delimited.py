"""CSV, TSV and their kin. Arrow reads a regular file whole; any other is read row by row."""

import re
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from ..limits import STREAM_INSTEAD, check_memory
from ..names import name_key
from ..spelling import MISSING, as_whole_numbers, is_missing
from ..table import Table, is_id_name
from .content import Content
from .layout import SAMPLE_ROWS, Layout, Wishes, find_layout, find_separator, split
from .records import table_from_records

_SAMPLE_CHARACTERS = 1 << 20
_NULLS = sorted({spell(mark) for mark in MISSING for spell in (str.lower, str.upper)} | {"NaN"})


def read_delimited(content: Content, wishes: Wishes) -> Table:
    sample = _sample(content.lines())
    separator = find_separator(sample)
    table = _read_regular(content, sample, separator, wishes)
    if table is not None:
        return table
    records = split(content.lines(), separator, wishes.blanks)
    return table_from_records(content.name, "text", records, wishes, separator)


def _sample(lines: Iterable[str]) -> list[str]:
    sample, size = [], 0
    for line in islice(lines, SAMPLE_ROWS):
        sample.append(line)
        size += len(line)
        if size > _SAMPLE_CHARACTERS and len(sample) >= 20:
            break
    return sample


def _read_regular(
    content: Content, sample: list[str], separator: str, wishes: Wishes
) -> Table | None:
    """The table, if it is what Arrow reads: rows of one length, a line each."""
    try:
        records = list(split(sample, separator))
        layout = find_layout(list(split(sample, separator, wishes.blanks)))
    except ValueError:  # the sample may end before the rows begin, or within one
        return None
    if separator == " " or (wishes.blanks and layout.width == 1):
        return None
    if any(f'{separator} "' in line for line in sample):
        return None
    rows = [cells for line, cells in records if line >= layout.first_line]
    about = content.size * len(sample) // sum(map(len, sample))  # rows, as long as the first ones
    work = f"a table of about {about:,} rows and {layout.width:,} columns"
    check_memory(8 * about * layout.width, work, f"convert it to Parquet: {STREAM_INSTEAD}")
    block = max(1 << 20, 64 * max(map(len, sample)))
    decimal, unclear = layout.marks(separator, wishes)
    verbatim, columns = _verbatim(layout, wishes.verbatim), None
    texts = [pa.string()] * layout.width
    for types in _column_types(layout, rows, verbatim, decimal, unclear), texts:
        with suppress(pa.ArrowInvalid):
            if columns is None:
                columns = _parse(content, layout, separator, decimal, types, block)
                columns = columns if wishes.blanks else _without_blank_rows(columns)
    if columns is None:
        return None

    def is_irregular(at: int) -> bool:
        if pa.types.is_string((column := columns[at]).type) and at not in verbatim:
            column = as_whole_numbers(column)
        columns[at] = column
        return _has_line_break(column)

    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        if any(pool.map(is_irregular, range(layout.width))):
            return None
    pa.default_memory_pool().release_unused()  # the parser's buffers, before a matrix is made

    def place(row: int) -> str:  # only a message needs it, so no line numbers are kept
        records = split(content.lines(), separator, wishes.blanks)
        starts = (line for line, cells in records if cells and line >= layout.first_line)
        return f"line {next(islice(starts, row, None))}"

    return Table(content.name, "text", columns, layout.header, place, decimal, unclear)


def _verbatim(layout: Layout, wanted: Collection[str]) -> set[int]:
    keys = set(map(name_key, wanted))
    names = layout.header or [f"column {at + 1}" for at in range(layout.width)]
    return {
        at
        for at, name in enumerate(names)
        if is_id_name(name, at) or not keys.isdisjoint((name_key(name), str(at + 1)))
    }


def _column_types(
    layout: Layout, rows: list[list[str]], verbatim: set[int], decimal: str, unclear: str
) -> list[pa.DataType]:
    """Types from the sample. Inferring them itself, Arrow would hold all the text in memory.

    Whole numbers are first read as text, since a later one may have a leading zero.
    """
    mark = re.escape(decimal)
    plain = re.compile(rf" *[+-]?(?!0[0-9])([0-9]+{mark}?[0-9]*|{mark}[0-9]+)([eE][+-]?[0-9]+)? *")
    types = []
    for at in range(layout.width):
        cells = [row[at] for row in rows if at < len(row) and not is_missing(row[at])]
        is_float = decimal not in unclear and any(decimal in cell for cell in cells)
        is_float = is_float and at not in verbatim and all(map(plain.fullmatch, cells))
        types.append(pa.float64() if is_float else pa.string())
    return types


def _parse(
    content: Content,
    layout: Layout,
    separator: str,
    decimal: str,
    types: list[pa.DataType],
    block: int,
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
                decimal_point=decimal,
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

"""CSV, TSV and their kin. Arrow reads a regular file whole; any other is read row by row."""

import io
import re
import warnings
from collections.abc import Collection, Iterable
from contextlib import suppress
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from .cells import MISSING, is_missing
from .layout import SAMPLE_ROWS, Layout, find_layout, find_separator, split
from .names import name_key
from .records import table_from_records
from .source import Source
from .table import Table, is_id_name

_SAMPLE_CHARACTERS = 1 << 20
_NULLS = sorted({spell(mark) for mark in MISSING for spell in (str.lower, str.upper)} | {"NaN"})
# What Windows and Excel save text as. A table has too few words to tell one code page from
# another: given more choice, the guess reads España as Espańa, and °C as Korean.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "cp1251"]


def read_delimited(source: Source, encoding: str | None, verbatim: Collection[str]) -> Table:
    if encoding is None and (table := _read_regular(source, verbatim)) is not None:
        return table
    text, encoding = _decode(source.read(), encoding)
    text = text.removeprefix("\ufeff")
    separator = find_separator(_sample(io.StringIO(text, newline="")))
    records = split(io.StringIO(text, newline=""), separator)
    return table_from_records(source.name, f"text in {encoding}", records, separator)


def _decode(data: bytes, encoding: str | None) -> tuple[str, str]:
    if encoding:
        try:
            return data.decode(encoding), encoding
        except LookupError:
            raise ValueError(f"--encoding {encoding} is not a known encoding") from None
    from charset_normalizer import from_bytes

    match = from_bytes(data, cp_isolation=_ENCODINGS).best()
    if match is None:
        raise ValueError(
            "it is not a text table, Parquet, xlsx, .npy or LIBSVM file; "
            "if it is text, name its encoding with --encoding"
        )
    if not match.encoding.startswith("utf"):
        warnings.warn(
            f"reading the text as {match.encoding}; if letters come out wrong, give --encoding",
            stacklevel=2,
        )
    return str(match), match.encoding


def _sample(lines: Iterable[str]) -> list[str]:
    sample, size = [], 0
    for line in islice(lines, SAMPLE_ROWS):
        sample.append(line)
        size += len(line)
        if size > _SAMPLE_CHARACTERS and len(sample) >= 20:
            break
    return sample


def _lines(source: Source) -> io.TextIOWrapper:
    return io.TextIOWrapper(source.open(), "utf-8-sig", newline="")


def _read_regular(source: Source, verbatim: Collection[str]) -> Table | None:
    """The table, if it is what Arrow reads: UTF-8, with rows of one length, a line each."""
    try:
        with _lines(source) as lines:
            sample = _sample(lines)
        separator = find_separator(sample)
        records = list(split(sample, separator))
        layout = find_layout(records)
    except ValueError:
        return None
    if separator == " " or any(f'{separator} "' in line for line in sample):
        return None
    rows = [cells for line, cells in records if line >= layout.first_line]
    block = max(1 << 20, 64 * max(map(len, sample)))
    columns = None
    for types in (_column_types(layout, rows, verbatim), [pa.string()] * layout.width):
        with suppress(pa.ArrowInvalid):
            columns = columns or _without_blank_rows(
                _parse(source, layout, separator, types, block)
            )
    if columns is None or any(map(_has_line_break, columns)):
        return None
    pa.default_memory_pool().release_unused()  # the parser's buffers, before a matrix is made

    def place(row: int) -> str:  # only a message needs it, so no line numbers are kept
        with _lines(source) as lines:
            starts = (line for line, _ in split(lines, separator) if line >= layout.first_line)
            return f"line {next(islice(starts, row, None))}"

    decimal = layout.decimal or ("." if separator == "," else None)
    return Table(source.name, "text", columns, layout.header, place, decimal)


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
    source: Source, layout: Layout, separator: str, types: list[pa.DataType], block: int
) -> list[pa.ChunkedArray]:
    names = [str(at) for at in range(layout.width)]
    with source.open() as stream:
        return csv.read_csv(
            stream,
            csv.ReadOptions(column_names=names, skip_rows=layout.first_line - 1, block_size=block),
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

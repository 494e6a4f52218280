"""Batches of a Parquet file, decoded a few pages at a time however large its row groups are."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import accumulate
from json import JSONDecodeError
from math import ceil
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from .content import Content
from .data_file import Arrays, DataFile, Key, plain_values

_TEXT = (pa.string(), pa.large_string(), pa.string_view())
_BUFFER_BYTES = 1 << 16  # without a buffer, Arrow loads each column of a row group whole
_DECODER_BYTES = 3 << 20  # Arrow holds a dictionary and a page for each column that it is reading
_MOST_DECODER_BYTES = 320 << 20
# Other programs keep these names, but drop the note by which pandas knows its index.
_INDEX_NAME = re.compile(r"__index_level_\d+__|__null_dask_index__")


def _plain_type(kind: pa.DataType) -> np.dtype | str:
    types = pa.types
    if types.is_dictionary(kind):
        return _plain_type(kind.value_type)
    if types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind):
        return np.dtype(kind.to_pandas_dtype())
    if types.is_decimal(kind):
        return np.dtype(np.float64)
    if kind in _TEXT:
        return np.dtype(object)
    return "only nulls" if types.is_null(kind) else str(kind)


def _is_opaque(kind: pa.DataType) -> bool:
    """As text, a duration would pass for a count of its unit."""
    return pa.types.is_nested(kind) or pa.types.is_duration(kind) or hasattr(kind, "storage_type")


@lru_cache(maxsize=1)  # a footer can be large, and each of a file's spans needs it
def _footer(path: Path, stamp: tuple[int, int]) -> Any:
    with path.open("rb") as file:
        return parquet.read_metadata(file)


class ParquetFile(DataFile):
    format = "Parquet"

    def __init__(self, content: Content, partition: dict[str, pa.Scalar]) -> None:
        super().__init__(content)
        with self._opened() as file:
            schema, footer = file.schema_arrow, file.metadata
            noted = schema.pandas_metadata or {}
            groups = [footer.row_group(at) for at in range(footer.num_row_groups)]
        self.types = {field.name: _plain_type(field.type) for field in schema}
        if len(self.types) < len(schema):
            twice = next(name for name in self.types if schema.names.count(name) > 1)
            raise ValueError(f"{self.name} has several columns named {twice!r}")
        self._constants = {
            name: value for name, value in partition.items() if name not in self.types
        }
        self.partition = list(self._constants)
        self.types |= {name: _plain_type(value.type) for name, value in self._constants.items()}
        # Parquet stores a category of integers as numbers, and pandas notes what it was.
        kinds = {each.get("name"): each.get("pandas_type") for each in noted.get("columns", [])}
        kinds |= {each.name: "categorical" for each in schema if pa.types.is_dictionary(each.type)}
        self.categorical = [key for key in self.types if kinds.get(key) == "categorical"]
        index = noted.get("index_columns", [])
        self.index = [key for key in self.types if key in index or _INDEX_NAME.fullmatch(str(key))]
        self.opaque = [field.name for field in schema if _is_opaque(field.type)]
        self._group_starts = list(accumulate((group.num_rows for group in groups), initial=0))
        self._group_bytes = [group.total_byte_size for group in groups]
        self.length = self._group_starts[-1]

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        content = self.content
        with content.open() as file, self._reporting_damage():
            yield parquet.ParquetFile(
                file,
                metadata=_footer(content.path, self.stamp) if content.held is None else None,
                buffer_size=_BUFFER_BYTES,
                pre_buffer=False,
                page_checksum_verification=True,
            )

    @contextmanager
    def _reporting_damage(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError, UnicodeDecodeError, JSONDecodeError) as error:
            if isinstance(error, MemoryError) or getattr(error, "errno", None):
                raise
            cause = " ".join(str(error).split())
            raise ValueError(f"{self.name} is damaged, or is not a Parquet file: {cause}") from None

    def spans(self, block_rows: int) -> Iterator[range]:
        """Small row groups are joined; a large one is a span of its own."""
        start = stop = 0
        for end in self._group_starts:
            if end - start > block_rows and stop > start:
                yield range(start, stop)
                start = stop
            stop = end
        if stop > start:
            yield range(start, stop)

    def batches(
        self, span: range, block_rows: int, columns: Sequence[Key]
    ) -> Iterator[list[pa.Array]]:
        stored, rows = [key for key in columns if key not in self._constants], 0
        with self._opened() as file:
            for batch in file.iter_batches(block_rows, list(self._groups(span)), stored):
                rows += len(batch)
                for text in (each for each in batch.columns if each.type in _TEXT):
                    text.validate(full=True)  # Arrow takes it on trust that it is UTF-8
                cells = dict(zip(batch.schema.names, batch.columns, strict=True))
                for name in self._constants.keys() & columns:
                    cells[name] = pa.repeat(self._constants[name], len(batch))
                if len(batch):
                    yield [cells[key] for key in columns]
        if rows != len(span):
            raise ValueError(f"{self.name} is damaged: its rows do not match its footer's count")

    def _groups(self, span: range) -> range:
        return range(*np.searchsorted(self._group_starts, [span.start, span.stop]))

    def arrays(
        self,
        span: range,
        block_rows: int,
        features: Sequence[Key],
        dtype: np.dtype,
        others: Sequence[Key],
    ) -> Iterator[Arrays]:
        def decoded(features: Sequence[Key], others: Sequence[Key]) -> Iterator[Arrays]:
            for columns in self._complete(span, block_rows, [*features, *others]):
                X = np.array(columns[: len(features)], dtype).T if features else None
                yield X, columns[len(features) :]

        band = _MOST_DECODER_BYTES // _DECODER_BYTES
        group_bytes = max(self._group_bytes[at] for at in self._groups(span))
        if len(features) <= band or group_bytes <= _MOST_DECODER_BYTES or len(span) <= block_rows:
            yield from decoded(features, others)
            return
        band = ceil(len(features) / ceil(len(features) / band))  # even bands peak lowest
        bands = [decoded(features[at : at + band], []) for at in range(0, len(features), band)]
        rest = decoded([], others)
        for X in _side_by_side(bands):
            yield X, next(rest)[1] if others else []

    def _complete(
        self, span: range, block_rows: int, keys: list[Key]
    ) -> Iterator[list[np.ndarray]]:
        row = span.start
        for columns in self.batches(span, block_rows, keys):
            for key, column in zip(keys, columns, strict=True):
                if column.null_count:
                    at = row + int(np.argmax(plain_values(column.is_null())))
                    raise ValueError(
                        f"{self.name}: column {key!r} has a missing value, in row {at} "
                        "(counting from 0): fill it, or drop the row or the column"
                    )
            row += len(columns[0])
            yield [plain_values(column) for column in columns]


def _side_by_side(bands: list[Iterator[Arrays]]) -> Iterator[np.ndarray]:
    """Join bands of columns, with one being decoded at a time, by way of a temporary file."""
    with TemporaryFile() as spill:
        offsets: list[list[int]] = []
        for band in bands:
            offsets.append([])
            for X, _ in band:
                offsets[-1].append(spill.tell())
                np.save(spill, X.T)
            pa.default_memory_pool().release_unused()  # or its pool keeps each band's decoders

        def load(offset: int) -> np.ndarray:
            spill.seek(offset)
            return np.load(spill)

        for block in zip(*offsets, strict=True):
            yield np.concatenate([load(offset) for offset in block]).T
